/* Follows DDL through a schema, with a catalog that each test writes by hand. */
#include "cachetail/mapping/sweep.h"
#include "cachetail/schema/schema.h"

#include <glib/gstdio.h>

#define USERS "{ name = \"user\"; table = \"shop.users\"; key = \"user:{id}\"; watch = [\"tag\"]; }"
#define PAIRS "{ name = \"user\"; table = \"shop.users\"; key = \"user:{id}:{tag}\"; }"
#define MEMBERS                                                               \
    "{ name = \"member\"; table = \"shop.users\"; key = \"member:{member}\";" \
    "  keys_from = \"SELECT member FROM members WHERE team = {id}\"; }"
#define LIST                                   \
    "{ name = \"list\"; key = \"list:{tag}\";" \
    "  query = \"SELECT * FROM shop.users WHERE tag = {tag}\"; }"

typedef struct {
    Config *config;
    Schema *schema;
    Batch *sweeps;
    const char *users;  /* the catalog's columns, as "id int,tag int"; NULL if it is missing */
    const char *result; /* those of keys_from */
} DdlFixture;

static CatalogTable *describe(const char *columns)
{
    CatalogTable *table = catalog_table_new();
    table->access = columns != NULL ? TABLE_READABLE : TABLE_ABSENT;
    g_auto(GStrv) each = g_strsplit(columns != NULL ? columns : "", ",", -1);
    for (char **text = each; *text != NULL; text++) {
        g_auto(GStrv) words = g_strsplit(*text, " ", 2);
        const char *charset = strstr(words[1], "char") != NULL ? "utf8mb4" : NULL;
        columns_add(table->columns, words[0], column_new(words[0], words[1], charset, NULL, false));
    }
    return table;
}

static GPtrArray *describe_all(const char *columns, size_t count)
{
    GPtrArray *tables = catalog_tables_new();
    while (tables->len < count)
        g_ptr_array_add(tables, describe(columns));
    return tables;
}

static GPtrArray *describe_result(const char *columns)
{
    g_autoptr(CatalogTable) table = describe(columns);
    return g_ptr_array_ref(table->columns);
}

static void answer_queries(DdlFixture *fixture)
{
    for (SchemaQuery query; schema_next_query(fixture->schema, &query);) {
        SchemaAnswer answer = {0};
        if (query.kind == SCHEMA_LIST_TABLES)
            answer.names = table_names_new();
        else if (query.kind == SCHEMA_READ_RESULT)
            answer.result = describe_result(fixture->result);
        else if (query.kind == SCHEMA_READ_TABLES)
            answer.tables = describe_all(fixture->users, query.table_count);
        else
            answer.end = position_new(FLAVOR_MYSQL, "source", "binlog.000001", 4);
        schema_answer(fixture->schema, &answer, fixture->sweeps);
    }
}

static void fixture_clear(DdlFixture *fixture)
{
    schema_free(fixture->schema);
    batch_free(fixture->sweeps);
    config_free(fixture->config);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DdlFixture, fixture_clear)

/* The table has been read, and is still doubted. */
static DdlFixture start_doubted(const char *mapping, const char *users)
{
    g_autofree char *text = g_strdup_printf(
        "mysql = { host = \"db\"; }; redis = { host = \"cache\"; }; mappings = (%s);", mapping);
    g_autofree char *path = NULL;
    g_autoptr(GError) error = NULL;
    g_close(g_file_open_tmp(NULL, &path, NULL), NULL);
    g_assert_true(g_file_set_contents(path, text, -1, NULL));
    Config *config = config_load(path, &error);
    g_unlink(path);
    g_assert_no_error(error);
    DdlFixture fixture = {config, schema_new(config, false), batch_new(), users, "member int"};
    schema_discover(fixture.schema);
    answer_queries(&fixture);
    return fixture;
}

static DdlFixture start(const char *mapping, const char *users)
{
    DdlFixture fixture = start_doubted(mapping, users);
    schema_confirm(fixture.schema, fixture.sweeps);
    return fixture;
}

