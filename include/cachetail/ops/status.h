/* What `cachetail status` finds out, from the journal's key-value tables and the servers. It writes
 * nothing, and needs no running service. */
#pragma once

#include "cachetail/config/config.h"

#include <jansson.h>

/* Asks every server at once, and returns within `patience` whatever they do. docs/monitoring.md
 * describes the object. Its texts are safe to print. */
json_t *status_gather(const Config *config, int64_t patience);

/* False if, after a moment, threads still wait for servers. They use the configuration and the
 * libraries, so the process must then free neither, and leave by _exit(). */
bool status_drain(void);
