/* The clauses of a SELECT. */
#include "parser.h"

/* "(a, b)" */
static GPtrArray *parse_names(SelectParser *parser)
{
    GPtrArray *names = parser_new_array(parser);
    parser_expect(parser, "(");
    do
        g_ptr_array_add(names, (char *)parser_take_name(parser));
    while (parser_accept(parser, ","));
    parser_expect(parser, ")");
    return names;
}

/* Some servers do not reserve these words, and then they are names unless a clause follows. */
static bool is_at_clause(const SelectParser *parser)
{
    const Token *next = parser->token + 1;
    if (parser_is(parser, "WINDOW"))
        return next < parser->end && token_is_any(next + 1, "AS");
    return parser_is(parser, "OFFSET") && next < parser->end && token_is_any(next + 1, "ROW ROWS");
}

static const char *parse_alias(SelectParser *parser, bool may_be_string)
{
    bool is_announced = parser_accept(parser, "AS");
    if (may_be_string && parser->token->kind == TOKEN_STRING) {
        GString *alias = g_string_new(NULL);
        token_append_unquoted(alias, parser->token++);
        return parser_keep(parser, g_string_free(alias, FALSE));
    }
    return is_announced || (parser_is_at_name(parser) && !is_at_clause(parser))
               ? parser_take_name(parser)
               : NULL;
}

/* ---- FROM ---- */

static From *parse_tables(SelectParser *parser);

static From *from_new(SelectParser *parser, FromKind kind)
{
    From *from = PARSER_NEW(parser, From);
    *from = (From){.kind = kind, .first = parser_place(parser)};
    return from;
}

/* Those of JSON_TABLE, whose definitions hold only constants. */
static void parse_function_columns(SelectParser *parser, GPtrArray *names)
{
    parser_expect(parser, "COLUMNS");
    parser_expect(parser, "(");
    while (parser_enter(parser)) {
        bool is_nested = parser_accept(parser, "NESTED");
        if (!is_nested)
            g_ptr_array_add(names, (char *)parser_take_name(parser));
        while (parser->error == NULL && !parser_is(parser, ", )")) {
            if (is_nested && parser_is(parser, "COLUMNS")) {
                parse_function_columns(parser, names);
            } else if (parser_accept(parser, "(")) {
                parser_skip_to_close(parser);
                parser_expect(parser, ")");
            } else if (parser->token == parser->end || parser->token->kind == TOKEN_PLACEHOLDER) {
                parser_fail(parser, "only a constant can stand here");
            } else {
                parser_next(parser);
            }
        }
        parser_leave(parser);
        if (!parser_accept(parser, ","))
            break;
    }
    parser_expect(parser, ")");
}

static From *parse_function(SelectParser *parser)
{
    From *from = from_new(parser, FROM_FUNCTION);
    from->is_lateral = true;
    from->expression = parse_expression(parser);
    parser_expect(parser, ",");
    parser_next(parser); /* the path */
    parse_function_columns(parser, from->columns = parser_new_array(parser));
    parser_expect(parser, ")");
    from->alias = parse_alias(parser, false);
    return from;
}

static void skip_index_hints(SelectParser *parser)
{
    while (parser_accept_pair(parser, "USE IGNORE FORCE", "INDEX KEY")) {
        if (parser_accept(parser, "FOR") && !parser_accept(parser, "JOIN"))
            parser_accept_pair(parser, "ORDER GROUP", "BY");
        parser_expect(parser, "(");
        parser_skip_to_close(parser);
        parser_expect(parser, ")");
    }
}

static From *parse_named_table(SelectParser *parser)
{
    From *from = from_new(parser, FROM_TABLE);
    from->name = parser_take_name(parser);
    if (parser_accept(parser, ".")) {
        from->database = from->name;
        from->name = parser_take_name(parser);
    }
    parser->tree->has_bare_tables |= from->database == NULL;
    from->names_partitions = parser_accept(parser, "PARTITION");
    if (from->names_partitions)
        parse_names(parser);
    if (parser_is_pair(parser, "FOR", "SYSTEM_TIME"))
        parser_fail(parser, "a table's history cannot be followed");
    from->alias = parse_alias(parser, false);
    skip_index_hints(parser);
    return from;
}

static From *parse_table(SelectParser *parser)
{
    if (parser_accept_pair(parser, "JSON_TABLE", "("))
        return parse_function(parser);
    From *from = from_new(parser, FROM_SELECT);
    from->is_lateral = parser_accept_pair(parser, "LATERAL", "(");
    if (!from->is_lateral && !parser_accept(parser, "("))
        return parse_named_table(parser);
    if (!parser_is_at_select(parser)) {
        from = parse_tables(parser);
        parser_expect(parser, ")");
        return from;
    }
    from->select = parse_select(parser);
    parser_expect(parser, ")");
    from->alias = parse_alias(parser, false);
    if (parser_is(parser, "("))
        from->columns = parse_names(parser);
    return from;
}

