#include "sweep_scan.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/base/metrics.h"
#include "cachetail/mapping/glob.h"
#include "cachetail/redis/guard.h"
#include "sweep_index.h"

/* Under a millisecond of Redis's time. */
#define PAGE "1000"

typedef struct {
    SweepScan *job;
    SweepIndex *index; /* of the targets that need a SCAN */
    GString *pattern;  /* for them all; empty if there are none */
    bool any_guards;

    /* Where keys are listed: the node itself, or one that a slot of its is leaving for. They are
     * always deleted through the node itself, which redirects. */
    RedisConnection *source;
    const SlotSet *slots; /* the only ones to look at, or NULL */
    SlotSet eluded;       /* slots with a key that was not where the scan looked */

    GArray *items;     /* of Invalidation, which point into a reply or a shape */
    GPtrArray *owners; /* for each, its target, or NULL for a guard */
} Pass;

static bool recover(Pass *pass, const char *problem)
{
    const SweepHooks *hooks = &pass->job->hooks;
    return hooks->recover(hooks->data, problem) && redis_session(pass->source) != 0;
}

static bool proceed(Pass *pass, size_t count)
{
    const SweepScan *job = pass->job;
    for (unsigned i = 0; i < job->targets->len; i++)
        if (!((SweepTarget *)job->targets->pdata[i])->dropped)
            return job->hooks.proceed(job->hooks.data, count);
    return false;
}

static bool in_scope(const Pass *pass, Bytes key)
{
    return pass->slots == NULL || slot_set_has(pass->slots, slot_of(key));
}

/* Keeps the items that are still to do, or with `outcomes` false those not cancelled meanwhile. */
static void sift(Pass *pass, bool outcomes)
{
    Invalidation *items = (Invalidation *)pass->items->data;
    unsigned kept = 0;
    for (unsigned i = 0; i < pass->items->len; i++) {
        SweepTarget *owner = pass->owners->pdata[i];
        if (outcomes ? items[i].outcome == OUTCOME_RETRY : owner == NULL || !owner->dropped) {
            items[kept] = items[i];
            pass->owners->pdata[kept++] = owner;
        }
    }
    g_array_set_size(pass->items, kept);
    g_ptr_array_set_size(pass->owners, (int)kept);
}

