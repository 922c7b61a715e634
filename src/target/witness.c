/* A probe goes out only after the deletes that its watermark vouches for were acknowledged. If the
 * server is then the one that the last probe found, it has them all. If not, its watermark says
 * what it lacks, and is left as it is until that has been made good. */
#include "engine.h"
#include "watermark.h"

typedef struct {
    ProbeJob job;
    Partition *partition;
    int64_t settled;
} Probe;

static Witness *witness_new(const char *label, const char *identity, const char *watermark)
{
    Witness *witness = g_new(Witness, 1);
    *witness = (Witness){.label = g_strdup(label),
                         .identity = g_strdup(identity),
                         .watermark = g_strdup(watermark),
                         .verified = -1,
                         .probe_now = true};
    return witness;
}

static void witness_free(void *data)
{
    Witness *witness = data;
    g_free(witness->label);
    g_free(witness->identity);
    g_free(witness->watermark);
    g_free(witness->swept_for);
    g_free(witness->error);
    g_free(witness->found_identity);
    g_free(witness->found_watermark);
    topology_unref(witness->topology);
    g_free(witness);
}

static Witness *find(const Partition *partition, const char *label)
{
    for (size_t i = 0; i < partition->witnesses->len; i++) {
        Witness *witness = partition->witnesses->pdata[i];
        if (g_str_equal(witness->label, label))
            return witness;
    }
    return NULL;
}

void witnesses_restore(Partition *partition, const Pb__Progress *stored)
{
    partition->witnesses = g_ptr_array_new_with_free_func(witness_free);
    partition->sound_identities = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    partition->has_met_redis = stored->n_nodes > 0;
    for (size_t i = 0; i < stored->n_nodes; i++) {
        const Pb__NodeProgress *node = stored->nodes[i];
        Witness *witness = witness_new(node->label, node->identity, node->watermark);
        witness->acknowledged = node->acknowledged;
        witness->is_new = node->is_new;
        g_ptr_array_add(partition->witnesses, witness);
        g_hash_table_add(partition->sound_identities, g_strdup(node->identity));
    }
    witnesses_follow_topology(partition);
}

void witnesses_follow_topology(Partition *partition)
{
    Engine *engine = partition->engine;
    if (engine->topology == NULL)
        return;
    for (size_t i = partition->witnesses->len; i-- > 0;)
        if (nodes_find(engine, ((Witness *)partition->witnesses->pdata[i])->label) < 0)
            g_ptr_array_remove_index(partition->witnesses, i);
    for (size_t i = 0; i < engine->nodes->len; i++) {
        const Node *node = engine->nodes->pdata[i];
        if (find(partition, node->label) != NULL)
            continue;
        Witness *witness = witness_new(node->label, "", "");
        witness->acknowledged = partition->settle_next;
        witness->is_new = !partition->has_met_redis || (node->joined_empty && partition->is_loaded);
        g_ptr_array_add(partition->witnesses, witness);
    }
    partition->has_met_redis = partition->changed = true;
}

/* On a cluster, a delete that was sent to one node may have been redirected to any other. */
void witnesses_acknowledge(Partition *partition, const char *label, int64_t end)
{
    bool everyone = label == NULL || partition->engine->config->redis.mode == REDIS_CLUSTER;
    for (size_t i = 0; i < partition->witnesses->len; i++) {
        Witness *witness = partition->witnesses->pdata[i];
        if (end > witness->acknowledged && (everyone || g_str_equal(witness->label, label)))
            witness->acknowledged = end;
    }
}

const char *witness_identity(const Partition *partition, const char *label)
{
    const Witness *witness = find(partition, label);
    return witness != NULL && witness->found_identity == NULL && witness->identity[0] != '\0'
               ? witness->identity
               : NULL;
}

void witnesses_probe_now(Engine *engine, const char *label)
{
    for (unsigned i = 0; i < engine->partition_count; i++) {
        Witness *witness = partition_find(engine, i) ? find(engine->partitions[i], label) : NULL;
        if (witness != NULL)
            witness->probe_now = true;
    }
}

void witnesses_append(const Partition *partition, GByteArray *packed)
{
    const Engine *engine = partition->engine;
    for (size_t i = 0; i < partition->witnesses->len; i++) {
        const Witness *witness = partition->witnesses->pdata[i];
        int index = nodes_find(engine, witness->label);
        const Node *node = index >= 0 ? engine->nodes->pdata[index] : engine->nowhere;
        Pb__NodeProgress stored = PB__NODE_PROGRESS__INIT;
        stored.label = witness->label;
        stored.identity = witness->identity;
        stored.watermark = witness->watermark;
        stored.acknowledged = witness->acknowledged;
        stored.is_new = witness->is_new;
        if (node->error != NULL && (node->is_down || node_is_given_up(engine, node)))
            stored.error = node->error;
        else if (witness->error != NULL)
            stored.error = witness->error;
        Pb__Progress progress = PB__PROGRESS__INIT;
        progress.nodes = &(Pb__NodeProgress *){&stored};
        progress.n_nodes = 1;
        progress_append(packed, &progress);
    }
}

