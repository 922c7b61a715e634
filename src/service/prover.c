#include "prover.h"

#include "cachetail/base/log.h"
#include "cachetail/base/message.h"
#include "cachetail/base/metrics.h"
#include "cachetail/base/worker.h"
#include "cachetail/journal/publish.h"
#include "cachetail/mysql/history.h"
#include "cachetail/ops/freshness.h"
#include "cachetail/redis/router.h"
#include "cachetail/target/jobs.h"
#include "cachetail/target/stored_io.h"
#include "cachetail/value/proof_key.h"

#include <stdatomic.h>

#define ANNOUNCE_PATIENCE SECOND
/* Comparing the anchor opens a dump, which the server logs. A running tail compares it whenever it
 * connects, and a stopped one's checkpoint falls behind with the first commit. */
#define ANCHOR_EVERY (10 * MINUTE)

static const char proof_script[] =
#include "proof.lua.h"
    ;

typedef enum {
    ANNOUNCE_UNASKED,
    ANNOUNCE_ASKED,
    ANNOUNCE_DONE,
} AnnounceState;

/* Since when a connection to a node has been open. */
typedef struct {
    uint64_t session;
    int64_t since;
} NodeSession;

struct Prover {
    const Config *config;
    Journal *journal;
    Waker *supervisor;
    Worker *worker;
    NodeConnections *connections;
    bool has_values; /* some mapping has, so `serve` may read the nodes' keys */
    atomic_bool allowed;
    _Atomic AnnounceState announce;
    int64_t announce_by; /* the main thread's */

    /* The thread's own, while it is allowed. */
    Freshness *freshness;
    Router *router;
    GHashTable *sessions; /* by a node's label */
    Server *source;       /* or NULL */
    int64_t anchor_due_at;
    Pb__Catalog *catalog; /* or NULL */
    char *catalog_digest;
    Pb__MappingFreshness *stored; /* for each mapping */
    GError *trouble;              /* of the last step, or NULL */
    bool has_news;
    bool has_cleared_nodes;
    bool is_lapsed;
    int64_t passed_on_at;
};

static const Mapping *mapping_at(const Prover *prover, size_t index)
{
    return prover->config->mappings->pdata[index];
}

/* ---- A step of the proof ---- */

/* It may be large, so it is read only if the checkpoint, unless that is NULL, names another. */
static bool read_catalog(Prover *prover, const Checkpoint *checkpoint, GError **error)
{
    if (checkpoint != NULL && g_strcmp0(checkpoint->catalog_digest, prover->catalog_digest) == 0)
        return true;
    g_autoptr(GBytes) stored = NULL;
    if (!journal_get(prover->journal, CATALOG_NAME, &stored, error))
        return false;
    pb__catalog__free_unpacked(prover->catalog, NULL);
    prover->catalog = catalog_unpack_mappings(stored);
    g_autofree char *former = prover->catalog_digest;
    prover->catalog_digest =
        stored != NULL ? g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, stored) : g_strdup("");
    prover->has_news |= g_strcmp0(former, prover->catalog_digest) != 0;
    return true;
}

static bool follow_tail(Prover *prover, GError **error)
{
    const MysqlConfig *mysql = &prover->config->mysql;
    int64_t now = clock_now();
    EndWanted wanted = freshness_wants_end(prover->freshness, now);
    if (wanted != END_AGAIN)
        g_clear_pointer(&prover->source, server_close);
    if (wanted == END_UNWANTED)
        return true;
    g_autoptr(GBytes) stored = NULL;
    if (!journal_get(prover->journal, CHECKPOINT_NAME, &stored, error))
        return false;
    g_autoptr(Checkpoint) checkpoint = checkpoint_unpack(stored);
    if (checkpoint != NULL && !read_catalog(prover, checkpoint, error))
        return false;
    g_autoptr(Server) source = g_steal_pointer(&prover->source);
    if (source == NULL)
        source = server_connect_followed(mysql, checkpoint ? checkpoint->position : NULL, error);
    int64_t lag = 0;
    g_autoptr(Position) end = source != NULL && server_measure_lag(source, &lag, error)
                                  ? server_end(source, error)
                                  : NULL;
    if (end == NULL) {
        prover->anchor_due_at = 0;
        return false;
    }
    if (!freshness_take_checkpoint(prover->freshness, now, lag, end, checkpoint, error)) {
        prover->source = g_steal_pointer(&source);
        return false;
    }
    g_assert(checkpoint != NULL); /* it has reached an end */
    bool compares = now >= prover->anchor_due_at;
    Anchor anchor = checkpoint->anchor;
    anchor.file = compares ? anchor.file : NULL;
    g_autoptr(HistoryFacts) history =
        history_fetch(mysql, source, checkpoint->position, &anchor, error);
    bool goes_on = history != NULL && freshness_take_history(prover->freshness, checkpoint, history,
                                                             prover->catalog, error);
    if (compares || !goes_on)
        prover->anchor_due_at = goes_on ? now + ANCHOR_EVERY : 0;
    return goes_on;
}

