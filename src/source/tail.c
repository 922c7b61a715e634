/* The threads that drive the source's core. The tail's own stands by, and then is the reader for as
 * long as it holds the claim. For each such term a publisher makes every append; pools store the
 * checkpoint and run `keys_from` for it, and a Poller serves it too. */
#include "cachetail/source/tail.h"

#include "cachetail/base/backoff.h"
#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/base/metrics.h"
#include "cachetail/base/pool.h"
#include "cachetail/journal/publish.h"
#include "cachetail/journal/scan.h"
#include "cachetail/mysql/dump.h"
#include "cachetail/mysql/history.h"
#include "cachetail/mysql/poller.h"
#include "cachetail/schema/schema_fetch.h"
#include "cachetail/source/checkpoint.h"
#include "cachetail/source/core.h"
#include "snapshot_io.h"

#include <stdatomic.h>

#define LAST_CHECKPOINT_WAIT (2 * SECOND)
#define STANDBY_INTERVAL (200 * MILLISECOND)
/* To start by GTID, MariaDB reads a whole file and sends nothing meanwhile. So each dump that stays
 * silent doubles the time that the next one gets, up to this. */
#define MOST_PATIENCE MINUTE
/* Keys that Redis has not acknowledged by then get their first pass from the journal. */
#define EARLY_DELETE_WAIT MILLISECOND
/* These two bound each lookup. */
#define LONGEST_STATEMENT (2 * SECOND)
#define MOST_ROWS 10000

struct Tail {
    const Config *config;
    Journal *journal; /* NULL in a dry run, which has a tally instead */
    Tally *tally;
    EarlyDeletes *early; /* or NULL */
    Worker *worker;
    Waker *waker;
    atomic_bool ready;
    _Atomic(GError *) failure; /* set once */

    GMutex lock; /* held round each call of the core, and never during I/O */
    Source *source;
    Worker *reader; /* `worker`, as its own thread knows it */

    /* The reader's own. */
    JournalClaim *claim; /* NULL in a dry run */
    Worker *publisher;
    Server *server;
    Dump *dump;
    Snapshots snapshots;

