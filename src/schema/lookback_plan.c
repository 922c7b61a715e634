#include "cachetail/schema/lookback_plan.h"

#include "cachetail/binlog/snapshot_read.h"
#include "schema_private.h"

const char *cascade_find_unknown(const Schema *schema, const Cascade *cascade,
                                 const Mapping *mapping)
{
    for (size_t i = 0; i < mapping->input_count; i++) {
        const CascadeLink *link = cascade_find_link(cascade, mapping->inputs[i].name);
        bool is_known = link != NULL && link->root != NULL &&
                        (cascade->deleted || link->becomes != BECOMES_UNKNOWN);
        if (!is_known && schema_needs_input(schema, mapping, i))
            return mapping->inputs[i].name;
    }
    return NULL;
}

/* Whether a SELECT for the parent's text finds the rows that InnoDB takes for its children. Other
 * character sets lose characters on their way to utf8mb4. */
static bool can_match(const TableColumn *parent, const TableColumn *child)
{
    if (parent == NULL || parent->type == NULL || child == NULL || child->type == NULL)
        return false;
    const Column *from = parent->type, *to = child->type;
    if (!column_is_text(from))
        return column_same_spelling(from, to);
    return from->type == to->type && g_strcmp0(from->collation, to->collation) == 0 &&
           (g_str_has_prefix(from->charset, "utf8") || g_str_equal(from->charset, "latin1") ||
            g_str_equal(from->charset, "ascii"));
}

static bool is_sound(const Schema *schema, const Table *table)
{
    bool sound = !table_is_hidden(table) && !table->versioned;
    for (unsigned i = 0; i < table->foreign_keys->len; i++) {
        const ForeignKey *key = table->foreign_keys->pdata[i];
        const Table *parent = schema_find(schema, key->parent_database, key->parent_table);
        if (parent == NULL || parent->access == TABLE_ABSENT)
            continue;
        sound &= key->on_delete != FOREIGN_KEY_SET_DEFAULT &&
                 key->on_update != FOREIGN_KEY_SET_DEFAULT &&
                 g_strv_length(key->columns) <= MOST_KEY_PARTS;
        for (size_t part = 0; key->columns[part] != NULL; part++)
            sound &= can_match(columns_find(parent->columns, key->parent_columns[part]),
                               columns_find(table->columns, key->columns[part]));
    }
    return sound;
}

static GHashTable *find_unsound(Schema *schema)
{
    GHashTable *unsound = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < schema->tables->len; i++) {
        if (is_sound(schema, schema->tables->pdata[i]))
            continue;
        g_autoptr(GPtrArray) reached = schema_descendants(schema, schema->tables->pdata[i]);
        for (unsigned r = 0; r < reached->len; r++)
            g_hash_table_add(unsound, reached->pdata[r]);
    }
    return unsound;
}

static void add_cascaded(Schema *schema, const Table *root, GPtrArray *wanted)
{
    g_autoptr(GPtrArray) cascades = cascades_from(schema, root);
    for (unsigned i = 0; i < cascades->len; i++) {
        const Cascade *cascade = cascades->pdata[i];
        for (unsigned u = 0; u < cascade->table->uses->len; u++) {
            const Mapping *mapping = g_array_index(cascade->table->uses, Use, u).mapping;
            if (cascade_matters(cascade, mapping) &&
                cascade_find_unknown(schema, cascade, mapping) != NULL)
                g_ptr_array_add(wanted, cascade->table);
        }
    }
}

/* A partial image has the primary key. */
static bool needs_whole_rows(const Schema *schema, const Table *table)
{
    bool needs = table->uses->len > 0 && table->foreign_keys->len > 0;
    for (unsigned u = 0; u < table->uses->len; u++) {
        const Mapping *mapping = g_array_index(table->uses, Use, u).mapping;
        for (size_t i = 0; i < mapping->input_count; i++) {
            const TableColumn *column = columns_find(table->columns, mapping->inputs[i].name);
            needs |= column != NULL && !column->primary && schema_needs_input(schema, mapping, i);
        }
    }
    return needs;
}

GHashTable *lookback_plan(Schema *schema, LoggingHabits habits)
{
    g_autoptr(GPtrArray) wanted = g_ptr_array_new();
    for (unsigned i = 0; i < schema->tables->len; i++) {
        Table *table = schema->tables->pdata[i];
        if (habits.has_partial_images && needs_whole_rows(schema, table))
            g_ptr_array_add(wanted, table);
        if (!habits.logs_cascades && schema_children(schema, table) != NULL)
            add_cascaded(schema, table, wanted);
    }
    g_autoptr(GHashTable) unsound = find_unsound(schema);
    GHashTable *plan = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < wanted->len; i++) {
        Table *table = wanted->pdata[i];
        if (table->access != TABLE_READABLE || g_hash_table_contains(unsound, table) ||
            !g_hash_table_add(plan, table))
            continue;
        for (unsigned k = 0; k < table->foreign_keys->len; k++) {
            const ForeignKey *key = table->foreign_keys->pdata[k];
            Table *parent = schema_find(schema, key->parent_database, key->parent_table);
            if (parent != NULL)
                g_ptr_array_add(wanted, parent);
        }
    }
    return plan;
}

/* A row that is put back outside `when` would delete nothing, and neither would a period's end. */
static const TableColumn *find_sole_key(const Table *table, const Mapping *mapping, size_t key)
{
    if (mapping->input_count != 1 || mapping->when != NULL || mapping->keys_from != NULL ||
        mapping->field != NULL || template_has_filter(mapping->keys[key]) ||
        template_has_wildcard(mapping->keys[key]) || table->versioned || table->keys_doubted)
        return NULL;
    const TableColumn *column = columns_find(table->columns, mapping->inputs[0].name);
    if (column == NULL || !column->is_sole_key || column->doubted || column->type == NULL)
        return NULL;
    ColumnType type = column->type->type;
    bool is_plain = type == COLUMN_INTEGER || type == COLUMN_CHAR || type == COLUMN_VARCHAR ||
                    type == COLUMN_VARBINARY;
    return is_plain ? column : NULL;
}

Pb__RowCheck *cascade_plan_check(const Cascade *cascade, const Mapping *mapping, size_t key,
                                 const char *server)
{
    const TableColumn *column = find_sole_key(cascade->table, mapping, key);
    size_t nulled = cascade->deleted ? 0 : cascade->link_count;
    for (size_t i = 0; i < nulled; i++)
        if (cascade->links[i].becomes != BECOMES_NULL)
            return NULL;
    if (column == NULL || server == NULL)
        return NULL;
    Pb__RowCheck *check = g_malloc(sizeof *check + nulled * sizeof(char *));
    pb__row_check__init(check);
    check->server = (char *)server;
    check->database = cascade->table->database;
    check->table = cascade->table->name;
    check->column = (char *)column->name;
    check->is_number = column->type->type == COLUMN_INTEGER;
    check->nulled = (char **)(check + 1);
    check->n_nulled = nulled;
    for (size_t i = 0; i < nulled; i++)
        check->nulled[i] = (char *)cascade->links[i].column;
    return check;
}
