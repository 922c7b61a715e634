/* What `check` asks Redis: what the ACL allows, and whether the keys there match real rows. */
#include "../row_query.h"
#include "cachetail/mapping/content.h"
#include "cachetail/mapping/owner.h"
#include "cachetail/mapping/parts.h"
#include "cachetail/mapping/sweep.h"
#include "cachetail/redis/guard.h"
#include "cachetail/redis/router.h"
#include "cachetail/redis/scan.h"
#include "checker.h"

#define MOST_PAGES 50 /* of a scan, on each node */

RedisConnection *connection_at(const Checker *checker, size_t node)
{
    RedisConnection *connection = checker->connections->pdata[node];
    return redis_session(connection) != 0 ? connection : NULL;
}

RedisConnection *connection_for(const Checker *checker, size_t node, Bytes key)
{
    int route = topology_route(checker->topology, key);
    return route == TOPOLOGY_EVERY_NODE || route == (int)node ? connection_at(checker, node) : NULL;
}

const char *node_subject(Checker *checker, size_t node)
{
    return report_text("Redis %s", topology_node(checker->topology, node)->endpoint.label);
}

const char *acl_fix(Checker *checker, const char *rule)
{
    const char *user = checker->config->redis.user;
    return report_text("ACL SETUSER %s %s", user != NULL ? user : "default", rule);
}

/* `call` takes one key, and must do nothing to a key that does not exist. */
static bool check_command(Checker *checker, size_t node, const char *call, const char *purpose)
{
    RedisConnection *connection = connection_at(checker, node);
    g_autofree char *absent = topology_own_key(checker->topology, node, "absent");
    g_autoptr(GError) error = NULL;
    g_autoptr(redisReply) reply =
        connection != NULL ? redis_call(connection, &error, call, absent) : NULL;
    /* These are refusals of the arguments, which come after the ACL has allowed the command. */
    if (error == NULL || strstr(error->message, "NOSCRIPT") != NULL ||
        strstr(error->message, "wrong number of arguments") != NULL)
        return connection != NULL;
    const char *subject = node_subject(checker, node);
    g_autofree char *name = g_strndup(call, strcspn(call, " "));
    g_autofree char *rule = g_ascii_strdown(report_text("+%s", name), -1);
    if (strstr(error->message, "NOPERM") == NULL)
        report_error(checker->report, subject, "redis", error);
    else if (strstr(error->message, "to run the") != NULL)
        report_add(checker->report, FINDING(LEVEL_WRONG, subject, "acl", acl_fix(checker, rule)),
                   "the ACL denies %s, which is needed to %s", name, purpose);
    else
        report_add(checker->report,
                   FINDING(LEVEL_WRONG, subject, "acl", acl_fix(checker, "~" OWN_KEY_PREFIX "*")),
                   "the ACL denies the keys " OWN_KEY_PREFIX "*, which hold leases and the "
                   "watermark that reveals a Redis that has lost deletes");
    return false;
}

/* Asks without running the command, since the key may be the user's. */
static bool denies(RedisConnection *connection, const char *command, Bytes key)
{
    g_autoptr(redisReply) verdict =
        redis_call(connection, NULL, "EVAL %s 0 %s %b",
                   "return redis.acl_check_cmd(ARGV[1], ARGV[2], ARGV[2]) and 1 or 0", command,
                   key.data, key.len);
    if (verdict != NULL || redis_session(connection) == 0)
        return verdict != NULL && verdict->integer == 0;
    /* Redis 6 has no such function, but there a key that may be read may be removed. */
    g_autoptr(GError) error = NULL;
    g_autoptr(redisReply) reply = redis_call(connection, &error, "EXISTS %b", key.data, key.len);
    return reply == NULL && strstr(error->message, "NOPERM") != NULL &&
           strstr(error->message, "to run the") == NULL;
}

