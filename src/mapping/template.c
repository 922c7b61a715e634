#include "cachetail/base/error.h"
#include "cachetail/base/suggest.h"
#include "cachetail/sql/names.h"
#include "segment.h"

#define MAX_TEMPLATE_BYTES 4096
#define MAX_SEGMENTS 128

static Segment *add_segment(Template *template, SegmentKind kind)
{
    template->segments = g_renew(Segment, template->segments, template->count + 1);
    template->segments[template->count] = (Segment){.kind = kind};
    return &template->segments[template->count++];
}

static void add_literal(Template *template, const char *text, size_t len)
{
    if (template->count == 0 || template->segments[template->count - 1].kind != SEGMENT_LITERAL)
        add_segment(template, SEGMENT_LITERAL)->literal = g_string_new(NULL);
    bytes_append(template->segments[template->count - 1].literal, bytes_of(text, len));
}

static bool has_segment(const Template *template, SegmentKind kind)
{
    for (size_t i = 0; i < template->count; i++)
        if (template->segments[i].kind == kind)
            return true;
    return false;
}

static bool parse_table_name(Segment *segment, const char **at, size_t stars, GError **error)
{
    static const char *const names[] = {"@database", "@table", "@1"};
    size_t len = strcspn(*at, "|}");
    g_autofree char *name = g_strstrip(g_strndup(*at, len));
    *at += len;
    guint64 number = 0;
    if (g_ascii_strcasecmp(name, names[0]) == 0) {
        segment->kind = SEGMENT_DATABASE;
    } else if (g_ascii_strcasecmp(name, names[1]) == 0) {
        segment->kind = SEGMENT_TABLE;
    } else if (!g_ascii_string_to_unsigned(name + 1, 10, 0, G_MAXINT, &number, NULL)) {
        g_autofree char *remedy = suggest_remedy(name, names, G_N_ELEMENTS(names));
        return error_config(error, "there is no {%s}; %s", name, remedy);
    } else if (number < 1 || number > stars) {
        return error_config(error,
                            "{%s} stands for what a * in \"table\" matched, counting from 1, but "
                            "\"table\" has %zu of them",
                            name, stars);
    } else {
        segment->kind = SEGMENT_CAPTURE;
        segment->index = number - 1;
    }
    return true;
}

static bool spell_default(Segment *segment, GError **error)
{
    for (size_t i = 0; i < segment->filter_count; i++) {
        const Filter *filter = &segment->filters[i];
        if (filter->kind != FILTER_DEFAULT)
            continue;
        Bytes text = bytes_of_text(filter->to);
        if (segment->if_null)
            return error_config(error, "a placeholder has two defaults; keep one");
        if (!filters_apply(filter, segment->filter_count - i, &text))
            return error_config(error,
                                "the default \"%s\" does not suit the filters after it; put "
                                "\"default\" last",
                                filter->to);
        segment->if_null = g_string_new_len((const char *)text.data, (gssize)text.len);
    }
    return true;
}

static bool parse_filters(Segment *segment, const char **at, GError **error)
{
    while (**at == '|') {
        if (segment->filter_count == MAX_FILTERS)
            return error_config(error, "a placeholder has more filters than the limit of %d",
                                MAX_FILTERS);
        ++*at;
        if (!filter_parse(&segment->filters[segment->filter_count++], at, error))
            return false;
    }
    return spell_default(segment, error);
}

static bool parse_next(Template *template, const char **at, size_t stars, GError **error);

/* From the "(" to after the last filter. */
static bool parse_composed(Template *template, const char **at, size_t stars, GError **error)
{
    Segment *segment = add_segment(template, SEGMENT_COMPOSED);
    Template *composed = segment->composed = g_new0(Template, 1);
    const char *start = ++*at;
    while (**at && !g_str_has_prefix(*at, ")|") && !g_str_has_prefix(*at, ")}")) {
        if (**at == '{' && (*at)[1 + strspn(*at + 1, " ")] == '(')
            return error_config(error, "composed text cannot hold composed text");
        if (!parse_next(composed, at, stars, error))
            return false;
    }
    composed->text = g_strndup(start, (size_t)(*at - start));
    if (*(*at)++ != ')' || composed->count == 0)
        return error_config(error, "composed text is empty or not closed; write {(TEXT)|sha1}");
    if (has_segment(composed, SEGMENT_WILDCARD))
        return error_config(error, "the digest of a text with {*} cannot be known; write {*} in "
                                   "place of the whole digest");
    return parse_filters(segment, at, error) &&
           (segment_has_digest(segment) ||
            error_config(error,
                         "composed text needs md5, sha1 or sha256; write {(%s)|sha1}, or "
                         "the text with no brackets round it",
                         composed->text));
}

