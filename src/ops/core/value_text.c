#include "cachetail/ops/value_text.h"

#include <inttypes.h>
#include <zlib.h>

#define SHORTEST_TELLING 3
#define LONGEST_TELLING 48

/* ---- Reading ---- */

/* gzip or zlib, as far as it goes. NULL if it is neither. */
static GString *inflate_start(Bytes raw)
{
    z_stream stream = {.next_in = (Bytef *)raw.data, .avail_in = (uInt)raw.len};
    if (raw.len < 8 || (raw.data[0] != 0x1f && raw.data[0] != 0x78) ||
        inflateInit2(&stream, MAX_WBITS + 32) != Z_OK)
        return NULL;
    g_autoptr(GString) out = g_string_set_size(g_string_new(NULL), MOST_VALUE_BYTES);
    stream.next_out = (Bytef *)out->str;
    stream.avail_out = MOST_VALUE_BYTES;
    int status = inflate(&stream, Z_SYNC_FLUSH);
    g_string_truncate(out, stream.total_out);
    inflateEnd(&stream);
    return (status == Z_OK || status == Z_STREAM_END) && out->len > 0 ? g_steal_pointer(&out)
                                                                      : NULL;
}

/* The unit of a "\uXXXX" at `at`, or 0. */
static gunichar read_escape(Bytes text, size_t at)
{
    if (at + 6 > text.len || text.data[at] != '\\' || text.data[at + 1] != 'u')
        return 0;
    gunichar unit = 0;
    for (size_t i = at + 2; i < at + 6; i++) {
        if (!g_ascii_isxdigit(text.data[i]))
            return 0;
        unit = unit << 4 | (gunichar)g_ascii_xdigit_value((char)text.data[i]);
    }
    return unit;
}

static void append_unescaped(GString *out, Bytes text)
{
    for (size_t at = 0; at < text.len;) {
        gunichar unit = read_escape(text, at);
        gunichar low = (unit & 0xfc00) == 0xd800 ? read_escape(text, at + 6) : 0;
        if (unit != 0) {
            g_string_append_unichar(out, low != 0 ? 0x10000 + ((unit & 0x3ff) << 10) + (low & 0x3ff)
                                                  : unit);
            at += low != 0 ? 12 : 6;
            continue;
        }
        at += text.data[at] == '\\' && at + 1 < text.len && text.data[at + 1] == '/';
        g_string_append_c(out, (char)text.data[at++]);
    }
}

static bool take_ends(Bytes *text, const char *start, const char *end)
{
    size_t before = strlen(start), after = strlen(end);
    if (text->len <= before + after || !bytes_start_with(*text, bytes_of_text(start)) ||
        memcmp(text->data + text->len - after, end, after) != 0)
        return false;
    *text = bytes_of(text->data + before, text->len - before - after);
    return true;
}

static bool read_written_number(Bytes text, GString *out)
{
    if (!take_ends(&text, "i:", ";") && take_ends(&text, "s:", "\";")) {
        const uint8_t *quote = memchr(text.data, '"', text.len);
        text =
            quote != NULL ? bytes_of(quote + 1, text.len - (size_t)(quote + 1 - text.data)) : text;
    }
    take_ends(&text, "\"", "\"");
    for (size_t i = 0; i < text.len; i++)
        if (!g_ascii_isdigit(text.data[i]) && (i > 0 || text.data[i] != '-'))
            return false;
    bytes_append(out, text);
    return text.len > 0;
}

static uint64_t read_integer(const uint8_t *data, size_t len, bool is_big_endian)
{
    uint64_t number = 0;
    for (size_t i = 0; i < len; i++)
        number = number << 8 | data[is_big_endian ? i : len - 1 - i];
    return number;
}

/* The 10 bytes of a datetime, as seconds since 1970. */
static uint64_t read_pickled_time(const uint8_t *data)
{
    uint64_t year = read_integer(data, 2, true), month = data[2] & 0x7f;
    if (year < 1970 || year > 9999 || month < 1 || month > 12)
        return 0;
    year -= month <= 2; /* so that a leap day comes last */
    uint64_t days = year * 365 + year / 4 - year / 100 + year / 400 +
                    (153 * ((month + 9) % 12) + 2) / 5 + data[3];
    return (days - 719469) * 86400 + (uint64_t)data[4] * 3600 + (uint64_t)data[5] * 60 + data[6];
}

