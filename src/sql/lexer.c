#include "cachetail/sql/lexer.h"

/* A character set in which a character's second byte can look like a backslash or a backtick.
 * Second bytes are 0x40 to 0x7e, and the range given here. */
typedef struct DoubleBytes {
    const char *charset;
    uint8_t first[2][2];
    uint8_t second[2];
} DoubleBytes;

static const DoubleBytes DOUBLE_BYTES[] = {
    {"big5", {{0xa1, 0xf9}, {0xa1, 0xf9}}, {0xa1, 0xfe}},
    {"cp932", {{0x81, 0x9f}, {0xe0, 0xfc}}, {0x80, 0xfc}},
    {"gb18030", {{0x81, 0xfe}, {0x81, 0xfe}}, {0x80, 0xfe}},
    {"gbk", {{0x81, 0xfe}, {0x81, 0xfe}}, {0x80, 0xfe}},
    {"sjis", {{0x81, 0x9f}, {0xe0, 0xfc}}, {0x80, 0xfc}},
};

enum {
    NO_BYTE = -1,
    VERSION_DIGITS = 5
};

static int byte_at(const Lexer *lexer, size_t at)
{
    return at < lexer->text.len ? lexer->text.data[at] : NO_BYTE;
}

static bool text_at(const Lexer *lexer, size_t at, const char *text)
{
    for (; *text; text++, at++)
        if (byte_at(lexer, at) != *text)
            return false;
    return true;
}

