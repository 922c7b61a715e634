#include "node_io.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/worker.h"
#include "cachetail/mapping/mapping.h"
#include "cachetail/value/fill.h"
#include "node_jobs.h"

/* Redis has nothing to do between two flights, so in a backlog they are long. */
#define FLIGHT_KEYS 16384
/* Under delete_rate */
#define FLIGHTS_PER_SECOND 20
/* The first pass ends nearly all staleness, so it goes ahead on all but one flight in this many. */
#define REPEATS_TURN 8

/* Deletes that run in order. Small ones share a flight, and a large one takes several. */
typedef struct {
    GQueue jobs;
    RecordKeys keys; /* how far the first has come; with no record if it has not begun */
    size_t place;
} DeleteLine;

/* Whose key an item of the flight is. */
typedef struct {
    DeleteJob *job;
    size_t place;
} FlightOrigin;

struct NodeIo {
    NodeIoCommon *common;
    Endpoint endpoint;
    Worker *worker;
    Waker *waker;
    Mailbox *inbox;
    Mailbox *early;
    NodeLink link;

    /* The thread's own. */
    GHashTable *marked; /* the names of the mappings with primary_after_write */
    GQueue urgent;
    DeleteLine firsts;
    DeleteLine repeats;
    GQueue scans;
    bool is_turn_of_scans;
    char *breakage; /* why the connection has closed, until what is queued has been failed */
    int64_t rate;   /* keys a second on all nodes, or 0 */
    int64_t next_flight_at;
    unsigned flights;
    size_t flight_limit;
    size_t flight_size;
    Invalidation items[FLIGHT_KEYS];
    FlightOrigin origins[FLIGHT_KEYS];
};

static void keep_first(char **text, const char *message)
{
    if (*text == NULL)
        *text = g_strdup(message);
}

static bool reach(NodeIo *io)
{
    g_autoptr(GError) error = NULL;
    if (!redis_connect(io->link.connection, &io->endpoint, &error))
        keep_first(&io->breakage, error->message);
    return error == NULL;
}

static void hand_back(NodeIo *io, Job *job)
{
    if (io->breakage != NULL) {
        job->disconnected = true;
        keep_first(&job->error, io->breakage);
    }
    mailbox_post(io->common->done, job);
}

/* For a job that has the connection to itself. */
static void run_alone(NodeIo *io, Job *job)
{
    if (reach(io))
        node_job_run(&io->link, job);
    if (job->error != NULL && redis_session(io->link.connection) == 0)
        keep_first(&io->breakage, job->error);
    hand_back(io, job);
}

static void fly(NodeIo *io)
{
    invalidate(io->link.invalidator, io->items, io->flight_size);
    bool has_broken = redis_session(io->link.connection) == 0;
    for (size_t i = io->flight_size; has_broken && i-- > 0;)
        if (io->items[i].outcome == OUTCOME_RETRY)
            keep_first(&io->breakage, io->items[i].message);
}

/* ---- Early deletes ---- */

static bool run_early(NodeIo *io)
{
    GQueue jobs = G_QUEUE_INIT;
    io->flight_size = 0;
    for (EarlyJob *job; io->flight_size + EARLY_JOB_KEYS <= FLIGHT_KEYS &&
                        (job = mailbox_take(io->early)) != NULL;) {
        memcpy(io->items + io->flight_size, job->items, job->count * sizeof *job->items);
        io->flight_size += job->count;
        g_queue_push_tail(&jobs, job);
    }
    if (jobs.length == 0)
        return false;
    bool is_sent = io->breakage == NULL && reach(io);
    if (is_sent)
        fly(io);
    const Invalidation *item = io->items;
    for (EarlyJob *job; (job = g_queue_pop_head(&jobs)) != NULL;) {
        bool is_done = is_sent;
        for (size_t i = 0; i < job->count; i++)
            is_done &= item++->outcome == OUTCOME_DONE;
        job->end(job, is_done);
    }
    return true;
}

