/* A statement from the configuration, such as `keys_from` or `load`: one SELECT that only reads,
 * with {column} placeholders, none of them inside quotes. Values must go in as data. */
#pragma once

#include "cachetail/sql/lexer.h"

/* Comments and a last semicolon are in neither the tokens nor the pieces, so what is put together
 * from them can be wrapped in brackets. */
typedef struct {
    char *text; /* as written */

    /* They point into `text`, and their brackets are balanced. One more, of TOKEN_END, follows. */
    Token *tokens;
    size_t token_count;

    /* The statement is sql[0], the value of inputs[0], sql[1], ... sql[count]. */
    size_t count;
    char **sql;
    char **columns; /* the name in each placeholder */
    size_t *inputs; /* for the owner to fill in: its place among a mapping's inputs */
} UserStatement;

UserStatement *user_statement_parse(const char *text, GError **error);
void user_statement_free(UserStatement *statement);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(UserStatement, user_statement_free)

/* Appends the tokens from number `first` to before `end`, each with the space that comes before it.
 * None may be a placeholder. */
void user_statement_append(const UserStatement *statement, size_t first, size_t end, GString *out);

/* Whether it has the name, bare or quoted, in any case. Strings and comments do not count. */
bool user_statement_mentions(const UserStatement *statement, const char *name);

/* Whether it may read columns that it does not name, as SELECT * does. Errs towards true. */
bool user_statement_reads_any_column(const UserStatement *statement);

/* Whether its rows come in an order that it asks for. A subquery's ORDER BY does not count. */
bool user_statement_is_ordered(const UserStatement *statement);

/* `operand = {placeholder}`, either way round, and with <=> too. The operand is a column, perhaps
 * in LOWER() or UPPER(). All are numbers of tokens, and each end is the first one past it. */
typedef struct {
    size_t first, end;
    size_t operand, operand_end;
    size_t sign;
} SqlEquality;

/* Finds the equality that the token, a placeholder, is one side of. False too unless it certainly
 * stands by itself, so that brackets round it would not change the statement's meaning. */
bool user_statement_find_equality(const UserStatement *statement, size_t placeholder,
                                  SqlEquality *equality);