    Server *lookup_server; /* or NULL; it belongs to the thread that runs lookups */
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

/* ---- The reader: the journal ---- */

typedef struct {
    GPtrArray *positions; /* by partition */
    bool *is_found;
} LastPositions;

static void keep_position(const JournalEntry *entry, const Pb__Record *record, void *data)
{
    LastPositions *last = data;
    if (record->position == NULL)
        return;
    position_free(last->positions->pdata[entry->partition]);
    last->positions->pdata[entry->partition] = position_from_pb(record->position, NULL);
    last->is_found[entry->partition] = true;
}

/* Records that commands appended have no position. */
static GPtrArray *find_published(Journal *journal, GError **error)
{
    unsigned count = journal_partitions(journal);
    g_autoptr(GPtrArray) last = g_ptr_array_new_with_free_func((GDestroyNotify)position_free);
    g_ptr_array_set_size(last, (int)count);
    g_autofree Stretch *kept = g_new(Stretch, count);
    g_autofree bool *is_found = g_new0(bool, count);
    if (!journal_bounds(journal, 0, count, kept, error) ||
        !journal_scan_back(journal, kept, is_found, keep_position, &(LastPositions){last, is_found},
                           error))
        return NULL;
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

/* ---- The reader: MySQL ---- */

static bool connect_source(Tail *tail, const Position *followed, ServerFacts *facts, GError **error)
{
    Server *server = tail->server = server_connect_followed(&tail->config->mysql, followed, error);
    Unlogged unlogged;
    if (server == NULL || !history_fetch_unlogged(server, &unlogged, error))
        return false;
    g_autoptr(GError) fault = NULL;
    Position *end = NULL;
    if (server_check_binlog(server, &fault))
        end = server_end(server, error);
    else if (!error_is_config(fault) || (end = server_end(server, NULL)) == NULL)
        g_propagate_error(error, g_steal_pointer(&fault)); /* it says more than a missing end */
    if (end == NULL) {
        position_free(unlogged.applied);
        return false;
    }
    *facts = (ServerFacts){g_strdup(sql_label(server->sql)),
                           server->folds_names,
                           end,
                           g_steal_pointer(&fault),
                           unlogged,
                           schema_fetch_habits(server)};
    return true;
}

static void disconnect(Tail *tail)
{
    snapshots_close(&tail->snapshots);
    g_clear_pointer(&tail->dump, dump_close);
    g_clear_pointer(&tail->server, server_close);
}

static bool inspect(Tail *tail, const ReadAction *action, Inspection *inspection, GError **error)
{
    *inspection = (Inspection){0};
    g_autoptr(Position) end = NULL;
    if (!server_confirm_source(tail->server, &tail->config->mysql, error) ||
        (action->inspect.wants_end && (end = server_end(tail->server, error)) == NULL) ||
        (action->inspect.wants_unlogged &&
         !history_fetch_unlogged(tail->server, &inspection->unlogged, error)))
        return false;
    inspection->end = g_steal_pointer(&end);
    return true;
}

/* A GRANT ON *.* reaches only the connections that are made after it. */
static bool query_schema(Tail *tail, const SchemaQuery *query, SchemaAnswer *answer, GError **error)
{
    if (!schema_fetch(tail->server, query, answer, error))
        return false;
    if (!schema_answer_is_denied(answer))
        return true;
    g_autoptr(Server) fresh = server_connect_source(&tail->config->mysql, NULL);
    SchemaAnswer again;
    if (fresh != NULL && g_str_equal(fresh->identity, tail->server->identity) &&
        schema_fetch(fresh, query, &again, NULL)) {
        g_ptr_array_unref(answer->tables);
        *answer = again;
    }
    return true;
}

/* ---- The reader: actions ---- */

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
    switch (action->kind) {
    case READ_LOAD_STATE:
        return load_state(tail->journal, &result->stored, error);
    case READ_CONNECT:
        return connect_source(tail, action->position, &result->server, error);
    case READ_FETCH_HISTORY:
        result->history = history_fetch(&tail->config->mysql, tail->server, action->position,
                                        action->anchor, error);
        return result->history != NULL;
    case READ_QUERY_SCHEMA:
        return query_schema(tail, &action->query, &result->schema, error);
    case READ_SNAPSHOT:
        result->snapshot =
            snapshots_run(&tail->snapshots, &tail->config->mysql, tail->server, action->snapshot);
        return true;
    case READ_OPEN_DUMP: {
        int64_t patience = MIN(SQL_TIMEOUT << MIN(action->dump.silences, 8), MOST_PATIENCE);
        tail->dump =
            dump_open(&tail->config->mysql, tail->server, action->dump.from, patience, error);
        return tail->dump != NULL;
    }
    case READ_INSPECT:
        return inspect(tail, action, &result->inspected, error);
    case READ_WAIT:
        worker_wait(tail->reader, action->until);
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
        show_broken(tail->config, action->broken);
        return true;
    case READ_NEXT_EVENT:
    case READ_DELETE_EARLY:
    case READ_GIVE_UP:
        break;
    }
    g_assert_not_reached();
}

static bool should_go_on(const Tail *tail)
{
    return !worker_stopping(tail->reader) &&
           (tail->claim == NULL || journal_claim_holds(tail->claim, 0));
}

/* Carries out actions until the term is over. False if the core has given up. */
static bool read_on(Tail *tail)
{
    g_mutex_lock(&tail->lock);
    for (;;) {
        ReadAction action;
        source_next_read(tail->source, &action);
        if (G_UNLIKELY(action.kind == READ_DELETE_EARLY)) { /* it never waits */
            uint64_t first = 0;
            bool taken = early_deletes_take(tail->early, action.early.keys, action.early.count,
                                            action.early.time, &first);
            source_early_taken(tail->source, taken, first);
            continue;
        }
        g_mutex_unlock(&tail->lock);
        if (action.wakes_publisher)
            waker_wake(worker_waker(tail->publisher));
        if (G_UNLIKELY(action.kind == READ_GIVE_UP)) {
            give_up(tail, action.error);
            return false;
        }
        if (!should_go_on(tail))
            return true;

        Event event;
        Bytes raw;
        ReadResult result;
        g_autoptr(GError) error = NULL;
        bool wants_event = action.kind == READ_NEXT_EVENT;
        bool done = G_LIKELY(wants_event) ? dump_next_event(tail->dump, &event, &raw, &error)
                                          : carry_out(tail, &action, &result, &error);
        if (!done && !should_go_on(tail)) /* a stop cuts the connections, which is no failure */
            return true;

        g_mutex_lock(&tail->lock); /* held into the next round */
        if (!done)
            source_read_failed(tail->source, clock_instant(), error,
                               wants_event && dump_was_refused(tail->dump));
        else if (wants_event)
            source_take_event(tail->source, &event, raw);
        else
            source_read_done(tail->source, clock_instant(), &result);
    }
}

/* ---- The publisher's pools ---- */

typedef struct {
    Task task;
    PublishAction action;
} PublishTask;

static void run_put(Task *task, Worker *worker, void *journal)
{
    PublishAction *action = &((PublishTask *)task)->action;
    const SourcePut *put = &action->put;
    KvItem item = {bytes_of_text(put->name), bytes_of_block(put->value)};
    g_autoptr(GError) error = NULL;
    bool is_durable = journal == NULL || journal_put(journal, KV_STATE, &item, 1, &error);
    bool is_skipped = put->is_optional && error_is(error, ERROR_TOO_LARGE);
    if (!is_durable && !worker_stopping(worker))
        log_error("cannot store the %s: %s", is_skipped ? put->name : "checkpoint", error->message);
    action->is_durable = is_durable || is_skipped;
}

static bool connect_lookups(Tail *tail, GError **error)
{
    const MysqlConfig *config = &tail->config->mysql;
    if (tail->lookup_server != NULL && sql_is_healthy(tail->lookup_server->sql) &&
        server_confirm_source(tail->lookup_server, config, NULL))
        return true;
    g_clear_pointer(&tail->lookup_server, server_close);
    g_autoptr(Server) server = server_connect_source(config, error);
    if (server == NULL || !server_restrict(server, LONGEST_STATEMENT, error))
        return false;
    tail->lookup_server = g_steal_pointer(&server);
    return true;
}

static bool run_query(Sql *sql, LookupRun *run, const LookupQuery *query, GError **error)
{
    if (!sql_use(sql, query->database, error))
        return false;
    g_autoptr(SqlResult) result = sql_query_bounded(sql, query->statement, MOST_ROWS, error);
    if (result == NULL)
        return false;
    g_autofree const char **names = g_new(const char *, result->field_count);
    for (size_t i = 0; i < result->field_count; i++)
        names[i] = result->fields[i].name;
    lookup_run_take(run,
                    &(LookupRows){names, result->field_count, result->cells, result->row_count});
    return true;
}

/* A run that a stop cuts short is left as it is. It is never handed back to the core. */
static void run_lookups(Task *task, Worker *worker, void *context)
{
    Tail *tail = context;
    LookupRun *run = ((PublishTask *)task)->action.run;
    g_autoptr(GError) error = NULL;
    if (!connect_lookups(tail, &error) && !worker_stopping(worker))
        log_warning("%s; sweeping instead", error->message);
    for (LookupQuery query;
         !worker_stopping(worker) && lookup_run_next(run, clock_now(), &query);) {
        g_clear_error(&error);
        if (tail->lookup_server != NULL && run_query(tail->lookup_server->sql, run, &query, &error))
            continue;
        if (error_is(error, ERROR_TOO_LARGE) && lookup_run_narrow(run)) {
            connect_lookups(tail, NULL);
            continue;
        }
        lookup_run_take(run, NULL);
        if (error != NULL && !worker_stopping(worker)) {
            log_warning("mapping \"%s\": keys_from: %s; sweeping instead", query.mapping->name,
                        error->message);
            connect_lookups(tail, NULL);
        }
    }
}

/* ---- The publisher ---- */

static bool append(Tail *tail, Worker *worker, const SourceAppend *records)
{
    if (tail->journal == NULL) {
        if (records->kind != PB__RECORD__KIND__START) /* whose sweeps are only in case */
            tally_add(tail->tally, records->batch);
        return true;
    }
    Pb__Record header = source_append_header(records);
    metric_set(METRIC_LAG, "publish", NULL, records->time);
    g_autoptr(GError) error = NULL;
    bool durable = batch_publish(records->batch, tail->journal, header, &error);
    g_clear_pointer(&header.position, position_pb_free);
    metric_add(METRIC_RETRIES, "journal", NULL, durable ? 0 : 1);
    if (durable)
        metric_set(METRIC_LAG, "publish", NULL, 0);
    else if (!worker_stopping(worker))
        log_error("the tail waits for the journal: %s", error->message);
    return durable;
}

static void submit(Pool *pool, Task task, const PublishAction *action)
{
    pool_submit(pool, g_memdup2(&(PublishTask){task, *action}, sizeof(PublishTask)));
}

/* In place of the last action, which has been carried out or handed over. */
static void next_publish(Tail *tail, Mailbox *finished, Poller *poller, PublishAction *action)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&tail->lock);
    Instant at = clock_instant();
    if (action->kind == PUBLISH_AWAIT_EARLY || action->kind == PUBLISH_PASS_EARLY ||
        action->kind == PUBLISH_APPEND)
        source_publish_done(tail->source, at, action);
    for (PublishTask *task; (task = mailbox_take(finished)) != NULL; g_free(task))
        source_publish_done(tail->source, at, &task->action);
    PublishAction polled = {.kind = PUBLISH_POLL};
    for (size_t server; poller_take(poller, &server, &polled.view);)
        source_publish_done(tail->source, at, &polled);
    source_next_publish(tail->source, at, action);
}

