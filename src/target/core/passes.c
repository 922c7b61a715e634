#include "passes.h"

#include "actions.h"
#include "deletes.h"
#include "indexes.h"
#include "late_passes.h"
#include "probes.h"
#include "recoveries.h"
#include "refreshes.h"
#include "replicas.h"
#include "rereads.h"
#include "searches.h"
#include "sets.h"
#include "source_marks.h"
#include "sweeps.h"

/* The most positions that are kept for a replica that is behind. */
#define MOST_POSITIONS 4096

static const NodeScope all_nodes = {0};

/* NULL if it has none that can be read. */
static Position *position_of(Target *target, const Pb__Record *record)
{
    if (record == NULL || record->position == NULL)
        return NULL;
    g_autoptr(GError) error = NULL;
    Position *position = position_from_pb(record->position, &error);
    if (position == NULL)
        actions_log(target, LOG_LEVEL_WARNING, "a record is settled on the delay alone: %s",
                    error->message);
    return position;
}

/* Whether some server may still lack what a new target has passed over. */
static bool is_origin_pending(const Target *target, const Partition *partition)
{
    int64_t start = partition->origin->offsets[partition->number];
    return settle_gate_history_start(partition->gate) < start &&
           MIN(partition_settled(partition), replicas_lowest(target, partition, NEVER)) <= start;
}

/* What a record waits for. A new target's first one stands for all that it has passed over too,
 * since a sweep for those must not run while a replica lacks them. So does that sweep, which is
 * then repeated for a replica that is left out. */
static Position *position_to_await(Target *target, const Partition *partition, int64_t offset,
                                   const Pb__Record *record)
{
    Position *own = position_of(target, record);
    const Pb__Origin *origin = partition->origin;
    if (origin == NULL || (own != NULL && record->kind != PB__RECORD__KIND__CHANGES))
        return own;
    bool is_recovery = record != NULL && record->recovery != NULL;
    if (offset != origin->offsets[partition->number] &&
        !(is_recovery && is_origin_pending(target, partition)))
        return own;
    g_autoptr(Position) earlier = position_from_pb(origin->position, NULL);
    if (own != NULL && earlier != NULL)
        position_merge(own, earlier);
    return own != NULL ? own : g_steal_pointer(&earlier);
}

static void set_aside(Target *target, RecordPass *pass, const char *why)
{
    actions_log(target, LOG_LEVEL_ERROR,
                "record %" PRId64 " of partition %u is malformed, and has been set aside: %s",
                pass->offset, pass->work.partition->number, why);
    Letter letter = {
        .kind = LETTER_MALFORMED, .error = why, .attempts = 1, .first_failed = target->time.wall};
    record_pass_fail(target, pass, letter, NULL);
}

static bool has_room(const Target *target, Pass pass, int only)
{
    return deletes_have_room(target, pass, only) && searches_have_room(target) &&
           sets_have_room(target);
}

/* ---- What a record asks for ---- */

/* Returns when the pass that deletes them began, which for a settle pass may have been earlier. */
static int64_t send_keys(Target *target, RecordPass *pass)
{
    deletes_feed_blooms(target, pass);
    g_autofree KeyMask *keys = key_mask_new_full(pass->key_count);
    sets_take(target, pass, keys);
    refreshes_take(target, pass, keys);
    pass->is_merged &= keys->count == pass->key_count;
    Partition *partition = pass->work.partition;
    int64_t merged_at =
        pass->pass == PASS_SETTLE ? partition_take_merged(partition, pass->offset) : NEVER;
    if (merged_at == NEVER || probes_may_miss_losses(partition)) {
        deletes_send(target, pass, keys, TOPOLOGY_NO_NODE, true);
        return target->time.now;
    }
    probes_acknowledge(target, partition, NULL, pass->offset + 1);
    return merged_at;
}

/* A start record's sweeps run only if it is not the first, which shows a tail that lost its place.
 * Those and a recovery's follow no commit that could show late, so one pass is enough. */
