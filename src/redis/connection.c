#include "cachetail/redis/connection.h"

#include "cachetail/base/error.h"
#include "cachetail/net/resp.h"
#include "cachetail/redis/topology.h"

#include <stdio.h>

#define BYTES_PER_SEND (64 * 1024)
#define BRIEF_TIMEOUT SECOND

struct RedisConnection {
    const RedisConfig *config;
    int64_t timeout;
    Waker *stop;
    bool borrows_stop;
    Endpoint endpoint; /* the last that was tried */
    Socket *socket;    /* NULL while closed */
    redisReader *reader;
    GString *output;
    uint64_t sessions;
    RedisIdentity identity;
};

RedisConnection *redis_connection_new(const RedisConfig *config)
{
    RedisConnection *connection = g_new(RedisConnection, 1);
    *connection = (RedisConnection){.config = config,
                                    .timeout = config->timeout,
                                    .stop = waker_new(),
                                    .output = g_string_new(NULL)};
    return connection;
}

RedisConnection *redis_connection_beside(const RedisConnection *other)
{
    RedisConnection *connection = redis_connection_new(other->config);
    waker_free(connection->stop);
    connection->stop = other->stop;
    connection->borrows_stop = true;
    return connection;
}

RedisConnection *redis_connection_brief(const RedisConnection *other)
{
    RedisConnection *connection = redis_connection_beside(other);
    connection->timeout = MIN(connection->timeout, BRIEF_TIMEOUT);
    return connection;
}

void redis_connection_free(RedisConnection *connection)
{
    if (connection == NULL)
        return;
    redis_disconnect(connection);
    if (!connection->borrows_stop)
        waker_free(connection->stop);
    endpoint_release(&connection->endpoint);
    g_string_free(connection->output, true);
    g_free(connection);
}

void redis_interrupt(RedisConnection *connection)
{
    waker_wake(connection->stop);
}

void redis_disconnect(RedisConnection *connection)
{
    g_clear_pointer(&connection->socket, socket_close);
    g_clear_pointer(&connection->reader, redisReaderFree);
    g_string_truncate(connection->output, 0);
}

Socket *redis_take_socket(RedisConnection *connection)
{
    Socket *socket = g_steal_pointer(&connection->socket);
    redis_disconnect(connection);
    return socket;
}

uint64_t redis_session(const RedisConnection *connection)
{
    return connection->socket != NULL ? connection->sessions : 0;
}

/* Closes the connection, says in the error whose it was, and returns false. */
static bool close_with_error(RedisConnection *connection, GError **error)
{
    redis_disconnect(connection);
    if (connection->endpoint.label != NULL)
        g_prefix_error(error, "Redis %s: ", connection->endpoint.label);
    return false;
}

const Endpoint *redis_endpoint(const RedisConnection *connection)
{
    return &connection->endpoint;
}

bool redis_is_cluster(const RedisConnection *connection)
{
    return connection->config->mode == REDIS_CLUSTER;
}

/* ---- Commands and replies ---- */

void redis_queue_command(RedisConnection *connection, size_t count)
{
    resp_append_number(connection->output, '*', count);
}

void redis_queue_word(RedisConnection *connection, Bytes word)
{
    resp_append_string(connection->output, word);
}

void redis_queue_number(RedisConnection *connection, uint64_t word)
{
    char digits[20];
    size_t start = sizeof digits;
    do
        digits[--start] = (char)('0' + word % 10);
    while ((word /= 10) > 0);
    redis_queue_word(connection, bytes_of(digits + start, sizeof digits - start));
}

static void queue_formatted(RedisConnection *connection, const char *format, va_list arguments)
{
    char *command = NULL;
    int length = redisvFormatCommand(&command, format, arguments);
    if (length < 0)
        g_error("cannot format the Redis command \"%s\"", format);
    g_string_append_len(connection->output, command, length);
    redisFreeCommand(command);
}

void redis_queue(RedisConnection *connection, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    queue_formatted(connection, format, arguments);
    va_end(arguments);
}

static bool send_queued(RedisConnection *connection, GError **error)
{
    bool sent = connection->socket != NULL
                    ? socket_write(connection->socket, bytes_of_string(connection->output), error)
                    : error_fail(error, "not connected");
    g_string_truncate(connection->output, 0);
    return sent || close_with_error(connection, error);
}

