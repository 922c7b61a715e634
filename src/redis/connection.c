#include "cachetail/base/error.h"
#include "cachetail/net/resp.h"
#include "endpoint.h"
#include "wire.h"

RedisConnection *redis_connection_new(const RedisConfig *config)
{
    RedisConnection *connection = g_new(RedisConnection, 1);
    *connection =
        (RedisConnection){.config = config, .stop = waker_new(), .output = g_string_new(NULL)};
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

bool wire_fail(RedisConnection *connection, GError **error)
{
    redis_disconnect(connection);
    if (connection->endpoint.label != NULL)
        g_prefix_error(error, "Redis %s: ", connection->endpoint.label);
    return false;
}

bool wire_open(RedisConnection *connection, const Endpoint *endpoint, GError **error)
{
    const RedisConfig *config = connection->config;
    redis_disconnect(connection);
    endpoint_assign(&connection->endpoint, endpoint->host, endpoint->port);
    connection->socket =
        socket_open(&connection->endpoint, &config->tls, config->timeout, connection->stop, error);
    if (connection->socket == NULL)
        return wire_fail(connection, error);
    connection->sessions++;
    connection->reader = redisReaderCreate();
    return true;
}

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

bool wire_send(RedisConnection *connection, GError **error)
{
    bool sent = connection->socket != NULL
                    ? socket_write(connection->socket, bytes_of_string(connection->output), error)
                    : error_fail(error, "not connected");
    g_string_truncate(connection->output, 0);
    return sent || wire_fail(connection, error);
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
    if (wire_send(connection, error) && !receive(connection, &reply, error))
        wire_fail(connection, error);
    return reply;
}

bool wire_read_count(RedisConnection *connection, uint64_t *sum, redisReply **other, GError **error)
{
    g_autoptr(redisReply) reply = redis_read(connection, error);
    *other = NULL;
    if (reply == NULL)
        return false;
    if (reply->type == REDIS_REPLY_INTEGER)
        *sum += reply->integer;
    else
        *other = g_steal_pointer(&reply);
    return true;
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

const char *wire_find_value(const redisReply *reply, const char *name)
{
    for (size_t i = 0; reply != NULL && i + 1 < reply->elements; i += 2)
        if (g_strcmp0(reply->element[i]->str, name) == 0)
            return reply->element[i + 1]->str;
    return NULL;
}
