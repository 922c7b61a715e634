/* The apply role's half of `cachetail wait`. */
#pragma once

#include "cachetail/journal/journal.h"
#include "cachetail/target/proof.h"

/* Succeeds once every record that the journal holds now has had its passes, every node's watermark
 * has been found healthy since the call, and no sweep, dead letter or replica is still pending for
 * them. `deadline` is a clock_now().
 * It fails sooner on dead letters that nothing will replay by then. The error says what is pending.
 */
bool apply_wait(const Config *config, Journal *journal, ProofScope scope, int64_t deadline,
                GError **error);
