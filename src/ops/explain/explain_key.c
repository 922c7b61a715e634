/* Explains a key: who owns it, its dead letters and its latest invalidations. */
#include "cachetail/base/clock.h"
#include "cachetail/base/suggest.h"
#include "cachetail/journal/letters.h"
#include "cachetail/journal/scan.h"
#include "cachetail/mapping/owner.h"
#include "cachetail/mapping/sweep.h"
#include "cachetail/ops/activity.h"
#include "cachetail/ops/explain.h"
#include "cachetail/target/stored_io.h"
#include "explain_cache.h"

/* ---- Which mappings own it; and if none does, which comes nearest ---- */

/* A miss scores a multiple of this for its kind, plus the length of what fits. It is far more than
 * any such length, so the kind counts first. */
#define RANK (1 << 20)

typedef struct {
    const GPtrArray *mappings;
    Bytes key;
    json_t *owners;
    json_t *nearest;
    size_t score;
} OwnerSearch;

/* The first `count` parts of `whole`, perhaps with any text before or after, and sparing nothing.
 */
static Shape *cut(const Pb__Shape *whole, bool any_before, size_t count, bool any_after)
{
    Pb__Part any = PB__PART__INIT;
    any.kind = PB__PART__KIND__ANY;
    g_autofree Pb__Part **parts = g_new(Pb__Part *, count + 2);
    Pb__Shape shape = PB__SHAPE__INIT;
    shape.parts = parts;
    if (any_before)
        parts[shape.n_parts++] = &any;
    for (size_t i = 0; i < count; i++)
        parts[shape.n_parts++] = whole->parts[i];
    if (any_after)
        parts[shape.n_parts++] = &any;
    return shape_compile(&shape, NULL);
}

static bool cut_fits(const Pb__Shape *whole, bool any_before, size_t count, bool any_after,
                     Bytes key)
{
    g_autoptr(Shape) shape = cut(whole, any_before, count, any_after);
    return shape != NULL && shape_fits(shape, key);
}

static size_t count_literal_bytes(const Pb__Shape *shape, size_t parts)
{
    size_t count = 0;
    for (size_t i = 0; i < parts; i++)
        if (shape->parts[i]->kind == PB__PART__KIND__LITERAL)
            count += shape->parts[i]->literal.len;
    return count;
}

static bool is_near(const char *wanted, Bytes key, size_t length)
{
    g_autofree char *start = g_strndup((const char *)key.data, length);
    return suggest_nearest(start, &wanted, 1) != NULL;
}

/* Whether the key starts with a misspelling of the prefix. That start is either as long as the
 * prefix, or ends at the prefix's last character, which is usually a colon. */
static bool is_slip(Bytes prefix, Bytes key)
{
    if (prefix.len <= 1 || key.len == 0)
        return false;
    g_autofree char *wanted = g_strndup((const char *)prefix.data, prefix.len);
    if (is_near(wanted, key, MIN(key.len, prefix.len)))
        return true;
    const uint8_t *last = memchr(key.data, prefix.data[prefix.len - 1], key.len);
    return last != NULL && is_near(wanted, key, (size_t)(last + 1 - key.data));
}

/* Why the key does not fit, and in *score how near it comes: 0 for not at all. */
static char *describe_miss(const Pb__Shape *message, const Shape *shape, Bytes key, size_t *score)
{
    size_t all = message->n_parts, fitting = 0;
    while (fitting < all && cut_fits(message, false, fitting + 1, true, key))
        fitting++;
    *score = count_literal_bytes(message, fitting);
    if (cut_fits(message, false, all, false, key)) {
        *score += (size_t)4 * RANK;
        return g_strdup("the key fits, but is spared: by `spare`, or as one of cachetail's own");
    }
    if (cut_fits(message, true, all, false, key)) {
        *score = (size_t)3 * RANK + count_literal_bytes(message, all);
        return g_strdup("the key has more before that; does the application add a prefix?");
    }
    if (*score > 0) {
        *score = (size_t)2 * RANK + 2 * *score + (fitting == all);
        g_autoptr(Shape) start = cut(message, false, fitting, false);
        return fitting == all
                   ? g_strdup("the key goes on after that")
                   : g_strdup_printf("the key fits only as far as %s", shape_text(start));
    }
    *score = is_slip(shape_prefix(shape), key) ? RANK : 0;
    return g_strdup("the key starts a little differently");
}

