/* A mapping's `keys_from`: one SELECT with {column} placeholders, none of them inside quotes. */
#pragma once

#include <glib.h>

/* The statement is sql[0], the value of inputs[0], sql[1], ... sql[count]. Comments and a last
 * semicolon are gone, so it can be wrapped in brackets. Values must go in as data. */
typedef struct {
    char *text; /* as written */
    size_t count;
    char **sql;
    char **columns; /* the name in each placeholder */
    size_t *inputs; /* its place among the mapping's inputs */
} Lookup;

Lookup *lookup_parse(const char *text, GError **error);
void lookup_free(Lookup *lookup);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lookup, lookup_free)
