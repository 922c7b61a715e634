/* What `=` says about the texts of two values, by their columns' types. */
#pragma once

#include "facts.h"

typedef enum {
    LIKENESS_NONE,
    LIKENESS_LOOSE,   /* a lookup for one finds the other, but = is not transitive */
    LIKENESS_EQUAL,   /* it is */
    LIKENESS_SPELLED, /* and equal values have the same text */
} Likeness;

/* In all of these a type may be NULL, for unknown. */
Likeness types_compare(const Column *a, const Column *b);

/* Whether a UNION of the two leaves their values as they are, and compares as both do. */
bool types_unite(const Column *a, const Column *b);

/* The same, for MIN() and MAX(). */
bool type_keeps_extremes(const Column *type);

/* Whether `column = constant` is true of the same rows in every session. */
bool type_takes_constant(const Column *type, const Expression *constant);

/* The same for <, <> and the like, even beside other values in a BETWEEN or a NOT IN. */
bool type_orders_constant(const Column *type, const Expression *constant);

/* A part of the key. */
typedef struct {
    Column *type;
    const char *why_vague; /* NULL, or why no column tells how a key spells it */
} PartType;

/* For each input of the mapping. Free each type. */
void part_types_find(const BoundQuery *query, PartType *types);

/* Fails if a part may be vague only since a column's type is not known. Its shape would then take
 * in keys that are not the mapping's. */
bool part_types_check(const BoundQuery *query, const PartType *types, GError **error);

/* See CompiledQuery.origins. */
GArray *parts_find_origins(const BoundQuery *query);

/* Whether the column of a FACT_PART spells the part as its keys do. */
bool part_is_given(const BoundQuery *query, const PartType *types, const Fact *fact);
