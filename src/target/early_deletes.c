#include "cachetail/base/backoff.h"
#include "cachetail/base/clock.h"
#include "cachetail/base/mailbox.h"
#include "cachetail/base/metrics.h"
#include "early_nodes.h"

#include <stdatomic.h>

/* While keys have been on their way for longer, the journal is as quick, and has room for more. */
#define SLOW (20 * MILLISECOND)
#define MOST_WAITING_PASSES 16

/* The keys of one call. Their text follows the items. */
typedef struct {
    EarlyDeletes *early;
    int64_t committed_at; /* by the wall clock */
    int64_t sent_at;
    size_t jobs; /* that have not ended */
    bool has_failed;
    size_t count;
    Invalidation items[];
} EarlyBatch;

/* Those of them that go to one node. */
typedef struct {
    EarlyJob job;
    EarlyBatch *batch;
    Invalidation items[];
} EarlyShare;

struct EarlyDeletes {
    Mailbox *passes;      /* of GBytes */
    atomic_int pass_room; /* how many more may be posted before the core looks again */

    Series *latency;
    GMutex lock;
    GCond progressed;
    Topology *topology;
    NodeIo **nodes;
    GQueue batches; /* from the oldest that has not ended */
    Backoff backoff;
    int64_t refuses_until;
    uint64_t taken;   /* keys so far */
    uint64_t ended;   /* the number of the first key of `batches` */
    uint64_t doubted; /* keys below this number may not be gone */
};

EarlyDeletes *early_deletes_new(Waker *core)
{
    EarlyDeletes *early = g_new0(EarlyDeletes, 1);
    early->passes = mailbox_new(core);
    early->latency = metric_series(METRIC_LATENCY, "first", NULL);
    g_mutex_init(&early->lock);
    g_cond_init(&early->progressed);
    return early;
}

void early_deletes_free(EarlyDeletes *early)
{
    g_assert(early->batches.length == 0 && early->topology == NULL);
    for (GBytes *record; (record = mailbox_take(early->passes)) != NULL;)
        g_bytes_unref(record);
    mailbox_free(early->passes);
    g_cond_clear(&early->progressed);
    g_mutex_clear(&early->lock);
    g_free(early);
}

void early_deletes_route(EarlyDeletes *early, Topology *topology, NodeIo **nodes)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&early->lock);
    topology_unref(early->topology);
    g_free(early->nodes);
    early->topology = topology != NULL ? topology_ref(topology) : NULL;
    early->nodes = nodes;
}

/* A failure is not logged: the same keys go by the journal, and the core meets it there. */
static void end_batch(EarlyDeletes *early, EarlyBatch *batch)
{
    early->ended += batch->count;
    if (!batch->has_failed) {
        early->backoff = (Backoff){0};
        series_observe(early->latency, clock_wall() - batch->committed_at, batch->count);
    } else {
        early->doubted = early->ended;
        if (early->refuses_until <= batch->sent_at) /* those that fail together are one attempt */
            early->refuses_until = clock_now() + backoff_next(&early->backoff);
    }
    g_free(batch);
}

static void end_share(EarlyJob *job, bool is_done)
{
    g_autofree EarlyShare *share = (EarlyShare *)job;
    EarlyDeletes *early = share->batch->early;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&early->lock);
    share->batch->has_failed |= !is_done;
    share->batch->jobs--;
    while (early->batches.length > 0 && ((EarlyBatch *)early->batches.head->data)->jobs == 0)
        end_batch(early, g_queue_pop_head(&early->batches));
    g_cond_signal(&early->progressed);
}

static Bytes copy_to(uint8_t **text, Bytes bytes)
{
    if (bytes.data == NULL)
        return bytes;
    Bytes copy = bytes_of(memcpy(*text, bytes.data, bytes.len), bytes.len);
    *text += bytes.len;
    return copy;
}

static EarlyBatch *copy_keys(const BatchEntry *keys, size_t count)
{
    size_t size = sizeof(EarlyBatch) + count * sizeof(Invalidation);
    for (size_t i = 0; i < count; i++)
        size += keys[i].key.len + keys[i].field.len;
    EarlyBatch *batch = g_malloc(size);
    *batch = (EarlyBatch){.count = count};
    uint8_t *text = (uint8_t *)&batch->items[count];
    for (size_t i = 0; i < count; i++) {
        batch->items[i] = (Invalidation){.key = copy_to(&text, keys[i].key)};
        batch->items[i].field = copy_to(&text, keys[i].field);
    }
    return batch;
}

static void send_share(EarlyDeletes *early, EarlyBatch *batch, const int *routes, int node)
{
    EarlyShare *share = NULL;
    for (size_t i = 0; i < batch->count; i++) {
        if (routes[i] != node && routes[i] != TOPOLOGY_EVERY_NODE)
            continue;
        if (share == NULL) {
            share = g_malloc(sizeof(EarlyShare) + (batch->count - i) * sizeof(Invalidation));
            *share = (EarlyShare){{share->items, 0, end_share}, batch};
        }
        share->items[share->job.count++] = batch->items[i];
    }
    if (share != NULL) {
        batch->jobs++;
        node_io_submit_early(early->nodes[node], &share->job);
    }
}

bool early_deletes_take(EarlyDeletes *early, const BatchEntry *keys, size_t count, int64_t time,
                        uint64_t *first)
{
    g_assert(count > 0 && count <= EARLY_JOB_KEYS);
    int64_t now = clock_now();
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&early->lock);
    const EarlyBatch *oldest = g_queue_peek_head(&early->batches);
    if (early->topology == NULL || now < early->refuses_until ||
        (oldest != NULL && now - oldest->sent_at > SLOW))
        return false;
    g_autofree int *routes = g_new0(int, count);
    for (size_t i = 0; i < count; i++)
        if ((routes[i] = topology_route(early->topology, keys[i].key)) == TOPOLOGY_NO_NODE)
            return false;
    EarlyBatch *batch = copy_keys(keys, count);
    batch->early = early;
    batch->committed_at = time;
    batch->sent_at = now;
    g_queue_push_tail(&early->batches, batch);
    *first = early->taken;
    early->taken += count;
    for (int node = 0; node < (int)topology_count(early->topology); node++)
        send_share(early, batch, routes, node);
    return true;
}

size_t early_deletes_await(EarlyDeletes *early, uint64_t first, size_t count, int64_t deadline)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&early->lock);
    while (early->ended < first + count &&
           g_cond_wait_until(&early->progressed, &early->lock, deadline))
        continue;
    if (first < early->doubted || early->ended < first)
        return 0;
    return MIN(early->ended - first, count);
}

bool early_deletes_pass(EarlyDeletes *early, const Batch *batch)
{
    if (early->pass_room <= 0)
        return false;
    early->pass_room--;
    mailbox_post(early->passes, batch_pack(batch));
    return true;
}

GBytes *early_deletes_next_pass(EarlyDeletes *early, bool wants_more)
{
    GBytes *record = mailbox_take(early->passes);
    if (record == NULL || !wants_more)
        early->pass_room = wants_more ? MOST_WAITING_PASSES : 0;
    return record;
}
