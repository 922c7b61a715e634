/* Expressions, from the operators that bind most loosely to the operands. */
#include "cachetail/sql/names.h"
#include "parser.h"

#define COMPARISONS "= <=> <> != < <= > >="
#define UNITS                                                                                    \
    "MICROSECOND SECOND MINUTE HOUR DAY WEEK MONTH QUARTER YEAR SECOND_MICROSECOND "             \
    "MINUTE_MICROSECOND MINUTE_SECOND HOUR_MICROSECOND HOUR_SECOND HOUR_MINUTE DAY_MICROSECOND " \
    "DAY_SECOND DAY_MINUTE DAY_HOUR YEAR_MONTH SQL_TSI_SECOND SQL_TSI_MINUTE SQL_TSI_HOUR "      \
    "SQL_TSI_DAY SQL_TSI_WEEK SQL_TSI_MONTH SQL_TSI_QUARTER SQL_TSI_YEAR"

static const char INTRODUCERS[] =
    "_ARMSCII8 _ASCII _BIG5 _BINARY _CP1250 _CP1251 _CP1256 _CP1257 _CP850 _CP852 _CP866 _CP932 "
    "_DEC8 _EUCJPMS _EUCKR _GB18030 _GB2312 _GBK _GEOSTD8 _GREEK _HEBREW _HP8 _KEYBCS2 _KOI8R "
    "_KOI8U _LATIN1 _LATIN2 _LATIN5 _LATIN7 _MACCE _MACROMAN _SJIS _SWE7 _TIS620 _UCS2 _UJIS "
    "_UTF16 _UTF16LE _UTF32 _UTF8 _UTF8MB3 _UTF8MB4";

static Expression *parse_arithmetic(SelectParser *parser);

/* ---- Nodes ---- */

static Expression *begin(SelectParser *parser, ExpressionKind kind)
{
    Expression *node = PARSER_NEW(parser, Expression);
    *node = (Expression){kind, parser_place(parser), .operands = parser_new_array(parser)};
    return node;
}

static void add(Expression *node, Expression *operand)
{
    g_ptr_array_add(node->operands, operand);
}

/* One whose first operand, which began at token `first`, has been read. */
static Expression *begin_with(SelectParser *parser, ExpressionKind kind, size_t first,
                              Expression *operand)
{
    Expression *node = begin(parser, kind);
    node->first = first;
    add(node, operand);
    return node;
}

/* A chain such as a = b = c is as deep as brackets would make it. */
static Expression *finish(SelectParser *parser, Expression *node)
{
    node->end = parser_place(parser);
    for (unsigned i = 0; i < node->operands->len; i++)
        node->height = MAX(node->height, expression_at(node->operands, i)->height + 1);
    if (node->height > MAX_SELECT_NESTING)
        parser_fail(parser, "it is nested deeper than the limit of %d", MAX_SELECT_NESTING);
    g_ptr_array_add(parser->tree->expressions, node);
    return node;
}

/* ---- Literals and parameters ---- */

static bool touches_next(const Token *token)
{
    return token->kind != TOKEN_END && token->offset + token->text.len == token[1].offset;
}

static const char *copy_text(SelectParser *parser, const char *prefix)
{
    GString *text = g_string_new(prefix);
    token_append_unquoted(text, parser->token);
    return parser_keep(parser, g_string_free(text, FALSE));
}

static bool is_integer(const Token *token)
{
    return token->kind == TOKEN_WORD &&
           strspn((const char *)token->text.data, G_CSET_DIGITS) >= token->text.len;
}

/* A name may start with a digit too. */
static bool is_number(const Token *token)
{
    const char *text = (const char *)token->text.data;
    if (token->kind != TOKEN_WORD || (!g_ascii_isdigit(*text) && *text != '.'))
        return false;
    if (g_str_has_prefix(text, "0x") || g_str_has_prefix(text, "0b"))
        return 2 + strspn(text + 2, text[1] == 'x' ? G_CSET_DIGITS "abcdefABCDEF" : "01") >=
               MAX(token->text.len, 3);
    char *end = NULL;
    g_ascii_strtod(text, &end);
    return text[1] != 'X' && end >= text + token->text.len;
}

