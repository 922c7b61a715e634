/* Rows in; keys, sweeps and lookups out. This is the path that every row takes. */
#pragma once

#include "binding.h"

typedef struct {
    Batch *batch;
    GHashTable *lookups; /* a set of LookupJob; NULL where they must become sweeps */
    uint64_t serial;     /* unique, and new whenever the batch is emptied */
    bool coarse;         /* the batch may not grow by the row: sweep whole mappings */
} Harvest;

void harvest_init(Harvest *harvest, bool with_lookups);
void harvest_reset(Harvest *harvest);
void harvest_clear(Harvest *harvest);
bool harvest_is_empty(const Harvest *harvest);

/* Buffers that are reused from row to row. */
typedef struct Reaper Reaper;

Reaper *reaper_new(void);
void reaper_free(Reaper *reaper);

void harvest_rows(Harvest *harvest, Reaper *reaper, Binding *binding, const RowsEvent *event);
