/* Follows DDL statements through the schema. */
#include "cachetail/mapping/content.h"
#include "schema_private.h"

static char *describe(const Table *table, const char *what)
{
    return g_strdup_printf("%s.%s %s", table->database, table->name, what);
}

/* Sweeps the table in the shape that its keys have had, and again once it has been read. */
static void sweep_both_shapes(Schema *schema, Table *table, SweepReason reason, Batch *sweeps)
{
    schema_sweep_table(schema, table, reason, sweeps);
    g_free(table->sweep_reason);
    table->sweep_reason = g_strdup(reason.text);
    table->sweep_cause = reason.cause;
    schema_mark_due(schema, table, DUE_TYPES);
}

static void sweep_changed(Schema *schema, Table *table, const char *what, Batch *sweeps)
{
    g_autofree char *reason = describe(table, what);
    sweep_both_shapes(schema, table, SCHEMA_CHANGE(reason), sweeps);
}

/* For DDL that can change a table's foreign keys. If those were read ahead, cascades by the ones
 * that it had until now have been missed. */
static void review_keys(Schema *schema, Table *table, Batch *sweeps)
{
    g_autofree char *reason = describe(table, "had foreign keys that are no longer known");
    if (table->keys_doubted)
        schema_sweep_descendants(schema, table, SCHEMA_CHANGE(reason), sweeps);
    schema_mark_due(schema, table, DUE_KEYS);
}

/* Foreign keys follow their parent, and its columns, to a new name. */
static void review_children(Schema *schema, const Table *table, Batch *sweeps)
{
    const GArray *children = schema_children(schema, table);
    for (unsigned i = 0; children != NULL && i < children->len; i++)
        review_keys(schema, g_array_index(children, ChildTable, i).table, sweeps);
}

static void replace(Schema *schema, Table *table, const char *what, Batch *sweeps)
{
    sweep_changed(schema, table, what, sweeps);
    review_keys(schema, table, sweeps);
    review_children(schema, table, sweeps);
    schema_mark_due(schema, table, DUE_ALL);
    if (table->access == TABLE_IS_VIEW)
        compilations_note_view(schema, table);
}

static void lose_column(Schema *schema, Table *table, const TableColumn *column, Batch *sweeps)
{
    g_autofree char *reason = g_strdup_printf("%s.%s no longer has the column %s", table->database,
                                              table->name, column->name);
    for (unsigned i = 0; i < table->uses->len; i++) {
        const Use *use = &g_array_index(table->uses, Use, i);
        if (table_column_matters(table, use->mapping, column->name))
            schema_sweep_use(schema, table, use, SCHEMA_CHANGE(reason), sweeps);
    }
    table_remember(table, column);
}

/* Whether values may change in a way that comparing the types, once read, will not show. */
static bool hides_change(const TableColumn *column, const ColumnOp *op)
{
    return column->doubted || column->type == NULL || op->generated ||
           (op->not_null && column->nullable) || (op->auto_increment && !column->auto_increment);
}

static void change_column(Schema *schema, Table *table, const ColumnOp *op, TableColumn *column,
                          Batch *sweeps)
{
    if (op->kind == COLUMN_OP_DROP) {
        g_ptr_array_remove(table->columns, column);
        return;
    }
    if (op->kind == COLUMN_OP_MODIFY) {
        if (hides_change(column, op))
            sweep_changed(schema, table, "had a column redefined", sweeps);
        column->due = true;
    } else if (column->doubted || column->type == NULL) {
        column->due = true; /* its type was looked up under a name that it no longer had */
    }
    column->name = g_intern_string(op->new_name);
}

/* Adds or moves a column. `column` is NULL for one that is added. */
static bool place_column(Table *table, const ColumnOp *op, TableColumn *column)
{
    unsigned index = 0;
    if (op->kind == COLUMN_OP_ADD) {
        if (columns_find(table->columns, op->name) != NULL)
            return op->conditional;
        column = columns_add(table->columns, op->name, NULL);
        column->due = true;
    }
    if (op->place == COLUMN_IN_PLACE || !g_ptr_array_find(table->columns, column, &index))
        return true;
    g_ptr_array_steal_index(table->columns, index);
    int after = op->place == COLUMN_AFTER ? columns_index(table->columns, op->after) : -1;
    g_ptr_array_insert(table->columns, after + 1, column);
    return op->place == COLUMN_FIRST || after >= 0;
}

static bool loses_name(const ColumnOp *op)
{
    return op->kind == COLUMN_OP_DROP ||
           (op->kind != COLUMN_OP_ADD && !name_equal(op->name, op->new_name));
}

