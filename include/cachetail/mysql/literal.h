/* A column's values as SQL. They reach a statement only through these, and so are only ever data.
 */
#pragma once

#include "cachetail/binlog/value.h"
#include "cachetail/sql/quote.h"

/* Whether the text could be a value of the column, which a 13th month is not. */
bool sql_value_fits(const Column *column, Bytes text);

/* How text is to be compared. */
typedef enum {
    SQL_COLLATE_AS_OTHER,  /* by the collation of whatever it meets, which may be another column */
    SQL_COLLATE_AS_COLUMN, /* with its own column, which need not be able to hold it */
    SQL_COLLATE_EXACTLY,   /* the same, but minding case and accents */
} SqlCollate;

/* False if no SQL equals the value: it is unknown, or is a FLOAT, whose text is rounded. */
bool sql_can_write(const Value *value, const Column *column);

/* Appends what the server takes for equal to this value of the column, with a space on each side.
 * False, with nothing appended, if there is no such thing. */
bool sql_append_collated(GString *out, const Value *value, const Column *column,
                         SqlCollate collate);

/* The same, with SQL_COLLATE_AS_OTHER. */
bool sql_append_value(GString *out, const Value *value, const Column *column);

/* Appends a number as it is, and any other text as a string literal. */
void sql_append_number(GString *out, Bytes text);

/* Appends a BIT's big-endian bytes, in decimal. */
void sql_append_bits(GString *out, Bytes bits);
