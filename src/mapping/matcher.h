/* Matches one Part. Positions in a text are followed all at once, so nothing is tried twice. */
#pragma once

#include "form.h"

typedef struct {
    const Pb__Part *part;
    bool allowed[256]; /* for BYTES and RUN */
} Matcher;

/* Checks the part, sorts its choices, and borrows it. */
bool matcher_init(Matcher *matcher, Pb__Part *part, GError **error);

/* Both arrays have text.len + 1 places. Marks in `ends` where the part can end, if it starts at a
 * place marked in `starts`. */
void matcher_step(const Matcher *matcher, Bytes text, const bool *starts, bool *ends);

bool parts_equal(const Pb__Part *a, const Pb__Part *b);
