#include "cachetail/value/lease.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/redis/guard.h"
#include "cachetail/value/loader.h"

/* Redis serves nobody else during a call. */
#define KEYS_PER_CALL 125

static const char lease_text[] =
#include "lease.lua.h"
    ;

static const char fill_text[] =
#include "fill.lua.h"
    ;

typedef struct {
    const char *text;
    const char *arguments[4]; /* those that come before each key's own */
    size_t argument_count;
} Script;

void lease_new_token(Leaser *leaser)
{
    g_snprintf(leaser->token, sizeof leaser->token, "%08x%08x%08x", g_random_int(), g_random_int(),
               g_random_int());
}

static int compare_places(const void *a, const void *b)
{
    const LeaseKey *left = a, *right = b;
    return left->node != right->node ? left->node - right->node
                                     : (int)left->slot - (int)right->slot;
}

/* How many of the leading keys can go in one call: on a cluster, they must share a slot. */
static size_t count_for_one_call(const RedisConnection *connection, const LeaseKey *keys,
                                 size_t count)
{
    size_t taken = 1;
    while (taken < MIN(count, KEYS_PER_CALL) && keys[taken].slot == keys[0].slot &&
           redis_may_join(connection, keys[0].key, keys[taken].key))
        taken++;
    return taken;
}

static size_t count_fields(Bytes value)
{
    size_t count = 0;
    for (Bytes name, text; load_next_field(&value, &name, &text);)
        count += text.data != NULL;
    return count;
}

static const struct {
    const char *name;
    size_t words; /* without a hash's fields */
} verbs[] = {
    [WRITE_KEEP] = {"keep", 1},       [WRITE_DEL] = {"del", 1}, [WRITE_ABSENT] = {"absent", 2},
    [WRITE_WRITTEN] = {"written", 2}, [WRITE_SET] = {"set", 3}, [WRITE_HSET] = {"hset", 3}};

static void queue_write(RedisConnection *connection, LeaseWrite write)
{
    redis_queue_word(connection, bytes_of_text(verbs[write.verb].name));
    if (verbs[write.verb].words > 1)
        redis_queue_number(connection, write.ttl);
    if (write.verb == WRITE_SET)
        redis_queue_word(connection, write.value);
    if (write.verb != WRITE_HSET)
        return;
    redis_queue_number(connection, count_fields(write.value));
    for (Bytes name, text; load_next_field(&write.value, &name, &text);) {
        if (text.data != NULL) {
            redis_queue_word(connection, name);
            redis_queue_word(connection, text);
        }
    }
}

/* With no digest, the call carries the script's text. */
static void queue_call(const Script *script, RedisConnection *connection, const LeaseKey *keys,
                       size_t count, const char *digest, GString *scratch)
{
    size_t words = 3 + 2 * count + script->argument_count;
    size_t writes = script->text == fill_text ? count : 0;
    for (const LeaseKey *key = keys; key < keys + writes; key++)
        words += verbs[key->write.verb].words +
                 (key->write.verb == WRITE_HSET ? 2 * count_fields(key->write.value) : 0);
    redis_queue_command(connection, words);
    redis_queue_word(connection, bytes_of_text(digest == NULL ? "EVAL" : "EVALSHA"));
    redis_queue_word(connection, bytes_of_text(digest == NULL ? script->text : digest));
    redis_queue_number(connection, 2 * count);
    for (size_t i = 0; i < count; i++) {
        guard_name(keys[i].key, scratch);
        redis_queue_word(connection, keys[i].key);
        redis_queue_word(connection, bytes_of_string(scratch));
    }
    for (size_t i = 0; i < script->argument_count; i++)
        redis_queue_word(connection, bytes_of_text(script->arguments[i]));
    for (size_t i = 0; i < writes; i++)
        queue_write(connection, keys[i].write);
}

/* The calls to one node. */
typedef struct {
    const Script *script;
    RedisConnection *connection;
    LeaseKey *keys; /* those that are still to be sent */
    size_t count;
    bool are_apart; /* since some call was refused for its slots */
    bool repeats_text;
    char *refusal; /* the first that stands */
} ScriptCalls;

/* The first call carries the text, so no server is ever found to lack it, unless it has shards. */
static void queue_calls(const ScriptCalls *calls)
{
    g_autoptr(GString) scratch = g_string_new(NULL);
    g_autofree char *digest = NULL;
    for (size_t at = 0, size = 0; at < calls->count; at += size) {
        size = count_for_one_call(calls->connection, calls->keys + at, calls->count - at);
        if (at > 0 && digest == NULL && !calls->repeats_text)
            digest = g_compute_checksum_for_string(G_CHECKSUM_SHA1, calls->script->text, -1);
        queue_call(calls->script, calls->connection, calls->keys + at, size, digest, scratch);
    }
}

