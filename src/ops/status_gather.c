/* Asks every server at once, gathers the facts, and judges them. */
#include "cachetail/ops/status.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/jsonify.h"
#include "cachetail/base/pool.h"
#include "cachetail/journal/scan.h"
#include "cachetail/mapping/mapping.h"
#include "cachetail/mysql/replica_set.h"
#include "cachetail/ops/sweep_view.h"
#include "cachetail/redis/node_connections.h"
#include "cachetail/redis/router.h"
#include "cachetail/source/tail_status.h"

#define DRAIN_PATIENCE (300 * MILLISECOND)
/* Enough for the largest cluster, so that no server's probe waits behind another's that hangs. */
#define MOST_THREADS 1100

/* The facts of one call. Its probes hold references to it, since one whose server hangs outlasts
 * the call. */
typedef struct {
    const Config *config;
    json_t *facts;
    unsigned unfinished; /* probes */
} Gathering;

typedef struct StatusProbe StatusProbe;

/* Must call probe_finish() once: before it cleans up, since that too may hang. */
typedef void ProbeFunction(StatusProbe *probe, const Config *config, void *subject);

struct StatusProbe {
    Task task;
    Gathering *gathering;
    ProbeFunction *look;
    void *subject;
    json_t *line; /* among the facts' servers, or NULL */
};

static Pool *pool;
static GMutex lock; /* over `running`, and every Gathering's facts and count */
static GCond changed;
static unsigned running; /* probes that have not cleaned up yet */

static void gathering_clear(void *gathering)
{
    json_decref(((Gathering *)gathering)->facts);
}

static void run_probe(Task *task, Worker *worker G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
    g_autofree StatusProbe *probe = (StatusProbe *)task;
    probe->look(probe, probe->gathering->config, probe->subject);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    g_rc_box_release_full(probe->gathering, gathering_clear);
    running--;
    g_cond_signal(&changed);
}

/* With `kind` and `address` the probe has a line among the servers, which says "no answer" until it
 * finishes. */
static void probe_start(Gathering *gathering, ProbeFunction *look, void *subject, const char *kind,
                        const char *address)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    StatusProbe *probe = g_new(StatusProbe, 1);
    *probe = (StatusProbe){.task.run = run_probe,
                           .gathering = g_rc_box_acquire(gathering),
                           .look = look,
                           .subject = subject};
    if (kind != NULL) {
        probe->line = json_pack("{ss so sb sn ss}", "kind", kind, "address", jsonify_text(address),
                                "ok", false, "detail", "error", "no answer in time");
        json_array_append_new(json_object_get(gathering->facts, "servers"), probe->line);
    }
    gathering->unfinished++;
    running++;
    pool_submit(pool, &probe->task);
}

/* Takes `facts`, and merges them into the others. */
static void probe_post(StatusProbe *probe, json_t *facts)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    json_object_update_recursive(probe->gathering->facts, facts);
    json_decref(facts);
}

/* The server is healthy unless there is an `error`. With neither argument, its line is removed. */
static void probe_finish(StatusProbe *probe, const char *detail, const GError *error)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    json_t *servers = json_object_get(probe->gathering->facts, "servers");
    if (detail != NULL || error != NULL) {
        json_object_update_new(probe->line,
                               json_pack("{sb so so}", "ok", error == NULL, "detail",
                                         jsonify_text(detail), "error",
                                         jsonify_text(error != NULL ? error->message : NULL)));
    } else {
        for (size_t i = json_array_size(servers); i-- > 0;)
            if (json_array_get(servers, i) == probe->line)
                json_array_remove(servers, i);
    }
    probe->gathering->unfinished--;
    g_cond_signal(&changed);
}

/* Under the lock. False if the count is not yet 0 at `deadline`. */
static bool await_zero(const unsigned *count, int64_t deadline)
{
    while (*count > 0 && g_cond_wait_until(&changed, &lock, deadline))
        continue;
    return *count == 0;
}

