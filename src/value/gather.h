/* Gathers rows, which may come in any order, into the values of a batch of keys. */
#pragma once

#include "cachetail/mysql/pipeline.h"
#include "cachetail/value/loader.h"

typedef struct Gather Gather;

Gather *gather_new(void);
void gather_free(Gather *gather);

/* Forgets the last values. Only loads that are LOAD_NO_ROW or LOAD_FOUND take rows. */
void gather_begin(Gather *gather, Format format, Load *loads, size_t count);

/* The value is in the row's columns from number `first` on. */
void gather_add(Gather *gather, size_t load, const SqlRow *row, size_t first);

/* Sets the values. */
void gather_end(Gather *gather);

/* How many loads like these would fit, with none deferred. */
size_t gather_room(const Gather *gather);
