/* A place is the shard's name and then the last row's primary key, each in base64, with spaces. */
#include "cachetail/value/table_scan.h"

#include "cachetail/base/error.h"
#include "cachetail/base/hash.h"
#include "cachetail/mysql/pipeline.h"
#include "loader_private.h"

/* Of the hashes of keys that were given lately. A newer key takes the slot of an older one. */
#define SEEN_SLOTS (1 << 19)

typedef struct {
    const Plan *plan;
    const PlanTable *shard;
    KeySet *keys;
    uint64_t *seen; /* NULL to give every row's keys */
    size_t limit;
    size_t rows;
    GString *place; /* after the last row, if the chunk is full */
    GString *scratch;
} Chunk;

static void append_part(GString *place, Bytes part)
{
    g_autofree char *text = g_base64_encode(part.data, part.len);
    g_string_append(g_string_append(place, place->len > 0 ? " " : ""), text);
}

static GBytes *decode_part(const char *part)
{
    size_t length = 0;
    uint8_t *data = g_base64_decode(part, &length);
    return g_bytes_new_take(data, length);
}

/* The number of the shard, or SIZE_MAX. */
static size_t find_shard(const Plan *plan, const char *part)
{
    g_autoptr(GBytes) name = decode_part(part != NULL ? part : "");
    for (size_t i = 0; i < plan->shards->len; i++)
        if (bytes_equal(bytes_of_block(name),
                        bytes_of_text(((PlanTable *)plan->shards->pdata[i])->quoted)))
            return i;
    return SIZE_MAX;
}

/* ENUM and SET sort by their numbers, but compare with a text as text. SELECT rounds a FLOAT to six
 * digits. Adding 0 gives the exact number of each. */
static bool is_read_as_sum(const Column *column)
{
    return column->type == COLUMN_ENUM || column->type == COLUMN_SET ||
           column->type == COLUMN_FLOAT;
}

static void append_comparison(GString *out, const Column *column, const char *sign,
                              const char *part)
{
    g_autoptr(GBytes) decoded = decode_part(part);
    Bytes text = bytes_of_block(decoded);
    sql_append_name(out, column->name);
    g_string_append(out, sign);
    if (is_read_as_sum(column))
        sql_append_number(out, text);
    else
        sql_append_collated(out, &(Value){VALUE_KNOWN, text}, column, SQL_COLLATE_AS_COLUMN);
}

/* " AND (a > x OR a = x AND b > y)", since not every server reads (a, b) > (x, y) as a range. */
static void append_after(GString *out, const GPtrArray *order, char **parts)
{
    for (size_t last = 0; last < order->len; last++) {
        for (size_t i = 0; i <= last; i++) {
            g_string_append(out, i > 0 ? " AND " : last > 0 ? " OR " : " AND (");
            append_comparison(out, order->pdata[i], i < last ? " = " : " > ", parts[i]);
        }
    }
    g_string_append_c(out, ')');
}

/* The conditions are a column, not a filter, so that a chunk never reads more rows than its limit.
 */
static void write_select(GString *out, const Chunk *chunk, char **after)
{
    const Plan *plan = chunk->plan;
    plan_append_use(out, chunk->shard->database);
    g_string_append_printf(out, "SELECT %s%s(TRUE%s) IS TRUE", plan->inputs,
                           *plan->inputs ? ", " : "", plan->conditions);
    for (size_t i = 0; i < plan->order->len; i++) {
        const Column *column = plan->order->pdata[i];
        sql_append_name(g_string_append(out, ", "), column->name);
        g_string_append(out, is_read_as_sum(column) ? " + 0" : "");
    }
    g_string_append_printf(out, " FROM %s WHERE TRUE", chunk->shard->quoted);
    for (size_t i = 0; !plan->has_primary_key && i < plan->order->len; i++) {
        sql_append_name(g_string_append(out, " AND "), ((Column *)plan->order->pdata[i])->name);
        g_string_append(out, " IS NOT NULL");
    }
    if (after != NULL)
        append_after(out, plan->order, after);
    for (size_t i = 0; i < plan->order->len; i++)
        sql_append_name(g_string_append(out, i > 0 ? ", " : " ORDER BY "),
                        ((Column *)plan->order->pdata[i])->name);
    g_string_append_printf(out, " LIMIT %zu", chunk->limit);
}