bool status_drain(void)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    return await_zero(&running, clock_now() + DRAIN_PATIENCE);
}

/* ---- The journal: roles, positions, lag, sweeps, letters and replicas ---- */

static void look_at_tail_lag(StatusProbe *probe, const Config *config, void *subject)
{
    g_autoptr(TailStatus) stored = subject;
    g_autoptr(GError) error = NULL;
    int64_t lag = 0;
    if (tail_status_measure_lag(stored, &config->mysql, &lag, &error))
        probe_post(probe, json_pack("{s{so}}", "lag", "tail", jsonify_seconds(lag)));
    else
        probe_post(probe, json_pack("{so}", "tail_error", jsonify_text(error->message)));
    probe_finish(probe, NULL, NULL);
}

static json_t *list_broken(const Config *config, const TailStatus *stored)
{
    json_t *broken = json_array();
    if (stored->catalog == NULL || stored->catalog->n_mappings == 0)
        return broken; /* the tail has stored nothing of any mapping yet */
    for (unsigned i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        const char *fault = catalog_follows(stored->catalog, mapping, NULL)
                                ? catalog_find_mapping(stored->catalog, mapping->name)->fault
                                : "the service has not loaded it; reload the service";
        if (*fault != '\0')
            json_array_append_new(broken, json_pack("{ss so}", "mapping", mapping->name, "error",
                                                    jsonify_text(fault)));
    }
    return broken;
}

static bool post_tail(StatusProbe *probe, const Config *config, Journal *journal, GError **error)
{
    g_autoptr(TailStatus) stored = tail_status_read(journal, error);
    if (stored == NULL)
        return false;
    g_autofree char *at =
        stored->checkpoint != NULL ? position_format(stored->checkpoint->position) : NULL;
    probe_post(probe, json_pack("{so so ss?}", "position", jsonify_text(at), "broken_mappings",
                                list_broken(config, stored), "tail_error",
                                at == NULL ? "it has no checkpoint yet" : NULL));
    if (at != NULL)
        probe_start(probe->gathering, look_at_tail_lag, g_steal_pointer(&stored), NULL, NULL);
    return true;
}

/* A mapping that the prover does not know as it is now shows among the broken ones. */
static bool post_staleness(StatusProbe *probe, const Config *config, Journal *journal,
                           GError **error)
{
    g_autoptr(Pb__Freshness) stored = NULL;
    if (!freshness_load(journal, &stored, error))
        return false;
    json_t *staleness = json_object();
    for (unsigned i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        const Pb__MappingFreshness *found = freshness_find(stored, mapping);
        if (found == NULL)
            continue;
        int64_t age = clock_wall() - found->since;
        bool is_lapsed = age > config->settle + FRESHNESS_PATIENCE;
        json_object_set_new(
            staleness, mapping->name,
            json_pack("{so sb so}", "age", jsonify_seconds(age), "proved", found->is_proved,
                      "error", jsonify_text(is_lapsed ? freshness_reason(stored, found) : NULL)));
    }
    probe_post(probe, json_pack("{so}", "staleness", staleness));
    return true;
}

static bool post_roles(StatusProbe *probe, Journal *journal, GError **error)
{
    unsigned tails = 0, appliers = 0;
    if (!journal_count_claims(journal, ROLE_TAIL, &tails, error) ||
        !journal_count_claims(journal, ROLE_APPLY, &appliers, error))
        return false;
    probe_post(probe, json_pack("{s{si si}}", "processes", "tail", tails, "apply", appliers));
    return true;
}

