/* What only a dump stream, or a damaged log, holds. Scenarios cover what servers write to files. */
#include "cachetail/binlog/rows.h"

#include <zlib.h>
#include <zstd.h>

#define LITERAL(text) bytes_of(text, sizeof(text) - 1)

enum {
    TYPE_ROTATE = 4,
    TYPE_FORMAT = 15,
    TYPE_XID = 16,
    TYPE_INCIDENT = 26,
    TYPE_HEARTBEAT = 27,
    TYPE_INSERT = 30,
    TYPE_PAYLOAD = 40,
    TYPE_HEARTBEAT_2 = 41,
    TYPE_COMPRESSED_INSERT = 166,
};

static void append_le(GString *out, uint64_t value, int len)
{
    for (int i = 0; i < len; i++)
        g_string_append_c(out, (char)(value >> 8 * i));
}

static GString *make_event(uint8_t type, uint32_t end, uint16_t flags, Bytes body, bool checksum)
{
    GString *raw = g_string_new(NULL);
    append_le(raw, 3, 4);
    append_le(raw, type, 1);
    append_le(raw, 7, 4);
    append_le(raw, 19 + body.len + (checksum ? 4 : 0), 4);
    append_le(raw, end, 4);
    append_le(raw, flags, 2);
    bytes_append(raw, body);
    if (checksum)
        append_le(raw, crc32_z(0, (Bytef *)raw->str, raw->len), 4);
    return raw;
}

static Event decode(EventDecoder *decoder, const GString *raw)
{
    Event event, none;
    event_decoder_feed(decoder, bytes_of_string(raw));
    g_assert_true(event_decoder_next(decoder, &event));
    g_assert_false(event_decoder_next(decoder, &none));
    return event;
}

static EventKind kind_of(uint8_t type, uint16_t flags, Bytes body)
{
    g_autoptr(EventDecoder) decoder = event_decoder_new(false);
    g_autoptr(GString) raw = make_event(type, 99, flags, body, false);
    return decode(decoder, raw).kind;
}

static void assert_position(Event event, EventKind kind, uint64_t offset)
{
    g_assert_cmpint(event.kind, ==, kind);
    g_assert_true(event.artificial);
    g_assert_true(bytes_equal(event.position.file, LITERAL("log.7")));
    g_assert_cmpuint(event.position.offset, ==, offset);
}

static void test_first_rotate_has_the_negotiated_checksum(void)
{
    for (int checksum = 0; checksum < 2; checksum++) {
        g_autoptr(EventDecoder) decoder = event_decoder_new(checksum);
        g_autoptr(GString) raw =
            make_event(TYPE_ROTATE, 0, 0x20, LITERAL("\4\0\0\0\1\0\0\0log.7"), checksum);
        Event event = decode(decoder, raw);
        assert_position(event, EVENT_ROTATE, 0x100000004);
        g_assert_cmpint(event.timestamp, ==, 3000000);
        g_assert_cmpuint(event.server_id, ==, 7);
    }
}

static void test_heartbeats(void)
{
    g_autoptr(EventDecoder) decoder = event_decoder_new(true);
    g_autoptr(GString) first = make_event(TYPE_HEARTBEAT, 500, 0, LITERAL("log.7"), true);
    assert_position(decode(decoder, first), EVENT_HEARTBEAT, 500);
    g_autoptr(GString) second =
        make_event(TYPE_HEARTBEAT_2, 5, 0, LITERAL("\1\5log.7\2\x09\xfe\5\0\0\0\1\0\0\0\0"), true);
    assert_position(decode(decoder, second), EVENT_HEARTBEAT, 0x100000005);

    uint8_t description[58] = {4, 0, 'M', 'a', 'r', 'i', 'a', 'D', 'B', [56] = 19, [57] = 1};
    g_autoptr(GString) format =
        make_event(TYPE_FORMAT, 0, 0, bytes_of(description, sizeof description), true);
    g_assert_true(decode(decoder, format).format.mariadb);
    g_autoptr(GString) past_4_gb =
        make_event(TYPE_HEARTBEAT, 0, 0, LITERAL("\6\0\0\0\1\0\0\0log.7"), true);
    assert_position(decode(decoder, past_4_gb), EVENT_HEARTBEAT, 0x100000006);
}

