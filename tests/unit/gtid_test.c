#include "cachetail/binlog/gtid.h"

#include "cachetail/base/bytes.h"

#define A "3e11fa47-71ca-11e1-9e33-c80aa9429562"
#define B "ff000000-0000-0000-0000-000000000001"

static GtidSet *parse(Flavor flavor, const char *text)
{
    g_autoptr(GError) error = NULL;
    GtidSet *set = gtid_set_parse(flavor, text, &error);
    g_assert_no_error(error);
    return set;
}

static void assert_set(const GtidSet *set, const char *expected)
{
    g_autofree char *text = gtid_set_format(set);
    g_assert_cmpstr(text, ==, expected);
}

static void test_text(void)
{
    static const struct {
        Flavor flavor;
        const char *text, *formatted;
    } cases[] = {
        {FLAVOR_MYSQL, " \n", ""},
        {FLAVOR_MYSQL, B ":3,\n" A ":7:1-5", A ":1-5:7," B ":3"},
        {FLAVOR_MYSQL, "3E11FA47-71CA-11E1-9E33-C80AA9429562:1-3:4:2-9," A ":10", A ":1-10"},
        {FLAVOR_MYSQL, A ":Zed:1:3:_a1:2," A ":4," B ":zed:1", A ":4:_a1:2:zed:1:3," B ":zed:1"},
        {FLAVOR_MYSQL, A ":1-9223372036854775806", A ":1-9223372036854775806"},
        {FLAVOR_MARIADB, "", ""},
        {FLAVOR_MARIADB, "10-1-3, 2-9-7,2-1-4", "2-9-7,10-1-3"},
        {FLAVOR_MARIADB, "4294967295-1-18446744073709551615", "4294967295-1-18446744073709551615"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GtidSet) set = parse(cases[i].flavor, cases[i].text);
        assert_set(set, cases[i].formatted);
    }
}

static void assert_refused(Flavor flavor, const char *text)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(gtid_set_parse(flavor, text, &error));
    g_assert_nonnull(strstr(error->message, "in a GTID set, but expected"));
}

static void test_bad_text(void)
{
    const char *mysql[] = {"0-1-7",
                           "3e11f",
                           A ":",
                           A ":0",
                           A ":5-4",
                           A ":1-",
                           A ":1 x",
                           A ":1" B,
                           A ":9223372036854775807",
                           A ":a23456789012345678901234567890123:1"};
    const char *mariadb[] = {A, "0-1", "0-1-", "4294967296-1-1", "0-1-18446744073709551616"};
    for (size_t i = 0; i < G_N_ELEMENTS(mysql); i++)
        assert_refused(FLAVOR_MYSQL, mysql[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(mariadb); i++)
        assert_refused(FLAVOR_MARIADB, mariadb[i]);
}

static void test_mariadb(void)
{
    g_autoptr(GtidSet) set = parse(FLAVOR_MARIADB, "0-1-7,5-1-2");
    g_autoptr(GtidSet) other = parse(FLAVOR_MARIADB, "0-2-6,3-2-1");
    g_assert_false(gtid_set_contains(set, other));
    gtid_set_union(set, other);
    assert_set(set, "0-1-7,3-2-1,5-1-2");
    g_assert_true(gtid_set_contains(set, other));
    gtid_set_add(set, &(Gtid){.domain = 0, .server = 4, .number = 3});
    gtid_set_add(set, &(Gtid){.domain = 4, .server = 4, .number = 9});
    assert_set(set, "0-4-3,3-2-1,4-4-9,5-1-2");
    g_assert_false(gtid_set_contains(set, other));
}

static void assert_encoding(const char *text, const char *expected)
{
    g_autoptr(GtidSet) set = parse(FLAVOR_MYSQL, text);
    g_autoptr(GString) bytes = g_string_new("");
    g_autoptr(GString) hex = g_string_new("");
    gtid_set_encode(set, bytes);
    for (size_t i = 0; i < bytes->len; i++)
        g_string_append_printf(hex, "%02x", (uint8_t)bytes->str[i]);
    g_assert_cmpstr(hex->str, ==, expected);
}

#define N(byte) #byte "00000000000000"
#define B_BYTES "ff000000000000000000000000000001"

static void test_encoding(void)
{
    assert_encoding("", N(00));
    assert_encoding(B ":1-5:7", N(01) B_BYTES N(02) N(01) N(06) N(07) N(08));
    assert_encoding(B ":2:ab:3", "0102000000000001" B_BYTES "00" N(01) N(02) N(03) B_BYTES
                    "046162" N(01) N(03) N(04));
}

enum {
    SOURCES = 4,
    NUMBERS = 12
};

static Gtid gtid_of_bit(int bit)
{
    int source = bit / NUMBERS;
    return (Gtid){.uuid = {source / 2}, .tag = {source % 2 ? 't' : 0}, .number = bit % NUMBERS + 1};
}

/* Fills the set at random, and returns its members as bits. */
static uint64_t fill(GtidSet *set, GRand *random, int most)
{
    uint64_t bits = 0;
    gtid_set_clear(set);
    for (int count = g_rand_int_range(random, 0, most); count > 0; count--) {
        int bit = g_rand_int_range(random, 0, SOURCES * NUMBERS);
        Gtid gtid = gtid_of_bit(bit);
        gtid_set_add(set, &gtid);
        bits |= UINT64_C(1) << bit;
    }
    return bits;
}

static void assert_members(const GtidSet *set, uint64_t bits)
{
    g_autoptr(GtidSet) one = gtid_set_new(FLAVOR_MYSQL);
    for (int bit = 0; bit < SOURCES * NUMBERS; bit++) {
        Gtid gtid = gtid_of_bit(bit);
        gtid_set_clear(one);
        gtid_set_add(one, &gtid);
        g_assert_cmpint(gtid_set_contains(set, one), ==, bits >> bit & 1);
    }
    g_autofree char *text = gtid_set_format(set);
    g_autoptr(GtidSet) parsed = parse(FLAVOR_MYSQL, text);
    assert_set(parsed, text);
}

static void test_agrees_with_bit_sets(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GtidSet) a = gtid_set_new(FLAVOR_MYSQL);
    g_autoptr(GtidSet) b = gtid_set_new(FLAVOR_MYSQL);
    for (int round = 0; round < 1000; round++) {
        uint64_t a_bits = fill(a, random, 200), b_bits = fill(b, random, 30);
        assert_members(a, a_bits);
        g_assert_cmpint(gtid_set_contains(a, b), ==, (b_bits & ~a_bits) == 0);
        g_autoptr(GtidSet) both = gtid_set_copy(a);
        gtid_set_union(both, b);
        assert_members(both, a_bits | b_bits);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/gtid/text", test_text);
    g_test_add_func("/gtid/bad-text", test_bad_text);
    g_test_add_func("/gtid/mariadb", test_mariadb);
    g_test_add_func("/gtid/encoding", test_encoding);
    g_test_add_func("/gtid/agrees-with-bit-sets", test_agrees_with_bit_sets);
    return g_test_run();
}
