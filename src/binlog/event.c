/* The framing of events: headers, checksums, format descriptions and compressed transactions. */
#include "cachetail/binlog/event.h"

#include "cachetail/base/clock.h"
#include "event_body.h"
#include "payload.h"

#include <libdeflate.h>

enum {
    TYPE_FORMAT = 15,
    TYPE_PAYLOAD = 40,
    FLAG_FILE_IN_USE = 0x01,
    FLAG_ARTIFICIAL = 0x20,
    CHECKSUM_SIZE = 4,
    CHECKSUM_CRC32 = 1,
    BINLOG_VERSION = 4,
    SERVER_VERSION_SIZE = 50,
    KEPT_BUFFER_LIMIT = 1 << 20,
};

struct EventDecoder {
    bool checksums;
    bool fed; /* `raw` is yet to be read */
    Bytes raw;
    Payload payload;
    uint32_t payload_end;
    GString *unpacked; /* the payload's current event */
    BodyContext context;
};

EventDecoder *event_decoder_new(bool checksums)
{
    EventDecoder *decoder = g_new0(EventDecoder, 1);
    decoder->checksums = checksums;
    decoder->unpacked = g_string_new(NULL);
    decoder->context.inflated = g_string_new(NULL);
    return decoder;
}

void event_decoder_free(EventDecoder *decoder)
{
    if (!decoder)
        return;
    payload_clear(&decoder->payload);
    g_string_free(decoder->unpacked, true);
    g_string_free(decoder->context.inflated, true);
    g_free(decoder);
}

/* One huge event should not hold its memory for good. */
static void shrink(GString **buffer)
{
    if ((*buffer)->allocated_len > KEPT_BUFFER_LIMIT) {
        g_string_free(*buffer, true);
        *buffer = g_string_new(NULL);
    }
}

void event_decoder_feed(EventDecoder *decoder, Bytes raw)
{
    shrink(&decoder->unpacked);
    shrink(&decoder->context.inflated);
    decoder->raw = raw;
    decoder->fed = true;
    decoder->payload.left = 0;
}

/* The read_ functions return why the event is corrupt, or NULL. */

static const char *read_header(Bytes raw, Event *event, Bytes *body)
{
    ByteCursor in = cursor_of(raw);
    event->timestamp = (int64_t)cursor_le(&in, 4) * SECOND;
    event->type = cursor_byte(&in);
    event->server_id = cursor_le(&in, 4);
    event->size = cursor_le(&in, 4);
    event->end_position = cursor_le(&in, 4);
    event->flags = cursor_le(&in, 2);
    event->artificial = event->flags & FLAG_ARTIFICIAL;
    event->in_payload = false;
    *body = in.rest;
    return in.failed || event->size != raw.len ? "its length is not what its header says" : NULL;
}

static bool ends_with_checksum(Bytes raw, uint32_t checksum)
{
    ByteCursor in = cursor_of(bytes_of(raw.data + raw.len - CHECKSUM_SIZE, CHECKSUM_SIZE));
    return cursor_le(&in, CHECKSUM_SIZE) == checksum;
}

/* The server clears the in-use flag when it closes the file, so the checksum leaves it out. */
static uint32_t format_checksum(Bytes raw)
{
    uint8_t header[EVENT_HEADER_SIZE];
    memcpy(header, raw.data, sizeof header);
    header[EVENT_FLAGS_OFFSET] &= ~FLAG_FILE_IN_USE;
    return libdeflate_crc32(libdeflate_crc32(0, header, sizeof header), raw.data + sizeof header,
                            raw.len - sizeof header - CHECKSUM_SIZE);
}

/* It ends with its file's checksum algorithm, and room for a checksum whichever that is. */
static const char *read_format(EventDecoder *decoder, Bytes body, Event *event)
{
    ByteCursor in = cursor_of(body);
    unsigned version = cursor_le(&in, 2);
    Bytes server = cursor_take(&in, SERVER_VERSION_SIZE);
    cursor_take(&in, 4); /* when the server started */
    unsigned header_size = cursor_byte(&in);
    cursor_take(&in, in.rest.len - 1 - CHECKSUM_SIZE);
    unsigned algorithm = cursor_byte(&in);
    if (in.failed || version != BINLOG_VERSION || header_size != EVENT_HEADER_SIZE ||
        algorithm > CHECKSUM_CRC32)
        return "it describes a log format that is not known";
    bool checksums = algorithm == CHECKSUM_CRC32;
    if (checksums && !ends_with_checksum(decoder->raw, format_checksum(decoder->raw)))
        return "its checksum is wrong";

    decoder->checksums = checksums;
    decoder->context.mariadb = memmem(server.data, server.len, "MariaDB", strlen("MariaDB"));
    event->kind = EVENT_FORMAT;
    event->format = (FormatEvent){.mariadb = decoder->context.mariadb};
    event->artificial |= event->end_position == 0;
    return NULL;
}

static const char *read_body(EventDecoder *decoder, Bytes body, Event *event)
{
    if (!event_body_read(&decoder->context, body, event))
        return "its body is malformed";
    event->artificial |= event->kind == EVENT_HEARTBEAT;
    return NULL;
}

/* `size` is the room in the file that the event is to account for. */
static const char *read_from_payload(EventDecoder *decoder, uint32_t size, Event *event)
{
    Bytes body;
    const char *problem = "its compressed transaction cannot be unpacked";
    *event = (Event){.type = TYPE_PAYLOAD};
    if (payload_next(&decoder->payload, decoder->unpacked))
        problem = read_header(bytes_of_string(decoder->unpacked), event, &body);
    event->in_payload = true;
    event->end_position = decoder->payload_end;
    event->size = size;
    return problem ? problem : read_body(decoder, body, event);
}

static const char *read_fed(EventDecoder *decoder, Event *event)
{
    Bytes raw = decoder->raw;
    Bytes body;
    const char *problem = read_header(raw, event, &body);
    if (problem)
        return problem;
    if (event->type == TYPE_FORMAT)
        return read_format(decoder, body, event);
    if (decoder->checksums) {
        if (body.len < CHECKSUM_SIZE ||
            !ends_with_checksum(raw, libdeflate_crc32(0, raw.data, raw.len - CHECKSUM_SIZE)))
            return "its checksum is wrong";
        body.len -= CHECKSUM_SIZE;
    }
    if (event->type != TYPE_PAYLOAD)
        return read_body(decoder, body, event);
    if (!payload_start(&decoder->payload, body))
        return "its compressed transaction has a header that is not understood";
    decoder->payload_end = event->end_position;
    return read_from_payload(decoder, event->size, event);
}

bool event_decoder_next(EventDecoder *decoder, Event *event)
{
    if (!decoder->fed && decoder->payload.left == 0)
        return false;
    const char *problem =
        decoder->fed ? read_fed(decoder, event) : read_from_payload(decoder, 0, event);
    decoder->fed = false;
    if (problem) {
        event->kind = EVENT_CORRUPT;
        event->reason = problem;
    }
    return true;
}
