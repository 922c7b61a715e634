#include "row_lookup.h"

#include "cachetail/mysql/literal.h"

struct RowLookup {
    const Mapping *mapping;
    GString *identity; /* the statement, and then all else that the keys depend on */
    size_t statement_len;
    char *database;
    char *table;
    TableMatch match;
    Value *values;
    GStringChunk *storage;
    Column **columns;
};

void row_lookup_mask(const Route *route, const Value *values, Value *masked)
{
    for (size_t i = 0; i < route->use->mapping->input_count; i++)
        masked[i] = route->inputs[i].from_result ? (Value){.state = VALUE_UNKNOWN} : values[i];
}

void row_lookup_free(void *data)
{
    RowLookup *lookup = data;
    for (size_t i = 0; i < lookup->mapping->input_count; i++)
        column_free(lookup->columns[i]);
    g_free(lookup->columns);
    g_free(lookup->values);
    g_string_chunk_free(lookup->storage);
    g_string_free(lookup->identity, TRUE);
    g_free(lookup);
}

static void keep_row(RowLookup *lookup, const Route *route, const Value *values)
{
    const Mapping *mapping = lookup->mapping;
    lookup->database = g_string_chunk_insert(lookup->storage, route->table->database);
    lookup->table = g_string_chunk_insert(lookup->storage, route->table->name);
    table_pattern_match(mapping->table, lookup->database, lookup->table,
                        schema_folds_names(route->schema), &lookup->match);
    g_string_append_printf(lookup->identity, "\n%s %zu %s%s", mapping->name,
                           strlen(lookup->database), lookup->database, lookup->table);
    row_lookup_mask(route, values, lookup->values);
    for (size_t i = 0; i < mapping->input_count; i++) {
        Value *value = &lookup->values[i];
        if (route->key_columns[i] != NULL)
            lookup->columns[i] = column_copy(route->key_columns[i]);
        if (value->state == VALUE_KNOWN && value->text.len > 0)
            value->text.data = (uint8_t *)g_string_chunk_insert_len(
                lookup->storage, (const char *)value->text.data, (gssize)value->text.len);
        if (!mapping->inputs[i].in_key)
            continue;
        g_string_append_printf(lookup->identity, " %d", value->state);
        if (value->state == VALUE_KNOWN)
            sql_append_literal(lookup->identity, value->text);
    }
}

RowLookup *row_lookup_new(const Route *route, const Value *values)
{
    const Mapping *mapping = route->use->mapping;
    const UserStatement *keys_from = mapping->keys_from;
    g_autoptr(GString) statement = g_string_new(keys_from->sql[0]);
    for (size_t i = 0; i < keys_from->count; i++) {
        size_t input = keys_from->inputs[i];
        if (!sql_append_value(statement, &values[input], route->inputs[input].column))
            return NULL;
        g_string_append(statement, keys_from->sql[i + 1]);
    }
    RowLookup *lookup = g_new(RowLookup, 1);
    *lookup = (RowLookup){.mapping = mapping,
                          .statement_len = statement->len,
                          .values = g_new(Value, mapping->input_count),
                          .storage = g_string_chunk_new(64),
                          .columns = g_new0(Column *, mapping->input_count)};
    lookup->identity = g_steal_pointer(&statement);
    keep_row(lookup, route, values);
    return lookup;
}

static guint row_lookup_hash(const void *lookup)
{
    return g_string_hash(((const RowLookup *)lookup)->identity);
}

static gboolean row_lookup_equal(const void *a, const void *b)
{
    return g_string_equal(((const RowLookup *)a)->identity, ((const RowLookup *)b)->identity);
}

GHashTable *row_lookups_new(void)
{
    return g_hash_table_new_full(row_lookup_hash, row_lookup_equal, row_lookup_free, NULL);
}

LookupQuery row_lookup_query(const RowLookup *lookup)
{
    return (LookupQuery){lookup->mapping, lookup->database,
                         bytes_of(lookup->identity->str, lookup->statement_len)};
}

static size_t find_field(const LookupRows *rows, const char *name)
{
    for (size_t i = 0; i < rows->field_count; i++)
        if (catalog_same_column(rows->names[i], name))
            return i;
    return SIZE_MAX;
}

void row_lookup_add_keys(const RowLookup *lookup, const LookupRows *rows, Batch *batch)
{
    const Mapping *mapping = lookup->mapping;
    size_t fields[MAX_INPUTS];
    Value values[MAX_INPUTS];
    for (size_t i = 0; i < mapping->input_count; i++) {
        fields[i] = find_field(rows, mapping->inputs[i].name);
        values[i] = lookup->values[i];
    }
    g_autoptr(GString) text = g_string_new(NULL);
    GQuark name = g_quark_from_string(mapping->name);
    for (size_t row = 0; row < rows->row_count; row++) {
        for (size_t i = 0; i < mapping->input_count; i++) {
            if (fields[i] == SIZE_MAX)
                continue;
            Bytes cell = rows->cells[row * rows->field_count + fields[i]];
            values[i] = (Value){cell.data != NULL ? VALUE_KNOWN : VALUE_NULL, cell};
        }
        for (size_t key = 0; key < mapping->key_count; key++)
            if (!batch_add_rendered(batch, name, mapping, key, &lookup->match, values, text))
                sweep_template(batch, mapping, key, &lookup->match, values,
                               (const Column *const *)lookup->columns,
                               (SweepReason){PB__SWEEP__CAUSE__PARTIAL_KEY,
                                             "keys_from does not give every part of the key"});
    }
}

void row_lookup_give_up(const RowLookup *lookup, Batch *batch)
{
    for (size_t key = 0; key < lookup->mapping->key_count; key++)
        sweep_template(
            batch, lookup->mapping, key, &lookup->match, lookup->values,
            (const Column *const *)lookup->columns,
            (SweepReason){PB__SWEEP__CAUSE__LOOKUP_FAILED,
                          "keys_from failed, returned too much, or fell too far behind"});
}
