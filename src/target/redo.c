/* Ranges share one cursor, and take turns: a long repayment must not hold up a rewind. */
#include "engine.h"

#define STRIDE 32
#define TURN (500 * MILLISECOND)
/* The most positions that are kept for a replica that is behind. */
#define SURVEY_RECORDS 4096

void redo_start(const Redo *plan)
{
    if (plan->partition->is_dropped)
        return;
    Engine *engine = plan->partition->engine;
    Redo *redo = g_memdup2(plan, sizeof *plan);
    partition_ref(redo->partition);
    redo->node = g_strdup(plan->node);
    redo->witness = g_strdup(plan->witness);
    if (redo->former != NULL)
        topology_ref(redo->former);
    if (redo->parent != NULL)
        redo->parent->holds++;
    redo->next = redo->from;
    redo->holds = 1;
    g_queue_push_tail(&engine->redos, redo);
    engine_wake_at(engine, 0);
}

void redo_replay(Delivery *delivery, const char *node)
{
    Partition *partition = delivery->partition;
    const Pb__Redo *range = delivery->record->redo;
    if (range == NULL || range->from >= MIN(range->to, delivery->offset))
        return;
    /* On a cluster, the slots that a node had when it missed the range may be anywhere by now. */
    if (node == NULL && partition->engine->config->redis.mode != REDIS_CLUSTER)
        node = range->node;
    witnesses_acknowledge(partition, NULL, delivery->offset + 1);
    redo_start(&(Redo){.kind = REDO_MISSED,
                       .partition = partition,
                       .from = range->from,
                       .to = MIN(range->to, delivery->offset),
                       .node = (char *)node,
                       .former = delivery->redo != NULL ? delivery->redo->former : NULL,
                       .parent = delivery});
}

static void report(const Redo *redo)
{
    Partition *partition = redo->partition;
    partition->changed = true;
    if (redo->kind == REDO_REWIND) {
        witness_rewound(partition, redo->witness);
    } else if (redo->kind == REDO_SURVEY) {
        partition->creditors[redo->replica].is_surveying = false;
    } else if (redo->kind == REDO_REPAY) {
        gates_repaid(partition->gates, redo->replica, redo->to);
        partition->creditors[redo->replica].is_repaying = false;
        partition->creditors[redo->replica].owed_since = 0;
        partition->repayments_ended++;
    }
}

void redo_release(Redo *redo)
{
    if (--redo->holds > 0)
        return;
    if (!redo->partition->is_dropped)
        report(redo);
    if (redo->parent != NULL)
        delivery_release(redo->parent);
    engine_wake_at(redo->partition->engine, 0);
    partition_unref(redo->partition);
    topology_unref(redo->former);
    g_free(redo->node);
    g_free(redo->witness);
    g_free(redo);
}

static void stop_reading(Engine *engine)
{
    if (engine->reading != NULL)
        journal_cursor_drop(engine->redo_cursor, engine->reading->partition->number);
    engine->reading = NULL;
}

static void finish_reading(Engine *engine, Redo *redo)
{
    if (engine->reading == redo)
        stop_reading(engine);
    g_queue_remove(&engine->redos, redo);
    redo_release(redo);
}

void redos_abandon(Partition *partition)
{
    for (GList *link = partition->engine->redos.head, *next; link != NULL; link = next) {
        next = link->next;
        if (((Redo *)link->data)->partition == partition)
            finish_reading(partition->engine, link->data);
    }
}

int64_t redos_lowest(const Partition *partition)
{
    int64_t lowest = NEVER;
    for (GList *link = partition->engine->redos.head; link != NULL; link = link->next) {
        const Redo *redo = link->data;
        if (redo->partition == partition)
            lowest = MIN(lowest, redo->next);
    }
    return lowest;
}

