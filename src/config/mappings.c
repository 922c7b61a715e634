/* The `mappings` list. */
#include "cachetail/mapping/mapping.h"
#include "settings.h"

#define MAX_KEYS 100
#define MAX_SPARE_BYTES 65536 /* in all: each sweep carries them in its journal record */

typedef bool SetText(Mapping *mapping, const char *text, GError **error);

const Setting *mapping_setting(const char *name)
{
    const Setting *setting = mapping_settings;
    while (!g_str_equal(setting->name, name))
        setting++;
    return setting;
}

static void set_text(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                     const char *text, SetText *set, Mapping *mapping)
{
    g_autoptr(GError) error = NULL;
    if (text && !set(mapping, text, &error))
        reader_refuse(reader, setting, node, "%s", error->message);
}

static void read_templates(ConfigReader *reader, const MappingDraft *draft, Mapping *mapping)
{
    const Setting *key = mapping_setting("key");
    if (draft->key && node_count(draft->key) > MAX_KEYS) {
        reader_refuse(reader, key, draft->key, "there are more than the limit of %d", MAX_KEYS);
        return;
    }
    for (unsigned i = 0; draft->key && i < node_count(draft->key); i++) {
        const SettingNode *item = node_item(draft->key, i);
        set_text(reader, key, item, value_text(reader, key, item), mapping_add_key, mapping);
    }
    const Setting *field = mapping_setting("field");
    if (draft->field)
        set_text(reader, field, draft->field, value_text(reader, field, draft->field),
                 mapping_set_field, mapping);
}

static void read_keys_from(ConfigReader *reader, const SettingNode *node, Mapping *mapping)
{
    const Setting *setting = mapping_setting("keys_from");
    /* Unlike other texts, it may have several lines. */
    const char *text = config_setting_get_string(node);
    if (!text)
        reader_expected(reader, setting, node, "text in double quotes");
    set_text(reader, setting, node, text, mapping_set_keys_from, mapping);
}

static char *condition_text(ConfigReader *reader, const Setting *setting, const SettingNode *node)
{
    switch (config_setting_type(node)) {
    case CONFIG_TYPE_INT64:
        return g_strdup_printf("%lld", config_setting_get_int64(node));
    case CONFIG_TYPE_BOOL:
        return g_strdup(config_setting_get_bool(node) ? "1" : "0");
    case CONFIG_TYPE_STRING:
        return g_strdup(*config_setting_get_string(node) ? value_text(reader, setting, node) : "");
    default:
        reader_expected(reader, setting, node, "text in double quotes, or a whole number");
        return NULL;
    }
}

static void read_when(ConfigReader *reader, const SettingNode *when, Mapping *mapping)
{
    const Setting *setting = mapping_setting("when");
    if (!config_setting_is_group(when)) {
        reader_expected(reader, setting, when, "a group in { }");
        return;
    }
    for (int i = 0; i < config_setting_length(when); i++) {
        const SettingNode *column = config_setting_get_elem(when, i);
        if (!value_check_count(reader, setting, column))
            continue;
        for (unsigned j = 0; j < node_count(column); j++) {
            const SettingNode *item = node_item(column, j);
            g_autofree char *text = condition_text(reader, setting, item);
            bool is_number = config_setting_type(item) != CONFIG_TYPE_STRING;
            g_autoptr(GError) error = NULL;
            if (text && !mapping_add_when(mapping, node_name(column), text, is_number, &error)) {
                reader_refuse(reader, setting, when, "%s", error->message);
                return;
            }
        }
    }
}

static void check_spare(ConfigReader *reader, const SettingNode *group, char **spare)
{
    size_t total = 0;
    for (; spare && *spare; spare++) {
        total += strlen(*spare);
        const char *cause = NULL;
        if ((*spare)[strspn(*spare, "*")] == '\0')
            cause = "it spares every key; narrow it, or remove the mapping";
        else if (strstr(*spare, "{*}"))
            cause = "this is a Redis glob; write * for any text, or [{]*} for a hash tag";
        if (cause)
            reader_problem(reader, node_member(group, "spare"), "spare \"%s\": %s", *spare, cause);
    }
    if (total > MAX_SPARE_BYTES)
        reader_problem(reader, node_member(group, "spare"),
                       "spare: the globs are longer in all than the limit of %d bytes",
                       MAX_SPARE_BYTES);
}

/* After a problem it gives a pattern that suits any template, so that those are checked too. */
static TablePattern *read_table(ConfigReader *reader, const SettingNode *node)
{
    const Setting *setting = mapping_setting("table");
    const char *text = node ? value_text(reader, setting, node) : NULL;
    g_autoptr(GError) error = NULL;
    TablePattern *table = text ? table_pattern_parse(text, &error) : NULL;
    if (error)
        reader_refuse(reader, setting, node, "%s", error->message);
    return table ? table : table_pattern_parse("*.********", NULL);
}

static Mapping *read_mapping(ConfigReader *reader, const SettingNode *group)
{
    MappingDraft draft = {0};
    reader_read_group(reader, mapping_settings, group, &draft);
    Mapping *mapping = mapping_new(draft.name, read_table(reader, draft.table), reader->path,
                                   config_setting_source_line(group));
    g_free(draft.name);
    mapping->watch = draft.watch;
    mapping->spare = draft.spare;
    read_templates(reader, &draft, mapping);
    if (draft.when)
        read_when(reader, draft.when, mapping);
    if (draft.keys_from)
        read_keys_from(reader, draft.keys_from, mapping);
    check_spare(reader, group, mapping->spare);
    read_content(reader, group, &draft, mapping);
    return mapping;
}

static char *context_of(const SettingNode *group, unsigned index)
{
    const SettingNode *node = node_member(group, "name");
    const char *name = node ? config_setting_get_string(node) : NULL;
    return name ? g_strdup_printf("mapping \"%.128s\": ", name)
                : g_strdup_printf("mapping %u: ", index + 1);
}

static void link_mappings(ConfigReader *reader, const SettingNode *list, GPtrArray *mappings)
{
    content_link(mappings);
    for (unsigned i = 0, read = 0; i < node_count(list); i++) {
        const SettingNode *group = node_item(list, i);
        if (!config_setting_is_group(group))
            continue;
        g_autofree char *context = context_of(group, i);
        reader->context = context;
        check_action(reader, group, mappings->pdata[read++]);
        reader->context = "";
    }
}

void read_mappings(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                   void *target)
{
    GPtrArray *mappings = g_ptr_array_new_with_free_func((GDestroyNotify)mapping_free);
    *(GPtrArray **)target = mappings;
    if (!value_check_count(reader, setting, node))
        return;
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < node_count(node); i++) {
        const SettingNode *group = node_item(node, i);
        if (!config_setting_is_group(group)) {
            reader_expected(reader, setting, group, "a mapping in { }");
            continue;
        }
        g_autofree char *context = context_of(group, i);
        reader->context = context;
        Mapping *mapping = read_mapping(reader, group);
        g_ptr_array_add(mappings, mapping);
        const Mapping *twin = mapping->name ? g_hash_table_lookup(by_name, mapping->name) : NULL;
        if (twin)
            reader_problem(reader, group, "the mapping on line %u has this name too; rename one",
                           twin->line);
        else if (mapping->name)
            g_hash_table_insert(by_name, mapping->name, mapping);
        reader->context = "";
    }
    link_mappings(reader, node, mappings);
}
