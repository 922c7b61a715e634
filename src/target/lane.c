#include "lane.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/base/worker.h"
#include "cachetail/redis/cluster.h"
#include "cachetail/redis/invalidate.h"
#include "cachetail/value/fill.h"
#include "filter.h"
#include "watermark.h"

#include <stdatomic.h>

/* Redis has nothing to do between two flights, so in a backlog they are long. */
#define FLIGHT_KEYS 16384
/* The first pass ends nearly all staleness, so it goes ahead on all but one flight in this many. */
#define REPEATS_TURN 8
#define LONGEST_WATERMARK 256

static const char watermark_script[] =
#include "watermark.lua.h"
    ;

typedef struct {
    DeleteJob *job;
    size_t place;
} Origin;

struct Lane {
    const Config *config;
    GHashTable *marked; /* the names of the mappings with primary_after_write */
    Endpoint endpoint;
    Throttle *throttle;
    Waker *waker;
    Worker *worker;
    _Atomic int64_t waiting_since;

    GMutex lock;
    GQueue urgent;
    GQueue firsts;
    GQueue repeats;
    unsigned flights;
    GQueue done;

    /* The thread's own. */
    RedisConnection *connection;
    Invalidator *invalidator;
    char *nonce;
    char *breakage; /* why the connection is closed */
    size_t flight_limit;
    size_t flight_size;
    Invalidation items[FLIGHT_KEYS];
    Origin origins[FLIGHT_KEYS];
};

static void keep_first(char **text, const char *message)
{
    if (*text == NULL)
        *text = g_strdup(message);
}

static void take_outcome(const Invalidation *item, const Origin *origin)
{
    DeleteJob *job = origin->job;
    if (item->outcome == OUTCOME_DONE) {
        job->any_done = true;
    } else if (item->outcome == OUTCOME_REFUSED) {
        if (job->refused == NULL)
            job->refused = key_bits_new(record_count_keys(job->record));
        key_bits_add(job->refused, origin->place);
        keep_first(&job->refusal, item->message);
    } else {
        keep_first(&job->job.error, item->message);
        return;
    }
    key_bits_remove(job->keys, origin->place);
}

static void send_flight(Lane *lane, Worker *worker)
{
    size_t size = lane->flight_size;
    lane->flight_size = 0;
    int64_t pause = lane->throttle->rate > 0
                        ? pacer_reserve(&lane->throttle->pacer, lane->throttle->rate, size)
                        : 0;
    if (pause > 0) {
        lane->waiting_since = NEVER;
        worker_sleep(worker, pause);
    }
    worker_stopping(worker);
    lane->waiting_since = clock_now();
    invalidator_mark(lane->invalidator, lane->items, size, fill_mark_life(lane->config));
    invalidate(lane->invalidator, lane->items, size);
    bool broke = redis_session(lane->connection) == 0;
    for (size_t i = size; broke && i-- > 0;)
        if (lane->items[i].outcome == OUTCOME_RETRY)
            keep_first(&lane->breakage, lane->items[i].message);
    for (size_t i = 0; i < size; i++)
        take_outcome(&lane->items[i], &lane->origins[i]);
}

static void feed_filter(Lane *lane, DeleteJob *job)
{
    g_autoptr(GError) error = NULL;
    if (lane->breakage != NULL)
        return;
    lane->waiting_since = clock_now();
    job->any_done = filter_feed(lane->config, job->record, job->filter, lane->connection,
                                lane->invalidator, &error);
    if (job->any_done)
        key_bits_remove(job->keys, 0);
    else
        keep_first(redis_session(lane->connection) == 0 ? &lane->breakage : &job->job.error,
                   error->message);
}

static void delete_keys(Lane *lane, Worker *worker, const GQueue *jobs)
{
    for (GList *link = jobs->head; link != NULL; link = link->next) {
        DeleteJob *job = link->data;
        if (job->filter != NULL) {
            feed_filter(lane, job);
            continue;
        }
        bool may_mark = job->is_first && g_hash_table_size(lane->marked) > 0;
        RecordKeys keys = {.record = job->record};
        for (size_t place = 0; lane->breakage == NULL && record_next_key(&keys); place++) {
            if (!key_bits_has(job->keys, place))
                continue;
            lane->items[lane->flight_size] = (Invalidation){
                .key = keys.key,
                .field = keys.field,
                .marked = may_mark && g_hash_table_contains(lane->marked, keys.mapping)};
            lane->origins[lane->flight_size++] = (Origin){job, place};
            if (lane->flight_size == lane->flight_limit)
                send_flight(lane, worker);
        }
    }
    if (lane->flight_size > 0)
        send_flight(lane, worker);
}

