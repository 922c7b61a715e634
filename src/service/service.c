#include "cachetail/service/service.h"

#include "auditor.h"
#include "cachetail/base/backoff.h"
#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/base/metrics.h"
#include "cachetail/base/worker.h"
#include "cachetail/mysql/sql.h"
#include "cachetail/serve/serve.h"
#include "cachetail/source/tail.h"
#include "cachetail/target/apply.h"
#include "cachetail/value/bloom.h"
#include "http.h"
#include "reload.h"
#include "systemd.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* How long a reload waits for the roles to be ready again, before it counts as done anyway. */
#define RELOAD_PATIENCE (10 * SECOND)
/* How long a stop waits for servers before it cuts their connections. */
#define GRACE (3 * SECOND)

typedef struct {
    const Config *config;
    const ServicePlan *plan;
    Waker *waker;
    int signals;
    Systemd systemd;
    char *remark; /* for the status line, or NULL */
    bool stopping;
    bool ready;

    bool wants_reload;
    Reload *reload;
    Config *next;        /* tried out, and waiting for the roles to stop */
    Config *reloaded;    /* `config`, unless that is still the caller's */
    int64_t reloaded_by; /* when READY=1 is due at the latest, or NEVER */

    Journal *journal;
    Tail *tail;
    Apply *apply;
    BloomKeeper *bloom_keeper;
    Serve *serve;
    Auditor *auditor;
} Service;

/* Blocked before any thread starts, so that every thread inherits it. */
static int take_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void read_signals(Service *service)
{
    for (struct signalfd_siginfo signal; read(service->signals, &signal, sizeof signal) > 0;) {
        bool reloads = signal.ssi_signo == SIGHUP && service->plan->tally == NULL;
        service->wants_reload |= reloads;
        service->stopping |= !reloads;
    }
}

static void say_ready(Service *service)
{
    systemd_say("READY=1");
    service->ready = true;
    service->reloaded_by = NEVER;
}

static void finish_reload(Service *service)
{
    g_autoptr(GError) error = NULL;
    service->next = reload_finish(g_steal_pointer(&service->reload), &error);
    metric_set(METRIC_RELOAD_OK, NULL, NULL, error == NULL);
    g_clear_pointer(&service->remark, g_free);
    if (error == NULL)
        return;
    g_auto(GStrv) lines = g_strsplit(error->message, "\n", 0);
    for (char **line = lines; *line != NULL; line++)
        log_answer("not reloaded, so the old settings stay: %s", *line);
    service->remark = g_strconcat("not reloaded: ", lines[0], NULL);
    service->reloaded_by = service->ready ? 0 : NEVER;
}

/* One at a time: a signal that comes meanwhile has the file read once more. Before the first
 * READY=1 there is no reload for the service manager to hear of. */
static void tend_reload(Service *service)
{
    if (service->reload != NULL && reload_is_done(service->reload))
        finish_reload(service);
    bool is_idle = service->reload == NULL && service->next == NULL;
    systemd_show_status(&service->systemd, service->plan, service->remark);
    if (service->ready && clock_now() >= service->reloaded_by)
        say_ready(service);
    if (service->wants_reload && is_idle && (!service->ready || service->reloaded_by == NEVER)) {
        service->wants_reload = false;
        if (service->ready)
            systemd_say_reloading();
        service->reload = reload_start(service->config, service->plan, service->waker);
    }
}

/* Returns after `duration` at the latest. */
static void doze(Service *service, int64_t duration, bool is_running)
{
    int64_t limit = systemd_look_after(&service->systemd, service->config, is_running);
    struct pollfd polled[] = {{service->signals, POLLIN, 0}, {waker_fd(service->waker), POLLIN, 0}};
    poll(polled, G_N_ELEMENTS(polled), (int)(MIN(duration, limit) / MILLISECOND));
    waker_wait(service->waker, 0);
    read_signals(service);
    tend_reload(service);
    log_flush(false);
}

typedef struct {
    Service *service;
    Journal *journal;
    GError **error;
    atomic_bool is_done;
} Opening;

static void run_opening(G_GNUC_UNUSED Worker *worker, void *data)
{
    Opening *opening = data;
    opening->journal = journal_open(opening->service->config, JOURNAL_CREATE, opening->error);
    opening->is_done = true;
    waker_wake(opening->service->waker);
}

/* On a thread, since a Kafka that hangs would keep this one from its signals and the watchdog. */
static Journal *open_journal(Service *service, GError **error)
{
    Opening opening = {.service = service, .error = error};
    Worker *worker = worker_start("open", run_opening, &opening);
    while (!opening.is_done && !service->stopping)
        doze(service, SECOND, false);
    if (service->stopping)
        journal_interrupt_all();
    worker_join(worker);
    return opening.journal;
}

