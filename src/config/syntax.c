#include "syntax.h"

#include "cachetail/base/error.h"

#define MAX_DEPTH 16
#define MAX_GROUP_SETTINGS 1000 /* finding them takes time that grows with their square */
#define MAX_NAME_BYTES 128
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define NO_BREAK_SPACE "\xC2\xA0"
#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-"

typedef struct {
    const char *at;
    unsigned line;
    unsigned depth;
    unsigned long_string_line; /* of the first string that runs over a line's end, or 0 */
    GError **error;
} SyntaxScanner;

SettingNode *node_new(SettingNode *parent, SettingKind kind, const char *name, const char *text)
{
    SettingNode *node = g_new(SettingNode, 1);
    *node = (SettingNode){kind,           g_strdup(name),
                          g_strdup(text), g_ptr_array_new_with_free_func((GDestroyNotify)node_free),
                          parent,         .line = 1,
                          .context = ""};
    if (parent)
        g_ptr_array_add(parent->items, node);
    return node;
}

void node_free(SettingNode *node)
{
    g_ptr_array_unref(node->items);
    g_free(node->name);
    g_free(node->text);
    g_free(node);
}

SettingNode *node_member(const SettingNode *group, const char *name)
{
    for (unsigned i = 0; group && group->kind == SETTING_GROUP && i < group->items->len; i++) {
        SettingNode *node = group->items->pdata[i];
        if (g_ascii_strcasecmp(node->name, name) == 0)
            return node;
    }
    return NULL;
}

static bool scan_value(SyntaxScanner *scanner, SettingNode *parent, const char *name,
                       unsigned line);