/* NULL if no join starts here. */
static From *parse_join_words(SelectParser *parser)
{
    if (!parser_is(parser, "NATURAL INNER CROSS LEFT RIGHT JOIN STRAIGHT_JOIN"))
        return NULL;
    From *join = from_new(parser, FROM_JOIN);
    join->is_natural = parser_accept(parser, "NATURAL");
    if (parser_is(parser, "LEFT RIGHT"))
        join->kind = parser_is(parser, "LEFT") ? FROM_LEFT_JOIN : FROM_RIGHT_JOIN;
    parser_accept(parser, "LEFT RIGHT INNER CROSS");
    parser_accept(parser, "OUTER");
    if (!parser_accept(parser, "STRAIGHT_JOIN"))
        parser_expect(parser, "JOIN");
    return join;
}

static bool lacks_condition(const From *join)
{
    return join->expression == NULL && join->columns == NULL && !join->is_natural;
}

/* In "a JOIN b JOIN c ON x ON y", y belongs to the first join, whose right side is then all that
 * follows it. `count` is how many joins `top` has down its left side. */
static From *parse_join_condition(SelectParser *parser, From *top, unsigned *count)
{
    From **place = &top;
    unsigned above = 0;
    for (; above < *count && !lacks_condition(*place); above++)
        place = &(*place)->left;
    if (above == *count) {
        parser_fail(parser, "no join lacks a condition");
        return top;
    }
    From *join = *place;
    *place = join->right;
    join->right = top;
    *count -= above;
    if (parser_accept(parser, "ON"))
        join->expression = parse_expression(parser);
    else if (parser_accept(parser, "USING"))
        join->columns = parse_names(parser);
    return join;
}

static From *parse_joins(SelectParser *parser)
{
    From *top = parse_table(parser);
    for (unsigned count = 0;;) {
        From *join = parse_join_words(parser);
        if (join != NULL) {
            join->left = top;
            join->right = parse_table(parser);
            top = join;
            count++;
        } else if (parser_is(parser, "ON USING")) {
            top = parse_join_condition(parser, top, &count);
        } else {
            return top;
        }
    }
}

/* A comma binds more loosely than JOIN. */
static From *parse_tables(SelectParser *parser)
{
    From *top = parser_enter(parser) ? parse_joins(parser) : from_new(parser, FROM_TABLE);
    while (parser_accept(parser, ",")) {
        From *join = from_new(parser, FROM_JOIN);
        join->left = top;
        join->right = parse_joins(parser);
        top = join;
    }
    parser_leave(parser);
    return top;
}

/* ---- SELECT ---- */

static Select *select_new(SelectParser *parser)
{
    Select *select = PARSER_NEW(parser, Select);
    *select = (Select){.first = parser_place(parser),
                       .with = parser_new_array(parser),
                       .branches = parser_new_array(parser),
                       .items = parser_new_array(parser),
                       .group = parser_new_array(parser),
                       .windows = parser_new_array(parser),
                       .order = parser_new_array(parser),
                       .limit = parser_new_array(parser)};
    return select;
}

static void parse_items(SelectParser *parser, Select *select)
{
    for (;;) {
        if (parser_accept(parser, "DISTINCT DISTINCTROW"))
            select->compares_rows = true;
        else if (!parser_accept(parser, "ALL HIGH_PRIORITY STRAIGHT_JOIN SQL_SMALL_RESULT "
                                        "SQL_BIG_RESULT SQL_BUFFER_RESULT SQL_CACHE SQL_NO_CACHE "
                                        "SQL_CALC_FOUND_ROWS"))
            break;
    }
    do {
        Expression *item = parse_expression(parser);
        item->alias = parse_alias(parser, true);
        g_ptr_array_add(select->items, item);
    } while (parser_accept(parser, ","));
    select->items_end = parser_place(parser);
}

static void parse_group(SelectParser *parser, Select *select)
{
    select->has_rollup = parser_accept_pair(parser, "ROLLUP CUBE", "(");
    parse_expressions(parser, select->group);
    if (select->has_rollup)
        parser_expect(parser, ")");
    select->has_rollup |= parser_accept_pair(parser, "WITH", "ROLLUP");
}

static void parse_windows(SelectParser *parser, Select *select)
{
    do {
        const char *name = parser_take_name(parser);
        parser_expect(parser, "AS");
        Window *window = parse_window(parser);
        window->name = name;
        g_ptr_array_add(select->windows, window);
    } while (parser_accept(parser, ","));
}

