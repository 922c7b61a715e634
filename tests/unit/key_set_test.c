#include "cachetail/base/hash.h"
#include "cachetail/base/key_set.h"

static void test_numbers_keys_as_they_come(void)
{
    KeySet set = {0};
    g_assert_cmpuint(key_set_find(&set, bytes_of_text("")), ==, SIZE_MAX);
    for (size_t count = 5000; count > 0; count /= 7) {
        key_set_reset(&set);
        for (size_t i = 0; i < 2 * count; i++) {
            size_t number = i % count;
            Bytes key = bytes_of(&number, sizeof number);
            g_assert_cmpuint(key_set_find(&set, key), ==, i < count ? SIZE_MAX : number);
            g_assert_cmpuint(key_set_add(&set, key), ==, number);
            g_assert_true(bytes_equal(key_set_at(&set, number), key));
        }
        g_assert_cmpuint(set.count, ==, count);
    }
    key_set_clear(&set);
}

static void test_every_byte_counts_in_the_hash(void)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    for (size_t length = 0; length <= 50; length++) {
        for (size_t place = 0; place <= length; place++) {
            uint8_t key[51] = {0};
            key[place] = 1; /* the last place lies outside, and leaves all zeros */
            uint64_t hash = bytes_hash(bytes_of(key, length));
            g_assert_true(g_hash_table_add(seen, g_memdup2(&hash, sizeof hash)));
        }
    }
}

static void test_a_seed_fixes_the_hash(void)
{
    Bytes key = bytes_of_text("user:1");
    bytes_hash_seed(1);
    uint64_t first = bytes_hash(key);
    bytes_hash_seed(2);
    g_assert_cmpuint(bytes_hash(key), !=, first);
    bytes_hash_seed(1);
    g_assert_cmpuint(bytes_hash(key), ==, first);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/key-set/numbers", test_numbers_keys_as_they_come);
    g_test_add_func("/hash/every-byte", test_every_byte_counts_in_the_hash);
    g_test_add_func("/hash/seed", test_a_seed_fixes_the_hash);
    return g_test_run();
}
