#include "cachetail/net/socket.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/base/pool.h"
#include "cachetail/net/tls.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/un.h>
#include <unistd.h>

#define MOST_NAME_LOOKUPS 8

struct Socket {
    int fd;
    SSL *ssl;
    int64_t timeout;
    Waker *stop;
};

static bool await(const Socket *stream, int fd, short events, GError **error)
{
    struct pollfd polled[] = {{fd, events, 0}, {waker_fd(stream->stop), POLLIN, 0}};
    int ready = 0;
    do
        ready = poll(polled, 2, (int)MIN(stream->timeout / MILLISECOND + 1, INT_MAX));
    while (ready < 0 && errno == EINTR);
    if (ready < 0)
        return error_fail(error, "%s", g_strerror(errno));
    if (polled[1].revents != 0)
        return error_fail(error, "interrupted");
    if (ready > 0)
        return true;
    g_autofree char *timeout = duration_format(stream->timeout);
    return error_fail(error, "no answer in %s", timeout);
}

/* After a call that moved nothing: waits if it may be made again. */
static bool await_again(const Socket *stream, SocketStatus status, GError **error)
{
    if (status != SOCKET_ENDED)
        return await(stream, stream->fd, status == SOCKET_WANTS_READ ? POLLIN : POLLOUT, error);
    if (stream->ssl != NULL)
        return tls_fail(stream->ssl, error);
    return error_fail(error, "%s",
                      errno != 0 ? g_strerror(errno) : "the server closed the connection");
}

/* SSL_get_error() and tls_fail() would take an older fault for the next call's. */
static SSL *fresh_ssl(const Socket *stream)
{
    ERR_clear_error();
    errno = 0;
    return stream->ssl;
}

/* Of a call that returned `result`. After an orderly end without TLS, errno is 0. */
static SocketStatus status_of(const Socket *stream, ssize_t result, SocketStatus blocked,
                              size_t *moved)
{
    if (result > 0) {
        *moved = result;
        return SOCKET_MOVED;
    }
    if (stream->ssl == NULL) {
        if (result == 0)
            errno = 0;
        return errno == EAGAIN || errno == EINTR ? blocked : SOCKET_ENDED;
    }
    int why = SSL_get_error(stream->ssl, (int)result);
    if (why == SSL_ERROR_WANT_READ)
        return SOCKET_WANTS_READ;
    return why == SSL_ERROR_WANT_WRITE ? SOCKET_WANTS_WRITE : SOCKET_ENDED;
}

SocketStatus socket_receive(Socket *stream, void *buffer, size_t size, size_t *moved)
{
    ssize_t got = stream->ssl != NULL ? SSL_read(fresh_ssl(stream), buffer, (int)size)
                                      : recv(stream->fd, buffer, size, 0);
    return status_of(stream, got, SOCKET_WANTS_READ, moved);
}

SocketStatus socket_send(Socket *stream, Bytes bytes, size_t *moved)
{
    int size = (int)MIN(bytes.len, INT_MAX);
    if (stream->ssl != NULL)
        SSL_set_mode(stream->ssl,
                     SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    ssize_t sent = stream->ssl != NULL ? SSL_write(fresh_ssl(stream), bytes.data, size)
                                       : send(stream->fd, bytes.data, size, MSG_NOSIGNAL);
    return status_of(stream, sent, SOCKET_WANTS_WRITE, moved);
}

size_t socket_offer(Socket *stream, Bytes head, Bytes body, Bytes end)
{
    struct iovec parts[] = {
        {(void *)head.data, head.len}, {(void *)body.data, body.len}, {(void *)end.data, end.len}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts)};
    ssize_t sent = stream->ssl == NULL ? sendmsg(stream->fd, &message, MSG_NOSIGNAL) : 0;
    return sent > 0 ? (size_t)sent : 0;
}

/* ---- Names ---- */

/* getaddrinfo() has no time-out and cannot be interrupted. So it runs on a pool that is never
 * freed, and the look-up is shared by count, since its caller may give up first. */
typedef struct {
    Task task;
    char *host;
    char port[12];
    Waker *done;
    atomic_bool is_abandoned;
    atomic_int status;
    struct addrinfo *addresses;
} NameLookup;

static void name_lookup_clear(void *data)
{
    NameLookup *lookup = data;
    if (lookup->addresses != NULL)
        freeaddrinfo(lookup->addresses);
    waker_free(lookup->done);
    g_free(lookup->host);
}

static void name_lookup_unref(NameLookup *lookup)
{
    g_atomic_rc_box_release_full(lookup, name_lookup_clear);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NameLookup, name_lookup_unref)

static void look_up_name(NameLookup *lookup)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    lookup->status = getaddrinfo(lookup->host, lookup->port, &hints, &lookup->addresses);
}

static void run_name_lookup(Task *task, Worker *worker, void *context G_GNUC_UNUSED)
{
    g_autoptr(NameLookup) lookup = (NameLookup *)task;
    worker_unwatch(worker);
    if (!lookup->is_abandoned)
        look_up_name(lookup);
    waker_wake(lookup->done);
}

static void *new_names_pool(void *unused G_GNUC_UNUSED)
{
    return pool_new(&(PoolSetup){.name = "dns", .most_threads = MOST_NAME_LOOKUPS});
}

