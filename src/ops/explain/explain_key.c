/* Explains a key, with its dead letters and its latest invalidations. The journal has no index by
 * key, so it is read backwards, in stretches that grow, for a bounded time. */
#include "cachetail/base/clock.h"
#include "cachetail/journal/letters.h"
#include "cachetail/journal/scan.h"
#include "cachetail/mapping/shape.h"
#include "cachetail/ops/activity.h"
#include "cachetail/ops/explain.h"
#include "cachetail/target/stored_io.h"
#include "explainer.h"

#define MOST_SHOWN 20
#define FIRST_STRETCH 256
#define SEARCH_TIME (2 * SECOND)

typedef struct {
    Bytes key;
    unsigned partition;
    const Pb__Progress *progress;
    json_t *letters;
    GArray *failed; /* of Stretch: the records that left a letter for the key, or for a node */
    int64_t oldest_read;
    GPtrArray *found; /* of json_t */
} KeyHistory;

static bool take_letter(const Letter *letter, void *data)
{
    KeyHistory *history = data;
    if (letter->kind == LETTER_RANGE)
        g_array_append_vals(history->failed, &(Stretch){letter->from, letter->to}, 1);
    if (letter->kind != LETTER_KEY || !bytes_equal(letter->key, history->key))
        return true;
    json_t *object = json_pack("{so si so so}", "error", jsonify_text(letter->error), "attempts",
                               letter->attempts, "first_failed", jsonify_time(letter->first_failed),
                               "last_failed", jsonify_time(letter->last_failed));
    if (letter->field.data != NULL)
        jsonify_bytes(object, "field", letter->field);
    json_array_append_new(history->letters, object);
    if (letter->offset < NEVER)
        g_array_append_vals(history->failed, &(Stretch){letter->offset, letter->offset + 1}, 1);
    return true;
}

static bool is_dead(const KeyHistory *history, int64_t offset)
{
    for (unsigned i = 0; i < history->failed->len; i++) {
        const Stretch *stretch = &g_array_index(history->failed, Stretch, i);
        if (offset >= stretch->from && offset < stretch->to)
            return true;
    }
    return false;
}

static bool is_sweeping(const Pb__SweepSet *set, const Pb__Sweep *sweep, int64_t offset)
{
    for (size_t i = 0; set != NULL && i < set->n_pending; i++) {
        const Pb__PendingSweep *pending = set->pending[i];
        if (pending->sweep != NULL && g_str_equal(pending->sweep->mapping, sweep->mapping) &&
            offset <= pending->last_offset &&
            (pending->settles ? offset >= pending->settle_offset : offset == pending->last_offset))
            return true;
    }
    return false;
}

/* `sweep` is NULL for a key. */
static const char *state_of(const KeyHistory *history, const Pb__Sweep *sweep, int64_t offset)
{
    const Pb__Progress *progress = history->progress;
    if (progress == NULL || offset >= progress_delivered(progress))
        return "waiting";
    if (sweep != NULL && is_sweeping(progress->sweeps, sweep, offset))
        return "sweeping";
    if (offset >= progress->settled)
        return "settling";
    if (sweep == NULL && is_dead(history, offset))
        return "failed";
    for (size_t i = 0; i < progress->n_owed; i++)
        if (offset >= progress->owed[i]->from && offset < progress->owed[i]->to)
            return "owed";
    return "settled";
}

static void keep(KeyHistory *history, json_t *activity, const char *state)
{
    json_object_set_new(activity, "state", json_string(state));
    g_ptr_array_add(history->found, activity);
}

static bool sweep_takes(const Pb__Sweep *sweep, Bytes key)
{
    g_autoptr(Shape) shape = shape_compile(sweep->key, NULL);
    return shape != NULL && shape_fits(shape, key);
}

static void take_record(const JournalEntry *entry, const Pb__Record *record, void *data)
{
    KeyHistory *history = data;
    if (record->time > 0)
        history->oldest_read = MIN(history->oldest_read, record->time);
    for (RecordKeys keys = {.record = record}; record_next_key(&keys);) {
        if (!bytes_equal(keys.key, history->key))
            continue;
        json_auto_t *common = activity_of_record(entry, record);
        keep(history, activity_of_key(common, &keys), state_of(history, NULL, entry->offset));
    }
    /* The sweeps of the very first start are never run. */
    const Pb__Progress *progress = history->progress;
    if (record->kind == PB__RECORD__KIND__START &&
        (progress == NULL || progress->first_start == 0 || progress->first_start == record->time))
        return;
    for (size_t i = 0; i < record->n_sweeps; i++) {
        const Pb__Sweep *sweep = record->sweeps[i];
        if (!sweep_takes(sweep, history->key))
            continue;
        json_auto_t *common = activity_of_record(entry, record);
        keep(history, activity_of_sweep(common, sweep), state_of(history, sweep, entry->offset));
    }
}

