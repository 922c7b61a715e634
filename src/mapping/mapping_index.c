/* A pattern is filed under the hash of what its table's name starts with, in lower case. A name is
 * looked up under each of its prefixes. */
#include "cachetail/mapping/mapping_index.h"

struct MappingIndex {
    const GPtrArray *mappings;
    bool fold_case;
    GHashTable *places; /* a hash to a GArray of places in `mappings` */
};

/* False at the end of the text, or of its valid UTF-8. */
static bool hash_character(const char **text, guint *hash)
{
    gunichar character = g_utf8_get_char_validated(*text, -1);
    if (character == 0 || !g_unichar_validate(character))
        return false;
    *hash = *hash * 131 + g_unichar_tolower(character);
    *text = g_utf8_next_char(*text);
    return true;
}

MappingIndex *mapping_index_new(const GPtrArray *mappings, bool fold_case)
{
    MappingIndex *index = g_new(MappingIndex, 1);
    *index = (MappingIndex){mappings, fold_case,
                            g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref)};
    for (unsigned place = 0; place < mappings->len; place++) {
        const char *start = ((const Mapping *)mappings->pdata[place])->table->table[0];
        guint hash = 0;
        while (hash_character(&start, &hash))
            continue;
        GArray *places = g_hash_table_lookup(index->places, GUINT_TO_POINTER(hash));
        if (places == NULL) {
            places = g_array_new(FALSE, FALSE, sizeof place);
            g_hash_table_insert(index->places, GUINT_TO_POINTER(hash), places);
        }
        g_array_append_val(places, place);
    }
    return index;
}

void mapping_index_free(MappingIndex *index)
{
    if (index != NULL)
        g_hash_table_unref(index->places);
    g_free(index);
}

static int compare_places(const void *a, const void *b)
{
    return (int)*(const unsigned *)a - (int)*(const unsigned *)b;
}

void mapping_index_find(const MappingIndex *index, const char *database, const char *table,
                        GArray *uses)
{
    g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(unsigned));
    const char *rest = table;
    guint hash = 0;
    do {
        const GArray *places = g_hash_table_lookup(index->places, GUINT_TO_POINTER(hash));
        if (places != NULL)
            g_array_append_vals(found, places->data, places->len);
    } while (hash_character(&rest, &hash));
    g_array_sort(found, compare_places);
    const unsigned *places = (const unsigned *)found->data;
    for (unsigned i = 0; i < found->len; i++) {
        Use use = {.mapping = index->mappings->pdata[places[i]]};
        bool repeated = i > 0 && places[i] == places[i - 1]; /* two prefixes had one hash */
        if (!repeated &&
            table_pattern_match(use.mapping->table, database, table, index->fold_case, &use.match))
            g_array_append_val(uses, use);
    }
}