/* The name that the operation gives to a column that did not have it, or NULL. */
static const char *gained_name(const Table *table, const ColumnOp *op)
{
    if (op->kind == COLUMN_OP_ADD)
        return op->conditional && columns_find(table->columns, op->name) != NULL ? NULL : op->name;
    return op->kind != COLUMN_OP_DROP && loses_name(op) ? op->new_name : NULL;
}

/* Sweeps the values that may take in a column that the table gains. True if it is an input: every
 * row then has a new key, perhaps of a new shape, which may be cached as "not found". */
static bool gain_column(Schema *schema, Table *table, const char *name, Batch *sweeps)
{
    g_autofree char *reason = describe(table, "has a new column that a value may read");
    bool is_input = false;
    for (unsigned i = 0; name != NULL && i < table->uses->len; i++) {
        const Use *use = &g_array_index(table->uses, Use, i);
        is_input |= mapping_find_input(use->mapping, name) >= 0;
        if (content_may_gain(use->mapping, name))
            schema_sweep_use(schema, table, use, SCHEMA_CHANGE(reason), sweeps);
    }
    return is_input;
}

/* False if the statement does not fit the columns as they are known. */
static bool follow_columns(Schema *schema, Table *table, const TableChange *change, Batch *sweeps)
{
    g_autofree TableColumn **named = g_new0(TableColumn *, change->column_count);
    for (size_t i = 0; i < change->column_count; i++) {
        const ColumnOp *op = &change->columns[i];
        if (op->kind == COLUMN_OP_ADD)
            continue;
        named[i] = columns_find(table->columns, op->name);
        if (named[i] == NULL && !op->conditional)
            return false;
        for (size_t earlier = 0; named[i] != NULL && earlier < i; earlier++)
            if (named[earlier] == named[i])
                return false;
        if (named[i] != NULL && loses_name(op))
            lose_column(schema, table, named[i], sweeps);
    }
    for (size_t i = 0; i < change->column_count; i++)
        if (named[i] != NULL)
            change_column(schema, table, &change->columns[i], named[i], sweeps);
    for (size_t i = 0; i < change->column_count; i++) {
        const ColumnOp *op = &change->columns[i];
        bool placed = op->kind == COLUMN_OP_ADD || (op->kind == COLUMN_OP_MODIFY && named[i]);
        if (placed && !place_column(table, op, named[i]))
            return false;
    }
    return true;
}

static void convert_charsets(Schema *schema, Table *table, Batch *sweeps)
{
    for (unsigned i = 0; i < table->columns->len; i++) {
        TableColumn *column = table->columns->pdata[i];
        if (column->type != NULL && column->type->charset == NULL && !column->doubted)
            continue;
        if (column->doubted)
            sweep_changed(schema, table, "was converted to another character set", sweeps);
        column->due = true;
    }
}

static bool may_key_nulls(const Table *table, const TableChange *change)
{
    for (char **name = change->keyed; name != NULL && *name != NULL; name++) {
        const TableColumn *column = columns_find(table->columns, *name);
        if (column == NULL || column->nullable || column->doubted || column->due ||
            table->due != 0 || change->column_count > 0)
            return true;
    }
    return false;
}

static void alter(Schema *schema, Table *table, const TableChange *change, Batch *sweeps)
{
    bool converts = change->flags & ALTER_CONVERTS_CHARSET;
    bool only_appends = !converts;
    bool renames = false;
    bool changes_rows = change->flags & ALTER_CHANGES_ROWS || may_key_nulls(table, change);
    for (size_t i = 0; i < change->column_count; i++) {
        const ColumnOp *op = &change->columns[i];
        only_appends &= op->kind == COLUMN_OP_ADD && op->place == COLUMN_IN_PLACE;
        renames |= op->kind != COLUMN_OP_DROP && loses_name(op);
        changes_rows |= gain_column(schema, table, gained_name(table, op), sweeps);
    }
    if (changes_rows)
        sweep_changed(schema, table, "had rows changed by ALTER TABLE", sweeps);
    if (renames)
        review_children(schema, table, sweeps);
    if (change->flags & (ALTER_DROPS_CONSTRAINT | ALTER_NOT_UNDERSTOOD) ||
        (renames && table->foreign_keys->len > 0))
        review_keys(schema, table, sweeps);
    for (unsigned i = 0; change->flags & ALTER_DROPS_PRIMARY_KEY && i < table->columns->len; i++)
        ((TableColumn *)table->columns->pdata[i])->is_sole_key = false;
    if (change->flags & ALTER_ADDS_FOREIGN_KEY)
        schema_mark_due(schema, table, DUE_KEYS);

    bool unsure = table->order_doubted || table->access != TABLE_READABLE || table->due & DUE_ALL;
    bool followed = false;
    if (!(change->flags & (ALTER_NOT_UNDERSTOOD | ALTER_VERSIONING)))
        /* Columns that are added at the end move no other, whatever the order was. */
        followed = unsure ? only_appends : follow_columns(schema, table, change, sweeps);
    if (!followed) {
        replace(schema, table, "was altered in a way that cannot be followed", sweeps);
        return;
    }
    if (converts)
        convert_charsets(schema, table, sweeps);
    if (converts || change->column_count > 0)
        schema_mark_due(schema, table, unsure ? DUE_ALL : DUE_TYPES);
}

