#include "drive_commands.h"

#include "agenda.h"
#include "cachetail/source/checkpoint.h"
#include "cachetail/target/last_checks.h"
#include "cachetail/target/proof.h"
#include "census.h"
#include "model_binlog.h"
#include "model_journal.h"
#include "model_mysql.h"
#include "story.h"

#define LONGEST_PAUSE (400 * MILLISECOND)

typedef struct {
    WaitReport report;
    WaitScope scope;
    unsigned number;
    char journal_id[16];
    unsigned generation;
    int64_t deadline;
    int64_t pause;

    Position *target; /* the first end of the binlog */
    Position *end;
    Checkpoint *checkpoint;

    Proof *proof;
    bool has_barriers;
    GHashTable *last_checks; /* as it began; NULL in its second proof */
} SimWait;

static const char *mapping_of(const SimWait *wait)
{
    return wait->scope.only_users ? "user" : NULL;
}

static void fail_wait(SimWait *wait)
{
    tell("wait %u fails: %s", wait->number, wait->report.pending);
    wait->report.outcome = WAIT_FAILED;
    census_count(SAW_WAIT_FAILED);
}

static void look_again(SimWait *wait, const char *pending, AgendaCall round)
{
    g_strlcpy(wait->report.pending, pending, sizeof wait->report.pending);
    wait->pause = MIN(wait->pause * 5 / 4, LONGEST_PAUSE);
    if (agenda_now() >= wait->deadline)
        fail_wait(wait);
    else
        agenda_after(dice_between(0, wait->pause), round, wait);
}

/* Every call to a journal that has been lost fails. */
static bool has_lost_journal(SimWait *wait)
{
    if (wait->generation == broker_generation())
        return false;
    g_strlcpy(wait->report.pending, "the journal is lost", sizeof wait->report.pending);
    fail_wait(wait);
    return true;
}

/* ---- The apply role's half ---- */

static void begin_round(void *data);

static void read_end(void *data);

static GHashTable *read_last_checks(const SimWait *wait)
{
    g_autofree char *name = progress_name(0);
    g_autoptr(Pb__Progress) progress = progress_unpack(broker_get(name), wait->journal_id);
    return last_checks_read(progress != NULL ? progress->sweeps : NULL);
}

static void succeed(SimWait *wait)
{
    g_autoptr(GHashTable) before = g_steal_pointer(&wait->last_checks);
    g_autoptr(GHashTable) now = read_last_checks(wait);
    if (before != NULL && last_checks_have_changed(before, now, setup.config, NULL)) {
        tell("wait %u needs a second proof", wait->number);
        census_count(SAW_SECOND_PROOF);
        g_clear_pointer(&wait->target, position_free);
        g_clear_pointer(&wait->proof, proof_free);
        wait->has_barriers = false;
        agenda_after(dice_span(100, 10 * MILLISECOND), read_end, wait);
        return;
    }
    tell("wait %u SUCCEEDS", wait->number);
    g_autofree char *stale = promise_find_stale(wait->scope);
    if (stale != NULL)
        story_fail("wait %u succeeds, but %s", wait->number, stale);
    wait->report.outcome = WAIT_PROVED;
    census_count(SAW_WAIT_PROVED);
}

static void end_round(SimWait *wait)
{
    const char *pending = NULL;
    ProofState state = proof_end_round(wait->proof, &pending);
    if (state == PROOF_HOLDS) {
        succeed(wait);
        return;
    }
    if (state == PROOF_HOPELESS)
        wait->deadline = agenda_now();
    look_again(wait, pending, begin_round);
}

static void read_progress(void *data)
{
    SimWait *wait = data;
    unsigned partition = 0;
    if (has_lost_journal(wait))
        return;
    if (!proof_next_partition(wait->proof, &partition) || !broker_answers(BROKER_TABLES)) {
        end_round(wait);
        return;
    }
    g_autofree char *name = progress_name(partition);
    g_autoptr(Pb__Progress) progress = progress_unpack(broker_get(name), wait->journal_id);
    proof_take(wait->proof, progress, agenda_instant());
    agenda_after(broker_latency(), read_progress, wait);
}

static void begin_round(void *data)
{
    SimWait *wait = data;
    if (has_lost_journal(wait))
        return;
    g_autoptr(PackedRecords) barriers = proof_barriers(wait->proof, agenda_instant());
    if (barriers != NULL && broker_append_own(barriers)) {
        proof_appended(wait->proof, barriers, agenda_instant());
        wait->has_barriers = true;
    }
    if (wait->has_barriers)
        agenda_after(broker_latency(), read_progress, wait);
    else
        look_again(wait, "the barriers cannot be appended", begin_round);
}

/* ---- The tail's half ---- */

