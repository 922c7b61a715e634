/* `cachetail wait`. */
#pragma once

#include "cachetail/journal/journal.h"
#include "cachetail/target/proof.h"

/* Succeeds once all that was committed before the call has had its passes, every node's watermark
 * has been found healthy since, and no sweep, dead letter or replica is still pending for that.
 * `deadline` is a clock_now(). It moves by `extension` if last_checks.h calls for a second proof.
 * It fails sooner on dead letters that nothing will replay by then. The error says what is pending.
 */
bool wait_for_passes(const Config *config, Journal *journal, ProofScope scope, int64_t deadline,
                     int64_t extension, GError **error);
