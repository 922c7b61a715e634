/* Streams over TCP or a Unix socket, with or without TLS.
 *
 * hiredis has sockets of its own, but the version in Debian 12 (0.14) has no TLS, and none of its
 * waits can be interrupted from another thread. So it only parses replies, and these carry the
 * bytes. `serve` also accepts its clients with them. */
#pragma once

#include "cachetail/base/bytes.h"
#include "cachetail/base/waker.h"
#include "cachetail/config/config.h"

#include <openssl/ssl.h>

typedef struct Socket Socket;

/* Accepts NULL. */
void socket_close(Socket *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Socket, socket_close)

/* ---- For a thread that may wait ---- */

/* Each wait fails after `timeout`, or as soon as `stop` has been woken, which it leaves woken.
 * `aliases` are as for tls_new(). */
Socket *socket_open(const Endpoint *endpoint, const TlsConfig *tls, const Endpoints *aliases,
                    int64_t timeout, Waker *stop, GError **error);

bool socket_write(Socket *stream, Bytes bytes, GError **error);

/* Waits for at least one byte. 0 is a failure, and so is the end of the stream. */
size_t socket_read(Socket *stream, void *buffer, size_t size, GError **error);

/* ---- For an event loop: no call waits ---- */

/* The least room that socket_receive() takes: a TLS record, so that none is left half read. */
#define SOCKET_ROOM 16384

typedef enum {
    SOCKET_MOVED,
    SOCKET_WANTS_READ,
    SOCKET_WANTS_WRITE,
    SOCKET_ENDED,
} SocketStatus;

/* Takes a non-blocking descriptor that was accepted. `tls` may be NULL. */
Socket *socket_accept(int fd, SSL_CTX *tls);

int socket_fd(const Socket *stream);

/* On SOCKET_MOVED, both set *moved to more than 0. */
SocketStatus socket_receive(Socket *stream, void *buffer, size_t size, size_t *moved);
SocketStatus socket_send(Socket *stream, Bytes bytes, size_t *moved);

/* Sends what it can of the three in one call, and returns how many bytes. That is none with TLS,
 * and after a failure, which socket_send() then meets too. */
size_t socket_offer(Socket *stream, Bytes head, Bytes body, Bytes end);
