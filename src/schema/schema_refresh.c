/* Brings the schema up to date from the server's catalog. */
#include "schema_private.h"

void schema_discover(Schema *schema)
{
    schema->list_is_due = true;
}

void schema_retry(Schema *schema)
{
    bool has_unseen_cascade = false;
    for (unsigned t = 0; t < schema->tables->len; t++) {
        Table *table = schema->tables->pdata[t];
        has_unseen_cascade |= table->unseen_cascade != NULL;
        if (!table->missed)
            continue;
        schema_mark_due(schema, table, DUE_ALL);
        for (unsigned i = 0; i < table->uses->len; i++)
            schema_mark_result_due(schema, g_array_index(table->uses, Use, i).mapping);
    }
    if (has_unseen_cascade)
        hidden_retry(schema);
    for (unsigned i = 0; i < schema->config->mappings->len; i++) {
        const Mapping *mapping = schema->config->mappings->pdata[i];
        compilations_retry(schema, schema_of_mapping(schema, mapping));
        if (schema_of_mapping(schema, mapping)->met_lock)
            schema_mark_result_due(schema, mapping);
    }
}

static void take_names(Schema *schema, const GPtrArray *names)
{
    for (unsigned i = 0; i < names->len; i++) {
        const TableName *name = names->pdata[i];
        schema_track(schema, name->database, name->name);
    }
    /* One that is named in full is tracked even if it is missing, so that its fault can be told. */
    for (unsigned i = 0; i < schema->config->mappings->len; i++) {
        const Mapping *mapping = schema->config->mappings->pdata[i];
        for (size_t g = 0; g < mapping->table->count; g++) {
            const TableGlob *glob = &mapping->table->globs[g];
            if (glob->stars == 0 && !mapping->table->is_optional)
                schema_track(schema, glob->database[0], glob->table[0]);
        }
    }
    schema_mark_results_due(schema);
    hidden_retry(schema);
    schema_retry(schema);
}

/* ---- The results of `keys_from`, which give its keys their shape ---- */

bool result_keeps_keys(const Mapping *mapping, const GPtrArray *before, const GPtrArray *after)
{
    for (size_t i = 0; i < mapping->input_count; i++) {
        const TableColumn *was = columns_find(before, mapping->inputs[i].name);
        const TableColumn *is = columns_find(after, mapping->inputs[i].name);
        if (!mapping->inputs[i].in_key || (was == NULL && is == NULL))
            continue;
        if (was == NULL || is == NULL || was->type == NULL || is->type == NULL ||
            !column_keeps_values(was->type, is->type))
            return false;
    }
    return true;
}

static void sweep_result(Schema *schema, const MappingSchema *known, Batch *sweeps)
{
    for (unsigned i = 0; i < known->tables->len; i++) {
        Table *table = known->tables->pdata[i];
        schema_sweep_use(schema, table, table_find_use(table, known->mapping),
                         SCHEMA_CHANGE("a column of keys_from changed its type"), sweeps);
    }
}

static void take_result(Schema *schema, MappingSchema *known, SchemaAnswer *answer, Batch *sweeps)
{
    /* While a lock kept the result from being read, sweeps had the old shape. So then even a type
     * that has only become wider counts as a change. */
    bool is_late = known->met_lock;
    known->is_due = false;
    known->met_lock = answer->met_lock;
    g_free(known->refusal);
    known->refusal = answer->refusal;
    if (answer->result == NULL)
        return;
    g_autoptr(GPtrArray) before = known->result;
    if (before == NULL || !result_keeps_keys(known->mapping, answer->result, before) ||
        !result_keeps_keys(known->mapping, before, answer->result))
        compilations_note_mapping(schema, known);
    bool changed =
        before != NULL && (!result_keeps_keys(known->mapping, before, answer->result) ||
                           (is_late && !result_keeps_keys(known->mapping, answer->result, before)));
    if (changed)
        sweep_result(schema, known, sweeps);
    known->result = answer->result;
    if (changed)
        sweep_result(schema, known, sweeps);
}

/* ---- Tables ---- */

/* A generated column may follow from the bytes of a text, or from how it compares. */
static bool keeps_rows(const Table *table, const Column *before, const Column *after)
{
    bool generates = false;
    for (unsigned i = 0; i < table->columns->len; i++)
        generates |= ((const TableColumn *)table->columns->pdata[i])->generated;
    return column_keeps_values(before, after) &&
           (!generates || g_strcmp0(before->collation, after->collation) == 0);
}

