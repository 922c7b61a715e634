/* A node whose queue is full holds the cursors back for as long as it is answering. Once it stalls
 * they go on without it: it loses its first pass, and the rest becomes a range to catch up on. */
#include "cachetail/value/bloom.h"
#include "engine.h"
#include "filter.h"

#define STALL (300 * MILLISECOND)
/* How many keys become dead letters in one outage of a node, before a range takes over. */
#define LETTER_CAP 10000

/* A delivery's keys for one node, or its news for one Bloom filter. */
typedef struct {
    DeleteJob job;
    Delivery *delivery;
    size_t unmetered; /* keys that were not done at the last count */
    unsigned attempts;
    int64_t failing_since; /* or NEVER */
    char *error;
} Parcel;

typedef struct {
    Delivery *delivery; /* at its first offset */
    int64_t to;
    int64_t since;
    Topology *topology; /* or NULL, if that has changed since */
} Miss;

static bool is_stalled(const Engine *engine, const Node *node)
{
    const Parcel *oldest = node->held.head != NULL ? node->held.head->data : NULL;
    return node->is_down || lane_waiting_since(node->lane) < engine->now - STALL ||
           (oldest != NULL && oldest->failing_since < engine->now - STALL);
}

bool parcels_have_room(Engine *engine, Pass pass, const char *label)
{
    if (pass != PASS_FIRST && engine->filing_load >= LOAD_LIMIT)
        return false;
    int only = nodes_find(engine, label);
    for (size_t i = 0; i < engine->nodes->len; i++) {
        const Node *node = engine->nodes->pdata[i];
        if (node->load[pass] < LOAD_LIMIT || (only != TOPOLOGY_NO_NODE && (size_t)only != i))
            continue;
        if (pass == PASS_REDO)
            return false;
        if (!is_stalled(engine, node)) {
            engine_wake_at(engine, engine->now + STALL / 3);
            return false;
        }
    }
    return pass != PASS_REDO || engine->nowhere->load[pass] < LOAD_LIMIT;
}

static void note_miss(Engine *engine, Node *node, Delivery *delivery)
{
    delivery->skipped = true;
    for (GList *link = node->misses.head; link != NULL; link = link->next) {
        Miss *miss = link->data;
        if (miss->delivery->partition == delivery->partition) {
            miss->to = delivery->offset + 1;
            return;
        }
    }
    Miss *miss = g_new(Miss, 1);
    *miss = (Miss){delivery_new(delivery->partition, PASS_SETTLE, delivery->offset, NULL, 0),
                   delivery->offset + 1, engine->now,
                   engine->topology != NULL ? topology_ref(engine->topology) : NULL};
    delivery_enlist(miss->delivery);
    g_queue_push_tail(&node->misses, miss);
}

static void parcel_free(Node *node, Parcel *parcel)
{
    node->load[parcel->delivery->pass] -= parcel->delivery->weight;
    delivery_release(parcel->delivery);
    g_free(parcel->job.keys);
    g_free(parcel->error);
    g_free(parcel);
}

static int64_t wall_time_of(const Engine *engine, int64_t time)
{
    return clock_wall() - (engine->now - MIN(time, engine->now));
}

static void fail_range(Engine *engine, const Node *node, Delivery *delivery, int64_t to)
{
    delivery_fail(delivery,
                  (Failure){.kind = LETTER_RANGE,
                            .error = node->error != NULL ? node->error : "Redis does not answer",
                            .attempts = MAX(node->attempts, 1),
                            .first_failed = wall_time_of(engine, node->failing_since),
                            .node = node->label,
                            .from = delivery->offset,
                            .to = to});
}

/* A first pass leaves no letters, since its settle pass is still to come. */
static void give_up(Engine *engine, Node *node, Parcel *parcel)
{
    Delivery *delivery = parcel->delivery;
    if (delivery->pass != PASS_FIRST && !delivery->partition->is_dropped) {
        const char *error = parcel->error != NULL ? parcel->error : node->error;
        log_error("gave up on some keys, which are now dead letters: %s", error);
        node->given_up_keys += parcel->job.keys->count;
        if (parcel->job.filter != NULL ||
            (node->given_up_keys > LETTER_CAP && !delivery->record->replay))
            fail_range(engine, node, delivery, delivery->offset + 1);
        else
            delivery_fail(delivery,
                          (Failure){.kind = LETTER_KEY,
                                    .error = (char *)error,
                                    .attempts = MAX(parcel->attempts, 1),
                                    .first_failed = wall_time_of(engine, parcel->failing_since),
                                    .keys = g_steal_pointer(&parcel->job.keys)});
    }
    parcel_free(node, parcel);
}

