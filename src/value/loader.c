#include "cachetail/base/error.h"
#include "cachetail/base/pacer.h"
#include "cachetail/mapping/glob.h"
#include "cachetail/mapping/shape.h"
#include "cachetail/mapping/sweep.h"
#include "cachetail/mysql/pipeline.h"
#include "cachetail/value/validator.h"
#include "load_query.h"
#include "loader_private.h"

/* Columns' types are read again this often. */
#define PLAN_LIFE (10 * SECOND)
/* A connection that rested this long may have been dropped on the way. */
#define PING_AFTER SECOND
/* Nothing is known of a `load`'s cost at first. */
#define FIRST_ROUND 8

typedef struct {
    Plan *plan;   /* or NULL */
    size_t round; /* how many keys are thought to fit the room and the time */
} LoaderMapping;

struct Loader {
    const Config *config;
    const Endpoint *endpoint;
    Server *server; /* or NULL */
    int64_t used_at;
    GHashTable *known; /* by Mapping */
    LoadQuery *query;
};

static void known_free(void *data)
{
    plan_free(((LoaderMapping *)data)->plan);
    g_free(data);
}

Loader *loader_new(const Config *config, const Endpoint *endpoint)
{
    Loader *loader = g_new(Loader, 1);
    *loader = (Loader){.config = config,
                       .endpoint = endpoint,
                       .known = g_hash_table_new_full(NULL, NULL, NULL, known_free),
                       .query = load_query_new()};
    return loader;
}

void loader_free(Loader *loader)
{
    if (loader == NULL)
        return;
    server_close(loader->server);
    g_hash_table_unref(loader->known);
    load_query_free(loader->query);
    g_free(loader);
}

size_t loader_batch(const Config *config)
{
    /* A twentieth of a second's worth. */
    return CLAMP(config->load_rate / 20, 1, LOAD_BATCH);
}

int64_t loader_reserve(const Config *config, size_t count)
{
    static Pacer pacer;
    return pacer_reserve(&pacer, config->load_rate, count);
}

static bool is_connected(Loader *loader)
{
    Server *server = loader->server;
    if (server == NULL)
        return false;
    if (clock_now() - loader->used_at >= PING_AFTER && !sql_is_healthy(server->sql))
        return false;
    bool is_replica = loader->endpoint != NULL;
    return is_replica || server_confirm_source(server, &loader->config->mysql, NULL);
}

static bool connect_server(Loader *loader, GError **error)
{
    if (!is_connected(loader)) {
        const MysqlConfig *config = &loader->config->mysql;
        g_clear_pointer(&loader->server, server_close);
        g_autoptr(Server) server = loader->endpoint != NULL
                                       ? server_connect(config, loader->endpoint, error)
                                       : server_connect_source(config, error);
        /* Under a server's READ UNCOMMITTED, a value could be one that is then rolled back. The
         * default of GROUP_CONCAT cuts it at 1 kB without an error. */
        if (server == NULL || !server_restrict(server, loader->config->load_timeout, error) ||
            !sql_execute(server->sql, error,
                         "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED") ||
            !sql_execute(server->sql, error, "SET group_concat_max_len = %zu",
                         2 * LOAD_VALUE_LIMIT) ||
            !sql_allow_pipelines(server->sql, error))
            return false;
        sql_blame_config(server->sql);
        loader->server = g_steal_pointer(&server);
    }
    loader->used_at = clock_now();
    return true;
}

static LoaderMapping *find_known(Loader *loader, const Mapping *mapping)
{
    LoaderMapping *known = g_hash_table_lookup(loader->known, mapping);
    if (known == NULL) {
        known = g_new(LoaderMapping, 1);
        *known = (LoaderMapping){NULL, mapping->content->load != NULL ? FIRST_ROUND : LOAD_BATCH};
        g_hash_table_insert(loader->known, (Mapping *)mapping, known);
    }
    return known;
}

void loader_forget(Loader *loader, const Mapping *mapping)
{
    g_clear_pointer(&find_known(loader, mapping)->plan, plan_free);
}

bool loader_fail(Loader *loader, const Mapping *mapping, GError **error)
{
    LoaderMapping *known = find_known(loader, mapping);
    g_clear_pointer(&known->plan, plan_free);
    known->round = CLAMP(known->round / 8, 1, FIRST_ROUND); /* it may have taken too long */
    g_clear_pointer(&loader->server, server_close);
    g_prefix_error(error, "mapping \"%s\": ", mapping->name);
    return false;
}

static bool is_fresh(const Plan *plan)
{
    return plan != NULL && clock_now() - plan->read_at < PLAN_LIFE;
}

/* Shards are listed each time: a value that lacked a new one's rows would be stale for good. */
const Plan *loader_plan(Loader *loader, const Mapping *mapping, GError **error)
{
    LoaderMapping *known = find_known(loader, mapping);
    bool connected = connect_server(loader, error);
    if (connected && is_fresh(known->plan) && plan_has_every_shard(known->plan, loader->server))
        return known->plan;
    plan_free(known->plan);
    known->plan = connected ? plan_read(loader->server, mapping, error) : NULL;
    if (known->plan == NULL)
        loader_fail(loader, mapping, error);
    return known->plan;
}

Sql *loader_sql(Loader *loader)
{
    return loader->server->sql;
}

bool loader_validate(Loader *loader, const Mapping *mapping, Load *loads, size_t count,
                     GError **error)
{
    const Plan *plan = find_known(loader, mapping)->plan;
    if (!is_fresh(plan) || mapping->table->stars > 0)
        plan = loader_plan(loader, mapping, error);
    if (plan != NULL)
        load_query_validate(loader->query, plan, loads, count);
    return plan != NULL;
}

