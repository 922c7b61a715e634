/* Runs the statements of `keys_from` on the source. */
#include "cachetail/base/log.h"
#include "cachetail/mysql/server.h"
#include "executors.h"

/* Lookups are the user's own queries, and one at a time is a load that the source can plan for. */
#define THREADS 1
#define LONGEST_STATEMENT (2 * SECOND)
#define MOST_ROWS 10000

typedef struct {
    const MysqlConfig *config;
    Server *server; /* or NULL */
} LookupThread;

static void *open_thread(void *config)
{
    return g_memdup2(&(LookupThread){.config = config}, sizeof(LookupThread));
}

static void close_thread(void *context)
{
    LookupThread *thread = context;
    server_close(thread->server);
    g_free(thread);
}

static bool connect_source(LookupThread *thread, GError **error)
{
    if (thread->server != NULL && sql_is_healthy(thread->server->sql) &&
        server_confirm_source(thread->server, thread->config, NULL))
        return true;
    g_clear_pointer(&thread->server, server_close);
    g_autoptr(Server) server = server_connect_source(thread->config, error);
    if (server == NULL || !server_restrict(server, LONGEST_STATEMENT, error))
        return false;
    thread->server = g_steal_pointer(&server);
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
    LookupThread *thread = context;
    LookupRun *run = ((LookupTask *)task)->run;
    g_autoptr(GError) error = NULL;
    if (!connect_source(thread, &error) && !worker_stopping(worker))
        log_warning("%s; sweeping instead", error->message);
    for (LookupQuery query;
         !worker_stopping(worker) && lookup_run_next(run, clock_now(), &query);) {
        g_clear_error(&error);
        if (thread->server != NULL && run_query(thread->server->sql, run, &query, &error))
            continue;
        lookup_run_take(run, NULL);
        if (error != NULL && !worker_stopping(worker)) {
            log_warning("mapping \"%s\": keys_from: %s; sweeping instead", query.mapping->name,
                        error->message);
            connect_source(thread, NULL);
        }
    }
}

Pool *lookup_pool_new(const MysqlConfig *config)
{
    return pool_new(&(PoolSetup){.name = "lookup",
                                 .most_threads = THREADS,
                                 .open = open_thread,
                                 .close = close_thread,
                                 .data = (void *)config});
}

void lookup_pool_submit(Pool *pool, LookupRun *run, Mailbox *reply)
{
    LookupTask *task = g_new(LookupTask, 1);
    *task = (LookupTask){{.run = run_lookups, .reply = reply}, run};
    pool_submit(pool, &task->task);
}
