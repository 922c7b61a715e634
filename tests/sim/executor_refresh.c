/* A refresh: it leases the keys that are cached, reads the source, and writes those whose leases
 * have lasted. The same threads ask MySQL about a sweep's rows. */
#include "executor.h"

#include "agenda.h"
#include "cachetail/binlog/visibility.h"
#include "cachetail/mapping/mapping.h"
#include "census.h"
#include "model_mysql.h"
#include "model_readers.h"
#include "model_snapshot.h"
#include "story.h"

typedef struct {
    SimExecutor executor;
    CacheServer *server;
    unsigned connection;
    int64_t began;
    unsigned version;
    unsigned tokens[USER_COUNT];
} RefreshExecutor;

/* Returns whether the key is done. */
typedef bool (*RefreshVisitor)(RefreshExecutor *refresh, const CacheName *name);

static void fail_refresh(RefreshExecutor *refresh, const char *error)
{
    RefreshJob *job = (RefreshJob *)refresh->executor.job;
    tell("%s: a refresh fails: %s", refresh->executor.owner.name, error);
    job_set_error(&job->job, error);
    job->failed_after = agenda_now() - refresh->began;
    executor_finish(&refresh->executor);
}

/* Visits the keys that are not done. False if the job has failed. */
static bool visit_keys(RefreshExecutor *refresh, RefreshVisitor visit)
{
    const RefreshJob *job = (RefreshJob *)refresh->executor.job;
    const CacheServer *server = refresh->server;
    if (server == NULL || !cache_answers(server) || server->connections != refresh->connection) {
        fail_refresh(refresh, "Redis does not answer");
        return false;
    }
    for (size_t i = 0; i < job->parts->len; i++) {
        const RefreshPart *part = job->parts->pdata[i];
        RecordKeys keys = {.record = part->record};
        for (size_t place = 0; record_next_key(&keys); place++) {
            if (!key_mask_has(part->keys, place) || key_mask_has(part->done, place) ||
                !g_str_equal(keys.mapping, job->mapping->name))
                continue;
            if (!cache_holds_whole(server, slot_of(keys.key)) ||
                cache_objection(server, keys.key, false) != NULL) {
                fail_refresh(refresh, "Redis will not run the script");
                return false;
            }
            const CacheName *name = keyspace_find(keys.key);
            if (name == NULL || visit(refresh, name))
                key_mask_add(part->done, place);
        }
    }
    return true;
}

static bool write_key(RefreshExecutor *refresh, const CacheName *name)
{
    if (!lease_fill(refresh->server, name, refresh->tokens[name->index], refresh->version))
        return false;
    tell("%s refreshes %s, as of commit %u", refresh->executor.owner.name, name->key,
         refresh->version);
    census_count(SAW_REFRESH);
    return true;
}

static void write_keys(SimExecutor *executor)
{
    if (visit_keys((RefreshExecutor *)executor, write_key))
        executor_then(executor, dice_span(50, MILLISECOND), executor_finish);
}

static void load_rows(SimExecutor *executor)
{
    RefreshExecutor *refresh = (RefreshExecutor *)executor;
    if (!shop_answers(VISIBILITY_SOURCE)) {
        fail_refresh(refresh, "MySQL does not answer");
        return;
    }
    refresh->version = shop_last_shown(VISIBILITY_SOURCE)->serial;
    int64_t longest = dice_percent(3) ? 4 * SECOND : 20 * MILLISECOND;
    executor_then(executor, dice_span(100, longest), write_keys);
}

static bool lease_key(RefreshExecutor *refresh, const CacheName *name)
{
    CacheServer *server = refresh->server;
    if (server->values[name->index].exists) {
        refresh->tokens[name->index] = lease_take(server, name);
        return false;
    }
    cache_invalidate(server, &(Invalidation){.key = bytes_of_text(name->key)});
    return true;
}

static void lease_keys(SimExecutor *executor)
{
    RefreshExecutor *refresh = (RefreshExecutor *)executor;
    RefreshJob *job = (RefreshJob *)executor->job;
    if (agenda_now() >= job->deadline) {
        executor_finish(executor);
        return;
    }
    refresh->server = cache_server_at(&topology_node(job->topology, job->node)->endpoint);
    if (refresh->server != NULL) {
        refresh->connection = refresh->server->connections;
        if (!setup.hides_identity)
            g_snprintf(job->run_id, sizeof job->run_id, "run%u", refresh->server->run);
    }
    if (visit_keys(refresh, lease_key))
        executor_then(executor, dice_span(100, 5 * MILLISECOND), load_rows);
}

static void check_rows(SimExecutor *executor)
{
    job_set_error(executor->job, shop_check_rows((RowCheckJob *)executor->job));
    executor_then(executor, dice_span(50, 20 * MILLISECOND), executor_finish);
}

static void begin_refresh(SimExecutor *executor)
{
    ((RefreshExecutor *)executor)->began = agenda_now();
    executor_then(executor, dice_span(50, 3 * MILLISECOND),
                  executor->job->kind == JOB_REFRESH ? lease_keys : check_rows);
}

SimExecutor *refresh_executor_new(ExecutorOwner owner)
{
    return executor_new(sizeof(RefreshExecutor), owner, begin_refresh);
}
