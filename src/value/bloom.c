#include "cachetail/value/bloom.h"

#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/base/worker.h"
#include "cachetail/redis/guard.h"
#include "cachetail/redis/router.h"
#include "cachetail/value/table_scan.h"
#include "loader_private.h"

/* A filter that no running service renews is gone after this, since nothing may be feeding it. */
#define BLOOM_LIFE_MS "60000"
/* A build whose process has died stands in the way for this long. */
#define BUILD_LIFE_MS "15000"

struct Bloom {
    char *key;
    GString *guard;
    char *heartbeat; /* a key that holds the layout for as long as a service feeds it */
    char layout[17];
    GChecksum *checksum;
    GString *hashes;
    /* Of a build. */
    char token[23];
    uint64_t room; /* keys */
};

#define HASH_BYTES 8
/* With four probes, 0.1% of absent keys get through, and 1.5% once the keys have doubled. */
#define BITS_PER_KEY 20

static const char script[] =
#include "bloom.lua.h"
    ;

Bloom *bloom_new(const Config *config, const Mapping *mapping)
{
    Bloom *bloom = g_new(Bloom, 1);
    *bloom = (Bloom){.key = bloom_key(config, mapping),
                     .guard = g_string_new(NULL),
                     .checksum = g_checksum_new(G_CHECKSUM_MD5),
                     .hashes = g_string_new(NULL)};
    guard_name(bytes_of_text(bloom->key), bloom->guard);
    bloom->heartbeat = g_strdup_printf(OWN_KEY_PREFIX "/fed/{%s}", bloom->key);
    g_autofree char *layout = mapping_digest_keys(mapping);
    g_strlcpy(bloom->layout, layout, sizeof bloom->layout);
    return bloom;
}

void bloom_free(Bloom *bloom)
{
    if (bloom == NULL)
        return;
    g_free(bloom->key);
    g_free(bloom->heartbeat);
    g_string_free(bloom->guard, TRUE);
    g_string_free(bloom->hashes, TRUE);
    g_checksum_free(bloom->checksum);
    g_free(bloom);
}

RedisConnection *bloom_connect(const Bloom *bloom, NodeConnections *connections,
                               const Topology *topology, GError **error)
{
    int node = topology_route(topology, bytes_of_text(bloom->key));
    if (node >= 0)
        return node_connections_get(connections, topology_node(topology, node), error);
    error_fail(error, "no Redis node serves %s", bloom->key);
    return NULL;
}

size_t bloom_note(Bloom *bloom, Bytes key)
{
    uint8_t digest[16];
    g_checksum_reset(bloom->checksum);
    g_checksum_update(bloom->checksum, key.data, (gssize)key.len);
    g_checksum_get_digest(bloom->checksum, digest, &(gsize){sizeof digest});
    bytes_append(bloom->hashes, bytes_of(digest, HASH_BYTES));
    return bloom->hashes->len / HASH_BYTES;
}

/* Runs the script, and forgets the noted keys. */
static redisReply *bloom_run(Bloom *bloom, RedisConnection *connection, const char *verb,
                             const char *life, GError **error)
{
    redisReply *reply =
        redis_call(connection, error, "EVAL %s 2 %s %s %s %s %b %s %llu %s", script, bloom->key,
                   bloom->guard->str, verb, bloom->layout, bloom->hashes->str, bloom->hashes->len,
                   bloom->token, (unsigned long long)bloom->room * BITS_PER_KEY + 1, life);
    g_string_truncate(bloom->hashes, 0);
    if (reply == NULL)
        g_prefix_error(error, "the Bloom filter %s: ", bloom->key);
    return reply;
}

bool bloom_test(Bloom *bloom, RedisConnection *connection, bool *absent, GError **error)
{
    size_t count = bloom->hashes->len / HASH_BYTES;
    g_autoptr(redisReply) reply = bloom_run(bloom, connection, "test", "", error);
    for (size_t i = 0; i < count; i++)
        absent[i] = reply != NULL && reply->len == count && reply->str[i] == '0';
    return reply != NULL;
}

bool bloom_add(Bloom *bloom, RedisConnection *connection, GError **error)
{
    g_autoptr(redisReply) reply = bloom_run(bloom, connection, "add", "", error);
    return reply != NULL;
}

/* ---- Building ---- */

/* The empty bitmap is in Redis before the first row is read. So a row that the scan does not see
 * was not yet visible, and its settle pass will add it. */

#define FEWEST_KEYS 8192
#define MOST_TRIES 4
#define HEARTBEAT_PATIENCE (3 * SECOND)

typedef struct {
    const Config *config;
    const Mapping *mapping;
    BloomPause *pause;
    void *data;
    Bloom *bloom;
    Loader *loader;
    /* Never connected again, since the server may have gone back in time meanwhile. */
    RedisConnection *connection;
    uint64_t added;
    KeySet keys;
} BloomBuild;

