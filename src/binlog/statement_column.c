/* The clauses of ALTER TABLE that add, drop and change columns and keys. */
#include "statement_parser.h"

static const char KEYS[] = "INDEX|KEY|UNIQUE|PRIMARY|FULLTEXT|SPATIAL|VECTOR INDEX|VECTOR KEY|"
                           "VECTOR (|FOREIGN|CONSTRAINT|CHECK|PERIOD FOR|PERIOD IF";

static bool at_clause_end(const Tokenizer *tokens)
{
    return token_done(tokens) || token_is(tokens, ",|)|;|PARTITION BY|REMOVE PARTITIONING");
}

bool statement_alter_other(Alter *alter)
{
    for (; !at_clause_end(alter->tokens); token_skip(alter->tokens))
        if (token_is(alter->tokens, "REFERENCES"))
            alter->flags |= ALTER_ADDS_FOREIGN_KEY;
    return true;
}

static bool add_key(Alter *alter)
{
    /* These make their columns NOT NULL, which outside strict mode turns NULL into 0 or ''. */
    for (Tokenizer key = *alter->tokens; !at_clause_end(&key); token_skip(&key))
        if (token_is(&key, "PRIMARY|PERIOD FOR|PERIOD IF") && !key.query->strict)
            alter->flags |= ALTER_CHANGES_ROWS;
    return statement_alter_other(alter);
}

/* Older servers let a column's name be qualified. */
static char *take_column_name(Tokenizer *tokens)
{
    token_accept(tokens, ".");
    char *name = token_take_name(tokens);
    while (name && token_accept(tokens, ".")) {
        g_free(name);
        name = token_take_name(tokens);
    }
    return name;
}

/* Lists an operation on the column that is named next. The result lasts until the next is listed.
 */
static ColumnOp *take_column(Alter *alter, ColumnOpKind kind)
{
    ColumnOp column = {.kind = kind};
    column.conditional = token_accept(alter->tokens, "IF EXISTS|IF NOT EXISTS");
    column.name = take_column_name(alter->tokens);
    if (!column.name)
        return NULL;
    g_array_append_val(alter->columns, column);
    return &g_array_index(alter->columns, ColumnOp, alter->columns->len - 1);
}

/* FIRST and AFTER are not reserved words, so they count only at the very end of a definition. */
static bool accept_place(Tokenizer *tokens, ColumnOp *column)
{
    Tokenizer name = *tokens;
    bool first = token_is(tokens, "FIRST");
    if (!first && (!token_accept(&name, "AFTER") || at_clause_end(&name)))
        return false;
    Tokenizer end = name;
    token_next(&end);
    if (!at_clause_end(&end))
        return false;
    column->place = first ? COLUMN_FIRST : COLUMN_AFTER;
    column->after = first ? NULL : token_take_name(&name);
    *tokens = end;
    return true;
}

static void take_attribute(Alter *alter, ColumnOp *column)
{
    Tokenizer *tokens = alter->tokens;
    if (token_accept(tokens, "NOT NULL|PRIMARY KEY|KEY")) {
        column->not_null = true;
    } else if (token_accept(tokens, "AUTO_INCREMENT|SERIAL")) {
        column->not_null = column->auto_increment = true;
    } else if (token_accept(tokens, "AS")) {
        column->generated = true;
    } else if (token_accept(tokens, "WITH SYSTEM VERSIONING")) {
        alter->flags |= ALTER_VERSIONING;
    } else if (token_accept(tokens, "REFERENCES")) {
        alter->flags |= ALTER_ADDS_FOREIGN_KEY;
        token_next(tokens);
    } else if (token_accept(tokens, "DEFAULT|FOR|CONSTRAINT|=")) {
        if (tokens->token.kind == TOKEN_WORD && !at_clause_end(tokens) &&
            !token_is(tokens, "CHECK"))
            token_next(tokens); /* a name, which may be `first` */
    } else if (!token_accept(tokens, "UNIQUE KEY|SET NULL")) {
        token_skip(tokens);
    }
}

static bool take_definition(Alter *alter, ColumnOp *column)
{
    Tokenizer *tokens = alter->tokens;
    if (at_clause_end(tokens))
        return false;
    column->type = statement_read_type(*tokens);
    /* That is TIMESTAMP's default unless explicit_defaults_for_timestamp is on. */
    bool implies_not_null = token_is(tokens, "TIMESTAMP");
    while (!at_clause_end(tokens) && !accept_place(tokens, column)) {
        if (token_accept(tokens, "NULL"))
            implies_not_null = false;
        else
            take_attribute(alter, column);
    }
    column->not_null |= implies_not_null;
    return column->place != COLUMN_AFTER || column->after;
}

static bool add_one(Alter *alter, bool conditional)
{
    if (token_is(alter->tokens, KEYS))
        return add_key(alter);
    ColumnOp *column = take_column(alter, COLUMN_OP_ADD);
    if (!column)
        return false;
    column->conditional = conditional;
    return take_definition(alter, column);
}

bool statement_alter_add(Alter *alter)
{
    token_accept(alter->tokens, "COLUMN");
    bool conditional = token_accept(alter->tokens, "IF NOT EXISTS");
    if (!token_accept(alter->tokens, "("))
        return add_one(alter, conditional);
    do {
        if (!add_one(alter, conditional))
            return false;
    } while (token_accept(alter->tokens, ","));
    return token_accept(alter->tokens, ")");
}

bool statement_alter_drop(Alter *alter)
{
    if (token_is(alter->tokens, "FOREIGN|CONSTRAINT"))
        alter->flags |= ALTER_DROPS_CONSTRAINT;
    if (token_is(alter->tokens, KEYS))
        return statement_alter_other(alter);
    token_accept(alter->tokens, "COLUMN");
    if (!take_column(alter, COLUMN_OP_DROP))
        return false;
    token_accept(alter->tokens, "RESTRICT|CASCADE");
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
    if (!column || !token_accept(alter->tokens, "TO"))
        return false;
    column->new_name = token_take_name(alter->tokens);
    return column->new_name && at_clause_end(alter->tokens);
}
