#include "shop_catalog.h"

#include "cachetail/mapping/keys_from.h"
#include "cachetail/query/lookup.h"

typedef struct {
    const char *select, *expected;
} Example;

/* Its key has those of {a}, {b} and {lower} that the SELECT has. */
static Mapping *declare(const char *select, GError **error)
{
    g_autofree char *key =
        g_strconcat("k", strstr(select, "{a}") ? ":{a}" : "", strstr(select, "{b}") ? ":{b}" : "",
                    strstr(select, "{lower}") ? ":{lower|lower}" : "", NULL);
    g_autoptr(Mapping) mapping = mapping_new("m", table_pattern_new(), "f", 1);
    g_assert_true(mapping_add_key(mapping, key, NULL));
    return mapping_set_query(mapping, select, error) ? g_steal_pointer(&mapping) : NULL;
}

static void append_conditions(GString *out, const Mapping *mapping)
{
    const char *before = " if ", *value = NULL;
    bool is_number = false;
    for (size_t i = 0; i < mapping->input_count; i++)
        for (size_t n = 0; (value = mapping_when_value(mapping, i, n, &is_number));
             n++, before = ", ")
            g_string_append_printf(out, "%s%s = %s", before, mapping->inputs[i].name, value);
    for (unsigned i = 0; i < mapping->derivation->filters->len; i++, before = ", ") {
        const RowFilter *filter = &g_array_index(mapping->derivation->filters, RowFilter, i);
        g_string_append_printf(out, "%s%s %s", before, mapping->inputs[filter->input].name,
                               orders_text(filter->orders));
        if (filter->constant != NULL)
            g_string_append_printf(out, " %s", filter->constant);
    }
}

/* A line for each mapping: "TABLE[ old](what gives each part)[ if CONDITIONS][ from LOOKUP]". */
static char *describe(const CompiledQuery *compiled)
{
    GString *out = g_string_new(NULL);
    for (unsigned m = 0; m < compiled->mappings->len; m++) {
        const Mapping *mapping = compiled->mappings->pdata[m];
        const Derivation *from = mapping->derivation;
        g_string_append_printf(out, "%s%s%s(", m > 0 ? "\n" : "", from->table,
                               from->takes_old_rows_only ? " old" : "");
        for (size_t i = 0; i < from->declared->input_count && mapping->inputs[i].in_key; i++) {
            const char *sources[] = {"?", mapping->inputs[i].name, "lookup"};
            g_string_append_printf(out, "%s%s", i > 0 ? ", " : "", sources[from->sources[i]]);
        }
        append_conditions(g_string_append_c(out, ')'), mapping);
        if (mapping->keys_from != NULL)
            g_string_append_printf(out, " from %s", strstr(mapping->keys_from->text, " FROM ") + 6);
    }
    g_string_replace(out, "`", "", 0);
    g_string_replace(out, "shop.", "", 0);
    return g_string_free(out, FALSE);
}

static char *describe_watch(const CompiledQuery *compiled)
{
    const Mapping *mapping = compiled->mappings->pdata[0];
    return mapping->watch != NULL ? g_strjoinv(" ", mapping->watch) : g_strdup("*");
}

/* Or the error. */
static char *compile_to(const char *select, char *(*write)(const CompiledQuery *))
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Mapping) mapping = declare(select, &error);
    g_autoptr(CompiledQuery) compiled =
        mapping != NULL ? shop_compile((QuerySource){mapping, .select = mapping->query}, &error)
                        : NULL;
    return compiled != NULL ? write(compiled) : g_strdup(error->message);
}

static char *describe_query(const char *select)
{
    return compile_to(select, describe);
}

static char *describe_query_watch(const char *select)
{
    return compile_to(select, describe_watch);
}

static Mapping *declare_keys_from(const char *select)
{
    Mapping *mapping = mapping_new("m", table_pattern_parse("shop.reviews", NULL), "f", 1);
    g_assert_true(mapping_add_key(mapping, "k:{a}", NULL));
    g_assert_true(mapping_set_keys_from(mapping, select, NULL));
    return mapping;
}

static char *describe_keys_from(const char *select)
{
    g_autoptr(Mapping) mapping = declare_keys_from(select);
    g_autoptr(Column) integer = column_new("", "int", NULL, NULL, false);
    const Column *types[] = {integer, integer};
    g_autoptr(CompiledQuery) compiled = shop_compile(
        (QuerySource){mapping, mapping->keys_from, .types = types, .gives_parts = true}, NULL);
    return describe(compiled);
}

#define EXPECT_EACH(examples, write) expect_each(examples, G_N_ELEMENTS(examples), write)

