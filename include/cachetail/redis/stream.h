/* Sockets, with or without TLS, for an event loop: no call waits. */
#pragma once

#include "cachetail/redis/connection.h"

#include <openssl/ssl.h>

/* The least room that socket_receive() takes: a TLS record, so that none is left half read. */
#define SOCKET_ROOM 16384

typedef struct Socket Socket;

typedef enum {
    SOCKET_MOVED,
    SOCKET_WANTS_READ,
    SOCKET_WANTS_WRITE,
    SOCKET_ENDED,
} SocketStatus;

/* Takes a non-blocking descriptor that was accepted. `tls` may be NULL. */
Socket *socket_accept(int fd, SSL_CTX *tls);

/* Takes the socket of a connection that is owed no reply, and leaves that closed. */
Socket *redis_take_socket(RedisConnection *connection);

void socket_close(Socket *stream);
int socket_fd(const Socket *stream);

/* On SOCKET_MOVED, both set *moved to more than 0. */
SocketStatus socket_receive(Socket *stream, void *buffer, size_t size, size_t *moved);
SocketStatus socket_send(Socket *stream, Bytes bytes, size_t *moved);

/* For socket_accept(). With a `ca_file`, clients must show a certificate that it signed. */
SSL_CTX *tls_server_new(const TlsConfig *config, GError **error);
