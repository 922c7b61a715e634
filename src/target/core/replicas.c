#include "replicas.h"

#include "actions.h"
#include "cachetail/base/message.h"
#include "late_passes.h"
#include "rereads.h"

/* One replica in one partition. The two kinds of reread run side by side. */
typedef struct CatchUp {
    bool is_reading_positions;
    bool is_settling;
    int64_t started_at;  /* the last of either */
    int64_t stuck_since; /* by the wall clock; 0 if nothing is pending */
} CatchUp;

static const Endpoints *endpoints(const Target *target)
{
    return &target->config->mysql.replicas;
}

static int64_t shown_since(void *visibility, size_t server, const Position *position,
                           int64_t logged_at, int64_t read_at)
{
    return visibility_shown_since(visibility, server, position, logged_at, read_at);
}

static void restore(Target *target, Partition *partition, const Pb__OwedReplica *stored,
                    int64_t settled)
{
    const Endpoints *replicas = endpoints(target);
    size_t replica = 0;
    while (replica < replicas->count &&
           !g_str_equal(replicas->items[replica].label, stored->replica))
        replica++;
    /* The rest comes up again with the records that are not settled. */
    int64_t to = MIN(stored->to, settled);
    if (replica == replicas->count) {
        actions_log(target, LOG_LEVEL_INFO,
                    "replica %s is no longer in mysql.replicas, so nothing is pending for it",
                    stored->replica);
    } else if (stored->from >= 0 && stored->from < to) {
        settle_gate_leave_out(partition->gate, replica, stored->from, to, target->time.now);
        partition->catch_ups[replica].stuck_since = stored->since;
    }
}

void replicas_take_up(Target *target, Partition *partition, const Pb__Progress *stored)
{
    const Config *config = target->config;
    SettleGateSetup setup = {.settle = config->settle,
                             .replica_timeout = config->mysql.replica_timeout,
                             .replicas = endpoints(target)->count,
                             .left_out = target->left_out,
                             .shown_since = shown_since,
                             .data = target->visibility};
    partition->gate = settle_gate_new(&setup, stored->settled);
    partition->catch_ups = g_new0(CatchUp, setup.replicas);
    for (size_t i = 0; i < stored->n_owed; i++)
        restore(target, partition, stored->owed[i], stored->settled);
    settle_gate_forget_history(partition->gate, MIN(stored->history_start, partition->known_end),
                               target->time.now);
}

void replicas_drop(Partition *partition)
{
    g_clear_pointer(&partition->gate, settle_gate_free);
    g_clear_pointer(&partition->catch_ups, g_free);
}

static void end_reading_positions(G_GNUC_UNUSED Target *target, const Reread *reread)
{
    reread->work.partition->catch_ups[reread->plan.replica].is_reading_positions = false;
}

static void end_settling(Target *target, const Reread *reread)
{
    Partition *partition = reread->work.partition;
    CatchUp *catch_up = &partition->catch_ups[reread->plan.replica];
    settle_gate_caught_up(partition->gate, reread->plan.replica, reread->plan.to);
    late_passes_add_range(target, partition, reread->plan.from, reread->plan.to);
    catch_up->is_settling = false;
    catch_up->stuck_since = 0;
    partition->repayments_ended++;
}

static void tend_catch_up(Target *target, Partition *partition, size_t replica)
{
    CatchUp *catch_up = &partition->catch_ups[replica];
    ReplicaLag lag = settle_gate_lag(partition->gate, replica);
    if (lag.from < lag.to && catch_up->stuck_since == 0)
        catch_up->stuck_since = target->time.wall;

    int64_t ripe = MIN(lag.ripe, partition->next[PASS_SETTLE]);
    bool reads = lag.wants_unread && !catch_up->is_reading_positions;
    bool settles = lag.from < ripe && !catch_up->is_settling && partition->is_saved;
    if (!(reads || settles) || !is_due(target, catch_up->started_at + BUSY_INTERVAL))
        return;
    catch_up->started_at = target->time.now;
    if (reads) {
        catch_up->is_reading_positions = true;
        rereads_add(target, partition, NULL,
                    (RereadPlan){.kind = REREAD_POSITIONS,
                                 .from = lag.unread,
                                 .to = lag.to,
                                 .replica = replica,
                                 .on_end = end_reading_positions});
    }
    if (settles) {
        catch_up->is_settling = true;
        partition->repayments_begun++;
        rereads_add(target, partition, NULL,
                    (RereadPlan){.kind = REREAD_CATCH_UP,
                                 .from = lag.from,
                                 .to = ripe,
                                 .replica = replica,
                                 .on_end = end_settling});
    }
}

static void log_change(Target *target, size_t replica)
{
    const char *label = endpoints(target)->items[replica].label;
    if (target->left_out[replica] == target->logged_as_left_out[replica])
        return;
    target->logged_as_left_out[replica] = target->left_out[replica];
    if (target->left_out[replica])
        actions_log(target, LOG_LEVEL_WARNING,
                    "replica %s is behind by more than mysql.replica_timeout, and is left out; its "
                    "keys are deleted again as it catches up",
                    label);
    else
        actions_log(target, LOG_LEVEL_INFO, "replica %s has caught up", label);
}

void replicas_tend(Target *target)
{
    for (size_t i = 0; i < endpoints(target)->count; i++) {
        log_change(target, i);
        for (Partition *each = NULL; partition_next(target, &each);)
            tend_catch_up(target, each, i);
    }
}

int64_t replicas_lowest(const Target *target, const Partition *partition, int64_t patience)
{
    int64_t lowest = NEVER;
    for (size_t i = 0; i < endpoints(target)->count; i++) {
        ReplicaLag lag = settle_gate_lag(partition->gate, i);
        int64_t since = partition->catch_ups[i].stuck_since;
        if (lag.from < lag.to && (since == 0 || target->time.wall - since <= patience))
            lowest = MIN(lowest, lag.from);
    }
    return lowest;
}

int64_t replicas_count_behind(const Target *target)
{
    int64_t count = 0;
    for (size_t i = 0; i < endpoints(target)->count; i++) {
        bool is_behind = false;
        for (Partition *each = NULL; !is_behind && partition_next(target, &each);) {
            ReplicaLag lag = settle_gate_lag(each->gate, i);
            is_behind = lag.from < lag.to;
        }
        count += is_behind;
    }
    return count;
}

void replicas_save(const Target *target, const Partition *partition, GString *progress)
{
    for (size_t i = 0; i < endpoints(target)->count; i++) {
        ReplicaLag lag = settle_gate_lag(partition->gate, i);
        if (lag.from == lag.to)
            continue;
        Pb__OwedReplica owed = PB__OWED_REPLICA__INIT;
        owed.replica = endpoints(target)->items[i].label;
        owed.from = lag.from;
        owed.to = lag.to;
        owed.since = partition->catch_ups[i].stuck_since;
        Pb__Progress piece = PB__PROGRESS__INIT;
        piece.owed = &(Pb__OwedReplica *){&owed};
        piece.n_owed = 1;
        message_append(progress, &piece.base);
    }
}
