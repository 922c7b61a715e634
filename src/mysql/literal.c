#include "cachetail/mysql/literal.h"

static size_t skip_digits(Bytes text, size_t at)
{
    while (at < text.len && g_ascii_isdigit(text.data[at]))
        at++;
    return at;
}

/* Digits, perhaps with a minus and a fraction. */
static bool is_number(Bytes text)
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

/* MySQL refuses a whole statement that compares a column with an impossible date. It does allow a
 * year, month or day of 0. */
static bool is_moment(Bytes text, size_t parts)
{
    unsigned numbers[6] = {0};
    if (read_numbers(text, numbers, parts) < parts)
        return false;
    unsigned year = numbers[0], month = numbers[1], day = numbers[2];
    if (year > 9999 || month > 12 || day > 31)
        return false;
    bool is_day = month == 0 || day == 0 || g_date_valid_dmy(day, month, year > 0 ? year : 1);
    return is_day && numbers[3] < 24 && numbers[4] < 60 && numbers[5] < 60;
}

bool sql_value_fits(const Column *column, Bytes text)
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
        return is_numeric(column) ? is_number(text)
                                  : column->charset == NULL || bytes_is_utf8(text);
    }
}

void sql_append_number(GString *out, Bytes text)
{
    if (is_number(text))
        bytes_append(out, text);
    else
        sql_append_literal(out, text);
}

void sql_append_bits(GString *out, Bytes bits)
{
    uint64_t number = 0;
    for (size_t i = 0; i < bits.len; i++)
        number = number << 8 | bits.data[i];
    char digits[24];
    g_string_append_len(out, digits,
                        g_snprintf(digits, sizeof digits, "%" G_GUINT64_FORMAT, number));
}

static void append_text(GString *out, Bytes text, const Column *column, SqlCollate collate)
{
    bool exact = collate == SQL_COLLATE_EXACTLY;
    /* A bare literal takes on the collation of the other side. COLLATE would force its own on that
     * side, so that another table's column would find other rows, and not by its index. */
    if (collate == SQL_COLLATE_AS_OTHER || column->charset == NULL ||
        (!exact && g_str_equal(column->charset, "utf8mb4"))) {
        sql_append_literal(out, text);
        return;
    }
    /* Without CONVERT, one character that the column cannot hold would fail the statement. */
    sql_append_literal(g_string_append(out, "(CONVERT("), text);
    g_string_append_printf(out, " USING %s) COLLATE %s%s)", column->charset,
                           exact ? column->charset : column->collation, exact ? "_bin" : "");
}

bool sql_can_write(const Value *value, const Column *column)
{
    return value->state == VALUE_NULL ||
           (value->state == VALUE_KNOWN && column != NULL && column->type != COLUMN_FLOAT);
}

bool sql_append_collated(GString *out, const Value *value, const Column *column, SqlCollate collate)
{
    if (!sql_can_write(value, column))
        return false;
    g_string_append_c(out, ' ');
    if (value->state == VALUE_NULL)
        g_string_append(out, "NULL");
    else if (is_numeric(column))
        sql_append_number(out, value->text);
    else if (column->type == COLUMN_BIT)
        sql_append_bits(out, value->text);
    else
        append_text(out, value->text, column, collate);
    g_string_append_c(out, ' ');
    return true;
}

bool sql_append_value(GString *out, const Value *value, const Column *column)
{
    return sql_append_collated(out, value, column, SQL_COLLATE_AS_OTHER);
}
