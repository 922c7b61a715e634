#include "cachetail/mapping/glob.h"
#include "cachetail/mapping/mapping.h"
#include "cachetail/mapping/shape.h"
#include "cachetail/mapping/sweep.h"

/* Each type, values as SELECT spells them, and texts that it never gives; divided by "|". */
static const struct {
    const char *type, *values, *others;
} types[] = {
    {"int", "0|42|-2147483648", "|007|-0|42:session|admins|4.2|+1"},
    {"bigint unsigned", "18446744073709551615|1", "-1|184467440737095516150"},
    {"int(4) unsigned zerofill", "0007|0000|12345", "7|01234"},
    {"decimal(5,2)", "0.50|-0.01|999.99", "1|1.5|01.50|1000.00"},
    {"decimal(7,2) unsigned zerofill", "00001.50|12345.00", "1.50"},
    {"decimal(2,2)", "0.25|-0.25", ".25"},
    {"double", "0|-0|1.5|1e15|-1.7976931348623157e308|2.5e-7", "1.|e5|007|1e"},
    {"year", "2024|0000", "24"},
    {"date", "2024-02-29|0000-00-00", "2024-2-29|2024-02-29 "},
    {"time(1)", "-838:59:59.0|-00:00:01.5|10:00:00.0", "10:00:00|1:00:00.0"},
    {"datetime(3)", "2024-02-29 23:59:59.123", "2024-02-29 23:59:59"},
    {"varchar(3)", "|a:b|\u023a\u4e2d\U0001f600|*?[|\\]-", "abcd"},
    {"char(32)", "00112233445566778899AABBCCDDEEFF|2024-01-01", NULL},
    {"tinytext", "|a long text, with 9 X x", NULL},
    {"binary(16)", "0123456789abcdef|\xff\x80\u023a\u023a\u023a\u023a\u023a\u023a\u023a", "short"},
    {"varbinary(2)", "|\xff\xfe|\u023a", "abc"},
    {"bit(9)", "\x01\x01", "\x01"},
    {"enum('new','Paid','a-b','\u00c9')", "new|Paid|a-b|\u00c9|", "paid|newer"},
    {"set('red','\u00c9-x')", "|red|red,\u00c9-x", "blue"},
    {"uuid", "00112233-4455-6677-8899-aabbccddeeff", "00112233-4455-6677-8899-aabbccddeefg"},
    {"inet6", "::1|::ffff:1.2.3.4", "host"},
    {"json", "{\"a\": 1}", NULL},
};

static Column *column_of(const char *type)
{
    return column_new("c", type, "utf8mb4", "utf8mb4_bin",
                      g_str_has_prefix(type, "inet") || g_str_equal(type, "uuid"));
}

static Mapping *mapping_of(const char *key)
{
    Mapping *mapping = mapping_new("m", table_pattern_parse("shop.orders_*", NULL), "f", 1);
    g_assert_true(mapping_add_key(mapping, key, NULL));
    return mapping;
}

static Shape *shape_of(const Mapping *mapping, const Value *values, Column *const *columns)
{
    g_autoptr(Pb__Sweep) sweep =
        mapping_sweep(mapping, 0, NULL, values, (const Column *const *)columns, "test");
    g_autoptr(Pb__Sweep) copy = sweep_copy(sweep);
    g_assert_true(sweep_equal(sweep, copy));
    g_assert_cmpuint(sweep_hash(sweep), ==, sweep_hash(copy));
    return shape_compile(copy->key, NULL);
}

static void expect_fits(const Shape *shape, const char *prefix, const char *texts, bool fits)
{
    g_auto(GStrv) each = g_strsplit(texts ? texts : "", "|", -1);
    for (char **text = each; *text; text++) {
        g_autofree char *key = g_strconcat(prefix, *text, NULL);
        if (shape_fits(shape, bytes_of_text(key)) != fits)
            g_error("%s should%s fit %s", key, fits ? "" : " not", shape_text(shape));
    }
}

static void test_types(void)
{
    g_autoptr(Mapping) mapping = mapping_of("user:{c}");
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        g_autoptr(Column) column = column_of(types[i].type);
        g_autoptr(Shape) shape = shape_of(mapping, NULL, &column);
        expect_fits(shape, "user:", types[i].values, true);
        expect_fits(shape, "user:", types[i].others, false);
        expect_fits(shape, "other:", types[i].values, false);
    }
}

