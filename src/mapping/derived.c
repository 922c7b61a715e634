#include "cachetail/mapping/derived.h"

Mapping *mapping_derive(const Mapping *declared, const char *database, const char *table,
                        const char *alias)
{
    Mapping *mapping = g_atomic_rc_box_dup(sizeof *declared, (Mapping *)declared);
    memset(mapping->inputs, 0, sizeof mapping->inputs);
    mapping->input_count = 0;
    mapping->keys_from = mapping->query = NULL;
    mapping->keys_from_pattern = NULL;
    mapping->watch = NULL;
    mapping->when = NULL;
    mapping->content = NULL;
    mapping->feeds = g_ptr_array_new();
    mapping->derivation = g_new(Derivation, 1);
    *mapping->derivation = (Derivation){declared, g_strdup(database), g_strdup(table),
                                        g_strdup(alias), .result = columns_new()};
    return mapping;
}

void derivation_free(Derivation *derivation)
{
    g_free(derivation->database);
    g_free(derivation->table);
    g_free(derivation->alias);
    g_ptr_array_unref(derivation->result);
    g_free(derivation);
}
