/* The `mappings` list. */
#include "cachetail/base/clock.h"
#include "cachetail/base/suggest.h"
#include "cachetail/mapping/content.h"
#include "settings.h"

#define MAX_KEYS 100
#define MAX_SPARE_BYTES 65536 /* in all: each sweep carries them in its journal record */
#define MAX_FIELDS 1024
#define DEFAULT_JITTER 0.1

/* The settings of one mapping that depend on no other. The rest are read later, in a fixed order.
 */
typedef struct {
    char *name;
    char **watch;
    char **spare;
    bool populate;
    bool primary_after_write;
    Content content;
} MappingDraft;

/* clang-format off */

const Setting mapping_settings[] = {
    {"name", read_name, offsetof(MappingDraft, name), "what logs and commands call the mapping",
     .required = true},
    {"table", .description = "database.table", .required = true},
    {"key", .description = "a template such as \"user:{id}\", or a list of them",
     .required = true, .least = 1},
    {"field", .description = "a template for the one field of a hash to delete"},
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

typedef bool SetText(Mapping *mapping, const char *text, GError **error);

static void set_text(const SettingNode *value, const char *text, SetText *set, Mapping *mapping)
{
    g_autoptr(GError) error = NULL;
    if (text && !set(mapping, text, &error))
        value_refuse(value, "%s", error->message);
}

/* Unlike other texts, SQL may have several lines. */
static void read_sql(const SettingNode *value, SetText *set, Mapping *mapping)
{
    if (value && value->kind != SETTING_TEXT)
        value_expected(value, "text in double quotes");
    else if (value)
        set_text(value, value->text, set, mapping);
}

/* ---- Which keys a row has ---- */

static void read_keys(const SettingNode *keys, Mapping *mapping)
{
    if (keys && node_count(keys) > MAX_KEYS)
        value_refuse(keys, "there are more than the limit of %d", MAX_KEYS);
    else if (keys && value_check_count(keys))
        for (unsigned i = 0; i < node_count(keys); i++)
            set_text(node_item(keys, i), value_text(node_item(keys, i)), mapping_add_key, mapping);
}

static const char *condition_text(const SettingNode *value)
{
    if (value->kind == SETTING_BOOL)
        return g_str_equal(value->text, "true") ? "1" : "0";
    if (value->kind == SETTING_TEXT)
        return *value->text ? value_text(value) : "";
    if (value->kind == SETTING_INTEGER)
        return value->text;
    value_expected(value, "text in double quotes, or a whole number");
    return NULL;
}

static void read_when(const SettingNode *when, Mapping *mapping)
{
    if (when->kind != SETTING_GROUP) {
        value_expected(when, "a group in { }");
        return;
    }
    for (unsigned i = 0; i < when->items->len; i++) {
        const SettingNode *column = when->items->pdata[i];
        if (!value_check_count(column))
            continue;
        for (unsigned j = 0; j < node_count(column); j++) {
            const SettingNode *item = node_item(column, j);
            const char *text = condition_text(item);
            bool is_number = item->kind != SETTING_TEXT;
            g_autoptr(GError) error = NULL;
            if (text && !mapping_add_when(mapping, column->name, text, is_number, &error)) {
                value_refuse(when, "%s", error->message);
                return;
            }
        }
    }
}

static void check_spare(const SettingNode *node, char **spare)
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
            node_problem(node, "spare \"%s\": %s", *spare, cause);
    }
    if (total > MAX_SPARE_BYTES)
        node_problem(node, "spare: the globs are longer in all than the limit of %d bytes",
                     MAX_SPARE_BYTES);
}

/* ---- What its keys hold, and what a change does to them ---- */

/* The place of the value among `choices`; 0 if it is absent, or after reporting why not. */
static unsigned read_choice(const SettingNode *value, const char *const *choices, size_t count)
{
    const char *text = value_text(value);
    if (!text)
        return 0;
    for (unsigned i = 0; i < count; i++)
        if (g_ascii_strcasecmp(text, choices[i]) == 0)
            return i;
    g_autofree char *remedy = suggest_remedy(text, choices, count);
    value_refuse(value, "%s", remedy);
    return 0;
}

