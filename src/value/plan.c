#include "plan.h"

#include "cachetail/base/error.h"

/* ---- The mapping's `load` ---- */

/* A row that a collation takes for equal to a part, but that is spelled otherwise, has another key,
 * so its changes would never reach this one. Each `column = {part}` on text is therefore made to
 * compare the bytes too. The `=` itself stays, for the index. */

static void find_equalities(Plan *plan)
{
    const UserStatement *load = plan->mapping->content->load;
    if (load == NULL)
        return;
    plan->equalities = g_new0(SqlEquality, load->token_count);
    for (unsigned i = 0; i < load->tree->expressions->len; i++) {
        SqlEquality equality;
        size_t token = 0;
        if (sql_equality_read(expression_at(load->tree->expressions, i), &equality, &token))
            plan->equalities[token] = equality;
    }
}

static void append_bytes_of(GString *out, const char *function, const UserStatement *load,
                            const Expression *operand)
{
    g_string_append(g_string_append(g_string_append(out, "CAST("), function), "(CONVERT(");
    user_statement_append(load, operand->first, operand->end, out);
    g_string_append(out, " USING utf8mb4)) AS BINARY)");
}

static void append_exact(GString *out, const UserStatement *load, const SqlEquality *equality,
                         const Value *value, const Column *column, bool folds)
{
    const Expression *operand = equality->operand;
    user_statement_append(load, operand->first, operand->end, g_string_append(out, " ("));
    g_string_append(out, equality->whole->kind == EXPRESSION_SAME ? " <=>" : " =");
    sql_append_collated(out, value, column, folds ? SQL_COLLATE_AS_COLUMN : SQL_COLLATE_EXACTLY);
    if (value->state == VALUE_KNOWN) {
        sql_append_literal(g_string_append(out, " AND CAST("), value->text);
        append_bytes_of(g_string_append(out, " AS BINARY) IN ("), folds ? "LOWER" : "", load,
                        operand);
        if (folds)
            append_bytes_of(g_string_append_c(out, ','), "UPPER", load, operand);
        g_string_append_c(out, ')');
    }
    g_string_append(out, ") ");
}

void plan_append_load(const Plan *plan, size_t key, const Value *values, GString *out)
{
    const UserStatement *load = plan->mapping->content->load;
    size_t written = 0;
    for (size_t i = 0, token = 0; i < load->count; i++, token++) {
        while (load->tokens[token].kind != TOKEN_PLACEHOLDER)
            token++;
        size_t input = load->inputs[i];
        const Column *column = plan->columns[input];
        const SqlEquality *equality = &plan->equalities[token];
        bool folds = content_key_folds(plan->mapping->keys[key], input);
        bool is_tested = equality->whole != NULL && column->charset != NULL;
        user_statement_append(load, written, is_tested ? equality->whole->first : token, out);
        written = is_tested ? equality->whole->end : token + 1;
        if (is_tested)
            append_exact(out, load, equality, &values[input], column, folds);
        else
            sql_append_collated(out, &values[input], column,
                                folds ? SQL_COLLATE_AS_COLUMN : SQL_COLLATE_EXACTLY);
    }
    user_statement_append(load, written, load->token_count, out);
}

void plan_append_use(GString *out, const char *database)
{
    sql_append_name(g_string_append(out, "USE "), database);
    g_string_append_c(out, ';');
}

/* ---- Reading the tables ---- */

static void shard_free(void *data)
{
    PlanTable *shard = data;
    g_free(shard->database);
    g_free(shard->name);
    g_free(shard->quoted);
    g_ptr_array_unref(shard->splitters);
    g_free(shard);
}

static PlanTable *shard_new(const char *database, const char *name)
{
    PlanTable *shard = g_new(PlanTable, 1);
    *shard = (PlanTable){.database = g_strdup(database),
                         .name = g_strdup(name),
                         .splitters =
                             g_ptr_array_new_with_free_func((GDestroyNotify)parts_splitter_free)};
    return shard;
}

static void add_shard(GPtrArray *shards, const Server *server, const Mapping *mapping,
                      const char *database, const char *name)
{
    if (!table_pattern_match(mapping->table, database, name, server->folds_names, NULL))
        return;
    PlanTable *shard = shard_new(database, name);
    shard->quoted = sql_table_name(database, name);
    table_pattern_match(mapping->table, shard->database, shard->name, server->folds_names,
                        &shard->match);
    g_ptr_array_add(shards, shard);
}

