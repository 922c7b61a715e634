#include "shortcut.h"

#include "cachetail/base/clock.h"
#include "cachetail/mapping/mapping.h"
#include "cachetail/target/early_deletes.h"
#include "cachetail/value/bloom.h"

/* A batch that grows past this is a bulk change or a backlog, for which the apply role's queues
 * are the faster way. */
#define MOST_KEYS 1024

struct Shortcut {
    EarlyDeletes *early;
    GHashTable *mappings; /* the quarks of those whose first pass is only a delete */
    BatchEntry offered[MOST_KEYS];
};

Shortcut *shortcut_start(const Config *config, EarlyDeletes *early)
{
    if (early == NULL || config->delete_rate > 0)
        return NULL;
    Shortcut *shortcut = g_new(Shortcut, 1);
    shortcut->early = early;
    shortcut->mappings = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        if (!mapping->refresh && !mapping->primary_after_write && !bloom_is_on(mapping))
            g_hash_table_add(shortcut->mappings,
                             GUINT_TO_POINTER(g_quark_from_string(mapping->name)));
    }
    return shortcut;
}

void shortcut_stop(Shortcut *shortcut)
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

bool shortcut_offer(Shortcut *shortcut, Batch *batch, Receipt *receipt, int64_t time)
{
    size_t end = batch_count_keys(batch), count = 0;
    receipt->closed |= shortcut == NULL || end > MOST_KEYS;
    if (receipt->closed)
        return false;
    for (size_t i = receipt->seen; i < end; i++) {
        shortcut->offered[count] = batch_key(batch, i);
        count += may_take(shortcut, shortcut->offered[count]);
    }
    if (count > 0) {
        uint64_t first = 0;
        receipt->closed =
            !early_deletes_take(shortcut->early, shortcut->offered, count, time, &first);
        if (receipt->closed)
            return false;
        if (receipt->taken == 0)
            receipt->first = first;
        receipt->taken += count;
        batch_seal(batch); /* a later change to the same key needs a first pass of its own */
    }
    receipt->seen = end;
    return end > 0 && receipt->taken == end;
}

void shortcut_vouch(Shortcut *shortcut, Batch *batch, Receipt *receipt)
{
    size_t gone = receipt->taken > 0
                      ? early_deletes_await(shortcut->early, receipt->first, receipt->taken,
                                            clock_now() + MILLISECOND)
                      : 0;
    for (size_t i = 0; gone > 0; i++)
        if (may_take(shortcut, batch_key(batch, i))) {
            batch_mark_deleted(batch, i);
            gone--;
        }
    *receipt = (Receipt){0};
}
