/* The limit for keys that must be found: one client that finds them for a range of rows, unlinks
 * them with their guards, and does nothing else. Redis works on one batch while the next is found.
 * Prints the seconds that took. With `look-back` it first begins a snapshot, says so, and waits for
 * the end of its input, so that it reads the rows as they were before a change. */
#include "cachetail/base/error.h"
#include "cachetail/mysql/pipeline.h"
#include "cachetail/mysql/server.h"
#include "cachetail/redis/connection.h"
#include "cachetail/redis/guard.h"

#include <stdio.h>

#define BATCH 500
#define KEYS_PER_COMMAND 250
#define PAGES 3

static const char usage[] =
    "usage: bare_find CONFIG select|look-back NAME FIRST COUNT 'SELECT … IN' ROWS\n"
    "       bare_find CONFIG members NAME FIRST COUNT SET_PREFIX\n"
    "       bare_find CONFIG known NAME FIRST COUNT\n";

typedef struct {
    const char *name; /* keys start with it and a colon */
    Sql *sql;
    RedisConnection *reader;
    RedisConnection *deleter;
    GString *keys[KEYS_PER_COMMAND];
    size_t count;
    size_t unanswered;
    GString *text;
} Client;

static void end_command(Client *client)
{
    if (client->count == 0)
        return;
    g_autoptr(GString) guard = g_string_new(NULL);
    redis_queue_command(client->deleter, 1 + 2 * client->count);
    redis_queue_word(client->deleter, bytes_of_text("UNLINK"));
    for (size_t i = 0; i < client->count; i++) {
        guard_name(bytes_of_string(client->keys[i]), guard);
        redis_queue_word(client->deleter, bytes_of_string(client->keys[i]));
        redis_queue_word(client->deleter, bytes_of_string(guard));
    }
    client->count = 0;
    client->unanswered++;
}

/* An empty key, for the caller to spell. */
static GString *next_key(Client *client)
{
    if (client->count == KEYS_PER_COMMAND)
        end_command(client);
    return g_string_truncate(client->keys[client->count++], 0);
}

static void take_row(const SqlRow *row, void *data)
{
    Client *client = data;
    GString *key = g_string_append_c(g_string_append(next_key(client), client->name), ':');
    bytes_append(key, row->cells[0]);
}

static bool select_keys(Client *client, const char *select, long first, long end, GError **error)
{
    g_string_assign(client->text, select);
    for (long id = first; id < end; id++) {
        char number[24];
        g_snprintf(number, sizeof number, "%c%ld", id == first ? '(' : ',', id);
        g_string_append(client->text, number);
    }
    g_string_append_c(client->text, ')');
    return sql_pipeline(client->sql, bytes_of_string(client->text), NEVER, take_row, client, error);
}

static bool read_sets(Client *client, const char *prefix, long first, long end, GError **error)
{
    for (long id = first; id < end; id++) {
        char set[128];
        g_snprintf(set, sizeof set, "%s%ld", prefix, id);
        redis_queue_command(client->reader, 3);
        redis_queue_word(client->reader, bytes_of_text("SSCAN"));
        redis_queue_word(client->reader, bytes_of_text(set));
        redis_queue_word(client->reader, bytes_of_text("0"));
    }
    for (long id = first; id < end; id++) {
        g_autoptr(redisReply) page = redis_read(client->reader, error);
        if (page == NULL || page->type == REDIS_REPLY_ERROR)
            return page != NULL && error_fail(error, "%s", page->str);
        for (size_t i = 0; i < page->element[1]->elements; i++)
            g_string_append(next_key(client), page->element[1]->element[i]->str);
    }
    return true;
}

/* An index asks once more about each key that it hears of. */
static void spell_pages(Client *client, long first, long end)
{
    for (long id = first; id < end; id++) {
        for (int page = 0; page < PAGES; page++) {
            char key[128];
            g_snprintf(key, sizeof key, "%s:%ld:%d", client->name, id, page);
            g_string_append(next_key(client), key);
            redis_queue_command(client->deleter, 2);
            redis_queue_word(client->deleter, bytes_of_text("EXISTS"));
            redis_queue_word(client->deleter, bytes_of_text(key));
            client->unanswered++;
        }
    }
}

static bool asks_mysql(const char *job)
{
    return g_str_equal(job, "select") || g_str_equal(job, "look-back");
}

static bool await_change(Sql *sql, GError **error)
{
    if (!sql_execute(sql, error, "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"))
        return false;
    puts("waiting");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return true;
}

static bool drain(Client *client, char **words, GError **error)
{
    bool selects = asks_mysql(words[0]);
    long first = strtol(words[2], NULL, 10), end = first + strtol(words[3], NULL, 10);
    long batch = selects ? CLAMP(strtol(words[5], NULL, 10), 1, BATCH) : BATCH;
    for (; first < end; first += batch) {
        long next = MIN(first + batch, end);
        if (g_str_equal(words[0], "known"))
            spell_pages(client, first, next);
        else if (!(selects ? select_keys : read_sets)(client, words[4], first, next, error))
            return false;
        if (!redis_send_ahead(client->deleter, error))
            return false;
    }
    for (end_command(client); client->unanswered > 0; client->unanswered--) {
        g_autoptr(redisReply) reply = redis_read(client->deleter, error);
        if (reply == NULL || reply->type == REDIS_REPLY_ERROR)
            return reply != NULL && error_fail(error, "%s", reply->str);
    }
    return true;
}

static bool run(const Config *config, char **words, GError **error)
{
    g_autoptr(Server) server = server_connect_source(&config->mysql, error);
    g_autoptr(RedisConnection) reader = redis_connection_new(&config->redis);
    g_autoptr(RedisConnection) deleter = redis_connection_new(&config->redis);
    const Endpoint *node = &config->redis.nodes.items[0];
    if (server == NULL || !redis_connect(reader, node, error) ||
        !redis_connect(deleter, node, error) ||
        (g_str_equal(words[0], "look-back") && !await_change(server->sql, error)))
        return false;
    g_autoptr(GString) text = g_string_new(NULL);
    Client client = {words[1], server->sql, reader, deleter, .text = text};
    for (size_t i = 0; i < KEYS_PER_COMMAND; i++)
        client.keys[i] = g_string_new(NULL);
    int64_t start = clock_now();
    bool done = drain(&client, words, error);
    printf("%f\n", (double)(clock_now() - start) / SECOND);
    for (size_t i = 0; i < KEYS_PER_COMMAND; i++)
        g_string_free(client.keys[i], TRUE);
    return done;
}

int main(int argc, char **argv)
{
    const char *job = argc > 2 ? argv[2] : "";
    if (argc < 6 ||
        !(argc == 8 ? asks_mysql(job) : g_str_equal(job, argc == 7 ? "members" : "known"))) {
        fputs(usage, stderr);
        return 2;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = config_load(argv[1], &error);
    if (config != NULL && run(config, argv + 2, &error))
        return 0;
    fprintf(stderr, "bare_find: %s\n", error->message);
    return 1;
}
