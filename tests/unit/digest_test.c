#include "cachetail/base/digest.h"

#define NAMES 30000

static Digest digest_of_number(uint32_t number)
{
    char text[32];
    g_snprintf(text, sizeof text, "a name, %u", number);
    return digest_of(bytes_of_text(text), 0);
}

/* It fills and empties, twice, and at each step agrees with a plain array. */
static void test_map(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(DigestMap) map = digest_map_new();
    g_autofree uint32_t *values = g_new0(uint32_t, NAMES);
    size_t count = 0;
    for (uint32_t step = 1; step < 16 * NAMES; step++) {
        uint32_t name = g_rand_int_range(random, 0, NAMES);
        const uint32_t *found = digest_map_find(map, digest_of_number(name));
        g_assert_cmpuint(found != NULL ? *found : 0, ==, values[name]);
        bool fills = step / (4 * NAMES) % 2 == 0;
        bool puts = (g_rand_int_range(random, 0, 20) > 0) == fills;
        count += puts - (values[name] != 0);
        values[name] = puts ? step : 0;
        if (puts)
            digest_map_put(map, digest_of_number(name), step);
        else
            digest_map_remove(map, digest_of_number(name));
        g_assert_cmpuint(digest_map_count(map), ==, count);
    }
}

static void test_every_byte_counts(void)
{
    g_autoptr(DigestMap) map = digest_map_new();
    size_t count = 0;
    for (size_t length = 0; length < 40; length++) {
        for (size_t place = 0; place <= length; place++) {
            uint8_t name[40] = {0};
            name[place] = 1;
            for (uint64_t salt = 0; salt < 2; salt++, count++)
                digest_map_put(map, digest_of(bytes_of(name, length), salt), 0);
        }
    }
    g_assert_cmpuint(digest_map_count(map), ==, count);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/digest/map", test_map);
    g_test_add_func("/digest/every-byte-counts", test_every_byte_counts);
    return g_test_run();
}
