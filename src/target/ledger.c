#include "ledger.h"

#include "cachetail/base/clock.h"
#include "cachetail/target/progress.h"
#include "roster.h"

typedef struct {
    char *node;
    char *error;
    Letter letter;
    bool changed;
} Range;

struct Ledger {
    Journal *journal;
    unsigned partition;
    bool is_read;
    uint64_t drop_mark;
    int64_t end; /* of the partition, when the letters were read */
    Roster *keys;
    GHashTable *ranges; /* by node */

    /* Removals are stored first, so a letter that is cleared after it was put is not put at all. */
    GArray *removals;
    GArray *puts;
};

static Story remember_key(Ledger *ledger, const Letter *letter)
{
    Digest digest = letter_digest(letter);
    const Story *old = roster_find(ledger->keys, digest);
    Story story = old != NULL ? *old : (Story){.first_failed = letter->first_failed};
    story.mapping = g_quark_from_string(letter->mapping);
    story.offset = MAX(story.offset, letter->offset);
    story.attempts += letter->attempts;
    roster_put(ledger->keys, digest, story);
    return story;
}

static bool has_key(const Ledger *ledger, const Letter *letter)
{
    return roster_find(ledger->keys, letter_digest(letter)) != NULL;
}

static void range_free(void *data)
{
    Range *range = data;
    g_free(range->node);
    g_free(range->error);
    g_free(range);
}

static Range *remember_range(Ledger *ledger, const Letter *letter)
{
    Range *range = g_hash_table_lookup(ledger->ranges, letter->node);
    if (range == NULL) {
        range = g_new(Range, 1);
        *range = (Range){.node = g_strdup(letter->node), .letter = *letter};
        range->letter.node = range->node;
        g_hash_table_insert(ledger->ranges, range->node, range);
    }
    g_free(range->error);
    range->letter.error = range->error = g_strdup(letter->error);
    range->letter.from = MIN(range->letter.from, letter->from);
    range->letter.to = MAX(range->letter.to, letter->to);
    range->letter.offset = MAX(range->letter.offset, letter->offset);
    range->letter.attempts = MAX(range->letter.attempts, letter->attempts);
    range->letter.last_failed = letter->last_failed;
    return range;
}

static bool remember(const Letter *stored, void *data)
{
    Ledger *ledger = ((Ledger **)data)[stored->partition];
    if (ledger == NULL)
        return true;
    Letter letter = *stored;
    /* It has outlived its records, whose loss caused a sweep. Any replay may clear it. */
    if (MAX(letter.offset, letter.to) > ledger->end) {
        letter.offset = letter.to = 0;
        letter.from = NEVER;
    }
    if (letter.kind == LETTER_KEY)
        remember_key(ledger, &letter);
    else if (letter.kind == LETTER_RANGE)
        remember_range(ledger, &letter);
    return true;
}

Ledger *ledger_new(Journal *journal, unsigned partition)
{
    Ledger *ledger = g_new(Ledger, 1);
    *ledger = (Ledger){.journal = journal,
                       .partition = partition,
                       .ranges = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, range_free),
                       .removals = g_array_new(false, false, sizeof(Letter)),
                       .puts = g_array_new(false, false, sizeof(Letter))};
    return ledger;
}

void ledger_free(Ledger *ledger)
{
    if (ledger == NULL)
        return;
    roster_free(ledger->keys);
    g_hash_table_unref(ledger->ranges);
    g_array_unref(ledger->removals);
    g_array_unref(ledger->puts);
    g_free(ledger);
}

static bool start_reading(Ledger *ledger, uint64_t drop_mark, GError **error)
{
    ledger->is_read = false;
    ledger->drop_mark = drop_mark;
    roster_free(ledger->keys);
    ledger->keys = roster_new();
    g_hash_table_remove_all(ledger->ranges);
    return journal_bounds(ledger->journal, ledger->partition, &(int64_t){0}, &ledger->end, error);
}

bool ledgers_refresh(Journal *journal, Ledger *const *ledgers, GError **error)
{
    uint64_t drop_mark = 0;
    if (!letters_drop_mark(journal, &drop_mark, error))
        return false;
    unsigned partitions = journal_partitions(journal);
    g_autofree Ledger **due = g_new0(Ledger *, partitions);
    bool any = false;
    for (unsigned i = 0; i < partitions; i++) {
        if (ledgers[i] == NULL || (ledgers[i]->is_read && ledgers[i]->drop_mark == drop_mark))
            continue;
        if (!start_reading(ledgers[i], drop_mark, error))
            return false;
        due[i] = ledgers[i];
        any = true;
    }
    if (any && !letters_each(journal, EVERY_PARTITION, remember, due, error))
        return false;
    for (unsigned i = 0; i < partitions; i++)
        if (due[i] != NULL)
            due[i]->is_read = true;
    return true;
}

void ledger_add_key(Ledger *ledger, Letter letter)
{
    Story story = remember_key(ledger, &letter);
    letter.offset = story.offset;
    letter.attempts = story.attempts;
    letter.first_failed = story.first_failed;
    g_array_append_val(ledger->puts, letter);
}

static Letter letter_for(const Ledger *ledger, const Failure *failure)
{
    return (Letter){.kind = failure->kind,
                    .partition = ledger->partition,
                    .offset = failure->offset,
                    .error = failure->error,
                    .attempts = failure->attempts,
                    .first_failed = failure->first_failed,
                    .last_failed = clock_wall(),
                    .node = failure->node,
                    .from = failure->from,
                    .to = failure->to};
}

