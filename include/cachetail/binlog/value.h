/* A cell as the text that SELECT returns for it on a utf8mb4 connection in UTC. */
#pragma once

#include "cachetail/binlog/rows.h"

typedef enum {
    VALUE_KNOWN,
    VALUE_NULL,
    VALUE_UNKNOWN, /* absent from the image, or not to be spelled exactly */
} ValueState;

typedef struct {
    ValueState state;
    Bytes text; /* if known */
} Value;

/* column_fits_wire(column, wire) must hold. The text lies in the event, in `column` or in
 * `scratch`, whose contents are replaced: keep one scratch for each value that is needed at once,
 * and reuse them, so that nothing is allocated for a column that is not COMPRESSED. */
Value value_spell(const Cell *cell, const WireColumn *wire, const Column *column, GString *scratch);
