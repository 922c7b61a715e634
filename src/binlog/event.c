#include "cachetail/binlog/event.h"

#include "cachetail/base/clock.h"
#include "cachetail/binlog/charset.h"
#include "cachetail/binlog/gtid.h"
#include "cursor.h"
#include "inflate.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <zstd.h>

enum {
    EVENT_HEADER_SIZE = 19,
    EVENT_SIZE_OFFSET = 9,
    EVENT_FLAGS_OFFSET = 17,
    TYPE_FORMAT = 15,
    TYPE_PAYLOAD = 40,
    FLAG_FILE_IN_USE = 0x01,
    FLAG_ARTIFICIAL = 0x20,
    FLAG_IGNORABLE = 0x80,
    CHECKSUM_SIZE = 4,
    CHECKSUM_CRC32 = 1,
    BINLOG_VERSION = 4,
    SERVER_VERSION_SIZE = 50,
    XID_PART_LIMIT = 64,
    KEPT_BUFFER_LIMIT = 1 << 20,
};

/* MySQL's compressed transaction, unpacked one event at a time so that its size does not matter; or
 * at once, which is quicker, if it is small. */
typedef struct {
    ZSTD_DCtx *zstd; /* made when first needed */
    bool compressed;
    ZSTD_inBuffer input;
    uint64_t left; /* bytes of events not yet given */
} Payload;

struct EventDecoder {
    bool checksums;
    bool mariadb;
    bool fed; /* `raw` is yet to be read */
    Bytes raw;
    Payload payload;
    uint32_t payload_end;

    /* The current event may point into these. */
    GString *unpacked; /* from the payload */
    GString *inflated; /* from one of MariaDB's compressed events */
    char tag[GTID_TAG_MAX + 1];
    char xid[4 * (size_t)XID_PART_LIMIT + sizeof "X'',X'',4294967295"];
};

/* ---- What follows the header, by type ---- */

enum {
    STATUS_FLAGS = 0,
    STATUS_SQL_MODE = 1,
    STATUS_AUTO_INCREMENT = 3,
    STATUS_CHARSET = 4,
    STATUS_CATALOG = 6,
    MODE_ANSI_QUOTES = 1 << 2,
    MODE_NO_BACKSLASH_ESCAPES = 1 << 20,
    MODE_STRICT = 3 << 21,

    MARIADB_STANDALONE = 1,
    MARIADB_HAS_COMMIT_ID = 2,
    MARIADB_XA_PREPARE = 64,
    MARIADB_XA_COMPLETE = 128,
    MARIADB_EXTRA_START_ALTER = 2,
    MARIADB_EXTRA_ROLLBACK_ALTER = 8,

    ROWS_NO_FOREIGN_KEY_CHECKS = 2,
    ROWS_CASCADES_LOGGED = 16,
};

/* Ways in which types that share a reader differ. */
enum {
    COMPRESSED = 1 << 0,
    LOAD_DATA = 1 << 1,
    ANONYMOUS = 1 << 2,
    VERSION_2 = 1 << 3,
    PARTIAL_JSON = 1 << 4,
    BEFORE_IMAGE = 1 << 5,
    AFTER_IMAGE = 1 << 6,
    BOTH_IMAGES = BEFORE_IMAGE | AFTER_IMAGE,
};

typedef struct {
    ByteCursor in;
    unsigned traits;
    EventDecoder *decoder;
} Body;

static Bytes read_rest(Body *body)
{
    if (!(body->traits & COMPRESSED))
        return body->in.rest;
    if (!inflate_mariadb(body->in.rest, body->decoder->inflated))
        cursor_fail(&body->in);
    return bytes_of_string(body->decoder->inflated);
}

static Bytes read_terminated(ByteCursor *in, size_t len)
{
    Bytes name = cursor_take(in, len);
    if (cursor_byte(in) != '\0')
        cursor_fail(in);
    return name;
}

