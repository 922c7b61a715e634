/* Keys wait in lanes, each of which has one job out at a time. A key always takes the same lane, so
 * it is not refreshed twice at once. */
#include "refreshes.h"

#include "actions.h"
#include "cachetail/base/hash.h"
#include "cachetail/mapping/mapping.h"
#include "deletes.h"
#include "probes.h"

/* With one node, so that MySQL and Redis can work at the same time. */
#define LANES_FOR_ONE_NODE 2
/* The bytes of records that may wait for their refresh. */
#define BACKLOG_LIMIT (16 << 20)
/* Records share a job, and a key that several of them have is refreshed once. */
#define KEYS_PER_JOB 4000
#define SHORTEST_REST SECOND

typedef struct {
    const Mapping *mapping;
    int64_t rests_until[MOST_REFRESH_JOBS]; /* in each lane, after a failure */
} RefreshedMapping;

/* A record's keys of one mapping, for one node and lane. It is a part of its pass. */
typedef struct {
    RefreshPart part;
    RecordPass *pass;
    RefreshedMapping *mapping;
    Node *node;
    uint64_t routing;
    char *identity; /* the node's, as it was known before; or NULL */
    int64_t deadline;
    size_t weight;
} RefreshRequest;

typedef struct {
    GQueue waiting;
    RefreshJob *job;
    int64_t rests_until; /* its keys are deleted until then */
} RefreshLane;

typedef struct Refreshes {
    GHashTable *mappings; /* of RefreshedMapping, by name */
    RefreshLane lanes[MOST_REFRESH_JOBS];
    size_t backlog;
} Refreshes;

void refreshes_start(Target *target)
{
    target->refreshes = g_new0(Refreshes, 1);
    target->refreshes->mappings = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    for (size_t i = 0; i < target->config->mappings->len; i++) {
        const Mapping *mapping = target->config->mappings->pdata[i];
        if (mapping->refresh)
            g_hash_table_insert(
                target->refreshes->mappings, mapping->name,
                g_memdup2(&(RefreshedMapping){.mapping = mapping}, sizeof(RefreshedMapping)));
    }
}

void refreshes_free(Target *target)
{
    g_assert(target->refreshes->backlog == 0);
    g_hash_table_unref(target->refreshes->mappings);
    g_free(target->refreshes);
}

/* Deletes the keys that are still in it. */
static void end_request(Target *target, RefreshRequest *request)
{
    if (!record_pass_is_dropped(request->pass)) {
        actions_count(target, METRIC_REFRESH_FALLBACKS, request->mapping->mapping->name,
                      request->part.keys->count);
        deletes_send(target, request->pass, request->part.keys, TOPOLOGY_NO_NODE, false);
    }
    target->refreshes->backlog -= request->weight;
    work_end_part(target, &request->pass->work);
    node_unref(request->node);
    g_free(request->part.keys);
    g_free(request->part.done);
    g_free(request->identity);
    g_free(request);
}

/* ---- Taking keys ---- */

/* Takes `keys`. A share is a node's index or, with one node, one of its lanes. */
static void add_request(Target *target, RecordPass *pass, RefreshedMapping *mapping, size_t share,
                        KeyMask *keys)
{
    Node *node = nodes_at(target, nodes_count(target) > 1 ? (int)share : 0);
    RefreshRequest *request = g_new(RefreshRequest, 1);
    *request = (RefreshRequest){.part = {pass->record, keys, key_mask_new(keys->size)},
                                .pass = pass,
                                .mapping = mapping,
                                .node = node_ref(node),
                                .routing = nodes_routing(target),
                                .identity = g_strdup(probes_identity(pass->work.partition, node)),
                                .deadline = target->time.now + target->config->refresh_lag,
                                .weight = pass->weight * keys->count / keys->size};
    work_add_part(&pass->work);
    target->refreshes->backlog += request->weight;
    g_queue_push_tail(&target->refreshes->lanes[share % MOST_REFRESH_JOBS].waiting, request);
}

