#include "cachetail/binlog/value.h"

#include "cursor.h"
#include "inflate.h"
#include "number.h"
#include "temporal.h"

enum {
    ADDRESS_SIZE = 16,
    INET4_SIZE = 4,
    INET6_WORDS = 8,
};

static const Value unknown = {.state = VALUE_UNKNOWN};

static Value known(Bytes text)
{
    return (Value){VALUE_KNOWN, text};
}

static bool append_integer(GString *out, Bytes raw, const Column *column)
{
    if (raw.len == 0 || raw.len > sizeof(uint64_t))
        return false;
    ByteCursor in = cursor_of(raw);
    uint64_t value = raw.len == 4 ? cursor_le(&in, 4) : cursor_le(&in, raw.len);
    uint64_t sign = UINT64_C(1) << (8 * raw.len - 1);
    if (!column->is_unsigned && (value & sign)) {
        g_string_append_c(out, '-');
        value = 2 * sign - value;
    }
    number_append(out, value, 0);
    return true;
}

static void append_year(GString *out, uint8_t stored, unsigned digits)
{
    if (digits == 2)
        number_append(out, stored % 100, 2);
    else
        number_append(out, stored ? 1900 + stored : 0, 4);
}

static Value spell_enum(Bytes raw, const Column *column)
{
    ByteCursor in = cursor_of(raw);
    uint64_t index = cursor_le(&in, raw.len);
    if (index == 0) /* what a lax sql_mode stores for a value that is not listed */
        return known(bytes_of_text(""));
    if (index > column->label_count || !column->labels[index - 1].data)
        return unknown;
    return known(column->labels[index - 1]);
}

static bool append_set(GString *out, Bytes raw, const Column *column)
{
    for (size_t i = 0; i < 8 * raw.len; i++) {
        if (!bitmap_has(raw, i))
            continue;
        /* Servers disagree on the comma after an empty label. */
        if (i >= column->label_count || column->labels[i].len == 0)
            return false;
        if (out->len > 0)
            g_string_append_c(out, ',');
        bytes_append(out, column->labels[i]);
    }
    return true;
}

static void append_hex(GString *out, unsigned value, int width)
{
    for (int shift = 12; shift >= 0; shift -= 4) {
        if (value >> shift || shift < 4 * width)
            g_string_append_c(out, "0123456789abcdef"[value >> shift & 15]);
    }
}

static void append_uuid(GString *out, const uint8_t *bytes)
{
    for (int i = 0; i < ADDRESS_SIZE; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            g_string_append_c(out, '-');
        append_hex(out, bytes[i], 2);
    }
}

static void append_inet4(GString *out, const uint8_t *bytes)
{
    for (int i = 0; i < INET4_SIZE; i++) {
        if (i > 0)
            g_string_append_c(out, '.');
        number_append(out, bytes[i], 0);
    }
}

/* Unlike inet_ntop(), MariaDB shortens even a single zero word to "::". */
static void append_inet6(GString *out, const uint8_t *bytes)
{
    unsigned words[INET6_WORDS];
    int gap = -1;
    int gap_len = 0;
    for (int i = 0, run = 0; i < INET6_WORDS; i++) {
        words[i] = bytes[2 * i] << 8 | bytes[2 * i + 1];
        run = words[i] ? 0 : run + 1;
        if (run > gap_len) {
            gap_len = run;
            gap = i + 1 - run;
        }
    }
    if (gap == 0 && (gap_len == 6 || (gap_len == 5 && words[5] == 0xffff))) {
        g_string_append(out, gap_len == 6 ? "::" : "::ffff:");
        append_inet4(out, bytes + ADDRESS_SIZE - INET4_SIZE);
        return;
    }
    for (int i = 0; i < INET6_WORDS; i++) {
        if (i == gap) {
            g_string_append(out, "::");
            i += gap_len - 1;
            continue;
        }
        if (i > 0 && i != gap + gap_len)
            g_string_append_c(out, ':');
        append_hex(out, words[i], 1);
    }
}

