/* Whether the account may open as many connections to the source as the file needs. */
#include "cachetail/mapping/content.h"
#include "cachetail/schema/lookback_plan.h"
#include "cachetail/target/jobs.h"
#include "checker.h"

/* The dump, the catalog, the polls and the proof. With fewer, `run` cannot work. */
#define ALWAYS_OPEN 4
/* They are made for a moment: to see where the name leads, to find replicas, to sample keys, and to
 * ask about a sweep's rows. */
#define NOW_AND_THEN 5
#define FOR_A_COMMAND 4

typedef struct {
    unsigned total;
    GString *text;
} ConnectionNeeds;

static void count(ConnectionNeeds *tally, unsigned connections, const char *purpose)
{
    if (connections > 0)
        g_string_append_printf(tally->text, "%s%u for %s", tally->total > 0 ? ", " : "",
                               connections, purpose);
    tally->total += connections;
}

static void count_needs(Checker *checker, ConnectionNeeds *tally)
{
    const Config *config = checker->config;
    bool looks_up = false, refreshes = false, has_values = false, audits = false;
    for (size_t i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        looks_up |= mapping->keys_from != NULL || mapping_query(mapping) != NULL;
        refreshes |= mapping->refresh;
        has_values |= mapping->content != NULL;
        audits |= mapping->content != NULL && mapping->content->audit_every != NEVER;
    }
    unsigned networks = 0;
    for (size_t i = 0; i < config->mysql.replicas.count; i++)
        networks += config->mysql.replicas.items[i].prefix != 0;
    g_autoptr(GHashTable) plan =
        lookback_plan(checker->schema, schema_fetch_habits(checker->source));

    count(tally, ALWAYS_OPEN + NOW_AND_THEN, "`run`");
    count(tally, g_hash_table_size(plan) > 0 ? 2 : 0, "snapshots");
    count(tally, looks_up || has_values ? 2 : 0, "lookups");
    count(tally, networks, "networks of replicas");
    count(tally, refreshes ? MOST_REFRESH_JOBS : 0, "refreshes");
    count(tally, has_values, "Bloom filters");
    count(tally, audits ? 3 : 0, "audits");
    count(tally, config->serve.listen.count > 0 ? config->serve.max_loads + 1 : 0, "`serve`");
    count(tally, FOR_A_COMMAND, "a command");
}

void check_connections(Checker *checker)
{
    Server *source = checker->source;
    const char *subject = report_text("MySQL %s", source->endpoint->label);
    g_autoptr(GError) error = NULL;
    /* A session's value is its account's limit, or else the server's for every account. */
    g_autoptr(SqlResult) row = sql_query(source->sql, &error, "SELECT @@max_user_connections");
    if (row == NULL) {
        report_error(checker->report, subject, "connections", error);
        return;
    }
    unsigned limit = (unsigned)sql_number(row, 0, 0);
    g_autoptr(GString) text = g_string_new(NULL);
    ConnectionNeeds needs = {.text = text};
    count_needs(checker, &needs);
    if (limit == 0)
        return;
    g_autofree char *account = read_current_account(source);
    CheckFinding finding = FINDING(LEVEL_OK, subject, "connections");
    if (limit < needs.total) {
        finding.level = limit <= ALWAYS_OPEN ? LEVEL_WRONG : LEVEL_WARNING;
        finding.fix =
            report_text("ALTER USER %s WITH MAX_USER_CONNECTIONS %u;", account, needs.total);
    }
    report_add(checker->report, finding,
               "MAX_USER_CONNECTIONS is %u, and this file needs up to %u with one process of each "
               "kind: %s",
               limit, needs.total, text->str);
}