static void hold(Engine *engine, Node *node, Parcel *parcel)
{
    parcel->failing_since = MIN(parcel->failing_since, engine->now);
    if (node == engine->nowhere) {
        node->failing_since = MIN(node->failing_since, engine->now);
        router_refresh(engine->router);
    }
    if (node_is_given_up(engine, node) || parcel->delivery->partition->is_dropped ||
        engine->now - parcel->failing_since >= engine->config->give_up_after)
        give_up(engine, node, parcel);
    else
        g_queue_push_tail(&node->held, parcel);
}

/* Takes `keys`. `earlier` is the parcel that they were in, if any. */
static void post(Engine *engine, Node *node, Delivery *delivery, KeyBits *keys,
                 const Mapping *filter, const Parcel *earlier)
{
    if (earlier == NULL && delivery->pass != PASS_REDO &&
        node->load[delivery->pass] >= LOAD_LIMIT) {
        if (delivery->pass == PASS_SETTLE)
            note_miss(engine, node, delivery);
        g_free(keys);
        return;
    }
    if (earlier == NULL && filter == NULL && delivery->pass != PASS_REDO)
        refreshes_divert(engine, node, delivery, keys);
    if (keys->count == 0) {
        g_free(keys);
        return;
    }
    Parcel *parcel = g_new(Parcel, 1);
    *parcel = (Parcel){.job = {.job.kind = JOB_DELETE,
                               .record = delivery->record,
                               .keys = keys,
                               .filter = filter,
                               .is_first = delivery->pass == PASS_FIRST},
                       .delivery = delivery,
                       .unmetered = keys->count,
                       .attempts = earlier != NULL ? earlier->attempts : 0,
                       .failing_since = earlier != NULL ? earlier->failing_since : NEVER};
    delivery->holds++;
    node->load[delivery->pass] += delivery->weight;
    if (node->is_down)
        hold(engine, node, parcel);
    else
        lane_submit(node->lane, &parcel->job.job);
}

/* Whether a repeat for one node concerns a key that goes to node number `route`. */
static bool concerns(const Redo *redo, int only, int former, int route, Bytes key)
{
    return route == only ||
           (former != TOPOLOGY_NO_NODE && topology_route(redo->former, key) == former);
}

/* Sends the keys of `earlier`, or else the delivery's, each to the node that has it now. */
static void route_keys(Engine *engine, Delivery *delivery, int only, const Parcel *earlier)
{
    const Redo *redo = delivery->redo;
    bool moved =
        only != TOPOLOGY_NO_NODE && redo->former != NULL && redo->former != engine->topology;
    int former = moved ? topology_find(redo->former, redo->node) : TOPOLOGY_NO_NODE;
    size_t count = engine->nodes->len;
    g_autofree KeyBits **sets = g_new0(KeyBits *, count + 1);
    RecordKeys keys = {.record = delivery->record};
    for (size_t place = 0; record_next_key(&keys); place++) {
        if (earlier != NULL && !key_bits_has(earlier->job.keys, place))
            continue;
        int route = count > 0 ? topology_route(engine->topology, keys.key) : TOPOLOGY_NO_NODE;
        if (only != TOPOLOGY_NO_NODE && !concerns(redo, only, former, route, keys.key))
            continue;
        KeyBits **set = &sets[route >= 0 ? (size_t)route : count];
        if (*set == NULL)
            *set = key_bits_new(delivery->key_count);
        key_bits_add(*set, place);
    }
    for (size_t i = 0; i <= count; i++)
        if (sets[i] != NULL)
            post(engine, i < count ? engine->nodes->pdata[i] : engine->nowhere, delivery, sets[i],
                 NULL, earlier);
}

/* It goes to the filter's node even in a repeat for another, whose slots may have moved. */
static void route_filter(Engine *engine, Delivery *delivery, const Mapping *filter,
                         const Parcel *earlier)
{
    g_autofree char *key = bloom_key(engine->config, filter);
    int route = engine->topology != NULL ? topology_route(engine->topology, bytes_of_text(key))
                                         : TOPOLOGY_NO_NODE;
    post(engine, route >= 0 ? engine->nodes->pdata[route] : engine->nowhere, delivery,
         key_bits_new_full(1), filter, earlier);
}

static void distribute(Engine *engine, Delivery *delivery, int only, const Parcel *earlier)
{
    RedisMode mode = engine->config->redis.mode;
    if (engine->topology == NULL || mode == REDIS_CLUSTER || mode == REDIS_RING) {
        route_keys(engine, delivery, only, earlier);
        return;
    }
    for (size_t i = 0; i < engine->nodes->len; i++)
        if (only == TOPOLOGY_NO_NODE || (size_t)only == i)
            post(engine, engine->nodes->pdata[i], delivery, key_bits_new_full(delivery->key_count),
                 NULL, earlier);
}

