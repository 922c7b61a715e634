#include "outbox.h"

#include "cachetail/base/backoff.h"
#include "cachetail/source/checkpoint.h"
#include "shortcut.h"

#define FULL_BYTES (1 << 20)
#define FULL_LOOKUPS 2000              /* statements */
#define WORTH_SENDING (FULL_BYTES / 8) /* even in the middle of a transaction */
#define MOST_EARLY_RUNS 256
#define CHECKPOINT_INTERVAL (100 * MILLISECOND)

/* Two kinds of batch gather keys for this long before they go. Keys that took the shortcut need the
 * journal only for their settle pass, and this spares it a write for every commit. And in a
 * backlog, a journal that is quick to answer would get thousands of small batches a second, and
 * spend on them the processor that the drain needs. */
#define GATHER_TIME (25 * MILLISECOND)
/* A late batch of so many keys shows a backlog. */
#define BACKLOG_KEYS 16

typedef enum {
    BATCH_FILLING, /* it has no whole transaction yet */
    BATCH_FLUSHED, /* it goes when it is due */
    BATCH_URGENT,  /* it goes as soon as the publisher is free */
} BatchUrgency;

typedef struct {
    ChangeSet changes;
    Pb__Record__Kind kind;
    Position *position;   /* or NULL */
    int64_t first_commit; /* 0 if the server did not say */
    int64_t last_commit;
    uint64_t last_transaction; /* as the cursor numbers them; or 0 */
    uint64_t backlog;          /* once it is closed */
    ShortcutProgress early;
    BatchUrgency urgency;
    bool follows_backlog;
    int64_t gathers_until; /* 0 until the publisher has first seen it */
} PendingBatch;

typedef enum {
    PUBLISHER_BUSY,      /* it will ask again without being woken */
    PUBLISHER_IDLE,      /* it waits for a batch */
    PUBLISHER_GATHERING, /* it waits for the open batch's time */
} PublisherState;

typedef struct {
    SourcePut put;
    uint64_t after; /* the number of the batch that must be complete first */
} PendingPut;

typedef struct {
    GQueue puts;         /* each stays until it is durable */
    int64_t due_at;      /* for the first of them; NEVER while it is on its way */
    int64_t rests_until; /* after a checkpoint, or 0 */
    Backoff backoff;
} CheckpointWriter;

/* Batches whose transactions were all in the binlog before the first of them was closed. */
typedef struct {
    uint64_t number;      /* as in pb.Record */
    uint64_t transaction; /* the first one's last, which is logged whole; or 0 */
    Position *end;        /* of the binlog, as it was known by then; or NULL */
} Backlog;

struct Outbox {
    PendingBatch batches[2];
    PendingBatch *open;
    PendingBatch *closed; /* NULL, or the one that is being appended */
    uint64_t appended;    /* batches so far; they are numbered from 1 */
    Position *newest;     /* of the last batch that had one from the reader, or NULL */
    const GPtrArray *ahead;
    Backlog backlog;
    Position *binlog_end; /* the latest, until a backlog takes it; or NULL */

    LookupQueue *lookups;
    CheckpointWriter writer;
    Shortcut *shortcut; /* or NULL */

    PublisherState publisher;
    bool offer_is_due;
    bool has_new_checkpoint;
    bool reader_waits;
    int64_t retry_at;
    Backoff backoff;
    GRand *random;
};

static void put_free(void *data)
{
    PendingPut *pending = data;
    g_bytes_unref(pending->put.value);
    g_free(pending);
}

Outbox *outbox_new(const SourceSetup *setup, const GPtrArray *ahead)
{
    Outbox *outbox = g_new(Outbox, 1);
    *outbox = (Outbox){.open = &outbox->batches[0],
                       .ahead = ahead,
                       .lookups = lookup_queue_new(setup->random),
                       .shortcut = shortcut_new(setup),
                       .random = setup->random};
    for (size_t i = 0; i < G_N_ELEMENTS(outbox->batches); i++)
        change_set_init(&outbox->batches[i].changes, true);
    return outbox;
}

