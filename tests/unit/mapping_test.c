#include "cachetail/mapping/content.h"
#include "cachetail/mapping/fingerprint.h"
#include "cachetail/mapping/glob.h"
#include "cachetail/mapping/keys_from.h"
#include "cachetail/mapping/mapping_index.h"
#include "cachetail/mapping/owner.h"

static Mapping *mapping_of(const char *key)
{
    Mapping *mapping = mapping_new("m", table_pattern_parse("shop.wp_*_posts", NULL), "f", 1);
    g_autoptr(GError) error = NULL;
    mapping_add_key(mapping, key, &error);
    g_assert_no_error(error);
    return mapping;
}

/* NULL is SQL's, and "?" is unknown. */
static Value value_of(const char *text)
{
    if (!text || g_str_equal(text, "?"))
        return (Value){.state = text ? VALUE_UNKNOWN : VALUE_NULL};
    return (Value){VALUE_KNOWN, bytes_of_text(text)};
}

static void expect_rendering(const Mapping *mapping, const char *a, const char *b,
                             const char *expected)
{
    TableMatch table;
    g_assert_true(table_pattern_match(mapping->table, "shop", "wp_7_posts", false, &table));
    Value values[] = {value_of(a), value_of(b)};
    g_autoptr(GString) out = g_string_new("before ");
    size_t key_len = 0;
    Rendered rendered = mapping_render(mapping, 0, &table, values, out, &key_len);
    if (rendered != RENDERED_KEY)
        g_string_append(out, rendered == RENDERED_NONE ? "none" : "partial");
    else if (mapping->field)
        g_string_insert_c(out, (gssize)(strlen("before ") + key_len), '#');
    g_assert_true(g_str_has_prefix(out->str, "before "));
    g_assert_cmpstr(out->str + strlen("before "), ==, expected);
}

static void test_rendering(void)
{
    static const char *const cases[][4] = {
        {"user:{id}", "42", NULL, "user:42"},
        {"k:{ID}:{ id }:{`a|b`}", "1", "2", "k:1:1:2"},
        {"settings", NULL, NULL, "settings"},
        {"{{settings}}:all", NULL, NULL, "{settings}:all"},
        {"k:{{{id}}}:{{u:{id}}}", "1", NULL, "k:{1}:{u:1}"},
        {"App\\User{'*$'}{id}", "1", NULL, "App\\User*$1"},
        {"k:{0x01}{0xfF}{id}", "1", NULL,
         "k:\x01\xff"
         "1"},
        {"{@database}:{@table|upper}:{@1}", NULL, NULL, "shop:WP_7_POSTS:7"},
        {"k:{a|lower}:{a|UPPER}", "\u00c9a\xff", NULL, "k:\u00e9a\xff:\u00c9A\xff"},
        {"k:{a|hex}:{a|hex|upper}", "\x01\xab", NULL, "k:01ab:01AB"},
        {"k:{a|lower|md5}", "ABC", NULL, "k:900150983cd24fb0d6963f7d28e17f72"},
        {"k:{a|sha1}", "abc", NULL, "k:a9993e364706816aba3e25717850c26c9cd0d89d"},
        {"k:{a|sha256}", "abc", NULL,
         "k:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"},
        {"k:{a|bool:True:False}:{b|bool:True:False}", "1", "0", "k:True:False"},
        {"k:{a|bool:1:}:{b|bool:1:}", "-2", "000", "k:1:"},
        {"k:{a|bool:\\::n}", "\x01", NULL, "k::"},
        {"k:{a|bool:y:n|default:None}", NULL, NULL, "k:None"},
        {"k:{a|bool:y:n}", "yes", NULL, "partial"},
        {"k:{a|bool:y:n}", "", NULL, "partial"},
        {"k:{({a|lower}b{b})|md5}", "A", "c", "k:900150983cd24fb0d6963f7d28e17f72"},
        {"k:{(ABC)|lower|md5}", NULL, NULL, "k:900150983cd24fb0d6963f7d28e17f72"},
        {":1:{(default:{@table})|sha1}", NULL, NULL, ":1:60343c7b0d13dd6735fc1de1418d67e27c8d79d7"},
        {"k:{(f({a})&{b|md5}{')|'})|md5}:{a}", "1", "2", "k:25cce3cc6676c12d859fd07a8c7a4993:1"},
        {"k:{({a}:{b})|md5}", "?", "1", "partial"},
        {"k:{({a}:{b})|md5}", "?", NULL, "none"},
        {"k:{({a}:{b})|md5|default:x}", "1", NULL, "k:x"},
        {"k:{a|uuid}", "0123456789:;<=>?", NULL, "k:30313233-3435-3637-3839-3a3b3c3d3e3f"},
        {"k:{a|uuid}", "00112233445566778899AABBCCDDEEFF", NULL,
         "k:00112233-4455-6677-8899-aabbccddeeff"},
        {"k:{a|uuid}", "short", NULL, "partial"},
        {"k:{a|date|replace:-:}", "2024-02-29 10:00:00", NULL, "k:20240229"},
        {"k:{a|date}", "yesterday's", NULL, "partial"},
        {"k:{a|replace:\\::a:\\|}", "1:2:", NULL, "k:1a:|2a:|"},
        {"k:{a|md5|default:no:ne|upper}", NULL, NULL, "k:NO:NE"},
        {"k:{a|default:}", NULL, NULL, "k:"},
        {"k:{a|default:x}", "", NULL, "k:"},
        {"k:{a|default:x}", "?", NULL, "partial"},
        {"k:{a}:{b}", "?", NULL, "none"},
        {"k:{a}:{*}", "1", NULL, "partial"},
        {"{a}:k", "cachetail:1", NULL, "none"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Mapping) mapping = mapping_of(cases[i][0]);
        expect_rendering(mapping, cases[i][1], cases[i][2], cases[i][3]);
    }
}

