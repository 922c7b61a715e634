#include "exact_json.h"

#include "cachetail/base/hash.h"

#define MOST_EXPONENT 1000000000

/* Takes the digits at *at. If they would be leading zeros of `digits`, it leaves them out. */
static size_t take_digits(const char **at, GString *digits)
{
    size_t count = strspn(*at, G_CSET_DIGITS), zeros = digits->len == 0 ? strspn(*at, "0") : 0;
    bytes_append(digits, bytes_of(*at + zeros, count - zeros));
    *at += count;
    return count;
}

/* Takes a number, and gives the same text for equal ones: digits with no zeros at either end, a
 * sign and an exponent. False if it is malformed. */
static bool take_number(const char **at, GString *digits)
{
    bool is_negative = **at == '-';
    *at += is_negative;
    bool starts_with_zero = **at == '0';
    size_t whole = take_digits(at, g_string_truncate(digits, 0));
    if (whole == 0 || (starts_with_zero && whole > 1))
        return false;
    int64_t exponent = 0;
    if (**at == '.' && g_ascii_isdigit((*at)[1])) {
        ++*at;
        exponent -= (int64_t)take_digits(at, digits);
    }
    if ((**at == 'e' || **at == 'E') && !g_ascii_isspace((*at)[1])) {
        const char *start = *at + 1;
        int64_t written = g_ascii_strtoll(start, (char **)at, 10);
        if (*at == start)
            return false;
        exponent += CLAMP(written, -MOST_EXPONENT, MOST_EXPONENT);
    }
    for (; digits->len > 0 && digits->str[digits->len - 1] == '0'; exponent++)
        g_string_truncate(digits, digits->len - 1);
    if (digits->len > 0)
        g_string_append_printf(digits, "%c%" G_GINT64_FORMAT, is_negative ? 'n' : 'p', exponent);
    return true;
}

/* UTF-16 writes a character past U+FFFF as a high surrogate and a low one. `seconds` has what may
 * follow the "d" of the kind that is looked for. */
static bool is_surrogate(const char *at, const char *seconds)
{
    return g_ascii_strncasecmp(at, "\\ud", 3) == 0 && strspn(at + 3, seconds) > 0;
}

/* Returns the end of the string that starts at `at`. Jansson refuses half a character, which
 * JavaScript writes for a text that was cut short, so that is overwritten. */
static char *mend_string(char *at)
{
    for (at += 1 + strcspn(at + 1, "\"\\"); *at == '\\' && at[1] != '\0';
         at += strcspn(at, "\"\\")) {
        if (is_surrogate(at, "89abcdefABCDEF") &&
            strspn(at + 2, G_CSET_DIGITS "abcdefABCDEF") > 3) {
            if (is_surrogate(at, "89abAB") && is_surrogate(at + 6, "cdefCDEF"))
                at += 6;
            else
                memcpy(at + 2, (char[]){'f', 'f', 'f', 'd'}, 4);
        }
        at += 2;
    }
    return at + (*at != '\0');
}

json_t *exact_json_read(Bytes text)
{
    g_autofree char *valid =
        g_utf8_make_valid(text.len > 0 ? (const char *)text.data : "", (gssize)text.len);
    g_autoptr(GString) out = g_string_sized_new(2 * text.len), number = g_string_new(NULL);
    for (const char *at = valid; *at != '\0';) {
        if (*at != '-' && !g_ascii_isdigit(*at)) {
            const char *end =
                *at == '"' ? mend_string((char *)at) : at + strcspn(at, "\"-" G_CSET_DIGITS);
            bytes_append(out, bytes_of(at, end - at));
            at = end;
        } else if (take_number(&at, number)) {
            g_string_append_printf(out, " %" G_GUINT64_FORMAT " ",
                                   bytes_hash(bytes_of_string(number)) >> 1);
        } else {
            return NULL;
        }
    }
    return json_loadb(out->str, out->len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}
