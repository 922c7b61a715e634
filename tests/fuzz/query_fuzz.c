/* The input is a SELECT. It is compiled as a `query` and as a `keys_from`, and each lookup is
 * written out for several rows. */
#include "../unit/shop_catalog.h"

#include "cachetail/mapping/keys_from.h"
#include "cachetail/query/lookup.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const Column *const *integers(void)
{
    static const Column *columns[MAX_INPUTS];
    for (size_t i = 0; i < MAX_INPUTS && columns[i] == NULL; i++)
        columns[i] = column_new("", "int", NULL, NULL, false);
    return columns;
}

/* Whatever is sent to a server is still one SELECT. */
static void try_lookup(const UserStatement *lookup)
{
    Value values[2 * MAX_INPUTS];
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
        values[i] = (Value){VALUE_KNOWN, bytes_of_text("-1")};
    g_autoptr(GString) text = g_string_new(NULL);
    bool is_batch = lookup_is_batchable(lookup);
    lookup_append(text, lookup, &(LookupInputs){integers(), MAX_INPUTS, values, is_batch ? 2 : 1},
                  true);
    g_autoptr(GError) error = NULL;
    g_autoptr(UserStatement) sent = user_statement_parse(text->str, &error);
    if (is_batch && sent == NULL && strstr(error->message, "than the limit") == NULL)
        g_error("%s: %s", text->str, error->message);
}

static bool follows(const CompiledQuery *compiled, const char *table)
{
    for (unsigned i = 0; i < compiled->mappings->len; i++)
        if (g_str_equal(((const Mapping *)compiled->mappings->pdata[i])->derivation->table, table))
            return true;
    return false;
}

static void try_source(QuerySource source)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(CompiledQuery) compiled = shop_compile(source, &error);
    g_assert_true((compiled == NULL) == (error != NULL));
    if (error != NULL && g_str_has_prefix(error->message, "for ")) /* the compiler's own SQL */
        g_error("%s", error->message);
    for (unsigned i = 0; compiled != NULL && i < compiled->mappings->len; i++) {
        const UserStatement *lookup = ((const Mapping *)compiled->mappings->pdata[i])->keys_from;
        if (lookup == NULL)
            continue;
        g_assert_true(lookup_is_batchable(lookup));
        const From *from = lookup->tree->root->from;
        for (; from->kind == FROM_JOIN; from = from->left)
            g_assert_true(follows(compiled, from->right->name));
        g_assert_true(follows(compiled, from->name));
        try_lookup(lookup);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup(size > 0 ? (const char *)data : "", size);
    g_autoptr(Mapping) query = mapping_new("m", table_pattern_new(), "f", 1);
    mapping_add_key(query, "k:{a}:{b}:{c|lower}", NULL);
    if (mapping_set_query(query, text, NULL))
        try_source((QuerySource){query, .select = query->query});

    g_autoptr(Mapping) table = mapping_new("m", table_pattern_parse("shop.odd", NULL), "f", 1);
    mapping_add_key(table, "k:{a}:{id}", NULL);
    if (mapping_set_keys_from(table, text, NULL)) {
        try_lookup(table->keys_from);
        try_source(
            (QuerySource){table, table->keys_from, .types = integers(), .gives_parts = true});
    }
    return 0;
}
