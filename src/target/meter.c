#include "meter.h"

#include "cachetail/mapping/mapping.h"

static const char *const pass_names[] = {[PASS_FIRST] = "first", [PASS_SETTLE] = "settle"};

/* A cause from a later release counts as "other". */
static Series *sweeps_series(const char *mapping, Pb__Sweep__Cause cause)
{
    const ProtobufCEnumValue *value =
        protobuf_c_enum_descriptor_get_value(&pb__sweep__cause__descriptor, cause);
    g_autofree char *label = g_ascii_strdown(value != NULL ? value->name : "other", -1);
    return metric_series(METRIC_SWEEPS, mapping, label);
}

Meter meter_start(const Config *config)
{
    Meter meter = {.letters = metric_series(METRIC_DEAD_LETTERS, NULL, NULL),
                   .nodes_down = metric_series(METRIC_NODES_DOWN, NULL, NULL),
                   .replicas_behind = metric_series(METRIC_REPLICAS_OWED, NULL, NULL),
                   .sweeps = metric_series(METRIC_SWEEPS_PENDING, NULL, NULL),
                   .oldest_sweep = metric_series(METRIC_SWEEP_AGE, NULL, NULL)};
    for (Pass pass = PASS_FIRST; pass <= PASS_SETTLE; pass++) {
        meter.lag[pass] = metric_series(METRIC_LAG, pass_names[pass], NULL);
        meter.latency[pass] = metric_series(METRIC_LATENCY, pass_names[pass], NULL);
    }
    /* A counter that first appears at 1 shows no increase, so these are listed from the start. */
    for (unsigned i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        metric_series(METRIC_KEYS, mapping->name, NULL);
        metric_series(METRIC_SWEPT_KEYS, mapping->name, NULL);
        sweeps_series(mapping->name, PB__SWEEP__CAUSE__RECOVERY);
        sweeps_series(mapping->name, PB__SWEEP__CAUSE__HISTORY_LOST);
    }
    return meter;
}

void meter_show(const Meter *meter, const TargetGauges *gauges)
{
    for (Pass pass = PASS_FIRST; pass <= PASS_SETTLE; pass++)
        series_set(meter->lag[pass], gauges->oldest_commit[pass]);
    series_set(meter->letters, gauges->letters);
    series_set(meter->nodes_down, gauges->nodes_down);
    series_set(meter->replicas_behind, gauges->replicas_behind);
    series_set(meter->sweeps, gauges->sweeps);
    series_set(meter->oldest_sweep, gauges->oldest_sweep);
}

void meter_count(const TargetAction *action)
{
    static const Metric metrics[] = {[TARGET_COUNT_KEYS] = METRIC_KEYS,
                                     [TARGET_COUNT_SWEPT_KEYS] = METRIC_SWEPT_KEYS,
                                     [TARGET_COUNT_FALLBACKS] = METRIC_REFRESH_FALLBACKS};
    if (action->kind == TARGET_COUNT_SWEEPS)
        series_add(sweeps_series(action->text, action->cause), action->amount);
    else
        metric_add(metrics[action->kind], action->text, NULL, action->amount);
}

void meter_count_job(const Meter *meter, const Job *job)
{
    bool is_retried = job->kind == JOB_DELETE || job->kind == JOB_BLOOM || job_is_for_journal(job);
    if (job->disconnected || (job->error != NULL && is_retried))
        metric_add(METRIC_RETRIES, job_is_for_journal(job) ? "journal" : "redis", NULL, 1);
    if (job->kind != JOB_DELETE)
        return;
    /* A record with no position comes from a command or a replay, and stands for no commit. */
    const DeleteJob *deletes = (const DeleteJob *)job;
    if (deletes->pass != PASS_REREAD && deletes->record->position != NULL)
        series_observe(meter->latency[deletes->pass], clock_wall() - MAX(deletes->record->time, 0),
                       deletes->done->count);
}
