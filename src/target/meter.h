/* The apply role's metrics. Nothing here is done for each key. */
#pragma once

#include "cachetail/base/metrics.h"
#include "cachetail/target/core.h"

typedef struct {
    Series *gauges[GAUGE_COUNT];
    Series *latency[PASS_REREAD];
} Meter;

Meter meter_start(const Config *config);

/* With no target, the gauges show 0. */
void meter_show(const Meter *meter, const Target *target);

/* For one of the actions that count. */
void meter_count(const TargetAction *action);

/* For a job that has come back. */
void meter_count_job(const Meter *meter, const Job *job);
