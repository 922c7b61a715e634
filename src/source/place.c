#include "place.h"

#include "cachetail/mysql/dump.h"

#define WRAP (UINT64_C(1) << 32)

void place_clear(Place *place)
{
    position_free(place->at);
    anchor_clear(&place->anchor);
    g_free(place->file);
    *place = (Place){0};
}

void place_jump(Place *place, Position *position)
{
    place_clear(place);
    *place = (Place){.at = position,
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

void place_resume(Place *place, const char *server)
{
    if (!g_str_equal(place->at->server, server)) {
        /* Another server's file and offset would point anywhere in this one's log. */
        set_text(&place->at->server, server);
        set_text(&place->at->file, "");
        place->at->offset = 0;
        anchor_clear(&place->anchor);
    }
    set_text(&place->file, place->at->file);
    place->offset = place->at->offset;
    place->seeking = place->at->has_gtids;
    place->started = place->in_transaction = false;
}

/* Makes the place that is being read the position. */
static void take_file(Place *place)
{
    place->seeking = false;
    place->moved = true;
    set_text(&place->at->file, place->file);
    place->at->offset = place->offset < WRAP ? place->offset : FIRST_EVENT_OFFSET;
}

static bool has_come_to_position(const Place *place)
{
    const Position *at = place->at;
    int order = position_compare_files(place->file, at->file);
    return *at->file != '\0' && (order != 0 ? order > 0 : place->offset >= at->offset);
}

/* A dump cannot be asked for an offset past 4 GB. A file only gets there by its last transactions,
 * so the position waits for the next file. */
static void keep_offset(Place *place)
{
    if (G_UNLIKELY(place->seeking) && has_come_to_position(place))
        take_file(place);
    if (place->seeking || place->offset >= WRAP || place->offset == place->at->offset)
        return;
    place->at->offset = place->offset;
    place->moved = true;
}

/* Events carry the low 32 bits of their offset. */
static void reach(Place *place, uint32_t low)
{
    uint32_t ahead = low - (uint32_t)place->offset;
    if (ahead < WRAP / 2 || place->offset < low)
        place->offset += ahead;
}

static void end_transaction(Place *place)
{
    if (place->in_transaction && place->id == TRANSACTION_GTID)
        gtid_set_add(place->at->gtids, &place->gtid);
    place->in_transaction = place->needs_commit = place->damaged = false;
    place->moved = true;
    keep_offset(place);
}

static void begin_transaction(Place *place, const Event *event)
{
    const GtidEvent *gtid = &event->gtid;
    if (G_UNLIKELY(place->seeking))
        take_file(place);
    place->in_transaction = true;
    place->needs_commit = gtid->kind == GTID_EVENT_MARIADB && !gtid->standalone;
    place->time = gtid->commit_time != 0 ? gtid->commit_time : event->timestamp;
    place->id = gtid->kind == GTID_EVENT_ANONYMOUS ? TRANSACTION_ANONYMOUS : TRANSACTION_GTID;
    place->at->has_gtids &= place->id == TRANSACTION_GTID;
    place->gtid.number = gtid->number;
    place->gtid.domain = gtid->domain;
    place->gtid.server = gtid->server;
    if (gtid->kind == GTID_EVENT_MYSQL) {
        memcpy(place->gtid.uuid, gtid->uuid, sizeof gtid->uuid);
        g_strlcpy(place->gtid.tag, gtid->tag, sizeof place->gtid.tag);
    }
}

static bool rotate(Place *place, const EventPosition *next)
{
    g_autofree char *file = g_strndup((const char *)next->file.data, next->file.len);
    place->went_back = place->started && position_compare_files(file, place->file) < 0;
    if (place->went_back)
        return false;
    place->started = place->moved = true;
    place->in_transaction = false;
    set_text(&place->file, file);
    place->offset = next->offset;
    if (!place->seeking || has_come_to_position(place))
        take_file(place);
    return true;
}

static void anchor_at_file(Place *place, Bytes raw)
{
    if (place->anchor.file != NULL && position_compare_files(place->anchor.file, place->file) >= 0)
        return;
    anchor_set(&place->anchor, place->file, FIRST_EVENT_OFFSET, raw);
    place->moved = true;
}

/* One that says nothing new shows that the server has no more to skip. */
static void take_heartbeat(Place *place, const EventPosition *end)
{
    if (place->in_transaction || !bytes_equal(end->file, bytes_of_text(place->file)))
        return;
    uint64_t before = place->offset;
    reach(place, (uint32_t)end->offset);
    if (place->seeking && place->offset == before)
        take_file(place);
}

bool place_advance(Place *place, const Event *event, Bytes raw)
{
    if (event->kind == EVENT_ROTATE)
        return rotate(place, &event->position);
    if (G_UNLIKELY(place->in_transaction && (event->kind == EVENT_GTID ||
                                             (event->kind == EVENT_HEARTBEAT && place->damaged))))
        end_transaction(place);
    if (event->kind == EVENT_GTID)
        begin_transaction(place, event);
    else if (event->kind == EVENT_FORMAT)
        anchor_at_file(place, raw);
    else if (event->kind == EVENT_CORRUPT || event->kind == EVENT_UNKNOWN)
        place->damaged = true;

    if (event->kind == EVENT_HEARTBEAT) {
        take_heartbeat(place, &event->position);
    } else if (event->kind == EVENT_CORRUPT) {
        place->offset += event->in_payload ? event->size : raw.len;
    } else if (event->end_position != 0) {
        reach(place, event->end_position);
    } else if (!event->artificial && event->kind != EVENT_FORMAT) {
        place->offset += event->size;
    }
    if (!place->in_transaction)
        keep_offset(place);
    return true;
}

void place_commit(Place *place, Bytes raw)
{
    end_transaction(place);
    if (place->offset < WRAP && place->offset > raw.len)
        anchor_set(&place->anchor, place->at->file, place->offset - raw.len, raw);
}

void place_cover(const Place *place, Position *cover, bool is_new)
{
    if (is_new) {
        set_text(&cover->server, place->at->server);
        gtid_set_clear(cover->gtids);
        cover->has_gtids = true;
    }
    set_text(&cover->file, place->file);
    /* Any offset past a transaction's start is visible only when all of it is. */
    cover->offset = MIN(place->offset, WRAP - 1);
    if (place->id == TRANSACTION_GTID)
        gtid_set_add(cover->gtids, &place->gtid);
    else
        cover->has_gtids = false;
}
