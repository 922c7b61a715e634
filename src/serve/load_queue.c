/* Keys that wait to be loaded from MySQL: one load for each key, however many ask; a cap on all of
 * them; and a circuit breaker for each mapping. They wait here until a worker is idle, so batches
 * grow with the traffic. */
#include "cachetail/base/hash.h"
#include "cachetail/base/log.h"
#include "load_worker.h"

#define FAILURES_TO_BREAK 3
#define BREAK_FOR SECOND

static const char failed[] = "ERR the key could not be loaded from MySQL; see the log";
static const char broken[] = "ERR loads from MySQL are failing, and are paused; try again";
static const char crowded[] = "ERR too many keys wait to be loaded from MySQL; try again";

typedef struct {
    Bytes key;
    GList link;
    int64_t began;
    bool sent;
    /* Only those who asked before the load began get its result. It may be older than a change that
     * the others have already seen, so they look in Redis again. */
    RequestQueue early;
    RequestQueue late;
    uint8_t bytes[];
} PendingLoad;

typedef struct {
    GQueue waiting[2]; /* of PendingLoad, by whether they are shared */
    unsigned running;  /* batches */
    unsigned failures; /* in a row */
    int64_t paused_until;
} MappingLoads;

struct LoadQueue {
    Serve *serve;
    GHashTable *pending;
    MappingLoads *by_mapping;
    size_t waiting;    /* in all queues */
    size_t last_queue; /* that a batch was taken from */
    Pool *workers;
    Mailbox *finished;
    GQueue idle; /* of LoadBatch: one for each worker that has none */
};

static void pending_free(void *data)
{
    PendingLoad *load = data;
    request_free_all(&load->early);
    request_free_all(&load->late);
    g_free(load);
}

static void batch_free(void *data)
{
    LoadBatch *batch = data;
    g_string_free(batch->values, TRUE);
    g_free(batch);
}

LoadQueue *load_queue_new(Serve *serve)
{
    LoadQueue *loads = g_new(LoadQueue, 1);
    *loads = (LoadQueue){.serve = serve,
                         .pending = bytes_table_new(pending_free, NULL),
                         .by_mapping = g_new0(MappingLoads, served_mappings_count(serve->mappings)),
                         .workers = load_workers_new(serve),
                         .finished = mailbox_new(serve->news)};
    for (size_t i = 0; i < serve->config->serve.max_loads; i++) {
        LoadBatch *batch = g_new0(LoadBatch, 1);
        batch->task.reply = loads->finished;
        batch->values = g_string_new(NULL);
        g_queue_push_head(&loads->idle, batch);
    }
    return loads;
}

