#include "cachetail/ops/dlq.h"

#include "cachetail/base/clock.h"
#include "cachetail/mapping/glob.h"
#include "cachetail/target/stored_io.h"

#define POLL (50 * MILLISECOND)
/* Reading the letters may take a while, of a core that the service needs. */
#define REST_PER_READ 5

bool dlq_select(const Letter *letter, void *data)
{
    DlqSelection *selection = data;
    const char *mapping = selection->mapping, *key = selection->key;
    bool selected = (mapping == NULL || g_str_equal(mapping, letter->mapping)) &&
                    (key == NULL ||
                     (letter->kind == LETTER_KEY && glob_match(bytes_of_text(key), letter->key)));
    selection->matched += selected;
    return selected;
}

/* ---- Summary ---- */

typedef struct {
    DlqSelection *selection;
    GHashTable *counts; /* by "MAPPING\nERROR", both printable */
    GString *group;
} DlqSummary;

/* Newer versions of Redis quote the key that they refuse, which would give each its own group. */
static void append_error(GString *group, const Letter *letter)
{
    const char *rest = letter->error;
    const char *quote = strchr(rest, '\'');
    const char *key = quote != NULL && letter->key.len > 0
                          ? memmem(quote, strlen(quote), letter->key.data, letter->key.len)
                          : NULL;
    if (key != NULL) {
        bytes_append_harmless(group, bytes_of(rest, key - rest));
        g_string_append(group, "KEY");
        rest = key + letter->key.len;
    }
    bytes_append_harmless(group, bytes_of_text(rest));
}

static bool count_letter(const Letter *letter, void *data)
{
    DlqSummary *summary = data;
    if (!dlq_select(letter, summary->selection))
        return true;
    GString *group = g_string_truncate(summary->group, 0);
    bytes_append_harmless(group, bytes_of_text(letter->mapping));
    append_error(g_string_append_c(group, '\n'), letter);
    size_t *count = g_hash_table_lookup(summary->counts, group->str);
    if (count == NULL)
        g_hash_table_insert(summary->counts, g_strdup(group->str), count = g_new0(size_t, 1));
    ++*count;
    return true;
}

bool dlq_summarize(Journal *journal, DlqSelection *selection, DlqGroupVisitor visit, void *data,
                   GError **error)
{
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GString) group = g_string_new(NULL);
    if (!letters_each(journal, EVERY_PARTITION, count_letter,
                      &(DlqSummary){selection, counts, group}, error))
        return false;
    g_autoptr(GList) groups = g_list_sort(g_hash_table_get_keys(counts), (GCompareFunc)g_strcmp0);
    for (const GList *link = groups; link != NULL; link = link->next) {
        g_auto(GStrv) parts = g_strsplit(link->data, "\n", 2);
        visit(*parts[0] != '\0' ? parts[0] : NULL, parts[1],
              *(size_t *)g_hash_table_lookup(counts, link->data), data);
    }
    return true;
}

/* ---- Replay ---- */

typedef struct {
    Journal *journal;
    DlqSelection *selection;
    DlqOutcome *outcome;
    GTree *replayed;
    int64_t *starts; /* in each partition, the offsets of the replay's records: both 0 for none */
    int64_t *ends;
} DlqReplay;

/* A letter that succeeds is removed, and one that fails again gets the replay's offset. */
static bool count_outcome(const Letter *letter, void *data)
{
    DlqReplay *replay = data;
    DlqOutcome *outcome = replay->outcome;
    if (letter->kind == LETTER_MALFORMED) {
        outcome->malformed += dlq_select(letter, replay->selection);
    } else if (g_tree_lookup(replay->replayed, letter) != NULL) {
        if (letter->offset < replay->starts[letter->partition])
            outcome->pending++;
        else if (outcome->failed++ == 0)
            outcome->error = g_strdup(letter->error);
    }
    return true;
}

static bool is_settled(const DlqReplay *replay)
{
    for (unsigned i = 0; i < journal_partitions(replay->journal); i++) {
        g_autoptr(Pb__Progress) progress = NULL;
        if (replay->ends[i] > replay->starts[i] &&
            (!progress_load(replay->journal, i, &progress, NULL) || progress == NULL ||
             progress->settled < replay->ends[i]))
            return false;
    }
    return true;
}

/* The progress only says when it is worth reading the letters, which alone give the outcome. */
static bool await_outcome(DlqReplay *replay, int64_t cost, int64_t deadline, GError **error)
{
    DlqOutcome *outcome = replay->outcome;
    for (bool was_settled = false;;) {
        int64_t due = MIN(clock_now() + POLL + REST_PER_READ * cost, deadline);
        /* The rest is cut short once: when the replay's records are first seen to be settled. */
        while (clock_now() < due) {
            if (!was_settled && is_settled(replay)) {
                was_settled = true;
                break;
            }
            g_usleep(POLL);
        }
        int64_t began = clock_now();
        g_free(outcome->error);
        *outcome = (DlqOutcome){.replayed = outcome->replayed};
        if (!letters_each(replay->journal, EVERY_PARTITION, count_outcome, replay, error))
            return false;
        if (outcome->pending == 0 || clock_now() >= deadline)
            return true;
        cost = clock_now() - began;
    }
}

static bool is_to_be_replayed(const Letter *letter, void *selection)
{
    return letter->kind != LETTER_MALFORMED && dlq_select(letter, selection);
}

bool dlq_replay(Journal *journal, DlqSelection *selection, int64_t timeout, DlqOutcome *outcome,
                GError **error)
{
    *outcome = (DlqOutcome){0};
    int64_t began = clock_now();
    g_autoptr(GTree) letters = letters_read(journal, is_to_be_replayed, selection, error);
    if (letters == NULL)
        return false;
    g_autoptr(PackedRecords) records = letters_pack_replay(letters, clock_wall());
    if (records->count > 0 && !journal_append(journal, records->entries, records->count, error))
        return false;
    g_autofree int64_t *starts = g_new0(int64_t, journal_partitions(journal));
    g_autofree int64_t *ends = g_new0(int64_t, journal_partitions(journal));
    for (const JournalEntry *entry = records->entries; entry < records->entries + records->count;
         entry++) {
        if (ends[entry->partition] == 0)
            starts[entry->partition] = entry->offset;
        ends[entry->partition] = entry->offset + 1;
    }
    outcome->replayed = g_tree_nnodes(letters);
    DlqReplay replay = {journal, selection, outcome, letters, starts, ends};
    return await_outcome(&replay, clock_now() - began, clock_now() + timeout, error);
}
