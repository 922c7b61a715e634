#include "systemd.h"

#include "cachetail/base/bytes.h"
#include "cachetail/base/clock.h"
#include "cachetail/base/log.h"
#include "cachetail/base/metrics.h"
#include "cachetail/base/worker.h"
#include "cachetail/mysql/catalog.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <systemd/sd-daemon.h>

/* Above the longest that any thread waits for MySQL or the journal. */
#define STUCK_AFTER (2 * MINUTE)
/* And for Redis, which may use up its time-out at each step of a login and a call. */
#define REDIS_WAITS 12
#define MOST_UNSENT 16
#define LAST_WORD_PATIENCE (200 * MILLISECOND)

/* sd_notify() blocks while the manager does not read, and signals must be served all the same. So
 * it has a thread, which lasts as long as the process. */
static GAsyncQueue *outbox;
static atomic_uint unsent;

static void *send_notifications(void *unused G_GNUC_UNUSED)
{
    for (;; unsent--) {
        g_autofree char *message = g_async_queue_pop(outbox);
        sd_notify(0, message);
    }
    return NULL;
}

void systemd_say(const char *message)
{
    if (outbox == NULL) {
        outbox = g_async_queue_new();
        g_thread_unref(g_thread_new("notify", send_notifications, NULL));
    }
    unsent++;
    g_async_queue_push(outbox, g_strdup(message));
}

/* What is said again and again is left out while this holds. */
static bool is_backed_up(void)
{
    return unsent > MOST_UNSENT;
}

Systemd systemd_begin(void)
{
    uint64_t interval = 0;
    return (Systemd){.watchdog_interval =
                         sd_watchdog_enabled(0, &interval) > 0 ? (int64_t)interval : 0};
}

void systemd_clear(Systemd *systemd)
{
    for (int64_t deadline = clock_now() + LAST_WORD_PATIENCE; unsent > 0 && clock_now() < deadline;)
        g_usleep(MILLISECOND);
    g_clear_pointer(&systemd->status, g_free);
}

int64_t systemd_look_after(const Systemd *systemd, const Config *config, bool is_running)
{
    g_autofree char *stuck =
        worker_find_stuck(MAX(STUCK_AFTER, REDIS_WAITS * config->redis.timeout));
    metric_set(METRIC_HEALTHY, NULL, NULL, is_running && stuck == NULL);
    if (stuck != NULL)
        log_error("the thread \"%s\" is stuck, so the watchdog is no longer fed", stuck);
    else if (systemd->watchdog_interval > 0 && !is_backed_up())
        systemd_say("WATCHDOG=1");
    return systemd->watchdog_interval > 0 ? systemd->watchdog_interval / 3 : NEVER;
}

/* A first start reads every mapped table, which for tens of thousands outlasts the time-out. */
void systemd_extend_start(Systemd *systemd)
{
    uint64_t tables_read = catalog_count_reads();
    if (tables_read > systemd->tables_read && !is_backed_up())
        systemd_say("EXTEND_TIMEOUT_USEC=60000000");
    systemd->tables_read = tables_read;
}

static int64_t read_metric(Metric metric, const char *label)
{
    return series_get(metric_series(metric, label, NULL));
}

static void append_lag(GString *line, const char *stage, int64_t lag)
{
    g_string_append_printf(line, "%s %s %.1fs", line->len > 0 ? "," : "lag:", stage,
                           (double)lag / SECOND);
}

static void append_count(GString *line, const char *what, Metric metric)
{
    int64_t count = read_metric(metric, NULL);
    if (count > 0)
        g_string_append_printf(line, "; %s: %" PRId64, what, count);
}

void systemd_show_status(Systemd *systemd, const ServicePlan *plan, const char *remark)
{
    g_autoptr(GString) line = g_string_new(NULL);
    if (plan->serve)
        g_string_append(line, "serving");
    if (plan->tail) {
        int64_t read = read_metric(METRIC_LAG, "tail"), put = read_metric(METRIC_LAG, "publish");
        append_lag(line, "tail", MAX(read, put));
    }
    if (plan->apply) {
        append_lag(line, "first pass", read_metric(METRIC_LAG, "first"));
        append_lag(line, "settle pass", read_metric(METRIC_LAG, "settle"));
        append_count(line, "sweeps", METRIC_SWEEPS_PENDING);
        append_count(line, "dead letters", METRIC_DEAD_LETTERS);
        append_count(line, "Redis nodes down", METRIC_NODES_DOWN);
        append_count(line, "replicas owed", METRIC_REPLICAS_OWED);
    }
    if (remark != NULL)
        bytes_append_harmless(g_string_append(line, "; "), bytes_of_text(remark));
    g_string_prepend(line, "STATUS=");
    if (g_strcmp0(line->str, systemd->status) == 0 || is_backed_up())
        return;
    g_free(systemd->status);
    systemd->status = g_strdup(line->str);
    systemd_say(line->str);
}

/* Type=notify-reload wants the time, by the same clock as clock_now(). */
void systemd_say_reloading(void)
{
    g_autofree char *message = g_strdup_printf("RELOADING=1\nMONOTONIC_USEC=%" PRId64, clock_now());
    systemd_say(message);
}
