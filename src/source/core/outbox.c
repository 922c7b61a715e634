#include "outbox.h"

#include "shortcut.h"

#define FULL_BYTES (1 << 20)
#define FULL_LOOKUPS 2000
#define WORTH_SENDING (FULL_BYTES / 8) /* even in the middle of a transaction */

/* Two kinds of batch gather keys for this long before they go. Keys that took the shortcut need the
 * journal only for their settle pass, and this spares it a write for every commit. And in a
 * backlog, a journal that is quick to answer would get thousands of small batches a second, and
 * spend on them the processor that the drain needs. */
#define GATHER_TIME (25 * MILLISECOND)
/* A batch of so many keys, that is so late, shows a backlog. */
#define BACKLOG_KEYS 16
#define BACKLOG_LAG (2 * SECOND)

typedef enum {
    BATCH_FILLING, /* it has no whole transaction yet */
    BATCH_FLUSHED, /* it goes when it is due */
    BATCH_URGENT,  /* it goes as soon as the publisher is free */
} BatchUrgency;

typedef struct {
    ChangeSet changes;
    Pb__Record__Kind kind;
    Position *position; /* kept from batch to batch, for its memory */
    bool has_position;
    int64_t first_commit; /* 0 if the server did not say */
    int64_t last_commit;
    ShortcutProgress early;
    BatchUrgency urgency;
    bool follows_backlog;
    int64_t gathers_until; /* 0 until the publisher has first seen it */
} PendingBatch;

typedef enum {
    PUBLISHER_BUSY,      /* it will ask again without being woken */
    PUBLISHER_IDLE,      /* it waits for a batch */
    PUBLISHER_GATHERING, /* it waits for the open batch's time */
    PUBLISHER_APPENDING,
    PUBLISHER_PUTTING,
} PublisherState;

struct Outbox {
    PendingBatch batches[2];
    PendingBatch *open;
    PendingBatch *closed; /* NULL, or the one that is being appended */
    uint64_t appended;    /* batches so far; they are numbered from 1 */
    Position *newest;     /* of the last batch that had one from the reader, or NULL */
    const GPtrArray *ahead;

    Shortcut *shortcut;
    LookupQueue *lookups;
    CheckpointWriter *writer;

    PublisherState publisher;
    bool offer_is_due;
    bool has_new_checkpoint;
    bool reader_waits;
    int64_t retry_at;
    Backoff backoff;
    GRand *random;
};

