/* Keeps the mappings' SQL compiled against the tables as they are at the tail's position. The
 * derived mappings are among those tables' uses, so rows, cascades and DDL reach them as they do
 * any other. */
#include "schema_private.h"

#include "cachetail/base/error.h"
#include "cachetail/mapping/content.h"
#include "cachetail/mapping/keys_from.h"
#include "cachetail/sql/quote.h"

static void mark_stale(Schema *schema, Compilation *compilation)
{
    if (!compilation->is_stale)
        g_queue_push_tail(&schema->stale, compilation);
    compilation->is_stale = true;
}

/* ---- Which there are ---- */

static bool has_subquery(const UserStatement *statement)
{
    for (unsigned i = 0; i < statement->tree->expressions->len; i++)
        if (expression_at(statement->tree->expressions, i)->select != NULL)
            return true;
    return false;
}

/* NULL if the mapping has none that reads tables. */
static const UserStatement *find_statement(const Mapping *mapping, SqlSetting setting)
{
    const Content *content = mapping->content;
    switch (setting) {
    case SQL_QUERY:
        return mapping->query;
    case SQL_LOAD:
        return content != NULL ? content->load : NULL;
    case SQL_WHERE:
        return content != NULL && content->where_select != NULL &&
                       has_subquery(content->where_select)
                   ? content->where_select
                   : NULL;
    case SQL_KEYS_FROM:
        return mapping->keys_from;
    }
    g_assert_not_reached();
}

const char *sql_setting_name(SqlSetting setting)
{
    return (const char *[]){"query", "load", "where", "keys_from"}[setting];
}

/* Shards share one unless their names make a difference to it. `table` may be NULL. */
static Compilation *find_compilation(Schema *schema, const Mapping *mapping, SqlSetting setting,
                                     const Table *table)
{
    bool is_own = mapping_names_table(mapping) || setting == SQL_WHERE ||
                  (setting == SQL_KEYS_FROM && mapping->keys_from_pattern != NULL);
    bool by_database = is_own || find_statement(mapping, setting)->tree->has_bare_tables;
    g_autofree char *identity = g_strdup_printf("%s %d %s\xff%s", mapping->name, setting,
                                                table != NULL && by_database ? table->database : "",
                                                table != NULL && is_own ? table->name : "");
    Compilation *compilation = g_hash_table_lookup(schema->compilations, identity);
    if (compilation != NULL)
        return compilation;
    compilation = g_new(Compilation, 1);
    *compilation = (Compilation){mapping, setting, g_steal_pointer(&identity),
                                 .tables = g_ptr_array_new(), .reads = g_ptr_array_new()};
    compilation->database = g_strdup(table != NULL ? table->database : mapping->database);
    if (table != NULL) {
        compilation->table = g_strdup(table->name);
        table_pattern_match(mapping->table, compilation->database, compilation->table,
                            schema->folds_names, &compilation->match);
    }
    compilation->match.is_named = true;
    g_hash_table_insert(schema->compilations, compilation->identity, compilation);
    g_ptr_array_add(schema_of_mapping(schema, mapping)->compilations, compilation);
    return compilation;
}

void compilations_add(Schema *schema, const Mapping *mapping, Table *table)
{
    for (SqlSetting setting = SQL_QUERY; setting <= SQL_KEYS_FROM; setting++) {
        if (find_statement(mapping, setting) == NULL)
            continue;
        Compilation *compilation = find_compilation(schema, mapping, setting, table);
        mark_stale(schema, compilation);
        if (table == NULL)
            continue;
        g_ptr_array_add(compilation->tables, table);
        g_ptr_array_add(table->compilations, compilation);
    }
}

void compilation_free(void *data)
{
    Compilation *compilation = data;
    compiled_query_free(compilation->compiled);
    g_ptr_array_unref(compilation->tables);
    g_ptr_array_unref(compilation->reads);
    g_free(compilation->identity);
    g_free(compilation->database);
    g_free(compilation->table);
    g_free(compilation->fault);
    g_free(compilation);
}

/* Takes its mappings off the tables that it reads, and forgets those. */
static void release(Schema *schema, Compilation *compilation)
{
    for (unsigned t = 0; t < compilation->reads->len; t++) {
        Table *table = compilation->reads->pdata[t];
        g_ptr_array_remove_fast(table->readers, compilation);
        for (unsigned i = table->uses->len; compilation->compiled != NULL && i-- > 0;) {
            const Mapping *mapping = g_array_index(table->uses, Use, i).mapping;
            if (mapping_declared(mapping) == compilation->mapping &&
                g_ptr_array_find(compilation->compiled->mappings, mapping, NULL))
                g_array_remove_index(table->uses, i);
        }
    }
    g_ptr_array_set_size(compilation->reads, 0);
    g_clear_pointer(&compilation->compiled, compiled_query_free);
    schema->generation++;
}

