/* A column's type in DDL, as the catalog would give it. */
#include "statement_parser.h"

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

char *statement_read_type(Lexer tokens)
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
