/* Apart from metrics.h for the cores, which say what to count and leave the counting to others. */
#pragma once

typedef enum {
#define METRIC(id, type, name, labels, help) METRIC_##id,
#include "cachetail/base/metrics_table.h"
#undef METRIC
    METRIC_COUNT,
} Metric;