/* If older records are left unread, raises *since to the time of the oldest that was read. */
static bool search(KeyHistory *history, Journal *journal, int64_t *since, GError **error)
{
    g_autoptr(Pb__Progress) progress = NULL;
    int64_t first = 0, end = 0;
    if (!progress_load(journal, history->partition, &progress, error) ||
        !journal_bounds(journal, history->partition, &first, &end, error))
        return false;
    history->progress = progress;
    history->oldest_read = clock_wall();
    g_autofree Stretch *stretches = g_new0(Stretch, journal_partitions(journal));
    size_t enough = history->found->len + MOST_SHOWN;
    int64_t deadline = clock_now() + SEARCH_TIME;
    for (int64_t size = FIRST_STRETCH;
         end > first && history->found->len < enough && clock_now() < deadline; size *= 2) {
        stretches[history->partition] = (Stretch){MAX(end - size, first), end};
        if (!journal_scan(journal, stretches, take_record, history, error))
            return false;
        end = stretches[history->partition].from;
    }
    if (end > 0)
        *since = MAX(*since, history->oldest_read);
    return true;
}

static int compare_activities(const void *a, const void *b)
{
    const json_t *left = *(json_t *const *)a, *right = *(json_t *const *)b;
    int order = strcmp(json_string_value(json_object_get(left, "time")),
                       json_string_value(json_object_get(right, "time")));
    json_int_t ahead = json_integer_value(json_object_get(left, "offset")) -
                       json_integer_value(json_object_get(right, "offset"));
    return order != 0 ? order : (ahead > 0) - (ahead < 0);
}

static void drop_activity(void *activity)
{
    json_decref(activity);
}

/* Sets `dead_letters`, `history` and `history_since`. */
static bool explain_history(json_t *result, Journal *journal, Bytes key, GError **error)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(drop_activity);
    json_auto_t *letters = json_array();
    int64_t since = 0;
    /* Its own partition, and then the one that has the sweeps. */
    for (unsigned partition = journal_partition_of(journal, key);; partition = 0) {
        g_autoptr(GArray) failed = g_array_new(FALSE, FALSE, sizeof(Stretch));
        KeyHistory history = {.key = key,
                              .partition = partition,
                              .letters = letters,
                              .failed = failed,
                              .found = found};
        if (!letters_each(journal, partition, take_letter, &history, error) ||
            !search(&history, journal, &since, error))
            return false;
        if (partition == 0)
            break;
    }
    g_ptr_array_sort(found, compare_activities);
    json_t *shown = json_array();
    for (unsigned i = found->len - MIN(found->len, MOST_SHOWN); i < found->len; i++)
        json_array_append(shown, found->pdata[i]);
    json_t *start = NULL;
    if (found->len > MOST_SHOWN)
        start = json_incref(json_object_get(json_array_get(shown, 0), "time"));
    else
        start = since > 0 ? jsonify_time(since) : json_null();
    json_object_update_new(result, json_pack("{sO so so}", "dead_letters", letters, "history",
                                             shown, "history_since", start));
    return true;
}

json_t *explain_key(const Config *config, Bytes key)
{
    json_t *result = json_pack("{sn s[] sn sn sn sn sn s[]}", "key", "owners", "nearest", "redis",
                               "dead_letters", "history", "history_since", "errors");
    jsonify_bytes(result, "key", key);
    g_autoptr(CacheProbe) cache = cache_probe_new(&config->redis);
    json_object_set_new(result, "redis", cache_probe_look(cache, result, key, NO_FIELD));

    g_autoptr(GError) error = NULL;
    g_autoptr(Journal) journal = journal_open(config, JOURNAL_READ, &error);
    g_autoptr(Pb__Record) shapes = journal != NULL ? sweep_shapes_read(journal, &error) : NULL;
    explain_owners(result, config, shapes, key);
    if (shapes != NULL)
        explain_history(result, journal, key, &error);
    explain_add_error(result, error);
    return result;
}
