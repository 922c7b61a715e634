#include "cachetail/ops/dlq.h"

#include "cachetail/base/clock.h"
#include "cachetail/journal/publish.h"
#include "cachetail/mapping/glob.h"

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

static int compare_texts(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    return strcmp(a, b);
}

void dlq_summarize(GTree *letters, DlqGroupVisitor visit, void *data)
{
    /* By "MAPPING\nERROR", both printable. */
    g_autoptr(GTree) counts = g_tree_new_full(compare_texts, NULL, g_free, NULL);
    for (GTreeNode *at = g_tree_node_first(letters); at != NULL; at = g_tree_node_next(at)) {
        const Letter *letter = g_tree_node_value(at);
        GString *group = g_string_new(NULL);
        bytes_append_harmless(group, bytes_of_text(letter->mapping));
        append_error(g_string_append_c(group, '\n'), letter);
        size_t count = GPOINTER_TO_SIZE(g_tree_lookup(counts, group->str));
        g_tree_insert(counts, g_string_free(group, false), GSIZE_TO_POINTER(count + 1));
    }
    for (GTreeNode *at = g_tree_node_first(counts); at != NULL; at = g_tree_node_next(at)) {
        g_auto(GStrv) parts = g_strsplit(g_tree_node_key(at), "\n", 2);
        visit(*parts[0] != '\0' ? parts[0] : NULL, parts[1],
              GPOINTER_TO_SIZE(g_tree_node_value(at)), data);
    }
}

/* ---- Replay ---- */

/* A letter that succeeds is removed, and one that fails again gets the replay's offset. `starts`
 * has the first of those in each partition. A reread's letter may have had that offset all along.
 */
static void count_outcomes(GTree *left, GTree *replayed, const int64_t *starts, DlqOutcome *outcome)
{
    g_free(outcome->error);
    *outcome = (DlqOutcome){.replayed = g_tree_nnodes(replayed)};
    for (GTreeNode *at = g_tree_node_first(left); at != NULL; at = g_tree_node_next(at)) {
        const Letter *letter = g_tree_node_value(at);
        const Letter *before = g_tree_lookup(replayed, letter);
        if (letter->kind == LETTER_MALFORMED)
            outcome->malformed++;
        else if (before == NULL)
            continue;
        else if (letter->offset < starts[letter->partition] ||
                 letter->last_failed == before->last_failed)
            outcome->pending++;
        else if (outcome->failed++ == 0)
            outcome->error = g_strdup(letter->error);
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
    g_autoptr(GTree) letters = letters_read(journal, is_to_be_replayed, selection, error);
    if (letters == NULL)
        return false;
    g_autoptr(PackedRecords) records = letters_pack_replay(letters, clock_wall());
    if (!records_publish(records, journal, error))
        return false;
    g_autofree int64_t *starts = g_new0(int64_t, journal_partitions(journal));
    for (size_t i = records->count; i-- > 0;)
        starts[records->entries[i].partition] = records->entries[i].offset;
    for (int64_t deadline = clock_now() + timeout;;) {
        int64_t began = clock_now();
        g_autoptr(GTree) left = letters_read(journal, dlq_select, selection, error);
        if (left == NULL)
            return false;
        count_outcomes(left, letters, starts, outcome);
        int64_t now = clock_now();
        if (outcome->pending == 0 || now >= deadline)
            return true;
        g_usleep(MIN(POLL + REST_PER_READ * (now - began), deadline - now));
    }
}
