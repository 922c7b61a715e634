/* The tail's thread: it stands by, and then is the reader for as long as it holds the claim. The
 * reader carries out the core's ReadActions. */
#include "cachetail/source/tail.h"

#include "cachetail/base/backoff.h"
#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/base/metrics.h"
#include "cachetail/journal/scan.h"
#include "cachetail/mysql/dump.h"
#include "cachetail/mysql/history.h"
#include "cachetail/schema/schema_fetch.h"
#include "cachetail/source/checkpoint.h"
#include "publisher.h"

#include <stdatomic.h>

#define LAST_CHECKPOINT_WAIT (2 * SECOND)
#define STANDBY_INTERVAL (200 * MILLISECOND)
/* To start by GTID, MariaDB reads a whole file and sends nothing meanwhile. So each dump that stays
 * silent doubles the time that the next one gets, up to this. */
#define MOST_PATIENCE MINUTE
/* How many records of a partition to look back through, for one with a position. */
#define MOST_LOOK_BACK 4096

struct Tail {
    TailTerm term;
    Worker *worker;
    Waker *waker;
    atomic_bool ready;
    _Atomic(GError *) failure; /* set once */

    /* The rest is the thread's own. */
    JournalClaim *claim; /* NULL in a dry run */
    Worker *publisher;
    Server *server;
    Dump *dump;
    EventDecoder *decoder;
    Bytes raw; /* what the decoder was last fed, while it may have more events */
};

static void set_ready(Tail *tail)
{
    if (!atomic_exchange(&tail->ready, true))
        waker_wake(tail->waker);
}

static void give_up(Tail *tail, const GError *error)
{
    tail->failure = g_error_copy(error);
    waker_wake(tail->waker);
}

/* ---- The journal ---- */

static void keep_position(const JournalEntry *entry, const Pb__Record *record, void *data)
{
    GPtrArray *last = data;
    if (record->position == NULL)
        return;
    position_free(last->pdata[entry->partition]);
    last->pdata[entry->partition] = position_from_pb(record->position, NULL);
}

/* Records that commands appended have no position, so it looks further and further back. */
static GPtrArray *find_published(Journal *journal, GError **error)
{
    unsigned count = journal_partitions(journal);
    g_autoptr(GPtrArray) last = g_ptr_array_new_with_free_func((GDestroyNotify)position_free);
    g_ptr_array_set_size(last, (int)count);
    g_autofree Stretch *unread = g_new(Stretch, count), *stretches = g_new(Stretch, count);
    if (!journal_bounds(journal, 0, count, unread, error))
        return NULL;
    for (int64_t window = 8; window <= MOST_LOOK_BACK; window *= 8) {
        for (unsigned i = 0; i < count; i++) {
            int64_t end = unread[i].to;
            unread[i].to = last->pdata[i] != NULL ? end : MAX(unread[i].from, end - window);
            stretches[i] = (Stretch){unread[i].to, end};
        }
        if (!journal_scan(journal, stretches, keep_position, last, error))
            return NULL;
    }
    while (g_ptr_array_remove_fast(last, NULL))
        continue;
    return g_steal_pointer(&last);
}

static bool load_state(Journal *journal, SourceState *stored, GError **error)
{
    g_autoptr(GBytes) checkpoint = NULL;
    g_autoptr(GBytes) catalog = NULL;
    GPtrArray *published = NULL;
    if (journal != NULL && (!journal_get(journal, CHECKPOINT_NAME, &checkpoint, error) ||
                            !journal_get(journal, CATALOG_NAME, &catalog, error)))
        return false;
    if (checkpoint != NULL && (published = find_published(journal, error)) == NULL)
        return false;
    *stored = (SourceState){g_steal_pointer(&checkpoint), g_steal_pointer(&catalog), published};
    return true;
}

/* ---- MySQL ---- */

static bool connect_source(Tail *tail, ServerFacts *facts, GError **error)
{
    Server *server = tail->server = server_connect_source(&tail->term.config->mysql, error);
    if (server == NULL)
        return false;
    g_autoptr(GError) fault = NULL;
    Position *end = NULL;
    if (server_check_binlog(server, &fault))
        end = server_end(server, error);
    else if (!error_is_config(fault) || (end = server_end(server, NULL)) == NULL)
        g_propagate_error(error, g_steal_pointer(&fault)); /* it says more than a missing end */
    if (end == NULL)
        return false;
    *facts = (ServerFacts){g_strdup(sql_label(server->sql)), server->folds_names, end,
                           g_steal_pointer(&fault)};
    return true;
}