/* A backslash depends on sql_mode. A % may be where the application puts a value in. */
static void read_string(SelectParser *parser, Expression *node)
{
    node->name = copy_text(parser, "");
    bool is_plain = strpbrk(node->name, "\\%?{") == NULL;
    for (parser_next(parser); parser->token->kind == TOKEN_STRING; parser_next(parser))
        is_plain = false;
    node->kind = is_plain ? EXPRESSION_STRING : EXPRESSION_OTHER;
}

/* _utf8mb4 'a', X'61', DATE '2020-01-01' */
static bool skip_typed_literal(SelectParser *parser)
{
    const Token *token = parser->token;
    if (token->kind != TOKEN_WORD)
        return false;
    bool is_introducer = token_is_any(token, INTRODUCERS);
    const Token *value = token + is_introducer;
    if ((token_is_any(value, "X B N") && touches_next(value) && token_quote(value + 1) == '\'') ||
        token_is_any(token, "DATE TIME TIMESTAMP"))
        value++;
    if (value == token || !(value->kind == TOKEN_STRING || (is_introducer && is_number(value))))
        return false;
    parser->token = value + 1;
    return true;
}

/* ?, ?1, :name, %s, %(name)s */
static bool skip_parameter(SelectParser *parser)
{
    bool has_word = touches_next(parser->token) && parser->token[1].kind == TOKEN_WORD;
    if (parser_accept(parser, "?")) {
        parser->token += has_word && is_integer(parser->token);
    } else if (has_word && parser_accept(parser, ": %")) {
        parser_next(parser);
    } else if (parser_accept_pair(parser, "%", "(")) {
        parser_skip_to_close(parser);
        parser_expect(parser, ")");
        parser_expect(parser, "S");
    } else {
        return false;
    }
    return parser->tree->has_parameters = true;
}

static bool skip_variable(SelectParser *parser)
{
    if (!parser_accept(parser, "@"))
        return false;
    parser_accept(parser, "@");
    do
        parser_next(parser);
    while (parser_accept(parser, "."));
    return true;
}

static void read_placeholder(SelectParser *parser, Expression *node)
{
    const char *at = (const char *)parser->token->text.data + 1;
    node->kind = EXPRESSION_PLACEHOLDER;
    node->name = name_read_column(&at, NULL);
    if (node->name == NULL)
        parser_fail(parser, "expected the name of a part in the braces");
    parser_next(parser);
}

static bool read_constant(SelectParser *parser, Expression *node)
{
    bool is_negative = parser_is(parser, "-") && is_integer(parser->token + 1);
    parser->token += is_negative;
    if (is_integer(parser->token) || parser_is(parser, "TRUE FALSE")) {
        node->kind = EXPRESSION_INTEGER;
        node->name = parser_is(parser, "TRUE")    ? "1"
                     : parser_is(parser, "FALSE") ? "0"
                                                  : copy_text(parser, is_negative ? "-" : "");
        parser_next(parser);
    } else if (parser->token->kind == TOKEN_STRING) {
        read_string(parser, node);
    } else if (parser->token->kind == TOKEN_PLACEHOLDER) {
        read_placeholder(parser, node);
    } else if (parser_accept(parser, "NULL")) {
        node->kind = EXPRESSION_NULL;
    } else if (is_number(parser->token) ||
               (parser_is(parser, "CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER "
                                  "LOCALTIME LOCALTIMESTAMP UTC_DATE UTC_TIME UTC_TIMESTAMP") &&
                !token_is_any(parser->token + 1, "("))) {
        parser_next(parser);
    } else {
        return skip_typed_literal(parser) || skip_parameter(parser) || skip_variable(parser);
    }
    return true;
}

/* ---- Calls ---- */

