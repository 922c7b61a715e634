/* Moving through a SELECT's tokens, and the memory of its tree. */
#include "parser.h"

#include "cachetail/base/error.h"

#define MOST_QUOTED_CHARACTERS 30

/* Those that can follow an expression or a table, or start a clause, and so are no bare names. */
static const char RESERVED[] =
    "ALL AND AS ASC BETWEEN BY CASE COLLATE CROSS DESC DISTINCT DIV ELSE EXCEPT EXISTS FETCH FOR "
    "FORCE FROM GROUP HAVING IGNORE IN INNER INTERSECT INTO IS JOIN LEFT LIKE LIMIT LOCK MOD "
    "NATURAL NOT NULL ON OR ORDER OUTER PARTITION PROCEDURE REGEXP RIGHT RLIKE SELECT SEPARATOR "
    "STRAIGHT_JOIN TABLE THEN UNION USE USING VALUES WHEN WHERE WITH XOR";

void *parser_keep(SelectParser *parser, void *block)
{
    g_ptr_array_add(parser->tree->blocks, block);
    return block;
}

GPtrArray *parser_new_array(SelectParser *parser)
{
    GPtrArray *array = g_ptr_array_new();
    g_ptr_array_add(parser->tree->arrays, array);
    return array;
}

size_t parser_place(const SelectParser *parser)
{
    return parser->token - parser->tree->tokens;
}

void parser_next(SelectParser *parser)
{
    parser->token += parser->token < parser->end;
}

char *select_describe_place(const SelectTree *tree, size_t token)
{
    if (tree->tokens[token].kind == TOKEN_END)
        return g_strdup("at its end");
    const char *start = tree->text + tree->tokens[token].offset;
    unsigned line = 1;
    for (const char *at = tree->text; at < start; at++)
        line += *at == '\n';
    g_autofree char *rest = g_utf8_make_valid(start, (gssize)strcspn(start, "\r\n"));
    g_autofree char *shown =
        g_utf8_substring(rest, 0, MIN(g_utf8_strlen(rest, -1), MOST_QUOTED_CHARACTERS));
    return g_strdup_printf("on its line %u, at \"%s\"", line, shown);
}

void parser_fail(SelectParser *parser, const char *format, ...)
{
    if (parser->error == NULL) {
        va_list arguments;
        va_start(arguments, format);
        g_autofree char *cause = g_strdup_vprintf(format, arguments);
        va_end(arguments);
        g_autofree char *place = select_describe_place(parser->tree, parser_place(parser));
        error_config(&parser->error, "%s: %s", place, cause);
    }
    parser->token = parser->end;
}

bool parser_is(const SelectParser *parser, const char *choices)
{
    return token_is_any(parser->token, choices);
}

bool parser_is_pair(const SelectParser *parser, const char *first, const char *second)
{
    return parser_is(parser, first) && token_is_any(parser->token + 1, second);
}

bool parser_accept(SelectParser *parser, const char *choices)
{
    bool fits = parser_is(parser, choices);
    parser->token += fits;
    return fits;
}

bool parser_accept_pair(SelectParser *parser, const char *first, const char *second)
{
    bool fits = parser_is_pair(parser, first, second);
    parser->token += fits ? 2 : 0;
    return fits;
}

void parser_expect(SelectParser *parser, const char *word)
{
    if (!parser_accept(parser, word))
        parser_fail(parser, "expected %s", word);
}

bool parser_enter(SelectParser *parser)
{
    if (++parser->depth > MAX_SELECT_NESTING)
        parser_fail(parser, "it is nested deeper than the limit of %d", MAX_SELECT_NESTING);
    return parser->error == NULL;
}

void parser_leave(SelectParser *parser)
{
    parser->depth--;
}

