#include "raw_json.h"

#include "cachetail/base/hash.h"

/* MySQL's own limit is 100. */
#define MOST_DEPTH 128
#define MOST_EXPONENT 1000000000

/* UTF-16 writes a character past U+FFFF as one of each, with ten of its bits in each. */
#define HIGH_SURROGATES 0xd800
#define LOW_SURROGATES 0xdc00

typedef struct {
    const uint8_t *at;
    const uint8_t *end;
} JsonReader;

static bool take(JsonReader *reader, const char *choices)
{
    bool found = reader->at < reader->end && *reader->at != 0 && strchr(choices, *reader->at);
    reader->at += found;
    return found;
}

static size_t take_all(JsonReader *reader, const char *choices)
{
    size_t count = 0;
    while (take(reader, choices))
        count++;
    return count;
}

static bool take_mark(JsonReader *reader, const char *marks)
{
    take_all(reader, " \t\r\n");
    return take(reader, marks);
}

static bool take_word(JsonReader *reader, const char *word)
{
    size_t length = strlen(word);
    bool found = (size_t)(reader->end - reader->at) >= length && !memcmp(reader->at, word, length);
    reader->at += found ? length : 0;
    return found;
}

/* From after the opening quote. */
static bool skip_string(JsonReader *reader)
{
    while (reader->at < reader->end && *reader->at != '"') {
        if (*reader->at++ != '\\' || take(reader, "\"\\/bfnrt"))
            continue;
        if (!take(reader, "u"))
            return false;
        for (int i = 0; i < 4; i++)
            if (!take(reader, G_CSET_DIGITS "abcdefABCDEF"))
                return false;
    }
    return take(reader, "\"");
}

static bool skip_number(JsonReader *reader)
{
    take(reader, "-");
    if ((!take(reader, "0") && take_all(reader, G_CSET_DIGITS) == 0) ||
        (take(reader, ".") && take_all(reader, G_CSET_DIGITS) == 0))
        return false;
    if (!take(reader, "eE"))
        return true;
    take(reader, "+-");
    return take_all(reader, G_CSET_DIGITS) > 0;
}

static bool skip_value(JsonReader *reader, int depth)
{
    if (take_mark(reader, "\""))
        return skip_string(reader);
    if (!take(reader, "[{"))
        return take_word(reader, "null") || take_word(reader, "true") ||
               take_word(reader, "false") || skip_number(reader);
    bool is_object = reader->at[-1] == '{';
    const char *close = is_object ? "}" : "]";
    if (take_mark(reader, close))
        return true;
    do {
        if (is_object &&
            !(take_mark(reader, "\"") && skip_string(reader) && take_mark(reader, ":")))
            return false;
        if (depth == MOST_DEPTH || !skip_value(reader, depth + 1))
            return false;
    } while (take_mark(reader, ","));
    return take_mark(reader, close);
}

static Bytes take_value(JsonReader *reader)
{
    take_mark(reader, "");
    const uint8_t *start = reader->at;
    return skip_value(reader, 0) ? bytes_of(start, reader->at - start) : (Bytes){0};
}

Bytes raw_json_whole(Bytes text)
{
    if (text.len == 0)
        return (Bytes){0};
    JsonReader reader = {text.data, text.data + text.len};
    Bytes value = take_value(&reader);
    take_mark(&reader, "");
    return reader.at == reader.end ? value : (Bytes){0};
}

bool raw_json_next(Bytes *rest, Bytes *item)
{
    JsonReader reader = {rest->data, rest->data + rest->len};
    *item = take_mark(&reader, "[{,:") ? take_value(&reader) : (Bytes){0};
    *rest = bytes_of(reader.at, reader.end - reader.at);
    return item->data != NULL;
}

static gunichar read_unit(const uint8_t *digits)
{
    gunichar unit = 0;
    for (int i = 0; i < 4; i++)
        unit = unit << 4 | (gunichar)g_ascii_xdigit_value((char)digits[i]);
    return unit;
}

GString *raw_json_unquote(Bytes string)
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
            bool is_pair = (unit & ~0x3ffU) == HIGH_SURROGATES && at[1] == '\\' && at[2] == 'u' &&
                           (read_unit(at + 3) & ~0x3ffU) == LOW_SURROGATES;
            if (is_pair) {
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

static guint hash_string(const void *string)
{
    return bytes_hash(bytes_of_string(string));
}

GHashTable *raw_json_members(Bytes object)
{
    GHashTable *members =
        g_hash_table_new_full(hash_string, (GEqualFunc)g_string_equal, free_string, g_free);
    for (Bytes name, value; raw_json_next(&object, &name) && raw_json_next(&object, &value);)
        g_hash_table_insert(members, raw_json_unquote(name), g_memdup2(&value, sizeof value));
    return members;
}

/* The same text for equal numbers: digits with no zeros at either end, and an exponent. */
static GString *normalize(Bytes number)
{
    GString *out = g_string_new(NULL);
    int64_t scale = 0, exponent = 0;
    size_t at = 0;
    for (bool is_fraction = false; at < number.len && g_ascii_tolower(number.data[at]) != 'e';
         at++) {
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
    while (raw_json_next(&a, &left))
        if (!raw_json_next(&b, &right) || !raw_json_same(left, right))
            return false;
    return !raw_json_next(&b, &right);
}

static bool same_objects(Bytes a, Bytes b)
{
    g_autoptr(GHashTable) left = raw_json_members(a), right = raw_json_members(b);
    GHashTableIter members;
    g_hash_table_iter_init(&members, left);
    for (void *name, *value; g_hash_table_iter_next(&members, &name, &value);) {
        const Bytes *other = g_hash_table_lookup(right, name);
        if (other == NULL || !raw_json_same(*(Bytes *)value, *other))
            return false;
    }
    return g_hash_table_size(left) == g_hash_table_size(right);
}

static char kind_of(Bytes value)
{
    return value.data[0] == '-' || g_ascii_isdigit(value.data[0]) ? '0' : (char)value.data[0];
}

bool raw_json_same(Bytes a, Bytes b)
{
    if (bytes_equal(a, b))
        return true;
    char kind = kind_of(a);
    if (kind != kind_of(b))
        return false;
    if (kind == '[' || kind == '{')
        return kind == '[' ? same_arrays(a, b) : same_objects(a, b);
    g_autoptr(GString) left = kind == '"' ? raw_json_unquote(a) : normalize(a);
    g_autoptr(GString) right = kind == '"' ? raw_json_unquote(b) : normalize(b);
    return g_string_equal(left, right);
}
