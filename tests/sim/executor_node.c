/* One connection to a Redis node, and the jobs that run on it. */
#include "executor.h"

#include "agenda.h"
#include "cachetail/mapping/mapping.h"
#include "cachetail/target/stored.h"
#include "census.h"
#include "promise.h"
#include "story.h"

typedef struct {
    SimExecutor executor;
    Endpoint endpoint;   /* only its port */
    CacheServer *server; /* NULL unless it is connected */
    unsigned connection; /* the server's count of them, when this one was made */
    uint32_t session;
    int64_t gives_up_at;
    int64_t name_seen_at;
    /* Its tracker, which lasts as long as the connection. */
    char **prefixes; /* or NULL */
    unsigned heard;  /* the server's count of writes */
    unsigned flushes;
} NodeExecutor;

static int64_t latency(const NodeExecutor *node)
{
    if (node->server != NULL && agenda_now() < node->server->slow_until)
        return dice_span(10 * MILLISECOND, MIN(setup.config->redis.timeout / 2, 400 * MILLISECOND));
    return dice_span(50, 3 * MILLISECOND);
}

/* A connection stays with its server when the name moves away. */
static bool is_connected(NodeExecutor *node)
{
    for (CacheServer *server = node->server; server != NULL; server = server->left) {
        if (server->connections == node->connection) {
            node->server = server;
            return true;
        }
    }
    return false;
}

static void disconnect(NodeExecutor *node, const char *error)
{
    tell("%s: Redis on port %u: %s", node->executor.owner.name, node->endpoint.port, error);
    node->server = NULL;
    node->prefixes = NULL;
    executor_break(&node->executor, error);
}

/* If the server hangs, `step` is taken again later, or the job times out. */
static bool is_held_up(NodeExecutor *node, const CacheServer *server, ExecutorStep step)
{
    if (agenda_now() >= server->hung_until)
        return false;
    if (agenda_now() >= node->gives_up_at)
        disconnect(node, "timed out");
    else
        executor_then(&node->executor, MIN(server->hung_until, node->gives_up_at) - agenda_now(),
                      step);
    return true;
}

static char *identify(const NodeExecutor *node)
{
    if (setup.hides_identity)
        return g_strdup_printf(HIDDEN_IDENTITY "%08x", node->session);
    return g_strdup_printf("run%u/replid%u", node->server->run, node->server->replid);
}

static void reply(NodeExecutor *node)
{
    const Job *job = node->executor.job;
    bool is_of_sets = job->kind == JOB_MEMBERS ||
                      (job->kind == JOB_LIST && ((ListJob *)job)->scan.kind != SCAN_OF_HASH);
    executor_then(&node->executor, is_of_sets ? dice_between(50, setup.set_latency) : latency(node),
                  executor_finish);
}

/* ---- The watermark ---- */

/* Whether SETTLED or SWEEPS-FROM is to fall. */
static bool takes_watermark_back(const ProbeJob *probe)
{
    char *before = strchr(probe->expected, ' ');
    char *after = strchr(probe->replacement, ' ');
    for (int word = 0; word < 2 && before != NULL; word++)
        if (g_ascii_strtoll(after, &after, 10) < g_ascii_strtoll(before, &before, 10))
            return true;
    return false;
}

static void end_probe(SimExecutor *executor)
{
    NodeExecutor *node = (NodeExecutor *)executor;
    ProbeJob *probe = (ProbeJob *)executor->job;
    if (!is_connected(node)) {
        disconnect(node, "connection lost");
        return;
    }
    if (probe->marks != NULL) {
        probe->has_mark = node->server->has_source_mark;
        node->server->has_source_mark |= probe_may_mark(probe);
    }
    if (probe->name_after != NEVER && node->name_seen_at <= probe->name_after) {
        if (node->server != cache_server(node->server->number)) {
            disconnect(node, "its name leads to another server now");
            return;
        }
        node->name_seen_at = agenda_now();
    }
    reply(node);
}

static void confirm_watermark(SimExecutor *executor)
{
    NodeExecutor *node = (NodeExecutor *)executor;
    if (!is_connected(node)) {
        disconnect(node, "connection lost");
        return;
    }
    ((ProbeJob *)executor->job)->replaced = true;
    end_probe(executor);
}

/* Each copy has a compare-and-set of its own. Returns whether all were replaced. */
static bool replace_watermarks(CacheServer *server, const CacheName *name, const ProbeJob *probe)
{
    bool has_all = g_str_equal(probe->expected, "*") ||
                   g_str_equal(probe->expected, cache_watermark(server, name));
    /* A restart does that, and so do sweeps that are merged or repeated. If the process then
     * crashes before it has saved, it takes its own watermark for old data. */
    if (has_all && takes_watermark_back(probe))
        promise_allow_rewinds();
    if (has_all)
        cache_set_watermark(server, name, probe->replacement);
    for (unsigned i = 0; probe->copies != NULL && i < WATERMARK_COPIES; i++) {
        if (g_str_equal(probe->copies[i], cache_watermark(server, name->copies + i)))
            cache_set_watermark_copy(server, name->copies + i, probe->replacement);
        else
            has_all = false;
    }
    return has_all;
}

