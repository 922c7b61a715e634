#include "coverage_watch.h"

#include "cachetail/base/log.h"
#include "cachetail/base/metrics.h"
#include "cachetail/base/worker.h"
#include "cachetail/ops/coverage.h"

#include <stdatomic.h>

#define SAMPLE 20000
/* So that a service that restarts more often than coverage_every still samples. */
#define LONGEST_FIRST_WAIT (10 * MINUTE)

struct CoverageWatch {
    const Config *config;
    CacheReader *cache;
    Worker *worker;
    atomic_bool allowed;
    size_t logged; /* the most families that the log has told of since there were none */
};

static void forget(void)
{
    metric_forget(METRIC_UNCOVERED_FAMILIES);
    metric_forget(METRIC_UNCOVERED_KEYS);
}

static void show(CoverageWatch *watch, const Coverage *coverage)
{
    uint64_t seen = 0;
    for (size_t i = 0; i < coverage->uncovered; i++)
        seen += ((const CoverageLine *)coverage->lines->pdata[i])->seen;
    metric_set(METRIC_UNCOVERED_KEYS, NULL, NULL,
               (int64_t)coverage_estimate(coverage, (double)seen));
    metric_set(METRIC_UNCOVERED_FAMILIES, NULL, NULL, (int64_t)coverage->uncovered);
    if (coverage->uncovered > watch->logged)
        log_warning("nothing covers %zu famil%s of keys, such as %s; see `cachetail coverage`",
                    coverage->uncovered, coverage->uncovered == 1 ? "y" : "ies",
                    ((const CoverageLine *)coverage->lines->pdata[0])->shape);
    watch->logged = coverage->uncovered > 0 ? MAX(watch->logged, coverage->uncovered) : 0;
}

/* While a server cannot be asked, the last answer stands. */
static void sample(CoverageWatch *watch, Worker *worker)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Server) source = server_connect_source(&watch->config->mysql, &error);
    g_autoptr(Coverage) coverage =
        source != NULL ? coverage_survey(watch->config, source, NULL, watch->cache, SAMPLE, &error)
                       : NULL;
    if (coverage != NULL)
        show(watch, coverage);
    else if (!worker_stopping(worker))
        log_warning("cannot look for keys that nothing covers: %s", error->message);
}

static void run(Worker *worker, void *data)
{
    CoverageWatch *watch = data;
    worker_unwatch(worker);
    int64_t every = watch->config->coverage_every;
    for (int64_t wait = MIN(every, LONGEST_FIRST_WAIT); worker_sleep(worker, wait); wait = every) {
        if (watch->allowed)
            sample(watch, worker);
        else
            forget();
    }
    forget();
}

CoverageWatch *coverage_watch_start(const Config *config)
{
    if (config->coverage_every == NEVER)
        return NULL;
    CoverageWatch *watch = g_new(CoverageWatch, 1);
    *watch = (CoverageWatch){config, .cache = cache_reader_new(&config->redis)};
    watch->worker = worker_start("coverage", run, watch);
    return watch;
}

void coverage_watch_allow(CoverageWatch *watch, bool allowed)
{
    watch->allowed = allowed;
}

void coverage_watch_stop(CoverageWatch *watch)
{
    worker_stop(watch->worker);
    cache_reader_interrupt(watch->cache);
    worker_join(watch->worker);
    cache_reader_free(watch->cache);
    g_free(watch);
}