static char *describe_identity(const Lane *lane)
{
    const RedisIdentity *identity = redis_identity(lane->connection);
    if (identity->run_id[0] != '\0')
        return g_strconcat(identity->run_id, "/", identity->replication_id, NULL);
    return g_strdup_printf(HIDDEN_IDENTITY "%s/%" G_GUINT64_FORMAT, lane->nonce,
                           redis_session(lane->connection));
}

static bool read_watermark(Lane *lane, ProbeJob *probe, GError **error)
{
    redis_queue(lane->connection, "GET %s", probe->key);
    g_autoptr(redisReply) reply = redis_read(lane->connection, error);
    if (reply == NULL)
        return false;
    if (reply->type != REDIS_REPLY_ERROR) {
        const char *text = reply->str != NULL ? reply->str : "";
        /* Someone else's value is not worth keeping: the script takes "*" to match it. */
        bool is_text =
            reply->len <= LONGEST_WATERMARK && g_utf8_validate(text, (gssize)reply->len, NULL);
        probe->found = g_strdup(is_text ? text : "*");
        return true;
    }
    /* After an ASK it is on its way to another node, for however long the migration takes. */
    RedisFault fault = redis_classify(reply->str);
    if (fault == REDIS_FAULT_REFUSED)
        probe->denial = g_strdup(reply->str);
    else if (fault != REDIS_FAULT_ASK)
        return error_fail(error, "Redis %s: %s", lane->endpoint.label, reply->str);
    return true;
}

static bool run_probe(Lane *lane, ProbeJob *probe, GError **error)
{
    if (!redis_identify(lane->connection, error) || !read_watermark(lane, probe, error))
        return false;
    probe->identity = describe_identity(lane);
    probe->may_be_resharding =
        probe->cluster != NULL && !cluster_is_at_rest(lane->connection, probe->cluster);
    if (!g_str_equal(probe->identity, probe->expected_identity) ||
        g_strcmp0(probe->found, probe->expected) != 0 ||
        g_str_equal(probe->found, probe->replacement))
        return true;
    redis_queue(lane->connection, "EVAL %s 1 %s %s %s", watermark_script, probe->key,
                probe->expected, probe->replacement);
    g_autoptr(redisReply) reply = redis_read(lane->connection, error);
    if (reply == NULL)
        return false;
    if (reply->type != REDIS_REPLY_ERROR) {
        probe->replaced = reply->integer == 1;
        return probe->replaced || error_fail(error, "Redis %s: something else is writing %s",
                                             lane->endpoint.label, probe->key);
    }
    RedisFault fault = redis_classify(reply->str);
    if (fault == REDIS_FAULT_REFUSED || fault == REDIS_FAULT_RETRY)
        probe->denial = g_strdup(reply->str);
    return true;
}

static void run_jobs(Lane *lane, Worker *worker, const GQueue *jobs)
{
    Job *first = jobs->head->data;
    g_autoptr(GError) error = NULL;
    lane->waiting_since = clock_now();
    if (redis_connect(lane->connection, &lane->endpoint, &error)) {
        if (first->kind == JOB_DELETE)
            delete_keys(lane, worker, jobs);
        else if (first->kind == JOB_PROBE)
            run_probe(lane, (ProbeJob *)first, &error);
    }
    lane->waiting_since = NEVER;
    if (error != NULL)
        keep_first(redis_session(lane->connection) == 0 ? &lane->breakage : &first->error,
                   error->message);
}

