#include "node_jobs.h"

#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/redis/cluster.h"
#include "cachetail/redis/scan.h"
#include "cachetail/target/stored.h"
#include "cachetail/value/bloom.h"

#define LONGEST_WATERMARK 256
#define DOUBT_LIFE (3 * SECOND)

static const char watermark_script[] =
#include "watermark.lua.h"
    ;

void node_link_open(NodeLink *link, const Config *config, const char *address)
{
    RedisConnection *connection = redis_connection_new(&config->redis);
    *link = (NodeLink){.config = config,
                       .address = address,
                       .connection = connection,
                       .invalidator = invalidator_new(connection),
                       .importer = redis_connection_beside(connection),
                       .nonce = g_uuid_string_random()};
}

void node_link_close(NodeLink *link)
{
    tracker_free(link->tracker);
    redis_connection_free(link->importer);
    invalidator_free(link->invalidator);
    redis_connection_free(link->connection);
    g_free(link->nonce);
    g_free(link->doubt);
}

static char *describe_identity(const NodeLink *link)
{
    if (redis_identity(link->connection)->run_id[0] != '\0')
        return redis_describe_identity(link->connection);
    return g_strdup_printf(HIDDEN_IDENTITY "%s/%" G_GUINT64_FORMAT, link->nonce,
                           redis_session(link->connection));
}

/* ---- Probes ---- */

static void note_denial(ProbeJob *probe, const redisReply *reply)
{
    if (probe->denial == NULL)
        probe->denial = g_strdup(reply->str);
}

/* A reply that stays unread would be taken for another command's. So after a failure the rest of a
 * pipeline is still read, and this takes the place of `error`. */
static GError **unless_set(GError **error)
{
    return *error == NULL ? error : NULL;
}

/* NULL if it may not be read, is migrating away, or after an error. */
static char *take_watermark(NodeLink *link, ProbeJob *probe, GError **error)
{
    g_autoptr(redisReply) reply = redis_read(link->connection, error);
    if (reply == NULL)
        return NULL;
    if (reply->type != REDIS_REPLY_ERROR) {
        const char *text = reply->str != NULL ? reply->str : "";
        /* Someone else's value is not worth keeping: the script takes "*" to match it. */
        bool is_text =
            reply->len <= LONGEST_WATERMARK && g_utf8_validate(text, (gssize)reply->len, NULL);
        return g_strdup(is_text ? text : "*");
    }
    /* After an ASK it is on its way to another node, for however long the migration takes. */
    RedisFault fault = redis_classify(reply->str);
    if (fault == REDIS_FAULT_REFUSED)
        note_denial(probe, reply);
    else if (fault != REDIS_FAULT_ASK)
        error_fail(error, "Redis %s: %s", link->address, reply->str);
    return NULL;
}

static bool read_watermark(NodeLink *link, ProbeJob *probe, GError **error)
{
    redis_queue(link->connection, "GET %s", probe->key);
    probe->found = take_watermark(link, probe, error);
    if (probe->found == NULL || !redis_may_hide_shards(link->connection, probe->node_count))
        return *error == NULL;
    for (unsigned i = 0; i < WATERMARK_COPIES; i++) {
        g_autofree char *key = progress_watermark_copy_key(probe->key, i);
        redis_queue(link->connection, "GET %s", key);
    }
    probe->copies = g_new0(char *, WATERMARK_COPIES + 1);
    for (unsigned i = 0; i < WATERMARK_COPIES; i++) {
        char *text = take_watermark(link, probe, unless_set(error));
        probe->copies[i] = text != NULL ? text : g_strdup("");
    }
    return *error == NULL;
}

static void queue_write(NodeLink *link, const ProbeJob *probe, const char *key, const char *old)
{
    redis_queue(link->connection, "EVAL %s 1 %s %s %s", watermark_script, key, old,
                probe->replacement);
}

/* Whether it was replaced. */
static bool take_write(NodeLink *link, ProbeJob *probe, GError **error)
{
    g_autoptr(redisReply) reply = redis_read(link->connection, error);
    if (reply == NULL)
        return false;
    if (reply->type != REDIS_REPLY_ERROR)
        return reply->integer == 1 || error_fail(error, "Redis %s: something else is writing %s",
                                                 link->address, probe->key);
    RedisFault fault = redis_classify(reply->str);
    if (fault == REDIS_FAULT_REFUSED || fault == REDIS_FAULT_RETRY)
        note_denial(probe, reply);
    return false;
}

static bool write_watermark(NodeLink *link, ProbeJob *probe, GError **error)
{
    unsigned copies = probe->copies != NULL ? WATERMARK_COPIES : 0;
    queue_write(link, probe, probe->key, probe->expected);
    for (unsigned i = 0; i < copies; i++) {
        g_autofree char *key = progress_watermark_copy_key(probe->key, i);
        queue_write(link, probe, key, probe->copies[i]);
    }
    probe->replaced = true;
    for (unsigned i = 0; i <= copies; i++)
        probe->replaced &= take_write(link, probe, unless_set(error));
    return *error == NULL;
}

