#include "binlog_cursor.h"

#define WRAP (UINT64_C(1) << 32)

void binlog_cursor_clear(BinlogCursor *cursor)
{
    position_free(cursor->at);
    anchor_clear(&cursor->anchor);
    g_free(cursor->file);
    *cursor = (BinlogCursor){0};
}

void binlog_cursor_jump(BinlogCursor *cursor, Position *position)
{
    binlog_cursor_clear(cursor);
    *cursor = (BinlogCursor){.at = position,
                             .file = g_strdup(position->file),
                             .offset = position->offset,
                             .moved = true};
}

static void set_text(char **field, const char *text)
{
    if (g_str_equal(*field, text))
        return;
    g_free(*field);
    *field = g_strdup(text);
}

void binlog_cursor_resume(BinlogCursor *cursor, const char *server)
{
    if (!g_str_equal(cursor->at->server, server)) {
        /* Another server's file and offset would point anywhere in this one's log. */
        set_text(&cursor->at->server, server);
        position_move(cursor->at, "", 0);
        anchor_clear(&cursor->anchor);
    }
    set_text(&cursor->file, cursor->at->file);
    cursor->offset = cursor->at->offset;
    cursor->seeking = cursor->at->has_gtids;
    cursor->started = cursor->in_transaction = false;
}

/* Makes the place that is being read the position. */
static void take_file(BinlogCursor *cursor)
{
    cursor->seeking = false;
    cursor->moved = true;
    position_move(cursor->at, cursor->file,
                  cursor->offset < WRAP ? cursor->offset : FIRST_EVENT_OFFSET);
}

static bool has_come_to_position(const BinlogCursor *cursor)
{
    const Position *at = cursor->at;
    int order = position_compare_files(cursor->file, at->file);
    return *at->file != '\0' && (order != 0 ? order > 0 : cursor->offset >= at->offset);
}

/* A dump cannot be asked for an offset past 4 GB. A file only gets there by its last transactions,
 * so the position waits for the next file. */
static void keep_offset(BinlogCursor *cursor)
{
    if (G_UNLIKELY(cursor->seeking) && has_come_to_position(cursor))
        take_file(cursor);
    if (cursor->seeking || cursor->offset >= WRAP || cursor->offset == cursor->at->offset)
        return;
    cursor->at->offset = cursor->offset;
    cursor->moved = true;
}

/* Events carry the low 32 bits of their offset. */
static void reach(BinlogCursor *cursor, uint32_t low)
{
    uint32_t ahead = low - (uint32_t)cursor->offset;
    if (ahead < WRAP / 2 || cursor->offset < low)
        cursor->offset += ahead;
}

static void end_transaction(BinlogCursor *cursor)
{
    if (cursor->in_transaction && cursor->id == TRANSACTION_GTID)
        gtid_set_add(cursor->at->gtids, &cursor->gtid);
    cursor->in_transaction = cursor->needs_commit = cursor->damaged = false;
    cursor->moved = true;
    keep_offset(cursor);
}

static void begin_transaction(BinlogCursor *cursor, const Event *event)
{
    const GtidEvent *gtid = &event->gtid;
    if (G_UNLIKELY(cursor->seeking))
        take_file(cursor);
    cursor->in_transaction = true;
    cursor->number++;
    cursor->needs_commit = gtid->kind == GTID_EVENT_MARIADB && !gtid->standalone;
    cursor->time = gtid->commit_time != 0 ? gtid->commit_time : event->timestamp;
    /* A MariaDB position without GTIDs is on a Galera node, whose numbers are its own. */
    bool has_id = gtid->kind == GTID_EVENT_MYSQL ||
                  (gtid->kind == GTID_EVENT_MARIADB && cursor->at->has_gtids);
    cursor->id = has_id ? TRANSACTION_GTID : TRANSACTION_ANONYMOUS;
    cursor->at->has_gtids &= cursor->id == TRANSACTION_GTID;
    cursor->gtid.number = gtid->number;
    cursor->gtid.domain = gtid->domain;
    cursor->gtid.server = gtid->server;
    if (gtid->kind == GTID_EVENT_MYSQL) {
        memcpy(cursor->gtid.uuid, gtid->uuid, sizeof gtid->uuid);
        g_strlcpy(cursor->gtid.tag, gtid->tag, sizeof cursor->gtid.tag);
    }
}

