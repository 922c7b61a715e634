/* The process's metrics, in Prometheus's terms. Any thread may call these functions.
 *
 * To add one, add a line to metrics_table.h and a row to docs/monitoring.md. */
#pragma once

#include "cachetail/base/metric_id.h"

#include <glib.h>
#include <stdint.h>

/* A metric with values for its labels. It lives as long as the process. */
typedef struct Series Series;

/* `first` and `second` are the values of the metric's labels, and NULL where it has none. They
 * should come from a small set, and never from row data: past 4,000 series of one metric, the rest
 * share one whose labels are "other". The series is listed from now on, at 0.
 * Takes a lock and allocates the first time, so call it once a batch, or keep the result. */
Series *metric_series(Metric metric, const char *first, const char *second);

/* For a counter, or a gauge. One atomic addition. */
void series_add(Series *series, int64_t amount);

/* For a gauge. A metric whose name ends in _seconds takes microseconds, as everything else does.
 * An AGE takes a clock_wall(), or 0 for "nothing is waiting". */
void series_set(Series *series, int64_t value);

/* What a scrape would show now, in microseconds if it is a time. */
int64_t series_get(const Series *series);

/* For a histogram: `count` things each took `duration`. */
void series_observe(Series *series, int64_t duration, uint64_t count);

static inline void metric_add(Metric metric, const char *first, const char *second, int64_t amount)
{
    series_add(metric_series(metric, first, second), amount);
}

static inline void metric_set(Metric metric, const char *first, const char *second, int64_t value)
{
    series_set(metric_series(metric, first, second), value);
}

/* Zeroes a gauge's series, and leaves each out of the list until metric_series() names it again. */
void metric_forget(Metric metric);

/* Appends all metrics in Prometheus's text format. One with no series has only its description. */
void metrics_render(GString *out);

/* Gives every series the label `target`, unless it is NULL. */
void metrics_name_target(const char *target);