/* Small records share a flight. */
static void take_jobs(Lane *lane, GQueue *jobs)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lane->lock);
    if (lane->urgent.length > 0) {
        g_queue_push_tail_link(jobs, g_queue_pop_head_link(&lane->urgent));
        return;
    }
    GQueue *ahead = ++lane->flights % REPEATS_TURN == 0 ? &lane->repeats : &lane->firsts;
    GQueue *behind = ahead == &lane->firsts ? &lane->repeats : &lane->firsts;
    for (size_t keys = 0; keys < lane->flight_limit && ahead->length + behind->length > 0;) {
        g_queue_push_tail_link(jobs, g_queue_pop_head_link(ahead->length > 0 ? ahead : behind));
        keys += ((DeleteJob *)jobs->tail->data)->keys->count;
    }
}

static void finish(Lane *lane, GQueue *jobs)
{
    for (GList *link; (link = g_queue_pop_head_link(jobs)) != NULL;) {
        Job *job = link->data;
        if (lane->breakage != NULL) {
            job->disconnected = true;
            keep_first(&job->error, lane->breakage);
        }
        g_queue_push_tail_link(&lane->done, link);
    }
}

/* What is queued behind a broken connection fails with it, rather than cost a time-out each. */
static void hand_back(Lane *lane, GQueue *jobs)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lane->lock);
    finish(lane, jobs);
    if (lane->breakage != NULL) {
        finish(lane, &lane->urgent);
        finish(lane, &lane->firsts);
        finish(lane, &lane->repeats);
        g_clear_pointer(&lane->breakage, g_free);
    }
}

static void lane_run(Worker *worker, void *data)
{
    Lane *lane = data;
    while (!worker_stopping(worker)) {
        GQueue jobs = G_QUEUE_INIT;
        take_jobs(lane, &jobs);
        if (jobs.length == 0) {
            worker_wait(worker, NEVER);
            continue;
        }
        run_jobs(lane, worker, &jobs);
        hand_back(lane, &jobs);
        waker_wake(lane->waker);
    }
}

Lane *lane_new(const Config *config, const Endpoint *endpoint, Throttle *throttle, Waker *waker)
{
    Lane *lane = g_new0(Lane, 1);
    lane->endpoint = (Endpoint){.host = g_strdup(endpoint->host),
                                .port = endpoint->port,
                                .label = g_strdup(endpoint->label)};
    lane->throttle = throttle;
    lane->waker = waker;
    lane->waiting_since = NEVER;
    lane->config = config;
    lane->marked = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        if (mapping->primary_after_write)
            g_hash_table_add(lane->marked, mapping->name);
    }
    lane->connection = redis_connection_new(&config->redis);
    lane->invalidator = invalidator_new(lane->connection);
    lane->nonce = g_uuid_string_random();
    lane->flight_limit =
        throttle->rate > 0 ? CLAMP(throttle->rate / 20, 1, FLIGHT_KEYS) : FLIGHT_KEYS;
    g_mutex_init(&lane->lock);
    lane->worker = worker_start("redis", lane_run, lane);
    return lane;
}

void lane_close(Lane *lane)
{
    worker_stop(lane->worker);
    redis_interrupt(lane->connection);
    g_clear_pointer(&lane->worker, worker_join);
    lane->breakage = g_strdup_printf("Redis %s is no longer in use", lane->endpoint.label);
    hand_back(lane, &(GQueue)G_QUEUE_INIT);
}

void lane_free(Lane *lane)
{
    g_assert(lane->worker == NULL && lane->done.length == 0);
    invalidator_free(lane->invalidator);
    redis_connection_free(lane->connection);
    g_mutex_clear(&lane->lock);
    g_free(lane->endpoint.host);
    g_free(lane->endpoint.label);
    g_free(lane->nonce);
    g_hash_table_unref(lane->marked);
    g_free(lane);
}

void lane_submit(Lane *lane, Job *job)
{
    g_mutex_lock(&lane->lock);
    bool was_empty = lane->firsts.length + lane->repeats.length == 0;
    if (job->kind != JOB_DELETE)
        g_queue_push_tail(&lane->urgent, job);
    else
        g_queue_push_tail(((DeleteJob *)job)->is_first ? &lane->firsts : &lane->repeats, job);
    g_mutex_unlock(&lane->lock);
    if (was_empty)
        waker_wake(worker_waker(lane->worker));
}

Job *lane_collect(Lane *lane)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lane->lock);
    return g_queue_pop_head(&lane->done);
}

int64_t lane_waiting_since(const Lane *lane)
{
    return lane->waiting_since;
}
