/* A probe goes out only after the deletes that its watermark vouches for were acknowledged. If the
 * server is then the one that the last probe found, it has them all. If not, its watermark says
 * what it lacks, and is left as it is until that has been made good. */
#include "probes.h"

#include "actions.h"
#include "cachetail/base/message.h"
#include "cachetail/target/stored.h"
#include "deferrals.h"
#include "late_passes.h"
#include "recoveries.h"
#include "redis_replicas.h"
#include "replicas.h"
#include "rereads.h"
#include "source_marks.h"
#include "sweeps.h"
#include "terms.h"

/* Far less than the hour for which a promoted server keeps its master_replid2 by default. */
#define SIGHTING_LIFE MINUTE

/* A probe of a node with copies takes dozens of commands, which a service may bill. When idle, that
 * node is left to the probes that the proof of freshness calls for. */
#define COPIES_BUSY_INTERVAL SECOND
#define COPIES_IDLE_INTERVAL (2 * IDLE_INTERVAL)
/* Copies that are current are still written this often, so that the journal has their offsets. */
#define COPIES_LIFE MINUTE

#define UNVERIFIED (-1)
/* In place of a routing: since then, some label of the cluster has begun or ended. */
#define LABELS_CHANGED 0

typedef enum {
    PROBE_IDLE,
    PROBE_SENT,
    /* It may have gone back in time, and on a cluster lost deletes that were redirected to it, for
     * slots that are not yet its own. Only their owners know of those, so the next probe asks. */
    PROBE_SUSPECTS,
    PROBE_REWINDING,
    PROBE_REPAIRED, /* what it found is believed once any sweep that it called for is stored */
} ProbeState;

/* A server and its watermark. */
typedef struct {
    char *identity;
    char *watermark;
    char **copies;    /* as in ProbeJob */
    uint64_t routing; /* when it was found, or LABELS_CHANGED */
} ServerMark;

typedef struct {
    char *label;
    ProbeState state;
    const void *awaited; /* the probe that is sent, or the rewind */
    /* These three are as in pb.NodeProgress. */
    ServerMark believed;
    int64_t acknowledged;
    bool is_new;
    int64_t resumed_end; /* as in WatermarkEvidence */

    ServerMark found; /* while it is being repaired */
    char *swept_for;  /* as in WatermarkEvidence */
    int64_t written_at;
    int64_t verified;
    int64_t late_verified;
    char *error; /* why the last probe failed, on a server that answers */

    /* When the last probe was sent */
    int64_t probed_at;
    int64_t probed_settled;
    int64_t probed_late;
    int64_t probed_version;
    uint64_t probed_mark;    /* for redis_replicas.h */
    uint64_t probed_arrival; /* the node's; 0 has it probed again at once */
} NodeWatermark;

/* When a server was last found healthy, in one block. */
typedef struct {
    int64_t time;
    char identity[];
} ServerSighting;

typedef struct NodeWatermarks {
    GPtrArray *list;
    GHashTable *healthy_identities; /* to the label under which each last was */
    GHashTable *sightings;          /* from a run_id to its ServerSighting */
    Terms terms;
    bool has_met_redis; /* false only until the very first start has learnt its nodes */
    int64_t verified;
    int64_t late_verified;
} NodeWatermarks;

static void server_mark_set(ServerMark *mark, ServerMark value)
{
    replace_text(&mark->identity, value.identity);
    replace_text(&mark->watermark, value.watermark);
    g_strfreev(mark->copies);
    mark->copies = g_strdupv(value.copies);
    mark->routing = value.routing;
}

/* Fills `room` with that text, and returns it. */
static char **repeat_copy(char *room[static WATERMARK_COPIES + 1], char *text)
{
    for (size_t i = 0; i < WATERMARK_COPIES; i++)
        room[i] = text;
    room[WATERMARK_COPIES] = NULL;
    return room;
}