static void take_row(const SqlRow *row, void *data)
{
    Chunk *chunk = data;
    const Mapping *mapping = chunk->plan->mapping;
    bool is_wanted = chunk->seen == NULL || row->cells[mapping->input_count].data[0] == '1';
    for (size_t i = 0; is_wanted && i < mapping->key_count; i++) {
        if (!plan_spell(chunk->plan, chunk->shard, i, row->cells, chunk->scratch))
            continue;
        uint64_t hash = bytes_hash(bytes_of_string(chunk->scratch));
        if ((chunk->seen == NULL || chunk->seen[hash % SEEN_SLOTS] != hash) &&
            chunk->scratch->len <= MAX_SPLIT_KEY)
            key_set_add(chunk->keys, bytes_of_string(chunk->scratch));
    }
    if (++chunk->rows < chunk->limit || chunk->plan->order->len == 0)
        return;
    append_part(chunk->place, bytes_of_text(chunk->shard->quoted));
    for (size_t i = mapping->input_count + 1; i < row->count; i++)
        append_part(chunk->place, row->cells[i]);
}

static const Plan *plan_scan(Loader *loader, const Mapping *mapping, GError **error)
{
    const Plan *plan = loader_plan(loader, mapping, error);
    if (plan == NULL || ((const PlanTable *)plan->shards->pdata[0])->quoted != NULL)
        return plan;
    error_config(error,
                 "mapping \"%s\": its keys cannot be listed, since no table that its load reads "
                 "has every part of them",
                 mapping->name);
    return NULL;
}

bool table_scan_next(TableScan *scan, Loader *loader, const Mapping *mapping, size_t most_keys,
                     KeySet *keys, GError **error)
{
    const Plan *plan = plan_scan(loader, mapping, error);
    if (plan == NULL)
        return false;
    if (scan->seen == NULL && !scan->gives_all)
        scan->seen = g_new0(uint64_t, SEEN_SLOTS);
    g_auto(GStrv) parts = g_strsplit(scan->place, " ", -1);
    size_t shard = find_shard(plan, parts[0]);
    bool is_within =
        shard != SIZE_MAX && parts[1] != NULL && g_strv_length(parts) == plan->order->len + 1;
    shard = shard != SIZE_MAX ? shard : 0;

    g_autoptr(GString) text = g_string_new(NULL), place = g_string_new(NULL);
    g_autoptr(GString) scratch = g_string_new(NULL);
    Chunk chunk = {.plan = plan,
                   .shard = plan->shards->pdata[shard],
                   .keys = keys,
                   .seen = scan->seen,
                   .limit = MAX(most_keys / mapping->key_count, 1),
                   .place = place,
                   .scratch = scratch};
    key_set_reset(keys);
    write_select(text, &chunk, is_within ? parts + 1 : NULL);
    if (!sql_pipeline(loader_sql(loader), bytes_of_string(text), NEVER, take_row, &chunk, error))
        return loader_fail(loader, mapping, error);
    for (size_t i = 0; scan->seen != NULL && i < keys->count; i++) {
        uint64_t hash = bytes_hash(key_set_at(keys, i));
        scan->seen[hash % SEEN_SLOTS] = hash;
    }
    if (place->len == 0 && shard + 1 < plan->shards->len)
        append_part(place, bytes_of_text(((PlanTable *)plan->shards->pdata[shard + 1])->quoted));
    g_free(scan->place);
    scan->place = place->len > 0 ? g_strdup(place->str) : NULL;
    scan->rows += chunk.rows;
    return true;
}

/* information_schema's figure can be a day old. */
bool table_scan_estimate(Loader *loader, const Mapping *mapping, uint64_t *rows, GError **error)
{
    const Plan *plan = plan_scan(loader, mapping, error);
    for (size_t i = 0; plan != NULL && i < plan->shards->len; i++) {
        g_autoptr(SqlResult) result =
            sql_query(loader_sql(loader), error, "EXPLAIN FORMAT=TRADITIONAL SELECT 1 FROM %s",
                      ((PlanTable *)plan->shards->pdata[i])->quoted);
        if (result == NULL)
            return loader_fail(loader, mapping, error);
        *rows += sql_number(result, 0, sql_field_index(result, "rows"));
    }
    return plan != NULL;
}
