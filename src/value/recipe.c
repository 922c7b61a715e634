#include "recipe.h"

#include "plan.h"

#define NAME "(?:[\\w$\\x80-\\xff]+|`(?:[^`]|``)+`)"
#define COLUMN NAME "(?:\\s*\\.\\s*" NAME "){0,2}"
#define OPERAND "(?<operand>(?:LOWER|UPPER)\\(\\s*" COLUMN "\\s*\\)|" COLUMN ")"
#define SIGN "\\s*(?<sign>=|<=>)\\s*"

/* A comparison may be put in brackets only if nothing on either side binds more tightly. */
#define IS_NOT "\\bIS\\s+NOT\\b(*SKIP)(*FAIL)"
#define OPENING "(?:" IS_NOT "|[(,]|&&|\\b(?:SELECT|WHERE|ON|HAVING|WHEN|AND|OR|XOR|NOT)\\b)\\s*"
#define CLOSING                                                                                   \
    "\\s*(?:[),]|&&|$|\\b(?:AND|OR|XOR|THEN|AS|FROM|WHERE|GROUP|HAVING|WINDOW|ORDER|LIMIT|UNION|" \
    "EXCEPT|INTERSECT|FOR|LOCK|JOIN|STRAIGHT_JOIN|INNER|CROSS|NATURAL|(?:LEFT|RIGHT)(?!\\s*\\())" \
    "\\b)"

/* A placeholder, with the text before it. */
typedef struct {
    char *before;
    char *operand; /* what it is compared with, which is then in neither text; or NULL */
    char *sign;
} Step;

struct Recipe {
    const Mapping *mapping;
    const Column *const *columns;
    Step *steps; /* the last has only the text that ends the statement */
};

/* Cuts what the pattern matches out of `text`, if the other side of the placeholder fits too. */
static bool take_comparison(Step *step, char *text, const char *pattern, const char *other,
                            const char *other_pattern)
{
    const GRegexCompileFlags flags = G_REGEX_CASELESS | G_REGEX_RAW;
    g_autoptr(GRegex) regex = g_regex_new(pattern, flags, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(regex, text, 0, &match) ||
        !g_regex_match_simple(other_pattern, other, flags, 0))
        return false;
    step->operand = g_match_info_fetch_named(match, "operand");
    step->sign = g_match_info_fetch_named(match, "sign");
    int start = 0, end = 0;
    g_match_info_fetch_pos(match, 0, &start, &end);
    memmove(text + start, text + end, strlen(text + end) + 1);
    return true;
}

Recipe *recipe_new(const Mapping *mapping, const Column *const *columns)
{
    const Lookup *load = mapping->content->load;
    Step *steps = g_new0(Step, load->count + 1);
    for (size_t i = 0; i <= load->count; i++)
        steps[i].before = g_strdup(load->sql[i]);
    for (size_t i = 0; i < load->count; i++) {
        char *before = steps[i].before, *after = steps[i + 1].before;
        if (columns[load->inputs[i]]->charset != NULL &&
            !take_comparison(&steps[i], before, OPENING "\\K" OPERAND SIGN "$", after, "^" CLOSING))
            take_comparison(&steps[i], after, "^" SIGN OPERAND "(?=" CLOSING ")", before,
                            OPENING "$");
    }
    return g_memdup2(&(Recipe){mapping, columns, steps}, sizeof(Recipe));
}

void recipe_free(Recipe *recipe)
{
    for (size_t i = 0; i <= recipe->mapping->content->load->count; i++) {
        g_free(recipe->steps[i].before);
        g_free(recipe->steps[i].operand);
        g_free(recipe->steps[i].sign);
    }
    g_free(recipe->steps);
    g_free(recipe);
}

static void append_bytes_of(GString *out, const char *function, const char *operand)
{
    g_string_append(g_string_append(out, "CAST("), function);
    g_string_append(g_string_append(out, "(CONVERT("), operand);
    g_string_append(out, " USING utf8mb4)) AS BINARY)");
}

static void append_spelling_test(GString *out, const char *operand, Bytes text, bool folds)
{
    sql_append_literal(g_string_append(out, " AND CAST("), text);
    append_bytes_of(g_string_append(out, " AS BINARY) IN ("), folds ? "LOWER" : "", operand);
    if (folds)
        append_bytes_of(g_string_append_c(out, ','), "UPPER", operand);
    g_string_append_c(out, ')');
}

void recipe_append(const Recipe *recipe, size_t key, const Value *values, GString *out)
{
    const Lookup *load = recipe->mapping->content->load;
    for (size_t i = 0; i < load->count; i++) {
        const Step *step = &recipe->steps[i];
        size_t input = load->inputs[i];
        bool folds = content_key_folds(recipe->mapping->keys[key], input);
        g_string_append_c(g_string_append(out, step->before), ' ');
        if (step->operand != NULL)
            g_string_append(g_string_append(g_string_append_c(out, '('), step->operand),
                            step->sign);
        literal_append(out, recipe->columns[input], values[input], !folds);
        if (step->operand != NULL && values[input].state == VALUE_KNOWN)
            append_spelling_test(out, step->operand, values[input].text, folds);
        g_string_append(out, step->operand != NULL ? ") " : " ");
    }
    g_string_append(out, recipe->steps[load->count].before);
}
