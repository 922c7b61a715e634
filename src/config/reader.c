#include "reader.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/base/suggest.h"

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

unsigned node_count(const SettingNode *node)
{
    return node->kind == SETTING_LIST ? node->items->len : 1;
}

SettingNode *node_item(const SettingNode *node, unsigned index)
{
    return node->kind == SETTING_LIST ? node->items->pdata[index] : (SettingNode *)node;
}

void node_problem(const SettingNode *node, const char *format, ...)
{
    ConfigReader *reader = node->reader;
    if (++reader->problem_count > MOST_PROBLEMS)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    Problem *problem = reader_keep(reader, g_new(Problem, 1));
    *problem = (Problem){node->line, reader_keep(reader, g_strconcat(node->context, cause, NULL))};
    reader->problems = g_slist_prepend(reader->problems, problem);
}

/* "mysql.tls.ca_file". It stops at a mapping, which the context names. */
static char *path_of(const SettingNode *node)
{
    GString *path = g_string_new(NULL);
    for (; node->parent; node = node->parent) {
        if (node->name)
            g_string_prepend(g_string_prepend(path, path->len > 0 ? "." : ""), node->name);
        else if (path->len > 0)
            break;
    }
    return g_string_free(path, FALSE);
}

void value_refuse(const SettingNode *value, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *path = path_of(value);
    const char *text = value->kind == SETTING_TEXT && !value->setting->secret ? value->text : NULL;
    /* A string that ran on past its line may have swallowed a password. */
    if (text && strlen(text) <= MOST_QUOTED_BYTES && !strchr(text, '\n'))
        node_problem(value, "%s \"%s\": %s", path, text, cause);
    else
        node_problem(value, "%s: %s", path, cause);
}

void value_expected(const SettingNode *value, const char *wanted)
{
    static const char *const found[] = {
        [SETTING_GROUP] = "a group",       [SETTING_INTEGER] = "a number",
        [SETTING_FRACTION] = "a fraction", [SETTING_TEXT] = "text",
        [SETTING_BOOL] = "true or false",  [SETTING_LIST] = "a list",
    };
    g_autofree char *path = path_of(value);
    node_problem(value, "%s: found %s; expected %s (%s)", path, found[value->kind], wanted,
                 value->setting->description);
}

static const Setting *find_setting(const Setting *settings, const char *name)
{
    for (; settings->name; settings++)
        if (g_ascii_strcasecmp(settings->name, name) == 0)
            return settings;
    return NULL;
}

/* Gives the setting that was probably meant, or NULL. */
static const char *report_unknown(ConfigReader *reader, const Setting *settings,
                                  const SettingNode *node)
{
    const char *name = node->name;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (; settings->name; settings++)
        g_ptr_array_add(names, (char *)settings->name);
    g_autofree char *remedy = suggest_remedy(name, (const char *const *)names->pdata, names->len);
    const char *meant = suggest_nearest(name, (const char *const *)names->pdata, names->len);

    g_autoptr(GString) homes =
        g_string_new(find_setting(reader->root_settings, name) ? "the top level" : "");
    for (const Setting *group = reader->root_settings; group->name; group++)
        if (group->members && find_setting(group->members, name))
            g_string_append_printf(homes, "%s\"%s\"", homes->len > 0 ? " or " : "", group->name);
    g_autofree char *path = path_of(node);
    if (!meant && homes->len > 0)
        node_problem(node, "unknown setting \"%s\"; it belongs in %s", path, homes->str);
    else
        node_problem(node, "unknown setting \"%s\"; %s", path, remedy);
    return meant;
}

/* NOLINTNEXTLINE(misc-no-recursion): brackets nest only so deep */
static void bind_node(SettingNode *node, ConfigReader *reader, const Setting *setting)
{
    node->reader = reader;
    node->setting = setting;
    node->context = node->parent->context;
    for (unsigned i = 0; i < node->items->len; i++)
        bind_node(node->items->pdata[i], reader, setting);
}

static void read_default(ConfigReader *reader, const Setting *setting, void *target)
{
    g_autofree char *text = g_strdup_printf("%s = %s;", setting->name, setting->fallback);
    g_autoptr(SettingNode) root = syntax_parse(bytes_of_text(text), &(unsigned){0}, NULL);
    bind_node(root->items->pdata[0], reader, setting);
    setting->type(root->items->pdata[0], target);
}

