#include "loader_private.h"

#include "cachetail/base/error.h"
#include "cachetail/base/pacer.h"
#include "cachetail/mapping/glob.h"
#include "cachetail/mapping/shape.h"
#include "cachetail/mapping/sweep.h"
#include "encode.h"

/* Past this many bytes only one more value may grow, and the others are deferred. */
#define ROOM ((size_t)2 << 20)

/* A value's buffer is kept for the next round, unless it has grown past this. */
#define MOST_KEPT_BYTES 2048

/* Statements are sent once they are this long, far below any max_allowed_packet. */
#define FLIGHT_BYTES ((size_t)256 * 1024)

/* Whom a statement's rows are for. */
typedef struct {
    /* With a shard, each row is for the key that it spells by template number `index`. With NULL,
     * all are for load number `index`. */
    const PlanTable *shard;
    size_t index;
} Recipient;

/* One round of loads: its statements, and the values that their rows make. */
typedef struct {
    const Plan *plan;
    Sql *sql;
    int64_t deadline;
    Load *loads;
    size_t count;

    KeySet *keys;
    KeyMatch matches[LOAD_BATCH];
    GString *text;
    GArray *recipients;
    GString *listed;   /* the tuples of an IN */
    GString *unlisted; /* conditions for the keys with a NULL, which IN never finds */
    GString *scratch;

    GString **values; /* for each load; NULL until one is needed */
    bool has_row[LOAD_BATCH];
    size_t bytes;    /* of all values */
    Load *unlimited; /* the one that may grow past ROOM, or NULL */
} LoadQuery;

/* ---- Gathering rows, which may come in any order, into values ---- */

static const char *find_problem(const LoadQuery *query, size_t index, const SqlRow *row,
                                size_t first)
{
    Format format = query->plan->mapping->content->format;
    if (query->has_row[index] && format != FORMAT_JSON_ARRAY)
        return "it has more than one row; use format = \"json-array\", or a key that is unique";
    if (format == FORMAT_TEXT && row->count - first != 1)
        return "format \"text\" holds one column, and the load gives more";
    size_t bytes = query->loads[index].value.len;
    for (size_t i = first; i < row->count; i++)
        bytes += row->cells[i].len;
    return bytes > LOAD_VALUE_LIMIT ? "its value is larger than the limit of 4 MB" : NULL;
}

/* The value is in the row's columns from number `first` on. */
static void gather_add(LoadQuery *query, size_t index, const SqlRow *row, size_t first)
{
    Load *load = &query->loads[index];
    if (load->state != LOAD_NO_ROW && load->state != LOAD_FOUND)
        return;
    if (query->bytes > ROOM && query->unlimited == NULL)
        query->unlimited = load;
    load->problem = find_problem(query, index, row, first);
    if (load->problem != NULL || (query->bytes > ROOM && load != query->unlimited)) {
        load->state = load->problem != NULL ? LOAD_UNFIT : LOAD_DEFERRED;
        return;
    }
    query->has_row[index] = true;
    if (query->values[index] == NULL)
        query->values[index] = g_string_new(NULL);
    GString *value = g_string_truncate(query->values[index], load->value.len);
    if (!encode_row(value, query->plan->mapping->content->format, row, first))
        return;
    query->bytes += value->len - load->value.len;
    load->value = bytes_of_string(value);
    load->state = LOAD_FOUND;
}

/* How many loads like these would fit, with none deferred. */
static size_t gather_room(const LoadQuery *query)
{
    size_t taken = 0;
    for (size_t i = 0; i < query->count; i++)
        taken += query->loads[i].state != LOAD_DEFERRED;
    return MAX(taken * (ROOM - ROOM / 8) / (query->bytes + 1), 1);
}

static void take_row(const SqlRow *row, void *data)
{
    LoadQuery *query = data;
    const Plan *plan = query->plan;
    const Recipient *recipient = &g_array_index(query->recipients, Recipient, row->statement);
    if (recipient->shard == NULL) {
        gather_add(query, recipient->index, row, 0);
        return;
    }
    /* Under a lax collation MySQL also finds rows whose key is spelled otherwise. */
    if (!plan_spell(plan, recipient->shard, recipient->index, row->cells, query->scratch))
        return;
    size_t index = key_set_find(query->keys, bytes_of_string(query->scratch));
    if (index == SIZE_MAX)
        return;
    query->matches[index].is_spelled = true;
    if (plan->mapping->content->fields != NULL)
        gather_add(query, index, row, plan->mapping->input_count);
}

