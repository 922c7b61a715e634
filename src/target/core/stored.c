#include "cachetail/target/stored.h"

#include "cachetail/base/message.h"

char *progress_name(unsigned partition)
{
    return g_strdup_printf("progress/%u", partition);
}

char *progress_watermark_key(const Config *config, unsigned partition, const Topology *topology,
                             size_t node)
{
    g_autofree char *name = g_strdup_printf("watermark/%s/%u", config->name, partition);
    return topology_own_key(topology, node, name);
}

void progress_free(Pb__Progress *progress)
{
    if (progress != NULL)
        pb__progress__free_unpacked(progress, NULL);
}

static Pb__Progress *unpack(GBytes *packed)
{
    return pb__progress__unpack(NULL, g_bytes_get_size(packed), g_bytes_get_data(packed, NULL));
}

Pb__Progress *progress_unpack(GBytes *value, const char *journal_id)
{
    if (value == NULL)
        return NULL;
    g_autoptr(Pb__Progress) stored = unpack(value);
    if (stored != NULL && g_str_equal(stored->journal, journal_id))
        return g_steal_pointer(&stored);
    Pb__Progress blank = PB__PROGRESS__INIT;
    blank.journal = stored != NULL ? stored->journal : "";
    g_autoptr(GBytes) packed = message_pack(&blank.base);
    return unpack(packed);
}

GHashTable *state_values_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
}

struct SweepControls {
    bool paused;
    /* By mapping, or "" for all: the offset before which its sweeps are cancelled. */
    GHashTable *cancelled_before;
};

SweepControls *sweep_controls_new(GHashTable *values, const char *journal_id)
{
    SweepControls *controls = g_new(SweepControls, 1);
    *controls = (SweepControls){g_hash_table_contains(values, SWEEPS_PAUSED_NAME),
                                g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    GHashTableIter each;
    g_hash_table_iter_init(&each, values);
    for (void *name, *value; g_hash_table_iter_next(&each, &name, &value);) {
        if (!g_str_has_prefix(name, SWEEPS_CANCELLED_PREFIX))
            continue;
        Bytes bytes = bytes_of_block(value);
        Pb__SweepCancellation *stored = pb__sweep_cancellation__unpack(NULL, bytes.len, bytes.data);
        if (stored != NULL && g_str_equal(stored->journal, journal_id))
            g_hash_table_insert(controls->cancelled_before,
                                g_strdup((char *)name + strlen(SWEEPS_CANCELLED_PREFIX)),
                                g_memdup2(&stored->before_offset, sizeof(int64_t)));
        pb__sweep_cancellation__free_unpacked(stored, NULL);
    }
    return controls;
}

void sweep_controls_free(SweepControls *controls)
{
    if (controls != NULL)
        g_hash_table_unref(controls->cancelled_before);
    g_free(controls);
}

bool sweep_controls_paused(const SweepControls *controls)
{
    return controls->paused;
}

static bool cancels(const SweepControls *controls, const char *mapping, int64_t offset)
{
    const int64_t *before = g_hash_table_lookup(controls->cancelled_before, mapping);
    return before != NULL && offset < *before;
}

bool sweep_controls_cancelled(const SweepControls *controls, const Pb__PendingSweep *sweep)
{
    return cancels(controls, "", sweep->last_offset) ||
           cancels(controls, sweep->sweep->mapping, sweep->last_offset);
}

Pb__Record *shapes_unpack(GHashTable *values)
{
    GBytes *value = g_hash_table_lookup(values, SHAPES_NAME);
    return value != NULL ? record_unpack(bytes_of_block(value), NULL) : NULL;
}

/* A record for each, since all of them together may be too large for one. */
PackedRecords *sweeps_pack(Pb__Sweep *const *sweeps, size_t count, const SweepOrder *order)
{
    PackedRecords *records = packed_records_new();
    for (size_t i = 0; i < MAX(count, 1); i++) {
        Pb__Sweep sweep = count > 0 ? *sweeps[i] : (Pb__Sweep)PB__SWEEP__INIT;
        sweep.cause = order->cause;
        sweep.reason = (char *)order->reason;
        Pb__Record record = PB__RECORD__INIT;
        record.time = order->wall;
        record.recovery = order->recovery;
        record.sweeps = &(Pb__Sweep *){&sweep};
        record.n_sweeps = count > 0;
        packed_records_add(records, 0, &record);
    }
    return records;
}