void load_queue_free(LoadQueue *loads)
{
    pool_free(loads->workers);
    for (LoadBatch *batch; (batch = mailbox_take(loads->finished)) != NULL;)
        batch_free(batch);
    mailbox_free(loads->finished);
    g_queue_clear_full(&loads->idle, batch_free);
    g_hash_table_unref(loads->pending);
    g_free(loads->by_mapping);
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

void load_queue_request(LoadQueue *loads, KeyRequest *request, bool shared)
{
    MappingLoads *mapping = &loads->by_mapping[request->served->index];
    if (is_broken(loads, mapping)) {
        fetch_refuse(loads->serve, request, broken);
        return;
    }
    PendingLoad *load = find_or_queue(loads, &mapping->waiting[shared], request_key(request));
    if (load == NULL)
        fetch_refuse(loads->serve, request, crowded);
    else
        request_queue_push(load->sent ? &load->late : &load->early, request);
}

void load_queue_renew(LoadQueue *loads, ServedMapping *served, Bytes key)
{
    MappingLoads *mapping = &loads->by_mapping[served->index];
    if (!is_broken(loads, mapping))
        find_or_queue(loads, &mapping->waiting[true], key);
}

/* ---- Ending a load ---- */

/* With a `refusal`, every request gets that. With no `answer` either, all look in Redis again after
 * a moment. */
static void end_load(LoadQueue *loads, PendingLoad *load, const Answer *answer, const char *refusal)
{
    Serve *serve = loads->serve;
    g_hash_table_steal(loads->pending, load);
    for (KeyRequest *request; (request = request_queue_pop(&load->early)) != NULL;) {
        if (refusal != NULL) {
            fetch_refuse(serve, request, refusal);
        } else if (answer == NULL) {
            fetch_park(serve, request);
        } else {
            request_set_answer(request, *answer);
            client_finish(serve, request);
        }
    }
    for (KeyRequest *request; (request = request_queue_pop(&load->late)) != NULL;) {
        if (refusal != NULL)
            fetch_refuse(serve, request, refusal);
        else if (answer == NULL)
            fetch_park(serve, request);
        else
            fetch_again(serve, request);
    }
    g_free(load);
}

static void update_breaker(LoadQueue *loads, const LoadBatch *batch)
{
    MappingLoads *mapping = &loads->by_mapping[batch->served->index];
    const char *name = batch->served->mapping->name;
    mapping->running--;
    if (batch->mysql_failed) {
        mapping->paused_until = loads->serve->now + BREAK_FOR;
        if (++mapping->failures == FAILURES_TO_BREAK)
            log_error("mapping \"%s\": loads keep failing, so misses get an error at once", name);
    } else if (batch->asked_mysql) {
        if (mapping->failures >= FAILURES_TO_BREAK)
            log_info("mapping \"%s\": loads work again", name);
        mapping->failures = 0;
    }
}

void load_queue_collect(LoadQueue *loads)
{
    for (LoadBatch *batch; (batch = mailbox_take(loads->finished)) != NULL;) {
        update_breaker(loads, batch);
        for (const LoadItem *item = batch->items; item < batch->items + batch->count; item++) {
            Answer answer = {item->kind, item->fields,
                             bytes_of(batch->values->str + item->start, item->length)};
            end_load(loads, g_queue_pop_head_link(&batch->pending)->data,
                     item->outcome == ITEM_ANSWERED ? &answer : NULL,
                     item->outcome == ITEM_FAILED ? failed : NULL);
        }
        g_queue_push_head(&loads->idle, batch);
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
        end_load(loads, next_waiting(loads, queue), NULL, all ? broken : crowded);
}

/* False if no key waits in that queue, or no worker is idle. */
static bool start_batch(LoadQueue *loads, size_t index, bool shared)
{
    MappingLoads *mapping = &loads->by_mapping[index];
    GQueue *queue = &mapping->waiting[shared];
    turn_away(loads, mapping, queue);
    if (queue->length == 0 || loads->idle.length == 0)
        return false;
    LoadBatch *batch = g_queue_pop_head(&loads->idle);
    batch->served = served_mappings_at(loads->serve->mappings, index);
    batch->shared = shared;
    batch->count = MIN(queue->length, loader_batch(loads->serve->config));
    for (size_t i = 0; i < batch->count; i++) {
        PendingLoad *load = next_waiting(loads, queue);
        load->sent = true;
        g_queue_push_tail_link(&batch->pending, &load->link);
        batch->items[i] = (LoadItem){.key = load->key};
    }
    mapping->running++;
    load_workers_submit(loads->workers, batch);
    return true;
}

/* Each mapping has two queues, and all take turns, so that a flood of one mapping's keys does not
 * starve another's. It ends after a whole round in which no batch was started. */
void load_queue_dispatch(LoadQueue *loads)
{
    size_t queues = 2 * served_mappings_count(loads->serve->mappings);
    size_t at = loads->last_queue;
    for (size_t unvisited = queues; loads->waiting > 0 && unvisited > 0;) {
        at = (at + 1) % queues;
        unvisited--;
        if (start_batch(loads, at / 2, at % 2 == 1)) {
            loads->last_queue = at;
            unvisited = queues;
        }
    }
}