static NodeWatermark *add_node(NodeWatermarks *marks, const char *label)
{
    NodeWatermark *mark = g_new(NodeWatermark, 1);
    *mark = (NodeWatermark){.label = g_strdup(label), .resumed_end = NEVER, .verified = UNVERIFIED};
    server_mark_set(&mark->believed, (ServerMark){.identity = "", .watermark = ""});
    g_ptr_array_add(marks->list, mark);
    return mark;
}

static void node_watermark_free(void *data)
{
    NodeWatermark *mark = data;
    server_mark_set(&mark->believed, (ServerMark){0});
    server_mark_set(&mark->found, (ServerMark){0});
    g_free(mark->label);
    g_free(mark->swept_for);
    g_free(mark->error);
    g_free(mark);
}

static NodeWatermark *find(const Partition *partition, const char *label)
{
    const GPtrArray *list = partition->watermarks->list;
    for (size_t i = 0; i < list->len; i++)
        if (g_str_equal(((NodeWatermark *)list->pdata[i])->label, label))
            return list->pdata[i];
    return NULL;
}

/* NULL if the node has left since, though its label may have come back. */
static NodeWatermark *take_awaiting(const Partition *partition, const void *awaited)
{
    const GPtrArray *list = partition->watermarks->list;
    for (size_t i = 0; i < list->len; i++) {
        NodeWatermark *mark = list->pdata[i];
        if (mark->awaited == awaited) {
            mark->awaited = NULL;
            return mark;
        }
    }
    return NULL;
}

/* A node that joined a cluster before we took the partition up may have had its keys since. */
static void follow_topology(Target *target, Partition *partition, bool saw_it_change)
{
    NodeWatermarks *marks = partition->watermarks;
    if (nodes_topology(target) == NULL)
        return;
    partition_doubt_merged(partition);
    size_t former_count = marks->list->len;
    for (size_t i = marks->list->len; i-- > 0;)
        if (nodes_find(target, ((NodeWatermark *)marks->list->pdata[i])->label) == TOPOLOGY_NO_NODE)
            g_ptr_array_remove_index(marks->list, i);
    bool has_same_labels = marks->list->len == former_count && former_count == nodes_count(target);
    for (size_t i = 0; !has_same_labels && nodes_keys_move(target) && i < marks->list->len; i++) {
        NodeWatermark *mark = marks->list->pdata[i];
        mark->believed.routing = mark->found.routing = LABELS_CHANGED;
    }
    for (size_t i = 0; i < nodes_count(target); i++) {
        const Node *node = nodes_at(target, (int)i);
        if (find(partition, node->label) != NULL)
            continue;
        NodeWatermark *mark = add_node(marks, node->label);
        mark->acknowledged = partition->next[PASS_SETTLE];
        mark->is_new = !marks->has_met_redis || (node->joined_empty && saw_it_change);
    }
    marks->has_met_redis = partition->has_changed = true;
}

void probes_follow_topology(Target *target, Partition *partition)
{
    follow_topology(target, partition, true);
}

void probes_take_up(Target *target, Partition *partition, const Pb__Progress *stored)
{
    NodeWatermarks *marks = partition->watermarks = g_new(NodeWatermarks, 1);
    *marks = (NodeWatermarks){
        .list = g_ptr_array_new_with_free_func(node_watermark_free),
        .healthy_identities = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .sightings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .terms = terms_begin(stored, target->random),
        .has_met_redis = stored->n_nodes > 0,
        .verified = stored->verified,
        .late_verified = stored->late_verified};
    for (size_t i = 0; i < stored->n_nodes; i++) {
        const Pb__NodeProgress *node = stored->nodes[i];
        NodeWatermark *mark = add_node(marks, node->label);
        /* They are met on a new connection, and so each will be judged by its own words. */
        char *room[WATERMARK_COPIES + 1];
        char **copies = node->copy[0] != '\0' ? repeat_copy(room, node->copy) : NULL;
        server_mark_set(&mark->believed,
                        (ServerMark){node->identity, node->watermark, copies, node->routing});
        mark->acknowledged = node->acknowledged;
        mark->is_new = node->is_new;
        mark->resumed_end = partition->known_end;
        g_hash_table_insert(marks->healthy_identities, g_strdup(node->identity),
                            g_strdup(node->label));
    }
    follow_topology(target, partition, false);
}

