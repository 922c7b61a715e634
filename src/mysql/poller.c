#include "cachetail/mysql/poller.h"

#include "cachetail/base/log.h"
#include "cachetail/base/pool.h"
#include "cachetail/mysql/replica_set.h"
#include "cachetail/mysql/view.h"

/* One for each server. It carries the connection from poll to poll. */
typedef struct {
    Task task;
    Poll poll;
    Server *server;       /* the source */
    ReplicaSet *replicas; /* or else these */
    Commits commits;
    ServerView *view;
} PollTask;

struct Poller {
    Pool *pool;
    Mailbox *ended;
    size_t count;
    PollTask tasks[];
};

static ServerView *ask_source(PollTask *task, const MysqlConfig *config, GError **error)
{
    if (task->server == NULL)
        task->server = server_connect_source(config, error);
    if (task->server == NULL || !server_confirm_source(task->server, config, error))
        return NULL;
    return source_view_take(task->server, task->poll.by_file, &task->commits, error);
}

static ServerView *ask_replicas(PollTask *task, const MysqlConfig *config, GError **error)
{
    if (task->replicas == NULL)
        task->replicas = replica_set_new(config, &config->replicas.items[task->poll.server - 1]);
    int64_t began_at = clock_now();
    const GPtrArray *servers = replica_set_connect(task->replicas, error);
    if (servers == NULL)
        return NULL;
    g_autoptr(ServerView) all =
        server_view_new(MIN(began_at, replica_set_listed_at(task->replicas)));
    all->visible_before = NEVER; /* it holds nothing back itself */
    for (size_t i = 0; i < servers->len; i++) {
        ServerView *view = replica_view_take(servers->pdata[i], task->poll.by_file,
                                             config->blind_replica_delay, error);
        if (view == NULL) {
            replica_set_disconnect(task->replicas);
            return NULL;
        }
        g_ptr_array_add(all->members, view);
    }
    return g_steal_pointer(&all);
}

static void run_poll(Task *base, Worker *worker, void *config)
{
    PollTask *task = (PollTask *)base;
    g_autoptr(GError) error = NULL;
    task->view = task->poll.server == VISIBILITY_SOURCE ? ask_source(task, config, &error)
                                                        : ask_replicas(task, config, &error);
    if (task->view == NULL && !worker_stopping(worker)) {
        log_warning("cannot tell what readers see: %s", error->message);
        g_clear_pointer(&task->server, server_close);
    }
}

Poller *poller_new(const MysqlConfig *config, Waker *waker)
{
    size_t count = 1 + config->replicas.count;
    Poller *poller = g_malloc0(sizeof(Poller) + count * sizeof(PollTask));
    poller->pool =
        pool_new(&(PoolSetup){.name = "poll", .most_threads = count, .data = (void *)config});
    poller->ended = mailbox_new(waker);
    poller->count = count;
    return poller;
}

void poller_free(Poller *poller)
{
    if (poller == NULL)
        return;
    pool_free(poller->pool);
    while (mailbox_take(poller->ended) != NULL)
        continue;
    mailbox_free(poller->ended);
    for (PollTask *task = poller->tasks; task < poller->tasks + poller->count; task++) {
        server_close(task->server);
        replica_set_free(task->replicas);
        commits_clear(&task->commits);
        server_view_free(task->view);
    }
    g_free(poller);
}

void poller_start(Poller *poller, Poll poll)
{
    PollTask *task = &poller->tasks[poll.server];
    task->task = (Task){.run = run_poll, .reply = poller->ended};
    task->poll = poll;
    pool_submit(poller->pool, &task->task);
}

bool poller_take(Poller *poller, size_t *server, ServerView **view)
{
    PollTask *task = mailbox_take(poller->ended);
    if (task == NULL)
        return false;
    *server = task->poll.server;
    *view = g_steal_pointer(&task->view);
    return true;
}
