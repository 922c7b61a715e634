/* MySQL's character sets, and their text as a utf8mb4 connection receives it. Thread-safe. */
#pragma once

#include "cachetail/base/bytes.h"

typedef struct Charset Charset;

/* By the server's name, such as "latin1". NULL for NULL, and for a name that is not known. */
const Charset *charset_find(const char *name);

/* The name of the character set that a collation id belongs to, or NULL. */
const char *charset_of_collation(unsigned id);

/* The most bytes that a character takes. */
unsigned charset_max_bytes(const Charset *charset);

/* Sets *utf8 to `text` itself where that is already right ("binary" too), and otherwise to the
 * new contents of `scratch`, in which `text` must not lie. False if the server's result is not
 * certain, or `charset` is NULL. */
bool charset_to_utf8(const Charset *charset, Bytes text, GString *scratch, Bytes *utf8);