/* A key outlasts a restart, and a script outlasts eviction. What the ACL denies is done without. */
static void keep_mark(NodeLink *link, ProbeJob *probe, const char *key)
{
    RedisConnection *redis = link->connection;
    g_autofree char *script = g_strdup_printf("return 1 -- %s", key);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA1, script, -1);
    g_autoptr(redisReply) value = redis_call(redis, NULL, "GET %s", key);
    g_autoptr(redisReply) loaded = redis_call(redis, NULL, "SCRIPT EXISTS %s", digest);
    bool has_key = value != NULL && value->type == REDIS_REPLY_STRING;
    bool has_script = loaded != NULL && loaded->elements == 1 && loaded->element[0]->integer == 1;
    probe->has_mark |= has_key || has_script;
    if (probe_may_mark(probe) && value != NULL && !has_key)
        freeReplyObject(redis_call(redis, NULL, "SET %s 1", key));
    if (probe_may_mark(probe) && loaded != NULL && !has_script)
        freeReplyObject(redis_call(redis, NULL, "SCRIPT LOAD %s", script));
}

/* A look that fails may hold up deletes for seconds, so it is not repeated at once. */
static bool confirm_name(NodeLink *link, ProbeJob *probe, GError **error)
{
    int64_t now = clock_now();
    if (link->doubt != NULL ? now >= link->name_seen_at + DOUBT_LIFE
                            : link->name_seen_at <= probe->name_after) {
        g_autoptr(GError) failure = NULL;
        bool is_confirmed = redis_confirm_name(link->connection, probe->key, &failure);
        g_clear_pointer(&link->doubt, g_free);
        if (!is_confirmed && redis_session(link->connection) == 0) {
            log_warning("%s; connecting again", failure->message);
            return error_fail(error, "%s", failure->message);
        }
        link->doubt = is_confirmed ? NULL : g_strdup(failure->message);
        link->name_seen_at = is_confirmed ? now : clock_now();
    }
    probe->doubt = g_strdup(link->doubt);
    return true;
}

static bool run_probe(NodeLink *link, ProbeJob *probe, GError **error)
{
    probe->replication = redis_identity(link->connection)->replication;
    probe->was_promoted = redis_identity(link->connection)->was_promoted;
    if (!read_watermark(link, probe, error))
        return false;
    probe->may_be_resharding =
        probe->cluster != NULL && !cluster_is_at_rest(link->connection, probe->cluster);
    if (probe_may_write(probe) && !write_watermark(link, probe, error))
        return false;
    for (char **key = probe->marks; key != NULL && *key != NULL; key++)
        keep_mark(link, probe, *key);
    if (redis_session(link->connection) == 0)
        return error_fail(error, "Redis %s: the connection broke", link->address);
    return probe->name_after == NEVER || confirm_name(link, probe, error);
}

/* ---- Bloom filters ---- */

static bool add_to_bloom(NodeLink *link, const DeleteJob *job, GError **error)
{
    g_autoptr(Bloom) bloom = bloom_new(link->config, job->bloom);
    size_t noted = 0;
    for (RecordKeys keys = {.record = job->record}; record_next_key(&keys);) {
        if (!g_str_equal(keys.mapping, job->bloom->name))
            continue;
        noted = bloom_note(bloom, keys.key) % BLOOM_BATCH;
        if (noted == 0 && !bloom_add(bloom, link->connection, error))
            return false;
    }
    return noted == 0 || bloom_add(bloom, link->connection, error);
}

static bool run_bloom(NodeLink *link, const DeleteJob *job, GError **error)
{
    g_autoptr(GError) refusal = NULL;
    if (!bloom_job_drops(job) && add_to_bloom(link, job, &refusal))
        return true;
    if (refusal != NULL && redis_session(link->connection) == 0)
        return error_fail(error, "%s", refusal->message);
    g_autofree char *key = bloom_key(link->config, job->bloom);
    Invalidation filter = {.key = bytes_of_text(key)};
    if (!invalidate(link->invalidator, &filter, 1))
        return error_fail(error, "%s", filter.message);
    if (refusal != NULL)
        log_warning("%s; it is dropped, and will be built again", refusal->message);
    return true;
}

/* ---- Scans ---- */

static bool run_list(NodeLink *link, ListJob *job, GError **error)
{
    if (job->leaving_slot == NO_SLOT) {
        job->page = redis_scan_page(link->connection, &job->scan, &job->refusal, error);
    } else if (cluster_connect_importer(link->connection, job->leaving_slot, link->importer,
                                        error)) {
        job->importer_session = redis_session(link->importer);
        job->page = redis_scan_page_asking(link->importer, &job->scan, &job->refusal, error);
    }
    return job->page != NULL;
}

