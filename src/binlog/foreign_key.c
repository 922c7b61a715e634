#include "cachetail/binlog/foreign_key.h"

#include "cachetail/base/error.h"
#include "cachetail/binlog/identifier.h"

void foreign_key_free(void *foreign_key)
{
    ForeignKey *key = foreign_key;
    g_strfreev(key->columns);
    g_free(key->parent_database);
    g_free(key->parent_table);
    g_strfreev(key->parent_columns);
    g_free(key);
}

static bool take_columns(Lexer *tokens, char ***columns)
{
    if (!lexer_accept(tokens, "("))
        return false;
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    do {
        g_autofree char *name = identifier_take(tokens);
        if (!name)
            return false;
        g_strv_builder_add(names, name);
    } while (lexer_accept(tokens, ","));
    *columns = g_strv_builder_end(names);
    return lexer_accept(tokens, ")");
}

static bool take_action(Lexer *tokens, ForeignKeyAction *action)
{
    static const char *const words[] = {
        [FOREIGN_KEY_NONE] = "RESTRICT|NO ACTION",
        [FOREIGN_KEY_CASCADE] = "CASCADE",
        [FOREIGN_KEY_SET_NULL] = "SET NULL",
        [FOREIGN_KEY_SET_DEFAULT] = "SET DEFAULT",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
        if (lexer_accept(tokens, words[i])) {
            *action = (ForeignKeyAction)i;
            return true;
        }
    }
    return false;
}

static bool take_key(Lexer *tokens, const char *database, ForeignKey *key)
{
    bool taken = take_columns(tokens, &key->columns) && lexer_accept(tokens, "REFERENCES") &&
                 identifier_take_table(tokens, bytes_of_text(database), &key->parent_database,
                                       &key->parent_table) &&
                 take_columns(tokens, &key->parent_columns) &&
                 g_strv_length(key->columns) == g_strv_length(key->parent_columns);
    while (taken && !lexer_is(tokens, ",|)")) {
        if (lexer_accept(tokens, "ON DELETE"))
            taken = take_action(tokens, &key->on_delete);
        else if (lexer_accept(tokens, "ON UPDATE"))
            taken = take_action(tokens, &key->on_update);
        else
            taken = lexer_accept(tokens, "MATCH FULL|MATCH PARTIAL|MATCH SIMPLE");
    }
    return taken;
}

/* Of the indexes that begin with the key's columns, the shortest. `tokens` are the whole text. */
static const char *find_index(Lexer tokens, const ForeignKey *key)
{
    const char *best = NULL;
    unsigned fewest = UINT_MAX, wanted = g_strv_length(key->columns);
    while (lexer_find(&tokens, "(|,")) {
        Lexer index = tokens;
        g_autofree char *name = lexer_accept(&index, "PRIMARY KEY")      ? g_strdup("PRIMARY")
                                : lexer_accept(&index, "UNIQUE KEY|KEY") ? identifier_take(&index)
                                                                         : NULL;
        g_auto(GStrv) columns = NULL;
        bool fits = name != NULL && take_columns(&index, &columns) && lexer_is(&index, ",|)") &&
                    g_strv_length(columns) >= wanted && g_strv_length(columns) < fewest;
        for (unsigned i = 0; fits && i < wanted; i++)
            fits = g_str_equal(columns[i], key->columns[i]);
        if (fits) {
            best = g_intern_string(name);
            fewest = g_strv_length(columns);
        }
    }
    return best;
}

GPtrArray *foreign_keys_parse(Bytes create_table, const char *database, GError **error)
{
    /* Whatever the sql_mode, servers print strings in single quotes and with backslash escapes. */
    QueryEvent query = {.text = create_table, .charset = "utf8mb4", .ansi_quotes = true};
    Lexer tokens = query_lexer(&query, FLAVOR_MYSQL);
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(foreign_key_free);
    while (lexer_find(&tokens, "FOREIGN KEY")) {
        ForeignKey *key = g_new0(ForeignKey, 1);
        g_ptr_array_add(keys, key);
        if (!take_key(&tokens, database, key)) {
            error_fail(error,
                       "foreign key %u of SHOW CREATE TABLE does not read as (columns) REFERENCES "
                       "table (columns) [ON DELETE action] [ON UPDATE action]",
                       keys->len);
            return NULL;
        }
        key->index = find_index(query_lexer(&query, FLAVOR_MYSQL), key);
    }
    if (tokens.token.kind == TOKEN_BROKEN) {
        error_fail(error, "SHOW CREATE TABLE gave a quote or comment that never ends");
        return NULL;
    }
    return g_steal_pointer(&keys);
}