static void test_any_damage_is_noticed(void)
{
    g_autoptr(EventDecoder) decoder = event_decoder_new(true);
    g_autoptr(GString) raw = make_event(TYPE_XID, 99, 0, LITERAL("12345678"), true);
    for (size_t bit = 0; bit < 8 * raw->len; bit++) {
        raw->str[bit / 8] ^= 1 << bit % 8;
        g_assert_cmpint(decode(decoder, raw).kind, ==, EVENT_CORRUPT);
        raw->str[bit / 8] ^= 1 << bit % 8;
    }
    g_assert_cmpint(decode(decoder, raw).kind, ==, EVENT_XID);
    while (raw->len > 0)
        g_assert_cmpint(decode(decoder, g_string_truncate(raw, raw->len - 1)).kind, ==,
                        EVENT_CORRUPT);
}

static void test_unknown_and_malformed(void)
{
    g_assert_cmpint(kind_of(200, 0, LITERAL("")), ==, EVENT_UNKNOWN);
    g_assert_cmpint(kind_of(200, 0x80, LITERAL("")), ==, EVENT_IGNORABLE);
    g_assert_cmpint(kind_of(TYPE_INCIDENT, 0, LITERAL("\1\0")), ==, EVENT_INCIDENT);
    g_assert_cmpint(kind_of(TYPE_INSERT, 0, LITERAL("tableI\0\0\2\0\1\1")), ==, EVENT_ROWS);
    g_assert_cmpint(kind_of(TYPE_INSERT, 0, LITERAL("tableI\0\0\1\0\1\1")), ==, EVENT_CORRUPT);
    g_assert_cmpint(kind_of(TYPE_COMPRESSED_INSERT, 0, LITERAL("tableI\0\0\1\1\x84\x3f\0\0\0xx")),
                    ==, EVENT_CORRUPT);
}

/* Counts the commits in a payload of `count`, less its last `cut` bytes; sets the last kind. */
static int unpack(int count, size_t cut, EventKind *last)
{
    g_autoptr(GString) xid = make_event(TYPE_XID, 0, 0, LITERAL("12345678"), false);
    g_autoptr(GString) plain = g_string_new(NULL);
    for (int i = 0; i < count; i++)
        bytes_append(plain, bytes_of_string(xid));
    g_autoptr(GString) body = g_string_new_len("\2\1\0\3\x09\xfe", 6);
    append_le(body, plain->len, 8);
    append_le(body, 0, 1);
    char packed[4096];
    size_t len = ZSTD_compress(packed, sizeof packed, plain->str, plain->len, 3);
    g_assert_false(ZSTD_isError(len));
    bytes_append(body, bytes_of(packed, len - cut));

    g_autoptr(EventDecoder) decoder = event_decoder_new(true);
    g_autoptr(GString) raw = make_event(TYPE_PAYLOAD, 99, 0, bytes_of_string(body), true);
    event_decoder_feed(decoder, bytes_of_string(raw));
    int commits = 0;
    for (Event event; event_decoder_next(decoder, &event); *last = event.kind) {
        g_assert_true(event.in_payload);
        g_assert_cmpuint(event.end_position, ==, 99);
        commits += event.kind == EVENT_XID;
    }
    return commits;
}

