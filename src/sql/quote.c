#include "cachetail/sql/quote.h"

void sql_append_literal(GString *out, Bytes value)
{
    /* Hexadecimal reads the same in every sql_mode, and has no way out of its quotes. */
    static const char digits[] = "0123456789abcdef";
    bool text = bytes_is_utf8(value);
    g_string_append(out, text ? "_utf8mb4 X'" : "_binary X'");
    for (size_t i = 0; i < value.len; i++) {
        g_string_append_c(out, digits[value.data[i] >> 4]);
        g_string_append_c(out, digits[value.data[i] & 15]);
    }
    g_string_append_c(out, '\'');
}

void sql_append_name(GString *out, const char *name)
{
    g_string_append_c(out, '`');
    for (; *name != '\0'; name++) {
        if (*name == '`')
            g_string_append_c(out, '`');
        g_string_append_c(out, *name);
    }
    g_string_append_c(out, '`');
}

char *sql_literal(const char *text)
{
    GString *out = g_string_new(NULL);
    sql_append_literal(out, bytes_of_text(text));
    return g_string_free(out, FALSE);
}

char *sql_name(const char *name)
{
    GString *out = g_string_new(NULL);
    sql_append_name(out, name);
    return g_string_free(out, FALSE);
}

char *sql_table_name(const char *database, const char *table)
{
    GString *out = g_string_new(NULL);
    sql_append_name(out, database);
    sql_append_name(g_string_append_c(out, '.'), table);
    return g_string_free(out, FALSE);
}
