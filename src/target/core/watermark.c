#include "watermark.h"

#include "terms.h"

#include <inttypes.h>
#include <string.h>

#define NUMBERS 6
/* Those that every release has written. The rest count as 0 where they are missing. */
#define REQUIRED_NUMBERS 4

char *watermark_format(const char *journal, const Watermark *watermark)
{
    return g_strdup_printf(
        "%s %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64, journal,
        watermark->settled, watermark->sweeps_from, watermark->owed_from, watermark->repayments,
        watermark->recovery_end, watermark->term);
}

/* Words after the last number are left to later releases. */
bool watermark_parse(const char *text, const char *journal, Watermark *watermark)
{
    if (!g_str_has_prefix(text, journal) || text[strlen(journal)] != ' ')
        return false;
    g_auto(GStrv) words = g_strsplit(text + strlen(journal) + 1, " ", NUMBERS + 2);
    gint64 numbers[NUMBERS] = {0};
    size_t count = 0;
    while (count < NUMBERS && words[count] != NULL &&
           g_ascii_string_to_signed(words[count], 10, 0, INT64_MAX, &numbers[count], NULL))
        count++;
    if (count < REQUIRED_NUMBERS)
        return false;
    *watermark =
        (Watermark){numbers[0], numbers[1], numbers[2], numbers[3], numbers[4], numbers[5]};
    return true;
}

bool watermark_is_current(const Watermark *old, const Watermark *next, int64_t acknowledged)
{
    return old->term == next->term && old->recovery_end == next->recovery_end &&
           MIN(old->sweeps_from, old->owed_from) >= acknowledged &&
           MIN(next->sweeps_from, next->owed_from) >= acknowledged;
}

static bool absence_is_innocent(const WatermarkEvidence *evidence)
{
    /* Evicted or flushed. */
    if (g_str_equal(evidence->identity, evidence->old_identity))
        return true;
    /* Without either sign, every new connection would look like a loss. */
    if (g_str_has_prefix(evidence->identity, HIDDEN_IDENTITY) && evidence->old_identity[0] != '\0')
        return evidence->old_watermark[0] == '\0';
    return evidence->is_new;
}

/* A server that is still the same has kept what it acknowledged, unless someone has loaded older
 * data into it. Its watermark may lag for as long as it cannot be written. */
static bool has_kept_everything(const WatermarkEvidence *evidence, Watermark found)
{
    if (evidence->old_identity[0] == '\0')
        return evidence->is_new;
    if (!g_str_equal(evidence->identity, evidence->old_identity))
        return false;
    Watermark old;
    if (!watermark_parse(evidence->old_watermark, evidence->journal, &old))
        return true;
    /* Until a term is stored, the one before it is written, with numbers past its limit. */
    if (found.term != old.term)
        terms_limit(evidence->terms, &found);
    return found.settled >= old.settled && found.sweeps_from >= old.sweeps_from &&
           found.repayments >= old.repayments;
}

/* A second instance with our name would otherwise have both sweep the node for ever. */
static WatermarkVerdict judge_foreign(const WatermarkEvidence *evidence)
{
    if (!g_str_equal(evidence->identity, evidence->old_identity))
        return (WatermarkVerdict){.kind = WATERMARK_FOREIGN};
    /* It has been swept for already, and could not be replaced. */
    if (g_str_equal(evidence->watermark, evidence->old_watermark))
        return (WatermarkVerdict){.kind = WATERMARK_HEALTHY};
    size_t id_length = strcspn(evidence->watermark, " ");
    bool is_back = evidence->swept_for != NULL &&
                   strncmp(evidence->watermark, evidence->swept_for, id_length + 1) == 0;
    return (WatermarkVerdict){.kind = is_back ? WATERMARK_HEALTHY : WATERMARK_FOREIGN,
                              .has_rival = is_back};
}

