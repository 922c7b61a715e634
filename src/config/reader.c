#include "reader.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/base/suggest.h"
#include "syntax.h"

#include <inttypes.h>

#define MOST_PROBLEMS 100
#define MOST_QUOTED_BYTES 120
#define MAX_ITEMS 10000
#define MAX_TEXT_BYTES 65536
#define MAX_NAME_BYTES 128

typedef struct {
    unsigned line;
    char *text;
} Problem;

static int compare_lines(const void *a, const void *b)
{
    return (int)((const Problem *)a)->line - (int)((const Problem *)b)->line;
}

void *reader_keep(ConfigReader *reader, void *memory)
{
    g_ptr_array_add(reader->config->memory, memory);
    return memory;
}

bool reader_finish(ConfigReader *reader, GError **error)
{
    g_autoptr(GSList) problems = g_slist_sort(g_slist_reverse(reader->problems), compare_lines);
    g_autoptr(GString) text = g_string_new(NULL);
    for (const GSList *link = problems; link; link = link->next) {
        const Problem *problem = link->data;
        g_string_append_printf(text, "%s%s:%u: ", text->len > 0 ? "\n" : "", reader->config->path,
                               problem->line);
        bytes_append_harmless(text, bytes_of_text(problem->text));
    }
    if (reader->problem_count > MOST_PROBLEMS)
        g_string_append_printf(text, "\nand %zu more", reader->problem_count - MOST_PROBLEMS);
    return !problems || error_config(error, "%s", text->str);
}

const char *node_name(const SettingNode *node)
{
    return config_setting_name(node) + strlen(NAME_MARK);
}