/* The types of the columns that DDL has added or redefined. */
static void take_types(Schema *schema, Table *table, const CatalogTable *read, Batch *sweeps)
{
    for (unsigned i = 0; i < table->columns->len && table->sweep_reason == NULL; i++) {
        const TableColumn *column = table->columns->pdata[i];
        const TableColumn *now = columns_find(read->columns, column->name);
        if (!column->due || column->type == NULL ||
            (now != NULL && keeps_rows(table, column->type, now->type)))
            continue;
        table->sweep_reason = g_strdup_printf("%s.%s changed the type of its column %s",
                                              table->database, table->name, column->name);
        table->sweep_cause = PB__SWEEP__CAUSE__SCHEMA_CHANGE;
        schema_sweep_table(schema, table, SCHEMA_CHANGE(table->sweep_reason), sweeps);
    }
    for (unsigned i = 0; i < table->columns->len; i++) {
        TableColumn *column = table->columns->pdata[i];
        if (!column->due)
            continue;
        const TableColumn *now = columns_find(read->columns, column->name);
        if (now == NULL)
            table_remember(table, column);
        column_free(column->type);
        if (now != NULL)
            *column = *now;
        column->type = now != NULL ? column_copy(now->type) : NULL;
        column->due = false;
        column->doubted = true;
    }
}

static void take_keys(Schema *schema, Table *table, CatalogTable *read)
{
    for (unsigned i = 0; i < table->columns->len; i++) {
        TableColumn *column = table->columns->pdata[i];
        const TableColumn *now = columns_find(read->columns, column->name);
        column->primary = now != NULL && now->primary;
        column->is_sole_key = now != NULL && now->is_sole_key;
    }
    schema_set_foreign_keys(schema, table, g_steal_pointer(&read->foreign_keys));
    for (unsigned i = table->foreign_keys->len; i-- > 0;) {
        const ForeignKey *key = table->foreign_keys->pdata[i];
        if (schema_find(schema, key->parent_database, key->parent_table) == NULL)
            schema_mark_due(schema, schema_add(schema, key->parent_database, key->parent_table),
                            DUE_ALL);
    }
}

static void take_definition(Schema *schema, Table *table, CatalogTable *read, Batch *sweeps)
{
    unsigned due = table->due;
    table->due = 0;
    /* Foreign keys that cannot be read are not known to be the ones that it had. */
    if (due & DUE_KEYS && read->access != TABLE_READABLE && read->access != TABLE_ABSENT) {
        take_types(schema, table, read, sweeps);
        due |= DUE_ALL;
    }
    if (due & DUE_ALL) {
        table->access = read->access;
        g_free(table->view);
        table->view = g_steal_pointer(&read->view);
        table->order_doubted = true;
        if (read->access == TABLE_READABLE)
            table_adopt(table, read);
    } else {
        take_types(schema, table, read, sweeps);
    }
    if (due & (DUE_ALL | DUE_KEYS)) {
        table->keys_doubted = true;
        if (read->access == TABLE_READABLE)
            take_keys(schema, table, read);
    }
    catalog_table_free(table->ahead);
    table->ahead = due & DUE_ALL ? NULL : read;
    if (table->ahead == NULL)
        catalog_table_free(read);
}

/* Sweeps what has waited for the table to be read. If it `was_unreadable`, its healthy mappings do
 * not wait for one that lacks a column. */
static void catch_up(Schema *schema, Table *table, bool was_unreadable, Batch *sweeps)
{
    bool whole = true;
    for (unsigned i = 0; i < table->uses->len; i++) {
        const Column *columns[MAX_INPUTS];
        whole &=
            schema_key_columns(schema, table, g_array_index(table->uses, Use, i).mapping, columns);
    }
    bool is_fixed = whole || (was_unreadable && table->access == TABLE_READABLE);
    if (table->missed && is_fixed && table->sweep_reason == NULL) {
        table->sweep_reason = g_strdup_printf(
            "%s.%s changed while its mapping could not be applied", table->database, table->name);
        table->sweep_cause = PB__SWEEP__CAUSE__SCHEMA_CHANGE;
    }
    if (whole)
        table->missed = false;
    if (table->sweep_reason != NULL)
        schema_sweep_table(schema, table, (SweepReason){table->sweep_cause, table->sweep_reason},
                           sweeps);
    g_clear_pointer(&table->sweep_reason, g_free);
}

static void take_table(Schema *schema, Table *table, CatalogTable *read, Batch *sweeps)
{
    bool was_unreadable = table->access != TABLE_READABLE;
    take_definition(schema, table, read, sweeps);
    catch_up(schema, table, was_unreadable, sweeps);
    compilations_note_table(schema, table);
}

/* The last `reads->len` of those that are due. Taking one may make others due. */
static void take_tables(Schema *schema, GPtrArray *reads, Batch *sweeps)
{
    GPtrArray *due = schema->due_tables;
    unsigned first = due->len - reads->len;
    g_autofree Table **tables = g_memdup2(due->pdata + first, reads->len * sizeof(Table *));
    g_ptr_array_set_size(due, (int)first);
    for (unsigned i = reads->len; i-- > 0;)
        take_table(schema, tables[i], g_ptr_array_steal_index(reads, i), sweeps);
}

/* ---- Queries ---- */

