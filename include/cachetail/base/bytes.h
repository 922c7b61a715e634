/* A borrowed run of bytes. Keys and row values may hold any byte, NUL included. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const uint8_t *data;
    size_t len;
} Bytes;

static inline Bytes bytes_of(const void *data, size_t len)
{
    return (Bytes){data, len};
}

static inline Bytes bytes_of_text(const char *text)
{
    return bytes_of(text, strlen(text));
}

static inline Bytes bytes_of_string(const GString *string)
{
    return bytes_of(string->str, string->len);
}

static inline Bytes bytes_of_block(GBytes *block)
{
    return bytes_of(g_bytes_get_data(block, NULL), g_bytes_get_size(block));
}

static inline bool bytes_equal(Bytes a, Bytes b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static inline bool bytes_start_with(Bytes text, Bytes prefix)
{
    return text.len >= prefix.len && bytes_equal(bytes_of(text.data, prefix.len), prefix);
}

/* For hot paths: lengthens `out` by `count` bytes for the caller to write, with no NUL after them.
 */
static inline char *bytes_extend(GString *out, size_t count)
{
    size_t start = out->len;
    if (start + count < out->allocated_len)
        out->len += count;
    else
        g_string_set_size(out, start + count);
    return out->str + start;
}

/* `bytes` must not lie in `out`. */
static inline void bytes_append(GString *out, Bytes bytes)
{
    if (bytes.len == 0)
        return;
    memcpy(bytes_extend(out, bytes.len), bytes.data, bytes.len);
    out->str[out->len] = '\0';
}

/* A copy that lasts as long as `storage`. NULL data stays NULL. */
static inline Bytes bytes_keep(GStringChunk *storage, Bytes bytes)
{
    if (bytes.data == NULL)
        return bytes;
    return bytes_of(g_string_chunk_insert_len(storage, (const char *)bytes.data, (gssize)bytes.len),
                    bytes.len);
}

/* Appends a byte for each pair of hex digits, and skips all else, such as a UUID's dashes. */
void bytes_append_unhexed(GString *out, Bytes text);

/* MurmurHash2, for placing keys where others do. Tables in memory use hash.h. */
uint32_t bytes_murmur2(Bytes bytes, uint32_t seed);

/* Unlike GLib, it takes NUL for a character, as MySQL does. */
bool bytes_is_utf8(Bytes bytes);

/* Valid UTF-8 that is safe in a log or a terminal: a backslash is doubled, and control characters
 * and bytes that are not UTF-8 become \xNN. The caller frees it. */
char *bytes_printable(Bytes bytes);

/* The same for a whole message, whose backslashes stay as they are. */
void bytes_append_harmless(GString *out, Bytes bytes);
