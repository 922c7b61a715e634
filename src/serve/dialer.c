#include "dialer.h"

#include "cachetail/base/backoff.h"
#include "cachetail/base/clock.h"
#include "cachetail/base/log.h"
#include "cachetail/base/worker.h"

#include <stdatomic.h>

#define LEAST_PAUSE (50 * MILLISECOND)

struct Dialer {
    const Endpoint *endpoint;
    Waker *news;
    RedisConnection *connection;
    Worker *worker;
    atomic_bool wanted;
    atomic_bool failing;
    _Atomic(Socket *) socket;
};

static void dial(Worker *worker, void *data)
{
    Dialer *dialer = data;
    for (Backoff backoff = {0}; !worker_stopping(worker);) {
        if (!dialer->wanted) {
            worker_wait(worker, NEVER);
            continue;
        }
        g_autoptr(GError) error = NULL;
        dialer->failing = !redis_connect(dialer->connection, dialer->endpoint, &error);
        if (error == NULL) {
            backoff = (Backoff){0};
            dialer->wanted = false;
            dialer->socket = redis_take_socket(dialer->connection);
        } else if (!worker_stopping(worker)) {
            log_warning("%s; its keys are read from MySQL meanwhile", error->message);
        }
        waker_wake(dialer->news);
        worker_sleep(worker, error == NULL ? LEAST_PAUSE : backoff_next(&backoff));
    }
}

Dialer *dialer_new(const RedisConfig *config, const Endpoint *endpoint, Waker *news)
{
    Dialer *dialer = g_new(Dialer, 1);
    *dialer = (Dialer){.endpoint = endpoint,
                       .news = news,
                       .connection = redis_connection_new(config),
                       .wanted = true};
    dialer->worker = worker_start("serve dialer", dial, dialer);
    return dialer;
}

void dialer_free(Dialer *dialer)
{
    worker_stop(dialer->worker);
    redis_interrupt(dialer->connection);
    worker_join(dialer->worker);
    socket_close(dialer->socket);
    redis_connection_free(dialer->connection);
    g_free(dialer);
}

Socket *dialer_take(Dialer *dialer)
{
    return atomic_exchange(&dialer->socket, NULL);
}

void dialer_redial(Dialer *dialer)
{
    dialer->wanted = true;
    waker_wake(worker_waker(dialer->worker));
}

bool dialer_is_failing(const Dialer *dialer)
{
    return dialer->failing;
}