void outbox_free(Outbox *outbox)
{
    for (size_t i = 0; i < G_N_ELEMENTS(outbox->batches); i++) {
        change_set_clear(&outbox->batches[i].changes);
        position_free(outbox->batches[i].position);
    }
    position_free(outbox->newest);
    position_free(outbox->backlog.end);
    position_free(outbox->binlog_end);
    shortcut_free(outbox->shortcut);
    lookup_queue_free(outbox->lookups);
    g_queue_clear_full(&outbox->writer.puts, put_free);
    g_free(outbox);
}

static bool is_empty(const PendingBatch *pending)
{
    return pending->kind == PB__RECORD__KIND__CHANGES && change_set_is_empty(&pending->changes) &&
           pending->early.lookup_runs == 0;
}

/* Whether all of the open batch has taken the shortcut, or is about to. */
static bool goes_early(const Outbox *outbox)
{
    const PendingBatch *open = outbox->open;
    return outbox->shortcut != NULL && open->urgency != BATCH_URGENT && !open->early.closed &&
           !open->early.has_left_some;
}

static bool may_gather(const Outbox *outbox)
{
    return goes_early(outbox) ||
           (outbox->open->follows_backlog && outbox->open->urgency != BATCH_URGENT);
}

/* ---- The shortcut ---- */

bool outbox_offer(Outbox *outbox, ReadAction *action)
{
    PendingBatch *open = outbox->open;
    if (!outbox->offer_is_due)
        return false;
    outbox->offer_is_due = false;
    return shortcut_offer(outbox->shortcut, &open->early, open->changes.batch, open->last_commit,
                          action);
}

void outbox_offer_answered(Outbox *outbox, bool taken, uint64_t first)
{
    shortcut_take_answer(&outbox->open->early, &outbox->open->changes, taken, first);
}

static bool has_more_to_pass(const PendingBatch *open)
{
    return open->urgency == BATCH_FLUSHED &&
           shortcut_has_more_to_pass(&open->early, open->changes.batch);
}

static bool next_early_pass(Outbox *outbox, PublishAction *action)
{
    PendingBatch *open = outbox->open;
    return shortcut_next_pass(outbox->shortcut, &open->early,
                              has_more_to_pass(open) ? &open->changes : NULL, outbox->lookups,
                              action);
}

/* While others are running, they gather. */
static bool may_begin_lookups(const Outbox *outbox)
{
    return outbox->open->urgency == BATCH_FLUSHED &&
           outbox->open->changes.lookups->load.statements > 0 &&
           outbox->open->early.lookup_runs < MOST_EARLY_RUNS &&
           lookup_queue_is_idle(outbox->lookups);
}

static void begin_lookups(Outbox *outbox, Instant at)
{
    PendingBatch *open = outbox->open;
    open->early.lookup_runs++;
    lookup_queue_add(outbox->lookups, &open->changes,
                     outbox->appended + (outbox->closed != NULL ? 2 : 1), open->position,
                     open->first_commit != 0 ? open->first_commit : at.wall, at.now);
}

/* ---- Checkpoints ---- */

bool outbox_wants_checkpoint(const Outbox *outbox)
{
    return outbox->writer.puts.length == 0 && outbox->writer.rests_until == 0;
}

void outbox_put(Outbox *outbox, const char *name, GBytes *value)
{
    uint64_t unappended = (outbox->closed != NULL ? 1 : 0) + (is_empty(outbox->open) ? 0 : 1);
    /* A tail that finds no catalog for its checkpoint reads the server's anew. */
    PendingPut pending = {
        {name, g_bytes_ref(value), .is_optional = !g_str_equal(name, CHECKPOINT_NAME)},
        outbox->appended + unappended};
    g_queue_push_tail(&outbox->writer.puts, g_memdup2(&pending, sizeof pending));
    outbox->has_new_checkpoint = true;
}

