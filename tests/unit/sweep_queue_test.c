#include "../../src/target/core/sweep_queue.h"
#include "cachetail/base/clock.h"

#define UNITS 4

static GPtrArray *mappings;
static GHashTable *lanes; /* of the last scan to begin */
static const SlotSet every_unit = {{(1 << UNITS) - 1}};

/* Every key that starts with `prefix`. */
static KeyOwner *keys_of(const char *prefix, GError **error)
{
    Pb__Part literal = PB__PART__INIT;
    Pb__Part rest = PB__PART__INIT;
    literal.literal = (ProtobufCBinaryData){strlen(prefix), (uint8_t *)prefix};
    rest.kind = PB__PART__KIND__ANY;
    Pb__Shape shape = PB__SHAPE__INIT;
    shape.n_parts = 2;
    shape.parts = (Pb__Part *[]){&literal, &rest};
    Pb__Sweep sweep = PB__SWEEP__INIT;
    sweep.mapping = "pages";
    sweep.key = &shape;
    return key_owner_new(&sweep, mappings, error);
}

static void ignore(G_GNUC_UNUSED void *data, G_GNUC_UNUSED const PendingSweep *sweep,
                   G_GNUC_UNUSED const char *event)
{
}

static GPtrArray *begin_scan(SweepQueue *queue, const SlotSet *units, uint64_t *scan)
{
    GPtrArray *sweeps = sweep_queue_begin_scan(queue, units, NULL, scan);
    g_hash_table_remove_all(lanes);
    for (unsigned i = 0; i < sweeps->len; i++)
        g_hash_table_add(lanes, ((PendingSweep *)sweeps->pdata[i])->lane);
    return sweeps;
}

static void add(SweepQueue *queue, const char *prefix, int64_t offset)
{
    Pb__PendingSweep request = PB__PENDING_SWEEP__INIT;
    request.settles = true;
    request.settle_offset = request.last_offset = offset;
    sweep_queue_add(queue, keys_of(prefix, NULL), &request);
}

static bool any_owns(const GPtrArray *sweeps, const char *key)
{
    for (unsigned i = 0; i < sweeps->len; i++)
        if (key_owner_owns(((PendingSweep *)sweeps->pdata[i])->keys, bytes_of_text(key)))
            return true;
    return false;
}

static void test_a_sweep_of_everything_is_refused(void)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(keys_of("", &error));
    g_assert_nonnull(error);
}

static void test_a_stream_of_one_shape_does_not_hold_back_the_first(void)
{
    SweepQueue *queue = sweep_queue_new(UNITS, 4096, 0, ignore, NULL);
    add(queue, "a:", 0);
    for (int64_t offset = 1; offset < 4; offset++) {
        uint64_t scan = 0;
        g_ptr_array_unref(begin_scan(queue, &every_unit, &scan));
        add(queue, "a:", offset);
        g_assert_cmpint(sweep_queue_lowest_offset(queue, NULL), ==, offset - 1);
        sweep_queue_end_scan(queue, &every_unit, lanes, scan);
        g_assert_cmpint(sweep_queue_lowest_offset(queue, NULL), ==, offset);
    }
    sweep_queue_free(queue);
}

static void test_too_many_merge_into_the_broad_one(void)
{
    SweepQueue *queue = sweep_queue_new(UNITS, 4096, 0, ignore, NULL);
    add(queue, "b:1:", 6);
    unsigned unmerged = 0;
    for (int number = 0; number < 10000; number++) {
        g_autofree char *prefix = g_strdup_printf("a:%d:", number);
        add(queue, prefix, 5 + number);
        unmerged++;
        if (!sweep_queue_overflows(queue))
            continue;
        unmerged = 0;
        g_autoptr(GPtrArray) broad = g_ptr_array_new_with_free_func((GDestroyNotify)key_owner_free);
        g_ptr_array_add(broad, keys_of("a:", NULL));
        sweep_queue_merge(queue, broad);
    }
    uint64_t scan = 0;
    g_autoptr(GPtrArray) sweeps = begin_scan(queue, &every_unit, &scan);
    g_assert_cmpuint(sweeps->len, ==, 2 + unmerged);
    g_assert_true(any_owns(sweeps, "a:0:x"));
    g_assert_true(any_owns(sweeps, "a:9999:x") && any_owns(sweeps, "b:1:x"));
    g_assert_cmpint(sweep_queue_lowest_offset(queue, NULL), ==, 5);
    sweep_queue_free(queue);
}

