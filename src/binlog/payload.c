#include "payload.h"

#include "event_body.h"
#include "inflate.h"

enum {
    FIELD_END = 0,
    FIELD_COMPRESSION = 2,
    FIELD_UNCOMPRESSED_SIZE = 3,
    COMPRESSION_ZSTD = 0,
    COMPRESSION_NONE = 255,
    GROWTH_STEP = 1 << 20,
};

bool payload_start(Payload *payload, Bytes body)
{
    ByteCursor in = cursor_of(body);
    uint64_t compression = COMPRESSION_NONE;
    uint64_t size = 0;
    for (uint64_t field; (field = cursor_packed(&in)) != FIELD_END;) {
        ByteCursor value = cursor_of(cursor_packed_bytes(&in));
        if (field == FIELD_COMPRESSION)
            compression = cursor_packed(&value);
        else if (field == FIELD_UNCOMPRESSED_SIZE)
            size = cursor_packed(&value);
    }
    if (in.failed || (compression != COMPRESSION_ZSTD && compression != COMPRESSION_NONE))
        return false;

    payload->compressed = compression == COMPRESSION_ZSTD;
    payload->input = (ZSTD_inBuffer){.src = in.rest.data, .size = in.rest.len};
    payload->left = payload->compressed ? size : in.rest.len;
    if (!payload->zstd && !(payload->zstd = ZSTD_createDCtx()))
        g_error("cannot set up zstd");
    ZSTD_DCtx_reset(payload->zstd, ZSTD_reset_session_only);
    return payload->left > 0;
}

static bool fill(Payload *payload, ZSTD_outBuffer *out)
{
    ZSTD_inBuffer *in = &payload->input;
    if (!payload->compressed) {
        memcpy(out->dst, (const char *)in->src + in->pos, out->size);
        in->pos += out->size;
        return true;
    }
    while (out->pos < out->size) {
        size_t progress = in->pos + out->pos;
        if (ZSTD_isError(ZSTD_decompressStream(payload->zstd, out, in)) ||
            in->pos + out->pos == progress)
            return false;
    }
    return true;
}

/* Grows in steps, so that a false length costs no more memory than the data behind it. */
static bool append(Payload *payload, GString *buffer, size_t len)
{
    if (len > payload->left)
        return false;
    payload->left -= len;
    while (len > 0) {
        size_t step = MIN(len, GROWTH_STEP);
        g_string_set_size(buffer, buffer->len + step);
        if (!fill(payload, &(ZSTD_outBuffer){buffer->str + buffer->len - step, step, 0}))
            return false;
        len -= step;
    }
    return true;
}

bool payload_next(Payload *payload, GString *buffer)
{
    g_string_truncate(buffer, 0);
    if (append(payload, buffer, EVENT_HEADER_SIZE)) {
        ByteCursor header = cursor_of(bytes_of_string(buffer));
        cursor_take(&header, EVENT_SIZE_OFFSET);
        size_t size = cursor_le(&header, 4);
        if (size >= EVENT_HEADER_SIZE && size <= INFLATED_LIMIT &&
            append(payload, buffer, size - EVENT_HEADER_SIZE))
            return true;
    }
    payload->left = 0;
    return false;
}

void payload_clear(Payload *payload)
{
    ZSTD_freeDCtx(payload->zstd);
}
