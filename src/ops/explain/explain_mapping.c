/* Explains a mapping: what its SQL has become. */
#include "cachetail/base/error.h"
#include "cachetail/base/jsonify.h"
#include "cachetail/mysql/catalog.h"
#include "cachetail/ops/explain.h"
#include "cachetail/schema/schema_fetch.h"

static json_t *describe_when(const Mapping *mapping)
{
    json_t *when = json_object();
    for (size_t input = 0; input < mapping->input_count; input++) {
        json_auto_t *values = json_array();
        bool is_number = false;
        const char *text = NULL;
        for (size_t n = 0; (text = mapping_when_value(mapping, input, n, &is_number)) != NULL;
             n++) {
            gint64 number = 0;
            bool fits = is_number &&
                        g_ascii_string_to_signed(text, 10, G_MININT64, G_MAXINT64, &number, NULL);
            json_array_append_new(values, fits ? json_integer(number) : jsonify_text(text));
        }
        if (json_array_size(values) > 0)
            json_object_set(when, mapping->inputs[input].name, values);
    }
    return when;
}

/* `from` may be NULL. */
static json_t *describe_filters(const Mapping *mapping, const Derivation *from)
{
    json_t *filters = json_array();
    for (unsigned i = 0; from != NULL && i < from->filters->len; i++) {
        const RowFilter *filter = &g_array_index(from->filters, RowFilter, i);
        json_array_append_new(filters,
                              jsonify_format("%s %s%s%s", mapping->inputs[filter->input].name,
                                             orders_text(filter->orders),
                                             filter->constant != NULL ? " " : "",
                                             filter->constant != NULL ? filter->constant : ""));
    }
    return filters;
}

static void describe_parts(json_t *object, const Schema *schema, const Mapping *mapping)
{
    static const char *const sources[] = {"unknown", "row", "lookup"};
    const Mapping *declared = mapping_declared(mapping);
    const Derivation *derivation = mapping->derivation;
    for (size_t i = 0; i < declared->input_count; i++) {
        const char *part = declared->inputs[i].name;
        if (!declared->inputs[i].in_key)
            continue;
        PartSource source = derivation != NULL ? derivation->sources[i]
                            : columns_find(schema_result(schema, mapping), part) != NULL
                                ? PART_FROM_LOOKUP
                                : PART_FROM_ROW;
        json_object_set_new(json_object_get(object, "parts"), part, json_string(sources[source]));
        if (source == PART_FROM_ROW)
            json_object_set_new(json_object_get(object, "columns"), part,
                                jsonify_text(mapping->inputs[i].name));
        if (source == PART_UNKNOWN)
            json_object_set_new(json_object_get(object, "why"), part,
                                json_string(derivation->why[i]));
    }
}

static json_t *describe(const Schema *schema, const Mapping *mapping)
{
    const Derivation *from = mapping->derivation;
    json_t *watch = mapping->watch != NULL ? json_array() : json_null();
    for (char **name = mapping->watch; name != NULL && *name != NULL; name++)
        json_array_append_new(watch, jsonify_text(*name));
    const char *lookup = mapping->keys_from_pattern != NULL ? mapping->keys_from_pattern
                         : mapping->keys_from != NULL       ? mapping->keys_from->text
                                                            : NULL;
    json_t *object = json_pack(
        "{ss so ss? so so so ss? sb s{} s{} s{}}", "mapping", mapping->name, "table",
        from != NULL ? jsonify_format("%s.%s", from->database, from->table)
                     : jsonify_text(mapping->table->text),
        "alias", from != NULL ? from->alias : NULL, "watch", watch, "when", describe_when(mapping),
        "filters", describe_filters(mapping, from), "keys_from", lookup, "old_rows_only",
        from != NULL && from->takes_old_rows_only, "parts", "columns", "why");
    describe_parts(object, schema, mapping);
    return object;
}

/* The first of its shards stands for all. */
static bool track_table(Schema *schema, Server *server, const Mapping *mapping, GError **error)
{
    g_autoptr(GPtrArray) names = catalog_list(server, error);
    for (unsigned i = 0; names != NULL && i < names->len; i++) {
        const TableName *name = names->pdata[i];
        if (table_pattern_match(mapping->table, name->database, name->name, server->folds_names,
                                NULL))
            return schema_track(schema, name->database, name->name) != NULL;
    }
    return names != NULL && error_config(error, "no table matches %s", mapping->table->text);
}

static bool add_mappings(json_t *list, const Config *config, const Mapping *mapping, GError **error)
{
    g_autoptr(Server) server = server_connect_source(&config->mysql, error);
    if (server == NULL)
        return false;
    g_autoptr(Schema) schema = schema_new(config, server->folds_names);
    bool has_table = mapping_query(mapping) == NULL;
    if ((has_table && !track_table(schema, server, mapping, error)) ||
        !schema_fetch_all(schema, server, error))
        return false;
    g_autofree char *fault = schema_find_mapping_fault(schema, mapping);
    if (fault != NULL)
        return error_config(error, "%s", fault);
    if (has_table)
        json_array_append_new(list, describe(schema, mapping));
    const GPtrArray *compilations = schema_compilations(schema, mapping);
    for (unsigned i = 0; i < compilations->len; i++) {
        const CompiledQuery *compiled = ((const Compilation *)compilations->pdata[i])->compiled;
        for (unsigned m = 0; compiled != NULL && m < compiled->mappings->len; m++)
            json_array_append_new(list, describe(schema, compiled->mappings->pdata[m]));
    }
    return true;
}

json_t *explain_mapping(const Config *config, const char *name, GError **error)
{
    const Mapping *mapping = config_find_mapping(config, name, error);
    json_auto_t *list = json_array();
    if (mapping != NULL && add_mappings(list, config, mapping, error))
        return json_incref(list);
    if (mapping != NULL)
        g_prefix_error(error, "%s:%u: mapping \"%s\": ", mapping->file, mapping->line, name);
    return NULL;
}