/* How many bytes follow an opcode; or, below 0, how many give that number. */
static int measure_opcode(uint8_t opcode)
{
    static const struct {
        int length;
        const char *opcodes;
    } kinds[] = {{1, "\x80Kqh"},
                 {2, "M"},
                 {4, "Jrj"},
                 {8, "\x95G"},
                 {-1, "\x8a\x8c"
                      "CU"},
                 {-4, "XBT\x8b"}};
    for (size_t i = 0; opcode != 0 && i < G_N_ELEMENTS(kinds); i++)
        if (strchr(kinds[i].opcodes, (char)opcode) != NULL)
            return kinds[i].length;
    return 0;
}

/* Returns whether that is all that it holds. */
static bool list_pickled_numbers(Bytes raw, GString *out)
{
    size_t others = 0, numbers = 0;
    for (size_t at = 0, len = 0; at < raw.len; at += len) {
        uint8_t opcode = raw.data[at++];
        int measure = measure_opcode(opcode);
        len = (size_t)abs(measure);
        if (measure < 0 && len <= raw.len - at) {
            at += len;
            len = read_integer(raw.data + at - len, len, false);
        }
        for (int lines = 0; opcode == 'c' && lines < 2 && at + len < raw.len;)
            lines += raw.data[at + len++] == '\n';
        if (len > raw.len - at)
            return false;
        const uint8_t *data = raw.data + at;
        size_t before = out->len;
        if (opcode == 'K' || opcode == 'M' || opcode == 'J' || (opcode == 0x8a && len <= 8)) {
            g_string_append_printf(out, "\n%" PRIu64, read_integer(data, len, false));
        } else if (opcode == 'C' && len == 10) {
            g_string_append_printf(out, "\n%" PRIu64, read_pickled_time(data));
        } else if (opcode == 'G') {
            double real = 0;
            memcpy(&real, &(uint64_t){read_integer(data, len, true)}, sizeof real);
            g_string_append_printf(out, "\n%.15g", real);
        }
        numbers += out->len > before;
        others += out->len == before && opcode != 0x80 && opcode != 0x95 && opcode != '.';
    }
    return numbers == 1 && others == 0;
}

/* Whether the next item begins after four bytes. */
static bool is_java_int(const uint8_t *data)
{
    return data[4] >= 'p' && data[4] <= '~' && (data[5] <= 4 || (data[5] >= 'p' && data[5] <= '~'));
}

/* Those of Integers, Longs and Dates, which are told by what comes before them. */
static bool list_java_numbers(Bytes raw, GString *out)
{
    if (bytes_start_with(raw, bytes_of("\xac\xed\0\5sr\0\x0ejava.lang.Long", 22)) ||
        bytes_start_with(raw, bytes_of("\xac\xed\0\5sr\0\x11java.lang.Integer", 25))) {
        size_t len = raw.data[7] == 0x0e ? 8 : 4;
        g_string_append_printf(out, "\n%" PRIu64,
                               read_integer(raw.data + raw.len - len, len, true));
        return true;
    }
    for (size_t at = 6; at + 8 <= raw.len; at++) {
        const uint8_t *data = raw.data + at;
        if (data[0] == 0 && data[1] == 0 &&
            (memcmp(data - 2, "xp", 2) == 0 || memcmp(data - 2, "w\b", 2) == 0 ||
             memcmp(data - 6, "sq\0~", 4) == 0))
            g_string_append_printf(out, "\n%" PRIu64,
                                   read_integer(data, is_java_int(data) ? 4 : 8, true));
    }
    return false;
}

/* Any plain format names a field or a class, and so has some letters in a row. */
static bool is_opaque(Bytes text)
{
    size_t unprintable = 0, run = 0, longest = 0;
    for (size_t i = 0; i < text.len; i++) {
        unprintable += !g_ascii_isprint(text.data[i]);
        run = g_ascii_islower(text.data[i]) ? run + 1 : 0;
        longest = MAX(longest, run);
    }
    return text.len >= 32 && unprintable * 2 > text.len && longest < 6 && !bytes_is_utf8(text);
}

ValueText value_text_read(Bytes raw)
{
    g_autoptr(GString) inflated = inflate_start(raw);
    Bytes plain = inflated != NULL ? bytes_of_string(inflated) : raw;
    ValueText value = {.text = g_string_new(NULL), .is_opaque = is_opaque(plain)};
    plain.len = MIN(plain.len, MOST_VALUE_BYTES);
    g_autoptr(GString) numbers = g_string_new(NULL);
    if (bytes_start_with(plain, bytes_of_text("\x80")))
        value.is_number = list_pickled_numbers(plain, numbers);
    else if (bytes_start_with(plain, bytes_of_text("\xac\xed")))
        value.is_number = list_java_numbers(plain, numbers);
    else
        value.is_number = read_written_number(plain, value.text);
    if (!value.is_number)
        append_unescaped(value.text, plain);
    g_string_append(value.text, numbers->str + (value.is_number && numbers->len > 0));
    return value;
}

