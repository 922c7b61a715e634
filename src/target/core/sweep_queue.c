#include "sweep_queue.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/message.h"
#include "cachetail/base/prefix_index.h"
#include "cachetail/mapping/sweep.h"

/* A sweep that is larger when packed counts as several. */
#define USUAL_SIZE 256
/* A progress may hold an earlier one, and both must be well under the journal's limit. */
#define BYTES_SAVED 300000
#define SWEEP_OVERHEAD 64
#define ERRORS_SAVED 100

/* The units whose latest whole scan has this number. */
typedef struct {
    uint64_t scan;
    SlotSet units;
} ScannedUnits;

struct SweepLane {
    GArray *scanned; /* of ScannedUnits; each unit is in one */
    uint64_t oldest; /* as ask_lanes() has left it */
};

struct SweepQueue {
    GPtrArray *sweeps;    /* oldest first */
    GHashTable *by_shape; /* the same, by shape and node */
    size_t size;
    size_t limit;
    int64_t oldest;
    size_t slack; /* by how much the limits are stretched, since merging did not help */
    uint64_t last_id;
    uint64_t version;
    uint64_t next_scan;
    unsigned unit_count;
    GHashTable *lanes; /* by the mapping's name */
    SweepObserver *observer;
    void *observer_data;
};

static guint hash_shape(const void *sweep)
{
    return sweep_hash(((const PendingSweep *)sweep)->keys->sweep);
}

static gboolean have_same_shape(const void *left, const void *right)
{
    const PendingSweep *a = left;
    const PendingSweep *b = right;
    return g_strcmp0(a->node, b->node) == 0 && sweep_equal(a->keys->sweep, b->keys->sweep) &&
           g_str_equal(a->keys->sweep->former_ring, b->keys->sweep->former_ring);
}

static void pending_sweep_clear(void *data)
{
    PendingSweep *sweep = data;
    key_owner_free(sweep->keys);
    g_free(sweep->node);
    g_free(sweep->units);
}

static void pending_sweep_unref(void *sweep)
{
    g_rc_box_release_full(sweep, pending_sweep_clear);
}

int64_t pending_sweep_offset(const PendingSweep *sweep)
{
    return MIN(sweep->first.settle_offset, sweep->later.settle_offset);
}

static void lane_free(void *lane)
{
    g_array_unref(((SweepLane *)lane)->scanned);
    g_free(lane);
}

static SweepLane *lane_of(SweepQueue *queue, const char *mapping)
{
    SweepLane *lane = g_hash_table_lookup(queue->lanes, mapping);
    if (lane != NULL)
        return lane;
    lane = g_new0(SweepLane, 1);
    lane->scanned = g_array_new(false, false, sizeof(ScannedUnits));
    ScannedUnits never = {.units = slot_set_first(queue->unit_count)};
    g_array_append_val(lane->scanned, never);
    g_hash_table_insert(queue->lanes, g_strdup(mapping), lane);
    return lane;
}

SweepQueue *sweep_queue_new(unsigned unit_count, size_t limit, uint64_t last_id,
                            SweepObserver *observer, void *data)
{
    SweepQueue *queue = g_new(SweepQueue, 1);
    *queue = (SweepQueue){
        .sweeps = g_ptr_array_new(),
        .by_shape = g_hash_table_new_full(hash_shape, have_same_shape, pending_sweep_unref, NULL),
        .last_id = last_id,
        .next_scan = 1,
        .limit = limit,
        .oldest = NEVER,
        .unit_count = unit_count,
        .lanes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, lane_free),
        .observer = observer,
        .observer_data = data,
    };
    return queue;
}

void sweep_queue_free(SweepQueue *queue)
{
    g_ptr_array_unref(queue->sweeps);
    g_hash_table_unref(queue->by_shape);
    g_hash_table_unref(queue->lanes);
    g_free(queue);
}

size_t sweep_queue_count(const SweepQueue *queue)
{
    return queue->sweeps->len;
}

static PendingSweep *sweep_at(const SweepQueue *queue, size_t index)
{
    return queue->sweeps->pdata[index];
}

int64_t sweep_queue_oldest(const SweepQueue *queue)
{
    return queue->sweeps->len > 0 ? queue->oldest : 0;
}

