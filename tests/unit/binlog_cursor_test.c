#include "../../src/source/core/binlog_cursor.h"

#define GB (UINT64_C(1) << 30)

static const uint8_t raw_bytes[31] = {1, 2, 3};

static void feed(BinlogCursor *cursor, Event event)
{
    g_assert_true(binlog_cursor_advance(cursor, &event, bytes_of(raw_bytes, sizeof raw_bytes)));
}

static void rotate(BinlogCursor *cursor, const char *file, uint64_t offset)
{
    feed(cursor, (Event){.kind = EVENT_ROTATE, .position = {bytes_of_text(file), offset}});
}

static void begin(BinlogCursor *cursor, uint32_t end, uint64_t sequence)
{
    GtidEvent gtid = {.kind = GTID_EVENT_MARIADB, .number = sequence, .server = 1};
    feed(cursor, (Event){.kind = EVENT_GTID, .end_position = end, .gtid = gtid});
}

static void commit(BinlogCursor *cursor, uint32_t end)
{
    feed(cursor, (Event){.kind = EVENT_XID, .end_position = end, .size = sizeof raw_bytes});
    binlog_cursor_commit(cursor, bytes_of(raw_bytes, sizeof raw_bytes));
}

static BinlogCursor start(const char *file, uint64_t offset)
{
    BinlogCursor cursor = {0};
    binlog_cursor_jump(&cursor, position_new(FLAVOR_MARIADB, "1", file, offset));
    cursor.at->has_gtids = true;
    binlog_cursor_resume(&cursor, "1");
    rotate(&cursor, file, offset);
    return cursor;
}

static void assert_at(const BinlogCursor *cursor, const char *file, uint64_t offset,
                      const char *gtids)
{
    g_autofree char *text = gtid_set_format(cursor->at->gtids);
    g_assert_cmpstr(cursor->at->file, ==, file);
    g_assert_cmpuint(cursor->at->offset, ==, offset);
    g_assert_cmpstr(text, ==, gtids);
}

static void test_position_is_never_inside_a_transaction(void)
{
    BinlogCursor cursor = start("binlog.000001", 100);
    begin(&cursor, 140, 7);
    feed(&cursor, (Event){.kind = EVENT_ROWS, .end_position = 900});
    feed(&cursor,
         (Event){.kind = EVENT_HEARTBEAT, .position = {bytes_of_text(cursor.at->file), 900}});
    assert_at(&cursor, "binlog.000001", 100, "");

    g_autoptr(Position) cover = position_copy(cursor.at);
    binlog_cursor_extend(&cursor, cover, true);
    g_assert_false(position_reached(cursor.at, cover));
    commit(&cursor, 931);
    assert_at(&cursor, "binlog.000001", 931, "0-1-7");
    g_assert_true(position_reached(cursor.at, cover));
    g_assert_cmpuint(cursor.anchor.offset, ==, 900);
    binlog_cursor_clear(&cursor);
}

static void test_a_corrupt_commit_ends_when_the_stream_is_idle(void)
{
    BinlogCursor cursor = start("binlog.000001", 100);
    begin(&cursor, 140, 7);
    feed(&cursor, (Event){.kind = EVENT_CORRUPT, .end_position = 99999});
    assert_at(&cursor, "binlog.000001", 100, "");
    feed(&cursor,
         (Event){.kind = EVENT_HEARTBEAT, .position = {bytes_of_text(cursor.at->file), 171}});
    assert_at(&cursor, "binlog.000001", 171, "0-1-7");
    binlog_cursor_clear(&cursor);
}

/* As MariaDB 11.4 writes them. */
static void test_events_with_no_end_position(void)
{
    BinlogCursor cursor = start("binlog.000001", 100);
    begin(&cursor, 140, 1);
    feed(&cursor, (Event){.kind = EVENT_ROWS, .size = 60});
    feed(&cursor, (Event){.kind = EVENT_IGNORABLE, .size = 50, .artificial = true});
    g_assert_cmpuint(cursor.offset, ==, 200);
    commit(&cursor, 231);
    assert_at(&cursor, "binlog.000001", 231, "0-1-1");
    binlog_cursor_clear(&cursor);
}

