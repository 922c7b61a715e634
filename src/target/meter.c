#include "meter.h"

#include "cachetail/mapping/mapping.h"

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
    Meter meter = {
        .gauges = {[GAUGE_FIRST_LAG] = metric_series(METRIC_LAG, "first", NULL),
                   [GAUGE_SETTLE_LAG] = metric_series(METRIC_LAG, "settle", NULL),
                   [GAUGE_OLDEST_SWEEP] = metric_series(METRIC_SWEEP_AGE, NULL, NULL),
                   [GAUGE_SWEEPS] = metric_series(METRIC_SWEEPS_PENDING, NULL, NULL),
                   [GAUGE_LETTERS] = metric_series(METRIC_DEAD_LETTERS, NULL, NULL),
                   [GAUGE_INDEX_BYTES] = metric_series(METRIC_INDEX_BYTES, NULL, NULL),
                   [GAUGE_UNINDEXED] = metric_series(METRIC_UNINDEXED, NULL, NULL),
                   [GAUGE_NODES_DOWN] = metric_series(METRIC_NODES_DOWN, NULL, NULL),
                   [GAUGE_REPLICAS_BEHIND] = metric_series(METRIC_REPLICAS_OWED, NULL, NULL)},
        .latency = {[PASS_FIRST] = metric_series(METRIC_LATENCY, "first", NULL),
                    [PASS_SETTLE] = metric_series(METRIC_LATENCY, "settle", NULL)}};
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

void meter_show(const Meter *meter, const Target *target)
{
    int64_t gauges[GAUGE_COUNT] = {0};
    if (target != NULL)
        target_measure(target, gauges);
    for (TargetGauge i = 0; i < GAUGE_COUNT; i++)
        series_set(meter->gauges[i], gauges[i]);
}

void meter_count(const TargetAction *action)
{
    if (action->metric == METRIC_SWEEPS)
        series_add(sweeps_series(action->text, action->cause), action->amount);
    else
        metric_add(action->metric, action->text, NULL, action->amount);
}

void meter_count_job(const Meter *meter, const Job *job)
{
    bool is_retried = job->kind == JOB_DELETE || job->kind == JOB_BLOOM ||
                      job->kind == JOB_MEMBERS || job_is_for_journal(job);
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
