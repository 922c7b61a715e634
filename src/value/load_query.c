#include "load_query.h"

#include "gather.h"

/* Statements are sent once they are this long, far below any max_allowed_packet. */
#define FLIGHT_BYTES ((size_t)256 * 1024)

/* Whom a statement's rows are for. */
typedef struct {
    /* With a shard, each row is for the key that it spells by template number `index`. With NULL,
     * all are for load number `index`. */
    const PlanTable *shard;
    size_t index;
} Recipient;

struct LoadQuery {
    const Plan *plan;
    Sql *sql;
    int64_t deadline;
    Load *loads;
    size_t count;

    KeySet keys;
    KeyMatch matches[LOAD_BATCH];
    Gather *gather;
    GString *text;
    GArray *recipients;
    GString *listed;   /* the tuples of an IN */
    GString *unlisted; /* conditions for the keys with a NULL, which IN never finds */
    GString *scratch;
};

LoadQuery *load_query_new(void)
{
    LoadQuery *query = g_new0(LoadQuery, 1);
    query->gather = gather_new();
    query->text = g_string_new(NULL);
    query->recipients = g_array_new(FALSE, FALSE, sizeof(Recipient));
    query->listed = g_string_new(NULL);
    query->unlisted = g_string_new(NULL);
    query->scratch = g_string_new(NULL);
    return query;
}

void load_query_free(LoadQuery *query)
{
    key_set_clear(&query->keys);
    gather_free(query->gather);
    g_string_free(query->text, TRUE);
    g_array_unref(query->recipients);
    g_string_free(query->listed, TRUE);
    g_string_free(query->unlisted, TRUE);
    g_string_free(query->scratch, TRUE);
    g_free(query);
}

void load_query_validate(LoadQuery *query, const Plan *plan, Load *loads, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        bool fits = plan_match_key(plan, loads[i].key, &query->matches[i], query->scratch);
        loads[i] = (Load){.key = loads[i].key, .state = fits ? LOAD_NO_ROW : LOAD_FOREIGN};
    }
}

/* ---- Rows ---- */

static void take_row(const SqlRow *row, void *data)
{
    LoadQuery *query = data;
    const Plan *plan = query->plan;
    const Recipient *recipient = &g_array_index(query->recipients, Recipient, row->statement);
    if (recipient->shard == NULL) {
        gather_add(query->gather, recipient->index, row, 0);
        return;
    }
    /* Under a lax collation MySQL also finds rows whose key is spelled otherwise. */
    if (!plan_spell(plan, recipient->shard, recipient->index, row->cells, query->scratch))
        return;
    size_t index = key_set_find(&query->keys, bytes_of_string(query->scratch));
    if (index == SIZE_MAX)
        return;
    query->matches[index].is_spelled = true;
    if (plan->mapping->content->fields != NULL)
        gather_add(query->gather, index, row, plan->mapping->input_count);
}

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

void load_query_append_use(GString *out, const char *database)
{
    sql_append_name(g_string_append(out, "USE "), database);
    g_string_append_c(out, ';');
}

static void use(LoadQuery *query, const char *database)
{
    load_query_append_use(query->text, database);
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
            plan_split(query->plan, splitter, query->loads[i].key, values, query->scratch))
            list_values(query, values);
}

void load_query_append_select(GString *out, const Plan *plan, const PlanTable *shard)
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
        load_query_append_select(query->text, plan, shard);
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
        plan_split(query->plan, match->splitter, query->loads[i].key, values, query->scratch);
        load_statement_append(query->plan->load, match->key, values, query->text);
        if (!end_statement(query, (Recipient){NULL, i}, error))
            return false;
    }
    return true;
}

bool load_query_run(LoadQuery *query, const Plan *plan, Sql *sql, int64_t deadline, Load *loads,
                    size_t count, size_t *room, GError **error)
{
    const Content *content = plan->mapping->content;
    query->plan = plan;
    query->sql = sql;
    query->deadline = deadline;
    query->loads = loads;
    query->count = count;
    load_query_validate(query, plan, loads, count);
    gather_begin(query->gather, content->format, loads, count);
    key_set_reset(&query->keys);
    for (size_t i = 0; i < count; i++)
        key_set_add(&query->keys, loads[i].key);
    g_assert(query->keys.count == count);

    bool selects = content->fields != NULL || plan->may_stray;
    for (size_t key = 0; selects && key < plan->mapping->key_count; key++)
        if (!select_rows(query, key, error))
            return false;
    if ((content->load != NULL && !run_loads(query, error)) || !flush(query, error))
        return false;
    gather_end(query->gather);
    *room = gather_room(query->gather);
    for (size_t i = 0; selects && i < count; i++)
        if (loads[i].state == LOAD_FOUND && !query->matches[i].is_spelled)
            loads[i].state = LOAD_UNTRACKED;
    return true;
}
