#include "follower.h"

#define UNREADABLE(text) ((SweepReason){PB__SWEEP__CAUSE__UNREADABLE, text})
#define HISTORY_LOST(text) ((SweepReason){PB__SWEEP__CAUSE__HISTORY_LOST, text})

void follower_init(Follower *follower, const Config *config, Outbox *outbox, GRand *random)
{
    *follower = (Follower){.config = config, .outbox = outbox, .staged = batch_new()};
    follower->lookback = lookback_new(&follower->cursor, &follower->notices, random);
    table_ids_init(&follower->ids);
    xa_buffer_init(&follower->xa);
}

void follower_clear(Follower *follower)
{
    lookback_free(follower->lookback);
    g_queue_clear_full(&follower->notices, notice_free);
    binlog_cursor_clear(&follower->cursor);
    table_ids_clear(&follower->ids);
    schema_free(follower->schema);
    xa_buffer_clear(&follower->xa);
    batch_free(follower->staged);
    g_bytes_unref(follower->shapes);
    g_free(follower->catalog_digest);
}

/* ---- Checkpoints ---- */

void follower_restore(Follower *follower, const Checkpoint *checkpoint, GBytes *catalog,
                      bool folds_names)
{
    g_assert(follower->schema == NULL);
    follower->schema = schema_new(follower->config, folds_names);
    follower->needs_review = true;
    if (checkpoint != NULL) {
        binlog_cursor_jump(&follower->cursor, position_copy(checkpoint->position));
        follower->cursor.anchor = checkpoint->anchor;
        follower->cursor.anchor.file = g_strdup(checkpoint->anchor.file);
        xa_buffer_restore(&follower->xa, checkpoint->prepared);
    }
    if (catalog == NULL || !schema_unpack(follower->schema, catalog, follower->staged))
        return;
    g_autofree char *digest = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, catalog);
    if (checkpoint == NULL || !g_str_equal(digest, checkpoint->catalog_digest))
        /* It is from another moment, and good only for the shapes that keys have had. */
        schema_mark_all_due(follower->schema, DUE_ALL);
    else if (checkpoint->tentative)
        /* What was to be compared at the horizon is not stored. */
        schema_mark_all_due(follower->schema, DUE_TYPES);
}

/* Stores what has changed of it. A checkpoint must find its catalog there, so this comes first. */
static void store_schema(Follower *follower)
{
    /* A sweep of every mapping, for those who have no catalog. */
    g_autoptr(Batch) sweeps = batch_new();
    schema_sweep_all(follower->schema, (SweepReason){PB__SWEEP__CAUSE__OTHER, ""}, sweeps);
    g_autoptr(GBytes) former_shapes = follower->shapes;
    follower->shapes = batch_pack(sweeps);
    if (former_shapes == NULL || !g_bytes_equal(former_shapes, follower->shapes))
        outbox_put(follower->outbox, SHAPES_NAME, follower->shapes);

    GHashTable *broken = g_hash_table_new(NULL, NULL);
    bool mariadb = follower->cursor.at->flavor == FLAVOR_MARIADB;
    g_autoptr(GBytes) catalog = schema_pack(follower->schema, mariadb, broken);
    notices_add(&follower->notices, (ReadAction){.kind = READ_SHOW_BROKEN, .broken = broken});
    g_autofree char *former_digest = follower->catalog_digest;
    follower->catalog_digest = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, catalog);
    if (g_strcmp0(former_digest, follower->catalog_digest) != 0)
        outbox_put(follower->outbox, CATALOG_NAME, catalog);
    follower->packed_version = schema_stored_version(follower->schema);
}