static void read_rotate(Body *body, Event *event)
{
    event->position.offset = cursor_le(&body->in, 8);
    event->position.file = body->in.rest;
    if (event->position.file.len == 0)
        cursor_fail(&body->in);
}

static void read_heartbeat(Body *body, Event *event)
{
    bool past_4_gb = body->decoder->mariadb && event->end_position == 0;
    event->position.offset = past_4_gb ? cursor_le(&body->in, 8) : event->end_position;
    event->position.file = body->in.rest;
}

static void read_heartbeat_2(Body *body, Event *event)
{
    event->position = (EventPosition){.offset = event->end_position};
    for (uint64_t field; body->in.rest.len > 0 && (field = cursor_packed(&body->in)) != 0;) {
        ByteCursor value = cursor_of(cursor_packed_bytes(&body->in));
        if (field == 1)
            event->position.file = value.rest;
        else if (field == 2)
            event->position.offset = cursor_packed(&value);
    }
}

/* Every server writes the character set before any variable that is not listed here. */
static void read_status(ByteCursor in, QueryEvent *query)
{
    while (in.rest.len > 0) {
        switch (cursor_byte(&in)) {
        case STATUS_FLAGS:
        case STATUS_AUTO_INCREMENT:
            cursor_take(&in, 4);
            break;
        case STATUS_SQL_MODE: {
            uint64_t mode = cursor_le(&in, 8);
            query->ansi_quotes = mode & MODE_ANSI_QUOTES;
            query->no_backslash_escapes = mode & MODE_NO_BACKSLASH_ESCAPES;
            query->strict = mode & MODE_STRICT;
            break;
        }
        case STATUS_CATALOG:
            cursor_take(&in, cursor_byte(&in));
            break;
        case STATUS_CHARSET:
            query->charset = charset_of_collation(cursor_le(&in, 2));
            query->lists_no_writes = in.rest.len == 4;
            return;
        default:
            return;
        }
    }
}

static void read_query(Body *body, Event *event)
{
    ByteCursor *in = &body->in;
    event->query = (QueryEvent){0};
    cursor_take(in, 8); /* thread id, duration */
    size_t database_len = cursor_byte(in);
    cursor_take(in, 2); /* error code */
    size_t status_len = cursor_le(in, 2);
    if (body->traits & LOAD_DATA)
        cursor_take(in, 13); /* which file, and where the text names it */
    read_status(cursor_of(cursor_take(in, status_len)), &event->query);
    event->query.database = read_terminated(in, database_len);
    event->query.text = read_rest(body);
}

static void read_gtid(Body *body, Event *event)
{
    ByteCursor *in = &body->in;
    GtidEvent *gtid = &event->gtid;
    *gtid = (GtidEvent){
        .kind = body->traits & ANONYMOUS ? GTID_EVENT_ANONYMOUS : GTID_EVENT_MYSQL,
        .tag = "",
    };
    cursor_byte(in); /* flags */
    Bytes uuid = cursor_take(in, sizeof gtid->uuid);
    memcpy(gtid->uuid, uuid.data, uuid.len);
    gtid->number = cursor_le(in, 8);

    /* Older servers end the event early. The time's top bit says that another follows. */
    ByteCursor optional = *in;
    cursor_take(&optional, 17); /* the logical clock */
    gtid->commit_time = cursor_le(&optional, 7) & ~(UINT64_C(1) << 55);
}

/* The number of 1s in the lowest bits of the first byte is the number of bytes that follow. */
static uint64_t read_varint(ByteCursor *in)
{
    uint8_t first = cursor_byte(in);
    int more = __builtin_ctz(~(unsigned)first);
    uint64_t high = cursor_le(in, more);
    return more == 8 ? high : high << (7 - more) | first >> (more + 1);
}

/* Steps over the number that precedes a field of a tagged GTID. */
static ByteCursor *at_field(ByteCursor *in, uint64_t id)
{
    if (read_varint(in) != id)
        cursor_fail(in);
    return in;
}

