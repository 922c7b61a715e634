#include "deletes.h"

#include "actions.h"
#include "cachetail/mapping/content.h"
#include "cachetail/mapping/mapping.h"
#include "dead_letters.h"
#include "deferrals.h"
#include "probes.h"
#include "rereads.h"

/* The bytes of members that may wait for one node, for each of `most_members`: 130 kB in all. */
#define ROOM_PER_MEMBER 13

/* A record's keys for one node, or its news for one Bloom filter. It is a part of its pass. */
typedef struct {
    RecordPass *pass;
    KeyMask *keys;
    const Mapping *bloom; /* or NULL */
    unsigned attempts;
    int64_t failing_since; /* or NEVER */
    char *error;           /* or NULL */
} NodeShare;

/* Records of one partition that there was no room for. */
typedef struct {
    RecordPass *pass; /* at its first offset, with no record */
    int64_t to;
    int64_t since;
    uint64_t routing;
} MissedRange;

typedef struct NodeQueue {
    size_t weight[PASS_COUNT]; /* of the shares that are sent or held */
    size_t members_weight;     /* those of members count here instead */
    size_t keys_sent;
    GQueue held;   /* of NodeShare: those that wait to be tried again */
    GQueue missed; /* of MissedRange */
} NodeQueue;

static NodeQueue *queue_of(Node *node)
{
    if (node->queue == NULL)
        node->queue = g_new0(NodeQueue, 1);
    return node->queue;
}

/* ---- Room ---- */

static size_t *weight_of(Node *node, const RecordPass *pass)
{
    return pass->is_of_members ? &queue_of(node)->members_weight
                               : &queue_of(node)->weight[pass->pass];
}

/* When the node will count as stalled unless something changes, or NEVER. */
static int64_t stalls_at(const Target *target, Node *node)
{
    if (!node_is_up(node))
        return INT64_MIN;
    const NodeShare *oldest = g_queue_peek_head(&queue_of(node)->held);
    int64_t since = oldest != NULL ? oldest->failing_since : NEVER;
    if (node->silent_since != NEVER) {
        /* Under delete_rate, which all nodes share, the keys take their time. */
        int64_t rate = target->config->delete_rate;
        int64_t keys = (int64_t)(queue_of(node)->keys_sent * nodes_count(target));
        since = MIN(since, node->silent_since + (rate > 0 ? keys * SECOND / rate : 0));
    }
    return since != NEVER ? since + STALL : NEVER;
}

static bool is_full(Node *node, Pass pass)
{
    return queue_of(node)->weight[pass] >= QUEUE_LIMIT;
}

/* A reread cannot go on without a node, since nothing would come after it. */
bool deletes_have_room(const Target *target, Pass pass, int only)
{
    if (pass != PASS_FIRST && !dead_letters_have_room(target))
        return false;
    for (int i = TOPOLOGY_NO_NODE; i < (int)nodes_count(target); i++) {
        Node *node = nodes_at(target, i);
        bool is_concerned = only == TOPOLOGY_NO_NODE || i == TOPOLOGY_NO_NODE || i == only;
        if (is_concerned && is_full(node, pass) &&
            (pass == PASS_REREAD || target->time.now < stalls_at(target, node)))
            return false;
    }
    return true;
}

static bool is_full_of_members(const Target *target, Node *node)
{
    return queue_of(node)->members_weight >= target->config->most_members * ROOM_PER_MEMBER;
}

static bool refuses_members(const Target *target, Node *node)
{
    return is_full_of_members(target, node) && target->time.now >= stalls_at(target, node);
}

bool deletes_have_room_for_members(const Target *target, bool may_skip)
{
    for (int i = TOPOLOGY_NO_NODE; i < (int)nodes_count(target); i++) {
        Node *node = nodes_at(target, i);
        if (is_full_of_members(target, node) && !(may_skip && refuses_members(target, node)))
            return false;
    }
    return dead_letters_have_room(target);
}

static void note_missed(Target *target, Node *node, RecordPass *pass)
{
    Partition *partition = pass->work.partition;
    pass->has_skipped_node = true;
    for (GList *link = queue_of(node)->missed.head; link != NULL; link = link->next) {
        MissedRange *missed = link->data;
        if (missed->pass->work.partition == partition) {
            missed->to = pass->offset + 1;
            return;
        }
    }
    MissedRange *missed = g_new(MissedRange, 1);
    *missed = (MissedRange){record_pass_new(partition, NULL, PASS_SETTLE, pass->offset, NULL, 0),
                            pass->offset + 1, target->time.now, nodes_routing(target)};
    record_pass_hold(missed->pass);
    g_queue_push_tail(&queue_of(node)->missed, missed);
}

