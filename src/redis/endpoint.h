/* Endpoints that servers name, as opposed to those of the configuration. */
#pragma once

#include "cachetail/config/config.h"

/* Replaces its contents. `host` may be the endpoint's own. */
void endpoint_assign(Endpoint *endpoint, const char *host, unsigned port);
void endpoint_release(Endpoint *endpoint);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Endpoint, endpoint_release)

bool endpoint_same(const Endpoint *a, const Endpoint *b);
