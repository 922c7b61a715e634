/* Settles again, for each replica that was left out, the records that it has since shown. */
#include "engine.h"

/* After this long without progress, a debt no longer keeps the journal from being trimmed. */
#define LONGEST_DEBT (7 * DAY)

static const Endpoints *replicas_of(const Partition *partition)
{
    return &partition->engine->config->mysql.replicas;
}

void debts_restore(Partition *partition, const Pb__Progress *stored)
{
    const Endpoints *replicas = replicas_of(partition);
    for (size_t i = 0; i < stored->n_owed; i++) {
        const Pb__OwedReplica *owed = stored->owed[i];
        size_t replica = 0;
        while (replica < replicas->count &&
               !g_str_equal(replicas->items[replica].label, owed->replica))
            replica++;
        /* The rest comes up again with the records that are not settled. */
        int64_t to = MIN(owed->to, stored->settled);
        if (replica == replicas->count) {
            log_info("replica %s is no longer in mysql.replicas, so nothing is owed to it",
                     owed->replica);
        } else if (owed->from >= 0 && owed->from < to) {
            gates_owe(partition->gates, replica, owed->from, to, clock_now());
            partition->creditors[replica].owed_since = owed->since;
        }
    }
}

int64_t debts_lowest(const Partition *partition, bool recent_only)
{
    int64_t lowest = NEVER;
    for (size_t i = 0; i < replicas_of(partition)->count; i++) {
        Debt debt = gates_debt(partition->gates, i);
        int64_t since = partition->creditors[i].owed_since;
        if (debt.from < debt.to &&
            !(recent_only && since > 0 && clock_wall() - since > LONGEST_DEBT))
            lowest = MIN(lowest, debt.from);
    }
    return lowest;
}

void debts_append(const Partition *partition, GByteArray *packed)
{
    for (size_t i = 0; i < replicas_of(partition)->count; i++) {
        Debt debt = gates_debt(partition->gates, i);
        if (debt.from == debt.to)
            continue;
        Pb__OwedReplica owed = PB__OWED_REPLICA__INIT;
        owed.replica = replicas_of(partition)->items[i].label;
        owed.from = debt.from;
        owed.to = debt.to;
        owed.since = partition->creditors[i].owed_since;
        Pb__Progress progress = PB__PROGRESS__INIT;
        progress.owed = &(Pb__OwedReplica *){&owed};
        progress.n_owed = 1;
        progress_append(packed, &progress);
    }
}

static void tend_debt(Partition *partition, size_t replica)
{
    Creditor *creditor = &partition->creditors[replica];
    Debt debt = gates_debt(partition->gates, replica);
    if (debt.from < debt.to && creditor->owed_since == 0)
        creditor->owed_since = clock_wall();

    Redo plan = {.partition = partition, .replica = replica};
    int64_t payable = MIN(debt.payable, partition->settle_next);
    bool surveys = debt.wants_survey && !creditor->is_surveying;
    bool repays = debt.from < payable && !creditor->is_repaying;
    if (!(surveys || repays) || !engine_is_due(partition->engine, creditor->tended_at + TICK))
        return;
    creditor->tended_at = partition->engine->now;
    if (surveys) {
        creditor->is_surveying = true;
        plan.kind = REDO_SURVEY;
        plan.from = debt.surveyed;
        plan.to = debt.to;
        redo_start(&plan);
    }
    if (repays) {
        creditor->is_repaying = true;
        partition->repayments_begun++;
        plan.kind = REDO_REPAY;
        plan.from = debt.from;
        plan.to = payable;
        redo_start(&plan);
    }
}

void debts_announce(Engine *engine)
{
    const Endpoints *replicas = &engine->config->mysql.replicas;
    for (size_t i = 0; i < replicas->count; i++) {
        if (engine->left_out[i] && !engine->announced_left_out[i])
            log_warning("replica %s is behind by more than mysql.replica_timeout, and is left out; "
                        "its keys are deleted again as it catches up",
                        replicas->items[i].label);
        else if (!engine->left_out[i] && engine->announced_left_out[i])
            log_info("replica %s has caught up", replicas->items[i].label);
        engine->announced_left_out[i] = engine->left_out[i];
    }
}

void debts_tend(Partition *partition)
{
    for (size_t i = 0; i < replicas_of(partition)->count; i++)
        tend_debt(partition, i);
}
