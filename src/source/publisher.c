/* Carries out the core's PublishActions. */
#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/base/metrics.h"
#include "cachetail/journal/publish.h"
#include "cachetail/mysql/poller.h"
#include "executors.h"

/* Keys that Redis has not acknowledged by then get their first pass from the journal. */
#define EARLY_DELETE_WAIT MILLISECOND

typedef struct {
    TailTerm *term;
    Worker *worker;
    Pool *lookups;
    Mailbox *finished_lookups;
    Poller *poller;
} Publisher;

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

static bool put(Publisher *publisher, const SourcePut *value)
{
    Journal *journal = publisher->term->journal;
    KvItem item = {bytes_of_text(value->name), bytes_of_block(value->value)};
    g_autoptr(GError) error = NULL;
    if (journal == NULL || journal_put(journal, KV_STATE, &item, 1, &error))
        return true;
    bool is_skipped = value->is_optional && error_is(error, ERROR_TOO_LARGE);
    if (!worker_stopping(publisher->worker))
        log_error("cannot store the %s: %s", is_skipped ? value->name : "checkpoint",
                  error->message);
    return is_skipped;
}

static void next_action(Publisher *publisher, PublishAction *action)
{
    TailTerm *term = publisher->term;
    Instant at = clock_instant();
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&term->lock);
    for (LookupTask *task; (task = mailbox_take(publisher->finished_lookups)) != NULL; g_free(task))
        source_lookups_done(term->source, task->run);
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
    case PUBLISH_APPEND:
    case PUBLISH_PUT: {
        bool durable = action->kind == PUBLISH_APPEND ? append(publisher, &action->append)
                                                      : put(publisher, &action->put);
        g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&term->lock);
        source_publish_done(term->source, clock_instant(), durable);
        break;
    }
    case PUBLISH_RUN_LOOKUPS:
        lookup_pool_submit(publisher->lookups, action->run, publisher->finished_lookups);
        break;
    case PUBLISH_POLL:
        poller_start(publisher->poller, action->poll);
        break;
    }
}

void publisher_run(Worker *worker, void *data)
{
    TailTerm *term = data;
    const MysqlConfig *mysql = &term->config->mysql;
    Publisher publisher = {.term = term,
                           .worker = worker,
                           .lookups = lookup_pool_new(mysql),
                           .finished_lookups = mailbox_new(worker_waker(worker)),
                           .poller = poller_new(mysql, worker_waker(worker))};
    while (!worker_stopping(worker)) {
        PublishAction action;
        next_action(&publisher, &action);
        if (action.wakes_reader)
            waker_wake(worker_waker(term->reader));
        carry_out(&publisher, &action);
    }
    metric_set(METRIC_LAG, "publish", NULL, 0);
    poller_free(publisher.poller);
    pool_free(publisher.lookups);
    for (LookupTask *task; (task = mailbox_take(publisher.finished_lookups)) != NULL;)
        g_free(task);
    mailbox_free(publisher.finished_lookups);
}
