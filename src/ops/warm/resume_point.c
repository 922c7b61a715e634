/* The value is a digest of the mapping, the count of rows and the place, with spaces. */
#include "resume_point.h"

#include "cachetail/base/clock.h"

static char *name_key(const ResumePoint *point)
{
    g_autofree char *name =
        g_strdup_printf("warm/%s/%s", point->config->name, point->mapping->name);
    return topology_own_key(point->topology, 0, name);
}

static RedisConnection *connect_first(const ResumePoint *point, GError **error)
{
    return node_connections_get(point->connections, topology_node(point->topology, 0), error);
}

bool resume_point_read(const ResumePoint *point, char **place, uint64_t *rows, GError **error)
{
    g_autofree char *key = name_key(point), *expected = mapping_digest_values(point->mapping);
    RedisConnection *connection = connect_first(point, error);
    g_autoptr(redisReply) reply = connection ? redis_call(connection, error, "GET %s", key) : NULL;
    if (reply == NULL)
        return false;
    g_auto(GStrv) parts = g_strsplit(reply->str != NULL ? reply->str : "", " ", 3);
    if (g_strv_length(parts) == 3 && g_str_equal(parts[0], expected)) {
        *rows = g_ascii_strtoull(parts[1], NULL, 10);
        g_free(*place);
        *place = g_strdup(parts[2]);
    }
    return true;
}

bool resume_point_write(const ResumePoint *point, const char *place, uint64_t rows, GError **error)
{
    RedisConnection *connection = connect_first(point, error);
    if (connection == NULL)
        return false;
    g_autofree char *key = name_key(point), *own = mapping_digest_values(point->mapping);
    g_autofree char *value =
        g_strdup_printf("%s %" G_GUINT64_FORMAT " %s", own, rows, place ? place : "");
    /* Once the keys before it near their end, a run had better start again. */
    long long life = MAX(MIN(point->mapping->content->ttl / 2, DAY) / MILLISECOND, 1);
    g_autoptr(redisReply) reply =
        place != NULL ? redis_call(connection, error, "SET %s %s PX %lld", key, value, life)
                      : redis_call(connection, error, "UNLINK %s", key);
    return reply != NULL;
}