bool redis_send_ahead(RedisConnection *connection, GError **error)
{
    return connection->output->len < BYTES_PER_SEND || send_queued(connection, error);
}

static bool receive(RedisConnection *connection, void **reply, GError **error)
{
    while (redisReaderGetReply(connection->reader, reply) == REDIS_OK) {
        if (*reply != NULL)
            return true;
        char buffer[16384];
        size_t got = socket_read(connection->socket, buffer, sizeof buffer, error);
        if (got == 0)
            return false;
        redisReaderFeed(connection->reader, buffer, got);
    }
    return error_fail(error, "it does not answer as Redis does: %s", connection->reader->errstr);
}

redisReply *redis_read(RedisConnection *connection, GError **error)
{
    void *reply = NULL;
    if (send_queued(connection, error) && !receive(connection, &reply, error))
        close_with_error(connection, error);
    return reply;
}

redisReply *redis_call(RedisConnection *connection, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    queue_formatted(connection, format, arguments);
    va_end(arguments);
    g_autoptr(redisReply) reply = redis_read(connection, error);
    if (reply == NULL || reply->type != REDIS_REPLY_ERROR)
        return g_steal_pointer(&reply);
    error_fail(error, "Redis %s: %s", connection->endpoint.label, reply->str);
    if (redis_classify(reply->str) == REDIS_FAULT_NOT_MASTER)
        redis_disconnect(connection);
    return NULL;
}

const char *redis_reply_find(const redisReply *reply, const char *name)
{
    for (size_t i = 0; reply != NULL && i + 1 < reply->elements; i += 2)
        if (g_strcmp0(reply->element[i]->str, name) == 0)
            return reply->element[i + 1]->str;
    return NULL;
}

/* ---- Logging in: who we are, and who the server is ---- */