/* From after the "{" to after the "}". */
static bool parse_placeholder(Template *template, const char **at, size_t stars, GError **error)
{
    *at += strspn(*at, " ");
    if (**at == '\'') {
        const char *end = strstr(*at + 1, "'}");
        if (!end || end == *at + 1)
            return error_config(error, "quoted text is empty or not closed; write {'TEXT'}");
        add_literal(template, *at + 1, (size_t)(end - *at - 1));
        *at = end + 1;
    } else if (g_str_has_prefix(*at, "0x") && g_ascii_isxdigit((*at)[2]) &&
               g_ascii_isxdigit((*at)[3]) && (*at)[4] == '}') {
        char byte = (char)g_ascii_strtoull(*at + 2, NULL, 16);
        add_literal(template, &byte, 1);
        *at += 4;
    } else if (**at == '(') {
        if (!parse_composed(template, at, stars, error))
            return false;
    } else if (**at == '*') {
        add_segment(template, SEGMENT_WILDCARD);
        *at += 1 + strspn(*at + 1, " ");
        if (**at != '}')
            return error_config(error, "{*} takes no name and no filter; write just {*}");
    } else {
        Segment *segment = add_segment(template, SEGMENT_COLUMN);
        if (**at != '@')
            segment->column = name_read_column(at, error);
        else if (!parse_table_name(segment, at, stars, error))
            return false;
        if ((segment->kind == SEGMENT_COLUMN && !segment->column) ||
            !parse_filters(segment, at, error))
            return false;
    }
    return *(*at)++ == '}' ||
           error_config(error, "a \"{\" is not closed; add \"}\", or write \"{{\" for a brace");
}

static bool parse_next(Template *template, const char **at, size_t stars, GError **error)
{
    const char *here = (*at)++;
    if ((*here == '{' || *here == '}') && here[1] == *here) {
        ++*at;
    } else if (*here == '{') {
        return parse_placeholder(template, at, stars, error);
    } else if (*here == '}') {
        return error_config(error,
                            "a \"}\" closes nothing; remove it, or write \"}}\" for a brace");
    } else if (*here == '*') {
        return error_config(error, "a bare * is no wildcard; write {*} for a part that only the "
                                   "application knows, or {'*'} for a star");
    } else if (here[1] == '{' && here[2] != '{' &&
               (*here == '$' || (*here == '#' && template->count > 0 && here[-1] == ':'))) {
        int len = (int)strcspn(here + 1, "}");
        return error_config(error,
                            "the \"%c\" of %c%.*s} would be part of the key; did you mean %.*s}? "
                            "If the key has one, write {'%c'}",
                            *here, *here, len, here + 1, len, here + 1, *here);
    }
    add_literal(template, here, 1);
    return true;
}

static bool parse(Template *template, size_t stars, GError **error)
{
    const char *text = template->text;
    if (*text == '\0')
        return error_config(error, "the template is empty; write one such as \"user:{id}\"");
    if (strlen(text) > MAX_TEMPLATE_BYTES)
        return error_config(error, "the template is longer than the limit of %d bytes",
                            MAX_TEMPLATE_BYTES);
    if (!g_utf8_validate(text, -1, NULL))
        return error_config(error, "the template is not UTF-8");
    while (*text) {
        if (!parse_next(template, &text, stars, error))
            return false;
        if (template->count > MAX_SEGMENTS)
            return error_config(error, "the template has more parts than the limit of %d",
                                MAX_SEGMENTS);
    }
    return true;
}

/* ---- Templates that parse, and would silently match nothing or far too much ---- */

