/* The `mappings` list. */
#include "cachetail/base/clock.h"
#include "cachetail/mapping/content.h"
#include "cachetail/mapping/fingerprint.h"
#include "cachetail/mapping/keys_from.h"
#include "cachetail/mapping/members.h"
#include "mapping_reader.h"
#include "preset_file.h"
#include "settings.h"

#define MAX_MAPPINGS 10000
#define MAX_KEYS 100
#define MAX_SPARE_BYTES 65536 /* in all: each sweep carries them in its journal record */
#define MAX_PREFIX_BYTES 4096

/* clang-format off */

const Setting mapping_settings[] = {
    {"name", read_name, offsetof(MappingDraft, name), "what logs and commands call the mapping",
     .required = true},
    {"preset", .description = "the name of a preset, which stands for an application's mappings"},
    {"table", .description = "database.table, or a list of them", .least = 1},
    {"query", .description = "in place of a table: the SELECT whose result the key holds"},
    {"database", read_text, offsetof(MappingDraft, database),
     .description = "the database of the tables that a query names without one"},
    {"optional", read_bool, offsetof(MappingDraft, optional),
     .description = "whether its tables may be missing"},
    {"key", .description = "a template such as \"user:{id}\", or a list of them",
     .required = true, .least = 1},
    {"field", .description = "a template for the one field of a hash to delete"},
    {"members", .description = "a template, such as \"{*}\", for the members to delete of the "
                               "set at key"},
    {"member_prefix", .description = "the text that goes before each member"},
    {"when", .description = "the values that columns must have, such as { status = [\"live\"]; }",
     .least = 1},
    {"keys_from", .description = "a SELECT that gives the key's parts"},
    {"watch", read_texts, offsetof(MappingDraft, watch), "the columns whose changes matter",
     .least = 1},
    {"spare", read_texts, offsetof(MappingDraft, spare),
     .description = "globs of keys that are never touched"},
    {"fields", read_texts, offsetof(MappingDraft, content.fields),
     "the columns that the value holds", .least = 1},
    {"where", .description = "an SQL condition; a row that fails it counts as gone"},
    {"load", .description = "a SELECT that gives the value"},
    {"format", .description = "\"json\", \"json-array\", \"text\" or \"hash\""},
    {"ttl", read_duration, offsetof(MappingDraft, content.ttl),
     "how long a written key lives, or \"never\"",
     .fallback = "\"1h\"", .least = MILLISECOND, .most = NEVER},
    {"ttl_jitter", .description = "the most that is taken off ttl at random"},
    {"grace", read_duration, offsetof(MappingDraft, content.grace),
     .description = "how long past its ttl a value is served while it is reloaded"},
    {"missing_ttl", read_duration, offsetof(MappingDraft, content.missing_ttl),
     "how long \"no such row\" is remembered", .fallback = "\"1m\""},
    {"bloom", read_bool, offsetof(MappingDraft, content.bloom),
     .description = "whether a Bloom filter keeps absent keys from MySQL"},
    {"primary_after_write", read_bool, offsetof(MappingDraft, primary_after_write),
     .description = "whether a key that has just changed is loaded from the primary"},
    {"action", .description = "\"delete\" or \"refresh\""},
    {"populate", read_bool, offsetof(MappingDraft, populate),
     .description = "whether a refresh writes keys that are not cached"},
    {"audit_every", read_duration, offsetof(MappingDraft, content.audit_every),
     "how often the service audits and repairs the mapping, or \"never\"",
     .fallback = "\"never\"", .least = MILLISECOND, .most = NEVER},
    {0},
};

/* clang-format on */

static void set_text(SettingValue value, const char *text, SetText *set, Mapping *mapping)
{
    g_autoptr(GError) error = NULL;
    if (text && !set(mapping, text, &error))
        value_refuse(value, "%s", error->message);
}

