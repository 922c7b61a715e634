/* The core's entry points, and the life of a connection: finding the position in the server's
 * binlog, reading on from there, and trying again. */
#include "cachetail/base/backoff.h"
#include "cachetail/base/error.h"
#include "follower.h"

#define INSPECTION_INTERVAL SECOND
#define REVIEW_INTERVAL (5 * SECOND)
/* A server that is shutting down, or rotating its log, may refuse a dump that it gives later. */
#define MOST_REFUSALS 3

/* In the order in which they come. A failure in any leads to SESSION_DISCONNECTING. */
typedef enum {
    SESSION_LOADING,
    SESSION_CONNECTING,
    SESSION_CHECKING_HISTORY,
    SESSION_PREPARING, /* reads the schema, and announces a start or lost history */
    SESSION_STORING,   /* waits for the position to be durable */
    SESSION_OPENING_DUMP,
    /* These three take turns while the dump is open. */
    SESSION_FOLLOWING,
    SESSION_SHOWING_PROGRESS,
    SESSION_INSPECTING,

    SESSION_DISCONNECTING,
    SESSION_BACKING_OFF,
    SESSION_GIVEN_UP,
    SESSION_STOPPED,
} SessionState;

/* What lasts for one connection. */
typedef struct {
    ServerFacts server;
    bool made_progress;
    bool is_idle;   /* the last event was a heartbeat */
    bool is_behind; /* at the last inspection */
    int64_t inspect_at;
    int64_t review_at;
    bool is_reviewing;    /* every few inspections, for what costs more or changes seldom */
    Position *stalled_at; /* where the dump was idle last time, although the log ended elsewhere */
} SourceConnection;

struct Source {
    SessionState state;
    bool awaits_answer;
    ReadActionKind asked;
    Outbox *outbox;
    Follower follower;
    BinlogCursor *cursor; /* these two are the follower's */
    GQueue *notices;
    SourceConnection connection;

    SessionState after_backoff;
    SourceState stored;     /* its catalog is kept until the follower is restored */
    Checkpoint *checkpoint; /* the stored one, if it can be read */
    /* Keys are appended ahead of the checkpoint, and before their transaction has been read to its
     * end. These are such Positions that the cursor has not come to. If a server lacks one, readers
     * may have cached rows that no longer exist, and the settle pass would wait for ever. */
    GPtrArray *ahead;

    bool start_is_durable; /* so is the last announcement */
    bool has_been_ready;
    unsigned refusals; /* dumps in a row that the server refused */
    unsigned silences; /* or that brought nothing */
    GError *failure;   /* the last refusal, or why it has given up */
    Backoff backoff;
    GRand *random;
    int64_t reconnect_at;
};

Source *source_new(const SourceSetup *setup)
{
    Source *source = g_new(Source, 1);
    *source = (Source){.ahead = g_ptr_array_new_with_free_func((GDestroyNotify)position_free),
                       .cursor = &source->follower.cursor,
                       .notices = &source->follower.notices,
                       .has_been_ready = setup->has_been_ready,
                       .random = setup->random};
    source->outbox = outbox_new(setup, source->ahead);
    follower_init(&source->follower, setup->config, source->outbox, setup->random);
    return source;
}

static void connection_clear(SourceConnection *connection)
{
    g_free(connection->server.label);
    position_free(connection->server.end);
    position_free(connection->server.unlogged.applied);
    g_clear_error(&connection->server.binlog_fault);
    position_free(connection->stalled_at);
    *connection = (SourceConnection){0};
}

void source_free(Source *source)
{
    if (source == NULL)
        return;
    follower_clear(&source->follower);
    outbox_free(source->outbox);
    connection_clear(&source->connection);
    checkpoint_free(source->checkpoint);
    g_bytes_unref(source->stored.checkpoint);
    g_bytes_unref(source->stored.catalog);
    g_ptr_array_unref(source->ahead);
    g_clear_error(&source->failure);
    g_free(source);
}

static void show_ready(Source *source)
{
    source->has_been_ready = true;
    notices_add(source->notices, (ReadAction){.kind = READ_SHOW_READY});
}