Window *parse_window(SelectParser *parser)
{
    Window *window = PARSER_NEW(parser, Window);
    *window = (Window){.partition = parser_new_array(parser), .rest = parser_new_array(parser)};
    bool is_defined = parser_accept(parser, "(");
    if (!is_defined || (parser_is_at_name(parser) && !parser_is(parser, "ROWS RANGE GROUPS")))
        window->base = parser_take_name(parser);
    if (!is_defined)
        return window;
    if (parser_accept_pair(parser, "PARTITION", "BY"))
        parse_expressions(parser, window->partition);
    if (parser_accept_pair(parser, "ORDER", "BY"))
        parse_expressions(parser, window->rest);
    while (parser->error == NULL && !parser_accept(parser, ")"))
        if (!parser_accept(parser, "ROWS RANGE GROUPS BETWEEN AND UNBOUNDED PRECEDING FOLLOWING "
                                   "CURRENT ROW"))
            g_ptr_array_add(window->rest, parse_arithmetic(parser));
    return window;
}

/* Built-in functions put words of their own between their arguments, and a type after them. */
static void parse_arguments(SelectParser *parser, Expression *call)
{
    if (expression_calls(call, "EXTRACT TIMESTAMPADD TIMESTAMPDIFF GET_FORMAT"))
        parser_next(parser);
    bool has_bare_in = expression_calls(call, "POSITION MATCH");
    /* Only after an argument are those words no columns. */
    for (bool is_after = false; parser->error == NULL && !parser_accept(parser, ")");) {
        if (is_after && (parser_is(parser, "AS USING RETURNING WITH AT") ||
                         (parser_is(parser, ",") && expression_calls(call, "CONVERT")) ||
                         parser_is_pair(parser, "IN", "BOOLEAN NATURAL") ||
                         parser_is_pair(parser, "NULL ERROR DEFAULT", "ON"))) {
            parser_skip_to_close(parser);
            continue;
        }
        is_after = !parser_accept(parser, ", * DISTINCT ALL FROM FOR IN LEADING TRAILING BOTH "
                                          "ORDER BY ASC DESC SEPARATOR LIMIT");
        if (is_after)
            add(call, has_bare_in ? parse_arithmetic(parser) : parse_expression(parser));
    }
}

static void parse_call(SelectParser *parser, Expression *call)
{
    call->kind = EXPRESSION_CALL;
    call->database = g_steal_pointer(&call->table);
    parser->tree->has_state |= expression_calls(call, "ROWNUM");
    parse_arguments(parser, call);
    if (parser_accept_pair(parser, "AGAINST", "("))
        parse_arguments(parser, call);
    if (parser_accept_pair(parser, "WITHIN", "GROUP")) {
        parser_expect(parser, "(");
        parse_arguments(parser, call);
    }
    parser_accept_pair(parser, "RESPECT IGNORE", "NULLS");
    if (parser_accept(parser, "OVER"))
        call->window = parse_window(parser);
}

/* ---- Operands ---- */

static void parse_name(SelectParser *parser, Expression *node)
{
    node->kind = EXPRESSION_COLUMN;
    if (parser_is_pair(parser, "LEFT RIGHT MOD", "(")) {
        node->name = copy_text(parser, "");
        parser_next(parser);
    } else if (parser_is_at_name(parser)) {
        node->name = parser_take_name(parser);
    } else {
        parser_fail(parser, "expected a column or a value");
        return;
    }
    while (node->database == NULL && node->kind == EXPRESSION_COLUMN &&
           parser_accept(parser, ".")) {
        node->database = node->table;
        node->table = node->name;
        if (parser_accept(parser, "*"))
            node->kind = EXPRESSION_STAR;
        else
            node->name = parser_take_name(parser);
    }
    if (node->kind == EXPRESSION_COLUMN && parser_accept(parser, "("))
        parse_call(parser, node);
}

static void parse_case(SelectParser *parser, Expression *node)
{
    if (!parser_is(parser, "WHEN"))
        add(node, parse_expression(parser));
    while (parser_accept(parser, "WHEN THEN ELSE"))
        add(node, parse_expression(parser));
    parser_expect(parser, "END");
}

/* A SELECT or a list, after the bracket that opens it. */
static void parse_bracketed(SelectParser *parser, Expression *node)
{
    if (parser_is_at_select(parser))
        node->select = parse_select(parser);
    else
        parse_expressions(parser, node->operands);
    parser_expect(parser, ")");
}