/* Each row is a SELECT of its own. Where they start with ROW, the columns are called column_N. */
static void parse_values(SelectParser *parser, Select *all)
{
    do {
        Select *row = select_new(parser);
        bool is_numbered = parser_accept(parser, "ROW");
        parser_expect(parser, "(");
        parse_expressions(parser, row->items);
        parser_expect(parser, ")");
        for (unsigned i = 0; is_numbered && i < row->items->len; i++)
            expression_at(row->items, i)->alias =
                parser_keep(parser, g_strdup_printf("column_%u", i));
        g_ptr_array_add(all->branches, row);
    } while (parser_accept(parser, ","));
}

static Select *parse_branch(SelectParser *parser)
{
    Select *select = select_new(parser);
    if (parser_accept(parser, "(")) {
        g_ptr_array_add(select->branches, parse_select(parser));
        parser_expect(parser, ")");
        return select;
    }
    if (parser_accept(parser, "VALUES")) {
        parse_values(parser, select);
        return select;
    }
    if (parser_accept(parser, "TABLE")) {
        Expression *star = PARSER_NEW(parser, Expression);
        *star = (Expression){EXPRESSION_STAR, select->first, .operands = parser_new_array(parser)};
        g_ptr_array_add(select->items, star);
        select->from = parse_named_table(parser);
        return select;
    }
    parser_expect(parser, "SELECT");
    parse_items(parser, select);
    if (parser_accept(parser, "FROM") && !parser_accept(parser, "DUAL"))
        select->from = parse_tables(parser);
    if (parser_accept(parser, "WHERE"))
        select->where = parse_expression(parser);
    if (parser_accept_pair(parser, "GROUP", "BY"))
        parse_group(parser, select);
    if (parser_accept(parser, "HAVING"))
        select->having = parse_expression(parser);
    if (parser_accept(parser, "WINDOW"))
        parse_windows(parser, select);
    return select;
}

static void parse_limit(SelectParser *parser, Select *select)
{
    if (parser_accept(parser, "LIMIT"))
        parse_expressions(parser, select->limit);
    if (parser_accept(parser, "OFFSET")) {
        parse_expressions(parser, select->limit);
        parser_accept(parser, "ROW ROWS");
    }
    if (!parser_accept_pair(parser, "FETCH", "FIRST NEXT"))
        return;
    parse_expressions(parser, select->limit);
    parser_accept(parser, "ROW ROWS");
    if (!parser_accept_pair(parser, "WITH", "TIES"))
        parser_expect(parser, "ONLY");
}

static void parse_ending(SelectParser *parser, Select *select)
{
    if (parser_accept_pair(parser, "ORDER", "BY"))
        parse_expressions(parser, select->order);
    select->has_rollup |= parser_accept_pair(parser, "WITH", "ROLLUP");
    parse_limit(parser, select);
    if (parser_accept_pair(parser, "FOR LOCK", "SHARE IN"))
        parser_skip_to_close(parser);
}

static GPtrArray *parse_with(SelectParser *parser)
{
    GPtrArray *with = parser_new_array(parser);
    do {
        From *table = from_new(parser, FROM_SELECT);
        table->alias = parser_take_name(parser);
        if (parser_is(parser, "("))
            table->columns = parse_names(parser);
        parser_expect(parser, "AS");
        parser_expect(parser, "(");
        table->select = parse_select(parser);
        parser_expect(parser, ")");
        g_ptr_array_add(with, table);
    } while (parser_accept(parser, ","));
    return with;
}

static Select *parse_branches(SelectParser *parser)
{
    Select *first = parse_branch(parser);
    if (!parser_is(parser, "UNION EXCEPT INTERSECT"))
        return first;
    Select *all = select_new(parser);
    all->first = first->first;
    g_ptr_array_add(all->branches, first);
    while (parser_is(parser, "UNION EXCEPT INTERSECT")) {
        all->compares_rows |= !parser_is_pair(parser, "UNION", "ALL");
        parser_next(parser);
        parser_accept(parser, "ALL DISTINCT");
        g_ptr_array_add(all->branches, parse_branch(parser));
    }
    return all;
}

Select *parse_select(SelectParser *parser)
{
    bool has_with = parser_enter(parser) && parser_accept(parser, "WITH");
    bool is_recursive = has_with && parser_accept(parser, "RECURSIVE");
    GPtrArray *with = has_with ? parse_with(parser) : parser_new_array(parser);
    Select *select = parse_branches(parser);
    select->with = with;
    select->is_recursive = is_recursive;
    parse_ending(parser, select);
    parser_leave(parser);
    return select;
}
