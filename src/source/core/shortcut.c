#include "shortcut.h"

#include "cachetail/mapping/content.h"
#include "cachetail/mapping/filing.h"
#include "cachetail/mapping/sweep.h"

/* A batch that grows past this is a bulk change or a backlog, for which the apply role's queues
 * are the faster way. */
#define MOST_EARLY_KEYS 1024
#define MOST_EARLY_SWEEPS 256

struct Shortcut {
    GHashTable *mappings; /* the quarks of those whose first pass is only a delete */
    BatchEntry offered[MOST_EARLY_KEYS];
    Batch *passed; /* in the last early pass */
};

Shortcut *shortcut_new(const SourceSetup *setup)
{
    const Config *config = setup->config;
    if (!setup->deletes_early || config->delete_rate != 0)
        return NULL;
    Shortcut *shortcut = g_new(Shortcut, 1);
    shortcut->mappings = g_hash_table_new(NULL, NULL);
    shortcut->passed = batch_new();
    for (size_t i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        if (!mapping->refresh && !mapping->primary_after_write && !bloom_is_on(mapping) &&
            mapping->members == NULL)
            g_hash_table_add(shortcut->mappings,
                             GUINT_TO_POINTER(g_quark_from_string(mapping->name)));
    }
    return shortcut;
}

void shortcut_free(Shortcut *shortcut)
{
    if (shortcut == NULL)
        return;
    g_hash_table_unref(shortcut->mappings);
    batch_free(shortcut->passed);
    g_free(shortcut);
}

/* ---- Deletes ---- */

static bool needs_only_delete(const Shortcut *shortcut, BatchEntry entry)
{
    return g_hash_table_contains(shortcut->mappings, GUINT_TO_POINTER(entry.mapping));
}

bool shortcut_offer(Shortcut *shortcut, ShortcutProgress *early, const Batch *batch, int64_t time,
                    ReadAction *action)
{
    size_t end = batch_count_keys(batch);
    if (shortcut == NULL || end > MOST_EARLY_KEYS) {
        early->closed = true;
        return false;
    }
    for (early->offered = 0; early->seen < end; early->seen++) {
        BatchEntry entry = batch_key(batch, early->seen);
        if (needs_only_delete(shortcut, entry))
            shortcut->offered[early->offered++] = entry;
    }
    if (early->offered == 0)
        return false;
    *action =
        (ReadAction){.kind = READ_DELETE_EARLY, .early = {shortcut->offered, early->offered, time}};
    return true;
}

void shortcut_take_answer(ShortcutProgress *early, ChangeSet *changes, bool taken, uint64_t first)
{
    g_assert(early->offered > 0 && !early->closed);
    if (!taken) {
        early->closed = true;
        return;
    }
    if (early->taken == 0)
        early->first = first;
    early->taken += early->offered;
    change_set_seal(changes);
}

void shortcut_mark_gone(const Shortcut *shortcut, ShortcutProgress *early, Batch *batch,
                        size_t count)
{
    g_assert(count <= early->taken);
    early->taken = 0;
    for (size_t i = 0; count > 0; i++)
        if (needs_only_delete(shortcut, batch_key(batch, i))) {
            batch_mark_deleted(batch, i);
            count--;
        }
}

/* ---- Early passes ---- */

bool shortcut_has_more_to_pass(const ShortcutProgress *early, const Batch *batch)
{
    return early->passed_keys < early->seen - early->taken ||
           early->passed_sweeps < batch_count_sweeps(batch);
}

/* False if they are too many, or one of them would have to scan. */
static bool pass_sweeps(Shortcut *shortcut, const Batch *batch, size_t first)
{
    if (batch_count_sweeps(batch) > MOST_EARLY_SWEEPS)
        return false;
    for (size_t i = first; i < batch_count_sweeps(batch); i++) {
        g_autoptr(Pb__Sweep) sweep = batch_unpack_sweep(batch, i);
        if (!sweep_lacks_only_wildcards(sweep))
            return false;
        batch_add_sweep(shortcut->passed, sweep);
    }
    return true;
}

static bool pass_changes(Shortcut *shortcut, ShortcutProgress *early, ChangeSet *changes)
{
    for (size_t i = early->seen; early->passed_keys < early->seen - early->taken;) {
        if (!needs_only_delete(shortcut, batch_key(changes->batch, --i))) {
            batch_copy_key(shortcut->passed, changes->batch, i);
            early->passed_keys++;
        }
    }
    size_t first = early->passed_sweeps;
    early->passed_sweeps = batch_count_sweeps(changes->batch);
    change_set_seal(changes);
    return pass_sweeps(shortcut, changes->batch, first);
}

static bool pass_found(Shortcut *shortcut, const Batch *found)
{
    if (batch_count_keys(found) > MOST_EARLY_KEYS)
        return false;
    for (size_t i = 0; i < batch_count_keys(found); i++)
        batch_copy_key(shortcut->passed, found, i);
    return pass_sweeps(shortcut, found, 0);
}

bool shortcut_next_pass(Shortcut *shortcut, ShortcutProgress *early, ChangeSet *changes,
                        LookupQueue *lookups, PublishAction *action)
{
    batch_reset(shortcut->passed);
    bool has_all = changes == NULL || pass_changes(shortcut, early, changes);
    for (const Batch *found; has_all && (found = lookup_queue_take_news(lookups)) != NULL;)
        has_all = pass_found(shortcut, found);
    early->has_left_some = !has_all;
    *action = (PublishAction){PUBLISH_PASS_EARLY, .pass.batch = shortcut->passed};
    return has_all && !batch_is_empty(shortcut->passed);
}
