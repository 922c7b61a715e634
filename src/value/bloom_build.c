/* The empty bitmap is in Redis before the first row is read. So a row that the scan does not see
 * was not yet visible, and its settle pass will add it. */
#include "bloom_private.h"
#include "cachetail/base/error.h"
#include "cachetail/redis/router.h"
#include "cachetail/value/table_scan.h"
#include "loader_private.h"

/* With four probes, 0.1% of absent keys get through, and 1.5% once the keys have doubled. */
#define BITS_PER_KEY 20
#define FEWEST_KEYS 8192
/* A build whose process has died stands in the way for this long. */
#define BUILD_LIFE_MS "15000"
#define MOST_TRIES 4
#define BEACON_PATIENCE (3 * SECOND)

typedef struct {
    const Config *config;
    const Mapping *mapping;
    BloomPause *pause;
    void *data;
    Bloom *bloom;
    Loader *loader;
    /* Never connected again, since the server may have gone back in time meanwhile. */
    RedisConnection *connection;
    char token[23];
    uint64_t room; /* keys */
    uint64_t added;
    KeySet keys;
} Build;

typedef enum {
    BUILD_GOING,
    BUILD_AGAIN, /* a sweep, eviction or a rival took the bitmap, or it was too small */
    BUILD_ENDED,
} Progress;

static Progress run(Build *build, const char *verb, const Bytes *arguments, GError **error)
{
    g_autoptr(redisReply) reply =
        bloom_run(build->bloom, build->connection, verb, arguments, error);
    return reply == NULL ? BUILD_ENDED : reply->integer == 1 ? BUILD_GOING : BUILD_AGAIN;
}

static Progress put_chunk(Build *build, TableScan *scan, GError **error)
{
    size_t most = MIN(loader_batch(build->config), BLOOM_BATCH);
    if (!build->pause(loader_reserve(build->config, most), build->data) ||
        !table_scan_next(scan, build->loader, build->mapping, most, &build->keys, error))
        return BUILD_ENDED;
    for (size_t i = 0; i < build->keys.count; i++)
        bloom_note(build->bloom, key_set_at(&build->keys, i));
    build->added += build->keys.count;
    return run(build, "put",
               (Bytes[]){bytes_of_text(build->token),
                         bytes_of_string(build->bloom->hashes),
                         bytes_of_text(BUILD_LIFE_MS),
                         {0}},
               error);
}

static Progress try_build(Build *build, GError **error)
{
    g_snprintf(build->token, sizeof build->token, "%08x%08x%08x", g_random_int(), g_random_int(),
               g_random_int());
    Bytes token = bytes_of_text(build->token);
    g_autofree char *bits = g_strdup_printf("%" G_GUINT64_FORMAT, build->room * BITS_PER_KEY + 1);
    Progress progress =
        run(build, "begin",
            (Bytes[]){token, bytes_of_text(bits), bytes_of_text(BUILD_LIFE_MS), {0}}, error);
    TableScan scan = {.place = g_strdup(""), .gives_all = true};
    for (build->added = 0; progress == BUILD_GOING && scan.place != NULL;)
        progress = put_chunk(build, &scan, error);
    g_free(scan.place);
    if (progress != BUILD_GOING)
        return progress;
    if (build->added > build->room + build->room / 2) {
        build->room = build->added;
        return BUILD_AGAIN;
    }
    progress = run(build, "finish", (Bytes[]){token, bytes_of_text(BLOOM_LIFE_MS), {0}}, error);
    return progress == BUILD_GOING ? BUILD_ENDED : progress;
}

/* A row that moves behind the scan is not seen, so the binlog must tell of each that does. */
static bool check_order(Build *build, GError **error)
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
static bool await_beacon(Build *build, GError **error)
{
    for (int64_t end = clock_now() + BEACON_PATIENCE; clock_now() < end;) {
        g_autoptr(redisReply) reply =
            redis_call(build->connection, error, "GET %s", build->bloom->beacon);
        if (reply != NULL && g_strcmp0(reply->str, build->bloom->layout) == 0)
            return true;
        if (reply == NULL || !build->pause(BEACON_PATIENCE / 30, build->data))
            return false;
    }
    return error_fail(error, "no `cachetail run` is feeding it; start that with this "
                             "configuration, and it builds the filter by itself");
}

static void build_on(Build *build, GError **error)
{
    if (!check_order(build, error) || !await_beacon(build, error) ||
        !table_scan_estimate(build->loader, build->mapping, &build->room, error))
        return;
    build->room = MAX(build->room * build->mapping->key_count, FEWEST_KEYS);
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
    g_autoptr(NodeConnections) pool = node_connections_new(&config->redis);
    g_autoptr(Loader) loader = loader_new(config, NULL);
    g_autoptr(Bloom) bloom = bloom_new(config, mapping);
    Build build = {config, mapping, pause, data, bloom, .loader = loader};
    build.connection = topology != NULL ? bloom_connect(bloom, pool, topology, &failure) : NULL;
    if (build.connection != NULL)
        build_on(&build, &failure);
    key_set_clear(&build.keys);
    if (failure == NULL)
        return true;
    g_propagate_prefixed_error(error, g_steal_pointer(&failure),
                               "the Bloom filter of mapping \"%s\" was not built: ", mapping->name);
    return false;
}
