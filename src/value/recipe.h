/* A mapping's `load`, ready to take the parts of a key.
 *
 * A row that a collation takes for equal to a part, but that is spelled otherwise, has another key,
 * so its changes would never reach this one. Each `column = {part}` on text is therefore made to
 * compare the bytes too. The `=` itself stays, for the index. */
#pragma once

#include "cachetail/mapping/content.h"

typedef struct Recipe Recipe;

/* Borrows both. `columns` has an element for each of the mapping's inputs. */
Recipe *recipe_new(const Mapping *mapping, const Column *const *columns);
void recipe_free(Recipe *recipe);

/* Appends the statement, with the values that a key of template number `key` has. */
void recipe_append(const Recipe *recipe, size_t key, const Value *values, GString *out);
