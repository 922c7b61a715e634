#include "column_clause.h"

#include "cachetail/binlog/identifier.h"

/* The first that fits counts. An empty name is a type that the server may turn into another. */
static const struct {
    const char *written;
    const char *name; /* NULL: as written */
} TYPES[] = {
    {"TEXT (|BLOB (|FLOAT (|CHAR BYTE", ""},
    {"BOOL|BOOLEAN", "tinyint"},
    {"INTEGER", "int"},
    {"SERIAL", "bigint unsigned"},
    {"DECIMAL|NUMERIC|DEC|FIXED", "decimal"},
    {"DOUBLE PRECISION|REAL", "double"},
    {"CHARACTER VARYING|CHAR VARYING|NVARCHAR", "varchar"},
    {"CHARACTER|NCHAR", "char"},
    {"TINYINT|SMALLINT|MEDIUMINT|INT|BIGINT|FLOAT|DOUBLE|BIT|YEAR|DATE|TIME|DATETIME|TIMESTAMP|"
     "CHAR|VARCHAR|TINYTEXT|TEXT|MEDIUMTEXT|LONGTEXT|BINARY|VARBINARY|TINYBLOB|BLOB|MEDIUMBLOB|"
     "LONGBLOB|ENUM|SET|UUID|INET4|INET6",
     NULL},
};

/* Numbers, and labels that read the same in any character set and sql_mode. */
static bool is_plain_argument(const Token *token)
{
    Bytes text = token->text;
    bool label = token->kind == TOKEN_STRING && text.data[0] == '\'';
    bool plain = text.len > 0;
    for (size_t i = 0; plain && i < text.len; i++)
        plain = label ? g_ascii_isprint(text.data[i]) && text.data[i] != '\\'
                      : g_ascii_isdigit(text.data[i]);
    return plain;
}

/* Starts after the opening parenthesis. */
static bool take_arguments(Lexer *tokens, GString *type)
{
    char before = '(';
    do {
        if (!is_plain_argument(&tokens->token))
            return false;
        bytes_append(g_string_append_c(type, before), tokens->token.text);
        lexer_next(tokens);
        before = ',';
    } while (lexer_accept(tokens, ","));
    g_string_append_c(type, ')');
    return lexer_accept(tokens, ")");
}

/* The type with which a definition starts, as the catalog would give it: see ColumnOp. */
static char *read_type(Lexer tokens)
{
    Bytes word = tokens.token.text;
    size_t i = 0;
    while (i < G_N_ELEMENTS(TYPES) && !lexer_accept(&tokens, TYPES[i].written))
        i++;
    if (i == G_N_ELEMENTS(TYPES) || g_strcmp0(TYPES[i].name, "") == 0)
        return NULL;
    g_autoptr(GString) type = g_string_new(TYPES[i].name);
    if (TYPES[i].name == NULL) {
        bytes_append(type, word);
        g_string_ascii_down(type);
    }
    bool sized = lexer_accept(&tokens, "(");
    if (sized && !take_arguments(&tokens, type))
        return NULL;
    if (!sized && g_str_equal(type->str, "decimal"))
        g_string_append(type, "(10,0)");
    if (lexer_accept(&tokens, "UNSIGNED ZEROFILL|SIGNED ZEROFILL|ZEROFILL"))
        return sized ? g_strconcat(type->str, " unsigned zerofill", NULL) : NULL;
    if (lexer_is(&tokens, "VARYING|VARCHAR|BYTE"))
        return NULL;
    return g_strconcat(type->str, lexer_is(&tokens, "UNSIGNED") ? " unsigned" : "", NULL);
}

static const char KEYS[] = "INDEX|KEY|UNIQUE|PRIMARY|FULLTEXT|SPATIAL|VECTOR INDEX|VECTOR KEY|"
                           "VECTOR (|FOREIGN|CONSTRAINT|CHECK|PERIOD FOR|PERIOD IF";

static bool at_clause_end(const Lexer *tokens)
{
    return lexer_done(tokens) || lexer_is(tokens, ",|)|;|PARTITION BY|REMOVE PARTITIONING");
}

/* Passes the rest of a clause that changes no column, and notes a foreign key that it adds. */
static bool pass_clause(ColumnClauses *clauses)
{
    for (; !at_clause_end(clauses->tokens); lexer_skip(clauses->tokens))
        if (lexer_is(clauses->tokens, "REFERENCES"))
            clauses->flags |= ALTER_ADDS_FOREIGN_KEY;
    return true;
}

