/* A SELECT with its names resolved, as what must be true of a row for it to count.
 *
 * Facts form a graph of implications. No fact is true only because an outer join has put NULLs in
 * place of a row. So one that holds without that row also holds with it. */
#pragma once

#include "cachetail/query/compile.h"

typedef struct Fact Fact;
typedef struct Term Term;

/* The result of one SELECT, or of a UNION of them. */
typedef struct Rows {
    struct Rows *parent; /* that it is a subquery or a branch of, or NULL */
    struct Rows *first;  /* of its branches, or NULL */
    GPtrArray *outputs;  /* of Term */
    Fact *body;          /* holds for each row that it gives */
    /* These two hold wherever a row from within it can matter: what is true in its parent there,
     * and the links by which that restricts its own tables. */
    Fact *home;
    Fact *passes;
    bool encloses; /* the table that is being followed */
} Rows;

/* One place where a table is read. */
typedef struct {
    unsigned number;
    const char *database, *name, *alias;
    GPtrArray *terms; /* one for each column */
    Rows *rows;
    Fact *real;         /* holds where a row of it takes part */
    bool is_searched;   /* by MATCH, which weighs each row against all others */
    GPtrArray *outputs; /* of Term: each whose subquery it is in */
} TableUse;

/* A column of a table or of a Rows. */
struct Term {
    const char *name;
    const Column *type; /* NULL if it is not known how it compares */
    Fact *present;      /* holds where it is not NULL; its `left` is this */
    TableUse *use;      /* these two are NULL for an output */
    const TableColumn *column;
    Term *source;     /* for an output: the column that it merely repeats, or NULL */
    GPtrArray *reads; /* for an output: the Terms that it is computed from */
    bool is_read;
    bool is_only_tested; /* nothing reads it but some of the query's `tests` */
    bool is_solid;       /* no outer join or ROLLUP makes it NULL */
    bool is_never_null;
    bool is_always_null;

    /* See world.h. */
    unsigned seen_in;
    Term *spelled_as, *equal_to;
    uint64_t parts;
    const Fact *constant;
    bool is_bound;
    bool is_linked;
};

typedef enum {
    FACT_ALL,
    FACT_ANY,      /* one of `choices` */
    FACT_EQUAL,    /* left = right */
    FACT_LINK,     /* `left`, an output, is `right`; even if that is NULL */
    FACT_PART,     /* left = {part} */
    FACT_CONSTANT, /* `left` is among `choices`, which are Expressions */
    FACT_FILTER,   /* `left` compares by `orders` with `constant` */
} FactKind;

struct Fact {
    FactKind kind;
    GPtrArray *implied; /* of Fact */
    /* NULL, or it is about some row of these, which need not be the row that is being followed. So
     * it is no use within them. */
    const Rows *outside_of;
    Term *left, *right;
    GPtrArray *choices;
    size_t part;
    Orders orders;
    const Expression *constant; /* or NULL */
    bool is_label;              /* it is the name of an output that says so */
    unsigned weight;            /* of a FACT_ANY: how much its choices may tell */
    bool holds;
};

/* How the SELECT uses a placeholder. */
typedef struct {
    GPtrArray *types; /* of the columns that it is compared with by = */
    GPtrArray *terms; /* those columns; or, if it `is_label`, that output */
    bool is_count;    /* in a LIMIT */
    bool is_text;
    bool is_label; /* an output has its name */
} PartUse;

typedef struct {
    const QuerySource *source;
    GPtrArray *uses;  /* of TableUse */
    GPtrArray *tests; /* the FACT_FILTERs whose answers are all that their condition reads */
    PartUse parts[MAX_INPUTS];
    GString *views; /* their definitions */
    const char *function;
    bool has_state;
    Column *integer;

    size_t steps;
    unsigned worlds; /* how many there have been */
    GPtrArray *blocks, *arrays, *trees;
} BoundQuery;

/* ---- facts.c ---- */

BoundQuery *bound_query_new(const QuerySource *source);
void bound_query_free(BoundQuery *query);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BoundQuery, bound_query_free)

/* Counts work. False once that is past the limit, which is far above what real queries take. */
bool query_spend(BoundQuery *query, size_t steps);

/* All that these give lasts as long as the query. */
#define QUERY_NEW(query, type) ((type *)query_keep(query, g_new0(type, 1)))
void *query_keep(BoundQuery *query, void *block);
GPtrArray *query_new_array(BoundQuery *query);
Term *term_new(BoundQuery *query, const char *name, const Column *type);

/* A FACT_ALL that implies `within`, unless that is NULL. */
Fact *fact_new(BoundQuery *query, Fact *within);

/* A new fact that `owner` implies. */
Fact *fact_add(BoundQuery *query, Fact *owner, FactKind kind, Term *left, Term *right);

static inline void fact_imply(Fact *fact, Fact *implied)
{
    g_ptr_array_add(fact->implied, implied);
}

/* ---- bind_select.c ---- */

bool query_bind(BoundQuery *query, const QueryCatalog *catalog, GError **error);
