#include "clerk.h"

#include "cachetail/base/backoff.h"
#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/base/metrics.h"
#include "cachetail/base/worker.h"
#include "cachetail/target/sweep_control.h"

#include <stdatomic.h>

#define FLUSH_LETTERS 4096
#define REFUSAL_BACKLOG 4096
#define REFUSAL_GRAIN (100 * MILLISECOND)

typedef struct {
    Ledger *ledger;
    atomic_size_t letters;
    bool is_filing; /* the ledger is fresh, and may have changes to flush */
    GBytes *saved;
} Desk;

struct Clerk {
    Journal *journal;
    JournalClaim *claim;
    Waker *waker;
    Worker *worker;
    Desk *desks;

    GMutex lock;
    GQueue queued;
    GQueue done;
    size_t unfinished;
};

typedef bool (*Step)(Clerk *clerk, Errand *errand, GError **error);

/* False only if the thread should stop. */
static bool persist(Clerk *clerk, Worker *worker, Step step, Errand *errand)
{
    Backoff backoff = {0};
    while (!worker_stopping(worker)) {
        g_autoptr(GError) error = NULL;
        if (step(clerk, errand, &error))
            return true;
        metric_add(METRIC_RETRIES, "journal", NULL, 1);
        if (!worker_stopping(worker))
            log_warning("apply is waiting for the journal: %s", error->message);
        worker_sleep(worker, backoff_next(&backoff));
    }
    return false;
}

static bool load(Clerk *clerk, Errand *errand, GError **error)
{
    Desk *desk = &clerk->desks[errand->partition];
    g_clear_pointer(&desk->saved, g_bytes_unref);
    ledger_free(desk->ledger);
    desk->ledger = ledger_new(clerk->journal, errand->partition);
    g_clear_pointer(&errand->load.progress, progress_free);
    return progress_load(clerk->journal, errand->partition, &errand->load.progress, error) &&
           journal_bounds(clerk->journal, errand->partition, &errand->load.first, &errand->load.end,
                          error);
}

static bool refresh(Clerk *clerk, Errand *errand, GError **error)
{
    if (errand->kind != ERRAND_LOAD && clerk->desks[errand->partition].letters == 0)
        return true;
    unsigned partitions = journal_partitions(clerk->journal);
    g_autofree Ledger **ledgers = g_new(Ledger *, partitions);
    for (unsigned i = 0; i < partitions; i++)
        ledgers[i] = clerk->desks[i].is_filing ? NULL : clerk->desks[i].ledger;
    if (!ledgers_refresh(clerk->journal, ledgers, error))
        return false;
    for (unsigned i = 0; i < partitions; i++)
        if (ledgers[i] != NULL)
            clerk->desks[i].letters = ledger_count(ledgers[i]);
    return true;
}

static bool flush(Clerk *clerk, G_GNUC_UNUSED Errand *errand, GError **error)
{
    for (unsigned i = 0; i < journal_partitions(clerk->journal); i++) {
        Desk *desk = &clerk->desks[i];
        if (!desk->is_filing)
            continue;
        if (!ledger_flush(desk->ledger, error))
            return false;
        desk->is_filing = false;
        desk->letters = ledger_count(desk->ledger);
    }
    return true;
}

static bool file(Clerk *clerk, Worker *worker, Errand *errand)
{
    Desk *desk = &clerk->desks[errand->partition];
    if (!desk->is_filing && !persist(clerk, worker, refresh, errand))
        return false;
    desk->is_filing = true;
    if (errand->kind == ERRAND_FILE)
        ledger_file(desk->ledger, &errand->filing);
    else
        ledger_add_key(desk->ledger, errand->refusal);
    return ledger_unflushed(desk->ledger) < FLUSH_LETTERS || persist(clerk, worker, flush, NULL);
}

/* Sweeps that cannot be merged may outgrow a stored value. Retrying would keep out the later,
 * smaller progress for ever. Until that is stored, a restart reads them from the journal again. */
static bool pass_over_if_too_large(GError **error)
{
    if (!error_is(*error, ERROR_TOO_LARGE))
        return false;
    log_warning("too many sweeps are pending to store the progress; it is stored once they end");
    g_clear_error(error);
    return true;
}

static bool save(Clerk *clerk, Errand *errand, GError **error)
{
    Desk *desk = &clerk->desks[errand->partition];
    if (!refresh(clerk, errand, error))
        return false;
    GByteArray *packed = g_byte_array_new();
    g_byte_array_append(packed, errand->save.progress->data, errand->save.progress->len);
    ledger_append_counts(desk->ledger, packed);
    g_autoptr(GBytes) value = g_byte_array_free_to_bytes(packed);
    if ((desk->saved != NULL && g_bytes_equal(value, desk->saved)) ||
        !journal_claim_holds(clerk->claim, errand->partition))
        return true;

    g_autofree char *name = progress_name(errand->partition);
    KvItem item = {bytes_of_text(name), bytes_of_block(value)};
    g_clear_pointer(&desk->saved, g_bytes_unref);
    if (!journal_put(clerk->journal, KV_STATE, &item, 1, error))
        return pass_over_if_too_large(error);
    desk->saved = g_steal_pointer(&value);
    journal_release(clerk->journal, errand->partition, errand->save.release);
    return true;
}

static bool sweep(Clerk *clerk, Errand *errand, GError **error)
{
    g_autoptr(GBytes) value = NULL;
    if (!journal_get(clerk->journal, SHAPES_NAME, &value, error))
        return false;
    g_autoptr(Pb__Record) shapes =
        value != NULL ? record_unpack(bytes_of_block(value), NULL) : NULL;
    Pb__Recovery recovery = PB__RECOVERY__INIT;
    recovery.node = errand->sweep.node;
    return shapes == NULL ||
           sweeps_append(clerk->journal, shapes->sweeps, shapes->n_sweeps, errand->sweep.reason,
                         &recovery, &errand->sweep.end, error);
}

