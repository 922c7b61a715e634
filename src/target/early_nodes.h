/* The apply role's side of early deletes. */
#pragma once

#include "cachetail/target/early_deletes.h"
#include "node_io.h"

EarlyDeletes *early_deletes_new(void);

/* No executor may still have its keys. */
void early_deletes_free(EarlyDeletes *early);

/* Takes `nodes`, which has an executor for each of the topology's. Both are NULL while executors
 * are being replaced, and keys are then refused. */
void early_deletes_route(EarlyDeletes *early, Topology *topology, NodeIo **nodes);