static void expect_each(const Example *examples, size_t count, char *(*write)(const char *))
{
    for (size_t i = 0; i < count; i++) {
        g_autofree char *found = write(examples[i].select);
        if (g_str_equal(found, examples[i].expected))
            continue;
        g_printerr("%s\ngives:\n%s\nand not:\n%s\n\n", examples[i].select, found,
                   examples[i].expected);
        g_test_fail();
    }
}

/* ---- What a query becomes ---- */

static void test_one_table(void)
{
    static const Example examples[] = {
        {"SELECT name FROM products WHERE id = {a}", "products(id)"},
        {"SELECT name FROM shop.products WHERE ({a}) IN (shop.products.id) AND brand_id = {b}",
         "products(id, brand_id)"},
        {"SELECT 1 FROM products WHERE (id, brand_id) IN (({b}, {a}))", "products(brand_id, id)"},
        {"SELECT 1 FROM products WHERE id = {a} OR brand_id = {a}", "products(id)\n"
                                                                    "products(brand_id)"},
        {"SELECT 1 FROM products WHERE id = {a} OR name LIKE ?", "products(?)"},
        {"SELECT 1 FROM products WHERE brand_id = {a} OR brand_id IS NULL",
         "products(brand_id)\n"
         "products(?) if brand_id IS NULL"},
        {"SELECT 1 FROM products WHERE id > {a}", "products(?)"},
        {"SELECT 1 FROM products WHERE id + 0 = {a}", "products(?)"},
        {"SELECT 1 FROM products WHERE price = {a}", "products(?)"},
        {"SELECT 1 FROM products WHERE id = {a} AND name = {a}", "products(?)"},
        {"SELECT 1 FROM users WHERE LOWER(email) = {a}", "users(?)"},
        {"SELECT 1 FROM users WHERE LOWER(email) = {lower}", "users(email)"},
        {"SELECT 1 FROM users WHERE code = {a} COLLATE utf8mb4_general_ci", "users(?)"},
        {"SELECT @n := @n + 1 FROM products WHERE id = {a}", "products(?)"},
        {"SELECT MATCH (name) AGAINST ('x' IN BOOLEAN MODE) FROM products WHERE id = {a}",
         "products(?)"},
    };
    EXPECT_EACH(examples, describe_query);
}

static void test_filters(void)
{
    static const Example examples[] = {
        {"SELECT 1 FROM products WHERE active = TRUE AND name IN ('a', 'b')",
         "products() if active = 1, name = a, name = b"},
        {"SELECT 1 FROM products WHERE active AND 5 < stock AND deleted_at IS NULL",
         "products() if active <> 0, stock > 5, deleted_at IS NULL"},
        {"SELECT 1 FROM products WHERE stock BETWEEN -1 AND 3 AND id NOT IN (7, 8)",
         "products() if stock >= -1, stock <= 3, id <> 7, id <> 8"},
        {"SELECT 1 FROM products WHERE brand_id = ?", "products() if brand_id IS NOT NULL"},
        {"SELECT 1 FROM products WHERE stock NOT BETWEEN 1 AND 3 AND NOT id > 2", "products()"},
        {"SELECT 1 FROM products WHERE stock > 1 OR id > 2", "products()"},
        {"SELECT 1 FROM products WHERE name > 5 AND name BETWEEN 'a' AND ?", "products()"},
        {"SELECT 1 FROM products WHERE name = '%s' AND name = 'a\\n' AND name = \"stock\"",
         "products()"},
        {"SELECT 1 FROM products WHERE id IS NULL", "products()"},
        {"SELECT 1 FROM users WHERE state = 1 AND settings IN ('1', '2') AND bio > 'a'", "users()"},
        {"SELECT 1 FROM (SELECT state AS s FROM users UNION SELECT code FROM users) u WHERE s = "
         "1",
         "users()\n"
         "users() if code = 1"},
        {"SELECT 1 FROM products p JOIN brands b ON b.id = p.brand_id WHERE p.category_id = {a} "
         "AND p.name <> 'it''s' AND p.deleted_at IS NULL",
         "products(category_id) if name <> it's, deleted_at IS NULL, brand_id IS NOT NULL\n"
         "brands(lookup) from products t1 WHERE t1.name <> 'it''s' AND t1.deleted_at IS NULL AND"
         " t1.brand_id = {id}"},
    };
    EXPECT_EACH(examples, describe_query);
}

