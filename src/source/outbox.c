#include "outbox.h"

#include "cachetail/base/backoff.h"
#include "cachetail/base/log.h"
#include "lookup_job.h"
#include "resolver.h"

#include <stdatomic.h>

#define FULL_BYTES (1 << 20)
#define FULL_LOOKUPS 2000
#define WORTH_SENDING (FULL_BYTES / 8) /* even in the middle of a transaction */
/* In a backlog, a journal that is quick to answer would get thousands of small batches a second,
 * and spend on them the processor that the drain needs. Keys that are this late already wait a
 * little for company. */
#define BACKLOG_LAG (2 * SECOND)
#define BACKLOG_KEYS 16
#define BACKLOG_PAUSE (25 * MILLISECOND)
/* Keys that took the shortcut need the journal only for their settle pass, so they gather for this
 * long. That spares the disk or the brokers a write for every commit. */
#define REST (25 * MILLISECOND)
#define CHECKPOINT_INTERVAL (100 * MILLISECOND)

struct Outbox {
    Sink sink;
    Waker *reader;
    Worker *publisher;
    Worker *keeper;
    Resolver *resolver;
    Shortcut *shortcut;
    int64_t pause_until; /* the publisher's own; a full parcel wakes it sooner */

    GMutex lock;
    Parcel parcels[2];
    Parcel *open;
    Snapshot *behind_open; /* a checkpoint that waits for the open parcel */
    bool publishing;
    bool reader_waits;
    atomic_bool has_news; /* for the shortcut, or for a publisher that sleeps */
    bool publisher_sleeps;
    Snapshot *to_store;
    uint64_t behind_lookups;
    bool storing;
    atomic_bool wants_checkpoint;
};

static bool has_work(const Outbox *outbox)
{
    return !harvest_is_empty(&outbox->open->harvest) || outbox->behind_open != NULL ||
           outbox->open->cover.kind != PB__RECORD__KIND__CHANGES;
}

static void wake_reader(Outbox *outbox)
{
    if (outbox->reader_waits)
        waker_wake(outbox->reader);
    outbox->reader_waits = false;
}

/* Swaps the parcels, and returns the one that was open. NULL if it is not due, until `due`. */
static Parcel *take_parcel(Outbox *outbox, Snapshot **snapshot, int64_t *due)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&outbox->lock);
    wake_reader(outbox);
    *due = has_work(outbox) ? outbox->open->rests_until : NEVER;
    outbox->publishing = *due <= clock_now();
    outbox->publisher_sleeps = !outbox->publishing;
    if (!outbox->publishing)
        return NULL;
    Parcel *taken = outbox->open;
    outbox->has_news = false;
    outbox->open = &outbox->parcels[taken == &outbox->parcels[0]];
    *snapshot = g_steal_pointer(&outbox->behind_open);
    return taken;
}

static bool publish_parcel(Outbox *outbox, Worker *worker, Parcel *parcel)
{
    Harvest *harvest = &parcel->harvest;
    Cover cover = parcel->cover;
    if (!parcel->covered)
        cover.position = NULL;
    if (cover.kind == PB__RECORD__KIND__HISTORY_LOST)
        resolver_release(outbox->resolver);
    if (g_hash_table_size(harvest->lookups) > 0) {
        resolver_add(outbox->resolver, harvest->lookups, &cover, harvest->batch);
        harvest->lookups = lookup_jobs_new();
    }
    bool in_backlog =
        batch_count_keys(harvest->batch) >= BACKLOG_KEYS && clock_wall() - cover.time > BACKLOG_LAG;
    shortcut_vouch(outbox->shortcut, harvest->batch, &parcel->receipt);
    outbox->pause_until = in_backlog ? clock_now() + BACKLOG_PAUSE : 0;
    bool published = sink_publish(&outbox->sink, worker, harvest->batch, &cover);
    harvest_reset(harvest);
    parcel->covered = false;
    parcel->rests_until = 0;
    parcel->cover.kind = PB__RECORD__KIND__CHANGES;
    return published;
}

static void publish(Worker *worker, void *data)
{
    Outbox *outbox = data;
    while (!worker_stopping(worker)) {
        if (outbox->pause_until != 0)
            worker_wait(worker, outbox->pause_until);
        outbox->pause_until = 0;
        Snapshot *snapshot = NULL;
        int64_t due = NEVER;
        Parcel *parcel = take_parcel(outbox, &snapshot, &due);
        if (parcel == NULL) {
            worker_wait(worker, due);
        } else if (!publish_parcel(outbox, worker, parcel)) {
            snapshot_free(snapshot);
        } else if (snapshot != NULL) {
            g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&outbox->lock);
            snapshot_free(outbox->to_store);
            outbox->to_store = snapshot;
            outbox->behind_lookups = resolver_added(outbox->resolver);
            waker_wake(worker_waker(outbox->keeper));
        }
    }
}

static Snapshot *take_snapshot(Outbox *outbox)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&outbox->lock);
    wake_reader(outbox);
    outbox->storing =
        outbox->to_store != NULL && resolver_finished(outbox->resolver) >= outbox->behind_lookups;
    return outbox->storing ? g_steal_pointer(&outbox->to_store) : NULL;
}

