#include "cachetail/redis/scan.h"

#include "cachetail/base/error.h"
#include "cachetail/redis/cluster.h"

#define PAGE_SIZE 1000

static void queue_scan(RedisConnection *connection, const RedisScan *scan)
{
    static const char *const commands[] = {
        [SCAN_OF_HASH] = "HSCAN", [SCAN_OF_SET] = "SSCAN", [SCAN_OF_SORTED_SET] = "ZSCAN"};
    bool has_key = scan->of.data != NULL, has_pattern = scan->pattern.data != NULL;
    redis_queue_command(connection, 4 + (has_key ? 1 : 0) + (has_pattern ? 2 : 0));
    redis_queue_word(connection, bytes_of_text(has_key ? commands[scan->kind] : "SCAN"));
    if (has_key)
        redis_queue_word(connection, scan->of);
    redis_queue_number(connection, scan->cursor);
    if (has_pattern) {
        redis_queue_word(connection, bytes_of_text("MATCH"));
        redis_queue_word(connection, scan->pattern);
    }
    redis_queue_word(connection, bytes_of_text("COUNT"));
    redis_queue_number(connection, scan->page_size != 0 ? scan->page_size : PAGE_SIZE);
}

static ScanPage *read_page(RedisConnection *connection, RedisScan *scan, char **refusal,
                           GError **error)
{
    g_autoptr(redisReply) reply = redis_read(connection, error);
    if (reply == NULL)
        return NULL;
    bool is_error = reply->type == REDIS_REPLY_ERROR;
    if (is_error)
        *refusal = g_strdup(reply->str);
    guint64 cursor = 0; /* one that was misread would end the scan early */
    if (reply->elements != 2 || reply->element[0]->str == NULL ||
        !g_ascii_string_to_unsigned(reply->element[0]->str, 10, 0, G_MAXUINT64, &cursor, NULL)) {
        error_fail(error, "Redis %s: %s", redis_endpoint(connection)->label,
                   is_error ? reply->str : "a scan got no cursor that is a number of 64 bits");
        return NULL;
    }
    scan->cursor = cursor;
    const redisReply *list = reply->element[1];
    /* A field is followed by its value, and a member of a sorted set by its score. */
    size_t stride = scan->of.data != NULL && scan->kind != SCAN_OF_SET ? 2 : 1;
    size_t count = list->elements / stride;
    g_autofree Bytes *names = g_new(Bytes, count);
    for (size_t i = 0; i < count; i++)
        names[i] = bytes_of(list->element[i * stride]->str, list->element[i * stride]->len);
    return scan_page_new(names, count);
}

/* Whether to ask again, for a sorted set. If so, the refusal is gone. */
static bool may_be_sorted(RedisScan *scan, char **refusal)
{
    if (scan->kind != SCAN_OF_SET || *refusal == NULL || !g_str_has_prefix(*refusal, "WRONGTYPE "))
        return false;
    scan->kind = SCAN_OF_SORTED_SET;
    g_clear_pointer(refusal, g_free);
    return true;
}

static ScanPage *scan_page(RedisConnection *connection, bool asks, RedisScan *scan, char **refusal,
                           GError **error)
{
    g_autoptr(redisReply) asked = asks ? redis_call(connection, error, "ASKING") : NULL;
    if (asks && asked == NULL)
        return NULL;
    g_autofree char *reply = NULL;
    queue_scan(connection, scan);
    ScanPage *page = read_page(connection, scan, &reply, error);
    if (may_be_sorted(scan, &reply)) {
        g_clear_error(error);
        return scan_page(connection, asks, scan, refusal, error);
    }
    if (refusal != NULL)
        *refusal = g_steal_pointer(&reply);
    return page;
}

ScanPage *redis_scan_page(RedisConnection *connection, RedisScan *scan, char **refusal,
                          GError **error)
{
    return scan_page(connection, false, scan, refusal, error);
}

ScanPage *redis_scan_page_asking(RedisConnection *importer, RedisScan *scan, char **refusal,
                                 GError **error)
{
    return scan_page(importer, true, scan, refusal, error);
}

/* ---- Several sets ---- */

static bool is_unanswered(const SetPage *set)
{
    return set->page == NULL && set->refusal == NULL;
}

/* For those that have no answer yet. False if the connection has broken. */
static bool exchange(RedisConnection *connection, SetPage *sets, size_t count, GError **error)
{
    for (SetPage *set = sets; set < sets + count; set++)
        if (is_unanswered(set))
            queue_scan(connection, &set->scan);
    for (SetPage *set = sets; set < sets + count; set++) {
        if (!is_unanswered(set))
            continue;
        g_autoptr(GError) failure = NULL;
        set->page = read_page(connection, &set->scan, &set->refusal, &failure);
        if (is_unanswered(set) ||
            (set->refusal != NULL && redis_classify(set->refusal) == REDIS_FAULT_NOT_MASTER)) {
            redis_disconnect(connection);
            return error_fail(error, "%s", failure->message);
        }
        may_be_sorted(&set->scan, &set->refusal);
    }
    return true;
}

/* ASK means that the set is not on this node, and so it can only be where the slot is going. */
static bool follow_redirect(RedisConnection *connection, RedisConnection *importer, SetPage *set,
                            GError **error)
{
    g_autofree char *redirect = g_steal_pointer(&set->refusal);
    if (!cluster_follow(connection, redirect, importer, error))
        return false;
    set->importer_session = redis_session(importer);
    g_autoptr(GError) failure = NULL;
    set->page = redis_scan_page_asking(importer, &set->scan, &set->refusal, &failure);
    return !is_unanswered(set) || error_fail(error, "%s", failure->message);
}

bool redis_scan_sets(RedisConnection *connection, RedisConnection *importer, SetPage *sets,
                     size_t count, GError **error)
{
    /* The second round is for those that turn out to be sorted. */
    for (int round = 0; round < 2; round++)
        if (!exchange(connection, sets, count, error))
            return false;
    for (SetPage *set = sets; set < sets + count; set++)
        if (set->refusal != NULL && redis_classify(set->refusal) == REDIS_FAULT_ASK &&
            !follow_redirect(connection, importer, set, error))
            return false;
    for (SetPage *set = sets; set < sets + count; set++)
        if (set->refusal != NULL && redis_classify(set->refusal) != REDIS_FAULT_REFUSED)
            return error_fail(error, "Redis %s: %s", redis_endpoint(connection)->label,
                              set->refusal);
    return true;
}
