/* Templates that parse, and would silently match nothing or far too much. */
#include "cachetail/base/error.h"
#include "segment.h"

/* The first group of the first match, or NULL. */
static char *find(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regex, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

/* "{{users}}:{id}" is a hash tag, and so is a tag that starts a key with no placeholder. */
static char *find_doubled_braces(const Template *template, bool is_constant)
{
    if (!strstr(template->text, "{{"))
        return NULL;
    char *name =
        find("\\{\\{ *((?i:id|\\w+_id)|\\w+ *\\|[^{}]+|@\\w+) *\\}\\}(?!\\})", template->text);
    if (!name && is_constant)
        name = find(".\\{\\{ *(\\w+) *\\}\\}", template->text);
    return name;
}

bool template_check_slips(const Template *template, GError **error)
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
        foreign = find("(%[sdv]\\b|<\\w+>|(?<=:)\\$[a-zA-Z_]\\w*)", text);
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

bool template_check_key(const Template *template, GError **error)
{
    bool is_named = false;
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
        is_named |= segment->kind == SEGMENT_DATABASE || segment->kind == SEGMENT_TABLE;
    }
    if (is_named || (is_divided && !template_has_wildcard(template)))
        return true;
    return error_config(error,
                        "the template has no fixed word, so it would match every key, sessions "
                        "and queues too; write the application's whole key, such as \"user:%s\"",
                        template->text);
}
