#include "cachetail/mapping/glob.h"
#include "cachetail/ops/family.h"

static const char *const syllables[] = {"ba",  "ko", "mi", "ren", "su",
                                        "tal", "vo", "li", "dan", "pe"};
static const char *const slug_words[] = {"red",  "blue", "big",  "small", "old",   "new",
                                         "shoe", "hat",  "how",  "to",    "the",   "best",
                                         "fast", "slow", "rain", "sun",   "river", "lamp",
                                         "desk", "wood", "of",   "iron",  "cold",  "warm"};

#define PICK(random, list) (list)[g_rand_int_range(random, 0, G_N_ELEMENTS(list))]

static void append_random(GString *key, GRand *random, const char *alphabet, int count)
{
    while (count-- > 0)
        g_string_append_c(key, alphabet[g_rand_int_range(random, 0, (int)strlen(alphabet))]);
}

static void append_login(GString *key, GRand *random)
{
    for (int count = g_rand_int_range(random, 2, 5); count > 0; count--)
        g_string_append(key, PICK(random, syllables));
}

#define HEX "0123456789abcdef"

static void append_part(GString *key, GRand *random, char kind)
{
    if (kind == 'n' || kind == 'p') {
        g_string_append_printf(key, "%d", g_rand_int_range(random, 1, kind == 'p' ? 30 : 100000));
    } else if (kind == 'h') {
        append_random(key, random, HEX, 32);
    } else if (kind == 'u') {
        for (const char *length = "\x08\x04\x04\x04\x0c"; *length; length++) {
            append_random(key, random, HEX, *length);
            g_string_append(key, length[1] ? "-" : "");
        }
    } else if (kind == 't') {
        append_random(key, random, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_", 32);
    } else if (kind == 'l') {
        append_login(key, random);
    } else if (kind == 'e') {
        append_login(key, random);
        if (g_rand_boolean(random))
            append_login(g_string_append_c(key, '.'), random);
        g_string_append(key, g_rand_boolean(random) ? "@example.com" : "@mail.example.org");
    } else if (kind == 's') {
        g_string_append(key, PICK(random, slug_words));
        for (int count = g_rand_int_range(random, 1, 5); count > 0; count--)
            g_string_append_printf(key, "-%s", PICK(random, slug_words));
    } else if (kind == '4') {
        g_string_append_printf(key, "10.%d.%d.7", g_rand_int_range(random, 0, 256),
                               g_rand_int_range(random, 0, 256));
    } else if (kind == '6') {
        g_string_append_printf(key, "2001:db8:%x::%x", g_rand_int_range(random, 1, 65536),
                               g_rand_int_range(random, 1, 65536));
    } else if (kind == 'd') {
        g_string_append_printf(key, "2026-%02d-11", g_rand_int_range(random, 1, 13));
    }
}

/* In `recipe`, % and a letter is a part. */
static void add_keys(KeySet *keys, GRand *random, const char *recipe, int count)
{
    g_autoptr(GString) key = g_string_new(NULL);
    while (count-- > 0) {
        g_string_truncate(key, 0);
        for (const char *at = recipe; *at; at++)
            *at == '%' ? append_part(key, random, *++at) : (void)g_string_append_c(key, *at);
        key_set_add(keys, bytes_of_string(key));
    }
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static char *join_sorted(GPtrArray *texts)
{
    g_ptr_array_sort(texts, compare_texts);
    g_ptr_array_add(texts, NULL);
    return g_strjoinv("\n", (char **)texts->pdata);
}

/* Also asserts what holds for any keys. */
static char *list_shapes(const KeySet *keys, const KeySet *names)
{
    g_autoptr(GPtrArray) families = families_group(keys, names), shapes = g_ptr_array_new();
    g_autofree bool *seen = g_new0(bool, keys->count + 1);
    size_t total = 0, cuts[MOST_ATOMS + 1];
    for (unsigned i = 0; i < families->len; i++) {
        const Family *family = families->pdata[i];
        g_autoptr(GString) glob = family_glob(family);
        g_ptr_array_add(shapes, family->shape);
        g_assert_true(g_utf8_validate(family->shape, -1, NULL));
        for (unsigned j = 0; j < family->members->len; j++, total++) {
            unsigned number = g_array_index(family->members, unsigned, j);
            Bytes key = key_set_at(keys, number);
            g_assert_false(seen[number]);
            seen[number] = true;
            g_assert_true(family_cut(family, key, cuts));
            g_assert_true(glob_match(bytes_of_string(glob), key));
            g_assert_true(key.len == 0 || strchr(family->shape, '<') != NULL);
        }
    }
    g_assert_cmpuint(total, ==, keys->count);
    return join_sorted(shapes);
}

static const char *const kinds[][2] = {
    {"v3:a:%n", "v3:a:<integer>"},
    {"v3:b:%n", "v3:b:<integer>"},
    {"v3:c:%u", "v3:c:<uuid>"},
    {"v3:d:%h", "v3:d:<32 hex>"},
    {"user:%n", "user:<integer>"},
    {"user:%n:orders", "user:<integer>:orders"},
    {"user:email:%e", "user:email:<email>"},
    {"login:%l", "login:<text>"},
    {"by:%l:page:%p", "by:<text>:page:<integer>"},
    {"post:%s", "post:<text>"},
    {"story:%s:comments", "story:<text>:comments"},
    {"sess:%t", "sess:<text>"},
    {"rl:%4", "rl:<address>"},
    {"rl:%6", "rl:<address>"},
    {"stats/%d/%n", "stats/<date>/<integer>"},
    {"item_%n_%p", "item_<integer>_<integer>"},
    {"mail_%e", "mail_<email>"},
    {"cat_%l_page_%p", "cat_<text>_page_<integer>"},
    {"article-%s", "article-<text>"},
    {"laravel_cache_users.%n", "laravel_cache_users.<integer>"},
    {"laravel_cache_posts.%s", "laravel_cache_posts.<text>"},
    {"acct%n", "acct<integer>"},
    {"cart:{%n}:%u", "cart:{<integer>}:<uuid>"},
    {"prices::SimpleKey [%n,%p]", "prices::SimpleKey [<integer>,<integer>]"},
    {":1:product:%n", ":1:product:<integer>"},
    {":1:django.contrib.sessions.cache%h", ":1:django.contrib.sessions.<text>"},
    {"ns:\x01tags\x01user-%n", "ns:\\x01tags\\x01user-<integer>"},
};

static void test_any_mix_of_families_comes_apart(void)
{
    for (unsigned seed = 1; seed <= 30; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(GPtrArray) expected = g_ptr_array_new();
        KeySet keys = {0}, reversed = {0};
        for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
            if (seed > 1 && g_rand_boolean(random))
                continue;
            add_keys(&keys, random, kinds[i][0], g_rand_int_range(random, 60, 400));
            if (!g_ptr_array_find_with_equal_func(expected, kinds[i][1], g_str_equal, NULL))
                g_ptr_array_add(expected, (char *)kinds[i][1]);
        }
        for (size_t i = keys.count; i-- > 0;)
            key_set_add(&reversed, key_set_at(&keys, i));
        g_autofree char *wanted = join_sorted(expected), *found = list_shapes(&keys, &(KeySet){0});
        g_autofree char *again = list_shapes(&reversed, &(KeySet){0});
        g_test_message("seed %u", seed);
        g_assert_cmpstr(found, ==, wanted);
        g_assert_cmpstr(again, ==, wanted);
        key_set_clear(&keys);
        key_set_clear(&reversed);
    }
}

/* `recipes` is "COUNT RECIPE" for each, with ";" between. */
static void expect(const char *recipes, const KeySet *names, const char *wanted)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_auto(GStrv) items = g_strsplit(recipes, ";", 0);
    KeySet keys = {0};
    for (char **item = items; *item; item++)
        add_keys(&keys, random, strchr(*item, ' ') + 1, (int)g_ascii_strtoll(*item, NULL, 10));
    g_autofree char *found = list_shapes(&keys, names != NULL ? names : &(KeySet){0});
    g_assert_cmpstr(g_strdelimit(found, "\n", ';'), ==, wanted);
    key_set_clear(&keys);
}

