/* Every Redis node, and what its ACL allows. */
#include "cachetail/mapping/content.h"
#include "cachetail/redis/guard.h"
#include "cachetail/redis/router.h"
#include "cachetail/redis/scan.h"
#include "checker.h"

#define MOST_PAGES 50 /* of a scan, on each node */

static RedisConnection *connection_at(const Checker *checker, size_t node)
{
    RedisConnection *connection = checker->connections->pdata[node];
    return redis_session(connection) != 0 ? connection : NULL;
}

static size_t count_nodes(const Checker *checker)
{
    return checker->connections != NULL ? checker->connections->len : 0;
}

static const char *subject_of(Checker *checker, size_t node)
{
    return report_text(checker->report, "Redis %s",
                       topology_node(checker->topology, node)->endpoint.label);
}

static bool holds(const Checker *checker, size_t node, Bytes key)
{
    int route = topology_route(checker->topology, key);
    return route == TOPOLOGY_EVERY_NODE || route == (int)node;
}

static const char *acl_fix(Checker *checker, const char *rule)
{
    const char *user = checker->config->redis.user;
    return report_text(checker->report, "ACL SETUSER %s %s", user != NULL ? user : "default", rule);
}

/* `call` takes one key, and must do nothing to a key that does not exist. */
static bool check_command(Checker *checker, size_t node, const char *call, const char *purpose)
{
    RedisConnection *connection = connection_at(checker, node);
    g_autofree char *absent = topology_own_key(checker->topology, node, "absent");
    g_autoptr(GError) error = NULL;
    g_autoptr(redisReply) reply =
        connection != NULL ? redis_call(connection, &error, call, absent) : NULL;
    /* These are refusals of the arguments, which come after the ACL has allowed the command. */
    if (error == NULL || strstr(error->message, "NOSCRIPT") != NULL ||
        strstr(error->message, "wrong number of arguments") != NULL)
        return connection != NULL;
    const char *subject = subject_of(checker, node);
    g_autofree char *name = g_strndup(call, strcspn(call, " "));
    g_autofree char *rule = g_ascii_strdown(report_text(checker->report, "+%s", name), -1);
    if (strstr(error->message, "NOPERM") == NULL)
        report_error(checker->report, subject, "redis", error);
    else if (strstr(error->message, "to run the") != NULL)
        report_add(checker->report, FINDING(LEVEL_WRONG, subject, "acl", acl_fix(checker, rule)),
                   "the ACL denies %s, which is needed to %s", name, purpose);
    else
        report_add(checker->report,
                   FINDING(LEVEL_WRONG, subject, "acl", acl_fix(checker, "~" OWN_KEY_PREFIX "*")),
                   "the ACL denies the keys " OWN_KEY_PREFIX "*, which hold leases and the "
                   "watermark that reveals a Redis that has lost deletes");
    return false;
}

/* Asks without running the command, since the key may be the user's. */
static bool denies(RedisConnection *connection, const char *command, Bytes key)
{
    g_autoptr(redisReply) verdict =
        redis_call(connection, NULL, "EVAL %s 0 %s %b",
                   "return redis.acl_check_cmd(ARGV[1], ARGV[2], ARGV[2]) and 1 or 0", command,
                   key.data, key.len);
    if (verdict != NULL || redis_session(connection) == 0)
        return verdict != NULL && verdict->integer == 0;
    /* Redis 6 has no such function, but there a key that may be read may be removed. */
    g_autoptr(GError) error = NULL;
    g_autoptr(redisReply) reply = redis_call(connection, &error, "EXISTS %b", key.data, key.len);
    return reply == NULL && strstr(error->message, "NOPERM") != NULL &&
           strstr(error->message, "to run the") == NULL;
}

static bool uses_fields(const Checker *checker)
{
    for (size_t i = 0; i < checker->mapping_count; i++)
        if (checker->mappings[i].mapping->field != NULL)
            return true;
    return false;
}

static bool check_value_commands(Checker *checker, size_t node)
{
    bool has_values = false, has_hashes = false, fine = true;
    for (size_t i = 0; i < checker->mapping_count; i++) {
        const Content *content = checker->mappings[i].mapping->content;
        has_values |= content != NULL;
        has_hashes |= content != NULL && content->format == FORMAT_HASH;
    }
    if (has_values) {
        fine &= check_command(checker, node, "EVALSHA 0 1 %s", "write values");
        fine &= check_command(checker, node, "MGET %s", "write values");
        fine &= check_command(checker, node, "EXISTS %s", "write values");
        fine &= check_command(checker, node, "PTTL %s", "audit values");
    }
    if (has_hashes) {
        fine &= check_command(checker, node, "HSET %s field value odd", "write hashes");
        fine &= check_command(checker, node, "PEXPIRE %s 1", "write hashes");
        fine &= check_command(checker, node, "HGETALL %s", "audit hashes");
    }
    return fine;
}

