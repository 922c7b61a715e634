#include "sweep_walk.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/metrics.h"
#include "cachetail/redis/guard.h"

/* Under a millisecond of Redis's time. */
#define PAGE "1000"

bool sweep_walk_recover(SweepWalk *walk, const char *problem)
{
    const SweepHooks *hooks = &walk->job->hooks;
    return hooks->recover(hooks->data, problem) && redis_session(walk->source) != 0;
}

static bool proceed(SweepWalk *walk, size_t count)
{
    const SweepScan *job = walk->job;
    for (unsigned i = 0; i < job->targets->len; i++)
        if (!((SweepTarget *)job->targets->pdata[i])->dropped)
            return job->hooks.proceed(job->hooks.data, count);
    return false;
}

static bool in_scope(const SweepWalk *walk, Bytes key)
{
    return walk->slots == NULL || slot_set_has(walk->slots, slot_of(key));
}

/* Keeps the items that are still to do, or with `outcomes` false those not cancelled meanwhile. */
static void sift(SweepWalk *walk, bool outcomes)
{
    Invalidation *items = (Invalidation *)walk->items->data;
    unsigned kept = 0;
    for (unsigned i = 0; i < walk->items->len; i++) {
        SweepTarget *owner = walk->owners->pdata[i];
        if (outcomes ? items[i].outcome == OUTCOME_RETRY : owner == NULL || !owner->dropped) {
            items[kept] = items[i];
            walk->owners->pdata[kept++] = owner;
        }
    }
    g_array_set_size(walk->items, kept);
    g_ptr_array_set_size(walk->owners, (int)kept);
}

static void take_outcomes(SweepWalk *walk, uint64_t removed)
{
    const SweepHooks *hooks = &walk->job->hooks;
    const SweepTarget *metered = NULL;
    Series *swept = NULL;
    for (unsigned i = 0; i < walk->items->len; i++) {
        Invalidation *item = &g_array_index(walk->items, Invalidation, i);
        SweepTarget *owner = walk->owners->pdata[i];
        if (item->outcome == OUTCOME_MOVED) {
            slot_set_put(&walk->eluded, slot_of(item->key), true);
        } else if (item->outcome == OUTCOME_DONE && owner != NULL && removed > 0) {
            if (owner != metered)
                swept = metric_series(METRIC_SWEPT_KEYS, owner->sweep->mapping, NULL);
            metered = owner;
            series_add(swept, 1);
            owner->deleted++;
            removed--;
        } else if (item->outcome == OUTCOME_REFUSED && owner != NULL &&
                   !hooks->refused(hooks->data, owner->sweep->mapping, item)) {
            item->outcome = OUTCOME_RETRY;
        }
    }
}

static bool flush(SweepWalk *walk)
{
    Invalidator *invalidator = walk->job->invalidator;
    while (walk->items->len > 0) {
        if (!proceed(walk, walk->items->len))
            return false;
        sift(walk, false);
        uint64_t before = invalidator_removed(invalidator);
        invalidate(invalidator, (Invalidation *)walk->items->data, walk->items->len);
        take_outcomes(walk, invalidator_removed(invalidator) - before);
        sift(walk, true);
        if (walk->items->len > 0 &&
            !sweep_walk_recover(walk, g_array_index(walk->items, Invalidation, 0).message))
            return false;
    }
    return true;
}

static bool doom(SweepWalk *walk, SweepTarget *owner, Invalidation item)
{
    g_array_append_val(walk->items, item);
    g_ptr_array_add(walk->owners, owner);
    return walk->items->len < walk->job->batch || flush(walk);
}

typedef enum {
    LISTING_PAGE,
    LISTING_ENDED,
    LISTING_GIVEN_UP,
} ListingState;

/* A SCAN, or with `target` an HSCAN of `hash`. */
typedef struct {
    SweepTarget *target;
    Bytes hash;
    Bytes pattern;
    redisReply *page; /* [cursor, names] */
} Listing;

static void listing_clear(Listing *listing)
{
    g_clear_pointer(&listing->page, freeReplyObject);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Listing, listing_clear)

static Bytes text_of(const redisReply *reply)
{
    return bytes_of(reply->str != NULL ? reply->str : "", reply->len);
}

static redisReply *request_page(SweepWalk *walk, const Listing *listing, GError **error)
{
    RedisConnection *source = walk->source;
    bool asking = listing->target != NULL && source != walk->job->connection;
    if (asking)
        redis_queue(source, "ASKING");
    redis_queue_command(source, listing->target != NULL ? 7 : 6);
    redis_queue_word(source, bytes_of_text(listing->target != NULL ? "HSCAN" : "SCAN"));
    if (listing->target != NULL)
        redis_queue_word(source, listing->hash);
    redis_queue_word(source,
                     listing->page ? text_of(listing->page->element[0]) : bytes_of_text("0"));
    redis_queue_word(source, bytes_of_text("MATCH"));
    redis_queue_word(source, listing->pattern);
    redis_queue_word(source, bytes_of_text("COUNT"));
    redis_queue_word(source, bytes_of_text(PAGE));

    int64_t start = clock_now();
    g_autoptr(redisReply) asked = asking ? redis_read(source, error) : NULL;
    redisReply *reply = asking && asked == NULL ? NULL : redis_read(source, error);
    if (reply != NULL)
        walk->job->busy += clock_now() - start;
    return reply;
}

