/* The limit that Redis sets: unlinks PREFIX1 to PREFIXcount and their guards twice, as the two
 * passes do, and prints the seconds that took. The commands are spelled before the clock starts. */
#include "cachetail/base/clock.h"
#include "cachetail/redis/guard.h"

#include <hiredis/hiredis.h>
#include <stdio.h>

#define KEYS_PER_COMMAND 250
#define COMMANDS_IN_FLIGHT 16
#define PASSES 2

static char *spell_command(const char *prefix, size_t first, size_t count)
{
    GString *command = g_string_new(NULL);
    g_autoptr(GString) key = g_string_new(NULL), guard = g_string_new(NULL);
    g_string_printf(command, "*%zu\r\n$6\r\nUNLINK\r\n", 1 + 2 * count);
    for (size_t id = first; id < first + count; id++) {
        g_string_printf(key, "%s%zu", prefix, id);
        guard_name(bytes_of_string(key), guard);
        g_string_append_printf(command, "$%zu\r\n%s\r\n$%zu\r\n%s\r\n", key->len, key->str,
                               guard->len, guard->str);
    }
    return g_string_free(command, false);
}

static bool send_command(redisContext *redis, const char *command)
{
    redisAppendFormattedCommand(redis, command, strlen(command));
    for (int done = 0; !done;)
        if (redisBufferWrite(redis, &done) != REDIS_OK)
            return false;
    return true;
}

static bool take_reply(redisContext *redis)
{
    void *reply = NULL;
    bool ok = redisGetReply(redis, &reply) == REDIS_OK &&
              ((redisReply *)reply)->type == REDIS_REPLY_INTEGER;
    freeReplyObject(reply);
    return ok;
}

static bool send_all(redisContext *redis, const GPtrArray *commands)
{
    size_t total = (size_t)PASSES * commands->len;
    for (size_t i = 0; i < total + COMMANDS_IN_FLIGHT; i++) {
        if (i < total && !send_command(redis, commands->pdata[i % commands->len]))
            return false;
        if (i >= COMMANDS_IN_FLIGHT && !take_reply(redis))
            return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 5) {
        fputs("usage: unlink HOST PORT PREFIX COUNT\n", stderr);
        return 2;
    }
    size_t count = g_ascii_strtoull(argv[4], NULL, 10);
    g_autoptr(GPtrArray) commands = g_ptr_array_new_with_free_func(g_free);
    for (size_t done = 0; done < count; done += KEYS_PER_COMMAND)
        g_ptr_array_add(commands,
                        spell_command(argv[3], done + 1, MIN(KEYS_PER_COMMAND, count - done)));

    redisContext *redis = redisConnect(argv[1], (int)g_ascii_strtoll(argv[2], NULL, 10));
    int64_t start = clock_now();
    bool ok = redis->err == 0 && send_all(redis, commands);
    if (ok)
        printf("%f\n", (double)(clock_now() - start) / SECOND);
    else
        fprintf(stderr, "%s\n", redis->err != 0 ? redis->errstr : "Redis refused an UNLINK");
    redisFree(redis);
    return ok ? 0 : 1;
}
