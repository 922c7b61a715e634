#include "cachetail/mapping/table_pattern.h"

#include "cachetail/base/error.h"
#include "cachetail/sql/names.h"

#define NUMBER_STAR "{#}"
#define MAX_NAME_BYTES ((size_t)4 * MAX_NAME_CHARACTERS)

/* Reads up to a dot, a comma or the end, and counts its stars in `glob`. */
static bool parse_name(TableGlob *glob, const char **at, char ***name, GError **error)
{
    g_autoptr(GStrvBuilder) pieces = g_strv_builder_new();
    g_autoptr(GString) piece = g_string_new(NULL);
    glong characters = 0;
    for (char c = **at;; c = **at) {
        bool is_number = g_str_has_prefix(*at, NUMBER_STAR);
        if (c == '`') {
            if (!name_read_quoted(at, piece, error))
                return false;
        } else if (is_number || c == '*' || c == '.' || c == ',' || c == '\0') {
            characters += g_utf8_strlen(piece->str, -1);
            g_strv_builder_add(pieces, piece->str);
            g_string_truncate(piece, 0);
            if (c != '*' && !is_number)
                break;
            if (glob->stars == MAX_CAPTURES)
                return error_config(error, "there are more stars than the limit of %d",
                                    MAX_CAPTURES);
            glob->is_number[glob->stars++] = is_number;
            *at += is_number ? strlen(NUMBER_STAR) : 1;
        } else if (g_ascii_iscntrl(c) || strchr(" %?[]{}\\'\"", c)) {
            return error_config(
                error,
                "\"%c\" has no meaning in a table's name; write database.table, with "
                "* for any text or {#} for digits, and put an unusual name in backticks",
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
    return !pieces || (pieces[0][0] == '\0' && !pieces[1]);
}

static bool parse_glob(TableGlob *glob, const char **at, GError **error)
{
    if (!parse_name(glob, at, &glob->database, error))
        return false;
    if (*(*at)++ != '.')
        return error_config(error, "the database is missing; write database.table, with the dot "
                                   "outside any backticks");
    if (!parse_name(glob, at, &glob->table, error))
        return false;
    if (**at == '.')
        return error_config(error, "there is more than one dot; write database.table, and put a "
                                   "name that holds a dot in backticks");
    if (is_empty(glob->database) || is_empty(glob->table))
        return error_config(error, "a name is empty; write database.table, with * for any");
    return true;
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

bool table_pattern_has_number(const TablePattern *pattern, size_t star)
{
    for (size_t i = 0; i < pattern->count; i++)
        if (!pattern->globs[i].is_number[star])
            return false;
    return true;
}

typedef struct {
    char **pieces;
    const bool *is_number;
    const char *name;
    bool fold_case;
    Bytes *captures;
    bool (*is_tried)[MAX_NAME_BYTES + 1]; /* by star and place, so that nothing is tried twice */
} NameMatch;

/* Whether the rest of the pattern, from a star on, matches the rest of the name. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each star */
static bool match_rest(const NameMatch *match, size_t star, const char *start)
{
    const char *piece = match->pieces[star + 1];
    if (!piece)
        return *start == '\0';
    bool *is_tried = &match->is_tried[star][start - match->name];
    if (*is_tried)
        return false;
    *is_tried = true;
    bool is_number = match->is_number[star];
    for (const char *end = start;; end++) {
        const char *after =
            is_number && end == start ? NULL : name_skip(end, piece, match->fold_case);
        match->captures[star] = bytes_of(start, (size_t)(end - start));
        if (after && match_rest(match, star + 1, after))
            return true;
        if (is_number ? !g_ascii_isdigit(*end) : *end == '\0')
            return false;
    }
}

static bool match_name(char **pieces, const bool *is_number, const char *name, bool fold_case,
                       Bytes *captures)
{
    const char *start = name_skip(name, pieces[0], fold_case);
    if (!start || !pieces[1])
        return start && *start == '\0';
    bool is_tried[MAX_CAPTURES][MAX_NAME_BYTES + 1] = {0};
    NameMatch match = {pieces, is_number, name, fold_case, captures, is_tried};
    return strlen(name) <= MAX_NAME_BYTES && match_rest(&match, 0, start);
}

bool table_pattern_match(const TablePattern *pattern, const char *database, const char *table,
                         bool fold_case, TableMatch *match)
{
    for (size_t i = 0; i < pattern->count; i++) {
        const TableGlob *glob = &pattern->globs[i];
        TableMatch found = {bytes_of_text(database), bytes_of_text(table),
                            .is_named = glob->stars == 0 && !pattern->is_optional};
        size_t before = g_strv_length(glob->database) - 1;
        if (!match_name(glob->database, glob->is_number, database, fold_case, found.captures) ||
            !match_name(glob->table, glob->is_number + before, table, fold_case,
                        found.captures + before))
            continue;
        if (match)
            *match = found;
        return true;
    }
    return false;
}
