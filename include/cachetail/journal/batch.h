/* Keys and sweeps on their way into the journal. One thread uses a Batch at a time. */
#pragma once

#include "cachetail/journal/journal.h"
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

typedef struct {
    GQuark mapping;
    Bytes key; /* these two last until the batch changes */
    Bytes field;
} BatchEntry;

/* Keys are numbered from 0, in the order in which they were added. */
BatchEntry batch_key(const Batch *batch, size_t index);

/* From now on, the keys that it has are not taken for duplicates of new ones. */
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

/* Appends the batch, and returns once it is durable. The batch stays as it is, so a call that
 * failed can be repeated. Keys go to journal_partition_of(), and sweeps to partition 0, in as many
 * records as they need. Each carries `position`, which may be NULL, and `time`. Kinds other than
 * CHANGES reach every partition, even from an empty batch. */
bool batch_publish(Batch *batch, Journal *journal, Pb__Record__Kind kind,
                   const Pb__Position *position, int64_t time, GError **error);

/* All of the batch as one record of any size, for record_unpack(). */
GBytes *batch_pack(Batch *batch);