/* ---- Probes ---- */

static char *next_watermark(const Partition *partition, const Witness *witness, int64_t settled)
{
    Engine *engine = partition->engine;
    /* On a cluster, another node's scan may yet delete here, if a slot is on its way. */
    const char *label = engine->config->redis.mode == REDIS_CLUSTER ? NULL : witness->label;
    int64_t sweeps_from =
        partition->number == 0 ? sweeper_lowest_offset(engine->sweeper, label) : NEVER;
    int64_t owed_from = debts_lowest(partition, false);
    Watermark watermark = {.settled = settled,
                           .sweeps_from = MIN(settled, sweeps_from),
                           .owed_from = MIN(settled, owed_from),
                           .repayments = partition->repayments_ended};
    return watermark_format(journal_id(engine->journal), &watermark);
}

/* Rises when a watermark may have more to say though the settled offset has not moved. */
static int64_t count_extras(const Partition *partition)
{
    return partition->repayments_ended +
           (partition->number == 0 ? (int64_t)partition->engine->sweeper_version : 0);
}

static void send_probe(Partition *partition, Witness *witness, size_t index, int64_t settled)
{
    Engine *engine = partition->engine;
    char *key = progress_watermark_key(engine->config, partition->number, engine->topology, index);
    Probe *probe = g_new(Probe, 1);
    *probe = (Probe){.job = {.job.kind = JOB_PROBE,
                             .key = key,
                             .expected_identity = g_strdup(witness->identity),
                             .expected = g_strdup(witness->watermark),
                             .replacement = next_watermark(partition, witness, settled)},
                     .partition = partition_ref(partition),
                     .settled = settled};
    if (witness->asks_cluster)
        probe->job.cluster = topology_ref(engine->topology);
    witness->is_probing = true;
    witness->probe_now = witness->asks_cluster = false;
    witness->probed_at = engine->now;
    witness->probed_settled = settled;
    witness->probed_extras = count_extras(partition);
    lane_submit(((Node *)engine->nodes->pdata[index])->lane, &probe->job.job);
}

static void believe(Partition *partition, Witness *witness, const char *identity,
                    const char *watermark)
{
    if (!g_str_equal(identity, witness->identity) && !g_str_has_prefix(identity, HIDDEN_IDENTITY))
        g_hash_table_add(partition->sound_identities, g_strdup(identity));
    replace_text(&witness->identity, identity);
    replace_text(&witness->watermark, watermark != NULL ? watermark : "");
    witness->is_new = false;
    topology_unref(witness->topology);
    witness->topology = topology_ref(partition->engine->topology);
    partition->changed = true;
}

static void rewind_node(Partition *partition, Witness *witness, const Node *node, Verdict verdict,
                        int64_t to, char *scope)
{
    log_warning("Redis %s may have gone back in time, by a failover or a restart: applying records "
                "%" PRId64 " to %" PRId64 " of partition %u to %s again",
                node->address, verdict.sweeps_from, to - 1, partition->number,
                scope != NULL ? "it" : "every node, since slots may be moving,");
    witness->is_rewinding = true;
    redo_start(&(Redo){.kind = REDO_REWIND,
                       .partition = partition,
                       .from = verdict.sweeps_from,
                       .to = to,
                       .keys_from = verdict.keys_from,
                       .node = scope,
                       .witness = witness->label,
                       .former = witness->topology});
}

