/* Keys that are to be refreshed leave their parcel for a refresher, which holds the delivery as a
 * parcel would. Whatever it does not get done comes back as a parcel of deletes. A key always goes
 * to the same refresher, so it is never refreshed twice at once. */
#include "cachetail/base/hash.h"
#include "cachetail/base/key_set.h"
#include "cachetail/base/metrics.h"
#include "cachetail/mapping/mapping.h"
#include "engine.h"
#include "refresher.h"

/* With one node, so that MySQL and Redis can work at the same time. */
#define MOST_REFRESHERS 2
/* The bytes of records that may wait for their refresh. */
#define BACKLOG_LIMIT (16 << 20)

typedef struct {
    Refresher *members[MOST_REFRESHERS]; /* NULL until needed */
} Crew;

/* A crew outlives its node, since stopping one may have to wait for MySQL. */
struct Refreshes {
    GHashTable *mappings; /* those that are refreshed, by name */
    GHashTable *crews;    /* by the node's label */
    GPtrArray *all;       /* of Refresher */
    size_t backlog;
};

typedef struct {
    RefreshJob job;
    Delivery *delivery;
    size_t weight;
    char *identity; /* the node's, as it was known before; or NULL */
} Request;

void refreshes_start(Engine *engine)
{
    Refreshes *self = engine->refreshes = g_new(Refreshes, 1);
    *self = (Refreshes){g_hash_table_new(g_str_hash, g_str_equal),
                        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                        g_ptr_array_new_with_free_func((GDestroyNotify)refresher_free), 0};
    for (size_t i = 0; i < engine->config->mappings->len; i++) {
        Mapping *mapping = engine->config->mappings->pdata[i];
        if (mapping->refresh)
            g_hash_table_insert(self->mappings, mapping->name, mapping);
    }
}

static Refresher *find_refresher(Engine *engine, const char *label, size_t number)
{
    Refreshes *self = engine->refreshes;
    Crew *crew = g_hash_table_lookup(self->crews, label);
    if (crew == NULL)
        g_hash_table_insert(self->crews, g_strdup(label), crew = g_new0(Crew, 1));
    if (crew->members[number] == NULL) {
        crew->members[number] = refresher_new(engine->config, self->mappings, engine->waker);
        g_ptr_array_add(self->all, crew->members[number]);
    }
    return crew->members[number];
}

/* Takes `keys`. */
static void submit(Engine *engine, const Node *node, size_t number, Delivery *delivery,
                   KeyBits *keys)
{
    Request *request = g_new(Request, 1);
    *request = (Request){.job = {.record = delivery->record,
                                 .keys = keys,
                                 .topology = topology_ref(engine->topology),
                                 .node = nodes_find(engine, node->label),
                                 .deadline = engine->now + engine->config->refresh_lag,
                                 .done = key_bits_new(delivery->key_count)},
                         .delivery = delivery,
                         .weight = delivery->weight * keys->count / delivery->key_count,
                         .identity = g_strdup(witness_identity(delivery->partition, node->label))};
    delivery->holds++;
    engine->refreshes->backlog += request->weight;
    engine_wake_at(engine, request->job.deadline);
    refresher_submit(find_refresher(engine, node->label, number), &request->job);
}

static bool is_taken(Engine *engine, const Node *node, size_t number)
{
    if (engine->refreshes->backlog < BACKLOG_LIMIT)
        return !refresher_is_open(find_refresher(engine, node->label, number));
    log_warning("too many keys are waiting for their refresh; deleting keys instead");
    return false;
}

/* Counts those of `keys` that were meant to be refreshed. */
static void count_fallbacks(const Refreshes *self, const Pb__Record *record, const KeyBits *keys)
{
    for (size_t group = 0, place = 0; group < record->n_keys; group++) {
        int64_t count = 0;
        for (size_t i = 0; i < record->keys[group]->n_key_lengths; i++)
            count += key_bits_has(keys, place++);
        if (count > 0 && g_hash_table_contains(self->mappings, record->keys[group]->mapping))
            metric_add(METRIC_REFRESH_FALLBACKS, record->keys[group]->mapping, NULL, count);
    }
}

