#include "number.h"

#include "cursor.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum {
    GROUP_DIGITS = 9,
    DECIMAL_DIGIT_LIMIT = 65,
    DECIMAL_WIDTH_LIMIT = 32,
    REAL_SCALE_LIMIT = 30,
};

void number_append(GString *out, uint64_t value, unsigned width)
{
    char digits[20];
    size_t start = sizeof digits;
    do {
        digits[--start] = (char)('0' + value % 10);
        value /= 10;
    } while (value > 0);
    for (size_t len = sizeof digits - start; len < width; len++)
        g_string_append_c(out, '0');
    bytes_append(out, bytes_of(digits + start, sizeof digits - start));
}

uint64_t number_power_of_ten(unsigned exponent)
{
    uint64_t power = 1;
    while (exponent-- > 0)
        power *= 10;
    return power;
}

/* Each side of the point is packed in groups of nine digits; the outermost may be shorter. */
static unsigned digits_width(unsigned digits)
{
    return digits / GROUP_DIGITS * 4 + (digits % GROUP_DIGITS + 1) / 2;
}

unsigned number_decimal_width(unsigned precision, unsigned scale)
{
    if (precision > DECIMAL_DIGIT_LIMIT || scale > precision)
        return 0;
    return digits_width(precision - scale) + digits_width(scale);
}

static uint32_t read_group(ByteCursor *in, unsigned digits)
{
    uint32_t group = cursor_be(in, digits_width(digits));
    if (group >= number_power_of_ten(digits))
        cursor_fail(in);
    return group;
}

bool number_append_decimal(GString *out, Bytes raw, const WireColumn *wire)
{
    uint8_t bytes[DECIMAL_WIDTH_LIMIT];
    if (raw.len == 0 || raw.len > sizeof bytes)
        return false;
    /* So that bytes sort as numbers do, the top bit is flipped, and every bit of a negative. */
    bool negative = !(raw.data[0] & 0x80);
    for (size_t i = 0; i < raw.len; i++)
        bytes[i] = negative ? ~raw.data[i] : raw.data[i];
    bytes[0] ^= 0x80;
    ByteCursor in = cursor_of(bytes_of(bytes, raw.len));

    if (negative)
        g_string_append_c(out, '-');
    bool started = false;
    for (unsigned left = wire->length - wire->scale, digits; left > 0; left -= digits) {
        digits = (left - 1) % GROUP_DIGITS + 1;
        uint32_t group = read_group(&in, digits);
        if (started || group > 0) {
            number_append(out, group, started ? digits : 0);
            started = true;
        }
    }
    if (!started)
        g_string_append_c(out, '0');
    if (wire->scale > 0)
        g_string_append_c(out, '.');
    for (unsigned left = wire->scale, digits; left > 0; left -= digits) {
        digits = MIN(left, GROUP_DIGITS);
        uint32_t group = read_group(&in, digits);
        number_append(out, group, digits);
        started |= group > 0;
    }
    /* No server stores a negative zero. */
    return !in.failed && (started || !negative);
}

/* A number that is not negative: `significand` times ten to the `exponent`. */
typedef struct {
    uint64_t significand;
    int exponent;
} Digits;

static Digits round_to_digits(double value, int count)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    g_snprintf(text, sizeof text, "%.*e", count - 1, value);
    Digits digits = {0};
    const char *at = text;
    for (; *at != 'e'; at++) {
        if (g_ascii_isdigit(*at))
            digits.significand = digits.significand * 10 + (*at - '0');
    }
    digits.exponent = (int)strtol(at + 1, NULL, 10) - (count - 1);
    return digits;
}

static bool reads_back(Digits digits, double value)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    g_snprintf(text, sizeof text, "%" G_GUINT64_FORMAT "e%d", digits.significand, digits.exponent);
    return strtod(text, NULL) == value;
}

/* The fewest digits that read back as `value`, perhaps followed by zeros. */
static Digits shortest_digits(double value)
{
    for (int count = value < DBL_MIN ? 1 : DBL_DIG; count < DBL_DECIMAL_DIG; count++) {
        Digits digits = round_to_digits(value, count);
        if (reads_back(digits, value))
            return digits;
        /* Doubles lie twice as far apart above a power of two as below it. */
        digits.significand++;
        if (reads_back(digits, value))
            return digits;
    }
    return round_to_digits(value, DBL_DECIMAL_DIG);
}

static Digits without_trailing_zeros(Digits digits)
{
    if (digits.significand == 0)
        return (Digits){0};
    for (; digits.significand % 10 == 0; digits.significand /= 10)
        digits.exponent++;
    return digits;
}

/* With `scale` digits after the point, which must be enough. */
static void append_plain(GString *out, Digits digits, int scale)
{
    number_append(out, digits.significand, MAX(1 - digits.exponent, 0));
    for (int i = -scale; i < digits.exponent; i++)
        g_string_append_c(out, '0');
    if (scale > 0)
        g_string_insert_c(out, (gssize)out->len - scale, '.');
}

static void append_with_scale(GString *out, double value, int scale)
{
    Digits digits = without_trailing_zeros(shortest_digits(value));
    if (-digits.exponent <= scale)
        append_plain(out, digits, scale);
    else
        g_string_append_printf(out, "%.*f", scale, value); /* LC_NUMERIC is never set */
}

static void append_general(GString *out, Digits digits)
{
    int count = 1;
    for (uint64_t rest = digits.significand; rest >= 10; rest /= 10)
        count++;
    int magnitude = digits.exponent + count - 1;
    if (magnitude >= -DBL_DIG && (magnitude < DBL_DIG || digits.exponent < 0)) {
        append_plain(out, digits, MAX(-digits.exponent, 0));
        return;
    }
    append_plain(out, (Digits){digits.significand, 1 - count}, count - 1);
    g_string_append(out, magnitude < 0 ? "e-" : "e");
    number_append(out, abs(magnitude), 0);
}

bool number_append_real(GString *out, Bytes raw, const Column *column)
{
    ByteCursor in = cursor_of(raw);
    bool single = column->type == COLUMN_FLOAT;
    union {
        uint32_t bits;
        float value;
    } narrow = {single ? cursor_le(&in, sizeof narrow) : 0};
    union {
        uint64_t bits;
        double value;
    } wide = {single ? 0 : cursor_le(&in, sizeof wide)};
    double value = single ? narrow.value : wide.value;
    if (in.failed || !isfinite(value) || column->scale > REAL_SCALE_LIMIT)
        return false;

    bool hides_sign = value == 0 && column->mariadb && column->precision == 0;
    if (signbit(value) && !hides_sign)
        g_string_append_c(out, '-');
    value = fabs(value);
    if (column->precision > 0)
        append_with_scale(out, value, (int)column->scale);
    else
        append_general(out, without_trailing_zeros(single ? round_to_digits(value, FLT_DIG)
                                                          : shortest_digits(value)));
    return true;
}
