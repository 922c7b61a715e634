#include "cachetail/sql/user_statement.h"

#include "cachetail/base/error.h"
#include "cachetail/sql/names.h"

/* Our connections speak utf8mb4, with an empty sql_mode. */
static const SqlDialect DIALECT = {.charset = "utf8mb4", .from_user = true};

/* ---- What a statement may hold ---- */

static bool looks_like_placeholder(const char *at)
{
    if (*at != '{' || g_ascii_isdigit(at[1]))
        return false;
    Lexer inside = lexer_start(bytes_of(at + 1, strcspn(at + 1, "{}")), DIALECT);
    const Token *word = &inside.token;
    return word->kind == TOKEN_WORD && word->offset == 0 && at[1 + word->text.len] == '}';
}

/* From the opening quote at `start`, to `end`. */
static bool check_quoted(const char *start, const char *end, GError **error)
{
    char quote = *start;
    for (const char *at = start + 1; at < end; at++) {
        if (looks_like_placeholder(at))
            return error_config(error,
                                "%.*s} is inside quotes; remove them, since values go in as data. "
                                "CONCAT() joins one to other text",
                                (int)strcspn(at, "}"), at);
        if (*at != '\\' || quote == '`')
            continue;
        /* Under NO_BACKSLASH_ESCAPES the string would end here, and a value could become SQL. */
        if (at[1] == quote)
            return error_config(error, "what \\%c means depends on sql_mode; write %c%c", quote,
                                quote, quote);
        if (at[1] == '\\')
            at++;
    }
    return true;
}

/* The column's name, from the placeholder that starts at `at`. */
static const char *read_placeholder(const char *at, GError **error)
{
    at++;
    const char *name = name_read_column(&at, error);
    if (name == NULL || *at == '}')
        return name;
    error_config(error, "{%s} takes no filter here; use SQL's functions", name);
    return NULL;
}

static bool fail_broken(const char *at, GError **error)
{
    if (*at == '{') {
        read_placeholder(at, error);
        return false;
    }
    if (*at != '/')
        return check_quoted(at, at + strlen(at), error) &&
               error_config(error, "a %c is not closed; add the second one", *at);
    if (strstr(at + 2, "*/") == NULL)
        return error_config(error, "a comment is not closed; add */");
    return error_config(error, "a /*! comment holds SQL; write that outside the comment");
}

static bool check_start(const Token *tokens, GError **error)
{
    while (token_is_any(tokens, "("))
        tokens++;
    if (token_is_any(tokens, "SELECT WITH"))
        return true;
    if (tokens->kind == TOKEN_END)
        return error_config(error, "it is empty; write one SELECT");
    if (tokens->kind != TOKEN_WORD)
        return error_config(error, "it does not start with SELECT; write one SELECT");
    g_autofree char *word = g_ascii_strup((const char *)tokens->text.data, tokens->text.len);
    return error_config(error, "it starts with %s; write one SELECT", word);
}

static bool check_token(const Token *token, GError **error)
{
    const char *text = (const char *)token->text.data;
    if (token_quote(token) != 0)
        return check_quoted(text, text + token->text.len, error);
    /* INSERT() and REPLACE() are functions too, and are no statements after WITH. */
    if (!token_is_any(token, "INTO UPDATE DELETE"))
        return true;
    g_autofree char *word = g_ascii_strup(text, token->text.len);
    return error_config(error, "%s would write or lock; write a SELECT that only reads", word);
}

/* How the token changes the depth of brackets. */
static int nesting(const Token *token)
{
    return token_is_any(token, "(") - token_is_any(token, ")");
}

static bool check_tokens(const Token *tokens, GError **error)
{
    int depth = 0;
    for (const Token *token = tokens; token->kind != TOKEN_END; token++) {
        if (!check_token(token, error))
            return false;
        depth += nesting(token);
        if (depth < 0)
            return error_config(error, "a \")\" closes nothing; remove it");
    }
    return depth == 0 || error_config(error, "a \"(\" is not closed; add \")\"");
}

/* ---- Parsing ---- */

static bool read_tokens(UserStatement *statement, GError **error)
{
    if (strlen(statement->text) > MAX_SELECT_BYTES)
        return error_config(error, "it is longer than the limit of %d bytes", MAX_SELECT_BYTES);
    if (!g_utf8_validate(statement->text, -1, NULL))
        return error_config(error, "it is not UTF-8");
    g_autoptr(GArray) tokens = g_array_new(false, false, sizeof(Token));
    Lexer lexer = lexer_start(bytes_of_text(statement->text), DIALECT);
    for (; !lexer_done(&lexer) && !lexer_is(&lexer, ";"); lexer_next(&lexer))
        g_array_append_val(tokens, lexer.token);
    lexer_accept(&lexer, ";");
    if (lexer.token.kind == TOKEN_BROKEN)
        return fail_broken(statement->text + lexer.token.offset, error);
    if (lexer.token.kind != TOKEN_END)
        return error_config(error, "there is more after the semicolon; write one SELECT");
    statement->token_count = tokens->len;
    g_array_append_val(tokens, lexer.token);
    statement->tokens = g_array_steal(tokens, NULL);
    return true;
}

/* What lies between the token and the one before it. Space stays as it is, since a server names a
 * column after the text of its expression. A comment goes, but its line break does not. */