/* ---- Failures ---- */

static void end_dump(Source *source, const GError *error, bool was_refused)
{
    if (source->cursor->in_transaction) {
        Position *unfinished = position_copy(source->cursor->at);
        binlog_cursor_extend(source->cursor, unfinished, true);
        g_ptr_array_add(source->ahead, unfinished);
    }
    bool made_progress = source->connection.made_progress;
    if (made_progress || !was_refused)
        source->refusals = 0;
    if (was_refused) {
        source->refusals++;
        g_clear_error(&source->failure);
        source->failure = g_error_copy(error);
    }
    source->silences = made_progress || was_refused ? 0 : source->silences + 1;
}

static void fail(Source *source, const GError *error, bool was_refused)
{
    if (source->state >= SESSION_FOLLOWING && source->state <= SESSION_INSPECTING)
        end_dump(source, error, was_refused);
    /* Once the service runs, a refused login or a wrong setting may well be put right on the
     * server, so it is tried again like any other failure. */
    if (!source->has_been_ready && error_is_config(error)) {
        source->failure = g_error_copy(error);
        source->state = SESSION_GIVEN_UP;
        return;
    }
    notices_log(source->notices, LOG_LEVEL_ERROR, "%s; trying again", error->message);
    if (source->checkpoint != NULL)
        show_ready(source);
    source->state = SESSION_DISCONNECTING;
}

static void back_off(Source *source, int64_t now)
{
    if (source->connection.made_progress)
        source->backoff = (Backoff){0};
    connection_clear(&source->connection);
    source->reconnect_at = now + backoff_draw(&source->backoff, source->random);
    source->state = SESSION_BACKING_OFF;
}

/* ---- Finding the position ---- */

static void take_stored(Source *source, SourceState *stored)
{
    if (stored->published != NULL)
        g_ptr_array_extend_and_steal(source->ahead, g_steal_pointer(&stored->published));
    source->stored = *stored;
    source->checkpoint = checkpoint_unpack(stored->checkpoint);
    source->state = source->after_backoff = SESSION_CONNECTING;
}

/* A file and offset alone are not enough: those of a start from the present can be past commits
 * that its GTID set lacks, and a failover keeps only the GTID set. */
static void forget_reached(Source *source)
{
    for (unsigned i = source->ahead->len; i-- > 0;)
        if (position_covers(source->cursor->at, source->ahead->pdata[i]))
            g_ptr_array_remove_index(source->ahead, i);
}

/* Goes on from the position, or from the present if there is none or history was `lost`. */
static void resume(Source *source, const char *lost)
{
    const ServerFacts *server = &source->connection.server;
    if (lost != NULL)
        notices_log(source->notices, LOG_LEVEL_WARNING,
                    "history was lost on MySQL %s: %s; sweeping every mapping, and carrying on "
                    "from the present",
                    server->label, lost);
    if (lost != NULL || source->cursor->at == NULL) {
        follower_start_over(&source->follower, server->end, lost);
        g_ptr_array_set_size(source->ahead, 0);
        source->refusals = 0;
        source->start_is_durable = false;
    }
    follower_resume(&source->follower, server->end->server, server->habits);
    if (source->cursor->anchor.unlogged == 0 && server->unlogged.mark != 0) {
        source->cursor->anchor.unlogged = server->unlogged.mark;
        source->cursor->moved = true;
    }
    source->state = SESSION_PREPARING;
}

static void take_server(Source *source, const ServerFacts *server)
{
    source->connection.server = *server;
    outbox_note_end(source->outbox, server->end, true);
    bool is_first = source->follower.schema == NULL; /* of those whose binlog is set up rightly */
    if (server->binlog_fault != NULL && is_first) {
        fail(source, server->binlog_fault, false);
        return;
    }
    if (server->binlog_fault != NULL) /* sweeps are better than no invalidation at all */
        notices_log(source->notices, LOG_LEVEL_ERROR, "%s", server->binlog_fault->message);
    if (is_first) {
        follower_restore(&source->follower, source->checkpoint, source->stored.catalog,
                         server->folds_names);
        g_clear_pointer(&source->stored.catalog, g_bytes_unref);
    }
    if (source->cursor->at == NULL)
        resume(source, source->stored.checkpoint != NULL ? "the checkpoint cannot be read" : NULL);
    else if (source->refusals >= MOST_REFUSALS)
        resume(source, source->failure->message);
    else
        source->state = SESSION_CHECKING_HISTORY;
}