uint64_t sweep_queue_version(const SweepQueue *queue)
{
    return queue->version;
}

/* ---- Coming and going ---- */

/* Takes out those that have left. */
static void tidy(SweepQueue *queue)
{
    unsigned kept = 0;
    queue->oldest = NEVER;
    for (size_t i = 0; i < queue->sweeps->len; i++) {
        PendingSweep *sweep = sweep_at(queue, i);
        if (sweep->has_left) {
            queue->size -= sweep->size;
            queue->version++;
            g_hash_table_remove(queue->by_shape, sweep);
        } else {
            queue->sweeps->pdata[kept++] = sweep;
            queue->oldest = MIN(queue->oldest, sweep->since);
        }
    }
    g_ptr_array_set_size(queue->sweeps, (int)kept);
    if (kept == 0)
        queue->slack = 0;
}

static void end_sweep(SweepQueue *queue, PendingSweep *sweep, const char *how)
{
    g_autofree char *event =
        g_strdup_printf("%s, with %" G_GUINT64_FORMAT " scanned and %" G_GUINT64_FORMAT " deleted",
                        how, sweep->scanned, sweep->deleted);
    queue->observer(queue->observer_data, sweep, event);
    sweep->has_left = true;
}

static void require_next_scan(SweepQueue *queue, PendingSweep *sweep, int64_t settle_offset,
                              int64_t last_offset)
{
    sweep->last_offset = MAX(sweep->last_offset, last_offset);
    SweepRound *round = sweep->first.scan == queue->next_scan ? &sweep->first : &sweep->later;
    round->settle_offset = MIN(round->settle_offset, settle_offset);
    sweep->later.scan = queue->next_scan;
    queue->version++;
}

static PendingSweep *insert(SweepQueue *queue, KeyOwner *keys, const Pb__PendingSweep *request)
{
    PendingSweep *sweep = g_rc_box_new(PendingSweep);
    *sweep = (PendingSweep){
        .keys = keys,
        .lane = lane_of(queue, keys->sweep->mapping),
        .node = request->node[0] != '\0' ? g_strdup(request->node) : NULL,
        .units = g_memdup2(request->slots.data, request->slots.len),
        .id = request->id != 0 ? request->id : ++queue->last_id,
        .since = request->since,
        .last_offset = request->last_offset,
        .size = pb__sweep__get_packed_size(keys->sweep) + request->slots.len + SWEEP_OVERHEAD,
        .first = {queue->next_scan, NEVER},
        .later = {queue->next_scan, NEVER},
        .scanned = request->scanned,
        .deleted = request->deleted,
    };
    queue->size += sweep->size;
    queue->oldest = MIN(queue->oldest, sweep->since);
    g_ptr_array_add(queue->sweeps, sweep);
    g_hash_table_add(queue->by_shape, sweep);
    queue->observer(queue->observer_data, sweep, request->id != 0 ? "goes on" : "begins");
    return sweep;
}

static void widen(PendingSweep *sweep, ProtobufCBinaryData units)
{
    if (units.len == 0)
        g_clear_pointer(&sweep->units, g_free);
    else if (sweep->units != NULL)
        slot_set_unite(sweep->units, (const SlotSet *)units.data);
}

void sweep_queue_add(SweepQueue *queue, KeyOwner *keys, const Pb__PendingSweep *request)
{
    g_assert(request->slots.len == 0 || request->slots.len == sizeof(SlotSet));
    PendingSweep like = {.keys = keys, .node = request->node[0] != '\0' ? request->node : NULL};
    PendingSweep *sweep = g_hash_table_lookup(queue->by_shape, &like);
    if (sweep == NULL) {
        sweep = insert(queue, keys, request);
    } else {
        widen(sweep, request->slots);
        key_owner_free(keys);
    }
    require_next_scan(queue, sweep, request->settles ? request->settle_offset : NEVER,
                      request->last_offset);
}

