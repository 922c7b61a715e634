/* Follows DDL statements through the schema. */
#include "cachetail/mapping/content.h"
#include "declared.h"
#include "results.h"

static char *describe(const Table *table, const char *what)
{
    return g_strdup_printf("%s.%s %s", table->database, table->name, what);
}

/* In the shape that the keys have had, and in the one that they turn out to have now. */
static void sweep_both_shapes(Schema *schema, Table *table, const char *reason, Batch *sweeps)
{
    schema_sweep_table(schema, table, reason, sweeps);
    g_free(table->sweep_due);
    table->sweep_due = g_strdup(reason);
    schema_mark_due(schema, table, DUE_TYPES);
}

static void sweep_with_descendants(Schema *schema, Table *table, Batch *sweeps)
{
    g_autofree char *reason = describe(table, "had foreign keys that are no longer known");
    g_autoptr(GPtrArray) reached = g_ptr_array_new();
    g_ptr_array_add(reached, table);
    for (unsigned i = 0; i < reached->len; i++) {
        schema_sweep_table(schema, reached->pdata[i], reason, sweeps);
        const GArray *children = schema_children(schema, reached->pdata[i]);
        for (unsigned c = 0; children != NULL && c < children->len; c++)
            if (!g_ptr_array_find(reached, g_array_index(children, Child, c).table, NULL))
                g_ptr_array_add(reached, g_array_index(children, Child, c).table);
    }
}

/* For DDL that can change a table's foreign keys. If those were read ahead, cascades by the ones
 * that it had until now have been missed. */
static void review_keys(Schema *schema, Table *table, Batch *sweeps)
{
    if (table->keys_doubted)
        sweep_with_descendants(schema, table, sweeps);
    schema_mark_due(schema, table, DUE_KEYS);
}

/* Foreign keys follow their parent, and its columns, to a new name. */
static void review_children(Schema *schema, const Table *table, Batch *sweeps)
{
    const GArray *children = schema_children(schema, table);
    for (unsigned i = 0; children != NULL && i < children->len; i++)
        review_keys(schema, g_array_index(children, Child, i).table, sweeps);
}

static void replace(Schema *schema, Table *table, const char *what, Batch *sweeps)
{
    g_autofree char *reason = describe(table, what);
    sweep_both_shapes(schema, table, reason, sweeps);
    review_keys(schema, table, sweeps);
    review_children(schema, table, sweeps);
    schema_mark_due(schema, table, DUE_ALL);
}

static void lose_column(Schema *schema, Table *table, const Slot *slot, Batch *sweeps)
{
    g_autofree char *reason = g_strdup_printf("%s.%s no longer has the column %s", table->database,
                                              table->name, slot->name);
    for (unsigned i = 0; i < table->uses->len; i++) {
        const Use *use = &g_array_index(table->uses, Use, i);
        if (table_column_matters(table, use->mapping, slot->name))
            schema_sweep_use(schema, table, use, reason, sweeps);
    }
    table_remember(table, slot);
}

/* Whether values may change in a way that comparing the types, once read, will not show. */
static bool hides_change(const Slot *slot, const ColumnOp *op)
{
    return slot->doubted || slot->column == NULL || op->generated ||
           (op->not_null && slot->nullable) || (op->auto_increment && !slot->auto_increment);
}

static void change_column(Schema *schema, Table *table, const ColumnOp *op, Slot *slot,
                          Batch *sweeps)
{
    if (op->kind == COLUMN_OP_DROP) {
        g_ptr_array_remove(table->slots, slot);
        return;
    }
    if (op->kind == COLUMN_OP_MODIFY) {
        g_autofree char *reason = describe(table, "had a column redefined");
        if (hides_change(slot, op))
            sweep_both_shapes(schema, table, reason, sweeps);
        slot->due = true;
    } else if (slot->doubted || slot->column == NULL) {
        slot->due = true; /* its type was looked up under a name that it no longer had */
    }
    slot->name = g_intern_string(op->new_name);
}

