#include "cachetail/service/coverage.h"

#include "cachetail/apply/progress.h"
#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/redis/pool.h"
#include "cachetail/redis/router.h"
#include "cachetail/tail/standing.h"

/* For a start or a reload that is under way. */
#define PATIENCE (2 * SECOND)
#define POLL_INTERVAL (50 * MILLISECOND)

static bool is_in_checkpoint(Journal *journal, const Mapping *mapping, GError **error)
{
    for (int64_t deadline = clock_now() + PATIENCE; clock_now() < deadline;
         g_usleep(POLL_INTERVAL)) {
        g_autoptr(Standing) standing = standing_read(journal, error);
        if (standing == NULL)
            return false;
        if (standing->position != NULL && g_hash_table_contains(standing->mappings, mapping->name))
            return true;
    }
    return error_fail(error, "the service has not loaded it");
}

static bool has_watermark(const Config *config)
{
    g_autoptr(Router) router = router_new(&config->redis, NULL);
    g_autoptr(Topology) topology = router_await(router, NULL);
    if (topology == NULL)
        return false;
    g_autoptr(RedisPool) pool = redis_pool_new(&config->redis);
    g_autofree char *key = progress_watermark_key(config, 0, topology, 0);
    RedisConnection *redis = redis_pool_connect(pool, topology_node(topology, 0), NULL);
    g_autoptr(redisReply) reply = redis != NULL ? redis_call(redis, NULL, "GET %s", key) : NULL;
    return reply != NULL && reply->str != NULL;
}

bool coverage_check(const Config *config, const Mapping *mapping, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(Journal) journal = journal_open(config, JOURNAL_READ, &cause);
    /* An SQLite journal may be on another machine. Then only Redis can tell of the service. */
    if (journal != NULL ? is_in_checkpoint(journal, mapping, &cause) : has_watermark(config))
        return true;
    return error_fail(error,
                      "nothing follows the changes to mapping \"%s\" yet, so its keys could stay "
                      "stale; start or reload `cachetail run` with it first (%s)",
                      mapping->name, cause->message);
}
