#include "json.h"

/* MySQL's own limit is 100. */
#define MOST_DEPTH 128
#define MOST_EXPONENT 1000000000

typedef struct {
    const uint8_t *at;
    const uint8_t *end;
} Cursor;

static bool take(Cursor *cursor, const char *choices)
{
    bool found = cursor->at < cursor->end && *cursor->at != 0 && strchr(choices, *cursor->at);
    cursor->at += found;
    return found;
}

static size_t take_all(Cursor *cursor, const char *choices)
{
    size_t count = 0;
    while (take(cursor, choices))
        count++;
    return count;
}

static bool take_mark(Cursor *cursor, const char *marks)
{
    take_all(cursor, " \t\r\n");
    return take(cursor, marks);
}

static bool take_word(Cursor *cursor, const char *word)
{
    size_t length = strlen(word);
    bool found = (size_t)(cursor->end - cursor->at) >= length && !memcmp(cursor->at, word, length);
    cursor->at += found ? length : 0;
    return found;
}

/* From after the opening quote. */
static bool skip_string(Cursor *cursor)
{
    while (cursor->at < cursor->end && *cursor->at != '"') {
        if (*cursor->at++ != '\\' || take(cursor, "\"\\/bfnrt"))
            continue;
        if (!take(cursor, "u"))
            return false;
        for (int i = 0; i < 4; i++)
            if (!take(cursor, G_CSET_DIGITS "abcdefABCDEF"))
                return false;
    }
    return take(cursor, "\"");
}

static bool skip_number(Cursor *cursor)
{
    take(cursor, "-");
    if ((!take(cursor, "0") && take_all(cursor, G_CSET_DIGITS) == 0) ||
        (take(cursor, ".") && take_all(cursor, G_CSET_DIGITS) == 0))
        return false;
    if (!take(cursor, "eE"))
        return true;
    take(cursor, "+-");
    return take_all(cursor, G_CSET_DIGITS) > 0;
}

static bool skip_value(Cursor *cursor, int depth)
{
    if (take_mark(cursor, "\""))
        return skip_string(cursor);
    if (!take(cursor, "[{"))
        return take_word(cursor, "null") || take_word(cursor, "true") ||
               take_word(cursor, "false") || skip_number(cursor);
    bool is_object = cursor->at[-1] == '{';
    const char *close = is_object ? "}" : "]";
    if (take_mark(cursor, close))
        return true;
    do {
        if (is_object &&
            !(take_mark(cursor, "\"") && skip_string(cursor) && take_mark(cursor, ":")))
            return false;
        if (depth == MOST_DEPTH || !skip_value(cursor, depth + 1))
            return false;
    } while (take_mark(cursor, ","));
    return take_mark(cursor, close);
}

static Bytes take_value(Cursor *cursor)
{
    take_mark(cursor, "");
    const uint8_t *start = cursor->at;
    return skip_value(cursor, 0) ? bytes_of(start, cursor->at - start) : (Bytes){0};
}

Bytes json_whole(Bytes text)
{
    if (text.len == 0)
        return (Bytes){0};
    Cursor cursor = {text.data, text.data + text.len};
    Bytes value = take_value(&cursor);
    take_mark(&cursor, "");
    return cursor.at == cursor.end ? value : (Bytes){0};
}

bool json_next(Bytes *rest, Bytes *item)
{
    Cursor cursor = {rest->data, rest->data + rest->len};
    *item = take_mark(&cursor, "[{,:") ? take_value(&cursor) : (Bytes){0};
    *rest = bytes_of(cursor.at, cursor.end - cursor.at);
    return item->data != NULL;
}

static gunichar read_unit(const uint8_t *digits)
{
    gunichar unit = 0;
    for (int i = 0; i < 4; i++)
        unit = unit << 4 | (gunichar)g_ascii_xdigit_value((char)digits[i]);
    return unit;
}