static void check_node(Checker *checker, size_t node)
{
    bool has_values = false, has_hashes = false, has_fields = false, has_sets = false;
    for (size_t i = 0; i < checker->mapping_count; i++) {
        const Mapping *mapping = checker->mappings[i].mapping;
        has_values |= mapping->content != NULL;
        has_hashes |= mapping->content != NULL && mapping->content->format == FORMAT_HASH;
        has_fields |= mapping->field != NULL;
        has_sets |= mapping->members != NULL;
    }
    bool fine = check_command(checker, node, "UNLINK %s", "remove keys");
    fine &= check_command(checker, node, "UNLINK " GUARD_PREFIX "%s", "remove keys");
    fine &= check_command(checker, node, "SCAN 0 MATCH %s COUNT 1", "sweep");
    fine &= check_command(checker, node, "GET %s", "keep the watermark");
    fine &= check_command(checker, node, "SET %s 1 XX", "keep the watermark");
    fine &= check_command(checker, node, "EVAL return 1 %s", "run scripts");
    if (has_values) {
        fine &= check_command(checker, node, "EVALSHA 0 1 %s", "write values");
        fine &= check_command(checker, node, "MGET %s", "write values");
        fine &= check_command(checker, node, "EXISTS %s", "write values");
        fine &= check_command(checker, node, "PTTL %s", "audit values");
    }
    if (has_hashes) {
        fine &= check_command(checker, node, "HSET %s field value odd", "write hashes");
        fine &= check_command(checker, node, "PEXPIRE %s 1", "write hashes");
        fine &= check_command(checker, node, "HGETALL %s", "audit hashes");
    }
    if (has_fields) {
        fine &= check_command(checker, node, "HDEL %s 1", "remove fields");
        fine &= check_command(checker, node, "HSCAN %s 0", "sweep fields");
    }
    if (has_sets) {
        fine &= check_command(checker, node, "SSCAN %s 0", "read sets");
        fine &= check_command(checker, node, "ZSCAN %s 0", "read sorted sets");
    }
    if (fine)
        report_add(checker->report, FINDING(LEVEL_OK, node_subject(checker, node), "redis"),
                   "a master that allows cachetail's commands and its own keys");
}

void check_redis(Checker *checker)
{
    g_autoptr(Router) router = router_new(&checker->config->redis, NULL);
    g_autoptr(GError) error = NULL;
    checker->topology = router_await(router, &error);
    if (checker->topology == NULL) {
        report_error(checker->report, "Redis", "redis", error);
        return;
    }
    for (size_t node = 0; node < topology_count(checker->topology); node++) {
        RedisConnection *connection = redis_connection_new(&checker->config->redis);
        g_ptr_array_add(checker->connections, connection);
        if (redis_connect(connection, &topology_node(checker->topology, node)->endpoint, &error))
            check_node(checker, node);
        else
            report_error(checker->report, node_subject(checker, node), "redis", error);
        g_clear_error(&error);
    }
}

static void ask_node(Checker *checker, size_t node, CacheQuestion *questions, size_t count)
{
    g_autoptr(GPtrArray) asked = g_ptr_array_new();
    RedisConnection *connection = connection_at(checker, node);
    for (CacheQuestion *each = questions; each < questions + count; each++) {
        if (each->is_found || connection_for(checker, node, each->key) == NULL)
            continue;
        redis_queue(connection, each->field.data != NULL ? "HEXISTS %b %b" : "EXISTS %b",
                    each->key.data, each->key.len, each->field.data, each->field.len);
        g_ptr_array_add(asked, each);
    }
    for (size_t i = 0; i < asked->len; i++) {
        CacheQuestion *question = asked->pdata[i];
        g_autoptr(redisReply) reply = redis_read(connection, NULL);
        if (reply == NULL)
            return;
        question->is_answered |=
            reply->type != REDIS_REPLY_ERROR || g_str_has_prefix(reply->str, "WRONGTYPE ");
        question->is_found = reply->integer > 0;
    }
}

void cache_ask(Checker *checker, CacheQuestion *questions, size_t count)
{
    for (size_t node = 0; count > 0 && node < checker->connections->len; node++)
        ask_node(checker, node, questions, count);
}

/* ---- Making the keys of real rows, and looking for them in Redis ---- */

