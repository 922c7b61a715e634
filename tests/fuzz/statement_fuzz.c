/* The first byte picks the session. The rest is a statement, a table's definition and a GTID set.
 */
#include "cachetail/binlog/foreign_key.h"
#include "cachetail/binlog/statement.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_name(const char *name)
{
    g_assert(name && *name && g_utf8_validate(name, -1, NULL));
}

static void check_change(const TableChange *change)
{
    check_name(change->database);
    if (change->table || change->effect != TABLE_REPLACED)
        check_name(change->table);
    for (size_t i = 0; i < change->column_count; i++) {
        const ColumnOp *column = &change->columns[i];
        check_name(column->name);
        if (column->kind == COLUMN_OP_MODIFY || column->kind == COLUMN_OP_RENAME)
            check_name(column->new_name);
        if (column->place == COLUMN_AFTER)
            check_name(column->after);
    }
}

static void check_gtids(Flavor flavor, Bytes bytes)
{
    g_autofree char *text = g_strndup((const char *)bytes.data, bytes.len);
    g_autoptr(GtidSet) set = gtid_set_parse(flavor, text, NULL);
    if (!set)
        return;
    g_autofree char *formatted = gtid_set_format(set);
    g_autoptr(GtidSet) again = gtid_set_parse(flavor, formatted, NULL);
    g_assert(again && gtid_set_contains(set, again) && gtid_set_contains(again, set));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const charsets[] = {"utf8mb4", "latin1",  "sjis",   "gbk",
                                           "big5",    "gb18030", "binary", NULL};
    if (size == 0)
        return 0;
    Flavor flavor = data[0] & 8 ? FLAVOR_MARIADB : FLAVOR_MYSQL;
    QueryEvent query = {
        .text = bytes_of(data + 1, size - 1),
        .charset = charsets[data[0] & 7],
        .ansi_quotes = data[0] & 16,
        .database = bytes_of_text(data[0] & 32 ? "d" : ""),
        .no_backslash_escapes = data[0] & 64,
        .strict = data[0] & 128,
    };
    g_auto(Statement) statement = statement_classify(&query, flavor);
    g_assert(statement.kind != STATEMENT_DDL || statement.change_count > 0);
    for (size_t i = 0; i < statement.change_count; i++)
        check_change(&statement.changes[i]);

    GPtrArray *keys = foreign_keys_parse(query.text, "d", NULL);
    g_clear_pointer(&keys, g_ptr_array_unref);
    check_gtids(flavor, query.text);
    return 0;
}
