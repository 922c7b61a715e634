#include "cachetail/service/service.h"

#include "auditor.h"
#include "cachetail/base/backoff.h"
#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/base/metrics.h"
#include "cachetail/base/pool.h"
#include "cachetail/mysql/sql.h"
#include "cachetail/serve/serve.h"
#include "cachetail/source/tail.h"
#include "cachetail/target/apply.h"
#include "cachetail/value/bloom.h"
#include "coverage_watch.h"
#include "http.h"
#include "lookout.h"
#include "prover.h"
#include "reload.h"
#include "replica_watch.h"
#include "systemd.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* How long a reload waits for the roles to be ready again, before it counts as done anyway. */
#define RELOAD_PATIENCE (10 * SECOND)
/* How long a stop waits for servers before it cuts their connections. */
#define GRACE (3 * SECOND)

/* Above the longest that any thread waits for MySQL or the journal. */
#define STUCK_AFTER (2 * MINUTE)
/* And for Redis, which may use up its time-out at each step of a login and a call. */
#define REDIS_WAITS 12

typedef enum {
    RELOAD_NONE,
    RELOAD_TRYING,   /* the file is being read and tried out, while the roles run */
    RELOAD_STOPPING, /* it has passed, and waits in `other` for the roles to stop */
    RELOAD_STARTING, /* the roles start again; `other` has the settings to go back to, or NULL */
} ReloadState;