static void test_offsets_wrap_in_a_file_over_4_gb(void)
{
    BinlogCursor cursor = start("binlog.000001", 100);
    begin(&cursor, 140, 1);
    for (uint64_t offset = GB; offset <= 9 * GB; offset += GB)
        feed(&cursor, (Event){.kind = EVENT_ROWS, .end_position = (uint32_t)(offset + 1)});
    commit(&cursor, (uint32_t)(9 * GB + 50));
    g_assert_cmpuint(cursor.offset, ==, 9 * GB + 50);
    assert_at(&cursor, "binlog.000001", 100, "0-1-1");
    rotate(&cursor, "binlog.000002", 4);
    assert_at(&cursor, "binlog.000002", 4, "0-1-1");
    binlog_cursor_clear(&cursor);
}

static void test_files_only_go_forward(void)
{
    BinlogCursor cursor = start("binlog.999999", 100);
    rotate(&cursor, "binlog.1000000", 4);
    assert_at(&cursor, "binlog.1000000", 4, "");
    Event back = {.kind = EVENT_ROTATE, .position = {bytes_of_text("binlog.000001"), 4}};
    g_assert_false(binlog_cursor_advance(&cursor, &back, (Bytes){0}));
    assert_at(&cursor, "binlog.1000000", 4, "");
    binlog_cursor_clear(&cursor);
}

static void test_another_server_keeps_only_the_gtids(void)
{
    BinlogCursor cursor = start("binlog.000009", 100);
    begin(&cursor, 140, 3);
    commit(&cursor, 200);
    binlog_cursor_resume(&cursor, "2");
    assert_at(&cursor, "", 0, "0-1-3");
    g_assert_null(cursor.anchor.file);
    binlog_cursor_clear(&cursor);
}

static void beat(BinlogCursor *cursor, const char *file, uint64_t offset)
{
    feed(cursor, (Event){.kind = EVENT_HEARTBEAT, .position = {bytes_of_text(file), offset}});
}

static void test_a_dump_by_gtid_does_not_move_the_position_back(void)
{
    BinlogCursor cursor = start("binlog.000009", 900);
    binlog_cursor_resume(&cursor, "1");
    rotate(&cursor, "binlog.000009", 4);
    feed(&cursor, (Event){.kind = EVENT_FORMAT, .end_position = 120});
    beat(&cursor, "binlog.000009", 500);
    assert_at(&cursor, "binlog.000009", 900, "");
    beat(&cursor, "binlog.000009", 950);
    assert_at(&cursor, "binlog.000009", 950, "");
    binlog_cursor_clear(&cursor);
}

static void test_another_servers_file_is_taken_once_the_place_is_found(void)
{
    for (int idle = 0; idle < 2; idle++) {
        BinlogCursor cursor = start("binlog.000009", 900);
        binlog_cursor_resume(&cursor, "2");
        rotate(&cursor, "other.000001", 4);
        beat(&cursor, "other.000001", 500);
        assert_at(&cursor, "", 0, "");
        if (idle)
            beat(&cursor, "other.000001", 500);
        else
            begin(&cursor, 540, 1);
        assert_at(&cursor, "other.000001", 500, "");
        binlog_cursor_clear(&cursor);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/binlog-cursor/inside-transaction",
                    test_position_is_never_inside_a_transaction);
    g_test_add_func("/binlog-cursor/corrupt-commit",
                    test_a_corrupt_commit_ends_when_the_stream_is_idle);
    g_test_add_func("/binlog-cursor/no-end-position", test_events_with_no_end_position);
    g_test_add_func("/binlog-cursor/over-4-gb", test_offsets_wrap_in_a_file_over_4_gb);
    g_test_add_func("/binlog-cursor/files", test_files_only_go_forward);
    g_test_add_func("/binlog-cursor/another-server", test_another_server_keeps_only_the_gtids);
    g_test_add_func("/binlog-cursor/by-gtid", test_a_dump_by_gtid_does_not_move_the_position_back);
    g_test_add_func("/binlog-cursor/found",
                    test_another_servers_file_is_taken_once_the_place_is_found);
    return g_test_run();
}
