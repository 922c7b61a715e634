/* The threads take turns at one SCAN of each node, and compare the keys that they took side by
 * side. Keys that differ are suspects, until it is confirmed that no change explains them. */
#include "cachetail/ops/audit.h"

#include "cachetail/base/backoff.h"
#include "cachetail/base/error.h"
#include "cachetail/base/hash.h"
#include "cachetail/base/worker.h"
#include "cachetail/journal/publish.h"
#include "cachetail/mapping/parts.h"
#include "cachetail/ops/wait.h"
#include "cachetail/redis/guard.h"
#include "cachetail/redis/router.h"
#include "cachetail/redis/scan.h"
#include "cachetail/value/lease.h"

#define NO_TTL (-1)
#define LARGEST_REPAIR (1 << 20)
/* Suspects are confirmed once they take this much memory. Each round costs one settle delay. */
#define SUSPECT_BYTES (4 << 20)
#define SUSPECT_OVERHEAD 100

typedef struct {
    const Config *config;
    const Mapping *mapping;
    const AuditSetup *setup;
    GString *glob;
    Topology *topology;
    const RedisNode *node; /* the one that is being scanned */

    GMutex lock; /* over all below, while the threads run */
    AuditResult *result;
    Journal *journal; /* or NULL, so far */
    Batch *repairs;
    GError *error;
    RedisScan scan;
    unsigned ends_left; /* how often the scan is still to reach the end of the keys */
    ScanPage *page;
    size_t page_at;
    uint64_t quota;      /* with a sample, how many more keys this node gives */
    GHashTable *sampled; /* with a sample, the hashes of those that it gave */
    KeySet suspects;     /* keys that differed at first sight */
} Audit;

typedef enum {
    COMPARISON_NONE, /* not cached here, or not the mapping's */
    COMPARISON_SAME,
    COMPARISON_DIFFERENT,
    COMPARISON_UNFIT,
} ComparisonKind;

typedef struct {
    ComparisonKind kind;
    bool lacks_ttl;
    Difference difference;
} Comparison;

/* What one thread compares its batches with. */
typedef struct {
    Audit *audit;
    Worker *worker; /* NULL for the caller's thread */
    Loader *loader;
    NodeConnections *connections;
    KeySet keys;
    Load loads[LOAD_BATCH];
    Comparison comparisons[LOAD_BATCH];
} Comparer;

void audit_result_clear(AuditResult *result)
{
    for (size_t i = 0; i < AUDIT_EXAMPLES; i++)
        g_clear_pointer(&result->tally.no_ttl_examples[i], g_free);
    g_clear_error(&result->doubt);
}

static bool pause_for(const Audit *audit, int64_t duration, GError **error)
{
    const AuditSetup *setup = audit->setup;
    if (setup->pause != NULL)
        return setup->pause(setup->data, duration) || error_fail(error, "the audit was stopped");
    if (duration > 0)
        g_usleep(duration);
    return true;
}

/* ---- The journal ---- */

static bool open_journal(Audit *audit, GError **error)
{
    if (audit->journal == NULL)
        audit->journal = journal_open(audit->config, JOURNAL_WRITE, error);
    return audit->journal != NULL;
}

/* Returns once all that was committed before the call has had both passes. A service that has
 * failed to catch up once is not waited for again. */
static bool await_changes(Audit *audit, GError **error)
{
    GError **doubt = &audit->result->doubt;
    int64_t start = clock_now(), deadline = start + audit->setup->patience;
    if (*doubt == NULL) {
        if (open_journal(audit, doubt) &&
            wait_for_passes(audit->config, audit->journal,
                            (ProofScope){.mapping = audit->mapping->name}, deadline, 0, doubt))
            return true;
        g_prefix_error(doubt, "the service has not caught up, and may yet fix some stale keys: ");
    }
    int64_t delay = MIN(audit->config->settle, audit->setup->patience);
    return pause_for(audit, start + delay - clock_now(), error);
}