static void disconnect(Tail *tail)
{
    tail->raw = (Bytes){0};
    g_clear_pointer(&tail->decoder, event_decoder_free);
    g_clear_pointer(&tail->dump, dump_close);
    g_clear_pointer(&tail->server, server_close);
}

static bool open_dump(Tail *tail, const Position *from, unsigned silences, GError **error)
{
    int64_t patience = SQL_TIMEOUT;
    for (unsigned i = 0; i < silences && patience < MOST_PATIENCE; i++)
        patience = MIN(2 * patience, MOST_PATIENCE);
    tail->dump = dump_open(&tail->term.config->mysql, tail->server, from, patience, error);
    if (tail->dump == NULL)
        return false;
    tail->decoder = event_decoder_new(dump_has_checksums(tail->dump));
    return true;
}

static bool next_event(Tail *tail, Event *event, GError **error)
{
    while (tail->raw.data == NULL || !event_decoder_next(tail->decoder, event)) {
        if (!dump_next(tail->dump, &tail->raw, error))
            return false;
        event_decoder_feed(tail->decoder, tail->raw);
    }
    return true;
}

static bool inspect(Tail *tail, bool wants_end, Position **end, GError **error)
{
    if (!server_confirm_source(tail->server, &tail->term.config->mysql, error))
        return false;
    *end = wants_end ? server_end(tail->server, error) : NULL;
    return !wants_end || *end != NULL;
}

/* ---- Actions ---- */

static void show_broken(const Config *config, GHashTable *broken)
{
    for (unsigned i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        metric_set(METRIC_MAPPING_BROKEN, mapping->name, NULL,
                   g_hash_table_contains(broken, mapping));
    }
}

/* For the actions that source_read_done() answers. */
static bool carry_out(Tail *tail, const ReadAction *action, ReadResult *result, GError **error)
{
    TailTerm *term = &tail->term;
    switch (action->kind) {
    case READ_LOAD_STATE:
        return load_state(term->journal, &result->stored, error);
    case READ_CONNECT:
        return connect_source(tail, &result->server, error);
    case READ_FETCH_HISTORY:
        result->history = history_fetch(&term->config->mysql, tail->server, action->position,
                                        action->anchor, error);
        return result->history != NULL;
    case READ_QUERY_SCHEMA:
        return schema_fetch(tail->server, &action->query, &result->schema, error);
    case READ_OPEN_DUMP:
        return open_dump(tail, action->dump.from, action->dump.silences, error);
    case READ_INSPECT:
        return inspect(tail, action->wants_end, &result->end, error);
    case READ_WAIT:
        worker_wait(term->reader, action->until);
        return true;
    case READ_DISCONNECT:
        disconnect(tail);
        metric_add(METRIC_RETRIES, "mysql", NULL, 1);
        return true;
    case READ_SHOW_PROGRESS:
        /* A heartbeat vouches for the time until the next. Without that one, the lag rises. */
        metric_set(METRIC_LAG, "tail", NULL,
                   action->progress.is_idle ? clock_wall() + 3 * DUMP_HEARTBEAT
                                            : action->progress.time);
        return true;
    case READ_LOG:
        log_write(action->log.level, "%s", action->log.text);
        return true;
    case READ_SHOW_READY:
        set_ready(tail);
        return true;
    case READ_SHOW_BROKEN:
        show_broken(term->config, action->broken);
        return true;
    case READ_NEXT_EVENT:
    case READ_DELETE_EARLY:
    case READ_GIVE_UP:
        break;
    }
    g_assert_not_reached();
}

/* With the lock held. An early delete never waits, so it is started on the spot. */
static void next_action(TailTerm *term, ReadAction *action)
{
    for (;;) {
        source_next_read(term->source, action);
        if (G_LIKELY(action->kind != READ_DELETE_EARLY))
            return;
        uint64_t first = 0;
        bool taken = early_deletes_take(term->early, action->early.keys, action->early.count,
                                        action->early.time, &first);
        source_early_taken(term->source, taken, first);
    }
}

static bool should_go_on(const Tail *tail)
{
    return !worker_stopping(tail->term.reader) &&
           (tail->claim == NULL || journal_claim_holds(tail->claim, 0));
}