static WatermarkVerdict judge_one(const WatermarkEvidence *evidence)
{
    bool is_absent = evidence->watermark == NULL || evidence->watermark[0] == '\0';
    if (is_absent && evidence->has_inherited_mark)
        return (WatermarkVerdict){.kind = WATERMARK_INHERITED};
    if (is_absent)
        return (WatermarkVerdict){.kind = absence_is_innocent(evidence) ? WATERMARK_HEALTHY
                                                                        : WATERMARK_VANISHED};

    Watermark found;
    if (!watermark_parse(evidence->watermark, evidence->journal, &found))
        return judge_foreign(evidence);
    /* MySQL may have been restored with it, which nothing else would show. */
    Watermark limited = found;
    if (evidence->resumed_end != NEVER && !evidence->is_new &&
        (!terms_limit(evidence->terms, &limited) || found.settled > evidence->resumed_end))
        return (WatermarkVerdict){.kind = WATERMARK_RESTORED};
    /* In a rebalance, our progress may replace that of the process which called for the sweep. And
     * a restore may have lost the sweep, and used its offset again. */
    if (!evidence->is_new && !g_str_equal(evidence->watermark, evidence->old_watermark) &&
        found.recovery_end >
            terms_recovery_end(evidence->terms, found.term, evidence->recovery_end))
        return (WatermarkVerdict){.kind = WATERMARK_UNSWEPT};
    if (has_kept_everything(evidence, found))
        return (WatermarkVerdict){.kind = WATERMARK_HEALTHY};
    bool is_of_our_history = terms_limit(evidence->terms, &found);
    /* On the same server, an unknown term is that of the partition's other owner in a rebalance. */
    if (!is_of_our_history && !g_str_equal(evidence->identity, evidence->old_identity) &&
        !g_str_has_prefix(evidence->identity, HIDDEN_IDENTITY))
        return (WatermarkVerdict){.kind = WATERMARK_FOREIGN};
    /* Then it says nothing of how far back this server is. */
    if (evidence->may_have_migrated && !absence_is_innocent(evidence))
        return (WatermarkVerdict){.kind = WATERMARK_VANISHED};

    int64_t keys_from = found.repayments < evidence->repayments
                            ? MIN(found.settled, found.owed_from)
                            : found.settled;
    int64_t sweeps_from = MIN(keys_from, found.sweeps_from);
    return (WatermarkVerdict){.kind = sweeps_from < evidence->acknowledged ? WATERMARK_REWIND
                                                                           : WATERMARK_HEALTHY,
                              .keys_from = keys_from,
                              .sweeps_from = sweeps_from};
}

static void take_worse(WatermarkVerdict *worst, const WatermarkEvidence *evidence)
{
    WatermarkVerdict verdict = judge_one(evidence);
    verdict.watermark = evidence->watermark;
    verdict.has_rival = worst->has_rival |= verdict.has_rival;
    if (verdict.kind > worst->kind) {
        *worst = verdict;
    } else if (verdict.kind == WATERMARK_REWIND) {
        worst->keys_from = MIN(worst->keys_from, verdict.keys_from);
        worst->sweeps_from = MIN(worst->sweeps_from, verdict.sweeps_from);
    }
}

/* Eviction takes a copy here and there. A shard has a range of slots, and so mostly loses
 * neighbours; but a small one has a single copy. */
static bool is_in_gap(char *const *copies, size_t i)
{
    return copies[i][0] == '\0' &&
           ((i > 0 && copies[i - 1][0] == '\0') || g_strcmp0(copies[i + 1], "") == 0);
}

WatermarkVerdict watermark_judge(const WatermarkEvidence *evidence)
{
    WatermarkVerdict worst = {.kind = WATERMARK_HEALTHY};
    bool has_reconnected = !g_str_equal(evidence->identity, evidence->old_identity);
    for (size_t i = 0; evidence->copies != NULL && evidence->copies[i] != NULL; i++) {
        WatermarkEvidence copy = *evidence;
        copy.old_watermark = evidence->old_copies != NULL ? evidence->old_copies[i] : "";
        copy.watermark = evidence->copies[i];
        if (copy.watermark[0] != '\0')
            take_worse(&worst, &copy);
        else if (copy.old_watermark[0] != '\0' &&
                 (has_reconnected || is_in_gap(evidence->copies, i)))
            worst.kind = MAX(worst.kind, WATERMARK_SHARD_LOST);
    }
    take_worse(&worst, evidence);
    return worst;
}

static bool are_same_copies(char **a, char **b)
{
    return a == NULL || b == NULL ? a == b : g_strv_equal((const char **)a, (const char **)b);
}

bool probe_is_as_expected(const ProbeJob *probe)
{
    return g_str_equal(probe->job.identity, probe->expected_identity) &&
           g_str_equal(probe->found != NULL ? probe->found : "", probe->expected) &&
           are_same_copies(probe->copies, probe->expected_copies);
}

/* After a surprise the watermark is the only evidence of what is lost, so it must stay. */
bool probe_may_write(const ProbeJob *probe)
{
    if (probe->found == NULL || !probe_is_as_expected(probe))
        return false;
    for (char **copy = probe->copies; copy != NULL && *copy != NULL; copy++)
        if (!g_str_equal(*copy, probe->replacement))
            return true;
    return !g_str_equal(probe->found, probe->replacement);
}

/* A mark beside our own watermark is never taken for an earlier journal's. */
bool probe_may_mark(const ProbeJob *probe)
{
    return probe->replaced || g_strcmp0(probe->found, probe->replacement) == 0;
}
