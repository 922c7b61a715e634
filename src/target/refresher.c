#include "refresher.h"

#include "cachetail/base/log.h"
#include "cachetail/base/metrics.h"
#include "cachetail/base/worker.h"
#include "cachetail/value/fill.h"

#include <stdatomic.h>

/* Jobs share batches, and a key that several of them have is refreshed once. */
#define KEYS_PER_TURN 4000
#define SHORTEST_REST SECOND

typedef struct {
    RefreshJob *job;
    uint32_t place; /* in its record */
    uint32_t fill;
} Origin;

struct Refresher {
    const Config *config;
    GHashTable *mappings;
    Waker *waker;
    Worker *worker;
    NodeConnections *pool;
    _Atomic int64_t open_until;

    GMutex lock;
    GQueue waiting;
    GQueue done;
    int64_t turn_deadline; /* or NEVER */

    /* The thread's own. */
    Filler *filler;
    GHashTable *resting; /* for each Mapping whose refresh has failed, until when */
    GArray *origins;
    KeySet keys;
    Fill fills[LOAD_BATCH];
};

bool refresher_is_open(const Refresher *refresher)
{
    return clock_now() < refresher->open_until;
}

static bool is_resting(const Refresher *self, const Mapping *mapping)
{
    const int64_t *until = g_hash_table_lookup(self->resting, mapping);
    return refresher_is_open(self) || (until != NULL && clock_now() < *until);
}

/* A quick failure may concern just this mapping, but a slow one holds up them all. */
static void rest(Refresher *self, const Mapping *mapping, int64_t spent, const GError *error)
{
    log_warning("%s; deleting keys instead of refreshing them", error->message);
    int64_t until = clock_now() + MAX(SHORTEST_REST, 2 * spent);
    if (2 * spent > SHORTEST_REST)
        self->open_until = until;
    else
        g_hash_table_insert(self->resting, (Mapping *)mapping, g_memdup2(&until, sizeof until));
}

static void take_outcomes(Refresher *self, const Mapping *mapping, const char *run_id)
{
    int64_t written = 0;
    for (size_t i = 0; i < self->keys.count; i++)
        written += self->fills[i].outcome == FILL_WRITTEN;
    metric_add(METRIC_REFRESHED, mapping->name, NULL, written);
    for (size_t i = 0; i < self->origins->len; i++) {
        const Origin *origin = &g_array_index(self->origins, Origin, i);
        FillOutcome outcome = self->fills[origin->fill].outcome;
        RefreshJob *job = origin->job;
        if (outcome != FILL_WRITTEN && outcome != FILL_REMOVED && outcome != FILL_UNWANTED)
            continue;
        if (job->done->count == 0)
            g_strlcpy(job->run_id, run_id, sizeof job->run_id);
        if (strcmp(job->run_id, run_id) == 0)
            key_bits_add(job->done, origin->place);
    }
}

static bool fill_batch(Refresher *self, const Mapping *mapping, GError **error)
{
    const RefreshJob *job = g_array_index(self->origins, Origin, 0).job;
    RedisConnection *connection =
        node_connections_get(self->pool, topology_node(job->topology, job->node), error);
    if (connection == NULL)
        return false;
    uint64_t session = redis_session(connection);
    for (size_t i = 0; i < self->keys.count; i++)
        self->fills[i].key = key_set_at(&self->keys, i);
    const Mapping *owner = mapping->feeds->pdata[0];
    bool done = fill(self->filler, job->topology, owner,
                     mapping->populate || owner->populate ? LEASE_ALWAYS : LEASE_CACHED,
                     self->fills, self->keys.count, error);
    if (redis_session(connection) == session)
        take_outcomes(self, mapping, redis_identity(connection)->run_id);
    return done;
}

static void send_batch(Refresher *self, Worker *worker, const Mapping *mapping)
{
    if (self->keys.count > 0 && !is_resting(self, mapping) &&
        worker_sleep(worker, loader_reserve(self->config, self->keys.count))) {
        g_autoptr(GError) error = NULL;
        int64_t start = clock_now();
        if (!fill_batch(self, mapping, &error) && !worker_stopping(worker))
            rest(self, mapping, clock_now() - start, error);
    }
    key_set_reset(&self->keys);
    g_array_set_size(self->origins, 0);
}

static void refresh_mapping(Refresher *self, Worker *worker, const Mapping *mapping,
                            const GQueue *jobs)
{
    size_t most = loader_batch(self->config);
    for (GList *link = jobs->head; link != NULL; link = link->next) {
        RefreshJob *job = link->data;
        RecordKeys keys = {.record = job->record};
        for (uint32_t place = 0; record_next_key(&keys); place++) {
            if (!key_bits_has(job->keys, place) || strcmp(keys.mapping, mapping->name) != 0)
                continue;
            Origin origin = {job, place, key_set_add(&self->keys, keys.key)};
            g_array_append_val(self->origins, origin);
            if (self->keys.count == most)
                send_batch(self, worker, mapping);
        }
    }
    send_batch(self, worker, mapping);
}

