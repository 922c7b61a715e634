/* Bounds-checked reading. A read past the end gives 0 or nothing and marks the cursor as failed for
 * good, so a parser checks once, at its end. */
#pragma once

#include "cachetail/base/bytes.h"

typedef struct {
    Bytes rest;
    bool failed;
} ByteCursor;

static inline ByteCursor cursor_of(Bytes bytes)
{
    return (ByteCursor){.rest = bytes};
}

static inline void cursor_fail(ByteCursor *cursor)
{
    cursor->failed = true;
    cursor->rest.len = 0;
}

static inline Bytes cursor_take(ByteCursor *cursor, uint64_t len)
{
    Bytes taken = {cursor->rest.data, 0};
    if (G_UNLIKELY(len > cursor->rest.len)) {
        cursor_fail(cursor);
    } else if (len > 0) {
        taken.len = len;
        cursor->rest.data += len;
        cursor->rest.len -= len;
    }
    return taken;
}

/* An unsigned integer of up to 8 bytes, lowest byte first. */
static inline uint64_t cursor_le(ByteCursor *cursor, size_t len)
{
    Bytes bytes = cursor_take(cursor, len);
    uint64_t value = 0;
    if (bytes.len > 0)
        memcpy(&value, bytes.data, len);
    return GUINT64_FROM_LE(value);
}

/* The same, highest byte first. */
static inline uint64_t cursor_be(ByteCursor *cursor, size_t len)
{
    Bytes bytes = cursor_take(cursor, len);
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.len; i++)
        value = value << 8 | bytes.data[i];
    return value;
}

static inline uint8_t cursor_byte(ByteCursor *cursor)
{
    return cursor_le(cursor, 1);
}

/* The protocol's length-encoded integer. */
static inline uint64_t cursor_packed(ByteCursor *cursor)
{
    uint8_t first = cursor_byte(cursor);
    switch (first) {
    case 252:
        return cursor_le(cursor, 2);
    case 253:
        return cursor_le(cursor, 3);
    case 254:
        return cursor_le(cursor, 8);
    case 251:
    case 255:
        cursor_fail(cursor);
        return 0;
    default:
        return first;
    }
}

static inline Bytes cursor_packed_bytes(ByteCursor *cursor)
{
    return cursor_take(cursor, cursor_packed(cursor));
}

static inline Bytes cursor_bitmap(ByteCursor *cursor, uint64_t bits)
{
    return cursor_take(cursor, bits / 8 + (bits % 8 != 0));
}

/* Bits past the end are clear. */
static inline bool bitmap_has(Bytes bitmap, size_t bit)
{
    return bit / 8 < bitmap.len && (bitmap.data[bit / 8] >> bit % 8 & 1);
}
