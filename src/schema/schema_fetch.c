#include "cachetail/schema/schema_fetch.h"

#include "cachetail/base/error.h"
#include "cachetail/mapping/keys_from.h"
#include "cachetail/mysql/catalog.h"
#include "schema_private.h"

#include <mysqld_error.h>

/* In the first of the mapping's databases where it works, since some shards may be incomplete. */
static SqlResult *try_select(Sql *sql, const SchemaQuery *query, bool *locked, GError **error)
{
    const Mapping *mapping = query->mapping;
    g_autoptr(GError) failure = NULL;
    error_fail(&failure, "no table matches %s", mapping->table->text);
    for (size_t i = 0; i < query->table_count && !*locked; i++) {
        g_clear_error(&failure);
        const Table *table = query->tables[i];
        g_autoptr(UserStatement) lookup =
            mapping_keys_from(mapping, &table_find_use(table, mapping)->match, &failure);
        g_autofree char *select = lookup != NULL ? g_strjoinv("NULL", lookup->sql) : NULL;
        SqlResult *result =
            select != NULL && sql_use(sql, table->database, &failure)
                ? sql_query(sql, &failure, "SELECT * FROM (%s) AS keys_from LIMIT 0", select)
                : NULL;
        if (result != NULL)
            return result;
        *locked = sql_error_number(sql) == ER_LOCK_WAIT_TIMEOUT;
    }
    g_propagate_error(error, g_steal_pointer(&failure));
    return NULL;
}

static GPtrArray *columns_of(const SqlResult *result, bool mariadb)
{
    GPtrArray *columns = columns_new();
    for (size_t i = 0; i < result->field_count; i++) {
        const SqlField *field = &result->fields[i];
        bool text = g_str_has_prefix(field->column_type, "varchar");
        g_autoptr(Column) type =
            column_new(field->name, field->column_type, text ? "utf8mb4" : NULL,
                       text ? "utf8mb4_bin" : NULL, mariadb);
        columns_put(columns, field->name, type);
    }
    return columns;
}

/* Learns the columns without reading a row. */
static bool fetch_result(Server *server, const SchemaQuery *query, SchemaAnswer *answer,
                         GError **error)
{
    /* A SELECT waits for LOCK TABLES, and the whole stream would wait with it. */
    if (!sql_execute(server->sql, error, "SET @wait = @@lock_wait_timeout, lock_wait_timeout = 1"))
        return false;
    g_autoptr(GError) refusal = NULL;
    g_autoptr(SqlResult) result = try_select(server->sql, query, &answer->met_lock, &refusal);
    /* This fails too if it was the connection that failed, and not the statement. */
    if (!sql_execute(server->sql, error, "SET lock_wait_timeout = @wait"))
        return false;
    if (result != NULL)
        answer->result = columns_of(result, server->flavor == FLAVOR_MARIADB);
    else
        answer->refusal = g_strdup(refusal->message);
    return true;
}

static GPtrArray *fetch_tables(Server *server, const SchemaQuery *query, GError **error)
{
    const char *names[MOST_GROUPED_TABLES];
    for (size_t i = 0; i < query->table_count; i++)
        names[i] = query->tables[i]->name;
    return catalog_read_group(
        server, (CatalogGroup){query->tables[0]->database, names, query->table_count}, error);
}

bool schema_fetch(Server *server, const SchemaQuery *query, SchemaAnswer *answer, GError **error)
{
    *answer = (SchemaAnswer){0};
    switch (query->kind) {
    case SCHEMA_LIST_TABLES:
        answer->names = catalog_list(server, error);
        return answer->names != NULL;
    case SCHEMA_READ_RESULT:
        return fetch_result(server, query, answer, error);
    case SCHEMA_READ_TABLES:
        answer->tables = fetch_tables(server, query, error);
        return answer->tables != NULL;
    case SCHEMA_READ_END:
        answer->end = server_end(server, error);
        return answer->end != NULL;
    }
    g_assert_not_reached();
}

bool schema_answer_is_denied(const SchemaAnswer *answer)
{
    for (unsigned i = 0; answer->tables != NULL && i < answer->tables->len; i++)
        if (((const CatalogTable *)answer->tables->pdata[i])->access == TABLE_DENIED)
            return true;
    return false;
}

bool schema_fetch_all(Schema *schema, Server *server, GError **error)
{
    g_autoptr(Batch) unused = batch_new();
    schema_mark_results_due(schema);
    compilations_run(schema, unused);
    g_ptr_array_sort(schema->due_tables, table_compare_indirectly); /* for large groups */
    for (SchemaQuery query; schema_next_query(schema, &query) && query.kind != SCHEMA_READ_END;) {
        SchemaAnswer answer;
        if (!schema_fetch(server, &query, &answer, error))
            return false;
        schema_answer(schema, &answer, unused);
    }
    return true;
}

LoggingHabits schema_fetch_habits(const Server *server)
{
    const char *image = server_variable(server, "binlog_row_image");
    return (LoggingHabits){
        .logs_cascades = server->flavor == FLAVOR_MYSQL && server->version >= 90600 &&
                         !g_str_equal(server_variable(server, "innodb_native_foreign_keys"), "ON"),
        .has_partial_images = g_str_equal(image, "MINIMAL") || g_str_equal(image, "NOBLOB")};
}
