/* Values and names as SQL. They reach a statement only through these, and so are only ever data. */
#pragma once

#include "cachetail/binlog/value.h"

/* Appends `value` as a string literal. */
void sql_append_literal(GString *out, Bytes value);

/* Whether the text could be a value of the column, which a 13th month is not. */
bool sql_value_fits(const Column *column, Bytes text);

/* How text is to be compared. */
typedef enum {
    SQL_COLLATE_AS_OTHER,  /* by the collation of whatever it meets, which may be another column */
    SQL_COLLATE_AS_COLUMN, /* with its own column, which need not be able to hold it */
    SQL_COLLATE_EXACTLY,   /* the same, but minding case and accents */
} SqlCollate;

/* Appends what the server takes for equal to this value of the column, with a space on each side.
 * False, with nothing appended, if nothing is: the value is unknown, or is a FLOAT, whose text is
 * rounded. */
bool sql_append_collated(GString *out, const Value *value, const Column *column,
                         SqlCollate collate);

/* The same, with SQL_COLLATE_AS_OTHER. */
bool sql_append_value(GString *out, const Value *value, const Column *column);

/* Appends a number as it is, and any other text as a string literal. */
void sql_append_number(GString *out, Bytes text);

/* Appends a BIT's big-endian bytes, in decimal. */
void sql_append_bits(GString *out, Bytes bits);

/* Appends a name in backticks. */
void sql_append_name(GString *out, const char *name);

/* A string literal, and names in backticks, for the caller to free. */
char *sql_literal(const char *text);
char *sql_name(const char *name);
char *sql_table_name(const char *database, const char *table);
