/* The proof of freshness, by its real decisions. Each time that it is renewed, it is checked. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* In half of the histories: the others show that the cache comes right with no barrier to prompt a
 * look at it. */
void prover_begin(void);

/* Whether every mapping has been proved as of `time` or later, or there is no prover. */
bool prover_has_proved(int64_t time);

/* Ends its appends, so that all can go quiet. */
void prover_end(void);