/* ---- Giving up ---- */

static void end_share(Target *target, Node *node, NodeShare *share)
{
    *weight_of(node, share->pass) -= share->pass->weight;
    work_end_part(target, &share->pass->work);
    g_free(share->keys);
    g_free(share->error);
    g_free(share);
}

Letter deletes_letter_for_outage(const Target *target, const Node *node, int64_t since)
{
    int64_t duration = target->time.now - MIN(since, target->time.now);
    return (Letter){.kind = LETTER_RANGE,
                    .error = node->error != NULL ? node->error : "Redis does not answer",
                    .attempts = MAX(node->attempts, 1),
                    .first_failed = target->time.wall - duration,
                    .node = node->label};
}

/* A first pass leaves no letters, since its settle pass is still to come. */
static void give_up(Target *target, Node *node, NodeShare *share)
{
    share->pass->is_merged = false;
    if (share->pass->pass != PASS_FIRST && !record_pass_is_dropped(share->pass)) {
        Letter letter = deletes_letter_for_outage(target, node, share->failing_since);
        letter.kind = share->bloom != NULL ? LETTER_RANGE : LETTER_KEY;
        letter.error = share->error != NULL ? share->error : letter.error;
        letter.attempts = MAX(share->attempts, 1);
        actions_log(target, LOG_LEVEL_ERROR, "gave up on some keys, which are now dead letters: %s",
                    letter.error);
        node->has_letters = true;
        record_pass_fail(target, share->pass, letter,
                         share->bloom != NULL ? NULL : g_steal_pointer(&share->keys));
    }
    end_share(target, node, share);
}

static void hold(Target *target, Node *node, NodeShare *share)
{
    int64_t now = target->time.now;
    share->failing_since = MIN(share->failing_since, now);
    if (node == nodes_at(target, TOPOLOGY_NO_NODE)) {
        node->failing_since = MIN(node->failing_since, now);
        nodes_look_again(target);
    }
    if (node_is_given_up(target, node) || record_pass_is_dropped(share->pass) ||
        now - share->failing_since >= target->config->give_up_after)
        give_up(target, node, share);
    else
        g_queue_push_tail(&queue_of(node)->held, share);
}

/* ---- Sending ---- */

static void finish_delete(Target *target, Job *job);

static void send_share(Target *target, Node *node, NodeShare *share)
{
    if (!node_is_up(node)) {
        hold(target, node, share);
        return;
    }
    DeleteJob *job =
        job_new(sizeof *job, share->bloom != NULL ? JOB_BLOOM : JOB_DELETE, finish_delete, share);
    job->pass = share->pass->pass;
    job->is_ripe = share->pass->pass != PASS_FIRST || share->pass->is_merged;
    job->record = share->pass->record;
    job->keys = share->keys;
    job->bloom = share->bloom;
    job->done = key_mask_new(share->keys->size);
    job->refused = key_mask_new(share->keys->size);
    queue_of(node)->keys_sent += share->keys->count;
    nodes_run(target, node, &job->job);
}

/* What is to be routed. */
typedef struct {
    NodeShare share; /* is copied for each node, with the keys that are that node's */
    int only;
    bool may_skip; /* a node whose queue is full */
} Shipment;

/* Whether the node is passed over. If so, it will get the record later. */
static bool skips(Target *target, Node *node, RecordPass *pass)
{
    if (pass->is_of_members ? !refuses_members(target, node) : !is_full(node, pass->pass))
        return false;
    pass->is_merged = false;
    if (pass->pass == PASS_SETTLE)
        note_missed(target, node, pass);
    else if (pass->pass == PASS_REREAD)
        deferrals_add(target, pass->work.partition, PB__DEFERRAL__KIND__SETS,
                      pass->record->keys[0]->mapping, "", pass->offset);
    return true;
}

/* Takes `keys`. */
static void ship_to(Target *target, int index, const Shipment *shipment, KeyMask *keys)
{
    Node *node = nodes_at(target, index);
    RecordPass *pass = shipment->share.pass;
    if (shipment->may_skip && skips(target, node, pass)) {
        g_free(keys);
        return;
    }
    NodeShare *share = g_memdup2(&shipment->share, sizeof *share);
    share->keys = keys;
    share->error = NULL;
    work_add_part(&pass->work);
    *weight_of(node, pass) += pass->weight;
    send_share(target, node, share);
}

