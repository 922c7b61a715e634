/* Reads and writes what stored.h describes, from any process that has the journal. */
#pragma once

#include "cachetail/journal/journal.h"
#include "cachetail/target/stored.h"

/* Those whose names start with `prefix`, as from state_values_new(). */
GHashTable *state_values_read(Journal *journal, const char *prefix, GError **error);

/* *progress is as from progress_unpack(). */
bool progress_load(Journal *journal, unsigned partition, Pb__Progress **progress, GError **error);

/* *stored is NULL if there is none that can be read. */
bool freshness_load(Journal *journal, Pb__Freshness **stored, GError **error);

bool sweep_controls_pause(Journal *journal, bool paused, GError **error);

/* Cancels the mapping's sweeps (NULL: all) that are in the journal by now. */
bool sweep_controls_cancel(Journal *journal, const char *mapping, GError **error);

/* A sweep of all keys for each template of each mapping that the tail has seen a table for; perhaps
 * none. It goes to record_free(). */
Pb__Record *sweep_shapes_read(Journal *journal, GError **error);