/* "10%", or the same as a fraction. Negative if it is neither. */
static double read_share(const SettingNode *node)
{
    char *end = NULL;
    double number = g_ascii_strtod(node->text, &end);
    if (node->kind == SETTING_INTEGER || node->kind == SETTING_FRACTION)
        return number;
    return end != node->text && g_str_equal(end, "%") ? number / 100 : -1;
}

static int64_t read_jitter(const SettingNode *value, int64_t ttl)
{
    if (!value)
        return ttl == NEVER ? 0 : (int64_t)((double)ttl * DEFAULT_JITTER);
    double share = read_share(value);
    int64_t jitter = 0;
    if (ttl == NEVER)
        node_problem(value, "ttl_jitter has no effect with ttl = \"never\"; remove it");
    else if (share >= 0 && share < 1)
        jitter = (int64_t)((double)ttl * share);
    else if (!duration_parse(value->text, &jitter, NULL) || jitter >= ttl)
        value_refuse(value, "write a share such as \"10%%\", or a duration, that is less than ttl");
    return jitter;
}

static void check_fields(const SettingNode *node, const Content *content)
{
    size_t count = content->fields ? g_strv_length(content->fields) : 0;
    if (count > MAX_FIELDS) {
        node_problem(node, "fields: there are more than the limit of %d", MAX_FIELDS);
        return;
    }
    if (count > 1 && content->format == FORMAT_TEXT)
        node_problem(node, "format \"text\" holds one column, and fields has %zu", count);
    for (size_t i = 0; i < count; i++) {
        const char *field = content->fields[i];
        if (g_str_equal(field, "*"))
            node_problem(node, "fields: name each column that the value may show");
        for (size_t j = 0; j < i; j++)
            if (g_ascii_strcasecmp(field, content->fields[j]) == 0)
                node_problem(node, "fields has \"%s\" twice; remove one", field);
    }
}

static void forbid(const SettingNode *group, const char *name, const char *why)
{
    const SettingNode *node = node_member(group, name);
    if (node)
        node_problem(node, "\"%s\" %s", name, why);
}

static void read_value(const SettingNode *group, const MappingDraft *draft, Mapping *mapping)
{
    static const char *const formats[] = {"json", "json-array", "text", "hash"};
    Content *content = mapping->content = g_memdup2(&draft->content, sizeof(Content));
    content->format = read_choice(node_member(group, "format"), formats, G_N_ELEMENTS(formats));
    content->ttl_jitter = read_jitter(node_member(group, "ttl_jitter"), content->ttl);
    check_fields(node_member(group, "fields"), content);
    if (content->ttl == NEVER)
        forbid(group, "grace", "has no effect with ttl = \"never\"; remove it");
    if (content->bloom && (node_member(group, "load") || content->format == FORMAT_JSON_ARRAY))
        forbid(group, "bloom",
               "knows only whether a row exists, and this value may exist without one; "
               "use it with \"fields\" and a format other than \"json-array\"");
    read_sql(node_member(group, "where"), content_set_where, mapping);
    read_sql(node_member(group, "load"), content_set_load, mapping);
    if (node_member(group, "load")) {
        forbid(group, "fields", "and \"load\" both describe the value; keep one");
        forbid(group, "where", "goes with \"fields\"; write the condition in \"load\"");
    }
    forbid(group, "field", "cannot go with a value, which is a whole key; remove one");
    forbid(group, "keys_from",
           "cannot go with a value; describe that in a mapping whose table has the key's columns");
    g_autoptr(GError) error = NULL;
    if (!content_check_keys(mapping, &error))
        node_problem(node_member(group, "key"), "%s", error->message);
}

