#include "cachetail/target/stored.h"

#include "cachetail/base/message.h"

char *progress_name(unsigned partition)
{
    return g_strdup_printf("progress/%u", partition);
}

char *progress_watermark_key(const Config *config, unsigned partition, const Topology *topology,
                             size_t node)
{
    g_autofree char *name =
        config->target != NULL
            ? g_strdup_printf("watermark/%s/%s/%u", config->name, config->target, partition)
            : g_strdup_printf("watermark/%s/%u", config->name, partition);
    return topology_own_key(topology, node, name);
}

/* The stride is odd, so that the copies also spread where shards take slots in turn. */
char *progress_watermark_copy_key(const char *key, unsigned copy)
{
    unsigned slot = 240 + copy * (SLOT_COUNT / WATERMARK_COPIES + 1);
    return g_strdup_printf(OWN_KEY_PREFIX "/{%u}/copy%s", slot_tag(slot),
                           strstr(key, "/watermark/"));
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

void freshness_stored_free(Pb__Freshness *stored)
{
    pb__freshness__free_unpacked(stored, NULL);
}

const Pb__MappingFreshness *freshness_find(const Pb__Freshness *stored, const Mapping *mapping)
{
    for (size_t i = 0; stored != NULL && i < stored->n_mappings; i++)
        if (g_str_equal(stored->mappings[i]->fingerprint, mapping_fingerprint(mapping)))
            return stored->mappings[i];
    return NULL;
}

const char *freshness_reason(const Pb__Freshness *stored, const Pb__MappingFreshness *mapping)
{
    if (*mapping->fault != '\0')
        return mapping->fault;
    return *stored->pending != '\0' ? stored->pending : "nothing has renewed it";
}

GHashTable *state_values_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
}

static bool cancels(GHashTable *controls, const char *journal_id, const char *mapping,
                    int64_t offset)
{
    g_autofree char *name = g_strconcat(SWEEPS_CANCELLED_PREFIX, mapping, NULL);
    GBytes *value = g_hash_table_lookup(controls, name);
    if (value == NULL)
        return false;
    Bytes bytes = bytes_of_block(value);
    Pb__SweepCancellation *stored = pb__sweep_cancellation__unpack(NULL, bytes.len, bytes.data);
    bool applies = stored != NULL && g_str_equal(stored->journal, journal_id) &&
                   offset < stored->before_offset;
    pb__sweep_cancellation__free_unpacked(stored, NULL);
    return applies;
}

bool sweep_controls_cancelled(GHashTable *controls, const char *journal_id,
                              const Pb__PendingSweep *sweep)
{
    return cancels(controls, journal_id, "", sweep->last_offset) ||
           cancels(controls, journal_id, sweep->sweep->mapping, sweep->last_offset);
}

Pb__Record *shapes_unpack(GHashTable *values)
{
    GBytes *value = values != NULL ? g_hash_table_lookup(values, SHAPES_NAME) : NULL;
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
        if (order->former_ring != NULL)
            sweep.former_ring = (char *)order->former_ring;
        Pb__Record record = PB__RECORD__INIT;
        record.time = order->wall;
        record.recovery = order->recovery;
        record.sweeps = &(Pb__Sweep *){&sweep};
        record.n_sweeps = count > 0;
        packed_records_add(records, 0, &record);
    }
    return records;
}