static void run_jobs(Refresher *self, Worker *worker, const GQueue *jobs)
{
    g_autoptr(GHashTable) met = g_hash_table_new(NULL, NULL);
    for (GList *link = jobs->head; link != NULL; link = link->next) {
        const Pb__Record *record = ((RefreshJob *)link->data)->record;
        for (size_t i = 0; i < record->n_keys; i++) {
            Mapping *mapping = g_hash_table_lookup(self->mappings, record->keys[i]->mapping);
            if (mapping != NULL && g_hash_table_add(met, mapping))
                refresh_mapping(self, worker, mapping, jobs);
        }
    }
}

static void move_jobs(GQueue *from, GQueue *to)
{
    for (GList *link; (link = g_queue_pop_head_link(from)) != NULL;)
        g_queue_push_tail_link(to, link);
}

/* Hands back the last turn's jobs, and takes the next. */
static void swap_jobs(Refresher *self, GQueue *jobs)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&self->lock);
    if (jobs->length > 0)
        waker_wake(self->waker);
    move_jobs(jobs, &self->done);
    const RefreshJob *first = g_queue_peek_head(&self->waiting);
    self->turn_deadline = first != NULL ? first->deadline : NEVER;
    size_t keys = 0;
    for (const RefreshJob *job = first;
         job != NULL && keys < KEYS_PER_TURN && job->topology == first->topology;
         job = g_queue_peek_head(&self->waiting)) {
        g_queue_push_tail_link(jobs, g_queue_pop_head_link(&self->waiting));
        keys += job->keys->count;
    }
}

static void refresher_run(Worker *worker, void *data)
{
    Refresher *self = data;
    g_autoptr(Loader) loader = loader_new(self->config, NULL);
    g_autoptr(Filler) filler = self->filler = filler_new(self->config, loader, self->pool);
    GQueue jobs = G_QUEUE_INIT;
    while (!worker_stopping(worker)) {
        swap_jobs(self, &jobs);
        if (jobs.length > 0)
            run_jobs(self, worker, &jobs);
        else
            worker_wait(worker, NEVER);
    }
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&self->lock);
    move_jobs(&jobs, &self->done);
    move_jobs(&self->waiting, &self->done);
}

Refresher *refresher_new(const Config *config, GHashTable *mappings, Waker *waker)
{
    Refresher *self = g_new0(Refresher, 1);
    self->config = config;
    self->mappings = mappings;
    self->waker = waker;
    self->pool = node_connections_new(&config->redis);
    self->turn_deadline = NEVER;
    self->resting = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    self->origins = g_array_new(FALSE, FALSE, sizeof(Origin));
    g_mutex_init(&self->lock);
    self->worker = worker_start("refresh", refresher_run, self);
    return self;
}

void refresher_close(Refresher *refresher)
{
    worker_stop(refresher->worker);
    node_connections_interrupt(refresher->pool);
    g_clear_pointer(&refresher->worker, worker_join);
}

void refresher_free(Refresher *refresher)
{
    g_assert(refresher->worker == NULL && refresher->done.length == 0);
    node_connections_free(refresher->pool);
    g_hash_table_unref(refresher->resting);
    g_array_unref(refresher->origins);
    key_set_clear(&refresher->keys);
    g_mutex_clear(&refresher->lock);
    g_free(refresher);
}

void refresher_submit(Refresher *refresher, RefreshJob *job)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&refresher->lock);
    if (refresher->waiting.length == 0)
        waker_wake(worker_waker(refresher->worker));
    g_queue_push_tail(&refresher->waiting, job);
}

RefreshJob *refresher_collect(Refresher *refresher)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&refresher->lock);
    return g_queue_pop_head(&refresher->done);
}

/* It stays open for as long as the thread is stuck in a turn that is overdue. */
int64_t refresher_tend(Refresher *refresher)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&refresher->lock);
    const RefreshJob *first = g_queue_peek_head(&refresher->waiting);
    int64_t deadline = MIN(refresher->turn_deadline, first != NULL ? first->deadline : NEVER);
    int64_t now = clock_now();
    if (now < deadline)
        return deadline;
    if (!refresher_is_open(refresher))
        log_warning("refreshes are more than refresh_lag behind; deleting keys instead");
    refresher->open_until = MAX(refresher->open_until, now + SHORTEST_REST);
    move_jobs(&refresher->waiting, &refresher->done);
    return now + SHORTEST_REST / 2;
}
