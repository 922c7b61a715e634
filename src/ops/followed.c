#include "cachetail/ops/followed.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/mysql/catalog.h"
#include "cachetail/redis/node_connections.h"
#include "cachetail/redis/router.h"
#include "cachetail/source/tail.h"
#include "cachetail/source/tail_status.h"
#include "cachetail/target/stored_io.h"

/* For a start or a reload that is under way. */
#define PATIENCE (2 * SECOND)
/* On Kafka a tail begins its work before its group lists it. */
#define JOIN_PATIENCE (10 * SECOND)
/* For a first start that gets no further with the catalog. */
#define BEGIN_PATIENCE (30 * SECOND)
#define POLL_INTERVAL (50 * MILLISECOND)

static bool count_tails(Journal *journal, int64_t patience, unsigned *tails, GError **error)
{
    int64_t deadline = clock_now() + patience;
    if (!journal_count_claims(journal, ROLE_TAIL, tails, error))
        return false;
    if (*tails == 0 && patience > 0)
        log_info(
            "the service has not loaded the mapping; waiting to see whether a tail is starting");
    for (; *tails == 0 && clock_now() < deadline; g_usleep(5 * POLL_INTERVAL))
        if (!journal_count_claims(journal, ROLE_TAIL, tails, error))
            return false;
    return true;
}

/* A tail that is stopped will resume from before now, with whatever mappings it then has. */
static bool inspect(const Config *config, Journal *journal, const Mapping *mapping, bool *has_begun,
                    GError **error)
{
    for (int64_t deadline = NEVER; clock_now() < deadline; g_usleep(POLL_INTERVAL)) {
        g_autoptr(TailStatus) status = tail_status_read(journal, error);
        if (status == NULL)
            return false;
        *has_begun = status->checkpoint != NULL;
        if (*has_begun && catalog_follows(status->catalog, mapping, NULL))
            return true;
        bool may_be_unlisted = *has_begun && config->kafka.brokers != NULL;
        unsigned tails = 0;
        if (!count_tails(journal, may_be_unlisted ? JOIN_PATIENCE : 0, &tails, error))
            return false;
        if (tails == 0)
            return true;
        deadline = MIN(deadline, clock_now() + PATIENCE);
    }
    return error_fail(error, "the service has not loaded it as it is now; reload that first");
}

static bool has_watermark(const Config *config)
{
    g_autoptr(Router) router = router_new(&config->redis, NULL);
    g_autoptr(Topology) topology = router_await(router, NULL);
    if (topology == NULL)
        return false;
    g_autoptr(NodeConnections) pool = node_connections_new(&config->redis);
    g_autofree char *key = progress_watermark_key(config, 0, topology, 0);
    RedisConnection *redis = node_connections_get(pool, topology_node(topology, 0), NULL);
    g_autoptr(redisReply) reply = redis != NULL ? redis_call(redis, NULL, "GET %s", key) : NULL;
    return reply != NULL && reply->str != NULL;
}

/* Does what the service's first start would: stores the present position, and no more. For a new
 * target, only its own part of the journal was missing. */
static bool begin(const Config *config, const Mapping *mapping, GError **error)
{
    g_autoptr(Journal) journal = journal_open(config, JOURNAL_CREATE, error);
    bool has_begun = false;
    if (journal == NULL || !inspect(config, journal, mapping, &has_begun, error))
        return false;
    if (has_begun)
        return true;
    g_autoptr(Waker) waker = waker_new();
    g_autoptr(Tail) tail = tail_start(config, journal, NULL, NULL, waker);
    int64_t deadline = clock_now() + BEGIN_PATIENCE;
    uint64_t tables_read = catalog_count_reads();
    for (GError *failure = NULL; !tail_is_ready(tail, &failure);) {
        if (failure != NULL) {
            g_propagate_error(error, failure);
            return false;
        }
        if (waker_wait(waker, deadline) || clock_now() < deadline)
            continue;
        if (catalog_count_reads() == tables_read)
            return error_fail(error, "the binlog's position could not be stored");
        tables_read = catalog_count_reads();
        deadline = clock_now() + BEGIN_PATIENCE;
    }
    log_info("began the journal; `cachetail run` will take up every change from here on");
    return true;
}

bool ensure_mapping_followed(const Config *config, const Mapping *mapping, GError **error)
{
    g_autoptr(Journal) journal = journal_open(config, JOURNAL_READ, NULL);
    /* An SQLite journal may be on another machine. Then only Redis can tell of the service. */
    bool has_begun = journal == NULL && has_watermark(config);
    if ((journal == NULL || inspect(config, journal, mapping, &has_begun, error)) &&
        (has_begun || begin(config, mapping, error)))
        return true;
    g_prefix_error(
        error, "nothing follows the changes to mapping \"%s\" yet, so its keys could stay stale: ",
        mapping->name);
    return false;
}
