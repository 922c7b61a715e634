#include "load_worker.h"

#include "cachetail/base/log.h"
#include "cachetail/net/resp.h"
#include "cachetail/value/bloom.h"
#include "cachetail/value/fill.h"

/* A replica that failed is left alone for this long. */
#define REPLICA_REST (5 * SECOND)
/* Once a batch's values take this much, its other keys are left for another. */
#define MOST_BATCH_BYTES ((size_t)4 << 20)
#define MOST_IDLE_BYTES ((size_t)1 << 20)

typedef struct {
    Loader *loader;
    int64_t rests_until;
} ReplicaLoader;

typedef struct {
    const Config *config;
    Router *router;
    Worker *worker;
    LoadBatch *batch; /* the one in hand */

    Loader *primary;
    ReplicaLoader *replicas;
    size_t replica_count;
    size_t turn; /* among the replicas */
    NodeConnections *redis;
    Filler *filler;
    Fill fills[LOAD_BATCH];
    size_t filled[LOAD_BATCH]; /* each fill's place among the items */
} LoadWorker;

static void record(LoadBatch *batch, LoadItem *item, const Load *load)
{
    GString *values = batch->values;
    *item = (LoadItem){.key = item->key, .outcome = ITEM_ANSWERED, .start = values->len};
    if (load->state == LOAD_UNFIT) {
        item->kind = ANSWER_ERROR;
        g_string_append_printf(values, "ERR the key has no value: %s", load->problem);
    } else if (load->state != LOAD_FOUND && load->state != LOAD_UNTRACKED) {
        item->kind = ANSWER_ABSENT;
    } else if (batch->served->mapping->content->format != FORMAT_HASH) {
        item->kind = ANSWER_STRING;
        bytes_append(values, load->value);
    } else {
        item->kind = ANSWER_HASH;
        for (Bytes rest = load->value, name, text; load_next_field(&rest, &name, &text);) {
            if (text.data == NULL)
                continue;
            resp_append_string(values, name);
            resp_append_string(values, text);
            item->fields++;
        }
    }
    item->length = values->len - item->start;
}

/* Each key has passed its mapping's validator, so a loader that finds one foreign has older
 * columns. */
