/* The apply role: journal to Redis. docs/failures.md explains what it does when a part fails. */
#pragma once

#include "cachetail/journal/journal.h"
#include "cachetail/target/early_deletes.h"

typedef struct Apply Apply;

/* Claims ROLE_APPLY and starts the role's threads. Redis and MySQL need not be up. Both arguments
 * must outlive it. */
Apply *apply_start(const Config *config, Journal *journal, GError **error);

/* It lives until apply_stop(). */
EarlyDeletes *apply_early_deletes(Apply *apply);

/* Whether this is the one process that holds partition 0. */
bool apply_leads(Apply *apply);

/* Saves the progress, so call it before journal_interrupt(). If the journal does not answer within
 * two seconds, it interrupts the journal itself. Accepts NULL. */
void apply_stop(Apply *apply);