/* The first group of the first match, or NULL. */
static char *find_group(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regex, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

/* The name in a "{{id}}" that was probably meant for a placeholder. Doubled braces also spell a
 * hash tag, as in "{{users}}:{id}", so only what looks like a column counts. In a key with no
 * placeholder any word counts, unless it starts the key. */
static char *find_doubled_braces(const Template *template, bool is_constant)
{
    if (!strstr(template->text, "{{"))
        return NULL;
    char *name = find_group("\\{\\{ *((?i:id|\\w+_id)|\\w+ *\\|[^{}]+|@\\w+) *\\}\\}(?!\\})",
                            template->text);
    if (!name && is_constant)
        name = find_group(".\\{\\{ *(\\w+) *\\}\\}", template->text);
    return name;
}

/* Refuses the placeholders of other languages. */
static bool check_slips(const Template *template, GError **error)
{
    const char *text = template->text;
    bool is_constant = template->count == 1 && template->segments[0].kind == SEGMENT_LITERAL;
    if (g_ascii_isspace(text[0]) || g_ascii_isspace(text[strlen(text) - 1]))
        return error_config(error, "the template starts or ends with a space; remove it, or write "
                                   "{' '} if the key has one");
    g_autofree char *name = find_doubled_braces(template, is_constant);
    if (name)
        return error_config(error,
                            "{{%s}} is that very text in braces; did you mean {%s}, or {{{%s}}} "
                            "for a hash tag? For the text, write {{{'%s'}}}",
                            name, name, name, name);
    g_autofree char *foreign = NULL;
    if (is_constant && strpbrk(text, "%<$") && !strstr(text, "{'"))
        foreign = find_group("(%[sdv]\\b|<\\w+>|(?<=:)\\$[a-zA-Z_]\\w*)", text);
    return !foreign || error_config(error,
                                    "%s is no placeholder; name a column in braces, such as {id}. "
                                    "For the text, write {'%s'}",
                                    foreign, foreign);
}

static bool has_word(const GString *text)
{
    for (size_t i = 0; i < text->len; i++)
        if (g_ascii_isalnum(text->str[i]) || text->str[i] & 0x80)
            return true;
    return false;
}

/* Refuses a key that would match every key, or is one of ours. */
static bool check_key(const Template *template, GError **error)
{
    bool is_named = has_segment(template, SEGMENT_DATABASE) || has_segment(template, SEGMENT_TABLE);
    bool is_divided = false;
    for (size_t i = 0; i < template->count; i++) {
        const Segment *segment = &template->segments[i];
        if (segment->kind == SEGMENT_LITERAL) {
            is_named |= has_word(segment->literal);
            is_divided |= template->count == 1 || (i > 0 && i + 1 < template->count);
            if (i == 0 && g_str_has_prefix(segment->literal->str, OWN_KEY_PREFIX))
                return error_config(error, "keys that start with \"" OWN_KEY_PREFIX
                                           "\" are cachetail's own; use another prefix");
        }
    }
    if (is_named || (is_divided && !template_has_wildcard(template)))
        return true;
    return error_config(error,
                        "the template has no fixed word, so it would match every key, sessions "
                        "and queues too; write the application's whole key, such as \"user:%s\"",
                        template->text);
}

Template *template_parse(const char *text, TemplateRole role, size_t stars, GError **error)
{
    g_autoptr(Template) template = g_new0(Template, 1);
    template->text = g_strdup(text);
    if (!parse(template, stars, error) || !check_slips(template, error) ||
        (role == TEMPLATE_KEY && !check_key(template, error)))
        return NULL;
    return g_steal_pointer(&template);
}

void template_free(Template *template)
{
    if (!template)
        return;
    for (size_t i = 0; i < template->count; i++) {
        Segment *segment = &template->segments[i];
        if (segment->literal)
            g_string_free(segment->literal, TRUE);
        template_free(segment->composed);
        if (segment->if_null)
            g_string_free(segment->if_null, TRUE);
    }
    g_free(template->segments);
    g_free(template->text);
    g_free(template);
}

const char *template_text(const Template *template)
{
    return template->text;
}

bool template_has_wildcard(const Template *template)
{
    return has_segment(template, SEGMENT_WILDCARD);
}

bool template_has_filter(const Template *template)
{
    for (const Segment *at = template->segments; at < template->segments + template->count; at++)
        if (segment_has_column(at) && at->filter_count > 0)
            return true;
    return false;
}

bool template_names_table(const Template *template)
{
    for (const Segment *at = template->segments; at < template->segments + template->count; at++)
        if (at->composed && template_names_table(at->composed))
            return true;
    return has_segment(template, SEGMENT_DATABASE) || has_segment(template, SEGMENT_TABLE) ||
           has_segment(template, SEGMENT_CAPTURE);
}

bool template_uses(const Template *template, size_t input)
{
    for (size_t i = 0; i < template->count; i++)
        if (segment_uses(&template->segments[i], input))
            return true;
    return false;
}

bool segment_uses(const Segment *segment, size_t input)
{
    return segment->composed ? template_uses(segment->composed, input)
                             : segment->kind == SEGMENT_COLUMN && segment->index == input;
}

bool segment_has_column(const Segment *segment)
{
    return segment->composed ? has_segment(segment->composed, SEGMENT_COLUMN)
                             : segment->kind == SEGMENT_COLUMN;
}

bool segment_has_filter(const Segment *segment, FilterKind kind)
{
    for (size_t i = 0; i < segment->filter_count; i++)
        if (segment->filters[i].kind == kind)
            return true;
    return false;
}

bool segment_has_digest(const Segment *segment)
{
    for (size_t i = 0; i < segment->filter_count; i++)
        if (filter_digest_length(segment->filters[i].kind) > 0)
            return true;
    return false;
}