GString *json_unquote(Bytes string)
{
    static const char marks[] = "\"\\/bfnrt", plain[] = "\"\\/\b\f\n\r\t";
    GString *out = g_string_sized_new(string.len);
    for (const uint8_t *at = string.data + 1; *at != '"'; at++) {
        if (*at != '\\') {
            g_string_append_c(out, (char)*at);
        } else if (*++at != 'u') {
            g_string_append_c(out, plain[strchr(marks, *at) - marks]);
        } else {
            gunichar unit = read_unit(at + 1);
            at += 4;
            if (unit >> 10 == 0x36 && at[1] == '\\' && at[2] == 'u' &&
                read_unit(at + 3) >> 10 == 0x37) {
                unit = 0x10000 + ((unit & 0x3ff) << 10 | (read_unit(at + 3) & 0x3ff));
                at += 6;
            }
            g_string_append_unichar(out, unit);
        }
    }
    return out;
}

static void free_string(void *string)
{
    g_string_free(string, TRUE);
}

GHashTable *json_members(Bytes object)
{
    GHashTable *members = g_hash_table_new_full((GHashFunc)g_string_hash,
                                                (GEqualFunc)g_string_equal, free_string, g_free);
    for (Bytes name, value; json_next(&object, &name) && json_next(&object, &value);)
        g_hash_table_insert(members, json_unquote(name), g_memdup2(&value, sizeof value));
    return members;
}

/* The same text for equal numbers: digits with no zeros at either end, and an exponent. */
static GString *normalize(Bytes number)
{
    GString *out = g_string_new(NULL);
    int64_t scale = 0, exponent = 0;
    size_t at = 0;
    for (bool is_fraction = false; at < number.len && (number.data[at] | 32) != 'e'; at++) {
        char c = (char)number.data[at];
        scale += is_fraction;
        is_fraction |= c == '.';
        if (g_ascii_isdigit(c) && (c != '0' || out->len > 0))
            g_string_append_c(out, c);
    }
    bool is_small = at < number.len && number.data[at + 1] == '-';
    for (; at < number.len; at++)
        if (g_ascii_isdigit(number.data[at]))
            exponent = MIN(exponent * 10 + number.data[at] - '0', MOST_EXPONENT);
    for (; out->len > 0 && out->str[out->len - 1] == '0'; scale--)
        g_string_truncate(out, out->len - 1);
    if (out->len > 0)
        g_string_append_printf(out, "%se%" G_GINT64_FORMAT, number.data[0] == '-' ? "-" : "",
                               (is_small ? -exponent : exponent) - scale);
    return out;
}

static bool same_arrays(Bytes a, Bytes b)
{
    Bytes left, right;
    while (json_next(&a, &left))
        if (!json_next(&b, &right) || !json_same(left, right))
            return false;
    return !json_next(&b, &right);
}

static bool same_objects(Bytes a, Bytes b)
{
    g_autoptr(GHashTable) left = json_members(a), right = json_members(b);
    GHashTableIter members;
    g_hash_table_iter_init(&members, left);
    for (void *name, *value; g_hash_table_iter_next(&members, &name, &value);) {
        const Bytes *other = g_hash_table_lookup(right, name);
        if (other == NULL || !json_same(*(Bytes *)value, *other))
            return false;
    }
    return g_hash_table_size(left) == g_hash_table_size(right);
}

static char kind_of(Bytes value)
{
    return value.data[0] == '-' || g_ascii_isdigit(value.data[0]) ? '0' : (char)value.data[0];
}

bool json_same(Bytes a, Bytes b)
{
    char kind = kind_of(a);
    if (bytes_equal(a, b) || kind != kind_of(b))
        return kind == kind_of(b);
    if (kind == '[' || kind == '{')
        return kind == '[' ? same_arrays(a, b) : same_objects(a, b);
    g_autoptr(GString) left = kind == '"' ? json_unquote(a) : normalize(a);
    g_autoptr(GString) right = kind == '"' ? json_unquote(b) : normalize(b);
    return g_string_equal(left, right);
}
