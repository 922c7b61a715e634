#include "engine.h"

/* More repayments than a worker can have ended without saving, so that no number is used twice. */
#define UNSAVED_REPAYMENTS 65536

Partition *partition_find(const Engine *engine, unsigned number)
{
    Partition *partition = number < engine->partition_count ? engine->partitions[number] : NULL;
    return partition != NULL && partition->is_loaded ? partition : NULL;
}

Partition *partition_ref(Partition *partition)
{
    return g_rc_box_acquire(partition);
}

static void partition_clear(void *data)
{
    Partition *partition = data;
    gates_free(partition->gates);
    g_free(partition->creditors);
    g_clear_pointer(&partition->witnesses, g_ptr_array_unref);
    g_clear_pointer(&partition->sound_identities, g_hash_table_unref);
}

void partition_unref(Partition *partition)
{
    g_rc_box_release_full(partition, partition_clear);
}

int64_t partition_settled(const Partition *partition)
{
    const GList *oldest = partition->unsettled.head;
    return oldest != NULL ? ((const Delivery *)oldest->data)->offset : partition->settle_next;
}

static Errand *errand_new(Partition *partition, ErrandKind kind)
{
    Errand *errand = g_new0(Errand, 1);
    errand->kind = kind;
    errand->partition = partition->number;
    errand->owner = partition_ref(partition);
    return errand;
}

/* ---- Coming and going ---- */

static bool server_shows(void *data, size_t server, const Position *position, int64_t known_at)
{
    return visibility_shows(data, server, position, known_at);
}

/* Why what was stored cannot be relied on, or NULL. */
static const char *find_loss(const Engine *engine, const Errand *errand)
{
    const Pb__Progress *stored = errand->load.progress;
    if (stored == NULL)
        return errand->load.first > 0 ? "the progress is lost, and the journal has dropped records"
                                      : NULL;
    if (!g_str_equal(stored->journal, journal_id(engine->journal)))
        return "the progress is not this journal's";
    if (stored->settled > errand->load.end || stored->settled < 0)
        return "the journal has lost its latest records";
    return NULL;
}

static void start_sweeper(Engine *engine, const Pb__SweepSet *saved)
{
    engine->sweeper = sweeper_new(&(SweeperSetup){.config = engine->config,
                                                  .journal = engine->journal,
                                                  .router = engine->router,
                                                  .waker = engine->waker,
                                                  .refused = clerk_take_refusal,
                                                  .data = engine->clerk});
    sweeper_restore(engine->sweeper, saved);
}

static void take_up(Partition *partition, const Errand *errand)
{
    Engine *engine = partition->engine;
    const Config *config = engine->config;
    const char *loss = find_loss(engine, errand);
    Pb__Progress blank = PB__PROGRESS__INIT;
    blank.settled = errand->load.first;
    blank.first_start = loss != NULL ? -1 : 0;
    const Pb__Progress *stored =
        errand->load.progress != NULL && loss == NULL ? errand->load.progress : &blank;

    partition->first_next = partition->settle_next = stored->settled;
    partition->verified = partition->saved_verified = stored->verified;
    partition->recovery_end = partition->saved_recovery_end = stored->recovery_end;
    partition->first_start = stored->first_start;
    partition->repayments_begun = partition->repayments_ended =
        stored->repayments + (stored->n_owed > 0 ? UNSAVED_REPAYMENTS : 0);
    partition->replay_at = NEVER;
    partition->creditors = g_new0(Creditor, config->mysql.replicas.count);
    partition->gates = gates_new(&(GatesSetup){.settle = config->settle,
                                               .replica_timeout = config->mysql.replica_timeout,
                                               .replicas = config->mysql.replicas.count,
                                               .left_out = engine->left_out,
                                               .shows = server_shows,
                                               .data = engine->visibility},
                                 stored->settled);
    gates_forget_history(partition->gates, stored->history_start);
    debts_restore(partition, stored);
    witnesses_restore(partition, stored);
    if (partition->number == 0)
        start_sweeper(engine, stored->sweeps);
    journal_cursor_seek(engine->first_cursor, partition->number, stored->settled);
    journal_cursor_seek(engine->settle_cursor, partition->number, stored->settled);
    partition->is_loaded = partition->changed = true;
    log_info("applying partition %u from offset %" PRId64, partition->number, stored->settled);
    replays_request(partition);
    if (loss != NULL)
        recovery_request(partition, NULL, loss);
}

/* Nothing is saved: the next owner may have begun, and it can repeat what we did since last time.
 */
