/* What a Redis that is run as a service lacks or limits, and what that costs. */
#include "cachetail/mapping/content.h"
#include "cachetail/redis/guard.h"
#include "cachetail/redis/tracker.h"
#include "cachetail/target/stored.h"
#include "checker.h"

static void check_shards(Checker *checker, const char *subject, const RedisConnection *connection)
{
    if (!redis_may_hide_shards(connection, topology_count(checker->topology)))
        return;
    bool has_late_pass = checker->config->delays.count > 1;
    report_add(
        checker->report,
        FINDING(LEVEL_WARNING, subject, "hidden-shards",
                .fix = has_late_pass ? "nothing, unless it has more shards than copies; then sweep "
                                       "after a shard is restored"
                                     : "add a second delay to `settle`"),
        "it %s one endpoint over several shards, so each probe reads %d copies of the "
        "watermark; if a shard loses only its last second of deletes, that may go unseen, and "
        "their keys %s",
        redis_identity(connection)->is_sharded ? "is" : "may be", WATERMARK_COPIES,
        has_late_pass ? "wait for the late pass" : "stay stale");
}

static void check_identity(Checker *checker, const char *subject, const RedisIdentity *identity)
{
    if (identity->why_hidden != NULL)
        report_add(checker->report, FINDING(LEVEL_WARNING, subject, "no-identity"),
                   "%s, so each new connection is taken for a failover: the latest deletes are "
                   "repeated, or every mapping is swept if the watermark has been evicted; and "
                   "there is no index of keys",
                   identity->why_hidden);
}

static void check_role(Checker *checker, const char *subject, const RedisIdentity *identity)
{
    if (!identity->shows_role)
        report_add(checker->report,
                   FINDING(LEVEL_WARNING, subject, "no-role",
                           .fix = "make sure that this is the address for writes"),
                   "none of ROLE, INFO and HELLO gives its role, so it is taken for a master; a "
                   "writable replica would accept deletes that others never see");
    if (identity->is_active_replica && checker->config->redis.mode != REDIS_ALL)
        report_add(checker->report,
                   FINDING(LEVEL_WARNING, subject, "active-replica",
                           .fix = "list every peer in redis.all, unless values are written"),
                   "it is an active replica: a key that is cached on a peer, and arrives here "
                   "after the last delay of `settle`, stays stale");
    if (!identity->shows_replicas)
        report_add(checker->report,
                   FINDING(LEVEL_WARNING, subject, "unseen-replicas",
                           .fix = "nothing, unless applications read from its replicas"),
                   "neither ROLE nor INFO shows how far its replicas are, so `wait` does not wait "
                   "for them");
}

static void check_local_cache(Checker *checker, const char *subject, RedisConnection *connection)
{
    const ServeConfig *serve = &checker->config->serve;
    g_autoptr(GError) error = NULL;
    if (serve->listen.count > 0 && serve->local_megabytes > 0 &&
        !tracker_try_reads(connection, &error))
        report_add(checker->report, FINDING(LEVEL_WARNING, subject, "no-tracking"),
                   "%s, so `serve` keeps no local cache, and asks Redis for every key",
                   error->message);
}

/* Other refusals are those of the command itself, which check_redis() has reported. */
static void try_slots(Checker *checker, size_t node, const char *call, const char *cost)
{
    RedisConnection *connection = connection_at(checker, node);
    if (connection == NULL)
        return;
    redis_queue(connection, report_text("%s " KEYS_OF_TWO_SLOTS, call));
    g_autoptr(redisReply) reply = redis_read(connection, NULL);
    if (reply != NULL && reply->type == REDIS_REPLY_ERROR && redis_wants_one_slot(reply->str))
        report_add(checker->report, FINDING(LEVEL_OK, node_subject(checker, node), "one-slot"),
                   "%.*s takes keys of one slot, so %s", (int)strcspn(call, " "), call, cost);
}

static bool parts_from_guard(RedisConnection *connection, Bytes key)
{
    g_autoptr(GString) guard = g_string_new(NULL);
    if (connection == NULL || !guard_name(key, guard))
        return false;
    redis_queue(connection, "EVAL return 2 %b %b", key.data, key.len, guard->str, guard->len);
    g_autoptr(redisReply) reply = redis_read(connection, NULL);
    return reply != NULL && reply->type == REDIS_REPLY_ERROR && redis_wants_one_slot(reply->str);
}

/* A service may have rules of its own for which part of a key it hashes. */
static void check_guard(Checker *checker, const CheckedMapping *checked, size_t node, Bytes key)
{
    if (!parts_from_guard(connection_for(checker, node, key), key))
        return;
    g_autofree char *shown = bytes_printable(key);
    report_add(checker->report,
               FINDING(LEVEL_WRONG, checked->subject, "guard-slot",
                       "have the service hash what is between { and }, and otherwise the whole key",
                       .topic = "guard"),
               "%s puts %.200s and its guard in different slots, so no script can write it",
               node_subject(checker, node), shown);
}

static bool check_guards(Checker *checker, size_t node)
{
    bool has_values = false;
    for (size_t i = 0; i < checker->mapping_count; i++) {
        const CheckedMapping *checked = &checker->mappings[i];
        if (checked->mapping->content == NULL)
            continue;
        has_values = true;
        for (size_t key = 0; key < checked->examples->len; key++)
            check_guard(checker, checked, node, bytes_of_block(checked->examples->pdata[key]));
        g_autofree char *filter = bloom_key(checker->config, checked->mapping);
        if (bloom_is_on(checked->mapping))
            check_guard(checker, checked, node, bytes_of_text(filter));
    }
    return has_values;
}

void check_service(Checker *checker)
{
    for (size_t node = 0; node < checker->connections->len; node++) {
        RedisConnection *connection = connection_at(checker, node);
        if (connection == NULL)
            continue;
        const char *subject = node_subject(checker, node);
        check_shards(checker, subject, connection);
        check_identity(checker, subject, redis_identity(connection));
        check_role(checker, subject, redis_identity(connection));
        check_local_cache(checker, subject, connection);
        bool has_values = check_guards(checker, node);
        if (redis_is_cluster(connection))
            continue;
        try_slots(checker, node, "UNLINK", "each key is deleted by a command of its own");
        if (has_values)
            try_slots(checker, node, "EVAL return 2", "each value is written by calls of its own");
        if (checker->config->serve.listen.count > 0)
            try_slots(checker, node, "MGET", "`serve` reads each key by a command of its own");
    }
}