static bool has_due_sweeps(const RecordPass *pass)
{
    const Pb__Record *record = pass->record;
    const Partition *partition = pass->work.partition;
    if (record->n_sweeps == 0 || partition->number != 0)
        return false;
    if (record->kind == PB__RECORD__KIND__START)
        return pass->pass != PASS_FIRST && record->time != partition->first_start;
    return pass->pass != PASS_FIRST || record->recovery == NULL;
}

static Pb__Sweep__Cause cause_of(const Pb__Record *record, const Pb__Sweep *sweep)
{
    if (record->recovery != NULL)
        return PB__SWEEP__CAUSE__RECOVERY;
    return record->kind != PB__RECORD__KIND__CHANGES ? PB__SWEEP__CAUSE__HISTORY_LOST
                                                     : sweep->cause;
}

static void refuse_sweep(Target *target, RecordPass *pass, bool is_ours, const char *why)
{
    set_aside(target, pass, why);
    if (pass->record->recovery == NULL && is_ours)
        recoveries_add(target, pass->work.partition, all_nodes,
                       "a sweep in the journal could not be read");
}

static void settle_sweep(Target *target, RecordPass *pass, const Pb__Sweep *sweep, int node)
{
    sweeps_count(target, sweep, cause_of(pass->record, sweep));
    g_autoptr(GError) error = NULL;
    if (!sweeps_add(target, sweep, (SweepOrigin){PASS_SETTLE, pass->offset, pass->offset}, node,
                    &error))
        refuse_sweep(target, pass,
                     config_find_mapping(target->config, sweep->mapping, NULL) != NULL,
                     error->message);
}

/* The sweeps of a replayed range are asked for anew, so no earlier cancellation reaches them. */
static SweepOrigin origin_of(const RecordPass *pass, const Reread *reread)
{
    bool is_replayed = reread != NULL && reread->plan.kind == REREAD_REFUSED;
    return (SweepOrigin){pass->pass, pass->offset,
                         is_replayed ? ((RecordPass *)reread->work.parent)->offset : pass->offset};
}

static void search(Target *target, RecordPass *pass, const Reread *reread)
{
    SearchPlan plan = {origin_of(pass, reread), TOPOLOGY_NO_NODE, .of_wildcards = true,
                       .of_spellings = true};
    if (reread != NULL) {
        plan.node = nodes_find_scope(target, reread->plan.scope);
        plan.mapping = reread->plan.mapping;
    }
    if (reread != NULL && reread->plan.kind == REREAD_DEFERRED && !pass->has_deferred_sets) {
        plan.of_spellings = reread->plan.deferred == PB__DEFERRAL__KIND__SPELLINGS;
        plan.of_wildcards = !plan.of_spellings;
    }
    g_autoptr(GError) error = NULL;
    if (!searches_begin(target, pass, plan, &error) && pass->pass == PASS_SETTLE)
        refuse_sweep(target, pass, true, error->message);
}

/* `reread` is NULL in the first two passes. */
static void send_sweeps(Target *target, RecordPass *pass, const Reread *reread)
{
    const Pb__Record *record = pass->record;
    if (!has_due_sweeps(pass))
        return;
    int node = reread != NULL ? nodes_find_scope(target, reread->plan.scope) : TOPOLOGY_NO_NODE;
    bool is_for_another = false;
    if (record->recovery != NULL) {
        int meant = nodes_find_scope(
            target, (NodeScope){record->recovery->node, record->recovery->routing});
        if (node == TOPOLOGY_NO_NODE)
            node = meant;
        is_for_another = meant != TOPOLOGY_NO_NODE && meant != node;
    }
    /* A sweep of sets deletes on every node, whichever it was meant for. */
    if (is_for_another && !sets_are_in(target, record))
        return;
    const char *mapping = reread != NULL ? reread->plan.mapping : NULL;
    if (pass->pass != PASS_FIRST)
        probes_acknowledge(target, pass->work.partition, NULL, pass->offset + 1);
    for (size_t i = 0; i < record->n_sweeps; i++) {
        if (searches_take(record, record->sweeps[i]))
            continue;
        if (pass->pass == PASS_SETTLE)
            settle_sweep(target, pass, record->sweeps[i], node);
        else if (mapping == NULL || g_str_equal(mapping, record->sweeps[i]->mapping))
            sweeps_add(target, record->sweeps[i], origin_of(pass, reread), node, NULL);
    }
}