static void write_watermark(SimExecutor *executor)
{
    NodeExecutor *node = (NodeExecutor *)executor;
    ProbeJob *probe = (ProbeJob *)executor->job;
    if (!is_connected(node)) {
        disconnect(node, "connection lost");
        return;
    }
    if (is_held_up(node, node->server, write_watermark))
        return;
    const CacheName *name = keyspace_watermark(probe->key);
    const char *objection = cache_objection(node->server, bytes_of_text(probe->key), false);
    if (objection != NULL) {
        RedisFault fault = redis_classify(objection);
        if (fault == REDIS_FAULT_REFUSED || fault == REDIS_FAULT_RETRY)
            probe->denial = g_strdup(objection);
    } else if (replace_watermarks(node->server, name, probe)) {
        executor_then(executor, latency(node), confirm_watermark);
        return;
    } else {
        job_set_error(&probe->job, "something else is writing the watermark");
    }
    end_probe(executor);
}

static void run_probe(NodeExecutor *node, ProbeJob *probe)
{
    const CacheName *name = keyspace_watermark(probe->key);
    const char *objection = cache_objection(node->server, bytes_of_text(probe->key), false);
    if (objection == NULL)
        probe->found = g_strdup(cache_watermark(node->server, name));
    else if (redis_classify(objection) == REDIS_FAULT_REFUSED)
        probe->denial = g_strdup(objection);
    else if (redis_classify(objection) != REDIS_FAULT_ASK)
        job_set_error(&probe->job, objection);
    if (probe->found != NULL && name->copies != NULL) {
        probe->copies = g_new0(char *, WATERMARK_COPIES + 1);
        for (unsigned i = 0; i < WATERMARK_COPIES; i++)
            probe->copies[i] = g_strdup(cache_watermark(node->server, name->copies + i));
    }
    const CacheServer *replica =
        node->server->lagging_replica != NULL ? node->server->lagging_replica : node->server;
    if (setup.has_cache_replicas)
        probe->replication = (RedisReplication){node->server->offset, replica->offset, "replica:1"};
    probe->was_promoted = node->server->was_promoted;
    probe->may_be_resharding = probe->cluster != NULL && !cache_is_at_rest(probe->cluster);
    if (!probe_is_as_expected(probe))
        tell("%s expects %s \"%s\" in %s, and finds %s \"%s\"", node->executor.owner.name,
             probe->expected_identity, probe->expected, probe->key, probe->job.identity,
             objection != NULL ? objection : probe->found);
    if (probe->job.error == NULL && probe_may_write(probe))
        executor_then(&node->executor, latency(node), write_watermark);
    else
        end_probe(&node->executor);
}

/* ---- Deletes ---- */

static void keep_refusal(char **refusal, const char *message)
{
    if (*refusal == NULL)
        *refusal = g_strdup(message);
}

static void run_delete(NodeExecutor *node, DeleteJob *job)
{
    RecordKeys keys = {.record = job->record};
    for (size_t place = 0; record_next_key(&keys); place++) {
        if (!key_mask_has(job->keys, place))
            continue;
        Invalidation item = {.key = keys.key, .field = keys.field};
        cache_invalidate(node->server, &item);
        if (item.outcome == OUTCOME_DONE) {
            key_mask_add(job->done, place);
        } else if (item.outcome == OUTCOME_REFUSED) {
            key_mask_add(job->refused, place);
            keep_refusal(&job->refusal, item.message);
        } else {
            job_set_error(&job->job, item.message);
        }
    }
    static const char *const passes[] = {"first pass", "settle pass", "rereading"};
    tell("%s: %s on Redis %u: %zu of %zu keys done, %zu refused%s%s", node->executor.owner.name,
         passes[job->pass], node->server->number, job->done->count, job->keys->count,
         job->refused->count, job->job.error != NULL ? "; " : "",
         job->job.error != NULL ? job->job.error : "");
    if (job->done->count > 0 && job->pass != PASS_FIRST)
        census_count(job->pass == PASS_SETTLE ? SAW_SETTLE_DELETE : SAW_REREAD_DELETE);
}