static bool run_remove(NodeLink *link, RemoveJob *job, GError **error)
{
    uint64_t before = invalidator_removed(link->invalidator);
    invalidate(link->invalidator, job->items, job->count);
    job->removed = invalidator_removed(link->invalidator) - before;
    const char *problem = NULL;
    for (Invalidation *item = job->items; item < job->items + job->count; item++) {
        if (item->outcome == OUTCOME_REFUSED && job->refusal == NULL)
            job->refusal = g_strdup(item->message);
        else if (item->outcome == OUTCOME_RETRY || (item->outcome == OUTCOME_MOVED && !problem))
            problem = item->message;
        item->message = NULL;
    }
    return problem == NULL || error_fail(error, "%s", problem);
}

/* ---- Tracking ---- */

static bool find_absent(RedisConnection *connection, HearJob *job, GError **error)
{
    bool is_cluster = redis_is_cluster(connection);
    for (size_t i = 0; i < job->doubted->count; i++) {
        if (is_cluster) /* its slot may be on its way here */
            redis_queue(connection, "ASKING");
        redis_queue_command(connection, 2);
        redis_queue_word(connection, bytes_of_text("EXISTS"));
        redis_queue_word(connection, job->doubted->names[i]);
    }
    for (size_t i = 0; i < job->doubted->count; i++) {
        g_autoptr(redisReply) asked = is_cluster ? redis_read(connection, error) : NULL;
        g_autoptr(redisReply) reply =
            !is_cluster || asked != NULL ? redis_read(connection, error) : NULL;
        if (reply == NULL)
            return false;
        if (reply->type == REDIS_REPLY_ERROR ? redis_classify(reply->str) == REDIS_FAULT_MOVED
                                             : reply->integer == 0)
            key_mask_add(job->absent, i);
    }
    return true;
}

/* Redis sends its reports once it has run all the commands of a turn, and so after a reply to one
 * of them. A thorough job's first round trip ends that turn, and the tracker's is then a later one.
 */
static bool run_hear(NodeLink *link, HearJob *job, GError **error)
{
    RedisConnection *connection = link->connection;
    g_autoptr(Tracker) tracker = g_steal_pointer(&link->tracker);
    if (job->closes)
        return true;
    if (job->is_thorough && !redis_identify(connection, error))
        return false;
    job->job.identity = describe_identity(link);
    if (job->prefixes != NULL) {
        g_clear_pointer(&tracker, tracker_free);
        tracker = tracker_open(connection, job->prefixes, &job->is_refused, error);
        if (tracker == NULL)
            return false;
    }
    if (tracker == NULL || !tracker_is_beside(tracker, connection))
        return error_fail(error, "Redis %s: the connection broke", link->address);
    if (job->is_thorough &&
        !tracker_count_commands(connection, &job->counts, &job->is_refused, error))
        return false;
    g_autoptr(GError) failure = NULL;
    if (job->is_thorough && redis_is_cluster(connection) &&
        !cluster_holding(connection, &job->holding, &failure)) {
        job->is_refused = strstr(failure->message, "NOPERM") != NULL;
        return error_fail(error, "%s", failure->message);
    }
    if (!find_absent(connection, job, error) || !tracker_hear(tracker, &job->news, error))
        return false;
    link->tracker = g_steal_pointer(&tracker);
    return true;
}

static bool run_job(NodeLink *link, Job *job, GError **error)
{
    if (job->kind == JOB_PING)
        return true;
    if (job->kind == JOB_BLOOM)
        return run_bloom(link, (DeleteJob *)job, error);
    if (job->kind == JOB_HEAR)
        return run_hear(link, (HearJob *)job, error);
    bool asks_afresh = job->kind == JOB_PROBE || job->kind == JOB_INSPECT;
    if (asks_afresh && !redis_identify(link->connection, error))
        return false;
    job->identity = describe_identity(link);
    switch (job->kind) {
    case JOB_PROBE:
        return run_probe(link, (ProbeJob *)job, error);
    case JOB_INSPECT:
        return link->config->redis.mode != REDIS_CLUSTER ||
               cluster_holding(link->connection, &((InspectJob *)job)->holding, error);
    case JOB_LIST:
        return run_list(link, (ListJob *)job, error);
    case JOB_MEMBERS:
        return redis_scan_sets(link->connection, link->importer, ((MembersJob *)job)->sets,
                               ((MembersJob *)job)->count, error);
    case JOB_REMOVE:
        return run_remove(link, (RemoveJob *)job, error);
    default:
        g_assert_not_reached();
    }
}

void node_job_run(NodeLink *link, Job *job)
{
    g_autoptr(GError) error = NULL;
    if (!run_job(link, job, &error))
        job->error = g_strdup(error->message);
}
