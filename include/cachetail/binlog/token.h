/* Splits SQL into tokens as the server that logged it did, in linear time and without allocating.
 */
#pragma once

#include "cachetail/binlog/event.h"
#include "cachetail/binlog/gtid.h"

typedef enum {
    TOKEN_END,
    TOKEN_WORD, /* a keyword, a bare name, or a number */
    TOKEN_NAME, /* cannot be a keyword: it is in quotes, next to a dot, or after @ */
    TOKEN_STRING,
    TOKEN_SYMBOL, /* any other single byte */
    TOKEN_BROKEN, /* a quote or comment whose end is missing or in doubt */
} TokenKind;

typedef struct {
    TokenKind kind;
    Bytes text; /* as written, with its quotes */
} Token;

/* A copy of the struct is a bookmark to go back to. */
typedef struct {
    const QueryEvent *query;
    Flavor flavor;
    Token token; /* the current one */

    /* Private. */
    const struct DoubleBytes *double_bytes;
    bool in_versioned_comment;
} Tokenizer;

/* Borrows the query, and reads its first token. */
Tokenizer token_start(const QueryEvent *query, Flavor flavor);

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

/* Moves past the next place where the pattern fits, at any depth; else to the end, and is false. */
bool token_find(Tokenizer *tokens, const char *pattern);

/* Moves past the current token, or past the whole group if it opens a parenthesis. */
void token_skip(Tokenizer *tokens);

/* Takes a bare or quoted name, and returns it in UTF-8 for the caller to free. NULL if the token is
 * no name, or cannot be converted exactly. */
char *token_take_name(Tokenizer *tokens);

/* Takes "table", or "database.table". The caller frees both names; a failure sets neither. */
bool token_take_table(Tokenizer *tokens, Bytes default_database, char **database, char **table);
