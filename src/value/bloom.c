#include "bloom_private.h"
#include "cachetail/base/error.h"
#include "cachetail/redis/guard.h"

#define HASH_BYTES 8

static const char script[] =
#include "bloom.lua.h"
    ;

/* Whatever decides which keys the tail sends. The 1 is the version of the bitmap's format. */
static char *digest_layout(const Mapping *mapping)
{
    g_autoptr(GString) text = g_string_new("1\n");
    g_string_append(text, mapping->table->text);
    for (size_t i = 0; i < mapping->key_count; i++)
        g_string_append_printf(text, "\nkey %s", template_text(mapping->keys[i]));
    for (char **glob = mapping->spare; glob != NULL && *glob != NULL; glob++)
        g_string_append_printf(text, "\nspare %s", *glob);
    for (size_t i = 0; i < mapping->input_count; i++) {
        bool is_number = false;
        const char *value = NULL;
        for (size_t n = 0; mapping->inputs[i].in_when &&
                           (value = mapping_when_value(mapping, i, n, &is_number)) != NULL;
             n++)
            g_string_append_printf(text, "\nwhen %s %s", mapping->inputs[i].name, value);
    }
    return g_compute_checksum_for_string(G_CHECKSUM_MD5, text->str, -1);
}

Bloom *bloom_new(const Config *config, const Mapping *mapping)
{
    Bloom *bloom = g_new(Bloom, 1);
    *bloom = (Bloom){.key = bloom_key(config, mapping),
                     .guard = g_string_new(NULL),
                     .checksum = g_checksum_new(G_CHECKSUM_MD5),
                     .hashes = g_string_new(NULL)};
    guard_name(bytes_of_text(bloom->key), bloom->guard);
    bloom->beacon = g_strdup_printf(OWN_KEY_PREFIX "/fed/{%s}", bloom->key);
    g_autofree char *layout = digest_layout(mapping);
    g_strlcpy(bloom->layout, layout, sizeof bloom->layout);
    return bloom;
}

void bloom_free(Bloom *bloom)
{
    if (bloom == NULL)
        return;
    g_free(bloom->key);
    g_free(bloom->beacon);
    g_string_free(bloom->guard, TRUE);
    g_string_free(bloom->hashes, TRUE);
    g_checksum_free(bloom->checksum);
    g_free(bloom);
}

RedisConnection *bloom_connect(const Bloom *bloom, NodeConnections *pool, const Topology *topology,
                               GError **error)
{
    int node = topology_route(topology, bytes_of_text(bloom->key));
    if (node >= 0)
        return node_connections_get(pool, topology_node(topology, node), error);
    error_fail(error, "no Redis node serves %s", bloom->key);
    return NULL;
}

size_t bloom_note(Bloom *bloom, Bytes key)
{
    uint8_t digest[16];
    g_checksum_reset(bloom->checksum);
    g_checksum_update(bloom->checksum, key.data, (gssize)key.len);
    g_checksum_get_digest(bloom->checksum, digest, &(gsize){sizeof digest});
    bytes_append(bloom->hashes, bytes_of(digest, HASH_BYTES));
    return bloom->hashes->len / HASH_BYTES;
}

redisReply *bloom_run(Bloom *bloom, RedisConnection *connection, const char *verb,
                      const Bytes *arguments, GError **error)
{
    const char *words[] = {"EVAL", script, "2", bloom->key, bloom->guard->str, verb, bloom->layout};
    size_t count = 0;
    while (arguments[count].data != NULL)
        count++;
    redis_queue_command(connection, G_N_ELEMENTS(words) + count);
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        redis_queue_word(connection, bytes_of_text(words[i]));
    for (size_t i = 0; i < count; i++)
        redis_queue_word(connection, arguments[i]);
    g_string_truncate(bloom->hashes, 0);
    g_autoptr(redisReply) reply = redis_read(connection, error);
    if (reply == NULL || reply->type != REDIS_REPLY_ERROR)
        return g_steal_pointer(&reply);
    error_fail(error, "Redis refused the Bloom filter %s: %s", bloom->key, reply->str);
    if (redis_classify(reply->str) == REDIS_FAULT_NOT_MASTER)
        redis_disconnect(connection);
    return NULL;
}

bool bloom_test(Bloom *bloom, RedisConnection *connection, bool *absent, GError **error)
{
    size_t count = bloom->hashes->len / HASH_BYTES;
    g_autoptr(redisReply) reply =
        bloom_run(bloom, connection, "test", (Bytes[]){bytes_of_string(bloom->hashes), {0}}, error);
    for (size_t i = 0; i < count; i++)
        absent[i] = reply != NULL && reply->len == count && reply->str[i] == '0';
    return reply != NULL;
}

bool bloom_add(Bloom *bloom, RedisConnection *connection, GError **error)
{
    g_autoptr(redisReply) reply =
        bloom_run(bloom, connection, "add", (Bytes[]){bytes_of_string(bloom->hashes), {0}}, error);
    return reply != NULL;
}
