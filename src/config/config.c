#include "cachetail/base/error.h"
#include "cachetail/base/suggest.h"
#include "cachetail/config/starter.h"
#include "cachetail/mapping/mapping.h"
#include "settings.h"
#include "syntax.h"

/* They take about 150 MB. */
#define MOST_SWEEPS 65536
#define MOST_MEMBERS 10000

#define DEFAULT_PATH "/etc/cachetail/cachetail.conf"
#define MAX_FILE_BYTES ((size_t)16 * 1024 * 1024)

/* Windows's tools write UTF-16, with a byte order mark. */
static bool convert_to_utf8(GString *text, GError **error)
{
    if (!g_str_has_prefix(text->str, "\xFF\xFE") && !g_str_has_prefix(text->str, "\xFE\xFF"))
        return true;
    gsize len = 0;
    g_autofree char *utf8 =
        g_convert(text->str, (gssize)text->len, "UTF-8", "UTF-16", NULL, &len, NULL);
    if (!utf8)
        return error_config(error, "it starts as UTF-16, and is not; save it as UTF-8");
    bytes_append(g_string_truncate(text, 0), bytes_of(utf8, len));
    return true;
}

static bool file_parse(const char *path, config_t *parsed, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(GString) text = file_read(path, MAX_FILE_BYTES, &cause);
    if (!text)
        return error_config(error, "cannot read %s: %s; name the configuration file with -c FILE",
                            path, cause->message);
    unsigned line = 1;
    g_autofree char *clean =
        convert_to_utf8(text, &cause) ? syntax_clean(bytes_of_string(text), &line, &cause) : NULL;
    if (!clean)
        return error_config(error, "%s:%u: %s", path, line, cause->message);
    return config_read_string(parsed, clean) ||
           error_config(error, "%s:%d: %s", path, config_error_line(parsed),
                        config_error_text(parsed));
}

static Config *config_new(const char *path)
{
    if (!path)
        path = g_getenv("CACHETAIL_CONFIG");
    Config *config = g_new0(Config, 1);
    config->most_sweeps = MOST_SWEEPS;
    config->most_members = MOST_MEMBERS;
    config->path = g_strdup(path && *path ? path : DEFAULT_PATH);
    config->memory = g_ptr_array_new_with_free_func(g_free);
    config->unmapped = g_ptr_array_new_with_free_func(g_free);
    return config;
}

Config *config_load(const char *path, GError **error)
{
    g_autoptr(Config) config = config_new(path);
    g_auto(config_t) parsed;
    config_init(&parsed);
    bool loaded = file_parse(config->path, &parsed, error) &&
                  settings_read(config, file_settings, config_root_setting(&parsed), error);
    return loaded ? g_steal_pointer(&config) : NULL;
}

static bool read_some(Config *config, const char *const *names, const SettingNode *root,
                      GError **error)
{
    g_autofree Setting *settings = g_new0(Setting, g_strv_length((char **)names) + 1);
    size_t count = 0;
    for (const Setting *setting = file_settings; setting->name; setting++)
        if (g_strv_contains(names, setting->name))
            settings[count++] = *setting;
    return settings_read(config, settings, root, error);
}

Config *config_of_mappings(const char *entries)
{
    g_autoptr(Config) config = config_new("mappings");
    g_autofree char *text = g_strdup_printf("mappings = (%s);", entries);
    g_autofree char *clean = syntax_clean(bytes_of_text(text), &(unsigned){0}, NULL);
    g_auto(config_t) parsed;
    config_init(&parsed);
    bool is_valid =
        clean && config_read_string(&parsed, clean) &&
        read_some(config, (const char *[]){"mappings", NULL}, config_root_setting(&parsed), NULL);
    return is_valid ? g_steal_pointer(&config) : NULL;
}

GPtrArray *mappings_parse(const char *entries)
{
    g_autoptr(Config) config = config_of_mappings(entries);
    return config ? g_steal_pointer(&config->mappings) : NULL;
}