static void test_templates(void)
{
    static const char *const cases[][5] = {
        {"k:{c|default:none}", "int", "k:<integer|none>", "k:1|k:none", "k:no|k:"},
        {"k:{c}:p:{*}", "int", "k:<integer>:p:<any>", "k:1:p:|k:1:p:2:p:", "k:x:p:1"},
        {"k:{c}{c}1", "int", "k:<integer><integer>1", "k:1231|k:001", "k:11"},
        {"k:{c|hex|upper}", "binary(2)", "k:<hex>", "k:00FF", "k:00ff|k:00"},
        {"k:{c|md5}", "text", "k:<hex>", "k:900150983cd24fb0d6963f7d28e17f72", "k:90"},
        {"k:{c|date|replace:-:}", "datetime", "k:<99999999>", "k:20240229", "k:2024-02-29"},
        {"k:{c|bool:True:False}", "tinyint", "k:<True|False>", "k:True|k:False", "k:1|k:"},
        {"k:{c|bool:1:}", "bit(1)", "k:<1|>", "k:1|k:", "k:0"},
        {"k:{(a{c})|md5}", "int", "k:<hex>", "k:900150983cd24fb0d6963f7d28e17f72", "k:a1"},
        {"k:{({@table})|md5}", "int", "k:<hex>", "k:900150983cd24fb0d6963f7d28e17f72", "k:90"},
        {"k:{c|upper}", "enum('a','b')", "k:<|A|B>", "k:A", "k:a"},
        {"{@database}:{@table}:{c}", "int", "shop:orders_<text>:<integer>", "shop:orders_1:2",
         "shop:users:2"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Mapping) mapping = mapping_of(cases[i][0]);
        g_autoptr(Column) column = column_of(cases[i][1]);
        g_autoptr(Shape) shape = shape_of(mapping, NULL, &column);
        g_assert_cmpstr(shape_text(shape), ==, cases[i][2]);
        expect_fits(shape, "", cases[i][3], true);
        expect_fits(shape, "", cases[i][4], false);
    }
}

static void test_the_digest_of_a_named_table_owns_no_other(void)
{
    g_autoptr(Mapping) mapping = mapping_new("m", table_pattern_parse("d.bc, d.x", NULL), "f", 1);
    g_assert_true(mapping_add_key(mapping, "k:{(a{@table})|md5}", NULL));
    g_autoptr(Shape) shape = shape_of(mapping, NULL, NULL);
    expect_fits(shape, "k:", "900150983cd24fb0d6963f7d28e17f72|9cea1e2473aaf49955fa34faac95b3e7",
                true);
    expect_fits(shape, "k:", "000150983cd24fb0d6963f7d28e17f72", false);
}

static void test_row_data_widens_nothing(void)
{
    g_autoptr(Mapping) mapping = mapping_of("k:{c}:{*}");
    mapping->spare = g_strsplit("*:session", " ", -1);
    g_autoptr(Shape) shape = shape_of(mapping, &(Value){VALUE_KNOWN, bytes_of_text("*[a]?")}, NULL);
    g_assert_true(bytes_equal(shape_glob(shape), bytes_of_text("k:\\*\\[a\\]\\?:*")));
    g_assert_true(bytes_equal(shape_prefix(shape), bytes_of_text("k:*[a]?:")));
    g_assert_false(shape_is_exact(shape));
    expect_fits(shape, "k:", "*[a]?:1", true);
    expect_fits(shape, "k:", "xab:1|*[a]?:session", false);
}

static void test_covering(void)
{
    static const struct {
        const char *broad, *narrow;
        bool covers;
    } cases[] = {
        {"k:{c}:{*}", "k:7:{*}", true},    {"k:{*}", "k:{c}:x", true},
        {"k:{c}:{c}", "k:{c}:5", true},    {"k:7:{*}", "k:{c}:{*}", false},
        {"k:{c}:{*}", "k:x:{*}", false},   {"k:{c}", "k:{*}", false},
        {"k:{c}", "k:{c}:session", false}, {"k:{c}", "k:{c|default:x}", false},
    };
    g_autoptr(Column) column = column_of("int");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Mapping) first = mapping_of(cases[i].broad);
        g_autoptr(Mapping) second = mapping_of(cases[i].narrow);
        g_autoptr(Shape) broad = shape_of(first, NULL, &column);
        g_autoptr(Shape) narrow = shape_of(second, NULL, &column);
        g_assert_cmpint(shape_covers(broad, narrow), ==, cases[i].covers);
        first->spare = g_strsplit("k:1*", " ", -1);
        g_autoptr(Shape) sparing = shape_of(first, NULL, &column);
        g_assert_false(shape_covers(sparing, narrow));
    }
}

static void test_malformed_shapes(void)
{
    Pb__Part part = PB__PART__INIT;
    Pb__Shape message = PB__SHAPE__INIT;
    message.n_parts = 1;
    message.parts = (Pb__Part *[]){&part};
    g_assert_null(shape_compile(NULL, NULL));
    part.kind = (Pb__Part__Kind)99;
    g_assert_null(shape_compile(&message, NULL));
    part.kind = PB__PART__KIND__NUMBER;
    part.length = UINT32_MAX;
    g_assert_null(shape_compile(&message, NULL));
}

