/* The threads take turns at one SCAN of each node, and compare what they drew side by side. */
#include "cachetail/base/error.h"
#include "cachetail/mapping/glob.h"
#include "cachetail/mapping/shape.h"
#include "cachetail/mapping/sweep.h"
#include "cachetail/redis/router.h"
#include "inspector.h"
#include "source.h"

/* Suspects are confirmed once they take this much memory. Each round costs one settle delay. */
#define SUSPECT_BYTES (4 << 20)
#define SUSPECT_OVERHEAD 100
#define SCAN_COUNT "1000"

typedef struct {
    const Config *config;
    const Mapping *mapping;
    const AuditSetup *setup;
    GString *glob;
    Topology *topology;
    size_t node;

    GMutex lock;
    AuditTally *tally;
    GError *error;
    char *cursor; /* or NULL, at the end */
    bool wraps;   /* the scan began in the middle */
    redisReply *page;
    size_t page_at;
    uint64_t quota;    /* with a sample, how many more keys this node gives */
    GHashTable *drawn; /* with a sample, the hashes of those that it gave */
    GHashTable *suspects;
    size_t suspect_bytes;
} Audit;

typedef struct {
    Audit *audit;
    Inspector *inspector;
    GThread *thread;
} Hand;

void audit_tally_clear(AuditTally *tally)
{
    for (size_t i = 0; i < AUDIT_EXAMPLES; i++)
        g_clear_pointer(&tally->no_ttl_examples[i], g_free);
}

/* One glob for all of the mapping's keys. */
static bool write_glob(GString *glob, const Plan *plan, GError **error)
{
    g_autoptr(GString) prefix = g_string_new(NULL);
    for (size_t i = 0; i < plan->mapping->key_count; i++) {
        g_autoptr(Pb__Sweep) sweep = mapping_sweep(plan->mapping, i, NULL, NULL, plan->columns, "");
        g_autoptr(Shape) shape = shape_compile(sweep->key, error);
        if (shape == NULL)
            return false;
        Bytes own = shape_prefix(shape);
        size_t shared = 0;
        while (shared < MIN(own.len, prefix->len) &&
               own.data[shared] == (uint8_t)prefix->str[shared])
            shared++;
        bytes_append(g_string_truncate(prefix, 0), bytes_of(own.data, i == 0 ? own.len : shared));
        bytes_append(g_string_truncate(glob, 0), shape_glob(shape));
    }
    if (plan->mapping->key_count > 1) {
        glob_append_escaped(g_string_truncate(glob, 0), bytes_of_string(prefix));
        g_string_append_c(glob, '*');
    }
    return true;
}

static const RedisNode *node_of(const Audit *audit)
{
    return topology_node(audit->topology, audit->node);
}

static bool turn_page(Audit *audit, Inspector *inspector, GError **error)
{
    RedisConnection *connection = node_connections_get(inspector->pool, node_of(audit), error);
    if (connection == NULL || !inspector_pause(inspector, 0, error))
        return false;
    g_autoptr(redisReply) page = redis_call(connection, error, "SCAN %s MATCH %b COUNT " SCAN_COUNT,
                                            audit->cursor, audit->glob->str, audit->glob->len);
    if (page == NULL)
        return false;
    if (page->elements != 2 || page->element[0]->str == NULL)
        return error_fail(error, "Redis %s does not answer SCAN as expected",
                          node_of(audit)->label);
    bool ended = g_str_equal(page->element[0]->str, "0");
    g_free(audit->cursor);
    audit->cursor = ended && !audit->wraps ? NULL : g_strdup(page->element[0]->str);
    audit->wraps &= !ended;
    g_clear_pointer(&audit->page, freeReplyObject);
    audit->page = g_steal_pointer(&page);
    audit->page_at = 0;
    return true;
}

static bool is_drawn(Audit *audit, Inspector *inspector, Bytes key, GError **error)
{
    /* A ring's node may keep keys from before a change of the ring, which nobody reads. */
    int route = topology_route(audit->topology, key);
    if (key.len > MAX_SPLIT_KEY || (route != TOPOLOGY_EVERY_NODE && route != (int)audit->node))
        return false;
    if (audit->drawn == NULL)
        return true;
    Load load = {.key = key};
    bool is_new = loader_screen(inspector->loader, audit->mapping, &load, 1, error) &&
                  load.state != LOAD_FOREIGN &&
                  g_hash_table_add(audit->drawn, GSIZE_TO_POINTER(key_hash(key)));
    audit->quota -= is_new;
    return is_new;
}

