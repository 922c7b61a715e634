#include "cachetail/base/clock.h"
#include "cachetail/base/message.h"
#include "cachetail/mapping/sweep.h"
#include "sweep_entry.h"

/* Both keep the saved set well under the limit of a stored value, and the memory to a few
 * megabytes. */
#define ENTRY_LIMIT 4096
#define BYTE_LIMIT 700000
#define ENTRY_OVERHEAD 64
/* Looking for a sweep that covers a new one only saves room, so it must stay cheap. */
#define COVER_TRIES 8
#define ERRORS_SAVED 100

static guint entry_hash(const void *entry)
{
    return sweep_hash(((const Entry *)entry)->target->sweep);
}

static gboolean entry_equal(const void *left, const void *right)
{
    const Entry *a = left;
    const Entry *b = right;
    return g_strcmp0(a->node, b->node) == 0 && sweep_equal(a->target->sweep, b->target->sweep);
}

static void entry_free(void *data)
{
    Entry *entry = data;
    entry->target->dropped = true;
    sweep_target_unref(entry->target);
    g_free(entry->node);
    g_free(entry->units);
    g_free(entry);
}

SweepQueue *sweep_queue_new(unsigned unit_count)
{
    SweepQueue *queue = g_new(SweepQueue, 1);
    *queue = (SweepQueue){
        .entries = g_ptr_array_new(),
        .by_shape = g_hash_table_new_full(entry_hash, entry_equal, entry_free, NULL),
        .unstarted = prefix_index_new(),
        .next_scan = 1,
        .unit_count = unit_count,
        .scanned = g_new0(uint64_t, unit_count),
    };
    return queue;
}

void sweep_queue_free(SweepQueue *queue)
{
    sweep_log_flush(&queue->log);
    prefix_index_free(queue->unstarted);
    g_ptr_array_unref(queue->entries);
    g_hash_table_unref(queue->by_shape);
    g_free(queue->scanned);
    g_free(queue);
}

bool sweep_queue_is_empty(const SweepQueue *queue)
{
    return queue->entries->len == 0;
}

void sweep_queue_skip_ids(SweepQueue *queue, uint64_t last_id)
{
    queue->last_id = MAX(queue->last_id, last_id);
}

static void log_entry(SweepQueue *queue, const Entry *entry, const char *event)
{
    sweep_log_write(&queue->log, entry->id, entry->target, entry->node, event);
}

static void list_as_unstarted(SweepQueue *queue, Entry *entry)
{
    if (entry->node == NULL && entry->later.scan == queue->next_scan)
        prefix_index_add(queue->unstarted, shape_prefix(entry->target->key), entry);
}

void sweep_queue_tidy(SweepQueue *queue)
{
    prefix_index_free(queue->unstarted);
    queue->unstarted = prefix_index_new();
    unsigned kept = 0;
    for (unsigned i = 0; i < queue->entries->len; i++) {
        Entry *entry = queue->entries->pdata[i];
        if (entry->doomed) {
            queue->size -= entry->size;
            g_hash_table_remove(queue->by_shape, entry);
        } else {
            queue->entries->pdata[kept++] = entry;
            list_as_unstarted(queue, entry);
        }
    }
    g_ptr_array_set_size(queue->entries, (int)kept);
    if (kept == 0)
        queue->slack = 0;
}

static void owe(SweepQueue *queue, Entry *entry, int64_t settle_offset, int64_t last_offset)
{
    entry->last_offset = MAX(entry->last_offset, last_offset);
    Debt *debt = entry->first.scan == queue->next_scan ? &entry->first : &entry->later;
    debt->settle_offset = MIN(debt->settle_offset, settle_offset);
    if (entry->later.scan != queue->next_scan) {
        entry->later.scan = queue->next_scan;
        list_as_unstarted(queue, entry);
    }
}

/* One that has begun will not do: it would have to run again, and evict more than is needed. */
static Entry *find_cover(const SweepQueue *queue, const SweepTarget *target)
{
    PrefixSearch search = {.index = queue->unstarted, .key = shape_prefix(target->key)};
    for (int tries = 0; tries < COVER_TRIES && prefix_index_next(&search); tries++)
        if (sweep_target_covers(((Entry *)search.value)->target, target))
            return search.value;
    return NULL;
}

