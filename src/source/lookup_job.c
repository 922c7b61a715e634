#include "lookup_job.h"

#include "stale.h"

#define MOST_ROWS 10000

struct LookupJob {
    const Mapping *mapping;
    GString *identity; /* the statement, and then all else that the keys depend on */
    size_t statement_len;
    char *database;
    char *table;
    TableMatch match;
    Value *values;
    GStringChunk *storage;
    Column **columns;
};

void lookup_job_mask(const Route *route, const Value *values, Value *masked)
{
    for (size_t i = 0; i < route->use->mapping->input_count; i++)
        masked[i] = route->sources[i].from_result ? (Value){.state = VALUE_UNKNOWN} : values[i];
}

static void job_free(void *data)
{
    LookupJob *job = data;
    for (size_t i = 0; i < job->mapping->input_count; i++)
        column_free(job->columns[i]);
    g_free(job->columns);
    g_free(job->values);
    g_string_chunk_free(job->storage);
    g_string_free(job->identity, TRUE);
    g_free(job);
}

static void keep_row(LookupJob *job, const Route *route, const Value *values)
{
    const Mapping *mapping = job->mapping;
    job->database = g_string_chunk_insert(job->storage, route->table->database);
    job->table = g_string_chunk_insert(job->storage, route->table->name);
    table_pattern_match(mapping->table, job->database, job->table, route->schema->folds_names,
                        &job->match);
    g_string_append_printf(job->identity, "\n%s %zu %s%s", mapping->name, strlen(job->database),
                           job->database, job->table);
    lookup_job_mask(route, values, job->values);
    for (size_t i = 0; i < mapping->input_count; i++) {
        Value *value = &job->values[i];
        if (route->key_columns[i] != NULL)
            job->columns[i] = column_copy(route->key_columns[i]);
        if (value->state == VALUE_KNOWN && value->text.len > 0)
            value->text.data = (uint8_t *)g_string_chunk_insert_len(
                job->storage, (const char *)value->text.data, (gssize)value->text.len);
        if (!mapping->inputs[i].in_key)
            continue;
        g_string_append_printf(job->identity, " %d", value->state);
        if (value->state == VALUE_KNOWN)
            sql_append_literal(job->identity, value->text);
    }
}

LookupJob *lookup_job_new(const Route *route, const Value *values)
{
    const Mapping *mapping = route->use->mapping;
    const UserStatement *lookup = mapping->keys_from;
    g_autoptr(GString) statement = g_string_new(lookup->sql[0]);
    for (size_t i = 0; i < lookup->count; i++) {
        size_t input = lookup->inputs[i];
        if (!sql_append_value(statement, &values[input], route->sources[input].column))
            return NULL;
        g_string_append(statement, lookup->sql[i + 1]);
    }
    LookupJob *job = g_new(LookupJob, 1);
    *job = (LookupJob){.mapping = mapping,
                       .statement_len = statement->len,
                       .values = g_new(Value, mapping->input_count),
                       .storage = g_string_chunk_new(64),
                       .columns = g_new0(Column *, mapping->input_count)};
    job->identity = g_steal_pointer(&statement);
    keep_row(job, route, values);
    return job;
}

static guint job_hash(const void *job)
{
    return g_string_hash(((const LookupJob *)job)->identity);
}

static gboolean job_equal(const void *a, const void *b)
{
    return g_string_equal(((const LookupJob *)a)->identity, ((const LookupJob *)b)->identity);
}

GHashTable *lookup_jobs_new(void)
{
    return g_hash_table_new_full(job_hash, job_equal, job_free, NULL);
}

bool lookup_job_run(const LookupJob *job, Sql *sql, Batch *batch, GError **error)
{
    const Mapping *mapping = job->mapping;
    Bytes statement = bytes_of(job->identity->str, job->statement_len);
    g_autoptr(SqlResult) result = sql_use(sql, job->database, error)
                                      ? sql_query_bounded(sql, statement, MOST_ROWS, error)
                                      : NULL;
    if (result == NULL) {
        g_prefix_error(error, "mapping \"%s\": keys_from: ", mapping->name);
        return false;
    }
    size_t fields[MAX_INPUTS];
    Value values[MAX_INPUTS];
    for (size_t i = 0; i < mapping->input_count; i++) {
        fields[i] = sql_field_index(result, mapping->inputs[i].name);
        values[i] = job->values[i];
    }
    g_autoptr(GString) text = g_string_new(NULL);
    GQuark name = g_quark_from_string(mapping->name);
    for (size_t row = 0; row < result->row_count; row++) {
        for (size_t i = 0; i < mapping->input_count; i++) {
            if (fields[i] == SIZE_MAX)
                continue;
            Bytes cell = result->cells[row * result->field_count + fields[i]];
            values[i] = (Value){cell.data != NULL ? VALUE_KNOWN : VALUE_NULL, cell};
        }
        for (size_t key = 0; key < mapping->key_count; key++)
            if (!batch_add_rendered(batch, name, mapping, key, &job->match, values, text))
                batch_add_stale(batch, mapping, key, &job->match, values,
                                (const Column *const *)job->columns,
                                "keys_from does not give every part of the key");
    }
    return true;
}

void lookup_job_give_up(const LookupJob *job, Batch *batch)
{
    for (size_t key = 0; key < job->mapping->key_count; key++)
        batch_add_stale(batch, job->mapping, key, &job->match, job->values,
                        (const Column *const *)job->columns,
                        "keys_from failed, returned too much, or fell too far behind");
}