static void store(Outbox *outbox, Worker *worker, const Snapshot *snapshot, const Snapshot *stored)
{
    for (Backoff backoff = {0}; outbox->sink.journal != NULL;) {
        g_autoptr(GError) error = NULL;
        if (snapshot_store(snapshot, stored, outbox->sink.journal, &error) ||
            worker_stopping(worker))
            return;
        log_error("cannot store the checkpoint: %s", error->message);
        if (!worker_sleep(worker, backoff_next(&backoff)))
            return;
    }
}

static void keep(Worker *worker, void *data)
{
    Outbox *outbox = data;
    Snapshot *stored = NULL;
    for (int64_t next = NEVER; worker_wait(worker, next);) {
        for (Snapshot *snapshot; !worker_stopping(worker) && (snapshot = take_snapshot(outbox));) {
            store(outbox, worker, snapshot, stored);
            snapshot_free(stored);
            stored = snapshot;
            next = clock_now() + CHECKPOINT_INTERVAL;
        }
        if (clock_now() >= next) {
            outbox->wants_checkpoint = true;
            next = NEVER;
        }
    }
    snapshot_free(stored);
}

Outbox *outbox_start(const Config *config, const Sink *sink, EarlyDeletes *early, Waker *reader)
{
    Outbox *outbox = g_new0(Outbox, 1);
    outbox->sink = *sink;
    outbox->reader = reader;
    outbox->open = &outbox->parcels[0];
    outbox->wants_checkpoint = true;
    g_mutex_init(&outbox->lock);
    for (size_t i = 0; i < G_N_ELEMENTS(outbox->parcels); i++)
        harvest_init(&outbox->parcels[i].harvest, true);
    outbox->keeper = worker_start("checkpoint", keep, outbox);
    outbox->resolver = resolver_start(config, sink, worker_waker(outbox->keeper));
    outbox->shortcut = shortcut_start(config, early);
    outbox->publisher = worker_start("publish", publish, outbox);
    return outbox;
}

void outbox_stop(Outbox *outbox)
{
    worker_stop(outbox->keeper);
    worker_join(outbox->publisher);
    resolver_stop(outbox->resolver); /* it wakes the keeper, which reads its count */
    worker_join(outbox->keeper);
    resolver_free(outbox->resolver);
    shortcut_stop(outbox->shortcut);
    for (size_t i = 0; i < G_N_ELEMENTS(outbox->parcels); i++) {
        harvest_clear(&outbox->parcels[i].harvest);
        position_free(outbox->parcels[i].cover.position);
    }
    snapshot_free(outbox->behind_open);
    snapshot_free(outbox->to_store);
    g_mutex_clear(&outbox->lock);
    g_free(outbox);
}

Parcel *outbox_lock(Outbox *outbox)
{
    g_mutex_lock(&outbox->lock);
    const Harvest *harvest = &outbox->open->harvest;
    if (batch_size(harvest->batch) < FULL_BYTES &&
        g_hash_table_size(harvest->lookups) < FULL_LOOKUPS)
        return outbox->open;
    outbox->reader_waits = true;
    outbox->open->rests_until = 0;
    g_mutex_unlock(&outbox->lock);
    waker_wake(worker_waker(outbox->publisher));
    return NULL;
}

void outbox_unlock(Outbox *outbox)
{
    bool news = (outbox->publisher_sleeps || !outbox->open->receipt.closed) && has_work(outbox);
    bool large = news && batch_size(outbox->open->harvest.batch) >= WORTH_SENDING;
    if (news)
        outbox->has_news = true;
    g_mutex_unlock(&outbox->lock);
    if (large)
        outbox_send(outbox);
}

void outbox_send(Outbox *outbox)
{
    if (!outbox->has_news)
        return;
    g_mutex_lock(&outbox->lock);
    Parcel *parcel = outbox->open;
    Harvest *harvest = &parcel->harvest;
    bool may_rest =
        shortcut_offer(outbox->shortcut, harvest->batch, &parcel->receipt, parcel->latest) &&
        batch_count_sweeps(harvest->batch) == 0 && g_hash_table_size(harvest->lookups) == 0;
    bool rests_on = may_rest && parcel->rests_until != 0;
    bool wakes = outbox->publisher_sleeps && !rests_on;
    if (!rests_on)
        parcel->rests_until = may_rest ? clock_now() + REST : 0;
    outbox->publisher_sleeps &= !wakes;
    outbox->has_news = false;
    g_mutex_unlock(&outbox->lock);
    if (wakes)
        waker_wake(worker_waker(outbox->publisher));
}

bool outbox_wants_checkpoint(Outbox *outbox)
{
    return outbox->wants_checkpoint;
}

void outbox_checkpoint(Outbox *outbox, Snapshot *snapshot)
{
    outbox->wants_checkpoint = false;
    g_mutex_lock(&outbox->lock);
    snapshot_free(outbox->behind_open);
    outbox->behind_open = snapshot;
    outbox_unlock(outbox);
    outbox_send(outbox);
}

static bool is_done(Outbox *outbox, bool with_checkpoint)
{
    outbox_send(outbox);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&outbox->lock);
    bool done = !outbox->publishing && !has_work(outbox) &&
                !(with_checkpoint && (outbox->to_store != NULL || outbox->storing));
    outbox->reader_waits = !done;
    return done;
}

bool outbox_is_published(Outbox *outbox)
{
    return is_done(outbox, false);
}

bool outbox_is_stored(Outbox *outbox)
{
    return is_done(outbox, true);
}
