#include "shortcut.h"

#include "cachetail/mapping/content.h"

/* A batch that grows past this is a bulk change or a backlog, for which the apply role's queues
 * are the faster way. */
#define MOST_KEYS 1024

struct Shortcut {
    GHashTable *mappings; /* the quarks of those whose first pass is only a delete */
    BatchEntry offered[MOST_KEYS];
};

Shortcut *shortcut_new(const SourceSetup *setup)
{
    const Config *config = setup->config;
    if (!setup->deletes_early || config->delete_rate > 0)
        return NULL;
    Shortcut *shortcut = g_new(Shortcut, 1);
    shortcut->mappings = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        if (!mapping->refresh && !mapping->primary_after_write && !bloom_is_on(mapping))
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
    g_free(shortcut);
}

static bool may_take(const Shortcut *shortcut, BatchEntry entry)
{
    return g_hash_table_contains(shortcut->mappings, GUINT_TO_POINTER(entry.mapping));
}

const BatchEntry *shortcut_offer(Shortcut *shortcut, const Batch *batch, ShortcutProgress *progress)
{
    size_t end = batch_count_keys(batch);
    if (shortcut == NULL || end > MOST_KEYS) {
        progress->closed = true;
        return NULL;
    }
    progress->offered = 0;
    for (; progress->seen < end; progress->seen++) {
        BatchEntry entry = batch_key(batch, progress->seen);
        if (may_take(shortcut, entry))
            shortcut->offered[progress->offered++] = entry;
    }
    return progress->offered > 0 ? shortcut->offered : NULL;
}

void shortcut_answer(Batch *batch, ShortcutProgress *progress, bool taken, uint64_t first)
{
    g_assert(progress->offered > 0 && !progress->closed);
    if (!taken) {
        progress->closed = true;
        return;
    }
    if (progress->taken == 0)
        progress->first = first;
    progress->taken += progress->offered;
    batch_seal(batch); /* a later change to the same key needs a first pass of its own */
}

bool shortcut_took_all(const ShortcutProgress *progress)
{
    return !progress->closed && progress->taken > 0 && progress->taken == progress->seen;
}

void shortcut_mark_gone(const Shortcut *shortcut, Batch *batch, size_t gone)
{
    for (size_t i = 0; gone > 0; i++)
        if (may_take(shortcut, batch_key(batch, i))) {
            batch_mark_deleted(batch, i);
            gone--;
        }
}