/* ---- Deletes ---- */

/* Whether the job has no more keys to board. */
static bool board_job(NodeIo *io, DeleteLine *line, DeleteJob *job)
{
    bool may_mark = !job->is_ripe && g_hash_table_size(io->marked) > 0;
    RecordKeys *keys = &line->keys;
    if (keys->record == NULL) {
        *keys = (RecordKeys){.record = job->record};
        line->place = 0;
    }
    for (; io->flight_size < io->flight_limit && record_next_key(keys); line->place++) {
        if (!key_mask_has(job->keys, line->place))
            continue;
        io->items[io->flight_size] =
            (Invalidation){.key = keys->key,
                           .field = keys->field,
                           .marked = may_mark && g_hash_table_contains(io->marked, keys->mapping)};
        io->origins[io->flight_size++] = (FlightOrigin){job, line->place};
    }
    if (line->place < job->keys->size)
        return false;
    keys->record = NULL;
    return true;
}

/* Moves to `ended` the jobs whose last key is in the flight. A Bloom filter's news is no key, and
 * is sent at once. */
static void board(NodeIo *io, DeleteLine *line, GQueue *ended)
{
    for (DeleteJob *job; io->breakage == NULL && (job = g_queue_peek_head(&line->jobs)) != NULL;) {
        if (job->job.kind == JOB_BLOOM)
            run_alone(io, g_queue_pop_head(&line->jobs));
        else if (board_job(io, line, job))
            g_queue_push_tail(ended, g_queue_pop_head(&line->jobs));
        else
            break;
    }
}

static void take_outcome(const Invalidation *item, const FlightOrigin *origin)
{
    DeleteJob *job = origin->job;
    if (item->outcome == OUTCOME_DONE) {
        key_mask_add(job->done, origin->place);
    } else if (item->outcome == OUTCOME_REFUSED) {
        key_mask_add(job->refused, origin->place);
        keep_first(&job->refusal, item->message);
    } else {
        keep_first(&job->job.error, item->message);
    }
}

static void run_flight(NodeIo *io)
{
    if (!reach(io))
        return;
    bool are_repeats_ahead = ++io->flights % REPEATS_TURN == 0;
    GQueue ended = G_QUEUE_INIT;
    io->flight_size = 0;
    board(io, are_repeats_ahead ? &io->repeats : &io->firsts, &ended);
    board(io, are_repeats_ahead ? &io->firsts : &io->repeats, &ended);
    if (io->rate > 0)
        io->next_flight_at = clock_now() + (int64_t)io->flight_size * SECOND / io->rate +
                             pacer_reserve(&io->common->pacer, io->rate, io->flight_size);
    if (io->breakage == NULL) {
        invalidator_mark(io->link.invalidator, io->items, io->flight_size,
                         fill_mark_life(io->common->config));
        fly(io);
        for (size_t i = 0; i < io->flight_size; i++)
            take_outcome(&io->items[i], &io->origins[i]);
    }
    for (Job *job; (job = g_queue_pop_head(&ended)) != NULL;)
        hand_back(io, job);
}

/* ---- The thread ---- */

static GQueue *queue_for(NodeIo *io, const Job *job)
{
    if (job->kind == JOB_PING || job->kind == JOB_PROBE)
        return &io->urgent;
    if (job->kind != JOB_DELETE && job->kind != JOB_BLOOM)
        return &io->scans;
    return ((const DeleteJob *)job)->pass == PASS_FIRST ? &io->firsts.jobs : &io->repeats.jobs;
}

static void sort_inbox(NodeIo *io)
{
    for (Job *job; (job = mailbox_take(io->inbox)) != NULL;)
        g_queue_push_tail(queue_for(io, job), job);
}

/* What is queued behind a broken connection fails with it, rather than cost a time-out each. That
 * also keeps any one job from running on two servers. */
