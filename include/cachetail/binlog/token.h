/* Splits SQL into tokens as the server that logged it did, in linear time and without allocating.
 */
#pragma once

#include "cachetail/base/bytes.h"

/* Bits of sql_mode, as query events carry it. */
#define SQL_MODE_ANSI_QUOTES (UINT64_C(1) << 2)
#define SQL_MODE_MSSQL (UINT64_C(1) << 10) /* MariaDB then reads [name] */
#define SQL_MODE_NO_BACKSLASH_ESCAPES (UINT64_C(1) << 20)
#define SQL_MODE_STRICT (UINT64_C(3) << 21) /* either of the two strict modes */

typedef enum {
    TOKEN_END,
    TOKEN_WORD,   /* a keyword, a bare name, or digits */
    TOKEN_QUOTED, /* a name in quotes */
    TOKEN_STRING,
    TOKEN_SYMBOL, /* any other single byte */
    TOKEN_BROKEN, /* a quote or comment that never ends */
} TokenKind;

typedef struct {
    TokenKind kind;
    Bytes text; /* as written, with its quotes */
} Token;

/* Only `token` is for callers. A copy of the struct is a bookmark to go back to. */
typedef struct {
    Token token; /* the current one */
    const uint8_t *next, *end;
    unsigned collation;
    uint64_t sql_mode;
    int pairing;
    bool in_versioned_comment;
} Tokenizer;

/* Borrows the text and reads its first token. `collation` is the id of any collation of the
 * client's character set, or 0 for UTF-8. */
void token_start(Tokenizer *tokens, Bytes text, unsigned collation, uint64_t sql_mode);

/* Skips comments, but reads the inside of versioned ones: servers blank the mark of those that
 * they did not run before they log a statement. Stays at TOKEN_END or TOKEN_BROKEN. */
void token_next(Tokenizer *tokens);

/* Whether there is no token left, or none that can be read. */
bool token_done(const Tokenizer *tokens);

/* A pattern is upper-case keywords and symbols, with a space between those that follow each other
 * and | between whole alternatives: "IF NOT EXISTS|IF EXISTS". The first that fits counts.
 * token_accept moves past it; token_is does not. */
bool token_is(const Tokenizer *tokens, const char *pattern);
bool token_accept(Tokenizer *tokens, const char *pattern);

/* Moves past the current token, or past the whole group if it opens a parenthesis. */
void token_skip(Tokenizer *tokens);

/* Takes a bare or quoted name, and returns it in UTF-8 for the caller to free. NULL if the token is
 * no name, or cannot be converted exactly. */
char *token_take_name(Tokenizer *tokens);
