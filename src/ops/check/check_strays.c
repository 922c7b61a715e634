/* Keys in Redis that fit a mapping but that no row has. A sweep would take them. */
#include "../row_query.h"
#include "cachetail/mapping/owner.h"
#include "cachetail/mapping/parts.h"
#include "cachetail/redis/scan.h"
#include "checker.h"

#define MOST_PAGES 50  /* of a scan, on each node */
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