static Pb__PendingSweep describe(const PendingSweep *sweep)
{
    Pb__PendingSweep message = PB__PENDING_SWEEP__INIT;
    message.id = sweep->id;
    message.sweep = sweep->keys->sweep;
    if (sweep->node != NULL)
        message.node = sweep->node;
    if (sweep->units != NULL)
        message.slots = (ProtobufCBinaryData){sizeof *sweep->units, sweep->units->bits};
    message.settles = pending_sweep_offset(sweep) != NEVER;
    message.settle_offset = message.settles ? pending_sweep_offset(sweep) : 0;
    message.last_offset = sweep->last_offset;
    message.since = sweep->since;
    message.scanned = sweep->scanned;
    message.deleted = sweep->deleted;
    return message;
}

void sweep_queue_cancel(SweepQueue *queue, GHashTable *controls, const char *journal_id)
{
    bool any = false;
    for (size_t i = 0; g_hash_table_size(controls) > 0 && i < queue->sweeps->len; i++) {
        Pb__PendingSweep message = describe(sweep_at(queue, i));
        if (sweep_controls_cancelled(controls, journal_id, &message)) {
            end_sweep(queue, sweep_at(queue, i), "is cancelled");
            any = true;
        }
    }
    if (any)
        tidy(queue);
}

/* They are the oldest, so one that has been saved stays so, and its record may go. */
static size_t count_saved(const SweepQueue *queue)
{
    size_t count = 0;
    for (size_t size = 0;
         count < queue->sweeps->len && (size += sweep_at(queue, count)->size) <= BYTES_SAVED;)
        count++;
    return count;
}

int64_t sweep_queue_lowest_unsaved(const SweepQueue *queue)
{
    int64_t lowest = NEVER;
    for (size_t i = count_saved(queue); i < queue->sweeps->len; i++)
        lowest = MIN(lowest, pending_sweep_offset(sweep_at(queue, i)));
    return lowest;
}

static void save_deferrals(const SweepQueue *queue, size_t first, GString *progress)
{
    g_autoptr(GHashTable) by_lane = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) ranges = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = first; i < queue->sweeps->len; i++) {
        const PendingSweep *sweep = sweep_at(queue, i);
        if (pending_sweep_offset(sweep) == NEVER)
            continue;
        Pb__Deferral *range = g_hash_table_lookup(by_lane, sweep->lane);
        if (range == NULL) {
            pb__deferral__init(range = g_new(Pb__Deferral, 1));
            range->mapping = sweep->keys->sweep->mapping;
            range->from = NEVER;
            g_hash_table_insert(by_lane, sweep->lane, range);
            g_ptr_array_add(ranges, range);
        }
        range->from = MIN(range->from, pending_sweep_offset(sweep));
        range->to = MAX(range->to, sweep->last_offset + 1);
    }
    Pb__Progress piece = PB__PROGRESS__INIT;
    piece.deferrals = (Pb__Deferral **)ranges->pdata;
    piece.n_deferrals = ranges->len;
    message_append(progress, &piece.base);
}

void sweep_queue_save(const SweepQueue *queue, bool paused, const char *error, GString *progress)
{
    Pb__SweepSet set = PB__SWEEP_SET__INIT;
    set.last_id = queue->last_id;
    set.paused = paused;
    set.n_pending = count_saved(queue);
    set.unlisted = queue->sweeps->len - set.n_pending;
    save_deferrals(queue, set.n_pending, progress);
    g_autofree Pb__PendingSweep *messages = g_new(Pb__PendingSweep, set.n_pending);
    g_autofree Pb__PendingSweep **pointers = g_new(Pb__PendingSweep *, set.n_pending);
    set.pending = pointers;
    for (size_t i = 0; i < set.n_pending; i++) {
        messages[i] = describe(sweep_at(queue, i));
        if (error != NULL && i < ERRORS_SAVED)
            messages[i].error = (char *)error;
        pointers[i] = &messages[i];
    }
    Pb__Progress piece = PB__PROGRESS__INIT;
    piece.sweeps = &set;
    message_append(progress, &piece.base);
}

/* ---- Merging ---- */

static size_t fullness(const SweepQueue *queue)
{
    return MAX(queue->sweeps->len, queue->size / USUAL_SIZE);
}

bool sweep_queue_overflows(const SweepQueue *queue)
{
    return fullness(queue) > queue->limit + queue->slack;
}

