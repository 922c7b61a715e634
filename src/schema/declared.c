/* A key's type can come and go while the tail is behind. The catalog never shows it, yet keys were
 * cached in its shape. So the type that DDL wrote is kept until the horizon, and DDL that ends it
 * before then sweeps in that shape too.
 *
 * A table can also bring a type with it, by a rename. So what DDL wrote is kept for tables that no
 * mapping names as well; and where it wrote nothing, the table is read under its next name.
 *
 * A part of a key that comes from SQL has its shape from its origins, in the tables that this
 * reads. */
#include "schema_private.h"

#define MOST_UNMAPPED 1000

void declared_add_key_column(Schema *schema, const char *name)
{
    if (columns_find(schema->key_columns, name) == NULL)
        columns_add(schema->key_columns, name, NULL);
}

/* Whether the catalog has shown that this declared type is gone again. */
static bool is_passing(const Table *table, const char *name, const Column *declared)
{
    const TableColumn *now = columns_find(table->columns, name);
    return now == NULL || now->type == NULL || !column_keeps_values(declared, now->type);
}

/* Its type in `types` if it is a column of `table`, and otherwise as DDL declared it; or NULL. */
static const Column *find_origin_type(const Schema *schema, const PartOrigin *origin,
                                      const Table *table, const GPtrArray *types)
{
    const Table *own = schema_find(schema, origin->database, origin->table);
    const TableColumn *column =
        own != NULL ? columns_find(own == table ? types : own->declared, origin->column) : NULL;
    return column != NULL ? column->type : NULL;
}

/* `parts` has NULL for those that keep their known types. `table` is NULL if the mapping has none.
 */
static void sweep_parts(const Schema *schema, const Table *table, const Mapping *mapping,
                        const Column *const *parts, SweepReason reason, Batch *sweeps)
{
    const Column *columns[MAX_INPUTS];
    if (!schema_key_columns(schema, table, mapping, columns))
        return;
    for (size_t i = 0; i < mapping->input_count; i++)
        columns[i] = parts[i] != NULL ? parts[i] : columns[i];
    for (size_t key = 0; key < mapping->key_count; key++)
        sweep_template(sweeps, mapping, key,
                       table != NULL ? &table_find_use(table, mapping)->match : NULL, NULL, columns,
                       reason);
}

/* A mapping with no table owns keys in wider shapes than those of its columns. */
static void sweep_reader_parts(const Schema *schema, const Compilation *reader,
                               const Column *const *parts, SweepReason reason, Batch *sweeps)
{
    for (unsigned t = 0; t < reader->tables->len; t++)
        sweep_parts(schema, reader->tables->pdata[t], reader->mapping, parts, reason, sweeps);
    if (reader->table != NULL)
        return;
    Column *owned[MAX_INPUTS] = {0};
    for (size_t i = 0; i < reader->mapping->input_count; i++)
        owned[i] = parts[i] != NULL ? query_part_type(reader->mapping, parts[i]) : NULL;
    sweep_parts(schema, NULL, reader->mapping, (const Column *const *)owned, reason, sweeps);
    for (size_t i = 0; i < reader->mapping->input_count; i++)
        g_clear_pointer(&owned[i], column_free);
}

/* Once for each origin in `table` that `types` has, and for each other whose type is passing. */
static void sweep_reader_as(const Schema *schema, const Compilation *reader, const Table *table,
                            const GPtrArray *types, SweepReason reason, Batch *sweeps)
{
    const GArray *origins = reader->compiled->origins;
    const Column *parts[MAX_INPUTS] = {0};
    for (unsigned i = 0; i < origins->len; i++) {
        const PartOrigin *origin = &g_array_index(origins, PartOrigin, i);
        if (parts[origin->input] == NULL)
            parts[origin->input] = find_origin_type(schema, origin, table, types);
    }
    for (unsigned i = 0; i < origins->len; i++) {
        const PartOrigin *origin = &g_array_index(origins, PartOrigin, i);
        const Column *type = find_origin_type(schema, origin, table, types);
        const Table *own = schema_find(schema, origin->database, origin->table);
        if (type == NULL || (own != table && !is_passing(own, origin->column, type)))
            continue;
        parts[origin->input] = type;
        sweep_reader_parts(schema, reader, parts, reason, sweeps);
    }
}