/* Rereads the range of a dead letter, if the record is its replay. A range does not say which slots
 * its node had, so on a cluster its scope matches no routing, and it goes to every node. */
static void follow_redo(Target *target, RecordPass *pass, const NodeScope *scope)
{
    const Pb__Redo *redo = pass->record->redo;
    if (redo == NULL || redo->from >= MIN(redo->to, pass->offset))
        return;
    bool is_of_mapping = redo->mapping[0] != '\0';
    probes_acknowledge(target, pass->work.partition, NULL, pass->offset + 1);
    rereads_add(target, pass->work.partition, &pass->work,
                (RereadPlan){.kind = is_of_mapping ? REREAD_REFUSED : REREAD_MISSED,
                             .from = redo->from,
                             .to = MIN(redo->to, pass->offset),
                             .scope = scope != NULL ? *scope : (NodeScope){.label = redo->node},
                             .mapping = is_of_mapping ? redo->mapping : NULL});
}

/* ---- The first pass ---- */

static void advance_gate(Target *target, Partition *partition)
{
    wake_at(target, settle_gate_advance(partition->gate, target->time.now));
    /* Only a late pass makes good what a hidden shard has just lost. */
    late_passes_follow_gate(target, partition,
                            probes_may_miss_losses(partition)
                                ? target->time.now - target->config->settle
                                : settle_gate_visible_at(partition->gate));
}

/* The earliest time by which the record's position is known to have been in the binlog. */
static int64_t find_logged_at(const Target *target, Partition *partition, int64_t offset,
                              const Pb__Record *record)
{
    int64_t known_at = offset < partition->end_then ? partition->taken_up_at : target->time.now;
    if (record == NULL || record->backlog == 0)
        return known_at;
    if (record->backlog != partition->backlog) {
        partition->backlog = record->backlog;
        partition->backlog_read_at = known_at;
    }
    return partition->backlog_read_at;
}

static void show_to_gate(Target *target, Partition *partition, int64_t offset,
                         const Pb__Record *record)
{
    int64_t now = target->time.now;
    Pb__Record__Kind kind = record != NULL ? record->kind : PB__RECORD__KIND__CHANGES;
    /* A tail without a checkpoint cannot know whether history was lost, and sweeps in any case. */
    if (kind == PB__RECORD__KIND__HISTORY_LOST || kind == PB__RECORD__KIND__START)
        settle_gate_forget_history(partition->gate, offset, now);
    if (kind == PB__RECORD__KIND__BARRIER)
        partition->barrier_read_at = now;
    Position *position = position_to_await(target, partition, offset, record);
    int64_t logged_at = find_logged_at(target, partition, offset, record);
    if (record != NULL && record_is_empty(record) && position == NULL)
        settle_gate_add_barrier(partition->gate, offset + 1, now);
    else
        settle_gate_add(partition->gate, offset + 1, position, logged_at, now);
    if (logged_at + target->config->settle <= now)
        advance_gate(target, partition);
}

/* Takes the record, of which `bytes` is the packed form. */
static void send_first(Target *target, Partition *partition, int64_t offset, Pb__Record *record,
                       Bytes bytes)
{
    bool has_spellings = record_has_spellings(record);
    bool is_ripe = record->n_keys > 0 && offset < settle_gate_open(partition->gate);
    if (!is_ripe)
        record_drop_deleted(record);
    RecordPass *pass = record_pass_new(partition, NULL, PASS_FIRST, offset, record, bytes.len);
    pass->is_merged = is_ripe;
    pass->began_at = target->time.now;
    record_pass_hold(pass);
    send_keys(target, pass);
    send_sweeps(target, pass, NULL);
    /* The shortcut has deleted only the row's own spelling. */
    if (has_spellings) {
        RecordPass *whole =
            record_pass_new(partition, &pass->work, PASS_FIRST, offset,
                            record_unpack_for(target->config->target, bytes, NULL), bytes.len);
        search(target, whole, NULL);
        work_end_part(target, &whole->work);
    } else {
        search(target, pass, NULL);
    }
    work_end_part(target, &pass->work);
}

