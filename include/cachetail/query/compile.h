/* From a SELECT to ordinary mappings, one or more for each use of a table. Whenever a change alters
 * what the SELECT gives for some key, one of them finds that key, or sweeps it. It does no I/O.
 * docs/internals/queries.md has the argument. */
#pragma once

#include "cachetail/mapping/derived.h"

/* With those of its views, and with each use of a name from WITH counted anew. */
#define MAX_QUERY_TABLES 128

/* It need only last until query_compile() returns. */
typedef struct {
    const char *database, *name; /* as the catalog spells them */
    const GPtrArray *columns;    /* of TableColumn */
    const char *view;            /* NULL, or a SELECT that gives the same as this view */
} QueryTable;

typedef struct {
    bool folds_names;
    bool (*find)(void *data, const char *database, const char *name, QueryTable *table,
                 GError **error);
    void *data;
    bool *lacks_column; /* unless NULL, is set if a name in the SQL stands for no column */
} QueryCatalog;

/* For `find`: says why a table cannot be followed, and is false. */
bool query_fail_access(const char *database, const char *table, TableAccess access, GError **error);

typedef struct {
    const Mapping *mapping;
    const UserStatement *select;
    const char *database; /* of its bare table names, or NULL */
    /* Of the mapping's inputs, if it has a table. NULL to tell them from the SELECT. */
    const Column *const *types;
    bool gives_parts; /* it is a `keys_from`, whose columns are parts of the key */
} QuerySource;

/* A column whose type gives a part of the key its shape. The names are interned. */
typedef struct {
    size_t input;
    const char *database, *table, *column;
} PartOrigin;

typedef struct {
    GPtrArray *mappings; /* derived ones */
    GPtrArray *types;    /* a TableColumn for each part of the key */
    GArray *origins; /* of PartOrigin, but not for the parts that the mapping's own table shapes */
    /* The views, columns and collations that it reads. With another text, the same rows may give
     * another result. */
    char *reads;
    /* NULL, or a stored function that it calls. That is an error unless the mapping has a table. */
    char *function;
} CompiledQuery;

/* An error gives the place and the cause. */
CompiledQuery *query_compile(const QuerySource *source, const QueryCatalog *catalog,
                             GError **error);
void compiled_query_free(CompiledQuery *compiled);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CompiledQuery, compiled_query_free)

/* The type that a part has in a mapping with no table, if it is compared with a column of this
 * type. It may be wider. Free it. */
Column *query_part_type(const Mapping *mapping, const Column *compared);