#define SHARDS_SAMPLED 4
#define TABLES_SAMPLED 1000 /* in all, since each takes a place in the server's table cache */
#define ROWS_PER_END 50
#define ROWS_PER_END_WITH_WHEN 1000
#define LOOKUPS_PER_END 10
#define ROWS_PER_LOOKUP 10
#define MOST_CACHED 40 /* of a template's keys, that are kept for later steps */

static void keep_cached(GPtrArray *kept, Bytes key)
{
    g_autoptr(GBytes) copy = g_bytes_new(key.data, key.len);
    if (kept->len < MOST_CACHED &&
        !g_ptr_array_find_with_equal_func(kept, copy, g_bytes_equal, NULL))
        g_ptr_array_add(kept, g_steal_pointer(&copy));
}

/* What the sampled rows gave for one key template. */
typedef struct {
    KeyTrial trial;
    GHashTable *seen;  /* of printable keys */
    GArray *questions; /* of CacheQuestion: one for each of those, in the order of the rows */
} KeySample;

typedef struct {
    Checker *checker;
    const CheckedMapping *checked;
    const MappedTable *shard;
    KeySample *samples;
    GStringChunk *texts; /* of the questions */
} Sampler;

static char *describe_key(Bytes key, Bytes field)
{
    g_autofree char *name = bytes_printable(key), *member = bytes_printable(field);
    return g_strconcat(name, field.data != NULL ? ", field " : "", member, NULL);
}

static Bytes keep_text(GStringChunk *texts, Bytes text)
{
    if (text.data != NULL)
        text.data =
            (uint8_t *)g_string_chunk_insert_len(texts, (const char *)text.data, (gssize)text.len);
    return text;
}

static void try_key(Sampler *sampler, KeySample *sample, Bytes key, Bytes field)
{
    char *shown = describe_key(key, field);
    if (!g_hash_table_add(sample->seen, shown))
        return;
    CacheQuestion question = {.key = keep_text(sampler->texts, key),
                              .field = keep_text(sampler->texts, field)};
    g_array_append_val(sample->questions, question);
    if (sample->trial.example == NULL)
        sample->trial.example = report_text("%.300s", shown);
}

/* The first key that is there becomes the example. */
static void look_for_keys(Checker *checker, KeySample *sample, GPtrArray *cached)
{
    CacheQuestion *questions = (CacheQuestion *)sample->questions->data;
    cache_ask(checker, questions, sample->questions->len);
    for (size_t i = 0; i < sample->questions->len; i++) {
        sample->trial.sampled += questions[i].is_answered;
        if (!questions[i].is_found)
            continue;
        keep_cached(cached, questions[i].key);
        if (sample->trial.cached++ == 0) {
            g_autofree char *shown = describe_key(questions[i].key, questions[i].field);
            sample->trial.example = report_text("%.300s", shown);
        }
    }
}

static void try_values(const Value *values, void *data)
{
    Sampler *sampler = data;
    const Mapping *mapping = sampler->checked->mapping;
    const MappedTable *shard = sampler->shard;
    for (size_t key = 0; key < mapping->key_count; key++) {
        KeySample *sample = &sampler->samples[key];
        g_autoptr(GString) text = g_string_new(NULL);
        size_t len = 0;
        Rendered rendered = mapping_render(mapping, key, &shard->match, values, text, &len);
        if (rendered == RENDERED_KEY) {
            Bytes field =
                bytes_of(mapping->field != NULL ? text->str + len : NULL, text->len - len);
            try_key(sampler, sample, bytes_of(text->str, len), field);
        } else if (rendered == RENDERED_PARTIAL && sample->trial.example == NULL) {
            g_autoptr(Pb__Sweep) sweep =
                mapping_sweep(mapping, key, &shard->match, values, shard->columns, "");
            g_autofree char *shown = sweep_text(sweep);
            sample->trial.example = report_text("%.300s", shown);
        }
    }
}

