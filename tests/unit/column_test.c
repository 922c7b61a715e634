#include "cachetail/binlog/column.h"

#include <sys/resource.h>

typedef struct {
    const char *first;
    const char *second;
    bool expected;
} Pair;

/* From "TYPE" or "TYPE/COLLATION". */
static Column *column_of(const char *text)
{
    g_auto(GStrv) parts = g_strsplit(text, "/", 2);
    g_autofree char *charset = parts[1] ? g_strndup(parts[1], strcspn(parts[1], "_")) : NULL;
    return column_new("c", parts[0], charset, parts[1], false);
}

static void check_pairs(bool (*test)(const Column *, const Column *), const Pair *pairs)
{
    for (const Pair *pair = pairs; pair->first; pair++) {
        g_autoptr(Column) first = column_of(pair->first);
        g_autoptr(Column) second = column_of(pair->second);
        if (test(first, second) != pair->expected)
            g_test_fail_printf("wrong for %s and %s", pair->first, pair->second);
    }
}

static void test_keeps_values(void)
{
    static const Pair pairs[] = {
        {"int(11)", "bigint", true},
        {"bigint", "int", false},
        {"int unsigned", "int", false},
        {"int unsigned", "bigint", true},
        {"int", "bigint unsigned", false},
        {"int(5) unsigned zerofill", "int(6) unsigned zerofill", false},
        {"int", "varchar(20)/utf8mb4_bin", false},
        {"decimal(6,2)", "decimal(8,2)", true},
        {"decimal(6,2)", "decimal(8,3)", false},
        {"float", "double", false},
        {"datetime", "datetime(3)", false},
        {"datetime(3)", "datetime(3)", true},
        {"datetime", "timestamp", false},
        {"varchar(9)/latin1_bin", "varchar(20)/utf8mb4_general_ci", true},
        {"varchar(9)/utf8mb4_bin", "varchar(20)/latin1_bin", false},
        {"varchar(9)/utf8mb4_bin", "varchar(8)/utf8mb4_bin", false},
        {"varchar(9)/utf8mb4_bin", "char(9)/utf8mb4_bin", false},
        {"varchar(63)/utf8mb4_bin", "tinytext/utf8mb4_bin", true},
        {"varchar(64)/utf8mb4_bin", "tinytext/utf8mb4_bin", false},
        {"text/utf8mb4_bin", "text/utf8mb4_general_ci", true},
        {"text/latin1_bin", "text/utf8mb4_bin", false},
        {"text/latin1_bin", "mediumtext/utf8mb4_bin", true},
        {"text/utf8mb3_bin", "text/utf8mb4_bin", true},
        {"text/utf8mb4_bin", "longtext/utf8mb3_bin", false},
        {"longtext/latin1_bin", "longtext/utf8mb4_bin", true},
        {"varchar(9)/ascii_bin", "varchar(9)/utf8mb3_bin", true},
        {"varchar(9)/utf16_bin", "varchar(9)/utf8mb3_bin", false},
        {"varchar(9)/latin1_bin", "varbinary(9)", false},
        {"binary(4)", "binary(5)", false},
        {"varbinary(4)", "blob", true},
        {"enum('a','b')/utf8mb4_bin", "enum('a','b','c')/utf8mb4_bin", true},
        {"enum('a','b')/utf8mb4_bin", "enum('a')/utf8mb4_bin", false},
        {"enum('a','b')/utf8mb4_bin", "enum('a','B')/utf8mb4_bin", false},
        {"set('a','b')/utf8mb4_bin", "set('b','a')/utf8mb4_bin", false},
        {"enum('?')/utf8mb4_bin", "enum('?')/utf8mb4_bin", false},
        {"enum('?')/latin1_bin", "enum('?')/latin1_bin", true},
        {"json", "json", true},
        {"novelty(1)", "novelty(2)", false},
        {0},
    };
    check_pairs(column_keeps_values, pairs);
}

