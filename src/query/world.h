/* All that is true where a row of one table can matter, for one way through the ORs and UNIONs. */
#pragma once

#include "types.h"

/* Each Term that a fact names is in two classes. The first of each class is its `spelled_as`, for
 * those with the same text, and its `equal_to`. The former has the `parts` that the class gives,
 * and the `constant` that it must be. The latter `is_bound` if some Term in it has either. */
typedef struct {
    BoundQuery *query;
    const PartType *types;
    TableUse *use;      /* that is being followed */
    GPtrArray *terms;   /* those that are columns of rows that take part */
    GPtrArray *loose;   /* each FACT_EQUAL of LIKENESS_LOOSE */
    GPtrArray *filters; /* each FACT_FILTER */
} World;

bool world_equals_loosely(const World *world, const Term *a, const Term *b);

typedef void WorldVisitor(const World *world, void *data);

/* A row of the table that matters to some key does so in at least one of the worlds. */
void worlds_visit(BoundQuery *query, const PartType *types, TableUse *use, WorldVisitor *visit,
                  void *data);
