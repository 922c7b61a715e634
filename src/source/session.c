#include "session.h"

#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/base/metrics.h"
#include "cachetail/mysql/dump.h"

#define INSPECTION_INTERVAL SECOND
#define RETRY_INTERVAL (5 * SECOND)
/* A server that is shutting down, or rotating its log, may refuse a dump that it gives later. */
#define MOST_REFUSALS 3
/* To start by GTID, MariaDB reads a whole file and sends nothing meanwhile. */
#define MOST_PATIENCE MINUTE

static bool vet_server(Stream *stream, Sessions *sessions, GError **error)
{
    g_autoptr(GError) fault = NULL;
    if (server_check_binlog(stream->server, &fault)) {
        sessions->vetted = true;
    } else if (sessions->vetted && error_is_config(fault)) {
        log_error("%s", fault->message); /* sweeps are better than no invalidation at all */
    } else {
        g_propagate_error(error, g_steal_pointer(&fault));
        return false;
    }
    return true;
}

static void restore_schema(Stream *stream, Sessions *sessions)
{
    stream->schema = schema_new(stream->config, stream->server->folds_names);
    g_autoptr(GBytes) catalog = g_steal_pointer(&sessions->catalog);
    if (catalog == NULL || !schema_unpack(stream->schema, catalog))
        return;
    /* One from another moment still has the shapes of the keys. What was to be compared at the
     * horizon is not stored. */
    g_autofree char *digest = checkpoint_digest(catalog);
    bool matches = g_strcmp0(digest, sessions->checkpoint.catalog_digest) == 0;
    if (matches && !sessions->checkpoint.tentative)
        return;
    GHashTableIter tables;
    g_hash_table_iter_init(&tables, stream->schema->tables);
    for (void *table; g_hash_table_iter_next(&tables, NULL, &table);)
        schema_mark_due(stream->schema, table, matches ? DUE_TYPES : DUE_ALL);
}

/* Goes to the end of the binlog: on the first start, or because of `lost`. */
static bool start_over(Stream *stream, const char *lost, GError **error)
{
    Position *end = server_end(stream->server, error);
    if (end == NULL)
        return false;
    place_jump(&stream->place, end);
    g_hash_table_remove_all(stream->prepared);
    stream->prepared_size = 0;
    stream->announcement = lost != NULL ? PB__RECORD__KIND__HISTORY_LOST : PB__RECORD__KIND__START;
    if (lost == NULL)
        return true;
    log_warning("history was lost on MySQL %s: %s; sweeping every mapping, and carrying on from "
                "the present",
                sql_label(stream->server->sql), lost);
    g_autofree char *reason = g_strconcat("history was lost: ", lost, NULL);
    schema_distrust(stream->schema, reason, stream->staged);
    return true;
}

static bool find_place(Stream *stream, Sessions *sessions, GError **error)
{
    Place *place = &stream->place;
    g_autofree char *lost = NULL;
    if (place->at == NULL)
        lost = sessions->checkpoint.damaged ? g_strdup("the checkpoint cannot be read") : NULL;
    else if (sessions->refusals >= MOST_REFUSALS)
        lost = g_strdup(sessions->refusal);
    else if (!continuity_check(&sessions->continuity, stream->config, sessions->journal,
                               stream->server, place, &lost, error))
        return false;
    /* A parcel's position is on one server. */
    if (!stream_await(stream, outbox_is_published, error))
        return false;
    if (place->at == NULL || lost != NULL) {
        if (!start_over(stream, lost, error))
            return false;
        sessions->refusals = 0;
        continuity_clear(&sessions->continuity);
    }
    place_resume(place, stream->server->identity);
    stream->in_xa = false;
    return true;
}

bool session_begin(Stream *stream, Sessions *sessions, GError **error)
{
    sessions->made_progress = false;
    stream->server = server_connect_source(&stream->config->mysql, error);
    if (stream->server == NULL || !vet_server(stream, sessions, error))
        return false;
    if (stream->schema == NULL)
        restore_schema(stream, sessions);
    if (!find_place(stream, sessions, error) ||
        !schema_discover(stream->schema, stream->server, error))
        return false;
    Pb__Record__Kind announcement = stream->announcement;
    if (announcement == PB__RECORD__KIND__HISTORY_LOST) /* tables that are new since then too */
        schema_distrust(stream->schema, "history was lost", stream->staged);
    if (!stream_settle(stream, error))
        return false;
    if (!stream->schema->logs_faults)
        schema_log_faults(stream->schema);
    stream->schema->logs_faults = true;
    stream_checkpoint(stream);
    return stream_await(stream, outbox_is_stored, error);
}