/* Tries the rows at one end of the index `order`; or, if it is NULL, whichever come first. */
static bool sample_end(Sampler *sampler, const TableIndex *order, const char *direction,
                       GError **error)
{
    const Mapping *mapping = sampler->shard->mapping;
    g_autoptr(GString) select = row_query_select(mapping, sampler->shard->table);
    for (unsigned i = 0; order != NULL && i < order->columns->len; i++) {
        g_autofree char *name = sql_name(order->columns->pdata[i]);
        g_string_append_printf(select, "%s %s %s", i == 0 ? " ORDER BY" : ",", name, direction);
    }
    size_t limit = mapping->when != NULL ? ROWS_PER_END_WITH_WHEN : ROWS_PER_END;
    g_string_append_printf(select, " LIMIT %zu", limit);
    g_autoptr(SqlResult) rows =
        sql_query_bounded(sampler->checker->source->sql, bytes_of_string(select), limit, error);
    size_t left = mapping->keys_from != NULL ? LOOKUPS_PER_END : ROWS_PER_END;
    for (size_t row = 0; rows != NULL && row < rows->row_count && left > 0; row++) {
        Value values[MAX_INPUTS];
        row_query_read(mapping, rows, row, values);
        if (!row_query_meets_when(mapping, sampler->shard->table, values))
            continue;
        left--;
        if (mapping->keys_from == NULL)
            try_values(values, sampler);
        else if (!row_query_follow_lookup(sampler->checker->source->sql, sampler->shard->table,
                                          mapping, values, ROWS_PER_LOOKUP, try_values, sampler,
                                          error))
            return false;
    }
    return rows != NULL;
}

/* Old rows and new ones, since either may be the ones that are cached. */
static bool sample_shard(Sampler *sampler, GError **error)
{
    const GPtrArray *indexes = sampler->shard->indexes;
    const TableIndex *first = indexes->len > 0 ? indexes->pdata[0] : NULL;
    if (first == NULL || !first->is_unique || !first->is_ordered)
        return sample_end(sampler, NULL, "", error);
    return sample_end(sampler, first, "ASC", error) && sample_end(sampler, first, "DESC", error);
}

static void report_trial(Checker *checker, const CheckedMapping *checked, const KeyTrial *trial)
{
    Report *report = checker->report;
    g_array_append_vals(report->trials, trial, 1);
    CheckFinding finding = FINDING(LEVEL_OK, checked->subject, "sample");
    if (trial->example == NULL) {
        report_add(report, finding, "%s: no sampled row has a key", trial->template);
    } else if (trial->sampled == 0) {
        report_add(report, finding, "%s gives, for example, %s", trial->template, trial->example);
    } else {
        if (trial->cached == 0)
            finding = FINDING(LEVEL_WARNING, checked->subject, "nothing-cached",
                              .fix = "unless the cache is cold, compare the example with the "
                                     "application's keys (redis-cli --scan), prefix and redis.db "
                                     "included");
        report_add(report, finding,
                   "%s gives, for example, %s; %zu of %zu sampled keys exist in Redis",
                   trial->template, trial->example, trial->cached, trial->sampled);
    }
}

void check_allowed(Checker *checker, const CheckedMapping *checked, const char *command,
                   const Pb__Shape *keys, Bytes example)
{
    g_autoptr(Shape) shape = shape_compile(keys, NULL);
    g_autoptr(GString) glob = g_string_new(NULL);
    bytes_append(glob, shape_glob(shape));
    for (size_t i = 0; i < glob->len; i++) /* an ACL takes neither */
        if (glob->str[i] == ' ' || g_ascii_iscntrl(glob->str[i]))
            glob->str[i] = '?';
    g_autofree char *shown = bytes_printable(example);
    g_autofree char *name = g_ascii_strdown(command, -1);
    /* On every node, since the mapping's other keys lie on the others. */
    for (size_t node = 0; node < checker->connections->len; node++) {
        RedisConnection *connection = connection_at(checker, node);
        if (connection == NULL || !denies(connection, command, example))
            continue;
        const char *rule = report_text("~%s +%s", glob->str, name);
        report_add(checker->report,
                   FINDING(LEVEL_WRONG, checked->subject, "acl", acl_fix(checker, rule), rule),
                   "the ACL of %s denies %s %s, so such keys would become dead letters",
                   node_subject(checker, node), command, shown);
    }
}