static GPtrArray *list_shards(Server *server, const Mapping *mapping, GError **error)
{
    const TablePattern *pattern = mapping->table;
    g_autoptr(GPtrArray) shards = g_ptr_array_new_with_free_func(shard_free);
    const TableGlob *first = pattern->globs;
    if (table_pattern_sole_name(pattern) != NULL && !server->folds_names) {
        add_shard(shards, server, mapping, first->database[0], first->table[0]);
        return g_steal_pointer(&shards);
    }
    g_autoptr(GPtrArray) names =
        pattern->count == 1
            ? catalog_list_starting(server, first->database[0], first->table[0], error)
            : catalog_list(server, error);
    for (size_t i = 0; names != NULL && i < names->len; i++) {
        const TableName *name = names->pdata[i];
        add_shard(shards, server, mapping, name->database, name->name);
    }
    return names != NULL ? g_steal_pointer(&shards) : NULL;
}

bool plan_has_pattern(const Plan *plan)
{
    return plan->compiled == NULL && table_pattern_sole_name(plan->mapping->table) == NULL;
}

bool plan_has_every_shard(const Plan *plan, Server *server)
{
    if (!plan_has_pattern(plan))
        return true;
    g_autoptr(GPtrArray) shards = list_shards(server, plan->mapping, NULL);
    bool same = shards != NULL && shards->len == plan->shards->len;
    for (size_t i = 0; same && i < shards->len; i++)
        same = g_str_equal(((PlanTable *)shards->pdata[i])->quoted,
                           ((PlanTable *)plan->shards->pdata[i])->quoted);
    return same;
}

static const Column *find_column(const Plan *plan, const char *name, GError **error)
{
    const TableColumn *found = columns_find(plan->table->columns, name);
    if (found != NULL)
        return found->type;
    const PlanTable *first = plan->shards->pdata[0];
    g_autofree char *missing =
        columns_describe_missing(plan->table->columns, first->database, first->name, name);
    error_config(error, "%s", missing);
    return NULL;
}

/* Shards are widened one by one, often as they fill up, so another may hold what the first cannot.
 */
static void widen_key_columns(Plan *plan)
{
    for (size_t i = 0; i < plan->table->columns->len; i++) {
        Column **place = &((TableColumn *)plan->table->columns->pdata[i])->type;
        const Column *column = *place;
        const char *widest = NULL;
        if (column->type == COLUMN_INTEGER && column->zerofill == 0)
            widest = column->is_unsigned ? "bigint unsigned" : "bigint";
        else if (column->type == COLUMN_VARCHAR)
            widest = "varchar(65535)";
        else if (column->type == COLUMN_VARBINARY)
            widest = "varbinary(65535)";
        if (widest == NULL || mapping_find_input(plan->mapping, column->name) < 0)
            continue;
        g_autoptr(Column) narrow = *place;
        *place =
            column_new(narrow->name, widest, narrow->charset, narrow->collation, narrow->mariadb);
    }
}

static bool bind_columns(Plan *plan, GError **error)
{
    const Mapping *mapping = plan->mapping;
    for (size_t i = 0; i < mapping->input_count; i++) {
        const Column *column = plan->columns[i] = find_column(plan, mapping->inputs[i].name, error);
        if (column == NULL)
            return false;
        if (mapping->inputs[i].in_key &&
            (!column_is_spellable(column) || column->type == COLUMN_FLOAT ||
             column->type == COLUMN_DOUBLE))
            return error_config(error,
                                "a row cannot be found by the text of \"%s\", which is %s; "
                                "build the key from other columns, or remove the value",
                                column->name, column->column_type);
        plan->may_stray |= mapping->inputs[i].in_when;
    }
    for (char **field = mapping->content->fields; field != NULL && *field != NULL; field++)
        if (find_column(plan, *field, error) == NULL)
            return false;
    return true;
}

static bool bind_splitters(Plan *plan, GError **error)
{
    const Mapping *mapping = plan->mapping;
    for (size_t i = 0; i < plan->shards->len; i++) {
        PlanTable *shard = plan->shards->pdata[i];
        for (size_t key = 0; key < mapping->key_count; key++) {
            KeySplitter *splitter = NULL;
            if ((i == 0 || template_names_table(mapping->keys[key])) &&
                !(splitter = parts_splitter(mapping, key, &shard->match, plan->columns, error))) {
                g_prefix_error(error, "the key \"%s\" cannot have a value: ",
                               template_text(mapping->keys[key]));
                return false;
            }
            g_ptr_array_add(shard->splitters, splitter);
            plan->may_stray |=
                plan->compiled == NULL && splitter != NULL && parts_have_aliases(splitter);
        }
    }
    return true;
}

static const TableColumn *find_input(const Plan *plan, const Mapping *mapping, size_t input)
{
    return columns_find(plan->table->columns, mapping->inputs[input].name);
}

