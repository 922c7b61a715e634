#include "porter.h"

#include "cachetail/base/log.h"
#include "cachetail/net/resp.h"
#include "cachetail/value/bloom.h"
#include "cachetail/value/fill.h"

/* A replica that failed is left alone for this long. */
#define REPLICA_REST (5 * SECOND)
/* Once a job's values take this much, its other keys are left for another. */
#define MOST_JOB_BYTES ((size_t)4 << 20)
#define MOST_IDLE_BYTES ((size_t)1 << 20)

typedef struct {
    Loader *loader;
    int64_t rests_until;
} Replica;

struct Porter {
    const Config *config;
    Router *router;
    Waker *news;
    Worker *worker;
    atomic_bool away;
    Job job;

    Loader *primary;
    Replica *replicas;
    size_t replica_count;
    size_t turn;
    NodeConnections *pool;
    Filler *filler;
    Fill fills[LOAD_BATCH];
    size_t filled[LOAD_BATCH]; /* each fill's place among the items */
};

static void record(Job *job, Item *item, const Load *load)
{
    GString *values = job->values;
    *item = (Item){.key = item->key, .outcome = PORTED_ANSWER, .start = values->len};
    if (load->state == LOAD_UNFIT) {
        item->kind = ANSWER_ERROR;
        g_string_append_printf(values, "ERR the key has no value: %s", load->problem);
    } else if (load->state != LOAD_FOUND && load->state != LOAD_UNTRACKED) {
        item->kind = ANSWER_ABSENT;
    } else if (job->owner->mapping->content->format != FORMAT_HASH) {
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

/* Each key has passed its owner's screen, so a loader that finds one foreign has older columns. */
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

static bool load_from_replica(Porter *porter, Load *loads, size_t count)
{
    for (size_t tried = 0; tried < porter->replica_count; tried++) {
        Replica *replica = &porter->replicas[porter->turn++ % porter->replica_count];
        if (clock_now() < replica->rests_until)
            continue;
        g_autoptr(GError) error = NULL;
        if (load_with(replica->loader, porter->job.owner->mapping, loads, count, &error))
            return true;
        log_warning("%s; loading from the primary instead", error->message);
        replica->rests_until = clock_now() + REPLICA_REST;
        break;
    }
    return false;
}

static bool load(Load *loads, const size_t *places, size_t count, bool from_primary, void *data,
                 GError **error)
{
    Porter *porter = data;
    Job *job = &porter->job;
    if (job->values->len > MOST_JOB_BYTES)
        return false;
    job->asked_mysql = true;
    job->mysql_failed = (from_primary || !load_from_replica(porter, loads, count)) &&
                        !load_with(porter->primary, job->owner->mapping, loads, count, error);
    if (job->mysql_failed)
        return false;
    size_t loaded = 0;
    for (size_t i = 0; i < count; i++) {
        if (loads[i].state != LOAD_DEFERRED) {
            record(job, &job->items[porter->filled[places[i]]], &loads[i]);
            loaded++;
        }
    }
    series_add(job->owner->counts[COUNT_LOADS], (int64_t)loaded);
    return true;
}

/* Lists the keys that nothing is known of yet. */
static size_t list_fills(Porter *porter)
{
    size_t count = 0;
    for (size_t i = 0; i < porter->job.count; i++) {
        if (porter->job.items[i].outcome == PORTED_FAILED) {
            porter->fills[count] = (Fill){.key = porter->job.items[i].key};
            porter->filled[count++] = i;
        }
    }
    return count;
}

/* If the filter cannot be read, MySQL is asked. */
static void rule_out_absent(Porter *porter, const Topology *topology)
{
    Job *job = &porter->job;
    g_autoptr(Bloom) bloom = bloom_new(porter->config, job->owner->mapping);
    RedisConnection *connection = bloom_connect(bloom, porter->pool, topology, NULL);
    for (size_t start = 0; connection != NULL && start < job->count; start += BLOOM_BATCH) {
        Item *items = job->items + start;
        size_t count = MIN(job->count - start, BLOOM_BATCH);
        bool absent[BLOOM_BATCH];
        for (size_t i = 0; i < count; i++)
            bloom_note(bloom, items[i].key);
        if (!bloom_test(bloom, connection, absent, NULL))
            return;
        for (size_t i = 0; i < count; i++)
            if (absent[i])
                record(job, &items[i], &(Load){.state = LOAD_NO_ROW});
    }
}

static void load_shared(Porter *porter, Topology *topology)
{
    Job *job = &porter->job;
    size_t count = list_fills(porter);
    g_autoptr(GError) error = NULL;
    if (!fill(porter->filler, topology, job->owner->mapping, LEASE_READ, porter->fills, count,
              &error) &&
        error != NULL)
        log_warning("%s", error->message);
    for (size_t i = 0; i < count; i++) {
        Item *item = &job->items[porter->filled[i]];
        FillOutcome outcome = porter->fills[i].outcome;
        if (outcome == FILL_ABSENT)
            record(job, item, &(Load){.state = LOAD_NO_ROW});
        else if (item->outcome == PORTED_FAILED &&
                 (outcome == FILL_BUSY || outcome == FILL_UNWANTED))
            item->outcome = PORTED_AGAIN;
    }
}

/* With no guard to say whether a key was just written, any may have been. */
static void load_alone(Porter *porter)
{
    bool from_primary = porter->job.owner->mapping->primary_after_write;
    for (size_t count; !porter->job.mysql_failed && !worker_stopping(porter->worker) &&
                       (count = list_fills(porter)) > 0;) {
        Load loads[LOAD_BATCH];
        size_t places[LOAD_BATCH];
        for (size_t i = 0; i < count; i++) {
            loads[i] = (Load){.key = porter->fills[i].key};
            places[i] = i;
        }
        g_autoptr(GError) error = NULL;
        if (load(loads, places, count, from_primary, porter, &error))
            continue;
        if (error != NULL) {
            log_warning("%s", error->message);
            return;
        }
        for (size_t i = 0; i < count; i++)
            porter->job.items[porter->filled[i]].outcome = PORTED_AGAIN;
    }
}

static void do_job(Porter *porter)
{
    Job *job = &porter->job;
    g_autoptr(Topology) topology = job->shared ? router_topology(porter->router, NULL) : NULL;
    if (topology != NULL && bloom_is_on(job->owner->mapping))
        rule_out_absent(porter, topology);
    size_t count = list_fills(porter);
    if (count == 0 || !worker_sleep(porter->worker, loader_reserve(porter->config, count)))
        return;
    if (topology != NULL)
        load_shared(porter, topology);
    load_alone(porter);
}

static void work(Worker *worker, void *data)
{
    Porter *porter = data;
    while (!worker_stopping(worker)) {
        if (!porter->away) {
            worker_wait(worker, NEVER);
            continue;
        }
        do_job(porter);
        porter->away = false;
        waker_wake(porter->news);
    }
}

Porter *porter_new(Serve *serve, size_t number)
{
    const Config *config = serve->config;
    Porter *porter = g_new0(Porter, 1);
    porter->config = config;
    porter->router = serve->router;
    porter->news = serve->news;
    porter->job.values = g_string_new(NULL);
    porter->primary = loader_new(config, NULL);
    porter->turn = number;
    porter->replica_count = config->serve.use_replicas ? config->mysql.replicas.count : 0;
    porter->replicas = g_new0(Replica, porter->replica_count);
    for (size_t i = 0; i < porter->replica_count; i++)
        porter->replicas[i].loader = loader_new(config, &config->mysql.replicas.items[i]);
    porter->pool = node_connections_new(&config->redis);
    porter->filler = filler_new(config, porter->primary, porter->pool);
    filler_load_through(porter->filler, load, porter);
    porter->worker = worker_start("serve loads", work, porter);
    return porter;
}

void porter_free(Porter *porter)
{
    worker_stop(porter->worker);
    node_connections_interrupt(porter->pool);
    worker_join(porter->worker);
    filler_free(porter->filler);
    node_connections_free(porter->pool);
    for (size_t i = 0; i < porter->replica_count; i++)
        loader_free(porter->replicas[i].loader);
    g_free(porter->replicas);
    loader_free(porter->primary);
    g_string_free(porter->job.values, TRUE);
    g_free(porter);
}

Job *porter_job(Porter *porter)
{
    return &porter->job;
}

void porter_send(Porter *porter)
{
    Job *job = &porter->job;
    if (job->values->allocated_len > MOST_IDLE_BYTES) {
        g_string_free(job->values, TRUE);
        job->values = g_string_new(NULL);
    }
    g_string_truncate(job->values, 0);
    job->asked_mysql = job->mysql_failed = false;
    for (size_t i = 0; i < job->count; i++)
        job->items[i].outcome = PORTED_FAILED;
    porter->away = true;
    waker_wake(worker_waker(porter->worker));
}

bool porter_is_back(const Porter *porter)
{
    return !porter->away;
}