static void run_publisher(Worker *worker, void *data)
{
    Tail *tail = data;
    g_autoptr(Mailbox) finished = mailbox_new(worker_waker(worker));
    g_autoptr(Poller) poller = poller_new(&tail->config->mysql, worker_waker(worker));
    /* They are the user's own queries, and one at a time is a load the source can plan for. */
    Pool *lookups = pool_new(&(PoolSetup){.name = "lookup", .most_threads = 1, .data = tail});
    Pool *puts =
        pool_new(&(PoolSetup){.name = "checkpoint", .most_threads = 1, .data = tail->journal});
    for (PublishAction action = {.kind = PUBLISH_WAIT}; !worker_stopping(worker);) {
        next_publish(tail, finished, poller, &action);
        if (action.wakes_reader)
            waker_wake(worker_waker(tail->reader));
        switch (action.kind) {
        case PUBLISH_WAIT:
            worker_wait(worker, action.until);
            break;
        case PUBLISH_AWAIT_EARLY:
            action.early.count =
                early_deletes_await(tail->early, action.early.first, action.early.count,
                                    clock_now() + EARLY_DELETE_WAIT);
            break;
        case PUBLISH_PASS_EARLY:
            action.pass.is_taken = early_deletes_pass(tail->early, action.pass.batch);
            break;
        case PUBLISH_APPEND:
            action.is_durable = append(tail, worker, &action.append);
            break;
        case PUBLISH_PUT:
            submit(puts, (Task){.run = run_put, .reply = finished}, &action);
            break;
        case PUBLISH_RUN_LOOKUPS:
            submit(lookups, (Task){.run = run_lookups, .reply = finished}, &action);
            break;
        case PUBLISH_POLL:
            poller_start(poller, action.poll);
            break;
        }
    }
    metric_set(METRIC_LAG, "publish", NULL, 0);
    pool_free(puts);
    pool_free(lookups);
    g_clear_pointer(&tail->lookup_server, server_close);
    for (void *task; (task = mailbox_take(finished)) != NULL;)
        g_free(task);
}