/* Gives a PUBLISH_PUT, or else lowers *wake_at. */
static bool next_put(Outbox *outbox, int64_t now, PublishAction *action, int64_t *wake_at)
{
    CheckpointWriter *writer = &outbox->writer;
    if (now < writer->rests_until)
        *wake_at = MIN(*wake_at, writer->rests_until);
    else
        writer->rests_until = 0;
    const PendingPut *next = g_queue_peek_head(&writer->puts);
    if (next == NULL || next->after > outbox->appended ||
        next->after >= lookup_queue_oldest(outbox->lookups))
        return false;
    if (now < writer->due_at) {
        *wake_at = MIN(*wake_at, writer->due_at);
        return false;
    }
    *action = (PublishAction){PUBLISH_PUT, .put = next->put};
    writer->due_at = NEVER;
    return true;
}

static void finish_put(Outbox *outbox, int64_t now, bool is_durable)
{
    CheckpointWriter *writer = &outbox->writer;
    g_assert(writer->due_at == NEVER);
    if (!is_durable) {
        writer->due_at = now + backoff_draw(&writer->backoff, outbox->random);
        return;
    }
    put_free(g_queue_pop_head(&writer->puts));
    *writer = (CheckpointWriter){.puts = writer->puts, .rests_until = now + CHECKPOINT_INTERVAL};
}

/* ---- The reader's side ---- */

bool outbox_drain(Outbox *outbox)
{
    if (is_empty(outbox->open))
        return true;
    outbox->open->urgency = BATCH_URGENT;
    outbox->reader_waits = true;
    return false;
}

static bool is_full(const LookupSet *lookups)
{
    return lookups->load.statements >= FULL_LOOKUPS || lookups->load.bytes >= FULL_BYTES;
}

bool outbox_is_large(const Outbox *outbox)
{
    const ChangeSet *changes = &outbox->open->changes;
    return batch_size(changes->batch) >= WORTH_SENDING || is_full(changes->lookups);
}

bool outbox_has_room(Outbox *outbox)
{
    PendingBatch *open = outbox->open;
    size_t size = batch_size(open->changes.batch);
    if (G_UNLIKELY(size >= FULL_BYTES || is_full(open->changes.lookups) ||
                   open->kind != PB__RECORD__KIND__CHANGES))
        return outbox_drain(outbox);
    if (size >= WORTH_SENDING && open->urgency == BATCH_FILLING)
        outbox_flush(outbox);
    return true;
}

ChangeSet *outbox_changes(Outbox *outbox, const BinlogCursor *cursor)
{
    PendingBatch *open = outbox->open;
    g_assert(open->kind == PB__RECORD__KIND__CHANGES);
    /* A batch that nothing went into starts again, so that it covers no more than it must. */
    bool is_new = open->position == NULL || is_empty(open);
    if (is_new)
        open->first_commit = cursor->time;
    open->last_commit = cursor->time;
    open->last_transaction = cursor->number;
    if (G_UNLIKELY(cursor->id == TRANSACTION_NONE)) {
        /* A sweep before the first transaction is for what an earlier run has passed over. */
        position_free(open->position);
        open->position = position_copy(cursor->at);
        return &open->changes;
    }
    if (open->position == NULL)
        open->position = position_new(cursor->at->flavor, NULL, NULL, 0);
    binlog_cursor_extend(cursor, open->position, is_new);
    return &open->changes;
}

void outbox_announce(Outbox *outbox, Pb__Record__Kind kind, const Position *position,
                     GBytes *sweeps)
{
    PendingBatch *open = outbox->open;
    g_assert(is_empty(open) && kind != PB__RECORD__KIND__CHANGES);
    open->kind = kind;
    open->urgency = BATCH_URGENT;
    open->first_commit = 0;
    position_free(open->position);
    open->position = position_copy(position);
    batch_add_packed(open->changes.batch, sweeps);
}

