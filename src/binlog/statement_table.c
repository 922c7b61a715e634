/* Statements that create, empty, rename or drop whole tables. */
#include "statement_parser.h"

/* Text left over means that a name was misread, and then the right table is not in the list. */
static StatementKind finish(const Parser *parser)
{
    return statement_at_end(&parser->tokens) ? STATEMENT_DDL : STATEMENT_UNKNOWN;
}

static bool take_changes(Parser *parser, TableEffect effect)
{
    do {
        if (!statement_take_change(parser, effect))
            return false;
    } while (lexer_accept(&parser->tokens, ","));
    return true;
}

bool statement_accept_engine(Lexer *tokens, bool *unusual)
{
    /* Others drop rows (BLACKHOLE), or show rows that are kept elsewhere (MERGE, FEDERATED). */
    static const char *const usual[] = {"innodb", "myisam",  "aria",   "memory",
                                        "heap",   "rocksdb", "tokudb", NULL};
    if (!lexer_accept(tokens, "ENGINE =|ENGINE"))
        return false;
    if (lexer_done(tokens) || tokens->token.kind == TOKEN_SYMBOL)
        return true; /* it was a column's name, as in PARTITION BY KEY (engine) */
    Bytes name = tokens->token.text;
    if (tokens->token.kind != TOKEN_WORD && name.len > 2)
        name = bytes_of(name.data + 1, name.len - 2);
    g_autofree char *lower = g_ascii_strdown((const char *)name.data, (gssize)name.len);
    *unusual |= !g_strv_contains(usual, lower);
    lexer_next(tokens);
    return true;
}

/* Moves to the query of CREATE ... SELECT, or else to the end. */
static bool find_query(Lexer *tokens)
{
    for (; !lexer_done(tokens); lexer_next(tokens))
        if (lexer_is(tokens, "SELECT|TABLE|VALUES (|VALUES ROW"))
            return true;
    return false;
}

static StatementKind create(Parser *parser, TableEffect effect)
{
    Lexer *tokens = &parser->tokens;
    bool if_not_exists = lexer_accept(tokens, "IF NOT EXISTS");
    TableChange *change = statement_take_change(parser, effect);
    if (!change)
        return STATEMENT_UNKNOWN;

    /* In row format, the server logs a plain CREATE instead, and then the rows. */
    Lexer query = *tokens;
    if (find_query(&query)) {
        change->effect = TABLE_REPLACED;
        return statement_calls_only_built_ins(query) ? STATEMENT_WRITE : STATEMENT_UNKNOWN;
    }

    bool has_rows = false;
    if (lexer_accept(tokens, "LIKE"))
        lexer_next(tokens);
    while (!lexer_done(tokens)) {
        if (lexer_accept(tokens, "START TRANSACTION"))
            parser->starts_transaction = true;
        else if (!statement_accept_engine(tokens, &has_rows))
            lexer_skip(tokens);
    }
    if (has_rows)
        change->effect = TABLE_REPLACED;
    change->if_not_exists = if_not_exists && change->effect == TABLE_CREATED;
    return finish(parser);
}

StatementKind statement_create_table(Parser *parser)
{
    return create(parser, TABLE_CREATED);
}

StatementKind statement_replace_table(Parser *parser)
{
    return create(parser, TABLE_REPLACED);
}

StatementKind statement_create_temporary_table(Parser *parser)
{
    bool may_write = find_query(&parser->tokens) && !statement_calls_only_built_ins(parser->tokens);
    return may_write ? STATEMENT_WRITE : STATEMENT_HARMLESS;
}

StatementKind statement_drop_tables(Parser *parser)
{
    lexer_accept(&parser->tokens, "IF EXISTS");
    if (!take_changes(parser, TABLE_REPLACED))
        return STATEMENT_UNKNOWN;
    statement_skip_wait(&parser->tokens);
    lexer_accept(&parser->tokens, "RESTRICT|CASCADE");
    return finish(parser);
}

StatementKind statement_drop_database(Parser *parser)
{
    lexer_accept(&parser->tokens, "IF EXISTS");
    TableChange change = {.database = identifier_take(&parser->tokens), .effect = TABLE_REPLACED};
    if (!change.database)
        return STATEMENT_UNKNOWN;
    g_array_append_val(parser->changes, change);
    /* The options of CREATE OR REPLACE DATABASE. */
    if (lexer_is(&parser->tokens, "DEFAULT|CHARACTER|CHAR|CHARSET|COLLATE|COMMENT"))
        return STATEMENT_DDL;
    return finish(parser);
}

StatementKind statement_rename_tables(Parser *parser)
{
    lexer_accept(&parser->tokens, "IF EXISTS");
    do {
        if (!statement_take_change(parser, TABLE_REPLACED))
            return STATEMENT_UNKNOWN;
        statement_skip_wait(&parser->tokens);
        if (!lexer_accept(&parser->tokens, "TO") || !statement_take_change(parser, TABLE_REPLACED))
            return STATEMENT_UNKNOWN;
    } while (lexer_accept(&parser->tokens, ","));
    return finish(parser);
}

StatementKind statement_truncate(Parser *parser)
{
    if (!statement_take_change(parser, TABLE_ROWS))
        return STATEMENT_UNKNOWN;
    statement_skip_wait(&parser->tokens);
    lexer_accept(&parser->tokens, "DROP STORAGE|REUSE STORAGE");
    return finish(parser);
}

StatementKind statement_repair(Parser *parser)
{
    if (lexer_is(&parser->tokens, "VIEW"))
        return STATEMENT_HARMLESS;
    if (!lexer_accept(&parser->tokens, "TABLE|TABLES") || !take_changes(parser, TABLE_ROWS))
        return STATEMENT_UNKNOWN;
    while (lexer_accept(&parser->tokens, "QUICK|EXTENDED|USE_FRM|FORCE"))
        continue;
    return finish(parser);
}
