#include "refresh_io.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/key_set.h"
#include "cachetail/base/metrics.h"
#include "cachetail/value/fill.h"
#include "cachetail/value/row_check.h"

/* Whose key a fill of the batch is. Several parts may share a fill. */
typedef struct {
    RefreshPart *part;
    uint32_t place; /* in its record */
    uint32_t fill;
} FillOrigin;

struct Refresher {
    const Config *config;
    NodeConnections *connections;
    Loader *loader;
    Filler filler;
    bool has_done_some; /* of this job */
    GArray *origins;
    KeySet keys;
    Fill fills[LOAD_BATCH];
};

static void *refresher_new(void *config)
{
    Refresher *self = g_new0(Refresher, 1);
    self->config = config;
    self->connections = node_connections_new(&self->config->redis);
    self->loader = loader_new(config, NULL);
    self->filler = (Filler){config, self->loader, .connections = self->connections};
    self->origins = g_array_new(false, false, sizeof(FillOrigin));
    return self;
}

static void refresher_interrupt(void *self)
{
    node_connections_interrupt(((Refresher *)self)->connections);
}

static void refresher_free(void *data)
{
    Refresher *self = data;
    loader_free(self->loader);
    node_connections_free(self->connections);
    g_array_unref(self->origins);
    key_set_clear(&self->keys);
    g_free(self);
}

Pool *refresh_pool_new(const Config *config)
{
    return pool_new(&(PoolSetup){.name = "refresh",
                                 .most_threads = MOST_REFRESH_JOBS,
                                 .open = refresher_new,
                                 .interrupt = refresher_interrupt,
                                 .close = refresher_free,
                                 .data = (void *)config});
}

static void take_outcomes(Refresher *self, RefreshJob *job, const char *run_id)
{
    int64_t written = 0;
    for (size_t i = 0; i < self->keys.count; i++)
        written += self->fills[i].outcome == FILL_WRITTEN;
    metric_add(METRIC_REFRESHED, job->mapping->name, NULL, written);
    if (!self->has_done_some)
        g_strlcpy(job->run_id, run_id, sizeof job->run_id);
    self->has_done_some = true;
    for (size_t i = 0; g_str_equal(job->run_id, run_id) && i < self->origins->len; i++) {
        const FillOrigin *origin = &g_array_index(self->origins, FillOrigin, i);
        FillOutcome outcome = self->fills[origin->fill].outcome;
        if (outcome == FILL_WRITTEN || outcome == FILL_REMOVED || outcome == FILL_UNWANTED)
            key_mask_add(origin->part->done, origin->place);
    }
}

static bool fill_batch(Refresher *self, RefreshJob *job, GError **error)
{
    RedisConnection *connection =
        node_connections_get(self->connections, topology_node(job->topology, job->node), error);
    if (connection == NULL)
        return false;
    uint64_t session = redis_session(connection);
    for (size_t i = 0; i < self->keys.count; i++)
        self->fills[i].key = key_set_at(&self->keys, i);
    const Mapping *owner = job->mapping->feeds->pdata[0];
    LeaseMode mode = job->mapping->populate || owner->populate ? LEASE_ALWAYS : LEASE_CACHED;
    bool done =
        fill(&self->filler, job->topology, owner, mode, self->fills, self->keys.count, error);
    if (redis_session(connection) == session)
        take_outcomes(self, job, redis_identity(connection)->run_id);
    return done;
}

/* False if the job should go no further. */
static bool send_batch(Refresher *self, Worker *worker, RefreshJob *job)
{
    bool goes_on = clock_now() < job->deadline &&
                   worker_sleep(worker, loader_reserve(self->config, self->keys.count));
    int64_t began_at = clock_now();
    g_autoptr(GError) error = NULL;
    if (goes_on && !fill_batch(self, job, &error)) {
        job->job.error = g_strdup(error->message);
        job->failed_after = clock_now() - began_at;
    }
    key_set_reset(&self->keys);
    g_array_set_size(self->origins, 0);
    return goes_on && error == NULL;
}

void refresh_job_run(Refresher *refresher, Worker *worker, RefreshJob *job)
{
    size_t most = loader_batch(refresher->config);
    refresher->has_done_some = false;
    for (size_t i = 0; i < job->parts->len; i++) {
        RefreshPart *part = job->parts->pdata[i];
        RecordKeys keys = {.record = part->record};
        for (uint32_t place = 0; record_next_key(&keys); place++) {
            if (!key_mask_has(part->keys, place))
                continue;
            FillOrigin origin = {part, place, key_set_add(&refresher->keys, keys.key)};
            g_array_append_val(refresher->origins, origin);
            if (refresher->keys.count == most && !send_batch(refresher, worker, job))
                return;
        }
    }
    if (refresher->keys.count > 0)
        send_batch(refresher, worker, job);
}

void row_check_job_run(Refresher *refresher, RowCheckJob *job)
{
    g_autoptr(GError) error = NULL;
    if (!row_check_run(refresher->loader, job->check, job->values, job->count, job->stays, &error))
        job->job.error = g_strdup(error->message);
}
