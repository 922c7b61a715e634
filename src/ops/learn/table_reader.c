#include "table_reader.h"

#include "cachetail/binlog/definition.h"

#define STATEMENT_LIMIT SECOND
#define TIME_LIMIT (2 * MINUTE) /* for all queries together */
#define ROOM_FOR_KEYS 16        /* among the columns of a wide table */
#define ROWS_AT_ONCE 1000

/* ---- Definitions ---- */

static bool is_comparable(const Column *type)
{
    return (column_is_spellable(type) && type->type != COLUMN_BIT) || type->type == COLUMN_JSON;
}

static void add_columns(GHashTable *by_name, const SqlResult *rows, bool mariadb)
{
    for (size_t i = 0; i < rows->row_count; i++) {
        TableOutline *table = g_hash_table_lookup(by_name, sql_text(rows, i, 0));
        bool is_key = *sql_text(rows, i, 5) != '\0';
        if (table == NULL || table->count >= MOST_OUTLINED - (is_key ? 0 : ROOM_FOR_KEYS))
            continue;
        g_autoptr(Column) type = column_new(sql_text(rows, i, 1), sql_text(rows, i, 2),
                                            sql_text(rows, i, 3), sql_text(rows, i, 4), mariadb);
        if (is_comparable(type))
            table->columns[table->count++] = (OutlinedColumn){
                g_steal_pointer(&type), .is_nullable = g_str_equal(sql_text(rows, i, 6), "YES")};
    }
}

static void add_indexes(GHashTable *by_name, const SqlResult *rows)
{
    for (size_t start = 0, end = 0; start < rows->row_count; start = end) {
        do
            end++;
        while (end < rows->row_count && sql_number(rows, end, 2) > 1);
        TableOutline *table = g_hash_table_lookup(by_name, sql_text(rows, start, 0));
        int first = table != NULL ? table_outline_find(table, sql_text(rows, start, 3)) : -1;
        if (first < 0)
            continue;
        OutlinedColumn *column = &table->columns[first];
        bool is_unique = sql_number(rows, start, 4) == 0, is_alone = end == start + 1;
        column->is_indexed = true;
        column->is_unique |= is_unique && is_alone;
        column->is_primary |= is_alone && g_str_equal(sql_text(rows, start, 1), "PRIMARY");
        for (size_t i = start + 1; is_unique && i < end; i++) {
            int partner = table_outline_find(table, sql_text(rows, i, 3));
            column->partners |= partner >= 0 ? UINT64_C(1) << partner : 0;
        }
    }
}

static bool read_database(Server *source, const char *database, GHashTable *by_name, GError **error)
{
    g_autofree char *name = sql_literal(database);
    g_autoptr(SqlResult) columns = sql_query(
        source->sql, error,
        "SELECT TABLE_NAME, COLUMN_NAME, COLUMN_TYPE, CHARACTER_SET_NAME, COLLATION_NAME, "
        "COLUMN_KEY, IS_NULLABLE FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = %s "
        "ORDER BY ORDINAL_POSITION",
        name);
    if (columns == NULL)
        return false;
    add_columns(by_name, columns, source->flavor == FLAVOR_MARIADB);
    g_autoptr(SqlResult) indexes = sql_query(
        source->sql, error,
        "SELECT TABLE_NAME, INDEX_NAME, SEQ_IN_INDEX, COLUMN_NAME, NON_UNIQUE "
        "FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = %s AND INDEX_TYPE = 'BTREE' %s"
        "ORDER BY CAST(TABLE_NAME AS BINARY), 2, 3",
        name,
        source->flavor == FLAVOR_MYSQL ? source->version >= 80000 ? "AND IS_VISIBLE = 'YES' " : ""
        : source->version >= 100600    ? "AND IGNORED = 'NO' "
                                       : "");
    if (indexes != NULL)
        add_indexes(by_name, indexes);
    return indexes != NULL;
}

