#include "cachetail/journal/batch.h"

static Pb__Record *round_trip(Batch *batch)
{
    g_autoptr(GBytes) packed = batch_pack(batch);
    Pb__Record *record =
        record_unpack(bytes_of(g_bytes_get_data(packed, NULL), g_bytes_get_size(packed)), NULL);
    g_assert_nonnull(record);
    return record;
}

static char *describe(const char *mapping, Bytes key, Bytes field)
{
    g_autofree char *key_text = bytes_printable(key);
    g_autofree char *field_text = field.data != NULL ? bytes_printable(field) : g_strdup("none");
    return g_strjoin(" ", mapping, key_text, field_text, NULL);
}

static Bytes random_bytes(GRand *chance, uint8_t *room, int longest)
{
    int length = g_rand_int_range(chance, 0, longest + 1);
    for (int i = 0; i < length; i++)
        room[i] = "\0ab\xff"[g_rand_int_range(chance, 0, 4)];
    return bytes_of(room, length);
}

static void test_holds_each_key_once(void)
{
    g_autoptr(GRand) chance = g_rand_new_with_seed(1);
    g_autoptr(Batch) batch = batch_new();
    const int counts[] = {1, 40000, 3, 0, 129, 5000};
    for (size_t round = 0; round < G_N_ELEMENTS(counts); round++) {
        g_autoptr(GHashTable) model = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        batch_reset(batch);
        for (int i = 0; i < counts[round]; i++) {
            uint8_t key_room[8], field_room[2];
            const char *mapping = g_rand_boolean(chance) ? "one" : "two";
            Bytes key = random_bytes(chance, key_room, 8);
            Bytes field = g_rand_boolean(chance) ? random_bytes(chance, field_room, 2) : NO_FIELD;
            batch_add_key(batch, g_quark_from_string(mapping), key, field);
            g_hash_table_add(model, describe(mapping, key, field));
        }
        g_autoptr(Pb__Record) record = round_trip(batch);
        batch_add_record(batch, record);
        g_assert_cmpuint(batch_count_keys(batch), ==, g_hash_table_size(model));
        g_assert_cmpuint(record_count_keys(record), ==, g_hash_table_size(model));
        g_assert_true(batch_is_empty(batch) == (counts[round] == 0));
        for (RecordKeys keys = {.record = record}; record_next_key(&keys);) {
            g_autofree char *found = describe(keys.mapping, keys.key, keys.field);
            g_assert_true(g_hash_table_remove(model, found));
        }
        g_assert_cmpuint(g_hash_table_size(model), ==, 0);
    }
}

static void test_sealed_keys_may_come_again(void)
{
    g_autoptr(GRand) chance = g_rand_new_with_seed(1);
    g_autoptr(Batch) batch = batch_new();
    g_autoptr(GHashTable) unsealed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    size_t marked = 0;
    for (int round = 0; round < 40; round++) {
        size_t start = batch_count_keys(batch);
        batch_seal(batch);
        for (; marked < start; marked++)
            batch_mark_deleted(batch, marked);
        g_hash_table_remove_all(unsealed);
        for (int i = g_rand_int_range(chance, 1, 1 << (1 + round % 10)); i > 0; i--) {
            uint8_t key_room[5], field_room[1];
            Bytes key = random_bytes(chance, key_room, 5);
            Bytes field = g_rand_boolean(chance) ? random_bytes(chance, field_room, 1) : NO_FIELD;
            batch_add_key(batch, g_quark_from_string("one"), key, field);
            g_hash_table_add(unsealed, describe("one", key, field));
        }
        g_assert_cmpuint(batch_count_keys(batch) - start, ==, g_hash_table_size(unsealed));
    }

    g_autoptr(Pb__Record) record = round_trip(batch);
    g_assert_cmpuint(record_count_keys(record), ==, batch_count_keys(batch));
    record_drop_deleted(record);
    g_assert_cmpuint(record_count_keys(record), ==, g_hash_table_size(unsealed));
    for (RecordKeys keys = {.record = record}; record_next_key(&keys);) {
        g_autofree char *found = describe(keys.mapping, keys.key, keys.field);
        g_assert_true(g_hash_table_remove(unsealed, found));
    }
}