void partition_drop(Partition *partition)
{
    Engine *engine = partition->engine;
    partition->is_dropped = true;
    engine->partitions[partition->number] = NULL;
    if (partition->is_loaded) {
        journal_cursor_drop(engine->first_cursor, partition->number);
        journal_cursor_drop(engine->settle_cursor, partition->number);
        if (engine->unripe != NULL && engine->unripe->partition == partition)
            g_clear_pointer(&engine->unripe, delivery_release);
        redos_abandon(partition);
    }
    if (partition->number == 0) {
        g_clear_pointer(&engine->sweeper, sweeper_free);
        meter_show_sweeps(NULL);
    }
    partition_unref(partition);
}

void partitions_follow_claim(Engine *engine)
{
    g_autofree Errand **loads = NULL;
    size_t count = 0;
    for (unsigned i = 0; i < engine->partition_count; i++) {
        bool holds = journal_claim_holds(engine->claim, i);
        if (!holds && engine->partitions[i] != NULL) {
            log_info("partition %u is no longer ours", i);
            partition_drop(engine->partitions[i]);
        } else if (holds && engine->partitions[i] == NULL) {
            Partition *partition = engine->partitions[i] = g_rc_box_new0(Partition);
            *partition = (Partition){.engine = engine, .number = i};
            loads = g_renew(Errand *, loads, count + 1);
            loads[count++] = errand_new(partition, ERRAND_LOAD);
        }
    }
    if (count > 0)
        clerk_submit_all(engine->clerk, loads, count);
}

/* ---- Progress ---- */

static GByteArray *pack_progress(const Partition *partition)
{
    Engine *engine = partition->engine;
    Pb__Progress progress = PB__PROGRESS__INIT;
    progress.journal = (char *)journal_id(engine->journal);
    progress.applied = partition->first_next;
    const GList *oldest = partition->undelivered.head;
    progress.delivered = oldest != NULL ? ((Delivery *)oldest->data)->offset : progress.applied;
    progress.settled = partition_settled(partition);
    progress.verified = partition->verified;
    progress.next_replay = replays_next(partition);
    progress.recovery_end = partition->recovery_end;
    progress.first_start = partition->first_start;
    progress.history_start = gates_history_start(partition->gates);
    progress.repayments = partition->repayments_begun;
    if (partition->number == 0) {
        progress.sweeps = sweeper_save(engine->sweeper);
        meter_show_sweeps(progress.sweeps);
    }
    GByteArray *packed = g_byte_array_new();
    progress_append(packed, &progress);
    debts_append(partition, packed);
    witnesses_append(partition, packed);
    if (progress.sweeps != NULL)
        pb__sweep_set__free_unpacked(progress.sweeps, NULL);
    return packed;
}

void partition_save(Partition *partition)
{
    if (partition->recoveries > 0)
        return;
    Errand *errand = errand_new(partition, ERRAND_SAVE);
    errand->save.progress = pack_progress(partition);
    int64_t owed = debts_lowest(partition, true);
    int64_t unread = redos_lowest(partition);
    errand->save.release = MIN(partition_settled(partition), MIN(owed, unread));
    partition->is_saving = true;
    partition->changed = false;
    partition->saved_at = partition->engine->now;
    partition->saved_verified = partition->verified;
    partition->saving_recovery_end = partition->recovery_end;
    clerk_submit(partition->engine->clerk, errand);
}

void partition_take_errand(Errand *errand)
{
    Partition *partition = errand->owner;
    if (errand->kind == ERRAND_SAVE) {
        partition->is_saving = false;
        partition->saved_recovery_end = partition->saving_recovery_end;
        g_byte_array_unref(errand->save.progress);
    } else {
        if (!partition->is_dropped)
            take_up(partition, errand);
        progress_free(errand->load.progress);
    }
    partition_unref(partition);
}

static bool wants_save(Partition *partition)
{
    if (partition->is_saving)
        return false;
    if (partition->saved_recovery_end != partition->recovery_end ||
        (partition->saved_verified < partition->barrier_end &&
         partition->barrier_end <= partition->verified))
        return true;
    return engine_is_due(partition->engine,
                         partition->saved_at + (partition->changed ? TICK : BEAT));
}

void partitions_tend(Engine *engine)
{
    uint64_t version = engine->sweeper != NULL ? sweeper_version(engine->sweeper) : 0;
    if (engine->sweeper != NULL && version != engine->sweeper_version)
        engine->partitions[0]->changed = true;
    engine->sweeper_version = version;
    for (unsigned i = 0; i < engine->partition_count; i++) {
        Partition *partition = partition_find(engine, i);
        if (partition == NULL)
            continue;
        debts_tend(partition);
        witnesses_tend(partition);
        if (wants_save(partition))
            partition_save(partition);
    }
}