static bool is_space(int byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static bool is_word_byte(int byte)
{
    return byte >= 0x80 || byte == '_' || byte == '$' || g_ascii_isalnum(byte);
}

static bool within(int byte, const uint8_t range[2])
{
    return byte >= range[0] && byte <= range[1];
}

static size_t after_character(const Lexer *lexer, size_t at)
{
    const DoubleBytes *set = lexer->double_bytes;
    if (!set)
        return at + 1;
    int first = byte_at(lexer, at), second = byte_at(lexer, at + 1);
    bool pair = (within(first, set->first[0]) || within(first, set->first[1])) &&
                ((second >= 0x40 && second <= 0x7e) || within(second, set->second));
    return at + 1 + pair;
}

static size_t after_digits(const Lexer *lexer, size_t at)
{
    while (g_ascii_isdigit(byte_at(lexer, at)))
        at++;
    return at;
}

/* A versioned comment's version has five digits or six. MySQL reads a sixth only before a space. */
static size_t after_version(const Lexer *lexer, size_t at)
{
    size_t digits = after_digits(lexer, at) - at, longest = VERSION_DIGITS + 1;
    if (digits >= longest && (lexer->dialect.mariadb || is_space(byte_at(lexer, at + longest))))
        return at + longest;
    return digits >= VERSION_DIGITS ? at + VERSION_DIGITS : at;
}

/* A versioned comment may hold another comment. MySQL 5.7 logs the inner one as it was, even
 * when it has blanked the outer one's mark, and then nothing shows which end is the right one. */
static bool skip_block_comment(const Lexer *lexer, size_t *at)
{
    size_t inside = *at + 2;
    bool may_nest = !lexer->dialect.mariadb && !lexer->dialect.from_user &&
                    byte_at(lexer, inside) == ' ' && after_version(lexer, inside + 1) > inside + 1;
    for (; !text_at(lexer, inside, "*/"); inside++)
        if (byte_at(lexer, inside) == NO_BYTE || (may_nest && text_at(lexer, inside, "/*")))
            return false;
    *at = inside + 2;
    return true;
}

static bool starts_line_comment(const Lexer *lexer, size_t at)
{
    int third = byte_at(lexer, at + 2);
    return text_at(lexer, at, "#") || (text_at(lexer, at, "--") && (third <= ' ' || third == 0x7f));
}

static bool starts_versioned_comment(const Lexer *lexer, size_t at)
{
    bool may_be_mariadb = lexer->dialect.mariadb || lexer->dialect.from_user;
    return text_at(lexer, at, "/*!") || (may_be_mariadb && text_at(lexer, at, "/*M!"));
}

/* False at a comment that cannot be read. */
static bool skip_blanks(Lexer *lexer, size_t *at)
{
    for (;;) {
        if (is_space(byte_at(lexer, *at))) {
            ++*at;
        } else if (starts_line_comment(lexer, *at)) {
            while (byte_at(lexer, *at) != '\n' && byte_at(lexer, *at) != NO_BYTE)
                ++*at;
        } else if (lexer->in_versioned_comment && text_at(lexer, *at, "*/")) {
            lexer->in_versioned_comment = false;
            *at += 2;
        } else if (!text_at(lexer, *at, "/*")) {
            return true;
        } else if (starts_versioned_comment(lexer, *at)) {
            if (lexer->dialect.from_user)
                return false;
            lexer->in_versioned_comment = true;
            *at = after_version(lexer, *at + (text_at(lexer, *at + 2, "!") ? 3 : 4));
        } else if (!skip_block_comment(lexer, at)) {
            return false;
        }
    }
}

/* MariaDB reads [name] under sql_mode=MSSQL. Nowhere else can a bracket stand outside quotes. */
static int closing_quote(int byte)
{
    if (byte == '[')
        return ']';
    return byte == '`' || byte == '"' || byte == '\'' ? byte : NO_BYTE;
}

static TokenKind read_quoted(const Lexer *lexer, size_t *at)
{
    int quote = closing_quote(byte_at(lexer, (*at)++));
    bool string = quote == '\'' || (quote == '"' && !lexer->dialect.ansi_quotes);
    bool after_backslash = false;
    for (int byte; (byte = byte_at(lexer, *at)) != NO_BYTE; after_backslash = byte == '\\') {
        if (byte == quote && byte_at(lexer, *at + 1) != quote) {
            ++*at;
            /* A prepared statement is logged with the sql_mode of its EXECUTE. If 'it\'s' seems to
             * end before the s, it was read with another. */
            if (string && lexer->dialect.no_backslash_escapes && after_backslash &&
                is_word_byte(byte_at(lexer, *at)))
                return TOKEN_BROKEN;
            return string ? TOKEN_STRING : TOKEN_NAME;
        }
        bool escape = byte == '\\' && string && !lexer->dialect.no_backslash_escapes;
        *at = byte == quote || escape ? *at + 2 : after_character(lexer, *at);
    }
    return TOKEN_BROKEN;
}

/* The end of a number with a point or an exponent, which a word may follow with no space. */
static size_t after_real_number(const Lexer *lexer, size_t start)
{
    size_t whole = after_digits(lexer, start), end = whole;
    if (byte_at(lexer, end) == '.')
        end = after_digits(lexer, end + 1);
    if (whole == start && end <= start + 1)
        return start;
    if (text_at(lexer, end, "e") || text_at(lexer, end, "E")) {
        size_t exponent = end + 1 + (text_at(lexer, end + 1, "-") || text_at(lexer, end + 1, "+"));
        if (g_ascii_isdigit(byte_at(lexer, exponent)))
            end = after_digits(lexer, exponent);
    }
    return end > whole ? end : start;
}

/* A name in backticks may hold a brace. */
static TokenKind read_placeholder(const Lexer *lexer, size_t *at)
{
    bool in_backticks = false;
    for (int byte; (byte = byte_at(lexer, (*at)++)) != NO_BYTE;) {
        if (byte == '`')
            in_backticks = !in_backticks;
        else if (byte == '}' && !in_backticks)
            return TOKEN_PLACEHOLDER;
    }
    return TOKEN_BROKEN;
}

static size_t after_symbol(const Lexer *lexer, size_t at)
{
    static const char *const operators[] = {"<=>", "->>", "->", "<=", ">=", "<>",
                                            "!=",  "<<",  ">>", "&&", "||", ":="};
    for (size_t i = 0; lexer->dialect.from_user && i < G_N_ELEMENTS(operators); i++)
        if (text_at(lexer, at, operators[i]))
            return at + strlen(operators[i]);
    return at + 1;
}

/* `touches` says that no blank lies between this token and the one before. */
static TokenKind read_token(const Lexer *lexer, size_t *at, bool touches)
{
    int byte = byte_at(lexer, *at);
    if (byte == NO_BYTE)
        return lexer->in_versioned_comment ? TOKEN_BROKEN : TOKEN_END;
    if (byte == '{' && lexer->dialect.from_user)
        return read_placeholder(lexer, at);
    if (closing_quote(byte) != NO_BYTE && !(byte == '[' && lexer->dialect.from_user))
        return read_quoted(lexer, at);

    /* After a dot or an @, and before a dot, a word is a name and never a keyword. */
    const Token *before = &lexer->token;
    bool qualified = touches && before->kind == TOKEN_SYMBOL &&
                     (before->text.data[0] == '.' || before->text.data[0] == '@');
    size_t number_end = after_real_number(lexer, *at);
    if (number_end > *at && !qualified && !(touches && before->kind == TOKEN_NAME)) {
        *at = number_end;
        return TOKEN_WORD;
    }
    if (!is_word_byte(byte)) {
        *at = after_symbol(lexer, *at);
        return TOKEN_SYMBOL;
    }
    while (is_word_byte(byte_at(lexer, *at)))
        *at = after_character(lexer, *at);
    bool qualifies = byte_at(lexer, *at) == '.' && is_word_byte(byte_at(lexer, *at + 1));
    return qualified || qualifies ? TOKEN_NAME : TOKEN_WORD;
}

static void read_from(Lexer *lexer, size_t from)
{
    size_t start = from;
    bool readable = skip_blanks(lexer, &start);
    size_t end = start;
    TokenKind kind = readable ? read_token(lexer, &end, start == from) : TOKEN_BROKEN;
    lexer->token = (Token){.kind = kind, .offset = start};
    if (!lexer_done(lexer))
        lexer->token.text = bytes_of(lexer->text.data + start, end - start);
}

Lexer lexer_start(Bytes text, SqlDialect dialect)
{
    Lexer lexer = {.text = text, .dialect = dialect};
    for (size_t i = 0; i < G_N_ELEMENTS(DOUBLE_BYTES); i++)
        if (g_strcmp0(dialect.charset, DOUBLE_BYTES[i].charset) == 0)
            lexer.double_bytes = &DOUBLE_BYTES[i];
    read_from(&lexer, 0);
    return lexer;
}

bool lexer_done(const Lexer *lexer)
{
    return lexer->token.kind == TOKEN_END || lexer->token.kind == TOKEN_BROKEN;
}

void lexer_next(Lexer *lexer)
{
    if (!lexer_done(lexer))
        read_from(lexer, lexer->token.offset + lexer->token.text.len);
}

/* Whether the token is the pattern's first keyword or symbol. */
static bool starts_pattern(const Token *token, const char *pattern)
{
    if (token->kind != TOKEN_WORD && token->kind != TOKEN_SYMBOL)
        return false;
    for (size_t i = 0; i < token->text.len; i++, pattern++)
        if (!*pattern || *pattern != g_ascii_toupper(token->text.data[i]))
            return false;
    return !*pattern || *pattern == ' ' || *pattern == '|';
}

static bool accept_alternative(Lexer *lexer, const char *pattern)
{
    if (!starts_pattern(&lexer->token, pattern))
        return false;
    Lexer ahead = *lexer;
    do {
        pattern += ahead.token.text.len;
        lexer_next(&ahead);
        if (*pattern != ' ') {
            *lexer = ahead;
            return true;
        }
    } while (starts_pattern(&ahead.token, ++pattern));
    return false;
}

bool lexer_accept(Lexer *lexer, const char *pattern)
{
    while (!accept_alternative(lexer, pattern)) {
        pattern = strchr(pattern, '|');
        if (!pattern)
            return false;
        pattern++;
    }
    return true;
}

bool lexer_is(const Lexer *lexer, const char *pattern)
{
    Lexer ahead = *lexer;
    return lexer_accept(&ahead, pattern);
}

bool lexer_find(Lexer *lexer, const char *pattern)
{
    for (; !lexer_done(lexer); lexer_next(lexer))
        if (lexer_accept(lexer, pattern))
            return true;
    return false;
}

void lexer_skip(Lexer *lexer)
{
    size_t depth = 0;
    do {
        if (starts_pattern(&lexer->token, "("))
            depth++;
        else if (depth > 0 && starts_pattern(&lexer->token, ")"))
            depth--;
        lexer_next(lexer);
    } while (depth > 0 && !lexer_done(lexer));
}

bool token_is_any(const Token *token, const char *choices)
{
    if (token->kind != TOKEN_WORD && token->kind != TOKEN_SYMBOL)
        return false;
    while (*choices) {
        size_t length = strcspn(choices, " ");
        if (length == token->text.len &&
            g_ascii_strncasecmp(choices, (const char *)token->text.data, length) == 0)
            return true;
        choices += length + strspn(choices + length, " ");
    }
    return false;
}

char token_quote(const Token *token)
{
    bool may_be_quoted = token->kind == TOKEN_NAME || token->kind == TOKEN_STRING;
    int quote = may_be_quoted ? closing_quote(token->text.data[0]) : NO_BYTE;
    return quote == NO_BYTE ? 0 : (char)quote;
}

void token_append_unquoted(GString *out, const Token *token)
{
    char quote = token_quote(token);
    if (quote == 0) {
        bytes_append(out, token->text);
        return;
    }
    const char *text = (const char *)token->text.data;
    for (size_t i = 1; i + 1 < token->text.len; i += text[i] == quote ? 2 : 1)
        g_string_append_c(out, text[i]);
}