void read_sql(SettingValue value, SetText *set, Mapping *mapping)
{
    const char *text = value.node ? config_setting_get_string(value.node) : NULL;
    if (value.node && !text)
        value_expected(value, "text in double quotes");
    set_text(value, text, set, mapping);
}

void forbid(SettingValue group, const char *name, const char *why)
{
    const SettingNode *node = node_member(group.node, name);
    if (node)
        reader_problem(group.reader, node, "\"%s\" %s", name, why);
}

/* ---- Which keys a row has ---- */

/* NULL if it is absent, or after reporting what is wrong. */
static TablePattern *read_tables(SettingValue value)
{
    if (!value.node || !value_check_count(value))
        return NULL;
    g_autoptr(TablePattern) pattern = table_pattern_new();
    for (unsigned i = 0; i < node_count(value.node); i++) {
        const char *text = value_text(value_item(value, i));
        g_autoptr(GError) error = NULL;
        if (text && table_pattern_add(pattern, text, &error))
            continue;
        if (text)
            value_refuse(value_item(value, i), "%s", error->message);
        return NULL;
    }
    return g_steal_pointer(&pattern);
}

static void read_templates(SettingValue group, Mapping *mapping)
{
    SettingValue keys = value_member(group, "key"), field = value_member(group, "field");
    if (keys.node && node_count(keys.node) > MAX_KEYS)
        value_refuse(keys, "there are more than the limit of %d", MAX_KEYS);
    else if (keys.node && value_check_count(keys))
        for (unsigned i = 0; i < node_count(keys.node); i++)
            set_text(value_item(keys, i), value_text(value_item(keys, i)), mapping_add_key,
                     mapping);
    set_text(field, value_text(field), mapping_set_field, mapping);
}

static char *condition_text(SettingValue value)
{
    switch (config_setting_type(value.node)) {
    case CONFIG_TYPE_INT64:
        return g_strdup_printf("%lld", config_setting_get_int64(value.node));
    case CONFIG_TYPE_BOOL:
        return g_strdup(config_setting_get_bool(value.node) ? "1" : "0");
    case CONFIG_TYPE_STRING:
        return g_strdup(*config_setting_get_string(value.node) ? value_text(value) : "");
    default:
        value_expected(value, "text in double quotes, or a whole number");
        return NULL;
    }
}

static void read_when(SettingValue when, Mapping *mapping)
{
    if (!config_setting_is_group(when.node)) {
        value_expected(when, "a group in { }");
        return;
    }
    for (int i = 0; i < config_setting_length(when.node); i++) {
        SettingValue column = {when.reader, when.setting, config_setting_get_elem(when.node, i)};
        if (!value_check_count(column))
            continue;
        for (unsigned j = 0; j < node_count(column.node); j++) {
            SettingValue item = value_item(column, j);
            g_autofree char *text = condition_text(item);
            bool is_number = config_setting_type(item.node) != CONFIG_TYPE_STRING;
            g_autoptr(GError) error = NULL;
            if (text &&
                !mapping_add_when(mapping, node_name(column.node), text, is_number, &error)) {
                value_refuse(when, "%s", error->message);
                return;
            }
        }
    }
}

static void check_spare(SettingValue value, char **spare)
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
            reader_problem(value.reader, value.node, "spare \"%s\": %s", *spare, cause);
    }
    if (total > MAX_SPARE_BYTES)
        value_refuse(value, "the globs are longer in all than the limit of %d bytes",
                     MAX_SPARE_BYTES);
}

/* ---- Sets ---- */