static bool post_sweeps(StatusProbe *probe, Journal *journal, GError **error)
{
    g_auto(SweepView) view = {0};
    if (!sweep_view_load(&view, journal, NULL, error))
        return false;
    int64_t now = clock_wall(), oldest = now;
    const char *held_up = NULL;
    for (unsigned i = 0; i < view.sweeps->len; i++) {
        const Pb__PendingSweep *pending = view.sweeps->pdata[i];
        oldest = CLAMP(pending->since, 0, oldest);
        held_up = *pending->error != '\0' ? pending->error : held_up;
    }
    probe_post(probe, json_pack("{s{si so sb so}}", "sweeps", "pending",
                                (int)(view.sweeps->len + view.unlisted), "oldest",
                                jsonify_seconds(now - oldest), "paused", view.paused, "error",
                                jsonify_text(held_up)));
    return true;
}

static void set_by_name(json_t *object, const char *name, json_t *value)
{
    json_auto_t *safe = jsonify_text(name);
    json_object_set_new(object, json_string_value(safe), value);
}

static Stretch next_record(int64_t offset, Stretch kept)
{
    offset = CLAMP(offset, kept.from, kept.to);
    return (Stretch){offset, MIN(offset + 1, kept.to)};
}

static void keep_oldest(const JournalEntry *entry G_GNUC_UNUSED, const Pb__Record *record,
                        void *data)
{
    int64_t *oldest = data;
    if (record->time > 0)
        *oldest = MIN(*oldest, record->time);
}

static bool post_lag(StatusProbe *probe, Journal *journal, const char *stage, const Stretch *next,
                     int64_t now, GError **error)
{
    int64_t oldest = now;
    if (!journal_scan(journal, next, keep_oldest, &oldest, error))
        return false;
    probe_post(probe, json_pack("{s{so}}", "lag", stage, jsonify_seconds(now - oldest)));
    return true;
}

/* Each process keeps its own indexes, and the worst counts. */
static void note_index(json_t *indexes, const Pb__IndexProgress *index)
{
    const ProtobufCEnumDescriptor *states = &pb__index_progress__state__descriptor;
    const ProtobufCEnumValue *state = protobuf_c_enum_descriptor_get_value(states, index->state);
    g_autofree char *name = g_ascii_strdown(state != NULL ? state->name : "unknown", -1);
    json_auto_t *line =
        json_pack("{so so ss so sI sI}", "mapping", jsonify_text(index->mapping), "key",
                  jsonify_text(index->key), "state", name, "reason",
                  jsonify_text(*index->reason != '\0' ? index->reason : NULL), "keys",
                  (json_int_t)index->keys, "bytes", (json_int_t)index->bytes);
    size_t i = 0;
    json_t *other = NULL;
    json_array_foreach (indexes, i, other) {
        if (!json_equal(json_object_get(other, "mapping"), json_object_get(line, "mapping")) ||
            !json_equal(json_object_get(other, "key"), json_object_get(line, "key")))
            continue;
        g_autofree char *known =
            g_ascii_strup(json_string_value(json_object_get(other, "state")), -1);
        const ProtobufCEnumValue *worst =
            protobuf_c_enum_descriptor_get_value_by_name(states, known);
        if (worst != NULL && (int)index->state > worst->value)
            json_object_update(other, line);
        return;
    }
    json_array_append(indexes, line);
}