static int route(const Target *target, Bytes key)
{
    const Topology *topology = nodes_topology(target);
    return topology != NULL ? topology_route(topology, key) : TOPOLOGY_NO_NODE;
}

static void ship_by_key(Target *target, const Shipment *shipment)
{
    const KeyMask *keys = shipment->share.keys;
    size_t count = nodes_count(target) + 1;
    g_autofree KeyMask **masks = g_new0(KeyMask *, count); /* the first is for no node */
    RecordKeys each = {.record = shipment->share.pass->record};
    for (size_t place = 0; record_next_key(&each); place++) {
        if (!key_mask_has(keys, place))
            continue;
        int index = route(target, each.key);
        if (shipment->only != TOPOLOGY_NO_NODE && index != shipment->only)
            continue;
        if (masks[index + 1] == NULL)
            masks[index + 1] = key_mask_new(keys->size);
        key_mask_add(masks[index + 1], place);
    }
    for (size_t i = 0; i < count; i++)
        if (masks[i] != NULL)
            ship_to(target, (int)i - 1, shipment, masks[i]);
}

static void ship(Target *target, const Shipment *shipment)
{
    const NodeShare *share = &shipment->share;
    const Topology *topology = nodes_topology(target);
    if (share->bloom != NULL) {
        g_autofree char *key = bloom_key(target->config, share->bloom);
        int index = route(target, bytes_of_text(key));
        ship_to(target, MAX(index, TOPOLOGY_NO_NODE), shipment, key_mask_new(0));
    } else if (topology == NULL || topology_divides_keys(topology)) {
        ship_by_key(target, shipment);
    } else {
        for (int i = 0; share->keys->count > 0 && i < (int)nodes_count(target); i++)
            if (shipment->only == TOPOLOGY_NO_NODE || shipment->only == i)
                ship_to(target, i, shipment, key_mask_copy(share->keys));
    }
}

void deletes_send(Target *target, RecordPass *pass, const KeyMask *keys, int only, bool may_skip)
{
    NodeShare share = {.pass = pass, .keys = (KeyMask *)keys, .failing_since = NEVER};
    ship(target, &(Shipment){share, only, may_skip});
}

/* Where history is lost, the tail can name only the mappings whose tables it knows. */
static bool sweeps_mapping(const Pb__Record *record, const Mapping *mapping)
{
    bool found = record->recovery != NULL || record->kind == PB__RECORD__KIND__START ||
                 record->kind == PB__RECORD__KIND__HISTORY_LOST;
    for (size_t i = 0; i < record->n_sweeps && !found; i++)
        found = g_str_equal(record->sweeps[i]->mapping, mapping->name);
    return found;
}

bool bloom_job_drops(const DeleteJob *job)
{
    return sweeps_mapping(job->record, job->bloom);
}

static bool has_keys_of(const Pb__Record *record, const Mapping *mapping)
{
    for (size_t i = 0; i < record->n_keys; i++)
        if (g_str_equal(record->keys[i]->mapping, mapping->name))
            return true;
    return false;
}

/* The news goes to the filter's node even in a reread for another, whose slots may have moved. */
void deletes_feed_blooms(Target *target, RecordPass *pass)
{
    const GPtrArray *mappings = target->config->mappings;
    for (size_t i = 0; i < mappings->len; i++) {
        const Mapping *mapping = mappings->pdata[i];
        if (!bloom_is_on(mapping) ||
            !(has_keys_of(pass->record, mapping) || sweeps_mapping(pass->record, mapping)))
            continue;
        NodeShare share = {.pass = pass, .bloom = mapping, .failing_since = NEVER};
        ship(target, &(Shipment){share, TOPOLOGY_NO_NODE, pass->pass != PASS_REREAD});
    }
}

/* ---- Outcomes ---- */

static void reroute(Target *target, Node *node, NodeShare *share)
{
    if (!record_pass_is_dropped(share->pass))
        ship(target, &(Shipment){.share = *share, .only = TOPOLOGY_NO_NODE});
    end_share(target, node, share);
}

