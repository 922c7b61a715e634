#include "cachetail/target/sweep_control.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/message.h"
#include "cachetail/journal/record.h"

#define CONTROLS "sweeps/"
#define PAUSED CONTROLS "paused"
/* A name for each, so that commands which run at once cannot undo each other. */
#define CANCELLED CONTROLS "cancelled/"

struct SweepControls {
    const char *journal_id; /* while reading */
    bool paused;
    GHashTable *cancellations; /* by mapping, or "" for all */
};

static void cancellation_free(void *cancellation)
{
    pb__sweep_cancellation__free_unpacked(cancellation, NULL);
}

static bool take_control(const KvItem *item, void *data)
{
    SweepControls *controls = data;
    g_autofree char *name = g_strndup((const char *)item->name.data, item->name.len);
    controls->paused |= strcmp(name, PAUSED) == 0;
    if (!g_str_has_prefix(name, CANCELLED))
        return true;
    Pb__SweepCancellation *cancellation =
        pb__sweep_cancellation__unpack(NULL, item->value.len, item->value.data);
    if (cancellation != NULL && strcmp(cancellation->journal, controls->journal_id) == 0)
        g_hash_table_replace(controls->cancellations, g_strdup(name + strlen(CANCELLED)),
                             cancellation);
    else
        cancellation_free(cancellation);
    return true;
}

SweepControls *sweep_controls_read(Journal *journal, GError **error)
{
    g_autoptr(SweepControls) controls = g_new0(SweepControls, 1);
    controls->journal_id = journal_id(journal);
    controls->cancellations =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, cancellation_free);
    if (!journal_each(journal, KV_STATE, bytes_of_text(CONTROLS), take_control, controls, error))
        return NULL;
    return g_steal_pointer(&controls);
}

void sweep_controls_free(SweepControls *controls)
{
    if (controls != NULL)
        g_hash_table_unref(controls->cancellations);
    g_free(controls);
}

bool sweep_controls_paused(const SweepControls *controls)
{
    return controls->paused;
}

static bool cancels(const Pb__SweepCancellation *cancellation, const Pb__PendingSweep *sweep)
{
    return cancellation != NULL && sweep->last_offset < cancellation->before_offset;
}

bool sweep_controls_cancelled(const SweepControls *controls, const Pb__PendingSweep *sweep)
{
    return cancels(g_hash_table_lookup(controls->cancellations, ""), sweep) ||
           cancels(g_hash_table_lookup(controls->cancellations, sweep->sweep->mapping), sweep);
}

bool sweep_controls_pause(Journal *journal, bool paused, GError **error)
{
    KvItem item = {bytes_of_text(PAUSED), paused ? bytes_of_text("1") : bytes_of(NULL, 0)};
    return journal_put(journal, KV_STATE, &item, 1, error);
}

bool sweep_controls_cancel(Journal *journal, const char *mapping, GError **error)
{
    Pb__SweepCancellation cancellation = PB__SWEEP_CANCELLATION__INIT;
    cancellation.journal = (char *)journal_id(journal);
    if (!journal_bounds(journal, 0, &(int64_t){0}, &cancellation.before_offset, error))
        return false;
    g_autofree char *name = g_strconcat(CANCELLED, mapping, NULL);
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

/* A record for each, since all of them together may be too large for one. */
bool sweeps_append(Journal *journal, Pb__Sweep *const *sweeps, size_t count, const char *reason,
                   Pb__Recovery *recovery, int64_t *end, GError **error)
{
    g_autoptr(GPtrArray) packed = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    size_t records = MAX(count, 1);
    g_autofree JournalEntry *entries = g_new0(JournalEntry, records);
    for (size_t i = 0; i < records; i++) {
        Pb__Sweep sweep = count > 0 ? *sweeps[i] : (Pb__Sweep)PB__SWEEP__INIT;
        sweep.reason = (char *)reason;
        Pb__Record record = PB__RECORD__INIT;
        record.time = clock_wall();
        record.recovery = recovery;
        record.sweeps = &(Pb__Sweep *){&sweep};
        record.n_sweeps = count > 0;
        g_ptr_array_add(packed, message_pack(&record.base));
        entries[i].record = bytes_of_block(packed->pdata[i]);
    }
    if (!journal_append(journal, entries, records, error))
        return false;
    *end = entries[records - 1].offset + 1;
    return true;
}
