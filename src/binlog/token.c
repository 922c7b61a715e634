#include "cachetail/binlog/token.h"

#include "cachetail/binlog/charset.h"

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

static int byte_at(const Tokenizer *tokens, size_t at)
{
    return at < tokens->query->text.len ? tokens->query->text.data[at] : NO_BYTE;
}

static bool text_at(const Tokenizer *tokens, size_t at, const char *text)
{
    for (; *text; text++, at++)
        if (byte_at(tokens, at) != *text)
            return false;
    return true;
}

static bool is_digit(int byte)
{
    return byte >= '0' && byte <= '9';
}

static bool is_space(int byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static bool is_word_byte(int byte)
{
    return byte >= 0x80 || byte == '_' || byte == '$' || (byte > 0 && g_ascii_isalnum(byte));
}

static bool within(int byte, const uint8_t range[2])
{
    return byte >= range[0] && byte <= range[1];
}

static size_t after_character(const Tokenizer *tokens, size_t at)
{
    const DoubleBytes *set = tokens->double_bytes;
    if (!set)
        return at + 1;
    int first = byte_at(tokens, at), second = byte_at(tokens, at + 1);
    bool pair = (within(first, set->first[0]) || within(first, set->first[1])) &&
                ((second >= 0x40 && second <= 0x7e) || within(second, set->second));
    return at + 1 + pair;
}

static size_t after_digits(const Tokenizer *tokens, size_t at)
{
    while (is_digit(byte_at(tokens, at)))
        at++;
    return at;
}

static size_t after_version(const Tokenizer *tokens, size_t at)
{
    size_t digits = after_digits(tokens, at) - at, longest = VERSION_DIGITS + 1;
    if (digits >= longest &&
        (tokens->flavor == FLAVOR_MARIADB || is_space(byte_at(tokens, at + longest))))
        return at + longest;
    return digits >= VERSION_DIGITS ? at + VERSION_DIGITS : at;
}

/* A versioned comment may hold another comment. MySQL 5.7 logs the inner one as it was, even
 * when it has blanked the outer one's mark, and then nothing shows which end is the right one. */
static bool skip_block_comment(const Tokenizer *tokens, size_t *at)
{
    size_t inside = *at + 2;
    bool may_nest = tokens->flavor == FLAVOR_MYSQL && byte_at(tokens, inside) == ' ' &&
                    after_version(tokens, inside + 1) > inside + 1;
    for (; !text_at(tokens, inside, "*/"); inside++)
        if (byte_at(tokens, inside) == NO_BYTE || (may_nest && text_at(tokens, inside, "/*")))
            return false;
    *at = inside + 2;
    return true;
}

static bool starts_line_comment(const Tokenizer *tokens, size_t at)
{
    int third = byte_at(tokens, at + 2);
    return text_at(tokens, at, "#") ||
           (text_at(tokens, at, "--") && (third <= ' ' || third == 0x7f));
}

static bool skip_blanks(Tokenizer *tokens, size_t *at)
{
    for (;;) {
        if (is_space(byte_at(tokens, *at))) {
            ++*at;
        } else if (starts_line_comment(tokens, *at)) {
            while (byte_at(tokens, *at) != '\n' && byte_at(tokens, *at) != NO_BYTE)
                ++*at;
        } else if (tokens->in_versioned_comment && text_at(tokens, *at, "*/")) {
            tokens->in_versioned_comment = false;
            *at += 2;
        } else if (!text_at(tokens, *at, "/*")) {
            return true;
        } else if (text_at(tokens, *at + 2, "!") ||
                   (tokens->flavor == FLAVOR_MARIADB && text_at(tokens, *at + 2, "M!"))) {
            tokens->in_versioned_comment = true;
            *at = after_version(tokens, *at + (text_at(tokens, *at + 2, "!") ? 3 : 4));
        } else if (!skip_block_comment(tokens, at)) {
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

static TokenKind read_quoted(const Tokenizer *tokens, size_t *at)
{
    int quote = closing_quote(byte_at(tokens, (*at)++));
    bool string = quote == '\'' || (quote == '"' && !tokens->query->ansi_quotes);
    bool after_backslash = false;
    for (int byte; (byte = byte_at(tokens, *at)) != NO_BYTE; after_backslash = byte == '\\') {
        if (byte == quote && byte_at(tokens, *at + 1) != quote) {
            ++*at;
            /* A prepared statement is logged with the sql_mode of its EXECUTE. If 'it\'s' seems to
             * end before the s, it was read with another. */
            if (string && tokens->query->no_backslash_escapes && after_backslash &&
                is_word_byte(byte_at(tokens, *at)))
                return TOKEN_BROKEN;
            return string ? TOKEN_STRING : TOKEN_NAME;
        }
        bool escape = byte == '\\' && string && !tokens->query->no_backslash_escapes;
        *at = byte == quote || escape ? *at + 2 : after_character(tokens, *at);
    }
    return TOKEN_BROKEN;
}

/* The end of a number with a point or an exponent, which a word may follow with no space. */
static size_t after_real_number(const Tokenizer *tokens, size_t start)
{
    size_t whole = after_digits(tokens, start), end = whole;
    if (byte_at(tokens, end) == '.')
        end = after_digits(tokens, end + 1);
    if (whole == start && end <= start + 1)
        return start;
    if (text_at(tokens, end, "e") || text_at(tokens, end, "E")) {
        size_t exponent =
            end + 1 + (text_at(tokens, end + 1, "-") || text_at(tokens, end + 1, "+"));
        if (is_digit(byte_at(tokens, exponent)))
            end = after_digits(tokens, exponent);
    }
    return end > whole ? end : start;
}

/* `touches` says that no blank lies between this token and the one before. */
static TokenKind read_token(const Tokenizer *tokens, size_t *at, bool touches)
{
    int byte = byte_at(tokens, *at);
    if (byte == NO_BYTE)
        return tokens->in_versioned_comment ? TOKEN_BROKEN : TOKEN_END;
    if (closing_quote(byte) != NO_BYTE)
        return read_quoted(tokens, at);

    const Token *before = &tokens->token;
    bool qualified = touches && before->kind == TOKEN_SYMBOL &&
                     (before->text.data[0] == '.' || before->text.data[0] == '@');
    size_t number_end = after_real_number(tokens, *at);
    if (number_end > *at && !qualified && !(touches && before->kind == TOKEN_NAME)) {
        *at = number_end;
        return TOKEN_WORD;
    }
    if (!is_word_byte(byte)) {
        ++*at;
        return TOKEN_SYMBOL;
    }
    while (is_word_byte(byte_at(tokens, *at)))
        *at = after_character(tokens, *at);
    bool qualifies = byte_at(tokens, *at) == '.' && is_word_byte(byte_at(tokens, *at + 1));
    return qualified || qualifies ? TOKEN_NAME : TOKEN_WORD;
}

static void read_from(Tokenizer *tokens, size_t from)
{
    size_t start = from;
    bool readable = skip_blanks(tokens, &start);
    size_t end = start;
    TokenKind kind = readable ? read_token(tokens, &end, start == from) : TOKEN_BROKEN;
    tokens->token = (Token){.kind = kind};
    if (!token_done(tokens))
        tokens->token.text = bytes_of(tokens->query->text.data + start, end - start);
}

Tokenizer token_start(const QueryEvent *query, Flavor flavor)
{
    Tokenizer tokens = {.query = query, .flavor = flavor};
    for (size_t i = 0; i < G_N_ELEMENTS(DOUBLE_BYTES); i++)
        if (g_strcmp0(query->charset, DOUBLE_BYTES[i].charset) == 0)
            tokens.double_bytes = &DOUBLE_BYTES[i];
    read_from(&tokens, 0);
    return tokens;
}

bool token_done(const Tokenizer *tokens)
{
    return tokens->token.kind == TOKEN_END || tokens->token.kind == TOKEN_BROKEN;
}

void token_next(Tokenizer *tokens)
{
    Bytes text = tokens->token.text;
    if (!token_done(tokens))
        read_from(tokens, text.data + text.len - tokens->query->text.data);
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

static bool accept_alternative(Tokenizer *tokens, const char *pattern)
{
    if (!starts_pattern(&tokens->token, pattern))
        return false;
    Tokenizer ahead = *tokens;
    do {
        pattern += ahead.token.text.len;
        token_next(&ahead);
        if (*pattern != ' ') {
            *tokens = ahead;
            return true;
        }
    } while (starts_pattern(&ahead.token, ++pattern));
    return false;
}

bool token_accept(Tokenizer *tokens, const char *pattern)
{
    while (!accept_alternative(tokens, pattern)) {
        pattern = strchr(pattern, '|');
        if (!pattern)
            return false;
        pattern++;
    }
    return true;
}

bool token_is(const Tokenizer *tokens, const char *pattern)
{
    Tokenizer ahead = *tokens;
    return token_accept(&ahead, pattern);
}

bool token_find(Tokenizer *tokens, const char *pattern)
{
    for (; !token_done(tokens); token_next(tokens))
        if (token_accept(tokens, pattern))
            return true;
    return false;
}

void token_skip(Tokenizer *tokens)
{
    size_t depth = 0;
    do {
        if (starts_pattern(&tokens->token, "("))
            depth++;
        else if (depth > 0 && starts_pattern(&tokens->token, ")"))
            depth--;
        token_next(tokens);
    } while (depth > 0 && !token_done(tokens));
}

static bool is_utf8(Bytes text)
{
    return g_utf8_validate_len((const char *)text.data, text.len, NULL);
}

static char *name_to_utf8(const char *charset, Bytes name)
{
    g_autoptr(GString) scratch = g_string_new("");
    Bytes utf8;
    if (!charset_to_utf8(charset_find(charset ? charset : "ascii"), name, scratch, &utf8) ||
        utf8.len == 0 || !is_utf8(utf8))
        return NULL;
    /* Statements that a server writes itself, as for CREATE ... SELECT, are in UTF-8 whatever their
     * event says. So a name that reads in both ways is in doubt. */
    if (!bytes_equal(name, utf8) && is_utf8(name))
        return NULL;
    return g_strndup((const char *)utf8.data, utf8.len);
}

/* Some character sets end a word at a space that is not ASCII's, such as latin1's 0xa0. */
static bool has_blank(const char *name)
{
    for (; *name; name = g_utf8_next_char(name))
        if (g_unichar_isspace(g_utf8_get_char(name)) || g_unichar_iscntrl(g_utf8_get_char(name)))
            return true;
    return false;
}

static char *bare_name(const Tokenizer *tokens)
{
    g_autofree char *name = name_to_utf8(tokens->query->charset, tokens->token.text);
    return name && !has_blank(name) ? g_steal_pointer(&name) : NULL;
}

static char *quoted_name(const Tokenizer *tokens, int quote)
{
    Bytes inside = bytes_of(tokens->token.text.data + 1, tokens->token.text.len - 2);
    /* Servers undo doubled quotes byte by byte, and so garble a character that ends in one. */
    if (tokens->double_bytes && memchr(inside.data, quote, inside.len))
        return NULL;
    /* A string where a name must be was a name under the sql_mode of its PREPARE. */
    if (tokens->token.kind == TOKEN_STRING &&
        (quote != '"' || memchr(inside.data, '\\', inside.len)))
        return NULL;
    g_autoptr(GString) name = g_string_new("");
    for (size_t i = 0; i < inside.len; i += inside.data[i] == quote ? 2 : 1)
        g_string_append_c(name, inside.data[i]);
    return name_to_utf8(tokens->query->charset, bytes_of_string(name));
}

char *token_take_name(Tokenizer *tokens)
{
    if (token_done(tokens) || tokens->token.kind == TOKEN_SYMBOL)
        return NULL;
    int quote = closing_quote(tokens->token.text.data[0]);
    char *name = quote == NO_BYTE ? bare_name(tokens) : quoted_name(tokens, quote);
    if (name)
        token_next(tokens);
    return name;
}

bool token_take_table(Tokenizer *tokens, Bytes default_database, char **database, char **table)
{
    token_accept(tokens, "."); /* .table is an old way to name the default database */
    g_autofree char *last = token_take_name(tokens);
    g_autofree char *first = NULL;
    if (last && token_accept(tokens, ".")) {
        first = last;
        last = token_take_name(tokens);
    } else if (default_database.len > 0) {
        first = g_strndup((const char *)default_database.data, default_database.len);
    }
    if (!first || !last)
        return false;
    *database = g_steal_pointer(&first);
    *table = g_steal_pointer(&last);
    return true;
}
