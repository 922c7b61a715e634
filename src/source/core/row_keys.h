/* Rows in; keys, sweeps and lookups out. This is the path that every row takes. */
#pragma once

#include "row_lookups.h"

/* Reused from row to row. */
typedef struct RowBuffers RowBuffers;

/* What some transactions have made stale. */
typedef struct {
    Batch *batch;
    const char *server; /* whose binlog is being read */
    RowBuffers *buffers;
    LookupSet *lookups;    /* NULL where they must become sweeps */
    uint64_t resets;       /* how often it has been emptied or sealed */
    unsigned swept_all_at; /* the generation of the schema in which it swept every mapping, or 0 */
    bool coarse;           /* it may not grow by the row: sweep whole mappings */
} ChangeSet;

void change_set_init(ChangeSet *changes, bool with_lookups);
void change_set_reset(ChangeSet *changes);
void change_set_clear(ChangeSet *changes);
bool change_set_is_empty(const ChangeSet *changes);

/* What it has has gone early, so a later change to the same keys is added again. */
void change_set_seal(ChangeSet *changes);

/* Adds a record that batch_pack() made. */
void batch_add_packed(Batch *batch, GBytes *packed);

void change_set_add_rows(ChangeSet *changes, Binding *binding, const RowsEvent *event);

/* Adds the keys of one row, by the mapping's inputs. `after` is NULL if the row is deleted. */
void change_set_add_values(ChangeSet *changes, Route *route, const Value *before,
                           const Value *after);