void outbox_note_end(Outbox *outbox, const Position *end, bool is_new_connection)
{
    position_free(outbox->binlog_end);
    outbox->binlog_end = position_copy(end);
    if (is_new_connection) {
        position_free(outbox->backlog.end);
        outbox->backlog = (Backlog){0};
    }
}

void outbox_flush(Outbox *outbox)
{
    PendingBatch *open = outbox->open;
    if (is_empty(open))
        return;
    open->urgency = MAX(open->urgency, BATCH_FLUSHED);
    outbox->offer_is_due = !open->early.closed;
}

bool outbox_is_stored(Outbox *outbox)
{
    bool stored = outbox_drain(outbox) && outbox->closed == NULL && outbox->writer.puts.length == 0;
    outbox->reader_waits = !stored;
    return stored;
}

bool outbox_wakes_publisher(Outbox *outbox)
{
    bool wakes = false;
    if (outbox->publisher == PUBLISHER_IDLE)
        wakes = outbox->has_new_checkpoint || outbox->open->urgency != BATCH_FILLING;
    else if (outbox->publisher == PUBLISHER_GATHERING)
        wakes =
            !may_gather(outbox) ||
            (goes_early(outbox) && (has_more_to_pass(outbox->open) || may_begin_lookups(outbox)));
    if (wakes)
        outbox->publisher = PUBLISHER_BUSY;
    return wakes;
}

/* ---- The publisher's side ---- */

/* When the open batch is to be closed. */
static int64_t find_due_time(Outbox *outbox, int64_t now)
{
    PendingBatch *open = outbox->open;
    bool has_found = lookup_queue_has_found(outbox->lookups);
    if (has_found && (!goes_early(outbox) || lookup_queue_is_full(outbox->lookups)))
        return now;
    if (open->urgency == BATCH_FILLING && !has_found)
        return NEVER;
    if (open->gathers_until == 0)
        open->gathers_until = now + GATHER_TIME;
    return may_gather(outbox) ? open->gathers_until : now;
}

/* Gives the batch a position that no earlier record's is ahead of. */
static void keep_positions_rising(Outbox *outbox, PendingBatch *pending)
{
    const Position *newest = outbox->newest;
    if (is_empty(pending) || pending->position == NULL) {
        position_free(pending->position);
        pending->position = newest != NULL ? position_copy(newest) : NULL;
        return;
    }
    for (unsigned i = 0; i < outbox->ahead->len; i++)
        position_merge(pending->position, outbox->ahead->pdata[i]);
    /* A dump by GTID starts its file again, so the cursor can be behind what it has read. A
     * position with no file would take the batch's own away. */
    if (pending->kind == PB__RECORD__KIND__CHANGES && newest != NULL && *newest->file != '\0' &&
        g_str_equal(newest->server, pending->position->server) &&
        !position_reached(pending->position, newest))
        position_merge(pending->position, newest);
    position_free(outbox->newest);
    outbox->newest = position_copy(pending->position);
}

static uint64_t find_backlog(Outbox *outbox, const PendingBatch *closed)
{
    Backlog *backlog = &outbox->backlog;
    if (closed->kind != PB__RECORD__KIND__CHANGES || closed->position == NULL)
        return 0;
    if ((backlog->transaction != 0 && closed->last_transaction == backlog->transaction) ||
        (backlog->end != NULL && position_reached(backlog->end, closed->position)))
        return backlog->number;
    position_free(backlog->end);
    *backlog = (Backlog){(uint64_t)g_rand_int(outbox->random) << 32 | g_rand_int(outbox->random),
                         closed->last_transaction, g_steal_pointer(&outbox->binlog_end)};
    return backlog->number;
}

