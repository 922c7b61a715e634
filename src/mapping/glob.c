#include "cachetail/mapping/glob.h"

/* Reads a class from just after its "[". As in Redis, one with no "]" runs to the end. */
static bool class_matches(Bytes glob, size_t *at, uint8_t byte)
{
    size_t i = *at;
    bool negated = i < glob.len && glob.data[i] == '^';
    bool found = false;
    for (i += negated; i < glob.len && glob.data[i] != ']'; i++) {
        uint8_t first = glob.data[i];
        if (first == '\\' && i + 1 < glob.len) {
            found |= glob.data[++i] == byte;
        } else if (i + 2 < glob.len && glob.data[i + 1] == '-') {
            i += 2;
            found |= byte >= MIN(first, glob.data[i]) && byte <= MAX(first, glob.data[i]);
        } else {
            found |= first == byte;
        }
    }
    *at = MIN(i + 1, glob.len);
    return found != negated;
}

static bool item_matches(Bytes glob, size_t *at, uint8_t byte)
{
    uint8_t item = glob.data[(*at)++];
    if (item == '[')
        return class_matches(glob, at, byte);
    if (item == '\\' && *at < glob.len)
        return glob.data[(*at)++] == byte;
    return item == '?' || item == byte;
}

bool glob_match(Bytes glob, Bytes text)
{
    size_t at = 0;
    size_t after_star = 0; /* only the latest star ever needs to take more */
    size_t star_end = 0;
    for (size_t i = 0; i < text.len;) {
        if (at < glob.len && glob.data[at] == '*') {
            after_star = ++at;
            star_end = i;
        } else if (at < glob.len && item_matches(glob, &at, text.data[i])) {
            i++;
        } else if (after_star > 0) {
            at = after_star;
            i = ++star_end;
        } else {
            return false;
        }
    }
    while (at < glob.len && glob.data[at] == '*')
        at++;
    return at == glob.len;
}

void glob_append_escaped(GString *out, Bytes text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] != '\0' && strchr("\\*?[]", text.data[i]))
            g_string_append_c(out, '\\');
        g_string_append_c(out, (char)text.data[i]);
    }
}