static void read_content(const SettingNode *group, const MappingDraft *draft, Mapping *mapping)
{
    static const char *const actions[] = {"delete", "refresh"};
    static const char *const of_value[] = {"where",       "format", "ttl",         "ttl_jitter",
                                           "audit_every", "grace",  "missing_ttl", "bloom"};
    mapping->refresh = read_choice(node_member(group, "action"), actions, 2) == 1;
    mapping->populate = draft->populate;
    mapping->primary_after_write = draft->primary_after_write;
    if (mapping->populate && !mapping->refresh)
        forbid(group, "populate", "has no effect without action = \"refresh\"; add that");
    if (node_member(group, "fields") || node_member(group, "load")) {
        read_value(group, draft, mapping);
        return;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(of_value); i++)
        forbid(group, of_value[i],
               "has no effect without \"fields\" or \"load\"; add one, or remove this");
    if (mapping->refresh)
        forbid(group, "field", "cannot be refreshed; remove it, or the action");
}

/* After content_link(). */
static void check_action(const SettingNode *group, const Mapping *mapping, bool has_redis_all)
{
    if (bloom_is_on(mapping) && has_redis_all)
        forbid(group, "bloom", "cannot go with redis.all, where nothing can read it");
    if (mapping->refresh && mapping->feeds->len == 0)
        forbid(group, "action",
               "is \"refresh\", but no mapping of this key has \"fields\" or \"load\"; add one");
    else if (mapping->refresh && has_redis_all)
        forbid(group, "action",
               "cannot be \"refresh\" with redis.all, which does not say where a key belongs");
}

/* ---- The list ---- */

static Mapping *read_mapping(const SettingNode *group)
{
    MappingDraft draft = {0};
    reader_read_group(group->reader, mapping_settings, group, &draft);
    TablePattern *table = value_table_pattern(node_member(group, "table"));
    if (!table) /* this one suits any template, so that those are still checked */
        table = table_pattern_parse("*.********", NULL);
    Mapping *mapping = mapping_new(draft.name, table, group->reader->config->path, group->line);
    mapping->watch = draft.watch;
    mapping->spare = draft.spare;
    read_keys(node_member(group, "key"), mapping);
    const SettingNode *field = node_member(group, "field");
    set_text(field, value_text(field), mapping_set_field, mapping);
    if (node_member(group, "when"))
        read_when(node_member(group, "when"), mapping);
    read_sql(node_member(group, "keys_from"), mapping_set_keys_from, mapping);
    check_spare(node_member(group, "spare"), mapping->spare);
    read_content(group, &draft, mapping);
    return mapping;
}

static void set_context(SettingNode *group, unsigned index)
{
    const SettingNode *name = node_member(group, "name");
    char *context = name && name->kind == SETTING_TEXT
                        ? g_strdup_printf("mapping \"%.128s\": ", name->text)
                        : g_strdup_printf("mapping %u: ", index + 1);
    group->context = reader_keep(group->reader, context);
}

void read_mappings(const SettingNode *value, void *target)
{
    GPtrArray *mappings = g_ptr_array_new_with_free_func((GDestroyNotify)mapping_free);
    *(GPtrArray **)target = mappings;
    if (!value_check_count(value))
        return;
    g_autoptr(GPtrArray) groups = g_ptr_array_new();
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < node_count(value); i++) {
        SettingNode *group = node_item(value, i);
        if (group->kind != SETTING_GROUP) {
            value_expected(group, "a mapping in { }");
            continue;
        }
        set_context(group, i);
        Mapping *mapping = read_mapping(group);
        g_ptr_array_add(mappings, mapping);
        g_ptr_array_add(groups, group);
        const Mapping *twin = mapping->name ? g_hash_table_lookup(by_name, mapping->name) : NULL;
        if (twin)
            node_problem(group, "the mapping on line %u has this name too; rename one", twin->line);
        else if (mapping->name)
            g_hash_table_insert(by_name, mapping->name, mapping);
    }
    content_link(mappings);
    bool has_redis_all = node_member(node_member(value->parent, "redis"), "all") != NULL;
    for (unsigned i = 0; i < groups->len; i++)
        check_action(groups->pdata[i], mappings->pdata[i], has_redis_all);
}
