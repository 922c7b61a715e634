/* The apply role's side of early deletes. */
#pragma once

#include "cachetail/target/early_deletes.h"
#include "node_io.h"

/* `core` is woken for early passes. */
EarlyDeletes *early_deletes_new(Waker *core);

/* No executor may still have its keys. */
void early_deletes_free(EarlyDeletes *early);

/* Takes `nodes`, which has an executor for each of the topology's. Both are NULL while executors
 * are being replaced, and keys are then refused. */
void early_deletes_route(EarlyDeletes *early, Topology *topology, NodeIo **nodes);

/* The next record for an early pass, or NULL. Until the next call, others are refused unless
 * `wants_more`. */
GBytes *early_deletes_next_pass(EarlyDeletes *early, bool wants_more);
