/* The threads take turns at the scan, which only names keys. Each then fills its chunk, so that
 * one waits for MySQL while another waits for Redis. */
#include "cachetail/ops/warm.h"

#include "cachetail/base/backoff.h"
#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/base/worker.h"
#include "cachetail/redis/router.h"
#include "cachetail/value/fill.h"
#include "cachetail/value/table_scan.h"

#define THREADS 3
#define REPORT_INTERVAL (100 * MILLISECOND)
/* A key that a write overtook is most likely free again at once. */
#define PROMPT_RETRIES 2

typedef struct Warming Warming;

typedef struct {
    Warming *warming;
    Worker *worker;
    char *from; /* the place before its unfinished chunk, or NULL */
    uint64_t from_rows;

    /* The thread's own. */
    Filler filler;
    KeySet keys;
    Fill fills[LOAD_BATCH];
    size_t unfilled;
    bool has_chunk;
} WarmThread;

struct Warming {
    const Config *config;
    const Mapping *mapping;
    Router *router;
    Waker *waker;
    NodeConnections *connections; /* of the caller's thread */
    GMutex turn;                  /* held over a read of the scan, and taken before `lock` */
    TableScan scan;

    GMutex lock;
    char *place; /* the scan's */
    uint64_t rows;
    WarmProgress progress;
    unsigned working;
    GError *error;
    WarmThread threads[THREADS];
};

/* Leaves the thread with no chunk at the end. */
static bool take_chunk(WarmThread *thread, GError **error)
{
    Warming *warming = thread->warming;
    g_autoptr(GMutexLocker) turn = g_mutex_locker_new(&warming->turn);
    if (warming->scan.place == NULL)
        return true;
    if (!table_scan_next(&warming->scan, thread->filler.loader, warming->mapping,
                         loader_batch(warming->config), &thread->keys, error))
        return false;
    thread->has_chunk = true;
    thread->unfilled = thread->keys.count;
    for (size_t i = 0; i < thread->unfilled; i++)
        thread->fills[i].key = key_set_at(&thread->keys, i);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&warming->lock);
    thread->from = warming->place;
    thread->from_rows = warming->rows;
    warming->place = g_strdup(warming->scan.place);
    warming->rows = warming->scan.rows;
    return true;
}

/* Keeps the keys that are worth another try. */
static bool fill_chunk(WarmThread *thread, bool retries_busy, GError **error)
{
    Warming *warming = thread->warming;
    g_autoptr(Topology) topology = router_topology(warming->router, error);
    if (topology == NULL)
        return false;
    bool done = fill(&thread->filler, topology, warming->mapping, LEASE_FREE, thread->fills,
                     thread->unfilled, error);
    size_t left = 0;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&warming->lock);
    for (const Fill *each = thread->fills; each < thread->fills + thread->unfilled; each++) {
        if (each->outcome == FILL_WRITTEN)
            warming->progress.written++;
        else if (each->outcome == FILL_FAILED || (each->outcome == FILL_BUSY && retries_busy))
            thread->fills[left++] = *each;
        else
            warming->progress.skipped++;
    }
    thread->unfilled = left;
    if (left == 0)
        g_clear_pointer(&thread->from, g_free);
    return done;
}

/* False at the end, after a stop, and after giving up, which sets the error. */
static bool do_chunk(WarmThread *thread, Worker *worker, GError **error)
{
    const Config *config = thread->warming->config;
    int64_t moved_at = clock_now();
    Backoff backoff = {0};
    thread->has_chunk = false;
    for (unsigned tries = 0;; tries++) {
        g_autoptr(GError) failure = NULL;
        if (thread->has_chunk || take_chunk(thread, &failure)) {
            size_t before = thread->unfilled;
            if (!thread->has_chunk || !worker_sleep(worker, loader_reserve(config, before)))
                return false;
            /* A lease that a killed run left behind is waited out. */
            fill_chunk(thread, clock_now() - moved_at <= fill_lease_life(config), &failure);
            if (thread->unfilled == 0 && failure == NULL)
                return true;
            moved_at = thread->unfilled < before ? clock_now() : moved_at;
        }
        if (failure != NULL &&
            (error_is_config(failure) || clock_now() - moved_at >= config->give_up_after)) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
        if (failure != NULL) {
            log_warning("%s; trying again", failure->message);
            router_refresh(thread->warming->router);
        }
        if ((failure != NULL || tries >= PROMPT_RETRIES) &&
            !worker_sleep(worker, backoff_next(&backoff)))
            return false;
    }
}

static void work(Worker *worker, void *data)
{
    WarmThread *thread = data;
    Warming *warming = thread->warming;
    g_autoptr(NodeConnections) connections = node_connections_new(&warming->config->redis);
    g_autoptr(Loader) loader = loader_new(warming->config, NULL);
    thread->filler = (Filler){warming->config, loader, .connections = connections};
    g_autoptr(GError) error = NULL;
    while (!worker_stopping(worker) && do_chunk(thread, worker, &error))
        continue;
    key_set_clear(&thread->keys);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&warming->lock);
    if (warming->error == NULL)
        warming->error = g_steal_pointer(&error);
    warming->working--;
    waker_wake(warming->waker);
}

/* ---- Resuming ---- */

/* The place to resume from is kept on the first node, as a digest of the mapping, the count of rows
 * and the place, with spaces between them. The caller frees the key. */
static RedisConnection *find_resume_key(Warming *warming, char **key, GError **error)
{
    g_autoptr(Topology) topology = router_await(warming->router, error);
    if (topology == NULL)
        return NULL;
    g_autofree char *name =
        g_strdup_printf("warm/%s/%s", warming->config->name, warming->mapping->name);
    *key = topology_own_key(topology, 0, name);
    return node_connections_get(warming->connections, topology_node(topology, 0), error);
}

