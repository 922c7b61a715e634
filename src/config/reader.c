#include "reader.h"

#include "cachetail/base/error.h"
#include "cachetail/base/suggest.h"
#include "settings.h"
#include "syntax.h"

#define MOST_PROBLEMS 100
#define MOST_QUOTED_BYTES 120

typedef struct {
    unsigned line;
    char *text;
} Problem;

static void problem_free(void *data)
{
    Problem *problem = data;
    g_free(problem->text);
    g_free(problem);
}

static int compare_lines(const void *a, const void *b)
{
    return (int)(*(Problem *const *)a)->line - (int)(*(Problem *const *)b)->line;
}

void reader_init(ConfigReader *reader, const char *path)
{
    *reader = (ConfigReader){path, "", g_ptr_array_new_with_free_func(problem_free), 0};
}

bool reader_finish(ConfigReader *reader, GError **error)
{
    g_autoptr(GPtrArray) problems = g_steal_pointer(&reader->problems);
    g_autoptr(GString) text = g_string_new(NULL);
    g_ptr_array_sort(problems, compare_lines);
    for (size_t i = 0; i < problems->len; i++) {
        const Problem *problem = problems->pdata[i];
        g_string_append_printf(text, "%s%s:%u: ", i > 0 ? "\n" : "", reader->path, problem->line);
        bytes_append_harmless(text, bytes_of_text(problem->text));
    }
    if (reader->problem_count > problems->len)
        g_string_append_printf(text, "\nand %zu more", reader->problem_count - problems->len);
    return problems->len == 0 || error_config(error, "%s", text->str);
}

const char *node_name(const SettingNode *node)
{
    return config_setting_name(node) + strlen(NAME_MARK);
}

const SettingNode *node_member(const SettingNode *group, const char *name)
{
    for (int i = 0; group && config_setting_is_group(group) && i < config_setting_length(group);
         i++)
        if (g_ascii_strcasecmp(node_name(config_setting_get_elem(group, i)), name) == 0)
            return config_setting_get_elem(group, i);
    return NULL;
}

unsigned node_count(const SettingNode *node)
{
    return config_setting_is_list(node) ? (unsigned)config_setting_length(node) : 1;
}

const SettingNode *node_item(const SettingNode *node, unsigned index)
{
    return config_setting_is_list(node) ? config_setting_get_elem(node, index) : node;
}

void reader_problem(ConfigReader *reader, const SettingNode *node, const char *format, ...)
{
    if (++reader->problem_count > MOST_PROBLEMS)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    Problem *problem = g_new(Problem, 1);
    problem->line = MAX(config_setting_source_line(node), 1);
    problem->text = g_strconcat(reader->context, cause, NULL);
    g_ptr_array_add(reader->problems, problem);
}

/* "mysql.tls.ca_file". It stops at a mapping, which the context names. */
static char *path_of(const SettingNode *node)
{
    GString *path = g_string_new(NULL);
    for (; !config_setting_is_root(node); node = config_setting_parent(node)) {
        if (config_setting_name(node))
            g_string_prepend(g_string_prepend(path, path->len > 0 ? "." : ""), node_name(node));
        else if (path->len > 0)
            break;
    }
    return g_string_free(path, FALSE);
}

void reader_refuse(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                   const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *path = path_of(node);
    const char *text = setting->secret ? NULL : config_setting_get_string(node);
    /* A string that ran on past its line may have swallowed a password. */
    if (text && strlen(text) <= MOST_QUOTED_BYTES && !strchr(text, '\n'))
        reader_problem(reader, node, "%s \"%s\": %s", path, text, cause);
    else
        reader_problem(reader, node, "%s: %s", path, cause);
}

void reader_expected(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                     const char *wanted)
{
    static const char *const found[] = {
        [CONFIG_TYPE_GROUP] = "a group",      [CONFIG_TYPE_INT64] = "a number",
        [CONFIG_TYPE_FLOAT] = "a fraction",   [CONFIG_TYPE_STRING] = "text",
        [CONFIG_TYPE_BOOL] = "true or false", [CONFIG_TYPE_LIST] = "a list",
    };
    g_autofree char *path = path_of(node);
    reader_problem(reader, node, "%s: found %s; expected %s (%s)", path,
                   found[config_setting_type(node)], wanted, setting->description);
}

static const Setting *find_setting(const Setting *settings, const char *name)
{
    for (; settings->name; settings++)
        if (g_ascii_strcasecmp(settings->name, name) == 0)
            return settings;
    return NULL;
}

static const char *nearest_setting(const Setting *settings, const char *name, char **remedy)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (; settings->name; settings++)
        g_ptr_array_add(names, (char *)settings->name);
    *remedy = suggest_remedy(name, (const char *const *)names->pdata, names->len);
    return suggest_nearest(name, (const char *const *)names->pdata, names->len);
}

/* Gives the setting that was probably meant, or NULL. */
static const char *report_unknown(ConfigReader *reader, const Setting *settings,
                                  const SettingNode *node)
{
    const char *name = node_name(node);
    g_autofree char *remedy = NULL;
    const char *meant = nearest_setting(settings, name, &remedy);
    g_autoptr(GString) homes =
        g_string_new(find_setting(file_settings, name) ? "the top level" : "");
    for (const Setting *group = file_settings; group->name; group++)
        if (group->members && find_setting(group->members, name))
            g_string_append_printf(homes, "%s\"%s\"", homes->len > 0 ? " or " : "", group->name);
    g_autofree char *path = path_of(node);
    if (!meant && homes->len > 0)
        reader_problem(reader, node, "unknown setting \"%s\"; it belongs in %s", path, homes->str);
    else
        reader_problem(reader, node, "unknown setting \"%s\"; %s", path, remedy);
    return meant;
}

static void read_default(ConfigReader *reader, const Setting *setting, void *target)
{
    g_autofree char *text = g_strdup_printf(NAME_MARK "%s = %s;", setting->name, setting->fallback);
    config_t parsed;
    config_init(&parsed);
    config_read_string(&parsed, text);
    setting->type(reader, setting, node_member(config_root_setting(&parsed), setting->name),
                  target);
    config_destroy(&parsed);
}

void reader_read_group(ConfigReader *reader, const Setting *settings, const SettingNode *group,
                       void *target)
{
    g_autoptr(GPtrArray) misspelt = g_ptr_array_new();
    for (int i = 0; group && i < config_setting_length(group); i++) {
        const SettingNode *node = config_setting_get_elem(group, i);
        if (!find_setting(settings, node_name(node)))
            g_ptr_array_add(misspelt, (char *)report_unknown(reader, settings, node));
    }
    for (const Setting *setting = settings; setting->name; setting++) {
        const SettingNode *node = node_member(group, setting->name);
        void *field = (char *)target + setting->offset;
        if (node) {
            setting->type(reader, setting, node, field);
        } else if (setting->fallback) {
            read_default(reader, setting, field);
        } else if (!setting->required && setting->type == read_group) {
            reader_read_group(reader, setting->members, NULL, field);
        } else if (group && setting->required && !g_ptr_array_find(misspelt, setting->name, NULL)) {
            g_autofree char *path = config_setting_name(group) ? path_of(group) : g_strdup("");
            reader_problem(reader, group, "\"%s%s%s\" is missing; add it (%s)", path,
                           *path ? "." : "", setting->name, setting->description);
        }
    }
}
