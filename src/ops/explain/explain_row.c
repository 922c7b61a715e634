/* The keys of a row. The row is read from MySQL, which spells its values as the tail would. Where
 * MySQL has no such row, or does not answer, the keys come from the values as they were given. */
#include "../row_query.h"
#include "cachetail/base/error.h"
#include "cachetail/base/suggest.h"
#include "cachetail/mapping/sweep.h"
#include "cachetail/ops/explain.h"
#include "explain_cache.h"

#define MOST_ROWS 20
#define MOST_LOOKED_UP 100

typedef struct {
    char *column;
    Value value;
    GString *decoded; /* for a binary column, the bytes that the value gives in hex; or NULL */
} RowCondition;

typedef struct {
    GArray *conditions;
    Server *server; /* or NULL */
    Schema *schema;
    Table *table;
    CacheProbe *cache;
    json_t *result;
    GHashTable *seen;
    const Use *use; /* the mapping that is being explained */
} RowExplanation;

static void condition_clear(void *data)
{
    RowCondition *condition = data;
    g_free(condition->column);
    if (condition->decoded != NULL)
        g_string_free(condition->decoded, TRUE);
}

/* A binary value is given as a UUID or in hex. If that text is short enough to fit the column, it
 * may also be the value itself, and rows are looked for by both. */
static void decode_condition(RowCondition *condition, const Column *column)
{
    const char *text = (const char *)condition->value.text.data;
    if ((column->type != COLUMN_BINARY && column->type != COLUMN_VARBINARY) ||
        !g_regex_match_simple("^(0x)?([[:xdigit:]]{2}-?)++$", text, 0, 0))
        return;
    condition->decoded = g_string_new(NULL);
    bytes_append_unhexed(condition->decoded, condition->value.text);
    if (condition->value.text.len > column->length)
        condition->value.text = bytes_of_string(condition->decoded);
}

static bool parse_conditions(RowExplanation *explanation, char *const *words, GError **error)
{
    for (; *words != NULL; words++) {
        const char *equals = strchr(*words, '=');
        if (equals == NULL || equals == *words)
            return error_config(error,
                                "expected COLUMN=VALUE after the table, found \"%s\"; a key with a "
                                "space needs quotes",
                                *words);
        RowCondition condition = {
            g_strndup(*words, (size_t)(equals - *words)),
            {g_str_equal(equals + 1, "NULL") ? VALUE_NULL : VALUE_KNOWN, bytes_of_text(equals + 1)},
            NULL};
        g_array_append_val(explanation->conditions, condition);
    }
    return true;
}

/* ---- The table ---- */

static bool refuse_table(const Config *config, const char *name, GError **error)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    for (unsigned i = 0; i < config->mappings->len; i++) {
        char *text = ((const Mapping *)config->mappings->pdata[i])->table->text;
        if (*text != '\0' && !g_ptr_array_find_with_equal_func(tables, text, g_str_equal, NULL))
            g_ptr_array_add(tables, text);
    }
    g_autofree char *remedy = suggest_remedy(name, (const char *const *)tables->pdata, tables->len);
    return error_config(error, "no mapping is of the table \"%s\"; %s", name, remedy);
}

static bool has_sql(const Mapping *mapping)
{
    return mapping->keys_from != NULL || mapping->content != NULL;
}

/* Has the tables that the mappings' SQL reads tracked. A name without its database is tried in each
 * database that a mapping names outright. */
static bool track_tables(RowExplanation *explanation, const Config *config, const char *name,
                         GError **error)
{
    for (unsigned m = 0; m < config->mappings->len; m++) {
        const TablePattern *pattern = ((const Mapping *)config->mappings->pdata[m])->table;
        for (const TableGlob *glob = pattern->globs; glob < pattern->globs + pattern->count;
             glob++) {
            if (glob->database[1] == NULL && strchr(name, '.') == NULL)
                schema_track(explanation->schema, glob->database[0], name);
            if (glob->stars == 0 && has_sql(config->mappings->pdata[m]))
                schema_track(explanation->schema, glob->database[0], glob->table[0]);
        }
    }
    return explanation->server == NULL ||
           schema_fetch_all(explanation->schema, explanation->server, error);
}

static bool find_bare_table(RowExplanation *explanation, const char *name, GError **error)
{
    g_autoptr(GList) tables = schema_tables(explanation->schema);
    for (const GList *link = tables; link != NULL; link = link->next) {
        Table *table = link->data, *other = explanation->table;
        if (table->uses->len == 0 ||
            schema_find(explanation->schema, table->database, name) != table)
            continue;
        if (other != NULL) {
            bool is_first = strcmp(other->database, table->database) < 0;
            return error_config(error, "both %s.%s and %s.%s are mapped; name the database too",
                                (is_first ? other : table)->database, name,
                                (is_first ? table : other)->database, name);
        }
        explanation->table = table;
    }
    return true;
}