static void test_field_and_spare(void)
{
    g_autoptr(Mapping) mapping = mapping_of("cart:{user}");
    g_assert_true(mapping_set_field(mapping, "{item}", NULL));
    mapping->spare = g_strsplit("cart:0*", " ", -1);
    expect_rendering(mapping, "1", "23", "cart:1#23");
    expect_rendering(mapping, "1", "?", "partial");
    expect_rendering(mapping, "?", NULL, "none");
    expect_rendering(mapping, "01", "?", "none");
    g_assert_true(mapping_spares(NULL, bytes_of_text("cachetail:{k}")));
    g_assert_false(mapping_spares(NULL, bytes_of_text("cache")));
}

static void test_huge_value_is_unknown(void)
{
    g_autofree char *huge = g_strnfill(1 << 20, 'a');
    g_autoptr(Mapping) plain = mapping_of("k:{a}");
    g_autoptr(Mapping) hashed = mapping_of("k:{a|md5}");
    expect_rendering(plain, huge, NULL, "partial");
    expect_rendering(hashed, huge, NULL, "k:7202826a7791073fe2787f0c94603278");
}

static void expect_error(GError **error, const char *input, const char *words)
{
    if (!*error || !strstr((*error)->message, words))
        g_error("%s: expected \"%s\", got: %s", input, words, *error ? (*error)->message : "none");
    g_clear_error(error);
}