static bool publish_repairs(Audit *audit, GError **error)
{
    if (batch_is_empty(audit->repairs))
        return true;
    Pb__Record header = PB__RECORD__INIT;
    header.time = clock_wall();
    g_autoptr(PackedRecords) records =
        open_journal(audit, error)
            ? batch_cut(audit->repairs, &header, journal_partitions(audit->journal))
            : NULL;
    if (records == NULL || !records_publish(records, audit->journal, error)) {
        g_prefix_error(error, "cannot repair: ");
        return false;
    }
    audit->result->repaired += batch_count_keys(audit->repairs);
    batch_reset(audit->repairs);
    return true;
}

static bool take_stale(Audit *audit, Bytes key, const Difference *difference, GError **error)
{
    audit->result->tally.stale++;
    audit->setup->report(audit->setup->data, audit->mapping, key, difference);
    if (audit->setup->repair)
        batch_add_key(audit->repairs, g_quark_from_string(audit->mapping->name), key, NO_FIELD);
    return batch_size(audit->repairs) < LARGEST_REPAIR || publish_repairs(audit, error);
}

/* ---- Comparing ---- */

static void comparer_init(Comparer *comparer, Audit *audit)
{
    comparer->audit = audit;
    comparer->loader = loader_new(audit->config, NULL);
    comparer->connections = node_connections_new(&audit->config->redis);
    for (size_t i = 0; i < LOAD_BATCH; i++)
        comparer->comparisons[i].difference.field = g_string_new(NULL);
}

static void comparer_clear(Comparer *comparer)
{
    loader_free(comparer->loader);
    node_connections_free(comparer->connections);
    key_set_clear(&comparer->keys);
    for (size_t i = 0; i < LOAD_BATCH; i++)
        g_string_free(comparer->comparisons[i].difference.field, TRUE);
}

static void queue_read(RedisConnection *connection, const char *command, Bytes key)
{
    redis_queue_command(connection, 2);
    redis_queue_word(connection, bytes_of_text(command));
    redis_queue_word(connection, key);
}

static bool is_read(const Load *load)
{
    return load->state != LOAD_FOREIGN && load->state != LOAD_DEFERRED;
}

static bool compare_one(const Content *content, const Load *load, const redisReply *cached,
                        Comparison *comparison, GError **error)
{
    if (cached->type == REDIS_REPLY_ERROR && !g_str_has_prefix(cached->str, "WRONGTYPE ")) {
        RedisFault fault = redis_classify(cached->str);
        return fault == REDIS_FAULT_ASK || fault == REDIS_FAULT_MOVED ||
               error_fail(error, "Redis: %s", cached->str);
    }
    if (cached->type == REDIS_REPLY_NIL ||
        (cached->type == REDIS_REPLY_ARRAY && cached->elements == 0))
        return true;
    if (load->state == LOAD_UNFIT)
        comparison->kind = COMPARISON_UNFIT;
    else if (compare_value(content, load, cached, &comparison->difference))
        comparison->kind = COMPARISON_SAME;
    else
        comparison->kind = COMPARISON_DIFFERENT;
    return true;
}

static bool read_cached(Comparer *comparer, RedisConnection *connection, size_t count,
                        GError **error)
{
    const Content *content = comparer->audit->mapping->content;
    const Load *end = comparer->loads + count;
    for (const Load *load = comparer->loads; load < end; load++) {
        if (is_read(load)) {
            queue_read(connection, content->format == FORMAT_HASH ? "HGETALL" : "GET", load->key);
            queue_read(connection, "PTTL", load->key);
        }
    }
    for (const Load *load = comparer->loads; load < end; load++) {
        if (!is_read(load))
            continue;
        Comparison *comparison = &comparer->comparisons[key_set_find(&comparer->keys, load->key)];
        g_autoptr(redisReply) cached = redis_read(connection, error);
        g_autoptr(redisReply) ttl = cached != NULL ? redis_read(connection, error) : NULL;
        if (ttl == NULL || !compare_one(content, load, cached, comparison, error)) {
            redis_disconnect(connection);
            return false;
        }
        comparison->lacks_ttl = ttl->type == REDIS_REPLY_INTEGER && ttl->integer == NO_TTL;
    }
    return true;
}