void config_free(Config *config)
{
    if (!config)
        return;
    g_strfreev(config->kafka.properties);
    g_clear_pointer(&config->ignore_tables, g_ptr_array_unref);
    g_clear_pointer(&config->mappings, g_ptr_array_unref);
    g_ptr_array_unref(config->unmapped);
    g_ptr_array_unref(config->memory);
    g_free(config->path);
    g_free(config);
}

const Mapping *config_find_mapping(const Config *config, const char *name, GError **error)
{
    for (size_t i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        if (g_str_equal(mapping->name, name))
            return mapping;
    }
    g_autofree const char **names = g_new(const char *, config->mappings->len);
    for (size_t i = 0; i < config->mappings->len; i++)
        names[i] = ((const Mapping *)config->mappings->pdata[i])->name;
    g_autofree char *shown = bytes_printable(bytes_of_text(name));
    g_autofree char *remedy = suggest_remedy(name, names, config->mappings->len);
    error_config(error, "%s has no mapping \"%s\"; %s", config->path, shown, remedy);
    return NULL;
}

const Mapping *config_find_content(const Config *config, const char *name, GError **error)
{
    const Mapping *mapping = config_find_mapping(config, name, error);
    if (!mapping || mapping->content)
        return mapping;
    error_config(error,
                 "%s:%u: mapping \"%s\" does not describe its value; add \"fields\" or \"load\"",
                 mapping->file, mapping->line, mapping->name);
    return NULL;
}

char *bloom_key(const Config *config, const Mapping *mapping)
{
    return g_strdup_printf(OWN_KEY_PREFIX "/bloom/%s/%s", config->name, mapping->name);
}

/* ---- The start of a new file ---- */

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

static void put_password_file(SettingNode *group, const char *path)
{
    if (!path)
        return;
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    drop(group, "password");
    put_text(group, "password_file", absolute);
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
    put_password_file(mysql, options->password_file);
    if (options->redis || !node_member(root, "redis"))
        put_text(put(root, "redis", CONFIG_TYPE_GROUP), "host",
                 options->redis ? options->redis : "127.0.0.1:6379");
    SettingNode *redis = (SettingNode *)node_member(root, "redis");
    if (!config_setting_is_group(redis))
        return;
    if (options->redis_db != 0)
        config_setting_set_int64(put(redis, "db", CONFIG_TYPE_INT64), options->redis_db);
    put_password_file(redis, options->redis_password_file);
}

static void append_value(GString *out, const SettingNode *node, const char *name,
                         const char *folder)
{
    bool is_list = config_setting_is_list(node);
    g_string_append(out, is_list ? "[" : "");
    for (unsigned i = 0; i < node_count(node); i++) {
        const SettingNode *item = node_item(node, i);
        g_string_append(out, i > 0 ? ", " : "");
        /* The new file may lie elsewhere, so what was found beside the old one gets its path. */
        g_autofree char *text = node_text(item), *beside = g_canonicalize_filename(text, folder);
        bool is_path = g_str_equal(name, "state_dir") ||
                       (g_str_has_suffix(name, "_file") && g_file_test(beside, G_FILE_TEST_EXISTS));
        g_autofree char *quoted = config_quote(bytes_of_text(is_path ? beside : text));
        g_string_append(out, config_setting_type(item) == CONFIG_TYPE_STRING ? quoted : text);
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

Config *config_load_starter(const char *path, const StarterOptions *options, GString *text,
                            GError **error)
{
    bool has_file = path || !options->host;
    g_autoptr(Config) config = config_new(has_file ? path : "options");
    if (!path && has_file && !g_file_test(config->path, G_FILE_TEST_EXISTS)) {
        error_config(error, "name MySQL with --host HOST, or a file that does with -c FILE");
        return NULL;
    }
    g_auto(config_t) parsed;
    config_init(&parsed);
    if (has_file && !file_parse(config->path, &parsed, error))
        return NULL;
    apply_options(config_root_setting(&parsed), options);
    if (!read_some(config, kept, config_root_setting(&parsed), error))
        return NULL;
    g_autofree char *absolute = g_canonicalize_filename(config->path, NULL);
    g_autofree char *folder = g_path_get_dirname(absolute);
    append_group(text, config_root_setting(&parsed), 0, folder);
    return g_steal_pointer(&config);
}