/* A matcher that backtracks would never finish this. */
static void test_ambiguous_key(void)
{
    g_autoptr(Mapping) mapping = mapping_of("k{*}1{*}1{*}1{*}1{*}1{*}1{*}1{*}2");
    g_autoptr(Shape) shape = shape_of(mapping, NULL, NULL);
    g_autofree char *ones = g_strnfill(20000, '1');
    expect_fits(shape, "k", ones, false);
    ones[19999] = '2';
    expect_fits(shape, "k", ones, true);
    g_assert_true(bytes_equal(shape_glob(shape), bytes_of_text("k*1*1*2")));
}

#define PICK(random, array) (array)[g_rand_int_range(random, 0, G_N_ELEMENTS(array))]

static char *random_template(GRand *random)
{
    static const char *const filters[] = {
        "lower",
        "upper",
        "hex",
        "uuid",
        "md5",
        "sha1",
        "sha256",
        "bool:True:False",
        "bool:1:",
        "date",
        "default:-",
        "replace:-:",
        "replace:1:9",
        "replace:.:_",
        "replace:e:\u00c9",
        "replace: :T",
        "replace:\\::",
        "replace:0:[00]",
    };
    static const char *const joints[] = {"", ":", "1", "-", ":{@table|upper}:", "{@1}", "?"};
    GString *text = g_string_new("k");
    for (int name = 'a'; name <= 'c'; name++) {
        g_string_append_printf(text, "%s{%c", PICK(random, joints), name);
        for (int count = g_rand_int_range(random, 0, 4); count > 0; count--)
            g_string_append_printf(text, "|%s", PICK(random, filters));
        g_string_append_c(text, '}');
    }
    return g_string_free(text, FALSE);
}

/* False if the template or the row gives no key. */
static bool check_random_row(GRand *random)
{
    g_autofree char *template = random_template(random);
    g_autoptr(Mapping) mapping = mapping_new("m", table_pattern_parse("s.t_*", NULL), "f", 1);
    if (!mapping_add_key(mapping, template, NULL))
        return false;
    g_autoptr(GPtrArray) columns = g_ptr_array_new_with_free_func((GDestroyNotify)column_free);
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    Value row[3];
    Value partly_known[3];
    for (size_t i = 0; i < 3; i++) {
        int type = g_rand_int_range(random, 0, G_N_ELEMENTS(types));
        char **values = g_strsplit(types[type].values, "|", -1);
        g_ptr_array_add(texts, values);
        g_ptr_array_add(columns, column_of(types[type].type));
        const char *text = values[g_rand_int_range(random, 0, (int)g_strv_length(values))];
        row[i] =
            (Value){g_rand_int_range(random, 0, 8) ? VALUE_KNOWN : VALUE_NULL, bytes_of_text(text)};
        partly_known[i] = g_rand_boolean(random) ? row[i] : (Value){.state = VALUE_UNKNOWN};
    }
    TableMatch table;
    table_pattern_match(mapping->table, "s", "t_x1", false, &table);
    g_autoptr(GString) key = g_string_new(NULL);
    size_t len = 0;
    if (mapping_render(mapping, 0, &table, row, key, &len) != RENDERED_KEY)
        return false;
    g_autoptr(Shape) broad = shape_of(mapping, NULL, (Column **)columns->pdata);
    g_autoptr(Shape) narrow = shape_of(mapping, partly_known, (Column **)columns->pdata);
    const Shape *shapes[] = {broad, narrow};
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++)
        if (!shape_fits(shapes[i], bytes_of_string(key)) ||
            !glob_match(shape_glob(shapes[i]), bytes_of_string(key)) ||
            !shape_covers(broad, shapes[i]))
            g_error("%s gave %s, which escapes %s", template, key->str, shape_text(shapes[i]));
    return true;
}

static void test_every_key_fits_its_shapes(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int keys = 0;
    for (int round = 0; round < 20000; round++)
        keys += check_random_row(random);
    g_assert_cmpint(keys, >, 5000);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/shape/types", test_types);
    g_test_add_func("/shape/templates", test_templates);
    g_test_add_func("/shape/row-data-widens-nothing", test_row_data_widens_nothing);
    g_test_add_func("/shape/covering", test_covering);
    g_test_add_func("/shape/malformed", test_malformed_shapes);
    g_test_add_func("/shape/ambiguous-key", test_ambiguous_key);
    g_test_add_func("/shape/every-key-fits-its-shapes", test_every_key_fits_its_shapes);
    g_test_add_func("/shape/digest-of-a-table", test_the_digest_of_a_named_table_owns_no_other);
    return g_test_run();
}