void follower_checkpoint(Follower *follower)
{
    SchemaQuery query;
    if (follower->cursor.at == NULL || follower->needs_review ||
        lookback_holds_checkpoint(follower->lookback) ||
        schema_next_query(follower->schema, &query) || !batch_is_empty(follower->staged) ||
        follower->announcement != PB__RECORD__KIND__CHANGES)
        return;
    if (follower->packed_version != schema_stored_version(follower->schema))
        store_schema(follower);
    else if (!follower->cursor.moved)
        return;
    follower->cursor.moved = false;
    g_autoptr(GBytes) packed =
        checkpoint_pack(&(Checkpoint){.position = follower->cursor.at,
                                      .anchor = follower->cursor.anchor,
                                      .tentative = schema_horizon(follower->schema) != NULL,
                                      .seeking = follower->cursor.seeking,
                                      .prepared = follower->xa.prepared,
                                      .catalog_digest = follower->catalog_digest});
    if (!lookback_has_doubts(follower->lookback)) {
        outbox_put(follower->outbox, CHECKPOINT_NAME, packed);
        return;
    }
    lookback_hold_checkpoint(follower->lookback, packed);
    follower->may_have_work = true;
}

/* ---- Connections ---- */

void follower_start_over(Follower *follower, const Position *end, const char *lost)
{
    binlog_cursor_jump(&follower->cursor, position_copy(end));
    xa_buffer_forget_all(&follower->xa);
    follower->announcement =
        lost != NULL ? PB__RECORD__KIND__HISTORY_LOST : PB__RECORD__KIND__START;
    if (lost == NULL)
        return;
    g_autofree char *reason = g_strconcat("history was lost: ", lost, NULL);
    schema_distrust(follower->schema, HISTORY_LOST(reason), follower->staged);
}

void follower_resume(Follower *follower, const char *server, LoggingHabits habits)
{
    binlog_cursor_resume(&follower->cursor, server);
    follower->cursor.moved |= lookback_holds_checkpoint(follower->lookback);
    lookback_resume(follower->lookback, follower->schema, habits);
    follower->xa.is_open = false;
    follower->holds_rows = false;
    follower->may_have_work = true;
    schema_discover(follower->schema);
}

static void log_fault(const Mapping *mapping, const char *fault, void *notices)
{
    notices_log(notices, LOG_LEVEL_ERROR, "%s:%u: mapping \"%s\" cannot be applied: %s",
                mapping->file, mapping->line, mapping->name, fault);
}

void follower_log_faults(Follower *follower)
{
    if (!follower->logs_faults)
        schema_each_fault(follower->schema, log_fault, &follower->notices);
    follower->logs_faults = true;
}

/* ---- Events ---- */

/* Where the current transaction's keys go. */
static ChangeSet *changes_of(Follower *follower)
{
    ChangeSet *changes = G_LIKELY(!follower->xa.is_open)
                             ? outbox_changes(follower->outbox, &follower->cursor)
                             : xa_buffer_changes(&follower->xa);
    changes->server = follower->cursor.at->server;
    return changes;
}

static void sweep_all(Follower *follower, SweepReason reason)
{
    ChangeSet *changes = changes_of(follower);
    lookback_void(follower->lookback);
    if (changes->swept_all_at == schema_generation(follower->schema))
        return;
    changes->swept_all_at = schema_generation(follower->schema);
    schema_sweep_all(follower->schema, reason, changes->batch);
    notices_log(&follower->notices, LOG_LEVEL_WARNING, "sweeping every mapping: %s", reason.text);
}

/* For an event that may have been anything, DDL included. */
static void distrust(Follower *follower, const char *reason)
{
    notices_log(&follower->notices, LOG_LEVEL_WARNING, "sweeping every mapping: %s", reason);
    schema_distrust(follower->schema, UNREADABLE(reason), follower->staged);
    schema_discover(follower->schema);
}

