#include "publisher.h"

#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/base/metrics.h"
#include "cachetail/base/pool.h"
#include "cachetail/journal/publish.h"
#include "cachetail/mysql/poller.h"

/* Keys that Redis has not acknowledged by then get their first pass from the journal. */
#define EARLY_DELETE_WAIT MILLISECOND
/* These two bound each lookup. */
#define LONGEST_STATEMENT (2 * SECOND)
#define MOST_ROWS 10000

typedef struct {
    Task task;
    SourcePut put;
    bool durable;
} PutTask;

typedef struct {
    TailTerm *term;
    Worker *worker;
    /* They are the user's own queries, and one at a time is a load the source can plan for. */
    Pool *lookups;
    Server *lookup_server; /* or NULL; it belongs to that pool's one thread */
    Pool *puts;
    PutTask put;
    Mailbox *finished; /* `put`, and LookupTasks */
    Poller *poller;
} Publisher;

/* ---- On the pools' threads ---- */

static void run_put(Task *base, Worker *worker, void *journal)
{
    PutTask *task = (PutTask *)base;
    const SourcePut *put = &task->put;
    KvItem item = {bytes_of_text(put->name), bytes_of_block(put->value)};
    g_autoptr(GError) error = NULL;
    task->durable = journal == NULL || journal_put(journal, KV_STATE, &item, 1, &error);
    bool is_skipped = put->is_optional && error_is(error, ERROR_TOO_LARGE);
    if (!task->durable && !worker_stopping(worker))
        log_error("cannot store the %s: %s", is_skipped ? put->name : "checkpoint", error->message);
    task->durable |= is_skipped;
}

typedef struct {
    Task task;
    LookupRun *run;
} LookupTask;

static bool connect_lookups(Publisher *publisher, GError **error)
{
    const MysqlConfig *config = &publisher->term->config->mysql;
    if (publisher->lookup_server != NULL && sql_is_healthy(publisher->lookup_server->sql) &&
        server_confirm_source(publisher->lookup_server, config, NULL))
        return true;
    g_clear_pointer(&publisher->lookup_server, server_close);
    g_autoptr(Server) server = server_connect_source(config, error);
    if (server == NULL || !server_restrict(server, LONGEST_STATEMENT, error))
        return false;
    publisher->lookup_server = g_steal_pointer(&server);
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
    Publisher *publisher = context;
    LookupRun *run = ((LookupTask *)task)->run;
    g_autoptr(GError) error = NULL;
    if (!connect_lookups(publisher, &error) && !worker_stopping(worker))
        log_warning("%s; sweeping instead", error->message);
    for (LookupQuery query;
         !worker_stopping(worker) && lookup_run_next(run, clock_now(), &query);) {
        g_clear_error(&error);
        if (publisher->lookup_server != NULL &&
            run_query(publisher->lookup_server->sql, run, &query, &error))
            continue;
        lookup_run_take(run, NULL);
        if (error != NULL && !worker_stopping(worker)) {
            log_warning("mapping \"%s\": keys_from: %s; sweeping instead", query.mapping->name,
                        error->message);
            connect_lookups(publisher, NULL);
        }
    }
}

/* ---- On the publisher's thread ---- */

static bool append(Publisher *publisher, const SourceAppend *records)
{
    TailTerm *term = publisher->term;
    if (term->journal == NULL) {
        if (records->kind != PB__RECORD__KIND__START) /* whose sweeps are only in case */
            tally_add(term->tally, records->batch);
        return true;
    }
    Pb__Position *position = records->position != NULL ? position_to_pb(records->position) : NULL;
    metric_set(METRIC_LAG, "publish", NULL, records->time);
    g_autoptr(GError) error = NULL;
    bool durable = batch_publish(records->batch, term->journal, records->kind, position,
                                 records->time, &error);
    g_clear_pointer(&position, position_pb_free);
    metric_add(METRIC_RETRIES, "journal", NULL, durable ? 0 : 1);
    if (durable)
        metric_set(METRIC_LAG, "publish", NULL, 0);
    else if (!worker_stopping(publisher->worker))
        log_error("the tail waits for the journal: %s", error->message);
    return durable;
}

static void next_action(Publisher *publisher, PublishAction *action)
{
    TailTerm *term = publisher->term;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&term->lock);
    Instant at = clock_instant();
    for (void *task; (task = mailbox_take(publisher->finished)) != NULL;) {
        if (task == &publisher->put) {
            source_put_done(term->source, at, publisher->put.durable);
            continue;
        }
        source_lookups_done(term->source, ((LookupTask *)task)->run);
        g_free(task);
    }
    size_t server = 0;
    for (ServerView *view; poller_take(publisher->poller, &server, &view);)
        source_poll_done(term->source, at, view);
    source_next_publish(term->source, at, action);
}

static void carry_out(Publisher *publisher, const PublishAction *action)
{
    TailTerm *term = publisher->term;
    switch (action->kind) {
    case PUBLISH_WAIT:
        worker_wait(publisher->worker, action->until);
        break;
    case PUBLISH_AWAIT_EARLY: {
        size_t gone = early_deletes_await(term->early, action->early.first, action->early.count,
                                          clock_now() + EARLY_DELETE_WAIT);
        g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&term->lock);
        source_early_gone(term->source, gone);
        break;
    }
    case PUBLISH_APPEND: {
        bool durable = append(publisher, &action->append);
        g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&term->lock);
        source_publish_done(term->source, clock_instant(), durable);
        break;
    }
    case PUBLISH_PUT:
        publisher->put =
            (PutTask){{.run = run_put, .reply = publisher->finished}, .put = action->put};
        pool_submit(publisher->puts, &publisher->put.task);
        break;
    case PUBLISH_RUN_LOOKUPS: {
        LookupTask *task = g_new(LookupTask, 1);
        *task = (LookupTask){{.run = run_lookups, .reply = publisher->finished}, action->run};
        pool_submit(publisher->lookups, &task->task);
        break;
    }
    case PUBLISH_POLL:
        poller_start(publisher->poller, action->poll);
        break;
    }
}

void publisher_run(Worker *worker, void *data)
{
    TailTerm *term = data;
    Publisher publisher = {
        .term = term,
        .worker = worker,
        .lookups = pool_new(&(PoolSetup){.name = "lookup", .most_threads = 1, .data = &publisher}),
        .puts =
            pool_new(&(PoolSetup){.name = "checkpoint", .most_threads = 1, .data = term->journal}),
        .finished = mailbox_new(worker_waker(worker)),
        .poller = poller_new(&term->config->mysql, worker_waker(worker))};
    while (!worker_stopping(worker)) {
        PublishAction action;
        next_action(&publisher, &action);
        if (action.wakes_reader)
            waker_wake(worker_waker(term->reader));
        carry_out(&publisher, &action);
    }
    metric_set(METRIC_LAG, "publish", NULL, 0);
    poller_free(publisher.poller);
    pool_free(publisher.puts);
    pool_free(publisher.lookups);
    server_close(publisher.lookup_server);
    for (void *task; (task = mailbox_take(publisher.finished)) != NULL;)
        if (task != &publisher.put)
            g_free(task);
    mailbox_free(publisher.finished);
}