static void take_first(Target *target, Partition *partition, int64_t offset, Bytes bytes)
{
    g_autoptr(Pb__Record) record = record_unpack_for(target->config->target, bytes, NULL);
    partition->next[PASS_FIRST] = offset + 1;
    partition->has_changed = true;
    show_to_gate(target, partition, offset, record);
    if (record == NULL)
        return;
    for (size_t i = 0; i < record->n_keys; i++)
        actions_count(target, METRIC_KEYS, record->keys[i]->mapping,
                      record->keys[i]->n_key_lengths);
    for (size_t i = 0; i < record->n_sweeps; i++)
        if (!searches_take(record, record->sweeps[i]))
            indexes_learn_from(target, record->sweeps[i]);
    if (partition->number == 0)
        source_marks_learn(target->config, record->position, &partition->source);
    send_first(target, partition, offset, g_steal_pointer(&record), bytes);
}

void passes_take_early(Target *target, Bytes bytes)
{
    Pb__Record *record = record_unpack(bytes, NULL);
    if (record == NULL)
        return;
    RecordPass *pass =
        record_pass_new(partition_find(target, 0), NULL, PASS_FIRST, 0, record, bytes.len);
    send_keys(target, pass);
    searches_begin(target, pass,
                   (SearchPlan){.node = TOPOLOGY_NO_NODE, .of_wildcards = true, .is_early = true},
                   NULL);
    work_end_part(target, &pass->work);
}

/* ---- The settle pass ---- */

static void note_kind(Partition *partition, const Pb__Record *record)
{
    if (record->kind == PB__RECORD__KIND__BARRIER)
        partition->barrier_end = partition->next[PASS_SETTLE];
    if (record->kind == PB__RECORD__KIND__START && partition->first_start == FIRST_START_TO_COME)
        partition->first_start = record->time;
    else if (record->position != NULL)
        partition_rule_out_first_start(partition);
}

/* A replay comes after its change's own passes, or else those are still to come. */
static bool needs_late_pass(const RecordPass *pass)
{
    return !pass->record->replay && (pass->record->n_keys > 0 || has_due_sweeps(pass));
}

/* One record that is not ripe holds up the other partitions too. Theirs came at much the same time,
 * so they lose at most one more delay. */
static void settle_if_ripe(Target *target)
{
    RecordPass *pass = target->unripe;
    if (pass == NULL || pass->offset >= settle_gate_open(pass->work.partition->gate) ||
        !has_room(target, PASS_SETTLE, TOPOLOGY_NO_NODE))
        return;
    Partition *partition = pass->work.partition;
    target->unripe = NULL;
    partition->next[PASS_SETTLE] = pass->offset + 1;
    g_assert(partition->next[PASS_SETTLE] <= partition->next[PASS_FIRST]);
    record_pass_hold(pass);
    if (pass->record != NULL) {
        note_kind(partition, pass->record);
        int64_t began_at = send_keys(target, pass);
        send_sweeps(target, pass, NULL);
        search(target, pass, NULL);
        follow_redo(target, pass, NULL);
        if (needs_late_pass(pass))
            late_passes_add_record(target, partition, pass->offset, began_at);
    }
    work_end_part(target, &pass->work);
}

static void take_settle(Target *target, Partition *partition, int64_t offset, Bytes bytes)
{
    g_assert(target->unripe == NULL);
    g_autoptr(GError) error = NULL;
    Pb__Record *record = record_unpack_for(target->config->target, bytes, &error);
    target->unripe = record_pass_new(partition, NULL, PASS_SETTLE, offset, record, bytes.len);
    if (record == NULL) {
        set_aside(target, target->unripe, error->message);
        recoveries_add(target, partition, all_nodes, "a record in the journal could not be read");
    }
    settle_if_ripe(target);
}

/* ---- Rereads ---- */