void parcels_send(Delivery *delivery)
{
    Engine *engine = delivery->partition->engine;
    const char *label = delivery->redo != NULL ? delivery->redo->node : NULL;
    const GPtrArray *mappings = engine->config->mappings;
    for (size_t i = 0; i < mappings->len; i++)
        if (filter_is_concerned(delivery->record, mappings->pdata[i]))
            route_filter(engine, delivery, mappings->pdata[i], NULL);
    if (delivery->key_count > 0)
        distribute(engine, delivery, nodes_find(engine, label), NULL);
}

void parcels_send_some(Delivery *delivery, KeyBits *keys)
{
    route_keys(delivery->partition->engine, delivery, TOPOLOGY_NO_NODE,
               &(Parcel){.job.keys = keys, .failing_since = NEVER});
}

static void take_refusals(Parcel *parcel)
{
    DeleteJob *job = &parcel->job;
    g_autofree KeyBits *keys = g_steal_pointer(&job->refused);
    g_autofree char *refusal = g_steal_pointer(&job->refusal);
    if (keys == NULL || parcel->delivery->pass == PASS_FIRST)
        return;
    log_error("Redis refused some keys, which are now dead letters: %s", refusal);
    delivery_fail(parcel->delivery, (Failure){.kind = LETTER_KEY,
                                              .error = refusal,
                                              .attempts = parcel->attempts,
                                              .first_failed = clock_wall(),
                                              .keys = g_steal_pointer(&keys)});
}

void parcel_take_back(Engine *engine, Node *node, Job *job)
{
    Parcel *parcel = (Parcel *)job;
    Delivery *delivery = parcel->delivery;
    parcel->attempts++;
    if (parcel->job.any_done && delivery->pass != PASS_FIRST)
        witnesses_acknowledge(delivery->partition, node->label, delivery->offset + 1);
    size_t refused = parcel->job.refused != NULL ? parcel->job.refused->count : 0;
    meter_count_deletes(delivery, parcel->unmetered - parcel->job.keys->count - refused);
    parcel->unmetered = parcel->job.keys->count;
    take_refusals(parcel);
    if (job->error != NULL)
        node_failed(engine, node, job);
    else
        node_succeeded(engine, node);
    g_free(parcel->error);
    parcel->error = g_steal_pointer(&job->error);
    job->disconnected = parcel->job.any_done = false;
    if (parcel->job.keys->count == 0)
        parcel_free(node, parcel);
    else
        hold(engine, node, parcel);
}

static void reroute_held(Engine *engine, Node *node)
{
    GQueue parcels = node->held;
    g_queue_init(&node->held);
    for (Parcel *parcel; (parcel = g_queue_pop_head(&parcels)) != NULL;) {
        bool is_ours = !parcel->delivery->partition->is_dropped;
        if (is_ours && parcel->job.filter != NULL)
            route_filter(engine, parcel->delivery, parcel->job.filter, parcel);
        else if (is_ours)
            distribute(engine, parcel->delivery, TOPOLOGY_NO_NODE, parcel);
        parcel_free(node, parcel);
    }
}

static void miss_free(Miss *miss)
{
    delivery_release(miss->delivery);
    topology_unref(miss->topology);
    g_free(miss);
}

static void catch_up(Miss *miss, char *label)
{
    Delivery *delivery = miss->delivery;
    redo_start(&(Redo){.kind = REDO_MISSED,
                       .partition = delivery->partition,
                       .from = delivery->offset,
                       .to = miss->to,
                       .node = label,
                       .parent = delivery});
}

void parcels_move_on(Engine *engine, Node *node)
{
    reroute_held(engine, node);
    for (Miss *miss; (miss = g_queue_pop_head(&node->misses)) != NULL; miss_free(miss))
        catch_up(miss, NULL);
}

static void tend_misses(Engine *engine, Node *node)
{
    for (Miss *miss; (miss = g_queue_peek_head(&node->misses)) != NULL;) {
        if (!is_stalled(engine, node))
            catch_up(miss, miss->topology == engine->topology ? node->label : NULL);
        else if (node_is_given_up(engine, node) ||
                 engine_is_due(engine, miss->since + engine->config->give_up_after))
            fail_range(engine, node, miss->delivery, miss->to);
        else
            break;
        miss_free(g_queue_pop_head(&node->misses));
    }
}

void parcels_tend(Engine *engine, Node *node)
{
    if (node->held.length > 0 && !node->is_down && engine_is_due(engine, node->retry_at)) {
        if (engine->config->redis.mode == REDIS_CLUSTER)
            reroute_held(engine, node);
        for (Parcel *parcel; (parcel = g_queue_pop_head(&node->held)) != NULL;)
            lane_submit(node->lane, &parcel->job.job);
    }
    int64_t patience = engine->config->give_up_after;
    for (Parcel *parcel; (parcel = g_queue_peek_head(&node->held)) != NULL;) {
        if (!engine_is_due(engine, MIN(parcel->failing_since, node->failing_since) + patience))
            break;
        give_up(engine, node, g_queue_pop_head(&node->held));
    }
    tend_misses(engine, node);
}