/* ---- Sending statements ---- */

static bool flush(LoadQuery *query, GError **error)
{
    if (query->recipients->len == 0)
        return true;
    bool done = sql_pipeline(query->sql, bytes_of(query->text->str, query->text->len - 1),
                             query->deadline, take_row, query, error);
    g_string_truncate(query->text, 0);
    g_array_set_size(query->recipients, 0);
    return done;
}

static bool end_statement(LoadQuery *query, Recipient recipient, GError **error)
{
    g_string_append_c(query->text, ';');
    g_array_append_val(query->recipients, recipient);
    return query->text->len < FLIGHT_BYTES || flush(query, error);
}

static void use(LoadQuery *query, const char *database)
{
    plan_append_use(query->text, database);
    /* It counts as a statement, though it has no rows. */
    g_array_set_size(query->recipients, query->recipients->len + 1);
}

/* ---- Statements that find rows by their keys' parts ---- */

static void append_part(GString *out, const Plan *plan, const Value *values, size_t input)
{
    sql_append_collated(out, &values[input], plan->columns[input], SQL_COLLATE_AS_COLUMN);
}

/* Adds one key to `listed`, as "1" or "(1,2)". */
static void list_tuple(LoadQuery *query, const Value *values, size_t parts)
{
    GString *out = query->listed;
    if (out->len > 0)
        g_string_append_c(out, ',');
    if (parts > 1)
        g_string_append_c(out, '(');
    for (size_t i = 0, written = 0; written < parts; i++) {
        if (values[i].state == VALUE_UNKNOWN)
            continue;
        if (written++ > 0)
            g_string_append_c(out, ',');
        append_part(out, query->plan, values, i);
    }
    if (parts > 1)
        g_string_append_c(out, ')');
}

/* Adds one key to `unlisted`, as " OR (TRUE AND a <=> 1 AND b <=> NULL)". */
static void list_condition(LoadQuery *query, const Value *values)
{
    const Plan *plan = query->plan;
    GString *out = g_string_append(query->unlisted, " OR (TRUE");
    for (size_t i = 0; i < plan->mapping->input_count; i++) {
        if (values[i].state == VALUE_UNKNOWN)
            continue;
        sql_append_name(g_string_append(out, " AND "), plan->columns[i]->name);
        append_part(g_string_append(out, " <=>"), plan, values, i);
    }
    g_string_append_c(out, ')');
}

/* An input that is no part of the key is VALUE_UNKNOWN. */
static void list_values(LoadQuery *query, const Value *values)
{
    size_t parts = 0;
    bool has_null = false;
    for (size_t i = 0; i < query->plan->mapping->input_count; i++) {
        parts += values[i].state != VALUE_UNKNOWN;
        has_null |= values[i].state == VALUE_NULL;
    }
    if (has_null || parts == 0)
        list_condition(query, values);
    else
        list_tuple(query, values, parts);
}

static void list_keys(LoadQuery *query, size_t key, const KeySplitter *splitter)
{
    Value values[MAX_INPUTS];
    g_string_truncate(query->listed, 0);
    g_string_truncate(query->unlisted, 0);
    for (size_t i = 0; i < query->count; i++)
        if (query->loads[i].state != LOAD_FOREIGN && query->matches[i].key == key &&
            plan_split(query->plan, splitter, query->loads[i].key, values))
            list_values(query, values);
}

/* Appends "SELECT inputs, fields FROM shard WHERE", or for a `load` one that only shows how rows
 * spell their keys. */
static void append_select(GString *out, const Plan *plan, const PlanTable *shard)
{
    char **fields = plan->mapping->content->fields;
    g_string_append(g_string_append(out, fields != NULL ? "SELECT " : "SELECT DISTINCT "),
                    plan->inputs);
    for (char **field = fields; field != NULL && *field != NULL; field++)
        sql_append_name(g_string_append(out, field > fields || *plan->inputs ? ", " : ""), *field);
    /* DISTINCT alone would keep just one of the spellings that a collation takes for equal. */
    for (size_t i = 0; fields == NULL && i < plan->mapping->input_count; i++) {
        sql_append_name(g_string_append(out, ", MD5("), plan->columns[i]->name);
        g_string_append_c(out, ')');
    }
    g_string_append(g_string_append(g_string_append(out, " FROM "), shard->quoted), " WHERE ");
}

