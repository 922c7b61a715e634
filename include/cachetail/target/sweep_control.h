/* What the state table holds about sweeps: the operator's controls, and the mappings' shapes. */
#pragma once

#include "cachetail/journal/journal.h"

#include "sweep.pb-c.h"

typedef struct SweepControls SweepControls;

SweepControls *sweep_controls_read(Journal *journal, GError **error);
void sweep_controls_free(SweepControls *controls);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SweepControls, sweep_controls_free)

bool sweep_controls_paused(const SweepControls *controls);

/* Looks at the sweep's mapping and last offset. */
bool sweep_controls_cancelled(const SweepControls *controls, const Pb__PendingSweep *sweep);

bool sweep_controls_pause(Journal *journal, bool paused, GError **error);

/* Cancels the mapping's sweeps (NULL: all) that are in the journal by now. */
bool sweep_controls_cancel(Journal *journal, const char *mapping, GError **error);

/* A sweep of all keys for each template of each mapping that the tail has seen a table for; perhaps
 * none. It goes to record_free(). */
Pb__Record *sweep_shapes_read(Journal *journal, GError **error);

/* Appends them to partition 0 with this reason, and sets *end to the offset after them. `recovery`
 * may be NULL. */
bool sweeps_append(Journal *journal, Pb__Sweep *const *sweeps, size_t count, const char *reason,
                   Pb__Recovery *recovery, int64_t *end, GError **error);