static void try_shape(OwnerSearch *search, const Mapping *mapping, const Pb__Sweep *sweep,
                      bool typed)
{
    g_autoptr(KeyOwner) owner = key_owner_new(sweep, search->mappings, NULL);
    if (owner == NULL)
        return;
    const Shape *shape = owner->key;
    json_auto_t *found =
        json_pack("{ss so so sb}", "mapping", mapping->name, "table",
                  jsonify_text(mapping_query(mapping) != NULL ? "its query" : mapping->table->text),
                  "shape", jsonify_text(shape_text(shape)), "typed", typed);
    if (key_owner_could_have(owner, search->key)) {
        size_t count = json_array_size(search->owners);
        if (count == 0 || !json_equal(json_array_get(search->owners, count - 1), found))
            json_array_append(search->owners, found);
        return;
    }
    size_t score = 0;
    g_autofree char *why = describe_miss(sweep->key, shape, search->key, &score);
    if (score <= search->score)
        return;
    json_object_set_new(found, "why", jsonify_text(why));
    json_decref(search->nearest);
    search->nearest = json_incref(found);
    search->score = score;
}

/* Without the tail's shapes the columns' types are not known, and a column may be any text. */
static void try_mapping(OwnerSearch *search, const Mapping *mapping, const Pb__Record *shapes)
{
    bool typed = false;
    for (size_t i = 0; shapes != NULL && i < shapes->n_sweeps; i++) {
        if (g_str_equal(shapes->sweeps[i]->mapping, mapping->name)) {
            try_shape(search, mapping, shapes->sweeps[i], true);
            typed = true;
        }
    }
    for (size_t key = 0; !typed && key < mapping->key_count; key++) {
        g_autoptr(Pb__Sweep) sweep = mapping_sweep(mapping, key, NULL, NULL, NULL, "");
        try_shape(search, mapping, sweep, false);
    }
}

/* Sets `owners` and `nearest`. `shapes` is what the tail has stored, or NULL. */
static void explain_owners(json_t *result, const Config *config, const Pb__Record *shapes,
                           Bytes key)
{
    OwnerSearch search = {
        .mappings = config->mappings, .key = key, .owners = json_object_get(result, "owners")};
    for (unsigned i = 0; i < config->mappings->len; i++)
        try_mapping(&search, config->mappings->pdata[i], shapes);
    if (json_array_size(search.owners) == 0 && search.nearest != NULL)
        json_object_set(result, "nearest", search.nearest);
    json_decref(search.nearest);
}

/* ---- Its history ---- */

/* The journal has no index by key, so it is read backwards, in stretches that grow, for a bounded
 * time. */

#define MOST_SHOWN 20
#define FIRST_STRETCH 256
#define SEARCH_TIME (2 * SECOND)

typedef struct {
    Bytes key;
    GTree *letters; /* the key's, and all ranges */
    json_t *found;  /* the latest MOST_SHOWN, oldest first */
    size_t count;   /* of all that were found */

    /* Of the partition that is being read. */
    unsigned partition;
    const Pb__Progress *progress;
    int64_t oldest_read;
} KeyHistory;

static bool may_hold_key(const Letter *letter, void *key)
{
    return letter->kind == LETTER_RANGE ||
           (letter->kind == LETTER_KEY && bytes_equal(letter->key, *(const Bytes *)key));
}