static void read_tagged_gtid(Body *body, Event *event)
{
    ByteCursor *in = &body->in;
    GtidEvent *gtid = &event->gtid;
    char *tag = body->decoder->tag;
    *gtid = (GtidEvent){.kind = GTID_EVENT_MYSQL, .tag = tag};
    for (int i = 0; i < 3; i++)
        read_varint(in);          /* version, size, last field that a reader must know */
    read_varint(at_field(in, 0)); /* flags */
    at_field(in, 1);
    for (size_t i = 0; i < sizeof gtid->uuid; i++)
        gtid->uuid[i] = read_varint(in);
    gtid->number = read_varint(at_field(in, 2)) >> 1; /* the lowest bit is a sign */

    Bytes text = cursor_take(in, read_varint(at_field(in, 3)));
    if (text.len > GTID_TAG_MAX) {
        cursor_fail(in);
        return;
    }
    memcpy(tag, text.data, text.len);
    tag[text.len] = '\0';

    read_varint(at_field(in, 4)); /* the logical clock */
    read_varint(at_field(in, 5));
    gtid->commit_time = read_varint(at_field(in, 6)) & INT64_MAX;
}

static const char *read_xid(Body *body, size_t length_bytes)
{
    uint32_t format = cursor_le(&body->in, 4);
    size_t lengths[2];
    for (int part = 0; part < 2; part++)
        lengths[part] = cursor_le(&body->in, length_bytes);
    if (lengths[0] > XID_PART_LIMIT || lengths[1] > XID_PART_LIMIT)
        cursor_fail(&body->in);

    char *at = body->decoder->xid;
    for (int part = 0; part < 2; part++) {
        Bytes bytes = cursor_take(&body->in, lengths[part]);
        at = g_stpcpy(at, "X'");
        for (size_t i = 0; i < bytes.len; i++)
            at += g_snprintf(at, sizeof "ff", "%02x", bytes.data[i]);
        at = g_stpcpy(at, "',");
    }
    g_snprintf(at, sizeof "4294967295", "%" PRIu32, format);
    return body->decoder->xid;
}

static void read_mariadb_gtid(Body *body, Event *event)
{
    GtidEvent *gtid = &event->gtid;
    *gtid = (GtidEvent){.kind = GTID_EVENT_MARIADB, .tag = "", .server = event->server_id};
    gtid->number = cursor_le(&body->in, 8);
    gtid->domain = cursor_le(&body->in, 4);
    uint8_t flags = cursor_byte(&body->in);
    gtid->standalone = flags & MARIADB_STANDALONE;
    gtid->xa_prepare = flags & MARIADB_XA_PREPARE;
    if (flags & MARIADB_HAS_COMMIT_ID)
        cursor_take(&body->in, 8);
    if (flags & (MARIADB_XA_PREPARE | MARIADB_XA_COMPLETE))
        read_xid(body, 1); /* later events repeat it */
    uint8_t extra = body->in.rest.len > 0 ? cursor_byte(&body->in) : 0;
    gtid->no_effect = extra & (MARIADB_EXTRA_START_ALTER | MARIADB_EXTRA_ROLLBACK_ALTER);
}

static void read_xa_prepare(Body *body, Event *event)
{
    event->xa_prepare.one_phase = cursor_byte(&body->in);
    event->xa_prepare.xid = read_xid(body, 4);
}

static void read_table_map(Body *body, Event *event)
{
    ByteCursor *in = &body->in;
    TableMapEvent *map = &event->table_map;
    map->table_id = cursor_le(in, 6);
    cursor_take(in, 2); /* flags */
    map->database = read_terminated(in, cursor_byte(in));
    map->table = read_terminated(in, cursor_byte(in));
    map->body = in->rest;
}