static bool load_with(Loader *loader, const Mapping *mapping, Load *loads, size_t count,
                      GError **error)
{
    if (!loader_load(loader, mapping, loads, count, error))
        return false;
    size_t fitting = 0;
    while (fitting < count && loads[fitting].state != LOAD_FOREIGN)
        fitting++;
    if (fitting == count)
        return true;
    loader_forget(loader, mapping);
    return loader_load(loader, mapping, loads, count, error);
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

/* Fails with no error if the batch has no room for more values. */
static bool load(Load *loads, const size_t *places, size_t count, bool from_primary, void *data,
                 GError **error)
{
    LoadWorker *self = data;
    LoadBatch *batch = self->batch;
    if (batch->values->len > MOST_BATCH_BYTES)
        return false;
    batch->asked_mysql = true;
    bool done = !from_primary && load_from_replica(self, loads, count);
    if (!done)
        done = load_with(self->primary, batch->served->mapping, loads, count, error);
    batch->mysql_failed = !done;
    if (batch->mysql_failed)
        return false;
    size_t loaded = 0;
    for (size_t i = 0; i < count; i++) {
        if (loads[i].state != LOAD_DEFERRED) {
            record(batch, &batch->items[self->filled[places[i]]], &loads[i]);
            loaded++;
        }
    }
    series_add(batch->served->counts[COUNT_LOADS], (int64_t)loaded);
    return true;
}

/* Lists the keys that nothing is known of yet. */
static size_t list_fills(LoadWorker *self)
{
    size_t count = 0;
    for (size_t i = 0; i < self->batch->count; i++) {
        if (self->batch->items[i].outcome == ITEM_FAILED) {
            self->fills[count] = (Fill){.key = self->batch->items[i].key};
            self->filled[count++] = i;
        }
    }
    return count;
}

/* If the filter cannot be read, MySQL is asked. */
static void rule_out_absent(LoadWorker *self, const Topology *topology)
{
    LoadBatch *batch = self->batch;
    g_autoptr(Bloom) bloom = bloom_new(self->config, batch->served->mapping);
    RedisConnection *connection = bloom_connect(bloom, self->redis, topology, NULL);
    for (size_t start = 0; connection != NULL && start < batch->count; start += BLOOM_BATCH) {
        LoadItem *items = batch->items + start;
        size_t count = MIN(batch->count - start, BLOOM_BATCH);
        bool absent[BLOOM_BATCH];
        for (size_t i = 0; i < count; i++)
            bloom_note(bloom, items[i].key);
        if (!bloom_test(bloom, connection, absent, NULL))
            return;
        for (size_t i = 0; i < count; i++)
            if (absent[i])
                record(batch, &items[i], &(Load){.state = LOAD_NO_ROW});
    }
}

static void load_shared(LoadWorker *self, Topology *topology)
{
    LoadBatch *batch = self->batch;
    size_t count = list_fills(self);
    g_autoptr(GError) error = NULL;
    if (!fill(self->filler, topology, batch->served->mapping, LEASE_READ, self->fills, count,
              &error) &&
        error != NULL)
        log_warning("%s", error->message);
    for (size_t i = 0; i < count; i++) {
        LoadItem *item = &batch->items[self->filled[i]];
        FillOutcome outcome = self->fills[i].outcome;
        if (outcome == FILL_ABSENT)
            record(batch, item, &(Load){.state = LOAD_NO_ROW});
        else if (item->outcome == ITEM_FAILED && (outcome == FILL_BUSY || outcome == FILL_UNWANTED))
            item->outcome = ITEM_RETRY;
    }
}

/* Without Redis: no lease is taken and nothing is cached. With no guard to say whether a key was
 * just written, any may have been. */
static void load_alone(LoadWorker *self)
{
    bool from_primary = self->batch->served->mapping->primary_after_write;
    while (!self->batch->mysql_failed && !worker_stopping(self->worker)) {
        size_t count = list_fills(self);
        if (count == 0)
            return;
        Load loads[LOAD_BATCH];
        size_t places[LOAD_BATCH];
        for (size_t i = 0; i < count; i++) {
            loads[i] = (Load){.key = self->fills[i].key};
            places[i] = i;
        }
        g_autoptr(GError) error = NULL;
        if (load(loads, places, count, from_primary, self, &error))
            continue;
        if (error != NULL) {
            log_warning("%s", error->message);
            return;
        }
        for (size_t i = 0; i < count; i++)
            self->batch->items[self->filled[i]].outcome = ITEM_RETRY;
    }
}

static void load_batch(Task *task, Worker *worker, void *context)
{
    LoadWorker *self = context;
    LoadBatch *batch = self->batch = (LoadBatch *)task;
    self->worker = worker;
    g_autoptr(Topology) topology = batch->shared ? router_topology(self->router, NULL) : NULL;
    if (topology != NULL && bloom_is_on(batch->served->mapping))
        rule_out_absent(self, topology);
    size_t count = list_fills(self);
    if (count == 0 || !worker_sleep(self->worker, loader_reserve(self->config, count)))
        return;
    if (topology != NULL)
        load_shared(self, topology);
    load_alone(self);
}

static void *open_worker(void *data)
{
    static atomic_size_t opened; /* so that workers begin with different replicas */
    const Serve *serve = data;
    const Config *config = serve->config;
    LoadWorker *self = g_new0(LoadWorker, 1);
    self->config = config;
    self->router = serve->router;
    self->primary = loader_new(config, NULL);
    self->turn = opened++;
    self->replica_count = config->serve.use_replicas ? config->mysql.replicas.count : 0;
    self->replicas = g_new0(ReplicaLoader, self->replica_count);
    for (size_t i = 0; i < self->replica_count; i++)
        self->replicas[i].loader = loader_new(config, &config->mysql.replicas.items[i]);
    self->redis = node_connections_new(&config->redis);
    self->filler = filler_new(config, self->primary, self->redis);
    filler_load_through(self->filler, load, self);
    return self;
}

static void interrupt_worker(void *context)
{
    node_connections_interrupt(((LoadWorker *)context)->redis);
}

static void close_worker(void *context)
{
    LoadWorker *self = context;
    filler_free(self->filler);
    node_connections_free(self->redis);
    for (size_t i = 0; i < self->replica_count; i++)
        loader_free(self->replicas[i].loader);
    g_free(self->replicas);
    loader_free(self->primary);
    g_free(self);
}

Pool *load_workers_new(Serve *serve)
{
    return pool_new(&(PoolSetup){.name = "serve loads",
                                 .most_threads = serve->config->serve.max_loads,
                                 .open = open_worker,
                                 .interrupt = interrupt_worker,
                                 .close = close_worker,
                                 .data = serve});
}

void load_workers_submit(Pool *workers, LoadBatch *batch)
{
    if (batch->values->allocated_len > MOST_IDLE_BYTES) {
        g_string_free(batch->values, TRUE);
        batch->values = g_string_new(NULL);
    }
    g_string_truncate(batch->values, 0);
    batch->asked_mysql = batch->mysql_failed = false;
    for (size_t i = 0; i < batch->count; i++)
        batch->items[i].outcome = ITEM_FAILED;
    batch->task.run = load_batch;
    pool_submit(workers, &batch->task);
}