static bool read_definitions(TableReader *reader, const GPtrArray *names, GError **error)
{
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < names->len; i++) {
        const TableName *name = names->pdata[i];
        TableOutline *table = table_outline_new(name->database, name->name);
        g_ptr_array_add(reader->tables, table);
        g_hash_table_insert(by_name, table->name, table);
        if (i + 1 < names->len &&
            g_str_equal(((const TableName *)names->pdata[i + 1])->database, name->database))
            continue;
        if (!read_database(reader->source, name->database, by_name, error))
            return false;
        g_hash_table_remove_all(by_name);
    }
    return true;
}

TableReader *table_reader_new(Server *source, const GPtrArray *names, GError **error)
{
    TableReader *reader = g_new(TableReader, 1);
    *reader =
        (TableReader){source, g_ptr_array_new_with_free_func((GDestroyNotify)table_outline_free),
                      .missed = g_hash_table_new(NULL, NULL)};
    if (!read_definitions(reader, names, error) ||
        !server_restrict(source, STATEMENT_LIMIT, error) ||
        !sql_execute(source->sql, error, "SET lock_wait_timeout = 1"))
        g_clear_pointer(&reader, table_reader_free);
    else
        reader->deadline = clock_now() + TIME_LIMIT;
    return reader;
}

void table_reader_free(TableReader *reader)
{
    if (reader == NULL)
        return;
    g_ptr_array_unref(reader->tables);
    g_hash_table_unref(reader->missed);
    g_clear_error(&reader->error);
    g_free(reader);
}

/* ---- Rows ---- */

static SqlResult *ask(TableReader *reader, const TableOutline *table, const GString *select)
{
    g_autoptr(GError) error = NULL;
    bool may_ask = reader->error == NULL && table->count > 0 && clock_now() < reader->deadline;
    SqlResult *rows =
        may_ask ? sql_query_bounded(reader->source->sql, bytes_of_string(select), SIZE_MAX, &error)
                : NULL;
    if (rows == NULL)
        g_hash_table_add(reader->missed, (void *)table);
    if (error != NULL && !sql_is_healthy(reader->source->sql))
        reader->error = g_steal_pointer(&error);
    return rows;
}

/* Columns number `from` to `to`, each under its own name. */
static void append_select(GString *out, const TableOutline *table, unsigned from, unsigned to)
{
    g_string_append(out, "SELECT ");
    for (unsigned i = from; i < to; i++) {
        const Column *type = table->columns[i].type;
        bool is_long = type->type == COLUMN_TEXT || type->type == COLUMN_BLOB ||
                       type->type == COLUMN_JSON || type->length > LONGEST_CELL;
        g_autofree char *name = sql_name(type->name);
        g_string_append(out, i > from ? ", " : "");
        if (is_long)
            g_string_append_printf(out, "LEFT(%s, %d) AS ", name, LONGEST_CELL);
        g_string_append(out, name);
    }
    g_autofree char *name = sql_table_name(table->database, table->name);
    g_string_append_printf(out, " FROM %s", name);
}

static SqlResult *read_first(TableReader *reader, const TableOutline *table, unsigned from,
                             unsigned to, size_t most)
{
    g_autoptr(GString) select = g_string_new(NULL);
    append_select(select, table, from, to);
    g_string_append_printf(select, " LIMIT %zu", most);
    return ask(reader, table, select);
}

SqlResult *read_first_rows(TableReader *reader, const TableOutline *table, size_t most)
{
    return read_first(reader, table, 0, table->count, most);
}

SqlResult *read_first_cells(TableReader *reader, const TableOutline *table, unsigned column,
                            size_t most)
{
    return read_first(reader, table, column, column + 1, most);
}

static bool is_all(Bytes text, const char *characters)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] == 0 || strchr(characters, text.data[i]) == NULL)
            return false;
    return true;
}

static void append_value(GString *list, const Column *type, Bytes text)
{
    bool is_wrong_number = type->type == COLUMN_INTEGER && !is_all(text, G_CSET_DIGITS);
    bool is_too_long = type->type >= COLUMN_CHAR && type->type <= COLUMN_VARBINARY &&
                       type->type != COLUMN_TEXT && text.len > 4 * (size_t)type->length;
    if (text.len == 0 || is_wrong_number || is_too_long || !sql_value_fits(type, text))
        return;
    g_string_append(list, list->len > 0 ? "," : "");
    sql_append_collated(list, &(Value){VALUE_KNOWN, text}, type, SQL_COLLATE_AS_COLUMN);
}