static void take_rows(Follower *follower, const RowsEvent *rows)
{
    bool mariadb = follower->cursor.at->flavor == FLAVOR_MARIADB;
    Binding *binding = NULL;
    if (rows->action != ROWS_INSERT)
        schema_note_cascading_rows(follower->schema);
    switch (table_ids_bind(&follower->ids, rows->table_id, follower->schema, mariadb, &binding)) {
    case BOUND:
        lookback_take_rows(follower->lookback, binding, rows, changes_of(follower));
        follower->may_have_work |=
            outbox_is_large(follower->outbox) || lookback_is_busy(follower->lookback);
        break;
    case BOUND_IGNORED:
        break;
    case BOUND_DUE:
        follower->held_rows = *rows;
        follower->holds_rows = follower->may_have_work = true;
        break;
    case BOUND_UNKNOWN:
        /* An event that only ends a statement has an id that stands for no table. */
        if (rows->data.len == 0)
            break;
        G_GNUC_FALLTHROUGH;
    case BOUND_UNREADABLE:
        sweep_all(follower, UNREADABLE("rows whose table map cannot be read"));
        follower->may_have_work = true;
        break;
    }
}

static void commit(Follower *follower, Bytes raw)
{
    /* XA COMMIT ... ONE PHASE, which has no PREPARE. */
    if (G_UNLIKELY(follower->xa.is_open)) {
        g_autoptr(GBytes) keys = xa_buffer_close(&follower->xa);
        batch_add_packed(changes_of(follower)->batch, keys);
    }
    binlog_cursor_commit(&follower->cursor, raw);
    table_ids_trim(&follower->ids);
}

static void open_xa(Follower *follower)
{
    follower->cursor.needs_commit = true;
    xa_buffer_open(&follower->xa);
}

static void commit_xa(Follower *follower, const char *xid)
{
    GBytes *keys = g_hash_table_lookup(follower->xa.prepared, xid);
    if (keys != NULL)
        batch_add_packed(changes_of(follower)->batch, keys);
    else
        sweep_all(follower, UNREADABLE("XA COMMIT of a transaction whose PREPARE was not seen"));
    xa_buffer_forget(&follower->xa, xid);
}

static bool is_ignored(Follower *follower, const TableChange *change)
{
    const GPtrArray *patterns = follower->config->ignore_tables;
    if (schema_track(follower->schema, change->database, change->table) != NULL)
        return false;
    for (unsigned i = 0; i < patterns->len; i++)
        if (table_pattern_match(patterns->pdata[i], change->database, change->table,
                                schema_folds_names(follower->schema), NULL))
            return true;
    return false;
}

/* Triggers, views and functions let it write to tables that it never names, and a user who may
 * only SELECT cannot see them. */
static void take_write(Follower *follower, const Statement *statement)
{
    bool ignored = statement->change_count > 0;
    for (size_t i = 0; i < statement->change_count; i++)
        ignored &= is_ignored(follower, &statement->changes[i]);
    if (!ignored)
        sweep_all(follower,
                  (SweepReason){PB__SWEEP__CAUSE__STATEMENT,
                                "a session wrote in statement format, with no rows logged"});
}

static void take_query(Follower *follower, const QueryEvent *query, Bytes raw)
{
    BinlogCursor *cursor = &follower->cursor;
    g_auto(Statement) statement = statement_classify(query, cursor->at->flavor);
    switch (statement.kind) {
    case STATEMENT_BEGIN:
        cursor->needs_commit = true;
        if (G_LIKELY(cursor->in_transaction))
            return;
        break;
    case STATEMENT_XA_START:
        open_xa(follower);
        break;
    case STATEMENT_XA_COMMIT:
        lookback_take_xa(follower->lookback, statement.xid, XA_COMMITTED);
        commit_xa(follower, statement.xid);
        cursor->needs_commit = false;
        break;
    case STATEMENT_XA_ROLLBACK:
        lookback_take_xa(follower->lookback, statement.xid, XA_ROLLED_BACK);
        xa_buffer_forget(&follower->xa, statement.xid);
        cursor->needs_commit = false;
        break;
    case STATEMENT_COMMIT:
    case STATEMENT_ROLLBACK: /* what it logged, it could not undo */
        cursor->needs_commit = false;
        break;
    case STATEMENT_WRITE:
        take_write(follower, &statement);
        break;
    case STATEMENT_UNKNOWN:
        distrust(follower, "a statement that is not understood");
        break;
    case STATEMENT_DDL:
    case STATEMENT_XA_END:
    case STATEMENT_HARMLESS:
        break;
    }
    if (statement.undoes_rows)
        lookback_void(follower->lookback);
    for (char **view = statement.views; view != NULL && *view != NULL; view++)
        schema_redefine_view(follower->schema, *view);
    follower->may_have_work = true;
    /* The schema and the position move in one step, so no ALTER is ever followed twice. */
    for (size_t i = 0; !follower->no_effect && i < statement.change_count; i++) {
        if (statement.kind != STATEMENT_DDL && statement.changes[i].effect != TABLE_REPLACED)
            continue;
        lookback_take_ddl(follower->lookback, &statement.changes[i], follower->staged);
        schema_apply(follower->schema, &statement.changes[i], follower->staged);
    }
    cursor->needs_commit |= statement.starts_transaction;
    if (!cursor->in_transaction || !cursor->needs_commit)
        commit(follower, raw);
}

