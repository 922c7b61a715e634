#include "http.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/log.h"
#include "cachetail/base/metrics.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <sys/socket.h>

#define MOST_CONNECTIONS 32
#define MOST_REQUEST_BYTES 16384
#define IDLE_SECONDS 10
#define ACCEPT_PAUSE (100 * MILLISECOND)

typedef struct {
    const Endpoint *address;
    struct evconnlistener *listener;
    /* The latest connections. Each new one closes the one whose place it takes, so that clients
     * which only hold connections open cannot keep a scrape out. */
    struct bufferevent *connections[MOST_CONNECTIONS];
    size_t accepted;
} HttpServer;

static void answer(struct evhttp_request *request, int code, const char *type, const char *body)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", type);
    evhttp_add_header(headers, "Connection", "close");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), body, strlen(body));
    evhttp_send_reply(request, code, NULL, NULL);
}

static void serve_metrics(struct evhttp_request *request, void *unused G_GNUC_UNUSED)
{
    g_autoptr(GString) page = g_string_new(NULL);
    metrics_render(page);
    answer(request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", page->str);
}

static void serve_health(struct evhttp_request *request, void *unused G_GNUC_UNUSED)
{
    if (series_get(metric_series(METRIC_HEALTHY, NULL, NULL)) != 0)
        answer(request, HTTP_OK, "text/plain", "ok\n");
    else
        answer(request, HTTP_SERVUNAVAIL, "text/plain", "starting, or stuck: see the log\n");
}

static void serve_other(struct evhttp_request *request, void *unused G_GNUC_UNUSED)
{
    answer(request, HTTP_NOTFOUND, "text/plain", "cachetail serves /metrics and /health\n");
}

/* Our reference keeps the socket open, so its number cannot have been reused. */
static void hang_up(struct bufferevent *connection)
{
    shutdown(bufferevent_getfd(connection), SHUT_RDWR);
    bufferevent_decref(connection);
}

static struct bufferevent *new_connection(struct event_base *base, void *data)
{
    HttpServer *server = data;
    struct bufferevent **place = &server->connections[server->accepted++ % MOST_CONNECTIONS];
    g_clear_pointer(place, hang_up);
    *place = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_incref(*place);
    bufferevent_setwatermark(*place, EV_READ, 0, (size_t)2 * MOST_REQUEST_BYTES);
    /* Only one is accepted in each turn of the loop, since it takes a turn to release the socket
     * that was hung up on. */
    evconnlistener_disable(server->listener);
    return *place;
}

static struct evhttp *new_server(HttpServer *server, struct event_base *base)
{
    struct evhttp *http = evhttp_new(base);
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(http, MOST_REQUEST_BYTES);
    evhttp_set_max_body_size(http, 0);
    evhttp_set_timeout(http, IDLE_SECONDS);
    evhttp_set_bevcb(http, new_connection, server);
    evhttp_set_cb(http, "/metrics", serve_metrics, NULL);
    evhttp_set_cb(http, "/health", serve_health, NULL);
    evhttp_set_gencb(http, serve_other, NULL);
    return http;
}

/* Out of descriptors, the client stays in the backlog, and this would be called again at once. */
static void on_accept_failure(struct evconnlistener *listener G_GNUC_UNUSED,
                              void *http G_GNUC_UNUSED)
{
    log_warning("cannot accept a request for metrics: %s", g_strerror(errno));
    g_usleep(ACCEPT_PAUSE);
}

static bool bind_address(HttpServer *server, struct evhttp *http, Worker *worker)
{
    const Endpoint *address = server->address;
    do {
        errno = 0;
        struct evhttp_bound_socket *bound =
            evhttp_bind_socket_with_handle(http, address->host, (uint16_t)address->port);
        if (bound != NULL) {
            server->listener = evhttp_bound_socket_get_listener(bound);
            evconnlistener_set_error_cb(server->listener, on_accept_failure);
            log_info("serving metrics at http://%s/metrics", address->label);
            return true;
        }
        log_error("cannot serve metrics on %s: %s; trying again", address->label,
                  errno == EADDRINUSE || errno == EACCES ? g_strerror(errno)
                                                         : "it is no address of this machine");
    } while (worker_sleep(worker, SECOND));
    return false;
}

static void end_turn(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *worker)
{
    waker_wait(worker_waker(worker), 0);
}

static void log_library(int severity, const char *message)
{
    if (severity >= EVENT_LOG_WARN)
        log_warning("libevent: %s", message);
}

static void listen_and_serve(Worker *worker, void *address)
{
    HttpServer *server = &(HttpServer){.address = address};
    struct event_base *base = event_base_new();
    struct evhttp *http = new_server(server, base);
    /* Its time-out keeps the watchdog fed while nobody asks. */
    struct event *wake =
        event_new(base, waker_fd(worker_waker(worker)), EV_READ | EV_PERSIST, end_turn, worker);
    event_add(wake, &(struct timeval){IDLE_SECONDS, 0});
    for (bool bound = bind_address(server, http, worker); bound && !worker_stopping(worker);) {
        event_base_loop(base, EVLOOP_ONCE);
        evconnlistener_enable(server->listener);
    }
    event_free(wake);
    evhttp_free(http);
    for (size_t i = 0; i < MOST_CONNECTIONS; i++)
        g_clear_pointer(&server->connections[i], hang_up);
    event_base_loop(base, EVLOOP_NONBLOCK);
    event_base_free(base);
}

Worker *http_start(const Endpoint *address)
{
    event_set_log_callback(log_library);
    return worker_start("metrics", listen_and_serve, (Endpoint *)address);
}
