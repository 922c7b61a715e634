#include "sweep_queue.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/message.h"
#include "cachetail/base/prefix_index.h"
#include "cachetail/mapping/sweep.h"

/* Both keep what is saved well under the journal's limit, and the memory to a few megabytes. */
#define SWEEP_LIMIT 4096
#define BYTE_LIMIT 700000
#define SWEEP_OVERHEAD 64
#define ERRORS_SAVED 100

/* The units whose latest whole scan has this number. */
typedef struct {
    uint64_t scan;
    SlotSet units;
} ScannedUnits;

struct SweepQueue {
    GPtrArray *sweeps;    /* oldest first */
    GHashTable *by_shape; /* the same, by shape and node */
    size_t size;
    size_t slack; /* by how much the limits are stretched, since merging did not help */
    uint64_t last_id;
    uint64_t version;
    uint64_t next_scan;
    GArray *scanned; /* of ScannedUnits; each unit is in one */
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

SweepQueue *sweep_queue_new(unsigned unit_count, uint64_t last_id, SweepObserver *observer,
                            void *data)
{
    SweepQueue *queue = g_new(SweepQueue, 1);
    *queue = (SweepQueue){
        .sweeps = g_ptr_array_new(),
        .by_shape = g_hash_table_new_full(hash_shape, have_same_shape, pending_sweep_unref, NULL),
        .last_id = last_id,
        .next_scan = 1,
        .scanned = g_array_new(false, false, sizeof(ScannedUnits)),
        .observer = observer,
        .observer_data = data,
    };
    ScannedUnits never = {.units = slot_set_first(unit_count)};
    g_array_append_val(queue->scanned, never);
    return queue;
}

void sweep_queue_free(SweepQueue *queue)
{
    g_ptr_array_unref(queue->sweeps);
    g_hash_table_unref(queue->by_shape);
    g_array_unref(queue->scanned);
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
    int64_t oldest = queue->sweeps->len > 0 ? NEVER : 0;
    for (size_t i = 0; i < queue->sweeps->len; i++)
        oldest = MIN(oldest, sweep_at(queue, i)->since);
    return oldest;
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
    for (size_t i = 0; i < queue->sweeps->len; i++) {
        PendingSweep *sweep = sweep_at(queue, i);
        if (sweep->has_left) {
            queue->size -= sweep->size;
            queue->version++;
            g_hash_table_remove(queue->by_shape, sweep);
        } else {
            queue->sweeps->pdata[kept++] = sweep;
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
    for (size_t i = 0; i < queue->sweeps->len; i++) {
        Pb__PendingSweep message = describe(sweep_at(queue, i));
        if (sweep_controls_cancelled(controls, journal_id, &message)) {
            end_sweep(queue, sweep_at(queue, i), "is cancelled");
            any = true;
        }
    }
    if (any)
        tidy(queue);
}

void sweep_queue_save(const SweepQueue *queue, bool paused, const char *error, GString *progress)
{
    Pb__SweepSet set = PB__SWEEP_SET__INIT;
    set.last_id = queue->last_id;
    set.paused = paused;
    set.n_pending = queue->sweeps->len;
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

/* How full it is, where SWEEP_LIMIT is full by either measure. */
static size_t fullness(const SweepQueue *queue)
{
    return MAX(queue->sweeps->len, queue->size * SWEEP_LIMIT / BYTE_LIMIT);
}

bool sweep_queue_overflows(const SweepQueue *queue)
{
    return fullness(queue) > SWEEP_LIMIT + queue->slack;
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
    const size_t comfortable = SWEEP_LIMIT * 3 / 4;
    for (size_t i = 0; i < broad->len; i++) {
        if (fullness(queue) > comfortable && candidates[i].covered.length > 1)
            replace_covered(queue, &candidates[i]);
        g_queue_clear(&candidates[i].covered);
    }
    queue->slack = fullness(queue) > comfortable ? fullness(queue) - comfortable : 0;
}

/* ---- Scans ---- */

/* The oldest of the latest scans that the sweep's units among these have had. */
static uint64_t oldest_scan(const SweepQueue *queue, const SlotSet *own, const SlotSet *units)
{
    SlotSet both = *units;
    if (own != NULL)
        slot_set_intersect(&both, own);
    uint64_t oldest = UINT64_MAX;
    for (size_t i = slot_set_is_empty(&both) ? 0 : queue->scanned->len; i-- > 0;) {
        const ScannedUnits *group = &g_array_index(queue->scanned, ScannedUnits, i);
        if (group->scan < oldest && slot_set_overlaps(&group->units, &both))
            oldest = group->scan;
    }
    return oldest;
}

/* The same for each sweep in turn. Most are for all units, and share the answer `common`. */
static uint64_t scan_had(const SweepQueue *queue, const PendingSweep *sweep, const SlotSet *units,
                         uint64_t common)
{
    return sweep->units != NULL ? oldest_scan(queue, sweep->units, units) : common;
}

bool sweep_queue_needs_scan(const SweepQueue *queue, const SlotSet *units)
{
    uint64_t common = oldest_scan(queue, NULL, units);
    for (size_t i = 0; i < queue->sweeps->len; i++)
        if (scan_had(queue, sweep_at(queue, i), units, common) < sweep_at(queue, i)->later.scan)
            return true;
    return false;
}

GPtrArray *sweep_queue_begin_scan(SweepQueue *queue, const SlotSet *units, uint64_t *scan)
{
    GPtrArray *sweeps = g_ptr_array_new_with_free_func(pending_sweep_unref);
    uint64_t common = oldest_scan(queue, NULL, units);
    for (size_t i = 0; i < queue->sweeps->len; i++)
        if (scan_had(queue, sweep_at(queue, i), units, common) < sweep_at(queue, i)->later.scan)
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

static void note_scanned(SweepQueue *queue, const SlotSet *units, uint64_t scan)
{
    ScannedUnits latest = {scan, *units};
    for (size_t i = queue->scanned->len; i-- > 0;) {
        ScannedUnits *group = &g_array_index(queue->scanned, ScannedUnits, i);
        if (group->scan > scan)
            slot_set_subtract(&latest.units, &group->units);
        else
            slot_set_subtract(&group->units, units);
        if (slot_set_is_empty(&group->units))
            g_array_remove_index_fast(queue->scanned, i);
    }
    g_array_append_val(queue->scanned, latest);
}

void sweep_queue_end_scan(SweepQueue *queue, const SlotSet *units, uint64_t scan)
{
    note_scanned(queue, units, scan);
    SlotSet all = slot_set_first(SLOT_COUNT);
    uint64_t common = oldest_scan(queue, NULL, &all);
    for (size_t i = 0; i < queue->sweeps->len; i++) {
        PendingSweep *sweep = sweep_at(queue, i);
        uint64_t had = scan_had(queue, sweep, &all, common);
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
    uint64_t common = units != NULL ? oldest_scan(queue, NULL, units) : 0;
    for (size_t i = 0; i < queue->sweeps->len; i++) {
        const PendingSweep *sweep = sweep_at(queue, i);
        /* A round that has ended on all units is no longer in the queue. */
        uint64_t had = units != NULL ? scan_had(queue, sweep, units, common) : 0;
        if (had < sweep->first.scan)
            lowest = MIN(lowest, sweep->first.settle_offset);
        if (had < sweep->later.scan)
            lowest = MIN(lowest, sweep->later.settle_offset);
    }
    return lowest;
}
