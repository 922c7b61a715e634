/* What the files that turn a SELECT into facts share. After a failure each function still returns
 * something usable, so that none has to check. */
#pragma once

#include "facts.h"

/* A table, view or subquery in a FROM. */
typedef struct {
    const char *database; /* or NULL */
    const char *name;
    GPtrArray *terms;
} Relation;

/* What is gathered of one SELECT while its expressions are read. */
typedef struct {
    const Select *select;
    Rows *rows;
    bool has_aggregate;
    GPtrArray *partitioned; /* the Terms by which all its windows are; NULL if it has none */
} Block;

/* The names that some tables of a FROM bring. */
typedef struct Scope {
    const struct Scope *outer;
    Block *block;
    GPtrArray *relations;
    GPtrArray *terms; /* those of SELECT *, where USING makes one of two */
    bool shows_aliases;
} Scope;

typedef struct With With; /* a name that WITH defines, and those before it */

/* Where a part of the statement stands. */
typedef struct {
    const SelectTree *tree;
    const char *database;
    With *with;
    const Scope *scope;
    Rows *rows;
    Fact *context;    /* holds wherever its value matters */
    GPtrArray *reads; /* gets the Terms that it reads */
    bool is_item;     /* in a select list, where a column goes before an alias */
    bool in_aggregate;
    const GPtrArray *grouped; /* in a HAVING: the only Terms that it says something of */
} Site;

typedef struct {
    BoundQuery *query;
    const QueryCatalog *catalog;
    GPtrArray *reads; /* the Terms that the result depends on directly */
    GPtrArray *items; /* the outputs of every select list, but for its stars */
    /* For each place where the order of reading rows may show in the result, an array of the
     * TableUses whose order it settles. An index on a tested column gives the others theirs. */
    GPtrArray *orders;
    unsigned depth;
    GError *error;
} Binder;

/* ---- bind_names.c ---- */

void binder_fail(Binder *binder, const Site *site, size_t token, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* Each recursion that has begun ends with binder_leave(). False after a failure, and past a limit.
 */
bool binder_enter(Binder *binder, const Site *site, size_t token);
void binder_leave(Binder *binder);

bool binder_same_table(const Binder *binder, const char *a, const char *b);

/* Reads all that the name may mean, and gives that if it is one column. Otherwise NULL. `count` is
 * set to how many there are. */
Term *bind_name(Binder *binder, const Site *site, const Expression *name, size_t *count);

/* Appends the Terms of `*` or `table.*`. */
void bind_star(Binder *binder, const Site *site, const Expression *star, GPtrArray *terms);

bool binder_is_constant(Binder *binder, const Site *site, const Expression *expression);

/* Whether a condition there can say something of the column; and what a Term's own flags say, if
 * that is still so there. Each is false for a NULL `term`. */
bool site_restricts(const Site *site, const Term *term);
bool site_has_solid(const Site *site, const Term *term);
bool site_has_never_null(const Site *site, const Term *term);

/* ---- bind_filter.c ---- */

/* Binds a condition that is no equality, and has `into` imply what it says of single columns. False
 * if that is nothing. */
bool bind_filter(Binder *binder, const Site *site, const Expression *condition, Fact *into);

/* ---- bind_expression.c ---- */

/* Gives the Term that it is, or NULL. */
Term *bind_value(Binder *binder, const Site *site, const Expression *expression);

/* Has site->context imply what is so where the condition is true. */
void bind_condition(Binder *binder, const Site *site, const Expression *condition);

/* The same, for a = b. */
void bind_equal_terms(Binder *binder, Fact *context, Term *a, Term *b);

/* The PartUse of a placeholder. NULL for any other expression, and for no part of the key. */
PartUse *binder_find_part(Binder *binder, const Expression *expression);

/* ---- bind_from.c ---- */

/* `site` is that of the conditions of its SELECT, with the scope round that. */
Scope *bind_from(Binder *binder, const Site *site, Block *block, const From *from);

/* Adds the names that the SELECT defines to site->with. */
void bind_with(Binder *binder, Site *site, const Select *select);

/* ---- bind_select.c ---- */

/* One whose parent and home are the site's. */
Rows *rows_new(Binder *binder, const Site *site);
void bind_select(Binder *binder, const Site *site, const Select *select, Rows *rows);

/* The one value of a subquery, or NULL. */
Term *bind_scalar(Binder *binder, const Site *site, const Select *select);
