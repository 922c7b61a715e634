#include "cachetail/mysql/poller.h"

#include "cachetail/base/log.h"
#include "cachetail/base/pool.h"
#include "cachetail/mysql/replica_set.h"

/* The sessions that were committing when the source's process list was last read. */
typedef struct {
    /* A session's id to the earliest that it began; NULL before the first time. */
    GHashTable *since;
    int64_t seen_at;
} Commits;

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

/* ---- What a server shows to readers ---- */

static bool add_applied(ServerView *view, Server *server, GError **error)
{
    /* Galera's nodes number their GTIDs each for itself, but any can wait for all the others. */
    if (server->cluster_kind == CLUSTER_GALERA && server->flavor == FLAVOR_MARIADB) {
        if (!server_catch_up(server, error))
            return false;
        view->cluster = g_strdup(server->cluster);
    }
    Position *applied = server_applied(server, APPLIED_BY_SEQUENCE, error);
    if (applied != NULL)
        g_ptr_array_add(view->positions, applied);
    return applied != NULL;
}

/* MariaDB's GTID position moves before a commit is visible; that of its snapshots does not. */
static bool add_snapshot(Position *position, Server *server, GError **error)
{
    g_autoptr(SqlResult) rows =
        sql_query(server->sql, error, "SHOW STATUS LIKE 'Binlog\\_snapshot\\_%%'");
    if (rows != NULL)
        position_move(position, sql_text(rows, 0, 1), sql_number(rows, 1, 1));
    return rows != NULL;
}

/* MySQL without GTIDs has no sign of visibility, but the process list shows the commits that are
 * under way. What was logged before the oldest of them began is visible. Ages there are whole
 * seconds, so sessions are also followed from look to look; except those that wait for semi-sync,
 * since others may be queued behind them unseen. */
static bool watch_commits(ServerView *view, Commits *last, Server *server, GError **error)
{
    g_autoptr(SqlResult) rows = sql_query(
        server->sql, error,
        "SELECT ID, GREATEST(TIME, 0) + 1, STATE LIKE '%%semi-sync%%' "
        "FROM information_schema.PROCESSLIST WHERE STATE LIKE 'Waiting for semi-sync ACK%%' "
        "OR STATE IN ('waiting for handler commit', 'query end') OR INFO LIKE 'commit%%'");
    if (rows == NULL)
        return false;
    GHashTable *committing = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    view->visible_before = view->taken_at;
    for (size_t i = 0; i < rows->row_count; i++) {
        const char *session = sql_text(rows, i, 0);
        int64_t since = view->taken_at - (int64_t)sql_number(rows, i, 1) * SECOND;
        /* A session that was not committing at the last look has logged its transaction since. */
        if (sql_number(rows, i, 2) == 0 && last->since != NULL) {
            const int64_t *earlier = g_hash_table_lookup(last->since, session);
            since = MAX(since, earlier != NULL ? *earlier : last->seen_at);
        }
        g_hash_table_insert(committing, g_strdup(session), g_memdup2(&since, sizeof since));
        view->visible_before = MIN(view->visible_before, since);
    }
    g_clear_pointer(&last->since, g_hash_table_unref);
    *last = (Commits){committing, view->taken_at};
    return true;
}

static ServerView *view_of_replica(Server *server, bool by_file, int64_t blind_delay,
                                   GError **error)
{
    g_autoptr(ServerView) view = server_view_new(clock_now());
    view->visible_before = view->taken_at - blind_delay;
    /* A reader on the source's own storage, such as Aurora's, applies no binlog. */
    if (g_str_equal(server_variable(server, "innodb_read_only"), "ON"))
        return g_steal_pointer(&view);
    bool seen =
        add_applied(view, server, error) && (!by_file || server->flavor == FLAVOR_MARIADB ||
                                             server_add_channels(server, view->positions, error));
    return seen ? g_steal_pointer(&view) : NULL;
}

bool replica_is_blind(Server *replica, const Position *end, bool *blind, GError **error)
{
    g_autoptr(ServerView) view = view_of_replica(replica, !end->has_gtids, 0, error);
    *blind =
        view == NULL || (server_view_find(view, end) == NULL && !server_view_is_peer(view, end));
    return view != NULL;
}

/* ---- Polls ---- */

static ServerView *ask_source(PollTask *task, const MysqlConfig *config, GError **error)
{
    if (task->server == NULL)
        task->server = server_connect_source(config, error);
    if (task->server == NULL || !server_confirm_source(task->server, config, error))
        return NULL;
    g_autoptr(ServerView) view = server_view_new(clock_now());
    bool seen =
        add_applied(view, task->server, error) &&
        (task->server->flavor == FLAVOR_MARIADB
             ? add_snapshot(view->positions->pdata[0], task->server, error)
             : !task->poll.by_file || watch_commits(view, &task->commits, task->server, error));
    return seen ? g_steal_pointer(&view) : NULL;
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
        ServerView *view = view_of_replica(servers->pdata[i], task->poll.by_file,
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
        g_clear_pointer(&task->commits.since, g_hash_table_unref);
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