static void run_bloom(NodeExecutor *node, DeleteJob *job)
{
    const CacheName *filter = keyspace_bloom();
    CacheServer *server = node->server;
    Invalidation item = {.key = bytes_of_text(filter->key)};
    if (bloom_job_drops(job) || !cache_holds_whole(server, filter->slot) ||
        cache_objection(server, item.key, false) != NULL) {
        if (cache_invalidate(server, &item) > 0)
            census_count(SAW_BLOOM_DROP);
        if (item.outcome != OUTCOME_DONE)
            job_set_error(&job->job, item.message);
        return;
    }
    CacheValue value = server->values[filter->index];
    if (!value.exists)
        return;
    for (RecordKeys keys = {.record = job->record}; record_next_key(&keys);) {
        const CacheName *name = keyspace_find(keys.key);
        if (name != NULL && g_str_equal(keys.mapping, job->bloom->name))
            value.added |= 1U << name->index;
    }
    tell("the Bloom filter on Redis %u has gained the users %#x", server->number, value.added);
    cache_set(server, filter, value);
    census_count(SAW_BLOOM_ADD);
}

/* ---- Sweeps ---- */

static ClusterHolding holding_of(const CacheServer *server)
{
    ClusterHolding holding = server->holding;
    for (unsigned slot = slot_set_is_empty(&holding.leaving) ? SLOT_COUNT : 0; slot < SLOT_COUNT;
         slot++)
        if (slot_set_has(&holding.leaving, slot) && cache_importer(server, slot) != NULL)
            holding.feeds_newcomer |=
                slot_set_is_empty(&cache_importer(server, slot)->holding.owned);
    return holding;
}

static uint64_t importer_session(const NodeExecutor *node, const CacheServer *importer)
{
    return (uint64_t)node->session << 32 | importer->connections << 8 | importer->port % 256;
}

static void run_list(NodeExecutor *node, ListJob *job)
{
    promise_check_scan();
    const CacheServer *server = node->server;
    if (job->leaving_slot != NO_SLOT) {
        server = cache_importer(server, job->leaving_slot);
        if (server == NULL || !cache_answers(server)) {
            job_set_error(&job->job, "the slot is no longer migrating, or its target is down");
            return;
        }
        job->importer_session = importer_session(node, server);
        census_count(SAW_IMPORTER_SCAN);
    }
    bool is_first = job->scan.cursor == 0;
    const char *refusal = NULL;
    job->page = cache_scan(server, &job->scan, server != node->server, &refusal);
    if (is_first || job->scan.cursor == 0)
        tell("%s: Redis %u lists the %s page of %.*s %.*s: %s", node->executor.owner.name,
             server->number,
             !is_first               ? "last"
             : job->scan.cursor == 0 ? "only"
                                     : "first",
             (int)job->scan.of.len, job->scan.of.data != NULL ? (char *)job->scan.of.data : "",
             (int)job->scan.pattern.len,
             job->scan.pattern.data != NULL ? (char *)job->scan.pattern.data : "",
             refusal != NULL ? refusal : "done");
    if (refusal != NULL) {
        job->refusal = g_strdup(refusal);
        job_set_error(&job->job, refusal);
    }
}

static void run_remove(NodeExecutor *node, RemoveJob *job)
{
    for (Invalidation *item = job->items; item < job->items + job->count; item++) {
        job->removed += cache_invalidate(node->server, item);
        if (item->outcome == OUTCOME_REFUSED)
            keep_refusal(&job->refusal, item->message);
        else if (item->outcome != OUTCOME_DONE)
            job_set_error(&job->job, item->message);
        item->message = NULL;
    }
}

/* ---- Sets ---- */

static void read_set(NodeExecutor *node, MembersJob *job, SetPage *set)
{
    const char *refusal = NULL;
    const CacheServer *server = node->server;
    set->page = cache_scan(server, &set->scan, false, &refusal);
    if (refusal != NULL && redis_classify(refusal) == REDIS_FAULT_ASK) {
        server = cache_importer(server, slot_of(set->scan.of));
        if (!cache_answers(server)) {
            job_set_error(&job->job, "the target of a migration does not answer");
            return;
        }
        set->importer_session = importer_session(node, server);
        set->page = cache_scan(server, &set->scan, true, &refusal);
    }
    tell("%s: Redis %u lists %zu members of %.*s: %s", node->executor.owner.name, server->number,
         set->page != NULL ? set->page->count : 0, (int)set->scan.of.len, set->scan.of.data,
         refusal != NULL         ? refusal
         : set->scan.cursor != 0 ? "more to come"
                                 : "done");
    census_count(SAW_SET_PAGE);
    set->refusal = g_strdup(refusal);
    if (refusal != NULL && redis_classify(refusal) != REDIS_FAULT_REFUSED)
        job_set_error(&job->job, refusal);
}

/* ---- Tracking ---- */

static bool is_tracked(const NodeExecutor *node, const CacheName *name)
{
    for (char **prefix = node->prefixes; *prefix != NULL; prefix++)
        if (g_str_has_prefix(name->key, *prefix))
            return true;
    return false;
}

