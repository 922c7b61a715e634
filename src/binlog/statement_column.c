/* The clauses of ALTER TABLE that add, drop and change columns and keys. */
#include "statement_parser.h"

static const char KEYS[] = "INDEX|KEY|UNIQUE|PRIMARY|FULLTEXT|SPATIAL|VECTOR INDEX|VECTOR KEY|"
                           "VECTOR (|FOREIGN|CONSTRAINT|CHECK|PERIOD FOR|PERIOD IF";

static bool at_clause_end(const Lexer *tokens)
{
    return lexer_done(tokens) || lexer_is(tokens, ",|)|;|PARTITION BY|REMOVE PARTITIONING");
}

bool statement_alter_other(Alter *alter)
{
    for (; !at_clause_end(alter->tokens); lexer_skip(alter->tokens))
        if (lexer_is(alter->tokens, "REFERENCES"))
            alter->flags |= ALTER_ADDS_FOREIGN_KEY;
    return true;
}

static bool add_key(Alter *alter)
{
    /* These make their columns NOT NULL, which outside strict mode turns NULL into 0 or ''. */
    for (Lexer key = *alter->tokens; !at_clause_end(&key); lexer_skip(&key))
        if (lexer_is(&key, "PRIMARY|PERIOD FOR|PERIOD IF") && !alter->parser->query->strict)
            alter->flags |= ALTER_CHANGES_ROWS;
    return statement_alter_other(alter);
}

/* Older servers let a column's name be qualified. */
static char *take_column_name(Lexer *tokens)
{
    lexer_accept(tokens, ".");
    char *name = identifier_take(tokens);
    while (name && lexer_accept(tokens, ".")) {
        g_free(name);
        name = identifier_take(tokens);
    }
    return name;
}

/* Lists an operation on the column that is named next. The result lasts until the next is listed.
 */
static ColumnOp *take_column(Alter *alter, ColumnOpKind kind)
{
    ColumnOp column = {.kind = kind};
    column.conditional = lexer_accept(alter->tokens, "IF EXISTS|IF NOT EXISTS");
    column.name = take_column_name(alter->tokens);
    if (!column.name)
        return NULL;
    g_array_append_val(alter->columns, column);
    return &g_array_index(alter->columns, ColumnOp, alter->columns->len - 1);
}

/* FIRST and AFTER are not reserved words, so they count only at the very end of a definition. */
static bool accept_place(Lexer *tokens, ColumnOp *column)
{
    Lexer name = *tokens;
    bool first = lexer_is(tokens, "FIRST");
    if (!first && (!lexer_accept(&name, "AFTER") || at_clause_end(&name)))
        return false;
    Lexer end = name;
    lexer_next(&end);
    if (!at_clause_end(&end))
        return false;
    column->place = first ? COLUMN_FIRST : COLUMN_AFTER;
    column->after = first ? NULL : identifier_take(&name);
    *tokens = end;
    return true;
}

static void take_attribute(Alter *alter, ColumnOp *column)
{
    Lexer *tokens = alter->tokens;
    if (lexer_accept(tokens, "NOT NULL|PRIMARY KEY|KEY")) {
        column->not_null = true;
    } else if (lexer_accept(tokens, "AUTO_INCREMENT|SERIAL")) {
        column->not_null = column->auto_increment = true;
    } else if (lexer_accept(tokens, "AS")) {
        column->generated = true;
    } else if (lexer_accept(tokens, "WITH SYSTEM VERSIONING")) {
        alter->flags |= ALTER_VERSIONING;
    } else if (lexer_accept(tokens, "REFERENCES")) {
        alter->flags |= ALTER_ADDS_FOREIGN_KEY;
        lexer_next(tokens);
    } else if (lexer_accept(tokens, "DEFAULT|FOR|CONSTRAINT|=")) {
        if (tokens->token.kind == TOKEN_WORD && !at_clause_end(tokens) &&
            !lexer_is(tokens, "CHECK"))
            lexer_next(tokens); /* a name, which may be `first` */
    } else if (!lexer_accept(tokens, "UNIQUE KEY|SET NULL")) {
        lexer_skip(tokens);
    }
}

static bool take_definition(Alter *alter, ColumnOp *column)
{
    Lexer *tokens = alter->tokens;
    if (at_clause_end(tokens))
        return false;
    column->type = statement_read_type(*tokens);
    /* That is TIMESTAMP's default unless explicit_defaults_for_timestamp is on. */
    bool implies_not_null = lexer_is(tokens, "TIMESTAMP");
    while (!at_clause_end(tokens) && !accept_place(tokens, column)) {
        if (lexer_accept(tokens, "NULL"))
            implies_not_null = false;
        else
            take_attribute(alter, column);
    }
    column->not_null |= implies_not_null;
    return column->place != COLUMN_AFTER || column->after;
}

static bool add_one(Alter *alter, bool conditional)
{
    if (lexer_is(alter->tokens, KEYS))
        return add_key(alter);
    ColumnOp *column = take_column(alter, COLUMN_OP_ADD);
    if (!column)
        return false;
    column->conditional = conditional;
    return take_definition(alter, column);
}

bool statement_alter_add(Alter *alter)
{
    lexer_accept(alter->tokens, "COLUMN");
    bool conditional = lexer_accept(alter->tokens, "IF NOT EXISTS");
    if (!lexer_accept(alter->tokens, "("))
        return add_one(alter, conditional);
    do {
        if (!add_one(alter, conditional))
            return false;
    } while (lexer_accept(alter->tokens, ","));
    return lexer_accept(alter->tokens, ")");
}

bool statement_alter_drop(Alter *alter)
{
    if (lexer_is(alter->tokens, "FOREIGN|CONSTRAINT"))
        alter->flags |= ALTER_DROPS_CONSTRAINT;
    if (lexer_is(alter->tokens, KEYS))
        return statement_alter_other(alter);
    lexer_accept(alter->tokens, "COLUMN");
    if (!take_column(alter, COLUMN_OP_DROP))
        return false;
    lexer_accept(alter->tokens, "RESTRICT|CASCADE");
    return at_clause_end(alter->tokens);
}

bool statement_alter_modify(Alter *alter)
{
    ColumnOp *column = take_column(alter, COLUMN_OP_MODIFY);
    if (!column)
        return false;
    column->new_name = g_strdup(column->name);
    return take_definition(alter, column);
}

bool statement_alter_change(Alter *alter)
{
    ColumnOp *column = take_column(alter, COLUMN_OP_MODIFY);
    if (!column)
        return false;
    column->new_name = take_column_name(alter->tokens);
    return column->new_name && take_definition(alter, column);
}

bool statement_alter_rename_column(Alter *alter)
{
    ColumnOp *column = take_column(alter, COLUMN_OP_RENAME);
    if (!column || !lexer_accept(alter->tokens, "TO"))
        return false;
    column->new_name = identifier_take(alter->tokens);
    return column->new_name && at_clause_end(alter->tokens);
}
