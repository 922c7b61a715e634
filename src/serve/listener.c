/* The sockets on which clients connect. */
#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/net/tls.h"
#include "event_loop.h"

#include <errno.h>
#include <event2/listener.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define BACKLOG 4096
#define ALREADY_LISTENING 0 /* as a backlog for libevent */

struct Listener {
    Serve *serve;
    SSL_CTX *tls;       /* or NULL */
    GArray *fds;        /* that listen */
    GPtrArray *sockets; /* an evconnlistener for each, unless it is only a trial */
    GPtrArray *paths;   /* of the Unix sockets that it made */
};

static void on_accept(struct evconnlistener *socket G_GNUC_UNUSED, int fd, struct sockaddr *address,
                      int size G_GNUC_UNUSED, void *data)
{
    Listener *listener = data;
    bool is_tcp = address->sa_family != AF_UNIX;
    if (is_tcp) {
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){60}, sizeof(int));
    }
    client_accept(listener->serve, socket_accept(fd, is_tcp ? listener->tls : NULL));
}

/* Out of descriptors, the client stays in the backlog, and this would be called again at once. */
static void on_failure(struct evconnlistener *socket, void *data G_GNUC_UNUSED)
{
    log_warning("cannot accept a client: %s", g_strerror(errno));
    evconnlistener_disable(socket); /* until the next tick */
}

void listener_tick(Listener *listener)
{
    for (size_t i = 0; i < listener->sockets->len; i++)
        evconnlistener_enable(listener->sockets->pdata[i]);
}

/* ---- Binding ---- */

/* Adds the descriptor to `fds`, or fails and sets errno. Accepted sockets inherit SO_KEEPALIVE. */
static bool bind_address(const struct sockaddr *address, socklen_t size, GArray *fds)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    if (bind(fd, address, size) != 0 || listen(fd, BACKLOG) != 0) {
        int fault = errno;
        close(fd);
        errno = fault;
        return false;
    }
    g_array_append_val(fds, fd);
    return true;
}

/* One that a killed process left behind. */
static void remove_dead_socket(const struct sockaddr_un *address)
{
    struct stat status;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (lstat(address->sun_path, &status) == 0 && S_ISSOCK(status.st_mode) &&
        connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 &&
        errno == ECONNREFUSED)
        unlink(address->sun_path);
    close(probe);
}

/* Both return why they cannot, or NULL. */
static const char *bind_unix(const char *path, GArray *fds)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (g_strlcpy(address.sun_path, path, sizeof address.sun_path) >= sizeof address.sun_path)
        return "the path is too long for a socket";
    remove_dead_socket(&address);
    /* It may have no password, so only our user and group may connect. */
    mode_t mask = umask(S_IXUSR | S_IXGRP | S_IRWXO);
    bool bound = bind_address((struct sockaddr *)&address, sizeof address, fds);
    umask(mask);
    return bound ? NULL : g_strerror(errno);
}

static const char *bind_tcp(const Endpoint *endpoint, GArray *fds)
{
    char port[12];
    g_snprintf(port, sizeof port, "%u", endpoint->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found = NULL;
    int status = getaddrinfo(endpoint->host, port, &hints, &found);
    if (status != 0)
        return gai_strerror(status);
    bool bound = false;
    for (const struct addrinfo *at = found; at != NULL; at = at->ai_next)
        bound |= bind_address(at->ai_addr, at->ai_addrlen, fds);
    const char *problem = bound ? NULL : g_strerror(errno);
    freeaddrinfo(found);
    return problem;
}

static bool is_unix(const Endpoint *endpoint)
{
    return endpoint->host[0] == '/';
}

/* It is enough that one of the endpoint's addresses can be bound. */
static bool bind_endpoint(Listener *listener, const Endpoint *endpoint, GError **error)
{
    const char *problem = is_unix(endpoint) ? bind_unix(endpoint->host, listener->fds)
                                            : bind_tcp(endpoint, listener->fds);
    if (problem != NULL)
        return error_config(error, "cannot listen on %s: %s; check serve.listen", endpoint->label,
                            problem);
    if (is_unix(endpoint))
        g_ptr_array_add(listener->paths, endpoint->host);
    return true;
}

/* Whatever the host: 0.0.0.0 cannot be bound while we hold the port on 127.0.0.1. */
static bool may_hold(const ServeConfig *running, const Endpoint *endpoint)
{
    for (size_t i = 0; i < running->listen.count; i++) {
        const Endpoint *held = &running->listen.items[i];
        if (is_unix(endpoint) ? g_str_equal(held->host, endpoint->host)
                              : !is_unix(held) && held->port == endpoint->port)
            return true;
    }
    return false;
}

/* Leaves out the addresses that `running`, unless it is NULL, may hold. */
static Listener *bind_all(const ServeConfig *config, const ServeConfig *running, GError **error)
{
    Listener *listener = g_new(Listener, 1);
    *listener =
        (Listener){.tls = config->tls.enabled ? tls_server_new(&config->tls, error) : NULL,
                   .fds = g_array_new(false, false, sizeof(int)),
                   .sockets = g_ptr_array_new_with_free_func((GDestroyNotify)evconnlistener_free),
                   .paths = g_ptr_array_new()};
    bool works = !config->tls.enabled || listener->tls != NULL;
    for (size_t i = 0; works && i < config->listen.count; i++)
        if (running == NULL || !may_hold(running, &config->listen.items[i]))
            works = bind_endpoint(listener, &config->listen.items[i], error);
    if (!works)
        g_clear_pointer(&listener, listener_free);
    return listener;
}

bool listener_try(const ServeConfig *running, const ServeConfig *next, GError **error)
{
    Listener *listener = bind_all(next, running, error);
    if (listener == NULL)
        return false;
    listener_free(listener);
    return true;
}

Listener *listener_new(Serve *serve, GError **error)
{
    const ServeConfig *config = &serve->config->serve;
    Listener *listener = bind_all(config, NULL, error);
    if (listener == NULL)
        return NULL;
    listener->serve = serve;
    for (size_t i = 0; i < listener->fds->len; i++) {
        struct evconnlistener *socket =
            evconnlistener_new(serve->base, on_accept, listener, LEV_OPT_CLOSE_ON_EXEC,
                               ALREADY_LISTENING, g_array_index(listener->fds, int, i));
        evconnlistener_set_error_cb(socket, on_failure);
        g_ptr_array_add(listener->sockets, socket);
    }
    for (size_t i = 0; i < config->listen.count; i++)
        log_info("listening on %s", config->listen.items[i].label);
    return listener;
}

void listener_free(Listener *listener)
{
    for (size_t i = 0; i < listener->paths->len; i++)
        unlink(listener->paths->pdata[i]);
    g_ptr_array_unref(listener->paths);
    g_ptr_array_unref(listener->sockets);
    for (size_t i = 0; i < listener->fds->len; i++)
        close(g_array_index(listener->fds, int, i));
    g_array_unref(listener->fds);
    SSL_CTX_free(listener->tls);
    g_free(listener);
}
