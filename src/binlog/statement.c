#include "statement_parser.h"

TableChange *statement_take_change(Parser *parser, TableEffect effect)
{
    TableChange change = {.effect = effect};
    if (!identifier_take_table(&parser->tokens, parser->query->database, &change.database,
                               &change.table))
        return NULL;
    g_array_append_val(parser->changes, change);
    return &g_array_index(parser->changes, TableChange, parser->changes->len - 1);
}

bool statement_at_end(const Lexer *tokens)
{
    Lexer ahead = *tokens;
    lexer_accept(&ahead, ";");
    return ahead.token.kind == TOKEN_END;
}

void statement_skip_wait(Lexer *tokens)
{
    if (lexer_accept(tokens, "WAIT"))
        lexer_next(tokens);
    else
        lexer_accept(tokens, "NOWAIT");
}

static bool take_hex_string(Lexer *tokens, GString *xid)
{
    if (!lexer_accept(tokens, "X") || tokens->token.kind != TOKEN_STRING)
        return false;
    Bytes text = tokens->token.text;
    g_string_append(xid, "X'");
    for (size_t i = 1; i < text.len - 1; i++) {
        if (!g_ascii_isxdigit(text.data[i]))
            return false;
        g_string_append_c(xid, g_ascii_tolower(text.data[i]));
    }
    g_string_append(xid, "',");
    lexer_next(tokens);
    return lexer_accept(tokens, ",");
}

/* Servers write an xid in one form, however the client spelled it. */
static bool take_xid(Parser *parser)
{
    Lexer *tokens = &parser->tokens;
    g_autoptr(GString) xid = g_string_new("");
    for (int part = 0; part < 2; part++)
        if (!take_hex_string(tokens, xid))
            return false;
    if (lexer_accept(tokens, "-"))
        g_string_append_c(xid, '-');
    if (tokens->token.kind != TOKEN_WORD)
        return false;
    bytes_append(xid, tokens->token.text);
    parser->xid = g_strdup(xid->str);
    return true;
}

static StatementKind classify_xa(Parser *parser)
{
    StatementKind kind = lexer_accept(&parser->tokens, "START|BEGIN") ? STATEMENT_XA_START
                         : lexer_accept(&parser->tokens, "END")       ? STATEMENT_XA_END
                         : lexer_accept(&parser->tokens, "COMMIT")    ? STATEMENT_XA_COMMIT
                         : lexer_accept(&parser->tokens, "ROLLBACK")  ? STATEMENT_XA_ROLLBACK
                                                                      : STATEMENT_UNKNOWN;
    return kind != STATEMENT_UNKNOWN && take_xid(parser) ? kind : STATEMENT_UNKNOWN;
}

/* What CREATE, ALTER and DROP can act on without touching a table's rows or columns. Only views and
 * stored programs have a DEFINER, an ALGORITHM or SQL SECURITY before their kind. */
static StatementKind classify_object(Parser *parser)
{
    static const char harmless[] =
        "DEFINER|ALGORITHM|SQL SECURITY|VIEW|JSON DUALITY|JSON RELATIONAL|TRIGGER|EVENT|PROCEDURE|"
        "FUNCTION|AGGREGATE|PACKAGE|LIBRARY|USER|ROLE|INDEX|UNIQUE|FULLTEXT|SPATIAL|VECTOR|"
        "SEQUENCE|TEMPORARY|TABLESPACE|UNDO TABLESPACE|LOGFILE GROUP|SERVER|RESOURCE GROUP|"
        "INSTANCE|DATABASE|SCHEMA";
    return lexer_is(&parser->tokens, harmless) ? STATEMENT_HARMLESS : STATEMENT_UNKNOWN;
}

/* MySQL 5.7's UPGRADE DATA DIRECTORY NAME renames the database. */
static StatementKind classify_alter_database(Parser *parser)
{
    return lexer_find(&parser->tokens, "UPGRADE DATA") ? STATEMENT_UNKNOWN : STATEMENT_HARMLESS;
}