bool loader_load(Loader *loader, const Mapping *mapping, Load *loads, size_t count, GError **error)
{
    const Plan *plan = loader_plan(loader, mapping, error);
    if (plan == NULL)
        return false;
    LoaderMapping *known = find_known(loader, mapping);
    size_t taken = MIN(count, known->round), room = 0;
    int64_t start = clock_now(), limit = loader->config->load_timeout;
    if (!load_query_run(loader->query, plan, loader->server->sql, start + limit, loads, taken,
                        &room, error))
        return loader_fail(loader, mapping, error);
    for (size_t i = taken; i < count; i++)
        loads[i].state = LOAD_DEFERRED;

    /* Each key of a `load` is a statement, so its rounds are sized to stay well within the limit.
     */
    int64_t spent = clock_now() - start;
    bool has_load = mapping->content->load != NULL;
    if (has_load && spent > limit / 4)
        known->round = MAX(taken / 2, 1);
    else if (taken == known->round && (!has_load || spent < limit / 8))
        known->round = MIN(2 * taken, LOAD_BATCH);
    /* Rows that there is no room for are read in vain. */
    known->round = MIN(known->round, room);
    return true;
}

bool loader_key_glob(Loader *loader, const Mapping *mapping, GString *glob, GError **error)
{
    const Plan *plan = loader_plan(loader, mapping, error);
    if (plan == NULL)
        return false;
    g_autoptr(GString) shared = g_string_new(NULL); /* what all of the keys start with */
    for (size_t i = 0; i < mapping->key_count; i++) {
        g_autoptr(Pb__Sweep) sweep = mapping_sweep(mapping, i, NULL, NULL, plan->columns, "");
        g_autoptr(Shape) shape = shape_compile(sweep->key, error);
        if (shape == NULL)
            return false;
        if (mapping->key_count == 1) {
            bytes_append(glob, shape_glob(shape));
            return true;
        }
        Bytes prefix = shape_prefix(shape);
        if (i == 0)
            bytes_append(shared, prefix);
        size_t same = 0;
        while (same < MIN(prefix.len, shared->len) &&
               prefix.data[same] == (uint8_t)shared->str[same])
            same++;
        g_string_truncate(shared, same);
    }
    glob_append_escaped(glob, bytes_of_string(shared));
    g_string_append_c(glob, '*');
    return true;
}

static void ignore_row(const SqlRow *row G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
}

static bool try_fields(const Plan *plan, Sql *sql, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < plan->shards->len; i++) {
        const PlanTable *shard = plan->shards->pdata[i];
        load_query_append_use(g_string_truncate(text, 0), shard->database);
        load_query_append_select(text, plan, shard);
        g_string_append_printf(text, "TRUE%s LIMIT 0", plan->conditions);
        if (!sql_pipeline(sql, bytes_of_string(text), NEVER, ignore_row, NULL, error))
            return false;
    }
    return true;
}

/* As a derived table, it is also refused if two columns have one name. */
static bool try_load(const Plan *plan, Sql *sql, GError **error)
{
    Value values[MAX_INPUTS];
    Bytes sample = bytes_of_text("1");
    for (size_t i = 0; i < plan->mapping->input_count; i++)
        values[i] =
            (Value){sql_value_fits(plan->columns[i], sample) ? VALUE_KNOWN : VALUE_NULL, sample};
    g_autofree char *database = sql_name(((const PlanTable *)plan->shards->pdata[0])->database);
    g_autoptr(GString) text = g_string_new(NULL);
    load_statement_append(plan->load, 0, values, text);
    if (!sql_execute(sql, error, "USE %s", database))
        return false;
    g_autoptr(SqlResult) result =
        sql_query(sql, error, "SELECT * FROM (%s) AS v LIMIT 0", text->str);
    if (result != NULL && plan->mapping->content->format == FORMAT_TEXT && result->field_count > 1)
        return error_config(error, "format \"text\" holds one column, and the load gives %zu",
                            result->field_count);
    return result != NULL;
}

bool loader_check(Loader *loader, const Mapping *mapping, GError **error)
{
    const Plan *plan = loader_plan(loader, mapping, error);
    if (plan == NULL)
        return false;
    Sql *sql = loader->server->sql;
    return (mapping->content->load != NULL ? try_load : try_fields)(plan, sql, error) ||
           loader_fail(loader, mapping, error);
}

/* ---- Validators ---- */

struct KeyValidator {
    Plan *plan;
    GString *scratch;
};

KeyValidator *validator_read(Loader *loader, const Mapping *mapping, GError **error)
{
    if (loader_plan(loader, mapping, error) == NULL)
        return NULL;
    Plan *plan = g_steal_pointer(&find_known(loader, mapping)->plan);
    KeyValidator *validator = g_new(KeyValidator, 1);
    *validator = (KeyValidator){plan, g_string_new(NULL)};
    return validator;
}

void validator_free(KeyValidator *validator)
{
    if (validator == NULL)
        return;
    plan_free(validator->plan);
    g_string_free(validator->scratch, TRUE);
    g_free(validator);
}

bool validator_accepts(KeyValidator *validator, Bytes key)
{
    return plan_match_key(validator->plan, key, &(KeyMatch){0}, validator->scratch);
}

bool validator_is_ambiguous(KeyValidator *validator, Bytes key)
{
    return plan_key_is_ambiguous(validator->plan, key, validator->scratch);
}
