/* Tells the applications that have a preset by a table and a key of theirs. */
#include "cachetail/binlog/definition.h"
#include "cachetail/config/preset.h"
#include "cachetail/config/starter.h"
#include "cachetail/mapping/mapping.h"
#include "preset_file.h"
#include "settings.h"

#define MOST_PREFIXES 16   /* that are tried for a sign */
#define LONGEST_PREFIX 128 /* in bytes */
#define MOST_TABLES 200    /* of a database, that are tried for a sign that names its table */

typedef struct {
    const GPtrArray *tables;
    const GPtrArray *sample;
    KeyProbe *exists;
    void *data;
    GHashTable *prefixes; /* what list_prefixes() gave for each start */
    GPtrArray *claims;
} PresetSearch;

/* Tables that may be an application's. */
typedef struct {
    const char *name;
    const SettingNode *preset;
    const TableName *table;
    GHashTable *values;
} Installation;

typedef struct {
    RecognisedPreset found;
    const char *preset;
    char *key;
    size_t prefix_length;
} PresetClaim;

static void claim_free(void *data)
{
    PresetClaim *claim = data;
    g_free(claim->found.entry);
    g_free(claim->found.evidence);
    g_ptr_array_unref(claim->found.mappings);
    g_free(claim->key);
    g_free(claim);
}

/* ---- Prefixes ---- */

static int commonest_first(const void *a, const void *b, void *counts)
{
    const char *first = *(char *const *)a, *second = *(char *const *)b;
    int order = GPOINTER_TO_INT(g_hash_table_lookup(counts, second)) -
                GPOINTER_TO_INT(g_hash_table_lookup(counts, first));
    return order != 0 ? order : strcmp(first, second);
}

static int shortest_first(const void *a, const void *b)
{
    return (int)strlen(*(char *const *)a) - (int)strlen(*(char *const *)b);
}

/* The texts that most often come before `start` in a key. */
static GPtrArray *list_prefixes(const GPtrArray *sample, const char *start)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(g_str_hash, g_str_equal);
    GPtrArray *prefixes = g_ptr_array_new_with_free_func(g_free);
    for (unsigned i = 0; i < sample->len; i++) {
        Bytes key = bytes_of_block(sample->pdata[i]);
        g_autofree char *head =
            g_strndup(key.len > 0 ? (const char *)key.data : "", MIN(key.len, LONGEST_PREFIX));
        for (const char *at = head; (at = strstr(at, start)); at++) {
            g_autofree char *prefix = g_strndup(head, at - head);
            void *kept = NULL, *count = NULL;
            if (!g_hash_table_lookup_extended(counts, prefix, &kept, &count))
                g_ptr_array_add(prefixes, kept = g_steal_pointer(&prefix));
            g_hash_table_insert(counts, kept, GINT_TO_POINTER(GPOINTER_TO_INT(count) + 1));
        }
    }
    g_ptr_array_sort_with_data(prefixes, commonest_first, counts);
    g_ptr_array_set_size(prefixes, (int)MIN(prefixes->len, MOST_PREFIXES));
    g_ptr_array_sort(prefixes, shortest_first);
    return prefixes;
}

/* ---- Entries ---- */

static char *write_entry(const Installation *installation, const SettingNode *sign, unsigned twins)
{
    GString *entry = g_string_new(NULL);
    g_string_printf(entry, "{ preset = \"%s\";", installation->name);
    if (twins > 0)
        g_string_append_printf(entry, " name = \"%s-%u\";", installation->name, twins + 1);
    const SettingNode *settings = node_member(installation->preset, "settings");
    for (int i = 0; i < config_setting_length(settings); i++) {
        const SettingNode *setting = config_setting_get_elem(settings, i);
        const SettingNode *implied = node_member(sign, node_name(setting));
        const SettingNode *fallback = node_member(setting, "default");
        const char *value = g_hash_table_lookup(installation->values, node_name(setting));
        g_autofree char *usual = fallback ? node_text(fallback) : NULL;
        g_autofree char *text = implied ? node_text(implied) : config_quote(bytes_of_text(value));
        if (implied || g_strcmp0(value, usual) != 0)
            g_string_append_printf(entry, " %s = %s;", node_name(setting), text);
    }
    return g_string_free(g_string_append(entry, " }"), FALSE);
}

/* False if the entry is not valid, as with a prefix that is not text. */
static bool add_claim(PresetSearch *search, const Installation *installation,
                      const SettingNode *sign, const char *key)
{
    unsigned twins = 0;
    for (unsigned i = 0; i < search->claims->len; i++)
        twins += g_str_equal(((PresetClaim *)search->claims->pdata[i])->preset, installation->name);
    g_autofree char *entry = write_entry(installation, sign, twins);
    GPtrArray *mappings = mappings_parse(entry);
    if (!mappings)
        return false;
    g_autofree char *evidence = g_strdup_printf("%s.%s is a table of %s, and Redis has its key %s",
                                                installation->table->database,
                                                installation->table->name, installation->name, key);
    PresetClaim claim = {
        {g_steal_pointer(&entry), bytes_printable(bytes_of_text(evidence)), true, mappings},
        g_intern_string(installation->name),
        g_strdup(key),
        strlen(g_hash_table_lookup(installation->values, "key_prefix"))};
    g_ptr_array_add(search->claims, g_memdup2(&claim, sizeof claim));
    return true;
}