/* The first rule that fits decides: by its function, or else as its kind. */
static const struct {
    const char *start;
    StatementKind (*classify)(Parser *parser);
    StatementKind kind;
} RULES[] = {
    {"ROLLBACK TO|ROLLBACK WORK TO|SAVEPOINT|RELEASE SAVEPOINT|XA PREPARE", NULL,
     STATEMENT_HARMLESS},
    {"BEGIN NOT ATOMIC", NULL, STATEMENT_UNKNOWN},
    {"BEGIN|START TRANSACTION", NULL, STATEMENT_BEGIN},
    {"COMMIT", NULL, STATEMENT_COMMIT},
    {"ROLLBACK", NULL, STATEMENT_ROLLBACK},
    {"XA", .classify = classify_xa},

    {"INSERT|REPLACE", .classify = statement_insert},
    {"UPDATE|ANALYZE UPDATE|ANALYZE FORMAT = JSON UPDATE", .classify = statement_update},
    {"DELETE|ANALYZE DELETE|ANALYZE FORMAT = JSON DELETE", .classify = statement_delete},
    {"LOAD DATA|LOAD XML", .classify = statement_load},
    {"SELECT|WITH|DO|CALL|(|ANALYZE SELECT|ANALYZE INSERT|ANALYZE REPLACE|ANALYZE FORMAT", NULL,
     STATEMENT_WRITE},

    {"CREATE TABLE", .classify = statement_create_table},
    {"CREATE TEMPORARY TABLE|CREATE OR REPLACE TEMPORARY TABLE",
     .classify = statement_create_temporary_table},
    /* A sequence takes the place of a table of its name. */
    {"CREATE OR REPLACE TABLE|CREATE OR REPLACE SEQUENCE", .classify = statement_replace_table},
    {"DROP TABLE|DROP TABLES", .classify = statement_drop_tables},
    {"DROP DATABASE|DROP SCHEMA|CREATE OR REPLACE DATABASE|CREATE OR REPLACE SCHEMA",
     .classify = statement_drop_database},
    {"RENAME TABLE|RENAME TABLES", .classify = statement_rename_tables},
    {"TRUNCATE TABLE|TRUNCATE", .classify = statement_truncate},
    {"REPAIR NO_WRITE_TO_BINLOG|REPAIR LOCAL|REPAIR", .classify = statement_repair},
    {"ALTER DATABASE|ALTER SCHEMA", .classify = classify_alter_database},
    {"CREATE OR REPLACE|CREATE|ALTER|DROP", .classify = classify_object},

    {"GRANT|REVOKE|RENAME USER|SET PASSWORD|SET DEFAULT ROLE|SET ROLE|FLUSH|OPTIMIZE|INSTALL|"
     "UNINSTALL|ANALYZE TABLE|ANALYZE TABLES|ANALYZE LOCAL|ANALYZE NO_WRITE_TO_BINLOG",
     NULL, STATEMENT_HARMLESS},
};

/* MariaDB logs SET STATEMENT a = 1, b = 2 FOR with the statement. If it sets sql_mode, the event
 * has the new mode, though the text was read under the old. */
static bool skip_settings(Lexer *tokens)
{
    bool sets_mode = false;
    while (lexer_accept(tokens, "SET STATEMENT")) {
        for (; !lexer_accept(tokens, "FOR"); lexer_skip(tokens)) {
            if (lexer_done(tokens))
                return false;
            sets_mode |= lexer_is(tokens, "SQL_MODE");
        }
        if (lexer_done(tokens))
            return false;
    }
    return !sets_mode || !memchr(tokens->text.data, '\\', tokens->text.len);
}

static StatementKind classify(Parser *parser)
{
    Lexer *tokens = &parser->tokens;
    if (!skip_settings(tokens))
        return STATEMENT_UNKNOWN;
    if (statement_at_end(tokens)) /* MariaDB sends a comment in place of an event it holds back */
        return STATEMENT_HARMLESS;
    if (lexer_is(tokens, "ALTER TABLE|ALTER IGNORE|ALTER ONLINE|ALTER OFFLINE"))
        return statement_alter(parser);
    for (size_t i = 0; i < G_N_ELEMENTS(RULES); i++)
        if (lexer_accept(tokens, RULES[i].start))
            return RULES[i].classify ? RULES[i].classify(parser) : RULES[i].kind;
    return STATEMENT_UNKNOWN;
}

void statement_clear_column(void *column_op)
{
    ColumnOp *column = column_op;
    g_free(column->name);
    g_free(column->new_name);
    g_free(column->after);
    g_free(column->type);
}

static void clear_change(void *table_change)
{
    TableChange *change = table_change;
    g_free(change->database);
    g_free(change->table);
    for (size_t i = 0; i < change->column_count; i++)
        statement_clear_column(&change->columns[i]);
    g_free(change->columns);
}

Statement statement_classify(const QueryEvent *query, Flavor flavor)
{
    if (bytes_equal(query->text, bytes_of_text("BEGIN")))
        return (Statement){.kind = STATEMENT_BEGIN};
    if (bytes_equal(query->text, bytes_of_text("COMMIT")))
        return (Statement){.kind = STATEMENT_COMMIT};

    g_autoptr(GArray) changes = g_array_new(false, false, sizeof(TableChange));
    g_array_set_clear_func(changes, clear_change);
    Parser parser = {.tokens = query_lexer(query, flavor), .query = query, .changes = changes};
    Statement statement = {.kind = classify(&parser)};
    statement.xid = parser.xid;
    statement.starts_transaction = parser.starts_transaction;
    if (statement.kind == STATEMENT_DDL || statement.kind == STATEMENT_WRITE)
        statement.changes = g_array_steal(changes, &statement.change_count);
    return statement;
}

void statement_clear(Statement *statement)
{
    for (size_t i = 0; i < statement->change_count; i++)
        clear_change(&statement->changes[i]);
    g_free(statement->changes);
    g_free(statement->xid);
    *statement = (Statement){0};
}
