/* The plain types of settings. */
#include "cachetail/base/clock.h"
#include "cachetail/mapping/table_pattern.h"
#include "settings.h"

#define MAX_ITEMS 10000
#define MAX_TEXT_BYTES 65536
#define MAX_NAME_BYTES 128

const char *value_text(ConfigReader *reader, const Setting *setting, const SettingNode *node)
{
    const char *text = config_setting_get_string(node);
    if (!text)
        reader_expected(reader, setting, node, "text in double quotes");
    else if (*text == '\0')
        reader_refuse(reader, setting, node, "it is empty; give %s", setting->description);
    else if (strlen(text) > MAX_TEXT_BYTES)
        reader_refuse(reader, setting, node, "it is longer than the limit of %d bytes",
                      MAX_TEXT_BYTES);
    else if (strpbrk(text, "\n\r\t\f"))
        reader_refuse(reader, setting, node,
                      "it holds a line break or tab; look for a missing or stray quote, and write "
                      "a backslash as \\\\");
    else if (!g_utf8_validate(text, -1, NULL))
        reader_refuse(reader, setting, node, "it is not UTF-8; save the file as UTF-8");
    else
        return text;
    return NULL;
}

bool value_check_count(ConfigReader *reader, const Setting *setting, const SettingNode *node)
{
    if (node_count(node) < setting->least)
        reader_refuse(reader, setting, node, "the list is empty; give %s", setting->description);
    else if (node_count(node) > MAX_ITEMS)
        reader_refuse(reader, setting, node, "the list has %u items; the limit is %d",
                      node_count(node), MAX_ITEMS);
    else
        return true;
    return false;
}

bool value_integer(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                   int64_t *number)
{
    const char *text = config_setting_get_string(node);
    gint64 value = config_setting_get_int64(node);
    if (config_setting_type(node) != CONFIG_TYPE_INT64 &&
        !(text && g_ascii_string_to_signed(text, 10, G_MININT64, G_MAXINT64, &value, NULL))) {
        reader_expected(reader, setting, node, "a whole number");
        return false;
    }
    if (value < setting->least || value > setting->most) {
        reader_refuse(reader, setting, node,
                      "%" G_GINT64_FORMAT " is out of range; write a number from %" G_GINT64_FORMAT
                      " to %" G_GINT64_FORMAT,
                      value, setting->least, setting->most);
        return false;
    }
    *number = value;
    return true;
}

void read_text(ConfigReader *reader, const Setting *setting, const SettingNode *node, void *target)
{
    *(char **)target = g_strdup(value_text(reader, setting, node));
}

void read_name(ConfigReader *reader, const Setting *setting, const SettingNode *node, void *target)
{
    const char *name = value_text(reader, setting, node);
    if (!name)
        return;
    if (name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-")] || strchr(".-", *name) ||
        strlen(name) > MAX_NAME_BYTES)
        reader_refuse(reader, setting, node,
                      "use up to %d of a-z, A-Z, 0-9, \"_\", \"-\" and \".\", and start with "
                      "neither of the last two",
                      MAX_NAME_BYTES);
    else
        *(char **)target = g_strdup(name);
}

void read_texts(ConfigReader *reader, const Setting *setting, const SettingNode *node, void *target)
{
    if (!value_check_count(reader, setting, node))
        return;
    g_autoptr(GStrvBuilder) texts = g_strv_builder_new();
    for (unsigned i = 0; i < node_count(node); i++) {
        const char *text = value_text(reader, setting, node_item(node, i));
        if (text)
            g_strv_builder_add(texts, text);
    }
    *(char ***)target = g_strv_builder_end(texts);
}

void read_properties(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                     void *target)
{
    read_texts(reader, setting, node, target);
    char **properties = *(char ***)target;
    for (size_t i = 0; properties && properties[i]; i++) {
        g_auto(GStrv) halves = g_strsplit(properties[i], "=", 2);
        if (!halves[1] || *g_strstrip(halves[0]) == '\0') {
            reader_refuse(reader, setting, node, "item %zu is not \"name=value\"", i + 1);
            continue;
        }
        g_free(properties[i]);
        properties[i] = g_strconcat(halves[0], "=", g_strchug(halves[1]), NULL);
    }
}

