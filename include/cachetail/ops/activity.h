/* The invalidations in the journal, as `watch` and `explain` show them. */
#pragma once

#include "cachetail/journal/journal.h"
#include "cachetail/journal/record.h"

#include <jansson.h>

/* What the record's keys and sweeps have in common: time, position, partition and offset. */
json_t *activity_of_record(const JournalEntry *entry, const Pb__Record *record);

/* A copy of `common`, with one key or one sweep. docs/monitoring.md describes the object. */
json_t *activity_of_key(json_t *common, const RecordKeys *keys);
json_t *activity_of_sweep(json_t *common, const Pb__Sweep *sweep);
