#include "resolver.h"

#include "cachetail/base/log.h"
#include "cachetail/mysql/poller.h"
#include "lookup_job.h"

#include <stdatomic.h>

#define MOST_WAITING 20000
#define LONGEST_STATEMENT (2 * SECOND)
/* Past this, the rest of a set is swept: a slow statement must not delay keys without end. */
#define LONGEST_SET (10 * SECOND)
#define LARGEST_BATCH (1 << 20)

typedef struct {
    GHashTable *jobs;
    Cover cover;
    int64_t known_at;
    uint64_t number;
} Set;

struct Resolver {
    MysqlConfig source; /* without the replicas: the lookups read the source */
    Sink sink;
    Waker *progress;
    Worker *worker;
    GAsyncQueue *fresh;
    atomic_size_t waiting;
    atomic_uint_fast64_t added, released, finished;

    Server *server;
    Batch *batch;
};

static void set_free(void *data)
{
    Set *set = data;
    g_hash_table_unref(set->jobs);
    position_free(set->cover.position);
    g_free(set);
}

static bool connect_source(Resolver *resolver, GError **error)
{
    if (resolver->server != NULL && sql_is_healthy(resolver->server->sql) &&
        server_confirm_source(resolver->server, &resolver->source, NULL))
        return true;
    g_clear_pointer(&resolver->server, server_close);
    g_autoptr(Server) server = server_connect_source(&resolver->source, error);
    if (server == NULL || !server_restrict(server, LONGEST_STATEMENT, error))
        return false;
    resolver->server = g_steal_pointer(&server);
    return true;
}

static bool publish(Resolver *resolver, const Set *set, Worker *worker)
{
    bool published = sink_publish(&resolver->sink, worker, resolver->batch, &set->cover);
    batch_reset(resolver->batch);
    return published;
}

static bool run_set(Resolver *resolver, const Set *set, Worker *worker)
{
    int64_t deadline = clock_now() + LONGEST_SET;
    g_autoptr(GError) error = NULL;
    bool connected = connect_source(resolver, &error);
    GHashTableIter jobs;
    g_hash_table_iter_init(&jobs, set->jobs);
    for (void *job; g_hash_table_iter_next(&jobs, &job, NULL);) {
        bool tried = connected && clock_now() < deadline;
        if (!tried || !lookup_job_run(job, resolver->server->sql, resolver->batch, &error))
            lookup_job_give_up(job, resolver->batch);
        if (worker_stopping(worker))
            return false;
        if (error != NULL) {
            log_warning("%s; sweeping instead", error->message);
            g_clear_error(&error);
            connected = connected && connect_source(resolver, NULL);
        }
        if (batch_size(resolver->batch) > LARGEST_BATCH && !publish(resolver, set, worker))
            return false;
    }
    return publish(resolver, set, worker);
}

static bool is_visible(Resolver *resolver, Visibility *visibility, const Set *set)
{
    return set->number <= resolver->released || set->cover.position == NULL ||
           visibility_shows(visibility, VISIBILITY_SOURCE, set->cover.position, set->known_at);
}

static void resolve(Worker *worker, void *data)
{
    Resolver *resolver = data;
    g_autoptr(GRand) random = g_rand_new();
    g_autoptr(Visibility) visibility = visibility_new(1, random);
    g_autoptr(Poller) poller = poller_new(&resolver->source, worker_waker(worker));
    GQueue once_run = G_QUEUE_INIT;
    for (bool going = true; going;) {
        Set *fresh = g_async_queue_try_pop(resolver->fresh);
        if (fresh != NULL) {
            g_queue_push_tail(&once_run, fresh);
            going = run_set(resolver, fresh, worker);
        }
        size_t server = 0;
        for (ServerView *view; poller_take(poller, &server, &view);)
            visibility_take(visibility, clock_now(), server, view);
        Set *oldest = g_queue_peek_head(&once_run);
        if (going && oldest != NULL && is_visible(resolver, visibility, oldest)) {
            if (!run_set(resolver, oldest, worker))
                break;
            resolver->waiting -= g_hash_table_size(oldest->jobs);
            resolver->finished = oldest->number;
            waker_wake(resolver->progress);
            set_free(g_queue_pop_head(&once_run));
        } else if (fresh == NULL) {
            int64_t wake_at = NEVER;
            for (Poll poll; visibility_next_poll(visibility, clock_now(), &poll, &wake_at);)
                poller_start(poller, poll);
            going = worker_wait(worker, wake_at);
        }
    }
    g_queue_clear_full(&once_run, set_free);
    server_close(resolver->server);
}

Resolver *resolver_start(const Config *config, const Sink *sink, Waker *progress)
{
    Resolver *resolver = g_new(Resolver, 1);
    *resolver = (Resolver){.source = config->mysql,
                           .sink = *sink,
                           .progress = progress,
                           .fresh = g_async_queue_new_full(set_free),
                           .batch = batch_new()};
    resolver->source.replicas.count = 0;
    resolver->worker = worker_start("resolver", resolve, resolver);
    return resolver;
}

void resolver_stop(Resolver *resolver)
{
    g_clear_pointer(&resolver->worker, worker_join);
}

void resolver_free(Resolver *resolver)
{
    g_async_queue_unref(resolver->fresh);
    batch_free(resolver->batch);
    g_free(resolver);
}

void resolver_add(Resolver *resolver, GHashTable *jobs, const Cover *cover, Batch *overflow)
{
    if (resolver->waiting > MOST_WAITING) {
        GHashTableIter each;
        g_hash_table_iter_init(&each, jobs);
        for (void *job; g_hash_table_iter_next(&each, &job, NULL);)
            lookup_job_give_up(job, overflow);
        g_hash_table_unref(jobs);
        return;
    }
    Set *set = g_new(Set, 1);
    *set = (Set){jobs, *cover, clock_now(), ++resolver->added};
    set->cover.kind = PB__RECORD__KIND__CHANGES;
    set->cover.position = cover->position != NULL ? position_copy(cover->position) : NULL;
    resolver->waiting += g_hash_table_size(jobs);
    g_async_queue_push(resolver->fresh, set);
    waker_wake(worker_waker(resolver->worker));
}

void resolver_release(Resolver *resolver)
{
    resolver->released = resolver->added;
    waker_wake(worker_waker(resolver->worker));
}

uint64_t resolver_added(Resolver *resolver)
{
    return resolver->added;
}

uint64_t resolver_finished(Resolver *resolver)
{
    return resolver->finished;
}
