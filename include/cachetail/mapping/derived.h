/* A mapping that was compiled from another's SQL, for one table that the SQL reads. It has the
 * other's name and templates, and a `watch`, `when` and `keys_from` of its own.
 *
 * Its first inputs stand for the other's, in order. Each is named after the column that gives it.
 * One that the row does not give is named "key.PART", and has its type in `result`. */
#pragma once

#include "cachetail/binlog/definition.h"
#include "cachetail/mapping/mapping.h"

typedef enum {
    PART_UNKNOWN,
    PART_FROM_ROW,
    PART_FROM_LOOKUP,
} PartSource;

/* How a value may compare with a constant, as a set. */
typedef enum {
    ORDER_LESS = 1,
    ORDER_EQUAL = 2,
    ORDER_GREATER = 4,
    ORDER_ANY = 7,  /* IS NOT NULL */
    ORDER_NULL = 8, /* IS NULL; it goes with no other */
} Orders;

/* "<=", "IS NULL" */
const char *orders_text(Orders orders);

/* A condition on the row that `when` cannot state, such as `stock > 0`. */
typedef struct {
    size_t input;
    Orders orders;
    char *constant; /* NULL for the two that need none */
} RowFilter;

/* A comparison, such as `stock > 0`, of a column that the SQL reads in no other way. An UPDATE of
 * that column counts only if it may change the answer of one of its tests. */
typedef struct {
    char *column;
    Orders orders; /* these two are as in a RowFilter */
    char *constant;
} ColumnTest;

typedef enum {
    ANSWER_UNKNOWN,
    ANSWER_NULL,
    ANSWER_FALSE,
    ANSWER_TRUE,
} TestAnswer;

/* `column` may be NULL. */
TestAnswer column_test_answer(const ColumnTest *test, Value value, const Column *column);

struct Derivation {
    const Mapping *declared;
    char *database;
    char *table;
    char *alias;       /* what the SQL calls it */
    GPtrArray *result; /* of TableColumn */
    GArray *filters;   /* of RowFilter; mapping_selects() asks for all of them */
    GArray *tests;     /* of ColumnTest */
    /* It is there for when a row leaves the path of another's lookup. So an INSERT does not count,
     * nor what an UPDATE makes of the row. */
    bool takes_old_rows_only;
    /* For each input of `declared`. `why` is static, and says why it is unknown. */
    PartSource sources[MAX_INPUTS];
    const char *why[MAX_INPUTS];
};

/* With no input yet. `declared` must outlive it. */
Mapping *mapping_derive(const Mapping *declared, const char *database, const char *table,
                        const char *alias);

/* The mapping that it was derived from, or itself. */
static inline const Mapping *mapping_declared(const Mapping *mapping)
{
    return mapping->derivation != NULL ? mapping->derivation->declared : mapping;
}

/* A mapping with no room for another input goes without, which is only wider. */
void mapping_add_filter(Mapping *derived, const char *column, Orders orders, const char *constant);

void mapping_add_test(Mapping *derived, const char *column, Orders orders, const char *constant);

/* False only if the row certainly fails one. The arguments are those of mapping_selects(). */
bool derivation_passes(const Derivation *derivation, const Value *values,
                       const Column *const *columns);

void derivation_free(Derivation *derivation);
