#include "cachetail/config/starter.h"

#include "cachetail/base/error.h"
#include "settings.h"
#include "syntax.h"

static const char *const kept[] = {"name", "state_dir", "mysql", "redis", NULL};

char *config_quote(Bytes text)
{
    GString *out = g_string_new("\"");
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] == '"' || text.data[i] == '\\')
            g_string_append_c(out, '\\');
        g_string_append_c(out, (char)text.data[i]);
    }
    g_autoptr(GString) raw = g_string_append_c(out, '"');
    GString *safe = g_string_new(NULL);
    bytes_append_harmless(safe, bytes_of_string(raw)); /* the file reads \xNN too */
    return g_string_free(safe, FALSE);
}

static void drop(SettingNode *group, const char *name)
{
    const SettingNode *node = node_member(group, name);
    if (node)
        config_setting_remove_elem(group, (unsigned)config_setting_index(node));
}

static SettingNode *put(SettingNode *group, const char *name, int type)
{
    drop(group, name);
    g_autofree char *marked = g_strconcat(NAME_MARK, name, NULL);
    return config_setting_add(group, marked, type);
}

static void put_text(SettingNode *group, const char *name, const char *text)
{
    if (text)
        config_setting_set_string(put(group, name, CONFIG_TYPE_STRING), text);
}

static void apply_options(SettingNode *root, const StarterOptions *options)
{
    for (int i = config_setting_length(root); i-- > 0;) {
        g_autofree char *name = g_ascii_strdown(node_name(config_setting_get_elem(root, i)), -1);
        if (!g_strv_contains(kept, name))
            config_setting_remove_elem(root, (unsigned)i);
    }
    SettingNode *mysql = (SettingNode *)node_member(root, "mysql");
    if (!mysql || !config_setting_is_group(mysql))
        mysql = put(root, "mysql", CONFIG_TYPE_GROUP);
    put_text(mysql, "host", options->host);
    if (options->port != 0)
        config_setting_set_int64(put(mysql, "port", CONFIG_TYPE_INT64), options->port);
    put_text(mysql, "user", options->user);
    if (options->password_file) {
        g_autofree char *absolute = g_canonicalize_filename(options->password_file, NULL);
        drop(mysql, "password");
        put_text(mysql, "password_file", absolute);
    }
    if (options->redis || !node_member(root, "redis"))
        put_text(put(root, "redis", CONFIG_TYPE_GROUP), "host",
                 options->redis ? options->redis : "127.0.0.1:6379");
}

/* The new file may lie elsewhere, so what was found beside the old one gets its whole path. */
static void append_text(GString *out, const SettingNode *node, const char *name, const char *folder)
{
    const char *text = config_setting_get_string(node);
    g_autofree char *beside = g_canonicalize_filename(text, folder);
    if (g_str_equal(name, "state_dir") ||
        (g_str_has_suffix(name, "_file") && g_file_test(beside, G_FILE_TEST_EXISTS)))
        text = beside;
    g_autofree char *quoted = config_quote(bytes_of_text(text));
    g_string_append(out, quoted);
}

static void append_value(GString *out, const SettingNode *node, const char *name,
                         const char *folder)
{
    bool is_list = config_setting_is_list(node);
    g_string_append(out, is_list ? "[" : "");
    for (unsigned i = 0; i < node_count(node); i++) {
        const SettingNode *item = node_item(node, i);
        g_string_append(out, i > 0 ? ", " : "");
        if (config_setting_type(item) == CONFIG_TYPE_STRING)
            append_text(out, item, name, folder);
        else if (config_setting_type(item) == CONFIG_TYPE_BOOL)
            g_string_append(out, config_setting_get_bool(item) ? "true" : "false");
        else
            g_string_append_printf(out, "%lld", config_setting_get_int64(item));
    }
    g_string_append(out, is_list ? "]" : "");
}

/* NOLINTNEXTLINE(misc-no-recursion): valid groups nest two deep */
static void append_group(GString *out, const SettingNode *group, int indent, const char *folder)
{
    for (int i = 0; i < config_setting_length(group); i++) {
        const SettingNode *node = config_setting_get_elem(group, i);
        g_autofree char *name = g_ascii_strdown(node_name(node), -1);
        if (g_str_has_suffix(name, "password")) {
            g_string_append_printf(out, "%*s# %s_file = \"...\";  (the password is not copied)\n",
                                   indent, "", name);
            continue;
        }
        g_string_append_printf(out, "%*s%s = ", indent, "", name);
        if (config_setting_is_group(node)) {
            append_group(g_string_append(out, "{\n"), node, indent + 2, folder);
            g_string_append_printf(out, "%*s}", indent, "");
        } else {
            append_value(out, node, name, folder);
        }
        g_string_append(out, ";\n");
    }
}

static bool read_kept(Config *config, const SettingNode *root, GError **error)
{
    Setting settings[G_N_ELEMENTS(kept)] = {0};
    size_t count = 0;
    for (const Setting *setting = file_settings; setting->name; setting++)
        if (g_strv_contains(kept, setting->name))
            settings[count++] = *setting;
    return file_read_settings(config, settings, root, error);
}

Config *config_load_starter(const char *path, const StarterOptions *options, GString *text,
                            GError **error)
{
    bool has_file = path || !options->host;
    g_autoptr(Config) config = g_new0(Config, 1);
    config->path = has_file ? file_choose(path) : g_strdup("options");
    if (!path && has_file && !g_file_test(config->path, G_FILE_TEST_EXISTS)) {
        error_config(error, "name MySQL with --host HOST, or a file that does with -c FILE");
        return NULL;
    }
    config_t parsed;
    config_init(&parsed);
    bool loaded = !has_file || file_parse(config->path, &parsed, error);
    if (loaded)
        apply_options(config_root_setting(&parsed), options);
    loaded = loaded && read_kept(config, config_root_setting(&parsed), error);
    g_autofree char *absolute = g_canonicalize_filename(config->path, NULL);
    g_autofree char *folder = g_path_get_dirname(absolute);
    if (loaded)
        append_group(text, config_root_setting(&parsed), 0, folder);
    config_destroy(&parsed);
    return loaded ? g_steal_pointer(&config) : NULL;
}