static void read_history(void *data)
{
    SimWait *wait = data;
    if (has_lost_journal(wait))
        return;
    if (!shop_answers(VISIBILITY_SOURCE) || !broker_answers(BROKER_TABLES)) {
        look_again(wait, "a server does not answer", read_end);
        return;
    }
    g_autoptr(HistoryFacts) history = shop_history_facts();
    g_autoptr(GError) error = NULL;
    if (!checkpoint_is_complete(wait->checkpoint, history, broker_get(CATALOG_NAME), setup.config,
                                mapping_of(wait), &error)) {
        look_again(wait, error->message, read_end);
        return;
    }
    tell("wait %u has seen the tail arrive", wait->number);
    wait->proof = proof_new(setup.config, wait->journal_id, setup.partitions,
                            (ProofScope){mapping_of(wait), wait->scope.all_passes}, wait->deadline);
    agenda_after(broker_latency(), begin_round, wait);
}

static void read_checkpoint(void *data)
{
    SimWait *wait = data;
    if (!broker_answers(BROKER_TABLES)) {
        look_again(wait, "the journal does not answer", read_end);
        return;
    }
    g_clear_pointer(&wait->checkpoint, checkpoint_free);
    wait->checkpoint = checkpoint_unpack(broker_get(CHECKPOINT_NAME));
    g_autoptr(GError) error = NULL;
    if (checkpoint_has_reached(wait->checkpoint, wait->target, wait->end, &error))
        agenda_after(dice_span(100, 10 * MILLISECOND), read_history, wait);
    else
        look_again(wait, error->message, read_end);
}

static void read_end(void *data)
{
    SimWait *wait = data;
    if (!shop_answers(VISIBILITY_SOURCE)) {
        look_again(wait, "MySQL does not answer", read_end);
        return;
    }
    position_free(wait->end);
    wait->end = shop_end();
    if (wait->target == NULL)
        wait->target = position_copy(wait->end);
    agenda_after(broker_latency(), read_checkpoint, wait);
}

static void sim_wait_free(void *data)
{
    SimWait *wait = data;
    position_free(wait->target);
    position_free(wait->end);
    g_clear_pointer(&wait->checkpoint, checkpoint_free);
    g_clear_pointer(&wait->proof, proof_free);
    g_clear_pointer(&wait->last_checks, g_hash_table_unref);
    g_free(wait);
}

const WaitReport *command_wait(int64_t timeout, bool only_users)
{
    SimWait *wait = agenda_adopt(g_new0(SimWait, 1), sim_wait_free);
    wait->scope = promise_scope_now();
    wait->scope.only_users = only_users;
    wait->scope.all_passes = setup.config->delays.count > 1 && dice_percent(50);
    wait->number = dice_between(100, 999);
    g_strlcpy(wait->journal_id, broker_id(), sizeof wait->journal_id);
    wait->generation = broker_generation();
    wait->last_checks = read_last_checks(wait);
    wait->deadline = agenda_now() + timeout;
    wait->pause = 20 * MILLISECOND;
    tell("wait %u begins%s%s, after commit %u", wait->number,
         wait->scope.all_passes ? " with --all" : "", only_users ? " for the mapping \"user\"" : "",
         wait->scope.last_commit);
    agenda_after(dice_span(100, 10 * MILLISECOND), read_end, wait);
    return &wait->report;
}

/* ---- The others ---- */

void command_replay_letters(void)
{
    if (g_tree_nnodes(broker_letters()) == 0 || !broker_answers(BROKER_TABLES))
        return;
    tell("the operator replays the dead letters");
    g_autoptr(PackedRecords) records = letters_pack_replay(broker_letters(), agenda_instant().wall);
    broker_append_own(records);
    census_count(SAW_MANUAL_REPLAY);
}

void command_start_sweep(void)
{
    GBytes *stored = broker_get(SHAPES_NAME);
    g_autoptr(Pb__Record) shapes =
        stored != NULL ? record_unpack(bytes_of_block(stored), NULL) : NULL;
    if (shapes == NULL || shapes->n_sweeps == 0)
        return;
    tell("the operator starts a sweep");
    SweepOrder order = {.cause = PB__SWEEP__CAUSE__REQUESTED,
                        .reason = "it was asked for",
                        .wall = agenda_instant().wall};
    promise_allow_sweeps(order.cause);
    g_autoptr(PackedRecords) records =
        sweeps_pack(shapes->sweeps + dice_below(shapes->n_sweeps), 1, &order);
    broker_append_own(records);
}

bool command_pause_sweeps(bool pauses)
{
    if (pauses == (broker_get(SWEEPS_PAUSED_NAME) != NULL))
        return true;
    tell("the operator %s sweeps", pauses ? "pauses" : "resumes");
    g_autoptr(GBytes) value = pauses ? g_bytes_new_static("1", 1) : NULL;
    if (pauses)
        census_count(SAW_PAUSE);
    return broker_put(SWEEPS_PAUSED_NAME, value);
}
