/* Keys that wait to be loaded from MySQL: one load for each key, however many ask; a cap on all of
 * them; and a circuit breaker for each mapping. They wait here until a worker is idle, so batches
 * grow with the traffic. The queue belongs to the event loop, and a worker sees only its batch. */
#include "cachetail/base/hash.h"
#include "cachetail/base/log.h"
#include "cachetail/base/pool.h"
#include "cachetail/net/resp.h"
#include "cachetail/value/bloom.h"
#include "cachetail/value/fill.h"
#include "event_loop.h"

#define FAILURES_TO_BREAK 3
#define BREAK_FOR SECOND
/* A replica that failed is left alone for this long. */
#define REPLICA_REST (5 * SECOND)
/* Those who have a fallback wait this long for MySQL. */
#define FALLBACK_PATIENCE (2 * SECOND)
/* A mapping that nothing follows keeps a value for this long, or for `settle` if that is less: so
 * the value is gone by the time that a later change could have had its passes. */
#define LONGEST_UNFOLLOWED_LIFE SECOND
/* Once a batch's values take this much, its other keys are left for another. */
#define MOST_BATCH_BYTES ((size_t)4 << 20)

static const char failed[] = "ERR the key could not be loaded from MySQL; see the log";
static const char broken[] = "ERR loads from MySQL are failing, and are paused; try again";
static const char crowded[] = "ERR too many keys wait to be loaded from MySQL; try again";

typedef enum {
    PENDING_FAILED, /* or not yet tried */
    PENDING_RETRY,  /* someone else has loaded it, or is doing so; or the batch had no room */
    PENDING_ANSWERED,
} PendingOutcome;

typedef struct {
    Bytes key;
    GList link;
    int64_t began;
    RequestQueue requests;
    /* How many of those came before the load began. Only they get its result. It may be older than
     * a change that the others have already seen, so they look in Redis again. */
    size_t early;
    /* Set by the worker, which reads only these and the key. */
    PendingOutcome outcome;
    bool is_written; /* Redis now says what the answer does */
    Answer answer;   /* its bytes are the batch's `values` from `start` on, once that has ended */
    size_t start;
    uint8_t bytes[];
} PendingLoad;

typedef struct {
    Task task;
    ServedMapping *served;
    LoadsKind kind; /* the worker may find that it is unfollowed */
    int64_t began;
    size_t count;
    /* Set by the worker. */
    GString *values;
    bool asked_mysql;
    bool mysql_failed;
    PendingLoad *items[];
} LoadBatch;

struct LoadQueue {
    Serve *serve;
    GHashTable *pending;
    size_t waiting;    /* in all queues */
    size_t last_queue; /* that a batch was taken from */
    Pool *workers;
    Mailbox *finished;
    unsigned idle_workers;
};

/* ---- The workers, each with its own connections to MySQL and Redis ---- */

typedef struct {
    Loader *loader;
    int64_t rests_until;
} ReplicaLoader;

typedef struct {
    Filler filler; /* with the primary's loader */
    Router *router;
    ReplicaLoader *replicas;
    size_t replica_count;
    size_t turn;        /* among the replicas */
    LoadBatch *batch;   /* the one in hand */
    Topology *topology; /* while its keys are being filled */
    Fill fills[LOAD_BATCH];
} LoadWorker;

static void record(LoadBatch *batch, PendingLoad *item, const Load *load)
{
    GString *values = batch->values;
    item->outcome = PENDING_ANSWERED;
    item->start = values->len;
    if (load->state == LOAD_UNFIT) {
        item->answer.kind = ANSWER_ERROR;
        g_string_append_printf(values, "ERR the key has no value: %s", load->problem);
    } else if (load->state != LOAD_FOUND && load->state != LOAD_UNTRACKED) {
        item->answer.kind = ANSWER_ABSENT;
    } else if (batch->served->mapping->content->format != FORMAT_HASH) {
        item->answer.kind = ANSWER_STRING;
        bytes_append(values, load->value);
    } else {
        item->answer.kind = ANSWER_HASH;
        for (Bytes rest = load->value, name, text; load_next_field(&rest, &name, &text);) {
            if (text.data == NULL)
                continue;
            resp_append_string(values, name);
            resp_append_string(values, text);
            item->answer.fields++;
        }
    }
    item->answer.bytes.len = values->len - item->start;
}

/* Each key has passed its mapping's plan, so a loader that finds one foreign has older
 * columns. */