static void test_precedence(void)
{
    static const Example examples[] = {
        {"SELECT 1 FROM odd WHERE id = {a} AND x = 1 OR at = 2", "odd(id) if x = 1\n"
                                                                 "odd(?) if at = 2"},
        {"SELECT 1 FROM odd WHERE x BETWEEN ? AND ? AND id = {a}", "odd(id)"},
        {"SELECT 1 FROM odd WHERE id = {a} AND x XOR at", "odd(?)"},
        {"SELECT 1 FROM odd WHERE id = {a} = 0", "odd(?)"},
        {"SELECT 1 FROM odd WHERE id = {a} IS NOT TRUE", "odd(?)"},
        {"SELECT 1 FROM odd WHERE id = {a} IN (0)", "odd(?)"},
        {"SELECT 1 FROM odd WHERE NOT id = {a}", "odd(?)"},
        {"SELECT 1 FROM odd WHERE ! id = {a}", "odd(?)"},
        {"SELECT 1 FROM odd WHERE id = {a} || x", "odd(?)"},
        {"SELECT 1 FROM odd WHERE id = {a} AND x = INTERVAL(at, 1) OR at", "odd(id)\n"
                                                                           "odd(?) if at <> 0"},
        {"SELECT 1 FROM odd WHERE x > NOW() - INTERVAL (at + 1) DAY AND id = {a}", "odd(id)"},
        {"SELECT 1 FROM odd WHERE CASE WHEN x THEN 1 ELSE x AND id = {a} END", "odd(?)"},
    };
    EXPECT_EACH(examples, describe_query);
}

static void test_joins(void)
{
    static const Example examples[] = {
        {"SELECT 1 FROM products p, reviews r WHERE r.product_id = p.id AND p.id = {a}",
         "products(id)\n"
         "reviews(product_id)"},
        {"SELECT 1 FROM products p JOIN reviews r ON r.product_id = p.id WHERE p.category_id = "
         "{a}",
         "products(category_id)\n"
         "reviews(lookup) from products t1 WHERE t1.id = {product_id}"},
        {"SELECT 1 FROM products p LEFT JOIN reviews r ON r.product_id = p.id WHERE r.id IS NULL"
         " AND p.category_id = {a}",
         "products(category_id)\n"
         "reviews(lookup) from products t1 WHERE t1.id = {product_id}"},
        {"SELECT 1 FROM products p LEFT JOIN reviews r ON r.product_id = p.id AND p.id = {a}",
         "products(?)\n"
         "reviews(product_id)"},
        {"SELECT 1 FROM reviews r RIGHT JOIN products p ON r.product_id = p.id AND r.stars = {a}",
         "reviews(stars)\n"
         "products(?)"},
        {"SELECT 1 FROM products p LEFT JOIN reviews r ON r.product_id = p.id WHERE r.user_id "
         "<=> {a}",
         "products(?)\n"
         "reviews(?)"},
        {"SELECT 1 FROM products p LEFT JOIN reviews r ON r.product_id = p.id WHERE r.user_id IS"
         " NULL",
         "products()\n"
         "reviews()"},
        {"SELECT 1 FROM odd LEFT JOIN tags JOIN reviews r USING (product_id) ON product_id = "
         "odd.id AND odd.id = {a}",
         "odd(?)\n"
         "tags(product_id)\n"
         "reviews(product_id)"},
        {"SELECT 1 FROM odd, tags RIGHT JOIN reviews r USING (product_id) WHERE x = {a} AND "
         "product_id = x",
         "odd(x)\n"
         "tags(product_id)\n"
         "reviews(product_id)"},
        {"SELECT 1 FROM tags NATURAL LEFT JOIN reviews WHERE product_id = {a}",
         "tags(product_id)\n"
         "reviews(product_id)"},
        {"SELECT 1 FROM categories c JOIN categories up ON up.id = c.parent_id WHERE c.id = {a}",
         "categories(id) if parent_id IS NOT NULL\n"
         "categories(lookup) from categories t1 WHERE t1.parent_id = {id}"},
        {"SELECT 1 FROM users u JOIN tags t ON t.label = u.email WHERE u.id = {a}", "users(id)\n"
                                                                                    "tags(?)"},
        {"SELECT 1 FROM users u JOIN odd o ON o.x = u.code WHERE u.code = {a}",
         "users(code)\n"
         "odd(lookup) from users t1 WHERE t1.code = {x}"},
        {"SELECT 1 FROM products p JOIN reviews r ON r.product_id = p.id WHERE p.category_id = "
         "{a} AND r.user_id = {b}",
         "products(category_id, lookup) from reviews t2 WHERE t2.product_id = {id}\n"
         "products old(category_id, ?)\n"
         "reviews(lookup, user_id) from products t1 WHERE t1.id = {product_id}"},
    };
    EXPECT_EACH(examples, describe_query);
}

