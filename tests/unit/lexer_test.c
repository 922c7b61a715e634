#include "cachetail/binlog/identifier.h"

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
        Lexer tokens =
            query_lexer(&query, cases[i].modes & MARIADB ? FLAVOR_MARIADB : FLAVOR_MYSQL);
        g_autoptr(GString) kinds = g_string_new("");
        for (; !lexer_done(&tokens); lexer_next(&tokens))
            g_string_append_c(kinds, " WNSYP"[tokens.token.kind]);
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
        Lexer tokens = query_lexer(&query, FLAVOR_MYSQL);
        g_autofree char *name = identifier_take(&tokens);
        g_assert_cmpstr(name, ==, cases[i].name);
        g_assert_cmpint(lexer_done(&tokens), ==, name != NULL);
    }
}

static void test_patterns(void)
{
    QueryEvent query = query_of("if not exists (a, (b)) `c` | d", NULL, 0);
    Lexer tokens = query_lexer(&query, FLAVOR_MYSQL);
    g_assert_false(lexer_accept(&tokens, "I|IFS|IF EXISTS|NOT"));
    g_assert_true(lexer_accept(&tokens, "IF EXISTS|IF NOT EXISTS|IF"));
    g_assert_true(lexer_is(&tokens, "( A ,"));
    lexer_skip(&tokens);
    g_assert_cmpint(tokens.token.kind, ==, TOKEN_NAME);
    g_assert_false(lexer_find(&tokens, "C"));
    g_assert_true(lexer_done(&tokens));
}

static void test_users_sql(void)
{
    static const struct {
        const char *text, *tokens;
    } cases[] = {
        {"a<=>{b}||c", "W0 Y1 P4 Y7 W9"},
        {" {`a}`} '{b}'", "P1 S8"},
        {"a [b", "W0 Y2 W3"},
        {"a {b", "W0 B2"},
        {"a /*M! b */", "W0 B2"},
        {"a /* b */ 'c", "W0 B10"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Lexer lexer = lexer_start(bytes_of_text(cases[i].text), (SqlDialect){.from_user = true});
        g_autoptr(GString) found = g_string_new(NULL);
        for (; lexer.token.kind != TOKEN_END; lexer_next(&lexer)) {
            g_string_append_printf(found, " %c%zu", " WNSYPB"[lexer.token.kind],
                                   lexer.token.offset);
            if (lexer.token.kind == TOKEN_BROKEN)
                break;
        }
        g_assert_cmpstr(found->str + 1, ==, cases[i].tokens);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/lexer/splitting", test_splitting);
    g_test_add_func("/lexer/names", test_names);
    g_test_add_func("/lexer/patterns", test_patterns);
    g_test_add_func("/lexer/users-sql", test_users_sql);
    return g_test_run();
}