static void take_unreadable(Follower *follower, const Event *event)
{
    g_autofree char *reason =
        event->kind == EVENT_CORRUPT
            ? g_strdup_printf("a corrupt binlog event (%s)", event->reason)
            : g_strdup_printf("a binlog event of the unknown type %u", event->type);
    if (!follower->cursor.in_transaction) /* it may have been the start of one */
        follower->cursor.id = TRANSACTION_ANONYMOUS;
    table_ids_forget(&follower->ids);
    distrust(follower, reason);
}

bool follower_take_event(Follower *follower, const Event *event, Bytes raw)
{
    g_assert(!follower->may_have_work);
    if (G_UNLIKELY(!binlog_cursor_advance(&follower->cursor, event, raw)))
        return false;
    switch (event->kind) {
    case EVENT_GTID:
        follower->xa.is_open = false;
        follower->no_effect = event->gtid.no_effect;
        if (G_UNLIKELY(event->gtid.xa_prepare))
            open_xa(follower);
        return true;
    case EVENT_TABLE_MAP:
        table_ids_note(&follower->ids, &event->table_map);
        return true;
    case EVENT_ROWS:
        take_rows(follower, &event->rows);
        return true;
    case EVENT_QUERY:
        take_query(follower, &event->query, raw);
        return true;
    case EVENT_ROTATE:
    case EVENT_FORMAT:
    case EVENT_IGNORABLE:
        return true;

    /* The rest can end a transaction, or change the schema. */
    case EVENT_XA_PREPARE:
        /* If it is not open, its start was unreadable, and its commit will sweep. */
        if (follower->xa.is_open && !event->xa_prepare.one_phase) {
            xa_buffer_prepare(&follower->xa, event->xa_prepare.xid);
            lookback_take_xa(follower->lookback, event->xa_prepare.xid, XA_PREPARED);
        }
        commit(follower, raw);
        break;
    case EVENT_XID:
        commit(follower, raw);
        break;
    case EVENT_INCIDENT:
        distrust(follower, "the server changed data and could not log it");
        if (!follower->cursor.needs_commit)
            commit(follower, raw);
        break;
    case EVENT_UNKNOWN:
    case EVENT_CORRUPT:
        take_unreadable(follower, event);
        break;
    case EVENT_HEARTBEAT:
        outbox_flush(follower->outbox);
        break;
    }
    follower->may_have_work = true;
    return true;
}

/* ---- Between events ---- */

static void review_mappings(Follower *follower)
{
    bool has_prepared = g_hash_table_size(follower->xa.prepared) > 0;
    g_autoptr(Batch) unfollowed = batch_new();
    schema_review_mappings(follower->schema, follower->staged, has_prepared ? unfollowed : NULL);
    follower->needs_review = false;
    g_autoptr(GBytes) sweeps = batch_pack(unfollowed);
    if (!batch_is_empty(unfollowed))
        xa_buffer_sweep_at_commit(&follower->xa, sweeps);
}

