/* The tail's thread: it stands by, and then runs one session after another. */
#include "cachetail/source/tail.h"

#include "cachetail/base/backoff.h"
#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/base/metrics.h"
#include "session.h"

#define LAST_CHECKPOINT_WAIT (2 * SECOND)
#define STANDBY_INTERVAL (200 * MILLISECOND)

struct Tail {
    const Config *config;
    Sink sink;
    EarlyDeletes *early;
    Waker *waker;
    Worker *worker;

    GMutex lock;
    bool ready;
    GError *failure;
};

static void set_ready(Tail *tail)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&tail->lock);
    if (!tail->ready)
        waker_wake(tail->waker);
    tail->ready = true;
}

/* Once the service has started, an error of configuration may be the server's passing mood. */
static bool give_up(Tail *tail, const GError *error)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&tail->lock);
    if (tail->ready || !error_is_config(error))
        return false;
    tail->failure = g_error_copy(error);
    waker_wake(tail->waker);
    return true;
}

static bool load(Tail *tail, Stream *stream, Sessions *sessions, GError **error)
{
    Checkpoint *checkpoint = &sessions->checkpoint;
    checkpoint_clear(checkpoint);
    if (!checkpoint_load(tail->sink.journal, checkpoint, error) ||
        !checkpoint_load_catalog(tail->sink.journal, &sessions->catalog, error))
        return false;
    stream->place = checkpoint->place;
    checkpoint->place = (Place){0};
    stream->prepared = g_steal_pointer(&checkpoint->prepared);
    GHashTableIter records;
    g_hash_table_iter_init(&records, stream->prepared);
    for (void *record; g_hash_table_iter_next(&records, NULL, &record);)
        stream->prepared_size += g_bytes_get_size(record);
    return true;
}

/* False if the tail has given up. */
static bool run_sessions(Tail *tail, Stream *stream, Sessions *sessions)
{
    bool had_checkpoint = false;
    for (Backoff backoff = {0}; stream_continues(stream);) {
        g_autoptr(GError) error = NULL;
        if (stream->prepared == NULL && load(tail, stream, sessions, &error))
            had_checkpoint = stream->place.at != NULL;
        if (error == NULL && session_begin(stream, sessions, &error)) {
            set_ready(tail);
            session_read(stream, sessions, &error);
        }
        g_clear_pointer(&stream->server, server_close);
        if (error == NULL || !stream_continues(stream))
            break;
        if (give_up(tail, error))
            return false;
        log_error("%s; trying again", error->message);
        metric_add(METRIC_RETRIES, "mysql", NULL, 1);
        if (had_checkpoint)
            set_ready(tail);
        if (sessions->made_progress)
            backoff = (Backoff){0};
        worker_sleep(stream->worker, backoff_next(&backoff));
    }
    return true;
}

/* Spares the next start from evicting the same keys again. */
static void store_last_checkpoint(Stream *stream)
{
    if (stream->place.at != NULL)
        stream_checkpoint(stream);
    int64_t deadline = clock_now() + LAST_CHECKPOINT_WAIT;
    while (!outbox_is_stored(stream->outbox) && clock_now() < deadline)
        waker_wait(worker_waker(stream->worker), deadline);
}

static void stream_clear(Stream *stream)
{
    outbox_stop(stream->outbox);
    place_clear(&stream->place);
    table_ids_free(stream->ids);
    schema_free(stream->schema);
    reaper_free(stream->reaper);
    batch_free(stream->staged);
    harvest_clear(&stream->held);
    g_clear_pointer(&stream->prepared, g_hash_table_unref);
    g_clear_pointer(&stream->packed.catalog, g_bytes_unref);
    g_clear_pointer(&stream->packed.shapes, g_bytes_unref);
    g_free(stream->catalog_digest);
}

/* For as long as this process holds the claim. False if the tail has given up. */
static bool serve_term(Tail *tail, Worker *worker, JournalClaim *claim)
{
    Stream stream = {.config = tail->config,
                     .worker = worker,
                     .claim = claim,
                     .outbox =
                         outbox_start(tail->config, &tail->sink, tail->early, worker_waker(worker)),
                     .ids = table_ids_new(),
                     .reaper = reaper_new(),
                     .staged = batch_new()};
    harvest_init(&stream.held, false);
    Series *lag = metric_series(METRIC_LAG, "tail", NULL);
    series_set(lag, clock_wall() - series_get(lag));
    Sessions sessions = {.journal = tail->sink.journal, .patience = SQL_TIMEOUT};
    bool going = run_sessions(tail, &stream, &sessions);
    if (worker_stopping(worker))
        store_last_checkpoint(&stream);
    stream_clear(&stream);
    checkpoint_clear(&sessions.checkpoint);
    g_clear_pointer(&sessions.catalog, g_bytes_unref);
    continuity_clear(&sessions.continuity);
    g_free(sessions.refusal);
    return going;
}

static bool has_checkpoint(Tail *tail)
{
    g_auto(Checkpoint) checkpoint = {0};
    return checkpoint_load(tail->sink.journal, &checkpoint, NULL) && checkpoint.place.at != NULL;
}

/* A process that stands by is ready once another has made the start position durable. It waits a
 * little first: if it is about to get the claim, it may yet have to refuse the server. */
static void stand_by(Tail *tail, Worker *worker, JournalClaim *claim)
{
    int64_t announce_at = clock_now() + 5 * SECOND;
    bool announced = false;
    while (!journal_claim_holds(claim, 0) &&
           worker_wait(worker, announced ? NEVER : clock_now() + STANDBY_INTERVAL)) {
        if (announced || clock_now() < announce_at || !has_checkpoint(tail))
            continue;
        log_info("standing by: another process is the tail");
        metric_set(METRIC_LAG, "tail", NULL, 0);
        metric_forget(METRIC_MAPPING_BROKEN);
        set_ready(tail);
        announced = true;
    }
}

static JournalClaim *take_claim(Tail *tail, Worker *worker)
{
    Backoff backoff = {0};
    do {
        g_autoptr(GError) error = NULL;
        JournalClaim *claim =
            journal_claim(tail->sink.journal, ROLE_TAIL, worker_waker(worker), &error);
        if (claim != NULL || give_up(tail, error))
            return claim;
        log_error("%s; trying again", error->message);
    } while (worker_sleep(worker, backoff_next(&backoff)));
    return NULL;
}

static void run_tail(Worker *worker, void *data)
{
    Tail *tail = data;
    if (tail->sink.journal == NULL) {
        serve_term(tail, worker, NULL);
        return;
    }
    g_autoptr(JournalClaim) claim = take_claim(tail, worker);
    for (bool going = claim != NULL; going;) {
        stand_by(tail, worker, claim);
        going = !worker_stopping(worker) && serve_term(tail, worker, claim);
    }
}

Tail *tail_start(const Config *config, Journal *journal, EarlyDeletes *early, Tally *tally,
                 Waker *waker)
{
    Tail *tail = g_new(Tail, 1);
    *tail = (Tail){.config = config, .sink = {journal, tally}, .early = early, .waker = waker};
    g_mutex_init(&tail->lock);
    tail->worker = worker_start("tail", run_tail, tail);
    return tail;
}

void tail_stop(Tail *tail)
{
    if (tail == NULL)
        return;
    worker_join(tail->worker);
    g_clear_error(&tail->failure);
    g_mutex_clear(&tail->lock);
    g_free(tail);
}

bool tail_is_ready(Tail *tail, GError **error)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&tail->lock);
    if (tail->failure != NULL)
        g_propagate_error(error, g_error_copy(tail->failure));
    return tail->ready;
}
