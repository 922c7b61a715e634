/* Serves /metrics and /health over HTTP, on a thread of its own. */
#pragma once

#include "cachetail/config/config.h"

typedef struct HttpServer HttpServer;

/* NULL if `addresses` is empty; else it copies the first. An address that cannot be had is logged
 * and tried again, since no cache should go stale for want of a port. */
HttpServer *http_start(const Endpoints *addresses);

/* What /health says; at first, no. Accepts NULL. */
void http_set_healthy(HttpServer *server, bool healthy);

/* Accepts NULL. */
void http_stop(HttpServer *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HttpServer, http_stop)