static void test_same_spelling(void)
{
    static const Pair pairs[] = {
        {"int(11)", "int(5)", true},
        {"int unsigned", "int(5) unsigned zerofill", false},
        {"decimal(6,2)", "decimal(6,3)", false},
        {"double", "double", false},
        {"date", "date", true},
        {"binary(16)", "binary(16)", true},
        {"varbinary(4)", "varbinary(9)", true},
        {"varchar(9)/utf8mb4_0900_ai_ci", "varchar(9)/utf8mb4_0900_ai_ci", false},
        {"varchar(9)/utf8mb4_bin", "varchar(9)/utf8mb4_bin", false},
        {"varchar(9)/utf8mb4_0900_bin", "varchar(20)/utf8mb4_0900_bin", true},
        {"enum('a','b')/latin1_bin", "enum('b','a')/latin1_bin", false},
        {0},
    };
    check_pairs(column_same_spelling, pairs);
}

static void test_another_columns_wire_does_not_fit(void)
{
    static const struct {
        const char *fits;
        const char *does_not;
        WireColumn wire;
    } cases[] = {
        {"int unsigned", "bigint", {.type = WIRE_LONG}},
        {"decimal(6,2)", "decimal(6,3)", {.type = WIRE_DECIMAL, .length = 6, .scale = 2}},
        {"time(2)", "time(3)", {.type = WIRE_TIME, .scale = 2}},
        {"datetime", "datetime(3)", {.type = WIRE_OLD_DATETIME}},
        {"varchar(5)/utf8mb4_bin", "varchar(5)/latin1_bin", {.type = WIRE_VARCHAR, .length = 20}},
        {"blob", "longblob", {.type = WIRE_BLOB, .prefix = 2}},
        {"enum('a')/latin1_bin", "set('a')/latin1_bin", {.type = WIRE_ENUM, .width = 1}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Column) fits = column_of(cases[i].fits);
        g_autoptr(Column) does_not = column_of(cases[i].does_not);
        g_assert_true(column_fits_wire(fits, &cases[i].wire));
        g_assert_false(column_fits_wire(does_not, &cases[i].wire));
    }
}

static void test_unspellable(void)
{
    static const char *const types[] = {
        "",      "json",      "point",        "vector(3)",  "novelty", "int(",
        "enum(", "enum('a\\", "int zerofill", "decimal(1,", "text",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        g_autofree char *text = g_strconcat(types[i], "/future_ci", NULL);
        g_autoptr(Column) column = column_of(text);
        g_assert_false(column_is_spellable(column));
    }
}

static void test_ignores_case(void)
{
    g_autoptr(Column) blind = column_of("text/utf8mb4_0900_as_ci");
    g_autoptr(Column) exact = column_of("text/utf8mb4_0900_as_cs");
    g_autoptr(Column) number = column_of("int");
    g_assert_true(column_ignores_case(blind));
    g_assert_false(column_ignores_case(exact) || column_ignores_case(number));
}

static void test_a_converter_is_opened_once_there_are_descriptors_again(void)
{
    g_autoptr(GString) scratch = g_string_new(NULL);
    Bytes text = bytes_of_text("\xc1"), utf8;
    g_assert_true(charset_to_utf8(charset_find("latin2"), text, scratch, &utf8));
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max});
    bool converted = charset_to_utf8(charset_find("koi8r"), text, scratch, &utf8);
    setrlimit(RLIMIT_NOFILE, &usual);

    g_assert_false(converted);
    g_assert_true(charset_to_utf8(charset_find("koi8r"), text, scratch, &utf8));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/column/keeps-values", test_keeps_values);
    g_test_add_func("/column/same-spelling", test_same_spelling);
    g_test_add_func("/column/fits-wire", test_another_columns_wire_does_not_fit);
    g_test_add_func("/column/unspellable", test_unspellable);
    g_test_add_func("/column/ignores-case", test_ignores_case);
    g_test_add_func("/charset/descriptors",
                    test_a_converter_is_opened_once_there_are_descriptors_again);
    return g_test_run();
}
