/* The apply role's metrics. Nothing here is done for each key. */
#pragma once

#include "cachetail/base/metrics.h"
#include "cachetail/target/core.h"

typedef struct {
    Series *lag[PASS_REREAD];
    Series *latency[PASS_REREAD];
    Series *letters;
    Series *nodes_down;
    Series *replicas_behind;
    Series *sweeps;
    Series *oldest_sweep;
} Meter;

Meter meter_start(const Config *config);
void meter_show(const Meter *meter, const TargetGauges *gauges);

/* For one of the actions that count. */
void meter_count(const TargetAction *action);

/* For a job that has come back. */
void meter_count_job(const Meter *meter, const Job *job);