/* Leaves the scan at its start if no place is kept for the mapping as it is now. */
static bool resume(Warming *warming, GError **error)
{
    g_autofree char *key = NULL, *digest = mapping_digest_values(warming->mapping);
    RedisConnection *redis = find_resume_key(warming, &key, error);
    g_autoptr(redisReply) reply = redis != NULL ? redis_call(redis, error, "GET %s", key) : NULL;
    if (reply == NULL)
        return false;
    g_auto(GStrv) parts = g_strsplit(reply->str != NULL ? reply->str : "", " ", 3);
    if (g_strv_length(parts) == 3 && g_str_equal(parts[0], digest)) {
        warming->scan.rows = g_ascii_strtoull(parts[1], NULL, 10);
        g_free(warming->scan.place);
        warming->scan.place = g_strdup(parts[2]);
    }
    return true;
}

/* A NULL `place` removes it. */
static bool save_place(Warming *warming, const char *place, uint64_t rows, GError **error)
{
    g_autofree char *key = NULL, *digest = mapping_digest_values(warming->mapping);
    RedisConnection *connection = find_resume_key(warming, &key, error);
    if (connection == NULL)
        return false;
    g_autofree char *value =
        g_strdup_printf("%s %" G_GUINT64_FORMAT " %s", digest, rows, place ? place : "");
    /* Once the keys before it near their end, a run had better start again. */
    long long life = MAX(MIN(warming->mapping->content->ttl / 2, DAY) / MILLISECOND, 1);
    g_autoptr(redisReply) reply =
        place != NULL ? redis_call(connection, error, "SET %s %s PX %lld", key, value, life)
                      : redis_call(connection, error, "UNLINK %s", key);
    return reply != NULL;
}

/* Saves the place before the earliest unfinished chunk. False once there is no use in going on. */
static bool save_progress(Warming *warming, WarmProgress *progress)
{
    g_mutex_lock(&warming->lock);
    const char *earliest = warming->place;
    uint64_t rows = warming->rows;
    for (const WarmThread *thread = warming->threads; thread < warming->threads + THREADS;
         thread++) {
        if (thread->from != NULL && thread->from_rows <= rows) {
            earliest = thread->from;
            rows = thread->from_rows;
        }
    }
    g_autofree char *place = g_strdup(earliest);
    *progress = warming->progress;
    bool goes_on = warming->working > 0 && warming->error == NULL;
    g_mutex_unlock(&warming->lock);
    progress->rows = rows;
    progress->is_complete = place == NULL;

    g_autoptr(GError) error = NULL;
    if (!save_place(warming, place, rows, &error))
        log_warning("cannot save the place to resume from: %s", error->message);
    return goes_on;
}

/* ---- Running ---- */

bool warm_check(const Config *config, const Mapping *mapping, GError **error)
{
    if (config->redis.mode == REDIS_ALL)
        return error_config(error, "redis.all does not say which server a key belongs on, so keys "
                                   "cannot be warmed; use redis.ring or redis.cluster");
    g_autoptr(Loader) loader = loader_new(config, NULL);
    if (loader_check(loader, mapping, error))
        return true;
    g_prefix_error(error, "mapping \"%s\": ", mapping->name);
    return false;
}

static bool prepare(Warming *warming, bool afresh, GError **error)
{
    g_autoptr(Loader) loader = loader_new(warming->config, NULL);
    if (!table_scan_estimate(loader, warming->mapping, &warming->progress.estimate, error))
        return false;
    g_autoptr(Topology) topology = router_await(warming->router, error);
    if (topology == NULL || (!afresh && !resume(warming, error)))
        return false;
    warming->place = g_strdup(warming->scan.place);
    warming->progress.resumed_rows = warming->rows = warming->scan.rows;
    return true;
}

static void supervise(Warming *warming, WarmWatch *watch, void *data, WarmProgress *progress)
{
    WarmThread *end = warming->threads + THREADS;
    warming->working = THREADS;
    for (WarmThread *thread = warming->threads; thread < end; thread++) {
        thread->warming = warming;
        thread->worker = worker_start("warm", work, thread);
    }
    do
        waker_wait(warming->waker, clock_now() + REPORT_INTERVAL);
    while (save_progress(warming, progress) && watch(progress, data));
    for (WarmThread *thread = warming->threads; thread < end; thread++)
        worker_stop(thread->worker);
    for (WarmThread *thread = warming->threads; thread < end; thread++)
        worker_join(thread->worker);
    save_progress(warming, progress);
    for (WarmThread *thread = warming->threads; thread < end; thread++)
        g_free(thread->from);
}

bool warm(const Config *config, const Mapping *mapping, bool afresh, WarmWatch *watch, void *data,
          WarmProgress *progress, GError **error)
{
    g_autoptr(Router) router = router_new(&config->redis, NULL);
    g_autoptr(NodeConnections) connections = node_connections_new(&config->redis);
    g_autoptr(Waker) waker = waker_new();
    g_autofree Warming *warming = g_new(Warming, 1);
    *warming = (Warming){config, mapping, router, waker, connections, .scan.place = g_strdup("")};
    if (prepare(warming, afresh, &warming->error))
        supervise(warming, watch, data, progress);
    g_free(warming->scan.place);
    g_free(warming->scan.seen);
    g_free(warming->place);
    if (warming->error != NULL)
        g_propagate_error(error, warming->error);
    return warming->error == NULL;
}
