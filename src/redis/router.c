#include "cachetail/redis/router.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/base/worker.h"
#include "cachetail/redis/cluster.h"

#define CLUSTER_PERIOD (2 * SECOND)
#define SENTINEL_PERIOD (200 * MILLISECOND)
#define LEAST_PAUSE (20 * MILLISECOND) /* however often a refresh is asked for */
/* An older epoch is believed once no sentinel has upheld the newer one for this long, as after the
 * sentinels were set up anew. */
#define EPOCH_LIFE (10 * SECOND)

/* One for each sentinel, so that a hung one hides no failover, or one for the whole cluster. Each
 * has a thread to itself, so a poll never waits behind other work. */
typedef struct {
    Router *router;
    const Endpoint *sentinel;
    RedisConnection *connection;
    int64_t renewed_at; /* the connection */
    Worker *worker;
} TopologyPoller;

struct Router {
    const RedisConfig *config;
    Waker *waker;
    TopologyPoller *pollers;
    size_t poller_count;

    GMutex lock;
    GCond news;
    Topology *topology;
    GError *failure;      /* the latest */
    size_t seeds_untried; /* of config->nodes */
    int64_t epoch;
    int64_t epoch_upheld_at;
};

static void log_changes(const Topology *before, const Topology *after)
{
    for (size_t i = 0; i < topology_count(after); i++) {
        const RedisNode *node = topology_node(after, i);
        int old = topology_find(before, node->label);
        if (old < 0 ||
            strcmp(topology_node(before, old)->endpoint.label, node->endpoint.label) != 0)
            log_info("Redis: the master of %s is now %s", node->label, node->endpoint.label);
    }
}

static void publish(Router *router, Topology *topology, int64_t epoch)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&router->lock);
    if (epoch < router->epoch && clock_now() - router->epoch_upheld_at < EPOCH_LIFE)
        return;
    router->epoch = epoch;
    router->epoch_upheld_at = clock_now();
    if (router->topology != NULL && topology_equal(router->topology, topology))
        return;
    if (router->topology != NULL)
        log_changes(router->topology, topology);
    topology_unref(router->topology);
    router->topology = topology_ref(topology);
    g_cond_broadcast(&router->news);
    if (router->waker != NULL)
        waker_wake(router->waker);
}

static void note_failure(TopologyPoller *poller, Worker *worker, const GError *error,
                         bool first_try)
{
    Router *router = poller->router;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&router->lock);
    g_clear_error(&router->failure);
    router->failure = g_error_copy(error);
    router->seeds_untried -= first_try;
    g_cond_broadcast(&router->news);
    /* Until there is a topology, those who ask for one get the error. */
    if (router->topology != NULL && !worker_stopping(worker))
        log_warning("cannot ask which Redis is master: %s", error->message);
}

/* Sleeps for `period`, or for less if a refresh is asked for. False once it should stop. */
static bool rest(Worker *worker, int64_t period)
{
    int64_t deadline = clock_now() + period;
    return worker_wait(worker, deadline) &&
           (clock_now() >= deadline || worker_sleep(worker, LEAST_PAUSE));
}

/* A seed's name, or a sentinel's, may have moved to other servers while the old ones stay up. */
static bool renew_connection(TopologyPoller *poller)
{
    if (clock_now() - poller->renewed_at < REDIS_NAME_INTERVAL)
        return false;
    redis_disconnect(poller->connection);
    poller->renewed_at = clock_now();
    return true;
}

/* Of two answers, the one with the higher *epoch is the newer. */
static Topology *ask_sentinel(TopologyPoller *poller, int64_t *epoch, GError **error)
{
    const RedisConfig *config = poller->router->config;
    RedisConnection *connection = poller->connection;
    if (!redis_connect_any_role(connection, poller->sentinel, error))
        return NULL;
    /* The first reply keeps the old address until the failover has ended; the second changes at the
     * promotion, as the epoch does. In this order an old address never gets a new epoch. */
    redis_queue(connection, "SENTINEL MASTER %s", config->master);
    redis_queue(connection, "SENTINEL GET-MASTER-ADDR-BY-NAME %s", config->master);
    g_autoptr(redisReply) details = redis_read(connection, error);
    g_autoptr(redisReply) address = details != NULL ? redis_read(connection, error) : NULL;
    if (address == NULL)
        return NULL;
    guint64 port = 0;
    if (address->type == REDIS_REPLY_ERROR) {
        error_fail(error, "sentinel %s: %s", poller->sentinel->label, address->str);
        return NULL;
    }
    if (address->elements != 2 || address->element[0]->str == NULL ||
        address->element[1]->str == NULL ||
        !g_ascii_string_to_unsigned(address->element[1]->str, 10, 1, 65535, &port, NULL)) {
        error_fail(error, "sentinel %s knows no master named \"%s\"; check redis.master",
                   poller->sentinel->label, config->master);
        return NULL;
    }
    const char *number = redis_reply_find(details, "config-epoch");
    *epoch = number != NULL ? g_ascii_strtoll(number, NULL, 10) : 0;
    Endpoint master = {.host = address->element[0]->str, .port = port};
    return topology_of_master(config->master, &master);
}

