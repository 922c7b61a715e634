#include "cachetail/mapping/table_pattern.h"

#include "cachetail/base/error.h"
#include "cachetail/sql/names.h"

/* Reads up to a dot, a comma or the end. */
static bool parse_name(const char **at, char ***name, GError **error)
{
    g_autoptr(GStrvBuilder) pieces = g_strv_builder_new();
    g_autoptr(GString) piece = g_string_new(NULL);
    glong characters = 0;
    for (char c = **at;; c = **at) {
        if (c == '`') {
            if (!name_read_quoted(at, piece, error))
                return false;
        } else if (c == '*' || c == '.' || c == ',' || c == '\0') {
            characters += g_utf8_strlen(piece->str, -1);
            g_strv_builder_add(pieces, piece->str);
            g_string_truncate(piece, 0);
            if (c != '*')
                break;
            ++*at;
        } else if (g_ascii_iscntrl(c) || strchr(" %?[]{}\\'\"", c)) {
            return error_config(
                error,
                "\"%c\" has no meaning in a table's name; write database.table, with "
                "* for any text, and put an unusual name in backticks",
                c);
        } else {
            g_string_append_c(piece, *(*at)++);
        }
    }
    *name = g_strv_builder_end(pieces);
    return characters <= MAX_NAME_CHARACTERS ||
           error_config(error, "a name is longer than MySQL's limit of %d characters",
                        MAX_NAME_CHARACTERS);
}

static bool is_empty(char **pieces)
{
    return pieces[0][0] == '\0' && !pieces[1];
}

static bool parse_glob(TableGlob *glob, const char **at, GError **error)
{
    if (!parse_name(at, &glob->database, error))
        return false;
    if (*(*at)++ != '.')
        return error_config(error, "the database is missing; write database.table, with the dot "
                                   "outside any backticks");
    if (!parse_name(at, &glob->table, error))
        return false;
    if (**at == '.')
        return error_config(error, "there is more than one dot; write database.table, and put a "
                                   "name that holds a dot in backticks");
    if (is_empty(glob->database) || is_empty(glob->table))
        return error_config(error, "a name is empty; write database.table, with * for any");
    glob->stars = g_strv_length(glob->database) + g_strv_length(glob->table) - 2;
    return glob->stars <= MAX_CAPTURES ||
           error_config(error, "there are more stars than the limit of %d", MAX_CAPTURES);
}

TablePattern *table_pattern_new(void)
{
    TablePattern *pattern = g_new(TablePattern, 1);
    *pattern = (TablePattern){.text = g_strdup("")};
    return pattern;
}

bool table_pattern_add(TablePattern *pattern, const char *text, GError **error)
{
    if (!g_utf8_validate(text, -1, NULL))
        return error_config(error, "the name is not UTF-8");
    g_autofree char *before = pattern->text;
    pattern->text = g_strconcat(before, pattern->count > 0 ? ", " : "", text, NULL);
    for (const char *at = text;; at += 1 + strspn(at + 1, " ")) {
        pattern->globs = g_renew(TableGlob, pattern->globs, pattern->count + 1);
        TableGlob *glob = &pattern->globs[pattern->count++];
        *glob = (TableGlob){0};
        if (!parse_glob(glob, &at, error))
            return false;
        pattern->stars = pattern->count > 1 ? MIN(pattern->stars, glob->stars) : glob->stars;
        if (*at == '\0')
            return true;
    }
}

TablePattern *table_pattern_parse(const char *text, GError **error)
{
    g_autoptr(TablePattern) pattern = table_pattern_new();
    return table_pattern_add(pattern, text, error) ? g_steal_pointer(&pattern) : NULL;
}

void table_pattern_free(TablePattern *pattern)
{
    if (!pattern)
        return;
    for (size_t i = 0; i < pattern->count; i++) {
        g_strfreev(pattern->globs[i].database);
        g_strfreev(pattern->globs[i].table);
    }
    g_free(pattern->globs);
    g_free(pattern->text);
    g_free(pattern);
}

const TableGlob *table_pattern_sole_name(const TablePattern *pattern)
{
    return pattern->count == 1 && pattern->stars == 0 ? pattern->globs : NULL;
}

/* Taking each piece at its first occurrence never loses a match, so nothing is tried twice. */
static bool match_name(char **pieces, const char *name, bool fold_case, Bytes *captures)
{
    const char *at = name_skip(name, pieces[0], fold_case);
    for (size_t i = 1; at && pieces[i]; i++) {
        const char *start = at;
        const char *after = name_skip(at, pieces[i], fold_case);
        while (*at && (!after || (!pieces[i + 1] && *after)))
            after = name_skip(++at, pieces[i], fold_case);
        captures[i - 1] = bytes_of(start, (size_t)(at - start));
        at = after;
    }
    return at && *at == '\0';
}

bool table_pattern_match(const TablePattern *pattern, const char *database, const char *table,
                         bool fold_case, TableMatch *match)
{
    for (size_t i = 0; i < pattern->count; i++) {
        const TableGlob *glob = &pattern->globs[i];
        TableMatch found = {bytes_of_text(database), bytes_of_text(table),
                            .is_named = glob->stars == 0};
        Bytes *table_captures = found.captures + (g_strv_length(glob->database) - 1);
        if (!match_name(glob->database, database, fold_case, found.captures) ||
            !match_name(glob->table, table, fold_case, table_captures))
            continue;
        if (match)
            *match = found;
        return true;
    }
    return false;
}