void probes_drop(Partition *partition)
{
    g_ptr_array_unref(partition->watermarks->list);
    g_hash_table_unref(partition->watermarks->healthy_identities);
    g_hash_table_unref(partition->watermarks->sightings);
    g_clear_pointer(&partition->watermarks, g_free);
}

/* On a cluster, a delete that was sent to one node may have been redirected to any other. */
void probes_acknowledge(Target *target, Partition *partition, const Node *node, int64_t end)
{
    const GPtrArray *list = partition->watermarks->list;
    bool is_everyone = node == NULL || nodes_keys_move(target);
    for (size_t i = 0; i < list->len; i++) {
        NodeWatermark *mark = list->pdata[i];
        if (end > mark->acknowledged && (is_everyone || g_str_equal(mark->label, node->label)))
            mark->acknowledged = end;
    }
}

const char *probes_identity(const Partition *partition, const Node *node)
{
    const NodeWatermark *mark = find(partition, node->label);
    bool is_known =
        mark != NULL && mark->found.identity == NULL && mark->believed.identity[0] != '\0';
    return is_known ? mark->believed.identity : NULL;
}

bool probes_may_miss_losses(const Partition *partition)
{
    const GPtrArray *list = partition->watermarks->list;
    for (size_t i = 0; i < list->len; i++) {
        const NodeWatermark *mark = list->pdata[i];
        if (mark->believed.copies != NULL || mark->believed.identity[0] == '\0')
            return true;
    }
    return list->len == 0;
}

int64_t probes_verified(const Partition *partition)
{
    return partition->watermarks->verified;
}

int64_t probes_late_verified(const Partition *partition)
{
    return partition->watermarks->late_verified;
}

void probes_save(const Target *target, const Partition *partition, GString *progress)
{
    g_autofree char *ring = topology_describe_ring(&target->config->redis);
    Pb__Progress common = PB__PROGRESS__INIT;
    g_autofree char *redis = topology_describe_names(&target->config->redis);
    common.ring = ring;
    common.redis = redis;
    if (partition->source != NULL)
        common.source = partition->source;
    message_append(progress, &common.base);
    terms_save(&partition->watermarks->terms, progress);
    const GPtrArray *list = partition->watermarks->list;
    for (size_t i = 0; i < list->len; i++) {
        const NodeWatermark *mark = list->pdata[i];
        const Node *node = nodes_at(target, nodes_find(target, mark->label));
        Pb__NodeProgress stored = PB__NODE_PROGRESS__INIT;
        stored.label = mark->label;
        stored.identity = mark->believed.identity;
        stored.watermark = mark->believed.watermark;
        for (char **copy = mark->believed.copies; copy != NULL && *copy != NULL; copy++)
            if (**copy != '\0')
                stored.copy = *copy;
        stored.routing = mark->believed.routing;
        stored.acknowledged = mark->acknowledged;
        stored.is_new = mark->is_new;
        if (node->error != NULL && (!node_is_up(node) || node_is_given_up(target, node)))
            stored.error = node->error;
        else if (mark->error != NULL)
            stored.error = mark->error;
        Pb__Progress piece = PB__PROGRESS__INIT;
        piece.nodes = &(Pb__NodeProgress *){&stored};
        piece.n_nodes = 1;
        message_append(progress, &piece.base);
    }
}

/* ---- What a probe has found ---- */

static void believe(Partition *partition, NodeWatermark *mark, ServerMark server)
{
    const char *identity = server.identity;
    if (!g_str_equal(identity, mark->believed.identity) &&
        !g_str_has_prefix(identity, HIDDEN_IDENTITY))
        g_hash_table_insert(partition->watermarks->healthy_identities, g_strdup(identity),
                            g_strdup(mark->label));
    if (server.watermark == NULL)
        server.watermark = "";
    server_mark_set(&mark->believed, server);
    mark->is_new = false;
    mark->resumed_end = NEVER;
    partition->has_changed = true;
}

