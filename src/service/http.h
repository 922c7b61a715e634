/* Serves /metrics, and /health from METRIC_HEALTHY, over HTTP, on a thread of its own. */
#pragma once

#include "cachetail/config/config.h"

typedef struct HttpServer HttpServer;

/* NULL if `addresses`, which must outlive it, is empty. An address that cannot be had is logged and
 * tried again, since no cache should go stale for want of a port. */
HttpServer *http_start(const Endpoints *addresses);

/* Accepts NULL. */
void http_stop(HttpServer *server);