static bool rotate(BinlogCursor *cursor, const EventPosition *next)
{
    g_autofree char *file = g_strndup((const char *)next->file.data, next->file.len);
    if (cursor->started && position_compare_files(file, cursor->file) < 0)
        return false;
    cursor->started = cursor->moved = true;
    cursor->in_transaction = false;
    set_text(&cursor->file, file);
    cursor->offset = next->offset;
    if (!cursor->seeking || has_come_to_position(cursor))
        take_file(cursor);
    return true;
}

static void anchor_at_file(BinlogCursor *cursor, Bytes raw)
{
    if (cursor->anchor.file != NULL &&
        position_compare_files(cursor->anchor.file, cursor->file) >= 0)
        return;
    anchor_set(&cursor->anchor, cursor->file, FIRST_EVENT_OFFSET, raw);
    cursor->moved = true;
}

/* One that says nothing new shows that the server has no more to skip. */
static void take_heartbeat(BinlogCursor *cursor, const EventPosition *end)
{
    if (cursor->in_transaction || !bytes_equal(end->file, bytes_of_text(cursor->file)))
        return;
    uint64_t before = cursor->offset;
    reach(cursor, (uint32_t)end->offset);
    if (cursor->seeking && cursor->offset == before)
        take_file(cursor);
}

bool binlog_cursor_advance(BinlogCursor *cursor, const Event *event, Bytes raw)
{
    if (event->kind == EVENT_ROTATE)
        return rotate(cursor, &event->position);
    /* A transaction whose last event could not be read is ended by what follows it. */
    bool is_past_end =
        event->kind == EVENT_GTID || (event->kind == EVENT_HEARTBEAT && cursor->damaged);
    if (G_UNLIKELY(cursor->in_transaction && is_past_end))
        end_transaction(cursor);
    if (event->kind == EVENT_GTID)
        begin_transaction(cursor, event);
    else if (event->kind == EVENT_FORMAT)
        anchor_at_file(cursor, raw);
    else if (event->kind == EVENT_CORRUPT || event->kind == EVENT_UNKNOWN)
        cursor->damaged = true;

    if (event->kind == EVENT_HEARTBEAT) {
        take_heartbeat(cursor, &event->position);
    } else if (event->kind == EVENT_CORRUPT) {
        cursor->offset += event->in_payload ? event->size : raw.len;
    } else if (event->end_position != 0) {
        reach(cursor, event->end_position);
    } else if (!event->artificial && event->kind != EVENT_FORMAT) {
        cursor->offset += event->size;
    }
    if (!cursor->in_transaction)
        keep_offset(cursor);
    return true;
}

void binlog_cursor_commit(BinlogCursor *cursor, Bytes raw)
{
    end_transaction(cursor);
    if (cursor->offset < WRAP && cursor->offset > raw.len)
        anchor_set(&cursor->anchor, cursor->at->file, cursor->offset - raw.len, raw);
}

void binlog_cursor_extend(const BinlogCursor *cursor, Position *position, bool is_new)
{
    if (is_new) {
        set_text(&position->server, cursor->at->server);
        gtid_set_clear(position->gtids);
        position->has_gtids = true;
    }
    /* Any offset past a transaction's start is visible only when all of it is. */
    position_move(position, cursor->file, MIN(cursor->offset, WRAP - 1));
    if (cursor->id == TRANSACTION_GTID)
        gtid_set_add(position->gtids, &cursor->gtid);
    else
        position->has_gtids = false;
}

bool binlog_cursor_has_reached(const BinlogCursor *cursor, const Position *end)
{
    /* Until it has found its place, the dump may yet send commits from before the offset. */
    return !cursor->in_transaction &&
           (cursor->seeking ? position_covers(cursor->at, end) : position_reached(cursor->at, end));
}