static void watch_sentinel(Worker *worker, void *data)
{
    TopologyPoller *poller = data;
    bool first_try = true;
    do {
        renew_connection(poller);
        g_autoptr(GError) error = NULL;
        int64_t epoch = 0;
        g_autoptr(Topology) topology = ask_sentinel(poller, &epoch, &error);
        if (topology != NULL)
            publish(poller->router, topology, epoch);
        else
            note_failure(poller, worker, error, first_try);
        first_try = false;
    } while (rest(worker, SENTINEL_PERIOD));
}

static bool is_fit_seed(const TopologyPoller *poller, const Endpoint *seed)
{
    g_autoptr(RedisConnection) connection = redis_connection_brief(poller->connection);
    bool healthy = false;
    g_autoptr(Topology) topology = cluster_discover(connection, seed, &healthy, NULL);
    return topology != NULL && healthy;
}

/* Stays with one node, since views differ while news spreads. When it fails or is out of touch, the
 * turn passes through the seeds and then the known masters, and from those back to a seed that
 * works. */
static void watch_cluster(Worker *worker, void *data)
{
    TopologyPoller *poller = data;
    const Endpoints *seeds = &poller->router->config->nodes;
    size_t turn = 0;
    size_t misses = 0;
    size_t untried = seeds->count;
    size_t renewals = 0;
    while (!worker_stopping(worker)) {
        g_autoptr(Topology) known = router_topology(poller->router, NULL);
        size_t candidates = seeds->count + (known != NULL ? topology_count(known) : 0);
        g_assert(candidates > 0);
        size_t seed = renewals % seeds->count;
        if (renew_connection(poller) && turn % candidates >= seeds->count) {
            renewals++;
            turn = is_fit_seed(poller, &seeds->items[seed]) ? seed : turn;
        }
        size_t index = turn % candidates;
        const Endpoint *endpoint = index < seeds->count
                                       ? &seeds->items[index]
                                       : &topology_node(known, index - seeds->count)->endpoint;
        g_autoptr(GError) error = NULL;
        bool healthy = false;
        g_autoptr(Topology) topology =
            cluster_discover(poller->connection, endpoint, &healthy, &error);
        if (topology != NULL)
            publish(poller->router, topology, 0);
        else
            note_failure(poller, worker, error, untried > 0);
        untried -= untried > 0;
        if (topology == NULL || !healthy)
            turn++;
        if (topology == NULL && ++misses < candidates)
            continue;
        misses = 0;
        rest(worker, topology != NULL && healthy ? CLUSTER_PERIOD : CLUSTER_PERIOD / 4);
    }
}

Router *router_new(const RedisConfig *config, Waker *waker)
{
    Router *router = g_new(Router, 1);
    *router = (Router){.config = config, .waker = waker, .seeds_untried = config->nodes.count};
    g_mutex_init(&router->lock);
    g_cond_init(&router->news);
    bool sentinels = config->mode == REDIS_SENTINEL;
    if (!sentinels && config->mode != REDIS_CLUSTER) {
        router->topology = topology_of_config(config);
        return router;
    }
    router->poller_count = sentinels ? config->nodes.count : 1;
    router->pollers = g_new(TopologyPoller, router->poller_count);
    for (size_t i = 0; i < router->poller_count; i++) {
        TopologyPoller *poller = &router->pollers[i];
        *poller = (TopologyPoller){router, &config->nodes.items[i], redis_connection_new(config),
                                   clock_now(), NULL};
        poller->worker =
            worker_start("topology", sentinels ? watch_sentinel : watch_cluster, poller);
    }
    return router;
}

void router_free(Router *router)
{
    if (router == NULL)
        return;
    for (size_t i = 0; i < router->poller_count; i++) {
        worker_stop(router->pollers[i].worker);
        redis_interrupt(router->pollers[i].connection);
        worker_join(router->pollers[i].worker);
        redis_connection_free(router->pollers[i].connection);
    }
    g_free(router->pollers);
    topology_unref(router->topology);
    g_clear_error(&router->failure);
    g_mutex_clear(&router->lock);
    g_cond_clear(&router->news);
    g_free(router);
}

Topology *router_topology(Router *router, GError **error)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&router->lock);
    if (router->topology != NULL)
        return topology_ref(router->topology);
    error_fail(error, "the Redis masters are not known yet%s%s", router->failure ? ": " : "",
               router->failure ? router->failure->message : "");
    return NULL;
}

Topology *router_await(Router *router, GError **error)
{
    g_mutex_lock(&router->lock);
    while (router->topology == NULL && router->seeds_untried > 0)
        g_cond_wait(&router->news, &router->lock);
    g_mutex_unlock(&router->lock);
    return router_topology(router, error);
}

void router_refresh(Router *router)
{
    for (size_t i = 0; i < router->poller_count; i++)
        waker_wake(worker_waker(router->pollers[i].worker));
}
