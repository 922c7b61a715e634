#include "cachetail/target/wait.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/base/message.h"
#include "cachetail/target/progress.h"

#include <inttypes.h>

#define SHORTEST_POLL (5 * MILLISECOND)
#define LONGEST_POLL (100 * MILLISECOND)
/* A worker that has just lost a partition may store old progress over the new owner's. Another
 * barrier makes that one write again. */
#define NUDGE (5 * SECOND)

typedef struct {
    Journal *journal;
    const char *mapping;
    int64_t deadline;
    unsigned count;
    int64_t *ends; /* the offset after each partition's barrier */
    bool *is_done;
    int64_t sweeps_end; /* partition 0 must also reach the sweeps that recoveries have appended */

    /* Of the last look. */
    GString *owed;
    bool is_hopeless;
    bool is_settled; /* every partition is, so all the dead letters have been counted */
} Wait;

static bool append_barriers(Wait *wait, bool is_first, GError **error)
{
    Pb__Record record = PB__RECORD__INIT;
    record.kind = PB__RECORD__KIND__BARRIER;
    record.time = clock_wall();
    g_autoptr(GBytes) packed = message_pack(&record.base);
    g_autofree JournalEntry *entries = g_new(JournalEntry, wait->count);
    size_t count = 0;
    for (unsigned i = 0; i < wait->count; i++)
        if (!wait->is_done[i])
            entries[count++] = (JournalEntry){.partition = i, .record = bytes_of_block(packed)};
    if (!journal_append(wait->journal, entries, count, error))
        return false;
    for (size_t i = 0; is_first && i < count; i++)
        wait->ends[entries[i].partition] = entries[i].offset + 1;
    return true;
}

/* Partitions mostly owe the same things, which are said once. */
G_GNUC_PRINTF(2, 3) static void owe(Wait *wait, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (strstr(wait->owed->str, text) == NULL)
        g_string_append_printf(wait->owed, "%s%s", wait->owed->len > 0 ? "; " : "", text);
}

static bool counts(const Wait *wait, const char *mapping)
{
    return wait->mapping == NULL || mapping[0] == '\0' || g_str_equal(mapping, wait->mapping);
}

static bool check_cursors(Wait *wait, const Pb__Progress *progress, int64_t end)
{
    if (progress->verified >= end)
        return true;
    bool explained = false;
    for (size_t i = 0; i < progress->n_nodes; i++) {
        if (progress->nodes[i]->error[0] != '\0') {
            owe(wait, "Redis is not answering as it should (%s)", progress->nodes[i]->error);
            explained = true;
        }
    }
    if (progress->applied < end)
        owe(wait, "the first pass has not come this far (is the apply role running?)");
    else if (progress->settled < end && !explained)
        owe(wait, "the settle pass has not come this far (it waits until MySQL and its replicas "
                  "show each change, then for `settle`, then for Redis)");
    else if (!explained)
        owe(wait, "Redis's watermark has not been confirmed");
    return false;
}

static bool check_sweeps(Wait *wait, const Pb__SweepSet *sweeps, int64_t end)
{
    bool clear = true;
    for (size_t i = 0; sweeps != NULL && i < sweeps->n_pending; i++) {
        const Pb__PendingSweep *pending = sweeps->pending[i];
        const char *mapping = pending->sweep != NULL ? pending->sweep->mapping : "";
        if (!pending->settles || pending->settle_offset >= end || !counts(wait, mapping))
            continue;
        clear = false;
        if (sweeps->paused)
            owe(wait, "a sweep of \"%s\" is paused (see `cachetail sweep resume`)", mapping);
        else if (pending->error[0] != '\0')
            owe(wait, "a sweep of \"%s\" is held up (%s)", mapping, pending->error);
        else
            owe(wait, "a sweep of \"%s\" is still running", mapping);
    }
    return clear;
}

static bool check_replicas(Wait *wait, const Pb__Progress *progress, int64_t end)
{
    bool clear = true;
    for (size_t i = 0; i < progress->n_owed; i++) {
        if (progress->owed[i]->from < end) {
            owe(wait, "replica %s is behind, and is still owed its settle pass",
                progress->owed[i]->replica);
            clear = false;
        }
    }
    return clear;
}

