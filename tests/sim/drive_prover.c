#include "drive_prover.h"

#include "agenda.h"
#include "cachetail/ops/freshness.h"
#include "census.h"
#include "model_binlog.h"
#include "model_journal.h"
#include "model_mysql.h"
#include "promise.h"
#include "story.h"

static struct {
    Freshness *freshness; /* NULL unless it runs */
    char journal_id[16];
    unsigned generation;
    const Config *config;
    GArray *scopes; /* the WaitScope of each time that it asked for the binlog's end */

    /* Of the step in hand. */
    Position *end;
    Checkpoint *checkpoint;
    unsigned unread; /* partitions */
    Pb__Progress *progress[MOST_PARTITIONS];
} provers[MOST_TARGETS];
#define prover (provers[agenda_target])

static void begin_step(void *data);

static void forget_step(void)
{
    g_clear_pointer(&prover.end, position_free);
    g_clear_pointer(&prover.checkpoint, checkpoint_free);
    for (size_t i = 0; i < MOST_PARTITIONS; i++)
        g_clear_pointer(&prover.progress[i], progress_free);
}

static void start_afresh(void)
{
    forget_step();
    freshness_free(prover.freshness);
    g_strlcpy(prover.journal_id, broker_id(), sizeof prover.journal_id);
    prover.generation = broker_generation();
    prover.config = setup.config;
    prover.freshness = freshness_new(setup.config, prover.journal_id, setup.partitions);
}

/* The service starts again on a journal that has been lost or restored, and with an edited file. */
static bool goes_on(void)
{
    if (prover.freshness == NULL)
        return false;
    if (prover.generation == broker_generation() && prover.config == setup.config)
        return true;
    start_afresh();
    agenda_after(SECOND, begin_step, NULL);
    return false;
}

static void end_step(void)
{
    forget_step();
    agenda_after(freshness_next_step(prover.freshness, agenda_now()) - agenda_now(), begin_step,
                 NULL);
}

/* The time as of which "user", or every mapping, is proved; or -1. */
static int64_t find_proved_at(bool only_users)
{
    int64_t oldest = NEVER;
    for (size_t i = 0; i < setup.config->mappings->len; i++) {
        const MappingFreshness *known = freshness_of(prover.freshness, i);
        const Mapping *mapping = setup.config->mappings->pdata[i];
        if (!only_users || g_str_equal(mapping->name, "user"))
            oldest = MIN(oldest, known->servers != NULL ? known->proved_at : -1);
    }
    return oldest;
}

static void check_proof(bool only_users, int64_t former)
{
    int64_t proved_at = find_proved_at(only_users);
    for (size_t i = 0; proved_at != former && i < prover.scopes->len; i++) {
        WaitScope scope = g_array_index(prover.scopes, WaitScope, i);
        if (scope.began != proved_at)
            continue;
        scope.only_users = only_users;
        scope.only_masters = true;
        tell("%s is proved fresh as of commit %u", only_users ? "\"user\"" : "every mapping",
             scope.last_commit);
        g_autofree char *stale = promise_find_stale(scope);
        if (stale != NULL)
            story_fail("the proof of freshness stands, but %s", stale);
        census_count(only_users && proved_at > find_proved_at(false) ? SAW_PARTLY_FRESH
                                                                     : SAW_FRESH);
    }
}

static void read_progress(void *data G_GNUC_UNUSED)
{
    if (!goes_on())
        return;
    if (!broker_answers(BROKER_TABLES)) {
        end_step();
        return;
    }
    g_autofree char *name = progress_name(--prover.unread);
    prover.progress[prover.unread] = progress_unpack(broker_get(name), prover.journal_id);
    if (prover.unread > 0) {
        agenda_after(broker_latency(), read_progress, NULL);
        return;
    }
    int64_t users = find_proved_at(true), all = find_proved_at(false);
    freshness_take_progress(prover.freshness, prover.progress, agenda_instant());
    check_proof(true, users);
    check_proof(false, all);
    end_step();
}

static void append_barriers(void)
{
    g_autoptr(PackedRecords) barriers = freshness_barriers(prover.freshness, agenda_instant());
    if (barriers != NULL && broker_append_own(barriers))
        freshness_appended(prover.freshness, barriers, agenda_instant());
    prover.unread = setup.partitions;
    if (freshness_wants_progress(prover.freshness))
        agenda_after(broker_latency(), read_progress, NULL);
    else
        end_step();
}

static void read_history(void *data G_GNUC_UNUSED)
{
    if (!goes_on())
        return;
    if (shop_answers(VISIBILITY_SOURCE) && broker_answers(BROKER_TABLES)) {
        g_autoptr(HistoryFacts) history = shop_history_facts();
        Pb__Catalog *catalog = catalog_unpack_mappings(broker_get(CATALOG_NAME));
        freshness_take_history(prover.freshness, prover.checkpoint, history, catalog, NULL);
        pb__catalog__free_unpacked(catalog, NULL);
    }
    append_barriers();
}

static void read_checkpoint(void *data G_GNUC_UNUSED)
{
    if (!goes_on())
        return;
    int64_t asked_at = g_array_index(prover.scopes, WaitScope, prover.scopes->len - 1).began;
    bool answers = broker_answers(BROKER_TABLES);
    prover.checkpoint = answers ? checkpoint_unpack(broker_get(CHECKPOINT_NAME)) : NULL;
    if (answers && freshness_take_checkpoint(prover.freshness, asked_at, 0, prover.end,
                                             prover.checkpoint, NULL))
        agenda_after(dice_span(100, 10 * MILLISECOND), read_history, NULL);
    else
        append_barriers();
}

static void begin_step(void *data G_GNUC_UNUSED)
{
    if (!goes_on())
        return;
    if (freshness_wants_end(prover.freshness, agenda_now()) == END_UNWANTED ||
        !shop_answers(VISIBILITY_SOURCE)) {
        append_barriers();
        return;
    }
    WaitScope scope = promise_scope_now();
    g_array_append_val(prover.scopes, scope);
    prover.end = shop_end();
    agenda_after(broker_latency(), read_checkpoint, NULL);
}

void prover_begin(void)
{
    if (!dice_percent(50))
        return;
    prover.scopes =
        agenda_adopt(g_array_new(false, false, sizeof(WaitScope)), (GDestroyNotify)g_array_unref);
    start_afresh();
    agenda_after(dice_between(0, SECOND), begin_step, NULL);
}

bool prover_has_proved(int64_t time)
{
    return prover.freshness == NULL || find_proved_at(false) >= time;
}

void prover_end(void)
{
    forget_step();
    g_clear_pointer(&prover.freshness, freshness_free);
}