static void apply_again(Redo *redo, const JournalEntry *entry)
{
    Pb__Record *record = record_unpack(entry->record, NULL);
    g_autoptr(Delivery) delivery =
        delivery_new(redo->partition, PASS_REDO, entry->offset, record, entry->record.len);
    delivery->redo = redo;
    redo->holds++;
    if (record == NULL)
        return;
    if (entry->offset >= redo->keys_from)
        parcels_send(delivery);
    if (redo->kind != REDO_MISSED)
        pass_sweeps(delivery, redo->node);
    if (redo->kind == REDO_REWIND && entry->offset >= redo->keys_from)
        redo_replay(delivery, redo->node);
}

static void survey(Redo *redo, const JournalEntry *entry)
{
    g_autoptr(Pb__Record) record = record_unpack(entry->record, NULL);
    gates_survey(redo->partition->gates, redo->replica, entry->offset + 1, pass_position(record));
    if (++redo->records == SURVEY_RECORDS)
        redo->to = entry->offset + 1;
}

static void take_entry(Redo *redo, CursorResult result, const JournalEntry *entry)
{
    if (result == CURSOR_GAP) {
        redo->next = entry->offset > redo->next ? entry->offset : redo->to;
        /* A survey leaves that to the repayment, which comes when the replica is ready. */
        if (redo->kind != REDO_SURVEY)
            recovery_request(redo->partition, redo->node,
                             "the journal no longer has the records to apply again");
        return;
    }
    if (entry->offset < redo->next)
        return;
    redo->next = entry->offset + 1;
    if (entry->offset < redo->to)
        (redo->kind == REDO_SURVEY ? survey : apply_again)(redo, entry);
}

static bool has_room(Engine *engine, const Redo *redo)
{
    return redo->kind == REDO_SURVEY || parcels_have_room(engine, PASS_REDO, redo->node);
}

/* A seek is costly, so a redo keeps the cursor for a turn, also while its node is busy. */
static Redo *choose(Engine *engine)
{
    Redo *current = engine->reading;
    if (current != NULL && engine->redos.length > 1 &&
        engine_is_due(engine, engine->turn_ends_at)) {
        g_queue_remove(&engine->redos, current);
        g_queue_push_tail(&engine->redos, current);
    } else if (current != NULL) {
        if (has_room(engine, current))
            return current;
        engine->turn_ends_at = MIN(engine->turn_ends_at, engine->now + TURN);
        engine_wake_at(engine, engine->redos.length > 1 ? engine->turn_ends_at : NEVER);
        return NULL;
    }
    for (GList *link = engine->redos.head; link != NULL; link = link->next)
        if (has_room(engine, link->data))
            return link->data;
    return NULL;
}

static bool open_cursor(Engine *engine)
{
    g_autoptr(GError) error = NULL;
    if (engine->redo_cursor == NULL)
        engine->redo_cursor = journal_cursor_new(engine->journal, engine->waker, &error);
    if (error != NULL)
        log_warning("cannot read the journal again: %s", error->message);
    return error == NULL;
}

static bool step(Engine *engine)
{
    Redo *redo = choose(engine);
    if (redo == NULL || !open_cursor(engine))
        return false;
    if (redo != engine->reading) {
        stop_reading(engine);
        journal_cursor_seek(engine->redo_cursor, redo->partition->number, redo->next);
        engine->reading = redo;
        engine->turn_ends_at = NEVER;
    }
    JournalEntry entry;
    CursorResult result = journal_cursor_next(engine->redo_cursor, &entry);
    if (result == CURSOR_IDLE)
        return false;
    /* The turn begins with the first record, however long the seek took. */
    engine->turn_ends_at = MIN(engine->turn_ends_at, engine->now + TURN);
    if (entry.partition == redo->partition->number)
        take_entry(redo, result, &entry);
    if (redo->next < redo->to)
        return true;
    Gates *gates = redo->partition->gates;
    if (redo->kind == REDO_SURVEY && gates_debt(gates, redo->replica).surveyed < redo->to)
        gates_survey(gates, redo->replica, redo->to, NULL);
    finish_reading(engine, redo);
    return true;
}

void redos_tend(Engine *engine)
{
    for (int i = 0; i < STRIDE; i++)
        if (!step(engine))
            return;
    engine_wake_at(engine, 0);
}