static void read_rows(Body *body, Event *event)
{
    ByteCursor *in = &body->in;
    RowsEvent *rows = &event->rows;
    unsigned images = body->traits & BOTH_IMAGES;
    *rows = (RowsEvent){
        .action = images == BOTH_IMAGES   ? ROWS_UPDATE
                  : images == AFTER_IMAGE ? ROWS_INSERT
                                          : ROWS_DELETE,
        .partial_json = body->traits & PARTIAL_JSON,
        .table_id = cursor_le(in, 6),
    };
    uint16_t flags = cursor_le(in, 2);
    rows->no_foreign_key_checks = flags & ROWS_NO_FOREIGN_KEY_CHECKS;
    rows->cascades_logged = !body->decoder->mariadb && (flags & ROWS_CASCADES_LOGGED);
    if (body->traits & VERSION_2)
        cursor_take(in, cursor_le(in, 2) - 2); /* extra data, whose length counts itself */
    rows->column_count = cursor_packed(in);
    if (images & BEFORE_IMAGE)
        rows->before_columns = cursor_bitmap(in, rows->column_count);
    if (images & AFTER_IMAGE)
        rows->after_columns = cursor_bitmap(in, rows->column_count);
    rows->data = read_rest(body);
}

/* Format descriptions (15) and payloads (40) change how later bytes are read: see read_fed(). */
static const struct {
    void (*read)(Body *body, Event *event);
    EventKind kind;
    unsigned traits;
} types[UINT8_MAX + 1] = {
    [2] = {read_query, EVENT_QUERY, 0},
    [3] = {NULL, EVENT_IGNORABLE, 0}, /* the server stopped */
    [4] = {read_rotate, EVENT_ROTATE, 0},
    [5] = {NULL, EVENT_IGNORABLE, 0},  /* a statement's insert id */
    [9] = {NULL, EVENT_IGNORABLE, 0},  /* more of LOAD DATA's file */
    [11] = {NULL, EVENT_IGNORABLE, 0}, /* LOAD DATA's file goes unused */
    [13] = {NULL, EVENT_IGNORABLE, 0}, /* a statement's random seed */
    [14] = {NULL, EVENT_IGNORABLE, 0}, /* a statement's user variable */
    [16] = {NULL, EVENT_XID, 0},
    [17] = {NULL, EVENT_IGNORABLE, 0}, /* the start of LOAD DATA's file */
    [18] = {read_query, EVENT_QUERY, LOAD_DATA},
    [19] = {read_table_map, EVENT_TABLE_MAP, 0},
    [23] = {read_rows, EVENT_ROWS, AFTER_IMAGE},
    [24] = {read_rows, EVENT_ROWS, BOTH_IMAGES},
    [25] = {read_rows, EVENT_ROWS, BEFORE_IMAGE},
    [26] = {NULL, EVENT_INCIDENT, 0},
    [27] = {read_heartbeat, EVENT_HEARTBEAT, 0},
    [28] = {NULL, EVENT_IGNORABLE, 0}, /* ignorable by definition */
    [29] = {NULL, EVENT_IGNORABLE, 0}, /* the SQL behind row events */
    [30] = {read_rows, EVENT_ROWS, VERSION_2 | AFTER_IMAGE},
    [31] = {read_rows, EVENT_ROWS, VERSION_2 | BOTH_IMAGES},
    [32] = {read_rows, EVENT_ROWS, VERSION_2 | BEFORE_IMAGE},
    [33] = {read_gtid, EVENT_GTID, 0},
    [34] = {read_gtid, EVENT_GTID, ANONYMOUS},
    [35] = {NULL, EVENT_IGNORABLE, 0}, /* the GTIDs of earlier files */
    [36] = {NULL, EVENT_IGNORABLE, 0}, /* Group Replication's write set */
    [37] = {NULL, EVENT_IGNORABLE, 0}, /* Group Replication's change of members */
    [38] = {read_xa_prepare, EVENT_XA_PREPARE, 0},
    [39] = {read_rows, EVENT_ROWS, VERSION_2 | BOTH_IMAGES | PARTIAL_JSON},
    [41] = {read_heartbeat_2, EVENT_HEARTBEAT, 0},
    [42] = {read_tagged_gtid, EVENT_GTID, 0},

    /* MariaDB's own */
    [160] = {NULL, EVENT_IGNORABLE, 0}, /* the SQL behind row events */
    [161] = {NULL, EVENT_IGNORABLE, 0}, /* where crash recovery starts */
    [162] = {read_mariadb_gtid, EVENT_GTID, 0},
    [163] = {NULL, EVENT_IGNORABLE, 0}, /* the GTIDs of earlier files */
    [164] = {NULL, EVENT_IGNORABLE, 0}, /* the file is encrypted; the stream is not */
    [165] = {read_query, EVENT_QUERY, COMPRESSED},
    [166] = {read_rows, EVENT_ROWS, COMPRESSED | AFTER_IMAGE},
    [167] = {read_rows, EVENT_ROWS, COMPRESSED | BOTH_IMAGES},
    [168] = {read_rows, EVENT_ROWS, COMPRESSED | BEFORE_IMAGE},
    [169] = {read_rows, EVENT_ROWS, COMPRESSED | VERSION_2 | AFTER_IMAGE},
    [170] = {read_rows, EVENT_ROWS, COMPRESSED | VERSION_2 | BOTH_IMAGES},
    [171] = {read_rows, EVENT_ROWS, COMPRESSED | VERSION_2 | BEFORE_IMAGE},
};

