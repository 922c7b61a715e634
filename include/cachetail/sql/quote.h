/* Texts and names as SQL, such that they are only ever data. */
#pragma once

#include "cachetail/base/bytes.h"

/* Appends `value` as a string literal. */
void sql_append_literal(GString *out, Bytes value);

/* Appends a name in backticks. */
void sql_append_name(GString *out, const char *name);

/* A string literal, and names in backticks, for the caller to free. */
char *sql_literal(const char *text);
char *sql_name(const char *name);
char *sql_table_name(const char *database, const char *table);
