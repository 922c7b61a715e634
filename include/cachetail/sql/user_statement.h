/* A statement from the configuration, such as `keys_from` or `load`: one SELECT that only reads,
 * with {column} placeholders, none of them inside quotes. Values must go in as data. */
#pragma once

#include "cachetail/sql/select.h"

/* Comments and a last semicolon are in neither the tokens nor the pieces, so what is put together
 * from them can be wrapped in brackets. It is immutable, so threads may share it. */
typedef struct {
    char *text; /* as written */

    /* They point into `text`, and their brackets are balanced. One more, of TOKEN_END, follows. */
    Token *tokens;
    size_t token_count;
    SelectTree *tree;

    /* The statement is sql[0], the value of inputs[0], sql[1], ... sql[count]. */
    size_t count;
    char **sql;
    char **columns; /* the name in each placeholder */
    size_t *inputs; /* for the owner to fill in: its place among a mapping's inputs */
} UserStatement;

UserStatement *user_statement_parse(const char *text, GError **error);

/* One that only the application runs, so it may have parameters such as ? too. */
UserStatement *user_statement_parse_query(const char *text, GError **error);

/* Another reference, which is freed as the first is. */
UserStatement *user_statement_share(const UserStatement *statement);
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

/* `operand = {placeholder}`, either way round, or with <=> or IN. The operand is a column, perhaps
 * in LOWER() or UPPER(). */
typedef struct {
    const Expression *whole, *operand;
} SqlEquality;

/* False unless `whole` is one. Sets *placeholder to the number of that token. */
bool sql_equality_read(const Expression *whole, SqlEquality *equality, size_t *placeholder);
