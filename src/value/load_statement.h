/* A mapping's `load`, ready to take the parts of a key.
 *
 * A row that a collation takes for equal to a part, but that is spelled otherwise, has another key,
 * so its changes would never reach this one. Each `column = {part}` on text is therefore made to
 * compare the bytes too. The `=` itself stays, for the index. */
#pragma once

#include "cachetail/mapping/content.h"

typedef struct LoadStatement LoadStatement;

/* Borrows both. `columns` has an element for each of the mapping's inputs. */
LoadStatement *load_statement_new(const Mapping *mapping, const Column *const *columns);
void load_statement_free(LoadStatement *load);

/* Appends the statement, with the values that a key of template number `key` has. */
void load_statement_append(const LoadStatement *load, size_t key, const Value *values,
                           GString *out);