/* "((a,b) IN (listed) unlisted) AND conditions" */
static void append_condition(LoadQuery *query, size_t key)
{
    const Plan *plan = query->plan;
    GString *out = g_string_append_c(query->text, '(');
    if (query->listed->len == 0) {
        g_string_append(out, "FALSE");
    } else {
        const char *separator = "(";
        for (size_t i = 0; i < plan->mapping->input_count; i++) {
            if (!template_uses(plan->mapping->keys[key], i))
                continue;
            sql_append_name(g_string_append(out, separator), plan->columns[i]->name);
            separator = ",";
        }
        g_string_append(out, ") IN (");
        g_string_append_c(g_string_append(out, query->listed->str), ')');
    }
    g_string_append_c(g_string_append(out, query->unlisted->str), ')');
    g_string_append(out, plan->conditions);
}

static void append_order(GString *out, const Plan *plan)
{
    const Content *content = plan->mapping->content;
    if (content->fields == NULL || content->format != FORMAT_JSON_ARRAY)
        return;
    size_t count = plan->has_primary_key ? plan->order->len : g_strv_length(content->fields);
    for (size_t i = 0; i < count; i++)
        sql_append_name(g_string_append(out, i == 0 ? " ORDER BY " : ", "),
                        plan->has_primary_key ? ((Column *)plan->order->pdata[i])->name
                                              : content->fields[i]);
}

static bool select_rows(LoadQuery *query, size_t key, GError **error)
{
    const Plan *plan = query->plan;
    for (size_t s = 0; s < plan->shards->len; s++) {
        const PlanTable *shard = plan->shards->pdata[s];
        /* A shard with no splitter of its own is asked for the same keys as the first. */
        if (shard->splitters->pdata[key] != NULL)
            list_keys(query, key, shard->splitters->pdata[key]);
        if (query->listed->len + query->unlisted->len == 0)
            continue;
        if (plan->mapping->content->where != NULL)
            use(query, shard->database);
        append_select(query->text, plan, shard);
        append_condition(query, key);
        append_order(query->text, plan);
        if (!end_statement(query, (Recipient){shard, key}, error))
            return false;
    }
    return true;
}

/* ---- The user's statement, once for each key ---- */

static bool run_loads(LoadQuery *query, GError **error)
{
    const char *database = "";
    Value values[MAX_INPUTS];
    for (size_t i = 0; i < query->count; i++) {
        const KeyMatch *match = &query->matches[i];
        if (query->loads[i].state == LOAD_FOREIGN)
            continue;
        if (!g_str_equal(database, match->database))
            use(query, database = match->database);
        plan_split(query->plan, match->splitter, query->loads[i].key, values);
        plan_append_load(query->plan, match->key, values, query->text);
        if (!end_statement(query, (Recipient){NULL, i}, error))
            return false;
    }
    return true;
}

/* Defers the loads that there is no room for. */
static bool run_query(LoadQuery *query, GError **error)
{
    const Plan *plan = query->plan;
    const Content *content = plan->mapping->content;
    Load *loads = query->loads;
    key_set_reset(query->keys);
    for (size_t i = 0; i < query->count; i++) {
        bool fits = plan_match_key(plan, loads[i].key, &query->matches[i]);
        loads[i] = (Load){loads[i].key, loads[i].data, .state = fits ? LOAD_NO_ROW : LOAD_FOREIGN};
        key_set_add(query->keys, loads[i].key);
    }
    g_assert(query->keys->count == query->count);

    bool selects = content->fields != NULL || plan->may_stray;
    for (size_t key = 0; selects && key < plan->mapping->key_count; key++)
        if (!select_rows(query, key, error))
            return false;
    if ((content->load != NULL && !run_loads(query, error)) || !flush(query, error))
        return false;
    for (size_t i = 0; selects && i < query->count; i++)
        if (loads[i].state == LOAD_FOUND && !query->matches[i].is_spelled)
            loads[i].state = LOAD_UNTRACKED;
    return true;
}

/* ---- The loader ---- */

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
    KeySet keys;
    GString *values[LOAD_BATCH]; /* of the last round; each may be NULL */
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
                       .known = g_hash_table_new_full(NULL, NULL, NULL, known_free)};
    return loader;
}

static void free_values(Loader *loader, size_t larger_than)
{
    for (size_t i = 0; i < LOAD_BATCH; i++)
        if (loader->values[i] != NULL && loader->values[i]->allocated_len > larger_than)
            g_string_free(g_steal_pointer(&loader->values[i]), TRUE);
}