void compilations_remove(Schema *schema, Table *table)
{
    for (unsigned i = 0; i < table->compilations->len; i++) {
        Compilation *compilation = table->compilations->pdata[i];
        g_ptr_array_remove_fast(compilation->tables, table);
        if (compilation->tables->len > 0)
            continue;
        release(schema, compilation);
        g_queue_remove(&schema->stale, compilation);
        g_ptr_array_remove_fast(schema_of_mapping(schema, compilation->mapping)->compilations,
                                compilation);
        g_hash_table_remove(schema->compilations, compilation->identity);
    }
}

/* ---- What makes them stale ---- */

void compilations_note_table(Schema *schema, const Table *table)
{
    for (unsigned i = 0; i < table->compilations->len; i++)
        mark_stale(schema, table->compilations->pdata[i]);
    for (unsigned i = 0; i < table->readers->len; i++)
        mark_stale(schema, table->readers->pdata[i]);
}

void compilations_note_mapping(Schema *schema, const MappingSchema *known)
{
    for (unsigned i = 0; i < known->compilations->len; i++)
        mark_stale(schema, known->compilations->pdata[i]);
}

void compilations_sweep_later(Schema *schema, const Mapping *mapping, SweepReason reason)
{
    const MappingSchema *known = schema_of_mapping(schema, mapping);
    for (unsigned i = 0; i < known->compilations->len; i++)
        ((Compilation *)known->compilations->pdata[i])->sweep_reason = reason;
    compilations_note_mapping(schema, known);
}

/* The catalog may show a later definition, or the old one again, so the texts do not decide. */
void compilations_note_view(Schema *schema, Table *view)
{
    for (unsigned i = 0; i < view->readers->len; i++)
        ((Compilation *)view->readers->pdata[i])->sweep_reason =
            SCHEMA_CHANGE("a view that it reads was redefined");
    schema_mark_due(schema, view, DUE_ALL);
}

void schema_redefine_view(Schema *schema, const char *name)
{
    schema_mark_results_due(schema);
    for (unsigned i = 0; i < schema->tables->len; i++) {
        Table *table = schema->tables->pdata[i];
        if (table->readers->len > 0 && table->access != TABLE_READABLE &&
            name_equal(table->name, name))
            compilations_note_view(schema, table);
    }
}

static bool can_be_followed(const Table *table)
{
    return table->access == TABLE_READABLE ||
           (table->access == TABLE_IS_VIEW && table->view != NULL);
}

void compilations_retry(Schema *schema, const MappingSchema *known)
{
    for (unsigned i = 0; i < known->compilations->len; i++) {
        const Compilation *compilation = known->compilations->pdata[i];
        for (unsigned t = 0; compilation->has_backlog && t < compilation->reads->len; t++)
            if (!can_be_followed(compilation->reads->pdata[t]))
                schema_mark_due(schema, compilation->reads->pdata[t], DUE_ALL);
    }
}

/* ---- Compiling ---- */

/* One attempt. */
typedef struct {
    Schema *schema;
    GPtrArray *reads;
    const Table *obstacle; /* that is due, or cannot be followed; or NULL */
    bool lacks_column;
} Attempt;

static bool find_table(void *data, const char *database, const char *name, QueryTable *found,
                       GError **error)
{
    Attempt *attempt = data;
    Table *table = schema_find(attempt->schema, database, name);
    if (table == NULL)
        schema_mark_due(attempt->schema, table = schema_add(attempt->schema, database, name),
                        DUE_ALL);
    if (!g_ptr_array_find(attempt->reads, table, NULL))
        g_ptr_array_add(attempt->reads, table);
    *found = (QueryTable){table->database, table->name, table->columns,
                          table->access == TABLE_IS_VIEW ? table->view : NULL};
    if (table->due == 0 && can_be_followed(table))
        return true;
    attempt->obstacle = table;
    return query_fail_access(table->database, table->name, table->access, error);
}