static json_t *describe_letters(GTree *letters)
{
    json_t *list = json_array();
    for (GTreeNode *at = g_tree_node_first(letters); at != NULL; at = g_tree_node_next(at)) {
        const Letter *letter = g_tree_node_value(at);
        if (letter->kind != LETTER_KEY)
            continue;
        json_t *object =
            json_pack("{so si so so}", "error", jsonify_text(letter->error), "attempts",
                      letter->attempts, "first_failed", jsonify_time(letter->first_failed),
                      "last_failed", jsonify_time(letter->last_failed));
        if (letter->field.data != NULL)
            jsonify_bytes(object, "field", letter->field);
        json_array_append_new(list, object);
    }
    return list;
}

static bool is_dead(const KeyHistory *history, int64_t offset)
{
    for (GTreeNode *at = g_tree_node_first(history->letters); at != NULL;
         at = g_tree_node_next(at)) {
        const Letter *letter = g_tree_node_value(at);
        if (letter->partition == history->partition &&
            (letter->kind == LETTER_KEY ? offset == letter->offset
                                        : offset >= letter->from && offset < letter->to))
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

static bool is_later(const json_t *a, const json_t *b)
{
    int order = strcmp(json_string_value(json_object_get(a, "time")),
                       json_string_value(json_object_get(b, "time")));
    return order != 0 ? order > 0
                      : json_integer_value(json_object_get(a, "offset")) >
                            json_integer_value(json_object_get(b, "offset"));
}

static void keep(KeyHistory *history, json_t *activity, const char *state)
{
    json_object_set_new(activity, "state", json_string(state));
    size_t place = json_array_size(history->found);
    while (place > 0 && is_later(json_array_get(history->found, place - 1), activity))
        place--;
    json_array_insert_new(history->found, place, activity);
    if (++history->count > MOST_SHOWN)
        json_array_remove(history->found, 0);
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
static bool search(KeyHistory *history, Journal *journal, unsigned partition, int64_t *since,
                   GError **error)
{
    g_autoptr(Pb__Progress) progress = NULL;
    Stretch unread = {0};
    if (!progress_load(journal, partition, &progress, error) ||
        !journal_bounds(journal, partition, 1, &unread, error))
        return false;
    history->partition = partition;
    history->progress = progress;
    history->oldest_read = clock_wall();
    g_autofree Stretch *stretches = g_new0(Stretch, journal_partitions(journal));
    size_t enough = history->count + MOST_SHOWN;
    int64_t deadline = clock_now() + SEARCH_TIME;
    for (int64_t size = FIRST_STRETCH;
         unread.to > unread.from && history->count < enough && clock_now() < deadline; size *= 2) {
        stretches[partition] = (Stretch){MAX(unread.to - size, unread.from), unread.to};
        if (!journal_scan(journal, stretches, take_record, history, error))
            return false;
        unread.to = stretches[partition].from;
    }
    if (unread.to > 0)
        *since = MAX(*since, history->oldest_read);
    return true;
}

/* Sets `dead_letters`, `history` and `history_since`. */
static void explain_history(json_t *result, Journal *journal, Bytes key, GError **error)
{
    g_autoptr(GTree) letters = letters_read(journal, may_hold_key, &key, error);
    json_auto_t *found = json_array();
    KeyHistory history = {.key = key, .letters = letters, .found = found};
    int64_t since = 0;
    /* Its own partition, and then the one that has the sweeps. */
    unsigned own = record_partition_of(key, journal_partitions(journal));
    if (letters == NULL || !search(&history, journal, own, &since, error) ||
        (own != 0 && !search(&history, journal, 0, &since, error)))
        return;
    json_object_set_new(result, "dead_letters", describe_letters(letters));
    json_object_set(result, "history", found);
    if (history.count > MOST_SHOWN)
        json_object_set(result, "history_since", json_object_get(json_array_get(found, 0), "time"));
    else if (since > 0)
        json_object_set_new(result, "history_since", jsonify_time(since));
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
