/* What each event of the binlog means for the cache. */
#include "stream.h"

#include "cachetail/base/error.h"
#include "cachetail/base/log.h"

static bool commit(Stream *stream, Bytes raw, GError **error)
{
    place_commit(&stream->place, raw);
    stream->in_xa = false;
    table_ids_trim(stream->ids);
    return stream_settle(stream, error);
}

/* For an event that may have been anything, DDL included. */
static bool distrust(Stream *stream, const char *reason, GError **error)
{
    log_warning("sweeping every mapping: %s", reason);
    schema_distrust(stream->schema, reason, stream->staged);
    return schema_discover(stream->schema, stream->server, error) && stream_refresh(stream, error);
}

static bool handle_rows(Stream *stream, const RowsEvent *rows, GError **error)
{
    bool mariadb = stream->place.at->flavor == FLAVOR_MARIADB;
    Binding *binding = NULL;
    Bound bound;
    while (G_UNLIKELY((bound = table_ids_bind(stream->ids, rows->table_id, stream->schema, mariadb,
                                              &binding)) == BOUND_DUE))
        if (!stream_refresh(stream, error))
            return false;
    /* An event that only ends a statement has an id that stands for no table. */
    if (bound == BOUND_IGNORED || (bound == BOUND_UNKNOWN && rows->data.len == 0))
        return true;
    if (G_UNLIKELY(bound != BOUND))
        return stream_sweep_all(stream, "rows whose table map cannot be read", error);
    Harvest *harvest = stream_open(stream, error);
    if (harvest == NULL)
        return false;
    harvest_rows(harvest, stream->reaper, binding, rows);
    stream_close(stream);
    return true;
}

static void begin_xa(Stream *stream)
{
    stream->in_xa = stream->place.needs_commit = true;
    harvest_reset(&stream->held);
}

static void forget_prepared(Stream *stream, const char *xid)
{
    GBytes *record = g_hash_table_lookup(stream->prepared, xid);
    stream->prepared_size -= record != NULL ? g_bytes_get_size(record) : 0;
    g_hash_table_remove(stream->prepared, xid);
}

static bool prepare_xa(Stream *stream, const XaPrepareEvent *prepare, GError **error)
{
    if (!stream->in_xa) /* its start was unreadable, so its commit will sweep */
        return true;
    stream->in_xa = false;
    g_autoptr(GBytes) record = batch_pack(stream->held.batch);
    if (prepare->one_phase)
        return stream_add_packed(stream, record, error);
    forget_prepared(stream, prepare->xid);
    stream->prepared_size += g_bytes_get_size(record);
    g_hash_table_insert(stream->prepared, g_strdup(prepare->xid), g_steal_pointer(&record));
    return true;
}

static bool commit_xa(Stream *stream, const char *xid, GError **error)
{
    GBytes *record = g_hash_table_lookup(stream->prepared, xid);
    if (record == NULL)
        return stream_sweep_all(stream, "XA COMMIT of a transaction whose PREPARE was not seen",
                                error);
    if (!stream_add_packed(stream, record, error))
        return false;
    forget_prepared(stream, xid);
    return true;
}

static bool is_ignored(const Stream *stream, const TableChange *change)
{
    const GPtrArray *patterns = stream->config->ignore_tables;
    if (schema_track(stream->schema, change->database, change->table) != NULL)
        return false;
    for (unsigned i = 0; i < patterns->len; i++)
        if (table_pattern_match(patterns->pdata[i], change->database, change->table,
                                stream->schema->folds_names, NULL))
            return true;
    return false;
}

/* Triggers, views and functions let it write to tables that it never names, and a user who may
 * only SELECT cannot see them. */
static bool handle_write(Stream *stream, const Statement *statement, GError **error)
{
    bool ignored = statement->change_count > 0;
    for (size_t i = 0; i < statement->change_count; i++)
        ignored &= is_ignored(stream, &statement->changes[i]);
    return ignored ||
           stream_sweep_all(stream, "a session wrote in statement format, with no rows logged",
                            error);
}