static bool load_with(Loader *loader, const Mapping *mapping, Load *loads, size_t count,
                      GError **error)
{
    if (!loader_load(loader, mapping, loads, count, error))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (loads[i].state == LOAD_FOREIGN) {
            loader_forget(loader, mapping);
            return loader_load(loader, mapping, loads, count, error);
        }
    }
    return true;
}

static bool load_from_replica(LoadWorker *self, Load *loads, size_t count)
{
    for (size_t tried = 0; tried < self->replica_count; tried++) {
        ReplicaLoader *replica = &self->replicas[self->turn++ % self->replica_count];
        if (clock_now() < replica->rests_until)
            continue;
        g_autoptr(GError) error = NULL;
        if (load_with(replica->loader, self->batch->served->mapping, loads, count, &error))
            return true;
        log_warning("%s; loading from the primary instead", error->message);
        replica->rests_until = clock_now() + REPLICA_REST;
        break;
    }
    return false;
}

/* Asked under the leases. So if `run` has taken another definition of the value, either this shows
 * it, or the sweep that follows ends the leases. */
static bool is_still_followed(const LoadWorker *self, Bytes key)
{
    int node = topology_route(self->topology, key);
    RedisConnection *connection =
        node_connections_get(self->filler.connections, topology_node(self->topology, node), NULL);
    g_autofree char *name = proof_key_name(self->filler.config, self->topology, node);
    ProofKey proof = {0};
    g_autoptr(redisReply) reply =
        connection ? proof_key_read(connection, name, &proof, NULL) : NULL;
    return proof.value.data == NULL ||
           proof_key_find(&proof, self->batch->served->mapping, &(int64_t){0});
}

/* Fails with no error if the batch has no room for more values. */
static bool load_rows(Load *loads, size_t count, bool from_primary, void *data, GError **error)
{
    LoadWorker *self = data;
    LoadBatch *batch = self->batch;
    if (batch->values->len > MOST_BATCH_BYTES)
        return false;
    if (self->topology != NULL && !batch->asked_mysql && !is_still_followed(self, loads[0].key))
        batch->kind = LOADS_UNFOLLOWED;
    batch->asked_mysql = true;
    /* A proof may have lapsed just because a replica is behind. */
    from_primary |= batch->kind == LOADS_AFRESH || batch->kind == LOADS_UNFOLLOWED;
    bool done = !from_primary && load_from_replica(self, loads, count);
    if (!done)
        done = load_with(self->filler.loader, batch->served->mapping, loads, count, error);
    batch->mysql_failed = !done;
    for (size_t i = 0; done && i < count; i++) {
        if (loads[i].state != LOAD_DEFERRED) {
            record(batch, ((Fill *)loads[i].data)->data, &loads[i]);
            series_add(batch->served->counts[COUNT_LOADS], 1);
            if (batch->kind == LOADS_UNFOLLOWED)
                loads[i].state = LOAD_FOREIGN; /* the kind that leaves its key as it is */
        }
    }
    return done;
}

/* Lists the keys that nothing is known of yet. */
static size_t list_fills(LoadWorker *self)
{
    size_t count = 0;
    for (size_t i = 0; i < self->batch->count; i++) {
        PendingLoad *item = self->batch->items[i];
        if (item->outcome == PENDING_FAILED)
            self->fills[count++] = (Fill){.key = item->key, .data = item};
    }
    return count;
}

/* If the filter cannot be read, MySQL is asked. */
static void rule_out_absent(LoadWorker *self, const Topology *topology)
{
    LoadBatch *batch = self->batch;
    g_autoptr(Bloom) bloom = bloom_new(self->filler.config, batch->served->mapping);
    RedisConnection *connection = bloom_connect(bloom, self->filler.connections, topology, NULL);
    for (size_t start = 0; connection != NULL && start < batch->count; start += BLOOM_BATCH) {
        PendingLoad **items = batch->items + start;
        size_t count = MIN(batch->count - start, BLOOM_BATCH);
        bool absent[BLOOM_BATCH];
        for (size_t i = 0; i < count; i++)
            bloom_note(bloom, items[i]->key);
        if (!bloom_test(bloom, connection, absent, NULL))
            return;
        for (size_t i = 0; i < count; i++)
            if (absent[i])
                record(batch, items[i], &(Load){.state = LOAD_NO_ROW});
    }
}

