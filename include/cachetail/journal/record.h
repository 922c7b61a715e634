/* Reading the journal's records, which anyone who can write to its store may have made. */
#pragma once

#include "cachetail/base/bytes.h"

#include "record.pb-c.h"

/* The most bytes that one record may have. */
#define JOURNAL_RECORD_LIMIT 900000

/* The most bytes that a key, or a field, may have. */
#define RECORD_KEY_LIMIT 65536

/* What the tail keeps in the journal's state, and all targets share. The last is a record with a
 * sweep of every mapping. */
#define CHECKPOINT_NAME "checkpoint"
#define CATALOG_NAME "catalog"
#define SHAPES_NAME "shapes"

/* In place of a field: the whole key is meant. An empty field has data that is not NULL. */
#define NO_FIELD ((Bytes){NULL, 0})

/* A packed record, and its place. */
typedef struct {
    unsigned partition;
    int64_t offset; /* from 0, rising, perhaps with gaps; journal_append() fills it in */
    Bytes record;
} JournalEntry;

/* Where a key's records go. The same in every release, for a given number of partitions. */
unsigned record_partition_of(Bytes key, unsigned partitions);

/* NULL if it is malformed. Otherwise its kind is known, its lengths add up and are within the
 * limit, every sweep has a shape for its key, and `redo` is in order. It does not point into
 * `bytes`. */
Pb__Record *record_unpack(Bytes bytes, GError **error);

/* The same, as a target sees it: another's own record is empty, and another's shortcut has deleted
 * nothing. `target` is NULL for the one that has no name. */
Pb__Record *record_unpack_for(const char *target, Bytes bytes, GError **error);
void record_free(Pb__Record *record);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pb__Record, record_free)

/* As a barrier is, and a record for another target. */
bool record_is_empty(const Pb__Record *record);

size_t record_count_keys(const Pb__Record *record);

/* Takes out the keys that have had their first pass. */
void record_drop_deleted(Pb__Record *record);

/* for (RecordKeys keys = {.record = record}; record_next_key(&keys);) use(keys.key); */
typedef struct {
    const Pb__Record *record;
    const char *mapping; /* these three point into the record */
    Bytes key;
    Bytes field;  /* or NO_FIELD */
    size_t group; /* the key's index in record->keys */
    size_t next_key;
    size_t next_byte;
} RecordKeys;

bool record_next_key(RecordKeys *keys);
