/* Splits SQL into tokens as a server does, in linear time and without allocating. */
#pragma once

#include "cachetail/base/bytes.h"

typedef enum {
    TOKEN_END,
    TOKEN_WORD, /* a keyword, a bare name, or a number */
    TOKEN_NAME, /* cannot be a keyword: it is in quotes, next to a dot, or after @ */
    TOKEN_STRING,
    TOKEN_SYMBOL,      /* any other single byte, or in a user's SQL a whole operator */
    TOKEN_PLACEHOLDER, /* in a user's SQL: anything in braces */
    TOKEN_BROKEN,      /* a quote, comment or placeholder whose end is missing or in doubt */
} TokenKind;

typedef struct {
    TokenKind kind;
    Bytes text;    /* as written, with its quotes; empty at TOKEN_END and TOKEN_BROKEN */
    size_t offset; /* of its first byte, or of the first byte of what is broken */
} Token;

/* Whatever decides how a text is split. */
typedef struct {
    const char *charset; /* MySQL's name for it, or NULL */
    bool mariadb;
    bool ansi_quotes;
    bool no_backslash_escapes;
    /* From the configuration, and not from a server. It may have placeholders, and operators such
     * as <=> are one token. A versioned comment is TOKEN_BROKEN, since a server may or may not run
     * what it holds. */
    bool from_user;
} SqlDialect;

/* To look ahead, move a copy of the struct. */
typedef struct {
    Bytes text;
    SqlDialect dialect;
    Token token; /* the current one */
    /* Not NULL if a character's second byte can look like a quote or a backslash. */
    const struct DoubleBytes *double_bytes;

    /* Private. */
    bool in_versioned_comment;
} Lexer;

/* Borrows the text, and reads its first token. */
Lexer lexer_start(Bytes text, SqlDialect dialect);

/* Skips comments, but reads the inside of versioned ones: servers blank the mark of those that
 * they did not run before they log a statement. Stays at TOKEN_END or TOKEN_BROKEN. */
void lexer_next(Lexer *lexer);

/* Whether there is no token left, or none that can be read. */
bool lexer_done(const Lexer *lexer);

/* A pattern is upper-case keywords and symbols, with a space between those that follow each other
 * and | between whole alternatives: "IF NOT EXISTS|IF EXISTS". The first that fits counts.
 * lexer_accept moves past it; lexer_is does not. */
bool lexer_is(const Lexer *lexer, const char *pattern);
bool lexer_accept(Lexer *lexer, const char *pattern);

/* Moves past the next place where the pattern fits, at any depth; else to the end, and is false. */
bool lexer_find(Lexer *lexer, const char *pattern);

/* Moves past the current token, or past the whole group if it opens a parenthesis. */
void lexer_skip(Lexer *lexer);

/* Whether it is one of some upper-case keywords and symbols, with spaces between: "OR ||". */
bool token_is_any(const Token *token, const char *choices);

/* Appends the token's text, without its quotes if it has any, and with doubled ones made single. A
 * backslash stays as it is. */
void token_append_unquoted(GString *out, const Token *token);

/* The byte that ends it, or 0 if it is not in quotes. */
char token_quote(const Token *token);
