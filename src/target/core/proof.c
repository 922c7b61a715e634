#include "cachetail/target/proof.h"

#include "cachetail/mapping/content.h"
#include "cachetail/target/jobs.h"

#include <inttypes.h>

/* A process that has just lost a partition may store old progress over the new owner's. Another
 * barrier makes that one write again. */
#define BARRIER_INTERVAL (5 * SECOND)

struct Proof {
    const Config *config;
    const char *journal_id;
    const Mapping *mapping; /* NULL for all */
    bool all_passes;
    int64_t delay;
    int64_t deadline;
    unsigned count;
    int64_t *ends; /* the offset after each partition's first barrier; NULL until there are any */
    bool *is_done;
    int64_t barriers_due_at;
    int64_t sweeps_end; /* partition 0 must also reach the sweeps that recoveries have appended */

    /* The round in progress. Partition 0 comes last, since others may add to what it must reach. */
    unsigned unvisited;
    GString *pending;
    GHashTable *held_back; /* the names of mappings with something pending; "" stands for all */
    uint64_t letters;
    bool has_stuck_letters;
    bool is_settled; /* every partition is, so all the dead letters have been counted */

    char *last_pending;
    GHashTable *last_held_back;
    GHashTable *servers;
    bool has_other_names;
};

static void begin_round(Proof *proof)
{
    proof->unvisited = proof->count;
    proof->letters = 0;
    proof->has_stuck_letters = false;
    proof->is_settled = true;
    g_string_truncate(proof->pending, 0);
    proof->held_back = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

Proof *proof_new(const Config *config, const char *journal_id, unsigned partitions,
                 ProofScope scope, int64_t deadline)
{
    Proof *proof = g_new(Proof, 1);
    *proof = (Proof){
        .config = config,
        .journal_id = journal_id,
        .mapping = scope.mapping != NULL ? config_find_mapping(config, scope.mapping, NULL) : NULL,
        .all_passes = scope.all_passes,
        .delay = scope.all_passes ? config->last_delay : config->settle,
        .deadline = deadline,
        .count = partitions,
        .is_done = g_new0(bool, partitions),
        .pending = g_string_new(NULL),
        .servers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    begin_round(proof);
    return proof;
}

void proof_free(Proof *proof)
{
    if (proof == NULL)
        return;
    g_free(proof->ends);
    g_free(proof->is_done);
    g_string_free(proof->pending, true);
    g_free(proof->last_pending);
    g_hash_table_unref(proof->held_back);
    g_clear_pointer(&proof->last_held_back, g_hash_table_unref);
    g_hash_table_unref(proof->servers);
    g_free(proof);
}

PackedRecords *proof_barriers(const Proof *proof, Instant time)
{
    if (time.now < proof->barriers_due_at)
        return NULL;
    Pb__Record barrier = PB__RECORD__INIT;
    barrier.kind = PB__RECORD__KIND__BARRIER;
    barrier.time = time.wall;
    PackedRecords *records = packed_records_new();
    for (unsigned i = 0; i < proof->count; i++)
        if (!proof->is_done[i])
            packed_records_add(records, i, &barrier);
    return records;
}

void proof_appended(Proof *proof, const PackedRecords *barriers, Instant time)
{
    proof->barriers_due_at = time.now + BARRIER_INTERVAL;
    if (proof->ends != NULL)
        return;
    proof->ends = g_new(int64_t, proof->count);
    for (size_t i = 0; i < barriers->count; i++)
        proof->ends[barriers->entries[i].partition] = barriers->entries[i].offset + 1;
}

/* Partitions mostly wait for the same things, which are said once. */
G_GNUC_PRINTF(2, 3) static void note_pending(Proof *proof, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (strstr(proof->pending->str, text) == NULL)
        g_string_append_printf(proof->pending, "%s%s", proof->pending->len > 0 ? "; " : "", text);
}

static bool concerns(const Proof *proof, const char *name, const Mapping *mapping)
{
    if (name[0] == '\0')
        return true;
    const Mapping *named = config_find_mapping(proof->config, name, NULL);
    return named == NULL || mappings_share_a_key(named, mapping);
}

static bool counts(const Proof *proof, const char *mapping)
{
    return proof->mapping == NULL || concerns(proof, mapping, proof->mapping);
}

static void hold_back(Proof *proof, const char *mapping)
{
    g_hash_table_add(proof->held_back, g_strdup(mapping));
}

static void note_servers(Proof *proof, const Pb__Progress *progress)
{
    for (size_t i = 0; i < progress->n_nodes; i++) {
        const Pb__NodeProgress *node = progress->nodes[i];
        const char *former = g_hash_table_lookup(proof->servers, node->label);
        bool is_same = former == NULL || g_str_equal(former, node->identity) ||
                       (g_str_has_prefix(former, HIDDEN_IDENTITY) &&
                        g_str_has_prefix(node->identity, HIDDEN_IDENTITY));
        g_hash_table_insert(proof->servers, g_strdup(node->label),
                            g_strdup(is_same ? node->identity : ""));
    }
}

static bool check_passes(Proof *proof, const Pb__Progress *progress, int64_t end)
{
    if (progress->verified >= end)
        return true;
    bool is_explained = false;
    for (size_t i = 0; i < progress->n_nodes; i++) {
        if (progress->nodes[i]->error[0] != '\0') {
            note_pending(proof, "Redis is not answering as it should (%s)",
                         progress->nodes[i]->error);
            is_explained = true;
        }
    }
    if (progress->applied < end)
        note_pending(proof, "the first pass has not come this far (is the apply role running?)");
    else if (progress->settled < end && !is_explained)
        note_pending(proof, "the settle pass has not come this far (it waits until MySQL and its "
                            "replicas show each change, then for `settle`, then for Redis)");
    else if (!is_explained)
        note_pending(proof, "Redis's watermark has not been confirmed");
    return false;
}

/* An earlier release stores no delays, and makes no late pass. */
static bool check_delay(Proof *proof, const Pb__Progress *progress, int64_t end)
{
    const Pb__Delays *delays = progress->delays;
    if (delays != NULL ? (proof->all_passes ? delays->last : delays->first) < proof->delay
                       : proof->all_passes)
        note_pending(proof, "the service runs with a shorter `settle` than the file's; reload it");
    else if (proof->all_passes && progress->late_verified < end)
        note_pending(proof, "the late pass has not come this far");
    else
        return true;
    return false;
}

/* An earlier release stores neither. */
static bool check_routing(Proof *proof, const Pb__Progress *progress)
{
    if (progress->redis[0] == '\0')
        return true;
    g_autofree char *names = topology_describe_names(&proof->config->redis);
    g_autofree char *ring = topology_describe_ring(&proof->config->redis);
    g_autofree char *ours = topology_digest_ring(ring),
                    *theirs = topology_digest_ring(progress->ring);
    proof->has_other_names |= !g_str_equal(names, progress->redis);
    if (!g_str_equal(ours, theirs))
        note_pending(proof, "the service runs with another ring than the file's; reload it");
    return g_str_equal(ours, theirs);
}

static bool check_sweeps(Proof *proof, const Pb__SweepSet *sweeps, int64_t end)
{
    bool is_clear = true;
    for (size_t i = 0; sweeps != NULL && i < sweeps->n_pending; i++) {
        const Pb__PendingSweep *sweep = sweeps->pending[i];
        const char *mapping = sweep->sweep != NULL ? sweep->sweep->mapping : "";
        if (!sweep->settles || sweep->settle_offset >= end || !counts(proof, mapping))
            continue;
        is_clear = false;
        hold_back(proof, mapping);
        if (sweeps->paused)
            note_pending(proof, "a sweep of \"%s\" is paused (see `cachetail sweep resume`)",
                         mapping);
        else if (sweep->error[0] != '\0')
            note_pending(proof, "a sweep of \"%s\" is held up (%s)", mapping, sweep->error);
        else
            note_pending(proof, "a sweep of \"%s\" is still running", mapping);
    }
    return is_clear;
}

static bool check_deferrals(Proof *proof, const Pb__Progress *progress, int64_t end)
{
    bool is_clear = true;
    for (size_t i = 0; i < progress->n_deferrals; i++) {
        const Pb__Deferral *deferral = progress->deferrals[i];
        if (deferral->from >= end || !counts(proof, deferral->mapping))
            continue;
        is_clear = false;
        hold_back(proof, deferral->mapping);
        if (deferral->kind == PB__DEFERRAL__KIND__SWEEPS)
            note_pending(proof, "a sweep of \"%s\" is still running", deferral->mapping);
        else if (deferral->kind == PB__DEFERRAL__KIND__SETS)
            note_pending(proof, "sets of \"%s\" are still being read, which `sweep_rate` paces",
                         deferral->mapping);
        else
            note_pending(proof, "changes of \"%s\" wait for its index (see `cachetail status`)",
                         deferral->mapping);
    }
    return is_clear;
}

static bool check_replicas(Proof *proof, const Pb__Progress *progress, int64_t end)
{
    bool is_clear = true;
    for (size_t i = 0; i < progress->n_owed; i++) {
        if (progress->owed[i]->from < end) {
            note_pending(proof, "replica %s is behind, and its settle pass is still pending",
                         progress->owed[i]->replica);
            is_clear = false;
        }
    }
    return is_clear;
}

/* A node that answers again has its letters replayed at once, and that may happen at any time. */
static bool replays_in_time(const Proof *proof, const Pb__Progress *progress, Instant time)
{
    if (progress->next_replay == 0)
        return false;
    for (size_t i = 0; i < progress->n_nodes; i++)
        if (progress->nodes[i]->error[0] != '\0')
            return true;
    return progress->n_nodes == 0 || progress->next_replay - time.wall < proof->deadline - time.now;
}

static uint64_t count_letters(Proof *proof, const Pb__Progress *progress)
{
    uint64_t letters = 0;
    for (size_t i = 0; i < progress->n_letters; i++) {
        const Pb__LetterCount *each = progress->letters[i];
        if (each->count > 0 && counts(proof, each->mapping)) {
            letters += each->count;
            hold_back(proof, each->mapping);
        }
    }
    return letters;
}

/* All else is done, and the same must be true of an earlier progress that Redis's replicas have. */
static bool check_redis_replicas(Proof *proof, const Pb__Replicated *replicated, int64_t end)
{
    if (replicated == NULL)
        return true;
    g_autoptr(Pb__Progress) theirs =
        pb__progress__unpack(NULL, replicated->progress.len, replicated->progress.data);
    size_t said = proof->pending->len;
    bool is_clear = theirs != NULL && check_passes(proof, theirs, end) &&
                    check_delay(proof, theirs, end) && check_sweeps(proof, theirs->sweeps, end) &&
                    check_deferrals(proof, theirs, end) && check_replicas(proof, theirs, end) &&
                    count_letters(proof, theirs) == 0;
    g_string_truncate(proof->pending, said);
    if (!is_clear && replicated->slowest[0] == '\0')
        note_pending(proof, "a Redis node has yet to say whether it has replicas");
    else if (!is_clear)
        note_pending(proof, "Redis's replica %s has not acknowledged the deletes",
                     replicated->slowest);
    return is_clear;
}

bool proof_next_partition(Proof *proof, unsigned *partition)
{
    g_assert(proof->ends != NULL);
    while (proof->unvisited > 0 && proof->is_done[proof->unvisited - 1])
        proof->unvisited--;
    *partition = proof->unvisited - 1;
    return proof->unvisited > 0;
}

void proof_take(Proof *proof, const Pb__Progress *progress, Instant time)
{
    unsigned partition = --proof->unvisited;
    if (progress == NULL || !g_str_equal(progress->journal, proof->journal_id)) {
        note_pending(proof, "no progress has been stored (is the apply role running?)");
        proof->is_settled = false;
        hold_back(proof, "");
        return;
    }
    if (progress->recovery_end > proof->sweeps_end) {
        proof->sweeps_end = progress->recovery_end;
        proof->is_done[0] = false;
    }
    int64_t end = MAX(proof->ends[partition], partition == 0 ? proof->sweeps_end : 0);
    bool is_clear = check_passes(proof, progress, end) && check_delay(proof, progress, end) &&
                    check_routing(proof, progress);
    is_clear &= check_replicas(proof, progress, end);
    /* What is checked before here holds up every mapping. */
    if (is_clear)
        note_servers(proof, progress);
    else
        hold_back(proof, "");
    is_clear &= check_sweeps(proof, progress->sweeps, end);
    is_clear &= check_deferrals(proof, progress, end);
    uint64_t letters = count_letters(proof, progress);
    proof->letters += letters;
    proof->is_done[partition] =
        is_clear && letters == 0 && check_redis_replicas(proof, progress->replicated, end);
    proof->is_settled &= progress->settled >= end;
    /* Before the barrier is settled, a replay or a later change may still clear them. */
    proof->has_stuck_letters |=
        letters > 0 && progress->settled >= end && !replays_in_time(proof, progress, time);
}

ProofState proof_end_round(Proof *proof, const char **pending)
{
    if (proof->letters > 0)
        note_pending(
            proof, "%" PRIu64 " dead letter%s pending (see `cachetail dlq list` and `dlq replay`)",
            proof->letters, proof->letters == 1 ? " is" : "s are");
    ProofState state = PROOF_PENDING;
    if (proof->unvisited == 0 && proof->pending->len == 0)
        state = PROOF_HOLDS;
    else if (proof->unvisited == 0 && proof->has_stuck_letters && proof->is_settled)
        state = PROOF_HOPELESS;
    g_free(proof->last_pending);
    *pending = proof->last_pending = g_strdup(proof->pending->str);
    if (proof->unvisited > 0)
        hold_back(proof, "");
    g_clear_pointer(&proof->last_held_back, g_hash_table_unref);
    proof->last_held_back = proof->held_back;
    begin_round(proof);
    return state;
}

bool proof_holds_for(const Proof *proof, const Mapping *mapping)
{
    if (mapping == NULL)
        return !g_hash_table_contains(proof->last_held_back, "");
    GHashTableIter each;
    g_hash_table_iter_init(&each, proof->last_held_back);
    for (void *name; g_hash_table_iter_next(&each, &name, NULL);)
        if (concerns(proof, name, mapping))
            return false;
    return true;
}

GHashTable *proof_servers(const Proof *proof)
{
    return proof->servers;
}

bool proof_has_other_names(const Proof *proof)
{
    return proof->has_other_names;
}
