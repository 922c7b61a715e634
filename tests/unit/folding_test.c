#include "cachetail/binlog/folding.h"

static const char *const collations[] = {"utf8mb4_0900_ai_ci", "utf8mb4_0900_as_cs",
                                         "utf8mb4_general_ci", "utf8mb4_german2_ci",
                                         "latin1_swedish_ci",  "utf8mb4_bin"};

static char *fold(const char *collation, const char *text)
{
    GString *out = g_string_new(NULL);
    fold_text(folding_of_collation(collation), bytes_of_text(text), out);
    return g_string_free(out, FALSE);
}

static void test_each_collation_keeps_its_own_answer(void)
{
    static const char *const expected[] = {"ass:b",  "A\xcc\x88ss:B", "as:b",
                                           "aess:b", "\\ss:b",        "Äß:B"};
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(collations); i++) {
        size_t which = i % G_N_ELEMENTS(collations);
        g_autofree char *folded = fold(collations[which], "Äß:B");
        g_assert_cmpstr(folded, ==, expected[which]);
    }
}

/* The first of a pair is worked out, and the second is recalled. */
static void test_a_character_folds_alike_when_it_is_recalled(void)
{
    g_autoptr(GRand) chance = g_rand_new_with_seed(1);
    for (int step = 0; step < 100000; step++) {
        char text[8] = {0};
        g_unichar_to_utf8(g_rand_int_range(chance, 0x80, 0x12000), text);
        const char *collation = collations[step % G_N_ELEMENTS(collations)];
        g_autofree char *first = fold(collation, text), *second = fold(collation, text);
        g_assert_cmpstr(first, ==, second);
        if (g_str_has_suffix(collation, "_bin"))
            g_assert_cmpstr(first, ==, text);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/folding/collations", test_each_collation_keeps_its_own_answer);
    g_test_add_func("/folding/recalled", test_a_character_folds_alike_when_it_is_recalled);
    return g_test_run();
}