/* Tries the ACL on a real key, or else on a made-up one. That key is kept as the example. */
static void check_access(Checker *checker, const CheckedMapping *checked, size_t key,
                         const GArray *sampled)
{
    const Mapping *mapping = checked->mapping;
    g_autoptr(Pb__Sweep) all = mapping_sweep(mapping, key, NULL, NULL, NULL, "");
    const CacheQuestion *real = (const CacheQuestion *)sampled->data;
    GBytes *example = sampled->len > 0
                          ? g_bytes_new(real->key.data, real->key.len)
                          : g_string_free_to_bytes(shape_fill_in(all->key, bytes_of_text("1")));
    g_ptr_array_add(checked->examples, example);
    const char *command = mapping->members != NULL ? "SSCAN"
                          : mapping->field != NULL ? "HDEL"
                                                   : "UNLINK";
    check_allowed(checker, checked, command, all->key, bytes_of_block(example));
}

void check_rows(Checker *checker, const CheckedMapping *checked)
{
    const Mapping *mapping = checked->mapping;
    g_autofree KeySample *samples = g_new(KeySample, mapping->key_count);
    for (size_t key = 0; key < mapping->key_count; key++)
        samples[key] = (KeySample){
            .trial = {.mapping = mapping->name, .template = template_text(mapping->keys[key])},
            .seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
            .questions = g_array_new(FALSE, FALSE, sizeof(CacheQuestion))};
    g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
    g_autoptr(GError) error = NULL;
    size_t most = CLAMP(TABLES_SAMPLED / checker->mapping_count, 1, SHARDS_SAMPLED);
    for (unsigned i = 0; i < checked->shards->len && error == NULL; i++)
        if (sample_includes(i, checked->shards->len, most))
            sample_shard(&(Sampler){checker, checked, checked->shards->pdata[i], samples, texts},
                         &error);
    if (error != NULL)
        report_error(checker->report, checked->subject, "query", error);
    for (size_t key = 0; key < mapping->key_count; key++) {
        look_for_keys(checker, &samples[key], checked->cached[key]);
        if (checked->shards->len > 0 && error == NULL)
            report_trial(checker, checked, &samples[key].trial);
        check_access(checker, checked, key, samples[key].questions);
        g_hash_table_unref(samples[key].seen);
        g_array_unref(samples[key].questions);
    }
}

/* ---- Keys in Redis that fit a mapping but that no row has. A sweep would take them. ---- */

#define MOST_KEPT 1000 /* keys for each template */
#define MOST_SHOWN 5
#define MOST_ROWS 20
#define TIME_PER_TEMPLATE (3 * SECOND)
#define SMALL_TABLE 10000 /* rows that may be read for a key, for lack of an index */

/* A key gets the last of these that any shard gives it. */
typedef enum {
    VERDICT_STRAY,    /* no row has it */
    VERDICT_MISSPELT, /* it finds a row, whose key is another */
    VERDICT_OWNED,
    VERDICT_UNKNOWN,
    VERDICT_COUNT,
} StrayVerdict;

/* The scanned keys that fit one template. */
typedef struct {
    const CheckedMapping *checked;
    size_t key;
    GPtrArray *owners; /* a KeyOwner for each shard, or NULL for one that is never swept */
    GHashTable *keys;  /* of GBytes */
} ScannedKeys;

static bool is_swept(const ScannedKeys *scanned, unsigned shard, Bytes text)
{
    const KeyOwner *owner = scanned->owners->pdata[shard];
    return owner != NULL && key_owner_owns(owner, text);
}