static void append_gap(const UserStatement *statement, size_t number, GString *out)
{
    if (number == 0)
        return;
    const Token *token = &statement->tokens[number], *before = token - 1;
    const char *start = statement->text + before->offset + before->text.len;
    size_t length = statement->text + token->offset - start;
    if (strspn(start, " \t\n\v\f\r") < length)
        g_string_append(out, memchr(start, '\n', length) != NULL ? " \n" : " ");
    else if (length == 0 && token_is_any(before, "-") && token_is_any(token, "-"))
        g_string_append_c(out, ' '); /* or a space after them would start a comment */
    else
        bytes_append(out, bytes_of(start, length));
}

void user_statement_append(const UserStatement *statement, size_t first, size_t end, GString *out)
{
    for (size_t i = first; i < end; i++) {
        g_assert(statement->tokens[i].kind != TOKEN_PLACEHOLDER);
        append_gap(statement, i, out);
        bytes_append(out, statement->tokens[i].text);
    }
}

static bool cut_into_pieces(UserStatement *statement, GError **error)
{
    g_autoptr(GStrvBuilder) pieces = g_strv_builder_new(), columns = g_strv_builder_new();
    g_autoptr(GString) piece = g_string_new(NULL);
    for (size_t i = 0; i < statement->token_count; i++) {
        const Token *token = &statement->tokens[i];
        if (token->kind != TOKEN_PLACEHOLDER) {
            user_statement_append(statement, i, i + 1, piece);
            continue;
        }
        const char *name = read_placeholder((const char *)token->text.data, error);
        if (name == NULL)
            return false;
        g_strv_builder_add(columns, name);
        append_gap(statement, i, piece);
        g_strv_builder_add(pieces, piece->str);
        g_string_truncate(piece, 0);
    }
    g_strv_builder_add(pieces, piece->str);
    statement->sql = g_strv_builder_end(pieces);
    statement->columns = g_strv_builder_end(columns);
    statement->count = g_strv_length(statement->columns);
    statement->inputs = g_new0(size_t, statement->count);
    return true;
}

UserStatement *user_statement_parse_query(const char *text, GError **error)
{
    g_autoptr(UserStatement) statement = g_atomic_rc_box_new0(UserStatement);
    statement->text = g_strdup(text);
    if (!read_tokens(statement, error))
        return NULL;
    g_assert(statement->tokens != NULL);
    if (check_start(statement->tokens, error) && check_tokens(statement->tokens, error) &&
        cut_into_pieces(statement, error))
        statement->tree = select_parse(statement->text, statement->tokens, error);
    return statement->tree != NULL ? g_steal_pointer(&statement) : NULL;
}

UserStatement *user_statement_parse(const char *text, GError **error)
{
    g_autoptr(UserStatement) statement = user_statement_parse_query(text, error);
    if (statement == NULL || !statement->tree->has_parameters)
        return g_steal_pointer(&statement);
    error_config(error, "? is no placeholder here, nor are %%s and :name; name a column in "
                        "braces, such as {id}");
    return NULL;
}

UserStatement *user_statement_share(const UserStatement *statement)
{
    return g_atomic_rc_box_acquire((UserStatement *)statement);
}

static void user_statement_clear(void *data)
{
    UserStatement *statement = data;
    select_tree_free(statement->tree);
    g_free(statement->text);
    g_free(statement->tokens);
    g_strfreev(statement->sql);
    g_strfreev(statement->columns);
    g_free(statement->inputs);
}

void user_statement_free(UserStatement *statement)
{
    if (statement != NULL)
        g_atomic_rc_box_release_full(statement, user_statement_clear);
}

/* ---- What it reads ---- */

static bool is_name(const Token *token)
{
    return token->kind == TOKEN_WORD || token->kind == TOKEN_NAME;
}

bool user_statement_mentions(const UserStatement *statement, const char *name)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (const Token *token = statement->tokens; token->kind != TOKEN_END; token++) {
        if (!is_name(token))
            continue;
        token_append_unquoted(g_string_truncate(text, 0), token);
        if (name_equal(text->str, name))
            return true;
    }
    return false;
}

bool user_statement_reads_any_column(const UserStatement *statement)
{
    for (const Token *token = statement->tokens; token->kind != TOKEN_END; token++) {
        bool is_all_columns = token_is_any(token, "*") && token_is_any(token + 1, ", FROM");
        if (is_all_columns || token_is_any(token, "NATURAL TABLE"))
            return true;
    }
    return false;
}

bool user_statement_is_ordered(const UserStatement *statement)
{
    const Select *select = statement->tree->root;
    while (select->order->len == 0 && select->branches->len == 1)
        select = select->branches->pdata[0];
    return select->order->len > 0;
}

static bool is_operand(const Expression *expression)
{
    if (expression_calls(expression, "LOWER UPPER") && expression->operands->len == 1)
        expression = expression_at(expression->operands, 0);
    return expression->kind == EXPRESSION_COLUMN;
}

bool sql_equality_read(const Expression *whole, SqlEquality *equality, size_t *placeholder)
{
    bool is_equality = whole->kind == EXPRESSION_EQUAL || whole->kind == EXPRESSION_SAME ||
                       whole->kind == EXPRESSION_IN;
    for (size_t side = 0; is_equality && whole->operands->len == 2 && side < 2; side++) {
        const Expression *value = expression_at(whole->operands, side);
        const Expression *operand = expression_at(whole->operands, 1 - side);
        if (value->kind != EXPRESSION_PLACEHOLDER || !is_operand(operand))
            continue;
        *equality = (SqlEquality){whole, operand};
        *placeholder = value->first;
        return true;
    }
    return false;
}