static void swap_keys(LeaseKey *a, LeaseKey *b)
{
    LeaseKey former = *a;
    *a = *b;
    *b = former;
}

/* Leaves in `calls` the keys that a sharded endpoint will take if they are sent in another way. */
static bool read_calls(ScriptCalls *calls, GError **error)
{
    LeaseKey *keys = calls->keys;
    size_t again = 0;
    bool wants_one_slot = false, wants_text = false;
    for (size_t at = 0, size = 0; at < calls->count; at += size) {
        size = count_for_one_call(calls->connection, keys + at, calls->count - at);
        g_autoptr(redisReply) reply = redis_read(calls->connection, error);
        if (reply == NULL)
            return false;
        const char *refusal = reply->str != NULL ? reply->str : "a script gave no list";
        bool spans_slots = !calls->are_apart && size > 1 && redis_wants_one_slot(refusal);
        bool lacks_text = !calls->repeats_text && g_str_has_prefix(refusal, "NOSCRIPT ");
        wants_one_slot |= spans_slots;
        wants_text |= lacks_text;
        if (reply->type == REDIS_REPLY_ARRAY && reply->elements == size) {
            for (size_t i = 0; i < size; i++)
                keys[at + i].result = (LeaseResult)reply->element[i]->integer;
        } else if (spans_slots || lacks_text) {
            for (size_t i = 0; i < size; i++)
                swap_keys(&keys[again++], &keys[at + i]);
        } else if (calls->refusal == NULL) {
            calls->refusal = g_strdup(refusal);
        }
    }
    calls->count = again;
    /* A call that is refused for its slots leaves no text behind, so the others then lack it. */
    if (wants_one_slot) {
        redis_keep_keys_apart(calls->connection);
        calls->are_apart = true;
    } else {
        calls->repeats_text |= wants_text;
    }
    return true;
}

static bool run_on_node(const Script *script, NodeConnections *connections, const RedisNode *node,
                        LeaseKey *keys, size_t count, GError **error)
{
    ScriptCalls calls = {script, node_connections_get(connections, node, error), keys,
                         .count = count};
    bool is_connected = calls.connection != NULL;
    while (is_connected && calls.count > 0) {
        queue_calls(&calls);
        is_connected = read_calls(&calls, error);
    }
    g_autofree char *refusal = calls.refusal;
    if (!is_connected || refusal == NULL)
        return is_connected;
    if (redis_classify(refusal) == REDIS_FAULT_NOT_MASTER)
        redis_disconnect(calls.connection);
    return error_fail(error, "Redis %s: %s", node->endpoint.label, refusal);
}

static bool run(const Script *script, const Leaser *leaser, LeaseKey *keys, size_t count,
                GError **error)
{
    RedisMode mode = leaser->config->mode;
    for (size_t i = 0; i < count; i++) {
        keys[i].result = LEASE_FAILED;
        keys[i].node = leaser->only != NULL ? 0 : topology_route(leaser->topology, keys[i].key);
        keys[i].slot = mode == REDIS_CLUSTER ? slot_of(keys[i].key) : 0;
    }
    if (mode == REDIS_CLUSTER || mode == REDIS_RING)
        qsort(keys, count, sizeof *keys, compare_places);
    bool done = true;
    for (size_t start = 0, end = 0; start < count; start = end) {
        int node = keys[start].node;
        while (end < count && keys[end].node == node)
            end++;
        GError **cause = done ? error : NULL;
        if (node == TOPOLOGY_EVERY_NODE)
            done = error_config(cause, "redis.all does not say which server a key belongs on, so "
                                       "keys can only be deleted");
        else if (node == TOPOLOGY_NO_NODE)
            done = error_fail(cause, "no node of the Redis cluster serves the key's slot");
        else
            done &= run_on_node(script, leaser->connections,
                                leaser->only != NULL ? leaser->only
                                                     : topology_node(leaser->topology, node),
                                keys + start, end - start, cause);
    }
    return done;
}

bool lease_take(const Leaser *leaser, LeaseMode mode, int64_t life, LeaseKey *keys, size_t count,
                GError **error)
{
    static const char *const modes[] = {"free", "cached", "always", "read", "free"};
    char milliseconds[24], extra[24];
    g_snprintf(extra, sizeof extra, "%" G_GINT64_FORMAT, leaser->extra / MILLISECOND);
    g_snprintf(milliseconds, sizeof milliseconds, "%" G_GINT64_FORMAT, life / MILLISECOND);
    Script script = {lease_text, {leaser->token, milliseconds, modes[mode], extra}, 4};
    return run(&script, leaser, keys, count, error);
}

bool lease_fill(const Leaser *leaser, bool only_cached, LeaseKey *keys, size_t count,
                GError **error)
{
    Script script = {fill_text, {leaser->token, only_cached ? "cached" : "any"}, 2};
    return run(&script, leaser, keys, count, error);
}
