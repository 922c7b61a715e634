#include "status_probes.h"

#include "cachetail/base/clock.h"
#include "cachetail/ops/status.h"

#define DRAIN_PATIENCE (300 * MILLISECOND)

struct Board {
    const Config *config;
    json_t *facts;
    unsigned unfinished;
    unsigned references;
};

typedef struct {
    Probe probe;
    void (*look)(Probe *);
} Task;

/* For all boards, and the JSON on them. */
static GMutex lock;
static GCond changed;
static GSList *ended; /* threads to join */
static unsigned running;

Board *board_new(const Config *config, json_t *facts)
{
    return g_memdup2(&(Board){.config = config, .facts = facts, .references = 1}, sizeof(Board));
}

static void release(Board *board)
{
    if (--board->references > 0)
        return;
    json_decref(board->facts);
    g_free(board);
}

static void *run_task(void *data)
{
    g_autofree Task *task = data;
    task->look(&task->probe);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    release(task->probe.board);
    ended = g_slist_prepend(ended, g_thread_self());
    running--;
    g_cond_broadcast(&changed);
    return NULL;
}

static void join(void *thread)
{
    g_thread_join(thread);
}

void board_ask(Board *board, void (*look)(Probe *), void *subject, const char *kind,
               const char *address)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    Task *task = g_new(Task, 1);
    *task = (Task){{board, board->config, subject, NULL}, look};
    if (kind != NULL) {
        task->probe.server =
            json_pack("{ss so sb sn ss}", "kind", kind, "address", jsonify_text(address), "ok",
                      false, "detail", "error", "no answer in time");
        json_array_append_new(json_object_get(board->facts, "servers"), task->probe.server);
    }
    board->unfinished++;
    board->references++;
    running++;
    g_thread_new("probe", run_task, task);
}

json_t *board_close(Board *board, int64_t deadline)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    while (board->unfinished > 0 && g_cond_wait_until(&changed, &lock, deadline))
        continue;
    json_t *facts = json_deep_copy(board->facts);
    release(board);
    g_clear_slist(&ended, join);
    return facts;
}

void probe_post(Probe *probe, json_t *facts)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    json_object_update_recursive(probe->board->facts, facts);
    json_decref(facts);
}

void probe_finish(Probe *probe, const char *detail, const GError *error)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    json_t *servers = json_object_get(probe->board->facts, "servers");
    for (size_t i = 0; i < json_array_size(servers); i++) {
        if (json_array_get(servers, i) != probe->server)
            continue;
        if (detail == NULL && error == NULL)
            json_array_remove(servers, i);
        else
            json_object_update_new(probe->server,
                                   json_pack("{sb so so}", "ok", error == NULL, "detail",
                                             jsonify_text(detail), "error",
                                             jsonify_text(error != NULL ? error->message : NULL)));
        break;
    }
    probe->board->unfinished--;
    g_cond_broadcast(&changed);
}

bool status_drain(void)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    int64_t deadline = clock_now() + DRAIN_PATIENCE;
    while (running > 0 && g_cond_wait_until(&changed, &lock, deadline))
        continue;
    g_clear_slist(&ended, join);
    return running == 0;
}