static void read_members(SettingValue group, Mapping *mapping)
{
    static const char *const of_keys[] = {"field", "fields", "load", "primary_after_write"};
    SettingValue members = value_member(group, "members");
    const char *template = value_text(members);
    const char *prefix = value_text(value_member(group, "member_prefix"));
    if (!members.node)
        forbid(group, "member_prefix", "has no effect without \"members\"; add members = \"{*}\";");
    else if (prefix && strlen(prefix) > MAX_PREFIX_BYTES)
        value_refuse(value_member(group, "member_prefix"),
                     "it is longer than the limit of %d bytes", MAX_PREFIX_BYTES);
    g_autoptr(GError) error = NULL;
    if (template && !mapping_set_members(mapping, template, prefix, &error))
        value_refuse(members, "%s", error->message);
    for (size_t i = 0; members.node && i < G_N_ELEMENTS(of_keys); i++)
        forbid(group, of_keys[i],
               "cannot go with \"members\", whose key is a set that is only read");
}

static void check_sets_stay(SettingValue group, const Mapping *mapping, const GPtrArray *mappings)
{
    for (unsigned i = 0; mapping->members && i < mappings->len; i++) {
        const Mapping *other = mappings->pdata[i];
        if (!other->members && !other->field && mappings_share_a_key(mapping, other)) {
            reader_problem(group.reader, node_member(group.node, "members"),
                           "the mapping on line %u has this key too, and would delete the set; "
                           "give it \"members\" as well",
                           other->line);
            return;
        }
    }
}

/* ---- A SELECT in place of a table ---- */

static void check_query(SettingValue group, const Mapping *mapping)
{
    static const char *const of_table[] = {"watch", "when", "keys_from", "optional", "fields"};
    for (size_t i = 0; i < G_N_ELEMENTS(of_table); i++)
        forbid(group, of_table[i], "goes with \"table\"; a SELECT says all that by itself");
    if (node_member(group.node, "load"))
        forbid(group, "query", "and \"load\" both give the SELECT; keep one");
    const SettingNode *key = node_member(group.node, "key");
    if (mapping_names_table(mapping))
        reader_problem(group.reader, key,
                       "{@database} and {@table} need a \"table\"; write the name out");
    const UserStatement *select = mapping_query(mapping);
    for (size_t input = 0; select && input < mapping->input_count; input++) {
        bool is_used = !mapping->inputs[input].in_key;
        for (size_t i = 0; i < select->count; i++)
            is_used |= select->inputs[i] == input;
        if (!is_used)
            reader_problem(
                group.reader, key, "the SELECT has no {%s}; put it in place of its parameter%s",
                mapping->inputs[input].name, mapping->query ? ", or write {*} in the key" : "");
    }
}

static void check_source(SettingValue group, const Mapping *mapping)
{
    if (node_member(group.node, "table")) {
        forbid(group, "query", "takes the place of \"table\"; keep one");
        forbid(group, "database",
               "has no effect beside \"table\", whose database counts; remove it");
    } else if (mapping->table->count == 0) {
        check_query(group, mapping);
    } else if (!node_misspells(group.node, mapping_settings, "table") &&
               !node_misspells(group.node, mapping_settings, "query")) {
        reader_problem(group.reader, group.node,
                       "\"table\" is missing; add it (database.table, or a list of them), or give "
                       "the SELECT as \"query\"");
    }
}

/* ---- The list ---- */

static Mapping *read_mapping(SettingValue group)
{
    MappingDraft draft = {0};
    read_group(group, &draft);
    TablePattern *table = read_tables(value_member(group, "table"));
    if (!node_member(group.node, "table") &&
        (node_member(group.node, "query") || node_member(group.node, "load")))
        table = table_pattern_new();
    if (!table) /* this one suits any template, so that those are still checked */
        table = table_pattern_parse("*.********", NULL);
    table->is_optional = draft.optional;
    Mapping *mapping = mapping_new(draft.name, table, group.reader->config->path,
                                   config_setting_source_line(group.node));
    mapping->database = draft.database;
    mapping->watch = draft.watch;
    mapping->spare = draft.spare;
    read_templates(group, mapping);
    if (node_member(group.node, "when"))
        read_when(value_member(group, "when"), mapping);
    read_sql(value_member(group, "keys_from"), mapping_set_keys_from, mapping);
    read_sql(value_member(group, "query"), mapping_set_query, mapping);
    check_spare(value_member(group, "spare"), mapping->spare);
    read_members(group, mapping);
    read_content(group, &draft, mapping);
    check_source(group, mapping);
    return mapping;
}

