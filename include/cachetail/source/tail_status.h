/* How far the tail has come, for any process that has the journal, whether or not a tail runs. */
#pragma once

#include "cachetail/journal/journal.h"
#include "cachetail/mysql/history.h"
#include "cachetail/source/checkpoint.h"

typedef struct {
    Checkpoint *checkpoint; /* or NULL */
    int64_t read_at;        /* by clock_now() */
    Pb__Catalog *catalog;   /* or NULL; without its tables */
} TailStatus;

TailStatus *tail_status_read(Journal *journal, GError **error);
void tail_status_free(TailStatus *status);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TailStatus, tail_status_free)

/* How old the first transaction after the position was when that was read, by the server's own
 * clock; 0 if there is none. Fails if the binlog no longer goes on from there. */
bool tail_status_measure_lag(const TailStatus *status, const MysqlConfig *config, int64_t *lag,
                             GError **error);