static bool append_barriers(Prover *prover, GError **error)
{
    g_autoptr(PackedRecords) barriers = freshness_barriers(prover->freshness, clock_instant());
    if (barriers == NULL)
        return true;
    if (!records_publish(barriers, prover->journal, error))
        return false;
    freshness_appended(prover->freshness, barriers, clock_instant());
    return true;
}

static bool read_progress(Prover *prover, GError **error)
{
    unsigned count = journal_partitions(prover->journal);
    g_autoptr(GPtrArray) progress = g_ptr_array_new_with_free_func((GDestroyNotify)progress_free);
    g_ptr_array_set_size(progress, (int)count);
    Pb__Progress **each = (Pb__Progress **)progress->pdata;
    for (unsigned partition = count; partition-- > 0;)
        if (!progress_load(prover->journal, partition, &each[partition], error))
            return false;
    prover->has_news |= freshness_take_progress(prover->freshness, each, clock_instant());
    return true;
}

static void step(Prover *prover)
{
    g_clear_error(&prover->trouble);
    /* Barriers that are appended in this step cannot have been passed yet. */
    bool wants_progress = freshness_wants_progress(prover->freshness);
    follow_tail(prover, &prover->trouble);
    GError **cause = prover->trouble == NULL ? &prover->trouble : NULL;
    if (append_barriers(prover, cause) && wants_progress)
        read_progress(prover, cause);
}

/* ---- Passing it on to Redis ---- */

/* A server that hides its identity is known to be the same only on the same connection. */
static bool is_proved_on(const MappingFreshness *known, const RedisNode *node,
                         const RedisConnection *connection, const NodeSession *session)
{
    const char *proved = known->servers ? g_hash_table_lookup(known->servers, node->label) : NULL;
    if (proved != NULL && g_str_has_prefix(proved, HIDDEN_IDENTITY))
        return session->since <= known->proved_at;
    g_autofree char *present = redis_describe_identity(connection);
    return g_strcmp0(proved, present) == 0;
}

static const NodeSession *note_session(Prover *prover, const RedisNode *node,
                                       const RedisConnection *connection)
{
    NodeSession *known = g_hash_table_lookup(prover->sessions, node->label);
    if (known == NULL || known->session != redis_session(connection)) {
        known = g_new(NodeSession, 1);
        *known = (NodeSession){redis_session(connection), clock_now()};
        g_hash_table_insert(prover->sessions, g_strdup(node->label), known);
    }
    return known;
}

/* What the node's key already says is true of the node's data, whoever wrote it, and so is kept. */
static bool write_node(Prover *prover, const Topology *topology, size_t index, GError **error)
{
    const RedisNode *node = topology_node(topology, index);
    RedisConnection *connection = node_connections_get(prover->connections, node, NULL);
    if (connection == NULL || !redis_identify(connection, NULL))
        return false;
    const NodeSession *session = note_session(prover, node, connection);
    g_autofree char *name = proof_key_name(prover->config, topology, index);
    int64_t read_at = clock_now();
    ProofKey former = {0};
    g_autoptr(redisReply) read = proof_key_read(connection, name, &former, error);
    if (read == NULL || (!prover->has_values && former.value.len == 0))
        return read != NULL;
    g_autoptr(GString) value = g_string_new(NULL);
    int64_t now = clock_now();
    for (size_t i = 0; i < prover->config->mappings->len; i++) {
        const Mapping *mapping = mapping_at(prover, i);
        const MappingFreshness *known = freshness_of(prover->freshness, i);
        if (mapping->content == NULL || !catalog_follows(prover->catalog, mapping, NULL))
            continue;
        int64_t age = NEVER;
        if (proof_key_find(&former, mapping, &age) && age != NEVER)
            age += now - read_at;
        if (is_proved_on(known, node, connection, session))
            age = MIN(age, now - known->proved_at);
        proof_key_append(value, mapping, age);
    }
    g_autoptr(redisReply) written =
        redis_call(connection, error, "EVAL %s 1 %s %s %lld", proof_script, name, value->str,
                   (long long)(PROOF_KEY_LIFE / MILLISECOND));
    return written != NULL;
}