static void test_required_tables(void)
{
    static const Example examples[] = {
        {"SELECT 1 FROM products p JOIN brands b ON b.id = p.brand_id JOIN reviews r ON "
         "r.product_id = p.id WHERE p.category_id = {a}",
         "products(category_id) if brand_id IS NOT NULL\n"
         "brands(lookup) from products t1, reviews t3 WHERE t1.brand_id = {id} AND t1.id = "
         "t3.product_id\n"
         "reviews(lookup) from products t1 WHERE t1.id = {product_id} AND t1.brand_id IS NOT "
         "NULL"},
        {"SELECT 1 FROM products p JOIN brands b ON b.id = p.brand_id JOIN reviews r ON "
         "r.product_id = p.id WHERE p.category_id = {a} AND b.owner_id = 7",
         "products(category_id) if brand_id IS NOT NULL\n"
         "brands(lookup) if owner_id = 7 from products t1, reviews t3 WHERE t1.brand_id = {id} "
         "AND t1.id = t3.product_id\n"
         "brands old(lookup) if owner_id = 7 from products t1 WHERE t1.brand_id = {id}\n"
         "reviews(lookup) from products t1, brands t2 WHERE t2.owner_id IN (7) AND t1.brand_id ="
         " t2.id AND t1.id = {product_id}"},
    };
    EXPECT_EACH(examples, describe_query);
}

static void test_subqueries(void)
{
    static const Example examples[] = {
        {"SELECT 1 FROM products p WHERE p.category_id = {a} AND NOT EXISTS (SELECT * FROM "
         "reviews r WHERE r.product_id = p.id)",
         "products(category_id)\n"
         "reviews(lookup) from products t1 WHERE t1.id = {product_id}"},
        {"SELECT (SELECT COUNT(*) FROM reviews WHERE product_id = p.id) FROM products p WHERE "
         "p.category_id = {a}",
         "products(category_id)\n"
         "reviews(lookup) from products t1 WHERE t1.id = {product_id}"},
        {"SELECT 1 FROM products p WHERE p.category_id = {a} AND id NOT IN (SELECT product_id "
         "FROM reviews)",
         "products(category_id)\n"
         "reviews(lookup) from products t1 WHERE t1.id = {product_id}"},
        {"SELECT 1 FROM products p WHERE p.category_id = {a} AND id NOT IN (SELECT user_id FROM "
         "reviews)",
         "products(category_id)\n"
         "reviews(?)"},
        {"SELECT 1 FROM products p WHERE p.category_id = {a} AND brand_id NOT IN (SELECT stars "
         "FROM reviews)",
         "products(category_id)\n"
         "reviews(?)"},
        {"SELECT 1 FROM products p WHERE p.category_id = {a} AND id > ALL (SELECT product_id "
         "FROM reviews)",
         "products(category_id)\n"
         "reviews(?)"},
        {"SELECT 1 FROM products p WHERE p.category_id = {a} AND id = (SELECT MAX(product_id) "
         "FROM reviews)",
         "products(category_id)\n"
         "reviews(?)"},
        {"SELECT 1 FROM products p WHERE id IN (SELECT product_id FROM reviews WHERE stars = "
         "{a})",
         "products(lookup) from reviews t2 WHERE t2.product_id = {id}\n"
         "reviews(stars)"},
        {"SELECT 1 FROM products p WHERE NOT EXISTS (SELECT 1 FROM reviews WHERE product_id = "
         "p.id AND p.id = {a})",
         "products(?)\n"
         "reviews(product_id)"},
        {"SELECT 1 FROM products p WHERE EXISTS (SELECT COUNT(*) FROM reviews WHERE product_id ="
         " p.id AND p.id = {a})",
         "products(?)\n"
         "reviews(product_id)"},
        {"SELECT (SELECT (SELECT 1 FROM reviews WHERE user_id <=> p.id)) FROM products p WHERE "
         "p.id = {a} GROUP BY p.id WITH ROLLUP",
         "products(id)\n"
         "reviews(?)"},
    };
    EXPECT_EACH(examples, describe_query);
}

