#include "syntax.h"

#include "cachetail/base/error.h"

#define MAX_DEPTH 16
#define MAX_GROUP_SETTINGS 1000 /* libconfig takes time that grows with their square */
#define MAX_NAME_BYTES 128
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define NO_BREAK_SPACE "\xC2\xA0"
#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-"

typedef struct {
    const char *at;
    unsigned line;
    GString *out;
    unsigned unwritten_lines;
    unsigned depth;
    unsigned long_string_line; /* of the first string that runs over a line's end, or 0 */
    GError **error;
} SyntaxScanner;

static bool scan_value(SyntaxScanner *scanner, const char *name, bool in_list);

static void advance(SyntaxScanner *scanner, size_t len)
{
    for (; len > 0; len--) {
        bool ends_line = *scanner->at++ == '\n';
        scanner->line += ends_line;
        scanner->unwritten_lines += ends_line;
    }
}

/* libconfig gives a list's item the line of the token after it, so line ends wait until a name or
 * a value starts. */
static void write_lines(SyntaxScanner *scanner)
{
    for (; scanner->unwritten_lines > 0; scanner->unwritten_lines--)
        g_string_append_c(scanner->out, '\n');
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool skip_block_comment(SyntaxScanner *scanner)
{
    const char *end = scanner->at + 2;
    while (*end && !starts_with(end, "*/") && !(g_ascii_isspace(end[-1]) && starts_with(end, "/*")))
        end++;
    if (*end != '*')
        return error_config(scanner->error, "this /* comment is not closed, and would hide the "
                                            "settings after it; add */");
    advance(scanner, (size_t)(end + 2 - scanner->at));
    return true;
}

static bool skip_blanks(SyntaxScanner *scanner)
{
    for (;;) {
        const char *at = scanner->at;
        if (g_ascii_isspace(*at))
            advance(scanner, 1);
        else if (starts_with(at, BYTE_ORDER_MARK))
            advance(scanner, strlen(BYTE_ORDER_MARK));
        else if (starts_with(at, NO_BREAK_SPACE))
            advance(scanner, strlen(NO_BREAK_SPACE));
        else if (*at == '#' || starts_with(at, "//"))
            advance(scanner, strcspn(at, "\n"));
        else if (!starts_with(at, "/*"))
            return true;
        else if (!skip_block_comment(scanner))
            return false;
    }
}

static bool scan_string(SyntaxScanner *scanner, const char *name)
{
    unsigned line = scanner->line;
    const char *at = scanner->at + 1;
    for (; *at != '"'; at++) {
        if (*at == '\0')
            return error_config(scanner->error, "a string is not closed; add the second \"");
        if (*at == '\\' && g_ascii_strncasecmp(at, "\\x00", 4) == 0)
            return error_config(scanner->error, "\"%s\" cannot hold \\x00; remove it", name);
        line += *at == '\n';
        at += *at == '\\' && (at[1] == '"' || at[1] == '\\');
    }
    if (line != scanner->line && scanner->long_string_line == 0)
        scanner->long_string_line = scanner->line;
    g_string_append_len(scanner->out, scanner->at, ++at - scanner->at);
    scanner->at = at;
    scanner->line = line;
    return !g_ascii_isalnum(*at) ||
           error_config(
               scanner->error,
               "text follows the closing quote of \"%s\"; write a quote in a string as \\\"", name);
}

static bool scan_strings(SyntaxScanner *scanner, const char *name, bool in_list)
{
    while (scan_string(scanner, name) && skip_blanks(scanner)) {
        if (*scanner->at != '"')
            return true;
        if (in_list)
            return error_config(scanner->error,
                                "two strings in \"%s\" have no comma between them, and would be "
                                "read as one; add the comma",
                                name);
    }
    return false;
}

static bool scan_integer(SyntaxScanner *scanner, const char *name, char *word)
{
    word[strcspn(word, "L")] = '\0';
    const char *digits = word + (*word == '-' || *word == '+');
    gint64 number = 0;
    if (digits[0] == '0' && digits[1] != '\0')
        return error_config(scanner->error,
                            "a number in \"%s\" starts with 0, which could mean octal; remove the "
                            "0, or use double quotes for text",
                            name);
    if (!g_ascii_string_to_signed(word, 10, G_MININT64, G_MAXINT64, &number, NULL))
        return error_config(scanner->error,
                            "a number in \"%s\" does not fit 64 bits; write a smaller one, or use "
                            "double quotes for text",
                            name);
    /* Without the L, libconfig wraps it to 32 bits. */
    g_string_append_printf(scanner->out, "%" G_GINT64_FORMAT "L", number);
    return true;
}

static bool scan_word(SyntaxScanner *scanner, const char *name)
{
    size_t len = strcspn(scanner->at, " \t\n;,)]}#/\xC2");
    g_autofree char *word = g_strndup(scanner->at, len);
    scanner->at += len;
    const char *digits = word + (*word == '-' || *word == '+');
    const char *rest = digits + strspn(digits, G_CSET_DIGITS);
    bool is_number = rest > digits;
    if (is_number && (*rest == '\0' || g_str_equal(rest, "L") || g_str_equal(rest, "LL")))
        return scan_integer(scanner, name, word);
    if (g_ascii_strcasecmp(word, "true") == 0 || g_ascii_strcasecmp(word, "false") == 0 ||
        (is_number && *rest == '.' && rest[1 + strspn(rest + 1, G_CSET_DIGITS)] == '\0')) {
        g_string_append(scanner->out, word);
        return true;
    }
    if (len == 0)
        return error_config(scanner->error, "a value is missing in \"%s\"; add it", name);
    if (*word == '\'' || starts_with(word, "\xE2\x80"))
        return error_config(scanner->error,
                            "\"%s\" has single or curly quotes; use plain double quotes", name);
    return error_config(scanner->error,
                        "the value of \"%s\" is not a plain number, true or false; put text and "
                        "durations in double quotes",
                        name);
}

static bool fail_unclosed(SyntaxScanner *scanner, const char *name, unsigned line, char closer)
{
    if (*scanner->at != '\0')
        return error_config(scanner->error,
                            "\"%s\", from line %u, needs a \"%c\" before this \"%c\"", name, line,
                            closer, *scanner->at);
    scanner->line = line;
    return error_config(scanner->error, "\"%s\" is not closed; add \"%c\"", name, closer);
}

static bool at_closer(const SyntaxScanner *scanner)
{
    return strchr(")]}", *scanner->at) != NULL;
}

/* Both kinds become libconfig's ( ), which may mix types and hold groups. */
static bool scan_list(SyntaxScanner *scanner, const char *name)
{
    unsigned line = scanner->line;
    char closer = *scanner->at++ == '[' ? ']' : ')';
    g_string_append_c(scanner->out, '(');
    for (bool first = true; skip_blanks(scanner); first = false) {
        if (*scanner->at == closer) {
            scanner->at++;
            g_string_append_c(scanner->out, ')');
            return true;
        }
        if (at_closer(scanner))
            return fail_unclosed(scanner, name, line, closer);
        if (!first)
            g_string_append_c(scanner->out, ',');
        if (!scan_value(scanner, name, true) || !skip_blanks(scanner))
            return false;
        if (*scanner->at == ',')
            scanner->at++;
        else if (!at_closer(scanner))
            return error_config(scanner->error,
                                "expected \",\" or \"%c\" after an item of \"%s\"; a list's items "
                                "are divided by commas",
                                closer, name);
    }
    return false;
}

static bool fail_name(SyntaxScanner *scanner)
{
    if (starts_with(scanner->at, "@include"))
        return error_config(scanner->error,
                            "@include is not supported; put the settings in this file");
    if (*scanner->at == '"')
        return error_config(scanner->error, "a stray quote stands where a setting's name should; "
                                            "remove it, since names take no quotes");
    if (at_closer(scanner))
        return error_config(scanner->error, "this \"%c\" closes nothing; remove it", *scanner->at);
    return error_config(scanner->error,
                        "expected a setting, written as name = value; or a comment, after #");
}

static bool scan_setting(SyntaxScanner *scanner, GHashTable *seen)
{
    size_t len = strspn(scanner->at, NAME_CHARACTERS ".");
    if (len == 0 || len > MAX_NAME_BYTES)
        return fail_name(scanner);
    g_autofree char *name = g_strndup(scanner->at, len);
    unsigned line = scanner->line;
    scanner->at += len;
    if (!skip_blanks(scanner))
        return false;
    if (*scanner->at != '=' && *scanner->at != ':') {
        scanner->line = line;
        return error_config(scanner->error, "a name has no \"=\" after it; write name = value;");
    }
    const char *dot = strchr(name, '.');
    if (dot)
        return error_config(scanner->error, "a name cannot hold a dot; write %.*s = { %s = ...; };",
                            (int)(dot - name), name, dot + 1);
    if (!g_hash_table_add(seen, g_ascii_strdown(name, -1)))
        return error_config(scanner->error, "\"%s\" is set twice; keep one", name);
    if (g_hash_table_size(seen) > MAX_GROUP_SETTINGS)
        return error_config(scanner->error, "a group has more settings than the limit of %d",
                            MAX_GROUP_SETTINGS);
    scanner->at++;
    write_lines(scanner);
    g_string_append_printf(scanner->out, NAME_MARK "%s=", name);
    return skip_blanks(scanner) && scan_value(scanner, name, false);
}

/* `name` is NULL for the whole file. */
static bool scan_group(SyntaxScanner *scanner, const char *name)
{
    unsigned line = scanner->line;
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    while (skip_blanks(scanner)) {
        if (*scanner->at == (name ? '}' : '\0'))
            return true;
        if (name && at_closer(scanner))
            return fail_unclosed(scanner, name, line, '}');
        if (*scanner->at == ';' || *scanner->at == ',') {
            scanner->at++;
            continue;
        }
        if (!scan_setting(scanner, seen))
            return false;
        g_string_append_c(scanner->out, ';');
    }
    return false;
}

static bool scan_value(SyntaxScanner *scanner, const char *name, bool in_list)
{
    write_lines(scanner);
    char first = *scanner->at;
    if (first == '"')
        return scan_strings(scanner, name, in_list);
    if (first != '{' && first != '[' && first != '(')
        return scan_word(scanner, name);
    if (++scanner->depth > MAX_DEPTH)
        return error_config(scanner->error, "brackets nest deeper than the limit of %d", MAX_DEPTH);
    if (first == '{') {
        g_string_append_c(scanner->out, *scanner->at++);
        if (!scan_group(scanner, name))
            return false;
        g_string_append_c(scanner->out, *scanner->at++);
    } else if (!scan_list(scanner, name)) {
        return false;
    }
    scanner->depth--;
    return true;
}

char *syntax_clean(Bytes text, unsigned *line, GError **error)
{
    /* A lone CR must end a line too, or a # comment would hide the rest of the file. */
    g_autoptr(GString) lines = g_string_sized_new(text.len);
    *line = 1;
    for (size_t i = 0; i < text.len; i++) {
        char c = (char)text.data[i];
        if (c == '\0') {
            error_config(error, "the file has a NUL byte; save it as UTF-8 text");
            return NULL;
        }
        if (c != '\r' || i + 1 == text.len || text.data[i + 1] != '\n')
            g_string_append_c(lines, c == '\r' ? '\n' : c);
        *line += c == '\n';
    }
    SyntaxScanner scanner = {
        .at = lines->str, .line = 1, .out = g_string_new(NULL), .error = error};
    bool clean = scan_group(&scanner, NULL);
    *line = scanner.line;
    /* After a missing or stray quote, strings and settings have changed places. */
    if (!clean && scanner.long_string_line > 0 && scanner.long_string_line < scanner.line) {
        *line = scanner.long_string_line;
        g_prefix_error(error,
                       "a string starts here and runs over the line's end, so a quote may "
                       "be missing or stray. At line %u, ",
                       scanner.line);
    }
    return g_string_free(scanner.out, !clean);
}
