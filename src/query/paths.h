/* How a changed row finds its keys in one world. */
#pragma once

#include "world.h"

/* What will be a derived mapping. It lasts as long as the query. */
typedef struct {
    const TableUse *use;
    /* For each part: the column that gives it, of `use` or of one in `tables`; or NULL. */
    const Term *givers[MAX_INPUTS];
    GPtrArray *tables;     /* the TableUses of its lookup */
    GPtrArray *conditions; /* of the lookup, as SQL */
    GPtrArray *when;       /* of ColumnFilter */
    GPtrArray *filters;    /* of ColumnFilter */
    GPtrArray *watch;      /* the interned names of columns */
    bool takes_old_rows_only;
    size_t length; /* of its conditions */
} Branch;

typedef struct {
    const char *column; /* interned */
    GPtrArray *values;  /* in `when`: of Expression */
    Orders orders;      /* these two are as in a RowFilter */
    const char *constant;
} ColumnFilter;

/* The Branch of the world's table, and those that stand in for it when the rows of its lookup have
 * gone by the time that runs. The caller frees the array. */
GPtrArray *paths_find(const World *world);

/* ---- conditions.c ---- */

/* All that the world says of the branch's tables together. Marks the Terms as `is_linked`. */
void branch_add_conditions(const World *world, Branch *branch);

/* Whether the world compares it with a constant, or with NULL. */
bool term_is_filtered(const World *world, const Term *term);

/* "t3.`name`" */
void term_append(GString *out, const Term *term);
