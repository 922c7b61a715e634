/* Whether each value can be loaded, and whether a change to whatever it reads reaches its key. */
#include "cachetail/base/error.h"
#include "cachetail/binlog/token.h"
#include "cachetail/value/loader.h"
#include "checker.h"

#define MOST_DEPTH 200

typedef struct {
    Checker *checker;
    const CheckedMapping *checked;
    const char *setting;
    Bytes database;
    Tokenizer tokens;
    GPtrArray *own_names; /* those that WITH defines */
} ValueCheck;

static bool is_tied(const Checker *checker, const Template *key, const char *database,
                    const char *table)
{
    for (size_t i = 0; i < checker->mapping_count; i++) {
        const Mapping *mapping = checker->mappings[i].mapping;
        if (mapping->field != NULL || !table_pattern_match(mapping->table, database, table,
                                                           checker->source->folds_names, NULL))
            continue;
        for (size_t k = 0; k < mapping->key_count; k++)
            if (content_same_key(key, mapping->keys[k]))
                return true;
    }
    return false;
}

static void check_table(ValueCheck *reading)
{
    Tokenizer after = reading->tokens;
    g_autofree char *bare = token_take_name(&after), *database = NULL, *table = NULL;
    bool is_own = bare != NULL && !token_is(&after, ".") &&
                  g_ptr_array_find_with_equal_func(reading->own_names, bare, g_str_equal, NULL);
    if (is_own || token_is(&after, "(") ||
        !token_take_table(&reading->tokens, reading->database, &database, &table)) {
        token_next(&reading->tokens);
        return;
    }
    Report *report = reading->checker->report;
    const Mapping *mapping = reading->checked->mapping;
    for (size_t k = 0; k < mapping->key_count; k++) {
        if (is_tied(reading->checker, mapping->keys[k], database, table))
            continue;
        const char *fix =
            report_text(report,
                        "add a mapping of %s.%s with that key, made of its own "
                        "columns or by keys_from; for a view, name its tables instead",
                        database, table);
        report_add(report, FINDING(LEVEL_WRONG, reading->checked->subject, "untied", fix),
                   "%s reads %s.%s, and no mapping ties that table to the key %s, so its changes "
                   "would leave the key stale",
                   reading->setting, database, table, template_text(mapping->keys[k]));
    }
}

/* "name AS (" or "name (columns) AS (" */
static void note_own_name(ValueCheck *reading)
{
    Tokenizer ahead = reading->tokens;
    g_autofree char *name = token_take_name(&ahead);
    if (token_is(&ahead, "("))
        token_skip(&ahead);
    if (name != NULL && token_is(&ahead, "AS ("))
        g_ptr_array_add(reading->own_names, g_steal_pointer(&name));
}

/* Reads up to the bracket that closes this level. `wants_table` if one may come first. */
static void read_level(ValueCheck *reading, bool wants_table, int depth)
{
    Tokenizer *tokens = &reading->tokens;
    /* EXTRACT() and TRIM() have a FROM too, but no SELECT. */
    bool has_select = false, in_from = wants_table;
    while (!token_done(tokens) && !token_accept(tokens, ")")) {
        if (token_accept(tokens, "FOR JOIN|FOR ORDER BY|FOR GROUP BY|FOR SYSTEM_TIME FROM|LATERAL"))
            continue;
        bool wanted = wants_table;
        wants_table = false;
        if (depth < MOST_DEPTH && token_accept(tokens, "(")) {
            read_level(reading, wanted, depth + 1);
        } else if (token_accept(tokens, "SELECT")) {
            has_select = true;
            in_from = false;
        } else if (token_accept(tokens, "WITH|VALUES|WHERE|GROUP|HAVING|ORDER|LIMIT|UNION|DUAL")) {
            in_from = false;
        } else if (token_accept(tokens, "TABLE") || (has_select && token_accept(tokens, "FROM")) ||
                   (in_from && token_accept(tokens, "JOIN|STRAIGHT_JOIN|,"))) {
            in_from = wants_table = true;
        } else if (wanted) {
            check_table(reading);
        } else {
            note_own_name(reading);
            token_next(tokens);
        }
    }
}

/* The user sees just the functions that it may call. */
static void check_functions(const ValueCheck *reading, const char *sql)
{
    g_autoptr(SqlResult) rows =
        sql_query(reading->checker->source->sql, NULL,
                  "SELECT ROUTINE_NAME FROM information_schema.ROUTINES "
                  "WHERE ROUTINE_TYPE = 'FUNCTION' AND ROUTINE_SCHEMA <> 'sys'");
    for (size_t i = 0; rows != NULL && i < rows->row_count; i++)
        if (content_mentions(sql, sql_text(rows, i, 0)))
            report_add(reading->checker->report,
                       FINDING(LEVEL_WARNING, reading->checked->subject, "function",
                               "write its body out, or see that its tables are tied to the key"),
                       "%s may call the stored function %s, whose tables cannot be seen",
                       reading->setting, sql_text(rows, i, 0));
}

static void check_ties(Checker *checker, const CheckedMapping *checked)
{
    const Content *content = checked->mapping->content;
    g_autofree char *sql =
        content->load != NULL ? g_strjoinv(" NULL ", content->load->sql) : g_strdup(content->where);
    if (sql == NULL)
        return;
    g_autoptr(GPtrArray) own_names = g_ptr_array_new_with_free_func(g_free);
    const MappedTable *first = checked->shards->pdata[0];
    QueryEvent query = {.text = bytes_of_text(sql), .charset = "utf8mb4"};
    ValueCheck reading = {checker,
                          checked,
                          content->load != NULL ? "load" : "where",
                          bytes_of_text(first->table->database),
                          token_start(&query, checker->source->flavor),
                          own_names};
    while (!token_done(&reading.tokens))
        read_level(&reading, false, 0);
    check_functions(&reading, sql);
}

void check_values(Checker *checker)
{
    g_autoptr(Loader) loader = loader_new(checker->config, NULL);
    for (size_t i = 0; i < checker->mapping_count; i++) {
        const CheckedMapping *checked = &checker->mappings[i];
        if (checked->mapping->content == NULL || checked->shards->len == 0)
            continue;
        g_autoptr(GError) error = NULL;
        g_autofree char *prefix = g_strdup_printf("mapping \"%s\": ", checked->mapping->name);
        if (!loader_check(loader, checked->mapping, &error))
            report_add(checker->report,
                       FINDING(error_is_config(error) ? LEVEL_WRONG : LEVEL_FAILED,
                               checked->subject, "value"),
                       "its value cannot be loaded: %s", error->message + strlen(prefix));
        check_ties(checker, checked);
    }
}
