#include "bloom_private.h"
#include "cachetail/base/log.h"
#include "cachetail/base/worker.h"
#include "cachetail/redis/router.h"

#define ROUND SECOND
#define BEACON_LIFE_MS "5000"
/* However often sweeps drop a filter, MySQL spends a fifth of its time on it at most. */
#define REST_FACTOR 4
#define REST_AFTER_FAILURE (10 * SECOND)

typedef struct {
    const Mapping *mapping;
    Bloom *bloom;
    bool is_wanting;
    bool is_retired; /* it is turned off, and any that was left over has been dropped */
    int64_t rests_until;
} Charge;

struct BloomKeeper {
    const Config *config;
    Router *router;
    NodeConnections *pool;
    Worker *worker;
    Worker *self; /* the same, for the thread */
    Charge *charges;
    size_t count;
    int64_t next_round;
};

/* One that is turned on again would lack the rows that came meanwhile. */
static void retire(Charge *charge, RedisConnection *connection)
{
    const Bloom *bloom = charge->bloom;
    g_autoptr(redisReply) reply = redis_call(connection, NULL, "UNLINK %s %s %s", bloom->key,
                                             bloom->guard->str, bloom->beacon);
    charge->is_retired = reply != NULL;
}

static void renew(Charge *charge, RedisConnection *connection)
{
    Bloom *bloom = charge->bloom;
    g_autoptr(GError) error = NULL;
    g_autoptr(redisReply) lit = redis_call(connection, &error, "SET %s %s PX " BEACON_LIFE_MS,
                                           bloom->beacon, bloom->layout);
    g_autoptr(redisReply) reply =
        lit == NULL ? NULL
                    : bloom_run(bloom, connection, "renew",
                                (Bytes[]){bytes_of_text(BLOOM_LIFE_MS), {0}}, &error);
    charge->is_wanting = reply != NULL && reply->integer == 0;
    if (reply == NULL && redis_session(connection) != 0)
        log_warning("mapping \"%s\": %s", charge->mapping->name, error->message);
}

/* The passes report a node that is down. False if there will never be more to do. */
static bool make_round(BloomKeeper *keeper)
{
    bool goes_on = false;
    g_autoptr(Topology) topology = router_topology(keeper->router, NULL);
    for (Charge *charge = keeper->charges; charge < keeper->charges + keeper->count; charge++) {
        RedisConnection *connection =
            topology != NULL && !charge->is_retired
                ? bloom_connect(charge->bloom, keeper->pool, topology, NULL)
                : NULL;
        charge->is_wanting = false;
        if (connection != NULL)
            (bloom_is_on(charge->mapping) ? renew : retire)(charge, connection);
        goes_on |= !charge->is_retired;
    }
    keeper->next_round = clock_now() + ROUND;
    return goes_on;
}

static bool pause_build(int64_t duration, void *data)
{
    BloomKeeper *keeper = data;
    if (clock_now() >= keeper->next_round)
        make_round(keeper);
    return worker_sleep(keeper->self, duration);
}

static void build(BloomKeeper *keeper, Charge *charge)
{
    g_autoptr(GError) error = NULL;
    int64_t start = clock_now();
    bool built = bloom_build(keeper->config, charge->mapping, pause_build, keeper, &error);
    int64_t rest = REST_FACTOR * (clock_now() - start);
    charge->rests_until = clock_now() + (built ? rest : MAX(rest, REST_AFTER_FAILURE));
    if (worker_stopping(keeper->self))
        return;
    if (built)
        log_info("built the Bloom filter of mapping \"%s\"", charge->mapping->name);
    else
        log_warning("%s", error->message);
}

static void keep(Worker *worker, void *data)
{
    BloomKeeper *keeper = data;
    keeper->self = worker;
    keeper->router = router_new(&keeper->config->redis, worker_waker(worker));
    while (make_round(keeper)) {
        for (Charge *charge = keeper->charges; charge < keeper->charges + keeper->count; charge++)
            if (charge->is_wanting && clock_now() >= charge->rests_until &&
                !worker_stopping(worker))
                build(keeper, charge);
        if (!worker_wait(worker, keeper->next_round))
            break;
    }
    router_free(keeper->router);
}

BloomKeeper *bloom_keeper_start(const Config *config)
{
    BloomKeeper *keeper = g_new(BloomKeeper, 1);
    *keeper = (BloomKeeper){.config = config,
                            .pool = node_connections_new(&config->redis),
                            .charges = g_new(Charge, config->mappings->len)};
    for (size_t i = 0; i < config->mappings->len && config->redis.mode != REDIS_ALL; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        if (mapping->content != NULL)
            keeper->charges[keeper->count++] =
                (Charge){mapping, .bloom = bloom_new(config, mapping)};
    }
    if (keeper->count > 0)
        keeper->worker = worker_start("bloom", keep, keeper);
    return keeper;
}

void bloom_keeper_stop(BloomKeeper *keeper)
{
    node_connections_interrupt(keeper->pool);
    worker_join(keeper->worker);
    for (size_t i = 0; i < keeper->count; i++)
        bloom_free(keeper->charges[i].bloom);
    g_free(keeper->charges);
    node_connections_free(keeper->pool);
    g_free(keeper);
}
