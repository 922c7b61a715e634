/* What a value holds besides its rows. That may be data with no other copy. */
#pragma once

#include "cachetail/ops/trial.h"

/* Each is of something that differs from key to key, and that the rows lack. */
typedef struct {
    bool has_text;
    bool has_time;
    bool has_secret; /* a text that looks random, or an address */
    StateWord word;  /* this may be the same for every key, as a field's name is */
} ValueSurplus;

/* `trials` are of one subject. `harmless` is as for words_find_state(). */
ValueSurplus surplus_find(const GPtrArray *trials, size_t specimen, const KeySet *harmless);