/* With no value to serve, it only takes back what an earlier configuration has left. */
static void write_nodes(Prover *prover, Worker *worker)
{
    if (prover->config->redis.mode == REDIS_ALL || prover->catalog_digest == NULL ||
        (!prover->has_values && prover->has_cleared_nodes))
        return;
    if (prover->router == NULL)
        prover->router = router_new(&prover->config->redis, worker_waker(worker));
    g_autoptr(Topology) topology = router_topology(prover->router, NULL);
    prover->has_cleared_nodes = topology != NULL;
    for (size_t i = 0; topology != NULL && i < topology_count(topology); i++) {
        g_autoptr(GError) error = NULL; /* none for a node that is down: the passes report that */
        if (worker_stopping(worker) || write_node(prover, topology, i, &error))
            continue;
        prover->has_cleared_nodes &= error != NULL;
        if (error != NULL && prover->has_values && !worker_stopping(worker))
            log_warning("cannot store the proof of freshness, which `serve` needs: %s",
                        error->message);
    }
    if (!prover->has_values && prover->has_cleared_nodes)
        g_clear_pointer(&prover->router, router_free);
}

/* ---- Passing it on to `status`, the gauge and the log ---- */

/* The ages go on from where the last prover left them. */
static bool read_stored(Prover *prover)
{
    g_autoptr(Pb__Freshness) former = NULL;
    if (!freshness_load(prover->journal, &former, NULL))
        return false;
    prover->stored = g_new(Pb__MappingFreshness, prover->config->mappings->len);
    for (size_t i = 0; i < prover->config->mappings->len; i++) {
        Pb__MappingFreshness *stored = &prover->stored[i];
        const Pb__MappingFreshness *found = freshness_find(former, mapping_at(prover, i));
        pb__mapping_freshness__init(stored);
        stored->fingerprint = (char *)mapping_fingerprint(mapping_at(prover, i));
        stored->since = found != NULL ? found->since : clock_wall();
        stored->is_proved = found != NULL && found->is_proved;
    }
    return true;
}

static void log_lapse(Prover *prover, const Pb__Freshness *stored, size_t oldest)
{
    const Pb__MappingFreshness *mapping = stored->mappings[oldest];
    bool is_lapsed = clock_wall() - mapping->since > prover->config->settle + FRESHNESS_PATIENCE;
    if (is_lapsed && !prover->is_lapsed && prover->passed_on_at != 0)
        log_warning(
            "keys of mapping \"%s\" may be stale, since its proof of freshness has lapsed: %s",
            mapping_at(prover, oldest)->name, freshness_reason(stored, mapping));
    else if (!is_lapsed && prover->is_lapsed)
        log_info("every mapping is proved fresh again");
    prover->is_lapsed = is_lapsed && prover->passed_on_at != 0;
}

static void write_stored(Prover *prover)
{
    if (prover->stored == NULL && !read_stored(prover))
        return;
    Instant time = clock_instant();
    size_t count = prover->config->mappings->len, oldest = 0;
    g_autofree Pb__MappingFreshness **each = g_new(Pb__MappingFreshness *, count);
    for (size_t i = 0; i < count; i++) {
        const MappingFreshness *known = freshness_of(prover->freshness, i);
        Pb__MappingFreshness *stored = each[i] = &prover->stored[i];
        if (known->servers != NULL) {
            stored->since = time.wall - (time.now - known->proved_at);
            stored->is_proved = true;
        }
        stored->fault = known->fault != NULL ? known->fault : "";
        oldest = stored->since < each[oldest]->since ? i : oldest;
        metric_set(METRIC_STALENESS, mapping_at(prover, i)->name, NULL, stored->since);
    }
    Pb__Freshness message = PB__FRESHNESS__INIT;
    message.mappings = each;
    message.n_mappings = count;
    message.pending = (char *)freshness_pending(prover->freshness);
    if (*message.pending == '\0' && prover->trouble != NULL)
        message.pending = prover->trouble->message;
    if (count > 0)
        log_lapse(prover, &message, oldest);
    g_autoptr(GBytes) packed = message_pack(&message.base);
    KvItem item = {bytes_of_text(FRESHNESS_NAME), bytes_of_block(packed)};
    journal_put(prover->journal, KV_STATE, &item, 1, NULL); /* the roles report its failures */
}

