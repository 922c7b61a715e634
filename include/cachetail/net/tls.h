/* OpenSSL's settings for both ends of a Socket, since hiredis 0.14 has no TLS. */
#pragma once

#include "cachetail/config/config.h"

#include <openssl/ssl.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SSL_CTX, SSL_CTX_free)

/* For socket_accept(). With a `ca_file`, clients must show a certificate that it signed. */
SSL_CTX *tls_server_new(const TlsConfig *config, GError **error);

/* A client before its handshake, which will verify the server's certificate, and that it lists
 * `host` or a host of `aliases`. Those may be NULL, and must outlive the result. The files are read
 * each time, so renewed ones need no restart. */
SSL *tls_new(const TlsConfig *config, const char *host, const Endpoints *aliases, int fd,
             GError **error);

/* Sets the error for a call on `ssl` that has just failed, and returns false. */
bool tls_fail(const SSL *ssl, GError **error);