static bool is_resting(const Target *target, const RefreshedMapping *mapping, size_t lane)
{
    int64_t until = MAX(target->refreshes->lanes[lane].rests_until, mapping->rests_until[lane]);
    return target->time.now < until;
}

/* False if the key is to be deleted. */
static bool find_share(const Target *target, const RefreshedMapping *mapping, Bytes key,
                       size_t *share)
{
    const Topology *topology = nodes_topology(target);
    int index = topology != NULL ? topology_route(topology, key) : TOPOLOGY_NO_NODE;
    if (index < 0 || !node_is_up(nodes_at(target, index)))
        return false;
    *share = nodes_count(target) > 1 ? (size_t)index : bytes_hash(key) % LANES_FOR_ONE_NODE;
    return !is_resting(target, mapping, *share % MOST_REFRESH_JOBS);
}

static void take_mapping(Target *target, RecordPass *pass, RefreshedMapping *mapping, size_t group,
                         KeyMask *keys)
{
    bool is_wanted = target->refreshes->backlog < BACKLOG_LIMIT;
    if (!is_wanted)
        actions_log(target, LOG_LEVEL_WARNING,
                    "too many keys are waiting for their refresh; deleting keys instead");
    size_t shares = MAX(nodes_count(target), LANES_FOR_ONE_NODE), left = 0;
    g_autofree KeyMask **masks = g_new0(KeyMask *, shares);
    RecordKeys each = {.record = pass->record};
    for (size_t place = 0, share = 0; record_next_key(&each) && each.group <= group; place++) {
        if (each.group != group || !key_mask_has(keys, place))
            continue;
        if (!is_wanted || each.field.data != NULL ||
            !find_share(target, mapping, each.key, &share)) {
            left++;
            continue;
        }
        if (masks[share] == NULL)
            masks[share] = key_mask_new(keys->size);
        key_mask_add(masks[share], place);
        key_mask_remove(keys, place);
    }
    for (size_t share = 0; share < shares; share++)
        if (masks[share] != NULL)
            add_request(target, pass, mapping, share, masks[share]);
    actions_count(target, METRIC_REFRESH_FALLBACKS, mapping->mapping->name, left);
}

void refreshes_take(Target *target, RecordPass *pass, KeyMask *keys)
{
    GHashTable *mappings = target->refreshes->mappings;
    for (size_t i = 0; g_hash_table_size(mappings) > 0 && i < pass->record->n_keys; i++) {
        RefreshedMapping *mapping = g_hash_table_lookup(mappings, pass->record->keys[i]->mapping);
        if (mapping != NULL)
            take_mapping(target, pass, mapping, i, keys);
    }
}

/* ---- Jobs ---- */

/* The watermark goes over another connection, and vouches only for the server that it is on. If
 * that one is replaced later, the rewind deletes these keys along with the rest. */
static bool is_under_watermark(const RefreshRequest *request, const char *run_id)
{
    const char *identity = probes_identity(request->pass->work.partition, request->node);
    if (identity == NULL || request->node->state == NODE_RETIRED)
        return false;
    return run_id[0] != '\0' ? g_str_has_prefix(identity, run_id)
                             : g_strcmp0(identity, request->identity) == 0;
}

static void accept_done(Target *target, RefreshRequest *request, const char *run_id)
{
    RecordPass *pass = request->pass;
    if (request->part.done->count == 0 || record_pass_is_dropped(pass))
        return;
    if (pass->pass != PASS_FIRST) {
        if (!is_under_watermark(request, run_id))
            return;
        probes_acknowledge(target, pass->work.partition, request->node, pass->offset + 1);
    }
    key_mask_subtract(request->part.keys, request->part.done);
}