static void test_derived(void)
{
    static const Example examples[] = {
        {"SELECT * FROM (SELECT product_id AS p FROM reviews) d WHERE p = {a}",
         "reviews(product_id)"},
        {"SELECT * FROM (SELECT product_id AS p FROM reviews ORDER BY id LIMIT 5) d WHERE p = "
         "{a}",
         "reviews(?)"},
        {"SELECT * FROM (SELECT product_id AS p FROM reviews WHERE stars = 5 FETCH FIRST 1 ROW "
         "ONLY) d WHERE p = {a}",
         "reviews(?) if stars = 5"},
        {"SELECT * FROM (SELECT product_id AS p, COUNT(*) FROM reviews GROUP BY 1) d WHERE p = "
         "{a}",
         "reviews(product_id)"},
        {"SELECT * FROM (SELECT product_id AS p, COUNT(*) FROM reviews GROUP BY id) d WHERE p = "
         "{a}",
         "reviews(product_id)"},
        {"SELECT * FROM (SELECT product_id AS p, COUNT(*) FROM reviews GROUP BY stars) d WHERE p"
         " = {a}",
         "reviews(?)"},
        {"SELECT * FROM (SELECT product_id AS p, COUNT(*) FROM reviews) d WHERE p = {a}",
         "reviews(?)"},
        {"SELECT * FROM (SELECT product_id AS p, COUNT(*) FROM reviews GROUP BY p WITH ROLLUP) d"
         " WHERE p = {a}",
         "reviews(?)"},
        {"SELECT * FROM (SELECT product_id AS p, RANK() OVER w FROM reviews WINDOW w AS "
         "(PARTITION BY product_id)) d WHERE p = {a}",
         "reviews(product_id)"},
        {"SELECT * FROM (SELECT product_id AS p, RANK() OVER (PARTITION BY product_id), COUNT(*)"
         " OVER () FROM reviews) d WHERE p = {a}",
         "reviews(?)"},
        {"SELECT COUNT(*) FROM reviews GROUP BY stars HAVING stars = {a}", "reviews(stars)"},
        {"SELECT COUNT(*), user_id FROM reviews GROUP BY stars HAVING user_id = {a}", "reviews(?)"},
        {"SELECT MAX(id) AS stars FROM reviews GROUP BY stars HAVING stars = {a}", "reviews(?)"},
        {"SELECT id AS stars FROM reviews WHERE stars = {a}", "reviews(stars)"},
        {"SELECT * FROM (SELECT id FROM odd EXCEPT SELECT stars FROM reviews) u WHERE id = {a}",
         "odd(id)\n"
         "reviews(stars)"},
        {"SELECT * FROM (SELECT id FROM odd UNION SELECT code FROM users) u WHERE id = {a}",
         "odd(?)\n"
         "users(?)"},
        {"SELECT * FROM (SELECT id FROM odd UNION SELECT stars FROM reviews LIMIT 3) u WHERE id "
         "= {a}",
         "odd(?)\n"
         "reviews(?)"},
        {"WITH odd (n) AS (SELECT x FROM odd) SELECT * FROM odd WHERE n = {a}", "odd(x)"},
        {"WITH RECURSIVE up AS (SELECT * FROM categories UNION SELECT c.* FROM categories c JOIN"
         " up ON c.id = up.parent_id) SELECT * FROM up WHERE id = {a}",
         "categories(?)"},
        {"SELECT * FROM products p, LATERAL (SELECT 1 FROM reviews WHERE product_id = p.id LIMIT"
         " 3) r WHERE p.category_id = {a}",
         "products(category_id)\n"
         "reviews(lookup) from products t1 WHERE t1.id = {product_id}"},
        {"SELECT x FROM (SELECT odd.*, (SELECT 1 FROM tags) AS n FROM odd) d WHERE id = {a}",
         "odd(id)"},
        {"SELECT n FROM (SELECT *, (SELECT 1 FROM tags) AS n FROM odd) d WHERE id = {a}",
         "odd(id)\n"
         "tags(?)"},
        {"SELECT id FROM stocked WHERE category = {a}", "products(category_id) if stock > 0"},
    };
    EXPECT_EACH(examples, describe_query);
}

static void test_labels(void)
{
    static const Example examples[] = {
        {"SELECT category_id AS a FROM products WHERE id = {product_id}", "products(category_id)"},
        {"SELECT category_id AS a FROM products WHERE id = {product_id} LIMIT 9",
         "products(category_id)"},
        {"SELECT category_id AS a FROM products WHERE id = {product_id} ORDER BY stock LIMIT 9",
         "products(?)"},
        {"SELECT category_id + 1 AS a FROM products WHERE id = {product_id}", "products(?)"},
        {"SELECT category_id AS a FROM products WHERE id = {a}", "products(category_id)"},
    };
    EXPECT_EACH(examples, describe_keys_from);
}