static void end_rewind(G_GNUC_UNUSED Target *target, const Reread *reread)
{
    NodeWatermark *mark = take_awaiting(reread->work.partition, reread);
    if (mark != NULL)
        mark->state = PROBE_REPAIRED;
}

static void rewind_node(Target *target, Partition *partition, NodeWatermark *mark, const Node *node,
                        RereadPlan plan)
{
    bool is_narrow = nodes_find_scope(target, plan.scope) != TOPOLOGY_NO_NODE;
    actions_log(target, LOG_LEVEL_WARNING,
                "Redis %s may have gone back in time, by a failover or a restart: applying records "
                "%" PRId64 " to %" PRId64 " of partition %u to %s again",
                node->address, plan.from, plan.to - 1, partition->number,
                is_narrow ? "it" : "every node, since slots may be moving,");
    mark->state = PROBE_REWINDING;
    mark->awaited = rereads_add(target, partition, NULL, plan);
}

static void sweep_node(Target *target, Partition *partition, NodeWatermark *mark, const Node *node,
                       const WatermarkVerdict *judged, NodeScope scope)
{
    WatermarkVerdictKind verdict = judged->kind;
    const char *finding = "is another server now, and has no watermark";
    if (verdict == WATERMARK_FOREIGN) {
        finding = "has the watermark of another journal";
        replace_text(&mark->swept_for, judged->watermark);
        /* This is no first start, then, though another node may have nothing to show for it. */
        if (mark->is_new)
            scope = (NodeScope){0};
    } else if (verdict == WATERMARK_RESTORED) {
        finding = "is ahead of the journal, which must have been restored from a backup";
        scope = (NodeScope){0};
    } else if (verdict == WATERMARK_SHARD_LOST) {
        finding = "has lost copies of the watermark, so a shard may have been restored";
    } else if (verdict == WATERMARK_UNSWEPT) {
        finding = "awaits a sweep that was called for elsewhere, or before a restore";
    } else if (verdict == WATERMARK_INHERITED) {
        finding = "shows that this source was followed before, with other state or another name";
        scope = (NodeScope){0};
    }
    if (verdict != WATERMARK_VANISHED && verdict != WATERMARK_SHARD_LOST)
        partition_rule_out_first_start(partition);
    g_autofree char *reason = g_strdup_printf("Redis %s %s", node->address, finding);
    mark->state = PROBE_REPAIRED;
    recoveries_add(target, partition, scope, reason);
}

static char *run_of(const char *identity)
{
    return g_strndup(identity, strcspn(identity, "/"));
}

static void note_sighting(const Target *target, Partition *partition, const char *identity)
{
    if (g_str_has_prefix(identity, HIDDEN_IDENTITY))
        return;
    ServerSighting *sighting = g_malloc(sizeof *sighting + strlen(identity) + 1);
    sighting->time = target->time.now;
    memcpy(sighting->identity, identity, strlen(identity) + 1);
    g_hash_table_insert(partition->watermarks->sightings, run_of(identity), sighting);
}

/* A master draws a new master_replid when it first feeds a replica or an atomic slot migration. It
 * has the same data, unless it has been a replica since it was last seen. */
static void follow_replid(const Target *target, Partition *partition, NodeWatermark *mark,
                          const ProbeJob *probe)
{
    NodeWatermarks *marks = partition->watermarks;
    const char *identity = probe->job.identity;
    g_autofree char *run = run_of(identity);
    const ServerSighting *last = g_hash_table_lookup(marks->sightings, run);
    if (last == NULL || probe->was_promoted || g_str_equal(last->identity, identity) ||
        target->time.now > last->time + SIGHTING_LIFE)
        return;
    const char *label = g_hash_table_lookup(marks->healthy_identities, last->identity);
    if (label != NULL)
        g_hash_table_insert(marks->healthy_identities, g_strdup(identity), g_strdup(label));
    if (g_str_equal(mark->believed.identity, last->identity))
        replace_text(&mark->believed.identity, identity);
}