static bool add_key(ColumnClauses *clauses)
{
    /* These make their columns NOT NULL, which outside strict mode turns NULL into 0 or ''. */
    for (Lexer key = *clauses->tokens; !at_clause_end(&key); lexer_skip(&key))
        if (lexer_is(&key, "PRIMARY|PERIOD FOR|PERIOD IF") && !clauses->strict)
            clauses->flags |= ALTER_CHANGES_ROWS;
    return pass_clause(clauses);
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
static ColumnOp *take_column(ColumnClauses *clauses, ColumnOpKind kind)
{
    ColumnOp column = {.kind = kind};
    column.conditional = lexer_accept(clauses->tokens, "IF EXISTS|IF NOT EXISTS");
    column.name = take_column_name(clauses->tokens);
    if (!column.name)
        return NULL;
    g_array_append_val(clauses->columns, column);
    return &g_array_index(clauses->columns, ColumnOp, clauses->columns->len - 1);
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

static void take_attribute(ColumnClauses *clauses, ColumnOp *column)
{
    Lexer *tokens = clauses->tokens;
    if (lexer_accept(tokens, "NOT NULL|PRIMARY KEY|KEY")) {
        column->not_null = true;
    } else if (lexer_accept(tokens, "AUTO_INCREMENT|SERIAL")) {
        column->not_null = column->auto_increment = true;
    } else if (lexer_accept(tokens, "AS")) {
        column->generated = true;
    } else if (lexer_accept(tokens, "WITH SYSTEM VERSIONING")) {
        clauses->flags |= ALTER_VERSIONING;
    } else if (lexer_accept(tokens, "REFERENCES")) {
        clauses->flags |= ALTER_ADDS_FOREIGN_KEY;
        lexer_next(tokens);
    } else if (lexer_accept(tokens, "DEFAULT|FOR|CONSTRAINT|=")) {
        if (tokens->token.kind == TOKEN_WORD && !at_clause_end(tokens) &&
            !lexer_is(tokens, "CHECK"))
            lexer_next(tokens); /* a name, which may be `first` */
    } else if (!lexer_accept(tokens, "UNIQUE KEY|SET NULL")) {
        lexer_skip(tokens);
    }
}

static bool take_definition(ColumnClauses *clauses, ColumnOp *column)
{
    Lexer *tokens = clauses->tokens;
    if (at_clause_end(tokens))
        return false;
    column->type = read_type(*tokens);
    /* That is TIMESTAMP's default unless explicit_defaults_for_timestamp is on. */
    bool implies_not_null = lexer_is(tokens, "TIMESTAMP");
    while (!at_clause_end(tokens) && !accept_place(tokens, column)) {
        if (lexer_accept(tokens, "NULL"))
            implies_not_null = false;
        else
            take_attribute(clauses, column);
    }
    column->not_null |= implies_not_null;
    return column->place != COLUMN_AFTER || column->after;
}

static bool add_one(ColumnClauses *clauses, bool conditional)
{
    if (lexer_is(clauses->tokens, KEYS))
        return add_key(clauses);
    ColumnOp *column = take_column(clauses, COLUMN_OP_ADD);
    if (!column)
        return false;
    column->conditional = conditional;
    return take_definition(clauses, column);
}

static bool take_add(ColumnClauses *clauses)
{
    lexer_accept(clauses->tokens, "COLUMN");
    bool conditional = lexer_accept(clauses->tokens, "IF NOT EXISTS");
    if (!lexer_accept(clauses->tokens, "("))
        return add_one(clauses, conditional);
    do {
        if (!add_one(clauses, conditional))
            return false;
    } while (lexer_accept(clauses->tokens, ","));
    return lexer_accept(clauses->tokens, ")");
}

static bool take_drop(ColumnClauses *clauses)
{
    if (lexer_is(clauses->tokens, "FOREIGN|CONSTRAINT"))
        clauses->flags |= ALTER_DROPS_CONSTRAINT;
    if (lexer_is(clauses->tokens, KEYS))
        return pass_clause(clauses);
    lexer_accept(clauses->tokens, "COLUMN");
    if (!take_column(clauses, COLUMN_OP_DROP))
        return false;
    lexer_accept(clauses->tokens, "RESTRICT|CASCADE");
    return at_clause_end(clauses->tokens);
}

static bool take_modify(ColumnClauses *clauses)
{
    ColumnOp *column = take_column(clauses, COLUMN_OP_MODIFY);
    if (!column)
        return false;
    column->new_name = g_strdup(column->name);
    return take_definition(clauses, column);
}

static bool take_change(ColumnClauses *clauses)
{
    ColumnOp *column = take_column(clauses, COLUMN_OP_MODIFY);
    if (!column)
        return false;
    column->new_name = take_column_name(clauses->tokens);
    return column->new_name && take_definition(clauses, column);
}

static bool take_rename(ColumnClauses *clauses)
{
    ColumnOp *column = take_column(clauses, COLUMN_OP_RENAME);
    if (!column || !lexer_accept(clauses->tokens, "TO"))
        return false;
    column->new_name = identifier_take(clauses->tokens);
    return column->new_name && at_clause_end(clauses->tokens);
}

bool column_clause_take(ColumnClauses *clauses)
{
    Lexer *tokens = clauses->tokens;
    if (lexer_accept(tokens, "ADD"))
        return take_add(clauses);
    if (lexer_accept(tokens, "DROP"))
        return take_drop(clauses);
    if (lexer_accept(tokens, "MODIFY COLUMN|MODIFY"))
        return take_modify(clauses);
    if (lexer_accept(tokens, "CHANGE COLUMN|CHANGE"))
        return take_change(clauses);
    if (lexer_accept(tokens, "RENAME COLUMN"))
        return take_rename(clauses);
    return lexer_accept(tokens, "ALTER|RENAME INDEX|RENAME KEY") && pass_clause(clauses);
}

void column_op_clear(void *column_op)
{
    ColumnOp *column = column_op;
    g_free(column->name);
    g_free(column->new_name);
    g_free(column->after);
    g_free(column->type);
}