static void take_outcomes(Pass *pass, uint64_t removed)
{
    const SweepHooks *hooks = &pass->job->hooks;
    const SweepTarget *metered = NULL;
    Series *swept = NULL;
    for (unsigned i = 0; i < pass->items->len; i++) {
        Invalidation *item = &g_array_index(pass->items, Invalidation, i);
        SweepTarget *owner = pass->owners->pdata[i];
        if (item->outcome == OUTCOME_MOVED) {
            slot_set_put(&pass->eluded, slot_of(item->key), true);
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

static bool flush(Pass *pass)
{
    Invalidator *invalidator = pass->job->invalidator;
    while (pass->items->len > 0) {
        if (!proceed(pass, pass->items->len))
            return false;
        sift(pass, false);
        uint64_t before = invalidator_removed(invalidator);
        invalidate(invalidator, (Invalidation *)pass->items->data, pass->items->len);
        take_outcomes(pass, invalidator_removed(invalidator) - before);
        sift(pass, true);
        if (pass->items->len > 0 &&
            !recover(pass, g_array_index(pass->items, Invalidation, 0).message))
            return false;
    }
    return true;
}

static bool doom(Pass *pass, SweepTarget *owner, Invalidation item)
{
    g_array_append_val(pass->items, item);
    g_ptr_array_add(pass->owners, owner);
    return pass->items->len < pass->job->batch || flush(pass);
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

static redisReply *request_page(Pass *pass, const Listing *listing, GError **error)
{
    RedisConnection *source = pass->source;
    bool asking = listing->target != NULL && source != pass->job->connection;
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
        pass->job->busy += clock_now() - start;
    return reply;
}

/* Whether an error ends the listing of this one hash, and lets the scan go on. */
static bool passes_over(Pass *pass, const Listing *listing, const char *message)
{
    RedisFault fault = redis_classify(message);
    if (fault == REDIS_FAULT_MOVED || fault == REDIS_FAULT_ASK)
        slot_set_put(&pass->eluded, slot_of(listing->hash), true);
    else if (fault != REDIS_FAULT_REFUSED)
        return false;
    /* No dead letter can name fields that could not be read. A key of another type has none. */
    else if (!g_str_has_prefix(message, "WRONGTYPE "))
        pass->job->hooks.failed(pass->job->hooks.data, listing->target, message);
    return true;
}

static ListingState turn_page(Pass *pass, Listing *listing)
{
    if (!flush(pass))
        return LISTING_GIVEN_UP;
    if (listing->page != NULL &&
        bytes_equal(text_of(listing->page->element[0]), bytes_of_text("0")))
        return LISTING_ENDED;
    while (proceed(pass, 0)) {
        g_autoptr(GError) error = NULL;
        g_autoptr(redisReply) reply = request_page(pass, listing, &error);
        if (reply != NULL && reply->elements == 2) {
            listing_clear(listing);
            listing->page = g_steal_pointer(&reply);
            return LISTING_PAGE;
        }
        const char *problem = reply == NULL                      ? error->message
                              : reply->type == REDIS_REPLY_ERROR ? reply->str
                                                                 : "a scan got no cursor";
        if (listing->target != NULL && passes_over(pass, listing, problem))
            return LISTING_ENDED;
        if (!recover(pass, problem))
            break;
    }
    return LISTING_GIVEN_UP;
}

static bool sweep_fields(Pass *pass, SweepTarget *target, Bytes hash)
{
    if (shape_is_exact(target->field)) {
        Bytes field = shape_prefix(target->field);
        return !shape_fits(target->field, field) ||
               doom(pass, target, (Invalidation){.key = hash, .field = field});
    }
    g_auto(Listing) listing = {target, hash, shape_glob(target->field), NULL};
    ListingState state;
    while ((state = turn_page(pass, &listing)) == LISTING_PAGE && !target->dropped) {
        const redisReply *pairs = listing.page->element[1];
        target->scanned += pairs->elements / 2;
        for (size_t i = 0; i < pairs->elements; i += 2) {
            Bytes field = text_of(pairs->element[i]);
            if (shape_fits(target->field, field) &&
                !doom(pass, target, (Invalidation){.key = hash, .field = field}))
                return false;
        }
    }
    return state != LISTING_GIVEN_UP;
}

static bool visit_key(Pass *pass, Bytes key)
{
    for (SweepSearch search = {.index = pass->index, .key = key}; sweep_index_next(&search);) {
        SweepTarget *target = search.value;
        if (target->dropped)
            continue;
        target->scanned++;
        if (!sweep_target_owns(target, key))
            continue;
        if (target->field == NULL)
            return doom(pass, target, (Invalidation){.key = key, .alone = true});
        if (!sweep_fields(pass, target, key))
            return false;
    }
    return true;
}

static bool visit_guard(Pass *pass, Bytes guard)
{
    Bytes keys[2];
    for (size_t i = guard_keys(guard, keys); i-- > 0;) {
        for (SweepSearch search = {.index = pass->index, .key = keys[i]};
             sweep_index_next(&search);) {
            const SweepTarget *target = search.value;
            if (!target->dropped && target->field == NULL && sweep_target_owns(target, keys[i]))
                return doom(pass, NULL, (Invalidation){.key = guard, .alone = true});
        }
    }
    return true;
}

static bool visit_all(Pass *pass, Bytes pattern, bool (*visit)(Pass *, Bytes))
{
    g_auto(Listing) listing = {.pattern = pattern};
    ListingState state;
    while ((state = turn_page(pass, &listing)) == LISTING_PAGE) {
        const redisReply *names = listing.page->element[1];
        for (size_t i = 0; i < names->elements; i++)
            if (in_scope(pass, text_of(names->element[i])) &&
                !visit(pass, text_of(names->element[i])))
                return false;
    }
    return state == LISTING_ENDED;
}

static bool sweep_source(Pass *pass)
{
    const GPtrArray *targets = pass->job->targets;
    for (unsigned i = 0; i < targets->len; i++) {
        SweepTarget *target = targets->pdata[i];
        Bytes key = shape_prefix(target->key);
        if (!shape_is_exact(target->key) || !in_scope(pass, key) || !sweep_target_owns(target, key))
            continue;
        if (target->field != NULL ? !sweep_fields(pass, target, key)
                                  : !doom(pass, target, (Invalidation){.key = key}))
            return false;
    }
    /* Guards first: a fill that holds a lease could write its key behind the scan for keys. */
    return flush(pass) &&
           (!pass->any_guards || visit_all(pass, bytes_of_text(GUARD_PREFIX "*"), visit_guard)) &&
           (pass->pattern->len == 0 || visit_all(pass, bytes_of_string(pass->pattern), visit_key));
}

static void plan(Pass *pass)
{
    const SweepTarget *last = NULL;
    size_t count = 0;
    Bytes common = {0};
    for (unsigned i = 0; i < pass->job->targets->len; i++) {
        SweepTarget *target = pass->job->targets->pdata[i];
        if (shape_is_exact(target->key))
            continue;
        Bytes prefix = shape_prefix(target->key);
        sweep_index_add(pass->index, prefix, target);
        pass->any_guards |= target->field == NULL;
        size_t shared = count++ == 0 ? prefix.len : 0;
        while (shared < MIN(common.len, prefix.len) && common.data[shared] == prefix.data[shared])
            shared++;
        common = bytes_of(prefix.data, shared);
        last = target;
    }
    if (count == 1) {
        bytes_append(pass->pattern, shape_glob(last->key));
    } else if (count > 1) {
        glob_append_escaped(pass->pattern, common);
        g_string_append_c(pass->pattern, '*');
    }
}

/* A migration may stay open for days. Its keys move only one way, so a scan of the source and then
 * one of the target see them all. Leaves in `stalled` the slots for which that was done. */
static bool follow_stalled_slots(Pass *pass, SlotSet *stalled)
{
    g_autoptr(RedisConnection) importer = redis_connection_beside(pass->job->connection);
    uint64_t swept_session = 0;
    pass->source = importer;
    pass->slots = stalled;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        if (!slot_set_has(stalled, slot))
            continue;
        if (!cluster_connect_importer(pass->job->connection, slot, importer, NULL)) {
            slot_set_put(stalled, slot, false);
        } else if (redis_session(importer) != swept_session) {
            swept_session = redis_session(importer);
            if (!sweep_source(pass))
                return false;
        }
    }
    return true;
}

static bool read_holding(Pass *pass, ClusterHolding *holding)
{
    pass->source = pass->job->connection;
    for (;;) {
        g_autoptr(GError) error = NULL;
        if (cluster_holding(pass->source, holding, &error))
            return true;
        if (!recover(pass, error->message))
            return false;
    }
}

/* Finds the slots whose keys were all here, or followed, for the whole scan. */
static bool find_whole_slots(Pass *pass)
{
    const ClusterHolding *before = pass->job->holding;
    ClusterHolding after;
    if (!read_holding(pass, &after))
        return false;
    SlotSet stalled;
    for (size_t i = 0; i < sizeof stalled.bits; i++) {
        stalled.bits[i] = before->leaving.bits[i] & after.leaving.bits[i];
        pass->eluded.bits[i] &= ~stalled.bits[i];
    }
    if (!follow_stalled_slots(pass, &stalled) || !read_holding(pass, &after))
        return false;
    /* With a new epoch, any slot may have left and come back. */
    for (size_t i = 0; after.epoch == before->epoch && i < sizeof stalled.bits; i++) {
        unsigned unsure = (before->leaving.bits[i] | after.leaving.bits[i]) & ~stalled.bits[i];
        pass->job->whole.bits[i] =
            before->owned.bits[i] & after.owned.bits[i] & ~unsure & ~pass->eluded.bits[i];
    }
    return true;
}

bool sweep_scan_run(SweepScan *scan)
{
    g_autoptr(SweepIndex) index = sweep_index_new();
    g_autoptr(GString) pattern = g_string_new(NULL);
    g_autoptr(GArray) items = g_array_new(false, false, sizeof(Invalidation));
    g_autoptr(GPtrArray) owners = g_ptr_array_new();
    Pass pass = {.job = scan,
                 .index = index,
                 .pattern = pattern,
                 .source = scan->connection,
                 .slots = scan->holding != NULL ? &scan->holding->owned : NULL,
                 .items = items,
                 .owners = owners};
    plan(&pass);
    return sweep_source(&pass) && (scan->holding == NULL || find_whole_slots(&pass));
}