/* `now` is what the catalog shows by the time that the tail has come to the statement. */
static void follow(DdlFixture *fixture, const char *text, const char *now)
{
    QueryEvent query = {
        .database = bytes_of_text("shop"), .text = bytes_of_text(text), .strict = true};
    g_auto(Statement) statement = statement_classify(&query, FLAVOR_MYSQL);
    g_assert_cmpint(statement.kind, ==, STATEMENT_DDL);
    for (size_t i = 0; i < statement.change_count; i++)
        schema_apply(fixture->schema, &statement.changes[i], fixture->sweeps);
    fixture->users = now;
    answer_queries(fixture);
}

static const Table *users_of(DdlFixture *fixture)
{
    return schema_track(fixture->schema, "shop", "users");
}

static void assert_columns(DdlFixture *fixture, const char *expected)
{
    const GPtrArray *columns = users_of(fixture)->columns;
    g_autoptr(GString) names = g_string_new(NULL);
    for (unsigned i = 0; i < columns->len; i++)
        g_string_append_printf(names, "%s%s", i > 0 ? " " : "",
                               ((TableColumn *)columns->pdata[i])->name);
    g_assert_cmpstr(names->str, ==, expected);
}

/* Of those since the last call, as "CAUSE shape; CAUSE shape". */
static void assert_sweeps(DdlFixture *fixture, const char *expected)
{
    g_autoptr(GBytes) packed = batch_pack(fixture->sweeps);
    g_autoptr(Pb__Record) record = record_unpack(bytes_of_block(packed), NULL);
    g_autoptr(GString) found = g_string_new(NULL);
    for (size_t i = 0; i < record->n_sweeps; i++) {
        const Pb__Sweep *sweep = record->sweeps[i];
        const ProtobufCEnumValue *cause =
            protobuf_c_enum_descriptor_get_value(&pb__sweep__cause__descriptor, (int)sweep->cause);
        g_autofree char *shape = sweep_text(sweep);
        g_string_append_printf(found, "%s%s %s", i > 0 ? "; " : "", cause->name, shape);
    }
    g_assert_cmpstr(found->str, ==, expected);
    batch_reset(fixture->sweeps);
}

static void test_order_comes_from_the_statements(void)
{
    g_auto(DdlFixture) fixture = start(USERS, "id int,tag int,note int");
    const char *ahead = "tag int,a int,id int,memo int";
    follow(&fixture, "ALTER TABLE users ADD a INT FIRST", ahead);
    assert_columns(&fixture, "a id tag note");
    follow(&fixture, "ALTER TABLE users RENAME COLUMN note TO memo", ahead);
    assert_columns(&fixture, "a id tag memo");
    follow(&fixture, "ALTER TABLE users MODIFY tag INT FIRST", ahead);
    assert_columns(&fixture, "tag a id memo");
    schema_confirm(fixture.schema, fixture.sweeps);
    assert_sweeps(&fixture, "");
}

static void test_only_a_column_that_matters_sweeps_when_dropped(void)
{
    g_auto(DdlFixture) fixture = start(USERS, "id int,tag int,note int");
    follow(&fixture, "ALTER TABLE users DROP note", "id int,tag int");
    assert_sweeps(&fixture, "");
    follow(&fixture, "ALTER TABLE users DROP tag", "id int");
    assert_sweeps(&fixture, "SCHEMA_CHANGE user:<integer>");
}

static void test_a_new_key_type_sweeps_both_shapes(void)
{
    g_auto(DdlFixture) fixture = start(USERS, "id int,tag int");
    follow(&fixture, "ALTER TABLE users MODIFY id CHAR(9)", "id char(9),tag int");
    assert_sweeps(&fixture, "SCHEMA_CHANGE user:<integer>; SCHEMA_CHANGE user:<text>");
}