static void take_scanned(GArray *templates, Bytes text)
{
    for (unsigned i = 0; i < templates->len; i++) {
        ScannedKeys *scanned = &g_array_index(templates, ScannedKeys, i);
        const GPtrArray *shards = scanned->checked->shards;
        for (unsigned j = 0; j < shards->len && g_hash_table_size(scanned->keys) < MOST_KEPT; j++) {
            if (is_swept(scanned, j, text)) {
                g_hash_table_add(scanned->keys, g_bytes_new(text.data, text.len));
                keep_cached(scanned->checked->cached[scanned->key], text);
                break;
            }
        }
    }
}

static void scan_node(RedisConnection *connection, GArray *templates)
{
    RedisScan scan = {0};
    for (int pages = 0; pages < MOST_PAGES; pages++) {
        g_autofree ScanPage *page = redis_scan_page(connection, &scan, NULL, NULL);
        if (page == NULL)
            return;
        for (size_t i = 0; i < page->count; i++)
            take_scanned(templates, page->names[i]);
        if (scan.cursor == 0)
            return;
    }
}

static bool is_cheap_to_search(Checker *checker, const ScannedKeys *scanned,
                               const MappedTable *shard)
{
    const Mapping *mapping = scanned->checked->mapping;
    for (unsigned i = 0; i < shard->indexes->len; i++) {
        const TableIndex *index = shard->indexes->pdata[i];
        int input = mapping_find_input(mapping, index->columns->pdata[0]);
        if (input >= 0 && template_uses(mapping->keys[scanned->key], (size_t)input))
            return true;
    }
    g_autofree char *table = sql_table_name(shard->table->database, shard->table->name);
    g_autoptr(SqlResult) beyond =
        sql_query(checker->source->sql, NULL, "SELECT 1 FROM %s LIMIT %d, 1", table, SMALL_TABLE);
    return beyond != NULL && beyond->row_count == 0;
}

/* One for each shard; or NULL, and why a key's row cannot be looked for. */
static GPtrArray *prepare_splitters(Checker *checker, const ScannedKeys *scanned,
                                    const char **obstacle)
{
    const CheckedMapping *checked = scanned->checked;
    const MappedTable *first = checked->shards->pdata[0];
    const MappedTable *last = checked->shards->pdata[checked->shards->len - 1];
    bool names_shard =
        !shape_covers(first->shapes->pdata[scanned->key], last->shapes->pdata[scanned->key]);
    if (mapping_query(checked->mapping) != NULL)
        *obstacle = "a query may have a result without one";
    else if (checked->mapping->keys_from != NULL)
        *obstacle = "they come through keys_from";
    else if (checked->shards->len < checked->table_count && !names_shard)
        *obstacle = "they could be in a table that was not read";
    g_autoptr(GPtrArray) splitters =
        g_ptr_array_new_with_free_func((GDestroyNotify)parts_splitter_free);
    for (unsigned i = 0; *obstacle == NULL && i < checked->shards->len; i++) {
        const MappedTable *shard = checked->shards->pdata[i];
        g_autoptr(GError) error = NULL;
        g_ptr_array_add(splitters, parts_splitter(checked->mapping, scanned->key, &shard->match,
                                                  shard->columns, &error));
        if (error != NULL)
            *obstacle = report_text("%s", error->message);
        else if (!is_cheap_to_search(checker, scanned, shard))
            *obstacle = "no index leads to them";
    }
    return *obstacle == NULL ? g_steal_pointer(&splitters) : NULL;
}

static SqlResult *find_rows(Checker *checker, const CheckedMapping *checked,
                            const MappedTable *shard, const Value *values)
{
    g_autoptr(GString) select =
        g_string_append(row_query_select(checked->mapping, shard->table), " WHERE TRUE");
    for (size_t i = 0; i < checked->mapping->input_count; i++) {
        if (values[i].state == VALUE_UNKNOWN)
            continue;
        g_autofree char *name = sql_name(shard->columns[i]->name);
        g_string_append_printf(select, " AND %s <=> ", name);
        if (!sql_append_value(select, &values[i], shard->columns[i]))
            return NULL;
    }
    g_string_append_printf(select, " LIMIT %d", MOST_ROWS);
    return sql_query_bounded(checker->source->sql, bytes_of_string(select), MOST_ROWS, NULL);
}

