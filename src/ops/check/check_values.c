/* Whether each value can be loaded, and whether a change to whatever it reads reaches its key. */
#include "cachetail/base/error.h"
#include "cachetail/binlog/identifier.h"
#include "cachetail/value/loader.h"
#include "checker.h"

#define MOST_DEPTH 200

/* Goes through a statement of the user's, to find the tables that it reads. */
typedef struct {
    Checker *checker;
    const CheckedMapping *checked;
    const char *setting;
    Bytes database;
    Lexer tokens;
    GPtrArray *with_names; /* those that WITH defines */
} TableWalk;

/* Whether some mapping of the table has this key, so that a change to the table invalidates it. */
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

static void check_table(TableWalk *walk)
{
    Lexer after = walk->tokens;
    g_autofree char *bare = identifier_take(&after), *database = NULL, *table = NULL;
    bool is_with_name = bare != NULL && !lexer_is(&after, ".") &&
                        g_ptr_array_find_with_equal_func(walk->with_names, bare, g_str_equal, NULL);
    if (is_with_name || lexer_is(&after, "(") ||
        !identifier_take_table(&walk->tokens, walk->database, &database, &table)) {
        lexer_next(&walk->tokens);
        return;
    }
    Report *report = walk->checker->report;
    const Mapping *mapping = walk->checked->mapping;
    for (size_t k = 0; k < mapping->key_count; k++) {
        if (is_tied(walk->checker, mapping->keys[k], database, table))
            continue;
        const char *fix =
            report_text("add a mapping of %s.%s with that key, made of its own "
                        "columns or by keys_from; for a view, name its tables instead",
                        database, table);
        report_add(report, FINDING(LEVEL_WRONG, walk->checked->subject, "untied", fix),
                   "%s reads %s.%s, and no mapping ties that table to the key %s, so its changes "
                   "would leave the key stale",
                   walk->setting, database, table, template_text(mapping->keys[k]));
    }
}

/* "name AS (" or "name (columns) AS (" */
static void note_with_name(TableWalk *walk)
{
    Lexer ahead = walk->tokens;
    g_autofree char *name = identifier_take(&ahead);
    if (lexer_is(&ahead, "("))
        lexer_skip(&ahead);
    if (name != NULL && lexer_is(&ahead, "AS ("))
        g_ptr_array_add(walk->with_names, g_steal_pointer(&name));
}

/* Reads up to the bracket that closes this level. `wants_table` if one may come first. */
static void read_level(TableWalk *walk, bool wants_table, int depth)
{
    Lexer *tokens = &walk->tokens;
    /* EXTRACT() and TRIM() have a FROM too, but no SELECT. */
    bool has_select = false, in_from = wants_table;
    while (!lexer_done(tokens) && !lexer_accept(tokens, ")")) {
        if (lexer_accept(tokens, "FOR JOIN|FOR ORDER BY|FOR GROUP BY|FOR SYSTEM_TIME FROM|LATERAL"))
            continue;
        bool wanted = wants_table;
        wants_table = false;
        if (depth < MOST_DEPTH && lexer_accept(tokens, "(")) {
            read_level(walk, wanted, depth + 1);
        } else if (lexer_accept(tokens, "SELECT")) {
            has_select = true;
            in_from = false;
        } else if (lexer_accept(tokens, "WITH|VALUES|WHERE|GROUP|HAVING|ORDER|LIMIT|UNION|DUAL")) {
            in_from = false;
        } else if (lexer_accept(tokens, "TABLE") || (has_select && lexer_accept(tokens, "FROM")) ||
                   (in_from && lexer_accept(tokens, "JOIN|STRAIGHT_JOIN|,"))) {
            in_from = wants_table = true;
        } else if (wanted) {
            check_table(walk);
        } else {
            note_with_name(walk);
            lexer_next(tokens);
        }
    }
}

/* information_schema shows the account just the functions that it may call. */
static void check_functions(const TableWalk *walk, const UserStatement *statement)
{
    g_autoptr(SqlResult) rows =
        sql_query(walk->checker->source->sql, NULL,
                  "SELECT ROUTINE_NAME FROM information_schema.ROUTINES "
                  "WHERE ROUTINE_TYPE = 'FUNCTION' AND ROUTINE_SCHEMA <> 'sys'");
    for (size_t i = 0; rows != NULL && i < rows->row_count; i++)
        if (user_statement_mentions(statement, sql_text(rows, i, 0)))
            report_add(walk->checker->report,
                       FINDING(LEVEL_WARNING, walk->checked->subject, "function",
                               "write its body out, or see that its tables are tied to the key"),
                       "%s may call the stored function %s, whose tables cannot be seen",
                       walk->setting, sql_text(rows, i, 0));
}

static void check_ties(Checker *checker, const CheckedMapping *checked)
{
    const Content *content = checked->mapping->content;
    const UserStatement *statement = content_statement(content);
    if (statement == NULL)
        return;
    g_autofree char *sql = g_strjoinv(" NULL ", statement->sql);
    g_autoptr(GPtrArray) with_names = g_ptr_array_new_with_free_func(g_free);
    const MappedTable *first = checked->shards->pdata[0];
    QueryEvent query = {.text = bytes_of_text(sql), .charset = "utf8mb4"};
    TableWalk walk = {checker,
                      checked,
                      content->load != NULL ? "load" : "where",
                      bytes_of_text(first->table->database),
                      query_lexer(&query, checker->source->flavor),
                      with_names};
    while (!lexer_done(&walk.tokens))
        read_level(&walk, false, 0);
    check_functions(&walk, statement);
}

void check_values(Checker *checker)
{
    g_autoptr(Loader) loader = loader_new(checker->config, NULL);
    for (size_t i = 0; i < checker->mapping_count; i++) {
        const CheckedMapping *checked = &checker->mappings[i];
        if (checked->mapping->content == NULL || checked->shards->len == 0)
            continue;
        g_autoptr(GError) error = NULL;
        if (!loader_check(loader, checked->mapping, &error))
            report_add(checker->report,
                       FINDING(error_is_config(error) ? LEVEL_WRONG : LEVEL_FAILED,
                               checked->subject, "value"),
                       "its value cannot be loaded: %s", error->message);
        check_ties(checker, checked);
    }
}
