#include "comparer.h"

#include "cachetail/base/backoff.h"
#include "cachetail/base/error.h"
#include "cachetail/redis/guard.h"
#include "cachetail/value/lease.h"

#define NO_TTL (-1)

Comparer *comparer_new(const Config *config, const Mapping *mapping, const AuditSetup *setup)
{
    Comparer *comparer = g_new0(Comparer, 1);
    comparer->config = config;
    comparer->mapping = mapping;
    comparer->setup = setup;
    comparer->loader = loader_new(config, NULL);
    comparer->connections = node_connections_new(&config->redis);
    for (size_t i = 0; i < LOAD_BATCH; i++)
        comparer->comparisons[i].difference.field = g_string_new(NULL);
    return comparer;
}

void comparer_free(Comparer *comparer)
{
    loader_free(comparer->loader);
    node_connections_free(comparer->connections);
    key_set_clear(&comparer->keys);
    for (size_t i = 0; i < LOAD_BATCH; i++)
        g_string_free(comparer->comparisons[i].difference.field, TRUE);
    g_free(comparer);
}

bool comparer_pause(Comparer *comparer, int64_t duration, GError **error)
{
    return comparer->setup->pause(comparer->setup->data, duration) ||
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

static bool compare_one(const Content *content, const Load *load, const redisReply *cached,
                        Comparison *comparison, GError **error)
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
        comparison->kind = COMPARISON_UNFIT;
    else if (compare_value(content, load, cached, &comparison->difference))
        comparison->kind = COMPARISON_SAME;
    else
        comparison->kind = COMPARISON_DIFFERENT;
    return true;
}

static bool read_cached(Comparer *comparer, RedisConnection *connection, size_t count,
                        GError **error)
{
    const Content *content = comparer->mapping->content;
    const Load *end = comparer->loads + count;
    for (const Load *load = comparer->loads; load < end; load++) {
        if (is_read(load)) {
            queue_read(connection, content->format == FORMAT_HASH ? "HGETALL" : "GET", load->key);
            queue_read(connection, "PTTL", load->key);
        }
    }
    for (const Load *load = comparer->loads; load < end; load++) {
        if (!is_read(load))
            continue;
        Comparison *comparison = &comparer->comparisons[key_set_find(&comparer->keys, load->key)];
        g_autoptr(redisReply) cached = redis_read(connection, error);
        g_autoptr(redisReply) ttl = cached != NULL ? redis_read(connection, error) : NULL;
        if (ttl == NULL || !compare_one(content, load, cached, comparison, error)) {
            redis_disconnect(connection);
            return false;
        }
        comparison->lacks_ttl = ttl->type == REDIS_REPLY_INTEGER && ttl->integer == NO_TTL;
    }
    return true;
}

bool comparer_compare(Comparer *comparer, const RedisNode *node, GError **error)
{
    size_t count = comparer->keys.count;
    for (size_t i = 0; i < count; i++) {
        comparer->loads[i].key = key_set_at(&comparer->keys, i);
        comparer->comparisons[i].kind = COMPARISON_NONE;
    }
    for (int64_t wait = loader_reserve(comparer->config, count); count > 0; wait = 0) {
        if (!comparer_pause(comparer, wait, error) ||
            !loader_load(comparer->loader, comparer->mapping, comparer->loads, count, error))
            return false;
        RedisConnection *connection = node_connections_get(comparer->connections, node, error);
        if (connection == NULL || !read_cached(comparer, connection, count, error))
            return false;
        size_t left = 0;
        for (size_t i = 0; i < count; i++)
            if (comparer->loads[i].state == LOAD_DEFERRED)
                comparer->loads[left++] = comparer->loads[i];
        count = left;
    }
    return true;
}

/* ---- Confirming ---- */

/* A key may differ only because its change is still on its way, and looking twice cannot tell: a
 * hot row differs each time. So a suspect is leased, and then compared. Any change that explains
 * the difference has its settle pass before `await` returns, and that ends the lease. */

/* Suspects that could not be leased within this time go in another round. */
#define LEASING_TIME (10 * SECOND)

typedef struct {
    Comparer *comparer;
    Leaser leaser;
    const KeySet *suspects;

    /* Of the suspects' numbers. */
    GQueue waiting; /* not leased yet */
    GQueue busy;    /* different, but someone else has the lease */
    GQueue held;    /* different, and we have the lease */

    /* The batch in hand. The first two go by a key's number in the comparer's keys. */
    void *batch[LOAD_BATCH]; /* as in the queues */
    bool is_ours[LOAD_BATCH];
    LeaseKey calls[LOAD_BATCH];
} Confirmation;

static void take_batch(Confirmation *confirmation, GQueue *queue)
{
    KeySet *keys = &confirmation->comparer->keys;
    key_set_reset(keys);
    while (queue->length > 0 && keys->count < loader_batch(confirmation->comparer->config)) {
        void *number = g_queue_pop_head(queue);
        Bytes key = key_set_at(confirmation->suspects, GPOINTER_TO_SIZE(number));
        confirmation->batch[key_set_add(keys, key)] = number;
    }
}

