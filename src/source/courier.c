#include "courier.h"

#include "cachetail/base/backoff.h"
#include "cachetail/base/clock.h"
#include "cachetail/base/metrics.h"
#include "cachetail/base/worker.h"
#include "cachetail/redis/invalidate.h"
#include "cachetail/redis/pool.h"

/* Nodes take turns here, so one that is slower than this would hold up the others' keys. */
#define SLOW (20 * MILLISECOND)

typedef struct {
    GStringChunk *text;
    GArray *items; /* of Invalidation, which point into `text` */
    int64_t time;  /* of the first commit */
} Bag;

struct Courier {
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
    RedisPool *pool;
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

static bool delete_share(Courier *courier, const RedisNode *node)
{
    RedisConnection *connection = redis_pool_connect(courier->pool, node, NULL);
    if (connection == NULL)
        return false;
    Invalidator *invalidator = g_hash_table_lookup(courier->invalidators, connection);
    if (invalidator == NULL) {
        invalidator = invalidator_new(connection);
        g_hash_table_insert(courier->invalidators, connection, invalidator);
    }
    return invalidate(invalidator, (void *)courier->share->data, courier->share->len);
}

static bool deliver(Courier *courier, const Bag *bag)
{
    g_autoptr(Topology) topology = router_topology(courier->router, NULL);
    if (topology == NULL)
        return false;
    const Invalidation *items = (void *)bag->items->data;
    g_autofree int *routes = g_new(int, bag->items->len);
    for (size_t i = 0; i < bag->items->len; i++)
        if ((routes[i] = topology_route(topology, items[i].key)) == TOPOLOGY_NO_NODE)
            return false;
    for (size_t node = 0; node < topology_count(topology); node++) {
        g_array_set_size(courier->share, 0);
        for (size_t i = 0; i < bag->items->len; i++)
            if (routes[i] == (int)node || routes[i] == TOPOLOGY_EVERY_NODE)
                g_array_append_val(courier->share, items[i]);
        if (courier->share->len > 0 && !delete_share(courier, topology_node(topology, node)))
            return false;
    }
    series_observe(courier->latency, clock_wall() - bag->time, bag->items->len);
    return true;
}

/* NULL if there are no keys. */
static Bag *leave(Courier *courier)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&courier->lock);
    Bag *bag = courier->open;
    courier->left_at = bag->items->len > 0 ? clock_now() : NEVER;
    if (bag->items->len == 0)
        return NULL;
    courier->open = &courier->bags[bag == &courier->bags[0]];
    return bag;
}

/* A failure is not logged: the same keys go by the journal, and the apply role meets it there. */
static void come_back(Courier *courier, Bag *bag, bool delivered)
{
    g_mutex_lock(&courier->lock);
    if (delivered) {
        courier->finished += bag->items->len;
        courier->backoff = (Backoff){0};
    } else {
        courier->finished = courier->doubted = courier->taken;
        courier->refuses_until = clock_now() + backoff_next(&courier->backoff);
        empty_bag(courier->open);
    }
    g_mutex_unlock(&courier->lock);
    g_cond_signal(&courier->returned);
    empty_bag(bag);
}

static void run(Worker *worker, void *data)
{
    Courier *courier = data;
    while (worker_wait(worker, NEVER))
        for (Bag *bag; !worker_stopping(worker) && (bag = leave(courier)) != NULL;)
            come_back(courier, bag, deliver(courier, bag));
}

Courier *courier_start(const RedisConfig *config, Router *router)
{
    Courier *courier = g_new(Courier, 1);
    *courier = (Courier){
        .router = router,
        .open = &courier->bags[0],
        .left_at = NEVER,
        .pool = redis_pool_new(config),
        .invalidators = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)invalidator_free),
        .share = g_array_new(false, false, sizeof(Invalidation)),
        .latency = metric_series(METRIC_LATENCY, "first", NULL),
    };
    g_mutex_init(&courier->lock);
    g_cond_init(&courier->returned);
    for (size_t i = 0; i < G_N_ELEMENTS(courier->bags); i++)
        courier->bags[i] = (Bag){.text = g_string_chunk_new(512),
                                 .items = g_array_new(false, false, sizeof(Invalidation))};
    courier->worker = worker_start("courier", run, courier);
    return courier;
}

void courier_stop(Courier *courier)
{
    redis_pool_interrupt(courier->pool);
    worker_join(courier->worker);
    for (size_t i = 0; i < G_N_ELEMENTS(courier->bags); i++) {
        g_string_chunk_free(courier->bags[i].text);
        g_array_unref(courier->bags[i].items);
    }
    g_array_unref(courier->share);
    g_hash_table_unref(courier->invalidators);
    redis_pool_free(courier->pool);
    g_cond_clear(&courier->returned);
    g_mutex_clear(&courier->lock);
    g_free(courier);
}

static Bytes keep(Bag *bag, Bytes bytes)
{
    if (bytes.data == NULL)
        return bytes;
    const char *text = (const char *)bytes.data;
    return bytes_of(g_string_chunk_insert_len(bag->text, text, (gssize)bytes.len), bytes.len);
}

bool courier_take(Courier *courier, const BatchEntry *keys, size_t count, int64_t time,
                  uint64_t *first)
{
    int64_t now = clock_now();
    g_mutex_lock(&courier->lock);
    Bag *bag = courier->open;
    bool takes = now >= courier->refuses_until && now - SLOW < courier->left_at;
    bool wakes = takes && courier->left_at == NEVER;
    if (wakes)
        courier->left_at = now;
    if (bag->items->len == 0)
        bag->time = time;
    *first = courier->taken;
    for (size_t i = 0; takes && i < count; i++, courier->taken++) {
        Invalidation item = {.key = keep(bag, keys[i].key), .field = keep(bag, keys[i].field)};
        g_array_append_val(bag->items, item);
    }
    g_mutex_unlock(&courier->lock);
    if (wakes)
        waker_wake(worker_waker(courier->worker));
    return takes;
}

size_t courier_await(Courier *courier, uint64_t first, size_t count, int64_t deadline)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&courier->lock);
    while (courier->finished < first + count &&
           g_cond_wait_until(&courier->returned, &courier->lock, deadline))
        continue;
    if (first < courier->doubted || courier->finished < first)
        return 0;
    return MIN(courier->finished - first, count);
}
