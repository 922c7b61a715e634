#include "cachetail/mapping/keys_from.h"

#include "cachetail/base/error.h"
#include "cachetail/sql/quote.h"

/* Each name differs, so that the statement with these in it still tells what was written. */
static TableMatch stand_in(void)
{
    static const char names[] = "@1@2@3@4@5@6@7@8@9";
    TableMatch table = {bytes_of_text("@database"), .table = bytes_of_text("@table")};
    for (size_t i = 0; i < MAX_CAPTURES; i++)
        table.captures[i] = bytes_of(names + 2 * i, 2);
    return table;
}

/* Appends `text`, with the table's names in place of their placeholders. */
static bool fill_in(GString *out, const char *text, const Mapping *mapping, const TableMatch *table,
                    GError **error)
{
    for (const char *at; (at = strstr(text, "{@")) != NULL;) {
        g_string_append_len(out, text, at - text);
        g_autofree char *name = g_ascii_strdown(at + 2, (gssize)strcspn(at + 2, "}"));
        size_t star = strlen(name) == 1 ? (size_t)(name[0] - '1') : MAX_CAPTURES;
        if (g_str_equal(name, "database"))
            bytes_append(out, table->database);
        else if (g_str_equal(name, "table"))
            bytes_append(out, table->table);
        else if (star < mapping->table->stars)
            bytes_append(out, table->captures[star]);
        else
            return error_config(error,
                                "{@%s} has no meaning; write {@database}, {@table}, or the number "
                                "of a * in table, with no filter",
                                name);
        text = at + 2 + strlen(name);
        text += *text == '}';
    }
    g_string_append(out, text);
    return true;
}

static bool names_table(const Token *token)
{
    return memmem(token->text.data, token->text.len, "{@", 2) != NULL;
}

static bool may_be_in_name(const Token *token)
{
    return token->kind == TOKEN_WORD || (token->kind == TOKEN_NAME && token_quote(token) == 0) ||
           (token->kind == TOKEN_PLACEHOLDER && names_table(token));
}

/* Takes the current token, with all that touch it and can make one name with it. */
static Token take_word(Lexer *lexer)
{
    Token word = lexer->token;
    bool goes_on = may_be_in_name(&word);
    for (lexer_next(lexer); goes_on && may_be_in_name(&lexer->token) &&
                            lexer->token.offset == word.offset + word.text.len;
         lexer_next(lexer)) {
        word.kind = TOKEN_NAME;
        word.text.len += lexer->token.text.len;
    }
    return word;
}

static char *expand(const Mapping *mapping, const char *pattern, const TableMatch *table,
                    GError **error)
{
    g_autoptr(GString) out = g_string_new(NULL);
    Lexer lexer = lexer_start(bytes_of_text(pattern), (SqlDialect){"utf8mb4", .from_user = true});
    size_t written = 0;
    for (Token before = {.kind = TOKEN_END}, word; !lexer_done(&lexer); before = word) {
        word = take_word(&lexer);
        if (!names_table(&word))
            continue;
        if (word.kind == TOKEN_STRING) {
            error_config(error, "a {@ is inside quotes; remove them, since names go in as data. "
                                "CONCAT() joins one to other text");
            return NULL;
        }
        g_autoptr(GString) text = g_string_new(NULL), filled = g_string_new(NULL);
        token_append_unquoted(text, &word);
        if (!fill_in(filled, text->str, mapping, table, error))
            return NULL;
        g_string_append_len(out, pattern + written, (gssize)(word.offset - written));
        written = word.offset + word.text.len;
        if (word.kind == TOKEN_NAME || token_is_any(&before, ". FROM JOIN STRAIGHT_JOIN") ||
            lexer_is(&lexer, "."))
            sql_append_name(out, filled->str);
        else
            sql_append_literal(out, bytes_of_string(filled));
    }
    return g_string_free(g_string_append(g_steal_pointer(&out), pattern + written), FALSE);
}

bool mapping_set_keys_from(Mapping *mapping, const char *select, GError **error)
{
    TableMatch table = stand_in();
    g_autofree char *text = expand(mapping, select, &table, error);
    g_autoptr(UserStatement) lookup = text ? user_statement_parse(text, error) : NULL;
    if (!lookup)
        return false;
    for (size_t i = 0; i < lookup->count; i++) {
        if (!mapping_add_input(mapping, lookup->columns[i], &lookup->inputs[i], error))
            return false;
        mapping->inputs[lookup->inputs[i]].in_lookup = true;
    }
    mapping->keys_from = g_steal_pointer(&lookup);
    if (!g_str_equal(text, select))
        mapping->keys_from_pattern = g_strdup(select);
    return true;
}

UserStatement *mapping_keys_from(const Mapping *mapping, const TableMatch *table, GError **error)
{
    if (!mapping->keys_from_pattern)
        return user_statement_share(mapping->keys_from);
    g_autofree char *text = expand(mapping, mapping->keys_from_pattern, table, error);
    UserStatement *lookup = text ? user_statement_parse(text, error) : NULL;
    for (size_t i = 0; lookup && i < lookup->count; i++)
        lookup->inputs[i] = mapping->keys_from->inputs[i];
    return lookup;
}
