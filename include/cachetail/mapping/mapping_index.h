/* Finds the mappings that name a table, without trying each of them. */
#pragma once

#include "cachetail/mapping/mapping.h"

/* A mapping that a table feeds. */
typedef struct {
    const Mapping *mapping;
    TableMatch match;
} Use;

typedef struct MappingIndex MappingIndex;

/* Borrows the array of Mappings. `fold_case` is as for table_pattern_match(). */
MappingIndex *mapping_index_new(const GPtrArray *mappings, bool fold_case);
void mapping_index_free(MappingIndex *index);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MappingIndex, mapping_index_free)

/* Appends a Use, which borrows the names, for each mapping that matches, in the array's order. */
void mapping_index_find(const MappingIndex *index, const char *database, const char *table,
                        GArray *uses);
