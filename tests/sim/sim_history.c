#include "sim_history.h"

#include "agenda.h"
#include "cachetail/base/hash.h"
#include "drive_commands.h"
#include "drive_prover.h"
#include "drive_source.h"
#include "drive_target.h"
#include "incidents.h"
#include "model_journal.h"
#include "model_mysql.h"
#include "model_readers.h"
#include "story.h"

/* How long each thing that must happen once the faults have stopped may take. */
#define PATIENCE (90 * SECOND)
/* Two rounds of the idle checks of the watermark, and a little more. */
#define QUIET_TIME (7 * SECOND)
/* By then every server shows every commit, so that a reader has nothing old to find. */
#define READERS_LINGER (3 * SECOND / 2)
#define BETWEEN_REPLAYS (15 * SECOND)

static int64_t next_replay[MOST_TARGETS];

static void pass_time(int64_t duration)
{
    agenda_run_until(agenda_now() + duration);
}

/* With auto_replay = "never", an operator has to step in. A letter stays until its replay has
 * ended, and each further replay is more work, so the operator gives it time. */
static void pass_time_attended(void)
{
    pass_time(SECOND);
    if (setup.config->auto_replay != NEVER || agenda_now() < next_replay[agenda_target] ||
        g_tree_nnodes(broker_letters()) == 0 || !dice_percent(30))
        return;
    command_replay_letters();
    next_replay[agenda_target] = agenda_now() + BETWEEN_REPLAYS;
}

static void await_tail(void)
{
    int64_t deadline = agenda_now() + PATIENCE;
    for (; !tailer_has_been_ready(); pass_time(50 * MILLISECOND))
        if (agenda_now() > deadline)
            story_fail("the tail does not start");
}

static char *find_wrong_value(void)
{
    WaitScope scope = promise_scope_now();
    scope.began = NEVER;
    scope.all_passes = true;
    char *stale = promise_find_stale(scope);
    return stale != NULL ? stale : promise_find_lost_value();
}

/* The cache must come right with no `wait` to prompt a look at it. */
static void await_fresh_cache(void)
{
    for (int64_t deadline = agenda_now() + PATIENCE;; pass_time_attended()) {
        g_autofree char *wrong = find_wrong_value();
        if (wrong == NULL)
            return;
        if (agenda_now() > deadline)
            story_fail("the faults stopped long ago, and %s", wrong);
    }
}

/* A wait gives up early on dead letters that nothing is going to replay, so it is tried again. */
static void await_proof(void)
{
    int64_t deadline = agenda_now() + PATIENCE;
    const WaitReport *wait = command_wait(PATIENCE, false);
    while (wait->outcome != WAIT_PROVED) {
        if (agenda_now() > deadline)
            story_fail("the faults stopped long ago, and wait still finds that %s", wait->pending);
        if (wait->outcome == WAIT_FAILED && setup.config->auto_replay != NEVER)
            story_fail("the faults have stopped, and wait fails: %s", wait->pending);
        if (wait->outcome == WAIT_FAILED)
            wait = command_wait(PATIENCE, false);
        pass_time_attended();
    }
}

static void await_freshness(int64_t time)
{
    for (int64_t deadline = agenda_now() + PATIENCE; !prover_has_proved(time); pass_time_attended())
        if (agenda_now() > deadline)
            story_fail("wait succeeded long ago, and the proof of freshness has not come back");
    prover_end();
}

static void await_quiet(void)
{
    int64_t deadline = agenda_now() + PATIENCE;
    for (; agenda_now() < promise_last_work() + setup.config->last_delay + QUIET_TIME;
         pass_time_attended())
        if (agenda_now() > deadline)
            story_fail("wait succeeded long ago, and the work does not end");
    g_autofree char *wrong = find_wrong_value();
    if (wrong != NULL)
        story_fail("all is quiet, and %s", wrong);
}

/* ---- The targets' lives ---- */

static bool is_there[MOST_TARGETS];

static void open_target(void)
{
    is_there[agenda_target] = true;
    readers_begin();
    prover_begin();
    incidents_begin();
}

/* One that has no name has no origin either, and reads the journal from its start. */
static void add_target(G_GNUC_UNUSED void *data)
{
    if (broker_get(CHECKPOINT_NAME) == NULL)
        return;
    tell("the target is added");
    if (setup.config->target != NULL)
        broker_add_target();
    promise_pass_over_commits();
    appliers_begin();
    open_target();
    census_count(SAW_LATE_TARGET);
}

static void take_target_down(G_GNUC_UNUSED void *data)
{
    tell("FAULT: the target is down until the other has finished");
    incidents_note_restart();
    appliers_keep_down(true);
    census_count(SAW_DOWN_TARGET);
}

static void remove_target(G_GNUC_UNUSED void *data)
{
    tell("the target is removed");
    is_there[agenda_target] = false;
    incidents_end();
    readers_end();
    prover_end();
    appliers_keep_down(true);
    census_count(SAW_REMOVED_TARGET);
}

static void begin_target(void)
{
    static const AgendaCall fates[FATE_COUNT] = {[FATE_ADDED_LATE] = add_target,
                                                 [FATE_DOWN] = take_target_down,
                                                 [FATE_REMOVED] = remove_target};
    is_there[agenda_target] = false;
    next_replay[agenda_target] = 0;
    if (setup.fate != FATE_ADDED_LATE)
        open_target();
    if (setup.fate != FATE_STAYS)
        agenda_after(dice_between(0, setup.length * 3 / 4), fates[setup.fate], NULL);
}

static void await_target(bool has_waited)
{
    appliers_keep_down(false);
    if (!has_waited)
        await_fresh_cache();
    await_proof();
    await_freshness(agenda_now());
}

static void await_targets(void)
{
    bool waits_at_once = dice_percent(50);
    FOR_EACH_TARGET
        if (is_there[agenda_target]) {
            incidents_end();
            if (waits_at_once)
                command_wait(10 * SECOND, false);
        }
    pass_time(READERS_LINGER);
    FOR_EACH_TARGET
        readers_end();
    FOR_EACH_TARGET
        if (is_there[agenda_target])
            await_target(waits_at_once);
    FOR_EACH_TARGET
        if (is_there[agenda_target])
            await_quiet();
}

void sim_history_run(uint64_t seed, Census *census)
{
    bytes_hash_seed(seed);
    census_open(census, incidents_observe);
    agenda_begin(seed);
    story_begin(seed);
    setup_draw();
    keyspace_begin();
    promise_begin();
    shop_begin();
    broker_begin(appliers_wake);
    FOR_EACH_TARGET {
        cache_begin();
        if (setup.fate != FATE_ADDED_LATE)
            appliers_begin();
    }
    tailer_begin();

    /* The first start evicts nothing, so nothing may change before it. */
    await_tail();
    FOR_EACH_TARGET
        begin_target();
    pass_time(setup.length);
    await_targets();

    tell("THE END");
    tailer_end();
    FOR_EACH_TARGET
        appliers_end();
    agenda_end();
    census->histories++;
}
