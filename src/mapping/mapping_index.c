/* A pattern is filed under what its table's name starts with, in lower case. */
#include "cachetail/mapping/mapping_index.h"

#include "cachetail/base/prefix_index.h"
#include "segment.h"

struct MappingIndex {
    const GPtrArray *mappings;
    bool fold_case;
    PrefixIndex *places; /* in `mappings` */
};

/* It lasts as the result of filters_apply() does. */
static Bytes in_lower_case(const char *name)
{
    Bytes text = bytes_of_text(name);
    filters_apply(&(Filter){.kind = FILTER_LOWER}, 1, &text);
    return text;
}

MappingIndex *mapping_index_new(const GPtrArray *mappings, bool fold_case)
{
    MappingIndex *index = g_new(MappingIndex, 1);
    *index = (MappingIndex){mappings, fold_case, prefix_index_new()};
    for (unsigned place = 0; place < mappings->len; place++) {
        const Mapping *mapping = mappings->pdata[place];
        for (size_t i = 0; i < mapping->table->count; i++) {
            Bytes start = in_lower_case(mapping->table->globs[i].table[0]);
            prefix_index_add(index->places, bytes_of_text(g_intern_string((char *)start.data)),
                             GUINT_TO_POINTER(place));
        }
    }
    return index;
}

void mapping_index_free(MappingIndex *index)
{
    if (index == NULL)
        return;
    prefix_index_free(index->places);
    g_free(index);
}

static int compare_places(const void *a, const void *b)
{
    return GPOINTER_TO_INT(a) - GPOINTER_TO_INT(b);
}

void mapping_index_find(const MappingIndex *index, const char *database, const char *table,
                        GArray *uses)
{
    g_autoptr(GSList) places = NULL;
    PrefixSearch search = {.index = index->places, .key = in_lower_case(table)};
    while (prefix_index_next(&search))
        places = g_slist_insert_sorted(places, search.value, compare_places);
    for (const GSList *place = places; place != NULL; place = place->next) {
        if (place->next != NULL && place->next->data == place->data)
            continue;
        Use use = {.mapping = index->mappings->pdata[GPOINTER_TO_UINT(place->data)]};
        if (table_pattern_match(use.mapping->table, database, table, index->fold_case, &use.match))
            g_array_append_val(uses, use);
    }
}