typedef enum {
    BUILD_GOING,
    BUILD_AGAIN, /* a sweep, eviction or a rival took the bitmap, or it was too small */
    BUILD_ENDED,
} BuildState;

static BuildState run_step(BloomBuild *build, const char *verb, const char *life, GError **error)
{
    g_autoptr(redisReply) reply = bloom_run(build->bloom, build->connection, verb, life, error);
    return reply == NULL ? BUILD_ENDED : reply->integer == 1 ? BUILD_GOING : BUILD_AGAIN;
}

static BuildState put_chunk(BloomBuild *build, TableScan *scan, GError **error)
{
    size_t most = MIN(loader_batch(build->config), BLOOM_BATCH);
    if (!build->pause(loader_reserve(build->config, most), build->data) ||
        !table_scan_next(scan, build->loader, build->mapping, most, &build->keys, error))
        return BUILD_ENDED;
    for (size_t i = 0; i < build->keys.count; i++)
        bloom_note(build->bloom, key_set_at(&build->keys, i));
    build->added += build->keys.count;
    return run_step(build, "put", BUILD_LIFE_MS, error);
}

static BuildState try_build(BloomBuild *build, GError **error)
{
    Bloom *bloom = build->bloom;
    g_snprintf(bloom->token, sizeof bloom->token, "%08x%08x%08x", g_random_int(), g_random_int(),
               g_random_int());
    BuildState state = run_step(build, "begin", BUILD_LIFE_MS, error);
    TableScan scan = {.place = g_strdup(""), .gives_all = true};
    for (build->added = 0; state == BUILD_GOING && scan.place != NULL;)
        state = put_chunk(build, &scan, error);
    g_free(scan.place);
    if (state != BUILD_GOING)
        return state;
    if (build->added > bloom->room + bloom->room / 2) {
        bloom->room = build->added;
        return BUILD_AGAIN;
    }
    state = run_step(build, "finish", BLOOM_LIFE_MS, error);
    return state == BUILD_GOING ? BUILD_ENDED : state;
}

/* A row that moves behind the scan is not seen, so the binlog must tell of each that does. */
static bool check_order(BloomBuild *build, GError **error)
{
    const Mapping *mapping = build->mapping;
    const Plan *plan = loader_plan(build->loader, mapping, error);
    if (plan == NULL)
        return false;
    if (!plan->has_primary_key)
        return error_config(error, "the table has no primary key; add one, or remove \"bloom\"");
    for (size_t i = 0; mapping->watch != NULL && i < plan->order->len; i++) {
        const char *name = ((const Column *)plan->order->pdata[i])->name;
        bool is_watched = mapping_find_input(mapping, name) >= 0 || content_may_read(mapping, name);
        for (char **watched = mapping->watch; *watched != NULL; watched++)
            is_watched |= g_ascii_strcasecmp(*watched, name) == 0;
        if (!is_watched)
            return error_config(error, "add \"%s\", of the primary key, to \"watch\"", name);
    }
    return true;
}

/* False with no error if it was told to give up. */
static bool await_heartbeat(BloomBuild *build, GError **error)
{
    for (int64_t end = clock_now() + HEARTBEAT_PATIENCE; clock_now() < end;) {
        g_autoptr(redisReply) reply =
            redis_call(build->connection, error, "GET %s", build->bloom->heartbeat);
        if (reply != NULL && g_strcmp0(reply->str, build->bloom->layout) == 0)
            return true;
        if (reply == NULL || !build->pause(HEARTBEAT_PATIENCE / 30, build->data))
            return false;
    }
    return error_fail(error, "no `cachetail run` is feeding it; start that with this "
                             "configuration, and it builds the filter by itself");
}

static void build_on(BloomBuild *build, GError **error)
{
    uint64_t rows = 0;
    if (!check_order(build, error) || !await_heartbeat(build, error) ||
        !table_scan_estimate(build->loader, build->mapping, &rows, error))
        return;
    build->bloom->room = MAX(rows * build->mapping->key_count, FEWEST_KEYS);
    for (int tries = 0; tries < MOST_TRIES; tries++)
        if (try_build(build, error) == BUILD_ENDED)
            return;
    error_fail(error, "it was dropped or evicted again and again");
}

bool bloom_build(const Config *config, const Mapping *mapping, BloomPause *pause, void *data,
                 GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(Router) router = router_new(&config->redis, NULL);
    g_autoptr(Topology) topology = router_await(router, &failure);
    g_autoptr(NodeConnections) connections = node_connections_new(&config->redis);
    g_autoptr(Loader) loader = loader_new(config, NULL);
    g_autoptr(Bloom) bloom = bloom_new(config, mapping);
    BloomBuild build = {config, mapping, pause, data, bloom, .loader = loader};
    build.connection =
        topology != NULL ? bloom_connect(bloom, connections, topology, &failure) : NULL;
    if (build.connection != NULL)
        build_on(&build, &failure);
    key_set_clear(&build.keys);
    if (failure == NULL)
        return true;
    g_propagate_prefixed_error(error, g_steal_pointer(&failure),
                               "the Bloom filter of mapping \"%s\" was not built: ", mapping->name);
    return false;
}

