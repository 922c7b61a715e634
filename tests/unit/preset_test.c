#include "../../src/config/settings.h"
#include "cachetail/binlog/definition.h"
#include "cachetail/config/preset.h"
#include "cachetail/mapping/mapping.h"

static const Mapping *find(const GPtrArray *mappings, const char *name)
{
    for (unsigned i = 0; i < mappings->len; i++)
        if (g_str_equal(((Mapping *)mappings->pdata[i])->name, name))
            return mappings->pdata[i];
    return NULL;
}

/* The mapping's first key, for a row of that table whose columns are all 7. */
static void expect_key(const char *entry, const char *name, const char *database, const char *table,
                       const char *expected)
{
    g_autoptr(GPtrArray) mappings = mappings_parse(entry);
    g_assert_nonnull(mappings);
    const Mapping *mapping = find(mappings, name);
    g_assert_cmpint(mapping != NULL, ==, expected != NULL);
    if (!mapping)
        return;
    TableMatch match;
    g_assert_true(table_pattern_match(mapping->table, database, table, false, &match));
    Value values[MAX_INPUTS];
    for (size_t i = 0; i < MAX_INPUTS; i++)
        values[i] = (Value){VALUE_KNOWN, bytes_of_text("7")};
    g_autoptr(GString) key = g_string_new(NULL);
    mapping_render(mapping, 0, &match, values, key, &(size_t){0});
    g_assert_cmpstr(key->str, ==, expected);
}

static void test_each_loads(void)
{
    g_auto(GStrv) names = preset_names();
    g_assert_true(g_strv_contains((const char **)names, "wordpress"));
    for (char **name = names; *name; name++) {
        g_autofree char *entry = g_strdup_printf("{ preset = \"%s\"; database = \"d\"; }", *name);
        g_autoptr(GPtrArray) mappings = mappings_parse(entry);
        g_assert_cmpuint(mappings->len, >, 0);
    }
}

#define WORDPRESS(more) "{ preset = \"wordpress\"; database = \"d\"; " more " }"

static void test_settings(void)
{
    static const char *const cases[][4] = {
        {WORDPRESS(""), "wordpress.posts", "wp_posts", "wp:posts:7"},
        {WORDPRESS(""), "wordpress.main.posts", "wp_posts", "1:posts:7"},
        {WORDPRESS(""), "wordpress.sites.posts", "wp_12_posts", "12:posts:7"},
        {WORDPRESS("multisite = false;"), "wordpress.main.posts", NULL, NULL},
        {WORDPRESS("multisite = true;"), "wordpress.posts", NULL, NULL},
        {WORDPRESS("name = \"b\"; key_prefix = \"k:\";"), "b.network.users", "wp_users",
         "k::users:7"},
        {WORDPRESS("table_prefix = \"_a_b__\";"), "wordpress.posts", "_a_b__posts", "a_b:posts:7"},
        {WORDPRESS("table_prefix = \"\";"), "wordpress.posts", "posts", ":posts:7"},
        {"{ preset = \"django-cachalot\"; database = \"d\"; version = 2; alias = \"a)|\"; }",
         "django-cachalot.tables", "t", ":2:d715c680bebe8d331b44a32d660a02d21777b276"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        expect_key(cases[i][0], cases[i][1], "d", cases[i][2], cases[i][3]);
}

static void test_settings_stay_data(void)
{
    static const char alphabet[] = "a1_:{}*$#%<>()|'`\\\". ,@";
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 100; round++) {
        char text[7] = "";
        for (int i = g_rand_int_range(random, 1, sizeof text); i-- > 0;)
            text[i] = alphabet[g_rand_int_range(random, 0, sizeof alphabet - 1)];
        g_autofree char *quoted = g_strescape(text, NULL);
        g_autofree char *entry = g_strdup_printf(
            "{ preset = \"wordpress\"; database = \"%s\"; key_prefix = \"%s\"; }", quoted, quoted);
        g_autofree char *key = g_strconcat(text, "2:posts:7", NULL);
        expect_key(entry, "wordpress.sites.posts", text, "wp_2_posts", key);
    }
}

static bool is_listed(Bytes key, void *keys)
{
    g_autofree char *text = g_strndup((const char *)key.data, key.len);
    return g_strv_contains(keys, text);
}

/* The lists have spaces between their items. A doubtful entry gets a "?". */
static void expect_recognised(const char *tables, const char *sampled, const char *others,
                              const char *expected)
{
    g_autoptr(GPtrArray) names = table_names_new();
    g_auto(GStrv) each = g_strsplit_set(tables, " .", 0);
    for (char **name = each; *name; name += 2)
        table_names_add(names, name[0], name[1]);
    g_autoptr(GPtrArray) sample = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    g_auto(GStrv) keys = g_strsplit(sampled, " ", 0);
    for (char **key = keys; *key; key++)
        g_ptr_array_add(sample, g_bytes_new(*key, strlen(*key)));
    g_auto(GStrv) existing = g_strsplit(others, " ", 0);
    g_autoptr(GPtrArray) found = presets_recognise(names, sample, is_listed, existing);
    g_autoptr(GString) text = g_string_new(NULL);
    for (unsigned i = 0; i < found->len; i++) {
        const RecognisedPreset *preset = found->pdata[i];
        g_string_append_printf(text, "%s%s", preset->entry, preset->is_sure ? "" : "?");
    }
    g_strdelimit(text->str, "\"", '\'');
    g_assert_cmpstr(text->str, ==, expected);
}

static void test_recognising(void)
{
    expect_recognised("d.wp_term_relationships", "wp:posts:1", "", "");
    expect_recognised("d.users", "wp:posts:1", "wp:options:alloptions", "");
    expect_recognised("d.x_term_relationships", "sess:1 k1x:posts:1", "k1x:options:alloptions",
                      "{ preset = 'wordpress'; database = 'd'; table_prefix = 'x_'; "
                      "key_prefix = 'k1'; multisite = false; }");
    expect_recognised(
        "d.wp_2_term_relationships d.wp_term_relationships", "k111:posts:1 k111:posts:2 k1:users:1",
        "k1:sites:last_changed",
        "{ preset = 'wordpress'; database = 'd'; key_prefix = 'k1'; multisite = true; }");
    expect_recognised("a.wp_term_relationships b.wp_term_relationships", "wp:posts:1",
                      "wp:options:alloptions",
                      "{ preset = 'wordpress'; database = 'a'; multisite = false; }?"
                      "{ preset = 'wordpress'; name = 'wordpress-2'; database = 'b'; "
                      "multisite = false; }?");
    expect_recognised("d.a d.auth_user d.many_more", "p:1:abc",
                      "p:1:2a8af92188b8e48adbd7cb3fadb0bf3e3281067d",
                      "{ preset = 'django-cachalot'; database = 'd'; key_prefix = 'p'; }");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/preset/each-loads", test_each_loads);
    g_test_add_func("/preset/settings", test_settings);
    g_test_add_func("/preset/settings-stay-data", test_settings_stay_data);
    g_test_add_func("/preset/recognising", test_recognising);
    return g_test_run();
}
