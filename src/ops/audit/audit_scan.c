/* The threads take turns at one SCAN of each node, and compare what they drew side by side. */
#include "cachetail/base/error.h"
#include "cachetail/base/hash.h"
#include "cachetail/mapping/parts.h"
#include "cachetail/redis/router.h"
#include "comparer.h"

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
    Comparer *comparer;
    GThread *thread;
} Hand;

void audit_tally_clear(AuditTally *tally)
{
    for (size_t i = 0; i < AUDIT_EXAMPLES; i++)
        g_clear_pointer(&tally->no_ttl_examples[i], g_free);
}

static const RedisNode *node_of(const Audit *audit)
{
    return topology_node(audit->topology, audit->node);
}

static bool turn_page(Audit *audit, Comparer *comparer, GError **error)
{
    RedisConnection *connection = node_connections_get(comparer->pool, node_of(audit), error);
    if (connection == NULL || !comparer_pause(comparer, 0, error))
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

static bool is_drawn(Audit *audit, Comparer *comparer, Bytes key, GError **error)
{
    /* A ring's node may keep keys from before a change of the ring, which nobody reads. */
    int route = topology_route(audit->topology, key);
    if (key.len > MAX_SPLIT_KEY || (route != TOPOLOGY_EVERY_NODE && route != (int)audit->node))
        return false;
    if (audit->drawn == NULL)
        return true;
    Load load = {.key = key};
    bool is_new = loader_validate(comparer->loader, audit->mapping, &load, 1, error) &&
                  load.state != LOAD_FOREIGN &&
                  g_hash_table_add(audit->drawn, GSIZE_TO_POINTER(bytes_hash(key)));
    audit->quota -= is_new;
    return is_new;
}

/* Leaves the batch empty at the end. */
static void draw(Audit *audit, Comparer *comparer)
{
    KeySet *keys = &comparer->keys;
    key_set_reset(keys);
    while (audit->error == NULL && audit->quota > 0 && keys->count < loader_batch(audit->config)) {
        const redisReply *list = audit->page != NULL ? audit->page->element[1] : NULL;
        if (list != NULL && audit->page_at < list->elements) {
            const redisReply *item = list->element[audit->page_at++];
            Bytes key = bytes_of(item->str, item->len);
            if (is_drawn(audit, comparer, key, &audit->error))
                key_set_add(keys, key);
        } else if (audit->cursor == NULL || !turn_page(audit, comparer, &audit->error)) {
            return;
        }
    }
}

static void confirm(Audit *audit, Comparer *comparer)
{
    if (audit->error == NULL)
        comparer_confirm(comparer, node_of(audit), audit->suspects, &audit->tally->stale,
                         &audit->error);
    g_hash_table_remove_all(audit->suspects);
    audit->suspect_bytes = 0;
}

static void count(Audit *audit, const Comparer *comparer)
{
    AuditTally *tally = audit->tally;
    for (size_t i = 0; i < comparer->keys.count; i++) {
        const Comparison *comparison = &comparer->comparisons[i];
        Bytes key = key_set_at(&comparer->keys, i);
        tally->checked +=
            comparison->kind == COMPARISON_SAME || comparison->kind == COMPARISON_DIFFERENT;
        tally->unfit += comparison->kind == COMPARISON_UNFIT;
        if (comparison->kind != COMPARISON_NONE && comparison->lacks_ttl &&
            tally->no_ttl++ < AUDIT_EXAMPLES)
            tally->no_ttl_examples[tally->no_ttl - 1] = bytes_printable(key);
        if (comparison->kind == COMPARISON_DIFFERENT) {
            g_hash_table_add(audit->suspects, g_bytes_new(key.data, key.len));
            audit->suspect_bytes += key.len + SUSPECT_OVERHEAD;
        }
    }
}

static void *work(void *data)
{
    Audit *audit = ((Hand *)data)->audit;
    Comparer *comparer = ((Hand *)data)->comparer;
    g_mutex_lock(&audit->lock);
    for (draw(audit, comparer); comparer->keys.count > 0 && audit->error == NULL;
         draw(audit, comparer)) {
        g_mutex_unlock(&audit->lock);
        g_autoptr(GError) error = NULL;
        bool compared = comparer_compare(comparer, node_of(audit), &error);
        g_mutex_lock(&audit->lock);
        if (compared)
            count(audit, comparer);
        else if (audit->error == NULL)
            audit->error = g_steal_pointer(&error);
        if (audit->suspect_bytes > SUSPECT_BYTES)
            confirm(audit, comparer);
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
    confirm(audit, hands[0].comparer);
    g_clear_pointer(&audit->cursor, g_free);
    g_clear_pointer(&audit->page, freeReplyObject);
    g_clear_pointer(&audit->drawn, g_hash_table_unref);
}

static void audit_nodes(Audit *audit, Hand *hands)
{
    if (!loader_key_glob(hands[0].comparer->loader, audit->mapping, audit->glob, &audit->error))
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
        hands[i] = (Hand){&run, comparer_new(config, mapping, setup), NULL};
    g_mutex_init(&run.lock);
    audit_nodes(&run, hands);
    g_mutex_clear(&run.lock);
    for (unsigned i = 0; i < setup->threads; i++)
        comparer_free(hands[i].comparer);
    if (run.error != NULL)
        g_propagate_error(error, run.error);
    return run.error == NULL;
}