static SchemaQuery ask_for_tables(const GPtrArray *due)
{
    const Table *const *last = (const Table *const *)due->pdata + due->len - 1;
    size_t count = 1;
    while (count < MIN(due->len, MOST_GROUPED_TABLES) &&
           g_str_equal((*(last - count))->database, (*last)->database))
        count++;
    return (SchemaQuery){SCHEMA_READ_TABLES, .tables = last + 1 - count, count};
}

bool schema_next_query(const Schema *schema, SchemaQuery *query)
{
    const GPtrArray *tables = schema->due_tables;
    if (schema->list_is_due) {
        *query = (SchemaQuery){.kind = SCHEMA_LIST_TABLES};
    } else if (schema->due_results.head != NULL) {
        const MappingSchema *known = schema->due_results.head->data;
        *query = (SchemaQuery){SCHEMA_READ_RESULT, known->mapping,
                               (const Table *const *)known->tables->pdata, known->tables->len};
    } else if (tables->len > 0) {
        *query = ask_for_tables(tables);
    } else if (schema->horizon_is_due) {
        *query = (SchemaQuery){.kind = SCHEMA_READ_END};
    } else {
        return false;
    }
    return true;
}

void schema_answer(Schema *schema, SchemaAnswer *answer, Batch *sweeps)
{
    SchemaQuery query;
    if (!schema_next_query(schema, &query))
        g_assert_not_reached();
    switch (query.kind) {
    case SCHEMA_LIST_TABLES:
        schema->list_is_due = false;
        take_names(schema, answer->names);
        g_ptr_array_unref(answer->names);
        break;
    case SCHEMA_READ_RESULT:
        take_result(schema, g_queue_pop_head(&schema->due_results), answer, sweeps);
        break;
    case SCHEMA_READ_TABLES:
        take_tables(schema, answer->tables, sweeps);
        g_ptr_array_unref(answer->tables);
        break;
    case SCHEMA_READ_END:
        position_free(schema->horizon);
        schema->horizon = answer->end;
        hidden_catch_up(schema, sweeps);
        break;
    }
    compilations_run(schema, sweeps);
    schema->horizon_is_due = query.kind != SCHEMA_READ_END;
    schema->generation++;
}

/* ---- The horizon ---- */

static bool begins_with_known_columns(const Table *table, const CatalogTable *read)
{
    bool same = table->columns->len <= read->columns->len;
    for (unsigned i = 0; same && i < table->columns->len; i++)
        same = name_equal(((const TableColumn *)table->columns->pdata[i])->name,
                          ((const TableColumn *)read->columns->pdata[i])->name);
    return same;
}

static void confirm_table(Schema *schema, Table *table, Batch *sweeps)
{
    if (table->ahead == NULL && !table->order_doubted)
        return; /* it has not been read since the last horizon */
    g_autoptr(CatalogTable) read = g_steal_pointer(&table->ahead);
    bool readable = read != NULL && read->access == TABLE_READABLE;
    if (readable &&
        (table->columns->len != read->columns->len || !begins_with_known_columns(table, read)))
        compilations_note_table(schema, table);
    if (readable && !begins_with_known_columns(table, read)) {
        g_autofree char *reason = g_strdup_printf("%s.%s is not what its DDL in the binlog made it",
                                                  table->database, table->name);
        schema_sweep_table(schema, table, SCHEMA_CHANGE(reason), sweeps);
        table_adopt(table, read);
        schema_sweep_table(schema, table, SCHEMA_CHANGE(reason), sweeps);
    } else if (readable && table->columns->len < read->columns->len) {
        table_adopt(table, read); /* columns at the end have misled nobody */
    }
    table->order_doubted = table->keys_doubted = false;
    declared_confirm(schema, table, sweeps);
    for (unsigned i = 0; i < table->columns->len; i++)
        ((TableColumn *)table->columns->pdata[i])->doubted = false;
}

/* A shard that is gone, or a parent that nothing refers to any more. */
static bool is_needless(Schema *schema, const Table *table)
{
    for (unsigned i = 0; i < table->uses->len; i++)
        if (g_array_index(table->uses, Use, i).match.is_named || table->missed ||
            table->unseen_cascade != NULL || table->access == TABLE_READABLE ||
            table->access == TABLE_DENIED)
            return false;
    return table->readers->len == 0 && schema_children(schema, table) == NULL;
}

void schema_confirm(Schema *schema, Batch *sweeps)
{
    g_clear_pointer(&schema->horizon, position_free);
    schema->generation++;
    for (unsigned i = 0; i < schema->tables->len; i++)
        confirm_table(schema, schema->tables->pdata[i], sweeps);
    g_autoptr(GPtrArray) needless = g_ptr_array_new();
    do { /* a table that goes may leave its parents needless */
        g_ptr_array_set_size(needless, 0);
        for (unsigned i = 0; i < schema->tables->len; i++)
            if (is_needless(schema, schema->tables->pdata[i]))
                g_ptr_array_add(needless, schema->tables->pdata[i]);
        for (unsigned i = 0; i < needless->len; i++)
            schema_remove(schema, needless->pdata[i]);
    } while (needless->len > 0);
    compilations_run(schema, sweeps);
}
