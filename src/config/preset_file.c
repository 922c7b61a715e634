#include "preset_file.h"

#include "cachetail/base/suggest.h"
#include "cachetail/config/preset.h"
#include "cachetail/mapping/glob.h"
#include "syntax.h"

#define MAX_VALUE_BYTES 256

static const struct {
    const char *name;
    const char *text;
} files[] = {
#include "presets.h"
};

char **preset_names(void)
{
    char **names = g_new0(char *, G_N_ELEMENTS(files) + 1);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        names[i] = g_strdup(files[i].name);
    return names;
}

const SettingNode *preset_open(const char *name, config_t *file)
{
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        if (!g_str_equal(files[i].name, name))
            continue;
        unsigned line = 0;
        g_autofree char *clean = syntax_clean(bytes_of_text(files[i].text), &line, NULL);
        if (!clean || !config_read_string(file, clean))
            g_error("schemas/presets/%s.conf:%u: syntax error", name, line);
        return config_root_setting(file);
    }
    return NULL;
}

const char *preset_text(const SettingNode *group, const char *name)
{
    const SettingNode *node = node_member(group, name);
    return node ? config_setting_get_string(node) : NULL;
}

GHashTable *preset_values(const SettingNode *preset, const SettingNode *entry)
{
    GHashTable *values = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    const SettingNode *settings = node_member(preset, "settings");
    for (int i = 0; i < config_setting_length(settings); i++) {
        const SettingNode *setting = config_setting_get_elem(settings, i);
        const SettingNode *given = node_member(entry, node_name(setting));
        const SettingNode *node = given ? given : node_member(setting, "default");
        g_hash_table_insert(values, (char *)node_name(setting),
                            node ? node_text(node) : g_strdup(""));
    }
    return values;
}

/* ---- Variables ---- */

static void append_name(GString *out, const char *name)
{
    g_autoptr(GString) quoted = g_string_new(name);
    g_string_replace(quoted, "`", "``", 0);
    bool is_plain = name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-")] == '\0';
    g_string_append_printf(out, is_plain ? "%s" : "`%s`", quoted->str);
}

static void append_key_text(GString *out, const char *text)
{
    for (; *text; text++)
        g_string_append_printf(out, strchr("{}*$#%<) ", *text) ? "{'%c'}" : "%c", *text);
}

static void append_value(GString *out, const char *variable, const char *place, GHashTable *values)
{
    g_auto(GStrv) words = g_strsplit(variable, "|", 2);
    const char *value = g_hash_table_lookup(values, words[0]);
    g_assert(value && (!words[1] || g_str_equal(words[1], "trim")));
    g_autofree char *text = g_strdup(value + (words[1] ? strspn(value, "_") : 0));
    while (words[1] && g_str_has_suffix(text, "_"))
        text[strlen(text) - 1] = '\0';
    if (g_str_equal(place, "table"))
        append_name(out, text);
    else if (g_str_equal(place, "key"))
        append_key_text(out, text);
    else if (g_str_equal(place, "unmapped"))
        glob_append_escaped(out, bytes_of_text(text));
    else
        g_string_append(out, text);
}

/* NOLINTNEXTLINE(misc-no-recursion): a variant's texts hold only settings */
char *preset_fill(const char *text, const char *place, const SettingNode *variant,
                  GHashTable *values)
{
    GString *out = g_string_new(NULL);
    for (const char *start = NULL; (start = strstr(text, "${")); text = strchr(start, '}') + 1) {
        g_string_append_len(out, text, start - text);
        g_autofree char *variable = g_strndup(start + 2, strcspn(start + 2, "}"));
        const char *own = preset_text(variant, variable);
        g_autofree char *filled = own ? preset_fill(own, place, NULL, values) : NULL;
        if (own)
            g_string_append(out, filled);
        else
            append_value(out, variable, place, values);
    }
    return g_string_free(g_string_append(out, text), FALSE);
}

/* ---- The entry's settings ---- */

static void check_value(SettingValue value, const char *pattern)
{
    bool is_text = config_setting_type(value.node) == CONFIG_TYPE_STRING;
    if (pattern ? !config_setting_is_scalar(value.node) : !is_text) {
        value_expected(value, pattern ? "one value" : "text in double quotes");
        return;
    }
    g_autofree char *text = node_text(value.node);
    g_autofree char *whole = g_strdup_printf("\\A(?:%s)\\z", pattern ? pattern : ".*");
    if (is_text && (*text || value.setting->required) && !value_text(value))
        return;
    if (strlen(text) > MAX_VALUE_BYTES)
        value_refuse(value, "it is longer than the limit of %d bytes", MAX_VALUE_BYTES);
    else if (!g_regex_match_simple(whole, text, G_REGEX_DOTALL, 0))
        value_refuse(value, "give %s", value.setting->description);
}

