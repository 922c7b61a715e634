/* A start from the present reads the GTID set, and then the file and offset. Those can be past a
 * commit that is logged and not yet in the set: here, number 4. */
#include "cachetail/source/checkpoint.h"
#include "cachetail/source/core.h"

#include <glib/gstdio.h>

#define FILE_NAME "binlog.000001"
#define END 500

typedef struct {
    Config *config;
    GRand *random;
    Source *source;
    Instant at;

    SourceState stored;
    const char *server;
    unsigned shown;       /* its last GTID, on connecting */
    unsigned shown_later; /* and after that */

    Checkpoint *checkpoint; /* the last that was stored */
    bool has_lost_history;
} SourceFixture;

static Position *position_at(const char *server, uint64_t offset, unsigned first, unsigned last)
{
    g_autofree char *text =
        g_strdup_printf("3e11fa47-71ca-11e1-9e33-c80aa9429562:%u-%u", first, last);
    g_autoptr(GtidSet) gtids = gtid_set_parse(FLAVOR_MYSQL, text, NULL);
    Position *position = position_new(FLAVOR_MYSQL, server, FILE_NAME, offset);
    position->has_gtids = true;
    gtid_set_union(position->gtids, gtids);
    return position;
}

static void publish(SourceFixture *fixture)
{
    for (PublishAction action;;) {
        fixture->at.now += SECOND;
        source_next_publish(fixture->source, fixture->at, &action);
        if (action.kind == PUBLISH_WAIT)
            return;
        if (action.kind == PUBLISH_APPEND) {
            fixture->has_lost_history |= action.append.kind == PB__RECORD__KIND__HISTORY_LOST;
        } else if (g_str_equal(action.put.name, CHECKPOINT_NAME)) {
            checkpoint_free(fixture->checkpoint);
            fixture->checkpoint = checkpoint_unpack(action.put.value);
        }
        action.is_durable = true;
        source_publish_done(fixture->source, fixture->at, &action);
    }
}

static SchemaAnswer answer_schema(const SourceFixture *fixture, const SchemaQuery *query)
{
    if (query->kind == SCHEMA_LIST_TABLES)
        return (SchemaAnswer){.names = table_names_new()};
    if (query->kind == SCHEMA_READ_END)
        return (SchemaAnswer){.end = position_at(fixture->server, END, 1, fixture->shown_later)};
    GPtrArray *tables = catalog_tables_new();
    while (tables->len < query->table_count) {
        CatalogTable *table = catalog_table_new();
        table->access = TABLE_ABSENT;
        g_ptr_array_add(tables, table);
    }
    return (SchemaAnswer){.tables = tables};
}

/* Until the core asks for an event, with all that it had to publish in the journal. */
static void run(SourceFixture *fixture)
{
    for (ReadAction action;;) {
        source_next_read(fixture->source, &action);
        publish(fixture);
        ReadResult result = {0};
        if (action.kind == READ_NEXT_EVENT)
            return;
        if (action.kind == READ_LOAD_STATE) {
            result.stored = fixture->stored;
        } else if (action.kind == READ_CONNECT) {
            result.server =
                (ServerFacts){.label = g_strdup("db:3306"),
                              .end = position_at(fixture->server, END, 1, fixture->shown)};
        } else if (action.kind == READ_FETCH_HISTORY) {
            result.history =
                history_facts_new(position_at(fixture->server, END, 1, fixture->shown));
            position_move(result.history->applied, "", 0);
            history_facts_add_file(result.history, FILE_NAME, END);
        } else if (action.kind == READ_QUERY_SCHEMA) {
            result.schema = answer_schema(fixture, &action.query);
        } else if (action.kind == READ_INSPECT) {
            result.inspected.end = position_at(fixture->server, END, 1, fixture->shown_later);
        }
        source_read_done(fixture->source, fixture->at, &result);
    }
}