static bool start_roles(Service *service, GError **error)
{
    const ServicePlan *plan = service->plan;
    if (plan->serve) {
        service->serve = serve_start(service->config, service->waker, error);
        return service->serve != NULL;
    }
    if (plan->tally == NULL) {
        service->journal = open_journal(service, error);
        if (service->journal == NULL)
            return false;
    }
    if (plan->apply) {
        service->apply = apply_start(service->config, service->journal, error);
        if (service->apply == NULL)
            return false;
        service->bloom_keeper = bloom_keeper_start(service->config);
        service->auditor = auditor_start(service->config, service->journal);
    }
    EarlyDeletes *early = plan->apply ? apply_early_deletes(service->apply) : NULL;
    if (plan->tail)
        service->tail =
            tail_start(service->config, service->journal, early, plan->tally, service->waker);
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
    g_clear_pointer(&service->bloom_keeper, bloom_keeper_stop);
    g_clear_pointer(&service->serve, serve_stop);
    g_clear_pointer(&service->auditor, auditor_stop);
    worker_join(cutter);
    g_clear_pointer(&service->journal, journal_close);
}

/* Until the service should stop, or start again. */
static bool supervise(Service *service, GError **error)
{
    for (bool ready = false; !service->stopping && service->next == NULL;) {
        g_autoptr(GError) failure = NULL;
        bool was_ready = ready;
        ready = service->serve != NULL
                    ? serve_is_ready(service->serve)
                    : service->tail == NULL || tail_is_ready(service->tail, &failure);
        if (failure != NULL) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
        if (!service->ready)
            systemd_extend_start(&service->systemd);
        if (ready && !was_ready && (!service->ready || service->reloaded_by != NEVER)) {
            log_info("ready");
            metric_set(METRIC_HEALTHY, NULL, NULL, 1);
            systemd_show_status(&service->systemd, service->plan, service->remark);
            say_ready(service);
        }
        if (service->journal != NULL && journal_is_lost(service->journal))
            return error_fail(error, "the journal was lost");
        if (service->auditor != NULL)
            auditor_allow(service->auditor, ready && apply_leads(service->apply));
        if (service->plan->tick != NULL)
            service->plan->tick(service->plan->data);
        doze(service, SECOND, ready);
    }
    return true;
}

/* With the roles stopped. They stored where they were, so they go on from there. */
static void swap_config(Service *service)
{
    config_free(service->reloaded);
    service->config = service->reloaded = g_steal_pointer(&service->next);
    service->reloaded_by = clock_now() + RELOAD_PATIENCE;
    metric_forget(METRIC_MAPPING_BROKEN);
    log_info("reloaded %s", service->config->path);
}

/* False if the settings are refused before the service was ever ready. */
static bool run_roles(Service *service, GError **error)
{
    for (Backoff backoff = {0}; !service->stopping;) {
        g_autoptr(GError) failure = NULL;
        if (service->next != NULL)
            swap_config(service);
        if (start_roles(service, &failure) && supervise(service, &failure) && service->stopping)
            systemd_say("STOPPING=1");
        stop_roles(service);
        if (!service->ready && error_is_config(failure)) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
        if (failure != NULL && !service->stopping) {
            log_error("%s; starting again", failure->message);
            doze(service, backoff_next(&backoff), false);
        }
    }
    return true;
}

static HttpServer *begin_metrics(const Config *config, const ServicePlan *plan)
{
    metric_set(METRIC_BUILD, config->name, CACHETAIL_VERSION, 1);
    metric_set(METRIC_RELOAD_OK, NULL, NULL, 1);
    metric_set(METRIC_HEALTHY, NULL, NULL, 0);
    if (plan->tail)
        metric_set(METRIC_LAG, "tail", NULL, clock_wall());
    for (const char *const *server = (const char *[]){"mysql", "journal", "redis", NULL};
         *server != NULL; server++)
        metric_series(METRIC_RETRIES, *server, NULL);
    return plan->tally == NULL ? http_start(service_metrics(config, plan)) : NULL;
}

bool service_run(const Config *config, const ServicePlan *plan, GError **error)
{
    g_autoptr(Waker) waker = waker_new();
    Service service = {.config = config,
                       .plan = plan,
                       .waker = waker,
                       .signals = take_signals(),
                       .systemd = systemd_begin(),
                       .reloaded_by = NEVER};
    HttpServer *server = begin_metrics(config, plan);
    bool stopped = run_roles(&service, error);
    if (service.reload != NULL) {
        Worker *cutter = worker_start("stop", cut_connections, &service);
        config_free(reload_finish(service.reload, NULL));
        worker_join(cutter);
    }
    http_stop(server);
    config_free(service.next);
    config_free(service.reloaded);
    g_free(service.remark);
    systemd_clear(&service.systemd);
    close(service.signals);
    log_flush(true);
    if (stopped)
        log_info("stopped");
    return stopped;
}
