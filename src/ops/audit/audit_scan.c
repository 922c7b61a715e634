/* The threads take turns at one SCAN of each node, and compare the keys that they took side by
 * side. */
#include "cachetail/base/error.h"
#include "cachetail/base/hash.h"
#include "cachetail/base/pool.h"
#include "cachetail/mapping/parts.h"
#include "cachetail/redis/router.h"
#include "cachetail/redis/scan.h"
#include "comparer.h"

/* Suspects are confirmed once they take this much memory. Each round costs one settle delay. */
#define SUSPECT_BYTES (4 << 20)
#define SUSPECT_OVERHEAD 100

typedef struct {
    const Config *config;
    const Mapping *mapping;
    const AuditSetup *setup;
    GString *glob;
    Topology *topology;
    size_t node;
    Pool *pool; /* the threads beside the caller's */
    Waker *waker;
    Mailbox *finished;

    GMutex lock; /* over all below, while the threads run */
    AuditTally *tally;
    GError *error;
    RedisScan scan;
    unsigned ends_left; /* how often the scan is still to reach the end of the keys */
    ScanPage *page;
    size_t page_at;
    uint64_t quota;      /* with a sample, how many more keys this node gives */
    GHashTable *sampled; /* with a sample, the hashes of those that it gave */
    KeySet suspects;     /* keys that differed at first sight */
} Audit;

/* One thread's share of a node. */
typedef struct {
    Task task;
    Audit *audit;
    Comparer *comparer;
} AuditTask;

void audit_tally_clear(AuditTally *tally)
{
    for (size_t i = 0; i < AUDIT_EXAMPLES; i++)
        g_clear_pointer(&tally->no_ttl_examples[i], g_free);
}

static const RedisNode *node_of(const Audit *audit)
{
    return topology_node(audit->topology, audit->node);
}

static bool read_page(Audit *audit, Comparer *comparer, GError **error)
{
    RedisConnection *connection =
        node_connections_get(comparer->connections, node_of(audit), error);
    if (connection == NULL || !comparer_pause(comparer, 0, error))
        return false;
    ScanPage *page = redis_scan_page(connection, &audit->scan, NULL, error);
    if (page == NULL)
        return false;
    if (audit->scan.cursor == 0)
        audit->ends_left--;
    g_free(audit->page);
    audit->page = page;
    audit->page_at = 0;
    return true;
}

static bool should_check(Audit *audit, Comparer *comparer, Bytes key, GError **error)
{
    /* A ring's node may keep keys from before a change of the ring, which nobody reads. */
    int route = topology_route(audit->topology, key);
    if (key.len > MAX_SPLIT_KEY || (route != TOPOLOGY_EVERY_NODE && route != (int)audit->node))
        return false;
    if (audit->sampled == NULL)
        return true;
    Load load = {.key = key};
    bool is_new = loader_validate(comparer->loader, audit->mapping, &load, 1, error) &&
                  load.state != LOAD_FOREIGN &&
                  g_hash_table_add(audit->sampled, GSIZE_TO_POINTER(bytes_hash(key)));
    audit->quota -= is_new;
    return is_new;
}

/* Leaves the batch empty at the end. */
static void take_keys(Audit *audit, Comparer *comparer)
{
    KeySet *keys = &comparer->keys;
    key_set_reset(keys);
    while (audit->error == NULL && audit->quota > 0 && keys->count < loader_batch(audit->config)) {
        if (audit->page != NULL && audit->page_at < audit->page->count) {
            Bytes key = audit->page->names[audit->page_at++];
            if (should_check(audit, comparer, key, &audit->error))
                key_set_add(keys, key);
        } else if (audit->ends_left == 0 || !read_page(audit, comparer, &audit->error)) {
            return;
        }
    }
}

static void confirm(Audit *audit, Comparer *comparer)
{
    if (audit->error == NULL)
        comparer_confirm(comparer, node_of(audit), &audit->suspects, &audit->tally->stale,
                         &audit->error);
    key_set_reset(&audit->suspects);
}

static void add_to_tally(Audit *audit, const Comparer *comparer)
{
    AuditTally *tally = audit->tally;
    for (size_t i = 0; i < comparer->keys.count; i++) {
        const Comparison *comparison = &comparer->comparisons[i];
        Bytes key = key_set_at(&comparer->keys, i);
        if (comparison->kind == COMPARISON_NONE)
            continue;
        if (comparison->kind == COMPARISON_UNFIT)
            tally->unfit++;
        else
            tally->checked++;
        if (comparison->kind == COMPARISON_DIFFERENT)
            key_set_add(&audit->suspects, key);
        if (comparison->lacks_ttl && tally->no_ttl < AUDIT_EXAMPLES)
            tally->no_ttl_examples[tally->no_ttl] = bytes_printable(key);
        tally->no_ttl += comparison->lacks_ttl;
    }
}

