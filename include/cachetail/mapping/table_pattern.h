/* A list of `database.table`, with SQL's backticks where needed. Outside backticks, * matches any
 * text, and {#} is a star that matches only digits, one or more. */
#pragma once

#include "cachetail/base/bytes.h"

#define MAX_CAPTURES 9

typedef struct {
    /* Each name, cut at its stars: "wp_*_posts" is {"wp_", "_posts", NULL}. */
    char **database;
    char **table;
    size_t stars; /* 0: the names are database[0] and table[0] */
    bool is_number[MAX_CAPTURES];
} TableGlob;

typedef struct {
    char *text; /* as written, with commas between the globs */
    TableGlob *globs;
    size_t count;
    size_t stars;     /* the fewest that a glob has */
    bool is_optional; /* its tables need not exist */
} TablePattern;

/* One table that a pattern matched. It borrows the names given to table_pattern_match(). */
typedef struct {
    Bytes database;
    Bytes table;
    Bytes captures[MAX_CAPTURES]; /* what each star matched, the earlier ones as little as can be */
    bool is_named;                /* in full, with no star, and not as optional */
} TableMatch;

/* One that matches no table. */
TablePattern *table_pattern_new(void);

/* `text` is one glob, or several with commas between them. */
bool table_pattern_add(TablePattern *pattern, const char *text, GError **error);
TablePattern *table_pattern_parse(const char *text, GError **error);
void table_pattern_free(TablePattern *pattern);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TablePattern, table_pattern_free)

/* Its glob, if it names just one table in full. Otherwise NULL. */
const TableGlob *table_pattern_sole_name(const TablePattern *pattern);

/* Whether star number `star`, from 0, is a {#} in every glob. */
bool table_pattern_has_number(const TablePattern *pattern, size_t star);

/* By the first glob that fits. `fold_case` is for a server whose lower_case_table_names is not 0.
 * `match` may be NULL. */
bool table_pattern_match(const TablePattern *pattern, const char *database, const char *table,
                         bool fold_case, TableMatch *match);