static void drop_database(Schema *schema, const TableChange *change, Batch *sweeps)
{
    for (unsigned t = 0; t < schema->tables->len; t++) {
        Table *table = schema->tables->pdata[t];
        if (schema_find(schema, change->database, table->name) != table)
            continue;
        declared_end(schema, table, sweeps);
        replace(schema, table, "was dropped with its database", sweeps);
    }
}

static bool redefines_column(const TableChange *change)
{
    bool redefines = change->flags & ALTER_NOT_UNDERSTOOD;
    for (size_t i = 0; i < change->column_count; i++)
        redefines |= change->columns[i].kind == COLUMN_OP_MODIFY;
    return redefines;
}

/* Makes due the results of `keys_from` that the statement may have changed, or fixed. */
static void review_results(Schema *schema, const TableChange *change)
{
    const GPtrArray *mappings = schema->config->mappings;
    bool any_fails = false;
    for (unsigned i = 0; i < mappings->len; i++) {
        const Mapping *mapping = mappings->pdata[i];
        any_fails |=
            mapping->keys_from != NULL && schema_of_mapping(schema, mapping)->refusal != NULL;
    }
    if (any_fails)
        schema_retry(schema);
    /* Any table may be the one that a failing statement lacks, or lie behind a view. */
    if (any_fails || change->table == NULL || redefines_column(change)) {
        schema_mark_results_due(schema);
        return;
    }
    for (unsigned i = 0; change->effect != TABLE_ROWS && i < mappings->len; i++) {
        const Mapping *mapping = mappings->pdata[i];
        if (mapping->keys_from != NULL &&
            (mapping->keys_from_pattern != NULL ||
             user_statement_mentions(mapping->keys_from, change->table)))
            schema_mark_result_due(schema, mapping);
    }
}

void schema_apply(Schema *schema, const TableChange *change, Batch *sweeps)
{
    review_results(schema, change);
    declared_follow(schema, change, sweeps);
    if (change->table == NULL) {
        drop_database(schema, change, sweeps);
        return;
    }
    Table *table = schema_track(schema, change->database, change->table);
    if (table == NULL)
        return;
    g_autofree char *emptied = describe(table, "was truncated, or had a partition changed");
    SweepReason truncation = {PB__SWEEP__CAUSE__TRUNCATE, emptied};
    switch (change->effect) {
    case TABLE_CREATED:
        if (!change->if_not_exists || table->access != TABLE_READABLE)
            schema_mark_due(schema, table, DUE_ALL);
        break;
    case TABLE_ROWS:
        if (table->due != 0)
            sweep_both_shapes(schema, table, truncation, sweeps);
        else
            schema_sweep_table(schema, table, truncation, sweeps);
        break;
    case TABLE_REPLACED:
        replace(schema, table, "was dropped, renamed or replaced", sweeps);
        break;
    case TABLE_ALTERED:
        alter(schema, table, change, sweeps);
        compilations_note_table(schema, table);
        compilations_run(schema, sweeps);
        break;
    }
}

void schema_distrust(Schema *schema, SweepReason reason, Batch *sweeps)
{
    for (unsigned t = 0; t < schema->tables->len; t++) {
        Table *table = schema->tables->pdata[t];
        declared_end(schema, table, sweeps);
        sweep_both_shapes(schema, table, reason, sweeps);
        schema_mark_due(schema, table, DUE_ALL);
    }
    /* A query's keys have both shapes too, and the old one may not be known. */
    SweepReason later = {reason.cause, "changes to the tables of its SQL may have been missed"};
    for (unsigned i = 0; i < schema->config->mappings->len; i++) {
        const Mapping *mapping = schema->config->mappings->pdata[i];
        schema_sweep_query(schema, mapping, reason, sweeps);
        if (mapping_query(mapping) != NULL)
            compilations_sweep_later(schema, mapping, later);
    }
}
