#include "cachetail/binlog/identifier.h"

#include "cachetail/binlog/charset.h"

Lexer query_lexer(const QueryEvent *query, Flavor flavor)
{
    return lexer_start(query->text,
                       (SqlDialect){.charset = query->charset,
                                    .mariadb = flavor == FLAVOR_MARIADB,
                                    .ansi_quotes = query->ansi_quotes,
                                    .no_backslash_escapes = query->no_backslash_escapes});
}

static char *name_to_utf8(const char *charset, Bytes name)
{
    g_autoptr(GString) scratch = g_string_new("");
    Bytes utf8;
    if (!charset_to_utf8(charset_find(charset ? charset : "ascii"), name, scratch, &utf8) ||
        utf8.len == 0 || !g_utf8_validate_len((const char *)utf8.data, utf8.len, NULL))
        return NULL;
    /* Statements that a server writes itself, as for CREATE ... SELECT, are in UTF-8 whatever their
     * event says. So a name that reads in both ways is in doubt. */
    if (!bytes_equal(name, utf8) && bytes_is_utf8(name))
        return NULL;
    return g_strndup((const char *)utf8.data, utf8.len);
}

/* Some character sets end a word at a space that is not ASCII's, such as latin1's 0xa0. */
static bool has_blank(const char *name)
{
    for (; *name; name = g_utf8_next_char(name))
        if (g_unichar_isspace(g_utf8_get_char(name)) || g_unichar_iscntrl(g_utf8_get_char(name)))
            return true;
    return false;
}

static char *quoted_name(const Lexer *lexer, char quote)
{
    Bytes inside = bytes_of(lexer->token.text.data + 1, lexer->token.text.len - 2);
    /* Servers undo doubled quotes byte by byte, and so garble a character that ends in one. */
    if (lexer->double_bytes && memchr(inside.data, quote, inside.len))
        return NULL;
    /* A string where a name must be was a name under the sql_mode of its PREPARE. */
    if (lexer->token.kind == TOKEN_STRING &&
        (quote != '"' || memchr(inside.data, '\\', inside.len)))
        return NULL;
    g_autoptr(GString) name = g_string_new("");
    token_append_unquoted(name, &lexer->token);
    return name_to_utf8(lexer->dialect.charset, bytes_of_string(name));
}

char *identifier_take(Lexer *lexer)
{
    if (lexer_done(lexer) || lexer->token.kind == TOKEN_SYMBOL)
        return NULL;
    char quote = token_quote(&lexer->token);
    g_autofree char *name = quote == 0 ? name_to_utf8(lexer->dialect.charset, lexer->token.text)
                                       : quoted_name(lexer, quote);
    if (!name || (quote == 0 && has_blank(name)))
        return NULL;
    lexer_next(lexer);
    return g_steal_pointer(&name);
}

bool identifier_take_table(Lexer *lexer, Bytes default_database, char **database, char **table)
{
    lexer_accept(lexer, "."); /* .table is an old way to name the default database */
    g_autofree char *last = identifier_take(lexer);
    g_autofree char *first = NULL;
    if (last && lexer_accept(lexer, ".")) {
        first = last;
        last = identifier_take(lexer);
    } else if (default_database.len > 0) {
        first = g_strndup((const char *)default_database.data, default_database.len);
    }
    if (!first || !last)
        return false;
    *database = g_steal_pointer(&first);
    *table = g_steal_pointer(&last);
    return true;
}