void reader_read_group(ConfigReader *reader, const Setting *settings, const SettingNode *group,
                       void *target)
{
    /* A required setting that is misspelt is reported once, and not as missing too. */
    g_autoptr(GPtrArray) misspelt = g_ptr_array_new();
    for (unsigned i = 0; group && i < group->items->len; i++) {
        SettingNode *node = group->items->pdata[i];
        bind_node(node, reader, find_setting(settings, node->name));
        if (!node->setting)
            g_ptr_array_add(misspelt, (char *)report_unknown(reader, settings, node));
    }
    for (const Setting *setting = settings; setting->name; setting++) {
        const SettingNode *node = node_member(group, setting->name);
        void *field = (char *)target + setting->offset;
        if (node) {
            if (setting->type)
                setting->type(node, field);
        } else if (setting->fallback) {
            read_default(reader, setting, field);
        } else if (!setting->required && setting->type == read_group) {
            reader_read_group(reader, setting->members, NULL, field);
        } else if (group && setting->required && !g_ptr_array_find(misspelt, setting->name, NULL)) {
            g_autofree char *path = group->name ? path_of(group) : g_strdup("");
            node_problem(group, "\"%s%s%s\" is missing; add it (%s)", path, *path ? "." : "",
                         setting->name, setting->description);
        }
    }
}

/* ---- The plain types ---- */

const char *value_text(const SettingNode *value)
{
    if (!value)
        return NULL;
    const char *text = value->text;
    if (value->kind != SETTING_TEXT)
        value_expected(value, "text in double quotes");
    else if (*text == '\0')
        value_refuse(value, "it is empty; give %s", value->setting->description);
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

TablePattern *value_table_pattern(const SettingNode *value)
{
    const char *text = value_text(value);
    g_autoptr(GError) error = NULL;
    TablePattern *pattern = text ? table_pattern_parse(text, &error) : NULL;
    if (error)
        value_refuse(value, "%s", error->message);
    return pattern;
}

bool value_check_count(const SettingNode *value)
{
    if (node_count(value) < value->setting->least)
        value_refuse(value, "the list is empty; give %s", value->setting->description);
    else if (node_count(value) > MAX_ITEMS)
        value_refuse(value, "the list has %u items; the limit is %d", node_count(value), MAX_ITEMS);
    else
        return true;
    return false;
}

void read_text(const SettingNode *value, void *target)
{
    *(char **)target = reader_keep(value->reader, g_strdup(value_text(value)));
}

void read_name(const SettingNode *value, void *target)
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

void read_texts(const SettingNode *value, void *target)
{
    if (!value_check_count(value))
        return;
    g_autoptr(GStrvBuilder) texts = g_strv_builder_new();
    for (unsigned i = 0; i < node_count(value); i++) {
        const char *text = value_text(node_item(value, i));
        if (text)
            g_strv_builder_add(texts, text);
    }
    *(char ***)target = g_strv_builder_end(texts);
}

void read_bool(const SettingNode *value, void *target)
{
    if (value->kind == SETTING_BOOL)
        *(bool *)target = g_str_equal(value->text, "true");
    else
        value_expected(value, "true or false");
}

void read_integer(const SettingNode *value, void *target)
{
    const Setting *setting = value->setting;
    gint64 number = 0;
    if (!g_ascii_string_to_signed(value->text, 10, G_MININT64, G_MAXINT64, &number, NULL))
        value_expected(value, "a whole number");
    else if (number < setting->least || number > setting->most)
        value_refuse(value,
                     "%" PRId64 " is out of range; write a number from %" PRId64 " to %" PRId64,
                     number, setting->least, setting->most);
    else
        *(int64_t *)target = number;
}

void read_unsigned(const SettingNode *value, void *target)
{
    int64_t number = 0;
    read_integer(value, &number);
    *(unsigned *)target = (unsigned)number;
}

void read_duration(const SettingNode *value, void *target)
{
    const Setting *setting = value->setting;
    int64_t *duration = target;
    /* Of a bare number, duration_parse() says that its unit is missing. */
    bool is_number = value->kind == SETTING_INTEGER || value->kind == SETTING_FRACTION;
    const char *text = is_number ? value->text : value_text(value);
    g_autoptr(GError) error = NULL;
    if (!text)
        return;
    if (setting->most == NEVER && g_ascii_strcasecmp(text, "never") == 0) {
        *duration = NEVER;
    } else if (!duration_parse(text, duration, &error)) {
        node_problem(value, "%s: %s", setting->name, error->message);
    } else if (*duration < setting->least || (setting->most > 0 && *duration > setting->most)) {
        bool is_short = *duration < setting->least;
        g_autofree char *limit = duration_format(is_short ? setting->least : setting->most);
        value_refuse(value, "it must be at %s \"%s\"", is_short ? "least" : "most", limit);
    }
}

void read_group(const SettingNode *value, void *target)
{
    if (value->kind == SETTING_GROUP)
        reader_read_group(value->reader, value->setting->members, value, target);
    else
        value_expected(value, "a group in { }");
}