/* Adds or moves a column. `slot` is NULL for one that is added. */
static bool place_column(Table *table, const ColumnOp *op, Slot *slot)
{
    unsigned index = 0;
    if (op->kind == COLUMN_OP_ADD) {
        if (slots_find(table->slots, op->name) != NULL)
            return op->conditional;
        slot = slot_new(op->name);
        slot->due = true;
        g_ptr_array_add(table->slots, slot);
    }
    if (op->place == COLUMN_IN_PLACE || !g_ptr_array_find(table->slots, slot, &index))
        return true;
    g_ptr_array_steal_index(table->slots, index);
    int after = op->place == COLUMN_AFTER ? slots_index(table->slots, op->after) : -1;
    g_ptr_array_insert(table->slots, after + 1, slot);
    return op->place == COLUMN_FIRST || after >= 0;
}

static bool loses_name(const ColumnOp *op)
{
    return op->kind == COLUMN_OP_DROP ||
           (op->kind != COLUMN_OP_ADD && !catalog_same_column(op->name, op->new_name));
}

/* The name that the operation gives to a column that did not have it, or NULL. */
static const char *gained_name(const Table *table, const ColumnOp *op)
{
    if (op->kind == COLUMN_OP_ADD)
        return op->conditional && slots_find(table->slots, op->name) != NULL ? NULL : op->name;
    return op->kind != COLUMN_OP_DROP && loses_name(op) ? op->new_name : NULL;
}

/* Every row then has a new key, perhaps of a new shape, which may be cached as "not found". */
static bool gains_input(const Table *table, const ColumnOp *op)
{
    const char *name = gained_name(table, op);
    for (unsigned i = 0; name != NULL && i < table->uses->len; i++) {
        const Mapping *mapping = g_array_index(table->uses, Use, i).mapping;
        for (size_t input = 0; input < mapping->input_count; input++)
            if (catalog_same_column(mapping->inputs[input].name, name))
                return true;
    }
    return false;
}

static void sweep_gaining_values(Schema *schema, Table *table, const ColumnOp *op, Batch *sweeps)
{
    const char *name = gained_name(table, op);
    for (unsigned i = 0; name != NULL && i < table->uses->len; i++) {
        const Use *use = &g_array_index(table->uses, Use, i);
        if (content_may_gain(use->mapping, name)) {
            g_autofree char *reason = describe(table, "has a new column that a value may read");
            schema_sweep_use(schema, table, use, reason, sweeps);
        }
    }
}

/* False if the statement does not fit the columns as they are known. */
static bool follow_columns(Schema *schema, Table *table, const TableChange *change, Batch *sweeps)
{
    g_autofree Slot **slots = g_new0(Slot *, change->column_count);
    for (size_t i = 0; i < change->column_count; i++) {
        const ColumnOp *op = &change->columns[i];
        if (op->kind == COLUMN_OP_ADD)
            continue;
        slots[i] = slots_find(table->slots, op->name);
        if (slots[i] == NULL && !op->conditional)
            return false;
        for (size_t earlier = 0; slots[i] != NULL && earlier < i; earlier++)
            if (slots[earlier] == slots[i])
                return false;
        if (slots[i] != NULL && loses_name(op))
            lose_column(schema, table, slots[i], sweeps);
    }
    for (size_t i = 0; i < change->column_count; i++)
        if (slots[i] != NULL)
            change_column(schema, table, &change->columns[i], slots[i], sweeps);
    for (size_t i = 0; i < change->column_count; i++) {
        const ColumnOp *op = &change->columns[i];
        bool placed = op->kind == COLUMN_OP_ADD || (op->kind == COLUMN_OP_MODIFY && slots[i]);
        if (placed && !place_column(table, op, slots[i]))
            return false;
    }
    return true;
}