static Entry *insert(SweepQueue *queue, SweepTarget *target, const Pb__PendingSweep *request)
{
    Entry *entry = g_new(Entry, 1);
    *entry = (Entry){
        .target = sweep_target_ref(target),
        .node = request->node[0] != '\0' ? g_strdup(request->node) : NULL,
        .units = g_memdup2(request->slots.data, request->slots.len),
        .id = request->id != 0 ? request->id : ++queue->last_id,
        .since = request->since != 0 ? request->since : clock_wall(),
        .last_offset = request->last_offset,
        .size = pb__sweep__get_packed_size(target->sweep) + request->slots.len + ENTRY_OVERHEAD,
        .first = {queue->next_scan, NEVER},
        .later = {queue->next_scan, NEVER},
    };
    queue->size += entry->size;
    g_ptr_array_add(queue->entries, entry);
    g_hash_table_add(queue->by_shape, entry);
    list_as_unstarted(queue, entry);
    log_entry(queue, entry, request->id != 0 ? "goes on" : "begins");
    return entry;
}

static void widen(Entry *entry, ProtobufCBinaryData units)
{
    if (units.len == 0)
        g_clear_pointer(&entry->units, g_free);
    for (size_t i = 0; entry->units != NULL && i < units.len; i++)
        entry->units->bits[i] |= units.data[i];
}

void sweep_queue_add(SweepQueue *queue, SweepTarget *target, const Pb__PendingSweep *request)
{
    Entry probe = {.target = target, .node = request->node[0] != '\0' ? request->node : NULL};
    Entry *entry = g_hash_table_lookup(queue->by_shape, &probe);
    if (entry != NULL)
        widen(entry, request->slots);
    else if (probe.node == NULL)
        entry = find_cover(queue, target);
    if (entry == NULL)
        entry = insert(queue, target, request);
    owe(queue, entry, request->settles ? request->settle_offset : NEVER, request->last_offset);
}

/* How full it is, where ENTRY_LIMIT is full by either measure. */
static size_t load(const SweepQueue *queue)
{
    return MAX(queue->entries->len, queue->size * ENTRY_LIMIT / BYTE_LIMIT);
}

bool sweep_queue_overflows(const SweepQueue *queue)
{
    return load(queue) > ENTRY_LIMIT + queue->slack;
}

/* A broad sweep, and the entries that it could replace. */
typedef struct {
    SweepTarget *target;
    GPtrArray *covered;
} Candidate;

static void offer(const PrefixIndex *candidates, Entry *entry)
{
    PrefixSearch search = {.index = candidates, .key = shape_prefix(entry->target->key)};
    while (entry->node == NULL && prefix_index_next(&search)) {
        Candidate *candidate = search.value;
        if (sweep_target_covers(candidate->target, entry->target) &&
            !sweep_equal(entry->target->sweep, candidate->target->sweep))
            g_ptr_array_add(candidate->covered, entry);
    }
}

static void replace_covered(SweepQueue *queue, SweepTarget *target, const GPtrArray *covered)
{
    Entry *heir = g_hash_table_lookup(queue->by_shape, &(Entry){.target = target});
    if (heir == NULL)
        heir = insert(queue, target, &(Pb__PendingSweep){.node = ""});
    for (unsigned i = 0; i < covered->len; i++) {
        Entry *entry = covered->pdata[i];
        owe(queue, heir, entry_lowest_offset(entry), entry->last_offset);
        heir->since = MIN(heir->since, entry->since);
        entry->doomed = true;
    }
    sweep_queue_tidy(queue);
}