static void check_history(Source *source, const HistoryFacts *facts)
{
    forget_reached(source);
    g_autofree char *lost = history_find_loss(facts, source->cursor->at, &source->cursor->anchor);
    for (unsigned i = 0; lost == NULL && i < source->ahead->len; i++)
        lost = history_find_loss(facts, source->ahead->pdata[i], NULL);
    resume(source, lost);
}

/* ---- Following ---- */

static void begin_dump(Source *source, int64_t now)
{
    g_autofree char *from = position_format(source->cursor->at);
    notices_log(source->notices, LOG_LEVEL_INFO, "following the binlog of MySQL %s from %s",
                source->connection.server.label, from);
    source->connection.inspect_at = now + INSPECTION_INTERVAL;
    source->connection.review_at = now + REVIEW_INTERVAL;
    source->state = SESSION_FOLLOWING;
}

static void consider_inspection(Source *source, Instant at)
{
    int64_t now = at.now;
    SourceConnection *connection = &source->connection;
    source->state = SESSION_FOLLOWING;
    source->follower.may_have_work = true;
    if (now < connection->inspect_at)
        return;
    source->state = SESSION_INSPECTING;
    connection->inspect_at = now + INSPECTION_INTERVAL;
    connection->is_behind = at.wall - source->cursor->time > BACKLOG_LAG;
    connection->is_reviewing = now >= connection->review_at;
    if (connection->is_reviewing) {
        connection->review_at = now + REVIEW_INTERVAL;
        schema_retry(source->follower.schema);
    }
}

static bool is_same_offset(const Position *a, const Position *b)
{
    return a->offset == b->offset && g_str_equal(a->file, b->file);
}

/* After a reset of the binlog, a dump can go on sending heartbeats for a file that is gone. */
static void inspect_idle_dump(Source *source, const Position *end)
{
    SourceConnection *connection = &source->connection;
    Position *at = source->cursor->at;
    g_autoptr(Position) before = g_steal_pointer(&connection->stalled_at);
    if (is_same_offset(at, end)) {
        if (end->has_gtids && !at->has_gtids) { /* GTIDs have been turned on */
            gtid_set_union(at->gtids, end->gtids);
            at->has_gtids = source->cursor->moved = true;
        }
    } else if (before == NULL || !is_same_offset(before, at)) {
        connection->stalled_at = position_copy(at);
    } else {
        g_autoptr(GError) error = NULL;
        error_fail(&error, "MySQL %s sends nothing, although its binlog ends elsewhere",
                   connection->server.label);
        fail(source, error, false);
    }
}

/* The next connection finds that history was lost, if it was. */
static void take_inspection(Source *source, const Inspection *inspection)
{
    g_autoptr(Position) end = inspection->end;
    g_autofree char *lost =
        unlogged_find_loss(&inspection->unlogged, source->cursor->at, &source->cursor->anchor);
    position_free(inspection->unlogged.applied);
    source->state = SESSION_FOLLOWING;
    if (lost != NULL) {
        g_autoptr(GError) error = NULL;
        error_fail(&error, "MySQL %s: %s", source->connection.server.label, lost);
        fail(source, error, false);
    } else if (source->connection.is_idle) {
        inspect_idle_dump(source, end);
    } else if (end != NULL) {
        outbox_note_end(source->outbox, end, false);
    }
}

/* ---- What the reader is to do ---- */

/* Or NULL. */
static const Position *last_position(const Source *source)
{
    if (source->cursor->at == NULL && source->checkpoint != NULL)
        return source->checkpoint->position;
    return source->cursor->at;
}