/* Whether the index finds the one for the other. check_indexes() says if Redis does not allow that.
 */
static bool are_alike(const Checker *checker, Folding folding, Bytes a, Bytes b)
{
    g_autoptr(GString) first = g_string_new(NULL);
    g_autoptr(GString) second = g_string_new(NULL);
    fold_text(checker->config->index_bytes > 0 ? folding : 0, a, first);
    fold_text(checker->config->index_bytes > 0 ? folding : 0, b, second);
    return g_string_equal(first, second);
}

static StrayVerdict judge_in(Checker *checker, const ScannedKeys *scanned, const MappedTable *shard,
                             const KeySplitter *splitter, Bytes text)
{
    Value values[MAX_INPUTS];
    g_autoptr(GString) scratch = g_string_new(NULL);
    g_autoptr(SqlResult) rows = parts_split(splitter, text, values, scratch)
                                    ? find_rows(checker, scanned->checked, shard, values)
                                    : NULL;
    if (rows == NULL)
        return VERDICT_UNKNOWN;
    Folding folding = mapping_folding(scanned->checked->mapping, scanned->key, shard->columns);
    for (size_t row = 0; row < rows->row_count; row++) {
        row_query_read(scanned->checked->mapping, rows, row, values);
        size_t len = 0;
        if (mapping_render(scanned->checked->mapping, scanned->key, &shard->match, values,
                           g_string_truncate(scratch, 0), &len) != RENDERED_KEY ||
            are_alike(checker, folding, text, bytes_of(scratch->str, len)))
            return VERDICT_OWNED;
    }
    if (rows->row_count == MOST_ROWS)
        return VERDICT_UNKNOWN;
    return rows->row_count > 0 ? VERDICT_MISSPELT : VERDICT_STRAY;
}

static StrayVerdict judge(Checker *checker, const ScannedKeys *scanned, const GPtrArray *splitters,
                          Bytes text)
{
    const GPtrArray *shards = scanned->checked->shards;
    StrayVerdict verdict = VERDICT_STRAY;
    for (unsigned i = 0; i < shards->len && verdict < VERDICT_OWNED; i++) {
        if (!is_swept(scanned, i, text))
            continue;
        StrayVerdict here = judge_in(checker, scanned, shards->pdata[i], splitters->pdata[i], text);
        verdict = MAX(verdict, here);
    }
    return verdict;
}

/* The keys that got one verdict. */
typedef struct {
    unsigned count;
    const char *list; /* the first few, for people */
} JudgedKeys;

static void add_judged(JudgedKeys *keys, Bytes key)
{
    g_autofree char *shown = bytes_printable(key);
    if (keys->count++ == 0)
        *keys = (JudgedKeys){1, report_text("%.200s", shown)};
    else if (keys->count <= MOST_SHOWN + 1)
        keys->list =
            report_text("%s, %.200s", keys->list, keys->count > MOST_SHOWN ? "..." : shown);
}

static void report_verdicts(Checker *checker, const ScannedKeys *scanned, const JudgedKeys *judged)
{
    Report *report = checker->report;
    const char *subject = scanned->checked->subject;
    const char *template = template_text(scanned->checked->mapping->keys[scanned->key]);
    const JudgedKeys *strays = &judged[VERDICT_STRAY], *misspelt = &judged[VERDICT_MISSPELT];
    const JudgedKeys *unknown = &judged[VERDICT_UNKNOWN];
    unsigned count = strays->count + misspelt->count + unknown->count + judged[VERDICT_OWNED].count;
    if (strays->count > 0) {
        /* No `spare` is offered: each of these is a key that some INSERT would give. */
        const char *fix = "nothing, if they are cached misses or deleted rows; otherwise give them "
                          "another prefix, or see `spare` if no row can ever have such a key";
        report_add(report, FINDING(LEVEL_WARNING, subject, "stray-keys", fix),
                   "%u of %u scanned keys that fit %s have no row, and a sweep would take them: %s",
                   strays->count, count, template, strays->list);
    }
    if (misspelt->count > 0)
        report_add(report,
                   FINDING(LEVEL_WARNING, subject, "misspelt-keys",
                           .fix = "write the key alike on both sides, for example with |lower"),
                   "%u of %u scanned keys that fit %s differ from the keys of their rows, so a "
                   "change leaves them stale: %s",
                   misspelt->count, count, template, misspelt->list);
    if (unknown->count > 0)
        report_add(
            report,
            FINDING(LEVEL_WARNING, subject, "untraced-keys",
                    .fix = "if no row can ever have such a key, add globs for them to `spare`"),
            "%u of %u scanned keys that fit %s cannot be traced to a row, and a sweep would "
            "take them: %s",
            unknown->count, count, template, unknown->list);
    if (count == judged[VERDICT_OWNED].count)
        report_add(report, FINDING(LEVEL_OK, subject, "scan"),
                   "each scanned key that fits %s has a row (%u tried)", template, count);
}

