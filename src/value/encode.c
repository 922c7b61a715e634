/* Jansson is of no use here: it would round numbers, and allocate for each of them. */
#include "encode.h"

#include "cachetail/value/loader.h"

#define NULL_LENGTH UINT32_MAX

/* Appends what starts at `at`, which is not plain ASCII, and returns its length. */
static size_t append_special(GString *out, const uint8_t *at, size_t left)
{
    static const char plain[] = "\"\\\n\r\t", marks[] = "\"\\nrt";
    if (*at >= 0x80) {
        bool valid = g_unichar_validate(g_utf8_get_char_validated((const char *)at, (gssize)left));
        size_t length = valid ? (size_t)g_utf8_skip[*at] : 1;
        bytes_append(out, valid ? bytes_of(at, length) : bytes_of_text("\xEF\xBF\xBD"));
        return length;
    }
    const char *known = *at != 0 ? strchr(plain, *at) : NULL;
    char escape[8] = {'\\', known != NULL ? marks[known - plain] : '\0'};
    if (known == NULL)
        g_snprintf(escape, sizeof escape, "\\u%04x", *at);
    g_string_append(out, escape);
    return 1;
}

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

/* The length of the start that JSON takes as it is. Eight bytes are tested at once: a byte's top
 * bit ends up set if it is not ASCII, or if a subtraction borrows, which shows a control character,
 * a quote or a backslash. */
static size_t plain_length(const uint8_t *text, size_t len)
{
    size_t at = 0;
    for (uint64_t word = 0; at + sizeof word <= len; at += sizeof word) {
        memcpy(&word, text + at, sizeof word);
        if ((word | (word - EACH_BYTE(0x20)) | ((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) |
             ((word ^ EACH_BYTE('\\')) - EACH_BYTE(1))) &
            EACH_BYTE(0x80))
            break;
    }
    while (at < len && text[at] >= 0x20 && text[at] < 0x80 && text[at] != '"' && text[at] != '\\')
        at++;
    return at;
}

static void append_string(GString *out, Bytes text)
{
    g_string_append_c(out, '"');
    for (size_t at = 0; at < text.len;) {
        size_t plain = plain_length(text.data + at, text.len - at);
        bytes_append(out, bytes_of(text.data + at, plain));
        at += plain;
        if (at < text.len)
            at += append_special(out, text.data + at, text.len - at);
    }
    g_string_append_c(out, '"');
}

static void append_base64(GString *out, Bytes data)
{
    size_t start = g_string_append_c(out, '"')->len;
    g_string_set_size(out, start + (data.len / 3 + 2) * 4);
    int state = 0, save = 0;
    size_t end =
        start + g_base64_encode_step(data.data, data.len, FALSE, out->str + start, &state, &save);
    end += g_base64_encode_close(FALSE, out->str + end, &state, &save);
    g_string_append_c(g_string_truncate(out, end), '"');
}

static void append_json(GString *out, SqlKind kind, Bytes cell)
{
    if (cell.data == NULL) {
        g_string_append(out, "null");
    } else if (kind == SQL_TEXT) {
        append_string(out, cell);
    } else if (kind == SQL_BINARY) {
        append_base64(out, cell);
    } else if (kind == SQL_BITS) {
        sql_append_bits(out, cell);
    } else {
        /* JSON forbids ZEROFILL's zeros. */
        while (kind == SQL_NUMBER && cell.len > 1 && cell.data[0] == '0' &&
               g_ascii_isdigit(cell.data[1]))
            cell = bytes_of(cell.data + 1, cell.len - 1);
        bytes_append(out, cell);
    }
}

static void append_object(GString *out, const SqlRow *row, size_t first)
{
    for (size_t i = first; i < row->count; i++) {
        append_string(g_string_append_c(out, i == first ? '{' : ','), row->columns[i].name);
        append_json(g_string_append_c(out, ':'), row->columns[i].kind, row->cells[i]);
    }
    g_string_append_c(out, '}');
}

static void append_counted(GString *out, Bytes text)
{
    uint32_t length = text.data != NULL ? text.len : NULL_LENGTH;
    bytes_append(out, bytes_of(&length, sizeof length));
    if (text.data != NULL)
        bytes_append(out, text);
}

static Bytes take_counted(Bytes *value)
{
    uint32_t length = 0;
    memcpy(&length, value->data, sizeof length);
    Bytes text = length != NULL_LENGTH ? bytes_of(value->data + sizeof length, length) : (Bytes){0};
    *value =
        bytes_of(value->data + sizeof length + text.len, value->len - sizeof length - text.len);
    return text;
}

bool load_next_field(Bytes *value, Bytes *name, Bytes *text)
{
    if (value->len == 0)
        return false;
    *name = take_counted(value);
    *text = take_counted(value);
    return true;
}

bool encode_row(GString *out, Format format, const SqlRow *row, size_t first)
{
    if (format == FORMAT_JSON || format == FORMAT_JSON_ARRAY) {
        if (out->len > 0)
            out->str[out->len - 1] = ',';
        else if (format == FORMAT_JSON_ARRAY)
            g_string_append_c(out, '[');
        append_object(out, row, first);
        if (format == FORMAT_JSON_ARRAY)
            g_string_append_c(out, ']');
        return true;
    }
    bool has_any = false;
    for (size_t i = first; i < row->count; i++) {
        has_any |= row->cells[i].data != NULL;
        if (format == FORMAT_HASH) {
            append_counted(out, row->columns[i].name);
            append_counted(out, row->cells[i]);
        } else if (row->cells[i].data != NULL) {
            bytes_append(out, row->cells[i]);
        }
    }
    return has_any;
}