/* Partitions that are loaded together share one reading of the letters. */
static bool ends_loads(const GList *link)
{
    return ((Errand *)link->data)->kind == ERRAND_LOAD &&
           (link->next == NULL || ((Errand *)link->next->data)->kind != ERRAND_LOAD);
}

static void run_errands(Clerk *clerk, Worker *worker, const GQueue *errands)
{
    static const Step steps[] = {
        [ERRAND_LOAD] = load, [ERRAND_SAVE] = save, [ERRAND_SWEEP] = sweep};
    for (GList *link = errands->head; link != NULL; link = link->next) {
        Errand *errand = link->data;
        bool files = errand->kind == ERRAND_FILE || errand->kind == ERRAND_REFUSAL;
        if (files ? !file(clerk, worker, errand)
                  : !persist(clerk, worker, flush, NULL) ||
                        !persist(clerk, worker, steps[errand->kind], errand))
            return;
        if (ends_loads(link) && !persist(clerk, worker, refresh, errand))
            return;
    }
    persist(clerk, worker, flush, NULL);
}

static void hand_back(Clerk *clerk, GQueue *errands)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&clerk->lock);
    for (Errand *errand; (errand = g_queue_pop_head(errands)) != NULL; clerk->unfinished--) {
        if (errand->kind != ERRAND_REFUSAL) {
            g_queue_push_tail(&clerk->done, errand);
            continue;
        }
        g_string_chunk_free(errand->owner);
        g_free(errand);
    }
}

static void clerk_run(Worker *worker, void *data)
{
    Clerk *clerk = data;
    do {
        g_mutex_lock(&clerk->lock);
        GQueue errands = clerk->queued;
        g_queue_init(&clerk->queued);
        g_mutex_unlock(&clerk->lock);
        if (errands.length == 0)
            continue;
        run_errands(clerk, worker, &errands);
        hand_back(clerk, &errands);
        waker_wake(clerk->waker);
        /* Its sleeps may have used up the wake-up for the next errand. */
        waker_wake(worker_waker(worker));
    } while (worker_wait(worker, NEVER));
}

Clerk *clerk_new(Journal *journal, JournalClaim *claim, Waker *waker)
{
    Clerk *clerk = g_new(Clerk, 1);
    *clerk = (Clerk){.journal = journal,
                     .claim = claim,
                     .waker = waker,
                     .desks = g_new0(Desk, journal_partitions(journal))};
    g_mutex_init(&clerk->lock);
    clerk->worker = worker_start("clerk", clerk_run, clerk);
    return clerk;
}

void clerk_close(Clerk *clerk)
{
    g_clear_pointer(&clerk->worker, worker_join);
    hand_back(clerk, &clerk->queued);
}

void clerk_free(Clerk *clerk)
{
    for (unsigned i = 0; i < journal_partitions(clerk->journal); i++) {
        ledger_free(clerk->desks[i].ledger);
        g_clear_pointer(&clerk->desks[i].saved, g_bytes_unref);
    }
    g_mutex_clear(&clerk->lock);
    g_free(clerk->desks);
    g_free(clerk);
}

void clerk_submit_all(Clerk *clerk, Errand *const *errands, size_t count)
{
    g_mutex_lock(&clerk->lock);
    for (size_t i = 0; i < count; i++)
        g_queue_push_tail(&clerk->queued, errands[i]);
    clerk->unfinished += count;
    g_mutex_unlock(&clerk->lock);
    waker_wake(worker_waker(clerk->worker));
}

void clerk_submit(Clerk *clerk, Errand *errand)
{
    clerk_submit_all(clerk, &errand, 1);
}

Errand *clerk_collect(Clerk *clerk)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&clerk->lock);
    return g_queue_pop_head(&clerk->done);
}

static size_t count_unfinished(Clerk *clerk)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&clerk->lock);
    return clerk->unfinished;
}

bool clerk_is_idle(Clerk *clerk)
{
    return count_unfinished(clerk) == 0;
}

size_t clerk_letters(const Clerk *clerk, unsigned partition)
{
    return clerk->desks[partition].letters;
}

static Bytes copy_bytes(GStringChunk *texts, Bytes bytes)
{
    if (bytes.data == NULL)
        return bytes;
    return bytes_of(g_string_chunk_insert_len(texts, (const char *)bytes.data, (gssize)bytes.len),
                    bytes.len);
}

/* The letter goes to partition 0, the only one that the sweeper's process is sure to hold. */
bool clerk_take_refusal(const char *mapping, const Invalidation *item, void *data)
{
    Clerk *clerk = data;
    if (count_unfinished(clerk) >= REFUSAL_BACKLOG)
        return false;
    GStringChunk *texts = g_string_chunk_new(256);
    /* Letters with the same times share their memory. */
    int64_t now = clock_wall() / REFUSAL_GRAIN * REFUSAL_GRAIN;
    Errand *errand = g_new(Errand, 1);
    *errand = (Errand){.kind = ERRAND_REFUSAL,
                       .owner = texts,
                       .refusal = {.kind = LETTER_KEY,
                                   .error = g_string_chunk_insert(texts, item->message),
                                   .attempts = 1,
                                   .first_failed = now,
                                   .last_failed = now,
                                   .mapping = g_string_chunk_insert(texts, mapping),
                                   .key = copy_bytes(texts, item->key),
                                   .field = copy_bytes(texts, item->field)}};
    clerk_submit(clerk, errand);
    return true;
}