/* ---- Compressed transactions ---- */

enum {
    FIELD_END = 0,
    FIELD_COMPRESSION = 2,
    FIELD_UNCOMPRESSED_SIZE = 3,
    COMPRESSION_ZSTD = 0,
    COMPRESSION_NONE = 255,
    GROWTH_STEP = 1 << 20,
    SMALL_PAYLOAD = 1 << 17,
};

/* Makes it an uncompressed one, in `buffer`. What does not unpack like that, such as a frame with
 * no end, is left as it was. */
static void payload_unpack_whole(Payload *payload, GString *buffer)
{
    g_string_set_size(buffer, payload->left);
    if (ZSTD_decompressDCtx(payload->zstd, buffer->str, buffer->len, payload->input.src,
                            payload->input.size) != buffer->len)
        return;
    payload->compressed = false;
    payload->input = (ZSTD_inBuffer){.src = buffer->str, .size = buffer->len};
}

/* False if the body is corrupt or empty. It must stay, and so must `buffer`. */
static bool payload_start(Payload *payload, Bytes body, GString *buffer)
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
    if (!payload->zstd)
        payload->zstd = ZSTD_createDCtx();
    g_assert(payload->zstd != NULL); /* only a lack of memory makes it fail */
    if (payload->compressed && size <= SMALL_PAYLOAD)
        payload_unpack_whole(payload, buffer);
    ZSTD_DCtx_reset(payload->zstd, ZSTD_reset_session_only);
    return payload->left > 0;
}

static bool payload_fill(Payload *payload, ZSTD_outBuffer *out)
{
    ZSTD_inBuffer *in = &payload->input;
    while (out->pos < out->size) {
        size_t progress = in->pos + out->pos;
        if (ZSTD_isError(ZSTD_decompressStream(payload->zstd, out, in)) ||
            in->pos + out->pos == progress)
            return false;
    }
    return true;
}

/* Grows in steps, so that a false length costs no more memory than the data behind it. */
static bool payload_append(Payload *payload, GString *buffer, size_t len)
{
    if (len > payload->left)
        return false;
    payload->left -= len;
    while (len > 0) {
        size_t step = MIN(len, GROWTH_STEP);
        g_string_set_size(buffer, buffer->len + step);
        if (!payload_fill(payload, &(ZSTD_outBuffer){buffer->str + buffer->len - step, step, 0}))
            return false;
        len -= step;
    }
    return true;
}

