/* Which of a mapping's templates and tables a key comes from. */
#pragma once

#include "plan.h"

/* Where bare names lead nowhere, for a key that several databases share. */
#define NO_DATABASE "information_schema"

typedef struct {
    size_t key; /* the template's number */
    const KeySplitter *splitter;
    const char *database;
    bool is_spelled; /* by some row */
} Origin;

/* False if no template gives the key, or more than one does. */
bool origin_find(const Plan *plan, Bytes key, Origin *origin, GString *scratch);

/* For a key that has none: whether rows could have it, but in more than one way. */
bool origin_is_ambiguous(const Plan *plan, Bytes key, GString *scratch);