static void check_scanned(Checker *checker, const ScannedKeys *scanned)
{
    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_keys(scanned->keys), g_bytes_compare);
    const char *obstacle = NULL;
    g_autoptr(GPtrArray) splitters = prepare_splitters(checker, scanned, &obstacle);
    JudgedKeys judged[VERDICT_COUNT] = {0};
    int64_t deadline = clock_now() + TIME_PER_TEMPLATE;
    for (const GList *key = sorted; key != NULL && clock_now() < deadline; key = key->next) {
        Bytes text = bytes_of_block(key->data);
        add_judged(
            &judged[splitters != NULL ? judge(checker, scanned, splitters, text) : VERDICT_UNKNOWN],
            text);
    }
    if (splitters != NULL)
        report_verdicts(checker, scanned, judged);
    else
        report_add(
            checker->report, FINDING(LEVEL_OK, scanned->checked->subject, "scan"),
            "a sweep of %s would take %s (%u scanned); their rows were not looked for, as %s",
            template_text(scanned->checked->mapping->keys[scanned->key]),
            judged[VERDICT_UNKNOWN].list, g_hash_table_size(scanned->keys), obstacle);
}

static GPtrArray *list_owners(const Checker *checker, const CheckedMapping *checked, size_t key)
{
    GPtrArray *owners = g_ptr_array_new_with_free_func((GDestroyNotify)key_owner_free);
    for (unsigned i = 0; i < checked->shards->len; i++) {
        const MappedTable *shard = checked->shards->pdata[i];
        g_ptr_array_add(owners, key_owner_of_template(checked->mapping, key, &shard->match,
                                                      shard->columns, checker->config->mappings));
    }
    return owners;
}

void check_strays(Checker *checker)
{
    g_autoptr(GArray) templates = g_array_new(FALSE, FALSE, sizeof(ScannedKeys));
    for (size_t i = 0; i < checker->mapping_count; i++) {
        const CheckedMapping *checked = &checker->mappings[i];
        for (size_t key = 0; checked->shards->len > 0 && key < checked->mapping->key_count; key++) {
            /* A key with no column in it is the mapping's, whatever rows there are. So is a
             * preset's. */
            if (checked->mapping->preset != NULL ||
                shape_is_exact(((MappedTable *)checked->shards->pdata[0])->shapes->pdata[key]))
                continue;
            ScannedKeys scanned = {checked, key, list_owners(checker, checked, key),
                                   g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
                                                         (GDestroyNotify)g_bytes_unref, NULL)};
            g_array_append_val(templates, scanned);
        }
    }
    for (size_t node = 0; templates->len > 0 && node < checker->connections->len; node++)
        if (connection_at(checker, node) != NULL)
            scan_node(connection_at(checker, node), templates);
    for (unsigned i = 0; i < templates->len; i++) {
        ScannedKeys *scanned = &g_array_index(templates, ScannedKeys, i);
        if (g_hash_table_size(scanned->keys) > 0)
            check_scanned(checker, scanned);
        g_ptr_array_unref(scanned->owners);
        g_hash_table_unref(scanned->keys);
    }
}