/* Sets a comparison for each of the comparer's keys. */
static bool compare_keys(Comparer *comparer, GError **error)
{
    const Audit *audit = comparer->audit;
    size_t count = comparer->keys.count;
    for (size_t i = 0; i < count; i++) {
        comparer->loads[i].key = key_set_at(&comparer->keys, i);
        comparer->comparisons[i].kind = COMPARISON_NONE;
    }
    for (int64_t wait = loader_reserve(audit->config, count); count > 0; wait = 0) {
        if (!pause_for(audit, wait, error) ||
            !loader_load(comparer->loader, audit->mapping, comparer->loads, count, error))
            return false;
        RedisConnection *connection =
            node_connections_get(comparer->connections, audit->node, error);
        if (connection == NULL || !read_cached(comparer, connection, count, error))
            return false;
        size_t left = 0;
        for (size_t i = 0; i < count; i++)
            if (comparer->loads[i].state == LOAD_DEFERRED)
                comparer->loads[left++] = comparer->loads[i];
        count = left;
    }
    return true;
}

/* ---- Confirming ---- */

/* A key may differ only because its change is still on its way, and looking twice cannot tell: a
 * hot row differs each time. So a suspect is leased, and then compared. Any change that explains
 * the difference has its settle pass before await_changes() returns, and that ends the lease. */

/* Suspects that could not be leased within this time go in another round. */
#define LEASING_TIME (10 * SECOND)

typedef struct {
    Audit *audit;
    Comparer *comparer;
    Leaser leaser;

    /* Of the suspects' numbers. */
    GQueue waiting; /* not leased yet */
    GQueue busy;    /* different, but someone else has the lease */
    GQueue held;    /* different, and we have the lease */

    /* The batch in hand. The first two go by a key's number in the comparer's keys. */
    void *batch[LOAD_BATCH]; /* as in the queues */
    bool is_ours[LOAD_BATCH];
    LeaseKey calls[LOAD_BATCH];
} Confirmation;

/* Takes a batch off the queue. Returns the count of calls: a key that can have no guard has none,
 * and is judged by looking twice. */
static size_t take_batch(Confirmation *confirmation, GQueue *queue)
{
    KeySet *keys = &confirmation->comparer->keys;
    key_set_reset(keys);
    size_t count = 0;
    while (queue->length > 0 && keys->count < loader_batch(confirmation->audit->config)) {
        void *number = g_queue_pop_head(queue);
        Bytes key = key_set_at(&confirmation->audit->suspects, GPOINTER_TO_SIZE(number));
        size_t index = key_set_add(keys, key);
        confirmation->batch[index] = number;
        confirmation->is_ours[index] = true;
        if (guard_exists(key))
            confirmation->calls[count++] = (LeaseKey){.key = key, .index = index};
    }
    return count;
}

static bool lease_suspects(Confirmation *confirmation, GError **error)
{
    Comparer *comparer = confirmation->comparer;
    /* It must last while the others are leased, the service catches up, and all are compared. */
    int64_t life = LEASING_TIME + confirmation->audit->setup->patience + 2 * LEASING_TIME;
    size_t count = take_batch(confirmation, &confirmation->waiting), cleared = 0;
    if (!lease_take(&confirmation->leaser, LEASE_FREE, life, confirmation->calls, count, error) ||
        !compare_keys(comparer, error))
        return false;
    for (const LeaseKey *call = confirmation->calls; call < confirmation->calls + count; call++) {
        confirmation->is_ours[call->index] = call->result == LEASE_DONE;
        if (comparer->comparisons[call->index].kind != COMPARISON_DIFFERENT)
            confirmation->calls[cleared++] = *call;
    }
    for (size_t i = 0; i < comparer->keys.count; i++)
        if (comparer->comparisons[i].kind == COMPARISON_DIFFERENT)
            g_queue_push_tail(confirmation->is_ours[i] ? &confirmation->held : &confirmation->busy,
                              confirmation->batch[i]);
    return lease_fill(&confirmation->leaser, false, confirmation->calls, cleared, error);
}