char *node_text(const SettingNode *node)
{
    if (config_setting_type(node) == CONFIG_TYPE_INT64)
        return g_strdup_printf("%lld", config_setting_get_int64(node));
    if (config_setting_type(node) == CONFIG_TYPE_FLOAT)
        return g_strdup_printf("%g", config_setting_get_float(node));
    if (config_setting_type(node) == CONFIG_TYPE_BOOL)
        return g_strdup(config_setting_get_bool(node) ? "true" : "false");
    return g_strdup(config_setting_is_scalar(node) ? config_setting_get_string(node) : "");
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
    Problem *problem = reader_keep(reader, g_new(Problem, 1));
    problem->line = MAX(config_setting_source_line(node), 1);
    problem->text = reader_keep(reader, g_strconcat(reader->context, cause, NULL));
    reader->problems = g_slist_prepend(reader->problems, problem);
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

void value_refuse(SettingValue value, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *path = path_of(value.node);
    const char *text = value.setting->secret ? NULL : config_setting_get_string(value.node);
    /* A string that ran on past its line may have swallowed a password. */
    if (text && strlen(text) <= MOST_QUOTED_BYTES && !strchr(text, '\n'))
        reader_problem(value.reader, value.node, "%s \"%s\": %s", path, text, cause);
    else
        reader_problem(value.reader, value.node, "%s: %s", path, cause);
}

void value_expected(SettingValue value, const char *wanted)
{
    static const char *const found[] = {
        [CONFIG_TYPE_GROUP] = "a group",      [CONFIG_TYPE_INT64] = "a number",
        [CONFIG_TYPE_FLOAT] = "a fraction",   [CONFIG_TYPE_STRING] = "text",
        [CONFIG_TYPE_BOOL] = "true or false", [CONFIG_TYPE_LIST] = "a list",
    };
    g_autofree char *path = path_of(value.node);
    reader_problem(value.reader, value.node, "%s: found %s; expected %s (%s)", path,
                   found[config_setting_type(value.node)], wanted, value.setting->description);
}

static const Setting *find_setting(const Setting *settings, const char *name)
{
    for (; settings->name; settings++)
        if (g_ascii_strcasecmp(settings->name, name) == 0)
            return settings;
    return NULL;
}

static GPtrArray *list_names(const Setting *settings)
{
    GPtrArray *names = g_ptr_array_new();
    for (; settings->name; settings++)
        g_ptr_array_add(names, (char *)settings->name);
    return names;
}

bool node_misspells(const SettingNode *group, const Setting *settings, const char *name)
{
    g_autoptr(GPtrArray) names = list_names(settings);
    for (int i = 0; i < config_setting_length(group); i++) {
        const char *written = node_name(config_setting_get_elem(group, i));
        if (!find_setting(settings, written) &&
            g_strcmp0(suggest_nearest(written, (const char *const *)names->pdata, names->len),
                      name) == 0)
            return true;
    }
    return false;
}

static void report_unknown(ConfigReader *reader, const Setting *settings, const SettingNode *node)
{
    const char *name = node_name(node);
    g_autoptr(GPtrArray) names = list_names(settings);
    g_autofree char *remedy = suggest_remedy(name, (const char *const *)names->pdata, names->len);
    const char *meant = suggest_nearest(name, (const char *const *)names->pdata, names->len);

    g_autoptr(GString) homes =
        g_string_new(find_setting(reader->root_settings, name) ? "the top level" : "");
    for (const Setting *group = reader->root_settings; group->name; group++)
        if (group->members && find_setting(group->members, name))
            g_string_append_printf(homes, "%s\"%s\"", homes->len > 0 ? " or " : "", group->name);
    g_autofree char *path = path_of(node);
    if (!meant && homes->len > 0)
        reader_problem(reader, node, "unknown setting \"%s\"; it belongs in %s", path, homes->str);
    else
        reader_problem(reader, node, "unknown setting \"%s\"; %s", path, remedy);
}

static void read_default(ConfigReader *reader, const Setting *setting, void *target)
{
    g_autofree char *text = g_strdup_printf(NAME_MARK "%s = %s;", setting->name, setting->fallback);
    config_t parsed;
    config_init(&parsed);
    config_read_string(&parsed, text);
    const SettingNode *node = node_member(config_root_setting(&parsed), setting->name);
    setting->type((SettingValue){reader, setting, node}, target);
    config_destroy(&parsed);
}

void reader_read_group(ConfigReader *reader, const Setting *settings, const SettingNode *group,
                       void *target)
{
    for (int i = 0; group && i < config_setting_length(group); i++) {
        const SettingNode *node = config_setting_get_elem(group, i);
        if (!find_setting(settings, node_name(node)))
            report_unknown(reader, settings, node);
    }
    for (const Setting *setting = settings; setting->name; setting++) {
        const SettingNode *node = node_member(group, setting->name);
        void *field = (char *)target + setting->offset;
        if (node) {
            if (setting->type)
                setting->type((SettingValue){reader, setting, node}, field);
        } else if (setting->fallback) {
            read_default(reader, setting, field);
        } else if (!setting->required && setting->type == read_group) {
            reader_read_group(reader, setting->members, NULL, field);
        } else if (group && setting->required && !node_misspells(group, settings, setting->name)) {
            g_autofree char *path = config_setting_name(group) ? path_of(group) : g_strdup("");
            reader_problem(reader, group, "\"%s%s%s\" is missing; add it (%s)", path,
                           *path ? "." : "", setting->name, setting->description);
        }
    }
}

/* ---- The plain types ---- */

const char *value_text(SettingValue value)
{
    if (!value.node)
        return NULL;
    const char *text = config_setting_get_string(value.node);
    if (!text)
        value_expected(value, "text in double quotes");
    else if (*text == '\0')
        value_refuse(value, "it is empty; give %s", value.setting->description);
    else if (strlen(text) > MAX_TEXT_BYTES)
        value_refuse(value, "it is longer than the limit of %d bytes", MAX_TEXT_BYTES);
    else if (strpbrk(text, "\n\r\t\f"))
        value_refuse(value,
                     "it holds a line break or tab; look for a missing or stray quote, and write "
                     "a backslash as \\\\");
    else if (!g_utf8_validate(text, -1, NULL))
        value_refuse(value, "it is not UTF-8; save the file as UTF-8");
    else
        return text;
    return NULL;
}

TablePattern *value_table_pattern(SettingValue value)
{
    const char *text = value_text(value);
    g_autoptr(GError) error = NULL;
    TablePattern *pattern = text ? table_pattern_parse(text, &error) : NULL;
    if (error)
        value_refuse(value, "%s", error->message);
    return pattern;
}

SettingValue value_item(SettingValue list, unsigned index)
{
    return (SettingValue){list.reader, list.setting, node_item(list.node, index)};
}

SettingValue value_member(SettingValue group, const char *name)
{
    return (SettingValue){group.reader, find_setting(group.setting->members, name),
                          node_member(group.node, name)};
}

bool value_check_count(SettingValue value)
{
    if (node_count(value.node) < value.setting->least)
        value_refuse(value, "the list is empty; give %s", value.setting->description);
    else if (node_count(value.node) > MAX_ITEMS)
        value_refuse(value, "the list has %u items; the limit is %d", node_count(value.node),
                     MAX_ITEMS);
    else
        return true;
    return false;
}

void read_text(SettingValue value, void *target)
{
    *(char **)target = reader_keep(value.reader, g_strdup(value_text(value)));
}

void read_name(SettingValue value, void *target)
{
    const char *name = value_text(value);
    if (!name)
        return;
    if (name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-")] || strchr(".-", *name) ||
        strlen(name) > MAX_NAME_BYTES)
        value_refuse(value,
                     "use up to %d of a-z, A-Z, 0-9, \"_\", \"-\" and \".\", and start with "
                     "neither of the last two",
                     MAX_NAME_BYTES);
    else
        read_text(value, target);
}

void read_texts(SettingValue value, void *target)
{
    if (!value_check_count(value))
        return;
    g_autoptr(GStrvBuilder) texts = g_strv_builder_new();
    for (unsigned i = 0; i < node_count(value.node); i++) {
        const char *text = value_text(value_item(value, i));
        if (text)
            g_strv_builder_add(texts, text);
    }
    *(char ***)target = g_strv_builder_end(texts);
}

void read_bool(SettingValue value, void *target)
{
    if (config_setting_type(value.node) == CONFIG_TYPE_BOOL)
        *(bool *)target = config_setting_get_bool(value.node);
    else
        value_expected(value, "true or false");
}

void read_integer(SettingValue value, void *target)
{
    const Setting *setting = value.setting;
    g_autofree char *text = node_text(value.node);
    gint64 number = 0;
    if (config_setting_type(value.node) == CONFIG_TYPE_FLOAT ||
        !g_ascii_string_to_signed(text, 10, G_MININT64, G_MAXINT64, &number, NULL))
        value_expected(value, "a whole number");
    else if (number < setting->least || number > setting->most)
        value_refuse(value,
                     "%" PRId64 " is out of range; write a number from %" PRId64 " to %" PRId64,
                     number, setting->least, setting->most);
    else
        *(int64_t *)target = number;
}

void read_unsigned(SettingValue value, void *target)
{
    int64_t number = 0;
    read_integer(value, &number);
    *(unsigned *)target = (unsigned)number;
}

void read_duration(SettingValue value, void *target)
{
    const Setting *setting = value.setting;
    int64_t *duration = target;
    /* Of a bare number, duration_parse() says that its unit is missing. */
    g_autofree char *text =
        config_setting_is_number(value.node) ? node_text(value.node) : g_strdup(value_text(value));
    g_autoptr(GError) error = NULL;
    if (!text)
        return;
    if (setting->most == NEVER && g_ascii_strcasecmp(text, "never") == 0) {
        *duration = NEVER;
    } else if (!duration_parse(text, duration, &error)) {
        reader_problem(value.reader, value.node, "%s: %s", setting->name, error->message);
    } else if (*duration < setting->least || (setting->most > 0 && *duration > setting->most)) {
        bool is_short = *duration < setting->least;
        g_autofree char *limit = duration_format(is_short ? setting->least : setting->most);
        value_refuse(value, "it must be at %s \"%s\"", is_short ? "least" : "most", limit);
    }
}

void read_group(SettingValue value, void *target)
{
    if (config_setting_is_group(value.node))
        reader_read_group(value.reader, value.setting->members, value.node, target);
    else
        value_expected(value, "a group in { }");
}