/* Whether an error ends the listing of this one hash, and lets the scan go on. */
static bool passes_over(SweepWalk *walk, const Listing *listing, const char *message)
{
    RedisFault fault = redis_classify(message);
    if (fault == REDIS_FAULT_MOVED || fault == REDIS_FAULT_ASK)
        slot_set_put(&walk->eluded, slot_of(listing->hash), true);
    else if (fault != REDIS_FAULT_REFUSED)
        return false;
    /* No dead letter can name fields that could not be read. A key of another type has none. */
    else if (!g_str_has_prefix(message, "WRONGTYPE "))
        walk->job->hooks.failed(walk->job->hooks.data, listing->target, message);
    return true;
}

static ListingState turn_page(SweepWalk *walk, Listing *listing)
{
    if (!flush(walk))
        return LISTING_GIVEN_UP;
    if (listing->page != NULL &&
        bytes_equal(text_of(listing->page->element[0]), bytes_of_text("0")))
        return LISTING_ENDED;
    while (proceed(walk, 0)) {
        g_autoptr(GError) error = NULL;
        g_autoptr(redisReply) reply = request_page(walk, listing, &error);
        if (reply != NULL && reply->elements == 2) {
            listing_clear(listing);
            listing->page = g_steal_pointer(&reply);
            return LISTING_PAGE;
        }
        const char *problem = reply == NULL                      ? error->message
                              : reply->type == REDIS_REPLY_ERROR ? reply->str
                                                                 : "a scan got no cursor";
        if (listing->target != NULL && passes_over(walk, listing, problem))
            return LISTING_ENDED;
        if (!sweep_walk_recover(walk, problem))
            break;
    }
    return LISTING_GIVEN_UP;
}

static bool sweep_fields(SweepWalk *walk, SweepTarget *target, Bytes hash)
{
    if (shape_is_exact(target->field)) {
        Bytes field = shape_prefix(target->field);
        return !shape_fits(target->field, field) ||
               doom(walk, target, (Invalidation){.key = hash, .field = field});
    }
    g_auto(Listing) listing = {target, hash, shape_glob(target->field), NULL};
    ListingState state;
    while ((state = turn_page(walk, &listing)) == LISTING_PAGE && !target->dropped) {
        const redisReply *pairs = listing.page->element[1];
        target->scanned += pairs->elements / 2;
        for (size_t i = 0; i < pairs->elements; i += 2) {
            Bytes field = text_of(pairs->element[i]);
            if (shape_fits(target->field, field) &&
                !doom(walk, target, (Invalidation){.key = hash, .field = field}))
                return false;
        }
    }
    return state != LISTING_GIVEN_UP;
}

static bool visit_key(SweepWalk *walk, Bytes key)
{
    for (PrefixSearch search = {.index = walk->index, .key = key}; prefix_index_next(&search);) {
        SweepTarget *target = search.value;
        if (target->dropped)
            continue;
        target->scanned++;
        if (!sweep_target_owns(target, key))
            continue;
        if (target->field == NULL)
            return doom(walk, target, (Invalidation){.key = key, .alone = true});
        if (!sweep_fields(walk, target, key))
            return false;
    }
    return true;
}

static bool visit_guard(SweepWalk *walk, Bytes guard)
{
    Bytes keys[2];
    for (size_t i = guard_keys(guard, keys); i-- > 0;) {
        for (PrefixSearch search = {.index = walk->index, .key = keys[i]};
             prefix_index_next(&search);) {
            const SweepTarget *target = search.value;
            if (!target->dropped && target->field == NULL && sweep_target_owns(target, keys[i]))
                return doom(walk, NULL, (Invalidation){.key = guard, .alone = true});
        }
    }
    return true;
}

static bool visit_all(SweepWalk *walk, Bytes pattern, bool (*visit)(SweepWalk *, Bytes))
{
    g_auto(Listing) listing = {.pattern = pattern};
    ListingState state;
    while ((state = turn_page(walk, &listing)) == LISTING_PAGE) {
        const redisReply *names = listing.page->element[1];
        for (size_t i = 0; i < names->elements; i++)
            if (in_scope(walk, text_of(names->element[i])) &&
                !visit(walk, text_of(names->element[i])))
                return false;
    }
    return state == LISTING_ENDED;
}

bool sweep_walk_source(SweepWalk *walk)
{
    const GPtrArray *targets = walk->job->targets;
    for (unsigned i = 0; i < targets->len; i++) {
        SweepTarget *target = targets->pdata[i];
        Bytes key = shape_prefix(target->key);
        if (!shape_is_exact(target->key) || !in_scope(walk, key) || !sweep_target_owns(target, key))
            continue;
        if (target->field != NULL ? !sweep_fields(walk, target, key)
                                  : !doom(walk, target, (Invalidation){.key = key}))
            return false;
    }
    /* Guards first: a fill that holds a lease could write its key behind the scan for keys. */
    return flush(walk) &&
           (!walk->any_guards || visit_all(walk, bytes_of_text(GUARD_PREFIX "*"), visit_guard)) &&
           (walk->pattern->len == 0 || visit_all(walk, bytes_of_string(walk->pattern), visit_key));
}