static void hand_over_staged(Follower *follower)
{
    if (follower->announcement == PB__RECORD__KIND__START)
        schema_sweep_all(follower->schema, HISTORY_LOST("the checkpoint was lost"),
                         follower->staged);
    g_autoptr(GBytes) sweeps = batch_pack(follower->staged);
    batch_reset(follower->staged);
    xa_buffer_sweep_at_commit(&follower->xa, sweeps);
    if (follower->announcement != PB__RECORD__KIND__CHANGES) {
        outbox_announce(follower->outbox, follower->announcement, follower->cursor.at, sweeps);
        follower->announcement = PB__RECORD__KIND__CHANGES;
        return;
    }
    /* An XA transaction may have caused them, but they are due even if it is rolled back. */
    if (follower->xa.is_open)
        batch_add_packed(follower->xa.held.batch, sweeps);
    batch_add_packed(outbox_changes(follower->outbox, &follower->cursor)->batch, sweeps);
}

static bool has_reached_horizon(const Follower *follower)
{
    const Position *horizon = schema_horizon(follower->schema);
    return horizon != NULL && binlog_cursor_has_reached(&follower->cursor, horizon);
}

static ChangeSet *changes_of_lookback(Follower *follower)
{
    return lookback_is_busy(follower->lookback) ? changes_of(follower) : NULL;
}

/* False if it asks for something. */
static bool look_back(Follower *follower, ReadAction *action)
{
    Lookback *lookback = follower->lookback;
    if (!follower->cursor.in_transaction)
        outbox_flush(follower->outbox);
    g_autoptr(GBytes) checkpoint = lookback_release_checkpoint(lookback);
    if (checkpoint != NULL)
        outbox_put(follower->outbox, CHECKPOINT_NAME, checkpoint);
    LookbackNeed need = lookback_advance(lookback, changes_of_lookback(follower), action);
    follower->may_have_work = need != LOOKBACK_IDLE;
    return need != LOOKBACK_ASKS;
}

FollowerNeed follower_advance(Follower *follower, ReadAction *action)
{
    while (follower->may_have_work) {
        if (G_UNLIKELY(schema_next_query(follower->schema, &action->query))) {
            outbox_flush(follower->outbox); /* the answer may be long in coming */
            action->kind = READ_QUERY_SCHEMA;
            return FOLLOWER_NEEDS_ANSWER;
        }
        if (!outbox_has_room(follower->outbox))
            return FOLLOWER_NEEDS_ROOM;
        if (G_UNLIKELY(follower->needs_review)) {
            review_mappings(follower);
        } else if (follower->announcement != PB__RECORD__KIND__CHANGES ||
                   !batch_is_empty(follower->staged)) {
            hand_over_staged(follower);
        } else if (follower->holds_rows) {
            follower->holds_rows = false;
            take_rows(follower, &follower->held_rows);
        } else if (has_reached_horizon(follower)) {
            schema_confirm(follower->schema, follower->staged);
        } else if (!look_back(follower, action)) {
            return FOLLOWER_NEEDS_ANSWER;
        }
    }
    return FOLLOWER_NEEDS_EVENT;
}

void follower_take_snapshot(Follower *follower, SnapshotResult *result)
{
    lookback_take_snapshot(follower->lookback, changes_of_lookback(follower), result);
}

void follower_take_answer(Follower *follower, SchemaAnswer *answer)
{
    SchemaQuery query;
    if (!schema_next_query(follower->schema, &query)) {
        lookback_take_schema(follower->lookback, answer);
        return;
    }
    size_t count =
        query.kind == SCHEMA_READ_TABLES && follower->logs_faults ? query.table_count : 0;
    g_autofree const Table **read = g_memdup2(query.tables, count * sizeof(Table *));
    schema_answer(follower->schema, answer, follower->staged);
    /* Tables that were made during the lost history are swept too. */
    if (query.kind == SCHEMA_LIST_TABLES &&
        follower->announcement == PB__RECORD__KIND__HISTORY_LOST)
        schema_distrust(follower->schema, HISTORY_LOST("history was lost"), follower->staged);
    for (size_t i = 0; i < count; i++)
        schema_each_table_fault(follower->schema, read[i], log_fault, &follower->notices);
}