static void load_shared(LoadWorker *self, Topology *topology, size_t count)
{
    g_autoptr(GError) error = NULL;
    LeaseMode mode = self->batch->kind == LOADS_AFRESH ? LEASE_REREAD : LEASE_READ;
    self->topology = topology;
    fill(&self->filler, topology, self->batch->served->mapping, mode, self->fills, count, &error);
    self->topology = NULL;
    if (error != NULL)
        log_warning("%s", error->message);
    for (size_t i = 0; i < count; i++) {
        PendingLoad *item = self->fills[i].data;
        FillOutcome outcome = self->fills[i].outcome;
        item->is_written = outcome == FILL_WRITTEN || outcome == FILL_REMOVED;
        if (outcome == FILL_ABSENT)
            item->outcome = PENDING_ANSWERED;
        else if (item->outcome == PENDING_FAILED &&
                 (outcome == FILL_BUSY || outcome == FILL_UNWANTED))
            item->outcome = PENDING_RETRY;
    }
}

/* Without Redis: no lease is taken and nothing is cached. With no guard to say whether a key was
 * just written, any may have been. */
static void load_alone(LoadWorker *self, size_t count)
{
    Load loads[LOAD_BATCH];
    for (size_t i = 0; i < count; i++)
        loads[i] = (Load){.key = self->fills[i].key, .data = &self->fills[i]};
    g_autoptr(GError) error = NULL;
    bool done =
        load_rows(loads, count, self->batch->served->mapping->primary_after_write, self, &error);
    if (error != NULL)
        log_warning("%s", error->message);
    for (size_t i = 0; !done && error == NULL && i < count; i++)
        ((PendingLoad *)self->fills[i].data)->outcome = PENDING_RETRY;
}

static void load_batch(Task *task, Worker *worker, void *context)
{
    LoadWorker *self = context;
    LoadBatch *batch = self->batch = (LoadBatch *)task;
    bool is_shared = batch->kind == LOADS_SHARED || batch->kind == LOADS_AFRESH;
    g_autoptr(Topology) topology = is_shared ? router_topology(self->router, NULL) : NULL;
    if (topology != NULL && batch->kind == LOADS_SHARED && bloom_is_on(batch->served->mapping))
        rule_out_absent(self, topology);
    size_t count = list_fills(self);
    if (count == 0 || !worker_sleep(worker, loader_reserve(self->filler.config, count)))
        return;
    if (topology != NULL)
        load_shared(self, topology, count);
    while (!batch->mysql_failed && !worker_stopping(worker) && (count = list_fills(self)) > 0)
        load_alone(self, count);
}

static void *open_worker(void *data)
{
    static atomic_size_t opened; /* so that workers begin with different replicas */
    const Serve *serve = data;
    const Config *config = serve->config;
    LoadWorker *self = g_new0(LoadWorker, 1);
    self->filler = (Filler){config, loader_new(config, NULL), node_connections_new(&config->redis),
                            load_rows, .data = self};
    self->router = serve->router;
    self->turn = opened++;
    const Endpoints *replicas = &config->mysql.replicas;
    self->replicas = g_new0(ReplicaLoader, replicas->count);
    /* A network says whom to wait for, and not whom to ask. */
    for (size_t i = 0; config->serve.use_replicas && i < replicas->count; i++)
        if (replicas->items[i].prefix == 0)
            self->replicas[self->replica_count++].loader = loader_new(config, &replicas->items[i]);
    return self;
}

static void interrupt_worker(void *context)
{
    node_connections_interrupt(((LoadWorker *)context)->filler.connections);
}

static void close_worker(void *context)
{
    LoadWorker *self = context;
    node_connections_free(self->filler.connections);
    for (size_t i = 0; i < self->replica_count; i++)
        loader_free(self->replicas[i].loader);
    g_free(self->replicas);
    loader_free(self->filler.loader);
    g_free(self);
}

/* ---- The queue ---- */

static void pending_free(void *data)
{
    PendingLoad *load = data;
    request_free_all(&load->requests);
    g_free(load);
}

static void batch_free(LoadBatch *batch)
{
    g_string_free(batch->values, TRUE);
    g_free(batch);
}

LoadQueue *load_queue_new(Serve *serve)
{
    PoolSetup workers = {.name = "serve loads",
                         .most_threads = serve->config->serve.max_loads,
                         .open = open_worker,
                         .interrupt = interrupt_worker,
                         .close = close_worker,
                         .data = serve};
    LoadQueue *loads = g_new(LoadQueue, 1);
    *loads = (LoadQueue){.serve = serve,
                         .pending = bytes_table_new(pending_free, NULL),
                         .workers = pool_new(&workers),
                         .finished = mailbox_new(serve->news),
                         .idle_workers = workers.most_threads};
    return loads;
}