void refreshes_divert(Engine *engine, const Node *node, Delivery *delivery, KeyBits *keys)
{
    Refreshes *self = engine->refreshes;
    if (g_hash_table_size(self->mappings) == 0)
        return;
    size_t count = engine->nodes->len > 1 ? 1 : MOST_REFRESHERS;
    KeyBits *sets[MOST_REFRESHERS] = {0};
    bool takes[MOST_REFRESHERS], is_refreshed = false;
    for (size_t i = 0; i < count; i++)
        takes[i] = !node->is_down && is_taken(engine, node, i);
    RecordKeys each = {.record = delivery->record};
    for (size_t place = 0, group = SIZE_MAX; record_next_key(&each); place++) {
        if (each.group != group)
            is_refreshed = g_hash_table_contains(self->mappings, each.mapping);
        group = each.group;
        if (!is_refreshed || each.field.data != NULL || !key_bits_has(keys, place))
            continue;
        size_t number = (bytes_hash(each.key) >> 32) % count;
        if (!takes[number])
            continue;
        if (sets[number] == NULL)
            sets[number] = key_bits_new(delivery->key_count);
        key_bits_add(sets[number], place);
        key_bits_remove(keys, place);
    }
    for (size_t i = 0; i < count; i++)
        if (sets[i] != NULL)
            submit(engine, node, i, delivery, sets[i]);
    if (keys->count > 0)
        count_fallbacks(self, delivery->record, keys);
}

/* The watermark goes over another connection, and vouches only for the server that it is on. If
 * that one is replaced later, the rewind deletes these keys along with the rest. */
static bool is_covered(const Request *request, const char *label)
{
    const char *identity = witness_identity(request->delivery->partition, label);
    if (identity == NULL || request->job.run_id[0] == '\0')
        return identity != NULL && g_strcmp0(identity, request->identity) == 0;
    return g_str_has_prefix(identity, request->job.run_id);
}

static void accept_done(Request *request)
{
    RefreshJob *job = &request->job;
    Delivery *delivery = request->delivery;
    const char *label = topology_node(job->topology, job->node)->label;
    if (job->done->count == 0 || (delivery->pass != PASS_FIRST && !is_covered(request, label)))
        return;
    if (delivery->pass != PASS_FIRST)
        witnesses_acknowledge(delivery->partition, label, delivery->offset + 1);
    for (size_t place = 0; place < delivery->key_count; place++)
        if (key_bits_has(job->done, place))
            key_bits_remove(job->keys, place);
}

static void take_back(Engine *engine, Request *request)
{
    RefreshJob *job = &request->job;
    if (!request->delivery->partition->is_dropped) {
        accept_done(request);
        if (job->keys->count > 0) {
            count_fallbacks(engine->refreshes, job->record, job->keys);
            parcels_send_some(request->delivery, job->keys);
        }
    }
    engine->refreshes->backlog -= request->weight;
    delivery_release(request->delivery);
    topology_unref(job->topology);
    g_free(job->keys);
    g_free(job->done);
    g_free(request->identity);
    g_free(request);
}

static void collect(Engine *engine, Refresher *refresher)
{
    for (RefreshJob *job; (job = refresher_collect(refresher)) != NULL;)
        take_back(engine, (Request *)job);
}

void refreshes_tend(Engine *engine)
{
    GPtrArray *all = engine->refreshes->all;
    for (size_t i = 0; i < all->len; i++) {
        engine_wake_at(engine, refresher_tend(all->pdata[i]));
        collect(engine, all->pdata[i]);
    }
}

void refreshes_stop(Engine *engine)
{
    Refreshes *self = engine->refreshes;
    for (size_t i = 0; i < self->all->len; i++) {
        refresher_close(self->all->pdata[i]);
        collect(engine, self->all->pdata[i]);
    }
    g_ptr_array_unref(self->all);
    g_hash_table_unref(self->crews);
    g_hash_table_unref(self->mappings);
    g_clear_pointer(&engine->refreshes, g_free);
}