static void test_a_rare_family_stands_out(void)
{
    expect("5000 user:%n;1 coupon:%n", NULL, "coupon:<integer>;user:<integer>");
    expect("5000 post_%s;1 coupon_%n", NULL, "coupon_<integer>;post_<text>");
    expect("5000 user:%l;2 user:%l:lock", NULL, "user:<text>;user:<text>:lock");
    expect("900 tag:%l;3 tag:%n", NULL, "tag:<text>");
}

static void test_no_secret_is_shown(void)
{
    expect("1 hunter;1 reset:swordfish;1 sess:%t:data", NULL,
           "<text>;reset:<text>;sess:<text>:<text>");
    expect("30 sess:Zx81kQp0aLm3:%n", NULL, "sess:<text>:<integer>");
    expect("30 s:0123456789abcdef0123:%n", NULL, "s:<20 hex>:<integer>");
    expect("1 ann@example.com;1 otp:123456", NULL, "<email>;otp:<integer>");
    expect("30 Zx81kQp0aLm3:user:%n", NULL, "Zx81kQp0aLm3:user:<integer>");
}

static void test_any_number_of_tokens_is_one_family(void)
{
    for (unsigned seed = 1; seed <= 3000; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        KeySet keys = {0};
        add_keys(&keys, random, "s:%t", g_rand_int_range(random, 1, seed % 10 ? 10 : 300));
        g_autofree char *found = list_shapes(&keys, &(KeySet){0});
        g_assert_cmpstr(found, ==, "s:<text>");
        key_set_clear(&keys);
    }
}

