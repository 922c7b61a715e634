#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/net/tls.h"
#include "client.h"

#include <errno.h>
#include <event2/listener.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define BACKLOG 4096
#define OPTIONS (LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE)

struct Listener {
    Serve *serve;
    SSL_CTX *tls; /* or NULL */
    GPtrArray *sockets;
    GPtrArray *paths; /* of the Unix sockets that it made */
    bool resting;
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

/* Out of descriptors, it would be called again at once. */
static void on_failure(struct evconnlistener *socket, void *data)
{
    log_warning("cannot accept a client: %s", g_strerror(errno));
    evconnlistener_disable(socket);
    ((Listener *)data)->resting = true;
}

void listener_tick(Listener *listener)
{
    for (size_t i = 0; listener->resting && i < listener->sockets->len; i++)
        evconnlistener_enable(listener->sockets->pdata[i]);
    listener->resting = false;
}

static bool bind_address(Listener *listener, const struct sockaddr *address, size_t size)
{
    struct evconnlistener *socket = evconnlistener_new_bind(
        listener->serve->base, on_accept, listener, OPTIONS, BACKLOG, address, (int)size);
    if (socket == NULL)
        return false;
    evconnlistener_set_error_cb(socket, on_failure);
    g_ptr_array_add(listener->sockets, socket);
    return true;
}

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
static const char *listen_unix(Listener *listener, char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (g_strlcpy(address.sun_path, path, sizeof address.sun_path) >= sizeof address.sun_path)
        return "the path is too long for a socket";
    remove_dead_socket(&address);
    /* It may have no password, so only our user and group may connect. */
    mode_t mask = umask(S_IXUSR | S_IXGRP | S_IRWXO);
    bool bound = bind_address(listener, (struct sockaddr *)&address, sizeof address);
    umask(mask);
    if (!bound)
        return g_strerror(errno);
    g_ptr_array_add(listener->paths, path);
    return NULL;
}

static const char *listen_tcp(Listener *listener, const Endpoint *endpoint)
{
    char port[12];
    g_snprintf(port, sizeof port, "%u", endpoint->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found = NULL;
    int status = getaddrinfo(endpoint->host, port, &hints, &found);
    if (status != 0)
        return gai_strerror(status);
    bool bound = false;
    for (const struct addrinfo *at = found; at != NULL; at = at->ai_next)
        bound |= bind_address(listener, at->ai_addr, at->ai_addrlen);
    const char *problem = bound ? NULL : g_strerror(errno);
    freeaddrinfo(found);
    return problem;
}

static bool listen_all(Listener *listener, const ServeConfig *config, GError **error)
{
    if (config->tls.enabled && (listener->tls = tls_server_new(&config->tls, error)) == NULL)
        return false;
    for (size_t i = 0; i < config->listen.count; i++) {
        const Endpoint *endpoint = &config->listen.items[i];
        const char *problem = endpoint->host[0] == '/' ? listen_unix(listener, endpoint->host)
                                                       : listen_tcp(listener, endpoint);
        if (problem != NULL)
            return error_config(error, "cannot listen on %s: %s; check serve.listen",
                                endpoint->label, problem);
        log_info("listening on %s", endpoint->label);
    }
    return true;
}

Listener *listener_new(Serve *serve, GError **error)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    Listener *listener = g_new(Listener, 1);
    *listener =
        (Listener){.serve = serve,
                   .sockets = g_ptr_array_new_with_free_func((GDestroyNotify)evconnlistener_free),
                   .paths = g_ptr_array_new()};
    if (!listen_all(listener, &serve->config->serve, error))
        g_clear_pointer(&listener, listener_free);
    return listener;
}

void listener_free(Listener *listener)
{
    for (size_t i = 0; i < listener->paths->len; i++)
        unlink(listener->paths->pdata[i]);
    g_ptr_array_unref(listener->paths);
    g_ptr_array_unref(listener->sockets);
    SSL_CTX_free(listener->tls);
    g_free(listener);
}
