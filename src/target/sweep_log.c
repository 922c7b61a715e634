#include "sweep_log.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/log.h"
#include "cachetail/mapping/sweep.h"

#define LINES_PER_CAUSE 12
#define LINES_IN_ALL 1000

static bool admit(SweepLog *log, const Pb__Sweep *sweep)
{
    if (log->lines == NULL || clock_now() - log->began_at > MINUTE) {
        sweep_log_flush(log);
        log->lines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        log->began_at = clock_now();
    }
    g_autofree char *cause = g_strconcat(sweep->mapping, "\n", sweep->reason, NULL);
    unsigned lines = GPOINTER_TO_UINT(g_hash_table_lookup(log->lines, cause));
    if (lines == LINES_PER_CAUSE || log->total == LINES_IN_ALL) {
        log->left_out++;
        return false;
    }
    log->total++;
    g_hash_table_replace(log->lines, g_steal_pointer(&cause), GUINT_TO_POINTER(lines + 1));
    return true;
}

void sweep_log_write(SweepLog *log, uint64_t id, const SweepTarget *target, const char *node,
                     const char *event)
{
    if (!admit(log, target->sweep))
        return;
    g_autofree char *keys = sweep_text(target->sweep);
    log_info("sweep %" G_GUINT64_FORMAT " of mapping \"%s\" %s: %s%s%s (%s)", id,
             target->sweep->mapping, event, keys, node != NULL ? " on " : "",
             node != NULL ? node : "", target->sweep->reason);
}

void sweep_log_flush(SweepLog *log)
{
    if (log->left_out > 0)
        log_info("%u more lines about sweeps like those above were left out", log->left_out);
    g_clear_pointer(&log->lines, g_hash_table_unref);
    *log = (SweepLog){0};
}