static const Failure *failure_of_key(const Filing *filing, size_t place)
{
    for (size_t i = 0; filing->failures != NULL && i < filing->failures->len; i++) {
        const Failure *failure = filing->failures->pdata[i];
        if (failure->kind == LETTER_KEY && key_bits_has(failure->keys, place))
            return failure;
    }
    return NULL;
}

/* A replayed key may have a letter that the partition's last owner made after we had read them. */
static void clear_key(Ledger *ledger, const Letter *letter, const Filing *filing)
{
    Digest digest = letter_digest(letter);
    const Story *story = roster_find(ledger->keys, digest);
    if (story != NULL ? story->offset > filing->offset : !filing->record->replay)
        return;
    g_array_append_val(ledger->removals, *letter);
    roster_remove(ledger->keys, digest);
}

static void file_keys(Ledger *ledger, const Filing *filing, bool clears)
{
    /* If a replayed key has no letter now, it has been dropped. */
    bool updates_only = filing->is_settle && filing->record->replay;
    RecordKeys keys = {.record = filing->record};
    for (size_t place = 0; record_next_key(&keys); place++) {
        const Failure *failure = failure_of_key(filing, place);
        Letter letter = failure != NULL
                            ? letter_for(ledger, failure)
                            : (Letter){.kind = LETTER_KEY, .partition = ledger->partition};
        letter.mapping = keys.mapping;
        letter.key = keys.key;
        letter.field = keys.field;
        if (failure == NULL && clears)
            clear_key(ledger, &letter, filing);
        else if (failure != NULL && (!updates_only || has_key(ledger, &letter)))
            ledger_add_key(ledger, letter);
    }
}

static void clear_range(Ledger *ledger, const Pb__Redo *redo, int64_t offset)
{
    Range *range = g_hash_table_lookup(ledger->ranges, redo->node);
    if (range == NULL || range->letter.offset > offset || range->letter.from < redo->from ||
        range->letter.to > redo->to)
        return;
    Letter letter = {.kind = LETTER_RANGE, .partition = ledger->partition, .node = redo->node};
    g_array_append_val(ledger->removals, letter);
    g_hash_table_remove(ledger->ranges, redo->node);
}

void ledger_file(Ledger *ledger, const Filing *filing)
{
    /* Only the settle cursor's own work is under the watermark, so only that may clear letters. */
    bool clears = filing->is_settle && !filing->skipped;
    for (size_t i = 0; filing->failures != NULL && i < filing->failures->len; i++) {
        Letter letter = letter_for(ledger, filing->failures->pdata[i]);
        if (letter.kind == LETTER_MALFORMED) {
            g_array_append_val(ledger->puts, letter);
        } else if (letter.kind == LETTER_RANGE) {
            remember_range(ledger, &letter)->changed = true;
            clears = false;
        }
    }
    if (filing->record == NULL)
        return;
    file_keys(ledger, filing, clears);
    if (clears && filing->record->redo != NULL)
        clear_range(ledger, filing->record->redo, filing->offset);
}

static bool flush_ranges(Ledger *ledger, GError **error)
{
    GHashTableIter ranges;
    g_hash_table_iter_init(&ranges, ledger->ranges);
    for (void *value; g_hash_table_iter_next(&ranges, NULL, &value);) {
        Range *range = value;
        if (range->changed && !letters_put(ledger->journal, &range->letter, 1, error))
            return false;
        range->changed = false;
    }
    return true;
}

bool ledger_flush(Ledger *ledger, GError **error)
{
    Letter *puts = (Letter *)ledger->puts->data, *removals = (Letter *)ledger->removals->data;
    unsigned kept = 0;
    for (unsigned i = 0; i < ledger->puts->len; i++)
        if (puts[i].kind != LETTER_KEY || has_key(ledger, &puts[i]))
            puts[kept++] = puts[i];
    g_array_set_size(ledger->puts, kept);
    if (!letters_remove(ledger->journal, removals, ledger->removals->len, error))
        return false;
    g_array_set_size(ledger->removals, 0);
    if (!letters_put(ledger->journal, puts, kept, error))
        return false;
    g_array_set_size(ledger->puts, 0);
    return flush_ranges(ledger, error);
}

size_t ledger_unflushed(const Ledger *ledger)
{
    return ledger->puts->len + ledger->removals->len;
}

size_t ledger_count(const Ledger *ledger)
{
    return roster_count(ledger->keys) + g_hash_table_size(ledger->ranges);
}

static void append_count(GByteArray *packed, const char *mapping, size_t total)
{
    Pb__LetterCount letters = PB__LETTER_COUNT__INIT;
    letters.mapping = (char *)mapping;
    letters.count = total;
    Pb__Progress progress = PB__PROGRESS__INIT;
    progress.letters = &(Pb__LetterCount *){&letters};
    progress.n_letters = 1;
    progress_append(packed, &progress);
}

void ledger_append_counts(const Ledger *ledger, GByteArray *packed)
{
    GHashTableIter counts;
    g_hash_table_iter_init(&counts, roster_counts(ledger->keys));
    for (void *mapping, *total; g_hash_table_iter_next(&counts, &mapping, &total);)
        append_count(packed, g_quark_to_string(GPOINTER_TO_UINT(mapping)), GPOINTER_TO_SIZE(total));
    if (g_hash_table_size(ledger->ranges) > 0)
        append_count(packed, "", g_hash_table_size(ledger->ranges));
}
