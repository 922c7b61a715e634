/* Keeps the Topology up to date, on threads of its own: a cluster is asked every two seconds, and
 * each sentinel five times a second. Any thread may use a Router. */
#pragma once

#include "cachetail/base/waker.h"
#include "cachetail/redis/topology.h"

typedef struct Router Router;

/* `config` must outlive it. `waker`, which may be NULL, is woken when the topology changes. */
Router *router_new(const RedisConfig *config, Waker *waker);
void router_free(Router *router);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Router, router_free)

/* Never blocks. A new reference to the last that was known, which is the same pointer for as long
 * as nothing changes. NULL, with the reason, until there has been one. */
Topology *router_topology(Router *router, GError **error);

/* For commands: the same, but waits until the first attempt to learn it has ended. */
Topology *router_await(Router *router, GError **error);

/* Never blocks. Asks for another look soon: call it after any failure, or a MOVED. */
void router_refresh(Router *router);
