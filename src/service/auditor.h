/* Audits and repairs the mappings that have audit_every, one at a time, on a thread of its own. */
#pragma once

#include "cachetail/journal/journal.h"

typedef struct Auditor Auditor;

/* NULL if no mapping asks for it. */
Auditor *auditor_start(const Config *config, Journal *journal);

/* Of several processes only one should audit. None begins until it is told that it may. */
void auditor_allow(Auditor *auditor, bool allowed);

/* It interrupts the journal, so call it once all else is done with that. */
void auditor_stop(Auditor *auditor);