static bool report_stale(Confirmation *confirmation, GError **error)
{
    Comparer *comparer = confirmation->comparer;
    size_t count = take_batch(confirmation, &confirmation->held);
    if (!lease_fill(&confirmation->leaser, false, confirmation->calls, count, error) ||
        !compare_keys(comparer, error))
        return false;
    for (const LeaseKey *call = confirmation->calls; call < confirmation->calls + count; call++)
        confirmation->is_ours[call->index] = call->result == LEASE_DONE;
    for (size_t i = 0; i < comparer->keys.count; i++) {
        const Comparison *comparison = &comparer->comparisons[i];
        if (confirmation->is_ours[i] && comparison->kind == COMPARISON_DIFFERENT &&
            !take_stale(confirmation->audit, key_set_at(&comparer->keys, i),
                        &comparison->difference, error))
            return false;
    }
    return true;
}

static bool run_round(Confirmation *confirmation, GError **error)
{
    lease_new_token(&confirmation->leaser);
    for (int64_t end = clock_now() + LEASING_TIME;
         confirmation->waiting.length > 0 && clock_now() < end;)
        if (!lease_suspects(confirmation, error))
            return false;
    if (confirmation->held.length > 0 && !await_changes(confirmation->audit, error))
        return false;
    while (confirmation->held.length > 0)
        if (!report_stale(confirmation, error))
            return false;
    return true;
}

static bool run_rounds(Confirmation *confirmation, GError **error)
{
    int64_t waited = 0;
    for (Backoff backoff = {0};;) {
        while (confirmation->waiting.length > 0)
            if (!run_round(confirmation, error))
                return false;
        if (confirmation->busy.length == 0)
            return true;
        if (waited > confirmation->audit->setup->patience + 3 * LEASING_TIME)
            return error_fail(error, "%u keys differ, and stay leased by someone else",
                              confirmation->busy.length);
        int64_t wait = backoff_next(&backoff);
        waited += wait;
        if (!pause_for(confirmation->audit, wait, error))
            return false;
        confirmation->waiting = confirmation->busy;
        g_queue_init(&confirmation->busy);
    }
}

/* Reports those of the suspects that are stale, and forgets them all. */
static void confirm(Audit *audit, Comparer *comparer)
{
    if (audit->error != NULL)
        return;
    g_autofree Confirmation *confirmation = g_new0(Confirmation, 1);
    confirmation->audit = audit;
    confirmation->comparer = comparer;
    confirmation->leaser = (Leaser){
        .config = &audit->config->redis, .connections = comparer->connections, .only = audit->node};
    for (size_t i = 0; i < audit->suspects.count; i++)
        g_queue_push_tail(&confirmation->waiting, GSIZE_TO_POINTER(i));
    run_rounds(confirmation, &audit->error);
    /* After a failure, others need not wait for the leases to run out. */
    while (confirmation->held.length > 0) {
        size_t count = take_batch(confirmation, &confirmation->held);
        if (!lease_fill(&confirmation->leaser, false, confirmation->calls, count, NULL))
            g_queue_clear(&confirmation->held);
    }
    g_queue_clear(&confirmation->waiting);
    g_queue_clear(&confirmation->busy);
    key_set_reset(&audit->suspects);
}

/* ---- Scanning ---- */