/* Leaves the batch empty at the end. */
static void draw(Audit *audit, Inspector *inspector)
{
    KeyBatch *keys = &inspector->keys;
    key_batch_reset(keys);
    while (audit->error == NULL && audit->quota > 0 && keys->count < loader_batch(audit->config)) {
        const redisReply *list = audit->page != NULL ? audit->page->element[1] : NULL;
        if (list != NULL && audit->page_at < list->elements) {
            const redisReply *item = list->element[audit->page_at++];
            Bytes key = bytes_of(item->str, item->len);
            if (is_drawn(audit, inspector, key, &audit->error))
                key_batch_add(keys, key);
        } else if (audit->cursor == NULL || !turn_page(audit, inspector, &audit->error)) {
            return;
        }
    }
}

static void confirm(Audit *audit, Inspector *inspector)
{
    if (audit->error == NULL)
        inspector_confirm(inspector, node_of(audit), audit->suspects, &audit->tally->stale,
                          &audit->error);
    g_hash_table_remove_all(audit->suspects);
    audit->suspect_bytes = 0;
}

static void count(Audit *audit, const Inspector *inspector)
{
    AuditTally *tally = audit->tally;
    for (size_t i = 0; i < inspector->keys.count; i++) {
        const Finding *finding = &inspector->findings[i];
        Bytes key = key_batch_at(&inspector->keys, i);
        tally->checked += finding->kind == FINDING_SAME || finding->kind == FINDING_DIFFERENT;
        tally->unfit += finding->kind == FINDING_UNFIT;
        if (finding->kind != FINDING_NONE && finding->lacks_ttl && tally->no_ttl++ < AUDIT_EXAMPLES)
            tally->no_ttl_examples[tally->no_ttl - 1] = bytes_printable(key);
        if (finding->kind == FINDING_DIFFERENT) {
            g_hash_table_add(audit->suspects, g_bytes_new(key.data, key.len));
            audit->suspect_bytes += key.len + SUSPECT_OVERHEAD;
        }
    }
}

static void *work(void *data)
{
    Audit *audit = ((Hand *)data)->audit;
    Inspector *inspector = ((Hand *)data)->inspector;
    g_mutex_lock(&audit->lock);
    for (draw(audit, inspector); inspector->keys.count > 0 && audit->error == NULL;
         draw(audit, inspector)) {
        g_mutex_unlock(&audit->lock);
        g_autoptr(GError) error = NULL;
        bool compared = inspector_compare(inspector, node_of(audit), &error);
        g_mutex_lock(&audit->lock);
        if (compared)
            count(audit, inspector);
        else if (audit->error == NULL)
            audit->error = g_steal_pointer(&error);
        if (audit->suspect_bytes > SUSPECT_BYTES)
            confirm(audit, inspector);
    }
    g_mutex_unlock(&audit->lock);
    return NULL;
}

/* SCAN's order is that of a hash, so a run of it from a random cursor is a fair sample. */
static void audit_node(Audit *audit, Hand *hands)
{
    const AuditSetup *setup = audit->setup;
    audit->wraps = setup->sample > 0;
    audit->cursor = g_strdup_printf("%u", audit->wraps ? g_random_int() : 0);
    audit->drawn = audit->wraps ? g_hash_table_new(NULL, NULL) : NULL;
    for (unsigned i = 1; i < setup->threads; i++)
        hands[i].thread = g_thread_new("audit", work, &hands[i]);
    work(&hands[0]);
    for (unsigned i = 1; i < setup->threads; i++)
        g_thread_join(hands[i].thread);
    confirm(audit, hands[0].inspector);
    g_clear_pointer(&audit->cursor, g_free);
    g_clear_pointer(&audit->page, freeReplyObject);
    g_clear_pointer(&audit->drawn, g_hash_table_unref);
}

static void audit_nodes(Audit *audit, Hand *hands)
{
    const Plan *plan = loader_plan(hands[0].inspector->loader, audit->mapping, &audit->error);
    if (plan == NULL || !write_glob(audit->glob, plan, &audit->error))
        return;
    uint64_t left = audit->setup->sample > 0 ? audit->setup->sample : UINT64_MAX;
    size_t nodes = topology_count(audit->topology);
    for (; audit->node < nodes && audit->error == NULL; audit->node++) {
        uint64_t share = audit->quota = left / (nodes - audit->node);
        audit_node(audit, hands);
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
    g_autoptr(GHashTable) suspects =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    Audit run = {config, mapping, setup, glob, topology, .tally = tally, .suspects = suspects};
    g_autofree Hand *hands = g_new(Hand, setup->threads);
    for (unsigned i = 0; i < setup->threads; i++)
        hands[i] = (Hand){&run, inspector_new(config, mapping, setup), NULL};
    g_mutex_init(&run.lock);
    audit_nodes(&run, hands);
    g_mutex_clear(&run.lock);
    for (unsigned i = 0; i < setup->threads; i++)
        inspector_free(hands[i].inspector);
    if (run.error != NULL)
        g_propagate_error(error, run.error);
    return run.error == NULL;
}
