/* The limit for warm, audit and refresh: one client that sends the same batched SELECTs and Redis
 * commands and does nothing else. Prints the seconds that took. */
#include "cachetail/base/error.h"
#include "cachetail/mysql/pipeline.h"
#include "cachetail/mysql/server.h"
#include "cachetail/redis/connection.h"

#include <stdio.h>

#define BATCH 500
#define KEYS_PER_CALL 125

static const char lease_script[] =
#include "lease.lua.h"
    ;

static const char fill_script[] =
#include "fill.lua.h"
    ;

typedef struct {
    const char *table; /* its keys are its name, a colon and the id */
    Sql *sql;
    RedisConnection *redis;
    GString *text;
    GString *values[BATCH];
    size_t loaded;
    long ids[BATCH];
    size_t count;
} Client;

static void take_id(const SqlRow *row, void *data)
{
    Client *client = data;
    client->ids[client->count++] = strtol((const char *)row->cells[0].data, NULL, 10);
}

static void take_value(const SqlRow *row, void *data)
{
    Client *client = data;
    GString *value = g_string_truncate(client->values[client->loaded++], 0);
    for (size_t i = 0; i < row->count; i++) {
        const char *quote = row->columns[i].kind == SQL_TEXT ? "\"" : "";
        bytes_append(g_string_append(value, i == 0 ? "{\"" : ",\""), row->columns[i].name);
        bytes_append(g_string_append(g_string_append(value, "\":"), quote), row->cells[i]);
        g_string_append(value, quote);
    }
    g_string_append_c(value, '}');
}

static bool load(Client *client, GError **error)
{
    g_string_printf(client->text, "SELECT * FROM app.%s WHERE id IN (", client->table);
    for (size_t i = 0; i < client->count; i++) {
        char id[24];
        g_snprintf(id, sizeof id, "%ld%c", client->ids[i], i + 1 < client->count ? ',' : ')');
        g_string_append(client->text, id);
    }
    client->loaded = 0;
    return sql_pipeline(client->sql, bytes_of_string(client->text), NEVER, take_value, client,
                        error);
}

static void queue_text(Client *client, const char *text)
{
    redis_queue_word(client->redis, bytes_of_text(text));
}

static void queue_key(Client *client, size_t i, bool guard)
{
    char key[128];
    g_snprintf(key, sizeof key, guard ? "cachetail:{%s:%ld}" : "%s:%ld", client->table,
               client->ids[i]);
    queue_text(client, key);
}

static bool read_replies(Client *client, size_t count, GError **error)
{
    for (size_t i = 0; i < count; i++) {
        g_autoptr(redisReply) reply = redis_read(client->redis, error);
        if (reply == NULL || reply->type == REDIS_REPLY_ERROR)
            return reply != NULL && error_fail(error, "%s", reply->str);
    }
    return true;
}

static bool call(Client *client, const char *script, const char *mode, GError **error)
{
    bool is_fill = script == fill_script;
    size_t calls = 0;
    for (size_t start = 0; start < client->count; start += KEYS_PER_CALL, calls++) {
        size_t count = MIN(KEYS_PER_CALL, client->count - start);
        redis_queue_command(client->redis, is_fill ? 5 + 5 * count : 6 + 2 * count);
        queue_text(client, "EVAL");
        queue_text(client, script);
        redis_queue_number(client->redis, 2 * count);
        for (size_t i = 0; i < 2 * count; i++)
            queue_key(client, start + i / 2, i % 2);
        queue_text(client, "0123456789abcdef01234567");
        if (!is_fill)
            queue_text(client, "10000");
        queue_text(client, mode);
        for (size_t i = start; is_fill && i < start + count; i++) {
            queue_text(client, "set");
            queue_text(client, "3600000");
            redis_queue_word(client->redis, bytes_of_string(client->values[i]));
        }
    }
    return read_replies(client, calls, error);
}

static bool warm(Client *client, GError **error)
{
    for (long last = 0;; last = client->ids[client->count - 1]) {
        client->count = 0;
        g_string_printf(client->text, "SELECT id FROM app.%s WHERE id > %ld ORDER BY id LIMIT %d",
                        client->table, last, BATCH);
        if (!sql_pipeline(client->sql, bytes_of_string(client->text), NEVER, take_id, client,
                          error))
            return false;
        if (client->count == 0)
            return true;
        if (!call(client, lease_script, "free", error) || !load(client, error) ||
            !call(client, fill_script, "any", error))
            return false;
    }
}

static bool refresh(Client *client, long first, long rows, GError **error)
{
    for (long id = first; id < first + rows;) {
        for (client->count = 0; client->count < BATCH && id < first + rows;)
            client->ids[client->count++] = id++;
        if (!call(client, lease_script, "cached", error) || !load(client, error) ||
            !call(client, fill_script, "cached", error))
            return false;
    }
    return true;
}

static bool read_cached(Client *client, GError **error)
{
    if (!load(client, error))
        return false;
    size_t commands = 2 * client->count;
    for (size_t i = 0; i < commands; i++) {
        redis_queue_command(client->redis, 2);
        queue_text(client, i % 2 == 0 ? "GET" : "PTTL");
        queue_key(client, i / 2, false);
    }
    client->count = 0;
    return read_replies(client, commands, error);
}

static bool audit(Client *client, GError **error)
{
    char cursor[24] = "0";
    do {
        g_autoptr(redisReply) page = redis_call(
            client->redis, error, "SCAN %s MATCH %s:* COUNT 1000", cursor, client->table);
        if (page == NULL)
            return false;
        g_strlcpy(cursor, page->element[0]->str, sizeof cursor);
        for (size_t i = 0; i < page->element[1]->elements; i++) {
            const char *id = page->element[1]->element[i]->str + strlen(client->table) + 1;
            client->ids[client->count++] = strtol(id, NULL, 10);
            if (client->count == BATCH && !read_cached(client, error))
                return false;
        }
    } while (strcmp(cursor, "0") != 0);
    return client->count == 0 || read_cached(client, error);
}

static bool run(const Config *config, char **words, GError **error)
{
    g_autoptr(Server) server = server_connect_source(&config->mysql, error);
    g_autoptr(RedisConnection) redis = redis_connection_new(&config->redis);
    if (server == NULL || !redis_connect(redis, &config->redis.nodes.items[0], error))
        return false;
    g_autoptr(GString) text = g_string_new(NULL);
    Client client = {.table = words[1], .sql = server->sql, .redis = redis, .text = text};
    for (size_t i = 0; i < BATCH; i++)
        client.values[i] = g_string_new(NULL);
    int64_t start = clock_now();
    bool done = g_str_equal(words[0], "warm")    ? warm(&client, error)
                : g_str_equal(words[0], "audit") ? audit(&client, error)
                                                 : refresh(&client, strtol(words[2], NULL, 10),
                                                           strtol(words[3], NULL, 10), error);
    printf("%f\n", (double)(clock_now() - start) / SECOND);
    for (size_t i = 0; i < BATCH; i++)
        g_string_free(client.values[i], TRUE);
    return done;
}

int main(int argc, char **argv)
{
    if (argc != 6) {
        fputs("usage: bare_fill CONFIG warm|audit|refresh TABLE FIRST ROWS\n", stderr);
        return 2;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = config_load(argv[1], &error);
    if (config != NULL && run(config, argv + 2, &error))
        return 0;
    fprintf(stderr, "bare_fill: %s\n", error->message);
    return 1;
}
