#include "plan.h"

#include "cachetail/base/error.h"

/* ---- The mapping's `load` ---- */

/* A row that a collation takes for equal to a part, but that is spelled otherwise, has another key,
 * so its changes would never reach this one. Each `column = {part}` on text is therefore made to
 * compare the bytes too. The `=` itself stays, for the index. */

static void find_placeholders(Plan *plan)
{
    const UserStatement *load = plan->mapping->content->load;
    for (size_t i = 0; load != NULL && i < load->token_count; i++) {
        if (load->tokens[i].kind != TOKEN_PLACEHOLDER)
            continue;
        SqlEquality taken = {.first = i, .end = i + 1};
        if (plan->columns[load->inputs[plan->placeholders->len]]->charset != NULL)
            user_statement_find_equality(load, i, &taken);
        g_array_append_val(plan->placeholders, taken);
    }
}

static void append_bytes_of(GString *out, const char *function, const UserStatement *load,
                            const SqlEquality *taken)
{
    g_string_append(g_string_append(g_string_append(out, "CAST("), function), "(CONVERT(");
    user_statement_append(load, taken->operand, taken->operand_end, out);
    g_string_append(out, " USING utf8mb4)) AS BINARY)");
}

void plan_append_load(const Plan *plan, size_t key, const Value *values, GString *out)
{
    const UserStatement *load = plan->mapping->content->load;
    size_t written = 0;
    for (size_t i = 0; i < load->count; i++) {
        const SqlEquality *taken = &g_array_index(plan->placeholders, SqlEquality, i);
        size_t input = load->inputs[i];
        const Value *value = &values[input];
        bool folds = content_key_folds(plan->mapping->keys[key], input);
        bool has_operand = taken->operand_end > 0;
        user_statement_append(load, written, taken->first, out);
        written = taken->end;
        if (has_operand) {
            user_statement_append(load, taken->operand, taken->operand_end,
                                  g_string_append(out, " ("));
            user_statement_append(load, taken->sign, taken->sign + 1, out);
        }
        sql_append_collated(out, value, plan->columns[input],
                            folds ? SQL_COLLATE_AS_COLUMN : SQL_COLLATE_EXACTLY);
        if (has_operand && value->state == VALUE_KNOWN) {
            sql_append_literal(g_string_append(out, " AND CAST("), value->text);
            append_bytes_of(g_string_append(out, " AS BINARY) IN ("), folds ? "LOWER" : "", load,
                            taken);
            if (folds)
                append_bytes_of(g_string_append_c(out, ','), "UPPER", load, taken);
            g_string_append_c(out, ')');
        }
        g_string_append(out, has_operand ? ") " : "");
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

static void add_shard(GPtrArray *shards, const Server *server, const Mapping *mapping,
                      const char *database, const char *name)
{
    if (!table_pattern_match(mapping->table, database, name, server->folds_names, NULL))
        return;
    PlanTable *shard = g_new(PlanTable, 1);
    *shard = (PlanTable){.database = g_strdup(database),
                         .name = g_strdup(name),
                         .quoted = sql_table_name(database, name),
                         .splitters =
                             g_ptr_array_new_with_free_func((GDestroyNotify)parts_splitter_free)};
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

bool plan_has_every_shard(const Plan *plan, Server *server)
{
    if (table_pattern_sole_name(plan->mapping->table) != NULL)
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
    g_autoptr(GString) inputs = g_string_new(NULL);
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
        sql_append_name(g_string_append(inputs, i > 0 ? ", " : ""), column->name);
    }
    plan->inputs = g_strdup(inputs->str);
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
            plan->may_stray |= splitter != NULL && parts_have_aliases(splitter);
        }
    }
    return true;
}

static bool read_order(Plan *plan, Server *server, GError **error)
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
    for (size_t i = 0; !plan->has_primary_key && i < plan->mapping->input_count; i++)
        if (plan->mapping->inputs[i].in_key)
            g_ptr_array_add(plan->order, (Column *)plan->columns[i]);
    return rows != NULL;
}

static char *write_conditions(const Plan *plan)
{
    const Mapping *mapping = plan->mapping;
    GString *out = g_string_new(NULL);
    if (mapping->content->where != NULL)
        g_string_append_printf(out, " AND (%s)", mapping->content->where);
    for (size_t i = 0; i < mapping->input_count; i++) {
        if (!mapping->inputs[i].in_when)
            continue;
        sql_append_name(g_string_append(out, " AND "), plan->columns[i]->name);
        bool is_number = false;
        const char *text = NULL;
        for (size_t n = 0; (text = mapping_when_value(mapping, i, n, &is_number)) != NULL; n++) {
            g_string_append(out, n == 0 ? " IN (" : ", ");
            if (is_number && plan->columns[i]->charset == NULL)
                g_string_append(out, text);
            else
                sql_append_literal(out, bytes_of_text(text));
        }
        g_string_append_c(out, ')');
    }
    return g_string_free(out, FALSE);
}

Plan *plan_read(Server *server, const Mapping *mapping, GError **error)
{
    g_autoptr(Plan) plan = g_new(Plan, 1);
    *plan = (Plan){.mapping = mapping,
                   .read_at = clock_now(),
                   .shards = list_shards(server, mapping, error),
                   .order = g_ptr_array_new(),
                   .placeholders = g_array_new(false, false, sizeof(SqlEquality)),
                   .scratch = g_string_new(NULL)};
    if (plan->shards == NULL)
        return NULL;
    if (plan->shards->len == 0) {
        error_config(error, "no table matches %s", mapping->table->text);
        return NULL;
    }
    const PlanTable *first = plan->shards->pdata[0];
    plan->table = catalog_read(server, first->database, first->name, error);
    if (plan->table == NULL)
        return NULL;
    if (plan->table->access != TABLE_READABLE) {
        error_config(error, "%s.%s %s", first->database, first->name,
                     table_access_text(plan->table->access));
        return NULL;
    }
    if (plan->shards->len > 1)
        widen_key_columns(plan);
    if (!bind_columns(plan, error) || !bind_splitters(plan, error) ||
        !read_order(plan, server, error))
        return NULL;
    plan->conditions = write_conditions(plan);
    find_placeholders(plan);
    return g_steal_pointer(&plan);
}

void plan_free(Plan *plan)
{
    if (plan == NULL)
        return;
    g_clear_pointer(&plan->shards, g_ptr_array_unref);
    g_ptr_array_unref(plan->order);
    catalog_table_free(plan->table);
    g_array_unref(plan->placeholders);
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