/* ---- Keeping ---- */

#define ROUND SECOND
#define HEARTBEAT_LIFE_MS "5000"
/* However often sweeps drop a filter, MySQL spends a fifth of its time on it at most. */
#define REST_FACTOR 4
#define REST_AFTER_FAILURE (10 * SECOND)

typedef struct {
    const Mapping *mapping;
    Bloom *bloom;
    bool needs_build;
    bool is_retired; /* it is turned off, and any that was left over has been dropped */
    int64_t rests_until;
} KeptFilter;

struct BloomKeeper {
    const Config *config;
    Router *router;
    NodeConnections *connections;
    Worker *worker;
    Worker *self; /* the same, for the thread */
    KeptFilter *filters;
    size_t count;
    int64_t next_round;
};

/* One that is turned on again would lack the rows that came meanwhile. */
static void retire(KeptFilter *filter, RedisConnection *connection)
{
    const Bloom *bloom = filter->bloom;
    g_autoptr(redisReply) reply = redis_call(connection, NULL, "UNLINK %s %s %s", bloom->key,
                                             bloom->guard->str, bloom->heartbeat);
    filter->is_retired = reply != NULL;
}

static void renew(KeptFilter *filter, RedisConnection *connection)
{
    Bloom *bloom = filter->bloom;
    g_autoptr(GError) error = NULL;
    g_autoptr(redisReply) announced = redis_call(
        connection, &error, "SET %s %s PX " HEARTBEAT_LIFE_MS, bloom->heartbeat, bloom->layout);
    g_autoptr(redisReply) reply =
        announced == NULL ? NULL : bloom_run(bloom, connection, "renew", BLOOM_LIFE_MS, &error);
    filter->needs_build = reply != NULL && reply->integer == 0;
    if (reply == NULL && redis_session(connection) != 0)
        log_warning("mapping \"%s\": %s", filter->mapping->name, error->message);
}

/* The passes report a node that is down. False if there will never be more to do. */
static bool make_round(BloomKeeper *keeper)
{
    bool goes_on = false;
    g_autoptr(Topology) topology = router_topology(keeper->router, NULL);
    for (KeptFilter *filter = keeper->filters; filter < keeper->filters + keeper->count; filter++) {
        RedisConnection *connection =
            topology != NULL && !filter->is_retired
                ? bloom_connect(filter->bloom, keeper->connections, topology, NULL)
                : NULL;
        filter->needs_build = false;
        if (connection != NULL)
            (bloom_is_on(filter->mapping) ? renew : retire)(filter, connection);
        goes_on |= !filter->is_retired;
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

static void rebuild(BloomKeeper *keeper, KeptFilter *filter)
{
    g_autoptr(GError) error = NULL;
    int64_t start = clock_now();
    bool built = bloom_build(keeper->config, filter->mapping, pause_build, keeper, &error);
    int64_t rest = REST_FACTOR * (clock_now() - start);
    filter->rests_until = clock_now() + (built ? rest : MAX(rest, REST_AFTER_FAILURE));
    if (worker_stopping(keeper->self))
        return;
    if (built)
        log_info("built the Bloom filter of mapping \"%s\"", filter->mapping->name);
    else
        log_warning("%s", error->message);
}

static void keep(Worker *worker, void *data)
{
    BloomKeeper *keeper = data;
    keeper->self = worker;
    keeper->router = router_new(&keeper->config->redis, worker_waker(worker));
    while (make_round(keeper)) {
        for (KeptFilter *filter = keeper->filters; filter < keeper->filters + keeper->count;
             filter++)
            if (filter->needs_build && clock_now() >= filter->rests_until &&
                !worker_stopping(worker))
                rebuild(keeper, filter);
        if (!worker_wait(worker, keeper->next_round))
            break;
    }
    router_free(keeper->router);
}

BloomKeeper *bloom_keeper_start(const Config *config)
{
    BloomKeeper *keeper = g_new(BloomKeeper, 1);
    *keeper = (BloomKeeper){.config = config,
                            .connections = node_connections_new(&config->redis),
                            .filters = g_new(KeptFilter, config->mappings->len)};
    for (size_t i = 0; i < config->mappings->len && config->redis.mode != REDIS_ALL; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        if (mapping->content != NULL)
            keeper->filters[keeper->count++] =
                (KeptFilter){mapping, .bloom = bloom_new(config, mapping)};
    }
    if (keeper->count > 0)
        keeper->worker = worker_start("bloom", keep, keeper);
    return keeper;
}

void bloom_keeper_stop(BloomKeeper *keeper)
{
    node_connections_interrupt(keeper->connections);
    worker_join(keeper->worker);
    for (size_t i = 0; i < keeper->count; i++)
        bloom_free(keeper->filters[i].bloom);
    g_free(keeper->filters);
    node_connections_free(keeper->connections);
    g_free(keeper);
}
