/* The apply role's metrics. Nothing here is done for each key. */
#include "cachetail/mapping/mapping.h"
#include "engine.h"

static const char *const pass_names[] = {[PASS_FIRST] = "first", [PASS_SETTLE] = "settle"};

/* A sweep's reason is a sentence that may name any table, and a label needs a small set of values.
 * The first pattern that fits gives it. docs/monitoring.md lists them. */
static const struct {
    const char *pattern;
    const char *label;
} causes[] = {
    {"*does not give every part of the key", "partial_key"},
    {"a foreign key cascades *", "cascade"},
    {"keys_from *", "lookup_failed"},
    {"* was truncated*", "truncate"},
    {"asked for *", "requested"},
    {"* in statement format*", "statement"},
    {"* binlog event *", "unreadable"},
    {"rows *", "unreadable"},
    {"XA COMMIT *", "unreadable"},
    {"a statement *", "unreadable"},
    {"the server *", "unreadable"},
    {"*.* *", "schema_change"},
};

static const char *cause_of(const Pb__Record *record, const Pb__Sweep *sweep)
{
    if (record->recovery != NULL)
        return "recovery";
    if (record->kind != PB__RECORD__KIND__CHANGES)
        return "history_lost";
    for (size_t i = 0; i < G_N_ELEMENTS(causes); i++)
        if (g_pattern_match_simple(causes[i].pattern, sweep->reason))
            return causes[i].label;
    return "other";
}

void meter_start(Engine *engine)
{
    Meter *meter = &engine->meter;
    for (Pass pass = PASS_FIRST; pass <= PASS_SETTLE; pass++) {
        meter->lag[pass] = metric_series(METRIC_LAG, pass_names[pass], NULL);
        meter->latency[pass] = metric_series(METRIC_LATENCY, pass_names[pass], NULL);
    }
    meter->letters = metric_series(METRIC_DEAD_LETTERS, NULL, NULL);
    meter->nodes_down = metric_series(METRIC_NODES_DOWN, NULL, NULL);
    meter->replicas_owed = metric_series(METRIC_REPLICAS_OWED, NULL, NULL);
    meter_show_sweeps(NULL);
    /* A counter that first appears at 1 shows no increase, so these are listed from the start. */
    for (unsigned i = 0; i < engine->config->mappings->len; i++) {
        const Mapping *mapping = engine->config->mappings->pdata[i];
        metric_series(METRIC_KEYS, mapping->name, NULL);
        metric_series(METRIC_SWEPT_KEYS, mapping->name, NULL);
        metric_series(METRIC_SWEEPS, mapping->name, "recovery");
        metric_series(METRIC_SWEEPS, mapping->name, "history_lost");
    }
}

/* `oldest` is a clock_wall(), or 0 for none. */
static void take_older(int64_t *oldest, int64_t time)
{
    if (*oldest == 0 || (time != 0 && time < *oldest))
        *oldest = time;
}

static int64_t time_of_head(const GQueue *deliveries)
{
    const Delivery *head = deliveries->head != NULL ? deliveries->head->data : NULL;
    return head != NULL && head->record != NULL ? head->record->time : 0;
}

static int64_t count_replicas_owed(const Engine *engine)
{
    int64_t count = 0;
    for (size_t replica = 0; replica < engine->config->mysql.replicas.count; replica++) {
        bool owed = false;
        for (unsigned i = 0; i < engine->partition_count && !owed; i++) {
            const Partition *partition = partition_find(engine, i);
            Debt debt = partition != NULL ? gates_debt(partition->gates, replica) : (Debt){0};
            owed = debt.from < debt.to;
        }
        count += owed;
    }
    return count;
}

void meter_tend(Engine *engine)
{
    int64_t first = 0, settle = 0, letters = 0, down = engine->topology == NULL;
    if (engine->unripe != NULL && engine->unripe->record != NULL)
        settle = engine->unripe->record->time;
    for (unsigned i = 0; i < engine->partition_count; i++) {
        const Partition *partition = partition_find(engine, i);
        if (partition == NULL)
            continue;
        take_older(&first, time_of_head(&partition->undelivered));
        take_older(&settle, time_of_head(&partition->unsettled));
        letters += (int64_t)clerk_letters(engine->clerk, i);
    }
    for (unsigned i = 0; i < engine->nodes->len; i++)
        down += ((const Node *)engine->nodes->pdata[i])->is_down;
    const Meter *meter = &engine->meter;
    series_set(meter->lag[PASS_FIRST], first);
    series_set(meter->lag[PASS_SETTLE], settle);
    series_set(meter->letters, letters);
    series_set(meter->nodes_down, down);
    series_set(meter->replicas_owed, count_replicas_owed(engine));
}

void meter_count_keys(const Pb__Record *record)
{
    for (size_t i = 0; i < record->n_keys; i++)
        metric_add(METRIC_KEYS, record->keys[i]->mapping, NULL,
                   (int64_t)record->keys[i]->n_key_lengths);
}

void meter_count_sweep(const Pb__Record *record, const Pb__Sweep *sweep)
{
    metric_add(METRIC_SWEEPS, sweep->mapping, cause_of(record, sweep), 1);
}

/* A record with no position comes from a command or a replay, and stands for no commit. */
void meter_count_deletes(const Delivery *delivery, size_t count)
{
    if (delivery->pass != PASS_REDO && delivery->record->position != NULL)
        series_observe(delivery->partition->engine->meter.latency[delivery->pass],
                       clock_wall() - MAX(delivery->record->time, 0), count);
}

void meter_show_sweeps(const Pb__SweepSet *sweeps)
{
    size_t count = sweeps != NULL ? sweeps->n_pending : 0;
    int64_t oldest = 0;
    for (size_t i = 0; i < count; i++)
        take_older(&oldest, sweeps->pending[i]->since);
    metric_set(METRIC_SWEEPS_PENDING, NULL, NULL, (int64_t)count);
    metric_set(METRIC_SWEEP_AGE, NULL, NULL, oldest);
}