/* A broad sweep, and those that it could replace. */
typedef struct {
    KeyOwner **keys; /* in the caller's array */
    GQueue covered;
} BroadSweep;

static void offer(const PrefixIndex *broad_sweeps, PendingSweep *sweep)
{
    PrefixSearch search = {.index = broad_sweeps, .key = shape_prefix(sweep->keys->key)};
    while (sweep->node == NULL && prefix_index_next(&search)) {
        BroadSweep *broad = search.value;
        if (sweep_equal(sweep->keys->sweep, (*broad->keys)->sweep))
            return;
        if (key_owner_covers(*broad->keys, sweep->keys)) {
            g_queue_push_tail(&broad->covered, sweep);
            return;
        }
    }
}

static void replace_covered(SweepQueue *queue, BroadSweep *broad)
{
    PendingSweep *heir =
        g_hash_table_lookup(queue->by_shape, &(PendingSweep){.keys = *broad->keys});
    if (heir == NULL)
        heir = insert(queue, g_steal_pointer(broad->keys),
                      &(Pb__PendingSweep){.node = "", .since = NEVER});
    /* It takes the place of the oldest, whose record may be gone: see count_saved(). */
    unsigned own = 0, oldest = 0;
    g_ptr_array_find(queue->sweeps, heir, &own);
    if (g_ptr_array_find(queue->sweeps, g_queue_peek_head(&broad->covered), &oldest) &&
        oldest < own) {
        queue->sweeps->pdata[own] = queue->sweeps->pdata[oldest];
        queue->sweeps->pdata[oldest] = heir;
    }
    for (PendingSweep *sweep; (sweep = g_queue_pop_head(&broad->covered)) != NULL;) {
        require_next_scan(queue, heir, pending_sweep_offset(sweep), sweep->last_offset);
        heir->since = MIN(heir->since, sweep->since);
        sweep->has_left = true;
    }
    tidy(queue);
}

static int most_covering_first(const void *a, const void *b)
{
    return (int)((const BroadSweep *)b)->covered.length -
           (int)((const BroadSweep *)a)->covered.length;
}

/* With a shape for each of thousands of shards, trying every pair would hold up deletes. */
void sweep_queue_merge(SweepQueue *queue, GPtrArray *broad)
{
    g_autofree BroadSweep *candidates = g_new0(BroadSweep, broad->len);
    g_autoptr(PrefixIndex) index = prefix_index_new();
    for (size_t i = 0; i < broad->len; i++) {
        candidates[i].keys = (KeyOwner **)&broad->pdata[i];
        prefix_index_add(index, shape_prefix((*candidates[i].keys)->key), &candidates[i]);
    }
    for (size_t i = 0; i < queue->sweeps->len; i++)
        offer(index, sweep_at(queue, i));
    if (broad->len > 1)
        qsort(candidates, broad->len, sizeof *candidates, most_covering_first);
    const size_t comfortable = queue->limit * 3 / 4;
    for (size_t i = 0; i < broad->len; i++) {
        if (fullness(queue) > comfortable && candidates[i].covered.length > 1)
            replace_covered(queue, &candidates[i]);
        g_queue_clear(&candidates[i].covered);
    }
    queue->slack = fullness(queue) > comfortable ? fullness(queue) - comfortable : 0;
}

/* ---- Scans ---- */

/* The oldest of the latest scans that the sweep's units among these have had. */
static uint64_t oldest_scan(const SweepLane *lane, const SlotSet *own, const SlotSet *units)
{
    SlotSet both = *units;
    if (own != NULL)
        slot_set_intersect(&both, own);
    uint64_t oldest = UINT64_MAX;
    for (size_t i = slot_set_is_empty(&both) ? 0 : lane->scanned->len; i-- > 0;) {
        const ScannedUnits *group = &g_array_index(lane->scanned, ScannedUnits, i);
        if (group->scan < oldest && slot_set_overlaps(&group->units, &both))
            oldest = group->scan;
    }
    return oldest;
}

