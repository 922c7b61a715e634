/* Serves /metrics, and /health from METRIC_HEALTHY, over HTTP, on a thread of its own. */
#pragma once

#include "cachetail/base/worker.h"
#include "cachetail/config/config.h"

/* `address` must outlive it. One that cannot be had is logged and tried again, since no cache
 * should go stale for want of a port. */
Worker *http_start(const Endpoint *address);