/* A key that can have no guard is judged by looking twice. */
static size_t list_calls(Confirmation *confirmation)
{
    const KeySet *keys = &confirmation->comparer->keys;
    size_t count = 0;
    for (size_t i = 0; i < keys->count; i++) {
        confirmation->is_ours[i] = true;
        if (guard_exists(key_set_at(keys, i)))
            confirmation->calls[count++] = (LeaseKey){.key = key_set_at(keys, i), .index = i};
    }
    return count;
}

static void take_results(Confirmation *confirmation, size_t count)
{
    for (size_t i = 0; i < count; i++)
        confirmation->is_ours[confirmation->calls[i].index] =
            confirmation->calls[i].result == LEASE_DONE;
}

static bool lease_suspects(Confirmation *confirmation, GError **error)
{
    Comparer *comparer = confirmation->comparer;
    /* It must last while the others are leased, the service catches up, and all are compared. */
    int64_t life = LEASING_TIME + comparer->setup->patience + 2 * LEASING_TIME;
    take_batch(confirmation, &confirmation->waiting);
    size_t count = list_calls(confirmation);
    if (!lease_take(&confirmation->leaser, LEASE_FREE, life, confirmation->calls, count, error) ||
        !comparer_compare(comparer, confirmation->leaser.only, error))
        return false;
    take_results(confirmation, count);
    for (size_t i = 0; i < comparer->keys.count; i++)
        if (comparer->comparisons[i].kind == COMPARISON_DIFFERENT)
            g_queue_push_tail(confirmation->is_ours[i] ? &confirmation->held : &confirmation->busy,
                              confirmation->batch[i]);
    size_t cleared = 0;
    for (size_t i = 0; i < count; i++)
        if (comparer->comparisons[confirmation->calls[i].index].kind != COMPARISON_DIFFERENT)
            confirmation->calls[cleared++] = confirmation->calls[i];
    return lease_release(&confirmation->leaser, confirmation->calls, cleared, error);
}

static bool report_stale(Confirmation *confirmation, uint64_t *stale, GError **error)
{
    Comparer *comparer = confirmation->comparer;
    const AuditSetup *setup = comparer->setup;
    take_batch(confirmation, &confirmation->held);
    size_t count = list_calls(confirmation);
    if (!lease_release(&confirmation->leaser, confirmation->calls, count, error) ||
        !comparer_compare(comparer, confirmation->leaser.only, error))
        return false;
    take_results(confirmation, count);
    for (size_t i = 0; i < comparer->keys.count; i++) {
        const Comparison *comparison = &comparer->comparisons[i];
        if (!confirmation->is_ours[i] || comparison->kind != COMPARISON_DIFFERENT)
            continue;
        ++*stale;
        if (!setup->found(setup->data, key_set_at(&comparer->keys, i), &comparison->difference,
                          error))
            return false;
    }
    return true;
}

static bool run_round(Confirmation *confirmation, uint64_t *stale, GError **error)
{
    const AuditSetup *setup = confirmation->comparer->setup;
    lease_new_token(&confirmation->leaser);
    for (int64_t end = clock_now() + LEASING_TIME;
         confirmation->waiting.length > 0 && clock_now() < end;)
        if (!lease_suspects(confirmation, error))
            return false;
    if (confirmation->held.length > 0 && !setup->await(setup->data, error))
        return false;
    while (confirmation->held.length > 0)
        if (!report_stale(confirmation, stale, error))
            return false;
    return true;
}

static bool run_rounds(Confirmation *confirmation, uint64_t *stale, GError **error)
{
    int64_t waited = 0;
    for (Backoff backoff = {0};;) {
        while (confirmation->waiting.length > 0)
            if (!run_round(confirmation, stale, error))
                return false;
        if (confirmation->busy.length == 0)
            return true;
        if (waited > confirmation->comparer->setup->patience + 3 * LEASING_TIME)
            return error_fail(error, "%u keys differ, and stay leased by someone else",
                              confirmation->busy.length);
        int64_t wait = backoff_next(&backoff);
        waited += wait;
        if (!comparer_pause(confirmation->comparer, wait, error))
            return false;
        confirmation->waiting = confirmation->busy;
        g_queue_init(&confirmation->busy);
    }
}

bool comparer_confirm(Comparer *comparer, const RedisNode *node, const KeySet *suspects,
                      uint64_t *stale, GError **error)
{
    g_autofree Confirmation *confirmation = g_new0(Confirmation, 1);
    confirmation->comparer = comparer;
    confirmation->leaser = (Leaser){
        .config = &comparer->config->redis, .connections = comparer->connections, .only = node};
    confirmation->suspects = suspects;
    for (size_t i = 0; i < suspects->count; i++)
        g_queue_push_tail(&confirmation->waiting, GSIZE_TO_POINTER(i));
    bool done = run_rounds(confirmation, stale, error);
    /* After a failure, others need not wait for the leases to run out. */
    while (confirmation->held.length > 0) {
        take_batch(confirmation, &confirmation->held);
        if (!lease_release(&confirmation->leaser, confirmation->calls, list_calls(confirmation),
                           NULL))
            g_queue_clear(&confirmation->held);
    }
    g_queue_clear(&confirmation->waiting);
    g_queue_clear(&confirmation->busy);
    return done;
}
