#include "cachetail/binlog/token.h"

enum {
    MARIADB = 1,
    ANSI = 2,
    RAW = 4
};

static QueryEvent query_of(const char *text, const char *charset, int modes)
{
    return (QueryEvent){.text = bytes_of_text(text),
                        .charset = charset,
                        .ansi_quotes = modes & ANSI,
                        .no_backslash_escapes = modes & RAW};
}

static void test_splitting(void)
{
    /* One letter for each token: Word, Name, String, sYmbol, Broken. */
    static const struct {
        const char *text, *charset;
        int modes;
        const char *kinds;
    } cases[] = {
        {"", NULL, 0, ""},
        {"a--b -- c\n#d\ne--", NULL, 0, "WYYWW"},
        {"a /*/ b */ c /* d", NULL, 0, "WWB"},
        {"/*!50001a /* b */ c*/ /*! d */ /*+ e */ */", NULL, 0, "WWWYY"},
        {"/*!080000 a */ /*!500011a*/", NULL, 0, "WW"},
        {"/*!50001 a", NULL, 0, "WB"},
        {"/*M!100100 a */", NULL, 0, ""},
        {"/*M!100100 a */ /*M 999999 b */", NULL, MARIADB, "W"},
        {"/* 99999 a (* b *) c */ d", NULL, 0, "W"},
        {"/* 99999 a /* b */ c */ d", NULL, 0, "B"},
        {"'a''b\\'c' \"d\\\"\" `e\\` [f]]]", NULL, 0, "SSNN"},
        {"\"a\\\" 'b\\''", NULL, ANSI, "NS"},
        {"'a\\' b", NULL, RAW, "SW"},
        {"'it\\'s', 'it\\'s'", NULL, RAW, "B"},
        {"'a\\", NULL, 0, "B"},
        {"1.5e-3a 1a .5 a.5a @select", NULL, 0, "WWWWNYNYN"},
        {"'\x95\\' a", "sjis", 0, "SW"},
        {"'\x95\\' a", "latin1", 0, "B"},
        {"'\xb1\\'' a", "sjis", 0, "SW"},
        {"`\x81`` \x81` a", "gbk", 0, "NWW"},
        {"'\xa4\\' a", "big5", 0, "SW"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        QueryEvent query = query_of(cases[i].text, cases[i].charset, cases[i].modes);
        Tokenizer tokens =
            token_start(&query, cases[i].modes & MARIADB ? FLAVOR_MARIADB : FLAVOR_MYSQL);
        g_autoptr(GString) kinds = g_string_new("");
        for (; !token_done(&tokens); token_next(&tokens))
            g_string_append_c(kinds, " WNSY"[tokens.token.kind]);
        g_string_append(kinds, tokens.token.kind == TOKEN_BROKEN ? "B" : "");
        g_assert_cmpstr(kinds->str, ==, cases[i].kinds);
    }
}

static void test_names(void)
{
    static const struct {
        const char *text, *charset, *name;
    } cases[] = {
        {"`a``b`", NULL, "a`b"},     {"\"a\"\"b\"", NULL, "a\"b"}, {"[a]]b]", NULL, "a]b"},
        {"'a'", NULL, NULL},         {"``", NULL, NULL},           {"café", NULL, NULL},
        {"café", "utf8mb4", "café"}, {"caf\xe9", "utf8mb4", NULL}, {"caf\xe9", "latin1", "café"},
        {"`café`", "latin1", NULL}, /* as the server logs CREATE ... SELECT */
        {"t\xa0", "latin1", NULL},   {"\x95\\", "sjis", "表"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        QueryEvent query = query_of(cases[i].text, cases[i].charset, 0);
        Tokenizer tokens = token_start(&query, FLAVOR_MYSQL);
        g_autofree char *name = token_take_name(&tokens);
        g_assert_cmpstr(name, ==, cases[i].name);
        g_assert_cmpint(token_done(&tokens), ==, name != NULL);
    }
}

static void test_patterns(void)
{
    QueryEvent query = query_of("if not exists (a, (b)) `c` | d", NULL, 0);
    Tokenizer tokens = token_start(&query, FLAVOR_MYSQL);
    g_assert_false(token_accept(&tokens, "I|IFS|IF EXISTS|NOT"));
    g_assert_true(token_accept(&tokens, "IF EXISTS|IF NOT EXISTS|IF"));
    g_assert_true(token_is(&tokens, "( A ,"));
    token_skip(&tokens);
    g_assert_cmpint(tokens.token.kind, ==, TOKEN_NAME);
    g_assert_false(token_find(&tokens, "C"));
    g_assert_true(token_done(&tokens));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/token/splitting", test_splitting);
    g_test_add_func("/token/names", test_names);
    g_test_add_func("/token/patterns", test_patterns);
    return g_test_run();
}