/* These are logged as BINARY, and so without their trailing zeros. */
static bool append_address(GString *out, Bytes raw, ColumnType type)
{
    uint8_t bytes[ADDRESS_SIZE] = {0};
    if (raw.len > (type == COLUMN_INET4 ? INET4_SIZE : ADDRESS_SIZE))
        return false;
    memcpy(bytes, raw.data, raw.len);
    if (type == COLUMN_UUID)
        append_uuid(out, bytes);
    else if (type == COLUMN_INET4)
        append_inet4(out, bytes);
    else
        append_inet6(out, bytes);
    return true;
}

static bool append_binary(GString *out, Bytes raw, size_t length)
{
    bytes_append(out, raw);
    while (out->len < length)
        g_string_append_c(out, '\0');
    return raw.len <= length;
}

static Value spell_string(Bytes raw, const Column *column, GString *scratch)
{
    Bytes text = raw;
    bool binary = column->type == COLUMN_VARBINARY || column->type == COLUMN_BLOB;
    if (!binary && !charset_to_utf8(column->encoding, raw, scratch, &text))
        return unknown;
    while (column->type == COLUMN_CHAR && text.len > 0 && text.data[text.len - 1] == ' ')
        text.len--;
    return known(text);
}

static Value spell_compressed(Bytes raw, const Column *column, GString *scratch)
{
    if (raw.len == 0)
        return known(raw);
    if (raw.data[0] == 0) /* too short to be worth compressing */
        return spell_string(bytes_of(raw.data + 1, raw.len - 1), column, scratch);

    if (!inflate_mariadb(raw, scratch))
        return unknown;
    /* Converting the character set needs a second buffer. */
    g_autoptr(GString) converted = g_string_new(NULL);
    Value value = spell_string(bytes_of_string(scratch), column, converted);
    if (value.text.data != (const uint8_t *)converted->str)
        return value;
    bytes_append(g_string_truncate(scratch, 0), value.text);
    return known(bytes_of_string(scratch));
}

/* For the types whose text is always made in `out`. */
static bool append_value(GString *out, Bytes raw, const WireColumn *wire, const Column *column)
{
    switch (column->type) {
    case COLUMN_INTEGER:
        return append_integer(out, raw, column);
    case COLUMN_DECIMAL:
        return number_append_decimal(out, raw, wire);
    case COLUMN_FLOAT:
    case COLUMN_DOUBLE:
        return number_append_real(out, raw, column);
    case COLUMN_YEAR:
        append_year(out, raw.data[0], column->length);
        return true;
    case COLUMN_DATE:
    case COLUMN_TIME:
    case COLUMN_DATETIME:
    case COLUMN_TIMESTAMP:
        return temporal_append(out, raw, wire->type, column->scale);
    case COLUMN_BINARY:
        return append_binary(out, raw, column->length);
    case COLUMN_SET:
        return append_set(out, raw, column);
    case COLUMN_UUID:
    case COLUMN_INET4:
    case COLUMN_INET6:
        return append_address(out, raw, column->type);
    default:
        return false;
    }
}

Value value_spell(const Cell *cell, const WireColumn *wire, const Column *column, GString *scratch)
{
    if (cell->state != CELL_PRESENT)
        return cell->state == CELL_NULL ? (Value){.state = VALUE_NULL} : unknown;
    g_string_truncate(scratch, 0);
    switch (column->type) {
    case COLUMN_BIT:
        return known(cell->raw);
    case COLUMN_ENUM:
        return spell_enum(cell->raw, column);
    case COLUMN_CHAR:
    case COLUMN_VARCHAR:
    case COLUMN_TEXT:
    case COLUMN_VARBINARY:
    case COLUMN_BLOB:
        return column->compressed ? spell_compressed(cell->raw, column, scratch)
                                  : spell_string(cell->raw, column, scratch);
    default:
        if (!append_value(scratch, cell->raw, wire, column))
            return unknown;
        while (scratch->len < column->zerofill)
            g_string_prepend_c(scratch, '0');
        return known(bytes_of_string(scratch));
    }
}