/* 0 if the header is cut short, or gives a size that no event has. */
static size_t size_in_header(Bytes event)
{
    ByteCursor header = cursor_of(event);
    cursor_take(&header, EVENT_SIZE_OFFSET);
    size_t size = cursor_le(&header, 4);
    return !header.failed && size >= EVENT_HEADER_SIZE && size <= INFLATED_LIMIT ? size : 0;
}

static bool payload_take(Payload *payload, Bytes *event)
{
    ZSTD_inBuffer *in = &payload->input;
    const uint8_t *start = (const uint8_t *)in->src + in->pos;
    size_t size = size_in_header(bytes_of(start, payload->left));
    if (size == 0 || size > payload->left)
        return false;
    *event = bytes_of(start, size);
    in->pos += size;
    payload->left -= size;
    return true;
}

static bool payload_unpack(Payload *payload, GString *buffer, Bytes *event)
{
    g_string_truncate(buffer, 0);
    if (!payload_append(payload, buffer, EVENT_HEADER_SIZE))
        return false;
    size_t size = size_in_header(bytes_of_string(buffer));
    if (size == 0 || !payload_append(payload, buffer, size - EVENT_HEADER_SIZE))
        return false;
    *event = bytes_of_string(buffer);
    return true;
}

/* While `left` is not 0: gives the next event, which may lie in `buffer`; or fails and gives up the
 * rest. */
static bool payload_next(Payload *payload, GString *buffer, Bytes *event)
{
    if (payload->compressed ? payload_unpack(payload, buffer, event) : payload_take(payload, event))
        return true;
    payload->left = 0;
    return false;
}

/* ---- Headers, checksums and format descriptions ---- */

EventDecoder *event_decoder_new(bool checksums)
{
    EventDecoder *decoder = g_new0(EventDecoder, 1);
    decoder->checksums = checksums;
    decoder->unpacked = g_string_new(NULL);
    decoder->inflated = g_string_new(NULL);
    return decoder;
}

void event_decoder_free(EventDecoder *decoder)
{
    if (!decoder)
        return;
    ZSTD_freeDCtx(decoder->payload.zstd);
    g_string_free(decoder->unpacked, true);
    g_string_free(decoder->inflated, true);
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
    shrink(&decoder->inflated);
    decoder->raw = raw;
    decoder->fed = true;
    decoder->payload.left = 0;
}

/* The read_ functions below return why the event is corrupt, or NULL. */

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

/* A format description ends with its file's checksum algorithm, and then four bytes for a checksum,
 * which are there even if the file has no checksums. */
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
    decoder->mariadb = memmem(server.data, server.len, "MariaDB", strlen("MariaDB"));
    event->kind = EVENT_FORMAT;
    event->format = (FormatEvent){.mariadb = decoder->mariadb};
    event->artificial |= event->end_position == 0;
    return NULL;
}

static const char *read_body(EventDecoder *decoder, Bytes bytes, Event *event)
{
    Body body = {cursor_of(bytes), types[event->type].traits, decoder};
    event->kind = types[event->type].kind;
    if (types[event->type].read)
        types[event->type].read(&body, event);
    else if (event->kind == EVENT_UNKNOWN && event->flags & FLAG_IGNORABLE)
        event->kind = EVENT_IGNORABLE;
    if (body.in.failed)
        return "its body is malformed";
    event->artificial |= event->kind == EVENT_HEARTBEAT;
    return NULL;
}

/* `size` becomes the event's: the whole payload's for its first event, and 0 for the others. */
static const char *read_from_payload(EventDecoder *decoder, uint32_t size, Event *event)
{
    Bytes raw, body;
    const char *problem = "its compressed transaction cannot be unpacked";
    *event = (Event){.type = TYPE_PAYLOAD};
    if (payload_next(&decoder->payload, decoder->unpacked, &raw))
        problem = read_header(raw, event, &body);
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
    if (!payload_start(&decoder->payload, body, decoder->unpacked))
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
