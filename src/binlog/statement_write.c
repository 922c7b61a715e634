/* Writes in statement format, and whether their text proves which table they write. */
#include "statement_parser.h"

/* Words that may stand before a parenthesis without calling a stored function. The list needs only
 * what heartbeats and checksum tools use: any other word costs a sweep, never a stale key. */
static const char BUILT_INS[] =
    "VALUES|VALUE|ROW|SELECT|FROM|JOIN|ON|USING|WHERE|HAVING|AND|OR|XOR|NOT|IN|EXISTS|ANY|ALL|AS|"
    "BY|BETWEEN|LIKE|CASE|WHEN|THEN|ELSE|UNION|DISTINCT|INDEX|KEY|PARTITION|INTERVAL|BINARY|CHAR|"
    "DECIMAL|CAST|CONVERT|NAME_CONST|IF|IFNULL|NULLIF|ISNULL|COALESCE|GREATEST|LEAST|COUNT|SUM|MIN|"
    "MAX|AVG|BIT_XOR|ABS|ROUND|FLOOR|CONV|CONCAT|CONCAT_WS|LOWER|UPPER|LEFT|RIGHT|LPAD|RPAD|TRIM|"
    "SUBSTRING|REPLACE|LENGTH|HEX|UNHEX|CRC32|MD5|SHA1|SHA2|FNV_64|FNV1A_64|MURMUR_HASH|NOW|"
    "SYSDATE|CURRENT_TIMESTAMP|UTC_TIMESTAMP|UNIX_TIMESTAMP|FROM_UNIXTIME";

bool statement_calls_only_built_ins(Lexer tokens)
{
    while (!lexer_done(&tokens)) {
        Lexer callee = tokens;
        lexer_next(&tokens);
        if (callee.token.kind != TOKEN_SYMBOL && lexer_is(&tokens, "(") &&
            !lexer_is(&callee, BUILT_INS))
            return false;
    }
    return tokens.token.kind == TOKEN_END;
}

static bool take_target(Parser *parser, const char *modifiers)
{
    while (lexer_accept(&parser->tokens, modifiers))
        continue;
    return statement_take_change(parser, TABLE_ROWS) != NULL;
}

static void skip_partitions(Lexer *tokens)
{
    if (lexer_accept(tokens, "PARTITION"))
        lexer_skip(tokens);
}

/* Whether only partitions and an alias lie between the table and `next`, and so no other table. */
static bool stands_alone(Lexer *tokens, const char *next)
{
    skip_partitions(tokens);
    if (!statement_at_end(tokens) && !lexer_is(tokens, next)) {
        lexer_accept(tokens, "AS");
        if (tokens->token.kind == TOKEN_SYMBOL || lexer_is(tokens, "USING|JOIN|STRAIGHT_JOIN"))
            return false;
        lexer_next(tokens);
        skip_partitions(tokens);
    }
    return statement_at_end(tokens) || lexer_is(tokens, next);
}

static StatementKind finish(Parser *parser, bool one_table)
{
    if (!one_table || !statement_calls_only_built_ins(parser->tokens))
        g_array_set_size(parser->changes, 0);
    return STATEMENT_WRITE;
}

StatementKind statement_insert(Parser *parser)
{
    return finish(parser, take_target(parser, "LOW_PRIORITY|HIGH_PRIORITY|DELAYED|IGNORE|INTO"));
}

StatementKind statement_update(Parser *parser)
{
    return finish(parser, take_target(parser, "LOW_PRIORITY|IGNORE") &&
                              stands_alone(&parser->tokens, "SET"));
}

StatementKind statement_delete(Parser *parser)
{
    while (lexer_accept(&parser->tokens, "LOW_PRIORITY|QUICK|IGNORE"))
        continue;
    return finish(parser, lexer_is(&parser->tokens, "FROM") && take_target(parser, "FROM") &&
                              stands_alone(&parser->tokens, "WHERE|ORDER|LIMIT|RETURNING"));
}

StatementKind statement_load(Parser *parser)
{
    Lexer *tokens = &parser->tokens;
    bool found = lexer_find(tokens, "INTO TABLE") && statement_take_change(parser, TABLE_ROWS);
    /* Only the SET clause can call a function. The list of columns before it looks like a call. */
    while (!lexer_done(tokens) && !lexer_is(tokens, "SET"))
        if (!lexer_accept(tokens, "CHARACTER SET"))
            lexer_next(tokens);
    return finish(parser, found);
}
