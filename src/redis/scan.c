#include "cachetail/redis/scan.h"

#include "cachetail/base/error.h"

#define PAGE_SIZE 1000

ScanPage *redis_scan_page(RedisConnection *connection, RedisScan *scan, char **refusal,
                          GError **error)
{
    Bytes glob = scan->pattern.data != NULL ? scan->pattern : bytes_of_text("*");
    unsigned long long cursor = scan->cursor;
    if (scan->hash.data != NULL)
        redis_queue(connection, "HSCAN %b %llu MATCH %b COUNT %d", scan->hash.data, scan->hash.len,
                    cursor, glob.data, glob.len, PAGE_SIZE);
    else
        redis_queue(connection, "SCAN %llu MATCH %b COUNT %d", cursor, glob.data, glob.len,
                    PAGE_SIZE);
    g_autoptr(redisReply) reply = redis_read(connection, error);
    if (reply == NULL)
        return NULL;
    bool is_error = reply->type == REDIS_REPLY_ERROR;
    if (is_error && refusal != NULL)
        *refusal = g_strdup(reply->str);
    if (reply->elements != 2 || reply->element[0]->str == NULL) {
        error_fail(error, "Redis %s: %s", redis_endpoint(connection)->label,
                   is_error ? reply->str : "a scan got no cursor");
        return NULL;
    }
    scan->cursor = g_ascii_strtoull(reply->element[0]->str, NULL, 10);
    const redisReply *list = reply->element[1];
    size_t stride = scan->hash.data != NULL ? 2 : 1; /* each field is followed by its value */
    size_t count = list->elements / stride;
    g_autofree Bytes *names = g_new(Bytes, count);
    for (size_t i = 0; i < count; i++)
        names[i] = bytes_of(list->element[i * stride]->str, list->element[i * stride]->len);
    return scan_page_new(names, count);
}
