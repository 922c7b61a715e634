#include "cachetail/redis/connection.h"
#include "cachetail/redis/guard.h"
#include "cachetail/redis/router.h"

static void test_slots(void)
{
    /* The check value of CRC-16/XMODEM is 0x31c3. */
    g_assert_cmpuint(slot_of(bytes_of_text("123456789")), ==, 0x31c3);
    g_assert_cmpuint(slot_of(bytes_of_text("a{123456789}b{c}")), ==, 0x31c3);
    g_assert_cmpuint(slot_of(bytes_of_text("{}{123456789}")), !=, 0x31c3);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        g_autofree char *tag = g_strdup_printf("%u", slot_tag(slot));
        g_assert_cmpuint(slot_of(bytes_of_text(tag)), ==, slot);
    }
}

static void test_a_guard_shares_its_slot_and_leads_back(void)
{
    g_autoptr(GRand) chance = g_rand_new_with_seed(1);
    g_autoptr(GString) guard = g_string_new(NULL);
    g_autoptr(GString) again = g_string_new(NULL);
    for (int round = 0; round < 20000; round++) {
        char text[6];
        Bytes key = bytes_of(text, g_rand_int_range(chance, 0, sizeof text + 1));
        for (size_t i = 0; i < key.len; i++)
            text[i] = "ab{}"[g_rand_int_range(chance, 0, 5)];
        bool guarded = guard_name(key, guard);
        g_assert_true(guarded == guard_exists(key));
        if (!guarded) {
            g_assert_true(key.len == 0 || memchr(text, '}', key.len) != NULL);
            continue;
        }
        g_assert_cmpuint(slot_of(bytes_of_string(guard)), ==, slot_of(key));
        Bytes keys[2];
        bool found = false;
        for (size_t i = guard_keys(bytes_of_string(guard), keys); i-- > 0;) {
            found |= bytes_equal(keys[i], key);
            g_assert_true(guard_name(keys[i], again) && g_string_equal(again, guard));
        }
        g_assert_true(found);
    }
}

static Topology *ring_of(RedisConfig *config, Endpoint nodes[static 2])
{
    *config = (RedisConfig){.mode = REDIS_RING, .nodes = {nodes, 2}, .hash = "md5"};
    g_autoptr(Router) router = router_new(config, NULL);
    return router_topology(router, NULL);
}

static void test_the_ring_leaves_port_11211_out_of_names(void)
{
    Endpoint plain[] = {{"a", 11211, 1, .label = "a:11211"}, {"b", 6379, 2, .label = "b:6379"}};
    Endpoint named[] = {{"x", 1, 1, "x:1", .alias = "a"}, {"y", 1, 2, "y:1", .alias = "b:6379"}};
    RedisConfig configs[2];
    g_autoptr(Topology) one = ring_of(&configs[0], plain);
    g_autoptr(Topology) other = ring_of(&configs[1], named);
    for (uint32_t number = 0; number < 1000; number++) {
        Bytes key = bytes_of(&number, sizeof number);
        g_assert_cmpint(topology_route(one, key), ==, topology_route(other, key));
    }
}

static void test_errors_that_are_not_known_are_retried(void)
{
    g_assert_cmpint(redis_classify("READONLY You can't write"), ==, REDIS_FAULT_NOT_MASTER);
    g_assert_cmpint(redis_classify("MOVED 1 :6379"), ==, REDIS_FAULT_MOVED);
    g_assert_cmpint(redis_classify("OOM command not allowed"), ==, REDIS_FAULT_RETRY);
    g_assert_cmpint(redis_classify("ASKEW"), ==, REDIS_FAULT_RETRY);
    g_assert_cmpint(redis_classify("ERR CROSSSLOT Keys in request"), ==, REDIS_FAULT_REFUSED);
    g_assert_true(redis_wants_one_slot("CROSSSLOT Keys in request don't hash to the same slot"));
    g_assert_true(redis_wants_one_slot("ERR 'EVAL' command keys must in same slot"));
    g_assert_false(redis_wants_one_slot("NOPERM no permissions to access the 'CROSSSLOT' key"));
    const char *lasting[] = {"NOPERM no", "ERR unknown command", "UNSUPPORTED role", "no such"};
    const char *passing[] = {"LOADING the data", "BUSY in a script", "NOAUTH first", "MOVED 1 :2",
                             "ERR max number of clients reached"};
    for (size_t i = 0; i < G_N_ELEMENTS(lasting); i++)
        g_assert_true(redis_refusal_lasts(bytes_of_text(lasting[i])));
    for (size_t i = 0; i < G_N_ELEMENTS(passing); i++)
        g_assert_false(redis_refusal_lasts(bytes_of_text(passing[i])));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/redis/slots", test_slots);
    g_test_add_func("/redis/guards", test_a_guard_shares_its_slot_and_leads_back);
    g_test_add_func("/redis/ring-names", test_the_ring_leaves_port_11211_out_of_names);
    g_test_add_func("/redis/errors", test_errors_that_are_not_known_are_retried);
    return g_test_run();
}
