#include "../../src/value/encode.h"
#include "../../src/value/exact_json.h"
#include "cachetail/value/compare.h"

static bool agrees(Format format, const char *loaded, Bytes cached)
{
    char *fields[] = {"a", NULL};
    Content content = {.fields = fields, .format = format};
    Load load = {.state = LOAD_FOUND, .value = bytes_of_text(loaded)};
    redisReply reply = {.type = REDIS_REPLY_STRING, .str = (char *)cached.data, .len = cached.len};
    g_autoptr(GString) field = g_string_new(NULL);
    return compare_value(&content, &load, &reply, &(Difference){.field = field});
}

static void test_columns(void)
{
    static const struct {
        const char *loaded, *cached;
        bool same;
    } cases[] = {
        {"9.90", "9.9", true},
        {"9.90", "\"9.90\"", true},
        {"1200", "1.2E+3", true},
        {"0.05", "5e-2", true},
        {"0.00", "-0", true},
        {"-1", "1", false},
        {"10", "1", false},
        {"18446744073709551615", "18446744073709551614", false},
        {"1", "true", true},
        {"0", "true", false},
        {"null", "false", false},
        {"null", "\"null\"", false},
        {"null", "0", false},
        {"\"1.0\"", "\"1.00\"", false},
        {"\"é😀/\"", "\"\\u00e9\\ud83d\\ude00\\/\"", true},
        {"\"a\\u0000b\"", "\"a\\u0000c\"", false},
        {"{\"x\": 1, \"y\": [2]}", "{\"y\":[2.0],\"x\":1}", true},
        {"{\"x\": 1}", "{\"x\":1,\"y\":2}", false},
        {"[1, 2]", "[2,1]", false},
        {"[1]", "[1,1]", false},
        {"[1]", "\"[1]\"", true},
        {"1", "01", false},
        {"1", "1,", false},
        {"1", "1,\"c\":\"\\ud83d \xff\\ude00\"", true},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *loaded = g_strdup_printf("{\"a\":%s}", cases[i].loaded);
        g_autofree char *cached = g_strdup_printf(" {\"b\": {}, \"a\" : %s}\n", cases[i].cached);
        if (agrees(FORMAT_JSON, loaded, bytes_of_text(cached)) != cases[i].same)
            g_error("%s and %s", loaded, cached);
    }
}

static void test_rows_pair_up_in_any_order(void)
{
    const char *rows = "[{\"a\":1},{\"a\":2},{\"a\":2}]";
    g_assert_true(
        agrees(FORMAT_JSON_ARRAY, rows, bytes_of_text("[{\"a\":2},{\"a\":2},{\"a\":1}]")));
    g_assert_false(
        agrees(FORMAT_JSON_ARRAY, rows, bytes_of_text("[{\"a\":2},{\"a\":1},{\"a\":1}]")));
    g_assert_false(agrees(FORMAT_JSON_ARRAY, rows, bytes_of_text("[{\"a\":1},{\"a\":2}]")));
}

static void test_any_text_survives_encoding(void)
{
    static const char *const pieces[] = {"a", "\"", "\\",   "\n",           "\x01",
                                         "é", "😀",  "\xff", "\xed\xa0\x80", ""};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 5000; round++) {
        g_autoptr(GString) text = g_string_new(NULL), out = g_string_new(NULL);
        for (int i = g_rand_int_range(random, 0, 6); i > 0; i--) {
            const char *piece = pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))];
            bytes_append(text, bytes_of(piece, MAX(strlen(piece), 1)));
        }
        Bytes cell = bytes_of_string(text);
        encode_row(out, FORMAT_JSON,
                   &(SqlRow){0, 1, &(SqlColumn){bytes_of_text("a"), SQL_TEXT}, &cell}, 0);
        json_auto_t *parsed = json_loadb(out->str, out->len, JSON_ALLOW_NUL, NULL);
        const json_t *string = json_object_get(parsed, "a");
        g_assert_nonnull(string);
        g_assert_true(bytes_equal(bytes_of(json_string_value(string), json_string_length(string)),
                                  cell) == bytes_is_utf8(cell));
        g_autofree char *escaped = json_dumps(parsed, JSON_ENSURE_ASCII);
        g_assert_true(agrees(FORMAT_JSON, out->str, bytes_of_text(escaped)));
    }
}

/* The copy has no byte to spare, so that reading past it is caught. */
static void test_damaged_json_is_read_as_jansson_reads_it(void)
{
    const char *sound = "{\"a\":[1.5,-2,\"\\u0041\\n\",null,{}],\"b\":true}";
    const char *marks = "{}[]\",:\\0-.+ t";
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    for (int round = 0; round < 20000; round++) {
        size_t length = strlen(sound) - (round % 4 == 0 ? g_rand_int_range(random, 0, 30) : 0);
        g_autofree char *copy = g_memdup2(sound, length);
        copy[g_rand_int(random) % length] = marks[g_rand_int(random) % strlen(marks)];
        json_auto_t *parsed = json_loadb(copy, length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        Bytes damaged = bytes_of(copy, length);
        json_auto_t *exact = exact_json_read(damaged), *again = exact_json_read(damaged);
        g_assert_true((exact != NULL) == (parsed != NULL));
        g_assert_true(parsed != NULL || !agrees(FORMAT_JSON, sound, damaged));
        g_assert_true(parsed == NULL || json_equal(exact, again));
    }
    g_autofree char *deep = g_strnfill(1000000, '[');
    g_assert_null(exact_json_read(bytes_of_text(deep)));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/compare/columns", test_columns);
    g_test_add_func("/compare/rows", test_rows_pair_up_in_any_order);
    g_test_add_func("/compare/encoding", test_any_text_survives_encoding);
    g_test_add_func("/compare/damage", test_damaged_json_is_read_as_jansson_reads_it);
    return g_test_run();
}