static void advance(SyntaxScanner *scanner, size_t len)
{
    for (; len > 0; len--)
        scanner->line += *scanner->at++ == '\n';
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

/* Moves *at to the last byte of a character. A backslash that starts no escape is itself. */
static char unescape(const char **at)
{
    static const char letters[] = "nrtf\\\"", meanings[] = "\n\r\t\f\\\"";
    const char *c = *at, *letter = *c == '\\' && c[1] ? strchr(letters, c[1]) : NULL;
    if (g_ascii_strncasecmp(c, "\\x", 2) == 0 && g_ascii_isxdigit(c[2]) && g_ascii_isxdigit(c[3])) {
        *at += 3;
        return (char)(g_ascii_xdigit_value(c[2]) << 4 | g_ascii_xdigit_value(c[3]));
    }
    *at += letter != NULL;
    return *(letter ? &meanings[letter - letters] : c);
}

static bool scan_string(SyntaxScanner *scanner, const char *name, GString *text)
{
    unsigned line = scanner->line;
    const char *at = scanner->at + 1;
    for (; *at != '"'; at++) {
        if (*at == '\0')
            return error_config(scanner->error, "a string is not closed; add the second \"");
        g_string_append_c(text, unescape(&at));
        if (text->str[text->len - 1] == '\0')
            return error_config(scanner->error, "\"%s\" cannot hold \\x00; remove it", name);
    }
    advance(scanner, (size_t)(++at - scanner->at));
    if (line != scanner->line && scanner->long_string_line == 0)
        scanner->long_string_line = line;
    return !g_ascii_isalnum(*at) ||
           error_config(
               scanner->error,
               "text follows the closing quote of \"%s\"; write a quote in a string as \\\"", name);
}

static bool scan_strings(SyntaxScanner *scanner, const char *name, bool in_list, GString *text)
{
    while (scan_string(scanner, name, text) && skip_blanks(scanner)) {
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

static bool scan_integer(SyntaxScanner *scanner, const char *name, char *word, GString *text)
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
    g_string_printf(text, "%" G_GINT64_FORMAT, number);
    return true;
}

static bool scan_word(SyntaxScanner *scanner, const char *name, SettingKind *kind, GString *text)
{
    size_t len = strcspn(scanner->at, " \t\n;,)]}#/\xC2");
    g_autofree char *word = g_strndup(scanner->at, len);
    scanner->at += len;
    const char *digits = word + (*word == '-' || *word == '+');
    const char *rest = digits + strspn(digits, G_CSET_DIGITS);
    bool is_number = rest > digits;
    *kind = !is_number ? SETTING_BOOL : *rest == '.' ? SETTING_FRACTION : SETTING_INTEGER;
    if (is_number && (*rest == '\0' || g_str_equal(rest, "L") || g_str_equal(rest, "LL")))
        return scan_integer(scanner, name, word, text);
    if (g_ascii_strcasecmp(word, "true") == 0 || g_ascii_strcasecmp(word, "false") == 0 ||
        (is_number && *rest == '.' && rest[1 + strspn(rest + 1, G_CSET_DIGITS)] == '\0')) {
        g_string_ascii_down(g_string_assign(text, word));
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

/* From after its opening bracket to after `closer`. */
static bool scan_list(SyntaxScanner *scanner, SettingNode *list, const char *name, char closer)
{
    unsigned line = scanner->line;
    while (skip_blanks(scanner)) {
        if (*scanner->at == closer) {
            scanner->at++;
            return true;
        }
        if (at_closer(scanner))
            return fail_unclosed(scanner, name, line, closer);
        if (!scan_value(scanner, list, name, scanner->line) || !skip_blanks(scanner))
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

static bool scan_setting(SyntaxScanner *scanner, SettingNode *group)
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
    if (node_member(group, name))
        return error_config(scanner->error, "\"%s\" is set twice; keep one", name);
    if (group->items->len == MAX_GROUP_SETTINGS)
        return error_config(scanner->error, "a group has more settings than the limit of %d",
                            MAX_GROUP_SETTINGS);
    scanner->at++;
    return skip_blanks(scanner) && scan_value(scanner, group, name, line);
}

/* From after its "{" to after its "}". `name` is NULL for the whole file, which has neither. */
static bool scan_group(SyntaxScanner *scanner, SettingNode *group, const char *name)
{
    unsigned line = scanner->line;
    while (skip_blanks(scanner)) {
        if (*scanner->at == (name ? '}' : '\0')) {
            scanner->at++;
            return true;
        }
        if (name && at_closer(scanner))
            return fail_unclosed(scanner, name, line, '}');
        if (*scanner->at == ';' || *scanner->at == ',')
            scanner->at++;
        else if (!scan_setting(scanner, group))
            return false;
    }
    return false;
}

/* Adds a node to `parent`. For an item of a list, `name` is the list's. */
static bool scan_value(SyntaxScanner *scanner, SettingNode *parent, const char *name, unsigned line)
{
    bool in_list = parent->kind == SETTING_LIST;
    char first = *scanner->at;
    SettingKind kind = first == '{'                   ? SETTING_GROUP
                       : first == '[' || first == '(' ? SETTING_LIST
                                                      : SETTING_TEXT;
    g_autoptr(GString) text = g_string_new(NULL);
    if (kind == SETTING_TEXT && !(first == '"' ? scan_strings(scanner, name, in_list, text)
                                               : scan_word(scanner, name, &kind, text)))
        return false;
    SettingNode *node = node_new(parent, kind, in_list ? NULL : name, text->str);
    node->line = line;
    if (kind != SETTING_GROUP && kind != SETTING_LIST)
        return true;
    if (++scanner->depth > MAX_DEPTH)
        return error_config(scanner->error, "brackets nest deeper than the limit of %d", MAX_DEPTH);
    scanner->at++;
    bool scanned = kind == SETTING_GROUP ? scan_group(scanner, node, name)
                                         : scan_list(scanner, node, name, first == '[' ? ']' : ')');
    scanner->depth--;
    return scanned;
}

SettingNode *syntax_parse(Bytes text, unsigned *line, GError **error)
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
    SyntaxScanner scanner = {.at = lines->str, .line = 1, .error = error};
    g_autoptr(SettingNode) root = node_new(NULL, SETTING_GROUP, NULL, "");
    if (scan_group(&scanner, root, NULL))
        return g_steal_pointer(&root);
    *line = scanner.line;
    /* After a missing or stray quote, strings and settings have changed places. */
    if (scanner.long_string_line > 0 && scanner.long_string_line < scanner.line) {
        *line = scanner.long_string_line;
        g_prefix_error(error,
                       "a string starts here and runs over the line's end, so a quote may "
                       "be missing or stray. At line %u, ",
                       scanner.line);
    }
    return NULL;
}