static void judge(Partition *partition, Witness *witness, const Node *node, const Probe *probe)
{
    const ProbeJob *job = &probe->job;
    Evidence evidence = {.journal = journal_id(partition->engine->journal),
                         .repayments = partition->repayments_begun,
                         .old_identity = witness->identity,
                         .old_watermark = witness->watermark,
                         .acknowledged = MIN(witness->acknowledged, partition->settle_next),
                         .is_new =
                             witness->is_new ||
                             g_hash_table_contains(partition->sound_identities, job->identity),
                         .swept_for = witness->swept_for,
                         .identity = job->identity,
                         .watermark = job->found};
    Verdict verdict = watermark_judge(&evidence);
    if (verdict.has_rival)
        log_error("Redis %s: another instance is also named \"%s\", so a failover or a restart of "
                  "Redis may cost a sweep; give each instance its own `name`",
                  node->address, partition->engine->config->name);
    if (verdict.kind == VERDICT_SOUND) {
        /* After a surprise nothing was written, so that is still to do. */
        bool as_expected = g_str_equal(job->identity, job->expected_identity) &&
                           g_str_equal(job->found != NULL ? job->found : "", job->expected);
        believe(partition, witness, job->identity, job->replaced ? job->replacement : job->found);
        witness->probe_now |= !as_expected;
        witness->verified = as_expected ? probe->settled : witness->verified;
        return;
    }
    witness->verified = partition->verified = -1;
    partition->changed = true;
    /* It may also have lost deletes that were redirected to it, for slots that are not yet its own.
     * Only their owners know of those, so they are asked before the damage is mended. */
    if (partition->engine->config->redis.mode == REDIS_CLUSTER && job->cluster == NULL) {
        witness->asks_cluster = witness->probe_now = true;
        return;
    }
    char *scope = job->may_be_resharding ? NULL : witness->label;
    witness->found_identity = g_strdup(job->identity);
    witness->found_watermark = g_strdup(job->found);
    if (verdict.kind == VERDICT_REWIND) {
        rewind_node(partition, witness, node, verdict, evidence.acknowledged, scope);
        return;
    }
    if (verdict.kind == VERDICT_FOREIGN)
        replace_text(&witness->swept_for, job->found);
    /* If a tail is yet to start, it is not the first. */
    if (verdict.kind == VERDICT_FOREIGN && partition->first_start == 0)
        partition->first_start = -1;
    g_autofree char *reason = g_strdup_printf(
        verdict.kind == VERDICT_FOREIGN ? "Redis %s has the watermark of another journal"
                                        : "Redis %s is another server now, and has no watermark",
        node->address);
    recovery_request(partition, scope, reason);
}

void witness_take_probe(Engine *engine, Node *node, Job *job)
{
    Probe *probe = (Probe *)job;
    if (job->disconnected)
        node_failed(engine, node, job);
    else if (job->error != NULL)
        router_refresh(engine->router);
    if (probe->job.denial != NULL)
        log_error("Redis %s: cannot keep the watermark: %s. Deletes go on, but a failover or a "
                  "restart of Redis may cost a sweep; it needs GET, SET and EVAL on ~cachetail*",
                  node->address, probe->job.denial);
    Witness *witness = probe->partition->is_dropped ? NULL : find(probe->partition, node->label);
    if (witness != NULL) {
        witness->is_probing = false;
        replace_text(&witness->error, job->disconnected ? NULL : job->error);
        if (job->error == NULL)
            judge(probe->partition, witness, node, probe);
    }
    partition_unref(probe->partition);
    topology_unref(probe->job.cluster);
    char *texts[] = {job->error,          probe->job.key,         probe->job.expected_identity,
                     probe->job.expected, probe->job.replacement, probe->job.identity,
                     probe->job.found,    probe->job.denial};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    g_free(probe);
}

void witness_rewound(Partition *partition, const char *label)
{
    Witness *witness = find(partition, label);
    if (witness != NULL)
        witness->is_rewinding = false;
}

static bool wants_probe(Partition *partition, const Witness *witness, int64_t settled)
{
    if (witness->probe_now ||
        (witness->probed_settled < partition->barrier_end && partition->barrier_end <= settled))
        return true;
    bool is_behind =
        witness->verified < settled || witness->probed_extras != count_extras(partition);
    return engine_is_due(partition->engine, witness->probed_at + (is_behind ? TICK : BEAT));
}

void witnesses_tend(Partition *partition)
{
    Engine *engine = partition->engine;
    if (engine->topology == NULL || partition->recoveries > 0 ||
        partition->saved_recovery_end != partition->recovery_end)
        return;
    int64_t settled = partition_settled(partition);
    int64_t verified = settled;
    for (size_t i = 0; i < engine->nodes->len; i++) {
        const Node *node = engine->nodes->pdata[i];
        Witness *witness = find(partition, node->label);
        if (witness->found_identity != NULL && !witness->is_rewinding) {
            believe(partition, witness, witness->found_identity, witness->found_watermark);
            g_clear_pointer(&witness->found_identity, g_free);
            g_clear_pointer(&witness->found_watermark, g_free);
            witness->probe_now = true;
        }
        if (!witness->is_probing && !witness->is_rewinding && !node->is_down &&
            wants_probe(partition, witness, settled))
            send_probe(partition, witness, i, settled);
        verified = MIN(verified, witness->verified);
    }
    if (verified > partition->verified) {
        partition->verified = verified;
        partition->changed = true;
    }
}
