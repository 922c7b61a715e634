#include "replayer.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/log.h"
#include "cachetail/base/worker.h"
#include "cachetail/journal/letters.h"
#include "cachetail/redis/invalidate.h"

#include <stdatomic.h>

/* After so many trials in a row with one outcome, only a sample of the keys is tried, and the rest
 * are taken to go the same way until one does not. */
#define TRIALS_IN_FULL 1000
#define SAMPLE_ONE_IN 64

typedef struct {
    RedisConnection *connection;
    Invalidator *invalidator;
    bool is_down;
} Line;

struct Replayer {
    const Config *config;
    Journal *journal;
    Router *router;
    Waker *waker;
    Worker *worker;
    atomic_bool busy;
    bool *chosen;
    int64_t *ends;

    /* The round in progress. */
    GMutex lock; /* for `lines` itself, against replayer_interrupt() */
    GArray *lines;
    Topology *topology;
    bool last_outcome;
    size_t streak;
};

static void line_clear(void *data)
{
    Line *line = data;
    invalidator_free(line->invalidator);
    redis_connection_free(line->connection);
}

/* A node that is down costs one time-out a round. */
static Line *reach(Replayer *replayer, size_t node)
{
    Line *line = &g_array_index(replayer->lines, Line, node);
    line->is_down =
        line->is_down ||
        !redis_connect(line->connection, &topology_node(replayer->topology, node)->endpoint, NULL);
    return line->is_down ? NULL : line;
}

/* A trial is only one more delete: the letter stays until its replay has been settled. */
static bool would_succeed(Replayer *replayer, const Letter *letter, Line *line)
{
    if (replayer->streak >= TRIALS_IN_FULL && g_random_int_range(0, SAMPLE_ONE_IN) != 0)
        return replayer->last_outcome;
    Invalidation item = {.key = letter->key, .field = letter->field};
    bool done = invalidate(line->invalidator, &item, 1);
    line->is_down = redis_session(line->connection) == 0;
    replayer->streak = done == replayer->last_outcome ? replayer->streak + 1 : 1;
    replayer->last_outcome = done;
    return done;
}

static bool key_is_due(Replayer *replayer, const Letter *letter)
{
    int node = topology_route(replayer->topology, letter->key);
    if (node == TOPOLOGY_NO_NODE)
        return false;
    /* Each time that its age has doubled it goes anyway, which keeps its error up to date. */
    bool overdue = clock_wall() - letter->last_failed >= letter->last_failed - letter->first_failed;
    size_t end =
        node == TOPOLOGY_EVERY_NODE ? topology_count(replayer->topology) : (size_t)node + 1;
    for (size_t i = MAX(node, 0); i < end; i++) {
        Line *line = reach(replayer, i);
        if (line == NULL || (!overdue && !would_succeed(replayer, letter, line)))
            return false;
    }
    return true;
}

/* The node must take deletes, not just connections. */
static bool range_is_due(Replayer *replayer, const Letter *letter)
{
    int node = topology_find(replayer->topology, letter->node);
    if (node == TOPOLOGY_NO_NODE)
        return true;
    Line *line = reach(replayer, node);
    if (line == NULL)
        return false;
    g_autofree char *key = topology_own_key(replayer->topology, node, "absent");
    Invalidation item = {.key = bytes_of_text(key), .alone = true};
    return invalidate(line->invalidator, &item, 1) || item.outcome == OUTCOME_REFUSED;
}

static bool is_due(const Letter *letter, void *data)
{
    Replayer *replayer = data;
    if (worker_stopping(replayer->worker) ||
        letter->partition >= journal_partitions(replayer->journal) ||
        !replayer->chosen[letter->partition])
        return false;
    if (letter->kind == LETTER_RANGE)
        return range_is_due(replayer, letter);
    return letter->kind == LETTER_KEY && key_is_due(replayer, letter);
}

static void set_lines(Replayer *replayer, size_t count)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&replayer->lock);
    g_array_set_size(replayer->lines, 0);
    for (size_t i = 0; i < count; i++) {
        Line line = {.connection = redis_connection_new(&replayer->config->redis)};
        line.invalidator = invalidator_new(line.connection);
        g_array_append_val(replayer->lines, line);
    }
}

static bool run_round(Replayer *replayer, GError **error)
{
    g_autoptr(Topology) topology = replayer->topology = router_topology(replayer->router, error);
    if (topology == NULL)
        return false;
    replayer->streak = 0;
    set_lines(replayer, topology_count(topology));
    size_t count = 0;
    bool ok = letters_replay(replayer->journal, is_due, replayer, &count, error);
    set_lines(replayer, 0);
    if (count > 0)
        log_info("replaying %zu dead letter%s", count, count == 1 ? "" : "s");
    int64_t first = 0;
    for (unsigned i = 0; ok && count > 0 && i < journal_partitions(replayer->journal); i++)
        ok = !replayer->chosen[i] ||
             journal_bounds(replayer->journal, i, &first, &replayer->ends[i], error);
    return ok;
}

static void replayer_run(Worker *worker, void *data)
{
    Replayer *replayer = data;
    while (worker_wait(worker, NEVER)) {
        if (!replayer->busy)
            continue;
        g_autoptr(GError) error = NULL;
        if (!run_round(replayer, &error) && !worker_stopping(worker))
            log_warning("cannot replay the dead letters: %s", error->message);
        replayer->busy = false;
        waker_wake(replayer->waker);
    }
    replayer->busy = false;
    waker_wake(replayer->waker);
}

Replayer *replayer_new(const Config *config, Journal *journal, Router *router, Waker *waker)
{
    Replayer *replayer = g_new(Replayer, 1);
    *replayer = (Replayer){.config = config,
                           .journal = journal,
                           .router = router,
                           .waker = waker,
                           .chosen = g_new0(bool, journal_partitions(journal)),
                           .ends = g_new0(int64_t, journal_partitions(journal)),
                           .lines = g_array_new(false, false, sizeof(Line))};
    g_array_set_clear_func(replayer->lines, line_clear);
    g_mutex_init(&replayer->lock);
    replayer->worker = worker_start("replayer", replayer_run, replayer);
    return replayer;
}

void replayer_interrupt(Replayer *replayer)
{
    worker_stop(replayer->worker);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&replayer->lock);
    for (size_t i = 0; i < replayer->lines->len; i++)
        redis_interrupt(g_array_index(replayer->lines, Line, i).connection);
}

void replayer_free(Replayer *replayer)
{
    worker_join(replayer->worker);
    g_array_unref(replayer->lines);
    g_mutex_clear(&replayer->lock);
    g_free(replayer->chosen);
    g_free(replayer->ends);
    g_free(replayer);
}

void replayer_start(Replayer *replayer, const bool *chosen)
{
    memcpy(replayer->chosen, chosen, journal_partitions(replayer->journal) * sizeof *chosen);
    replayer->busy = true;
    waker_wake(worker_waker(replayer->worker));
}

bool replayer_is_busy(const Replayer *replayer)
{
    return replayer->busy;
}

int64_t replayer_end(const Replayer *replayer, unsigned partition)
{
    return replayer->ends[partition];
}
