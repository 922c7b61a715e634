#include "encode.h"
#include "plan.h"

static size_t skip_digits(Bytes text, size_t at)
{
    while (at < text.len && g_ascii_isdigit(text.data[at]))
        at++;
    return at;
}

bool literal_is_number(Bytes text)
{
    size_t start = text.len > 0 && text.data[0] == '-';
    size_t end = skip_digits(text, start);
    if (end > start && end + 1 < text.len && text.data[end] == '.')
        end = skip_digits(text, end + 1);
    return end > start && end == text.len;
}

static bool is_numeric(const Column *column)
{
    return column->type == COLUMN_INTEGER || column->type == COLUMN_DECIMAL ||
           column->type == COLUMN_YEAR || column->type == COLUMN_FLOAT ||
           column->type == COLUMN_DOUBLE;
}

/* Reads the runs of digits, and returns how many there were. */
static size_t read_numbers(Bytes text, unsigned *numbers, size_t most)
{
    size_t count = 0;
    for (size_t at = 0; at < text.len && count < most; at++) {
        if (!g_ascii_isdigit(text.data[at]))
            continue;
        for (numbers[count] = 0; at < text.len && g_ascii_isdigit(text.data[at]); at++)
            numbers[count] = MIN(numbers[count] * 10 + text.data[at] - '0', 99999U);
        count++;
    }
    return count;
}

/* MySQL refuses a whole statement that compares a column with an impossible date. */
static bool is_moment(Bytes text, size_t parts)
{
    unsigned n[6] = {0};
    if (read_numbers(text, n, parts) < parts || n[0] > 9999 || n[1] > 12 || n[2] > 31)
        return false;
    bool is_day = n[1] == 0 || n[2] == 0 || g_date_valid_dmy(n[2], n[1], n[0] > 0 ? n[0] : 1);
    return is_day && n[3] < 24 && n[4] < 60 && n[5] < 60;
}

bool literal_fits(const Column *column, Bytes text)
{
    unsigned n[3];
    switch (column->type) {
    case COLUMN_DATE:
        return is_moment(text, 3);
    case COLUMN_DATETIME:
    case COLUMN_TIMESTAMP:
        return is_moment(text, 6);
    case COLUMN_TIME:
        return read_numbers(text, n, 3) == 3 && n[0] <= 838 && n[1] < 60 && n[2] < 60;
    case COLUMN_BIT:
        return text.len == (column->length + 7) / 8;
    default:
        return is_numeric(column) ? literal_is_number(text)
                                  : column->charset == NULL || bytes_is_utf8(text);
    }
}

void literal_append(GString *out, const Column *column, Value value, bool exact)
{
    if (value.state != VALUE_KNOWN) {
        g_string_append(out, "NULL");
    } else if (is_numeric(column) && literal_is_number(value.text)) {
        bytes_append(out, value.text);
    } else if (column->type == COLUMN_BIT) {
        encode_bits(out, value.text);
    } else if (column->charset == NULL || (!exact && g_str_equal(column->charset, "utf8mb4"))) {
        sql_append_literal(out, value.text);
    } else {
        /* Without CONVERT, one character that the column cannot hold would fail the statement. */
        g_string_append(out, "(CONVERT(");
        sql_append_literal(out, value.text);
        g_string_append_printf(out, " USING %s) COLLATE %s%s)", column->charset,
                               exact ? column->charset : column->collation, exact ? "_bin" : "");
    }
}

void literal_append_name(GString *out, const char *name)
{
    g_autofree char *quoted = sql_name(name);
    g_string_append(out, quoted);
}
