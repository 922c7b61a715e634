#include "cachetail/target/stored_io.h"

#include "cachetail/base/message.h"

GHashTable *state_values_read(Journal *journal, const char *prefix, GError **error)
{
    g_autoptr(GPtrArray) items = journal_select(journal, KV_STATE, bytes_of_text(prefix), error);
    GHashTable *values = items != NULL ? state_values_new() : NULL;
    for (guint i = 0; items != NULL && i < items->len; i++) {
        const KvItem *item = items->pdata[i];
        g_hash_table_insert(values, g_strndup((const char *)item->name.data, item->name.len),
                            g_bytes_new(item->value.data, item->value.len));
    }
    return values;
}

bool progress_load(Journal *journal, unsigned partition, Pb__Progress **progress, GError **error)
{
    g_autofree char *name = progress_name(partition);
    g_autoptr(GBytes) value = NULL;
    if (!journal_get(journal, name, &value, error))
        return false;
    *progress = progress_unpack(value, journal_id(journal));
    return true;
}

bool freshness_load(Journal *journal, Pb__Freshness **stored, GError **error)
{
    g_autoptr(GBytes) value = NULL;
    if (!journal_get(journal, FRESHNESS_NAME, &value, error))
        return false;
    Bytes bytes = value != NULL ? bytes_of_block(value) : (Bytes){0};
    *stored = value != NULL ? pb__freshness__unpack(NULL, bytes.len, bytes.data) : NULL;
    return true;
}

bool sweep_controls_pause(Journal *journal, bool paused, GError **error)
{
    KvItem item = {bytes_of_text(SWEEPS_PAUSED_NAME),
                   paused ? bytes_of_text("1") : bytes_of(NULL, 0)};
    return journal_put(journal, KV_STATE, &item, 1, error);
}

bool sweep_controls_cancel(Journal *journal, const char *mapping, GError **error)
{
    Pb__SweepCancellation cancellation = PB__SWEEP_CANCELLATION__INIT;
    cancellation.journal = (char *)journal_id(journal);
    Stretch kept = {0};
    if (!journal_bounds(journal, 0, 1, &kept, error))
        return false;
    cancellation.before_offset = kept.to;
    g_autofree char *name = g_strconcat(SWEEPS_CANCELLED_PREFIX, mapping, NULL);
    g_autoptr(GBytes) packed = message_pack(&cancellation.base);
    KvItem item = {bytes_of_text(name), bytes_of_block(packed)};
    return journal_put(journal, KV_STATE, &item, 1, error);
}

Pb__Record *sweep_shapes_read(Journal *journal, GError **error)
{
    g_autoptr(GBytes) value = NULL;
    if (!journal_get(journal, SHAPES_NAME, &value, error))
        return NULL;
    return record_unpack(value != NULL ? bytes_of_block(value) : bytes_of_text(""), error);
}
