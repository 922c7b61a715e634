/* SQL's names, in UTF-8. */
#pragma once

#include "cachetail/base/bytes.h"

#define MAX_NAME_CHARACTERS 64

/* Where `text` goes on after `prefix`, or NULL if it does not start with it. */
const char *name_skip(const char *text, const char *prefix, bool fold_case);

/* Ignoring case, as column names do. */
bool name_equal(const char *a, const char *b);

/* Appends the name in backticks at *at, and moves past it. */
bool name_read_quoted(const char **at, GString *out, GError **error);

/* Reads a placeholder's column name, bare or in backticks, up to its "|" or "}". Interns it. */
const char *name_read_column(const char **at, GError **error);
