/* The limit of a sweep: scans once for PREFIX and digits, unlinks each page while the next is being
 * found, and prints the seconds that took. It looks for no guards, and has no second pass. */
#include "cachetail/base/clock.h"

#include <hiredis/hiredis.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Returns whether there was any key to unlink. */
static bool queue_unlink(redisContext *redis, const redisReply *names, size_t prefix_length)
{
    g_autofree const char **words = g_new(const char *, names->elements + 1);
    int count = 0;
    words[count++] = "UNLINK";
    for (size_t i = 0; i < names->elements; i++) {
        const char *rest = names->element[i]->str + prefix_length;
        if (rest[strspn(rest, "0123456789")] == '\0')
            words[count++] = names->element[i]->str;
    }
    return count > 1 && redisAppendCommandArgv(redis, count, words, NULL) == REDIS_OK;
}

static redisReply *take_reply(redisContext *redis, int type)
{
    void *reply = NULL;
    if (redisGetReply(redis, &reply) == REDIS_OK && ((redisReply *)reply)->type == type)
        return reply;
    fprintf(stderr, "%s\n", redis->err != 0 ? redis->errstr : "Redis refused a command");
    exit(1);
}

static void sweep(redisContext *redis, const char *prefix)
{
    const char *scan = "SCAN %s MATCH %s* COUNT 1000";
    redisAppendCommand(redis, scan, "0", prefix);
    for (bool more = true, is_owed = false; more || is_owed;) {
        redisReply *page = more ? take_reply(redis, REDIS_REPLY_ARRAY) : NULL;
        if (is_owed)
            freeReplyObject(take_reply(redis, REDIS_REPLY_INTEGER));
        more = more && strcmp(page->element[0]->str, "0") != 0;
        if (more)
            redisAppendCommand(redis, scan, page->element[0]->str, prefix);
        is_owed = page != NULL && queue_unlink(redis, page->element[1], strlen(prefix));
        freeReplyObject(page);
    }
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: scan HOST PORT PREFIX\n", stderr);
        return 2;
    }
    redisContext *redis = redisConnect(argv[1], (int)g_ascii_strtoll(argv[2], NULL, 10));
    int64_t start = clock_now();
    sweep(redis, argv[3]);
    printf("%f\n", (double)(clock_now() - start) / SECOND);
    redisFree(redis);
    return 0;
}