typedef struct {
    int64_t next;
    int64_t next_retry;
    Position *idle_at; /* where the stream was idle last time, although the log ended elsewhere */
} Inspection;

static bool is_same_place(const Position *a, const Position *b)
{
    return a->offset == b->offset && g_str_equal(a->file, b->file);
}

/* After a reset of the binlog, a dump can go on sending heartbeats for a file that is gone. */
static bool inspect_idle_stream(Stream *stream, Inspection *inspection, GError **error)
{
    Position *at = stream->place.at;
    g_autoptr(Position) before = g_steal_pointer(&inspection->idle_at);
    g_autoptr(Position) end = server_end(stream->server, error);
    if (end == NULL)
        return false;
    if (!is_same_place(at, end)) {
        inspection->idle_at = position_copy(at);
        return before == NULL || !is_same_place(before, at) ||
               error_fail(error, "MySQL %s sends nothing, although its binlog ends elsewhere",
                          sql_label(stream->server->sql));
    }
    if (end->has_gtids && !at->has_gtids) { /* GTIDs have been turned on */
        gtid_set_union(at->gtids, end->gtids);
        at->has_gtids = stream->place.moved = true;
    }
    return true;
}

/* Between transactions, a few times a second. */
static bool look_around(Stream *stream, Inspection *inspection, bool idle, GError **error)
{
    if (outbox_wants_checkpoint(stream->outbox))
        stream_checkpoint(stream);
    /* A heartbeat vouches for the time until the next. If none comes, the lag rises by itself. */
    metric_set(METRIC_LAG, "tail", NULL,
               idle ? clock_wall() + 3 * DUMP_HEARTBEAT : stream->place.time);
    int64_t now = clock_now();
    if (now < inspection->next)
        return true;
    inspection->next = now + INSPECTION_INTERVAL;
    if (now >= inspection->next_retry) {
        inspection->next_retry = now + RETRY_INTERVAL;
        schema_retry(stream->schema);
    }
    return server_confirm_source(stream->server, &stream->config->mysql, error) &&
           (!idle || inspect_idle_stream(stream, inspection, error)) &&
           stream_settle(stream, error);
}

static bool read_dump(Stream *stream, Sessions *sessions, Dump *dump, Inspection *inspection,
                      GError **error)
{
    g_autoptr(EventDecoder) decoder = event_decoder_new(dump_has_checksums(dump));
    for (Bytes raw; stream_continues(stream);) {
        if (!dump_next(dump, &raw, error))
            return false;
        Event event;
        bool idle = false, was_inside = stream->place.in_transaction;
        event_decoder_feed(decoder, raw);
        while (event_decoder_next(decoder, &event)) {
            if (!stream_handle(stream, &event, raw, error))
                return false;
            idle = event.kind == EVENT_HEARTBEAT;
        }
        if (stream->place.in_transaction || !(idle || was_inside))
            continue;
        sessions->made_progress = true;
        if ((idle || outbox_wants_checkpoint(stream->outbox)) &&
            !look_around(stream, inspection, idle, error))
            return false;
    }
    return true;
}

bool session_read(Stream *stream, Sessions *sessions, GError **error)
{
    g_autoptr(Dump) dump = dump_open(&stream->config->mysql, stream->server, stream->place.at,
                                     sessions->patience, error);
    if (dump == NULL)
        return false;
    g_autofree char *from = position_format(stream->place.at);
    log_info("following the binlog of MySQL %s from %s", sql_label(stream->server->sql), from);

    Inspection inspection = {.next = clock_now() + INSPECTION_INTERVAL};
    g_autoptr(GError) failure = NULL;
    bool stopped = read_dump(stream, sessions, dump, &inspection, &failure);
    position_free(inspection.idle_at);
    continuity_note(&sessions->continuity, &stream->place);
    outbox_send(stream->outbox);
    if (stopped)
        return true;

    /* Positions cannot be compared across a log that was renamed so, either. */
    bool refused = dump_was_refused(dump) || stream->place.went_back;
    sessions->refusals = (sessions->made_progress || !refused ? 0 : sessions->refusals) + refused;
    sessions->patience = sessions->made_progress || refused
                             ? SQL_TIMEOUT
                             : MIN(sessions->patience * 2, MOST_PATIENCE);
    g_free(sessions->refusal);
    sessions->refusal = g_strdup(failure->message);
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}
