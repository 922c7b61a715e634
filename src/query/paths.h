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
    GPtrArray *watch;      /* the interned names of columns */
    bool takes_old_rows_only;
} Branch;

typedef struct {
    const char *column; /* interned */
    GPtrArray *values;  /* of Expression */
} ColumnFilter;

/* Appends the Branch of the world's table, and those that stand in for it when the rows on its path
 * have gone by the time of the lookup. */
void paths_find(const World *world, GPtrArray *branches);

/* "t3.`name`" */
void term_append(GString *out, const Term *term);