static void take_healthy(Target *target, Partition *partition, NodeWatermark *mark,
                         const ProbeJob *probe)
{
    ServerMark server = {probe->job.identity, probe->found, probe->copies, nodes_routing(target)};
    char *room[WATERMARK_COPIES + 1];
    if (probe->replaced) {
        server.watermark = probe->replacement;
        server.copies = probe->copies != NULL ? repeat_copy(room, probe->replacement) : NULL;
        mark->written_at = target->time.now;
    }
    believe(partition, mark, server);
    note_sighting(target, partition, probe->job.identity);
    /* After a surprise nothing was written, so that is still to do. */
    if (!probe_is_as_expected(probe)) {
        mark->probed_arrival = 0;
    } else if (probe->doubt == NULL) {
        mark->verified = mark->probed_settled;
        mark->late_verified = mark->probed_late;
    }
}

static void judge(Target *target, Partition *partition, NodeWatermark *mark, const ProbeJob *probe)
{
    const Node *node = probe->job.node;
    /* A server that comes back to its label has missed what went to the other meanwhile. One that
     * is a ring's node already has had only its own share of the keys. */
    const char *known_as =
        g_hash_table_lookup(partition->watermarks->healthy_identities, probe->job.identity);
    bool is_relabelled =
        known_as != NULL && (nodes_keys_move(target) || !g_str_equal(known_as, mark->label));
    bool is_borrowed = is_relabelled && target->config->redis.mode == REDIS_RING &&
                       nodes_find(target, known_as) != TOPOLOGY_NO_NODE;
    WatermarkEvidence evidence = {
        .terms = &partition->watermarks->terms,
        .journal = target->journal_id,
        .repayments = partition->repayments_begun,
        .recovery_end = partition->recovery_end,
        .resumed_end = mark->resumed_end,
        .old_identity = mark->believed.identity,
        .old_watermark = mark->believed.watermark,
        .old_copies = mark->believed.copies,
        .acknowledged = MIN(mark->acknowledged, partition->next[PASS_SETTLE]),
        .is_new = mark->is_new || (is_relabelled && !is_borrowed),
        .swept_for = mark->swept_for,
        .may_have_migrated =
            is_borrowed || (nodes_keys_move(target) && mark->believed.routing == LABELS_CHANGED),
        .identity = probe->job.identity,
        .watermark = probe->found,
        .copies = probe->copies,
        .has_inherited_mark = probe->has_mark && mark->is_new && !node->joined_empty};
    WatermarkVerdict verdict = watermark_judge(&evidence);
    if (verdict.kind != WATERMARK_RESTORED)
        mark->resumed_end = NEVER;
    if (verdict.has_rival)
        actions_log(target, LOG_LEVEL_ERROR,
                    "Redis %s: another instance is also named \"%s\", so a failover or a restart "
                    "of Redis may cost a sweep; give each instance its own `name`",
                    node->address, target->config->name);
    if (verdict.kind != WATERMARK_HEALTHY || !probe_is_as_expected(probe))
        partition_doubt_merged(partition);
    if (verdict.kind == WATERMARK_HEALTHY) {
        take_healthy(target, partition, mark, probe);
        return;
    }
    mark->verified = partition->watermarks->verified = UNVERIFIED;
    mark->late_verified = partition->watermarks->late_verified = UNVERIFIED;
    partition->has_changed = true;
    if (nodes_keys_move(target) && probe->cluster == NULL) {
        mark->state = PROBE_SUSPECTS;
        return;
    }
    /* The damage is on this node alone only if no key has moved since it was last healthy. */
    NodeScope scope = {probe->may_be_resharding ? NULL : mark->label, mark->believed.routing};
    server_mark_set(&mark->found, (ServerMark){probe->job.identity, probe->found, probe->copies,
                                               nodes_routing(target)});
    if (verdict.kind == WATERMARK_REWIND)
        rewind_node(target, partition, mark, node,
                    (RereadPlan){.kind = REREAD_REWIND,
                                 .from = verdict.sweeps_from,
                                 .to = evidence.acknowledged,
                                 .keys_from = verdict.keys_from,
                                 .scope = scope,
                                 .on_end = end_rewind});
    else
        sweep_node(target, partition, mark, node, &verdict, scope);
}