static void test_template_errors(void)
{
    static const char *const cases[][2] = {
        {"", "empty"},
        {"{id}", "every key"},
        {"{*}:{id}", "every key"},
        {"{a}{b}:", "every key"},
        {"user:${id}", "did you mean {id}?"},
        {"user:#{id}", "did you mean {id}?"},
        {"user:{{id}}", "did you mean {id}"},
        {"user:{{email}}:x", "did you mean {email}"},
        {"user:{a}:{{org_id}}", "did you mean {org_id}"},
        {"user:*", "write {*}"},
        {"user:%d", "no placeholder"},
        {"user:<id>", "no placeholder"},
        {"user:{id} ", "space"},
        {"user:{id", "not closed"},
        {"user:{id|lower", "not closed"},
        {"user:id}", "closes nothing"},
        {"user:{}", "empty"},
        {"user:{u.id}", "not a column"},
        {"user:{id|lowr}", "did you mean \"lower\""},
        {"user:{id|md5:8}", "no argument"},
        {"user:{id|default}", "default:TEXT"},
        {"user:{id|replace:a}", "replace:FROM:TO"},
        {"user:{id|default:x|uuid}", "last"},
        {"user:{id|bool}", "bool:TRUE:FALSE"},
        {"user:{id|bool:y}", "bool:TRUE:FALSE"},
        {"user:{(a:{id})}", "needs md5"},
        {"user:{(a:{id})|lower}", "needs md5"},
        {"user:{(a:{id}", "not closed"},
        {"user:{()|md5}", "empty"},
        {"user:{(a:{*})|md5}", "whole digest"},
        {"user:{({(a)|md5})|md5}", "cannot hold"},
        {"{(user:{id})|md5}", "every key"},
        {"user:{*|lower}", "no filter"},
        {"user:{@tabel}", "did you mean \"@table\""},
        {"user:{@2}", "has 1"},
        {"cachetail:{id}", "own"},
    };
    GError *error = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_assert_null(template_parse(cases[i][0], TEMPLATE_KEY, 1, &error));
        expect_error(&error, cases[i][0], cases[i][1]);
    }
}

static void test_table_patterns(void)
{
    static const struct {
        const char *pattern, *database, *table;
        bool fold;
        const char *captures; /* NULL: no match */
    } cases[] = {
        {"a.b", "a", "b", false, ""},
        {"a.b", "a", "bb", false, NULL},
        {"a.B", "a", "b", false, NULL},
        {"A.\u00c9*", "a", "\u00e9X", true, "X,"},
        {"`a.b`.`c``*`", "a.b", "c`*", false, ""},
        {"a.`c*`", "a", "cd", false, NULL},
        {"s*.t_*_*s", "s1", "t_2_3_ss", false, "1,2,3_s,"},
        {"*.ab*ba", "x", "aba", false, NULL},
        {"*.t*", "x", "t", false, "x,,"},
        {"a.b_*, a.c_*_x", "a", "c_1_x", false, "1,"},
        {"a.b,`a,`.c", "a,", "c", false, ""},
        {"a.b, a.c", "a", "d", false, NULL},
        {"a.wp_{#}_links", "a", "wp_12_links", false, "12,"},
        {"a.wp_{#}_links", "a", "wp_seo_links", false, NULL},
        {"a.wp_{#}_links", "a", "wp_2_seo_links", false, NULL},
        {"a.wp_{#}_links", "a", "wp__links", false, NULL},
        {"s{#}.*_{#}0", "s007", "a_b_1_200", false, "007,a_b_1,20,"},
        {"a.`{#}`", "a", "1", false, NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(TablePattern) pattern = table_pattern_parse(cases[i].pattern, NULL);
        g_autoptr(GString) captures = g_string_new(NULL);
        TableMatch match;
        bool matches =
            table_pattern_match(pattern, cases[i].database, cases[i].table, cases[i].fold, &match);
        for (size_t j = 0; matches && j < pattern->stars; j++) {
            bytes_append(captures, match.captures[j]);
            g_string_append_c(captures, ',');
        }
        g_assert_cmpstr(matches ? captures->str : NULL, ==, cases[i].captures);
    }
    static const char *const wrong[][2] = {
        {"users", "database"},  {"`a.b`", "database"}, {"a.b.c", "more than one dot"},
        {"a.", "empty"},        {"a.b_%", "*"},        {"a.`b", "backtick"},
        {"a.b, c", "database"}, {"a.b,", "database"},
    };
    GError *error = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++) {
        g_assert_null(table_pattern_parse(wrong[i][0], &error));
        expect_error(&error, wrong[i][0], wrong[i][1]);
    }
}