static void close_batch(Outbox *outbox, Instant at)
{
    PendingBatch *closed = outbox->closed = outbox->open;
    PendingBatch *open = outbox->open = &outbox->batches[closed == &outbox->batches[0] ? 1 : 0];
    if (closed->first_commit == 0 || is_empty(closed))
        closed->first_commit = at.wall;
    open->follows_backlog = batch_count_keys(closed->changes.batch) >= BACKLOG_KEYS &&
                            at.wall - closed->first_commit > BACKLOG_LAG;
    if (open->follows_backlog)
        open->gathers_until = at.now + GATHER_TIME;

    keep_positions_rising(outbox, closed);
    closed->early.lookup_runs = 0;
    lookup_queue_add(outbox->lookups, &closed->changes, outbox->appended + 1, closed->position,
                     closed->first_commit, at.now);
    if (closed->kind == PB__RECORD__KIND__HISTORY_LOST)
        lookup_queue_release(outbox->lookups);
    if (closed->kind == PB__RECORD__KIND__CHANGES)
        lookup_queue_collect(outbox->lookups, closed->changes.batch, closed->position,
                             &closed->first_commit);
    closed->backlog = find_backlog(outbox, closed);
}

static void finish_append(Outbox *outbox)
{
    PendingBatch *closed = g_steal_pointer(&outbox->closed);
    change_set_reset(&closed->changes);
    position_free(closed->position);
    *closed = (PendingBatch){.changes = closed->changes};
    outbox->appended++;
    outbox->backoff = (Backoff){0};
    lookup_queue_appended(outbox->lookups);
}

/* False if it has only changed the state, and is to be called again. */
static bool try_next(Outbox *outbox, Instant at, PublishAction *action)
{
    int64_t wake_at = NEVER;
    if (goes_early(outbox) && may_begin_lookups(outbox))
        begin_lookups(outbox, at);
    if ((goes_early(outbox) && next_early_pass(outbox, action)) ||
        lookup_queue_next(outbox->lookups, at.now, action, &wake_at) ||
        next_put(outbox, at.now, action, &wake_at))
        return true;
    const PendingBatch *closed = outbox->closed;
    int64_t due_at = closed != NULL ? outbox->retry_at : find_due_time(outbox, at.now);
    if (at.now < due_at) {
        if (closed == NULL)
            outbox->publisher = due_at == NEVER ? PUBLISHER_IDLE : PUBLISHER_GATHERING;
        *action = (PublishAction){PUBLISH_WAIT, .until = MIN(wake_at, due_at)};
    } else if (closed == NULL) {
        close_batch(outbox, at);
        return false;
    } else if (is_empty(closed)) { /* it had only lookups, or they found nothing */
        finish_append(outbox);
        return false;
    } else if (closed->early.taken > 0) {
        *action = (PublishAction){PUBLISH_AWAIT_EARLY,
                                  .early = {closed->early.first, closed->early.taken}};
    } else {
        *action = (PublishAction){PUBLISH_APPEND,
                                  .append = {closed->changes.batch, closed->kind, closed->position,
                                             closed->first_commit, closed->backlog}};
    }
    return true;
}

void outbox_next(Outbox *outbox, Instant at, PublishAction *action)
{
    outbox->publisher = PUBLISHER_BUSY;
    outbox->has_new_checkpoint = false;
    while (!try_next(outbox, at, action))
        continue;
    /* Whatever the reader waits for, the open batch must have gone first. */
    action->wakes_reader = outbox->reader_waits && is_empty(outbox->open);
    if (action->wakes_reader)
        outbox->reader_waits = false;
}

void outbox_done(Outbox *outbox, int64_t now, const PublishAction *action)
{
    if (action->kind == PUBLISH_AWAIT_EARLY)
        shortcut_mark_gone(outbox->shortcut, &outbox->closed->early, outbox->closed->changes.batch,
                           action->early.count);
    else if (action->kind == PUBLISH_PASS_EARLY)
        outbox->open->early.has_left_some |= !action->pass.is_taken;
    else if (action->kind == PUBLISH_PUT)
        finish_put(outbox, now, action->is_durable);
    else if (action->kind != PUBLISH_APPEND)
        lookup_queue_done(outbox->lookups, now, action);
    else if (action->is_durable)
        finish_append(outbox);
    else
        outbox->retry_at = now + backoff_draw(&outbox->backoff, outbox->random);
}
