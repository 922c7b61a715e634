#include "cachetail/base/bytes.h"

static void append_escaped(GString *out, Bytes bytes, bool double_backslashes)
{
    for (size_t i = 0; i < bytes.len;) {
        const char *at = (const char *)bytes.data + i;
        gunichar c = g_utf8_get_char_validated(at, (gssize)(bytes.len - i));
        if (!g_unichar_validate(c) || !g_unichar_isprint(c)) {
            g_string_append_printf(out, "\\x%02x", bytes.data[i++]);
            continue;
        }
        if (c == '\\' && double_backslashes)
            g_string_append_c(out, '\\');
        g_string_append_unichar(out, c);
        i += (size_t)(g_utf8_next_char(at) - at);
    }
}

char *bytes_printable(Bytes bytes)
{
    GString *out = g_string_sized_new(bytes.len);
    append_escaped(out, bytes, true);
    return g_string_free(out, FALSE);
}

void bytes_append_harmless(GString *out, Bytes bytes)
{
    append_escaped(out, bytes, false);
}

bool bytes_is_utf8(Bytes bytes)
{
    const char *at = (const char *)bytes.data, *bad = NULL;
    for (size_t left = bytes.len; left > 0 && !g_utf8_validate_len(at, left, &bad); at = bad + 1) {
        if (*bad != '\0')
            return false;
        left -= (size_t)(bad + 1 - at);
    }
    return true;
}

void bytes_append_unhexed(GString *out, Bytes text)
{
    for (size_t i = 0; i + 1 < text.len; i++) {
        if (!g_ascii_isxdigit(text.data[i]) || !g_ascii_isxdigit(text.data[i + 1]))
            continue;
        int high = g_ascii_xdigit_value((char)text.data[i++]);
        g_string_append_c(out, (char)(high * 16 + g_ascii_xdigit_value((char)text.data[i])));
    }
}

uint32_t bytes_murmur2(Bytes bytes, uint32_t seed)
{
    const uint32_t factor = 0x5bd1e995;
    uint32_t hash = seed ^ (uint32_t)bytes.len;
    size_t at = 0;
    for (; bytes.len - at >= 4; at += 4) {
        uint32_t word;
        memcpy(&word, bytes.data + at, 4);
        word = GUINT32_FROM_LE(word) * factor;
        hash = hash * factor ^ (word ^ word >> 24) * factor;
    }
    if (at < bytes.len) {
        for (unsigned shift = 0; at < bytes.len; at++, shift += 8)
            hash ^= (uint32_t)bytes.data[at] << shift;
        hash *= factor;
    }
    hash = (hash ^ hash >> 13) * factor;
    return hash ^ hash >> 15;
}
