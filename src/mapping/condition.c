/* `when`. MySQL's "=" depends on type and collation, so this asks only whether two values certainly
 * differ: a row wrongly left out would stay stale. */
#include "condition.h"

static Bytes without_trailing_spaces(Bytes text)
{
    while (text.len > 0 && text.data[text.len - 1] == ' ')
        text.len--;
    return text;
}

/* Printable ASCII and the common ideographs are never ignored, and equal no other of their kind. */
static bool starts_plainly(Bytes text, size_t at)
{
    while (at < text.len && text.data[at] == ' ')
        at++;
    if (at == text.len)
        return true;
    gunichar c = g_utf8_get_char_validated((const char *)text.data + at, (gssize)(text.len - at));
    return (c > ' ' && c <= '~') || (c >= 0x4E00 && c <= 0x9FFF);
}

/* These take some ASCII letters for others, such as J for I. */
static bool merges_letters(const char *collation)
{
    static const char *const marks[] = {"_roman_", "_la_",      "_lithuanian_", "_lt_",
                                        "_lv_",    "_latvian_", "_hungarian_",  "_hu_"};
    for (size_t i = 0; i < G_N_ELEMENTS(marks); i++)
        if (strstr(collation, marks[i]))
            return true;
    return false;
}

static bool texts_may_equal(Bytes value, Bytes wanted, const char *collation)
{
    value = without_trailing_spaces(value);
    wanted = without_trailing_spaces(wanted);
    if (g_str_has_suffix(collation, "_bin"))
        return bytes_equal(value, wanted);
    size_t at = 0;
    while (at < value.len && at < wanted.len &&
           g_ascii_tolower((char)value.data[at]) == g_ascii_tolower((char)wanted.data[at]))
        at++;
    if (at == value.len && at == wanted.len)
        return true;
    while (at > 0 && at < wanted.len && (wanted.data[at] & 0xC0) == 0x80)
        at--;
    return !starts_plainly(value, at) || !starts_plainly(wanted, at) || merges_letters(collation);
}

/* As MySQL reads text for a number: its numeric start, or 0. */
static bool numbers_may_equal(Bytes value, const char *wanted)
{
    char text[128] = "";
    if (value.len >= sizeof text)
        return true;
    for (size_t i = 0; i < value.len && strchr(" \t\n\r+-.eE0123456789", value.data[i]); i++)
        text[i] = (char)value.data[i];
    return g_ascii_strtod(text, NULL) == g_ascii_strtod(wanted, NULL);
}

static bool bits_may_equal(Bytes value, const char *wanted)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < value.len; i++)
        bits = bits << 8 | value.data[i];
    return !g_ascii_isdigit(*wanted) || bits == g_ascii_strtoull(wanted, NULL, 10);
}

/* MySQL reads many spellings of a time. Only the column's own is judged. */
static bool times_may_equal(Bytes value, Bytes wanted)
{
    if (value.len != wanted.len)
        return true;
    for (size_t i = 0; i < value.len; i++)
        if (value.data[i] != wanted.data[i] &&
            !(g_ascii_isdigit(value.data[i]) && g_ascii_isdigit(wanted.data[i])))
            return true;
    return bytes_equal(value, wanted);
}

/* A number is compared with an ENUM's index, and so is a numeric text that is no label. */
static bool is_label_number(Bytes value, const char *wanted, const Column *column)
{
    guint64 index = 0;
    if (!g_ascii_string_to_unsigned(wanted, 10, 0, column->label_count, &index, NULL))
        return false;
    if (index == 0)
        return value.len == 0;
    return !column->labels[index - 1].data || bytes_equal(value, column->labels[index - 1]);
}

static bool may_equal(Bytes value, const WhenValue *condition, const Column *column)
{
    const char *text = condition->text;
    Bytes wanted = bytes_of_text(text);
    if (!column)
        return g_ascii_isdigit(*text) || *text == '-' || texts_may_equal(value, wanted, "");
    const char *collation = column->collation ? column->collation : "_bin";
    switch (column->type) {
    case COLUMN_INTEGER:
    case COLUMN_DECIMAL:
        return numbers_may_equal(value, text);
    case COLUMN_BIT:
        return bytes_equal(value, wanted) || bits_may_equal(value, text);
    case COLUMN_YEAR:
    case COLUMN_DATE:
    case COLUMN_TIME:
    case COLUMN_DATETIME:
    case COLUMN_TIMESTAMP:
        return times_may_equal(value, wanted);
    case COLUMN_ENUM:
        return is_label_number(value, text, column) || texts_may_equal(value, wanted, collation);
    case COLUMN_SET:
        return condition->is_number || texts_may_equal(value, wanted, collation);
    case COLUMN_CHAR:
    case COLUMN_VARCHAR:
    case COLUMN_TEXT:
    case COLUMN_BINARY:
    case COLUMN_VARBINARY:
    case COLUMN_BLOB:
        return condition->is_number ? numbers_may_equal(value, text)
                                    : texts_may_equal(value, wanted, collation);
    default:
        return true;
    }
}

bool mapping_selects(const Mapping *mapping, const Value *values, const Column *const *columns)
{
    G_STATIC_ASSERT(MAX_INPUTS <= 64);
    uint64_t asked = 0;
    uint64_t met = 0;
    for (size_t i = 0; mapping->when && i < mapping->when->len; i++) {
        const WhenValue *condition = mapping->when->pdata[i];
        const Value *value = &values[condition->input];
        uint64_t bit = UINT64_C(1) << condition->input;
        asked |= bit;
        if (met & bit || value->state == VALUE_NULL)
            continue;
        if (value->state == VALUE_UNKNOWN ||
            may_equal(value->text, condition, columns ? columns[condition->input] : NULL))
            met |= bit;
    }
    return met == asked;
}
