#include "inspector.h"

#include "cachetail/base/error.h"

#define NO_TTL (-1)

Inspector *inspector_new(const Config *config, const Mapping *mapping, const AuditSetup *setup)
{
    Inspector *inspector = g_new0(Inspector, 1);
    inspector->config = config;
    inspector->mapping = mapping;
    inspector->setup = setup;
    inspector->loader = loader_new(config, NULL);
    inspector->pool = node_connections_new(&config->redis);
    for (size_t i = 0; i < LOAD_BATCH; i++)
        inspector->findings[i].difference.field = g_string_new(NULL);
    return inspector;
}

void inspector_free(Inspector *inspector)
{
    loader_free(inspector->loader);
    node_connections_free(inspector->pool);
    key_batch_clear(&inspector->keys);
    for (size_t i = 0; i < LOAD_BATCH; i++)
        g_string_free(inspector->findings[i].difference.field, TRUE);
    g_free(inspector);
}

bool inspector_pause(Inspector *inspector, int64_t duration, GError **error)
{
    return inspector->setup->pause(inspector->setup->data, duration) ||
           error_fail(error, "the audit was stopped");
}

static void queue_read(RedisConnection *connection, const char *command, Bytes key)
{
    redis_queue_command(connection, 2);
    redis_queue_word(connection, bytes_of_text(command));
    redis_queue_word(connection, key);
}

static bool is_read(const Load *load)
{
    return load->state != LOAD_FOREIGN && load->state != LOAD_DEFERRED;
}

static bool judge(const Content *content, const Load *load, const redisReply *cached,
                  Finding *finding, GError **error)
{
    if (cached->type == REDIS_REPLY_ERROR && !g_str_has_prefix(cached->str, "WRONGTYPE ")) {
        RedisFault fault = redis_classify(cached->str);
        return fault == REDIS_FAULT_ASK || fault == REDIS_FAULT_MOVED ||
               error_fail(error, "Redis: %s", cached->str);
    }
    if (cached->type == REDIS_REPLY_NIL ||
        (cached->type == REDIS_REPLY_ARRAY && cached->elements == 0))
        return true;
    if (load->state == LOAD_UNFIT)
        finding->kind = FINDING_UNFIT;
    else if (compare_value(content, load, cached, &finding->difference))
        finding->kind = FINDING_SAME;
    else
        finding->kind = FINDING_DIFFERENT;
    return true;
}

static bool read_cached(Inspector *inspector, RedisConnection *connection, size_t count,
                        GError **error)
{
    const Content *content = inspector->mapping->content;
    const Load *end = inspector->loads + count;
    for (const Load *load = inspector->loads; load < end; load++) {
        if (is_read(load)) {
            queue_read(connection, content->format == FORMAT_HASH ? "HGETALL" : "GET", load->key);
            queue_read(connection, "PTTL", load->key);
        }
    }
    for (const Load *load = inspector->loads; load < end; load++) {
        if (!is_read(load))
            continue;
        Finding *finding = &inspector->findings[key_batch_find(&inspector->keys, load->key)];
        g_autoptr(redisReply) cached = redis_read(connection, error);
        g_autoptr(redisReply) ttl = cached != NULL ? redis_read(connection, error) : NULL;
        if (ttl == NULL || !judge(content, load, cached, finding, error)) {
            redis_disconnect(connection);
            return false;
        }
        finding->lacks_ttl = ttl->type == REDIS_REPLY_INTEGER && ttl->integer == NO_TTL;
    }
    return true;
}

bool inspector_compare(Inspector *inspector, const RedisNode *node, GError **error)
{
    size_t count = inspector->keys.count;
    for (size_t i = 0; i < count; i++) {
        inspector->loads[i].key = key_batch_at(&inspector->keys, i);
        inspector->findings[i].kind = FINDING_NONE;
    }
    for (int64_t wait = loader_reserve(inspector->config, count); count > 0; wait = 0) {
        if (!inspector_pause(inspector, wait, error) ||
            !loader_load(inspector->loader, inspector->mapping, inspector->loads, count, error))
            return false;
        RedisConnection *connection = node_connections_get(inspector->pool, node, error);
        if (connection == NULL || !read_cached(inspector, connection, count, error))
            return false;
        size_t left = 0;
        for (size_t i = 0; i < count; i++)
            if (inspector->loads[i].state == LOAD_DEFERRED)
                inspector->loads[left++] = inspector->loads[i];
        count = left;
    }
    return true;
}