static bool handle_query(Stream *stream, const QueryEvent *query, Bytes raw, GError **error)
{
    Place *place = &stream->place;
    g_auto(Statement) statement = statement_classify(query, place->at->flavor);
    bool handled = true;
    switch (statement.kind) {
    case STATEMENT_BEGIN:
        place->needs_commit = true;
        break;
    case STATEMENT_XA_START:
        begin_xa(stream);
        break;
    case STATEMENT_XA_COMMIT:
        handled = commit_xa(stream, statement.xid, error);
        place->needs_commit = false;
        break;
    case STATEMENT_XA_ROLLBACK:
        forget_prepared(stream, statement.xid);
        place->needs_commit = false;
        break;
    case STATEMENT_COMMIT:
    case STATEMENT_ROLLBACK: /* what it logged, it could not undo */
        handled = prepare_xa(stream, &(XaPrepareEvent){.one_phase = true}, error);
        place->needs_commit = false;
        break;
    case STATEMENT_WRITE:
        handled = handle_write(stream, &statement, error);
        break;
    case STATEMENT_UNKNOWN:
        handled = distrust(stream, "a statement that is not understood", error);
        break;
    case STATEMENT_DDL:
    case STATEMENT_XA_END:
    case STATEMENT_HARMLESS:
        break;
    }
    if (!handled)
        return false;
    /* Nothing can fail between here and the move of the position, so no ALTER is followed twice. */
    for (size_t i = 0; !stream->no_effect && i < statement.change_count; i++)
        if (statement.kind == STATEMENT_DDL || statement.changes[i].effect == TABLE_REPLACED)
            schema_apply(stream->schema, &statement.changes[i], stream->staged);
    place->needs_commit |= statement.starts_transaction;
    return (place->in_transaction && place->needs_commit) || commit(stream, raw, error);
}

static bool handle_unreadable(Stream *stream, const Event *event, GError **error)
{
    g_autofree char *reason =
        event->kind == EVENT_CORRUPT
            ? g_strdup_printf("a corrupt binlog event (%s)", event->reason)
            : g_strdup_printf("a binlog event of the unknown type %u", event->type);
    if (!stream->place.in_transaction) /* it may have been the start of one */
        stream->place.id = TRANSACTION_ANONYMOUS;
    table_ids_free(stream->ids);
    stream->ids = table_ids_new();
    return distrust(stream, reason, error);
}

bool stream_handle(Stream *stream, const Event *event, Bytes raw, GError **error)
{
    if (G_UNLIKELY(!place_advance(&stream->place, event, raw)))
        return error_fail(error, "the binlog went back to an earlier file");
    switch (event->kind) {
    case EVENT_GTID:
        stream->in_xa = false;
        stream->no_effect = event->gtid.no_effect;
        if (G_UNLIKELY(event->gtid.xa_prepare))
            begin_xa(stream);
        return true;
    case EVENT_QUERY:
        return handle_query(stream, &event->query, raw, error);
    case EVENT_TABLE_MAP:
        table_ids_note(stream->ids, &event->table_map);
        return true;
    case EVENT_ROWS:
        return handle_rows(stream, &event->rows, error);
    case EVENT_XID:
        return prepare_xa(stream, &(XaPrepareEvent){.one_phase = true}, error) &&
               commit(stream, raw, error);
    case EVENT_XA_PREPARE:
        return prepare_xa(stream, &event->xa_prepare, error) && commit(stream, raw, error);
    case EVENT_INCIDENT:
        return distrust(stream, "the server changed data and could not log it", error) &&
               (stream->place.needs_commit || commit(stream, raw, error));
    case EVENT_UNKNOWN:
    case EVENT_CORRUPT:
        return handle_unreadable(stream, event, error);
    case EVENT_HEARTBEAT:
        outbox_send(stream->outbox);
        return stream->place.in_transaction || stream_settle(stream, error);
    case EVENT_ROTATE:
    case EVENT_FORMAT:
    case EVENT_IGNORABLE:
        break;
    }
    return true;
}