static void finish_refresh(Target *target, Job *base)
{
    RefreshJob *job = (RefreshJob *)base;
    RefreshLane *lane = base->owner;
    lane->job = NULL;
    if (base->error != NULL && !target->is_stopping) {
        actions_log(target, LOG_LEVEL_WARNING, "%s; deleting keys instead of refreshing them",
                    base->error);
        /* A quick failure may concern just this mapping, but a slow one holds up them all. */
        int64_t rest = 2 * job->failed_after;
        RefreshedMapping *mapping = ((RefreshRequest *)job->parts->pdata[0])->mapping;
        if (rest > SHORTEST_REST)
            lane->rests_until = target->time.now + rest;
        else
            mapping->rests_until[lane - target->refreshes->lanes] =
                target->time.now + SHORTEST_REST;
    }
    for (size_t i = 0; i < job->parts->len; i++) {
        accept_done(target, job->parts->pdata[i], job->run_id);
        end_request(target, job->parts->pdata[i]);
    }
    g_ptr_array_unref(job->parts);
    topology_unref(job->topology);
}

/* Of the first request, and of later ones for the same mapping and node. */
static void start_job(Target *target, RefreshLane *lane)
{
    const RefreshRequest *first = g_queue_peek_head(&lane->waiting);
    RefreshJob *job = lane->job = job_new(sizeof *job, JOB_REFRESH, finish_refresh, lane);
    job->mapping = first->mapping->mapping;
    job->topology = topology_ref(nodes_topology(target));
    job->node = nodes_find(target, first->node->label);
    job->deadline = first->deadline;
    job->parts = g_ptr_array_new();
    size_t keys = 0;
    for (GList *link = lane->waiting.head, *next; link != NULL && keys < KEYS_PER_JOB;
         link = next) {
        RefreshRequest *request = link->data;
        next = link->next;
        if (request->mapping != first->mapping || request->node != first->node ||
            request->routing != first->routing)
            continue;
        keys += request->part.keys->count;
        g_ptr_array_add(job->parts, request);
        g_queue_delete_link(&lane->waiting, link);
    }
    actions_run(target, &job->job);
}

static bool may_start(const Target *target, size_t lane, const RefreshRequest *request)
{
    return !is_resting(target, request->mapping, lane) && node_is_up(request->node) &&
           request->routing == nodes_routing(target) && !record_pass_is_dropped(request->pass);
}

/* A lane rests for as long as it has a job that is overdue. */
static void check_deadline(Target *target, RefreshLane *lane)
{
    const RefreshRequest *first = g_queue_peek_head(&lane->waiting);
    int64_t deadline = MIN(lane->job != NULL ? lane->job->deadline : NEVER,
                           first != NULL ? first->deadline : NEVER);
    if (!is_due(target, deadline))
        return;
    if (lane->rests_until <= target->time.now)
        actions_log(target, LOG_LEVEL_WARNING,
                    "refreshes are more than refresh_lag behind; deleting keys instead");
    lane->rests_until = MAX(lane->rests_until, target->time.now + SHORTEST_REST);
    wake_at(target, target->time.now + SHORTEST_REST / 2);
}

void refreshes_tend(Target *target)
{
    if (g_hash_table_size(target->refreshes->mappings) == 0)
        return;
    for (size_t i = 0; i < MOST_REFRESH_JOBS; i++) {
        RefreshLane *lane = &target->refreshes->lanes[i];
        check_deadline(target, lane);
        while (lane->waiting.length > 0 && !may_start(target, i, lane->waiting.head->data))
            end_request(target, g_queue_pop_head(&lane->waiting));
        if (lane->job == NULL && lane->waiting.length > 0)
            start_job(target, lane);
    }
}

void refreshes_abandon(Target *target)
{
    for (size_t i = 0; i < MOST_REFRESH_JOBS; i++)
        for (GQueue *waiting = &target->refreshes->lanes[i].waiting; waiting->length > 0;)
            end_request(target, g_queue_pop_head(waiting));
}
