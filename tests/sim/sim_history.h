/* One history, from its seed to its last check. */
#pragma once

#include "census.h"

/* Returns only if every check holds. */
void sim_history_run(uint64_t seed, Census *census);
