/* What a mapping's keys hold, and what a change does to them. */
#include "cachetail/base/clock.h"
#include "cachetail/base/suggest.h"
#include "mapping_reader.h"

#define MAX_FIELDS 1024
#define DEFAULT_JITTER 0.1

/* The place of the value among `choices`; 0 if it is absent, or after reporting why not. */
static unsigned read_choice(SettingValue value, const char *const *choices, size_t count)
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
    if (config_setting_type(node) == CONFIG_TYPE_FLOAT)
        return config_setting_get_float(node);
    if (config_setting_type(node) == CONFIG_TYPE_INT64)
        return config_setting_get_int64(node) == 0 ? 0 : -1;
    const char *text = config_setting_get_string(node);
    char *end = NULL;
    double percent = text ? g_ascii_strtod(text, &end) : 0;
    return end != text && g_str_equal(end, "%") ? percent / 100 : -1;
}

static int64_t read_jitter(SettingValue value, int64_t ttl)
{
    if (!value.node)
        return ttl == NEVER ? 0 : (int64_t)((double)ttl * DEFAULT_JITTER);
    double share = read_share(value.node);
    const char *text = config_setting_get_string(value.node);
    int64_t jitter = 0;
    if (ttl == NEVER)
        reader_problem(value.reader, value.node,
                       "ttl_jitter has no effect with ttl = \"never\"; remove it");
    else if (share >= 0 && share < 1)
        jitter = (int64_t)((double)ttl * share);
    else if (!text || !duration_parse(text, &jitter, NULL) || jitter >= ttl)
        value_refuse(value, "write a share such as \"10%%\", or a duration, that is less than ttl");
    return jitter;
}

static void check_fields(ConfigReader *reader, const SettingNode *node, const Content *content)
{
    size_t count = content->fields ? g_strv_length(content->fields) : 0;
    if (count > MAX_FIELDS) {
        reader_problem(reader, node, "fields: there are more than the limit of %d", MAX_FIELDS);
        return;
    }
    if (count > 1 && content->format == FORMAT_TEXT)
        reader_problem(reader, node, "format \"text\" holds one column, and fields has %zu", count);
    for (size_t i = 0; i < count; i++) {
        const char *field = content->fields[i];
        if (g_str_equal(field, "*"))
            reader_problem(reader, node, "fields: name each column that the value may show");
        for (size_t j = 0; j < i; j++)
            if (g_ascii_strcasecmp(field, content->fields[j]) == 0)
                reader_problem(reader, node, "fields has \"%s\" twice; remove one", field);
    }
}

static void read_value(SettingValue group, const MappingDraft *draft, Mapping *mapping)
{
    static const char *const formats[] = {"json", "json-array", "text", "hash"};
    Content *content = mapping->content = g_memdup2(&draft->content, sizeof(Content));
    content->format = read_choice(value_member(group, "format"), formats, G_N_ELEMENTS(formats));
    content->ttl_jitter = read_jitter(value_member(group, "ttl_jitter"), content->ttl);
    check_fields(group.reader, node_member(group.node, "fields"), content);
    if (content->ttl == NEVER)
        forbid(group, "grace", "has no effect with ttl = \"never\"; remove it");
    if (content->bloom && (node_member(group.node, "load") || content->format == FORMAT_JSON_ARRAY))
        forbid(group, "bloom",
               "knows only whether a row exists, and this value may exist without one; "
               "use it with \"fields\" and a format other than \"json-array\"");
    read_sql(value_member(group, "where"), content_set_where, mapping);
    read_sql(value_member(group, "load"), content_set_load, mapping);
    if (node_member(group.node, "load")) {
        forbid(group, "fields", "and \"load\" both describe the value; keep one");
        forbid(group, "where", "goes with \"fields\"; write the condition in \"load\"");
    }
    forbid(group, "field", "cannot go with a value, which is a whole key; remove one");
    if (!node_member(group.node, "load"))
        forbid(group, "keys_from",
               "cannot go with \"fields\", which finds rows by the key's columns; write \"load\"");
    else if (mapping_names_table(mapping))
        forbid(group, "keys_from", "cannot go with a value whose key has {@database} or {@table}");
    g_autoptr(GError) error = NULL;
    if (!content_check_keys(mapping, &error))
        reader_problem(group.reader, node_member(group.node, "key"), "%s", error->message);
}

void read_content(SettingValue group, const MappingDraft *draft, Mapping *mapping)
{
    static const char *const actions[] = {"delete", "refresh"};
    static const char *const of_value[] = {"where",       "format", "ttl",         "ttl_jitter",
                                           "audit_every", "grace",  "missing_ttl", "bloom"};
    mapping->refresh = read_choice(value_member(group, "action"), actions, 2) == 1;
    mapping->populate = draft->populate;
    mapping->primary_after_write = draft->primary_after_write;
    if (mapping->populate && !mapping->refresh)
        forbid(group, "populate", "has no effect without action = \"refresh\"; add that");
    if (node_member(group.node, "fields") || node_member(group.node, "load")) {
        read_value(group, draft, mapping);
        return;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(of_value); i++)
        forbid(group, of_value[i],
               "has no effect without \"fields\" or \"load\"; add one, or remove this");
    if (mapping->refresh)
        forbid(group, "field", "cannot be refreshed; remove it, or the action");
}

void check_action(SettingValue group, const Mapping *mapping, bool has_redis_all)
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
