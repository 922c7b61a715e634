#include "cachetail/mapping/lookup.h"

#include "cachetail/base/error.h"
#include "names.h"

#define MAX_LOOKUP_BYTES 65536

typedef struct {
    const char *at;
    GString *piece;
    GStrvBuilder *pieces;
    GStrvBuilder *columns;
    int depth;
    bool started;
    bool ended;
} Scanner;

static bool is_word(char c)
{
    return g_ascii_isalnum(c) || c == '_' || c == '$' || c & 0x80;
}

static bool starts_placeholder(const char *at)
{
    size_t len = 1;
    while (is_word(at[len]))
        len++;
    return *at == '{' && len > 1 && !g_ascii_isdigit(at[1]) && at[len] == '}';
}

static bool scan_quoted(Scanner *scanner, GError **error)
{
    const char *start = scanner->at;
    const char *at = start + 1;
    for (; *at != *start; at++) {
        if (*at == '\0')
            return error_config(error, "a %c is not closed; add the second one", *start);
        if (starts_placeholder(at))
            return error_config(error,
                                "%.*s} is inside quotes; remove them, since values go in as data. "
                                "CONCAT() joins one to other text",
                                (int)strcspn(at, "}"), at);
        /* Under NO_BACKSLASH_ESCAPES the string would end here, and a value could become SQL. */
        if (*at == '\\' && *start != '`' && at[1] == *start)
            return error_config(error, "what \\%c means depends on sql_mode; write %c%c", *start,
                                *start, *start);
        at += *at == '\\' && at[1] == '\\';
    }
    scanner->at = at + 1;
    g_string_append_len(scanner->piece, start, scanner->at - start);
    return true;
}

static bool scan_placeholder(Scanner *scanner, GError **error)
{
    scanner->at++;
    g_autofree char *name = name_read_column(&scanner->at, error);
    if (!name)
        return false;
    if (*scanner->at++ != '}')
        return error_config(error, "{%s} takes no filter here; use SQL's functions", name);
    g_strv_builder_add(scanner->columns, name);
    g_strv_builder_add(scanner->pieces, scanner->piece->str);
    g_string_truncate(scanner->piece, 0);
    return true;
}

static bool scan_word(Scanner *scanner, GError **error)
{
    const char *start = scanner->at;
    while (is_word(*scanner->at))
        scanner->at++;
    g_autofree char *word = g_ascii_strup(start, scanner->at - start);
    if (!scanner->started && !g_str_equal(word, "SELECT") && !g_str_equal(word, "WITH"))
        return error_config(error, "it starts with %s; write one SELECT", word);
    /* INSERT() and REPLACE() are functions too, and are no statements after WITH. */
    static const char *const writes[] = {"INTO", "UPDATE", "DELETE", NULL};
    if (g_strv_contains(writes, word) && start[-1] != '.')
        return error_config(error, "%s would write or lock; write a SELECT that only reads", word);
    scanner->started = true;
    g_string_append_len(scanner->piece, start, scanner->at - start);
    return true;
}

static bool scan_block_comment(Scanner *scanner, GError **error)
{
    const char *end = strstr(scanner->at + 2, "*/");
    if (!end)
        return error_config(error, "a comment is not closed; add */");
    if (scanner->at[2] == '!' || g_str_has_prefix(scanner->at + 2, "M!"))
        return error_config(error, "a /*! comment holds SQL; write that outside the comment");
    scanner->at = end + 2;
    g_string_append_c(scanner->piece, ' ');
    return true;
}

static bool scan_next(Scanner *scanner, GError **error)
{
    const char *at = scanner->at;
    if (*at == '#' || (g_str_has_prefix(at, "--") && (at[2] == ' ' || g_ascii_iscntrl(at[2])))) {
        scanner->at += strcspn(at, "\n");
        return true;
    }
    if (at[0] == '/' && at[1] == '*')
        return scan_block_comment(scanner, error);
    if (scanner->ended && !g_ascii_isspace(*at))
        return error_config(error, "there is more after the semicolon; write one SELECT");
    if (is_word(*at))
        return scan_word(scanner, error);
    if (!scanner->started && !g_ascii_isspace(*at) && *at != '(')
        return error_config(error, "it does not start with SELECT; write one SELECT");
    if (strchr("'\"`", *at))
        return scan_quoted(scanner, error);
    if (*at == '{')
        return scan_placeholder(scanner, error);
    if (*at == '?')
        return error_config(error, "? is no placeholder; name a column in braces, such as {id}");
    scanner->depth += (*at == '(') - (*at == ')');
    if (scanner->depth < 0)
        return error_config(error, "a \")\" closes nothing; remove it");
    if (*at == ';')
        scanner->ended = true;
    else
        g_string_append_c(scanner->piece, *at);
    scanner->at++;
    return true;
}

static bool scan(Scanner *scanner, GError **error)
{
    if (strlen(scanner->at) > MAX_LOOKUP_BYTES)
        return error_config(error, "it is longer than the limit of %d bytes", MAX_LOOKUP_BYTES);
    if (!g_utf8_validate(scanner->at, -1, NULL))
        return error_config(error, "it is not UTF-8");
    while (*scanner->at)
        if (!scan_next(scanner, error))
            return false;
    if (!scanner->started)
        return error_config(error, "it is empty; write one SELECT");
    return scanner->depth == 0 || error_config(error, "a \"(\" is not closed; add \")\"");
}

Lookup *lookup_parse(const char *text, GError **error)
{
    g_autoptr(GString) piece = g_string_new(NULL);
    g_autoptr(GStrvBuilder) pieces = g_strv_builder_new();
    g_autoptr(GStrvBuilder) columns = g_strv_builder_new();
    Scanner scanner = {.at = text, .piece = piece, .pieces = pieces, .columns = columns};
    if (!scan(&scanner, error))
        return NULL;
    g_strv_builder_add(pieces, g_strchomp(piece->str));
    Lookup *lookup = g_new0(Lookup, 1);
    lookup->text = g_strdup(text);
    lookup->sql = g_strv_builder_end(pieces);
    lookup->columns = g_strv_builder_end(columns);
    lookup->count = g_strv_length(lookup->columns);
    lookup->inputs = g_new0(size_t, lookup->count);
    return lookup;
}

void lookup_free(Lookup *lookup)
{
    if (!lookup)
        return;
    g_free(lookup->text);
    g_strfreev(lookup->sql);
    g_strfreev(lookup->columns);
    g_free(lookup->inputs);
    g_free(lookup);
}