/* Stores its `name`, if it has one. */
static bool check_entry(SettingValue entry, const SettingNode *preset, const char **name)
{
    const SettingNode *declared = node_member(preset, "settings");
    int count = config_setting_length(declared);
    g_autofree Setting *settings = g_new0(Setting, count + 3);
    for (int i = 0; i < count; i++) {
        const SettingNode *setting = config_setting_get_elem(declared, i);
        settings[i] =
            (Setting){node_name(setting), .description = preset_text(setting, "description"),
                      .required = !node_member(setting, "default")};
    }
    settings[count] =
        (Setting){"name", read_name, .description = "what its mappings are named after"};
    settings[count + 1] = (Setting){"preset", .description = "the name of a preset"};
    size_t problems = entry.reader->problem_count;
    /* So that a mapping's setting is not said to belong in `mappings`, where it is. */
    const Setting *root_settings = entry.reader->root_settings;
    entry.reader->root_settings = settings;
    reader_read_group(entry.reader, settings, entry.node, (void *)name);
    entry.reader->root_settings = root_settings;
    for (int i = 0; i < count; i++) {
        SettingValue value = {entry.reader, &settings[i],
                              node_member(entry.node, settings[i].name)};
        if (value.node)
            check_value(value, preset_text(config_setting_get_elem(declared, i), "pattern"));
    }
    return entry.reader->problem_count == problems;
}

/* ---- Its mappings ---- */

typedef struct {
    const char *name;
    unsigned line;
    GHashTable *values;
    const SettingNode *variant;
} PresetCopy;

/* NOLINTNEXTLINE(misc-no-recursion): as deep as a mapping nests */
static SettingNode *copy_node(const PresetCopy *copy, const SettingNode *from, const char *place,
                              SettingNode *parent)
{
    SettingNode *to =
        config_setting_add(parent, config_setting_name(from), config_setting_type(from));
    to->line = copy->line;
    if (config_setting_type(from) == CONFIG_TYPE_STRING) {
        g_autofree char *text =
            preset_fill(config_setting_get_string(from), place, copy->variant, copy->values);
        config_setting_set_string(to, text);
    } else if (config_setting_is_scalar(from)) {
        to->value = from->value;
    }
    for (int i = 0; i < config_setting_length(from); i++) {
        const SettingNode *item = config_setting_get_elem(from, i);
        copy_node(copy, item, *place ? place : node_name(item), to);
    }
    return to;
}

static bool is_ruled_out(const PresetCopy *copy)
{
    const SettingNode *unless = node_member(copy->variant, "unless");
    for (int i = 0; unless && i < config_setting_length(unless); i++) {
        const SettingNode *condition = config_setting_get_elem(unless, i);
        g_autofree char *text = node_text(condition);
        if (g_str_equal(text, g_hash_table_lookup(copy->values, node_name(condition))))
            return true;
    }
    return false;
}

static void copy_mappings(const PresetCopy *copy, const SettingNode *mappings, SettingNode *list)
{
    const SettingNode *optional = node_member(copy->variant, "optional");
    for (unsigned i = 0; i < node_count(mappings); i++) {
        SettingNode *mapping = copy_node(copy, node_item(mappings, i), "", list);
        g_autofree char *name = g_strconcat(copy->name, ".", preset_text(copy->variant, "prefix"),
                                            preset_text(mapping, "name"), NULL);
        config_setting_set_string((SettingNode *)node_member(mapping, "name"), name);
        if (optional)
            copy_node(copy, optional, "optional", mapping);
    }
}

static void copy_unmapped(const PresetCopy *copy, const SettingNode *globs, GPtrArray *unmapped)
{
    for (unsigned i = 0; globs && i < node_count(globs); i++)
        g_ptr_array_add(unmapped, preset_fill(config_setting_get_string(node_item(globs, i)),
                                              "unmapped", copy->variant, copy->values));
}

static const SettingNode *open_named(SettingValue value, config_t *file)
{
    const char *name = value_text(value);
    const SettingNode *preset = name ? preset_open(name, file) : NULL;
    if (name && !preset) {
        g_auto(GStrv) names = preset_names();
        g_autofree char *remedy =
            suggest_remedy(name, (const char *const *)names, g_strv_length(names));
        reader_problem(value.reader, value.node, "there is no such preset; %s", remedy);
    }
    return preset;
}

const SettingNode *preset_expand(SettingValue entry, config_t *out, const char **name)
{
    g_auto(config_t) file;
    config_init(&file);
    const SettingNode *preset = open_named(value_member(entry, "preset"), &file);
    if (!preset)
        return NULL;
    *name = reader_keep(entry.reader, g_strdup(preset_text(entry.node, "preset")));
    if (!check_entry(entry, preset, name))
        return NULL;
    g_autoptr(GHashTable) values = preset_values(preset, entry.node);
    SettingNode *root = config_root_setting(out);
    g_autofree char *label = g_strdup_printf(NAME_MARK "%d", config_setting_length(root));
    SettingNode *list = config_setting_add(root, label, CONFIG_TYPE_LIST);
    const SettingNode *sections = node_member(preset, "sections");
    for (unsigned i = 0; i < node_count(sections); i++) {
        const SettingNode *variants = node_member(node_item(sections, i), "variants");
        for (unsigned j = 0; j < node_count(variants); j++) {
            PresetCopy copy = {*name, config_setting_source_line(entry.node), values,
                               node_item(variants, j)};
            if (is_ruled_out(&copy))
                continue;
            copy_mappings(&copy, node_member(node_item(sections, i), "mappings"), list);
            copy_unmapped(&copy, node_member(node_item(sections, i), "unmapped"),
                          entry.reader->config->unmapped);
        }
    }
    return list;
}
