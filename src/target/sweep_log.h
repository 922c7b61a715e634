/* Logs what becomes of sweeps: a few lines a minute for each mapping and reason, and then a count.
 */
#pragma once

#include "sweep_target.h"

typedef struct {
    GHashTable *lines; /* counts, by mapping and reason */
    unsigned total;
    unsigned left_out;
    int64_t began_at;
} SweepLog;

/* `event` is "begins", "has ended" and so on. A zeroed log is ready. */
void sweep_log_write(SweepLog *log, uint64_t id, const SweepTarget *target, const char *node,
                     const char *event);

/* Logs the count of what was left out, and frees what the log holds. It is then ready again. */
void sweep_log_flush(SweepLog *log);