static bool read_page(Audit *audit, Comparer *comparer, GError **error)
{
    RedisConnection *connection = node_connections_get(comparer->connections, audit->node, error);
    if (connection == NULL || !pause_for(audit, 0, error))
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
    bool belongs_here = route == TOPOLOGY_EVERY_NODE ||
                        (route >= 0 && topology_node(audit->topology, route) == audit->node);
    if (key.len > MAX_SPLIT_KEY || !belongs_here)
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

static void add_to_tally(Audit *audit, const Comparer *comparer)
{
    AuditTally *tally = &audit->result->tally;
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

/* One thread's share of a node. It is ended by the setup's `pause`, and not by its worker. */
static void audit_share(Worker *worker G_GNUC_UNUSED, void *data)
{
    Comparer *comparer = data;
    Audit *audit = comparer->audit;
    g_mutex_lock(&audit->lock);
    for (take_keys(audit, comparer); comparer->keys.count > 0 && audit->error == NULL;
         take_keys(audit, comparer)) {
        g_mutex_unlock(&audit->lock);
        g_autoptr(GError) error = NULL;
        bool compared = compare_keys(comparer, &error);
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

static void audit_node(Audit *audit, Comparer *comparers)
{
    /* SCAN's order is that of a hash, so a run of it from a random cursor is a fair sample. Such a
     * run goes on from the start when it first reaches the end. */
    bool samples = audit->setup->sample > 0;
    audit->scan = (RedisScan){.pattern = bytes_of_string(audit->glob),
                              .cursor = samples ? g_random_int() : 0};
    audit->ends_left = samples ? 2 : 1;
    audit->sampled = samples ? g_hash_table_new(NULL, NULL) : NULL;

    for (unsigned i = 1; i < audit->setup->threads; i++)
        comparers[i].worker = worker_start("audit", audit_share, &comparers[i]);
    audit_share(NULL, &comparers[0]);
    for (unsigned i = 1; i < audit->setup->threads; i++)
        worker_join(comparers[i].worker);

    confirm(audit, &comparers[0]);
    g_clear_pointer(&audit->page, g_free);
    g_clear_pointer(&audit->sampled, g_hash_table_unref);
}

static void audit_nodes(Audit *audit, Comparer *comparers)
{
    if (!loader_key_glob(comparers[0].loader, audit->mapping, audit->glob, &audit->error))
        return;
    uint64_t left = audit->setup->sample > 0 ? (uint64_t)audit->setup->sample : UINT64_MAX;
    size_t nodes = topology_count(audit->topology);
    for (size_t i = 0; i < nodes && audit->error == NULL; i++) {
        audit->node = topology_node(audit->topology, i);
        uint64_t share = audit->quota = left / (nodes - i);
        audit_node(audit, comparers);
        left -= share - audit->quota;
    }
}

bool audit(const Config *config, const Mapping *mapping, const AuditSetup *setup,
           AuditResult *result, GError **error)
{
    g_autoptr(Router) router = router_new(&config->redis, NULL);
    g_autoptr(Topology) topology = router_await(router, error);
    if (topology == NULL)
        return false;
    g_autoptr(GString) glob = g_string_new(NULL);
    g_autoptr(Batch) repairs = batch_new();
    Audit run = {.config = config,
                 .mapping = mapping,
                 .setup = setup,
                 .glob = glob,
                 .topology = topology,
                 .result = result,
                 .journal = setup->journal,
                 .repairs = repairs};
    uint64_t repaired_before = result->repaired;
    g_autofree Comparer *comparers = g_new0(Comparer, setup->threads);
    for (unsigned i = 0; i < setup->threads; i++)
        comparer_init(&comparers[i], &run);
    audit_nodes(&run, comparers);
    g_mutex_clear(&run.lock);
    key_set_clear(&run.suspects);
    for (unsigned i = 0; i < setup->threads; i++)
        comparer_clear(&comparers[i]);

    /* What was found before a failure is repaired too. */
    publish_repairs(&run, run.error == NULL ? &run.error : NULL);
    if (run.error == NULL && result->repaired > repaired_before)
        await_changes(&run, &run.error);
    if (setup->journal == NULL)
        journal_close(run.journal);
    if (run.error != NULL)
        g_propagate_error(error, run.error);
    return run.error == NULL;
}