static void test_watch(void)
{
    static const Example examples[] = {
        {"SELECT COUNT(*) FROM odd", ""},
        {"SELECT odd.* FROM odd", "*"},
        {"SELECT x FROM (SELECT * FROM odd) d", "x"},
        {"SELECT x FROM (SELECT DISTINCT x, at FROM odd) d", "at x"},
        {"SELECT x FROM (SELECT x, at FROM odd ORDER BY 2 LIMIT 1) d", "at x"},
        {"SELECT @n FROM (SELECT @n := x FROM odd) d", "x"},
        {"SELECT EXISTS (SELECT * FROM odd WHERE x)", "x"},
        {"SELECT RANK() OVER w FROM odd WINDOW w AS (PARTITION BY x ORDER BY id)", "id x"},
        {"SELECT 1 FROM odd PARTITION (p0)", "*"},
        {"SELECT COALESCE(id, at, x) FROM odd", "id at x"},
        {"SELECT _id 'name', 0bar, 2e, x\"name\" FROM odd", "_id 0bar 2e x"},
        {"SELECT _utf8mb4 'a', x'61', 0x1F, 0b1, 2e1, DATE '2020-01-01', ST_X(POINT(1, 2)) FROM "
         "odd",
         ""},
        {"SELECT CAST(x AS CHAR), GROUP_CONCAT(id ORDER BY at SEPARATOR ',') FROM odd", "id at x"},
        {"SELECT \"x\" FROM odd", "x"},
        {"SELECT j.n FROM odd, JSON_TABLE(x, '$[*]' COLUMNS (n INT PATH '$')) j", "x"},
    };
    EXPECT_EACH(examples, describe_query_watch);
}

/* NULL is for a value that is not known. */
static bool passes(const char *condition, const char *text)
{
    g_autofree char *select = g_strconcat("SELECT 1 FROM products WHERE ", condition, NULL);
    g_autoptr(Mapping) mapping = declare(select, NULL);
    g_autoptr(CompiledQuery) compiled =
        shop_compile((QuerySource){mapping, .select = mapping->query}, NULL);
    const Mapping *derived = compiled->mappings->pdata[0];
    QueryTable table = {0};
    g_assert_true(shop_find(NULL, "shop", "products", &table, NULL));
    const Column *type = columns_find(table.columns, derived->inputs[0].name)->type;
    Value value = {.state = VALUE_UNKNOWN};
    if (text != NULL)
        value = (Value){g_str_equal(text, "NULL") ? VALUE_NULL : VALUE_KNOWN, bytes_of_text(text)};
    return mapping_selects(derived, &value, &type);
}

static void test_rows_that_pass(void)
{
    g_assert_true(passes("stock > 9", "10"));
    g_assert_false(passes("stock > 9", "9"));
    g_assert_true(passes("-2 >= stock", "-2"));
    g_assert_false(passes("-2 >= stock", "-1"));
    g_assert_true(passes("stock > 9", NULL));
    g_assert_true(passes("stock > 9", "18446744073709551615"));
    g_assert_false(passes("brand_id != 9", "NULL"));
    g_assert_true(passes("brand_id IS NULL", "NULL"));
    g_assert_false(passes("brand_id IS NULL", "0"));
    g_assert_true(passes("price > 9", "9.50"));
    g_assert_false(passes("name <> 'a'", "a"));
    g_assert_true(passes("name > 'a'", "B"));
}

/* ---- Refusals ---- */

static void expect_refusal(const char *select, const char *cause)
{
    g_autofree char *found = describe_query(select);
    if (strstr(found, cause) == NULL)
        g_test_fail_printf("%.200s gives %.200s", select, found);
}