static void test_a_wider_key_type_sweeps_nothing(void)
{
    g_auto(DdlFixture) fixture = start(USERS, "id int,tag int");
    follow(&fixture, "ALTER TABLE users MODIFY id BIGINT", "id bigint,tag int");
    assert_sweeps(&fixture, "");
}

static void test_a_type_that_came_and_went_is_swept(void)
{
    g_auto(DdlFixture) fixture = start(USERS, "id int,tag int");
    follow(&fixture, "ALTER TABLE users MODIFY id CHAR(9)", "id int,tag int");
    assert_sweeps(&fixture, "");
    follow(&fixture, "ALTER TABLE users MODIFY id INT", "id int,tag int");
    assert_sweeps(&fixture, "SCHEMA_CHANGE user:<text>; SCHEMA_CHANGE user:<integer>");
}

static void test_each_shape_that_two_types_made_is_swept(void)
{
    const char *now = "id int,tag int";
    g_auto(DdlFixture) fixture = start(PAIRS, now);
    follow(&fixture, "ALTER TABLE users MODIFY id CHAR(9)", now);
    follow(&fixture, "ALTER TABLE users MODIFY tag CHAR(9)", now);
    assert_sweeps(&fixture, "SCHEMA_CHANGE user:<text>:<integer>");
}

static void test_a_doubted_order_is_not_followed(void)
{
    const char *ahead = "a int,id int,tag int,z int";
    g_auto(DdlFixture) fixture = start_doubted(USERS, ahead);
    follow(&fixture, "ALTER TABLE users ADD z INT", ahead);
    assert_sweeps(&fixture, "");
    follow(&fixture, "ALTER TABLE users ADD a INT FIRST", ahead);
    assert_sweeps(&fixture, "SCHEMA_CHANGE user:<integer>");
    assert_columns(&fixture, "a id tag z");
}

static void test_the_horizon_shows_ddl_that_was_not_logged(void)
{
    g_auto(DdlFixture) fixture = start(USERS, "id int,tag int");
    follow(&fixture, "ALTER TABLE users ADD z INT", "tag int,id int,z int");
    assert_sweeps(&fixture, "");
    schema_confirm(fixture.schema, fixture.sweeps);
    assert_sweeps(&fixture, "SCHEMA_CHANGE user:<integer>");
    assert_columns(&fixture, "tag id z");
}

static void test_truncate_has_its_own_cause(void)
{
    g_auto(DdlFixture) fixture = start(USERS, "id int,tag int");
    follow(&fixture, "TRUNCATE users", "id int,tag int");
    assert_sweeps(&fixture, "TRUNCATE user:<integer>");
}

static void test_a_new_type_in_keys_from_is_a_schema_change(void)
{
    g_auto(DdlFixture) fixture = start(MEMBERS, "id int");
    fixture.result = "member char(9)";
    follow(&fixture, "ALTER TABLE members MODIFY member CHAR(9)", "id int");
    assert_sweeps(&fixture, "SCHEMA_CHANGE member:<integer>; SCHEMA_CHANGE member:<text>");
}

/* Returns how many mappings were stored as broken. */
static unsigned restart(DdlFixture *fixture)
{
    g_autoptr(GHashTable) broken = g_hash_table_new(NULL, NULL);
    g_autoptr(GBytes) packed = schema_pack(fixture->schema, false, broken);
    schema_free(fixture->schema);
    fixture->schema = schema_new(fixture->config, false);
    g_assert_true(schema_unpack(fixture->schema, packed, fixture->sweeps));
    return g_hash_table_size(broken);
}

static void test_a_dropped_table_is_stored_with_its_last_columns(void)
{
    g_auto(DdlFixture) fixture = start(USERS, "id int,tag int");
    follow(&fixture, "DROP TABLE users", NULL);
    assert_sweeps(&fixture, "SCHEMA_CHANGE user:<integer>");

    g_assert_cmpuint(restart(&fixture), ==, 1);
    g_assert_cmpint(users_of(&fixture)->access, ==, TABLE_ABSENT);
    assert_columns(&fixture, "id tag");
}

