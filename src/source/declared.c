#include "declared.h"

#include "stale.h"

static void sweep_declared(const Schema *schema, const Table *table, Batch *sweeps)
{
    g_autofree char *reason =
        g_strdup_printf("%s.%s had a column's type only for a while", table->database, table->name);
    for (unsigned u = 0; u < table->uses->len; u++) {
        const Use *use = &g_array_index(table->uses, Use, u);
        const Mapping *mapping = use->mapping;
        const Column *columns[MAX_INPUTS];
        schema_key_columns(schema, table, mapping, columns);
        bool known = true, differs = false;
        for (size_t i = 0; i < mapping->input_count; i++) {
            const MappingInput *input = &mapping->inputs[i];
            const Slot *slot = slots_find(table->declared, input->name);
            if (slot != NULL && slots_find(schema_result(schema, mapping), input->name) == NULL) {
                columns[i] = slot->column;
                differs |= input->in_key;
            }
            known &= columns[i] != NULL || !input->in_key;
        }
        if (known && differs)
            batch_add_all_stale(sweeps, use, columns, reason);
    }
}

static bool is_key_column(const Table *table, const char *name)
{
    for (unsigned i = 0; i < table->uses->len; i++) {
        const Mapping *mapping = g_array_index(table->uses, Use, i).mapping;
        int input = mapping_find_input(mapping, name);
        if (input >= 0 && mapping->inputs[input].in_key)
            return true;
    }
    return false;
}

static void end_types(Schema *schema, Table *table, const TableChange *change, Batch *sweeps)
{
    bool all = change->effect == TABLE_REPLACED || change->flags & ALTER_NOT_UNDERSTOOD, any = all;
    for (size_t i = 0; i < change->column_count; i++)
        any |= change->columns[i].kind != COLUMN_OP_ADD &&
               slots_find(table->declared, change->columns[i].name) != NULL;
    if (any)
        sweep_declared(schema, table, sweeps);
    for (size_t i = 0; i < change->column_count; i++)
        if (change->columns[i].kind != COLUMN_OP_ADD)
            g_ptr_array_remove(table->declared,
                               slots_find(table->declared, change->columns[i].name));
    if (all)
        g_clear_pointer(&table->declared, g_ptr_array_unref);
}

void declared_follow(Schema *schema, Table *table, const TableChange *change, Batch *sweeps)
{
    if (table->declared != NULL)
        end_types(schema, table, change, sweeps);
    for (size_t i = 0; i < change->column_count; i++) {
        const ColumnOp *op = &change->columns[i];
        const char *name = op->kind == COLUMN_OP_ADD ? op->name : op->new_name;
        /* With IF EXISTS or IF NOT EXISTS, the column may never have had the type. */
        if (op->type == NULL || op->conditional || !is_key_column(table, name))
            continue;
        if (table->declared == NULL)
            table->declared = slots_new();
        /* A shape does not depend on the character set. */
        g_autoptr(Column) column = column_new(name, op->type, "utf8mb3", NULL, false);
        if (column->type != COLUMN_OTHER) /* whose shape is any text */
            slots_put(table->declared, name, column);
    }
}
