/* "Did you mean" for misspelt names. */
#pragma once

#include <glib.h>

/* The one of `count` candidates that `name` is probably a slip for, or NULL. Ignores case. */
const char *suggest_nearest(const char *name, const char *const *candidates, size_t count);

/* The end of a message: `did you mean "email"?`, or else `expected one of: id, email`. The caller
 * frees it. */
char *suggest_remedy(const char *name, const char *const *candidates, size_t count);