static void test_payload_is_streamed_up_to_its_damage(void)
{
    EventKind last = EVENT_UNKNOWN;
    g_assert_cmpint(unpack(20000, 0, &last), ==, 20000);
    g_assert_cmpint(last, ==, EVENT_XID);
    int before_damage = unpack(20000, 1, &last);
    g_assert_true(before_damage > 0 && before_damage < 20000);
    g_assert_cmpint(last, ==, EVENT_CORRUPT);
    g_assert_cmpint(unpack(3, 0, &last), ==, 3); /* so few are unpacked at once */
    g_assert_cmpint(last, ==, EVENT_XID);
    g_assert_cmpint(unpack(3, 1, &last), <, 3);
    g_assert_cmpint(last, ==, EVENT_CORRUPT);
}

static void test_bad_table_maps(void)
{
    Bytes good = LITERAL("\2\3\x0f\2\x09\0\2");
    g_autoptr(TableMap) map = table_map_parse(good, false, NULL);
    g_assert_true(map->count == 2 && map->columns[1].length == 9);
    while (good.len-- > 0)
        g_assert_null(table_map_parse(good, false, NULL));
    g_autoptr(GError) error = NULL;
    g_assert_null(table_map_parse(LITERAL("\1\x63\0\0"), false, &error));
    g_assert_nonnull(strstr(error->message, "type 99"));
}

/* How many rows an INSERT of one column yields, or -1 on a problem. */
static int count_rows(Bytes table, bool mariadb, Bytes columns, Bytes data)
{
    g_autoptr(TableMap) map = table_map_parse(table, mariadb, NULL);
    g_autoptr(RowLayout) layout = row_layout_new(map, NULL);
    RowsEvent event = {.column_count = 1, .after_columns = columns, .data = data};
    RowReader reader;
    row_reader_start(&reader, layout, &event);
    int count = 0;
    for (Cell cells[2]; row_reader_next(&reader, NULL, cells);)
        count++;
    return reader.problem ? -1 : count;
}

static void test_rows_that_cannot_be_cut(void)
{
    Bytes old_time = LITERAL("\1\x0b\0\0");
    Bytes all = LITERAL("\xff");
    g_assert_cmpint(count_rows(old_time, false, all, LITERAL("\0xyz\1")), ==, 2);
    g_assert_cmpint(count_rows(old_time, true, all, LITERAL("\0xyz\1")), ==, -1);
    g_assert_cmpint(count_rows(old_time, false, all, LITERAL("\0xy")), ==, -1);
    g_assert_cmpint(count_rows(old_time, false, all, LITERAL("")), ==, 0);
    g_assert_cmpint(count_rows(old_time, false, LITERAL("\0"), LITERAL("")), ==, 1);
    g_assert_cmpint(count_rows(old_time, false, LITERAL("\0"), LITERAL("x")), ==, -1);
    g_assert_cmpint(count_rows(LITERAL("\2\1\1\0\0"), false, all, LITERAL("\0x")), ==, -1);
}

static void test_changed_cells(void)
{
    Cell absent = {.state = CELL_ABSENT}, null = {.state = CELL_NULL};
    Cell empty = {CELL_PRESENT, LITERAL("")}, a = {CELL_PRESENT, LITERAL("a")};
    Cell partial = {CELL_PARTIAL, LITERAL("a")};
    g_assert_false(cell_changed(&a, &a) || cell_changed(&null, &null) || cell_changed(&a, &absent));
    g_assert_true(cell_changed(&null, &empty) && cell_changed(&empty, &a));
    g_assert_true(cell_changed(&absent, &null) && cell_changed(&a, &partial));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/event/first-rotate", test_first_rotate_has_the_negotiated_checksum);
    g_test_add_func("/event/heartbeats", test_heartbeats);
    g_test_add_func("/event/damage", test_any_damage_is_noticed);
    g_test_add_func("/event/unknown-and-malformed", test_unknown_and_malformed);
    g_test_add_func("/event/payload", test_payload_is_streamed_up_to_its_damage);
    g_test_add_func("/table-map/bad", test_bad_table_maps);
    g_test_add_func("/rows/cannot-be-cut", test_rows_that_cannot_be_cut);
    g_test_add_func("/rows/changed", test_changed_cells);
    return g_test_run();
}