/* INTERVAL(a, b) is a function, and no unit ends it. */
static bool is_at_list(const SelectParser *parser)
{
    int depth = 0;
    for (const Token *token = parser->token; token < parser->end; token++) {
        depth += token_is_any(token, "(") - token_is_any(token, ")");
        if (depth <= 0 || (depth == 1 && token_is_any(token, ",")))
            return depth == 1;
    }
    return false;
}

static void parse_interval(SelectParser *parser, Expression *node)
{
    if (!parser_is_at_select(parser) && is_at_list(parser)) {
        parser_next(parser);
        parse_bracketed(parser, node);
        return;
    }
    add(node, parse_expression(parser));
    if (!parser_accept(parser, UNITS))
        parser_fail(parser, "expected a unit, such as DAY");
}

static Expression *parse_operand(SelectParser *parser)
{
    Expression *node = begin(parser, EXPRESSION_OTHER);
    if (read_constant(parser, node))
        return finish(parser, node);
    if (parser_accept(parser, "(") || parser_accept_pair(parser, "ROW", "(")) {
        parse_bracketed(parser, node);
        if (node->operands->len == 1)
            return expression_at(node->operands, 0);
        node->kind = node->select != NULL ? EXPRESSION_SUBQUERY : EXPRESSION_ROW;
    } else if (parser_accept_pair(parser, "EXISTS", "(")) {
        node->kind = EXPRESSION_EXISTS;
        node->select = parse_select(parser);
        parser_expect(parser, ")");
    } else if (parser_accept(parser, "- + ~ ! BINARY")) {
        if (parser_enter(parser))
            add(node, parse_operand(parser));
        parser_leave(parser);
    } else if (parser_accept(parser, "INTERVAL")) {
        parse_interval(parser, node);
    } else if (parser_accept(parser, "CASE")) {
        parse_case(parser, node);
    } else if (parser_accept(parser, "*")) {
        node->kind = EXPRESSION_STAR;
    } else {
        parse_name(parser, node);
    }
    return finish(parser, node);
}

/* ---- Operators ---- */

#define OPERATORS "| & << >> + - * / DIV MOD % ^ -> ->> COLLATE :="

static Expression *parse_arithmetic(SelectParser *parser)
{
    size_t first = parser_place(parser);
    Expression *node =
        parser_enter(parser) ? parse_operand(parser) : begin(parser, EXPRESSION_NULL);
    if (parser_is(parser, OPERATORS)) {
        node = begin_with(parser, EXPRESSION_ARITHMETIC, first, node);
        while (parser_is(parser, OPERATORS)) {
            parser->tree->has_state |= parser_is(parser, ":=");
            bool is_collation = parser_is(parser, "COLLATE");
            parser_next(parser);
            if (!is_collation) {
                add(node, parse_operand(parser));
                continue;
            }
            node->kind = EXPRESSION_OTHER;
            parser_next(parser);
        }
        finish(parser, node);
    }
    parser_leave(parser);
    return node;
}

static void parse_pattern(SelectParser *parser, Expression *node)
{
    parser_accept(parser, "SOUNDS MEMBER");
    parser_next(parser);
    add(node, parse_arithmetic(parser));
    if (parser_accept(parser, "ESCAPE"))
        add(node, parse_arithmetic(parser));
}