static bool find_table(RowExplanation *explanation, const Config *config, const char *name,
                       GError **error)
{
    g_autoptr(TablePattern) full = table_pattern_parse(name, NULL);
    const TableGlob *sole = full != NULL ? table_pattern_sole_name(full) : NULL;
    g_autoptr(GError) failure = NULL;
    if (!track_tables(explanation, config, name, &failure))
        g_clear_pointer(&explanation->server, server_close);
    explain_add_error(explanation->result, failure);
    if (sole != NULL)
        explanation->table = schema_track(explanation->schema, sole->database[0], sole->table[0]);
    if (explanation->table != NULL && explanation->table->uses->len == 0)
        explanation->table = NULL;
    if (full == NULL && !find_bare_table(explanation, name, error))
        return false;
    if (explanation->table == NULL && strchr(name, '*') != NULL)
        return error_config(error, "\"%s\" has a *; name one table", name);
    return explanation->table != NULL || refuse_table(config, name, error);
}

static bool read_table(RowExplanation *explanation, const Config *config, GError **error)
{
    if (!schema_fetch_all(explanation->schema, explanation->server, error))
        return false;
    const Table *table = explanation->table;
    if (table->access != TABLE_READABLE)
        return error_fail(error, "%s.%s %s", table->database, table->name,
                          table_access_text(table->access));
    for (unsigned i = 0; i < explanation->conditions->len; i++) {
        RowCondition *condition = &g_array_index(explanation->conditions, RowCondition, i);
        const TableColumn *found = columns_find(table->columns, condition->column);
        if (found == NULL) {
            g_autofree char *missing = columns_describe_missing(table->columns, table->database,
                                                                table->name, condition->column);
            return error_config(error, "%s", missing);
        }
        decode_condition(condition, found->type);
    }
    return server_restrict(explanation->server, config->load_timeout, error);
}

/* ---- Its keys ---- */

static void add_entry(RowExplanation *explanation, json_t *entry, Bytes key, Bytes field)
{
    if (!g_hash_table_add(explanation->seen, json_dumps(entry, JSON_COMPACT)))
        return;
    if (key.data != NULL)
        json_object_set_new(entry, "redis",
                            cache_probe_look(explanation->cache, explanation->result, key, field));
    json_array_append(json_object_get(explanation->result, "keys"), entry);
}

static void add_none(RowExplanation *explanation, const char *why)
{
    json_auto_t *entry = json_pack("{ss ss so}", "mapping", explanation->use->mapping->name, "kind",
                                   "none", "why", jsonify_text(why));
    add_entry(explanation, entry, NO_FIELD, NO_FIELD);
}

static void add_key(RowExplanation *explanation, size_t number, const Value *values)
{
    const Use *use = explanation->use;
    json_auto_t *entry = json_pack("{ss ss}", "mapping", use->mapping->name, "kind", "key");
    g_autoptr(GString) text = g_string_new(NULL);
    size_t len = 0;
    Rendered rendered = mapping_render(use->mapping, number, &use->match, values, text, &len);
    if (rendered == RENDERED_KEY) {
        Bytes key = bytes_of(text->str, len), field = NO_FIELD;
        jsonify_bytes(entry, "key", key);
        if (use->mapping->field != NULL)
            jsonify_bytes(entry, "field", field = bytes_of(text->str + len, text->len - len));
        add_entry(explanation, entry, key, field);
        return;
    }
    const Column *columns[MAX_INPUTS];
    schema_key_columns(explanation->schema, explanation->table, use->mapping, columns);
    g_autoptr(Pb__Sweep) sweep =
        rendered == RENDERED_PARTIAL
            ? mapping_sweep(use->mapping, number, &use->match, values, columns, "")
            : NULL;
    g_autofree char *shape = sweep != NULL ? sweep_text(sweep) : NULL;
    g_autofree char *why = g_strdup_printf("%s has a column that is NULL, or is spared",
                                           template_text(use->mapping->keys[number]));
    if (shape == NULL) {
        add_none(explanation, why);
        return;
    }
    json_object_update_new(entry,
                           json_pack("{ss so}", "kind", "sweep", "shape", jsonify_text(shape)));
    add_entry(explanation, entry, NO_FIELD, NO_FIELD);
}

static void add_keys(const Value *values, void *data)
{
    RowExplanation *explanation = data;
    for (size_t number = 0; number < explanation->use->mapping->key_count; number++)
        add_key(explanation, number, values);
}

static bool add_row(RowExplanation *explanation, Value *values, GError **error)
{
    const Mapping *mapping = explanation->use->mapping;
    bool looks_up = mapping->keys_from != NULL && explanation->server != NULL;
    for (size_t i = 0; i < mapping->input_count; i++)
        if (mapping->inputs[i].in_lookup && values[i].state == VALUE_UNKNOWN)
            looks_up = false;
    if (!row_query_meets_when(mapping, explanation->table, values))
        add_none(explanation, "the row does not meet `when`");
    else if (!looks_up)
        add_keys(values, explanation);
    else
        return row_query_follow_lookup(explanation->server->sql, explanation->table, mapping,
                                       values, MOST_LOOKED_UP, add_keys, explanation, error);
    return true;
}