static bool read_order(Plan *plan, const Mapping *mapping, Server *server, GError **error)
{
    const PlanTable *first = plan->shards->pdata[0];
    g_autoptr(SqlResult) rows = sql_query(
        server->sql, error, "SHOW KEYS FROM %s WHERE Key_name = 'PRIMARY'", first->quoted);
    for (size_t i = 0; rows != NULL && i < rows->row_count; i++) {
        const char *name = sql_text(rows, i, sql_field_index(rows, "Column_name"));
        const TableColumn *found = columns_find(plan->table->columns, name);
        if (found != NULL) /* MariaDB adds a hidden one to a versioned table */
            g_ptr_array_add(plan->order, found->type);
    }
    plan->has_primary_key = plan->order->len > 0;
    for (size_t i = 0; !plan->has_primary_key && i < mapping->input_count; i++)
        if (mapping->inputs[i].in_key)
            g_ptr_array_add(plan->order, find_input(plan, mapping, i)->type);
    return rows != NULL;
}

static char *write_conditions(const Plan *plan, const Mapping *mapping)
{
    GString *out = g_string_new(NULL);
    if (plan->mapping->content->where != NULL)
        g_string_append_printf(out, " AND (%s)", plan->mapping->content->where);
    for (size_t i = 0; i < mapping->input_count; i++) {
        bool is_number = false;
        if (mapping_when_value(mapping, i, 0, &is_number) == NULL)
            continue;
        const Column *column = find_input(plan, mapping, i)->type;
        sql_append_name(g_string_append(out, " AND "), column->name);
        const char *text = NULL;
        for (size_t n = 0; (text = mapping_when_value(mapping, i, n, &is_number)) != NULL; n++) {
            g_string_append(out, n == 0 ? " IN (" : ", ");
            if (is_number && column->charset == NULL)
                g_string_append(out, text);
            else
                sql_append_literal(out, bytes_of_text(text));
        }
        g_string_append_c(out, ')');
    }
    return g_string_free(out, FALSE);
}

/* How the first shard's rows are read. `mapping` is the plan's, or one that is derived from it. */
static bool plan_rows(Plan *plan, const Mapping *mapping, Server *server, GError **error)
{
    GString *inputs = g_string_new(NULL);
    for (size_t i = 0; i < plan->mapping->input_count; i++) {
        const TableColumn *column = find_input(plan, mapping, i);
        g_autofree char *name = column != NULL ? sql_name(column->name) : g_strdup("NULL");
        g_string_append(g_string_append(inputs, i > 0 ? ", " : ""), name);
    }
    plan->inputs = g_string_free(inputs, FALSE);
    plan->conditions = write_conditions(plan, mapping);
    return read_order(plan, mapping, server, error);
}

static bool read_table(Plan *plan, Server *server, const char *database, const char *name,
                       GError **error)
{
    plan->table = catalog_read(server, database, name, error);
    return plan->table != NULL && (plan->table->access == TABLE_READABLE ||
                                   error_config(error, "%s.%s %s", database, name,
                                                table_access_text(plan->table->access)));
}

static bool plan_tables(Plan *plan, Server *server, GError **error)
{
    const Mapping *mapping = plan->mapping;
    plan->shards = list_shards(server, mapping, error);
    if (plan->shards == NULL)
        return false;
    if (plan->shards->len == 0)
        return error_config(error, "no table matches %s", mapping->table->text);
    const PlanTable *first = plan->shards->pdata[0];
    if (!read_table(plan, server, first->database, first->name, error))
        return false;
    if (plan->shards->len > 1)
        widen_key_columns(plan);
    return bind_columns(plan, error) && plan_rows(plan, mapping, server, error);
}

/* ---- A `load` that gives the key's types ---- */

/* NULL unless there is just one. */
static const char *find_database(const Mapping *mapping)
{
    const char *database = mapping->database;
    for (size_t i = 0; i < mapping->table->count; i++) {
        char **own = mapping->table->globs[i].database;
        if (own[1] != NULL || (i > 0 && !g_str_equal(own[0], database)))
            return NULL;
        database = own[0];
    }
    return database;
}

static const Mapping *find_giver(const Plan *plan)
{
    const GPtrArray *all = plan->compiled->mappings;
    for (unsigned i = 0; i < all->len; i++) {
        const Mapping *derived = all->pdata[i];
        bool gives = !derived->derivation->takes_old_rows_only;
        for (size_t part = 0; part < plan->mapping->input_count; part++)
            gives &= !derived->inputs[part].in_key ||
                     derived->derivation->sources[part] == PART_FROM_ROW;
        if (gives)
            return derived;
    }
    return NULL;
}

