#include "row_query.h"

#include "cachetail/mapping/keys_from.h"
#include "cachetail/mysql/literal.h"
#include "cachetail/query/lookup.h"

/* The last field is there for a mapping that has no input. */
GString *row_query_select(const Mapping *mapping, const Table *table)
{
    GString *select = g_string_new("SELECT ");
    for (size_t i = 0; i < mapping->input_count; i++) {
        const TableColumn *found = columns_find(table->columns, mapping->inputs[i].name);
        g_autofree char *name = found != NULL ? sql_name(found->name) : g_strdup("NULL");
        g_string_append_printf(select, "%s, ", name);
    }
    g_autofree char *from = sql_table_name(table->database, table->name);
    g_string_append_printf(select, "1 FROM %s", from);
    return select;
}

static Value value_at(const SqlResult *rows, size_t row, size_t field)
{
    Bytes cell = rows->cells[row * rows->field_count + field];
    return (Value){cell.data != NULL ? VALUE_KNOWN : VALUE_NULL, cell};
}

void row_query_read(const Mapping *mapping, const SqlResult *rows, size_t row, Value *values)
{
    for (size_t i = 0; i < mapping->input_count; i++)
        values[i] = mapping->derivation != NULL && columns_find(mapping->derivation->result,
                                                                mapping->inputs[i].name) != NULL
                        ? (Value){.state = VALUE_UNKNOWN}
                        : value_at(rows, row, i);
}

static void find_columns(const Mapping *mapping, const Table *table, const Column **columns)
{
    for (size_t i = 0; i < mapping->input_count; i++) {
        const TableColumn *found = columns_find(table->columns, mapping->inputs[i].name);
        columns[i] = found != NULL ? found->type : NULL;
    }
}

bool row_query_meets_when(const Mapping *mapping, const Table *table, const Value *values)
{
    const Column *columns[MAX_INPUTS];
    find_columns(mapping, table, columns);
    return mapping_selects(mapping, values, columns);
}

bool row_query_follow_lookup(Sql *sql, const Table *table, const Mapping *mapping, Value *values,
                             unsigned most, void (*visit)(const Value *, void *), void *data,
                             GError **error)
{
    const Column *columns[MAX_INPUTS];
    find_columns(mapping, table, columns);
    g_autoptr(UserStatement) lookup =
        mapping_keys_from(mapping, &table_find_use(table, mapping)->match, error);
    if (lookup == NULL || !lookup_takes(lookup, columns, values))
        return lookup != NULL;
    g_autoptr(GString) select = g_string_new("SELECT * FROM (");
    lookup_append(select, lookup, &(LookupInputs){columns, mapping->input_count, values, 1}, false);
    g_string_append_printf(select, ") AS keys_from LIMIT %u", most);
    g_autoptr(SqlResult) rows = sql_use(sql, table->database, error)
                                    ? sql_query_bounded(sql, bytes_of_string(select), most, error)
                                    : NULL;
    g_prefix_error(error, "keys_from: ");
    for (size_t row = 0; rows != NULL && row < rows->row_count; row++) {
        for (size_t i = 0; i < mapping->input_count; i++) {
            size_t field = sql_field_index(rows, mapping->inputs[i].name);
            if (field != SIZE_MAX)
                values[i] = value_at(rows, row, field);
        }
        visit(values, data);
    }
    return rows != NULL;
}