void load_queue_free(LoadQueue *loads)
{
    pool_free(loads->workers);
    for (LoadBatch *batch; (batch = mailbox_take(loads->finished)) != NULL;)
        batch_free(batch);
    mailbox_free(loads->finished);
    g_hash_table_unref(loads->pending);
    g_free(loads);
}

/* After a pause, one batch at a time tries whether MySQL is back. */
static bool is_broken(const LoadQueue *loads, const MappingLoads *mapping)
{
    return mapping->failures >= FAILURES_TO_BREAK &&
           (loads->serve->now < mapping->paused_until || mapping->running > 0);
}

/* The key's load, which is queued if there is none yet. NULL if too many wait. */
static PendingLoad *find_or_queue(LoadQueue *loads, GQueue *queue, Bytes key)
{
    PendingLoad *load = g_hash_table_lookup(loads->pending, &key);
    if (load != NULL || loads->waiting >= loads->serve->config->serve.max_waiting)
        return load;
    load = g_malloc(sizeof *load + key.len);
    *load = (PendingLoad){
        .key = bytes_of(load->bytes, key.len), .link.data = load, .began = loads->serve->now};
    memcpy(load->bytes, key.data, key.len);
    g_hash_table_add(loads->pending, load);
    g_queue_push_tail_link(queue, &load->link);
    loads->waiting++;
    return load;
}

void load_queue_request(LoadQueue *loads, KeyRequest *request, LoadsKind kind)
{
    MappingLoads *mapping = &request->served->loads;
    if (is_broken(loads, mapping)) {
        fetch_refuse(loads->serve, request, broken);
        return;
    }
    PendingLoad *load = find_or_queue(loads, &mapping->waiting[kind], request_key(request));
    if (load == NULL || (request->has_fallback && loads->serve->now < mapping->stalled_until))
        fetch_refuse(loads->serve, request, crowded);
    else
        request_queue_push(&load->requests, request);
}

void load_queue_renew(LoadQueue *loads, ServedMapping *served, Bytes key)
{
    if (!is_broken(loads, &served->loads))
        find_or_queue(loads, &served->loads.waiting[LOADS_SHARED], key);
}

/* ---- Ending a load ---- */

/* The `refusal` is for a load that has failed, or was never tried. */
static void end_load(LoadQueue *loads, PendingLoad *load, const char *refusal)
{
    Serve *serve = loads->serve;
    g_hash_table_steal(loads->pending, load);
    for (size_t place = 0; load->requests.count > 0; place++) {
        KeyRequest *request = request_queue_pop(&load->requests);
        if (load->outcome == PENDING_FAILED) {
            fetch_refuse(serve, request, refusal);
        } else if (load->outcome == PENDING_RETRY) {
            fetch_park(serve, request);
        } else if (place >= load->early) {
            fetch_again(serve, request);
        } else {
            request_set_answer(request, load->answer);
            client_finish(serve, request);
        }
    }
    g_free(load);
}

static void note_stall(const Serve *serve, MappingLoads *mapping)
{
    mapping->stalled_until = serve->now + serve->config->load_timeout;
}

void load_queue_tick(LoadQueue *loads)
{
    Serve *serve = loads->serve;
    GHashTableIter each;
    g_hash_table_iter_init(&each, loads->pending);
    for (PendingLoad *load; g_hash_table_iter_next(&each, (void **)&load, NULL);) {
        if (serve->now - load->began < FALLBACK_PATIENCE)
            continue;
        RequestQueue requests = request_queue_take(&load->requests);
        for (KeyRequest *request; (request = request_queue_pop(&requests)) != NULL;) {
            if (!request->has_fallback) {
                request_queue_push(&load->requests, request);
                continue;
            }
            load->early -= load->requests.count < load->early;
            note_stall(serve, &request->served->loads);
            fetch_refuse(serve, request, failed);
        }
    }
}