static void take_outcome(Target *target, Node *node, NodeShare *share, DeleteJob *job)
{
    RecordPass *pass = share->pass;
    bool has_done_some = job->done->count > 0 || (share->bloom != NULL && job->job.error == NULL);
    share->attempts++;
    pass->is_merged &= job->refused->count == 0;
    key_mask_subtract(share->keys, job->done);
    key_mask_subtract(share->keys, job->refused);
    g_assert(job->job.error != NULL || share->keys->count == 0);
    if (pass->pass != PASS_FIRST && has_done_some)
        probes_acknowledge(target, pass->work.partition, node, pass->offset + 1);
    if (pass->pass != PASS_FIRST && job->refused->count > 0) {
        actions_log(target, LOG_LEVEL_ERROR,
                    "Redis refused some keys, which are now dead letters: %s", job->refusal);
        Letter letter = {.kind = LETTER_KEY,
                         .error = job->refusal,
                         .attempts = share->attempts,
                         .first_failed = target->time.wall};
        record_pass_fail(target, pass, letter, g_steal_pointer(&job->refused));
    }
    replace_text(&share->error, job->job.error);
    if (share->bloom != NULL ? has_done_some : share->keys->count == 0)
        end_share(target, node, share);
    else
        hold(target, node, share);
}

/* What a retired node has done counts for nothing: its successor may already have been probed, and
 * judged on what had been acknowledged by then. */
static void finish_delete(Target *target, Job *base)
{
    DeleteJob *job = (DeleteJob *)base;
    NodeShare *share = base->owner;
    Node *node = base->node;
    queue_of(node)->keys_sent -= share->keys->count;
    if (node->state == NODE_RETIRED || record_pass_is_dropped(share->pass))
        reroute(target, node, share);
    else
        take_outcome(target, node, share, job);
    if (base->error == NULL && queue_of(node)->held.length == 0 && node_is_up(node))
        node->backoff = (Backoff){0};
    g_free(job->done);
    g_free(job->refused);
    g_free(job->refusal);
}

/* ---- What waits ---- */

static void retry_held(Target *target, Node *node, bool reroutes)
{
    GQueue shares = queue_of(node)->held;
    g_queue_init(&queue_of(node)->held);
    for (NodeShare *share; (share = g_queue_pop_head(&shares)) != NULL;)
        (reroutes ? reroute : send_share)(target, node, share);
}

static void end_missed(Target *target, Node *node)
{
    g_autofree MissedRange *missed = g_queue_pop_head(&queue_of(node)->missed);
    work_end_part(target, &missed->pass->work);
}

static void reread_missed(Target *target, const MissedRange *missed, char *label)
{
    RecordPass *pass = missed->pass;
    if (!record_pass_is_dropped(pass))
        rereads_add(target, pass->work.partition, &pass->work,
                    (RereadPlan){.kind = REREAD_MISSED,
                                 .from = pass->offset,
                                 .to = missed->to,
                                 .scope = {label, missed->routing}});
}

void deletes_move_on(Target *target, Node *node)
{
    retry_held(target, node, true);
    for (MissedRange *missed; (missed = g_queue_peek_head(&queue_of(node)->missed)) != NULL;) {
        reread_missed(target, missed, NULL);
        end_missed(target, node);
    }
}

static void tend_missed(Target *target, Node *node)
{
    for (MissedRange *missed; (missed = g_queue_peek_head(&queue_of(node)->missed)) != NULL;) {
        if (target->time.now < stalls_at(target, node)) {
            reread_missed(target, missed, node->label);
        } else if (node_is_given_up(target, node) ||
                   is_due(target, missed->since + target->config->give_up_after)) {
            Letter range = deletes_letter_for_outage(target, node, node->failing_since);
            range.from = missed->pass->offset;
            range.to = missed->to;
            node->has_letters = true;
            record_pass_fail(target, missed->pass, range, NULL);
        } else {
            break;
        }
        end_missed(target, node);
    }
}

static void tend_node(Target *target, Node *node)
{
    NodeQueue *queue = queue_of(node);
    if (queue->held.length > 0 && node_is_up(node) && is_due(target, node->retry_at))
        retry_held(target, node, nodes_keys_move(target));
    for (NodeShare *share; (share = g_queue_peek_head(&queue->held)) != NULL;) {
        int64_t since = MIN(share->failing_since, node->failing_since);
        if (!is_due(target, since + target->config->give_up_after))
            break;
        give_up(target, node, g_queue_pop_head(&queue->held));
    }
    tend_missed(target, node);
    /* The passes that wait for it go on then. */
    if (is_full(node, PASS_FIRST) || is_full(node, PASS_SETTLE) || is_full_of_members(target, node))
        is_due(target, stalls_at(target, node));
}

void deletes_tend(Target *target)
{
    for (int i = TOPOLOGY_NO_NODE; i < (int)nodes_count(target); i++)
        tend_node(target, nodes_at(target, i));
}