static bool look_up_on_pool(const Socket *stream, NameLookup *lookup, GError **error)
{
    static GOnce pool = G_ONCE_INIT;
    lookup->done = waker_new();
    if (waker_fd(lookup->done) < 0)
        return error_fail(error, "%s", g_strerror(errno));
    lookup->task.run = run_name_lookup;
    pool_submit(g_once(&pool, new_names_pool, NULL), (Task *)g_atomic_rc_box_acquire(lookup));
    if (await(stream, waker_fd(lookup->done), POLLIN, error))
        return true;
    lookup->is_abandoned = true;
    g_prefix_error(error, "looking up its name: ");
    return false;
}

/* ---- Connecting ---- */

static bool connect_address(Socket *stream, const struct sockaddr *address, socklen_t size,
                            GError **error)
{
    if (stream->fd >= 0)
        close(stream->fd);
    stream->fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int fault = stream->fd < 0 || connect(stream->fd, address, size) != 0 ? errno : 0;
    if (fault == EINPROGRESS) {
        if (!await(stream, stream->fd, POLLOUT, error))
            return false;
        getsockopt(stream->fd, SOL_SOCKET, SO_ERROR, &fault, &(socklen_t){sizeof fault});
    }
    return fault == 0 || error_fail(error, "%s", g_strerror(fault));
}

static bool connect_unix(Socket *stream, const char *path, GError **error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (g_strlcpy(address.sun_path, path, sizeof address.sun_path) >= sizeof address.sun_path)
        return error_fail(error, "a socket's path may have %zu bytes", sizeof address.sun_path - 1);
    return connect_address(stream, (struct sockaddr *)&address, sizeof address, error);
}

static bool connect_tcp(Socket *stream, const Endpoint *endpoint, GError **error)
{
    g_autoptr(NameLookup) lookup = g_atomic_rc_box_new0(NameLookup);
    lookup->host = g_strdup(endpoint->host);
    g_snprintf(lookup->port, sizeof lookup->port, "%u", endpoint->port);
    if (g_hostname_is_ip_address(endpoint->host))
        look_up_name(lookup);
    else if (!look_up_on_pool(stream, lookup, error))
        return false;
    if (lookup->status != 0)
        return error_fail(error, "%s", gai_strerror(lookup->status));
    for (const struct addrinfo *at = lookup->addresses; at != NULL; at = at->ai_next) {
        if (connect_address(stream, at->ai_addr, at->ai_addrlen, at->ai_next ? NULL : error)) {
            setsockopt(stream->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
            return true;
        }
    }
    return false;
}

static bool shake_hands(Socket *stream, const TlsConfig *tls, const char *host,
                        const Endpoints *aliases, GError **error)
{
    stream->ssl = tls_new(tls, host, aliases, stream->fd, error);
    if (stream->ssl == NULL)
        return false;
    for (int result; (result = SSL_connect(fresh_ssl(stream))) != 1;)
        if (!await_again(stream, status_of(stream, result, SOCKET_WANTS_READ, &(size_t){0}), error))
            return false;
    return true;
}

Socket *socket_open(const Endpoint *endpoint, const TlsConfig *tls, const Endpoints *aliases,
                    int64_t timeout, Waker *stop, GError **error)
{
    if (waker_fd(stop) < 0) {
        error_fail(error, "%s", g_strerror(errno));
        return NULL;
    }
    g_autoptr(Socket) stream = g_new(Socket, 1);
    *stream = (Socket){.fd = -1, .timeout = timeout, .stop = stop};
    bool connected = endpoint->host[0] == '/' ? connect_unix(stream, endpoint->host, error)
                                              : connect_tcp(stream, endpoint, error);
    if (!connected || (tls->enabled && !shake_hands(stream, tls, endpoint->host, aliases, error)))
        return NULL;
    return g_steal_pointer(&stream);
}

void socket_close(Socket *stream)
{
    if (stream == NULL)
        return;
    SSL_free(stream->ssl);
    if (stream->fd >= 0)
        close(stream->fd);
    g_free(stream);
}

bool socket_write(Socket *stream, Bytes bytes, GError **error)
{
    while (bytes.len > 0) {
        size_t sent = 0;
        SocketStatus status = socket_send(stream, bytes, &sent);
        bytes = bytes_of(bytes.data + sent, bytes.len - sent);
        if (status != SOCKET_MOVED && !await_again(stream, status, error))
            return false;
    }
    return true;
}

size_t socket_read(Socket *stream, void *buffer, size_t size, GError **error)
{
    /* Waiting first saves a call for each round trip, and notices `stop` however busy we are. */
    if ((stream->ssl == NULL || !SSL_has_pending(stream->ssl)) &&
        !await(stream, stream->fd, POLLIN, error))
        return 0;
    size_t got = 0;
    for (SocketStatus status;
         (status = socket_receive(stream, buffer, size, &got)) != SOCKET_MOVED;)
        if (!await_again(stream, status, error))
            return 0;
    return got;
}

/* ---- For an event loop ---- */

Socket *socket_accept(int fd, SSL_CTX *tls)
{
    Socket *stream = g_new(Socket, 1);
    *stream = (Socket){.fd = fd, .ssl = tls != NULL ? SSL_new(tls) : NULL};
    if (tls == NULL)
        return stream;
    if (stream->ssl == NULL || SSL_set_fd(stream->ssl, fd) != 1)
        g_error("out of memory for a TLS connection");
    SSL_set_accept_state(stream->ssl);
    return stream;
}

int socket_fd(const Socket *stream)
{
    return stream->fd;
}