/* A value with `fields` holds the rows that have the key's parts and pass the `where`. */
static UserStatement *write_where(const Compilation *compilation, GError **error)
{
    const Mapping *mapping = compilation->mapping;
    g_autofree char *table = sql_table_name(compilation->database, compilation->table);
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "SELECT 1 FROM %s WHERE (%s)", table, mapping->content->where);
    for (size_t i = 0; i < mapping->input_count; i++) {
        g_autofree char *name = sql_name(mapping->inputs[i].name);
        if (mapping->inputs[i].in_key)
            g_string_append_printf(text, " AND %s <=> {%s}", name, name);
    }
    return user_statement_parse(text->str, error);
}

static UserStatement *write_statement(const Compilation *compilation, GError **error)
{
    if (compilation->setting == SQL_WHERE)
        return write_where(compilation, error);
    if (compilation->setting == SQL_KEYS_FROM)
        return mapping_keys_from(compilation->mapping, &compilation->match, error);
    return user_statement_share(find_statement(compilation->mapping, compilation->setting));
}

/* Whether the mapping that it comes from finds the same keys, on the same changes. */
static bool repeats_declared(const Compilation *compilation, const Mapping *derived,
                             const Table *table)
{
    const Mapping *declared = compilation->mapping;
    bool repeats = compilation->setting != SQL_KEYS_FROM && declared->when == NULL &&
                   declared->keys_from == NULL &&
                   g_ptr_array_find(table->compilations, compilation, NULL);
    for (size_t i = 0; repeats && i < declared->input_count; i++)
        repeats = name_equal(declared->inputs[i].name, derived->inputs[i].name);
    /* Through a view, the SQL reads columns that it does not name. */
    for (unsigned i = 0; repeats && i < table->columns->len; i++) {
        const char *column = ((const TableColumn *)table->columns->pdata[i])->name;
        repeats = table_column_matters(table, declared, column) ||
                  !table_column_matters(table, derived, column);
    }
    return repeats;
}

static bool has_other_mapping(const Table *table, const Mapping *declared, size_t key)
{
    for (unsigned i = 0; i < table->uses->len; i++) {
        const Mapping *other = g_array_index(table->uses, Use, i).mapping;
        if (other->derivation != NULL || other == declared ||
            (other->field != NULL && declared->field == NULL))
            continue;
        for (size_t own = 0; own < other->key_count; own++)
            if (content_same_key(other->keys[own], declared->keys[key]))
                return true;
    }
    return false;
}

/* Beside a `table`, mappings that were written for the same keys count in place of a sweep. */
static bool is_written_by_hand(const Mapping *derived, const Table *table)
{
    const Mapping *declared = mapping_declared(derived);
    bool is_exact = true;
    for (size_t i = 0; i < declared->input_count; i++)
        is_exact &= !declared->inputs[i].in_key || derived->derivation->sources[i] != PART_UNKNOWN;
    bool is_written = !is_exact && mapping_query(declared) == NULL;
    for (size_t key = 0; is_written && key < declared->key_count; key++)
        is_written = has_other_mapping(table, declared, key);
    return is_written;
}

static void add_uses(Schema *schema, Compilation *compilation)
{
    GPtrArray *mappings = compilation->compiled->mappings;
    for (unsigned i = 0; i < mappings->len;) {
        const Mapping *derived = mappings->pdata[i];
        Table *table =
            schema_find(schema, derived->derivation->database, derived->derivation->table);
        if (repeats_declared(compilation, derived, table) || is_written_by_hand(derived, table)) {
            g_ptr_array_remove_index(mappings, i);
            continue;
        }
        g_array_append_val(table->uses, ((Use){derived, compilation->match}));
        i++;
    }
}

static void add_reads(Compilation *compilation, const GPtrArray *tables)
{
    for (unsigned i = 0; i < tables->len; i++) {
        Table *table = tables->pdata[i];
        if (g_ptr_array_find(compilation->reads, table, NULL))
            continue;
        g_ptr_array_add(compilation->reads, table);
        g_ptr_array_add(table->readers, compilation);
    }
}

