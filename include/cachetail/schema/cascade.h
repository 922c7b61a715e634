/* What a change to one row does to other rows through foreign keys, which most servers leave out of
 * the binlog. The root is the table of the row that is logged. */
#pragma once

#include "cachetail/schema/schema.h"

typedef enum {
    BECOMES_ROOT, /* the new value of the root's column */
    BECOMES_NULL,
    BECOMES_UNKNOWN,
} Becomes;

/* A foreign key's column in the rows that are reached. Their other columns are unknown. */
typedef struct {
    const char *column;
    const char *root; /* the root's column whose old value it certainly had, or NULL */
    Becomes becomes;
} CascadeLink;

typedef struct {
    RowsAction cause;      /* an UPDATE or a DELETE of the root */
    char *const *triggers; /* for an UPDATE: only one that changes one of these root columns */
    Table *table;
    bool deleted; /* the rows reached are deleted; otherwise their links change */
    size_t link_count;
    CascadeLink links[];
} Cascade;

/* To any depth. The array owns its Cascades, which borrow from the schema. */
GPtrArray *cascades_from(Schema *schema, const Table *root);

/* NULL if the column is not one of the links. */
const CascadeLink *cascade_find_link(const Cascade *cascade, const char *column);

/* Whether it can make a key of the mapping stale. */
bool cascade_matters(const Cascade *cascade, const Mapping *mapping);
