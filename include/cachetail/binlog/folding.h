/* Spellings that a collation takes for equal. All of them have the same folded form, and so do a
 * few that it tells apart. Thread-safe. */
#pragma once

#include "cachetail/base/bytes.h"

/* These are stored. Texts that are alike under two foldings are alike under their union. */
enum {
    FOLD_PADDING = 1, /* spaces go, unless a letter or a digit follows them */
    FOLD_SPACES = 2,  /* those go too */
    FOLD_CASE = 4,
    FOLD_ACCENTS = 8,
    FOLD_EMOJI = 16, /* all characters past U+FFFF are one */
    /* The families of collations, which disagree on some letters. */
    FOLD_UNICODE = 32,
    FOLD_GENERAL = 64,
    FOLD_GERMAN = 128,
    FOLD_SWEDISH = 256,
    FOLDING_LIMIT = 512,
};

/* A union of those. 0 leaves every text as it is. */
typedef unsigned Folding;

/* `collation` may be NULL. */
Folding folding_of_collation(const char *collation);

/* False for a collation with rules of its own, which may take further spellings for equal. */
bool folding_knows_collation(const char *collation);

/* Appends the folded form, and returns how many characters that has changed or dropped. Bytes that
 * are not UTF-8 stay. With FOLD_SPACES or without FOLD_PADDING, folding a text is the same as
 * folding its pieces. */
size_t fold_text(Folding folding, Bytes text, GString *out);

/* Marks in `ends`, which has text.len + 1 places, each length at which the start of `text` is a
 * spelling of `folded`. It takes more spaces than fold_text() would. */
void fold_mark_spellings(Folding folding, Bytes folded, Bytes text, bool *ends);
