#include "temporal.h"

#include "cursor.h"
#include "number.h"

#include <time.h>

enum {
    SCALE_LIMIT = 6,
    TIME_SECONDS_LIMIT = 839 * 3600,
};

/* Not a point in a calendar: servers store zero months and the 30th of February. */
typedef struct {
    bool negative;
    uint64_t year, month, day, hour, minute, second;
    uint64_t fraction; /* as many digits as the column's scale */
} Fields;

bool temporal_is_old(WireType type)
{
    return type == WIRE_OLD_TIME || type == WIRE_OLD_DATETIME || type == WIRE_OLD_TIMESTAMP;
}

static unsigned fraction_width(unsigned scale)
{
    return (scale + 1) / 2;
}

unsigned temporal_width(WireType type, unsigned scale)
{
    static const uint8_t old_time[] = {3, 4, 4, 5, 5, 5, 6};
    static const uint8_t old_datetime[] = {8, 6, 6, 7, 7, 7, 8};
    if (scale > SCALE_LIMIT)
        return 0;
    switch (type) {
    case WIRE_OLD_TIME:
        return old_time[scale];
    case WIRE_OLD_DATETIME:
        return old_datetime[scale];
    case WIRE_TIME:
        return 3 + fraction_width(scale);
    case WIRE_DATETIME:
        return 5 + fraction_width(scale);
    default:
        return 4 + fraction_width(scale);
    }
}

/* Removes the lowest place of a mixed-radix number, and returns it. */
static uint64_t split(uint64_t *number, uint64_t radix)
{
    uint64_t place = *number % radix;
    *number /= radix;
    return place;
}

/* Returns what lies above the minutes. */
static uint64_t split_clock(Fields *fields, uint64_t number, uint64_t radix)
{
    fields->second = split(&number, radix);
    fields->minute = split(&number, radix);
    return number;
}

static void split_date(Fields *fields, uint64_t number, uint64_t days, uint64_t months)
{
    fields->day = split(&number, days);
    fields->month = split(&number, months);
    fields->year = number;
}

/* Returns the distance of `number` from `zero`. */
static uint64_t split_sign(Fields *fields, uint64_t number, uint64_t zero)
{
    fields->negative = number < zero;
    return fields->negative ? zero - number : number - zero;
}

/* Today's formats store an even number of digits. */
static uint64_t trim_fraction(uint64_t stored, unsigned scale)
{
    return scale % 2 ? stored / 10 : stored;
}

/* Today's TIME and DATETIME are one number, fraction included, to which half of its range has been
 * added. So the sign must come off before the fraction does. Returns what is above the minutes. */
static uint64_t read_packed(ByteCursor *in, unsigned scale, Fields *fields)
{
    size_t width = in->rest.len;
    g_assert(width >= 1 && width <= sizeof(uint64_t));
    uint64_t number = split_sign(fields, cursor_be(in, width), UINT64_C(1) << (8 * width - 1));
    fields->fraction = trim_fraction(split(&number, 1U << 8 * fraction_width(scale)), scale);
    return split_clock(fields, number, 64);
}

static void read_old_time(ByteCursor *in, unsigned scale, Fields *fields)
{
    if (scale == 0) {
        uint64_t sign = 1 << 23;
        fields->hour = split_clock(fields, split_sign(fields, cursor_le(in, 3) ^ sign, sign), 100);
        return;
    }
    uint64_t unit = number_power_of_ten(scale);
    uint64_t number = split_sign(fields, cursor_be(in, in->rest.len), TIME_SECONDS_LIMIT * unit);
    fields->fraction = split(&number, unit);
    fields->hour = split_clock(fields, number, 60);
}

static void read_old_datetime(ByteCursor *in, unsigned scale, Fields *fields)
{
    if (scale == 0) {
        uint64_t number = split_clock(fields, cursor_le(in, 8), 100);
        fields->hour = split(&number, 100);
        split_date(fields, number, 100, 100);
        return;
    }
    uint64_t number = cursor_be(in, in->rest.len);
    fields->fraction = split(&number, number_power_of_ten(scale));
    number = split_clock(fields, number, 60);
    fields->hour = split(&number, 24);
    split_date(fields, number, 32, 13);
}

static void read_timestamp(ByteCursor *in, bool old, unsigned scale, Fields *fields)
{
    time_t seconds = (time_t)(old && scale == 0 ? cursor_le(in, 4) : cursor_be(in, 4));
    uint64_t stored = cursor_be(in, fraction_width(scale));
    fields->fraction = old ? stored : trim_fraction(stored, scale);
    if (seconds == 0 && stored == 0)
        return;
    struct tm utc;
    gmtime_r(&seconds, &utc);
    fields->year = utc.tm_year + 1900;
    fields->month = utc.tm_mon + 1;
    fields->day = utc.tm_mday;
    fields->hour = utc.tm_hour;
    fields->minute = utc.tm_min;
    fields->second = utc.tm_sec;
}

static Fields read_fields(ByteCursor *in, WireType type, unsigned scale)
{
    Fields fields = {0};
    if (type == WIRE_DATE) {
        split_date(&fields, cursor_le(in, 3), 32, 16);
    } else if (type == WIRE_TIME) {
        fields.hour = read_packed(in, scale, &fields);
    } else if (type == WIRE_DATETIME) {
        uint64_t number = read_packed(in, scale, &fields);
        fields.hour = split(&number, 32);
        split_date(&fields, number, 32, 13);
    } else if (type == WIRE_OLD_TIME) {
        read_old_time(in, scale, &fields);
    } else if (type == WIRE_OLD_DATETIME) {
        read_old_datetime(in, scale, &fields);
    } else {
        read_timestamp(in, type == WIRE_OLD_TIMESTAMP, scale, &fields);
    }
    return fields;
}

static void append_part(GString *out, char separator, uint64_t value, unsigned width)
{
    g_string_append_c(out, separator);
    number_append(out, value, width);
}

bool temporal_append(GString *out, Bytes raw, WireType type, unsigned scale)
{
    if (raw.len == 0 || (type != WIRE_DATE && raw.len != temporal_width(type, scale)))
        return false;
    ByteCursor in = cursor_of(raw);
    Fields fields = read_fields(&in, type, scale);
    bool has_date = type != WIRE_TIME && type != WIRE_OLD_TIME;
    if (in.failed || (has_date && (fields.negative || fields.hour > 23)) || fields.year > 9999 ||
        fields.month > 12 || fields.day > 31 || fields.minute > 59 || fields.second > 59 ||
        fields.fraction >= number_power_of_ten(scale))
        return false;

    if (has_date) {
        number_append(out, fields.year, 4);
        append_part(out, '-', fields.month, 2);
        append_part(out, '-', fields.day, 2);
        if (type == WIRE_DATE)
            return true;
        g_string_append_c(out, ' ');
    } else if (fields.negative) {
        g_string_append_c(out, '-');
    }
    number_append(out, fields.hour, 2);
    append_part(out, ':', fields.minute, 2);
    append_part(out, ':', fields.second, 2);
    if (scale > 0)
        append_part(out, '.', fields.fraction, scale);
    return true;
}
