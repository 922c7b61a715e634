/* The first pass reads as far ahead as it can, and leaves only gates behind. The settle pass reads
 * the same records again as their gates open. */
#include "cachetail/mapping/mapping.h"
#include "engine.h"

/* Records that a pass reads before the rest of the loop has its turn. */
#define STRIDE 32

Position *pass_position(const Pb__Record *record)
{
    if (record == NULL || record->position == NULL)
        return NULL;
    g_autoptr(GError) error = NULL;
    Position *position = position_from_pb(record->position, &error);
    if (position == NULL)
        log_warning("a record is settled on the delay alone: %s", error->message);
    return position;
}

static void set_aside(Delivery *delivery, const char *why)
{
    log_error("record %" PRId64 " of partition %u is malformed, and has been set aside: %s",
              delivery->offset, delivery->partition->number, why);
    delivery_fail(delivery, (Failure){.kind = LETTER_MALFORMED,
                                      .error = (char *)why,
                                      .attempts = 1,
                                      .first_failed = clock_wall()});
}

/* A start record that is not the first shows a tail that lost its place. */
static bool has_due_sweeps(const Delivery *delivery)
{
    const Pb__Record *record = delivery->record;
    if (record->kind == PB__RECORD__KIND__START)
        return delivery->pass != PASS_FIRST && record->time != delivery->partition->first_start;
    return delivery->pass != PASS_FIRST || record->recovery == NULL;
}

void pass_sweeps(Delivery *delivery, const char *node)
{
    Partition *partition = delivery->partition;
    Engine *engine = partition->engine;
    const Pb__Record *record = delivery->record;
    if (record->n_sweeps == 0 || partition->number != 0 || !has_due_sweeps(delivery))
        return;
    const char *meant = record->recovery != NULL ? record->recovery->node : "";
    if (node == NULL && meant[0] != '\0')
        node = meant;
    else if (node != NULL && !g_str_equal(node, meant) && nodes_find(engine, meant) >= 0)
        return;
    SweepPass pass = delivery->pass == PASS_FIRST ? SWEEP_FIRST : SWEEP_SETTLE;
    if (pass == SWEEP_SETTLE)
        witnesses_acknowledge(partition, NULL, delivery->offset + 1);
    for (size_t i = 0; i < record->n_sweeps; i++) {
        g_autoptr(GError) error = NULL;
        if (delivery->pass == PASS_SETTLE)
            meter_count_sweep(record, record->sweeps[i]);
        if (sweeper_add(engine->sweeper, record->sweeps[i], delivery->offset, pass, node, &error) ||
            delivery->pass != PASS_SETTLE)
            continue;
        set_aside(delivery, error->message);
        if (record->recovery == NULL &&
            config_find_mapping(engine->config, record->sweeps[i]->mapping, NULL) != NULL)
            recovery_request(partition, NULL, "a sweep in the journal could not be read");
    }
}

/* ---- The first pass ---- */

/* The store has fewer records than it had, so its offsets will be used again. */
static void start_over(Partition *partition)
{
    recovery_request(partition, NULL, "the journal has lost its latest records");
    partition_drop(partition);
    engine_wake_at(partition->engine, 0);
}

/* The settle cursor calls for the sweep, if it meets the gap too. */
static void skip_gap(Partition *partition, int64_t offset)
{
    /* One of the lost records may have said that the earlier ones will never be visible. */
    gates_forget_history(partition->gates, offset);
    gates_add(partition->gates, offset, NULL, partition->engine->now);
    partition->first_next = offset;
}

static void apply_first(Partition *partition, const JournalEntry *entry)
{
    Pb__Record *record = record_unpack(entry->record, NULL);
    if (record != NULL) {
        meter_count_keys(record);
        record_drop_deleted(record);
    }
    g_autoptr(Delivery) delivery =
        delivery_new(partition, PASS_FIRST, entry->offset, record, entry->record.len);
    delivery_enlist(delivery);
    if (record != NULL) {
        parcels_send(delivery);
        pass_sweeps(delivery, NULL);
    }
    Pb__Record__Kind kind = record != NULL ? record->kind : PB__RECORD__KIND__CHANGES;
    /* A tail without a checkpoint cannot know whether history was lost, and sweeps in any case. */
    if (kind == PB__RECORD__KIND__HISTORY_LOST || kind == PB__RECORD__KIND__START)
        gates_forget_history(partition->gates, entry->offset);
    partition->first_next = entry->offset + 1;
    /* Not engine->now, which may be from before the record was written. */
    if (kind == PB__RECORD__KIND__BARRIER)
        gates_add_barrier(partition->gates, partition->first_next, clock_now());
    else
        gates_add(partition->gates, partition->first_next, pass_position(record), clock_now());
}

