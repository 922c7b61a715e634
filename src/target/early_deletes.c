#include "cachetail/target/early_deletes.h"

#include "cachetail/base/backoff.h"
#include "cachetail/base/clock.h"
#include "cachetail/base/metrics.h"
#include "cachetail/base/worker.h"
#include "cachetail/redis/invalidate.h"
#include "cachetail/redis/node_connections.h"

/* Nodes take turns here, so one that is slower than this would hold up the others' keys. */
#define SLOW (20 * MILLISECOND)

typedef struct {
    GStringChunk *text;
    GArray *items; /* of Invalidation, which point into `text` */
    int64_t time;  /* of the first commit */
} Bag;

struct EarlyDeletes {
    Router *router;
    Worker *worker;

    GMutex lock;
    GCond returned;
    Bag bags[2];
    Bag *open;
    int64_t left_at; /* with the other bag; NEVER while it rests */
    int64_t refuses_until;
    uint64_t taken;    /* keys so far */
    uint64_t finished; /* the number of the first key that is still on its way */
    uint64_t doubted;  /* keys below this number may not be gone */

    /* The thread's own. */
    NodeConnections *pool;
    GHashTable *invalidators; /* by connection */
    GArray *share;            /* of Invalidation: those for one node */
    Backoff backoff;
    Series *latency;
};

static void empty_bag(Bag *bag)
{
    g_string_chunk_clear(bag->text);
    g_array_set_size(bag->items, 0);
}

static bool delete_share(EarlyDeletes *early, const RedisNode *node)
{
    RedisConnection *connection = node_connections_get(early->pool, node, NULL);
    if (connection == NULL)
        return false;
    Invalidator *invalidator = g_hash_table_lookup(early->invalidators, connection);
    if (invalidator == NULL) {
        invalidator = invalidator_new(connection);
        g_hash_table_insert(early->invalidators, connection, invalidator);
    }
    return invalidate(invalidator, (void *)early->share->data, early->share->len);
}

static bool deliver(EarlyDeletes *early, const Bag *bag)
{
    g_autoptr(Topology) topology = router_topology(early->router, NULL);
    if (topology == NULL)
        return false;
    const Invalidation *items = (void *)bag->items->data;
    g_autofree int *routes = g_new(int, bag->items->len);
    for (size_t i = 0; i < bag->items->len; i++)
        if ((routes[i] = topology_route(topology, items[i].key)) == TOPOLOGY_NO_NODE)
            return false;
    for (size_t node = 0; node < topology_count(topology); node++) {
        g_array_set_size(early->share, 0);
        for (size_t i = 0; i < bag->items->len; i++)
            if (routes[i] == (int)node || routes[i] == TOPOLOGY_EVERY_NODE)
                g_array_append_val(early->share, items[i]);
        if (early->share->len > 0 && !delete_share(early, topology_node(topology, node)))
            return false;
    }
    series_observe(early->latency, clock_wall() - bag->time, bag->items->len);
    return true;
}

/* NULL if there are no keys. */
static Bag *leave(EarlyDeletes *early)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&early->lock);
    Bag *bag = early->open;
    early->left_at = bag->items->len > 0 ? clock_now() : NEVER;
    if (bag->items->len == 0)
        return NULL;
    early->open = &early->bags[bag == &early->bags[0]];
    return bag;
}

/* A failure is not logged: the same keys go by the journal, and the apply role meets it there. */
static void come_back(EarlyDeletes *early, Bag *bag, bool delivered)
{
    g_mutex_lock(&early->lock);
    if (delivered) {
        early->finished += bag->items->len;
        early->backoff = (Backoff){0};
    } else {
        early->finished = early->doubted = early->taken;
        early->refuses_until = clock_now() + backoff_next(&early->backoff);
        empty_bag(early->open);
    }
    g_mutex_unlock(&early->lock);
    g_cond_signal(&early->returned);
    empty_bag(bag);
}

static void run(Worker *worker, void *data)
{
    EarlyDeletes *early = data;
    while (worker_wait(worker, NEVER))
        for (Bag *bag; !worker_stopping(worker) && (bag = leave(early)) != NULL;)
            come_back(early, bag, deliver(early, bag));
}

EarlyDeletes *early_deletes_start(const RedisConfig *config, Router *router)
{
    EarlyDeletes *early = g_new(EarlyDeletes, 1);
    *early = (EarlyDeletes){
        .router = router,
        .open = &early->bags[0],
        .left_at = NEVER,
        .pool = node_connections_new(config),
        .invalidators = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)invalidator_free),
        .share = g_array_new(false, false, sizeof(Invalidation)),
        .latency = metric_series(METRIC_LATENCY, "first", NULL),
    };
    g_mutex_init(&early->lock);
    g_cond_init(&early->returned);
    for (size_t i = 0; i < G_N_ELEMENTS(early->bags); i++)
        early->bags[i] = (Bag){.text = g_string_chunk_new(512),
                               .items = g_array_new(false, false, sizeof(Invalidation))};
    early->worker = worker_start("early", run, early);
    return early;
}

void early_deletes_stop(EarlyDeletes *early)
{
    node_connections_interrupt(early->pool);
    worker_join(early->worker);
    for (size_t i = 0; i < G_N_ELEMENTS(early->bags); i++) {
        g_string_chunk_free(early->bags[i].text);
        g_array_unref(early->bags[i].items);
    }
    g_array_unref(early->share);
    g_hash_table_unref(early->invalidators);
    node_connections_free(early->pool);
    g_cond_clear(&early->returned);
    g_mutex_clear(&early->lock);
    g_free(early);
}

static Bytes keep(Bag *bag, Bytes bytes)
{
    if (bytes.data == NULL)
        return bytes;
    const char *text = (const char *)bytes.data;
    return bytes_of(g_string_chunk_insert_len(bag->text, text, (gssize)bytes.len), bytes.len);
}

bool early_deletes_take(EarlyDeletes *early, const BatchEntry *keys, size_t count, int64_t time,
                        uint64_t *first)
{
    int64_t now = clock_now();
    g_mutex_lock(&early->lock);
    Bag *bag = early->open;
    bool takes = now >= early->refuses_until && now - SLOW < early->left_at;
    bool wakes = takes && early->left_at == NEVER;
    if (wakes)
        early->left_at = now;
    if (bag->items->len == 0)
        bag->time = time;
    *first = early->taken;
    for (size_t i = 0; takes && i < count; i++, early->taken++) {
        Invalidation item = {.key = keep(bag, keys[i].key), .field = keep(bag, keys[i].field)};
        g_array_append_val(bag->items, item);
    }
    g_mutex_unlock(&early->lock);
    if (wakes)
        waker_wake(worker_waker(early->worker));
    return takes;
}

size_t early_deletes_await(EarlyDeletes *early, uint64_t first, size_t count, int64_t deadline)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&early->lock);
    while (early->finished < first + count &&
           g_cond_wait_until(&early->returned, &early->lock, deadline))
        continue;
    if (first < early->doubted || early->finished < first)
        return 0;
    return MIN(early->finished - first, count);
}