enum {
    STEPS = 200,
    NODES = 3
};

/* The model: which sweeps each unit is still owed, with no merging. */
typedef struct {
    const char *prefixes[STEPS]; /* by offset */
    uint8_t owed[STEPS];         /* a bit for each unit */
    struct {
        GPtrArray *sweeps; /* NULL between scans */
        SlotSet units;
        uint64_t number;
        int began_at;
    } scans[NODES];
} Model;

static void step_node(SweepQueue *queue, Model *model, int node, int step, GRand *chance)
{
    __typeof__(model->scans[0]) *scan = &model->scans[node];
    if (scan->sweeps == NULL) {
        scan->units = (SlotSet){{g_rand_int_range(chance, 1, 1 << UNITS)}};
        scan->sweeps = begin_scan(queue, &scan->units, &scan->number);
        scan->began_at = step;
        return;
    }
    /* Some units moved away meanwhile. */
    if (g_rand_boolean(chance))
        scan->units.bits[0] &= g_rand_int(chance);
    for (int offset = 0; offset < scan->began_at; offset++)
        if (model->owed[offset] != 0 && any_owns(scan->sweeps, model->prefixes[offset]))
            model->owed[offset] &= ~scan->units.bits[0];
    sweep_queue_end_scan(queue, &scan->units, lanes, scan->number);
    g_clear_pointer(&scan->sweeps, g_ptr_array_unref);
}

static void run_model(uint32_t seed)
{
    static const char *const prefixes[] = {"a:", "a:1:", "a:1:2:", "a:2:", "b:"};
    g_autoptr(GRand) chance = g_rand_new_with_seed(seed);
    SweepQueue *queue = sweep_queue_new(UNITS, 4096, 0, ignore, NULL);
    Model model = {0};
    for (int step = 0; step < STEPS; step++) {
        int node = g_rand_int_range(chance, 0, NODES + 1);
        if (node < NODES) {
            step_node(queue, &model, node, step, chance);
        } else {
            model.prefixes[step] = prefixes[g_rand_int_range(chance, 0, G_N_ELEMENTS(prefixes))];
            model.owed[step] = every_unit.bits[0];
            add(queue, model.prefixes[step], step);
        }
        SlotSet asked = {{g_rand_int_range(chance, 1, 1 << UNITS)}};
        int64_t lowest = sweep_queue_lowest_offset(queue, &asked);
        for (int offset = 0; offset <= step && offset < lowest; offset++)
            g_assert_cmpuint(model.owed[offset] & asked.bits[0], ==, 0);
    }
    for (int node = 0; node < NODES; node++)
        g_clear_pointer(&model.scans[node].sweeps, g_ptr_array_unref);
    uint64_t scan = 0;
    g_ptr_array_unref(begin_scan(queue, &every_unit, &scan));
    sweep_queue_end_scan(queue, &every_unit, lanes, scan);
    g_assert_cmpuint(sweep_queue_count(queue), ==, 0);
    sweep_queue_free(queue);
}

static void test_no_sweep_ends_before_every_unit_had_a_later_scan(void)
{
    for (uint32_t seed = 0; seed < 50; seed++)
        run_model(seed);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    mappings = g_ptr_array_new();
    lanes = g_hash_table_new(NULL, NULL);
    g_test_add_func("/sweep-queue/everything", test_a_sweep_of_everything_is_refused);
    g_test_add_func("/sweep-queue/stream", test_a_stream_of_one_shape_does_not_hold_back_the_first);
    g_test_add_func("/sweep-queue/merge", test_too_many_merge_into_the_broad_one);
    g_test_add_func("/sweep-queue/model", test_no_sweep_ends_before_every_unit_had_a_later_scan);
    return g_test_run();
}
