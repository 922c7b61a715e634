/* A stream to a server, over TCP or a Unix socket, with or without TLS. */
#pragma once

#include "cachetail/base/bytes.h"
#include "cachetail/base/waker.h"
#include "cachetail/redis/stream.h"

/* Each wait fails after `timeout`, or as soon as `stop` has been woken, which it leaves woken. */
Socket *socket_open(const Endpoint *endpoint, const TlsConfig *tls, int64_t timeout, Waker *stop,
                    GError **error);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Socket, socket_close)

bool socket_write(Socket *stream, Bytes bytes, GError **error);

/* Waits for at least one byte. 0 is a failure, and so is the end of the stream. */
size_t socket_read(Socket *stream, void *buffer, size_t size, GError **error);