static bool post_apply(StatusProbe *probe, Journal *journal, GError **error)
{
    static const Pb__Progress none = PB__PROGRESS__INIT;
    unsigned count = journal_partitions(journal);
    /* The next record of each pass, in each partition, if there is one. */
    g_autofree Stretch *first = g_new(Stretch, count), *settle = g_new(Stretch, count);
    json_auto_t *lagging = json_object(), *node_errors = json_object(), *indexes = json_array();
    json_int_t letters = 0;
    int64_t read_at = clock_wall();
    g_autofree Stretch *kept = g_new(Stretch, count);
    if (!journal_bounds(journal, 0, count, kept, error))
        return false;
    for (unsigned partition = 0; partition < count; partition++) {
        g_autoptr(Pb__Progress) stored = NULL;
        if (!progress_load(journal, partition, &stored, error))
            return false;
        const Pb__Progress *progress = stored != NULL ? stored : &none;
        first[partition] = next_record(progress_delivered(progress), kept[partition]);
        settle[partition] = next_record(progress->settled, kept[partition]);
        for (size_t i = 0; i < progress->n_letters; i++)
            letters += (json_int_t)progress->letters[i]->count;
        for (size_t i = 0; i < progress->n_indexes; i++)
            note_index(indexes, progress->indexes[i]);
        for (size_t i = 0; i < progress->n_owed; i++)
            set_by_name(lagging, progress->owed[i]->replica,
                        jsonify_time(progress->owed[i]->since));
        for (size_t i = 0; i < progress->n_nodes; i++)
            if (*progress->nodes[i]->error != '\0')
                set_by_name(node_errors, progress->nodes[i]->label,
                            jsonify_text(progress->nodes[i]->error));
    }
    probe_post(probe, json_pack("{so sI so so}", "indexes", json_deep_copy(indexes), "dead_letters",
                                letters, "owed_replicas", json_deep_copy(lagging), "redis_errors",
                                json_deep_copy(node_errors)));
    return post_lag(probe, journal, "first", first, read_at, error) &&
           post_lag(probe, journal, "settle", settle, read_at, error);
}

static void look_at_journal(StatusProbe *probe, const Config *config, void *subject G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Journal) journal = journal_open(config, JOURNAL_READ, &error);
    g_autofree char *detail = NULL;
    if (journal != NULL && post_tail(probe, config, journal, &error) &&
        post_sweeps(probe, journal, &error) && post_apply(probe, journal, &error) &&
        post_staleness(probe, config, journal, &error) && post_roles(probe, journal, &error) &&
        journal_check_copies(config, &error))
        detail = config->kafka.brokers == NULL
                     ? g_strdup("SQLite")
                     : g_strdup_printf("Kafka, %u partitions", journal_partitions(journal));
    probe_finish(probe, detail, error);
}

/* ---- Whether MySQL, its replicas and each Redis node answer ---- */

static char *join_labels(const Endpoints *endpoints)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < endpoints->count; i++)
        g_string_append_printf(text, i > 0 ? ",%s" : "%s", endpoints->items[i].label);
    return g_string_free(text, FALSE);
}

static char *describe_server(const Server *server)
{
    return g_strdup_printf("%s %u.%u.%u", server->flavor == FLAVOR_MARIADB ? "MariaDB" : "MySQL",
                           server->version / 10000, server->version / 100 % 100,
                           server->version % 100);
}

static void look_at_source(StatusProbe *probe, const Config *config, void *subject G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Server) server = server_connect_source(&config->mysql, &error);
    g_autoptr(Position) end =
        server != NULL && server_check_binlog(server, &error) && server_check_role(server, &error)
            ? server_end(server, &error)
            : NULL;
    g_autofree char *text = end != NULL ? position_format(end) : NULL;
    g_autofree char *detail = end != NULL ? describe_server(server) : NULL;
    probe_post(probe, json_pack("{so}", "binlog_end", jsonify_text(text)));
    probe_finish(probe, detail, error);
}

/* They are no problem for the exit status: the late pass covers them, and they may not be read. */
static void look_for_unlisted(StatusProbe *probe, const Config *config, void *subject G_GNUC_UNUSED)
{
    g_autoptr(Server) source = server_connect_source(&config->mysql, NULL);
    g_auto(GStrv) names =
        source != NULL ? replicas_find_unlisted(&config->mysql, source, NULL) : NULL;
    json_t *list = names != NULL ? json_array() : json_null();
    for (char **name = names; name != NULL && *name != NULL; name++)
        json_array_append_new(list, jsonify_text(*name));
    probe_post(probe, json_pack("{so}", "unlisted_replicas", list));
    probe_finish(probe, NULL, NULL);
}