static void test_lost_history_sweeps_a_query_whose_types_were_not_stored(void)
{
    g_auto(DdlFixture) fixture = start(LIST, "id int,tag int");
    schema_free(fixture.schema);
    fixture.schema = schema_new(fixture.config, false);

    schema_distrust(fixture.schema, (SweepReason){PB__SWEEP__CAUSE__HISTORY_LOST, "lost"},
                    fixture.sweeps);
    schema_discover(fixture.schema);
    answer_queries(&fixture);

    assert_sweeps(&fixture, "HISTORY_LOST list:<integer>");
}

/* As when the catalog is not the checkpoint's. */
static void test_a_query_is_compared_with_the_stored_tables(void)
{
    g_auto(DdlFixture) fixture = start(LIST, "id int,tag int");
    restart(&fixture);
    schema_mark_all_due(fixture.schema, DUE_ALL);
    answer_queries(&fixture);
    assert_sweeps(&fixture, "");

    restart(&fixture);
    fixture.users = "id int,tag int,added int";
    schema_mark_all_due(fixture.schema, DUE_ALL);
    answer_queries(&fixture);
    assert_sweeps(&fixture, "SCHEMA_CHANGE list:<integer>");
}

static void test_a_query_whose_table_was_missing_at_a_restart_is_swept(void)
{
    g_auto(DdlFixture) fixture = start(LIST, "id int,tag int");
    follow(&fixture, "DROP TABLE users", NULL);
    assert_sweeps(&fixture, "SCHEMA_CHANGE list:<integer>");
    restart(&fixture);

    /* The tail is behind, and never sees the first of these tables. */
    follow(&fixture, "CREATE TABLE users (id int, tag int)", NULL);
    follow(&fixture, "DROP TABLE users", NULL);
    follow(&fixture, "CREATE TABLE users (id int, tag int)", "id int,tag int");
    assert_sweeps(&fixture, "SCHEMA_CHANGE list:<integer>");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/ddl/order-comes-from-the-statements", test_order_comes_from_the_statements);
    g_test_add_func("/ddl/only-a-column-that-matters-sweeps-when-dropped",
                    test_only_a_column_that_matters_sweeps_when_dropped);
    g_test_add_func("/ddl/a-new-key-type-sweeps-both-shapes",
                    test_a_new_key_type_sweeps_both_shapes);
    g_test_add_func("/ddl/a-wider-key-type-sweeps-nothing", test_a_wider_key_type_sweeps_nothing);
    g_test_add_func("/ddl/a-type-that-came-and-went-is-swept",
                    test_a_type_that_came_and_went_is_swept);
    g_test_add_func("/ddl/each-shape-that-two-types-made-is-swept",
                    test_each_shape_that_two_types_made_is_swept);
    g_test_add_func("/ddl/a-doubted-order-is-not-followed", test_a_doubted_order_is_not_followed);
    g_test_add_func("/ddl/the-horizon-shows-ddl-that-was-not-logged",
                    test_the_horizon_shows_ddl_that_was_not_logged);
    g_test_add_func("/ddl/truncate-has-its-own-cause", test_truncate_has_its_own_cause);
    g_test_add_func("/ddl/a-new-type-in-keys-from-is-a-schema-change",
                    test_a_new_type_in_keys_from_is_a_schema_change);
    g_test_add_func("/ddl/a-dropped-table-is-stored-with-its-last-columns",
                    test_a_dropped_table_is_stored_with_its_last_columns);
    g_test_add_func("/ddl/lost-history-sweeps-a-query-whose-types-were-not-stored",
                    test_lost_history_sweeps_a_query_whose_types_were_not_stored);
    g_test_add_func("/ddl/a-query-is-compared-with-the-stored-tables",
                    test_a_query_is_compared_with_the_stored_tables);
    g_test_add_func("/ddl/a-query-whose-table-was-missing-at-a-restart-is-swept",
                    test_a_query_whose_table_was_missing_at_a_restart_is_swept);
    return g_test_run();
}
