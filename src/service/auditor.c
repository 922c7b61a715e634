#include "auditor.h"

#include "cachetail/base/log.h"
#include "cachetail/base/metrics.h"
#include "cachetail/base/worker.h"
#include "cachetail/ops/audit.h"

#include <inttypes.h>
#include <stdatomic.h>

/* So that a service that restarts more often than audit_every still audits. */
#define LONGEST_FIRST_WAIT (10 * MINUTE)
#define MOST_LOGGED_KEYS 10

struct Auditor {
    const Config *config;
    Journal *journal;
    Worker *worker;
    atomic_bool allowed;
    int64_t *due; /* for each mapping, or NEVER */
    unsigned logged;
};

/* The audit calls this on a thread of its own, which may not use worker_sleep(). */
static bool pause_for(void *data, int64_t duration)
{
    Worker *worker = ((Auditor *)data)->worker;
    for (int64_t end = clock_now() + duration; !worker_stopping(worker) && clock_now() < end;)
        waker_wait(worker_waker(worker), end);
    return !worker_stopping(worker);
}

static void log_stale(void *data, const Mapping *mapping, Bytes key, const Difference *difference)
{
    if (((Auditor *)data)->logged++ >= MOST_LOGGED_KEYS)
        return;
    g_autofree char *name = bytes_printable(key);
    g_autofree char *field = bytes_printable(bytes_of_string(difference->field));
    log_warning("mapping \"%s\": the audit found a stale key: %s %s%s%s", mapping->name, name,
                difference->reason, *field ? " " : "", field);
}

static void run_audit(Auditor *auditor, const Mapping *mapping)
{
    AuditSetup setup = {.journal = auditor->journal,
                        .threads = 1,
                        .patience = auditor->config->settle + AUDIT_PATIENCE,
                        .repair = true,
                        .pause = pause_for,
                        .report = log_stale,
                        .data = auditor};
    g_auto(AuditResult) result = {0};
    g_autoptr(GError) error = NULL;
    auditor->logged = 0;
    bool done = audit(auditor->config, mapping, &setup, &result, &error);
    if (worker_stopping(auditor->worker))
        return;
    metric_add(METRIC_AUDIT_CHECKED, mapping->name, NULL, (int64_t)result.tally.checked);
    metric_add(METRIC_AUDIT_STALE, mapping->name, NULL, (int64_t)result.tally.stale);
    metric_add(METRIC_AUDITS, mapping->name, done ? "done" : "failed", 1);
    if (result.doubt != NULL)
        log_warning("mapping \"%s\": %s", mapping->name, result.doubt->message);
    if (done)
        log_info("audited mapping \"%s\": %" PRIu64 " keys, %" PRIu64 " stale, %" PRIu64
                 " repaired",
                 mapping->name, result.tally.checked, result.tally.stale, result.repaired);
    else
        log_error("the audit of mapping \"%s\" failed: %s", mapping->name, error->message);
}

static void run_audits(Worker *worker, void *data)
{
    Auditor *auditor = data;
    const GPtrArray *mappings = auditor->config->mappings;
    worker_unwatch(worker); /* an audit may wait for a whole `settle` */
    while (!worker_stopping(worker)) {
        size_t next = 0;
        for (size_t i = 0; i < mappings->len; i++)
            next = auditor->due[i] < auditor->due[next] ? i : next;
        if (!auditor->allowed || clock_now() < auditor->due[next]) {
            worker_wait(worker, auditor->allowed ? auditor->due[next] : NEVER);
            continue;
        }
        const Mapping *mapping = mappings->pdata[next];
        run_audit(auditor, mapping);
        auditor->due[next] = clock_now() + mapping->content->audit_every;
    }
}

Auditor *auditor_start(const Config *config, Journal *journal)
{
    g_autofree int64_t *due = g_new(int64_t, config->mappings->len);
    bool is_wanted = false;
    for (size_t i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        due[i] = NEVER;
        if (mapping->content == NULL || mapping->content->audit_every == NEVER)
            continue;
        due[i] = clock_now() + MIN(mapping->content->audit_every, LONGEST_FIRST_WAIT);
        metric_series(METRIC_AUDIT_STALE, mapping->name, NULL);
        is_wanted = true;
    }
    if (!is_wanted)
        return NULL;
    Auditor *auditor = g_new(Auditor, 1);
    *auditor = (Auditor){config, journal, .due = g_steal_pointer(&due)};
    auditor->worker = worker_start("auditor", run_audits, auditor);
    return auditor;
}

void auditor_allow(Auditor *auditor, bool allowed)
{
    if (atomic_exchange(&auditor->allowed, allowed) != allowed)
        waker_wake(worker_waker(auditor->worker));
}

void auditor_stop(Auditor *auditor)
{
    worker_stop(auditor->worker);
    journal_interrupt(auditor->journal);
    worker_join(auditor->worker);
    g_free(auditor->due);
    g_free(auditor);
}