/* Carries out actions until the term is over. False if the core has given up. */
static bool read_on(Tail *tail)
{
    TailTerm *term = &tail->term;
    g_mutex_lock(&term->lock);
    for (;;) {
        ReadAction action;
        next_action(term, &action);
        g_mutex_unlock(&term->lock);
        if (action.wakes_publisher)
            waker_wake(worker_waker(tail->publisher));
        if (G_UNLIKELY(action.kind == READ_GIVE_UP)) {
            give_up(tail, action.error);
            return false;
        }
        if (!should_go_on(tail))
            return true;

        Event event;
        ReadResult result;
        g_autoptr(GError) error = NULL;
        bool wants_event = action.kind == READ_NEXT_EVENT;
        bool done = G_LIKELY(wants_event) ? next_event(tail, &event, &error)
                                          : carry_out(tail, &action, &result, &error);
        if (!done && !should_go_on(tail)) /* a stop cuts the connections, which is no failure */
            return true;

        g_mutex_lock(&term->lock); /* held into the next round */
        if (!done)
            source_read_failed(term->source, clock_instant(), error,
                               wants_event && dump_was_refused(tail->dump));
        else if (wants_event)
            source_take_event(term->source, &event, tail->raw);
        else
            source_read_done(term->source, clock_instant(), &result);
    }
}

/* ---- Terms ---- */

static bool is_stored(TailTerm *term)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&term->lock);
    return source_is_stored(term->source);
}

/* Spares the next start from evicting the same keys again. */
static void store_last_checkpoint(Tail *tail)
{
    TailTerm *term = &tail->term;
    g_mutex_lock(&term->lock);
    source_stop(term->source);
    g_mutex_unlock(&term->lock);
    waker_wake(worker_waker(tail->publisher));
    int64_t deadline = clock_now() + LAST_CHECKPOINT_WAIT;
    while (!is_stored(term) && clock_now() < deadline)
        waker_wait(worker_waker(term->reader), deadline);
}

/* For as long as this process holds the claim. False if the tail has given up. */
static bool serve_term(Tail *tail)
{
    TailTerm *term = &tail->term;
    worker_assert_current(term->reader);
    g_autoptr(GRand) random = g_rand_new();
    term->source = source_new(&(SourceSetup){.config = term->config,
                                             .random = random,
                                             .deletes_early = term->early != NULL,
                                             .has_been_ready = tail->ready});
    /* The lag rises from where it stands, until the first event says what it is. */
    Series *lag = metric_series(METRIC_LAG, "tail", NULL);
    series_set(lag, clock_wall() - series_get(lag));

    tail->publisher = worker_start("publish", publisher_run, term);
    bool goes_on = read_on(tail);
    disconnect(tail);
    if (goes_on && worker_stopping(term->reader))
        store_last_checkpoint(tail);
    g_clear_pointer(&tail->publisher, worker_join);
    g_clear_pointer(&term->source, source_free);
    return goes_on;
}

static bool has_checkpoint(Tail *tail)
{
    g_autoptr(GBytes) stored = NULL;
    if (!journal_get(tail->term.journal, CHECKPOINT_NAME, &stored, NULL))
        return false;
    g_autoptr(Checkpoint) checkpoint = checkpoint_unpack(stored);
    return checkpoint != NULL;
}

/* A process that stands by is ready once another has made the start position durable. It waits a
 * little first: if it is about to get the claim, it may yet have to refuse the server. */
static void stand_by(Tail *tail, Worker *worker)
{
    int64_t announce_at = clock_now() + 5 * SECOND;
    bool announced = false;
    while (!journal_claim_holds(tail->claim, 0) &&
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
            journal_claim(tail->term.journal, ROLE_TAIL, worker_waker(worker), &error);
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
    tail->term.reader = worker;
    if (tail->term.journal == NULL) {
        serve_term(tail);
        return;
    }
    g_autoptr(JournalClaim) claim = tail->claim = take_claim(tail, worker);
    for (bool going = claim != NULL; going;) {
        stand_by(tail, worker);
        going = !worker_stopping(worker) && serve_term(tail);
    }
}

Tail *tail_start(const Config *config, Journal *journal, EarlyDeletes *early, Tally *tally,
                 Waker *waker)
{
    Tail *tail = g_new(Tail, 1);
    *tail = (Tail){.term = {.config = config, .journal = journal, .tally = tally, .early = early},
                   .waker = waker};
    g_mutex_init(&tail->term.lock);
    tail->worker = worker_start("tail", run_tail, tail);
    return tail;
}

void tail_stop(Tail *tail)
{
    if (tail == NULL)
        return;
    worker_join(tail->worker);
    if (tail->failure != NULL)
        g_error_free(tail->failure);
    g_mutex_clear(&tail->term.lock);
    g_free(tail);
}

bool tail_is_ready(Tail *tail, GError **error)
{
    if (tail->failure != NULL)
        g_propagate_error(error, g_error_copy(tail->failure));
    return tail->ready;
}
