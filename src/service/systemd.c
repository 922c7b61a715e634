#include "systemd.h"

#include "cachetail/base/bytes.h"
#include "cachetail/base/clock.h"
#include "cachetail/base/metrics.h"
#include "cachetail/base/pool.h"
#include "cachetail/mysql/catalog.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <systemd/sd-daemon.h>

#define MOST_UNSENT 16
#define RETRY_PAUSE (100 * MILLISECOND)
#define LAST_WORD_PATIENCE (200 * MILLISECOND)

/* sd_notify() blocks while systemd does not read, and cannot be interrupted. So it runs on a pool
 * of one thread, which is left behind at exit. */
static struct {
    Pool *pool; /* or NULL, if nobody listens */
    atomic_uint unsent;
    Waker *sent;
    int64_t watchdog_interval; /* or 0 */
    char *status;              /* as last sent */
    uint64_t tables_read;
} systemd;

typedef struct {
    Task task;
    char message[];
} Notification;

void systemd_open(void)
{
    g_assert(systemd.sent == NULL);
    systemd.sent = waker_new();
    if (g_getenv("NOTIFY_SOCKET") != NULL)
        systemd.pool = pool_new(&(PoolSetup){.name = "notify", .most_threads = 1});
    uint64_t interval = 0;
    if (sd_watchdog_enabled(0, &interval) > 0)
        systemd.watchdog_interval = (int64_t)interval;
}

void systemd_close(void)
{
    int64_t deadline = clock_now() + LAST_WORD_PATIENCE;
    while (systemd.unsent > 0 && waker_wait(systemd.sent, deadline))
        continue;
    g_clear_pointer(&systemd.status, g_free);
}

/* Each message takes a socket. It waits for one, since systemd would wait for a lost READY=1. */
static void notify(Task *task, Worker *worker, void *context G_GNUC_UNUSED)
{
    g_autofree Notification *notification = (Notification *)task;
    worker_unwatch(worker);
    int result = 0;
    do
        result = sd_notify(0, notification->message);
    while ((result == -EMFILE || result == -ENFILE) && worker_sleep(worker, RETRY_PAUSE));
    systemd.unsent--;
    waker_wake(systemd.sent);
}

void systemd_say(const char *message)
{
    if (systemd.pool == NULL)
        return;
    size_t size = strlen(message) + 1;
    Notification *notification = g_malloc(sizeof *notification + size);
    notification->task = (Task){.run = notify};
    memcpy(notification->message, message, size);
    systemd.unsent++;
    pool_submit(systemd.pool, &notification->task);
}

/* What is said again and again is left out while this holds. */
static bool is_backed_up(void)
{
    return systemd.unsent > MOST_UNSENT;
}

int64_t systemd_watchdog_period(void)
{
    return systemd.watchdog_interval > 0 ? systemd.watchdog_interval / 3 : NEVER;
}

void systemd_feed_watchdog(void)
{
    if (systemd.watchdog_interval > 0 && !is_backed_up())
        systemd_say("WATCHDOG=1");
}

/* A first start reads every mapped table, which for tens of thousands outlasts the time-out. */
void systemd_extend_start(void)
{
    uint64_t tables_read = catalog_count_reads();
    if (tables_read > systemd.tables_read && !is_backed_up())
        systemd_say("EXTEND_TIMEOUT_USEC=60000000");
    systemd.tables_read = tables_read;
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

void systemd_show_status(const ServicePlan *plan, const char *remark)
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
        append_count(line, "replicas pending", METRIC_REPLICAS_OWED);
    }
    if (remark != NULL)
        bytes_append_harmless(g_string_append(line, "; "), bytes_of_text(remark));
    g_string_prepend(line, "STATUS=");
    if (g_strcmp0(line->str, systemd.status) == 0 || is_backed_up())
        return;
    g_free(systemd.status);
    systemd.status = g_strdup(line->str);
    systemd_say(line->str);
}

/* Type=notify-reload wants the time, by the same clock as clock_now(). */
void systemd_say_reloading(void)
{
    g_autofree char *message = g_strdup_printf("RELOADING=1\nMONOTONIC_USEC=%" PRId64, clock_now());
    systemd_say(message);
}
