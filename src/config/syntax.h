/* libconfig drops or changes some input silently, and calls the rest "syntax error". So the text is
 * checked first, and libconfig gets a plain form of it, with every name and value on the line that
 * it had.
 */
#pragma once

#include "cachetail/base/bytes.h"

/* Put before every name, since libconfig refuses some that columns have, such as "_id" and "2fa".
 */
#define NAME_MARK "n"

/* NULL on failure, with the line in *line. An error never quotes a value: it may be a secret. */
char *syntax_clean(Bytes text, unsigned *line, GError **error);