static void check_node(Checker *checker, size_t node)
{
    bool fine = check_command(checker, node, "UNLINK %s", "remove keys");
    fine &= check_command(checker, node, "UNLINK " GUARD_PREFIX "%s", "remove keys");
    fine &= check_command(checker, node, "SCAN 0 MATCH %s COUNT 1", "sweep");
    fine &= check_command(checker, node, "GET %s", "keep the watermark");
    fine &= check_command(checker, node, "SET %s 1 XX", "keep the watermark");
    fine &= check_command(checker, node, "EVAL return 1 %s", "run scripts");
    fine &= check_value_commands(checker, node);
    if (uses_fields(checker)) {
        fine &= check_command(checker, node, "HDEL %s 1", "remove fields");
        fine &= check_command(checker, node, "HSCAN %s 0", "sweep fields");
    }
    if (fine)
        report_add(checker->report, FINDING(LEVEL_OK, subject_of(checker, node), "redis"),
                   "a master that allows cachetail's commands and its own keys");
}

void check_redis(Checker *checker)
{
    g_autoptr(Router) router = router_new(&checker->config->redis, NULL);
    g_autoptr(GError) error = NULL;
    checker->topology = router_await(router, &error);
    if (checker->topology == NULL) {
        report_error(checker->report, "Redis", "redis", error);
        return;
    }
    checker->connections = g_ptr_array_new_with_free_func((GDestroyNotify)redis_connection_free);
    for (size_t node = 0; node < topology_count(checker->topology); node++) {
        RedisConnection *connection = redis_connection_new(&checker->config->redis);
        g_ptr_array_add(checker->connections, connection);
        if (redis_connect(connection, &topology_node(checker->topology, node)->endpoint, &error))
            check_node(checker, node);
        else
            report_error(checker->report, subject_of(checker, node), "redis", error);
        g_clear_error(&error);
    }
}

void cache_check_access(Checker *checker, const CheckedMapping *checked, Bytes key, Bytes glob)
{
    const char *command = checked->mapping->field != NULL ? "HDEL" : "UNLINK";
    g_autofree char *shown = bytes_printable(key);
    /* On every node, since the mapping's other keys lie on the others. */
    for (size_t node = 0; node < count_nodes(checker); node++) {
        RedisConnection *connection = connection_at(checker, node);
        if (connection == NULL || !denies(connection, command, key))
            continue;
        const char *rule = report_text(checker->report, "~%.*s +%s", (int)glob.len, glob.data,
                                       checked->mapping->field != NULL ? "hdel" : "unlink");
        report_add(checker->report,
                   FINDING(LEVEL_WRONG, checked->subject, "acl", acl_fix(checker, rule), rule),
                   "the ACL of %s denies %s %s, so such keys would become dead letters",
                   subject_of(checker, node), command, shown);
    }
}

bool cache_find(Checker *checker, Bytes key, Bytes field, bool *found)
{
    bool answered = false;
    *found = false;
    for (size_t node = 0; node < count_nodes(checker) && !*found; node++) {
        RedisConnection *connection = connection_at(checker, node);
        if (connection == NULL || !holds(checker, node, key))
            continue;
        g_autoptr(GError) error = NULL;
        g_autoptr(redisReply) reply =
            redis_call(connection, &error, field.data != NULL ? "HEXISTS %b %b" : "EXISTS %b",
                       key.data, key.len, field.data, field.len);
        answered |= reply != NULL || strstr(error->message, "WRONGTYPE") != NULL;
        *found = reply != NULL && reply->integer > 0;
    }
    return answered;
}

static void scan_node(RedisConnection *connection, void (*visit)(Bytes key, void *data), void *data)
{
    RedisScan scan = {0};
    for (int pages = 0; pages < MOST_PAGES; pages++) {
        g_autofree ScanPage *page = redis_scan_page(connection, &scan, NULL, NULL);
        if (page == NULL)
            return;
        for (size_t i = 0; i < page->count; i++)
            visit(page->names[i], data);
        if (scan.cursor == 0)
            return;
    }
}

void cache_scan(Checker *checker, void (*visit)(Bytes key, void *data), void *data)
{
    for (size_t node = 0; node < count_nodes(checker); node++)
        if (connection_at(checker, node) != NULL)
            scan_node(connection_at(checker, node), visit, data);
}