static void convert_charsets(Schema *schema, Table *table, Batch *sweeps)
{
    g_autofree char *reason = describe(table, "was converted to another character set");
    for (unsigned i = 0; i < table->slots->len; i++) {
        Slot *slot = table->slots->pdata[i];
        if (slot->column != NULL && slot->column->charset == NULL && !slot->doubted)
            continue;
        if (slot->doubted)
            sweep_both_shapes(schema, table, reason, sweeps);
        slot->due = true;
    }
}

static void alter(Schema *schema, Table *table, const TableChange *change, Batch *sweeps)
{
    bool converts = change->flags & ALTER_CONVERTS_CHARSET, only_appends = !converts;
    bool renames = false, changes_rows = change->flags & ALTER_CHANGES_ROWS;
    for (size_t i = 0; i < change->column_count; i++) {
        const ColumnOp *op = &change->columns[i];
        only_appends &= op->kind == COLUMN_OP_ADD && op->place == COLUMN_IN_PLACE;
        renames |= op->kind != COLUMN_OP_DROP && loses_name(op);
        changes_rows |= gains_input(table, op);
        sweep_gaining_values(schema, table, op, sweeps);
    }
    if (changes_rows) {
        g_autofree char *reason = describe(table, "had rows changed by ALTER TABLE");
        sweep_both_shapes(schema, table, reason, sweeps);
    }
    if (renames)
        review_children(schema, table, sweeps);
    if (change->flags & (ALTER_DROPS_CONSTRAINT | ALTER_NOT_UNDERSTOOD) ||
        (renames && table->foreign_keys->len > 0))
        review_keys(schema, table, sweeps);
    if (change->flags & ALTER_ADDS_FOREIGN_KEY)
        schema_mark_due(schema, table, DUE_KEYS);

    bool unsure = table->doubted || table->problem != NULL || table->due & DUE_ALL;
    if (change->flags & (ALTER_NOT_UNDERSTOOD | ALTER_VERSIONING) || (unsure && !only_appends) ||
        (!unsure && !follow_columns(schema, table, change, sweeps))) {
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
    GHashTableIter tables;
    g_hash_table_iter_init(&tables, schema->tables);
    for (void *value; g_hash_table_iter_next(&tables, NULL, &value);) {
        Table *table = value;
        if (schema_find(schema, change->database, table->name) != table)
            continue;
        declared_follow(schema, table, change, sweeps);
        replace(schema, table, "was dropped with its database", sweeps);
    }
}

void schema_apply(Schema *schema, const TableChange *change, Batch *sweeps)
{
    results_review(schema, change);
    if (change->table == NULL) {
        drop_database(schema, change, sweeps);
        return;
    }
    Table *table = schema_track(schema, change->database, change->table);
    if (table == NULL)
        return;
    declared_follow(schema, table, change, sweeps);
    g_autofree char *emptied = describe(table, "was truncated, or had a partition changed");
    switch (change->effect) {
    case TABLE_CREATED:
        if (!change->if_not_exists || table->problem != NULL)
            schema_mark_due(schema, table, DUE_ALL);
        break;
    case TABLE_ROWS:
        if (table->due != 0)
            sweep_both_shapes(schema, table, emptied, sweeps);
        else
            schema_sweep_table(schema, table, emptied, sweeps);
        break;
    case TABLE_REPLACED:
        replace(schema, table, "was dropped, renamed or replaced", sweeps);
        break;
    case TABLE_ALTERED:
        alter(schema, table, change, sweeps);
        break;
    }
}

void schema_distrust(Schema *schema, const char *reason, Batch *sweeps)
{
    GHashTableIter tables;
    g_hash_table_iter_init(&tables, schema->tables);
    for (void *table; g_hash_table_iter_next(&tables, NULL, &table);) {
        sweep_both_shapes(schema, table, reason, sweeps);
        schema_mark_due(schema, table, DUE_ALL);
    }
}
