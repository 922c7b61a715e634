#include "inflate.h"

#include "cursor.h"

#include <libdeflate.h>

enum {
    METHOD_MASK = 0xf0,
    METHOD_ZLIB = 0x80,
    NO_ZLIB_HEADER = 0x08,
    SIZE_BYTES_MASK = 0x07,
    BEST_DEFLATE_RATIO = 1032,
};

bool inflate_mariadb(Bytes packed, GString *out)
{
    ByteCursor in = cursor_of(packed);
    uint8_t header = cursor_byte(&in);
    uint64_t size = cursor_be(&in, header & SIZE_BYTES_MASK);
    if (in.failed || (header & METHOD_MASK) != METHOD_ZLIB || size > INFLATED_LIMIT ||
        size / BEST_DEFLATE_RATIO > in.rest.len)
        return false;

    /* It keeps tables that cost more to build than a row does to inflate. */
    static GPrivate kept = G_PRIVATE_INIT((GDestroyNotify)libdeflate_free_decompressor);
    if (!g_private_get(&kept))
        g_private_set(&kept, libdeflate_alloc_decompressor());
    g_string_set_size(out, size);
    return (header & NO_ZLIB_HEADER ? libdeflate_deflate_decompress : libdeflate_zlib_decompress)(
               g_private_get(&kept), in.rest.data, in.rest.len, out->str, size, NULL) ==
           LIBDEFLATE_SUCCESS;
}