static bool refuse(RedisConnection *connection, const char *found, const char *advice,
                   GError **error)
{
    error_fail(error, "%s%s", found, advice);
    return close_with_error(connection, error);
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

/* Does nothing if it is connected to `endpoint` already. */
static bool log_in(RedisConnection *connection, const Endpoint *endpoint, const char *user,
                   const char *password, GError **error)
{
    if (connection->socket != NULL && endpoint_same(&connection->endpoint, endpoint))
        return true;
    const RedisConfig *config = connection->config;
    redis_disconnect(connection);
    endpoint_assign(&connection->endpoint, endpoint->host, endpoint->port);
    connection->socket = socket_open(&connection->endpoint, &config->tls, connection->timeout,
                                     connection->stop, error);
    if (connection->socket == NULL)
        return close_with_error(connection, error);
    connection->sessions++;
    connection->reader = redisReaderCreate();

    if (user != NULL)
        redis_queue(connection, "AUTH %s %s", user, password != NULL ? password : "");
    else if (password != NULL)
        redis_queue(connection, "AUTH %s", password);
    else
        return true;
    return expect_ok(connection, " (check the user and the password)", error);
}

bool redis_connect_any_role(RedisConnection *connection, const Endpoint *endpoint, GError **error)
{
    const RedisConfig *config = connection->config;
    if (config->mode == REDIS_SENTINEL)
        return log_in(connection, endpoint, config->sentinel_user, config->sentinel_password,
                      error);
    return log_in(connection, endpoint, config->user, config->password, error);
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

/* Tools that only copy the stream listen on no port, and nobody reads from them. */
static void note_replica(RedisReplication *replication, const char *host, const char *port,
                         int64_t acknowledged)
{
    if (host == NULL || port == NULL || g_str_equal(port, "0") ||
        (replication->slowest[0] != '\0' && replication->acknowledged <= acknowledged))
        return;
    replication->acknowledged = acknowledged;
    g_snprintf(replication->slowest, sizeof replication->slowest, "%s:%s", host, port);
}

/* ["master", offset, [[host, port, offset], ...]], which leaves out replicas that are syncing. */
static RedisReplication read_role(const redisReply *role)
{
    RedisReplication replication = {0};
    if (role == NULL || role->elements < 3)
        return replication;
    replication.offset = role->element[1]->integer;
    for (size_t i = 0; i < role->element[2]->elements; i++) {
        const redisReply *replica = role->element[2]->element[i];
        if (replica->elements == 3 && replica->element[2]->str != NULL)
            note_replica(&replication, replica->element[0]->str, replica->element[1]->str,
                         g_ascii_strtoll(replica->element[2]->str, NULL, 10));
    }
    return replication;
}

/* A writable replica would accept deletes that readers of the master never see. */
static bool check_role(RedisConnection *connection, GError **error)
{
    g_autoptr(redisReply) reply = NULL;
    if (!ask_optional(connection, "ROLE", &reply, error))
        return false;
    const char *role = reply != NULL && reply->elements > 0 ? reply->element[0]->str : NULL;
    connection->identity.replication = read_role(reply);
    /* No ACL can deny HELLO. */
    if (reply == NULL) {
        if (!ask_optional(connection, "HELLO 2", &reply, error))
            return false;
        role = redis_reply_find(reply, "role");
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

/* "slave0:ip=10.0.0.2,port=6379,state=online,offset=14,lag=0". Until a replica is online, it
 * answers readers from what it had before. */
static RedisReplication read_info(const redisReply *info)
{
    RedisReplication replication = {
        g_ascii_strtoll(find_in_info(info, "\nmaster_repl_offset:"), NULL, 10), .slowest = ""};
    for (const char *at = find_in_info(info, "\nslave"); at != NULL;
         at = strstr(at + 1, "\nslave")) {
        char host[48], port[8], state[24], offset[24];
        const char *fields = strchr(at, ':');
        if (fields != NULL && sscanf(fields, ":ip=%47[^,],port=%7[^,],state=%23[^,],offset=%23[^,]",
                                     host, port, state, offset) == 4)
            note_replica(&replication, host, port,
                         g_str_equal(state, "online") ? g_ascii_strtoll(offset, NULL, 10) : -1);
    }
    return replication;
}

char *redis_describe_identity(const RedisConnection *connection)
{
    unsigned db = connection->config->db;
    return g_strdup_printf(db != 0 ? "%s/%s/%u" : "%s/%s", connection->identity.run_id,
                           connection->identity.replication_id, db);
}

bool redis_identify(RedisConnection *connection, GError **error)
{
    g_autoptr(redisReply) server = NULL;
    g_autoptr(redisReply) replication = NULL;
    if (!check_role(connection, error) || !ask_optional(connection, "INFO server", &server, error))
        return false;
    if (server != NULL && !ask_optional(connection, "INFO replication", &replication, error))
        return false;
    if (!redis_is_cluster(connection) && find_in_info(server, "_mode:cluster") != NULL)
        return refuse(connection, "it is a node of a cluster", "; list it in redis.cluster", error);
    copy_id(find_in_info(server, "\nrun_id:"), connection->identity.run_id);
    copy_id(find_in_info(replication, "\nmaster_replid:"), connection->identity.replication_id);
    const char *former = find_in_info(replication, "\nmaster_replid2:");
    connection->identity.was_promoted =
        former == NULL || g_ascii_isxdigit(former[strspn(former, "0")]);
    if (find_in_info(replication, "\nmaster_repl_offset:") != NULL)
        connection->identity.replication = read_info(replication);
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
    if (!log_in(connection, endpoint, config->user, config->password, error))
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

/* ---- Names that move ---- */

static bool differ_in(RedisConnection *a, RedisConnection *b, const char *key)
{
    g_autoptr(redisReply) first = redis_call(a, NULL, "GET %s", key);
    g_autoptr(redisReply) second = redis_call(b, NULL, "GET %s", key);
    return first != NULL && second != NULL && g_strcmp0(first->str, second->str) != 0;
}

bool redis_confirm_name(RedisConnection *connection, const char *witness, GError **error)
{
    g_autoptr(RedisConnection) fresh = redis_connection_brief(connection);
    if (!redis_connect(fresh, &connection->endpoint, error)) {
        g_prefix_error(error, "a new connection fails: ");
        return false;
    }
    const char *run_id = fresh->identity.run_id;
    if (g_str_equal(run_id, connection->identity.run_id) &&
        (run_id[0] != '\0' || witness == NULL || !differ_in(connection, fresh, witness)))
        return true;
    return refuse(connection, "its name leads to another server now", "", error);
}