static void test_the_names_of_tables_stay_apart(void)
{
    const char *recipes = "9 c:user:id:%n;9 c:orderItem:id:%n;9 c:city:id:%n;9 c:box:id:%n;"
                          "9 c:tag:id:%n;9 c:post:id:%n";
    expect(recipes, NULL, "c:<text>:id:<integer>");
    KeySet names = {0};
    g_auto(GStrv) tables = g_strsplit("users order_items cities boxes tag wp_posts", " ", 0);
    for (char **table = tables; *table; table++)
        words_add_table(&names, *table);
    expect(recipes, &names,
           "c:box:id:<integer>;c:city:id:<integer>;c:orderItem:id:<integer>;c:post:id:<integer>;"
           "c:tag:id:<integer>;c:user:id:<integer>");
    key_set_clear(&names);
}

static void test_any_bytes_are_grouped(void)
{
    static const char alphabet[] = "aab12f:::_-.@/{}*\\ \0\xff\xc3\xa9";
    for (unsigned seed = 1; seed <= 200; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(GString) key = g_string_new(NULL);
        KeySet keys = {0};
        for (int count = g_rand_int_range(random, 0, 100); count > 0; count--) {
            g_string_truncate(key, (size_t)g_rand_int_range(random, 0, (int)key->len + 1));
            for (int more = g_rand_int_range(random, 0, seed % 10 ? 8 : 400); more > 0; more--)
                g_string_append_c(key, PICK(random, alphabet));
            key_set_add(&keys, bytes_of_string(key));
        }
        g_free(list_shapes(&keys, &(KeySet){0}));
        key_set_clear(&keys);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/family/any-mix-comes-apart", test_any_mix_of_families_comes_apart);
    g_test_add_func("/family/a-rare-one-stands-out", test_a_rare_family_stands_out);
    g_test_add_func("/family/no-secret-is-shown", test_no_secret_is_shown);
    g_test_add_func("/family/tokens", test_any_number_of_tokens_is_one_family);
    g_test_add_func("/family/names-of-tables", test_the_names_of_tables_stay_apart);
    g_test_add_func("/family/any-bytes", test_any_bytes_are_grouped);
    return g_test_run();
}