static void sweep_as(const Schema *schema, const Table *table, const GPtrArray *types,
                     Batch *sweeps)
{
    g_autofree char *reason =
        g_strdup_printf("%s.%s had a column's type only for a while", table->database, table->name);
    for (unsigned i = 0; i < table->uses->len; i++) {
        const Mapping *mapping = g_array_index(table->uses, Use, i).mapping;
        for (size_t key = 0; mapping->derivation == NULL && key < mapping->key_count; key++)
            schema_sweep_as(schema, table, mapping, key, types, SCHEMA_CHANGE(reason), sweeps);
    }
    for (unsigned i = 0; i < table->readers->len; i++) {
        const Compilation *reader = table->readers->pdata[i];
        if (reader->compiled != NULL)
            sweep_reader_as(schema, reader, table, types, SCHEMA_CHANGE(reason), sweeps);
    }
}

void declared_end(Schema *schema, Table *table, Batch *sweeps)
{
    sweep_as(schema, table, table->declared, sweeps);
    g_ptr_array_set_size(table->declared, 0);
}

void declared_confirm(Schema *schema, Table *table, Batch *sweeps)
{
    g_ptr_array_set_size(table->declared, 0);
    g_autofree char *database = g_steal_pointer(&table->was_database);
    g_autofree char *name = g_steal_pointer(&table->was_name);
    const Table *mapped = name != NULL ? schema_find(schema, database, name) : NULL;
    if (mapped == NULL || table->access != TABLE_READABLE)
        return;
    /* The rename swept what fits the types that the mapped table has now. */
    bool fits = true;
    for (unsigned i = 0; i < schema->key_columns->len; i++) {
        const char *key_column = ((const TableColumn *)schema->key_columns->pdata[i])->name;
        const TableColumn *was = columns_find(table->columns, key_column);
        const TableColumn *is = columns_find(mapped->columns, key_column);
        if (was != NULL && was->type != NULL)
            fits &= is != NULL && is->type != NULL && column_keeps_values(was->type, is->type);
    }
    if (!fits)
        sweep_as(schema, mapped, table->columns, sweeps);
}

/* ---- Where the types are kept ---- */

/* Whether a mapping, or its SQL, names it. */
static bool is_mapped(const Table *table)
{
    return table->uses->len > 0 || table->readers->len > 0;
}

/* The tracked table if it is mapped. Otherwise one of `unmapped`, which may be a new one. */
static Table *find_keeper(Schema *schema, const char *database, const char *name)
{
    Table *table = schema_track(schema, database, name);
    if (table != NULL && is_mapped(table))
        return table;
    table = schema_build_table(schema, database, name);
    for (unsigned i = 0; i < schema->unmapped->len; i++) {
        Table *kept = schema->unmapped->pdata[i];
        if (g_str_equal(kept->name, table->name) && g_str_equal(kept->database, table->database)) {
            table_free(table);
            return kept;
        }
    }
    g_ptr_array_add(schema->unmapped, table);
    return table;
}

/* Forgets those of which nothing is known, or whose database was dropped. Then the oldest. */
static void trim_unmapped(Schema *schema, const char *dropped)
{
    for (unsigned i = schema->unmapped->len; i-- > 0;) {
        const Table *table = schema->unmapped->pdata[i];
        if (table->declared->len == 0 || (dropped != NULL && name_equal(table->database, dropped)))
            g_ptr_array_remove_index(schema->unmapped, i);
    }
    if (schema->unmapped->len > MOST_UNMAPPED)
        g_ptr_array_remove_index(schema->unmapped, 0);
}

static bool has_known_columns(const Table *table)
{
    return table->access == TABLE_READABLE && !table->order_doubted && !(table->due & DUE_ALL);
}

/* The column, if its type is known to be right for the tail's position. */
static const TableColumn *find_type(const Table *table, const char *name)
{
    const TableColumn *column = columns_find(table->declared, name);
    if (column == NULL && has_known_columns(table))
        column = columns_find(table->columns, name);
    return column != NULL && column->type != NULL && !column->doubted && !column->due ? column
                                                                                      : NULL;
}

/* Of the key columns. */
static void copy_types(const Schema *schema, const Table *from, GPtrArray *to)
{
    for (unsigned i = 0; i < schema->key_columns->len; i++) {
        const char *name = ((const TableColumn *)schema->key_columns->pdata[i])->name;
        const TableColumn *column = find_type(from, name);
        if (column != NULL)
            columns_put(to, name, column->type);
    }
}

/* ---- Statements ---- */

/* What the table would bring to a new name. */
static Table *depart(Schema *schema, const Table *table)
{
    Table *departed = schema_build_table(schema, table->database, table->name);
    copy_types(schema, table, departed->declared);
    Table *tracked = schema_find(schema, table->database, table->name);
    if (tracked != NULL && tracked->was_name != NULL) {
        departed->was_database = g_steal_pointer(&tracked->was_database);
        departed->was_name = g_steal_pointer(&tracked->was_name);
    } else if (is_mapped(table) && !has_known_columns(table)) {
        departed->was_database = g_strdup(table->database);
        departed->was_name = g_strdup(table->name);
    }
    return departed;
}