static void look_at_replica(StatusProbe *probe, const Config *config, void *subject)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(ReplicaSet) set = replica_set_new(&config->mysql, subject);
    const GPtrArray *servers = replica_set_connect(set, &error);
    g_autofree char *detail = NULL;
    if (servers != NULL)
        detail = servers->len == 1 ? describe_server(servers->pdata[0])
                                   : g_strdup_printf("%u replicas", servers->len);
    probe_finish(probe, detail, error);
}

/* `subject` is a node, with a reference to its topology. */
static void look_at_node(StatusProbe *probe, const Config *config, void *subject)
{
    const RedisNode *node = subject;
    G_GNUC_UNUSED g_autoptr(Topology) topology = node->topology;
    g_autoptr(NodeConnections) connections = node_connections_new(&config->redis);
    g_autoptr(GError) error = NULL;
    node_connections_get(connections, node, &error);
    bool is_named = !g_str_equal(node->label, node->endpoint.label);
    probe_finish(probe, is_named ? node->label : "master", error);
}

static void look_at_topology(StatusProbe *probe, const Config *config, void *subject G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Router) router = router_new(&config->redis, NULL);
    g_autoptr(Topology) topology = router_await(router, &error);
    for (size_t i = 0; topology != NULL && i < topology_count(topology); i++) {
        const RedisNode *node = topology_node(topology_ref(topology), i);
        probe_start(probe->gathering, look_at_node, (void *)node, "redis", node->endpoint.label);
    }
    probe_finish(probe, NULL, error);
}

static void start_probes(Gathering *gathering, const Config *config)
{
    g_autofree char *source = join_labels(&config->mysql.hosts);
    g_autofree char *redis = join_labels(&config->redis.nodes);
    probe_start(gathering, look_at_journal, NULL, "journal",
                config->kafka.brokers != NULL ? config->kafka.brokers : config->state_dir);
    probe_start(gathering, look_at_source, NULL, "mysql", source);
    for (size_t i = 0; i < config->mysql.replicas.count; i++) {
        Endpoint *replica = &config->mysql.replicas.items[i];
        probe_start(gathering, look_at_replica, replica, "replica", replica->label);
    }
    probe_start(gathering, look_for_unlisted, NULL, NULL, NULL);
    probe_start(gathering, look_at_topology, NULL, "redis", redis);
}

/* ---- Judging ---- */

/* A stage that is further behind than this, beyond `settle` for the settle pass, is a problem. */
#define LATE (10 * SECOND)

#define ADD_PROBLEM(status, ...) \
    json_array_append_new(json_object_get(status, "problems"), jsonify_format(__VA_ARGS__))

