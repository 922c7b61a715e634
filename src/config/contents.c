/* The settings that describe a mapping's value, and what a change does to it. */
#include "cachetail/base/clock.h"
#include "cachetail/base/suggest.h"
#include "settings.h"

#define MAX_FIELDS 1024
#define DEFAULT_JITTER 0.1

/* The place of the node's text among `choices`; 0 if it is absent, or after reporting why not. */
static unsigned read_choice(ConfigReader *reader, const char *name, const SettingNode *node,
                            const char *const *choices, size_t count)
{
    const Setting *setting = mapping_setting(name);
    const char *text = node ? value_text(reader, setting, node) : NULL;
    for (unsigned i = 0; text && i < count; i++)
        if (g_ascii_strcasecmp(text, choices[i]) == 0)
            return i;
    if (text) {
        g_autofree char *remedy = suggest_remedy(text, choices, count);
        reader_refuse(reader, setting, node, "%s", remedy);
    }
    return 0;
}

/* "10%", or the same as a fraction. Negative if it is neither. */
static double read_share(const SettingNode *node)
{
    const char *text = config_setting_get_string(node);
    if (!text) {
        if (config_setting_type(node) == CONFIG_TYPE_FLOAT)
            return config_setting_get_float(node);
        return config_setting_type(node) == CONFIG_TYPE_INT64 && !config_setting_get_int64(node)
                   ? 0
                   : -1;
    }
    char *end = NULL;
    double percent = g_ascii_strtod(text, &end);
    return end > text && g_str_equal(end, "%") ? percent / 100 : -1;
}

static int64_t read_jitter(ConfigReader *reader, const SettingNode *node, int64_t ttl)
{
    double share = node ? read_share(node) : DEFAULT_JITTER;
    const char *text = node ? config_setting_get_string(node) : NULL;
    int64_t jitter = 0;
    if (ttl == NEVER && node)
        reader_problem(reader, node, "ttl_jitter has no effect with ttl = \"never\"; remove it");
    else if (ttl != NEVER && share >= 0 && share < 1)
        jitter = (int64_t)((double)ttl * share);
    else if (node && !(text && duration_parse(text, &jitter, NULL) && jitter < ttl))
        reader_refuse(reader, mapping_setting("ttl_jitter"), node,
                      "write a share such as \"10%%\", or a duration, that is less than ttl");
    return jitter;
}

static void read_sql(ConfigReader *reader, const char *name, const SettingNode *node,
                     bool (*set)(Mapping *, const char *, GError **), Mapping *mapping)
{
    g_autoptr(GError) error = NULL;
    if (!node)
        return;
    /* Unlike other texts, it may have several lines. */
    const char *text = config_setting_get_string(node);
    if (!text)
        reader_expected(reader, mapping_setting(name), node, "text in double quotes");
    else if (!set(mapping, text, &error))
        reader_refuse(reader, mapping_setting(name), node, "%s", error->message);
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

static void forbid(ConfigReader *reader, const SettingNode *group, const char *name,
                   const char *why)
{
    const SettingNode *node = node_member(group, name);
    if (node)
        reader_problem(reader, node, "\"%s\" %s", name, why);
}

static void read_value(ConfigReader *reader, const SettingNode *group, MappingDraft *draft,
                       Mapping *mapping)
{
    static const char *const formats[] = {"json", "json-array", "text", "hash"};
    Content *content = mapping->content = g_new(Content, 1);
    *content = (Content){
        .fields = g_steal_pointer(&draft->fields),
        .format = read_choice(reader, "format", draft->format, formats, G_N_ELEMENTS(formats)),
        .ttl = draft->ttl,
        .ttl_jitter = read_jitter(reader, draft->ttl_jitter, draft->ttl),
        .grace = draft->grace,
        .missing_ttl = draft->missing_ttl,
        .bloom = draft->bloom,
        .audit_every = draft->audit_every,
    };
    check_fields(reader, node_member(group, "fields"), content);
    if (content->ttl == NEVER)
        forbid(reader, group, "grace", "has no effect with ttl = \"never\"; remove it");
    if (content->bloom && (draft->load || content->format == FORMAT_JSON_ARRAY))
        forbid(reader, group, "bloom",
               "knows only whether a row exists, and this value may exist without one; "
               "use it with \"fields\" and a format other than \"json-array\"");
    read_sql(reader, "where", draft->where, content_set_where, mapping);
    read_sql(reader, "load", draft->load, content_set_load, mapping);
    if (draft->load) {
        forbid(reader, group, "fields", "and \"load\" both describe the value; keep one");
        forbid(reader, group, "where", "goes with \"fields\"; write the condition in \"load\"");
    }
    forbid(reader, group, "field", "cannot go with a value, which is a whole key; remove one");
    forbid(reader, group, "keys_from",
           "cannot go with a value; describe that in a mapping whose table has the key's columns");
    g_autoptr(GError) error = NULL;
    if (!content_check_keys(mapping, &error))
        reader_problem(reader, draft->key, "%s", error->message);
}

void read_content(ConfigReader *reader, const SettingNode *group, MappingDraft *draft,
                  Mapping *mapping)
{
    static const char *const actions[] = {"delete", "refresh"};
    static const char *const of_value[] = {"where",       "format", "ttl",         "ttl_jitter",
                                           "audit_every", "grace",  "missing_ttl", "bloom"};
    mapping->refresh = read_choice(reader, "action", draft->action, actions, 2) == 1;
    mapping->populate = draft->populate;
    mapping->primary_after_write = draft->primary_after_write;
    if (mapping->populate && !mapping->refresh)
        forbid(reader, group, "populate", "has no effect without action = \"refresh\"; add that");
    if (node_member(group, "fields") || draft->load) {
        read_value(reader, group, draft, mapping);
        return;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(of_value); i++)
        forbid(reader, group, of_value[i],
               "has no effect without \"fields\" or \"load\"; add one, or remove this");
    if (mapping->refresh)
        forbid(reader, group, "field", "cannot be refreshed; remove it, or the action");
}

void check_action(ConfigReader *reader, const SettingNode *group, const Mapping *mapping)
{
    const SettingNode *root = group;
    while (!config_setting_is_root(root))
        root = config_setting_parent(root);
    if (mapping->content && mapping->content->bloom &&
        node_member(node_member(root, "redis"), "all"))
        forbid(reader, group, "bloom", "cannot go with redis.all, where nothing can read it");
    if (mapping->refresh && mapping->feeds->len == 0)
        forbid(reader, group, "action",
               "is \"refresh\", but no mapping of this key has \"fields\" or \"load\"; add one");
    else if (mapping->refresh && node_member(node_member(root, "redis"), "all"))
        forbid(reader, group, "action",
               "cannot be \"refresh\" with redis.all, which does not say where a key belongs");
}