static void finish_probe(Target *target, Job *job)
{
    ProbeJob *probe = (ProbeJob *)job;
    Partition *partition = job->owner;
    if (probe->denial != NULL)
        actions_log(target, LOG_LEVEL_ERROR,
                    "Redis %s: cannot keep the watermark: %s. Deletes go on, but a failover or a "
                    "restart of Redis may cost a sweep; it needs GET, SET and EVAL on ~cachetail*",
                    job->node->address, probe->denial);
    if (probe->doubt != NULL)
        actions_log(target, LOG_LEVEL_WARNING, "cannot tell where a name leads: %s", probe->doubt);
    NodeWatermark *mark = partition_is_dropped(partition) ? NULL : take_awaiting(partition, job);
    if (mark != NULL) {
        mark->state = PROBE_IDLE;
        replace_text(&mark->error, job->error == NULL  ? probe->doubt
                                   : job->disconnected ? NULL
                                                       : job->error);
        if (job->error == NULL && job->node->state != NODE_RETIRED) {
            redis_replicas_take(target, job->node, mark->probed_mark, &probe->replication);
            follow_replid(target, partition, mark, probe);
            judge(target, partition, mark, probe);
        }
    }
    partition_unref(partition);
    topology_unref(probe->cluster);
    g_free(probe->key);
    g_free(probe->expected_identity);
    g_free(probe->expected);
    g_free(probe->replacement);
    g_free(probe->found);
    g_free(probe->denial);
    g_free(probe->doubt);
    g_strfreev(probe->expected_copies);
    g_strfreev(probe->copies);
    g_strfreev(probe->marks);
}

/* ---- Sending probes ---- */

static char *next_watermark(const Target *target, const Partition *partition,
                            const NodeWatermark *mark, const Node *node)
{
    int64_t settled = partition_settled(partition);
    int64_t sweeps_from = partition->number == 0 ? sweeps_lowest_offset(target, node) : NEVER;
    sweeps_from = MIN(sweeps_from, deferrals_lowest(partition));
    int64_t owed_from = replicas_lowest(target, partition, NEVER);
    /* A term that is not stored yet would be unknown after a crash. */
    const Terms *terms = &partition->watermarks->terms;
    Watermark watermark = {.term = partition->has_saved ? terms->present : terms->earlier[0].number,
                           .settled = settled,
                           .sweeps_from = MIN(settled, sweeps_from),
                           .owed_from = MIN(late_passes_done(partition), owed_from),
                           .repayments = partition->repayments_ended,
                           .recovery_end = partition->recovery_end};
    Watermark old;
    if (mark->believed.copies != NULL && target->time.now < mark->written_at + COPIES_LIFE &&
        watermark_parse(mark->believed.watermark, target->journal_id, &old) &&
        watermark_is_current(&old, &watermark, mark->acknowledged))
        watermark = old;
    return watermark_format(target->journal_id, &watermark);
}

/* Rises when a watermark may have more to say though the settled offset has not moved. */
static int64_t other_words_version(const Target *target, const Partition *partition)
{
    return partition->repayments_ended + deferrals_version(partition) +
           (partition->number == 0 ? (int64_t)sweeps_version(target) : 0);
}