Outbox *outbox_new(const SourceSetup *setup, const GPtrArray *ahead)
{
    Outbox *outbox = g_new(Outbox, 1);
    *outbox = (Outbox){.open = &outbox->batches[0],
                       .ahead = ahead,
                       .shortcut = shortcut_new(setup),
                       .lookups = lookup_queue_new(setup->random),
                       .writer = checkpoint_writer_new(setup->random),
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
    shortcut_free(outbox->shortcut);
    lookup_queue_free(outbox->lookups);
    checkpoint_writer_free(outbox->writer);
    g_free(outbox);
}

LookupQueue *outbox_lookups(Outbox *outbox)
{
    return outbox->lookups;
}

static bool is_empty(const PendingBatch *pending)
{
    return pending->kind == PB__RECORD__KIND__CHANGES && change_set_is_empty(&pending->changes);
}

static void set_position(PendingBatch *pending, const Position *position)
{
    position_free(pending->position);
    pending->position = position_copy(position);
    pending->has_position = true;
}

static bool may_gather(const PendingBatch *pending)
{
    if (pending->urgency == BATCH_URGENT)
        return false;
    return pending->follows_backlog ||
           (shortcut_took_all(&pending->early) && batch_count_sweeps(pending->changes.batch) == 0 &&
            g_hash_table_size(pending->changes.lookups) == 0);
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

bool outbox_has_room(Outbox *outbox)
{
    PendingBatch *open = outbox->open;
    size_t size = batch_size(open->changes.batch);
    if (G_UNLIKELY(size >= FULL_BYTES || g_hash_table_size(open->changes.lookups) >= FULL_LOOKUPS ||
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
    bool is_new = !open->has_position || change_set_is_empty(&open->changes);
    if (is_new) {
        open->first_commit = cursor->time;
        if (open->position == NULL || open->position->flavor != cursor->at->flavor)
            set_position(open, cursor->at);
    }
    open->last_commit = cursor->time;
    open->has_position = cursor->id != TRANSACTION_NONE;
    if (open->has_position)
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
    set_position(open, position);
    batch_add_packed(open->changes.batch, sweeps);
}

void outbox_flush(Outbox *outbox)
{
    PendingBatch *open = outbox->open;
    if (is_empty(open))
        return;
    open->urgency = MAX(open->urgency, BATCH_FLUSHED);
    outbox->offer_is_due = !open->early.closed;
}

bool outbox_offer(Outbox *outbox, ReadAction *action)
{
    if (!outbox->offer_is_due)
        return false;
    outbox->offer_is_due = false;
    PendingBatch *open = outbox->open;
    const BatchEntry *keys = shortcut_offer(outbox->shortcut, open->changes.batch, &open->early);
    if (keys == NULL)
        return false;
    action->kind = READ_DELETE_EARLY;
    action->early.keys = keys;
    action->early.count = open->early.offered;
    action->early.time = open->last_commit;
    return true;
}

void outbox_offer_answered(Outbox *outbox, bool taken, uint64_t first)
{
    shortcut_answer(outbox->open->changes.batch, &outbox->open->early, taken, first);
}

bool outbox_wants_checkpoint(const Outbox *outbox)
{
    return checkpoint_writer_wants(outbox->writer);
}

void outbox_checkpoint(Outbox *outbox, const Snapshot *snapshot)
{
    uint64_t unappended = (outbox->closed != NULL ? 1 : 0) + (is_empty(outbox->open) ? 0 : 1);
    checkpoint_writer_add(outbox->writer, snapshot, outbox->appended + unappended);
    outbox->has_new_checkpoint = true;
}

bool outbox_is_stored(Outbox *outbox)
{
    bool stored =
        outbox_drain(outbox) && outbox->closed == NULL && checkpoint_writer_is_idle(outbox->writer);
    outbox->reader_waits = !stored;
    return stored;
}

bool outbox_wakes_publisher(Outbox *outbox)
{
    bool wakes = false;
    if (outbox->publisher == PUBLISHER_IDLE)
        wakes = outbox->has_new_checkpoint || outbox->open->urgency != BATCH_FILLING;
    else if (outbox->publisher == PUBLISHER_GATHERING)
        wakes = !may_gather(outbox->open);
    if (wakes)
        outbox->publisher = PUBLISHER_BUSY;
    return wakes;
}

/* ---- The publisher's side ---- */

/* When the open batch is to be closed. */
static int64_t find_due_time(Outbox *outbox, int64_t now)
{
    PendingBatch *open = outbox->open;
    if (lookup_queue_has_found(outbox->lookups))
        return now;
    if (open->urgency == BATCH_FILLING)
        return NEVER;
    if (open->gathers_until == 0)
        open->gathers_until = now + GATHER_TIME;
    return may_gather(open) ? open->gathers_until : now;
}

static SourceAppend append_of(const PendingBatch *pending)
{
    return (SourceAppend){pending->changes.batch, pending->kind,
                          pending->has_position ? pending->position : NULL, pending->first_commit};
}

/* Gives the batch a position that no earlier record's is ahead of. */
static void keep_positions_rising(Outbox *outbox, PendingBatch *pending)
{
    if (is_empty(pending) || !pending->has_position) {
        pending->has_position = false;
        if (outbox->newest != NULL)
            set_position(pending, outbox->newest);
        return;
    }
    for (unsigned i = 0; i < outbox->ahead->len; i++)
        position_merge(pending->position, outbox->ahead->pdata[i]);
    /* A dump by GTID starts its file again, so the cursor can be behind what it has already read.
     */
    const Position *newest = outbox->newest;
    if (pending->kind == PB__RECORD__KIND__CHANGES && newest != NULL &&
        g_str_equal(newest->server, pending->position->server) &&
        !position_reached(pending->position, newest))
        position_merge(pending->position, newest);
    position_free(outbox->newest);
    outbox->newest = position_copy(pending->position);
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
    SourceAppend append = append_of(closed);
    lookup_queue_add(outbox->lookups, &closed->changes, outbox->appended + 1, &append, at.now);
    if (closed->kind == PB__RECORD__KIND__HISTORY_LOST)
        lookup_queue_release(outbox->lookups);
    if (closed->kind == PB__RECORD__KIND__CHANGES)
        lookup_queue_collect(outbox->lookups, closed->changes.batch,
                             closed->has_position ? closed->position : NULL, &closed->first_commit);
}

static void finish_append(Outbox *outbox)
{
    PendingBatch *closed = g_steal_pointer(&outbox->closed);
    change_set_reset(&closed->changes);
    *closed = (PendingBatch){.changes = closed->changes, .position = closed->position};
    outbox->appended++;
    outbox->backoff = (Backoff){0};
    lookup_queue_appended(outbox->lookups);
}

/* False if it has only changed the state, and is to be called again. */
static bool try_next(Outbox *outbox, Instant at, PublishAction *action)
{
    int64_t wake_at = NEVER;
    if (lookup_queue_next(outbox->lookups, at.now, action, &wake_at))
        return true;
    uint64_t complete = MIN(outbox->appended, lookup_queue_oldest(outbox->lookups) - 1);
    if (checkpoint_writer_next(outbox->writer, at.now, complete, &action->put, &wake_at)) {
        outbox->publisher = PUBLISHER_PUTTING;
        action->kind = PUBLISH_PUT;
        return true;
    }
    const PendingBatch *closed = outbox->closed;
    int64_t due_at = closed != NULL ? outbox->retry_at : find_due_time(outbox, at.now);
    if (at.now < due_at) {
        if (closed == NULL)
            outbox->publisher = due_at == NEVER ? PUBLISHER_IDLE : PUBLISHER_GATHERING;
        action->kind = PUBLISH_WAIT;
        action->until = MIN(wake_at, due_at);
        return true;
    }
    if (closed == NULL) {
        close_batch(outbox, at);
        return false;
    }
    if (is_empty(closed)) { /* it had only lookups, or they found nothing */
        finish_append(outbox);
        return false;
    }
    if (closed->early.taken > 0) {
        action->kind = PUBLISH_AWAIT_EARLY;
        action->early.first = closed->early.first;
        action->early.count = closed->early.taken;
        return true;
    }
    outbox->publisher = PUBLISHER_APPENDING;
    action->kind = PUBLISH_APPEND;
    action->append = append_of(closed);
    return true;
}

void outbox_next(Outbox *outbox, Instant at, PublishAction *action)
{
    g_assert(outbox->publisher != PUBLISHER_APPENDING && outbox->publisher != PUBLISHER_PUTTING);
    outbox->publisher = PUBLISHER_BUSY;
    outbox->has_new_checkpoint = false;
    while (!try_next(outbox, at, action))
        continue;
    /* Whatever the reader waits for, the open batch must have gone first. */
    action->wakes_reader = outbox->reader_waits && is_empty(outbox->open);
    if (action->wakes_reader)
        outbox->reader_waits = false;
}

void outbox_early_gone(Outbox *outbox, size_t count)
{
    PendingBatch *closed = outbox->closed;
    g_assert(closed != NULL && count <= closed->early.taken);
    shortcut_mark_gone(outbox->shortcut, closed->changes.batch, count);
    closed->early.taken = 0;
}

void outbox_done(Outbox *outbox, int64_t now, bool durable)
{
    g_assert(outbox->publisher == PUBLISHER_APPENDING || outbox->publisher == PUBLISHER_PUTTING);
    if (outbox->publisher == PUBLISHER_PUTTING)
        checkpoint_writer_done(outbox->writer, now, durable);
    else if (durable)
        finish_append(outbox);
    else
        outbox->retry_at = now + backoff_draw(&outbox->backoff, outbox->random);
    outbox->publisher = PUBLISHER_BUSY;
}