static KeyMask *keys_of_mapping(const RecordPass *pass, const char *mapping)
{
    KeyMask *keys = key_mask_new(pass->key_count);
    RecordKeys each = {.record = pass->record};
    for (size_t place = 0; record_next_key(&each); place++)
        if (g_str_equal(each.mapping, mapping))
            key_mask_add(keys, place);
    return keys;
}

/* A Bloom filter is built from what is visible, so no slow reader can spoil it. */
static void send_late(Target *target, RecordPass *pass, const Reread *reread)
{
    g_autofree KeyMask *keys = key_mask_new_full(pass->key_count);
    sets_take(target, pass, keys);
    rereads_drop_repeats(target, pass->record, keys);
    refreshes_take(target, pass, keys);
    deletes_send(target, pass, keys, TOPOLOGY_NO_NODE, false);
    send_sweeps(target, pass, reread);
    search(target, pass, reread);
}

static bool is_for_deferred_sets(const RereadPlan *plan)
{
    return plan->kind == REREAD_DEFERRED && plan->deferred == PB__DEFERRAL__KIND__SETS;
}

static void send_again(Target *target, RecordPass *pass, const Reread *reread)
{
    const RereadPlan *plan = &reread->plan;
    bool is_deferred = plan->kind == REREAD_DEFERRED;
    pass->has_deferred_sets = is_for_deferred_sets(plan);
    g_autofree KeyMask *keys = plan->mapping != NULL ? keys_of_mapping(pass, plan->mapping)
                                                     : key_mask_new_full(pass->key_count);
    /* Even before `keys_from`, since they may have been deferred. */
    if (pass->has_deferred_sets || !is_deferred)
        sets_take(target, pass, keys);
    if (pass->offset >= plan->keys_from && !is_deferred) {
        deletes_feed_blooms(target, pass);
        deletes_send(target, pass, keys, nodes_find_scope(target, plan->scope), false);
    }
    if (is_deferred ? plan->deferred == PB__DEFERRAL__KIND__SWEEPS : plan->kind != REREAD_MISSED)
        send_sweeps(target, pass, reread);
    search(target, pass, reread);
    if (plan->kind == REREAD_REWIND && pass->offset >= plan->keys_from)
        follow_redo(target, pass, &plan->scope);
}

static void apply_again(Target *target, Reread *reread, int64_t offset, Bytes bytes)
{
    Pb__Record *record = record_unpack_for(target->config->target, bytes, NULL);
    if (record == NULL)
        return;
    RecordPass *pass = record_pass_new(reread->work.partition, &reread->work, PASS_REREAD, offset,
                                       record, bytes.len);
    if (reread->plan.kind != REREAD_LATE)
        send_again(target, pass, reread);
    else if (needs_late_pass(pass))
        send_late(target, pass, reread);
    work_end_part(target, &pass->work);
}

static void move_reread(Target *target, Reread *reread, int64_t next)
{
    const RereadPlan *plan = &reread->plan;
    SettleGate *gate = reread->work.partition->gate;
    /* Its last records may be gone, or have been no records at all. */
    if (plan->kind == REREAD_POSITIONS && next >= plan->to &&
        settle_gate_lag(gate, plan->replica).unread < plan->to)
        settle_gate_add_reread(gate, plan->replica, plan->to, NULL);
    rereads_move(target, next);
}

static void take_reread(Target *target, Reread *reread, int64_t offset, Bytes bytes)
{
    if (offset < reread->plan.to && reread->plan.kind != REREAD_POSITIONS) {
        apply_again(target, reread, offset, bytes);
    } else if (offset < reread->plan.to) {
        g_autoptr(Pb__Record) record = record_unpack_for(target->config->target, bytes, NULL);
        settle_gate_add_reread(reread->work.partition->gate, reread->plan.replica, offset + 1,
                               position_to_await(target, reread->work.partition, offset, record));
        if (++reread->records == MOST_POSITIONS)
            reread->plan.to = offset + 1;
    }
    move_reread(target, reread, offset + 1);
}

static bool reread_has_room(const Target *target, const Reread *reread)
{
    if (is_for_deferred_sets(&reread->plan) && !sets_have_room_for_deferred(target))
        return false;
    return reread->plan.kind == REREAD_POSITIONS ||
           has_room(target, PASS_REREAD, nodes_find_scope(target, reread->plan.scope));
}

