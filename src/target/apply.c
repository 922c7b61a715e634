#include "cachetail/target/apply.h"

#include "cachetail/base/worker.h"
#include "engine.h"

#include <stdatomic.h>

#define STOP_PATIENCE (2 * SECOND)

struct Apply {
    Engine engine;
    Worker *worker;
    EarlyDeletes *early;
    atomic_bool is_ready;
};

static void collect_errands(Engine *engine)
{
    for (Errand *errand; (errand = clerk_collect(engine->clerk)) != NULL;) {
        if (errand->kind == ERRAND_SWEEP) {
            recovery_take_errand(engine, errand);
            continue;
        }
        if (errand->kind == ERRAND_FILE)
            delivery_take_errand(errand);
        else
            partition_take_errand(errand);
        g_free(errand);
    }
}

/* Watermarks are probed before parcels are tried again, so a node that has come back is judged on
 * what it had acknowledged when it left. */
static void turn(Engine *engine)
{
    engine->now = clock_now();
    engine->wake_at = NEVER;
    nodes_collect(engine);
    refreshes_tend(engine);
    collect_errands(engine);
    partitions_follow_claim(engine);
    size_t server = 0;
    for (ServerView *view; poller_take(engine->poller, &server, &view);)
        visibility_take(engine->visibility, engine->now, server, view);
    passes_tend(engine);
    for (Poll poll; visibility_next_poll(engine->visibility, engine->now, &poll, &engine->wake_at);)
        poller_start(engine->poller, poll);
    debts_announce(engine);
    redos_tend(engine);
    recoveries_tend(engine);
    replays_tend(engine);
    partitions_tend(engine);
    nodes_tend(engine);
    meter_tend(engine);
}

static void save_and_drop_all(Engine *engine)
{
    for (unsigned i = 0; i < engine->partition_count; i++) {
        if (partition_find(engine, i) != NULL)
            partition_save(engine->partitions[i]);
        if (engine->partitions[i] != NULL)
            partition_drop(engine->partitions[i]);
    }
}

static void await_journal(Engine *engine)
{
    int64_t deadline = clock_now() + STOP_PATIENCE;
    while (!clerk_is_idle(engine->clerk) || replayer_is_busy(engine->replayer)) {
        if (clock_now() >= deadline) {
            log_warning("stopping without saving the progress: the journal does not answer");
            journal_interrupt(engine->journal);
            return;
        }
        waker_wait(engine->waker, deadline);
    }
}

static void wind_up(Engine *engine)
{
    replayer_interrupt(engine->replayer);
    save_and_drop_all(engine);
    refreshes_stop(engine);
    nodes_stop(engine);
    await_journal(engine);
    clerk_close(engine->clerk);
    collect_errands(engine);
    recoveries_abandon(engine);
    clerk_free(engine->clerk);
    replayer_free(engine->replayer);
    router_free(engine->router);
    poller_free(engine->poller);
    visibility_free(engine->visibility);
    g_rand_free(engine->random);
    g_free(engine->left_out);
    g_free(engine->announced_left_out);
    g_free(engine->partitions);
}

/* All that may wake the thread is freed on it, since the waker goes with the worker. */
static void apply_run(Worker *worker, void *data)
{
    Apply *apply = data;
    Engine *engine = &apply->engine;
    while (!apply->is_ready && worker_wait(worker, NEVER))
        continue;
    if (apply->is_ready) {
        do
            turn(engine);
        while (engine->wake_at == 0 ? !worker_stopping(worker)
                                    : worker_wait(worker, engine->wake_at));
        wind_up(engine);
    }
    g_clear_pointer(&engine->first_cursor, journal_cursor_free);
    g_clear_pointer(&engine->settle_cursor, journal_cursor_free);
    g_clear_pointer(&engine->redo_cursor, journal_cursor_free);
    g_clear_pointer(&engine->claim, journal_claim_free);
}

static bool open_journal_parts(Engine *engine, GError **error)
{
    engine->claim = journal_claim(engine->journal, ROLE_APPLY, engine->waker, error);
    if (engine->claim != NULL)
        engine->first_cursor = journal_cursor_new(engine->journal, engine->waker, error);
    if (engine->first_cursor != NULL)
        engine->settle_cursor = journal_cursor_new(engine->journal, engine->waker, error);
    return engine->settle_cursor != NULL;
}

Apply *apply_start(const Config *config, Journal *journal, GError **error)
{
    Apply *apply = g_new0(Apply, 1);
    Engine *engine = &apply->engine;
    *engine = (Engine){.config = config, .journal = journal};
    apply->worker = worker_start("apply", apply_run, apply);
    engine->waker = worker_waker(apply->worker);
    if (!open_journal_parts(engine, error)) {
        apply_stop(apply);
        return NULL;
    }
    engine->partition_count = journal_partitions(journal);
    engine->partitions = g_new0(Partition *, engine->partition_count);
    engine->visibility =
        visibility_new(1 + config->mysql.replicas.count, engine->random = g_rand_new());
    engine->poller = poller_new(&config->mysql, engine->waker);
    engine->left_out = g_new0(bool, config->mysql.replicas.count);
    engine->announced_left_out = g_new0(bool, config->mysql.replicas.count);
    engine->router = router_new(&config->redis, engine->waker);
    engine->clerk = clerk_new(journal, engine->claim, engine->waker);
    engine->replayer = replayer_new(config, journal, engine->router, engine->waker);
    apply->early = early_deletes_start(&config->redis, engine->router);
    nodes_start(engine);
    meter_start(engine);
    refreshes_start(engine);
    apply->is_ready = true;
    waker_wake(engine->waker);
    return apply;
}

EarlyDeletes *apply_early_deletes(Apply *apply)
{
    return apply->early;
}

bool apply_leads(Apply *apply)
{
    return journal_claim_holds(apply->engine.claim, 0);
}

void apply_stop(Apply *apply)
{
    if (apply == NULL)
        return;
    g_clear_pointer(&apply->early, early_deletes_stop);
    worker_join(apply->worker);
    g_free(apply);
}
