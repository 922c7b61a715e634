#include "cachetail/value/proof_key.h"

#include "cachetail/base/error.h"

#include <inttypes.h>

char *proof_key_name(const Config *config, const Topology *topology, size_t node)
{
    /* Under another ring, the node has other keys. */
    g_autofree char *ring = topology_describe_ring(&config->redis);
    g_autofree char *digest = topology_digest_ring(ring);
    g_autofree char *name =
        g_strconcat("fresh/", config->name, *digest != '\0' ? "/" : "", digest, NULL);
    return topology_own_key(topology, node, name);
}

static const uint8_t *find_line(Bytes value, size_t from, const char *fingerprint)
{
    return memmem(value.data + from, value.len - from, fingerprint, FINGERPRINT_LENGTH);
}

bool proof_key_find(ProofKey *key, const Mapping *mapping, int64_t *age)
{
    *age = NEVER;
    if (key->value.len == 0)
        return false;
    /* Mappings are mostly asked for in the order in which they were written. */
    const uint8_t *line = find_line(key->value, key->next, mapping_fingerprint(mapping));
    if (line == NULL)
        line = find_line(key->value, 0, mapping_fingerprint(mapping));
    if (line == NULL)
        return false;
    key->next = line + FINGERPRINT_LENGTH - key->value.data;
    char text[16] = "", *end = NULL;
    memcpy(text, key->value.data + key->next, MIN(key->value.len - key->next, sizeof text - 1));
    int64_t written = g_ascii_strtoll(text, &end, 10);
    if (end > text && *end == '\n' && written >= 0 && key->ttl >= 0)
        *age = written * MILLISECOND + PROOF_KEY_LIFE -
               MIN(key->ttl, PROOF_KEY_LIFE / MILLISECOND) * MILLISECOND;
    return true;
}

void proof_key_append(GString *value, const Mapping *mapping, int64_t age)
{
    g_string_append(value, mapping_fingerprint(mapping));
    if (age < PROOF_KEY_LIFE)
        g_string_append_printf(value, " %" PRId64 "\n", age / MILLISECOND + 1);
    else
        g_string_append(value, " -\n");
}

redisReply *proof_key_read(RedisConnection *connection, const char *name, ProofKey *key,
                           GError **error)
{
    /* In this order, a write between the two makes the proof look older, and never newer. */
    redis_queue(connection, "PTTL %s", name);
    redis_queue(connection, "GET %s", name);
    g_autoptr(redisReply) ttl = redis_read(connection, error);
    g_autoptr(redisReply) value = ttl != NULL ? redis_read(connection, error) : NULL;
    if (value == NULL)
        return NULL;
    if (value->type == REDIS_REPLY_ERROR) {
        error_fail(error, "Redis %s: %s", redis_endpoint(connection)->label, value->str);
        return NULL;
    }
    *key = (ProofKey){bytes_of(value->str, value->len),
                      .ttl = ttl->type == REDIS_REPLY_INTEGER ? ttl->integer : -1};
    return g_steal_pointer(&value);
}