/* Spares MySQL a query for each read of a key that no proof vouches for. */
static void remember(Serve *serve, const LoadBatch *batch, const PendingLoad *load)
{
    if (batch->kind == LOADS_AFRESH && load->is_written) {
        staleness_note_reload(serve, load->key, batch->began);
    } else if ((batch->kind == LOADS_UNFOLLOWED || batch->kind == LOADS_AFRESH) &&
               load->outcome == PENDING_ANSWERED && load->answer.kind != ANSWER_ERROR) {
        int64_t limit = MIN(serve->config->settle, serve->config->serve.max_staleness);
        local_cache_put(serve->cache, load->key, load->answer, batch->served);
        local_cache_confirm(serve->cache, load->key,
                            batch->began + MIN(limit, LONGEST_UNFOLLOWED_LIFE));
    }
}

static void update_breaker(LoadQueue *loads, const LoadBatch *batch)
{
    MappingLoads *mapping = &batch->served->loads;
    const char *name = batch->served->mapping->name;
    mapping->running--;
    if (batch->mysql_failed) {
        mapping->paused_until = loads->serve->now + BREAK_FOR;
        if (loads->serve->now - batch->began > FALLBACK_PATIENCE)
            note_stall(loads->serve, mapping);
        if (++mapping->failures == FAILURES_TO_BREAK)
            log_error("mapping \"%s\": loads keep failing, so misses get an error at once", name);
    } else if (batch->asked_mysql) {
        if (mapping->failures >= FAILURES_TO_BREAK)
            log_info("mapping \"%s\": loads work again", name);
        mapping->failures = 0;
        mapping->stalled_until = 0;
    }
}

void load_queue_collect(LoadQueue *loads)
{
    worker_assert_current(loads->serve->owner);
    for (LoadBatch *batch; (batch = mailbox_take(loads->finished)) != NULL;) {
        update_breaker(loads, batch);
        for (size_t i = 0; i < batch->count; i++) {
            PendingLoad *load = batch->items[i];
            load->answer.bytes.data = (const uint8_t *)batch->values->str + load->start;
            remember(loads->serve, batch, load);
            end_load(loads, load, failed);
        }
        batch_free(batch);
        loads->idle_workers++;
    }
}

/* ---- Starting loads ---- */

static PendingLoad *next_waiting(LoadQueue *loads, GQueue *queue)
{
    loads->waiting--;
    return g_queue_pop_head_link(queue)->data;
}

/* Refuses the keys that have waited for too long, or all if the breaker is open. */
static void turn_away(LoadQueue *loads, const MappingLoads *mapping, GQueue *queue)
{
    int64_t too_old = loads->serve->now - loads->serve->config->load_timeout;
    bool all = is_broken(loads, mapping);
    while (queue->length > 0 && (all || ((PendingLoad *)queue->head->data)->began < too_old))
        end_load(loads, next_waiting(loads, queue), all ? broken : crowded);
}

/* False if no key waits in that queue, or no worker is idle. */
static bool start_batch(LoadQueue *loads, ServedMapping *served, LoadsKind kind)
{
    MappingLoads *mapping = &served->loads;
    GQueue *queue = &mapping->waiting[kind];
    turn_away(loads, mapping, queue);
    if (queue->length == 0 || loads->idle_workers == 0)
        return false;
    size_t count = MIN(queue->length, loader_batch(loads->serve->config));
    LoadBatch *batch = g_malloc(sizeof *batch + count * sizeof(PendingLoad *));
    *batch = (LoadBatch){.task = {.run = load_batch, .reply = loads->finished},
                         .served = served,
                         .kind = kind,
                         .began = loads->serve->now,
                         .count = count,
                         .values = g_string_new(NULL)};
    for (size_t i = 0; i < count; i++) {
        PendingLoad *load = batch->items[i] = next_waiting(loads, queue);
        load->early = load->requests.count;
    }
    mapping->running++;
    loads->idle_workers--;
    pool_submit(loads->workers, &batch->task);
    return true;
}

/* Each mapping has a queue for each kind, and all take turns, so that a flood of one mapping's keys
 * does not starve another's. It ends after a whole round in which no batch was started. */
void load_queue_dispatch(LoadQueue *loads)
{
    ServedMappings *mappings = &loads->serve->mappings;
    size_t queues = LOADS_KINDS * mappings->count;
    size_t at = loads->last_queue;
    for (size_t unvisited = queues; loads->waiting > 0 && unvisited > 0;) {
        at = (at + 1) % queues;
        unvisited--;
        if (start_batch(loads, &mappings->items[at / LOADS_KINDS], at % LOADS_KINDS)) {
            loads->last_queue = at;
            unvisited = queues;
        }
    }
}