static bool plan_load(Plan *plan, Server *server, GError **error)
{
    const Mapping *mapping = plan->mapping;
    const char *database = find_database(mapping);
    plan->compiled = query_compile_at(
        server, &(QuerySource){mapping, mapping->content->load, .database = database}, error);
    g_prefix_error(error, "load: ");
    if (plan->compiled == NULL)
        return false;
    for (size_t i = 0; i < mapping->input_count; i++)
        plan->columns[i] = ((const TableColumn *)plan->compiled->types->pdata[i])->type;
    PlanTable *shard = shard_new(database != NULL ? database : NO_DATABASE, NULL);
    g_ptr_array_add(plan->shards = g_ptr_array_new_with_free_func(shard_free), shard);
    const Mapping *giver = find_giver(plan);
    if (giver == NULL)
        return true;
    const Derivation *from = giver->derivation;
    shard->quoted = sql_table_name(from->database, from->table);
    if (!read_table(plan, server, from->database, from->table, error))
        return false;
    for (size_t i = 0; i < giver->input_count; i++)
        if (columns_find(from->result, giver->inputs[i].name) == NULL &&
            !find_input(plan, giver, i))
            return error_fail(error, "%s.%s is being altered", from->database, from->table);
    return plan_rows(plan, giver, server, error);
}

Plan *plan_read(Server *server, const Mapping *mapping, GError **error)
{
    g_autoptr(Plan) plan = g_new(Plan, 1);
    *plan = (Plan){.mapping = mapping,
                   .read_at = clock_now(),
                   .order = g_ptr_array_new(),
                   .scratch = g_string_new(NULL)};
    bool has_parts = mapping_query(mapping) == NULL && mapping->keys_from == NULL;
    if (!(has_parts ? plan_tables : plan_load)(plan, server, error) || !bind_splitters(plan, error))
        return NULL;
    find_equalities(plan);
    return g_steal_pointer(&plan);
}

void plan_free(Plan *plan)
{
    if (plan == NULL)
        return;
    g_clear_pointer(&plan->shards, g_ptr_array_unref);
    g_ptr_array_unref(plan->order);
    catalog_table_free(plan->table);
    compiled_query_free(plan->compiled);
    g_free(plan->equalities);
    g_string_free(plan->scratch, TRUE);
    g_free(plan->inputs);
    g_free(plan->conditions);
    g_free(plan);
}

/* ---- Keys ---- */

bool plan_split(const Plan *plan, const KeySplitter *splitter, Bytes key, Value *values)
{
    if (!parts_split(splitter, key, values, plan->scratch))
        return false;
    for (size_t i = 0; i < plan->mapping->input_count; i++)
        if (values[i].state == VALUE_KNOWN && !sql_value_fits(plan->columns[i], values[i].text))
            return false;
    return true;
}

bool plan_spell(const Plan *plan, const PlanTable *shard, size_t key, const Bytes *cells,
                GString *out)
{
    Value values[MAX_INPUTS];
    for (size_t i = 0; i < plan->mapping->input_count; i++)
        values[i] = (Value){cells[i].data != NULL ? VALUE_KNOWN : VALUE_NULL, cells[i]};
    size_t length = 0;
    return mapping_render(plan->mapping, key, &shard->match, values, g_string_truncate(out, 0),
                          &length) == RENDERED_KEY;
}

bool plan_match_key(const Plan *plan, Bytes key, KeyMatch *match)
{
    Value values[MAX_INPUTS];
    *match = (KeyMatch){0};
    for (size_t k = 0; k < plan->mapping->key_count; k++) {
        /* A shard with no splitter of its own goes by the answer of the first. */
        bool fits = false;
        for (size_t s = 0; s < plan->shards->len; s++) {
            const PlanTable *shard = plan->shards->pdata[s];
            const KeySplitter *splitter = shard->splitters->pdata[k];
            fits = splitter != NULL ? plan_split(plan, splitter, key, values) : fits;
            if (fits && match->splitter == NULL)
                *match = (KeyMatch){k, splitter, shard->database, false};
            else if (fits && match->key != k)
                return false;
            else if (fits && !g_str_equal(match->database, shard->database))
                match->database = NO_DATABASE;
        }
    }
    return match->splitter != NULL;
}

bool plan_accepts(const Plan *plan, Bytes key)
{
    return plan_match_key(plan, key, &(KeyMatch){0});
}

bool plan_key_is_ambiguous(const Plan *plan, Bytes key)
{
    Value values[MAX_INPUTS];
    for (size_t s = 0; s < plan->shards->len; s++) {
        const GPtrArray *splitters = ((const PlanTable *)plan->shards->pdata[s])->splitters;
        for (size_t k = 0; k < splitters->len; k++) {
            const KeySplitter *splitter = splitters->pdata[k];
            /* One that splits was refused because another template gives it too. */
            if (splitter != NULL && (plan_split(plan, splitter, key, values) ||
                                     parts_are_ambiguous(splitter, key, plan->scratch)))
                return true;
        }
    }
    return false;
}
