/* OpenSSL, set up to verify the server's certificate and name. */
#pragma once

#include "cachetail/config/config.h"

#include <openssl/ssl.h>

/* Before its handshake. The files are read each time, so renewed ones need no restart. */
SSL *tls_new(const TlsConfig *config, const char *host, int fd, GError **error);

/* Sets the error for a call on `ssl` that has just failed, and returns false. */
bool tls_fail(const SSL *ssl, GError **error);
