#include "cachetail/service/service.h"

#include "cachetail/apply/apply.h"
#include "cachetail/base/backoff.h"
#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/base/worker.h"
#include "cachetail/mysql/sql.h"
#include "cachetail/tail/tail.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

/* Above the longest that any thread waits for a server that does not answer. */
#define STUCK_AFTER (2 * MINUTE)
/* How long a stop waits for servers before it cuts their connections. */
#define GRACE (3 * SECOND)

typedef struct {
    const Config *config;
    const ServicePlan *plan;
    Waker *waker;
    int signals;
    int64_t watchdog_interval; /* or 0 */
    bool stopping;
    bool ready;

    Journal *journal;
    Tail *tail;
    Apply *apply;
} Service;

/* Blocked before any thread starts, so that every thread inherits it. */
static int take_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

static void feed_watchdog(const Service *service)
{
    if (service->watchdog_interval == 0)
        return;
    g_autofree char *stuck = worker_find_stuck(STUCK_AFTER);
    if (stuck == NULL)
        sd_notify(0, "WATCHDOG=1");
    else
        log_error("the thread \"%s\" is stuck, so the watchdog is no longer fed", stuck);
}

/* Returns after `duration` at the latest. */
static void doze(Service *service, int64_t duration)
{
    if (service->watchdog_interval > 0)
        duration = MIN(duration, service->watchdog_interval / 3);
    struct pollfd polled[] = {{service->signals, POLLIN, 0}, {waker_fd(service->waker), POLLIN, 0}};
    poll(polled, G_N_ELEMENTS(polled), (int)(duration / MILLISECOND));
    service->stopping |= polled[0].revents != 0;
    waker_wait(service->waker, 0);
    feed_watchdog(service);
}

static bool start_roles(Service *service, GError **error)
{
    const ServicePlan *plan = service->plan;
    if (plan->tally == NULL) {
        service->journal = journal_open(service->config, JOURNAL_CREATE, error);
        if (service->journal == NULL)
            return false;
    }
    if (plan->apply) {
        service->apply = apply_start(service->config, service->journal, error);
        if (service->apply == NULL)
            return false;
    }
    if (plan->tail)
        service->tail = tail_start(service->config, service->journal, plan->tally, service->waker);
    return true;
}

static void cut_connections(Worker *worker, void *data)
{
    const Service *service = data;
    for (int64_t wait = GRACE; worker_sleep(worker, wait); wait = 100 * MILLISECOND) {
        sql_interrupt_all();
        if (service->journal != NULL)
            journal_interrupt(service->journal);
    }
}

static void stop_roles(Service *service)
{
    Worker *cutter = worker_start("stop", cut_connections, service);
    g_clear_pointer(&service->tail, tail_stop);
    g_clear_pointer(&service->apply, apply_stop);
    worker_join(cutter);
    g_clear_pointer(&service->journal, journal_close);
}

/* Until the service should stop, or start again. */
static bool supervise(Service *service, GError **error)
{
    while (!service->stopping) {
        g_autoptr(GError) failure = NULL;
        bool ready = service->tail == NULL || tail_is_ready(service->tail, &failure);
        if (failure != NULL) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
        if (ready && !service->ready) {
            sd_notify(0, "READY=1");
            log_info("ready");
            service->ready = true;
        }
        if (service->journal != NULL && journal_is_lost(service->journal))
            return error_fail(error, "the journal was lost");
        if (service->plan->tick != NULL)
            service->plan->tick(service->plan->data);
        doze(service, SECOND);
    }
    return true;
}

bool service_run(const Config *config, const ServicePlan *plan, GError **error)
{
    g_autoptr(Waker) waker = waker_new();
    Service service = {.config = config, .plan = plan, .waker = waker, .signals = take_signals()};
    uint64_t watchdog = 0;
    if (sd_watchdog_enabled(0, &watchdog) > 0)
        service.watchdog_interval = (int64_t)watchdog;

    bool refused = false;
    for (Backoff backoff = {0}; !service.stopping && !refused;) {
        g_autoptr(GError) failure = NULL;
        if (start_roles(&service, &failure) && supervise(&service, &failure))
            sd_notify(0, "STOPPING=1");
        stop_roles(&service);
        refused = !service.ready && error_is_config(failure);
        if (refused) {
            g_propagate_error(error, g_steal_pointer(&failure));
        } else if (failure != NULL) {
            log_error("%s; starting again", failure->message);
            doze(&service, backoff_next(&backoff));
        }
    }
    close(service.signals);
    if (!refused)
        log_info("stopped");
    return !refused;
}
