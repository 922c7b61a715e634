#include "cachetail/base/metrics.h"

#include "cachetail/base/clock.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#define SERIES_LIMIT 4000

typedef enum {
    TYPE_COUNTER,
    TYPE_GAUGE,
    TYPE_AGE,
    TYPE_HISTOGRAM,
} Type;

static const char *const type_names[] = {"counter", "gauge", "gauge", "histogram"};

typedef struct {
    Type type;
    const char *name;
    const char *labels;
    const char *help;
} Declaration;

static const Declaration declarations[] = {
#define METRIC(id, type, name, labels, help) {TYPE_##type, "cachetail_" name, labels, help},
#include "cachetail/base/metrics_table.h"
#undef METRIC
};

/* The buckets' upper bounds, in microseconds. One more bucket has none. */
static const int64_t bounds[] = {500,     1000,    2500,     5000,     10000,    25000,
                                 50000,   100000,  250000,   500000,   1000000,  1500000,
                                 2500000, 5000000, 10000000, 30000000, 60000000, 300000000};
#define BUCKETS (G_N_ELEMENTS(bounds) + 1)

struct Series {
    const char *values[2];
    bool is_age;
    bool is_listed;
    _Atomic int64_t value; /* of a histogram: the sum */
    _Atomic uint64_t buckets[];
};

static GMutex lock;
static GTree *trees[METRIC_COUNT]; /* of Series, by their labels' values */

static bool is_histogram(const Declaration *metric)
{
    return metric->type == TYPE_HISTOGRAM;
}

static int compare_series(const void *a, const void *b)
{
    const Series *left = a, *right = b;
    int order = g_strcmp0(left->values[0], right->values[0]);
    return order != 0 ? order : g_strcmp0(left->values[1], right->values[1]);
}

static Series *add_series(Metric metric, const Series *wanted)
{
    size_t buckets = is_histogram(&declarations[metric]) ? BUCKETS : 0;
    Series *series = g_malloc0(sizeof(Series) + buckets * sizeof(series->buckets[0]));
    for (size_t i = 0; i < G_N_ELEMENTS(series->values); i++)
        series->values[i] = g_strdup(wanted->values[i]);
    series->is_age = declarations[metric].type == TYPE_AGE;
    g_tree_insert(trees[metric], series, series);
    return series;
}

Series *metric_series(Metric metric, const char *first, const char *second)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    if (trees[metric] == NULL)
        trees[metric] = g_tree_new(compare_series);
    Series wanted = {.values = {first, second}};
    Series *series = g_tree_lookup(trees[metric], &wanted);
    if (series == NULL && g_tree_nnodes(trees[metric]) >= SERIES_LIMIT) {
        wanted.values[0] = "other";
        wanted.values[1] = second != NULL ? "other" : NULL;
        series = g_tree_lookup(trees[metric], &wanted);
    }
    if (series == NULL)
        series = add_series(metric, &wanted);
    series->is_listed = true;
    return series;
}

void series_add(Series *series, int64_t amount)
{
    atomic_fetch_add_explicit(&series->value, amount, memory_order_relaxed);
}

void series_set(Series *series, int64_t value)
{
    atomic_store_explicit(&series->value, value, memory_order_relaxed);
}

int64_t series_get(const Series *series)
{
    int64_t value = series->value, now = clock_wall();
    return series->is_age && value != 0 ? now - CLAMP(value, 0, now) : value;
}

void series_observe(Series *series, int64_t duration, uint64_t count)
{
    duration = MAX(duration, 0); /* its two ends may come from different machines' clocks */
    size_t bucket = 0;
    while (bucket < G_N_ELEMENTS(bounds) && duration > bounds[bucket])
        bucket++;
    atomic_fetch_add_explicit(&series->buckets[bucket], count, memory_order_relaxed);
    series_add(series, (int64_t)((uint64_t)duration * count));
}

/* With the lock held. NULL if the metric has no series. */
static GTreeNode *first_series(Metric metric)
{
    return trees[metric] != NULL ? g_tree_node_first(trees[metric]) : NULL;
}

void metric_forget(Metric metric)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    for (GTreeNode *node = first_series(metric); node != NULL; node = g_tree_node_next(node)) {
        Series *series = g_tree_node_value(node);
        series->is_listed = false;
        series_set(series, 0);
    }
}

/* ---- The text format ---- */

static const char *target_label;

void metrics_name_target(const char *target)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    target_label = g_intern_string(target);
}

static void append_label(GString *labels, const char *name, const char *value)
{
    g_autofree char *valid = g_utf8_make_valid(value, -1);
    g_string_append_printf(labels, "%s%s=\"", labels->len > 0 ? "," : "", name);
    for (const char *at = valid; *at != '\0'; at++) {
        if (strchr("\\\"\n", *at) != NULL)
            g_string_append_c(labels, '\\');
        g_string_append_c(labels, *at == '\n' ? 'n' : *at);
    }
    g_string_append_c(labels, '"');
}

static void begin_line(GString *out, const Declaration *metric, const char *suffix,
                       const char *labels)
{
    g_string_append_printf(out, *labels != '\0' ? "%s%s{%s} " : "%s%s%s ", metric->name, suffix,
                           labels);
}

static void append_buckets(GString *out, const Declaration *metric, const Series *series,
                           const char *labels)
{
    uint64_t count = 0;
    for (size_t i = 0; i < BUCKETS; i++) {
        char bound[32] = "+Inf";
        if (i < G_N_ELEMENTS(bounds))
            g_snprintf(bound, sizeof(bound), "%g", (double)bounds[i] / SECOND);
        g_autoptr(GString) all = g_string_new(labels);
        append_label(all, "le", bound);
        count += series->buckets[i];
        begin_line(out, metric, "_bucket", all->str);
        g_string_append_printf(out, "%" PRIu64 "\n", count);
    }
    begin_line(out, metric, "_count", labels);
    g_string_append_printf(out, "%" PRIu64 "\n", count);
}

static void append_series(GString *out, const Declaration *metric, const Series *series)
{
    if (!series->is_listed)
        return;
    g_auto(GStrv) names = g_strsplit(metric->labels, ",", G_N_ELEMENTS(series->values));
    g_autoptr(GString) labels = g_string_new(NULL);
    if (target_label != NULL)
        append_label(labels, "target", target_label);
    for (size_t i = 0; i < G_N_ELEMENTS(series->values) && names[i] != NULL; i++)
        append_label(labels, names[i], series->values[i]);
    if (is_histogram(metric))
        append_buckets(out, metric, series, labels->str);
    begin_line(out, metric, is_histogram(metric) ? "_sum" : "", labels->str);
    int64_t number = series_get(series);
    if (g_str_has_suffix(metric->name, "_seconds"))
        g_string_append_printf(out, "%.6f\n", (double)number / SECOND);
    else
        g_string_append_printf(out, "%" PRId64 "\n", number);
}

void metrics_render(GString *out)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    for (size_t i = 0; i < METRIC_COUNT; i++) {
        const Declaration *metric = &declarations[i];
        g_string_append_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help,
                               metric->name, type_names[metric->type]);
        for (GTreeNode *node = first_series(i); node != NULL; node = g_tree_node_next(node))
            append_series(out, metric, g_tree_node_value(node));
    }
}