/* Most sweeps are for all units, and share their lane's answer. */
static void ask_lanes(const SweepQueue *queue, const SlotSet *units)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, queue->lanes);
    for (void *lane; g_hash_table_iter_next(&each, NULL, &lane);)
        ((SweepLane *)lane)->oldest = oldest_scan(lane, NULL, units);
}

/* After ask_lanes(). */
static uint64_t scan_had(const PendingSweep *sweep, const SlotSet *units)
{
    return sweep->units != NULL ? oldest_scan(sweep->lane, sweep->units, units)
                                : sweep->lane->oldest;
}

static bool awaits_scan(const PendingSweep *sweep, const SlotSet *units, GHashTable *busy)
{
    return (busy == NULL || !g_hash_table_contains(busy, sweep->lane)) &&
           scan_had(sweep, units) < sweep->later.scan;
}

/* The newest are the likeliest to need one. */
bool sweep_queue_needs_scan(const SweepQueue *queue, const SlotSet *units, GHashTable *busy)
{
    ask_lanes(queue, units);
    for (size_t i = queue->sweeps->len; i-- > 0;)
        if (awaits_scan(sweep_at(queue, i), units, busy))
            return true;
    return false;
}

GPtrArray *sweep_queue_begin_scan(SweepQueue *queue, const SlotSet *units, GHashTable *busy,
                                  uint64_t *scan)
{
    GPtrArray *sweeps = g_ptr_array_new_with_free_func(pending_sweep_unref);
    ask_lanes(queue, units);
    for (size_t i = 0; i < queue->sweeps->len; i++)
        if (awaits_scan(sweep_at(queue, i), units, busy))
            g_ptr_array_add(sweeps, g_rc_box_acquire(sweep_at(queue, i)));
    *scan = queue->next_scan++;
    return sweeps;
}

void sweep_queue_repeat(SweepQueue *queue, PendingSweep *sweep)
{
    queue->version++;
    sweep->first = (SweepRound){queue->next_scan, pending_sweep_offset(sweep)};
    sweep->later = (SweepRound){queue->next_scan, NEVER};
}

static void note_scanned(SweepLane *lane, const SlotSet *units, uint64_t scan)
{
    ScannedUnits latest = {scan, *units};
    for (size_t i = lane->scanned->len; i-- > 0;) {
        ScannedUnits *group = &g_array_index(lane->scanned, ScannedUnits, i);
        if (group->scan > scan)
            slot_set_subtract(&latest.units, &group->units);
        else
            slot_set_subtract(&group->units, units);
        if (slot_set_is_empty(&group->units))
            g_array_remove_index_fast(lane->scanned, i);
    }
    g_array_append_val(lane->scanned, latest);
}

void sweep_queue_end_scan(SweepQueue *queue, const SlotSet *units, GHashTable *lanes, uint64_t scan)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, lanes);
    for (void *lane; g_hash_table_iter_next(&each, &lane, NULL);)
        note_scanned(lane, units, scan);
    SlotSet all = slot_set_first(SLOT_COUNT);
    ask_lanes(queue, &all);
    for (size_t i = 0; i < queue->sweeps->len; i++) {
        PendingSweep *sweep = sweep_at(queue, i);
        uint64_t had = scan_had(sweep, &all);
        if (had >= sweep->later.scan) {
            end_sweep(queue, sweep, "has ended");
        } else if (had >= sweep->first.scan) {
            sweep->first = sweep->later;
            sweep->later.settle_offset = NEVER;
        }
    }
    queue->version++;
    tidy(queue);
}

int64_t sweep_queue_lowest_offset(const SweepQueue *queue, const SlotSet *units)
{
    int64_t lowest = NEVER;
    if (units != NULL)
        ask_lanes(queue, units);
    for (size_t i = 0; i < queue->sweeps->len; i++) {
        const PendingSweep *sweep = sweep_at(queue, i);
        /* A round that has ended on all units is no longer in the queue. Sets on any unit may name
         * keys on these. */
        uint64_t had = units != NULL && sweep->keys->members == NULL ? scan_had(sweep, units) : 0;
        if (had < sweep->first.scan)
            lowest = MIN(lowest, sweep->first.settle_offset);
        if (had < sweep->later.scan)
            lowest = MIN(lowest, sweep->later.settle_offset);
    }
    return lowest;
}