/* True if the follower has nothing left to do. Otherwise it sets the action. */
static bool advance_follower(Source *source, ReadAction *action)
{
    FollowerNeed need = follower_advance(&source->follower, action);
    if (outbox_offer(source->outbox, action))
        return false;
    if (need == FOLLOWER_NEEDS_ROOM)
        *action = (ReadAction){READ_WAIT, .until = NEVER};
    return need == FOLLOWER_NEEDS_EVENT;
}

/* It gives the same action again until that is answered, so a notice can go first. */
static void choose_action(Source *source, ReadAction *action)
{
    switch (source->state) {
    case SESSION_LOADING:
        action->kind = READ_LOAD_STATE;
        break;
    case SESSION_CONNECTING:
        /* A batch's position is on one server. */
        if (outbox_drain(source->outbox))
            *action = (ReadAction){READ_CONNECT, .position = last_position(source)};
        else
            *action = (ReadAction){READ_WAIT, .until = NEVER};
        break;
    case SESSION_CHECKING_HISTORY:
        *action = (ReadAction){READ_FETCH_HISTORY, .position = source->cursor->at,
                               .anchor = &source->cursor->anchor};
        break;
    case SESSION_PREPARING:
        if (!advance_follower(source, action))
            break;
        follower_log_faults(&source->follower);
        follower_checkpoint(&source->follower);
        source->state = SESSION_STORING;
        G_GNUC_FALLTHROUGH;
    case SESSION_STORING:
        /* Any later checkpoint is not waited for. It may be behind lookups whose transaction is
         * about to be lost, and only a reader that goes on would notice that. */
        if (!source->start_is_durable && !outbox_is_stored(source->outbox)) {
            *action = (ReadAction){READ_WAIT, .until = NEVER};
            break;
        }
        source->start_is_durable = true;
        show_ready(source);
        source->state = SESSION_OPENING_DUMP;
        G_GNUC_FALLTHROUGH;
    case SESSION_OPENING_DUMP:
        *action = (ReadAction){READ_OPEN_DUMP, .dump = {source->cursor->at, source->silences}};
        break;
    case SESSION_FOLLOWING:
        /* At once, since another server's position costs each batch its own file and offset. */
        if (G_UNLIKELY(source->ahead->len > 0) && !source->cursor->in_transaction)
            forget_reached(source);
        if (advance_follower(source, action))
            action->kind = READ_NEXT_EVENT;
        break;
    case SESSION_SHOWING_PROGRESS:
        if (!advance_follower(source, action))
            break;
        if (outbox_wants_checkpoint(source->outbox))
            follower_checkpoint(&source->follower);
        *action = (ReadAction){READ_SHOW_PROGRESS,
                               .progress = {source->connection.is_idle, source->cursor->time}};
        break;
    case SESSION_INSPECTING:
        *action = (ReadAction){
            READ_INSPECT, .inspect = {source->connection.is_idle || source->connection.is_behind,
                                      source->connection.is_reviewing}};
        break;
    case SESSION_DISCONNECTING:
        outbox_drain(source->outbox);
        action->kind = READ_DISCONNECT;
        break;
    case SESSION_BACKING_OFF:
        *action = (ReadAction){READ_WAIT, .until = source->reconnect_at};
        break;
    case SESSION_GIVEN_UP:
        *action = (ReadAction){READ_GIVE_UP, .error = source->failure};
        break;
    case SESSION_STOPPED:
        g_assert_not_reached();
    }
}

G_GNUC_NO_INLINE static void ask_anew(Source *source, ReadAction *action)
{
    choose_action(source, action);
    /* An offer is made only once, and must be answered at once. */
    bool is_offer = action->kind == READ_DELETE_EARLY;
    if (G_UNLIKELY(source->notices->head != NULL) && !is_offer)
        *action = *(const ReadAction *)source->notices->head->data;
    action->wakes_publisher = !is_offer && outbox_wakes_publisher(source->outbox);
    source->asked = action->kind;
}