static void fail_all(NodeIo *io)
{
    sort_inbox(io);
    g_clear_pointer(&io->link.tracker, tracker_free);
    GQueue *queues[] = {&io->firsts.jobs, &io->repeats.jobs, &io->scans, &io->urgent};
    for (size_t i = 0; i < G_N_ELEMENTS(queues); i++)
        for (Job *job; (job = g_queue_pop_head(queues[i])) != NULL;)
            hand_back(io, job);
    io->firsts.keys.record = io->repeats.keys.record = NULL;
    while (run_early(io))
        continue;
    g_clear_pointer(&io->breakage, g_free);
}

/* Does one thing. Returns false if there was none to do, until `*wake_at`. */
static bool step(NodeIo *io, int64_t *wake_at)
{
    sort_inbox(io);
    if (io->urgent.length > 0) {
        run_alone(io, g_queue_pop_head(&io->urgent));
        return true;
    }
    /* One flight of these at a time, so that a steady stream cannot starve the rest. */
    bool has_run_early = run_early(io);
    if (io->breakage != NULL)
        return true;
    bool has_deletes = io->firsts.jobs.length + io->repeats.jobs.length > 0;
    bool may_fly = has_deletes && (io->rate == 0 || io->next_flight_at <= clock_now());
    bool scans = io->scans.length > 0 && (io->is_turn_of_scans || !may_fly);
    if (scans)
        run_alone(io, g_queue_pop_head(&io->scans));
    else if (may_fly)
        run_flight(io);
    io->is_turn_of_scans = !scans;
    *wake_at = has_deletes ? io->next_flight_at : NEVER;
    return has_run_early || scans || may_fly;
}

static void run(Worker *worker, void *data)
{
    NodeIo *io = data;
    while (!worker_stopping(worker)) {
        int64_t wake_at = NEVER;
        if (!step(io, &wake_at))
            worker_wait(worker, wake_at);
        if (io->breakage != NULL)
            fail_all(io);
    }
}

NodeIo *node_io_new(NodeIoCommon *common, const Endpoint *endpoint)
{
    const Config *config = common->config;
    NodeIo *io = g_new0(NodeIo, 1);
    io->common = common;
    io->endpoint = (Endpoint){.host = g_strdup(endpoint->host),
                              .port = endpoint->port,
                              .label = g_strdup(endpoint->label)};
    io->marked = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        if (mapping->primary_after_write)
            g_hash_table_add(io->marked, mapping->name);
    }
    /* With `all`, a key counts once though every node deletes it. */
    int64_t copies = config->redis.mode == REDIS_ALL ? (int64_t)config->redis.nodes.count : 1;
    io->rate = config->delete_rate * copies;
    io->flight_limit =
        io->rate > 0 ? CLAMP(io->rate / FLIGHTS_PER_SECOND, 1, FLIGHT_KEYS) : FLIGHT_KEYS;
    node_link_open(&io->link, config, io->endpoint.label);
    io->waker = waker_new();
    io->inbox = mailbox_new(io->waker);
    io->early = mailbox_new(io->waker);
    io->worker = worker_start_on("redis", io->waker, run, io);
    return io;
}

void node_io_free(NodeIo *io)
{
    worker_stop(io->worker);
    redis_interrupt(io->link.connection);
    worker_join(io->worker);
    io->breakage = g_strdup_printf("Redis %s is no longer in use", io->endpoint.label);
    fail_all(io);
    node_link_close(&io->link);
    mailbox_free(io->inbox);
    mailbox_free(io->early);
    waker_free(io->waker);
    g_hash_table_unref(io->marked);
    g_free(io->endpoint.host);
    g_free(io->endpoint.label);
    g_free(io);
}

void node_io_submit(NodeIo *io, Job *job)
{
    mailbox_post(io->inbox, job);
}

void node_io_submit_early(NodeIo *io, EarlyJob *job)
{
    g_assert(job->count <= EARLY_JOB_KEYS);
    mailbox_post(io->early, job);
}