void parser_skip_to_close(SelectParser *parser)
{
    for (int depth = 0; parser->token < parser->end; parser_next(parser)) {
        depth += parser_is(parser, "(") - parser_is(parser, ")");
        if (depth < 0)
            return;
        if (parser_is(parser, "SELECT TABLE") || parser->token->kind == TOKEN_PLACEHOLDER)
            parser_fail(parser, "only a constant can stand here");
    }
}

bool parser_is_at_name(const SelectParser *parser)
{
    return parser->token->kind == TOKEN_NAME ||
           (parser->token->kind == TOKEN_WORD && !parser_is(parser, RESERVED));
}

const char *parser_take_name(SelectParser *parser)
{
    if (!parser_is_at_name(parser)) {
        parser_fail(parser, token_quote(parser->token) == '"'
                                ? "expected a name, which takes backticks and not double quotes"
                                : "expected a name");
        return "";
    }
    GString *name = g_string_new(NULL);
    token_append_unquoted(name, parser->token++);
    return parser_keep(parser, g_string_free(name, FALSE));
}

bool parser_is_at_select(const SelectParser *parser)
{
    const Token *token = parser->token;
    int brackets = 0;
    for (; token_is_any(token, "(") && brackets <= MAX_SELECT_NESTING; token++)
        brackets++;
    if (!token_is_any(token, "SELECT WITH TABLE VALUES"))
        return false;
    /* What follows each of those brackets must go on with the SELECT. */
    for (int depth = brackets; brackets > 0 && token < parser->end; token++) {
        depth += token_is_any(token, "(") - token_is_any(token, ")");
        if (depth >= brackets)
            continue;
        brackets = depth;
        if (token + 1 < parser->end &&
            !token_is_any(token + 1, ") UNION EXCEPT INTERSECT ORDER LIMIT"))
            return false;
    }
    return true;
}

static SelectTree *tree_new(const char *text, const Token *tokens)
{
    SelectTree *tree = g_new(SelectTree, 1);
    *tree =
        (SelectTree){text, tokens, .expressions = g_ptr_array_new(),
                     .blocks = g_ptr_array_new_with_free_func(g_free),
                     .arrays = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref)};
    return tree;
}

static SelectTree *parse_tree(SelectTree *tree, GError **error)
{
    SelectParser parser = {tree, tree->tokens, tree->tokens, 0, NULL};
    while (parser.end->kind != TOKEN_END)
        parser.end++;
    tree->root = parse_select(&parser);
    if (parser.token < parser.end)
        parser_fail(&parser, "the SELECT cannot go on so");
    if (parser.error == NULL)
        return tree;
    g_propagate_error(error, parser.error);
    select_tree_free(tree);
    return NULL;
}

SelectTree *select_parse(const char *text, const Token *tokens, GError **error)
{
    return parse_tree(tree_new(text, tokens), error);
}

SelectTree *select_parse_text(const char *text, GError **error)
{
    g_autofree char *copy = g_strdup(text);
    g_autoptr(GArray) tokens = g_array_new(false, false, sizeof(Token));
    Lexer lexer = lexer_start(bytes_of_text(copy), (SqlDialect){"utf8mb4", .from_user = true});
    for (; !lexer_done(&lexer); lexer_next(&lexer))
        g_array_append_val(tokens, lexer.token);
    if (lexer.token.kind == TOKEN_BROKEN) {
        error_config(error, "a quote or a comment cannot be read");
        return NULL;
    }
    g_array_append_val(tokens, lexer.token);
    Token *all = g_array_steal(tokens, NULL);
    SelectTree *tree = tree_new(copy, all);
    g_ptr_array_add(tree->blocks, g_steal_pointer(&copy));
    g_ptr_array_add(tree->blocks, all);
    return parse_tree(tree, error);
}

void select_tree_free(SelectTree *tree)
{
    if (tree == NULL)
        return;
    g_ptr_array_unref(tree->expressions);
    g_ptr_array_unref(tree->arrays);
    g_ptr_array_unref(tree->blocks);
    g_free(tree);
}