void read_bool(ConfigReader *reader, const Setting *setting, const SettingNode *node, void *target)
{
    if (config_setting_type(node) == CONFIG_TYPE_BOOL)
        *(bool *)target = config_setting_get_bool(node);
    else
        reader_expected(reader, setting, node, "true or false");
}

void read_unsigned(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                   void *target)
{
    int64_t number = 0;
    if (value_integer(reader, setting, node, &number))
        *(unsigned *)target = (unsigned)number;
}

void read_integer(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                  void *target)
{
    value_integer(reader, setting, node, target);
}

/* duration_parse() then says that the unit is missing. */
static char *duration_text(ConfigReader *reader, const Setting *setting, const SettingNode *node)
{
    if (config_setting_type(node) == CONFIG_TYPE_INT64)
        return g_strdup_printf("%lld", config_setting_get_int64(node));
    if (config_setting_type(node) == CONFIG_TYPE_FLOAT)
        return g_strdup_printf("%g", config_setting_get_float(node));
    return g_strdup(value_text(reader, setting, node));
}

void read_duration(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                   void *target)
{
    int64_t *duration = target;
    g_autofree char *text = duration_text(reader, setting, node);
    g_autoptr(GError) error = NULL;
    if (!text)
        return;
    if (setting->most == NEVER && g_ascii_strcasecmp(text, "never") == 0) {
        *duration = NEVER;
    } else if (!duration_parse(text, duration, &error)) {
        reader_problem(reader, node, "%s: %s", setting->name, error->message);
    } else if (*duration < setting->least || (setting->most > 0 && *duration > setting->most)) {
        bool is_short = *duration < setting->least;
        g_autofree char *limit = duration_format(is_short ? setting->least : setting->most);
        reader_refuse(reader, setting, node, "it must be at %s \"%s\"", is_short ? "least" : "most",
                      limit);
    }
}

void read_group(ConfigReader *reader, const Setting *setting, const SettingNode *node, void *target)
{
    if (config_setting_is_group(node))
        reader_read_group(reader, setting->members, node, target);
    else
        reader_expected(reader, setting, node, "a group in { }");
}

void read_tls(ConfigReader *reader, const Setting *setting, const SettingNode *node, void *target)
{
    TlsConfig *tls = target;
    tls->enabled = config_setting_is_group(node) || config_setting_get_bool(node);
    if (config_setting_is_group(node))
        reader_read_group(reader, setting->members, node, tls);
    else if (config_setting_type(node) != CONFIG_TYPE_BOOL)
        reader_expected(reader, setting, node, "true, false, or { ca_file = \"...\"; }");
    if (!node_member(node, "cert_file") != !node_member(node, "key_file"))
        reader_refuse(reader, setting, node,
                      "\"cert_file\" and \"key_file\" go together; add the other");
}

void read_node(ConfigReader *reader, const Setting *setting, const SettingNode *node, void *target)
{
    if (value_check_count(reader, setting, node))
        *(const SettingNode **)target = node;
}

void read_table_patterns(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                         void *target)
{
    GPtrArray *patterns = g_ptr_array_new_with_free_func((GDestroyNotify)table_pattern_free);
    *(GPtrArray **)target = patterns;
    if (!value_check_count(reader, setting, node))
        return;
    for (unsigned i = 0; i < node_count(node); i++) {
        g_autoptr(GError) error = NULL;
        const char *text = value_text(reader, setting, node_item(node, i));
        TablePattern *pattern = text ? table_pattern_parse(text, &error) : NULL;
        if (pattern)
            g_ptr_array_add(patterns, pattern);
        else if (error)
            reader_refuse(reader, setting, node_item(node, i), "%s", error->message);
    }
}