/* ---- Signs ---- */

static char *spell_sign(const Installation *installation, const SettingNode *sign)
{
    g_autofree char *text =
        preset_fill(preset_text(sign, "key"), "key", NULL, installation->values);
    g_autoptr(Mapping) mapping = mapping_new("", table_pattern_parse("*.*", NULL), "", 0);
    TableMatch table = {bytes_of_text(installation->table->database),
                        .table = bytes_of_text(installation->table->name)};
    g_autoptr(GString) key = g_string_new(NULL);
    bool is_spelled = mapping_add_key(mapping, text, NULL) &&
                      mapping_render(mapping, 0, &table, NULL, key, &(size_t){0}) == RENDERED_KEY;
    return is_spelled ? g_strdup(key->str) : NULL;
}

static bool try_sign(PresetSearch *search, const Installation *installation,
                     const SettingNode *sign)
{
    g_autofree char *start =
        preset_fill(preset_text(sign, "start"), "", NULL, installation->values);
    GPtrArray *prefixes = g_hash_table_lookup(search->prefixes, start);
    if (!prefixes)
        g_hash_table_insert(search->prefixes, g_strdup(start),
                            prefixes = list_prefixes(search->sample, start));
    g_autofree char *rest = prefixes->len > 0 ? spell_sign(installation, sign) : NULL;
    for (unsigned i = 0; rest && i < prefixes->len; i++) {
        g_autofree char *key = g_strconcat(prefixes->pdata[i], rest, NULL);
        g_hash_table_insert(installation->values, "key_prefix", g_strdup(prefixes->pdata[i]));
        if (search->exists(bytes_of_text(key), search->data) &&
            add_claim(search, installation, sign, key))
            return true;
    }
    return false;
}

static void try_signs(PresetSearch *search, const Installation *installation)
{
    const SettingNode *signs = node_member(node_member(installation->preset, "signs"), "keys");
    for (unsigned i = 0; i < node_count(signs); i++)
        if (try_sign(search, installation, node_item(signs, i)))
            return;
}

static bool is_covered(const PresetSearch *search, const char *preset, const TableName *table)
{
    for (unsigned i = 0; i < search->claims->len; i++) {
        const PresetClaim *claim = search->claims->pdata[i];
        for (unsigned j = 0; g_str_equal(claim->preset, preset) && j < claim->found.mappings->len;
             j++)
            if (table_pattern_match(((Mapping *)claim->found.mappings->pdata[j])->table,
                                    table->database, table->name, false, NULL))
                return true;
    }
    return false;
}

static int shortest_name_first(const void *a, const void *b)
{
    return (int)strlen((*(TableName *const *)a)->name) -
           (int)strlen((*(TableName *const *)b)->name);
}

static void search_for(PresetSearch *search, const char *name)
{
    g_auto(config_t) file;
    config_init(&file);
    const SettingNode *preset = preset_open(name, &file);
    const char *suffix = preset_text(node_member(preset, "signs"), "table");
    /* With no table of its own, any of a database's may have the sign. */
    g_autoptr(GHashTable) tries = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < search->tables->len; i++) {
        const TableName *table = search->tables->pdata[i];
        int tried = GPOINTER_TO_INT(g_hash_table_lookup(tries, table->database));
        if ((suffix ? !g_str_has_suffix(table->name, suffix) : tried == MOST_TABLES) ||
            is_covered(search, name, table))
            continue;
        g_hash_table_insert(tries, table->database, GINT_TO_POINTER(tried + 1));
        g_autoptr(GHashTable) values = preset_values(preset, NULL);
        g_hash_table_insert(values, "database", g_strdup(table->database));
        if (suffix)
            g_hash_table_insert(values, "table_prefix",
                                g_strndup(table->name, strlen(table->name) - strlen(suffix)));
        try_signs(search, &(Installation){name, preset, table, values});
    }
}

GPtrArray *presets_recognise(const GPtrArray *tables, const GPtrArray *sample, KeyProbe *exists,
                             void *data)
{
    g_autoptr(GHashTable) prefixes =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    /* So a network comes before the tables of its further sites. */
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    g_ptr_array_extend(sorted, (GPtrArray *)tables, NULL, NULL);
    g_ptr_array_sort(sorted, shortest_name_first);
    GPtrArray *claims = g_ptr_array_new_with_free_func(claim_free);
    PresetSearch search = {sorted, sample, exists, data, prefixes, claims};
    g_auto(GStrv) names = preset_names();
    for (char **name = names; *name; name++)
        search_for(&search, *name);
    for (unsigned i = 0; i < claims->len; i++) {
        PresetClaim *claim = claims->pdata[i];
        for (unsigned j = 0; j < claims->len; j++) {
            const PresetClaim *other = claims->pdata[j];
            claim->found.is_sure &= j == i || !g_str_equal(other->key, claim->key) ||
                                    other->prefix_length > claim->prefix_length;
        }
    }
    return claims;
}