/* False if nothing was to be gained. */
static bool collapse_most_numerous(SweepQueue *queue, Candidate *candidates, unsigned count,
                                   const PrefixIndex *index)
{
    for (unsigned i = 0; i < count; i++)
        g_ptr_array_set_size(candidates[i].covered, 0);
    for (unsigned i = 0; i < queue->entries->len; i++)
        offer(index, queue->entries->pdata[i]);
    const Candidate *most = NULL;
    for (unsigned i = 0; i < count; i++)
        if (candidates[i].covered->len > (most != NULL ? most->covered->len : 1))
            most = &candidates[i];
    if (most != NULL)
        replace_covered(queue, most->target, most->covered);
    return most != NULL;
}

/* With a shape for each of thousands of shards, trying every pair would hold up deletes. */
void sweep_queue_collapse(SweepQueue *queue, GPtrArray *broad)
{
    g_autofree Candidate *candidates = g_new(Candidate, broad->len);
    g_autoptr(PrefixIndex) index = prefix_index_new();
    for (unsigned i = 0; i < broad->len; i++) {
        candidates[i] = (Candidate){broad->pdata[i], g_ptr_array_new()};
        prefix_index_add(index, shape_prefix(candidates[i].target->key), &candidates[i]);
    }
    const size_t comfortable = ENTRY_LIMIT * 3 / 4;
    while (load(queue) > comfortable &&
           collapse_most_numerous(queue, candidates, broad->len, index))
        continue;
    for (unsigned i = 0; i < broad->len; i++)
        g_ptr_array_unref(candidates[i].covered);
    queue->slack = load(queue) > comfortable ? load(queue) - comfortable : 0;
}

static Pb__PendingSweep describe(const Entry *entry)
{
    Pb__PendingSweep pending = PB__PENDING_SWEEP__INIT;
    pending.id = entry->id;
    pending.sweep = entry->target->sweep;
    if (entry->node != NULL)
        pending.node = entry->node;
    if (entry->units != NULL)
        pending.slots = (ProtobufCBinaryData){sizeof *entry->units, entry->units->bits};
    pending.settles = entry_lowest_offset(entry) != NEVER;
    pending.settle_offset = pending.settles ? entry_lowest_offset(entry) : 0;
    pending.last_offset = entry->last_offset;
    pending.since = entry->since;
    pending.scanned = entry->target->scanned;
    pending.deleted = entry->target->deleted;
    return pending;
}

void sweep_queue_end(SweepQueue *queue, Entry *entry, const char *how)
{
    char event[128];
    g_snprintf(event, sizeof event,
               "%s, with %" G_GUINT64_FORMAT " scanned and %" G_GUINT64_FORMAT " deleted", how,
               (uint64_t)entry->target->scanned, (uint64_t)entry->target->deleted);
    log_entry(queue, entry, event);
    entry->doomed = true;
}

bool sweep_queue_cancel(SweepQueue *queue, const SweepControls *controls)
{
    bool any = false;
    for (unsigned i = 0; i < queue->entries->len; i++) {
        Pb__PendingSweep pending = describe(queue->entries->pdata[i]);
        if (sweep_controls_cancelled(controls, &pending)) {
            sweep_queue_end(queue, queue->entries->pdata[i], "is cancelled");
            any = true;
        }
    }
    if (any)
        sweep_queue_tidy(queue);
    return any;
}

Pb__SweepSet *sweep_queue_save(const SweepQueue *queue, bool paused, const char *error)
{
    Pb__SweepSet set = PB__SWEEP_SET__INIT;
    set.last_id = queue->last_id;
    set.paused = paused;
    set.n_pending = queue->entries->len;
    g_autofree Pb__PendingSweep *values = g_new(Pb__PendingSweep, set.n_pending);
    g_autofree Pb__PendingSweep **pointers = g_new(Pb__PendingSweep *, set.n_pending);
    set.pending = pointers;
    for (size_t i = 0; i < set.n_pending; i++) {
        values[i] = describe(queue->entries->pdata[i]);
        if (error != NULL && i < ERRORS_SAVED)
            values[i].error = (char *)error;
        pointers[i] = &values[i];
    }
    g_autoptr(GBytes) packed = message_pack(&set.base);
    return pb__sweep_set__unpack(NULL, g_bytes_get_size(packed), g_bytes_get_data(packed, NULL));
}