static SqlResult *select_rows(const RowExplanation *explanation, GError **error)
{
    g_autoptr(GString) select = row_query_select(explanation->use->mapping, explanation->table);
    for (unsigned i = 0; i < explanation->conditions->len; i++) {
        const RowCondition *condition = &g_array_index(explanation->conditions, RowCondition, i);
        const TableColumn *found = columns_find(explanation->table->columns, condition->column);
        g_autofree char *name = sql_name(found->name);
        g_string_append_printf(select, " %s (%s <=> ", i == 0 ? "WHERE" : "AND", name);
        /* A BIT's value is raw bytes, which is not how anyone would write it here. */
        if (found->type->type == COLUMN_BIT ||
            !sql_append_value(select, &condition->value, found->type)) {
            error_config(error, "rows cannot be found by %s, a %s; use another column", found->name,
                         found->type->column_type);
            return NULL;
        }
        if (condition->decoded != NULL) {
            g_string_append_printf(select, " OR %s = ", name);
            sql_append_literal(select, bytes_of_string(condition->decoded));
        }
        g_string_append_c(select, ')');
    }
    g_string_append_printf(select, " LIMIT %d", MOST_ROWS);
    return sql_query_bounded(explanation->server->sql, bytes_of_string(select), MOST_ROWS, error);
}

static bool add_given(RowExplanation *explanation, GError **error)
{
    const Mapping *mapping = explanation->use->mapping;
    Value values[MAX_INPUTS];
    for (size_t i = 0; i < mapping->input_count; i++)
        values[i] = (Value){.state = VALUE_UNKNOWN};
    for (unsigned i = 0; i < explanation->conditions->len; i++) {
        const RowCondition *condition = &g_array_index(explanation->conditions, RowCondition, i);
        int input = mapping_find_input(mapping, condition->column);
        if (input >= 0)
            values[input] = condition->value;
    }
    return add_row(explanation, values, error);
}

static bool add_mapping(RowExplanation *explanation, GError **error)
{
    if (explanation->server == NULL)
        return add_given(explanation, error);
    const Mapping *mapping = explanation->use->mapping;
    g_autofree char *fault = schema_find_fault(explanation->schema, explanation->table, mapping);
    if (fault != NULL)
        return error_fail(error, "mapping \"%s\" cannot be applied: %s", mapping->name, fault);
    g_autoptr(SqlResult) rows = select_rows(explanation, error);
    if (rows == NULL)
        return false;
    json_object_set_new(explanation->result, "rows", json_integer((json_int_t)rows->row_count));
    json_object_set_new(explanation->result, "more", json_boolean(rows->row_count == MOST_ROWS));
    for (size_t row = 0; row < rows->row_count; row++) {
        Value values[MAX_INPUTS];
        row_query_read(mapping, rows, row, values);
        if (!add_row(explanation, values, error))
            return false;
    }
    return rows->row_count > 0 || add_given(explanation, error);
}

/* A mistake in the command ends it. A server's failure is noted in the result, and the rest goes
 * on. */
static bool note_failure(RowExplanation *explanation, const GError *failure, GError **error)
{
    if (error_is_config(failure))
        return error_config(error, "%s", failure->message);
    explain_add_error(explanation->result, failure);
    return true;
}

static bool explain_table(RowExplanation *explanation, const Config *config, const char *name,
                          GError **error)
{
    g_autoptr(GError) failure = NULL;
    explanation->server = server_connect_source(&config->mysql, &failure);
    explain_add_error(explanation->result, failure);
    g_clear_error(&failure);
    explanation->schema =
        schema_new(config, explanation->server != NULL && explanation->server->folds_names);
    const Table *table = find_table(explanation, config, name, error) ? explanation->table : NULL;
    if (table == NULL)
        return false;
    json_object_set_new(explanation->result, "table",
                        jsonify_format("%s.%s", table->database, table->name));
    if (explanation->server != NULL && !read_table(explanation, config, &failure))
        g_clear_pointer(&explanation->server, server_close);
    bool going = note_failure(explanation, failure, error);
    for (unsigned i = 0; going && i < table->uses->len; i++) {
        g_clear_error(&failure);
        explanation->use = &g_array_index(table->uses, Use, i);
        going = add_mapping(explanation, &failure) || note_failure(explanation, failure, error);
    }
    return going;
}

json_t *explain_row(const Config *config, const char *table, char *const *conditions,
                    GError **error)
{
    json_auto_t *result =
        json_pack("{sn sn sb s[] s[]}", "table", "rows", "more", false, "keys", "errors");
    g_autoptr(CacheProbe) cache = cache_probe_new(&config->redis);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
    g_autoptr(GArray) parsed = g_array_new(FALSE, FALSE, sizeof(RowCondition));
    g_array_set_clear_func(parsed, condition_clear);
    RowExplanation explanation = {
        .conditions = parsed, .cache = cache, .result = result, .seen = seen};
    bool answered = parse_conditions(&explanation, conditions, error) &&
                    explain_table(&explanation, config, table, error);
    schema_free(explanation.schema);
    server_close(explanation.server);
    return answered ? json_incref(result) : NULL;
}