/* A node that answers again has its letters replayed at once, and that may happen at any time. */
static bool replays_in_time(const Wait *wait, const Pb__Progress *progress)
{
    if (progress->next_replay == 0)
        return false;
    for (size_t i = 0; i < progress->n_nodes; i++)
        if (progress->nodes[i]->error[0] != '\0')
            return true;
    return progress->n_nodes == 0 ||
           progress->next_replay - clock_wall() < wait->deadline - clock_now();
}

static uint64_t count_letters(const Wait *wait, const Pb__Progress *progress)
{
    uint64_t letters = 0;
    for (size_t i = 0; i < progress->n_letters; i++)
        letters += counts(wait, progress->letters[i]->mapping) ? progress->letters[i]->count : 0;
    return letters;
}

/* Returns how many of the partition's dead letters count. */
static uint64_t check_partition(Wait *wait, unsigned partition, const Pb__Progress *progress)
{
    if (progress == NULL || !g_str_equal(progress->journal, journal_id(wait->journal))) {
        owe(wait, "no progress has been stored (is the apply role running?)");
        wait->is_settled = false;
        return 0;
    }
    int64_t end = wait->ends[partition];
    if (progress->recovery_end > wait->sweeps_end) {
        wait->sweeps_end = progress->recovery_end;
        wait->is_done[0] = false;
    }
    if (partition == 0)
        end = MAX(end, wait->sweeps_end);
    bool clear = check_cursors(wait, progress, end);
    clear &= check_sweeps(wait, progress->sweeps, end);
    clear &= check_replicas(wait, progress, end);
    uint64_t letters = count_letters(wait, progress);
    wait->is_done[partition] = clear && letters == 0;
    wait->is_settled &= progress->settled >= end;
    /* Before the barrier is settled, a replay or a later change may still clear them. */
    wait->is_hopeless |=
        letters > 0 && progress->settled >= end && !replays_in_time(wait, progress);
    return letters;
}

/* Partition 0 comes last, since the others may add to what it must reach. */
static bool look(Wait *wait, GError **error)
{
    g_string_truncate(wait->owed, 0);
    wait->is_hopeless = false;
    wait->is_settled = true;
    uint64_t letters = 0;
    for (unsigned i = wait->count; i-- > 0;) {
        g_autoptr(Pb__Progress) progress = NULL;
        if (wait->is_done[i])
            continue;
        if (!progress_load(wait->journal, i, &progress, error))
            return false;
        letters += check_partition(wait, i, progress);
    }
    if (letters > 0)
        owe(wait, "%" PRIu64 " dead letter%s pending (see `cachetail dlq list` and `dlq replay`)",
            letters, letters == 1 ? " is" : "s are");
    return true;
}

static bool run(Wait *wait, GError **error)
{
    bool has_barriers = false;
    int64_t nudge_at = 0;
    for (int64_t pause = SHORTEST_POLL;; pause = MIN(pause * 9 / 8, LONGEST_POLL)) {
        g_autoptr(GError) trouble = NULL;
        if (clock_now() >= nudge_at && append_barriers(wait, !has_barriers, &trouble)) {
            has_barriers = true;
            nudge_at = clock_now() + NUDGE;
        }
        if (trouble == NULL && look(wait, &trouble) && wait->owed->len == 0)
            return true;
        if (trouble == NULL && wait->is_hopeless && wait->is_settled)
            return error_fail(error, "%s", wait->owed->str);
        if (trouble != NULL && (error_is_config(trouble) || journal_is_lost(wait->journal))) {
            g_propagate_error(error, g_steal_pointer(&trouble));
            return false;
        }
        int64_t left = wait->deadline - clock_now();
        if (left <= 0 || journal_is_interrupted(wait->journal))
            return error_fail(error, "timed out: %s",
                              trouble != NULL ? trouble->message : wait->owed->str);
        g_usleep(MIN(pause, left));
    }
}

bool apply_wait(const Config *config, Journal *journal, const char *mapping, int64_t deadline,
                GError **error)
{
    if (mapping != NULL && config_find_mapping(config, mapping, error) == NULL)
        return false;
    unsigned count = journal_partitions(journal);
    g_autofree int64_t *ends = g_new0(int64_t, count);
    g_autofree bool *is_done = g_new0(bool, count);
    g_autoptr(GString) owed = g_string_new(NULL);
    Wait wait = {.journal = journal,
                 .mapping = mapping,
                 .deadline = deadline,
                 .count = count,
                 .ends = ends,
                 .is_done = is_done,
                 .owed = owed};
    return run(&wait, error);
}
