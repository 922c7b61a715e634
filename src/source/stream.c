/* The reader's way into the outbox. */
#include "stream.h"

#include "cachetail/base/error.h"
#include "cachetail/base/log.h"

/* Prepared transactions are stored in every checkpoint. Past this they sweep their mappings. */
#define MOST_PREPARED_BYTES (768 << 10)

bool stream_continues(Stream *stream)
{
    return !worker_stopping(stream->worker) &&
           (stream->claim == NULL || journal_claim_holds(stream->claim, 0));
}

static bool pause_stream(Stream *stream, GError **error)
{
    if (!stream_continues(stream))
        return error_fail(error, "no longer the tail");
    worker_wait(stream->worker, NEVER);
    return true;
}

bool stream_await(Stream *stream, bool (*done)(Outbox *), GError **error)
{
    while (!done(stream->outbox))
        if (!pause_stream(stream, error))
            return false;
    return true;
}

static Parcel *lock_parcel(Stream *stream, GError **error)
{
    Parcel *parcel = NULL;
    while (G_UNLIKELY((parcel = outbox_lock(stream->outbox)) == NULL))
        if (!pause_stream(stream, error))
            return NULL;
    return parcel;
}

static void begin_cover(Parcel *parcel, const Position *like, int64_t time)
{
    Cover *cover = &parcel->cover;
    cover->time = time != 0 ? time : clock_wall();
    if (cover->position == NULL || cover->position->flavor != like->flavor) {
        position_free(cover->position);
        cover->position = position_copy(like);
    }
}

Harvest *stream_open(Stream *stream, GError **error)
{
    if (G_UNLIKELY(stream->in_xa)) {
        stream->held.coarse =
            stream->prepared_size + batch_size(stream->held.batch) > MOST_PREPARED_BYTES;
        return &stream->held;
    }
    Parcel *parcel = lock_parcel(stream, error);
    if (parcel == NULL)
        return NULL;
    const Place *place = &stream->place;
    /* A parcel that nothing went into starts again, so that it covers no more than it must. */
    bool is_new = !parcel->covered || harvest_is_empty(&parcel->harvest);
    if (is_new)
        begin_cover(parcel, place->at, place->time);
    parcel->latest = MAX(place->time, parcel->cover.time);
    if (place->id != TRANSACTION_NONE) {
        place_cover(place, parcel->cover.position, is_new);
        parcel->covered = true;
    }
    return &parcel->harvest;
}

void stream_close(Stream *stream)
{
    if (G_LIKELY(!stream->in_xa))
        outbox_unlock(stream->outbox);
}

static void add_packed(Batch *batch, GBytes *packed)
{
    g_autoptr(Pb__Record) record = record_unpack(bytes_of_block(packed), NULL);
    if (record != NULL)
        batch_add_record(batch, record);
}

bool stream_add_packed(Stream *stream, GBytes *packed, GError **error)
{
    Harvest *harvest = stream_open(stream, error);
    if (harvest == NULL)
        return false;
    add_packed(harvest->batch, packed);
    stream_close(stream);
    return true;
}

bool stream_sweep_all(Stream *stream, const char *reason, GError **error)
{
    Harvest *harvest = stream_open(stream, error);
    if (harvest == NULL)
        return false;
    bool repeated = stream->swept_all_in == harvest->serial;
    if (!repeated)
        schema_sweep_all(stream->schema, reason, harvest->batch);
    stream->swept_all_in = harvest->serial;
    stream_close(stream);
    if (!repeated)
        log_warning("sweeping every mapping: %s", reason);
    return true;
}

/* A start, or lost history, has a parcel to itself, and covers all that the server has. */
static bool announce(Stream *stream, GError **error)
{
    if (stream->announcement == PB__RECORD__KIND__START)
        schema_sweep_all(stream->schema, "the checkpoint was lost", stream->staged);
    if (!stream_await(stream, outbox_is_published, error))
        return false;
    g_autoptr(GBytes) packed = batch_pack(stream->staged);
    Parcel *parcel = outbox_lock(stream->outbox);
    position_free(parcel->cover.position);
    parcel->cover = (Cover){stream->announcement, position_copy(stream->place.at), clock_wall()};
    parcel->covered = true;
    add_packed(parcel->harvest.batch, packed);
    outbox_unlock(stream->outbox);
    if (!stream_await(stream, outbox_is_published, error))
        return false;
    stream->announcement = PB__RECORD__KIND__CHANGES;
    batch_reset(stream->staged);
    return true;
}

bool stream_refresh(Stream *stream, GError **error)
{
    while (schema_is_due(stream->schema)) {
        outbox_send(stream->outbox);
        if (!stream_continues(stream))
            return error_fail(error, "no longer the tail");
        if (!schema_refresh(stream->schema, stream->server, stream->staged, error))
            return false;
        stream->swept_all_in = 0;
    }
    if (stream->announcement != PB__RECORD__KIND__CHANGES)
        return announce(stream, error);
    if (batch_is_empty(stream->staged))
        return true;
    g_autoptr(GBytes) packed = batch_pack(stream->staged);
    /* An XA transaction may have caused them, but they are due even if it is rolled back. */
    bool in_xa = stream->in_xa;
    if (in_xa)
        add_packed(stream->held.batch, packed);
    stream->in_xa = false;
    bool added = stream_add_packed(stream, packed, error);
    stream->in_xa = in_xa;
    if (!added)
        return false;
    batch_reset(stream->staged);
    return true;
}

bool stream_settle(Stream *stream, GError **error)
{
    Schema *schema = stream->schema;
    if (!stream_refresh(stream, error))
        return false;
    if (G_UNLIKELY(schema->horizon != NULL) &&
        position_reached(stream->place.at, schema->horizon)) {
        schema_confirm(schema, stream->staged);
        if (!stream_refresh(stream, error))
            return false;
    }
    outbox_send(stream->outbox);
    return true;
}

static void pack_schema(Stream *stream)
{
    g_autoptr(Batch) shapes = batch_new();
    schema_sweep_all(stream->schema, "", shapes);
    g_clear_pointer(&stream->packed.shapes, g_bytes_unref);
    g_clear_pointer(&stream->packed.catalog, g_bytes_unref);
    g_free(stream->catalog_digest);
    stream->packed.shapes = batch_pack(shapes);
    stream->packed.catalog =
        schema_pack(stream->schema, stream->place.at->flavor == FLAVOR_MARIADB);
    stream->catalog_digest = checkpoint_digest(stream->packed.catalog);
    stream->packed_generation = stream->schema->generation;
}

void stream_checkpoint(Stream *stream)
{
    const Schema *schema = stream->schema;
    if (schema == NULL || schema_is_due(schema) || !batch_is_empty(stream->staged) ||
        stream->announcement != PB__RECORD__KIND__CHANGES)
        return;
    if (stream->packed_generation != schema->generation)
        pack_schema(stream);
    else if (!stream->place.moved)
        return;
    stream->place.moved = false;
    Snapshot *snapshot = g_new(Snapshot, 1);
    *snapshot = (Snapshot){checkpoint_pack(&stream->place, schema->horizon != NULL,
                                           stream->prepared, stream->catalog_digest),
                           g_bytes_ref(stream->packed.catalog), g_bytes_ref(stream->packed.shapes)};
    outbox_checkpoint(stream->outbox, snapshot);
}