void passes_choose_reread(Target *target)
{
    rereads_choose(target, reread_has_room);
}

/* ---- The cursors ---- */

bool passes_want_record(const Target *target, Pass cursor)
{
    if (cursor == PASS_REREAD)
        return rereads_current(target) != NULL && reread_has_room(target, rereads_current(target));
    return cursor == PASS_FIRST ? has_room(target, PASS_FIRST, TOPOLOGY_NO_NODE)
                                : target->unripe == NULL;
}

static Reread *reread_of(const Target *target, const Partition *partition)
{
    Reread *reread = rereads_current(target);
    return reread != NULL && reread->work.partition == partition ? reread : NULL;
}

void passes_take_record(Target *target, Pass cursor, Partition *partition, int64_t offset,
                        Bytes record)
{
    partition->known_end = MAX(partition->known_end, offset + 1);
    if (cursor == PASS_REREAD) {
        Reread *reread = reread_of(target, partition);
        if (reread != NULL && offset >= reread->next)
            take_reread(target, reread, offset, record);
    } else if (offset >= partition->next[cursor]) {
        (cursor == PASS_FIRST ? take_first : take_settle)(target, partition, offset, record);
    }
}

static void skip_reread_gap(Target *target, Reread *reread, int64_t offset)
{
    /* For a replica, the sweep comes with the reread that settles them, when that one is ready. */
    if (reread->plan.kind != REREAD_POSITIONS)
        recoveries_add(target, reread->work.partition, reread->plan.scope,
                       "the journal no longer has the records to apply again");
    move_reread(target, reread, offset > reread->next ? offset : reread->plan.to);
}

/* The settle pass calls for the sweep, if it meets the gap too. */
static void skip_first_gap(Target *target, Partition *partition, int64_t offset)
{
    /* One of the lost records may have said that the earlier ones will never be visible. */
    settle_gate_forget_history(partition->gate, offset - 1, target->time.now);
    settle_gate_add(partition->gate, offset, NULL, target->time.now, target->time.now);
    partition->next[PASS_FIRST] = offset;
}

static void skip_settle_gap(Target *target, Partition *partition, int64_t offset)
{
    partition->next[PASS_SETTLE] = offset;
    partition->first_start = FIRST_START_RULED_OUT;
    partition_doubt_merged(partition);
    recoveries_add(target, partition, all_nodes,
                   "the journal dropped records before they were settled");
}

bool passes_take_gap(Target *target, Pass cursor, Partition *partition, int64_t offset)
{
    if (cursor == PASS_REREAD) {
        if (reread_of(target, partition) != NULL)
            skip_reread_gap(target, rereads_current(target), offset);
        return true;
    }
    if (offset < partition->next[cursor])
        return false;
    partition->known_end = MAX(partition->known_end, offset);
    (cursor == PASS_FIRST ? skip_first_gap : skip_settle_gap)(target, partition, offset);
    return true;
}

void passes_tend(Target *target)
{
    for (Partition *each = NULL; partition_next(target, &each);)
        advance_gate(target, each);
    settle_if_ripe(target);
}

void passes_abandon(Target *target, const Partition *partition)
{
    if (target->unripe != NULL && target->unripe->work.partition == partition)
        work_end_part(target, &g_steal_pointer(&target->unripe)->work);
    rereads_abandon(target, partition);
}

static void take_older(int64_t *oldest, int64_t time)
{
    if (*oldest == 0 || (time != 0 && time < *oldest))
        *oldest = time;
}

int64_t passes_oldest_commit(const Target *target, Pass pass)
{
    int64_t oldest = 0;
    if (pass == PASS_SETTLE && target->unripe != NULL && target->unripe->record != NULL)
        oldest = target->unripe->record->time;
    for (Partition *each = NULL; partition_next(target, &each);)
        if (each->unfinished[pass].head != NULL)
            take_older(&oldest, ((UnfinishedRecord *)each->unfinished[pass].head->data)->time);
    return oldest;
}
