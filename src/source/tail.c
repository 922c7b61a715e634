/* The tail's thread: it stands by, and then is the reader for as long as it holds the claim. */
#include "cachetail/source/tail.h"

#include "cachetail/base/backoff.h"
#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/base/metrics.h"
#include "cachetail/source/checkpoint.h"
#include "executors.h"

#define LAST_CHECKPOINT_WAIT (2 * SECOND)
#define STANDBY_INTERVAL (200 * MILLISECOND)

struct Tail {
    const Config *config;
    Journal *journal;
    Tally *tally;
    EarlyDeletes *early;
    Waker *waker;
    Worker *worker;

    GMutex lock;
    bool ready;
    GError *failure;
};

static void set_ready(void *data)
{
    Tail *tail = data;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&tail->lock);
    if (!tail->ready)
        waker_wake(tail->waker);
    tail->ready = true;
}

static void give_up(Tail *tail, const GError *error)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&tail->lock);
    tail->failure = g_error_copy(error);
    waker_wake(tail->waker);
}

static bool is_stored(TailTerm *term)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&term->lock);
    return source_is_stored(term->source);
}

/* Spares the next start from evicting the same keys again. */
static void store_last_checkpoint(TailTerm *term)
{
    g_mutex_lock(&term->lock);
    source_stop(term->source);
    g_mutex_unlock(&term->lock);
    waker_wake(worker_waker(term->publisher));
    int64_t deadline = clock_now() + LAST_CHECKPOINT_WAIT;
    while (!is_stored(term) && clock_now() < deadline)
        waker_wait(worker_waker(term->reader), deadline);
}

/* For as long as this process holds the claim. False if the tail has given up. */
static bool serve_term(Tail *tail, Worker *worker, JournalClaim *claim)
{
    g_autoptr(GRand) random = g_rand_new();
    g_autoptr(Source) source =
        source_new(&(SourceSetup){.config = tail->config,
                                  .random = random,
                                  .deletes_early = tail->early != NULL,
                                  .has_been_ready = tail_is_ready(tail, NULL)});
    TailTerm term = {.config = tail->config,
                     .journal = tail->journal,
                     .tally = tail->tally,
                     .early = tail->early,
                     .claim = claim,
                     .reader = worker,
                     .source = source};
    g_mutex_init(&term.lock);
    /* The lag rises from where it stands, until the first event says what it is. */
    Series *lag = metric_series(METRIC_LAG, "tail", NULL);
    series_set(lag, clock_wall() - series_get(lag));

    term.publisher = worker_start("publish", publisher_run, &term);
    g_autoptr(GError) error = NULL;
    if (!reader_run(&term, set_ready, tail, &error))
        give_up(tail, error);
    else if (worker_stopping(worker))
        store_last_checkpoint(&term);
    worker_join(term.publisher);
    g_mutex_clear(&term.lock);
    return error == NULL;
}

static bool has_checkpoint(Tail *tail)
{
    g_autoptr(GBytes) stored = NULL;
    if (!journal_get(tail->journal, CHECKPOINT_NAME, &stored, NULL))
        return false;
    g_autoptr(Checkpoint) checkpoint = checkpoint_unpack(stored);
    return checkpoint != NULL;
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
        JournalClaim *claim = journal_claim(tail->journal, ROLE_TAIL, worker_waker(worker), &error);
        if (claim != NULL)
            return claim;
        if (error_is_config(error)) {
            give_up(tail, error);
            return NULL;
        }
        log_error("%s; trying again", error->message);
    } while (worker_sleep(worker, backoff_next(&backoff)));
    return NULL;
}

static void run_tail(Worker *worker, void *data)
{
    Tail *tail = data;
    if (tail->journal == NULL) {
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
    *tail = (Tail){
        .config = config, .journal = journal, .tally = tally, .early = early, .waker = waker};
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