void value_text_clear(ValueText *value)
{
    g_string_free(value->text, TRUE);
}

/* ---- Finding ---- */

static Bytes longest_plain_run(Bytes cell)
{
    Bytes longest = {0};
    for (size_t start = 0, at = 0; at <= cell.len && longest.len < LONGEST_TELLING; at++) {
        uint8_t byte = at < cell.len ? cell.data[at] : 0;
        if (byte >= ' ' && byte != '"' && byte != '\\' && byte != '<' && byte != '>' &&
            byte != '&' && byte != '\'')
            continue;
        longest = at - start > longest.len ? bytes_of(cell.data + start, at - start) : longest;
        start = at + 1;
    }
    while (longest.len > LONGEST_TELLING ||
           (longest.len == LONGEST_TELLING && g_ascii_isdigit(longest.data[longest.len - 1])))
        longest.len--;
    return longest;
}

Bytes cell_telling_text(Bytes cell, const Column *column)
{
    bool is_temporal = column->type >= COLUMN_YEAR && column->type <= COLUMN_TIMESTAMP;
    if (cell.len < SHORTEST_TELLING || is_temporal)
        return (Bytes){0};
    /* 12.50 may be cached as 12.5, and 12.00 as 12. */
    if (column->type == COLUMN_DECIMAL && column->scale > 0) {
        while (cell.len > 1 && cell.data[cell.len - 1] == '0')
            cell.len--;
        cell.len -= cell.data[cell.len - 1] == '.';
    }
    Bytes text = longest_plain_run(cell);
    return text.len >= SHORTEST_TELLING ? text : (Bytes){0};
}

static ValueStretch find_text(const ValueText *value, Bytes text, Bytes key)
{
    const char *start = value->text->str, *end = start + value->text->len;
    for (const char *at = start;
         text.len > 0 && (at = memmem(at, (size_t)(end - at), text.data, text.len)) != NULL; at++) {
        const char *after = at + text.len;
        if (*after == '0' && memchr(text.data, '.', text.len) != NULL)
            after += strspn(after, "0");
        /* The byte before a long text may be its length. */
        bool starts_inside = at > start && text.len < 32 && g_ascii_isalnum(at[-1]) &&
                             g_ascii_isalnum(*at) && !(at - start > 1 && at[-2] == '\\');
        if (!starts_inside &&
            !(g_ascii_isdigit(text.data[text.len - 1]) && g_ascii_isdigit(*after)))
            return (ValueStretch){(size_t)(at - start),
                                  memmem(key.data, key.len, text.data, text.len) == NULL ? text.len
                                                                                         : 0};
    }
    return (ValueStretch){0};
}

/* As a UUID is written, or as it is. */
static ValueStretch find_16_bytes(const ValueText *value, Bytes cell, Bytes key)
{
    char uuid[36];
    for (size_t digit = 0, at = 0; digit < 32; digit++) {
        if (digit >= 8 && digit <= 20 && digit % 4 == 0)
            uuid[at++] = '-';
        uuid[at++] = "0123456789abcdef"[cell.data[digit / 2] >> (digit % 2 ? 0 : 4) & 15];
    }
    ValueStretch found = find_text(value, bytes_of(uuid, sizeof uuid), key);
    return found.len > 0 ? found : find_text(value, cell, key);
}

/* A small number counts only under its column's name, as JSON and PHP write it. */
static ValueStretch find_field(const ValueText *value, const char *name, Bytes digits)
{
    const char *start = value->text->str, *end = start + value->text->len;
    size_t len = strlen(name);
    for (const char *at = start; (at = memmem(at, (size_t)(end - at), name, len)) != NULL; at++) {
        const char *number = at + len + strspn(at + len, "\":; i");
        if (at > start && at[-1] == '"' && at[len] == '"' &&
            strspn(number, G_CSET_DIGITS) == digits.len &&
            memcmp(number, digits.data, digits.len) == 0)
            return (ValueStretch){(size_t)(number - start), digits.len};
    }
    return (ValueStretch){0};
}

ValueStretch value_text_find(const ValueText *value, Bytes cell, const OutlinedColumn *column,
                             Bytes key)
{
    if (value->is_number)
        return (ValueStretch){
            0,
            column->is_primary && bytes_equal(cell, bytes_of_string(value->text)) ? cell.len : 0};
    if (column->type->type == COLUMN_BINARY && cell.len == 16)
        return find_16_bytes(value, cell, key);
    if (column->type->type == COLUMN_INTEGER && cell.len > 0 && cell.len < SHORTEST_TELLING &&
        !column->is_primary)
        return find_field(value, column->type->name, cell);
    return find_text(value, cell_telling_text(cell, column->type), key);
}