static void test_merges_sweeps(void)
{
    g_autoptr(Batch) batch = batch_new();
    Pb__Shape shape = PB__SHAPE__INIT;
    Pb__Sweep sweep = PB__SWEEP__INIT;
    sweep.key = &shape;
    sweep.reason = "first";
    batch_add_sweep(batch, &sweep);
    sweep.reason = "second";
    batch_add_sweep(batch, &sweep);
    sweep.mapping = "other";
    batch_add_sweep(batch, &sweep);

    g_autoptr(Pb__Record) record = round_trip(batch);
    g_assert_cmpuint(record->n_sweeps, ==, 2);
    g_assert_cmpstr(record->sweeps[0]->reason, ==, "first");
    batch_reset(batch);
    g_assert_cmpuint(batch_size(batch), ==, 0);
    batch_add_record(batch, record);
    g_assert_cmpuint(batch_count_sweeps(batch), ==, 2);
}

/* These are what Kafka's own murmur2 gives. A change would move keys between partitions. */
static void test_hash_is_stable(void)
{
    const unsigned all = 1U << 31; /* partitions, so that only the sign is lost */
    g_assert_cmpint(record_partition_of(bytes_of_text("21"), all), ==, -973932308 & INT32_MAX);
    g_assert_cmpint(record_partition_of(bytes_of_text("abc"), all), ==, 479470107);
    g_assert_cmpint(record_partition_of(bytes_of_text("foobar"), all), ==, -790332482 & INT32_MAX);
}

/* A sort by quarks would cost as much as there are names in the process, and show in the order. */
static void test_packing_owes_nothing_to_quarks(void)
{
    GQuark older = g_quark_from_string("older"), newer = g_quark_from_string("newer");
    g_autoptr(Batch) batch = batch_new();
    batch_add_key(batch, newer, bytes_of_text("a"), NO_FIELD);
    batch_add_key(batch, older, bytes_of_text("b"), NO_FIELD);
    batch_add_key(batch, newer, bytes_of_text("c"), NO_FIELD);
    g_autoptr(Pb__Record) record = round_trip(batch);
    g_assert_cmpuint(record->n_keys, ==, 2);
    g_assert_cmpstr(record->keys[0]->mapping, ==, "newer");
    g_assert_cmpmem(record->keys[0]->text.data, record->keys[0]->text.len, "ac", 2);
}

static void assert_malformed(const char *bytes, size_t length, const char *fault)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(record_unpack(bytes_of(bytes, length), &error));
    g_assert_nonnull(strstr(error->message, fault));
}

static void test_refuses_malformed_records(void)
{
    assert_malformed("\xff", 1, "no Protocol Buffers");
    assert_malformed("\x08\x63", 2, "kind");
    assert_malformed("\x12\x06\x12\x01k\x1a\x01\x02", 8, "add up");
    assert_malformed("\x12\x07\x1a\x05\xff\xff\xff\xff\x0f", 9, "longer");
    assert_malformed("\x12\x07\x1a\x02\x00\x00\x22\x01\x00", 9, "only some");
    assert_malformed("\x1a\x00", 2, "no shape");
    assert_malformed("\x32\x02\x10\x05", 4, "out of order");
}

static void test_damaged_records_stay_within_their_text(void)
{
    g_autoptr(Batch) batch = batch_new();
    batch_add_key(batch, g_quark_from_string("m"), bytes_of_text("user:1"), NO_FIELD);
    batch_add_key(batch, g_quark_from_string("m"), bytes_of_text("h"), bytes_of_text("field"));
    g_autoptr(GBytes) packed = batch_pack(batch);
    g_autoptr(GRand) chance = g_rand_new_with_seed(1);
    int length = (int)g_bytes_get_size(packed);
    unsigned accepted = 0;
    for (int i = 0; i < 20000; i++) {
        g_autofree uint8_t *damaged = g_memdup2(g_bytes_get_data(packed, NULL), length);
        damaged[g_rand_int_range(chance, 0, length)] = g_rand_int(chance);
        g_autoptr(Pb__Record) record = record_unpack(bytes_of(damaged, length), NULL);
        if (record != NULL)
            batch_add_record(batch, record); /* copies every key, under the sanitizer's eye */
        accepted += record != NULL;
    }
    g_assert_true(accepted > 0 && accepted < 20000);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/batch/holds-each-key-once", test_holds_each_key_once);
    g_test_add_func("/batch/sealed-keys", test_sealed_keys_may_come_again);
    g_test_add_func("/batch/merges-sweeps", test_merges_sweeps);
    g_test_add_func("/batch/hash-is-stable", test_hash_is_stable);
    g_test_add_func("/batch/quarks", test_packing_owes_nothing_to_quarks);
    g_test_add_func("/record/refuses-malformed", test_refuses_malformed_records);
    g_test_add_func("/record/damaged", test_damaged_records_stay_within_their_text);
    return g_test_run();
}
