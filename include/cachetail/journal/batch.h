/* Keys and sweeps on their way into the journal. One thread uses a Batch at a time. Nothing
 * here reads a clock or waits: journal/publish.h appends. */
#pragma once

#include "cachetail/journal/record.h"

typedef struct Batch Batch;

Batch *batch_new(void);
void batch_free(Batch *batch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Batch, batch_free)

/* Empties the batch and keeps its memory. The cost does not depend on what it once held. */
void batch_reset(Batch *batch);

/* Copies the key, unless the batch has it. `mapping` is g_quark_from_string() of the mapping's
 * name, and `field` is NO_FIELD or a field of a hash. Neither `key` nor `field` may be longer than
 * RECORD_KEY_LIMIT. Allocates only when the batch outgrows its largest size so far. */
void batch_add_key(Batch *batch, GQuark mapping, Bytes key, Bytes field);

/* The same for a key whose other spellings under this Folding go too. */
void batch_add_spellings(Batch *batch, GQuark mapping, Bytes key, Bytes field, unsigned folding);

/* Says that all the keys of this mapping are sets, until the batch is reset. It copies `members`,
 * and does nothing if that is NULL. */
void batch_mark_sets(Batch *batch, GQuark mapping, const Pb__Members *members);

typedef struct {
    GQuark mapping;
    Bytes key; /* these two last until the batch changes */
    Bytes field;
} BatchEntry;

/* Keys are numbered from 0, in the order in which they were added. */
BatchEntry batch_key(const Batch *batch, size_t index);

/* Adds that key of another batch, with all that is said of it. */
void batch_copy_key(Batch *batch, const Batch *from, size_t index);

/* Sweeps are numbered as keys are. The result goes to sweep_free(). */
Pb__Sweep *batch_unpack_sweep(const Batch *batch, size_t index);

/* From now on, the keys and sweeps that it has are not taken for duplicates of new ones. */
void batch_seal(Batch *batch);

/* A sealed key has had its first pass, and its record will say so. */
void batch_mark_deleted(Batch *batch, size_t index);

/* Copies the sweep, unless the batch has one that differs in no more than its reason. */
void batch_add_sweep(Batch *batch, const Pb__Sweep *sweep);

/* Adds the keys and sweeps of a record that record_unpack() returned. */
void batch_add_record(Batch *batch, const Pb__Record *record);

bool batch_is_empty(const Batch *batch);
size_t batch_count_keys(const Batch *batch);
size_t batch_count_sweeps(const Batch *batch);

/* The bytes of memory that its contents take: their text, and about 40 more for each key. The
 * caller keeps this under 1 GB. */
size_t batch_size(const Batch *batch);

typedef struct {
    JournalEntry *entries; /* ready for journal_append() */
    size_t count;
} PackedRecords;

PackedRecords *packed_records_new(void);
void packed_records_add(PackedRecords *records, unsigned partition, const Pb__Record *record);
/* Makes them records for one target alone. NULL is the one that has no name. */
void packed_records_address(PackedRecords *records, const char *target);
void packed_records_free(PackedRecords *records);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PackedRecords, packed_records_free)

/* Cuts the batch into records of up to JOURNAL_RECORD_LIMIT, each of which is otherwise like
 * `header`. Keys go to record_partition_of(), and sweeps to partition 0. A header with `redo`, or
 * of another kind than CHANGES, reaches every partition, even from an empty batch. The result does
 * not point into the batch, and depends only on what was added, and in what order. */
PackedRecords *batch_cut(const Batch *batch, const Pb__Record *header, unsigned partitions);

/* The same, with everything in one partition, and after the records that are there. */
void batch_cut_for(const Batch *batch, const Pb__Record *header, unsigned partition,
                   PackedRecords *records);

/* All of the batch as one record of any size, for record_unpack(). */
GBytes *batch_pack(const Batch *batch);
