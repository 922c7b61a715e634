#include "inflate.h"

#include "cursor.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
    METHOD_MASK = 0xf0,
    METHOD_ZLIB = 0x80,
    NO_ZLIB_HEADER = 0x08,
    SIZE_BYTES_MASK = 0x07,
    BEST_DEFLATE_RATIO = 1032,
};

static void free_stream(void *stream)
{
    inflateEnd(stream);
    g_free(stream);
}

/* Setting a stream up costs more than inflating a row, so each thread keeps one. */
static z_stream *thread_stream(void)
{
    static GPrivate key = G_PRIVATE_INIT(free_stream);
    z_stream *stream = g_private_get(&key);
    if (!stream) {
        stream = g_new0(z_stream, 1);
        int status = inflateInit(stream);
        g_assert(status == Z_OK); /* only a lack of memory makes it fail */
        g_private_set(&key, stream);
    }
    return stream;
}

bool inflate_mariadb(Bytes packed, GString *out)
{
    ByteCursor in = cursor_of(packed);
    uint8_t header = cursor_byte(&in);
    uint64_t size = cursor_be(&in, header & SIZE_BYTES_MASK);
    if (in.failed || (header & METHOD_MASK) != METHOD_ZLIB || size > INFLATED_LIMIT ||
        size / BEST_DEFLATE_RATIO > in.rest.len)
        return false;

    g_string_set_size(out, size);
    z_stream *stream = thread_stream();
    inflateReset2(stream, header & NO_ZLIB_HEADER ? -MAX_WBITS : MAX_WBITS);
    stream->next_in = in.rest.data;
    stream->avail_in = in.rest.len;
    stream->next_out = (Bytef *)out->str;
    stream->avail_out = size;
    return inflate(stream, Z_FINISH) == Z_STREAM_END && stream->avail_out == 0;
}
