/* The rows of one table that a snapshot may lack. A row may have several versions, of which at most
 * one is right. Versions that are wrong cost a needless delete, and never a stale key. */
#pragma once

#include "cachetail/binlog/snapshot_read.h"

/* The values of a row in the columns that matter. It is counted, and its values never change. */
typedef struct RowVersion {
    struct RowVersion *next; /* these four are private */
    unsigned generation;
    bool is_forgotten;
    unsigned size;
    Value values[];
} RowVersion;

RowVersion *row_version_new(const Value *values, size_t count);
RowVersion *row_version_ref(RowVersion *version);
void row_version_unref(void *version);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RowVersion, row_version_unref)

/* An array that holds a reference to each of its RowVersions. */
GPtrArray *row_versions_new(void);

/* Unknown values are alike. */
bool values_alike(const Value *a, const Value *b);

typedef struct RowMemory RowMemory;

/* Rows are told apart by `key`, or if that is empty by all their values. It and `columns` must
 * outlive the memory, which adds its size to *bytes. */
RowMemory *row_memory_new(const GPtrArray *columns, const ColumnSet *key, size_t *bytes);
void row_memory_free(RowMemory *memory);

/* Adds a version that no memory has had. With `is_only`, the row's others are forgotten, and it is
 * whole. */
void row_memory_put(RowMemory *memory, RowVersion *version, bool is_only, unsigned generation);

/* A row is whole if one of its versions here is right, so that the snapshot's does not matter. */
void row_memory_mark_whole(RowMemory *memory, const Value *row, unsigned generation);
bool row_memory_is_whole(RowMemory *memory, const Value *row);

/* Appends to `found` the versions of the row with that key. */
void row_memory_find(RowMemory *memory, const Value *row, GPtrArray *found);

/* Appends to `found`, once each, every version whose `columns` MySQL may take for equal to one of
 * the tuples. `columns` must outlive the memory. */
void row_memory_match(RowMemory *memory, const ColumnSet *columns, const Value *tuples,
                      size_t tuple_count, GPtrArray *found);

/* False if that would append versions only because their collation is not understood. */
bool row_memory_can_tell(RowMemory *memory, const ColumnSet *columns, const Value *tuple);

/* Forgets the versions that were last put in an earlier generation. */
void row_memory_trim(RowMemory *memory, unsigned generation);