static void send_probe(Target *target, Partition *partition, NodeWatermark *mark, int index)
{
    Node *node = nodes_at(target, index);
    ProbeJob *probe = job_new(sizeof *probe, JOB_PROBE, finish_probe, partition_ref(partition));
    probe->key =
        progress_watermark_key(target->config, partition->number, nodes_topology(target), index);
    probe->expected_identity = g_strdup(mark->believed.identity);
    probe->expected = g_strdup(mark->believed.watermark);
    probe->expected_copies = g_strdupv(mark->believed.copies);
    probe->node_count = nodes_count(target);
    probe->replacement = next_watermark(target, partition, mark, node);
    if (mark->state == PROBE_SUSPECTS)
        probe->cluster = topology_ref(nodes_topology(target));
    /* The partition's last owner may have read a barrier that a `wait` still waits for. */
    int64_t asked_at = MAX(partition->barrier_read_at, partition->taken_up_at);
    probe->name_after = redis_goes_by_name(&target->config->redis)
                            ? MAX(asked_at, target->time.now - REDIS_NAME_INTERVAL)
                            : NEVER;
    if (partition->source != NULL)
        probe->marks = source_marks_list(target, partition->source, index);
    node->replicas.asked_at = target->time.now;
    mark->probed_mark = redis_replicas_mark(target);
    mark->state = PROBE_SENT;
    mark->awaited = probe;
    mark->probed_at = target->time.now;
    mark->probed_settled = partition_settled(partition);
    mark->probed_late = late_passes_done(partition);
    mark->probed_version = other_words_version(target, partition);
    mark->probed_arrival = node->arrival;
    nodes_run(target, node, &probe->job);
}

static bool wants_probe(Target *target, const Partition *partition, const NodeWatermark *mark,
                        const Node *node)
{
    if (!node_is_up(node) || (mark->state != PROBE_IDLE && mark->state != PROBE_SUSPECTS))
        return false;
    int64_t settled = partition_settled(partition);
    bool is_awaited_by_wait =
        mark->probed_settled < partition->barrier_end && partition->barrier_end <= settled;
    if (mark->state == PROBE_SUSPECTS || mark->probed_arrival != node->arrival ||
        is_awaited_by_wait || redis_replicas_want_probe(target, node))
        return true;
    bool is_behind =
        mark->verified < settled || mark->probed_version != other_words_version(target, partition);
    int64_t interval = is_behind ? BUSY_INTERVAL : IDLE_INTERVAL;
    if (mark->believed.copies != NULL)
        interval = is_behind ? COPIES_BUSY_INTERVAL : COPIES_IDLE_INTERVAL;
    return is_due(target, mark->probed_at + interval);
}

void probes_tend(Target *target, Partition *partition)
{
    bool is_recovering =
        partition->recoveries > 0 || partition->saved_recovery_end != partition->recovery_end;
    if (nodes_topology(target) == NULL || is_recovering)
        return;
    /* The first probe of all looks for the source's marks, so it waits for the start record. */
    if (partition->number == 0 && partition->first_start == FIRST_START_TO_COME &&
        partition->source == NULL)
        return;
    int64_t verified = partition_settled(partition);
    int64_t late_verified = late_passes_done(partition);
    for (int i = 0; i < (int)nodes_count(target); i++) {
        const Node *node = nodes_at(target, i);
        NodeWatermark *mark = find(partition, node->label);
        if (mark->state == PROBE_REPAIRED) {
            believe(partition, mark, mark->found);
            server_mark_set(&mark->found, (ServerMark){0});
            mark->state = PROBE_IDLE;
            mark->probed_arrival = 0;
        }
        if (wants_probe(target, partition, mark, node))
            send_probe(target, partition, mark, i);
        verified = MIN(verified, mark->verified);
        late_verified = MIN(late_verified, mark->late_verified);
    }
    /* It falls when a replica that was left out has its late passes to come. */
    partition->has_changed |= late_verified != partition->watermarks->late_verified;
    partition->watermarks->late_verified = late_verified;
    if (verified > partition->watermarks->verified) {
        partition->watermarks->verified = verified;
        partition->has_changed = true;
    }
}