typedef struct {
    const Config *config;
    const Config *callers; /* the first, which is not ours to free */
    const ServicePlan *plan;
    Waker *waker;
    int signals;
    Pool *pool;   /* opens the journal, and tries out reloads */
    char *remark; /* for the status line, or NULL */
    bool stopping;
    bool was_ever_ready;

    ReloadState reload;
    bool wants_reload;
    ReloadTask trial;
    Mailbox *reloads; /* where the trial comes back */
    const Config *other;
    int64_t reload_deadline;

    Journal *journal;
    Tail *tail;
    Apply *apply;
    BloomKeeper *bloom_keeper;
    Serve *serve;
    Auditor *auditor;
    CoverageWatch *coverage_watch;
    Worker *replica_watch;
    Prover *prover;
    Lookout *lookout;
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

/* ---- Reloads ---- */

static void release_config(const Service *service, const Config *config)
{
    if (config != service->callers)
        config_free((Config *)config);
}

/* With a NULL error, it has succeeded. */
static void report_reload(Service *service, const GError *error)
{
    metric_set(METRIC_RELOAD_OK, NULL, NULL, error == NULL);
    g_clear_pointer(&service->remark, g_free);
    if (error == NULL)
        return;
    g_auto(GStrv) lines = g_strsplit(error->message, "\n", 0);
    for (char **line = lines; *line != NULL; line++) {
        g_autofree char *answer =
            g_strconcat("not reloaded, so the old settings stay: ", *line, NULL);
        log_on(LOG_LEVEL_ERROR, NULL, answer);
    }
    service->remark = g_strconcat("not reloaded: ", lines[0], NULL);
}

static void say_ready(Service *service)
{
    systemd_show_status(service->plan, service->remark);
    systemd_say("READY=1");
}

/* Before the first READY=1 there is no reload for systemd to hear of. */
static void begin_reload(Service *service)
{
    service->wants_reload = false;
    service->reload = RELOAD_TRYING;
    if (service->was_ever_ready)
        systemd_say_reloading();
    service->trial = (ReloadTask){.task = {.run = reload_run, .reply = service->reloads},
                                  .running = service->config,
                                  .plan = service->plan};
    pool_submit(service->pool, &service->trial.task);
}

static void end_reload(Service *service)
{
    service->reload = RELOAD_NONE;
    release_config(service, g_steal_pointer(&service->other));
    if (service->was_ever_ready)
        say_ready(service);
}

/* One at a time: a signal that comes meanwhile has the file read once more. */
static void tend_reload(Service *service)
{
    ReloadTask *tried = mailbox_take(service->reloads);
    if (tried != NULL) {
        g_assert(service->reload == RELOAD_TRYING);
        report_reload(service, tried->error);
        g_clear_error(&tried->error);
        service->other = g_steal_pointer(&tried->config);
        if (service->other != NULL)
            service->reload = RELOAD_STOPPING;
        else
            end_reload(service);
    }
    if (service->reload == RELOAD_STARTING && clock_now() >= service->reload_deadline)
        end_reload(service);
    if (service->reload == RELOAD_NONE && service->wants_reload)
        begin_reload(service);
}

/* With the roles stopped. They stored where they were, so they go on from there. */
static void take_new_config(Service *service)
{
    g_assert(service->other != NULL);
    const Config *old = service->config;
    service->config = service->other;
    service->other = old;
    service->reload = RELOAD_STARTING;
    service->reload_deadline = clock_now() + RELOAD_PATIENCE;
    metric_forget(METRIC_MAPPING_BROKEN);
    log_info("reloaded %s", service->config->path);
    if (!service->was_ever_ready)
        end_reload(service);
}

/* Some faults show only once the old roles have stopped, such as an address on a port they held. */
static void restore_old_config(Service *service, const GError *failure)
{
    report_reload(service, failure);
    release_config(service, service->config);
    service->config = g_steal_pointer(&service->other);
    metric_forget(METRIC_MAPPING_BROKEN);
}

/* ---- The main thread's round ---- */

static void watch_threads(Service *service, bool is_running)
{
    int64_t limit = MAX(STUCK_AFTER, REDIS_WAITS * service->config->redis.timeout);
    g_autofree char *stuck = worker_find_stuck(limit);
    metric_set(METRIC_HEALTHY, NULL, NULL, is_running && stuck == NULL);
    if (stuck != NULL)
        log_error("the thread \"%s\" is stuck, so the watchdog is no longer fed", stuck);
    else
        systemd_feed_watchdog();
}

/* Waits for a signal or a wake-up, for `duration` at most, and looks after the process. */
static void doze(Service *service, int64_t duration, bool is_running)
{
    watch_threads(service, is_running);
    duration = MIN(duration, systemd_watchdog_period());
    struct pollfd polled[] = {{service->signals, POLLIN, 0}, {waker_fd(service->waker), POLLIN, 0}};
    poll(polled, G_N_ELEMENTS(polled), (int)(duration / MILLISECOND));
    waker_wait(service->waker, 0);
    read_signals(service);
    tend_reload(service);
    systemd_show_status(service->plan, service->remark);
    log_flush(false);
}

/* ---- Roles ---- */

typedef struct {
    Task task;
    DeploymentQuery query;
    GError **error;
} OpenJournalTask;

static void run_open(Task *task, Worker *worker G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
    OpenJournalTask *opening = (OpenJournalTask *)task;
    DeploymentQuery *query = &opening->query;
    query->journal = journal_open(query->config, JOURNAL_CREATE, opening->error);
    if (query->journal != NULL &&
        deployment_judge(query, DEPLOYMENT_PATIENCE, opening->error) == DEPLOYMENT_FOREIGN)
        g_clear_pointer(&query->journal, journal_close);
}

/* On the pool, since a Kafka that hangs would keep this thread from signals and the watchdog. */
static Journal *open_journal(Service *service, GError **error)
{
    g_autoptr(Mailbox) opened = mailbox_new(service->waker);
    OpenJournalTask opening = {{.run = run_open, .reply = opened},
                               {service->config, .uses_redis = service->plan->apply},
                               error};
    pool_submit(service->pool, &opening.task);
    while (mailbox_take(opened) == NULL) {
        if (service->stopping) {
            journal_interrupt_all();
            sql_interrupt_all();
        }
        doze(service, SECOND, false);
    }
    return opening.query.journal;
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
        DeploymentQuery query = {service->config,
                                 service->journal,
                                 plan->apply,
                                 {[ROLE_TAIL] = plan->tail, [ROLE_APPLY] = plan->apply}};
        service->lookout = lookout_start(&query, service->waker);
    }
    if (plan->apply) {
        service->apply = apply_start(service->config, service->journal, error);
        if (service->apply == NULL)
            return false;
        service->bloom_keeper = bloom_keeper_start(service->config);
        service->replica_watch = replica_watch_start(&service->config->mysql);
        service->prover = prover_start(service->config, service->journal, service->waker);
        service->auditor = auditor_start(service->config, service->journal);
        service->coverage_watch = coverage_watch_start(service->config);
    }
    EarlyDeletes *early = plan->apply ? apply_early_deletes(service->apply) : NULL;
    if (plan->tail)
        service->tail =
            tail_start(service->config, service->journal, early, plan->tally, service->waker);
    return true;
}

/* Ends the waits of threads that the main one is waiting for, once they have had their grace. */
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
    g_clear_pointer(&service->replica_watch, worker_join);
    g_clear_pointer(&service->coverage_watch, coverage_watch_stop);
    g_clear_pointer(&service->auditor, auditor_stop);
    g_clear_pointer(&service->prover, prover_stop);
    g_clear_pointer(&service->lookout, lookout_stop);
    worker_join(cutter);
    g_clear_pointer(&service->journal, journal_close);
}

