#include "cachetail/mapping/parts.h"

static Mapping *mapping_of(const char *key)
{
    Mapping *mapping = mapping_new("m", table_pattern_parse("shop.t_*", NULL), "f", 1);
    g_assert_true(mapping_add_key(mapping, key, NULL));
    mapping->spare = g_strsplit("k:spared*", " ", 0);
    return mapping;
}

/* Each column's name tells its type. */
static Column *column_named(const char *name)
{
    if (*name == 'n')
        return column_new(name, "int", NULL, NULL, false);
    if (*name == 'b')
        return column_new(name, "binary(16)", NULL, NULL, false);
    return column_new(name, "varchar(9)", "utf8mb4",
                      g_str_equal(name, "exact") ? "utf8mb4_bin" : "utf8mb4_general_ci", false);
}

/* The values joined by "/", or "refused", or "no inverse". */
static char *split(const char *template, const char *key)
{
    g_autoptr(Mapping) mapping = mapping_of(template);
    g_autoptr(GPtrArray) columns = g_ptr_array_new_with_free_func((GDestroyNotify)column_free);
    for (size_t i = 0; i < mapping->input_count; i++)
        g_ptr_array_add(columns, column_named(mapping->inputs[i].name));
    TableMatch table;
    g_assert_true(table_pattern_match(mapping->table, "shop", "t_7", false, &table));
    g_autoptr(KeySplitter) splitter =
        parts_splitter(mapping, 0, &table, (const Column *const *)columns->pdata, NULL);
    if (!splitter)
        return g_strdup("no inverse");
    Value values[MAX_INPUTS];
    g_autoptr(GString) scratch = g_string_new(NULL);
    if (!parts_split(splitter, bytes_of_text(key), values, scratch))
        return g_strdup("refused");
    GString *out = g_string_new(NULL);
    for (size_t i = 0; i < mapping->input_count; i++) {
        g_string_append(out, i > 0 ? "/" : "");
        bytes_append(out, values[i].state == VALUE_NULL ? bytes_of_text("NULL") : values[i].text);
    }
    return g_string_free(out, FALSE);
}

static void test_cases(void)
{
    static const char *const cases[][3] = {
        {"k:{n}", "k:-42", "-42"},
        {"k:{n}", "k:007", "refused"},
        {"k:{n}", "k:42:session", "refused"},
        {"k:{t}", "k:", ""},
        {"k:{t}", "k:spared", "refused"},
        {"k:{t}", "k:\xff", "refused"},
        {"k:{t}:{n}", "k:a:1:2", "a:1/2"},
        {"k:{t}:{u}", "k:a:b:c", "refused"},
        {"k:{n}{n2}", "k:123", "refused"},
        {"k:{n}:{n}", "k:1:1", "1"},
        {"k:{n}:{n}", "k:1:2", "refused"},
        {"k:{@1}:{n}", "k:7:1", "1"},
        {"k:{@1}:{n}", "k:8:1", "refused"},
        {"k:{t|lower}", "k:ines", "ines"},
        {"k:{t|lower}", "k:Ines", "refused"},
        {"k:{t|hex|upper}", "k:4A4B", "JK"},
        {"k:{t|hex}", "k:4a4", "refused"},
        {"k:{b|uuid}", "k:30313233-3435-3637-3839-3a3b3c3d3e3f", "0123456789:;<=>?"},
        {"k:{n|default:none}", "k:none", "NULL"},
        {"k:{n|default:0}", "k:0", "refused"},
        {"k:{exact|lower}", "k:a", "no inverse"},
        {"k:{t|md5}", "k:a", "no inverse"},
        {"k:{n}:{*}", "k:1:a", "no inverse"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *found = split(cases[i][0], cases[i][1]);
        g_assert_cmpstr(found, ==, cases[i][2]);
    }
}

static void test_a_key_splits_unless_a_value_holds_the_separator(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 500; round++) {
        char texts[2][4] = {0};
        for (size_t i = 0; i < 6; i++)
            texts[i / 3][i % 3] = "ab1:"[g_rand_int_range(random, 0, 5)];
        g_autofree char *key = g_strdup_printf("k:%s:%s", texts[0], texts[1]);
        g_autofree char *joined = g_strdup_printf("%s/%s", texts[0], texts[1]);
        g_autofree char *found = split("k:{t}:{u}", key);
        g_assert_cmpstr(found, ==, strchr(joined, ':') ? "refused" : joined);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/parts/cases", test_cases);
    g_test_add_func("/parts/random", test_a_key_splits_unless_a_value_holds_the_separator);
    return g_test_run();
}
