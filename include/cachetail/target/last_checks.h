/* When a sweep last let a key of each mapping stay, because MySQL had its row. That row may be one
 * that was put back after a proof began, and whose delete is still on its way. So a proof during
 * which this changes must be followed by another. No I/O. */
#pragma once

#include "cachetail/config/config.h"

#include "progress.pb-c.h"

/* `sweeps` may be NULL. */
GHashTable *last_checks_read(const Pb__SweepSet *sweeps);

void last_checks_put(GHashTable *checks, const char *mapping, int64_t wall);

/* Adds them to a packed pb.Progress. */
void last_checks_save(GHashTable *checks, GString *progress);

/* For a mapping and those that share a key with it, or with NULL for any. */
bool last_checks_have_changed(GHashTable *before, GHashTable *now, const Config *config,
                              const Mapping *mapping);