/* The mappings that have been read. */
typedef struct {
    GPtrArray *mappings;
    GArray *groups;      /* of SettingValue: each one's */
    GHashTable *by_name; /* of Mapping */
    config_t expanded;   /* holds the groups that presets stand for */
} MappingList;

static void set_context(SettingValue group, unsigned index)
{
    const char *kind = node_member(group.node, "preset") ? "preset" : "mapping";
    const char *name = preset_text(group.node, "name");
    if (!name)
        name = preset_text(group.node, "preset");
    ConfigReader *reader = group.reader;
    if (name)
        g_snprintf(reader->context, sizeof reader->context, "%s \"%.128s\": ", kind, name);
    else
        g_snprintf(reader->context, sizeof reader->context, "%s %u: ", kind, index + 1);
}

static void add_mapping(MappingList *list, SettingValue group, const char *preset)
{
    Mapping *mapping = read_mapping(group);
    mapping->preset = g_intern_string(preset);
    g_ptr_array_add(list->mappings, mapping);
    g_array_append_val(list->groups, group);
    const Mapping *twin = mapping->name ? g_hash_table_lookup(list->by_name, mapping->name) : NULL;
    if (twin && twin->preset && preset)
        reader_problem(group.reader, group.node,
                       "the preset on line %u has this name too; give one another with \"name\"",
                       twin->line);
    else if (twin)
        reader_problem(group.reader, group.node,
                       "the mapping on line %u has this name too; rename one", twin->line);
    else if (mapping->name)
        g_hash_table_insert(list->by_name, mapping->name, mapping);
}

/* It stops at the first mapping with a problem, since the others would repeat that. */
static void add_preset(MappingList *list, SettingValue entry)
{
    const char *name = NULL;
    const SettingNode *groups = preset_expand(entry, &list->expanded, &name);
    size_t problems = entry.reader->problem_count;
    for (unsigned i = 0;
         groups && i < node_count(groups) && entry.reader->problem_count == problems; i++)
        add_mapping(list, (SettingValue){entry.reader, entry.setting, node_item(groups, i)}, name);
}

static void add_entries(MappingList *list, SettingValue value)
{
    for (unsigned i = 0; i < node_count(value.node); i++) {
        SettingValue group = value_item(value, i);
        if (!config_setting_is_group(group.node)) {
            value_expected(group, "a mapping in { }");
            continue;
        }
        if (list->mappings->len >= MAX_MAPPINGS) {
            reader_problem(
                value.reader, group.node,
                "with those of the presets, there are more mappings than the limit of %d",
                MAX_MAPPINGS);
            return;
        }
        set_context(group, i);
        if (node_member(group.node, "preset"))
            add_preset(list, group);
        else
            add_mapping(list, group, NULL);
        value.reader->context[0] = '\0';
    }
}

void read_mappings(SettingValue value, void *target)
{
    GPtrArray *mappings = g_ptr_array_new_with_free_func((GDestroyNotify)mapping_free);
    *(GPtrArray **)target = mappings;
    if (!value_check_count(value))
        return;
    g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(SettingValue));
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    MappingList list = {mappings, groups, .by_name = by_name};
    config_init(&list.expanded);
    add_entries(&list, value);
    content_link(mappings);
    mappings_take_fingerprints(mappings);
    const SettingNode *redis = node_member(config_setting_parent(value.node), "redis");
    for (unsigned i = 0; i < groups->len; i++) {
        SettingValue group = g_array_index(groups, SettingValue, i);
        set_context(group, i);
        check_sets_stay(group, mappings->pdata[i], mappings);
        check_action(group, mappings->pdata[i], node_member(redis, "all") != NULL);
    }
    value.reader->context[0] = '\0';
    config_destroy(&list.expanded);
}
