#include "environment.h"

#include "settings.h"

static void put_item(SettingNode *parent, const char *name, const char *text, unsigned line)
{
    SettingNode *item = config_setting_add(parent, name, CONFIG_TYPE_STRING);
    config_setting_set_string(item, text);
    item->line = line;
}

/* A variable's lines are the items of a list. A secret that was made from a file often ends with a
 * line end, which is dropped. */
static void replace(const Setting *setting, SettingNode *node, const char *value)
{
    SettingNode *group = config_setting_parent(node);
    unsigned line = config_setting_source_line(node);
    g_autofree char *name = g_strdup(config_setting_name(node));
    config_setting_remove_elem(group, (unsigned)config_setting_index(node));

    bool has_addresses = setting->type == read_endpoints || setting->type == read_replicas;
    g_auto(GStrv) parts = g_strsplit_set(value, has_addresses ? "\r\n," : "\r\n", -1);
    g_autoptr(GPtrArray) items = g_ptr_array_new();
    for (char **part = parts; *part; part++)
        if (**part != '\0')
            g_ptr_array_add(items, *part);
    const char *only = items->len == 1 ? items->pdata[0] : NULL;
    bool is_true = only && g_ascii_strcasecmp(only, "true") == 0;
    bool is_switch = setting->type == read_bool || setting->members;
    if (is_switch && (is_true || (only && g_ascii_strcasecmp(only, "false") == 0))) {
        node = config_setting_add(group, name, CONFIG_TYPE_BOOL);
        config_setting_set_bool(node, is_true);
        node->line = line;
    } else if (only) {
        put_item(group, name, only, line);
    } else {
        node = config_setting_add(group, name, CONFIG_TYPE_LIST);
        node->line = line;
        for (unsigned i = 0; i < items->len; i++)
            put_item(node, NULL, items->pdata[i], line);
    }
}

static void expand(SettingValue value)
{
    const char *name = config_setting_get_string(node_member(value.node, "env"));
    /* Any other text may be the secret itself, so it is not shown. */
    if (config_setting_length(value.node) > 1 || !name ||
        !g_regex_match_simple("^[A-Za-z_][A-Za-z0-9_]*$", name,
                              G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0)) {
        value_refuse(value, "write just { env = \"NAME\"; }, with the variable's name and no $");
        return;
    }
    const char *text = g_getenv(name);
    if (!text || text[strspn(text, "\r\n")] == '\0')
        value_refuse(value, "the environment variable %s is %s; give it a value", name,
                     text ? "empty" : "not set");
    else
        replace(value.setting, (SettingNode *)value.node, text);
}

/* NOLINTNEXTLINE(misc-no-recursion): the tables of settings nest two deep */
void environment_expand(ConfigReader *reader, const Setting *settings, SettingNode *group)
{
    for (const Setting *setting = settings; setting->name; setting++) {
        const SettingNode *node = node_member(group, setting->name);
        if (!node || g_str_equal(setting->name, "mappings"))
            continue;
        if (node_member(node, "env"))
            expand((SettingValue){reader, setting, node});
        else if (setting->members)
            environment_expand(reader, setting->members, (SettingNode *)node);
    }
}
