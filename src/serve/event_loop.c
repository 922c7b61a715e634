/* The event loop. Events only read sockets and raise flags; each turn then does the work in an
 * order that keeps the local cache true, and that lets requests of many clients share a batch. */
#include "event_loop.h"
#include "cachetail/base/error.h"

#include <errno.h>
#include <sys/resource.h>

#define TICK_MICROSECONDS 200000

/* What has happened since the last turn. */
typedef struct {
    bool has_news;
    bool ticked;
    bool unparked;
} LoopFlags;

static void raise_flag(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *flag)
{
    *(bool *)flag = true;
}

static void turn(Serve *serve, LoopFlags flags)
{
    serve->now = clock_now();
    if (flags.has_news || flags.ticked) {
        waker_wait(serve->news, 0);
        served_mappings_update(&serve->mappings);
        upstreams_update(serve->upstreams);
        fetch_retry_unsure(serve);
        load_queue_collect(serve->loads);
    }
    upstreams_receive(serve->upstreams); /* before clients are answered from the local cache */
    if (flags.unparked)
        fetch_unpark(serve);
    if (flags.ticked) {
        upstreams_tick(serve->upstreams);
        load_queue_tick(serve->loads);
        clients_tick(serve);
        listener_tick(serve->listener);
    }
    do {
        clients_work(serve);
        upstreams_flush(serve->upstreams);
        load_queue_dispatch(serve->loads);
    } while (serve->active.length > 0);
}

static void answer_clients(Serve *serve, Worker *worker)
{
    LoopFlags flags = {.has_news = true};
    struct event_base *base = serve->base;
    struct event *news =
        event_new(base, waker_fd(serve->news), EV_READ | EV_PERSIST, raise_flag, &flags.has_news);
    struct event *tick = event_new(base, -1, EV_PERSIST, raise_flag, &flags.ticked);
    serve->unpark = evtimer_new(base, raise_flag, &flags.unparked);
    event_add(news, NULL);
    event_add(tick, &(struct timeval){.tv_usec = TICK_MICROSECONDS});
    while (!worker_stopping(worker)) {
        turn(serve, flags);
        flags = (LoopFlags){0};
        event_base_loop(base, EVLOOP_ONCE);
    }
    clients_close(serve);
    upstreams_free(serve->upstreams);
    event_free(serve->unpark);
    event_free(tick);
    event_free(news);
}

static void run(Worker *worker, void *data)
{
    Serve *serve = data;
    const Config *config = serve->config;
    serve->owner = worker;
    serve->strays = metric_series(METRIC_SERVE_STRAYS, NULL, NULL);
    serve->router = router_new(&config->redis, serve->news);
    served_mappings_open(&serve->mappings, config, serve->news);
    while (!served_mappings_update(&serve->mappings) && worker_wait(worker, NEVER))
        continue;
    serve->now = clock_now();
    serve->cache = local_cache_new((size_t)config->serve.local_megabytes << 20);
    serve->loads = load_queue_new(serve);
    serve->upstreams = upstreams_new(serve);
    clients_fit_limit(serve, config->redis.nodes.count);
    serve->unproved = serve->mappings.count;
    serve->ready = true;
    waker_wake(serve->supervisor);

    answer_clients(serve, worker);

    g_clear_pointer(&serve->listener, listener_free);
    load_queue_free(serve->loads);
    request_free_all(&serve->parked);
    request_free_all(&serve->unsure);
    request_free_all(&serve->spare);
    staleness_forget_reloads(serve);
    local_cache_free(serve->cache);
    served_mappings_close(&serve->mappings);
    router_free(serve->router);
}

static bool check_settings(const Config *config, GError **error)
{
    if (config->serve.listen.count == 0)
        return error_config(error,
                            "%s does not say where to listen; add serve = { listen = "
                            "\"127.0.0.1:6380\"; password_file = \"/etc/cachetail/serve.pw\"; };",
                            config->path);
    for (size_t i = 0; i < config->mappings->len; i++)
        if (((const Mapping *)config->mappings->pdata[i])->content != NULL)
            return true;
    return error_config(error, "no mapping in %s has a value to serve; add \"fields\" or \"load\"",
                        config->path);
}

bool serve_try(const Config *running, const Config *next, GError **error)
{
    return check_settings(next, error) && listener_try(&running->serve, &next->serve, error);
}

/* Kept across reloads, since libevent ends the process if it has no descriptors to make one. */
static struct event_base *shared_event_base(void)
{
    static struct event_base *base;
    if (base == NULL)
        base = event_base_new();
    return base;
}

static void raise_descriptor_limit(void)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
}

Serve *serve_start(const Config *config, Waker *waker, GError **error)
{
    if (!check_settings(config, error))
        return NULL;
    raise_descriptor_limit();
    Serve *serve = g_new0(Serve, 1);
    serve->config = config;
    serve->supervisor = waker;
    serve->news = waker_new();
    serve->base = shared_event_base();
    if (serve->base == NULL || waker_fd(serve->news) < 0)
        error_fail(error, "cannot set up the event loop: %s", g_strerror(errno));
    else
        serve->listener = listener_new(serve, error);
    if (serve->listener == NULL) {
        serve_stop(serve);
        return NULL;
    }
    serve->worker = worker_start_on("serve", serve->news, run, serve);
    return serve;
}

bool serve_is_ready(const Serve *serve)
{
    return serve->ready;
}

void serve_stop(Serve *serve)
{
    worker_join(serve->worker);
    waker_free(serve->news);
    g_free(serve);
}