void loader_free(Loader *loader)
{
    if (loader == NULL)
        return;
    server_close(loader->server);
    g_hash_table_unref(loader->known);
    key_set_clear(&loader->keys);
    free_values(loader, 0);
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

Server *loader_connect(Loader *loader, GError **error)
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
            return NULL;
        sql_blame_config(server->sql);
        loader->server = g_steal_pointer(&server);
    }
    loader->used_at = clock_now();
    return loader->server;
}

void loader_disconnect(Loader *loader)
{
    g_clear_pointer(&loader->server, server_close);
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

static void start_afresh(Loader *loader, const Mapping *mapping)
{
    LoaderMapping *known = find_known(loader, mapping);
    g_clear_pointer(&known->plan, plan_free);
    known->round = CLAMP(known->round / 8, 1, FIRST_ROUND); /* it may have taken too long */
    loader_disconnect(loader);
}

bool loader_fail(Loader *loader, const Mapping *mapping, GError **error)
{
    start_afresh(loader, mapping);
    g_prefix_error(error, "mapping \"%s\": ", mapping->name);
    return false;
}

static bool is_fresh(const Plan *plan)
{
    return plan != NULL && clock_now() - plan->read_at < PLAN_LIFE;
}

/* Shards are listed each time: a value that lacked a new one's rows would be stale for good. */
static const Plan *update_plan(Loader *loader, const Mapping *mapping, GError **error)
{
    LoaderMapping *known = find_known(loader, mapping);
    bool connected = loader_connect(loader, error) != NULL;
    if (connected && is_fresh(known->plan) && plan_has_every_shard(known->plan, loader->server))
        return known->plan;
    plan_free(known->plan);
    known->plan = connected ? plan_read(loader->server, mapping, error) : NULL;
    return known->plan;
}

const Plan *loader_plan(Loader *loader, const Mapping *mapping, GError **error)
{
    const Plan *plan = update_plan(loader, mapping, error);
    if (plan == NULL)
        loader_fail(loader, mapping, error);
    return plan;
}

Sql *loader_sql(Loader *loader)
{
    return loader->server->sql;
}

bool loader_validate(Loader *loader, const Mapping *mapping, Load *loads, size_t count,
                     GError **error)
{
    const Plan *plan = find_known(loader, mapping)->plan;
    if (!is_fresh(plan) || plan_has_pattern(plan))
        plan = loader_plan(loader, mapping, error);
    for (size_t i = 0; plan != NULL && i < count; i++)
        loads[i].state = plan_accepts(plan, loads[i].key) ? LOAD_NO_ROW : LOAD_FOREIGN;
    return plan != NULL;
}

bool loader_load(Loader *loader, const Mapping *mapping, Load *loads, size_t count, GError **error)
{
    const Plan *plan = loader_plan(loader, mapping, error);
    if (plan == NULL)
        return false;
    LoaderMapping *known = find_known(loader, mapping);
    size_t taken = MIN(count, known->round);
    int64_t start = clock_now(), limit = loader->config->load_timeout;
    g_autoptr(GArray) recipients = g_array_new(FALSE, FALSE, sizeof(Recipient));
    g_autoptr(GString) text = g_string_new(NULL), scratch = g_string_new(NULL);
    g_autoptr(GString) listed = g_string_new(NULL), unlisted = g_string_new(NULL);
    LoadQuery query = {plan,          loader->server->sql, start + limit, loads,  taken,
                       &loader->keys, .text = text,        recipients,    listed, unlisted,
                       scratch,       loader->values};
    free_values(loader, MOST_KEPT_BYTES);
    if (!run_query(&query, error))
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
    known->round = MIN(known->round, gather_room(&query));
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
        plan_append_use(g_string_truncate(text, 0), shard->database);
        append_select(text, plan, shard);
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
    plan_append_load(plan, 0, values, text);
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
    const Plan *plan = update_plan(loader, mapping, error);
    if (plan != NULL &&
        (mapping->content->load != NULL ? try_load : try_fields)(plan, loader->server->sql, error))
        return true;
    start_afresh(loader, mapping);
    return false;
}

Plan *loader_take_plan(Loader *loader, const Mapping *mapping, GError **error)
{
    loader_plan(loader, mapping, error);
    return g_steal_pointer(&find_known(loader, mapping)->plan);
}