static void take_reports(SimExecutor *executor)
{
    NodeExecutor *node = (NodeExecutor *)executor;
    HearJob *job = (HearJob *)executor->job;
    if (!is_connected(node)) {
        disconnect(node, "connection lost");
        return;
    }
    const CacheServer *server = node->server;
    unsigned last = server->writes;
    if (last > node->heard && dice_percent(40))
        last = dice_between(node->heard, last);
    Bytes names[MOST_NAMES];
    size_t count = 0;
    for (unsigned i = 0; last > node->heard && i < keyspace_count(); i++) {
        if (server->written[i] > node->heard && server->written[i] <= last &&
            is_tracked(node, keyspace_at(i))) {
            names[count++] = bytes_of_text(keyspace_at(i)->key);
            census_count(SAW_REPORT);
        }
    }
    job->news = (TrackerNews){scan_page_new(names, count), server->flushes != node->flushes,
                              last == server->writes};
    if (count > 0 || job->news.was_flushed)
        tell("%s hears of %zu writes on Redis %u", executor->owner.name, count, server->number);
    node->heard = last;
    node->flushes = server->flushes;
    reply(node);
}

static void run_hear(NodeExecutor *node, HearJob *job)
{
    CacheServer *server = node->server;
    if (job->prefixes != NULL) {
        job->is_refused = setup.refuses_tracking && !job->closes;
        node->prefixes = job->closes || job->is_refused
                             ? NULL
                             : agenda_adopt(g_strdupv(job->prefixes), (GDestroyNotify)g_strfreev);
        node->heard = server->writes;
        node->flushes = server->flushes;
    }
    if (agenda_now() < MAX(server->busy_until, server->full_until))
        node->prefixes = NULL;
    if (node->prefixes == NULL) {
        job_set_error(&job->job, "there is no tracker");
        reply(node);
        return;
    }
    if (job->is_thorough) {
        server->counts.infos++;
        job->counts = server->counts;
        job->holding = holding_of(server);
    }
    for (size_t i = 0; i < job->doubted->count; i++) {
        const char *objection = cache_objection(server, job->doubted->names[i], true);
        if (objection != NULL ? redis_classify(objection) == REDIS_FAULT_MOVED
                              : !cache_has_key(server, keyspace_find(job->doubted->names[i])))
            key_mask_add(job->absent, i);
    }
    executor_then(&node->executor, latency(node), take_reports);
}

/* ---- Every job ---- */

static bool connect_again(NodeExecutor *node, CacheServer *server)
{
    /* A connection that broke while it was idle may be found out before anything is sent. */
    if (node->server != NULL && dice_percent(50)) {
        disconnect(node, "connection lost");
        return false;
    }
    node->prefixes = NULL;
    node->server = server;
    node->connection = server->connections;
    node->session = dice_below(UINT32_MAX);
    return true;
}

static void run_job(SimExecutor *executor)
{
    NodeExecutor *node = (NodeExecutor *)executor;
    Job *job = executor->job;
    CacheServer *server = cache_server_at(&node->endpoint);
    if (server == NULL || agenda_now() < server->down_until) {
        disconnect(node, "connection refused");
        return;
    }
    if (is_held_up(node, server, run_job) || (!is_connected(node) && !connect_again(node, server)))
        return;
    if (job->kind != JOB_PING && job->kind != JOB_DELETE && job->kind != JOB_BLOOM)
        job->identity = identify(node);
    switch (job->kind) {
    case JOB_PROBE:
        run_probe(node, (ProbeJob *)job);
        return;
    case JOB_HEAR:
        run_hear(node, (HearJob *)job);
        return;
    case JOB_DELETE:
        run_delete(node, (DeleteJob *)job);
        break;
    case JOB_BLOOM:
        run_bloom(node, (DeleteJob *)job);
        break;
    case JOB_INSPECT:
        ((InspectJob *)job)->holding = server->holding;
        break;
    case JOB_LIST:
        run_list(node, (ListJob *)job);
        break;
    case JOB_MEMBERS:
        for (size_t i = 0; i < ((MembersJob *)job)->count; i++)
            read_set(node, (MembersJob *)job, &((MembersJob *)job)->sets[i]);
        break;
    case JOB_REMOVE:
        run_remove(node, (RemoveJob *)job);
        break;
    default:
        g_assert(job->kind == JOB_PING);
    }
    reply(node);
}

static void send_job(SimExecutor *executor)
{
    NodeExecutor *node = (NodeExecutor *)executor;
    node->gives_up_at = agenda_now() + setup.config->redis.timeout;
    executor_then(executor, latency(node), run_job);
}

SimExecutor *node_executor_new(ExecutorOwner owner, const Endpoint *endpoint)
{
    NodeExecutor *node = executor_new(sizeof *node, owner, send_job);
    node->endpoint.port = endpoint->port;
    return &node->executor;
}
