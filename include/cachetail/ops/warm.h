/* Fills a mapping's keys from its tables, beside live writes. Where a run stopped is kept in Redis,
 * so that it is lost whenever the keys are. */
#pragma once

#include "cachetail/value/loader.h"

typedef struct {
    uint64_t estimate;     /* of the rows in all */
    uint64_t resumed_rows; /* that an earlier run had done */
    uint64_t rows;         /* done, with those */
    uint64_t written;      /* keys */
    uint64_t skipped;      /* keys that got no value */
    bool is_complete;
} WarmProgress;

/* Called several times a second, on the caller's thread. False stops the run, which is no error. */
typedef bool WarmWatch(const WarmProgress *progress, void *data);

/* Whether the configuration and the tables allow it. */
bool warm_check(const Config *config, const Mapping *mapping, GError **error);

/* Unless `afresh`, goes on from where the last run stopped. Failures are retried for
 * give_up_after. */
bool warm(const Config *config, const Mapping *mapping, bool afresh, WarmWatch *watch, void *data,
          WarmProgress *progress, GError **error);