/* A regular expression with lazy groups says what a pattern means. */
static void test_random_table_patterns(void)
{
    static const char *const parts[][2] = {
        {"*", "(.*?)"}, {"{#}", "([0-9]+?)"}, {"a", "a"}, {"1", "1"}, {"_", "_"}};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 5000; round++) {
        g_autoptr(GString) glob = g_string_new("d."), expression = g_string_new("^");
        for (int left = g_rand_int_range(random, 1, 7); left > 0; left--) {
            int part = g_rand_int_range(random, 0, G_N_ELEMENTS(parts));
            g_string_append(glob, parts[part][0]);
            g_string_append(expression, parts[part][1]);
        }
        char name[9] = "";
        for (int i = g_rand_int_range(random, 1, sizeof name); i-- > 0;)
            name[i] = "a1_2"[g_rand_int_range(random, 0, 4)];
        g_autoptr(TablePattern) pattern = table_pattern_parse(glob->str, NULL);
        g_autoptr(GRegex) regex = g_regex_new(g_string_append_c(expression, '$')->str, 0, 0, NULL);
        g_autoptr(GMatchInfo) expected = NULL;
        TableMatch match;
        bool matches = table_pattern_match(pattern, "d", name, false, &match);
        g_assert_cmpint(matches, ==, g_regex_match(regex, name, 0, &expected));
        for (size_t i = 0; matches && i < pattern->stars; i++) {
            g_autofree char *capture = g_match_info_fetch(expected, (int)i + 1);
            g_assert_true(bytes_equal(match.captures[i], bytes_of_text(capture)));
        }
    }
}

static void test_keys_from(void)
{
    g_autoptr(Mapping) mapping = mapping_of("admin:{admin_id}:{org}");
    g_assert_true(mapping_set_keys_from(
        mapping, "select admin_id from r -- {no}\nwhere x = 'it''s;' and r={role} and o={ORG}; ",
        NULL));
    g_autofree char *sql = g_strjoinv("?", mapping->keys_from->sql);
    g_assert_cmpstr(sql, ==, "select admin_id from r \nwhere x = 'it''s;' and r=? and o=?");
    g_assert_cmpuint(mapping->keys_from->inputs[0], ==, 2);
    g_assert_cmpuint(mapping->keys_from->inputs[1], ==, 1);
    g_assert_true(mapping->inputs[1].in_key && mapping->inputs[1].in_lookup);
    static const char *const wrong[][2] = {
        {"DELETE FROM t", "one SELECT"},
        {"{id}", "one SELECT"},
        {"SELECT 1; SELECT 2", "semicolon"},
        {"WITH a AS (SELECT 1) DELETE FROM t", "only reads"},
        {"SELECT 1 INTO OUTFILE 'x'", "only reads"},
        {"SELECT a FROM t WHERE b = '{b}'", "inside quotes"},
        {"SELECT 'a\\'' = {b}", "sql_mode"},
        {"SELECT 1 /*! INTO @a */", "comment"},
        {"SELECT {a|lower}", "no filter"},
        {"SELECT 1) x", "closes nothing"},
        {"SELECT a FROM t WHERE b = ?", "no placeholder"},
        {"SELECT 'a", "not closed"},
    };
    GError *error = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++) {
        g_assert_null(user_statement_parse(wrong[i][0], &error));
        expect_error(&error, wrong[i][0], wrong[i][1]);
    }
}

