#include "cachetail/sql/names.h"

#include "cachetail/base/error.h"

const char *name_skip(const char *text, const char *prefix, bool fold_case)
{
    while (*prefix) {
        gunichar found = g_utf8_get_char_validated(text, -1);
        if (fold_case && g_unichar_validate(found)) {
            if (g_unichar_tolower(found) != g_unichar_tolower(g_utf8_get_char(prefix)))
                return NULL;
            text = g_utf8_next_char(text);
            prefix = g_utf8_next_char(prefix);
        } else if (*text++ != *prefix++) {
            return NULL;
        }
    }
    return text;
}

bool name_equal(const char *a, const char *b)
{
    const char *rest = name_skip(a, b, true);
    return rest && *rest == '\0';
}

bool name_read_quoted(const char **at, GString *out, GError **error)
{
    for (const char *c = *at + 1; *c; c++) {
        if (*c == '`' && *++c != '`') {
            *at = c;
            return true;
        }
        g_string_append_c(out, *c);
    }
    return error_config(error, "a backtick is not closed; add the second one");
}

const char *name_read_column(const char **at, GError **error)
{
    g_autoptr(GString) name = g_string_new(NULL);
    *at += strspn(*at, " ");
    if (**at == '`') {
        if (!name_read_quoted(at, name, error))
            return NULL;
    } else {
        for (; g_ascii_isalnum(**at) || **at & 0x80 || (**at && strchr("_$-", **at)); ++*at)
            g_string_append_c(name, **at);
    }
    *at += strspn(*at, " ");
    size_t rest = strcspn(*at, "|}");
    if ((*at)[rest] == '\0')
        error_config(error, "a \"{\" is not closed; add \"}\", or write \"{{\" for a brace");
    else if (rest > 0)
        error_config(error,
                     "\"%s%.*s\" is not a column's name; write the name alone, in backticks if it "
                     "is unusual, or write \"{{\" and \"}}\" for braces",
                     name->str, (int)rest, *at);
    else if (name->len == 0)
        error_config(error, "a placeholder is empty; name a column in it, such as {id}");
    else if (g_utf8_strlen(name->str, -1) > MAX_NAME_CHARACTERS)
        error_config(error, "a column's name is longer than MySQL's limit of %d characters",
                     MAX_NAME_CHARACTERS);
    else
        return g_intern_string(name->str);
    return NULL;
}