static void audit_share(Audit *audit, Comparer *comparer)
{
    g_mutex_lock(&audit->lock);
    for (take_keys(audit, comparer); comparer->keys.count > 0 && audit->error == NULL;
         take_keys(audit, comparer)) {
        g_mutex_unlock(&audit->lock);
        g_autoptr(GError) error = NULL;
        bool compared = comparer_compare(comparer, node_of(audit), &error);
        g_mutex_lock(&audit->lock);
        if (compared)
            add_to_tally(audit, comparer);
        else if (audit->error == NULL)
            audit->error = g_steal_pointer(&error);
        const KeySet *suspects = &audit->suspects;
        if (key_set_text_size(suspects) + SUSPECT_OVERHEAD * suspects->count > SUSPECT_BYTES)
            confirm(audit, comparer);
    }
    g_mutex_unlock(&audit->lock);
}

/* It ends when the setup's `pause` says so, and the pool is not freed before that. */
static void run_task(Task *task, Worker *worker G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
    AuditTask *share = (AuditTask *)task;
    audit_share(share->audit, share->comparer);
}

static void audit_node(Audit *audit, AuditTask *tasks)
{
    /* SCAN's order is that of a hash, so a run of it from a random cursor is a fair sample. Such a
     * run goes on from the start when it first reaches the end. */
    bool samples = audit->setup->sample > 0;
    audit->scan = (RedisScan){.pattern = bytes_of_string(audit->glob),
                              .cursor = samples ? g_random_int() : 0};
    audit->ends_left = samples ? 2 : 1;
    audit->sampled = samples ? g_hash_table_new(NULL, NULL) : NULL;

    for (unsigned i = 1; i < audit->setup->threads; i++)
        pool_submit(audit->pool, &tasks[i].task);
    audit_share(audit, tasks[0].comparer);
    for (unsigned i = 1; i < audit->setup->threads; i++)
        while (mailbox_take(audit->finished) == NULL)
            waker_wait(audit->waker, NEVER);

    confirm(audit, tasks[0].comparer);
    g_clear_pointer(&audit->page, g_free);
    g_clear_pointer(&audit->sampled, g_hash_table_unref);
}

static void audit_nodes(Audit *audit, AuditTask *tasks)
{
    if (!loader_key_glob(tasks[0].comparer->loader, audit->mapping, audit->glob, &audit->error))
        return;
    uint64_t left = audit->setup->sample > 0 ? audit->setup->sample : UINT64_MAX;
    size_t nodes = topology_count(audit->topology);
    for (; audit->node < nodes && audit->error == NULL; audit->node++) {
        uint64_t share = audit->quota = left / (nodes - audit->node);
        audit_node(audit, tasks);
        left -= share - audit->quota;
    }
}

bool audit(const Config *config, const Mapping *mapping, const AuditSetup *setup, AuditTally *tally,
           GError **error)
{
    g_autoptr(Router) router = router_new(&config->redis, NULL);
    g_autoptr(Topology) topology = router_await(router, error);
    if (topology == NULL)
        return false;
    g_autoptr(GString) glob = g_string_new(NULL);
    g_autoptr(Waker) waker = waker_new();
    g_autoptr(Mailbox) finished = mailbox_new(waker);
    g_autoptr(Pool) pool = pool_new(&(PoolSetup){.name = "audit", .most_threads = setup->threads});
    Audit run = {.config = config,
                 .mapping = mapping,
                 .setup = setup,
                 .glob = glob,
                 .topology = topology,
                 .pool = pool,
                 .waker = waker,
                 .finished = finished,
                 .tally = tally};
    g_autofree AuditTask *tasks = g_new(AuditTask, setup->threads);
    for (unsigned i = 0; i < setup->threads; i++)
        tasks[i] = (AuditTask){
            {.run = run_task, .reply = finished}, &run, comparer_new(config, mapping, setup)};
    g_mutex_init(&run.lock);
    audit_nodes(&run, tasks);
    g_mutex_clear(&run.lock);
    key_set_clear(&run.suspects);
    for (unsigned i = 0; i < setup->threads; i++)
        comparer_free(tasks[i].comparer);
    if (run.error != NULL)
        g_propagate_error(error, run.error);
    return run.error == NULL;
}
