/* Opens a connection: who we are, and who the server is. */
#include "cachetail/base/error.h"
#include "endpoint.h"
#include "wire.h"

static bool refuse(RedisConnection *connection, const char *found, const char *advice,
                   GError **error)
{
    error_fail(error, "%s%s", found, advice);
    return wire_fail(connection, error);
}

static bool expect_ok(RedisConnection *connection, const char *advice, GError **error)
{
    g_autoptr(redisReply) reply = redis_read(connection, error);
    if (reply == NULL || reply->type != REDIS_REPLY_ERROR)
        return reply != NULL;
    /* This one would repeat the arguments, and so the password. */
    bool unknown = g_str_has_prefix(reply->str, "ERR unknown command");
    return refuse(connection, unknown ? "ERR unknown command" : reply->str, advice, error);
}

bool login_any_role(RedisConnection *connection, const Endpoint *endpoint, const char *user,
                    const char *password, GError **error)
{
    if (connection->socket != NULL && endpoint_same(&connection->endpoint, endpoint))
        return true;
    if (!wire_open(connection, endpoint, error))
        return false;
    if (user != NULL)
        redis_queue(connection, "AUTH %s %s", user, password != NULL ? password : "");
    else if (password != NULL)
        redis_queue(connection, "AUTH %s", password);
    else
        return true;
    return expect_ok(connection, " (check the user and the password)", error);
}

/* Sends a command that an ACL may deny, or a managed service lack. Then *reply is NULL. */
static bool ask_optional(RedisConnection *connection, const char *command, redisReply **reply,
                         GError **error)
{
    redis_queue(connection, command);
    g_autoptr(redisReply) answer = redis_read(connection, error);
    if (answer == NULL)
        return false;
    if (answer->type != REDIS_REPLY_ERROR)
        *reply = g_steal_pointer(&answer);
    else if (g_str_has_prefix(answer->str, "NOAUTH "))
        return refuse(connection, answer->str, " (set redis.password or password_file)", error);
    else if (!g_str_has_prefix(answer->str, "NOPERM ") &&
             !g_str_has_prefix(answer->str, "ERR unknown command"))
        return refuse(connection, answer->str, "", error);
    return true;
}

/* A writable replica would accept deletes that readers of the master never see. */
static bool check_role(RedisConnection *connection, GError **error)
{
    g_autoptr(redisReply) reply = NULL;
    if (!ask_optional(connection, "ROLE", &reply, error))
        return false;
    const char *role = reply != NULL && reply->elements > 0 ? reply->element[0]->str : NULL;
    /* No ACL can deny HELLO. */
    if (reply == NULL) {
        if (!ask_optional(connection, "HELLO 2", &reply, error))
            return false;
        role = wire_find_value(reply, "role");
    }
    if (role == NULL || strcmp(role, "master") == 0)
        return true;
    if (strcmp(role, "sentinel") == 0)
        return refuse(connection, "it is a sentinel", "; list it in redis.sentinels", error);
    return refuse(connection, "it is a replica", ", and keys must be deleted on the master", error);
}

static const char *find_in_info(const redisReply *info, const char *text)
{
    const char *found = info != NULL && info->str != NULL ? strstr(info->str, text) : NULL;
    return found != NULL ? found + strlen(text) : NULL;
}

static void copy_id(const char *value, char id[static 41])
{
    g_strlcpy(id, value != NULL ? value : "", 41);
    id[strcspn(id, "\r\n")] = '\0';
}

bool redis_identify(RedisConnection *connection, GError **error)
{
    g_autoptr(redisReply) server = NULL;
    g_autoptr(redisReply) replication = NULL;
    if (!check_role(connection, error) || !ask_optional(connection, "INFO server", &server, error))
        return false;
    if (server != NULL && !ask_optional(connection, "INFO replication", &replication, error))
        return false;
    if (connection->config->mode != REDIS_CLUSTER && find_in_info(server, "_mode:cluster") != NULL)
        return refuse(connection, "it is a node of a cluster", "; list it in redis.cluster", error);
    copy_id(find_in_info(server, "\nrun_id:"), connection->identity.run_id);
    copy_id(find_in_info(replication, "\nmaster_replid:"), connection->identity.replication_id);
    return true;
}

const RedisIdentity *redis_identity(const RedisConnection *connection)
{
    return &connection->identity;
}

bool redis_connect(RedisConnection *connection, const Endpoint *endpoint, GError **error)
{
    const RedisConfig *config = connection->config;
    uint64_t session = redis_session(connection);
    if (!login_any_role(connection, endpoint, config->user, config->password, error))
        return false;
    if (redis_session(connection) == session)
        return true;
    if (!redis_identify(connection, error))
        return false;
    if (config->db == 0)
        return true;
    redis_queue(connection, "SELECT %u", config->db);
    return expect_ok(connection, " (check redis.db)", error);
}
