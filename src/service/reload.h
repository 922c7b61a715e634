/* Reads the configuration file again and tries it out, on a thread of its own, while the roles go
 * on with the settings that they have. */
#pragma once

#include "cachetail/base/waker.h"
#include "cachetail/service/service.h"

typedef struct Reload Reload;

/* The arguments must outlive it. `waker` is woken when it is done. */
Reload *reload_start(const Config *running, const ServicePlan *plan, Waker *waker);

bool reload_is_done(const Reload *reload);

/* Waits for it, and frees it. Returns the new settings, or NULL with a line for each reason to keep
 * the old ones. */
Config *reload_finish(Reload *reload, GError **error);