static void test_when(void)
{
    static const struct {
        const char *type, *collation, *wanted, *value;
        bool is_number, selected;
    } cases[] = {
        {"varchar(9)", "utf8mb4_general_ci", "yes", "YES  ", false, true},
        {"varchar(9)", "utf8mb4_general_ci", "yes", "y\u00e9s", false, true},
        {"varchar(9)", "utf8mb4_unicode_ci", "ss", "\u00df", false, true},
        {"varchar(9)", "utf8mb4_unicode_ci", "yes", "yes\u200b", false, true},
        {"varchar(9)", "utf8mb4_roman_ci", "iu", "jv", false, true},
        {"varchar(9)", "utf8mb4_general_ci", "yes", "no", false, false},
        {"varchar(9)", "utf8mb4_general_ci", "yes", "yes sir", false, false},
        {"varchar(9)", "utf8mb4_general_ci", "\u6587\u7ae0", "\u6587\u7aef", false, false},
        {"varchar(9)", "utf8mb4_general_ci", "yes", NULL, false, false},
        {"varchar(9)", "utf8mb4_general_ci", "yes", "?", false, true},
        {"varchar(9)", "utf8mb4_bin", "yes", "Yes", false, false},
        {"varchar(9)", "utf8mb4_bin", "1", "01st", true, true},
        {"int(3) unsigned zerofill", NULL, "7", "007", false, true},
        {"int", NULL, "7", "70", true, false},
        {"decimal(4,2)", NULL, "1", "1.00", true, true},
        {"bit(1)", NULL, "1", "\x01", true, true},
        {"bit(1)", NULL, "0", "\x01", true, false},
        {"enum('a','b')", "utf8mb4_bin", "2", "b", true, true},
        {"enum('a','b')", "utf8mb4_bin", "a", "b", false, false},
        {"datetime", NULL, "2024-01-01", "2024-01-01 00:00:00", false, true},
        {"date", NULL, "2024-01-01", "2024-01-02", false, false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Mapping) mapping = mapping_of("k");
        g_autoptr(Column) column = column_new(
            "c", cases[i].type, cases[i].collation ? "utf8mb4" : NULL, cases[i].collation, false);
        mapping_add_when(mapping, "c", cases[i].wanted, cases[i].is_number, NULL);
        Value value = value_of(cases[i].value);
        if (mapping_selects(mapping, &value, (const Column *[]){column}) != cases[i].selected)
            g_error("case %zu: %s = %s", i, cases[i].value, cases[i].wanted);
    }
}

static void test_when_needs_every_column(void)
{
    g_autoptr(Mapping) mapping = mapping_of("k");
    mapping_add_when(mapping, "a", "x", false, NULL);
    mapping_add_when(mapping, "a", "y", false, NULL);
    mapping_add_when(mapping, "b", "z", false, NULL);
    g_assert_true(mapping_selects(mapping, (Value[]){value_of("y"), value_of("z")}, NULL));
    g_assert_false(mapping_selects(mapping, (Value[]){value_of("y"), value_of("y")}, NULL));
}

static void test_globs(void)
{
    static const char *const cases[][3] = {
        {"u:*:s", "u:1:2:s", "u:1:s2"}, {"a?c", "abc", "ac"}, {"[c-a]x", "bx", "dx"},
        {"[^a\\]]", "b", "]"},          {"a\\*", "a*", "ab"}, {"*a*a*b", "aaaab", "aaaa"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_assert_true(glob_match(bytes_of_text(cases[i][0]), bytes_of_text(cases[i][1])));
        g_assert_false(glob_match(bytes_of_text(cases[i][0]), bytes_of_text(cases[i][2])));
    }
}

static char *random_name(GRand *random, bool with_stars)
{
    /* The Kelvin sign's lower case is "k". */
    static const char *const letters[] = {"k", "K", "\u212a", "\u00e9", "\u00c9", "1", "*"};
    GString *name = g_string_new(NULL);
    for (int left = g_rand_int_range(random, 1, 4); left > 0; left--)
        g_string_append(name, letters[g_rand_int_range(random, 0, 6 + with_stars)]);
    return g_string_free(name, FALSE);
}

static void test_the_index_finds_what_trying_each_pattern_finds(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GPtrArray) mappings = g_ptr_array_new_with_free_func((GDestroyNotify)mapping_free);
    while (mappings->len < 100) {
        g_autofree char *name = random_name(random, true), *text = g_strconcat("d.", name, NULL);
        g_ptr_array_add(mappings, mapping_new("m", table_pattern_parse(text, NULL), "f", 1));
    }
    for (int round = 0; round < 200; round++) {
        bool folds = round % 2;
        g_autoptr(MappingIndex) index = mapping_index_new(mappings, folds);
        g_autofree char *table = random_name(random, false);
        g_autoptr(GArray) uses = g_array_new(FALSE, FALSE, sizeof(Use));
        mapping_index_find(index, "d", table, uses);
        unsigned count = 0;
        for (unsigned i = 0; i < mappings->len; i++) {
            const Mapping *mapping = mappings->pdata[i];
            if (table_pattern_match(mapping->table, "d", table, folds, NULL))
                g_assert_true(count < uses->len &&
                              g_array_index(uses, Use, count++).mapping == mapping);
        }
        g_assert_cmpuint(count, ==, uses->len);
    }
}

