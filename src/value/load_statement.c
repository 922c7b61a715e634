#include "load_statement.h"

#include "cachetail/mysql/literal.h"

/* A placeholder, with the text before it. */
typedef struct {
    char *before;
    /* What it is compared with, and how, if the spelling must be tested. Otherwise NULL. These are
     * then not in the text before or after it. */
    char *operand;
    char *sign;
} LoadPiece;

struct LoadStatement {
    const Mapping *mapping;
    const Column *const *columns;
    LoadPiece *pieces; /* the last has only the text that ends the statement */
};

static char *write_tokens(const UserStatement *statement, size_t first, size_t end)
{
    GString *text = g_string_new(NULL);
    user_statement_append(statement, first, end, text);
    return g_string_free(text, false);
}

LoadStatement *load_statement_new(const Mapping *mapping, const Column *const *columns)
{
    const UserStatement *load = mapping->content->load;
    LoadPiece *pieces = g_new0(LoadPiece, load->count + 1);
    size_t count = 0, written = 0;
    for (size_t i = 0; i < load->token_count; i++) {
        if (load->tokens[i].kind != TOKEN_PLACEHOLDER)
            continue;
        bool is_text = columns[load->inputs[count]]->charset != NULL;
        LoadPiece *piece = &pieces[count++];
        SqlEquality taken = {.first = i, .end = i + 1};
        if (is_text && user_statement_find_equality(load, i, &taken)) {
            piece->operand = write_tokens(load, taken.operand, taken.operand_end);
            piece->sign = write_tokens(load, taken.sign, taken.sign + 1);
        }
        piece->before = write_tokens(load, written, taken.first);
        written = taken.end;
    }
    pieces[count].before = write_tokens(load, written, load->token_count);
    return g_memdup2(&(LoadStatement){mapping, columns, pieces}, sizeof(LoadStatement));
}

void load_statement_free(LoadStatement *statement)
{
    for (size_t i = 0; i <= statement->mapping->content->load->count; i++) {
        g_free(statement->pieces[i].before);
        g_free(statement->pieces[i].operand);
        g_free(statement->pieces[i].sign);
    }
    g_free(statement->pieces);
    g_free(statement);
}

static void append_bytes_of(GString *out, const char *function, const char *operand)
{
    g_string_append(g_string_append(out, "CAST("), function);
    g_string_append(g_string_append(out, "(CONVERT("), operand);
    g_string_append(out, " USING utf8mb4)) AS BINARY)");
}

static void append_spelling_test(GString *out, const char *operand, Bytes text, bool folds)
{
    sql_append_literal(g_string_append(out, " AND CAST("), text);
    append_bytes_of(g_string_append(out, " AS BINARY) IN ("), folds ? "LOWER" : "", operand);
    if (folds)
        append_bytes_of(g_string_append_c(out, ','), "UPPER", operand);
    g_string_append_c(out, ')');
}

void load_statement_append(const LoadStatement *statement, size_t key, const Value *values,
                           GString *out)
{
    const UserStatement *load = statement->mapping->content->load;
    for (size_t i = 0; i < load->count; i++) {
        const LoadPiece *piece = &statement->pieces[i];
        size_t input = load->inputs[i];
        const Value *value = &values[input];
        bool folds = content_key_folds(statement->mapping->keys[key], input);
        g_string_append(out, piece->before);
        if (piece->operand != NULL)
            g_string_append(g_string_append(g_string_append(out, " ("), piece->operand),
                            piece->sign);
        sql_append_collated(out, value, statement->columns[input],
                            folds ? SQL_COLLATE_AS_COLUMN : SQL_COLLATE_EXACTLY);
        if (piece->operand == NULL)
            continue;
        if (value->state == VALUE_KNOWN)
            append_spelling_test(out, piece->operand, value->text, folds);
        g_string_append(out, ") ");
    }
    g_string_append(out, statement->pieces[load->count].before);
}