void source_next_read(Source *source, ReadAction *action)
{
    g_assert(!source->awaits_answer);
    source->awaits_answer = true;
    /* Most events call for nothing but the next one. One that logs gives the follower work. */
    if (G_LIKELY(source->asked == READ_NEXT_EVENT && source->state == SESSION_FOLLOWING &&
                 !source->follower.may_have_work)) {
        action->kind = READ_NEXT_EVENT;
        action->wakes_publisher = false;
    } else {
        ask_anew(source, action);
    }
}

/* ---- The reader's answers ---- */

static ReadActionKind take_answer(Source *source)
{
    g_assert(source->awaits_answer);
    source->awaits_answer = false;
    return source->asked;
}

void source_take_event(Source *source, const Event *event, Bytes raw)
{
    g_assert(source->asked == READ_NEXT_EVENT);
    take_answer(source);
    bool was_in_transaction = source->cursor->in_transaction;
    if (G_UNLIKELY(!follower_take_event(&source->follower, event, raw))) {
        /* Positions cannot be compared across that, so it counts as a refusal. */
        g_autoptr(GError) error = NULL;
        error_fail(&error, "the binlog went back to an earlier file");
        fail(source, error, true);
        return;
    }
    bool is_idle = event->kind == EVENT_HEARTBEAT;
    if (source->cursor->in_transaction || !(is_idle || was_in_transaction))
        return;
    source->connection.made_progress = true;
    source->connection.is_idle = is_idle;
    if (is_idle || outbox_wants_checkpoint(source->outbox))
        source->state = SESSION_SHOWING_PROGRESS;
}

void source_early_taken(Source *source, bool taken, uint64_t first)
{
    g_assert(source->asked == READ_DELETE_EARLY);
    take_answer(source);
    outbox_offer_answered(source->outbox, taken, first);
}

void source_read_done(Source *source, Instant at, ReadResult *result)
{
    lookback_set_time(source->follower.lookback, at.now);
    switch (take_answer(source)) {
    case READ_WAIT:
        if (source->state == SESSION_BACKING_OFF && at.now >= source->reconnect_at)
            source->state = source->after_backoff;
        break;
    case READ_LOAD_STATE:
        take_stored(source, &result->stored);
        break;
    case READ_CONNECT:
        take_server(source, &result->server);
        break;
    case READ_FETCH_HISTORY:
        check_history(source, result->history);
        history_facts_free(result->history);
        break;
    case READ_QUERY_SCHEMA:
        follower_take_answer(&source->follower, &result->schema);
        break;
    case READ_SNAPSHOT:
        follower_take_snapshot(&source->follower, &result->snapshot);
        break;
    case READ_OPEN_DUMP:
        begin_dump(source, at.now);
        break;
    case READ_SHOW_PROGRESS:
        consider_inspection(source, at);
        break;
    case READ_INSPECT:
        take_inspection(source, &result->inspected);
        break;
    case READ_DISCONNECT:
        back_off(source, at.now);
        break;
    case READ_LOG:
    case READ_SHOW_READY:
    case READ_SHOW_BROKEN:
        notice_free(g_queue_pop_head(source->notices));
        break;
    case READ_NEXT_EVENT:
    case READ_DELETE_EARLY:
    case READ_GIVE_UP:
        g_assert_not_reached();
    }
}

void source_read_failed(Source *source, Instant at G_GNUC_UNUSED, const GError *error,
                        bool was_refused)
{
    take_answer(source);
    fail(source, error, was_refused);
}

void source_stop(Source *source)
{
    source->state = SESSION_STOPPED;
    follower_checkpoint(&source->follower);
    outbox_drain(source->outbox);
}

bool source_is_stored(Source *source)
{
    return outbox_is_stored(source->outbox);
}

/* ---- The publisher ---- */

void source_next_publish(Source *source, Instant at, PublishAction *action)
{
    outbox_next(source->outbox, at, action);
}

Pb__Record source_append_header(const SourceAppend *append)
{
    Pb__Record header = PB__RECORD__INIT;
    header.kind = append->kind;
    header.position = append->position != NULL ? position_to_pb(append->position) : NULL;
    header.time = append->time;
    header.backlog = append->backlog;
    return header;
}

void source_publish_done(Source *source, Instant at, const PublishAction *action)
{
    outbox_done(source->outbox, at.now, action);
}
