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
    uint64_t sharding_known_in; /* that session */
    bool keeps_keys_apart;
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

/* A service may hash in its own way, but keys with one hash tag share a slot in any. */
bool redis_may_join(const RedisConnection *connection, Bytes key, Bytes other)
{
    return !connection->keeps_keys_apart ||
           bytes_equal(slot_hashed_part(key, "{}"), slot_hashed_part(other, "{}"));
}

bool redis_keep_keys_apart(RedisConnection *connection)
{
    bool is_news = !connection->keeps_keys_apart;
    connection->keeps_keys_apart = true;
    return is_news;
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
    /* Whoever has a seed's or a sentinel's certificate says where the nodes are anyway. */
    const Endpoints *aliases = redis_goes_by_name(config) ? NULL : &config->nodes;
    connection->socket = socket_open(&connection->endpoint, &config->tls, aliases,
                                     connection->timeout, connection->stop, error);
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

static bool is_error(const redisReply *reply)
{
    return reply->type == REDIS_REPLY_ERROR;
}

static bool is_passing_error(const redisReply *reply)
{
    return is_error(reply) && !redis_refusal_lasts(bytes_of(reply->str, reply->len));
}

/* Sends a command that an ACL may deny, or a managed service lack. Then *reply is that refusal. */
static bool ask_optional(RedisConnection *connection, const char *command, redisReply **reply,
                         GError **error)
{
    redis_queue(connection, command);
    const redisReply *answer = *reply = redis_read(connection, error);
    if (answer == NULL || !is_passing_error(answer))
        return answer != NULL;
    bool needs_password = g_str_has_prefix(answer->str, "NOAUTH ");
    return refuse(connection, answer->str,
                  needs_password ? " (set redis.password or password_file)" : "", error);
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
    replication.offset = role->element[1]->integer;
    for (size_t i = 0; i < role->element[2]->elements; i++) {
        const redisReply *replica = role->element[2]->element[i];
        if (replica->elements == 3 && replica->element[2]->str != NULL)
            note_replica(&replication, replica->element[0]->str, replica->element[1]->str,
                         g_ascii_strtoll(replica->element[2]->str, NULL, 10));
    }
    return replication;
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
    if (id[strspn(id, "0")] == '\0') /* a placeholder */
        id[0] = '\0';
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

/* What a server says of itself. Each may be a refusal, and the last two NULL. */
typedef struct {
    redisReply *role;
    redisReply *server;
    redisReply *replication;
    redisReply *hello;
} SelfAccount;

static void self_account_clear(SelfAccount *account)
{
    redisReply *replies[] = {account->role, account->server, account->replication, account->hello};
    for (size_t i = 0; i < G_N_ELEMENTS(replies); i++)
        if (replies[i] != NULL)
            freeReplyObject(replies[i]);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SelfAccount, self_account_clear)

/* The result may go on after a line's end. */
static const char *find_role(const SelfAccount *account)
{
    const redisReply *role = account->role;
    if (role->elements > 0 && role->element[0]->str != NULL)
        return role->element[0]->str;
    const char *word = find_in_info(account->replication, "\nrole:");
    return word != NULL ? word : redis_reply_find(account->hello, "role");
}

static bool ask_about_self(RedisConnection *connection, SelfAccount *account, GError **error)
{
    return ask_optional(connection, "ROLE", &account->role, error) &&
           ask_optional(connection, "INFO server", &account->server, error) &&
           (is_error(account->server) ||
            ask_optional(connection, "INFO replication", &account->replication, error)) &&
           /* No ACL can deny HELLO. */
           (find_role(account) != NULL ||
            ask_optional(connection, "HELLO 2", &account->hello, error));
}

/* A writable replica would accept deletes that readers of the master never see. KeyDB's active
 * replica passes them on. */
static bool check_role(RedisConnection *connection, const char *role, GError **error)
{
    connection->identity.is_active_replica =
        role != NULL && g_str_has_prefix(role, "active-replica");
    connection->identity.shows_role = role != NULL;
    if (role == NULL || g_str_has_prefix(role, "master") || connection->identity.is_active_replica)
        return true;
    if (g_str_has_prefix(role, "sentinel"))
        return refuse(connection, "it is a sentinel", "; list it in redis.sentinels", error);
    return refuse(connection, "it is a replica", ", and keys must be deleted on the master", error);
}

/* Behind one endpoint, a script takes keys of one slot though other commands may take any. */
static bool ask_if_sharded(RedisConnection *connection, GError **error)
{
    redis_queue(connection, "EVAL return 2 " KEYS_OF_TWO_SLOTS);
    g_autoptr(redisReply) reply = redis_read(connection, error);
    if (reply == NULL)
        return false;
    connection->identity.is_sharded = is_error(reply) && redis_wants_one_slot(reply->str);
    if (!is_passing_error(reply))
        connection->sharding_known_in = connection->sessions;
    return true;
}

static const char *explain_hidden(const RedisIdentity *identity, const SelfAccount *account)
{
    if (identity->is_sharded)
        return "it is one endpoint over several shards";
    if (!is_error(account->server))
        return "INFO shows no run_id";
    return g_str_has_prefix(account->server->str, "NOPERM ") ? "INFO is refused: NOPERM"
                                                             : "INFO is refused";
}

/* An endpoint's own run_id stays the same when a shard behind it fails over. */
static void read_ids(RedisIdentity *identity, const SelfAccount *account)
{
    copy_id(identity->is_sharded ? NULL : find_in_info(account->server, "\nrun_id:"),
            identity->run_id);
    copy_id(find_in_info(account->replication, "\nmaster_replid:"), identity->replication_id);
    identity->why_hidden = identity->run_id[0] == '\0' ? explain_hidden(identity, account) : NULL;
    const char *former = find_in_info(account->replication, "\nmaster_replid2:");
    identity->was_promoted = former == NULL || g_ascii_isxdigit(former[strspn(former, "0")]);
}

static void read_replicas(RedisIdentity *identity, const SelfAccount *account)
{
    const redisReply *role = account->role;
    bool is_in_info = find_in_info(account->replication, "\nmaster_repl_offset:") != NULL;
    bool is_in_role = role->elements >= 3 && role->element[2]->type == REDIS_REPLY_ARRAY;
    identity->shows_replicas = is_in_info || is_in_role;
    identity->replication = is_in_info   ? read_info(account->replication)
                            : is_in_role ? read_role(role)
                                         : (RedisReplication){0};
}

bool redis_identify(RedisConnection *connection, GError **error)
{
    g_auto(SelfAccount) account = {0};
    if (!ask_about_self(connection, &account, error) ||
        !check_role(connection, find_role(&account), error))
        return false;
    bool is_cluster = redis_is_cluster(connection);
    if (!is_cluster && find_in_info(account.server, "_mode:cluster") != NULL)
        return refuse(connection, "it is a node of a cluster", "; list it in redis.cluster", error);
    /* What answers ROLE is one server. */
    if (is_cluster || !is_error(account.role))
        connection->identity.is_sharded = false;
    else if (connection->sharding_known_in != connection->sessions &&
             !ask_if_sharded(connection, error))
        return false;
    read_ids(&connection->identity, &account);
    read_replicas(&connection->identity, &account);
    return true;
}

const RedisIdentity *redis_identity(const RedisConnection *connection)
{
    return &connection->identity;
}

bool redis_may_hide_shards(const RedisConnection *connection, size_t nodes)
{
    return connection->identity.is_sharded ||
           (redis_is_cluster(connection) && nodes == 1 && connection->identity.run_id[0] == '\0');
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
