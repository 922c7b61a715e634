/* Finds a row's texts in a cached value, whatever wrote it: JSON, PHP, pickle and Java all hold
 * them in plain. No I/O. */
#pragma once

#include "cachetail/ops/table_outline.h"

#define MOST_VALUE_BYTES 16384 /* that are looked at */

typedef struct {
    /* Inflated, without JSON's escapes, and followed by the numbers that it has in binary. */
    GString *text;
    bool is_number; /* it is one integer and no more, which `text` then has in decimal */
    bool is_opaque; /* compressed in some other way, or encrypted */
} ValueText;

/* `raw` may be only the start of the value. */
ValueText value_text_read(Bytes raw);
void value_text_clear(ValueText *value);

/* The stretch of a cell that no format would escape. Empty if that is too short to mean anything.
 */
Bytes cell_telling_text(Bytes cell, const Column *column);

typedef struct {
    size_t at;
    size_t len; /* 0 if it is not there */
} ValueStretch;

/* Where the value holds the cell: "17" is not in "170", nor "pen" in "open". What `key` has does
 * not count, since any value may repeat it. A value that is a number holds only a primary key. */
ValueStretch value_text_find(const ValueText *value, Bytes cell, const OutlinedColumn *column,
                             Bytes key);
