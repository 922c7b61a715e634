/* Two deployments that start together find nothing of each other, and a server that is down shows
 * nothing. So a thread looks again, until it knows whose processes share the journal. */
#pragma once

#include "cachetail/ops/deployment.h"

typedef struct Lookout Lookout;

/* Copies the query. `waker` is woken if they are another deployment's. NULL on SQLite. */
Lookout *lookout_start(const DeploymentQuery *query, Waker *waker);

/* It interrupts the journal, so call it once all else is done with that. */
void lookout_stop(Lookout *lookout);

/* False, with the cause, once the roles must stop. */
bool lookout_allows(Lookout *lookout, GError **error);
