#include "cachetail/binlog/position.h"

#include <string.h>

/* `gtids` is NULL for a position that has none. */
static Position *make(const char *server, const char *file, uint64_t offset, const char *gtids)
{
    Position *position = position_new(FLAVOR_MARIADB, server, file, offset);
    if (gtids) {
        g_autoptr(GtidSet) set = gtid_set_parse(FLAVOR_MARIADB, gtids, NULL);
        gtid_set_union(position->gtids, set);
        position->has_gtids = true;
    }
    return position;
}

static void assert_position(const Position *position, const char *expected)
{
    g_autofree char *text = position_format(position);
    g_assert_cmpstr(text, ==, expected);
}

static void test_file_order(void)
{
    const char *files[] = {"a.b.000009", "a.b.000010", "a.b.099999", "a.b.999999", "a.b.1000000"};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        for (size_t j = 0; j < G_N_ELEMENTS(files); j++) {
            int order = position_compare_files(files[i], files[j]);
            g_assert_cmpint((order > 0) - (order < 0), ==, (i > j) - (i < j));
        }
}

static void test_reached(void)
{
    static const struct {
        const char *server, *file;
        uint64_t offset;
        const char *gtids;
        bool reached;
    } cases[] = {
        {"a", "log.999999", 5000000000, NULL, true},
        {"a", "log.999999", 4999999999, "0-1-7", false},
        {"a", "log.1000000", 4, NULL, true},
        {"a", "renamed.999999", 6000000000, NULL, false},
        {"a", "", 0, "0-1-7", true},
        {"b", "log.1000000", 4, NULL, false},
        {"b", "log.1000000", 4, "0-1-6", false},
        {"b", "log.000001", 4, "0-2-8", true},
    };
    g_autoptr(Position) wanted = make("a", "log.999999", 5000000000, "0-1-7");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Position) have =
            make(cases[i].server, cases[i].file, cases[i].offset, cases[i].gtids);
        g_assert_cmpint(position_reached(have, wanted), ==, cases[i].reached);
    }
}

static void test_merge(void)
{
    g_autoptr(Position) into = make("a", "log.000001", 900, "0-1-7");
    g_autoptr(Position) later = make("a", "log.000002", 4, "1-1-2");
    g_autoptr(Position) bare = make("b", "log.000003", 4, NULL);
    g_autoptr(Position) promoted = make("b", "log.000003", 4, "0-2-8");
    g_assert_true(position_merge(into, later));
    g_assert_false(position_merge(into, bare));
    assert_position(into, "log.000002:4 (GTIDs 0-1-7,1-1-2)");
    g_assert_true(position_merge(into, promoted));
    assert_position(into, "GTIDs 0-2-8,1-1-2");
    g_assert_true(position_merge(promoted, bare));
    assert_position(promoted, "log.000003:4");
}

static Position *make_random(GRand *random)
{
    g_autofree char *gtids =
        g_strdup_printf("%d-1-%d", g_rand_int_range(random, 0, 2), g_rand_int_range(random, 1, 4));
    const char *files[] = {"", "log.999999", "log.1000000"};
    const char *server = g_rand_boolean(random) ? "a" : "b";
    const char *file = files[g_rand_int_range(random, 0, 3)];
    uint64_t offset = g_rand_int_range(random, 4, 7);
    return make(server, file, offset, g_rand_int_range(random, 0, 4) ? gtids : NULL);
}

static void test_merge_stands_for_both(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int merges = 0;
    for (int round = 0; round < 2000; round++) {
        g_autoptr(Position) a = make_random(random);
        g_autoptr(Position) b = make_random(random);
        g_autoptr(Position) merged = position_copy(a);
        if (position_merge(merged, b)) {
            g_assert_true(position_reached(merged, a) && position_reached(merged, b));
            merges++;
        } else {
            g_autofree char *before = position_format(a);
            assert_position(merged, before);
        }
    }
    g_assert_cmpint(merges, >, 500);
}

static void test_message(void)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Position) position = make("a", "log\n.000001", 5000000000, "0-1-7");
    Pb__Position *message = position_to_pb(position);
    g_autoptr(Position) read = position_from_pb(message, &error);
    g_assert_no_error(error);
    g_assert_cmpstr(read->server, ==, "a");
    assert_position(read, "log\\x0a.000001:5000000000 (GTIDs 0-1-7)");

    message->flavor = PB__POSITION__FLAVOR__MYSQL;
    g_assert_null(position_from_pb(message, NULL));
    message->flavor = (Pb__Position__Flavor)9;
    g_assert_null(position_from_pb(message, &error));
    g_assert_nonnull(strstr(error->message, "flavor 9"));
    position_pb_free(message);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/position/file-order", test_file_order);
    g_test_add_func("/position/reached", test_reached);
    g_test_add_func("/position/merge", test_merge);
    g_test_add_func("/position/merge-stands-for-both", test_merge_stands_for_both);
    g_test_add_func("/position/message", test_message);
    return g_test_run();
}