static void test_errors(void)
{
    static const Example examples[] = {
        {"SELECT id\n"
         "FROM odd WHERE",
         "at its end: expected a column or a value"},
        {"SELECT id\n"
         "FROM odd WHERE y = 1",
         "on its line 2, at \"y = 1\": no table here has a column y"},
        {"SELECT o.id FROM odd",
         "at \"o.id FROM odd\": no table that is called o here has a column id"},
        {"SELECT o.* FROM odd", "no table is called o"},
        {"SELECT 1 FROM nothing", "at \"nothing\": shop.nothing does not exist"},
        {"SELECT 1 FROM odd JOIN tags USING (id)", "a column of its USING is not on both sides"},
        {"SELECT 1 FROM odd ON 1", "no join lacks a condition"},
        {"SELECT 1 UNION SELECT 1, 2",
         "at \"SELECT 1, 2\": it gives 2 columns, and the first SELECT 1"},
        {"WITH w (a, b) AS (SELECT 1) SELECT * FROM w",
         "it names 2 columns, and its SELECT gives 1"},
        {"WITH Odd AS (SELECT 1) SELECT * FROM odd",
         "only some servers take this for the Odd of the WITH"},
        {"SELECT price(1)", "price() is no built-in function"},
        {"SELECT st_price(1)", "st_price() is no built-in function"},
        {"SELECT shop.abs(1)", "abs() is no built-in function"},
        {"SELECT * FROM priced", "in the view shop.priced, on its line 1, at \"`shop`.`price`"},
        {"SELECT * FROM endless", "it is too large to follow"},
        {"SELECT 1 FROM information_schema.tables",
         "changes to information_schema are not in the binlog"},
        {"SELECT 1 FROM odd FOR SYSTEM_TIME ALL", "a table's history cannot be followed"},
        {"SELECT CAST(1 AS (SELECT 1))", "only a constant can stand here"},
        {"SELECT NOW() + INTERVAL 1", "expected a unit"},
        {"SELECT {z}", "{z} is no part of the key"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(examples); i++)
        expect_refusal(examples[i].select, examples[i].expected);
}

/* In `before`, # is the number of the repeat, and $ the one after it. */
typedef struct {
    const char *start, *before, *middle, *after;
    unsigned count;
    const char *expected;
} Repetition;

static void *expect_repetition(void *data)
{
    const Repetition *it = data;
    g_autoptr(GString) select = g_string_new(it->start);
    for (unsigned i = 0; i < it->count; i++)
        for (const char *at = it->before; *at != '\0'; at++)
            g_string_append_printf(select, *at == '#' || *at == '$' ? "%u" : "%c",
                                   *at == '#'   ? i
                                   : *at == '$' ? i + 1
                                                : (unsigned)*at);
    g_string_append(select, it->middle);
    for (unsigned i = 0; i < it->count; i++)
        g_string_append(select, it->after);
    expect_refusal(select->str, it->expected);
    return NULL;
}

/* Each runs on a small stack, and would not end if it took exponential time. */
static void test_limits(void)
{
    static const char deep[] = "nested deeper than the limit of 200",
                      large[] = "too large to follow";
    static const Repetition repetitions[] = {
        {"SELECT 1", ",1", "", "", 40000, "longer than the limit of 65536 bytes"},
        {"SELECT ", "(", "1", ")", 30000, deep},
        {"SELECT ", "-", "1", "", 30000, deep},
        {"SELECT ", "1=", "1", "", 30000, deep},
        {"SELECT ", "ABS(", "1", ")", 10000, deep},
        {"SELECT ", "INTERVAL(1,", "1", ")", 5000, deep},
        {"SELECT ", "1 BETWEEN 1 AND ", "1", "", 4000, deep},
        {"SELECT ", "(SELECT ", "1", ")", 7000, deep},
        {"", "(", "SELECT 1", ")", 30000, deep},
        {"SELECT 1 FROM ", "(", "odd", ")", 30000, deep},
        {"SELECT 1 FROM odd", ",odd", "", "", 128, "more tables than the limit of 128"},
        {"SELECT 1 FROM odd", ",odd", "", "", 16000, large},
        {"WITH w0 AS (SELECT 1)", ", w$ AS (SELECT 1 FROM w# a, w# b)", " SELECT 1 FROM w90", "",
         90, large},
        {"WITH w0 AS (SELECT 1)", ", w$ AS (SELECT * FROM w#)", " SELECT 1 FROM w2000", "", 2000,
         large},
        {"WITH w0 AS (SELECT 1)", ", w$ AS (SELECT w#.*, w#.* FROM w#)", " SELECT 1 FROM w90", "",
         90, large},
        {"SELECT 1 FROM odd t0", " JOIN odd t$ ON t$.id = t#.x", " WHERE t0.id = {a}", "", 127,
         "too many joins and branches"},
        /* These are within the limits. */
        {"SELECT ", "(SELECT ", "x FROM odd WHERE id = {a}", ")", 95, "odd(id)"},
        {"SELECT 1 FROM odd WHERE id = {a}", " AND (x = {a} OR at = #)", "", "", 2000, "odd(id)"},
        {"SELECT 1 FROM odd t0", " JOIN odd t$ ON t$.id = t#.x", " WHERE t0.id = {a}", "", 25,
         "odd(lookup)"},
        {"SELECT 1 FROM odd t", " JOIN odd t$ ON t$.x = t.at AND t$.at > #", " WHERE t.id = {a}",
         "", 60, "odd(lookup)"},
        {"SELECT 1 FROM odd JOIN tags ON x = product_id WHERE id = {a} AND at IN (0", ",#", ")", "",
         12000, "tags(lookup)"},
    };
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, (size_t)1 << 20);
    for (size_t i = 0; i < G_N_ELEMENTS(repetitions); i++) {
        pthread_t thread;
        g_assert_cmpint(pthread_create(&thread, &small, expect_repetition, (void *)&repetitions[i]),
                        ==, 0);
        pthread_join(thread, NULL);
    }
    pthread_attr_destroy(&small);
}

