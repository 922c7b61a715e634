/* What happens in a history: commits, commands and faults.
 *
 * Each history has only some kinds of incident, since a few that come often meet more than many
 * that come seldom. It also has a few ambushes: an incident that follows closely on a sight, such
 * as a crash on a rewind. */
#pragma once

#include "census.h"

void incidents_begin(void);

/* For census_open(). */
void incidents_observe(Sight sight);

/* There are no more, and what is broken is put right. Processes may take a while to start. */
void incidents_end(void);

/* The target's processes may have crashed for some other reason. */
void incidents_note_restart(void);