static void arrive(Schema *schema, Table *table, Table *departed)
{
    copy_types(schema, departed, table->declared);
    if (departed->was_name == NULL)
        return;
    Table *tracked = schema_add(schema, table->database, table->name);
    tracked->was_database = g_steal_pointer(&departed->was_database);
    tracked->was_name = g_steal_pointer(&departed->was_name);
    schema_mark_due(schema, tracked, DUE_ALL);
}

static void replace(Schema *schema, Table *table, const TableChange *change, Batch *sweeps)
{
    Table *before = schema->departed;
    schema->departed = depart(schema, table);
    declared_end(schema, table, sweeps);
    if (change->is_new_name && before != NULL)
        arrive(schema, table, before);
    g_clear_pointer(&before, table_free);
}

static void end_types(Schema *schema, Table *table, const TableChange *change, Batch *sweeps)
{
    bool changes_any = false, ends_any = false;
    for (const ColumnOp *op = change->columns; op < change->columns + change->column_count; op++) {
        bool changes =
            op->kind != COLUMN_OP_ADD && columns_find(schema->key_columns, op->name) != NULL;
        changes_any |= changes;
        ends_any |= changes && columns_find(table->declared, op->name) != NULL;
    }
    /* A new type for one part of a key also ends the shape that it made with the others. */
    g_autoptr(GPtrArray) ending = g_ptr_array_new();
    for (unsigned i = 0; changes_any && i < table->declared->len; i++) {
        TableColumn *column = table->declared->pdata[i];
        if (ends_any || is_passing(table, column->name, column->type))
            g_ptr_array_add(ending, column);
    }
    if (changes_any)
        sweep_as(schema, table, ending, sweeps);
    for (size_t i = 0; i < change->column_count; i++)
        if (change->columns[i].kind != COLUMN_OP_ADD)
            g_ptr_array_remove(table->declared,
                               columns_find(table->declared, change->columns[i].name));
}

/* The types that the statement gives to columns. */
static GPtrArray *read_types(const Schema *schema, const Table *table, const TableChange *change)
{
    GPtrArray *types = columns_new();
    for (const ColumnOp *op = change->columns; op < change->columns + change->column_count; op++) {
        const char *name = op->kind == COLUMN_OP_ADD ? op->name : op->new_name;
        const TableColumn *renamed =
            op->kind == COLUMN_OP_RENAME ? find_type(table, op->name) : NULL;
        if (renamed != NULL)
            columns_put(types, name, renamed->type);
        /* Any column of a mapped table may yet be renamed to a key's. */
        if (op->type == NULL ||
            (!is_mapped(table) && columns_find(schema->key_columns, name) == NULL))
            continue;
        bool exists = columns_find(table->columns, op->name) != NULL ||
                      columns_find(table->declared, op->name) != NULL;
        /* A shape does not depend on the character set. */
        g_autoptr(Column) type = column_new(name, op->type, "utf8mb3", NULL, false);
        bool has_effect = !op->conditional || exists != (op->kind == COLUMN_OP_ADD);
        if (has_effect && type->type != COLUMN_OTHER) /* whose shape is any text */
            columns_put(types, name, type);
    }
    return types;
}

static void follow(Schema *schema, Table *table, const TableChange *change, Batch *sweeps)
{
    bool exists = table->declared->len > 0 || (table->columns->len > 0 && has_known_columns(table));
    if (change->if_not_exists && exists)
        return;
    g_autoptr(GPtrArray) types = read_types(schema, table, change);
    if (change->like_table != NULL)
        copy_types(schema, find_keeper(schema, change->like_database, change->like_table), types);
    if (change->effect == TABLE_REPLACED)
        replace(schema, table, change, sweeps);
    else if (change->effect == TABLE_CREATED || change->flags & ALTER_NOT_UNDERSTOOD)
        declared_end(schema, table, sweeps);
    else
        end_types(schema, table, change, sweeps);
    for (unsigned i = 0; i < types->len; i++) {
        const TableColumn *column = types->pdata[i];
        columns_put(table->declared, column->name, column->type);
    }
}

void declared_follow(Schema *schema, const TableChange *change, Batch *sweeps)
{
    if (change->effect == TABLE_ROWS)
        return;
    schema->declarations++;
    if (change->table != NULL)
        follow(schema, find_keeper(schema, change->database, change->table), change, sweeps);
    trim_unmapped(schema, change->table == NULL ? change->database : NULL);
}