/* They are stored, and compared by other releases. */
static void test_fingerprints_are_stable(void)
{
    g_autoptr(Mapping) mapping = mapping_of("a:{id}");
    mapping_add_key(mapping, "b:{id}", NULL);
    mapping_add_when(mapping, "kind", "1", true, NULL);
    mapping->spare = g_strsplit("a:0", " ", -1);
    mapping->content = g_new0(Content, 1);
    mapping->content->fields = g_strsplit("x y", " ", -1);
    content_set_where(mapping, "x >  0", NULL);

    g_autofree char *outline = mapping_outline(mapping);
    g_autofree char *keys = mapping_digest_keys(mapping), *values = mapping_digest_values(mapping);
    g_assert_cmpstr(outline, ==, "shop.wp_*_posts\na:{id}\nb:{id}");
    g_assert_cmpstr(keys, ==, "44198c04442f14b725892720273d195f");
    g_assert_cmpstr(values, ==, "ebbfac315ad9acc409176f20eaa720dc3aaac4bb");
}

static void test_an_edit_inside_a_placeholder_is_a_new_definition(void)
{
    static const char *const keys[] = {
        "k:{(a{x})|md5}",       "k:{(b{x})|md5}",    "k:{(a{y})|md5}", "k:{({x}a)|md5}",
        "k:{(a{x|lower})|md5}", "k:{(a{x})|sha256}", "k:{x|bool:a:b}", "k:{x|bool:b:a}",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        for (size_t j = 0; j < G_N_ELEMENTS(keys); j++) {
            g_autoptr(Mapping) first = mapping_of(keys[i]), second = mapping_of(keys[j]);
            Pb__Definition *was = mapping_define(first), *is = mapping_define(second);
            g_assert_cmpint(definition_covers(was, is, 0), ==, i == j);
            definition_free(was);
            definition_free(is);
        }
}

static void test_anothers_spare_holds_back_only_sweeps(void)
{
    g_autoptr(Mapping) users = mapping_of("user:{name}"), other = mapping_of("other:{id}");
    other->name[0] = 'o';
    users->spare = g_strsplit("user:own", " ", -1);
    other->spare = g_strsplit("user:admin", " ", -1);
    g_autoptr(GPtrArray) mappings = g_ptr_array_new();
    g_ptr_array_add(mappings, users);
    g_ptr_array_add(mappings, other);
    g_autoptr(KeyOwner) owner = key_owner_of_template(users, 0, NULL, NULL, mappings);

    g_assert_true(key_owner_owns(owner, bytes_of_text("user:ann")));
    g_assert_false(key_owner_owns(owner, bytes_of_text("user:admin")));
    g_assert_true(key_owner_could_have(owner, bytes_of_text("user:admin")));
    g_assert_false(key_owner_could_have(owner, bytes_of_text("user:own")));
    g_assert_false(key_owner_could_have(owner, bytes_of_text("other:1")));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/mapping/rendering", test_rendering);
    g_test_add_func("/mapping/field-and-spare", test_field_and_spare);
    g_test_add_func("/mapping/huge-value-is-unknown", test_huge_value_is_unknown);
    g_test_add_func("/mapping/template-errors", test_template_errors);
    g_test_add_func("/mapping/table-patterns", test_table_patterns);
    g_test_add_func("/mapping/random-table-patterns", test_random_table_patterns);
    g_test_add_func("/mapping/index", test_the_index_finds_what_trying_each_pattern_finds);
    g_test_add_func("/mapping/keys-from", test_keys_from);
    g_test_add_func("/mapping/when", test_when);
    g_test_add_func("/mapping/when-needs-every-column", test_when_needs_every_column);
    g_test_add_func("/mapping/globs", test_globs);
    g_test_add_func("/mapping/fingerprints", test_fingerprints_are_stable);
    g_test_add_func("/mapping/edits", test_an_edit_inside_a_placeholder_is_a_new_definition);
    g_test_add_func("/mapping/owner", test_anothers_spare_holds_back_only_sweeps);
    return g_test_run();
}
