/* Whether a cached value says what a loaded one does. */
#pragma once

#include "cachetail/value/loader.h"

#include <hiredis/hiredis.h>

typedef struct {
    const char *reason; /* static; a sentence is the key, this, and the field: "differs in" */
    GString *field;     /* the caller's; left empty if it is not about one field */
} Difference;

/* `cached` answers GET, or HGETALL for a hash; an error is taken for a key of another type. `load`
 * has a value, or is LOAD_NO_ROW. Only the fields that it has are compared. */
bool compare_value(const Content *content, const Load *load, const redisReply *cached,
                   Difference *difference);
