#include "table_info.h"

bool sample_includes(size_t index, size_t count, size_t most)
{
    if (count <= most || index == 0)
        return true;
    /* The items fall into `most` bands, of which the last has only the last item. The first of each
     * band is included. */
    size_t band = index * (most - 1) / (count - 1);
    size_t previous_band = (index - 1) * (most - 1) / (count - 1);
    return band != previous_band;
}

char *read_current_account(Server *server)
{
    g_autoptr(SqlResult) row =
        sql_query(server->sql, NULL,
                  "SELECT CONCAT(QUOTE(LEFT(u, CHAR_LENGTH(u) - LOCATE('@', REVERSE(u)))), '@', "
                  "QUOTE(SUBSTRING_INDEX(u, '@', -1))) FROM (SELECT CURRENT_USER() AS u) AS me");
    return g_strdup(row != NULL ? sql_text(row, 0, 0) : "the account in mysql.user");
}

bool is_caseless_text(const Column *column)
{
    return column_is_text(column) && column_ignores_case(column);
}

/* ---- Names ---- */

#define PLAIN G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"

char *quote_unusual_name(const char *name)
{
    return name[strspn(name, PLAIN)] == '\0' ? g_strdup(name) : sql_name(name);
}

size_t shard_number_at(const char *at)
{
    size_t digits = strspn(at, G_CSET_DIGITS);
    return g_ascii_isalpha(at[digits]) ? 0 : digits;
}

char *name_word(const char *name, bool is_shard)
{
    GString *word = g_string_new(NULL);
    for (const char *at = name; *at != '\0'; at = g_utf8_next_char(at)) {
        bool is_number = is_shard && shard_number_at(at) > 0;
        if (!is_number && g_unichar_isalnum(g_utf8_get_char(at)))
            g_string_append_unichar(word, g_utf8_get_char(at));
        else if (!is_number && word->len > 0 && word->str[word->len - 1] != '_')
            g_string_append_c(word, '_');
    }
    if (word->len > 0 && word->str[word->len - 1] == '_')
        g_string_truncate(word, word->len - 1);
    return g_string_free(g_string_append(word, word->len == 0 ? "table" : ""), FALSE);
}

const char *take_unique(GHashTable *taken, const char *wish)
{
    char *text = g_strdup(wish);
    for (unsigned number = 2; g_hash_table_contains(taken, text); number++) {
        g_free(text);
        text = g_strdup_printf("%s-%u", wish, number);
    }
    g_hash_table_add(taken, text);
    return text;
}

const char *name_mapping(GHashTable *taken, const char *wish)
{
    g_autofree char *name = g_strcanon(g_strndup(wish, 120), PLAIN "-", '_');
    return take_unique(taken, name);
}
