#include "../../src/source/place.h"

#define GB (UINT64_C(1) << 30)

static const uint8_t raw_bytes[31] = {1, 2, 3};

static void feed(Place *place, Event event)
{
    g_assert_true(place_advance(place, &event, bytes_of(raw_bytes, sizeof raw_bytes)));
}

static void rotate(Place *place, const char *file, uint64_t offset)
{
    feed(place, (Event){.kind = EVENT_ROTATE, .position = {bytes_of_text(file), offset}});
}

static void begin(Place *place, uint32_t end, uint64_t sequence)
{
    GtidEvent gtid = {.kind = GTID_EVENT_MARIADB, .number = sequence, .server = 1};
    feed(place, (Event){.kind = EVENT_GTID, .end_position = end, .gtid = gtid});
}

static void commit(Place *place, uint32_t end)
{
    feed(place, (Event){.kind = EVENT_XID, .end_position = end, .size = sizeof raw_bytes});
    place_commit(place, bytes_of(raw_bytes, sizeof raw_bytes));
}

static Place start(const char *file, uint64_t offset)
{
    Place place = {0};
    place_jump(&place, position_new(FLAVOR_MARIADB, "1", file, offset));
    place.at->has_gtids = true;
    place_resume(&place, "1");
    rotate(&place, file, offset);
    return place;
}

static void assert_at(const Place *place, const char *file, uint64_t offset, const char *gtids)
{
    g_autofree char *text = gtid_set_format(place->at->gtids);
    g_assert_cmpstr(place->at->file, ==, file);
    g_assert_cmpuint(place->at->offset, ==, offset);
    g_assert_cmpstr(text, ==, gtids);
}

static void test_position_is_never_inside_a_transaction(void)
{
    Place place = start("binlog.000001", 100);
    begin(&place, 140, 7);
    feed(&place, (Event){.kind = EVENT_ROWS, .end_position = 900});
    feed(&place,
         (Event){.kind = EVENT_HEARTBEAT, .position = {bytes_of_text(place.at->file), 900}});
    assert_at(&place, "binlog.000001", 100, "");

    g_autoptr(Position) cover = position_copy(place.at);
    place_cover(&place, cover, true);
    g_assert_false(position_reached(place.at, cover));
    commit(&place, 931);
    assert_at(&place, "binlog.000001", 931, "0-1-7");
    g_assert_true(position_reached(place.at, cover));
    g_assert_cmpuint(place.anchor.offset, ==, 900);
    place_clear(&place);
}

static void test_a_corrupt_commit_ends_when_the_stream_is_idle(void)
{
    Place place = start("binlog.000001", 100);
    begin(&place, 140, 7);
    feed(&place, (Event){.kind = EVENT_CORRUPT, .end_position = 99999});
    assert_at(&place, "binlog.000001", 100, "");
    feed(&place,
         (Event){.kind = EVENT_HEARTBEAT, .position = {bytes_of_text(place.at->file), 171}});
    assert_at(&place, "binlog.000001", 171, "0-1-7");
    place_clear(&place);
}

/* As MariaDB 11.4 writes them. */
static void test_events_with_no_end_position(void)
{
    Place place = start("binlog.000001", 100);
    begin(&place, 140, 1);
    feed(&place, (Event){.kind = EVENT_ROWS, .size = 60});
    feed(&place, (Event){.kind = EVENT_IGNORABLE, .size = 50, .artificial = true});
    g_assert_cmpuint(place.offset, ==, 200);
    commit(&place, 231);
    assert_at(&place, "binlog.000001", 231, "0-1-1");
    place_clear(&place);
}

static void test_offsets_wrap_in_a_file_over_4_gb(void)
{
    Place place = start("binlog.000001", 100);
    begin(&place, 140, 1);
    for (uint64_t offset = GB; offset <= 9 * GB; offset += GB)
        feed(&place, (Event){.kind = EVENT_ROWS, .end_position = (uint32_t)(offset + 1)});
    commit(&place, (uint32_t)(9 * GB + 50));
    g_assert_cmpuint(place.offset, ==, 9 * GB + 50);
    assert_at(&place, "binlog.000001", 100, "0-1-1");
    rotate(&place, "binlog.000002", 4);
    assert_at(&place, "binlog.000002", 4, "0-1-1");
    place_clear(&place);
}

static void test_files_only_go_forward(void)
{
    Place place = start("binlog.999999", 100);
    rotate(&place, "binlog.1000000", 4);
    assert_at(&place, "binlog.1000000", 4, "");
    Event back = {.kind = EVENT_ROTATE, .position = {bytes_of_text("binlog.000001"), 4}};
    g_assert_false(place_advance(&place, &back, (Bytes){0}));
    assert_at(&place, "binlog.1000000", 4, "");
    place_clear(&place);
}

static void test_another_server_keeps_only_the_gtids(void)
{
    Place place = start("binlog.000009", 100);
    begin(&place, 140, 3);
    commit(&place, 200);
    place_resume(&place, "2");
    assert_at(&place, "", 0, "0-1-3");
    g_assert_null(place.anchor.file);
    place_clear(&place);
}

static void beat(Place *place, const char *file, uint64_t offset)
{
    feed(place, (Event){.kind = EVENT_HEARTBEAT, .position = {bytes_of_text(file), offset}});
}

static void test_a_dump_by_gtid_does_not_move_the_position_back(void)
{
    Place place = start("binlog.000009", 900);
    place_resume(&place, "1");
    rotate(&place, "binlog.000009", 4);
    feed(&place, (Event){.kind = EVENT_FORMAT, .end_position = 120});
    beat(&place, "binlog.000009", 500);
    assert_at(&place, "binlog.000009", 900, "");
    beat(&place, "binlog.000009", 950);
    assert_at(&place, "binlog.000009", 950, "");
    place_clear(&place);
}

static void test_another_servers_file_is_taken_once_the_place_is_found(void)
{
    for (int idle = 0; idle < 2; idle++) {
        Place place = start("binlog.000009", 900);
        place_resume(&place, "2");
        rotate(&place, "other.000001", 4);
        beat(&place, "other.000001", 500);
        assert_at(&place, "", 0, "");
        if (idle)
            beat(&place, "other.000001", 500);
        else
            begin(&place, 540, 1);
        assert_at(&place, "other.000001", 500, "");
        place_clear(&place);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/place/inside-transaction", test_position_is_never_inside_a_transaction);
    g_test_add_func("/place/corrupt-commit", test_a_corrupt_commit_ends_when_the_stream_is_idle);
    g_test_add_func("/place/no-end-position", test_events_with_no_end_position);
    g_test_add_func("/place/over-4-gb", test_offsets_wrap_in_a_file_over_4_gb);
    g_test_add_func("/place/files", test_files_only_go_forward);
    g_test_add_func("/place/another-server", test_another_server_keeps_only_the_gtids);
    g_test_add_func("/place/by-gtid", test_a_dump_by_gtid_does_not_move_the_position_back);
    g_test_add_func("/place/found", test_another_servers_file_is_taken_once_the_place_is_found);
    return g_test_run();
}