static Expression *parse_predicate(SelectParser *parser)
{
    size_t first = parser_place(parser);
    Expression *node = parse_arithmetic(parser);
    bool is_negated = parser_is_pair(parser, "NOT", "IN BETWEEN LIKE REGEXP RLIKE");
    parser->token += is_negated;
    if (parser_accept(parser, "IN")) {
        node = begin_with(parser, EXPRESSION_IN, first, node);
        if (skip_parameter(parser)) { /* for a whole list */
            node->kind = EXPRESSION_OTHER;
        } else {
            parser_expect(parser, "(");
            if (parser_enter(parser))
                parse_bracketed(parser, node);
            parser_leave(parser);
        }
    } else if (parser_accept(parser, "BETWEEN")) {
        node = begin_with(parser, EXPRESSION_COMPARISON, first, node);
        node->name = "BETWEEN";
        add(node, parse_arithmetic(parser));
        parser_expect(parser, "AND");
        if (parser_enter(parser))
            add(node, parse_predicate(parser));
        parser_leave(parser);
    } else if (parser_is(parser, "LIKE REGEXP RLIKE") || parser_is_pair(parser, "SOUNDS", "LIKE") ||
               parser_is_pair(parser, "MEMBER", "OF")) {
        node = begin_with(parser, EXPRESSION_PATTERN, first, node);
        parse_pattern(parser, node);
    } else {
        return node;
    }
    finish(parser, node);
    return is_negated ? finish(parser, begin_with(parser, EXPRESSION_NOT, first, node)) : node;
}

static void parse_compared(SelectParser *parser, Expression *node)
{
    node->kind = parser_is(parser, "=")     ? EXPRESSION_EQUAL
                 : parser_is(parser, "<=>") ? EXPRESSION_SAME
                                            : EXPRESSION_COMPARISON;
    node->name = parser_is(parser, "!=") ? "<>" : copy_text(parser, "");
    parser_next(parser);
    bool is_in = node->kind == EXPRESSION_EQUAL && !parser_is(parser, "ALL");
    if (!parser_accept_pair(parser, "ANY SOME ALL", "(")) {
        add(node, parse_predicate(parser));
        return;
    }
    node->kind = is_in ? EXPRESSION_IN : EXPRESSION_OTHER;
    node->select = parse_select(parser);
    parser_expect(parser, ")");
}

static Expression *parse_comparison(SelectParser *parser)
{
    size_t first = parser_place(parser);
    Expression *node = parse_predicate(parser);
    while (parser_is(parser, COMPARISONS " IS")) {
        node = begin_with(parser, EXPRESSION_OTHER, first, node);
        if (!parser_accept(parser, "IS")) {
            parse_compared(parser, node);
        } else if (parser_accept_pair(parser, "NOT", "NULL")) {
            node->kind = EXPRESSION_NOT_NULL;
        } else if (parser_accept(parser, "NULL")) {
            node->kind = EXPRESSION_IS_NULL;
        } else {
            parser_accept(parser, "NOT");
            if (!parser_accept(parser, "TRUE FALSE UNKNOWN"))
                parser_fail(parser, "expected NULL, TRUE or FALSE");
        }
        finish(parser, node);
    }
    return node;
}

static Expression *parse_negation(SelectParser *parser)
{
    size_t first = parser_place(parser);
    bool is_negated = false;
    while (parser_accept(parser, "NOT"))
        is_negated = true;
    Expression *node = parse_comparison(parser);
    return is_negated ? finish(parser, begin_with(parser, EXPRESSION_OTHER, first, node)) : node;
}

static Expression *parse_logic(SelectParser *parser, size_t level)
{
    static const struct {
        const char *words;
        ExpressionKind kind;
    } levels[] = {{"OR ||", EXPRESSION_OR}, {"XOR", EXPRESSION_OTHER}, {"AND &&", EXPRESSION_AND}};
    if (level == G_N_ELEMENTS(levels))
        return parse_negation(parser);
    size_t first = parser_place(parser);
    Expression *node = parse_logic(parser, level + 1);
    if (!parser_is(parser, levels[level].words))
        return node;
    node = begin_with(parser, levels[level].kind, first, node);
    while (parser_is(parser, levels[level].words)) {
        if (parser_is(parser, "||")) /* which joins texts under PIPES_AS_CONCAT */
            node->kind = EXPRESSION_OTHER;
        parser_next(parser);
        add(node, parse_logic(parser, level + 1));
    }
    return finish(parser, node);
}

Expression *parse_expression(SelectParser *parser)
{
    return parse_logic(parser, 0);
}

void parse_expressions(SelectParser *parser, GPtrArray *list)
{
    do {
        g_ptr_array_add(list, parse_expression(parser));
        parser_accept(parser, "ASC DESC");
    } while (parser_accept(parser, ","));
}