static const char *text_at(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

static void judge_servers(json_t *status)
{
    size_t i = 0;
    json_t *server = NULL;
    json_array_foreach (json_object_get(status, "servers"), i, server) {
        const char *error = text_at(server, "error"), *address = text_at(server, "address");
        if (error != NULL && strstr(error, address) != NULL)
            ADD_PROBLEM(status, "%s", error);
        else if (error != NULL)
            ADD_PROBLEM(status, "%s %s: %s", text_at(server, "kind"), address, error);
    }
}

static void judge_lag(json_t *status, const char *stage, const char *name, int64_t limit)
{
    const json_t *lag = json_object_get(json_object_get(status, "lag"), stage);
    int64_t duration = (int64_t)json_real_value(lag) * SECOND;
    g_autofree char *text = duration_format(duration);
    if (duration > limit)
        ADD_PROBLEM(status, "the %s is %s behind", name, text);
}

static void judge_stages(json_t *status, const Config *config)
{
    /* A server that does not answer is the reason for whatever is not known. */
    if (json_array_size(json_object_get(status, "problems")) == 0 &&
        json_is_null(json_object_get(json_object_get(status, "lag"), "tail"))) {
        const char *error = text_at(status, "tail_error");
        ADD_PROBLEM(status, "the tail's lag is not known: %s",
                    error != NULL ? error : "MySQL did not send its binlog in time");
    }
    const char *role = NULL;
    json_t *count = NULL;
    json_object_foreach (json_object_get(status, "processes"), role, count) {
        if (json_is_integer(count) && json_integer_value(count) == 0)
            ADD_PROBLEM(status, "no process has the %s role; start `cachetail run`", role);
    }
    judge_lag(status, "tail", "tail", LATE);
    judge_lag(status, "first", "first pass", LATE);
    judge_lag(status, "settle", "settle pass", LATE + config->settle);
}

static void judge_backlog(json_t *status)
{
    const json_t *sweeps = json_object_get(status, "sweeps");
    if (json_is_true(json_object_get(sweeps, "paused")))
        ADD_PROBLEM(status, "sweeps are paused, until `cachetail sweep resume`");
    if (text_at(sweeps, "error") != NULL)
        ADD_PROBLEM(status, "a sweep is held up: %s", text_at(sweeps, "error"));
    json_int_t letters = json_integer_value(json_object_get(status, "dead_letters"));
    if (letters > 0)
        ADD_PROBLEM(status, "%lld dead letter%s pending; see `cachetail dlq list`", letters,
                    letters == 1 ? " is" : "s are");
    const char *name = NULL;
    json_t *item = NULL;
    json_object_foreach (json_object_get(status, "owed_replicas"), name, item) {
        ADD_PROBLEM(status, "replica %s is behind, and its settle pass has been pending since %s",
                    name, json_string_value(item));
    }
    json_object_foreach (json_object_get(status, "redis_errors"), name, item) {
        ADD_PROBLEM(status, "the service reports: %s", json_string_value(item));
    }
    size_t i = 0;
    json_array_foreach (json_object_get(status, "broken_mappings"), i, item) {
        ADD_PROBLEM(status, "mapping \"%s\" cannot be applied: %s", text_at(item, "mapping"),
                    text_at(item, "error"));
    }
}

/* Any other problem is most likely its cause. */
static void judge_staleness(json_t *status)
{
    const char *name = NULL;
    json_t *proof = NULL;
    json_object_foreach (json_object_get(status, "staleness"), name, proof) {
        if (text_at(proof, "error") == NULL ||
            json_array_size(json_object_get(status, "problems")) > 0)
            continue;
        g_autofree char *age =
            duration_format((int64_t)json_real_value(json_object_get(proof, "age")) * SECOND);
        ADD_PROBLEM(status, "keys of mapping \"%s\" may be %s behind: %s", name, age,
                    text_at(proof, "error"));
    }
}

json_t *status_gather(const Config *config, int64_t patience)
{
    int64_t deadline = clock_now() + patience;
    if (pool == NULL)
        pool = pool_new(&(PoolSetup){.name = "probe", .most_threads = MOST_THREADS});
    Gathering *gathering = g_rc_box_new0(Gathering);
    gathering->config = config;
    gathering->facts = json_pack(
        "{ss ss? so sn s[] s{snsn} sn sn sn s{snsnsn} sn sn sn sn sn sn sn sn s[]}", "name",
        config->name, "target", config->target, "time", jsonify_time(clock_wall()), "ok",
        "problems", "processes", "tail", "apply", "position", "binlog_end", "tail_error", "lag",
        "tail", "first", "settle", "staleness", "sweeps", "indexes", "dead_letters",
        "owed_replicas", "redis_errors", "broken_mappings", "unlisted_replicas", "servers");
    start_probes(gathering, config);
    g_mutex_lock(&lock);
    await_zero(&gathering->unfinished, deadline);
    json_t *status = json_deep_copy(gathering->facts);
    g_rc_box_release_full(gathering, gathering_clear);
    g_mutex_unlock(&lock);

    judge_servers(status);
    judge_stages(status, config);
    judge_backlog(status);
    judge_staleness(status);
    json_object_set_new(status, "ok",
                        json_boolean(json_array_size(json_object_get(status, "problems")) == 0));
    return status;
}