static void take_compiled(Schema *schema, Compilation *compilation, CompiledQuery *compiled,
                          const GPtrArray *reads, Batch *sweeps)
{
    const Mapping *mapping = compilation->mapping;
    MappingSchema *known = schema_of_mapping(schema, mapping);
    SweepReason reason = compilation->sweep_reason;
    compilation->sweep_reason.text = NULL;
    if (compilation->compiled != NULL &&
        !g_str_equal(compilation->compiled->reads, compiled->reads))
        reason = SCHEMA_CHANGE("DDL has changed what its SQL reads");
    if (mapping_query(mapping) != NULL) {
        if (known->result != NULL && !result_keeps_keys(mapping, known->result, compiled->types)) {
            reason = SCHEMA_CHANGE("a part of its key has changed its type");
            schema_sweep_query(schema, mapping, reason, sweeps);
        }
        g_clear_pointer(&known->result, g_ptr_array_unref);
        known->result = g_ptr_array_ref(compiled->types);
    }
    release(schema, compilation);
    compilation->compiled = compiled;
    add_reads(compilation, reads);
    add_uses(schema, compilation);
    for (unsigned i = 0; i < compiled->origins->len; i++)
        declared_add_key_column(schema, g_array_index(compiled->origins, PartOrigin, i).column);
    if (reason.text == NULL)
        return;
    schema_sweep_query(schema, mapping, reason, sweeps);
    for (unsigned i = 0; i < compilation->tables->len; i++) {
        Table *table = compilation->tables->pdata[i];
        schema_sweep_use(schema, table, table_find_use(table, mapping), reason, sweeps);
    }
}

/* What was compiled before stays, for the shapes of its keys. If a table is gone, nobody can run
 * the SQL. Nor can cachetail run SQL of its own with a column that is gone. */
static void take_failure(Compilation *compilation, const Attempt *attempt, const GError *error)
{
    const Mapping *mapping = compilation->mapping;
    bool is_ours = compilation->setting != SQL_QUERY;
    compilation->fault =
        g_strdup_printf("%s: %s", sql_setting_name(compilation->setting), error->message);
    compilation->has_backlog = attempt->obstacle != NULL ? table_is_hidden(attempt->obstacle)
                                                         : !(is_ours && attempt->lacks_column);
    bool worked_in_earlier_run =
        mapping_query(mapping) != NULL && schema_result(attempt->schema, mapping) != NULL;
    if (compilation->compiled != NULL || worked_in_earlier_run || compilation->has_backlog)
        compilation->sweep_reason = NOT_FOLLOWED;
}

/* False if it has tables, and none can tell the types of its keys. */
static bool find_types(const Schema *schema, const Compilation *compilation, const Column **types)
{
    for (unsigned i = 0; i < compilation->tables->len; i++) {
        const Table *table = compilation->tables->pdata[i];
        if (table->access == TABLE_READABLE &&
            schema_key_columns(schema, table, compilation->mapping, types))
            return true;
    }
    return compilation->table == NULL;
}

/* The SQL's other tables are not followed either, so one that may not be read is an obstacle. */
static void take_unknown_types(Schema *schema, Compilation *compilation)
{
    if (compilation->compiled != NULL)
        compilation->sweep_reason = NOT_FOLLOWED;
    release(schema, compilation);
    for (unsigned i = 0; i < compilation->tables->len && compilation->fault == NULL; i++) {
        const Table *table = compilation->tables->pdata[i];
        if (table->access != TABLE_DENIED)
            continue;
        g_autoptr(GError) error = NULL;
        query_fail_access(table->database, table->name, table->access, &error);
        add_reads(compilation, compilation->tables);
        take_failure(compilation, &(Attempt){schema, .obstacle = table}, error);
    }
}

static void compile(Schema *schema, Compilation *compilation, Batch *sweeps)
{
    g_clear_pointer(&compilation->fault, g_free);
    compilation->has_backlog = false;
    const Column *types[MAX_INPUTS];
    if (!find_types(schema, compilation, types)) {
        take_unknown_types(schema, compilation);
        return;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) reads = g_ptr_array_new();
    g_autoptr(UserStatement) select = write_statement(compilation, &error);
    Attempt attempt = {schema, .reads = reads};
    QuerySource source = {compilation->mapping, select, compilation->database,
                          compilation->table != NULL ? types : NULL,
                          compilation->setting == SQL_KEYS_FROM};
    QueryCatalog catalog = {schema->folds_names, find_table, &attempt, &attempt.lacks_column};
    CompiledQuery *compiled = select != NULL ? query_compile(&source, &catalog, &error) : NULL;
    if (compiled != NULL) {
        take_compiled(schema, compilation, compiled, reads, sweeps);
        return;
    }
    add_reads(compilation, reads); /* so it is stale again once the table is read */
    g_assert(error != NULL);
    if (attempt.obstacle == NULL || attempt.obstacle->due == 0)
        take_failure(compilation, &attempt, error);
}

void compilations_run(Schema *schema, Batch *sweeps)
{
    if (schema->list_is_due || schema->due_results.length + schema->due_tables->len > 0)
        return;
    for (Compilation *compilation; (compilation = g_queue_pop_head(&schema->stale)) != NULL;) {
        compilation->is_stale = false;
        compile(schema, compilation, sweeps);
        schema->generation++;
    }
}