/* ---- Lookups ---- */

static char *tell_batchable(const char *select)
{
    g_autoptr(Mapping) mapping = declare_keys_from(select);
    return g_strdup(lookup_is_batchable(mapping->keys_from) ? "many" : "one");
}

static void test_batchable(void)
{
    static const Example examples[] = {
        {"SELECT DISTINCT a FROM t JOIN u USING (b) WHERE c = {c} AND (d AND {e} = e)", "many"},
        {"SELECT a FROM t WHERE LOWER(c) IN ({c}) ORDER BY a", "many"},
        {"SELECT a FROM t", "one"},
        {"SELECT a FROM t WHERE c = {c} LIMIT 9", "one"},
        {"SELECT a FROM t WHERE c = {c} GROUP BY b", "one"},
        {"SELECT MAX(a) FROM t WHERE c = {c}", "one"},
        {"SELECT RANK() OVER (ORDER BY a) FROM t WHERE c = {c}", "one"},
        {"SELECT a FROM t WHERE c = {c} OR d", "one"},
        {"SELECT a FROM t WHERE c <=> {c}", "one"},
        {"SELECT a FROM t WHERE c = {c} AND d > {d}", "one"},
        {"SELECT a FROM t LEFT JOIN u ON c = {c}", "one"},
        {"SELECT a FROM t WHERE c = {c} UNION SELECT 1", "one"},
    };
    EXPECT_EACH(examples, tell_batchable);
}

static void expect_statement(const char *select, size_t count, bool tells_rows,
                             const char *expected)
{
    g_autoptr(Mapping) mapping = declare_keys_from(select);
    g_autoptr(Column) integer = column_new("", "int", NULL, NULL, false);
    g_autoptr(Column) text = column_new("", "varchar(9)", "utf8mb4", "utf8mb4_bin", false);
    const Column *columns[] = {integer, integer, text};
    const char *texts[] = {"", "1", "x", "", "-2", "')"};
    Value values[G_N_ELEMENTS(texts)];
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        values[i] = (Value){VALUE_KNOWN, bytes_of_text(texts[i])};
    g_autoptr(GString) out = g_string_new(NULL);
    lookup_append(out, mapping->keys_from, &(LookupInputs){columns, 3, values, count}, tells_rows);
    g_string_replace(out, " ", "", 0);
    g_autoptr(GString) wanted = g_string_new(expected);
    g_string_replace(wanted, " ", "", 0);
    g_assert_cmpstr(out->str, ==, wanted->str);
}

static void test_batches(void)
{
    const char *one = "SELECT a FROM t WHERE n = {n}",
               *two = "SELECT a FROM t WHERE n = {n} AND b AND {w} = t.w";
    expect_statement(one, 2, false, "SELECT a FROM t WHERE n IN (1, -2)");
    expect_statement(one, 2, true,
                     "SELECT a, CONCAT((n = 1), (n = -2)) AS `cachetail.rows` "
                     "FROM t WHERE n IN (1, -2)");
    expect_statement(two, 1, true, "SELECT a FROM t WHERE n = 1 AND b AND _utf8mb4 X'78' = t.w");
    expect_statement(two, 2, false,
                     "SELECT a FROM t WHERE ((n = 1 AND t.w = _utf8mb4 X'78') OR "
                     "(n = -2 AND t.w = _utf8mb4 X'2729')) AND b AND TRUE");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/query/one_table", test_one_table);
    g_test_add_func("/query/filters", test_filters);
    g_test_add_func("/query/precedence", test_precedence);
    g_test_add_func("/query/joins", test_joins);
    g_test_add_func("/query/required_tables", test_required_tables);
    g_test_add_func("/query/subqueries", test_subqueries);
    g_test_add_func("/query/derived", test_derived);
    g_test_add_func("/query/labels", test_labels);
    g_test_add_func("/query/watch", test_watch);
    g_test_add_func("/query/errors", test_errors);
    g_test_add_func("/query/limits", test_limits);
    g_test_add_func("/query/rows_that_pass", test_rows_that_pass);
    g_test_add_func("/query/batchable", test_batchable);
    g_test_add_func("/query/batches", test_batches);
    return g_test_run();
}