static bool step_first(Engine *engine)
{
    if (!parcels_have_room(engine, PASS_FIRST, NULL))
        return false;
    JournalEntry entry;
    CursorResult result = journal_cursor_next(engine->first_cursor, &entry);
    if (result == CURSOR_IDLE)
        return false;
    Partition *partition = partition_find(engine, entry.partition);
    if (partition == NULL)
        return true;
    if (result == CURSOR_GAP && entry.offset < partition->first_next)
        start_over(partition);
    else if (result == CURSOR_GAP)
        skip_gap(partition, entry.offset);
    else if (entry.offset >= partition->first_next)
        apply_first(partition, &entry);
    return true;
}

/* ---- The settle pass ---- */

/* Keys and sweeps both start with their mapping's name, as field 1. */
static bool names_a_mapping(const Config *config, Bytes bytes)
{
    g_autoptr(GString) field = g_string_new(NULL);
    for (size_t i = 0; i < config->mappings->len && bytes.len > 0; i++) {
        const char *name = ((const Mapping *)config->mappings->pdata[i])->name;
        g_string_printf(field, "\n%c%s", (char)strlen(name), name);
        if (memmem(bytes.data, bytes.len, field->str, field->len) != NULL)
            return true;
    }
    return false;
}

static Delivery *read_for_settle(Partition *partition, const JournalEntry *entry)
{
    g_autoptr(GError) error = NULL;
    Pb__Record *record = record_unpack(entry->record, &error);
    Delivery *delivery =
        delivery_new(partition, PASS_SETTLE, entry->offset, record, entry->record.len);
    if (record != NULL)
        return delivery;
    set_aside(delivery, error->message);
    if (names_a_mapping(partition->engine->config, entry->record))
        recovery_request(partition, NULL, "a record in the journal could not be read");
    return delivery;
}

static void note_kind(Partition *partition, const Pb__Record *record)
{
    if (record->kind == PB__RECORD__KIND__BARRIER)
        partition->barrier_end = partition->settle_next;
    if (record->kind == PB__RECORD__KIND__START && partition->first_start == 0)
        partition->first_start = record->time;
    else if (record->position != NULL && partition->first_start == 0)
        partition->first_start = -1;
}

static void settle(Delivery *delivery)
{
    delivery->partition->settle_next = delivery->offset + 1;
    delivery_enlist(delivery);
    if (delivery->record == NULL)
        return;
    note_kind(delivery->partition, delivery->record);
    parcels_send(delivery);
    pass_sweeps(delivery, NULL);
    redo_replay(delivery, NULL);
}

static bool read_settle(Engine *engine)
{
    JournalEntry entry;
    CursorResult result = journal_cursor_next(engine->settle_cursor, &entry);
    if (result == CURSOR_IDLE)
        return false;
    Partition *partition = partition_find(engine, entry.partition);
    if (partition == NULL)
        return true;
    if (result == CURSOR_GAP && entry.offset < partition->settle_next) {
        start_over(partition);
    } else if (result == CURSOR_GAP) {
        partition->settle_next = entry.offset;
        partition->first_start = -1;
        recovery_request(partition, NULL, "the journal dropped records before they were settled");
    } else if (entry.offset >= partition->settle_next) {
        engine->unripe = read_for_settle(partition, &entry);
    }
    return true;
}

/* One record that is not ripe holds up the other partitions too. Theirs came at much the same time,
 * so they lose at most one more delay. */
static bool step_settle(Engine *engine)
{
    if (engine->unripe == NULL && !read_settle(engine))
        return false;
    Delivery *delivery = engine->unripe;
    if (delivery == NULL)
        return true;
    if (delivery->offset >= gates_open(delivery->partition->gates) ||
        !parcels_have_room(engine, PASS_SETTLE, NULL))
        return false;
    engine->unripe = NULL;
    settle(delivery);
    delivery_release(delivery);
    return true;
}

static void run(Engine *engine, bool (*step)(Engine *))
{
    for (int i = 0; i < STRIDE; i++)
        if (!step(engine))
            return;
    engine_wake_at(engine, 0);
}

void passes_tend(Engine *engine)
{
    run(engine, step_first);
    for (unsigned i = 0; i < engine->partition_count; i++)
        if (partition_find(engine, i) != NULL)
            engine_wake_at(engine, gates_advance(engine->partitions[i]->gates, clock_now()));
    run(engine, step_settle);
}