/* ---- The thread ---- */

/* Also with no news now and then, since the reason may have changed, or a node lost its key. */
static void pass_on(Prover *prover, Worker *worker)
{
    bool is_due = clock_now() - prover->passed_on_at > freshness_interval(prover->config) + SECOND;
    if ((!prover->has_news && !is_due) || worker_stopping(worker))
        return;
    prover->has_news = false;
    write_stored(prover);
    write_nodes(prover, worker);
    prover->passed_on_at = clock_now();
}

/* False while a cluster's or the sentinels' topology is not known; the router wakes us for it. */
static bool announce(Prover *prover, Worker *worker)
{
    read_catalog(prover, NULL, NULL);
    write_nodes(prover, worker);
    g_autoptr(Topology) topology = prover->router ? router_topology(prover->router, NULL) : NULL;
    return prover->router == NULL || topology != NULL;
}

static void prove_while_allowed(Prover *prover, Worker *worker)
{
    prover->freshness = freshness_new(prover->config, journal_id(prover->journal),
                                      journal_partitions(prover->journal));
    /* A value whose definition was edited must be taken back before its sweep ends. */
    bool is_announced = false;
    for (int64_t step_at = 0; prover->allowed && !worker_stopping(worker);) {
        bool is_asked = prover->announce == ANNOUNCE_ASKED;
        if (is_asked || !is_announced)
            is_announced = announce(prover, worker);
        if (is_asked && is_announced) {
            prover->announce = ANNOUNCE_DONE;
            waker_wake(prover->supervisor);
        }
        if (clock_now() >= step_at) {
            step(prover);
            pass_on(prover, worker);
            step_at = freshness_next_step(prover->freshness, clock_now());
        }
        worker_wait(worker, step_at);
    }
    g_clear_pointer(&prover->freshness, freshness_free);
    g_clear_pointer(&prover->source, server_close);
    g_clear_pointer(&prover->router, router_free);
    g_clear_pointer(&prover->stored, g_free);
    metric_forget(METRIC_STALENESS);
}

static void prove(Worker *worker, void *data)
{
    Prover *prover = data;
    while (!worker_stopping(worker)) {
        if (prover->allowed)
            prove_while_allowed(prover, worker);
        else
            worker_wait(worker, NEVER);
    }
}

Prover *prover_start(const Config *config, Journal *journal, Waker *supervisor)
{
    Prover *prover = g_new(Prover, 1);
    *prover = (Prover){.config = config,
                       .journal = journal,
                       .supervisor = supervisor,
                       .connections = node_connections_new(&config->redis),
                       .sessions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    for (size_t i = 0; i < config->mappings->len; i++)
        prover->has_values |= mapping_at(prover, i)->content != NULL;
    prover->worker = worker_start("prover", prove, prover);
    return prover;
}

void prover_allow(Prover *prover, bool allowed)
{
    if (atomic_exchange(&prover->allowed, allowed) != allowed)
        waker_wake(worker_waker(prover->worker));
}

bool prover_announce(Prover *prover)
{
    if (prover->announce == ANNOUNCE_UNASKED) {
        prover->announce_by =
            prover->allowed && prover->has_values ? clock_now() + ANNOUNCE_PATIENCE : 0;
        prover->announce = ANNOUNCE_ASKED;
        waker_wake(worker_waker(prover->worker));
    }
    return prover->announce == ANNOUNCE_DONE || clock_now() >= prover->announce_by;
}

void prover_stop(Prover *prover)
{
    worker_stop(prover->worker);
    node_connections_interrupt(prover->connections);
    journal_interrupt(prover->journal);
    sql_interrupt_all();
    worker_join(prover->worker);
    node_connections_free(prover->connections);
    g_hash_table_unref(prover->sessions);
    pb__catalog__free_unpacked(prover->catalog, NULL);
    g_free(prover->catalog_digest);
    g_clear_error(&prover->trouble);
    g_free(prover);
}
