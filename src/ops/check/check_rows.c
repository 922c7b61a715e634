/* Makes the keys of real rows, and looks for them in Redis. */
#include "../row_query.h"
#include "cachetail/mapping/sweep.h"
#include "checker.h"

#define SHARDS_SAMPLED 4
#define TABLES_SAMPLED 1000 /* in all, since each takes a place in the server's table cache */
#define ROWS_PER_END 50
#define ROWS_PER_END_WITH_WHEN 1000
#define LOOKUPS_PER_END 10
#define ROWS_PER_LOOKUP 10
#define MOST_CACHED 40 /* of a template's keys, that are kept for later steps */

void keep_cached(GPtrArray *kept, Bytes key)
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

static void try_key(Sampler *sampler, KeySample *sample, Bytes key, Bytes field)
{
    char *shown = describe_key(key, field);
    if (!g_hash_table_add(sample->seen, shown))
        return;
    CacheQuestion question = {.key = bytes_keep(sampler->texts, key),
                              .field = bytes_keep(sampler->texts, field)};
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