/* ---- Terms ---- */

static bool is_stored(Tail *tail)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&tail->lock);
    return source_is_stored(tail->source);
}

/* Spares the next start from evicting the same keys again. */
static void store_last_checkpoint(Tail *tail)
{
    g_mutex_lock(&tail->lock);
    source_stop(tail->source);
    g_mutex_unlock(&tail->lock);
    waker_wake(worker_waker(tail->publisher));
    int64_t deadline = clock_now() + LAST_CHECKPOINT_WAIT;
    while (!is_stored(tail) && clock_now() < deadline)
        waker_wait(worker_waker(tail->reader), deadline);
}

/* For as long as this process holds the claim. False if the tail has given up. */
static bool serve_term(Tail *tail)
{
    worker_assert_current(tail->reader);
    g_autoptr(GRand) random = g_rand_new();
    tail->source = source_new(&(SourceSetup){.config = tail->config,
                                             .random = random,
                                             .deletes_early = tail->early != NULL,
                                             .has_been_ready = tail->ready});
    /* The lag rises from where it stands, until the first event says what it is. */
    Series *lag = metric_series(METRIC_LAG, "tail", NULL);
    series_set(lag, clock_wall() - series_get(lag));

    tail->publisher = worker_start("publish", run_publisher, tail);
    bool goes_on = read_on(tail);
    disconnect(tail);
    if (goes_on && worker_stopping(tail->reader))
        store_last_checkpoint(tail);
    g_clear_pointer(&tail->publisher, worker_join);
    g_clear_pointer(&tail->source, source_free);
    return goes_on;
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
    tail->reader = worker;
    if (tail->journal == NULL) {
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
    if (tail->failure != NULL)
        g_error_free(tail->failure);
    g_mutex_clear(&tail->lock);
    g_free(tail);
}

bool tail_is_ready(Tail *tail, GError **error)
{
    if (tail->failure != NULL)
        g_propagate_error(error, g_error_copy(tail->failure));
    return tail->ready;
}
