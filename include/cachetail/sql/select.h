/* A SELECT as a tree. It keeps what decides which rows and columns are read, and no more: most
 * operators are only a list of operands. */
#pragma once

#include "cachetail/sql/lexer.h"

#define MAX_SELECT_BYTES 65536
#define MAX_SELECT_NESTING 200

typedef struct Select Select;

typedef enum {
    EXPRESSION_COLUMN,
    EXPRESSION_STAR,        /* in a select list */
    EXPRESSION_PLACEHOLDER, /* {name} */
    EXPRESSION_INTEGER,     /* these two are literals that every session reads alike */
    EXPRESSION_STRING,
    EXPRESSION_NULL,
    EXPRESSION_AND,
    EXPRESSION_OR,
    EXPRESSION_NOT, /* of NOT IN, NOT LIKE and the like; one in front depends on sql_mode */
    EXPRESSION_EQUAL,
    EXPRESSION_SAME,       /* <=> */
    EXPRESSION_COMPARISON, /* any other, BETWEEN too */
    EXPRESSION_IS_NULL,
    EXPRESSION_NOT_NULL,
    EXPRESSION_PATTERN, /* LIKE or REGEXP */
    EXPRESSION_IN,      /* the first operand is among the others, or among the rows of `select` */
    EXPRESSION_EXISTS,
    EXPRESSION_SUBQUERY,
    EXPRESSION_ROW,
    EXPRESSION_ARITHMETIC,
    EXPRESSION_CALL,
    EXPRESSION_OTHER,
} ExpressionKind;

typedef struct {
    const char *name; /* in a WINDOW clause; otherwise NULL */
    const char *base; /* the one that it builds on, or NULL */
    GPtrArray *partition;
    GPtrArray *rest; /* the Expressions of its order and frame */
} Window;

typedef struct {
    ExpressionKind kind;
    size_t first, end; /* its tokens, without brackets round the whole */
    /* Of a column, placeholder, function or comparison; or a literal's value. `table` and
     * `database` qualify it, or are NULL. */
    const char *name, *table, *database;
    const char *alias; /* in a select list, or NULL */
    GPtrArray *operands;
    Select *select;
    Window *window; /* of a call, or NULL */
    unsigned height;
} Expression;

typedef enum {
    FROM_TABLE, /* or a view, or a name that WITH defines */
    FROM_SELECT,
    FROM_FUNCTION, /* JSON_TABLE */
    FROM_JOIN,
    FROM_LEFT_JOIN,
    FROM_RIGHT_JOIN,
} FromKind;

typedef struct From {
    FromKind kind;
    size_t first;
    const char *database, *name; /* of a table; `database` may be NULL */
    const char *alias;           /* or NULL */
    bool names_partitions;
    Select *select;
    bool is_lateral;
    struct From *left, *right;
    bool is_natural;
    Expression *expression; /* a join's ON, or a function's argument; or NULL */
    GPtrArray *columns;     /* names: a join's USING, or those given to the result; or NULL */
} From;

/* Either one SELECT, or `branches`. No array is NULL. */
struct Select {
    size_t first;
    GPtrArray *with; /* of From, each a FROM_SELECT */
    bool is_recursive;
    GPtrArray *branches; /* of Select: those of a UNION, EXCEPT or INTERSECT, or one in brackets */
    bool compares_rows;  /* DISTINCT, or any of those but UNION ALL */
    GPtrArray *items;    /* of Expression, as the other arrays are unless they say */
    size_t items_end;    /* the token after them */
    From *from;          /* or NULL, as the two conditions may be */
    Expression *where;
    GPtrArray *group;
    bool has_rollup;
    Expression *having;
    GPtrArray *windows; /* of Window: those of its WINDOW clause */
    GPtrArray *order;
    GPtrArray *limit; /* its count and offset */
};

typedef struct {
    const char *text;
    const Token *tokens;
    Select *root;
    GPtrArray *expressions; /* all of them, each after its operands */
    bool has_parameters;    /* ?, %s, :name */
    bool has_bare_tables;   /* named without a database */
    bool has_state;         /* := or ROWNUM: a row's values may depend on any row before it */

    /* Private. */
    GPtrArray *blocks;
    GPtrArray *arrays;
} SelectTree;

/* Borrows the tokens, which end with TOKEN_END, and the text that they point into. */
SelectTree *select_parse(const char *text, const Token *tokens, GError **error);

/* For a server's own text, as a view has. It copies that. */
SelectTree *select_parse_text(const char *text, GError **error);

void select_tree_free(SelectTree *tree);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SelectTree, select_tree_free)

/* `on its line 2, at "FROM shop.users"`. The caller frees it. */
char *select_describe_place(const SelectTree *tree, size_t token);

static inline Expression *expression_at(const GPtrArray *expressions, size_t index)
{
    return expressions->pdata[index];
}

/* Whether it calls one of some built-in functions, in upper case with spaces between. */
bool expression_calls(const Expression *expression, const char *names);

/* Whether it makes one value of a group's rows. A call with OVER does not. */
bool expression_is_aggregate(const Expression *expression);

/* False for a call that may be of a stored function, which can read any table. */
bool expression_is_built_in(const Expression *call);