static void note_ready(Service *service)
{
    bool is_awaited = !service->was_ever_ready || service->reload == RELOAD_STARTING;
    if (!is_awaited)
        return;
    log_info("ready");
    metric_set(METRIC_HEALTHY, NULL, NULL, true);
    if (service->reload == RELOAD_STARTING)
        end_reload(service);
    else
        say_ready(service);
    service->was_ever_ready = true;
}

/* Until the service should stop, or start again. */
static bool supervise(Service *service, GError **error)
{
    for (bool ready = false; !service->stopping && service->reload != RELOAD_STOPPING;) {
        g_autoptr(GError) failure = NULL;
        bool was_ready = ready;
        if (service->serve != NULL)
            ready = serve_is_ready(service->serve);
        else
            ready = service->tail == NULL || tail_is_ready(service->tail, &failure);
        if (failure != NULL) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
        if (service->prover != NULL) {
            prover_allow(service->prover, apply_leads(service->apply));
            ready = ready && prover_announce(service->prover);
        }
        if (!service->was_ever_ready)
            systemd_extend_start();
        if (ready && !was_ready)
            note_ready(service);
        if (service->journal != NULL && journal_is_lost(service->journal))
            return error_fail(error, "the journal was lost");
        if (service->lookout != NULL && !lookout_allows(service->lookout, error))
            return false;
        if (service->auditor != NULL)
            auditor_allow(service->auditor, ready && apply_leads(service->apply));
        if (service->coverage_watch != NULL)
            coverage_watch_allow(service->coverage_watch, ready && apply_leads(service->apply));
        if (service->plan->tick != NULL)
            service->plan->tick(service->plan->data);
        doze(service, SECOND, ready);
    }
    return true;
}

/* False if the settings are refused before the service was ever ready. */
static bool run_roles(Service *service, GError **error)
{
    for (Backoff backoff = {0}; !service->stopping;) {
        g_autoptr(GError) failure = NULL;
        if (service->reload == RELOAD_STOPPING)
            take_new_config(service);
        if (start_roles(service, &failure) && supervise(service, &failure) && service->stopping)
            systemd_say("STOPPING=1");
        stop_roles(service);
        if (!service->was_ever_ready && error_is_config(failure)) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
        bool can_go_back = service->reload == RELOAD_STARTING && service->other != NULL;
        if (error_is_config(failure) && can_go_back) {
            restore_old_config(service, failure);
        } else if (failure != NULL && !service->stopping) {
            log_error("%s; starting again", failure->message);
            doze(service, backoff_next(&backoff), false);
        }
    }
    return true;
}

static Worker *begin_metrics(const Config *config, const ServicePlan *plan)
{
    metrics_name_target(config->target);
    metric_set(METRIC_BUILD, config->name, CACHETAIL_VERSION, 1);
    metric_set(METRIC_RELOAD_OK, NULL, NULL, 1);
    metric_set(METRIC_HEALTHY, NULL, NULL, 0);
    if (plan->tail)
        metric_set(METRIC_LAG, "tail", NULL, clock_wall());
    const char *const servers[] = {"mysql", "journal", "redis"};
    for (size_t i = 0; i < G_N_ELEMENTS(servers); i++)
        metric_series(METRIC_RETRIES, servers[i], NULL);
    const Endpoints *addresses = service_metrics(config, plan);
    return plan->tally == NULL && addresses->count > 0 ? http_start(addresses->items) : NULL;
}

bool service_run(const Config *config, const ServicePlan *plan, GError **error)
{
    g_autoptr(Waker) waker = waker_new();
    Service service = {.config = config,
                       .callers = config,
                       .plan = plan,
                       .waker = waker,
                       .signals = take_signals(),
                       .pool = pool_new(&(PoolSetup){.name = "service", .most_threads = 2}),
                       .reloads = mailbox_new(waker)};
    systemd_open();
    Worker *http = begin_metrics(config, plan);
    bool stopped = run_roles(&service, error);

    Worker *cutter = worker_start("stop", cut_connections, &service);
    pool_free(service.pool);
    worker_join(cutter);
    mailbox_take(service.reloads);
    config_free(service.trial.config);
    g_clear_error(&service.trial.error);
    mailbox_free(service.reloads);
    worker_join(http);
    release_config(&service, service.other);
    release_config(&service, service.config);
    g_free(service.remark);
    systemd_close();
    close(service.signals);
    log_flush(true);
    if (stopped)
        log_info("stopped");
    return stopped;
}