static void start(SourceFixture *fixture)
{
    g_autofree char *path = NULL;
    g_close(g_file_open_tmp(NULL, &path, NULL), NULL);
    g_assert_true(g_file_set_contents(
        path,
        "mysql = { host = \"db\"; }; redis = { host = \"cache\"; };"
        "mappings = ({ name = \"user\"; table = \"app.users\"; key = \"user:{id}\"; });",
        -1, NULL));
    fixture->config = config_load(path, NULL);
    g_unlink(path);
    g_assert_nonnull(fixture->config);
    fixture->random = g_rand_new_with_seed(1);
    fixture->source =
        source_new(&(SourceSetup){.config = fixture->config, .random = fixture->random});
    run(fixture);
}

static void fixture_clear(SourceFixture *fixture)
{
    source_free(fixture->source);
    checkpoint_free(fixture->checkpoint);
    g_rand_free(fixture->random);
    config_free(fixture->config);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SourceFixture, fixture_clear)

/* The dump skips to the end of the file, and finds nothing to send. */
static void find_nothing(SourceFixture *fixture)
{
    const Event events[] = {
        {.kind = EVENT_ROTATE, .position = {bytes_of_text(FILE_NAME), FIRST_EVENT_OFFSET}},
        {.kind = EVENT_HEARTBEAT, .position = {bytes_of_text(FILE_NAME), END}}};
    for (size_t i = 0; i < G_N_ELEMENTS(events); i++) {
        source_take_event(fixture->source, &events[i], bytes_of_text("raw"));
        run(fixture);
    }
}

/* The tail had published number 4, and crashed before its next checkpoint. */
static bool loses_history_on_successor(unsigned shown)
{
    g_auto(SourceFixture) first = {.server = "old", .shown = 3, .shown_later = 3};
    start(&first);
    g_auto(SourceFixture) second = {
        .stored = {.checkpoint = checkpoint_pack(first.checkpoint), .published = g_ptr_array_new()},
        .server = "new",
        .shown = shown,
        .shown_later = shown};
    g_ptr_array_add(second.stored.published, position_at("old", END - 50, 4, 4));
    start(&second);
    return second.has_lost_history;
}

static void test_a_failover_that_loses_the_commit_is_noticed(void)
{
    g_assert_true(loses_history_on_successor(3));
    g_assert_false(loses_history_on_successor(4));
}

/* The commit may be DDL that the catalog showed already. */
static void test_the_schema_is_doubted_until_the_dump_has_come_to_the_horizon(void)
{
    g_auto(SourceFixture) quiet = {.server = "old", .shown = 3, .shown_later = 3};
    start(&quiet);
    g_assert_true(quiet.checkpoint != NULL && !quiet.checkpoint->tentative);

    g_auto(SourceFixture) busy = {.server = "old", .shown = 3, .shown_later = 4};
    start(&busy);
    g_assert_true(busy.checkpoint != NULL && busy.checkpoint->tentative);
    find_nothing(&busy);
    g_assert_true(busy.checkpoint != NULL && !busy.checkpoint->tentative);
}

static void test_wait_does_not_pass_over_the_commit(void)
{
    g_auto(SourceFixture) fixture = {.server = "old", .shown = 3, .shown_later = 3};
    start(&fixture);
    g_autoptr(Position) without = position_at("old", END, 1, 3);
    g_autoptr(Position) with = position_at("old", END, 1, 4);
    g_assert_true(checkpoint_has_reached(fixture.checkpoint, without, without, NULL));
    g_assert_false(checkpoint_has_reached(fixture.checkpoint, with, with, NULL));

    /* A GTID that is in no binlog must not hold it up for ever. */
    find_nothing(&fixture);
    g_assert_true(checkpoint_has_reached(fixture.checkpoint, with, with, NULL));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/source/a-failover-that-loses-the-commit-is-noticed",
                    test_a_failover_that_loses_the_commit_is_noticed);
    g_test_add_func("/source/the-schema-is-doubted-until-the-dump-has-come-to-the-horizon",
                    test_the_schema_is_doubted_until_the_dump_has_come_to_the_horizon);
    g_test_add_func("/source/wait-does-not-pass-over-the-commit",
                    test_wait_does_not_pass_over_the_commit);
    return g_test_run();
}
