/* Patterns as Redis's SCAN and KEYS read them: *, ?, [a-z], [^a] and \ to escape. */
#pragma once

#include "cachetail/base/bytes.h"

/* In time no worse than the product of the two lengths. */
bool glob_match(Bytes glob, Bytes text);

/* Appends a glob that matches `text` alone. */
void glob_append_escaped(GString *out, Bytes text);
