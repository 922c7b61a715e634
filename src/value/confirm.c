/* A key may differ only because its change is still on its way, and looking twice cannot tell: a
 * hot row differs each time. So a suspect is leased, and then compared. Any change that explains
 * the difference has its settle pass before `await` returns, and that ends the lease. */
#include "cachetail/base/backoff.h"
#include "cachetail/base/error.h"
#include "cachetail/redis/guard.h"
#include "inspector.h"
#include "script.h"

/* Suspects that could not be leased within this time go in another round. */
#define MARKING_TIME (10 * SECOND)

typedef struct {
    Inspector *inspector;
    Leaser leaser;
    GQueue waiting; /* these three are of GBytes, which the suspects own */
    GQueue busy;
    GQueue held;
    GBytes *batch[LOAD_BATCH];
    bool is_ours[LOAD_BATCH];
    ScriptKey calls[LOAD_BATCH];
} Round;

static void take_batch(Round *round, GQueue *queue)
{
    KeyBatch *keys = &round->inspector->keys;
    key_batch_reset(keys);
    while (queue->length > 0 && keys->count < loader_batch(round->inspector->config)) {
        GBytes *key = g_queue_pop_head(queue);
        round->batch[key_batch_add(keys, bytes_of_block(key))] = key;
    }
}

/* A key that can have no guard is judged by looking twice. */
static size_t list_calls(Round *round)
{
    const KeyBatch *keys = &round->inspector->keys;
    size_t count = 0;
    for (size_t i = 0; i < keys->count; i++) {
        round->is_ours[i] = true;
        if (guard_exists(key_batch_at(keys, i)))
            round->calls[count++] = (ScriptKey){.key = key_batch_at(keys, i), .index = i};
    }
    return count;
}

static void take_results(Round *round, size_t count)
{
    for (size_t i = 0; i < count; i++)
        round->is_ours[round->calls[i].index] = round->calls[i].result == SCRIPT_DONE;
}

static bool mark(Round *round, GError **error)
{
    Inspector *inspector = round->inspector;
    int64_t life = MARKING_TIME + inspector->setup->patience + 2 * MARKING_TIME;
    take_batch(round, &round->waiting);
    size_t count = list_calls(round);
    if (!script_lease(&round->leaser, LEASE_FREE, life, round->calls, count, error) ||
        !inspector_compare(inspector, round->leaser.only, error))
        return false;
    take_results(round, count);
    for (size_t i = 0; i < inspector->keys.count; i++)
        if (inspector->findings[i].kind == FINDING_DIFFERENT)
            g_queue_push_tail(round->is_ours[i] ? &round->held : &round->busy, round->batch[i]);
    size_t cleared = 0;
    for (size_t i = 0; i < count; i++)
        if (inspector->findings[round->calls[i].index].kind != FINDING_DIFFERENT)
            round->calls[cleared++] = round->calls[i];
    return script_release(&round->leaser, round->calls, cleared, error);
}

static bool convict(Round *round, uint64_t *stale, GError **error)
{
    Inspector *inspector = round->inspector;
    const AuditSetup *setup = inspector->setup;
    take_batch(round, &round->held);
    size_t count = list_calls(round);
    if (!script_release(&round->leaser, round->calls, count, error) ||
        !inspector_compare(inspector, round->leaser.only, error))
        return false;
    take_results(round, count);
    for (size_t i = 0; i < inspector->keys.count; i++) {
        const Finding *finding = &inspector->findings[i];
        if (!round->is_ours[i] || finding->kind != FINDING_DIFFERENT)
            continue;
        ++*stale;
        if (!setup->found(setup->data, key_batch_at(&inspector->keys, i), &finding->difference,
                          error))
            return false;
    }
    return true;
}

static bool run_round(Round *round, uint64_t *stale, GError **error)
{
    const AuditSetup *setup = round->inspector->setup;
    script_new_token(&round->leaser);
    for (int64_t end = clock_now() + MARKING_TIME; round->waiting.length > 0 && clock_now() < end;)
        if (!mark(round, error))
            return false;
    if (round->held.length > 0 && !setup->await(setup->data, error))
        return false;
    while (round->held.length > 0)
        if (!convict(round, stale, error))
            return false;
    return true;
}

static bool run_rounds(Round *round, uint64_t *stale, GError **error)
{
    int64_t waited = 0;
    for (Backoff backoff = {0};;) {
        while (round->waiting.length > 0)
            if (!run_round(round, stale, error))
                return false;
        if (round->busy.length == 0)
            return true;
        if (waited > round->inspector->setup->patience + 3 * MARKING_TIME)
            return error_fail(error, "%u keys differ, and stay leased by someone else",
                              round->busy.length);
        int64_t wait = backoff_next(&backoff);
        waited += wait;
        if (!inspector_pause(round->inspector, wait, error))
            return false;
        round->waiting = round->busy;
        g_queue_init(&round->busy);
    }
}

bool inspector_confirm(Inspector *inspector, const RedisNode *node, GHashTable *suspects,
                       uint64_t *stale, GError **error)
{
    g_autofree Round *round = g_new0(Round, 1);
    round->inspector = inspector;
    round->leaser =
        (Leaser){.config = &inspector->config->redis, .pool = inspector->pool, .only = node};
    GHashTableIter keys;
    g_hash_table_iter_init(&keys, suspects);
    for (void *key; g_hash_table_iter_next(&keys, &key, NULL);)
        g_queue_push_tail(&round->waiting, key);
    bool done = run_rounds(round, stale, error);
    while (round->held.length > 0) {
        take_batch(round, &round->held);
        if (!script_release(&round->leaser, round->calls, list_calls(round), NULL))
            g_queue_clear(&round->held);
    }
    g_queue_clear(&round->waiting);
    g_queue_clear(&round->busy);
    return done;
}