/* Whatever the column may hold where a key has `text`. */
static void append_values(GString *list, const Column *type, Bytes text)
{
    if (type->type == COLUMN_DOUBLE || type->type == COLUMN_FLOAT || type->type == COLUMN_JSON)
        return;
    append_value(list, type, text);
    if (text.len < 16 || !is_all(text, G_CSET_DIGITS "abcdefABCDEF-"))
        return;
    g_autoptr(GString) other = g_string_new(NULL);
    if (type->type == COLUMN_BINARY || type->type == COLUMN_VARBINARY) {
        bytes_append_unhexed(other, text);
    } else if (column_is_text(type) && text.len == 32) {
        bytes_append(other, text);
        for (gssize at = 20; at >= 8; at -= 4)
            g_string_insert_c(other, at, '-');
    } else if (column_is_text(type) && text.len == 36) {
        bytes_append(other, text);
        g_string_replace(other, "-", "", 0);
    }
    append_value(list, type, bytes_of_string(other));
}

static void append_lookup(GString *out, const TableOutline *table, unsigned column,
                          const GString *list, size_t most)
{
    g_autofree char *name = sql_name(table->columns[column].type->name);
    bool is_indexed = table->columns[column].is_indexed;
    g_string_append(out, is_indexed ? "" : "SELECT * FROM (");
    append_select(out, table, 0, table->count);
    if (!is_indexed)
        g_string_append_printf(out, " LIMIT %d) AS first_rows", ROWS_WITHOUT_INDEX);
    g_string_append_printf(out, " WHERE %s IN (%s) LIMIT %zu", name, list->str, most);
}

SqlResult *read_rows_by(TableReader *reader, const TableOutline *table, unsigned column,
                        const KeySet *texts, size_t each)
{
    const OutlinedColumn *outlined = &table->columns[column];
    g_autoptr(GString) list = g_string_new(NULL), select = g_string_new(NULL);
    for (size_t i = 0; i < texts->count; i++)
        append_values(list, outlined->type, key_set_at(texts, i));
    if (list->len == 0)
        return NULL;
    size_t most = outlined->is_unique    ? 2 * texts->count
                  : outlined->is_indexed ? ROWS_AT_ONCE
                                         : texts->count * each;
    append_lookup(select, table, column, list, most);
    g_autoptr(SqlResult) rows = ask(reader, table, select);
    if (rows == NULL || rows->row_count < most || !outlined->is_indexed)
        return g_steal_pointer(&rows);
    /* One text may have had all of those rows. */
    g_string_truncate(select, 0);
    for (size_t i = 0; i < texts->count; i++) {
        append_values(g_string_truncate(list, 0), outlined->type, key_set_at(texts, i));
        if (list->len == 0)
            continue;
        append_lookup(g_string_append(select, select->len > 0 ? " UNION ALL (" : "("), table,
                      column, list, each);
        g_string_append_c(select, ')');
    }
    return ask(reader, table, select);
}

SqlResult *read_rows_by_pair(TableReader *reader, const TableOutline *table,
                             const unsigned columns[2], const Bytes *texts, size_t count)
{
    g_autoptr(GString) select = g_string_new(NULL), first = g_string_new(NULL),
                       second = g_string_new(NULL);
    g_autofree char *leader = sql_name(table->columns[columns[0]].type->name);
    g_autofree char *partner = sql_name(table->columns[columns[1]].type->name);
    append_select(select, table, 0, table->count);
    size_t pairs = 0;
    for (size_t i = 0; i < count; i++) {
        append_values(g_string_truncate(first, 0), table->columns[columns[0]].type, texts[2 * i]);
        append_values(g_string_truncate(second, 0), table->columns[columns[1]].type,
                      texts[2 * i + 1]);
        if (first->len > 0 && second->len > 0)
            g_string_append_printf(select, " %s %s IN (%s) AND %s IN (%s)",
                                   pairs++ > 0 ? "OR" : "WHERE", leader, first->str, partner,
                                   second->str);
    }
    g_string_append_printf(select, " LIMIT %d", ROWS_AT_ONCE);
    return pairs > 0 ? ask(reader, table, select) : NULL;
}
