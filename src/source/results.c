#include "results.h"

#include "cachetail/base/error.h"
#include "cachetail/mapping/content.h"

#include <mysqld_error.h>

const GPtrArray *schema_result(const Schema *schema, const Mapping *mapping)
{
    return mapping->keys_from != NULL ? g_hash_table_lookup(schema->results, mapping->name) : NULL;
}

void results_mark_due(Schema *schema, const Mapping *mapping)
{
    if (mapping->keys_from != NULL)
        g_hash_table_add(schema->results_due, (void *)mapping);
}

void schema_mark_results_due(Schema *schema)
{
    for (unsigned i = 0; i < schema->config->mappings->len; i++)
        results_mark_due(schema, schema->config->mappings->pdata[i]);
}

static bool redefines_column(const TableChange *change)
{
    bool redefines = change->flags & ALTER_NOT_UNDERSTOOD;
    for (size_t i = 0; i < change->column_count; i++)
        redefines |= change->columns[i].kind == COLUMN_OP_MODIFY;
    return redefines;
}

void results_review(Schema *schema, const TableChange *change)
{
    /* Any table may be the one that a failing statement lacks, or lie behind a view. */
    bool failing = g_hash_table_size(schema->failures) > 0;
    bool all = failing || change->table == NULL || redefines_column(change);
    if (failing)
        schema_retry(schema);
    for (unsigned i = 0; i < schema->config->mappings->len; i++) {
        const Mapping *mapping = schema->config->mappings->pdata[i];
        if (mapping->keys_from != NULL &&
            (all || (change->effect != TABLE_ROWS &&
                     user_statement_mentions(mapping->keys_from, change->table))))
            results_mark_due(schema, mapping);
    }
}

void results_retry_locked(Schema *schema)
{
    GHashTableIter locked;
    g_hash_table_iter_init(&locked, schema->locked);
    for (void *mapping; g_hash_table_iter_next(&locked, &mapping, NULL);)
        results_mark_due(schema, mapping);
}

/* In the first of the mapping's databases where it works, since some shards may be incomplete. */
static SqlResult *try_select(const Schema *schema, Sql *sql, const Mapping *mapping, bool *locked,
                             GError **error)
{
    g_autofree char *select = g_strjoinv("NULL", mapping->keys_from->sql);
    g_autoptr(GError) failure = NULL;
    error_fail(&failure, "no table matches %s", mapping->table->text);
    const GPtrArray *tables = schema_feeders(schema, mapping);
    for (unsigned i = 0; i < tables->len && !*locked; i++) {
        g_clear_error(&failure);
        SqlResult *result =
            sql_use(sql, ((const Table *)tables->pdata[i])->database, &failure)
                ? sql_query(sql, &failure, "SELECT * FROM (%s) AS keys_from LIMIT 0", select)
                : NULL;
        if (result != NULL)
            return result;
        *locked = sql_error_number(sql) == ER_LOCK_WAIT_TIMEOUT;
    }
    g_propagate_error(error, g_steal_pointer(&failure));
    return NULL;
}

static GPtrArray *slots_of(const SqlResult *result, bool mariadb)
{
    GPtrArray *slots = slots_new();
    for (size_t i = 0; i < result->field_count; i++) {
        const SqlField *field = &result->fields[i];
        bool text = g_str_has_prefix(field->column_type, "varchar");
        Slot *slot = slot_new(field->name);
        slot->column = column_new(field->name, field->column_type, text ? "utf8mb4" : NULL,
                                  text ? "utf8mb4_bin" : NULL, mariadb);
        g_ptr_array_add(slots, slot);
    }
    return slots;
}

/* `strictly`: and the shape, too. */
static bool keeps_keys(const Mapping *mapping, const GPtrArray *before, const GPtrArray *after,
                       bool strictly)
{
    bool keeps = true;
    for (size_t i = 0; keeps && i < mapping->input_count; i++) {
        const Slot *was = slots_find(before, mapping->inputs[i].name);
        const Slot *is = slots_find(after, mapping->inputs[i].name);
        if (!mapping->inputs[i].in_key || was == NULL || is == NULL)
            keeps = !mapping->inputs[i].in_key || was == is;
        else
            keeps = was->column != NULL && column_keeps_values(was->column, is->column) &&
                    (!strictly || column_keeps_values(is->column, was->column));
    }
    return keeps;
}

static void sweep_mapping(Schema *schema, const Mapping *mapping, Batch *sweeps)
{
    const GPtrArray *tables = schema_feeders(schema, mapping);
    for (unsigned i = 0; i < tables->len; i++)
        schema_sweep_use(schema, tables->pdata[i], table_find_use(tables->pdata[i], mapping),
                         "a column of keys_from changed its type", sweeps);
}

/* Takes the slots. While a lock kept the result from being read, sweeps had the old shape. */
static void take_result(Schema *schema, const Mapping *mapping, GPtrArray *slots, Batch *sweeps)
{
    const GPtrArray *before = schema_result(schema, mapping);
    bool late = g_hash_table_remove(schema->locked, mapping);
    bool changed = before != NULL && !keeps_keys(mapping, before, slots, late);
    if (changed)
        sweep_mapping(schema, mapping, sweeps);
    g_hash_table_insert(schema->results, g_strdup(mapping->name), slots);
    g_hash_table_remove(schema->failures, mapping->name);
    if (changed)
        sweep_mapping(schema, mapping, sweeps);
}

/* Learns the columns without reading a row. */
static bool read_result(Schema *schema, Server *server, const Mapping *mapping, Batch *sweeps,
                        GError **error)
{
    bool locked = false;
    g_autoptr(GError) failure = NULL;
    g_autoptr(SqlResult) result = try_select(schema, server->sql, mapping, &locked, &failure);
    if (result != NULL) {
        take_result(schema, mapping, slots_of(result, server->flavor == FLAVOR_MARIADB), sweeps);
        return true;
    }
    if (!sql_is_healthy(server->sql)) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    g_hash_table_insert(schema->failures, mapping->name, g_strdup(failure->message));
    if (locked)
        g_hash_table_add(schema->locked, (void *)mapping);
    else
        g_hash_table_remove(schema->locked, mapping);
    return true;
}

bool results_read(Schema *schema, Server *server, Batch *sweeps, GError **error)
{
    if (g_hash_table_size(schema->results_due) == 0)
        return true;
    /* A SELECT waits for LOCK TABLES, and the whole stream would wait with it. */
    if (!sql_execute(server->sql, error, "SET @wait = @@lock_wait_timeout, lock_wait_timeout = 1"))
        return false;
    GHashTableIter due;
    g_hash_table_iter_init(&due, schema->results_due);
    for (void *mapping; g_hash_table_iter_next(&due, &mapping, NULL);) {
        if (!read_result(schema, server, mapping, sweeps, error))
            return false;
        g_hash_table_iter_remove(&due);
    }
    return sql_execute(server->sql, error, "SET lock_wait_timeout = @wait");
}
