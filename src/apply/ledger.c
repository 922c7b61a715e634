#include "ledger.h"

#include "cachetail/apply/progress.h"
#include "cachetail/base/clock.h"

/* A letter for a key. Two keys in 2^64 share a hash, and then one's letter stays a replay longer.
 */
typedef struct {
    gint64 hash; /* first, for g_int64_hash() */
    int64_t offset;
    int64_t first_failed;
    unsigned attempts;
    GQuark mapping;
} Entry;

typedef struct {
    char *node;
    char *error;
    Letter letter;
    bool changed;
} Range;

struct Ledger {
    Journal *journal;
    unsigned partition;
    uint64_t drop_mark;
    int64_t end; /* of the partition, when the letters were read */
    GHashTable *entries;
    GHashTable *counts; /* of entries, by mapping */
    GHashTable *ranges; /* by node */

    /* Removals are stored first, so a letter that is cleared after it was put is not put at all. */
    GArray *removals;
    GArray *puts;
};

static uint64_t mix(uint64_t hash, Bytes bytes)
{
    for (size_t i = 0; i < bytes.len; i++)
        hash = (hash ^ bytes.data[i]) * UINT64_C(0x100000001b3);
    return (hash ^ (bytes.data != NULL ? bytes.len + 256 : 0)) * UINT64_C(0x100000001b3);
}

static gint64 hash_of(const Letter *letter)
{
    Bytes key = letter->key.len > 0 ? letter->key : bytes_of_text("");
    return (gint64)mix(mix(UINT64_C(0xcbf29ce484222325), key), letter->field);
}

static Entry *find_entry(const Ledger *ledger, const Letter *letter)
{
    gint64 hash = hash_of(letter);
    return g_hash_table_lookup(ledger->entries, &hash);
}

static void count(Ledger *ledger, GQuark mapping, int change)
{
    void *key = GUINT_TO_POINTER(mapping);
    size_t total = GPOINTER_TO_SIZE(g_hash_table_lookup(ledger->counts, key)) + change;
    if (total == 0)
        g_hash_table_remove(ledger->counts, key);
    else
        g_hash_table_insert(ledger->counts, key, GSIZE_TO_POINTER(total));
}

static Entry *remember_key(Ledger *ledger, const Letter *letter)
{
    Entry *entry = find_entry(ledger, letter);
    if (entry == NULL) {
        entry = g_new(Entry, 1);
        *entry = (Entry){.hash = hash_of(letter), .first_failed = letter->first_failed};
        g_hash_table_add(ledger->entries, entry);
    } else {
        count(ledger, entry->mapping, -1);
    }
    entry->mapping = g_quark_from_string(letter->mapping);
    entry->offset = MAX(entry->offset, letter->offset);
    entry->attempts += letter->attempts;
    count(ledger, entry->mapping, 1);
    return entry;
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
    Ledger *ledger = data;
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

static bool read_letters(Ledger *ledger, uint64_t drop_mark, GError **error)
{
    g_hash_table_remove_all(ledger->entries);
    g_hash_table_remove_all(ledger->counts);
    g_hash_table_remove_all(ledger->ranges);
    int64_t first = 0;
    if (!journal_bounds(ledger->journal, ledger->partition, &first, &ledger->end, error) ||
        !letters_each(ledger->journal, ledger->partition, remember, ledger, error))
        return false;
    ledger->drop_mark = drop_mark;
    return true;
}

Ledger *ledger_open(Journal *journal, unsigned partition, GError **error)
{
    Ledger *ledger = g_new(Ledger, 1);
    *ledger = (Ledger){.journal = journal,
                       .partition = partition,
                       .entries = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
                       .counts = g_hash_table_new(NULL, NULL),
                       .ranges = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, range_free),
                       .removals = g_array_new(false, false, sizeof(Letter)),
                       .puts = g_array_new(false, false, sizeof(Letter))};
    uint64_t drop_mark = 0;
    if (letters_drop_mark(journal, &drop_mark, error) && read_letters(ledger, drop_mark, error))
        return ledger;
    ledger_free(ledger);
    return NULL;
}

void ledger_free(Ledger *ledger)
{
    if (ledger == NULL)
        return;
    g_hash_table_unref(ledger->entries);
    g_hash_table_unref(ledger->counts);
    g_hash_table_unref(ledger->ranges);
    g_array_unref(ledger->removals);
    g_array_unref(ledger->puts);
    g_free(ledger);
}

bool ledger_refresh(Ledger *ledger, GError **error)
{
    uint64_t drop_mark = 0;
    return letters_drop_mark(ledger->journal, &drop_mark, error) &&
           (drop_mark == ledger->drop_mark || read_letters(ledger, drop_mark, error));
}

void ledger_add_key(Ledger *ledger, Letter letter)
{
    Entry *entry = remember_key(ledger, &letter);
    letter.offset = entry->offset;
    letter.attempts = entry->attempts;
    letter.first_failed = entry->first_failed;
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
        if (failure->kind == LETTER_KEY && key_set_has(failure->keys, place))
            return failure;
    }
    return NULL;
}

/* A replayed key may have a letter that the partition's last owner made after we had read them. */
static void clear_key(Ledger *ledger, const Letter *letter, const Filing *filing)
{
    Entry *entry = find_entry(ledger, letter);
    if (entry != NULL ? entry->offset > filing->offset : !filing->record->replay)
        return;
    g_array_append_val(ledger->removals, *letter);
    if (entry == NULL)
        return;
    count(ledger, entry->mapping, -1);
    g_hash_table_remove(ledger->entries, entry);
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
        else if (failure != NULL && (!updates_only || find_entry(ledger, &letter) != NULL))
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

bool ledger_flush(Ledger *ledger, GError **error)
{
    g_autoptr(GArray) puts = g_array_sized_new(false, false, sizeof(Letter), ledger->puts->len);
    for (size_t i = 0; i < ledger->puts->len; i++) {
        Letter *letter = &g_array_index(ledger->puts, Letter, i);
        if (letter->kind != LETTER_KEY || find_entry(ledger, letter) != NULL)
            g_array_append_val(puts, *letter);
    }
    g_autoptr(GList) ranges = g_hash_table_get_values(ledger->ranges);
    for (GList *link = ranges; link != NULL; link = link->next)
        if (((Range *)link->data)->changed)
            g_array_append_val(puts, ((Range *)link->data)->letter);

    GArray *removals = ledger->removals;
    if (removals->len > 0 &&
        !letters_remove(ledger->journal, (Letter *)removals->data, removals->len, error))
        return false;
    if (puts->len > 0 && !letters_put(ledger->journal, (Letter *)puts->data, puts->len, error))
        return false;
    g_array_set_size(ledger->removals, 0);
    g_array_set_size(ledger->puts, 0);
    for (GList *link = ranges; link != NULL; link = link->next)
        ((Range *)link->data)->changed = false;
    return true;
}

size_t ledger_unflushed(const Ledger *ledger)
{
    return ledger->puts->len + ledger->removals->len;
}

size_t ledger_count(const Ledger *ledger)
{
    return g_hash_table_size(ledger->entries) + g_hash_table_size(ledger->ranges);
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
    g_hash_table_iter_init(&counts, ledger->counts);
    for (void *mapping, *total; g_hash_table_iter_next(&counts, &mapping, &total);)
        append_count(packed, g_quark_to_string(GPOINTER_TO_UINT(mapping)), GPOINTER_TO_SIZE(total));
    if (g_hash_table_size(ledger->ranges) > 0)
        append_count(packed, "", g_hash_table_size(ledger->ranges));
}
