/* How `check` asks Redis, and what its ACL must allow. */
#include "cachetail/mapping/content.h"
#include "cachetail/redis/guard.h"
#include "cachetail/redis/router.h"
#include "checker.h"

RedisConnection *connection_at(const Checker *checker, size_t node)
{
    RedisConnection *connection = checker->connections->pdata[node];
    return redis_session(connection) != 0 ? connection : NULL;
}

RedisConnection *connection_for(const Checker *checker, size_t node, Bytes key)
{
    int route = topology_route(checker->topology, key);
    return route == TOPOLOGY_EVERY_NODE || route == (int)node ? connection_at(checker, node) : NULL;
}

const char *node_subject(Checker *checker, size_t node)
{
    return report_text("Redis %s", topology_node(checker->topology, node)->endpoint.label);
}

const char *acl_fix(Checker *checker, const char *rule)
{
    const char *user = checker->config->redis.user;
    return report_text("ACL SETUSER %s %s", user != NULL ? user : "default", rule);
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
    const char *subject = node_subject(checker, node);
    g_autofree char *name = g_strndup(call, strcspn(call, " "));
    g_autofree char *rule = g_ascii_strdown(report_text("+%s", name), -1);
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

static void check_node(Checker *checker, size_t node)
{
    bool has_values = false, has_hashes = false, has_fields = false, has_sets = false;
    for (size_t i = 0; i < checker->mapping_count; i++) {
        const Mapping *mapping = checker->mappings[i].mapping;
        has_values |= mapping->content != NULL;
        has_hashes |= mapping->content != NULL && mapping->content->format == FORMAT_HASH;
        has_fields |= mapping->field != NULL;
        has_sets |= mapping->members != NULL;
    }
    bool fine = check_command(checker, node, "UNLINK %s", "remove keys");
    fine &= check_command(checker, node, "UNLINK " GUARD_PREFIX "%s", "remove keys");
    fine &= check_command(checker, node, "SCAN 0 MATCH %s COUNT 1", "sweep");
    fine &= check_command(checker, node, "GET %s", "keep the watermark");
    fine &= check_command(checker, node, "SET %s 1 XX", "keep the watermark");
    fine &= check_command(checker, node, "EVAL return 1 %s", "run scripts");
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
    if (has_fields) {
        fine &= check_command(checker, node, "HDEL %s 1", "remove fields");
        fine &= check_command(checker, node, "HSCAN %s 0", "sweep fields");
    }
    if (has_sets) {
        fine &= check_command(checker, node, "SSCAN %s 0", "read sets");
        fine &= check_command(checker, node, "ZSCAN %s 0", "read sorted sets");
    }
    if (fine)
        report_add(checker->report, FINDING(LEVEL_OK, node_subject(checker, node), "redis"),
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
    for (size_t node = 0; node < topology_count(checker->topology); node++) {
        RedisConnection *connection = redis_connection_new(&checker->config->redis);
        g_ptr_array_add(checker->connections, connection);
        if (redis_connect(connection, &topology_node(checker->topology, node)->endpoint, &error))
            check_node(checker, node);
        else
            report_error(checker->report, node_subject(checker, node), "redis", error);
        g_clear_error(&error);
    }
}

void check_allowed(Checker *checker, const CheckedMapping *checked, const char *command,
                   const Pb__Shape *keys, Bytes example)
{
    g_autoptr(Shape) shape = shape_compile(keys, NULL);
    g_autoptr(GString) glob = g_string_new(NULL);
    bytes_append(glob, shape_glob(shape));
    for (size_t i = 0; i < glob->len; i++) /* an ACL takes neither */
        if (glob->str[i] == ' ' || g_ascii_iscntrl(glob->str[i]))
            glob->str[i] = '?';
    g_autofree char *shown = bytes_printable(example);
    g_autofree char *name = g_ascii_strdown(command, -1);
    /* On every node, since the mapping's other keys lie on the others. */
    for (size_t node = 0; node < checker->connections->len; node++) {
        RedisConnection *connection = connection_at(checker, node);
        if (connection == NULL || !denies(connection, command, example))
            continue;
        const char *rule = report_text("~%s +%s", glob->str, name);
        report_add(checker->report,
                   FINDING(LEVEL_WRONG, checked->subject, "acl", acl_fix(checker, rule), rule),
                   "the ACL of %s denies %s %s, so such keys would become dead letters",
                   node_subject(checker, node), command, shown);
    }
}

static void ask_node(Checker *checker, size_t node, CacheQuestion *questions, size_t count)
{
    g_autoptr(GPtrArray) asked = g_ptr_array_new();
    RedisConnection *connection = connection_at(checker, node);
    for (CacheQuestion *each = questions; each < questions + count; each++) {
        if (each->is_found || connection_for(checker, node, each->key) == NULL)
            continue;
        redis_queue(connection, each->field.data != NULL ? "HEXISTS %b %b" : "EXISTS %b",
                    each->key.data, each->key.len, each->field.data, each->field.len);
        g_ptr_array_add(asked, each);
    }
    for (size_t i = 0; i < asked->len; i++) {
        CacheQuestion *question = asked->pdata[i];
        g_autoptr(redisReply) reply = redis_read(connection, NULL);
        if (reply == NULL)
            return;
        question->is_answered |=
            reply->type != REDIS_REPLY_ERROR || g_str_has_prefix(reply->str, "WRONGTYPE ");
        question->is_found = reply->integer > 0;
    }
}

void cache_ask(Checker *checker, CacheQuestion *questions, size_t count)
{
    for (size_t node = 0; count > 0 && node < checker->connections->len; node++)
        ask_node(checker, node, questions, count);
}
