#include "cachetail/source/tally.h"

#include "cachetail/mapping/filing.h"
#include "cachetail/mapping/sweep.h"

struct Tally {
    GMutex lock;
    size_t count;
    TallyLine *lines;
    GHashTable *by_name;
    const Config *config;
    GPtrArray *filings;
    uint64_t total;
};

static int compare_reasons(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    return strcmp(a, b);
}

Tally *tally_new(const Config *config)
{
    Tally *tally = g_new0(Tally, 1);
    g_mutex_init(&tally->lock);
    tally->config = config;
    tally->filings = filings_new(config->mappings);
    tally->count = config->mappings->len;
    tally->lines = g_new0(TallyLine, tally->count);
    tally->by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < tally->count; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        tally->lines[i].mapping = mapping->name;
        tally->lines[i].reasons = g_tree_new_full(compare_reasons, NULL, g_free, NULL);
        g_hash_table_insert(tally->by_name, mapping->name, &tally->lines[i]);
    }
    return tally;
}

void tally_free(Tally *tally)
{
    if (tally == NULL)
        return;
    for (size_t i = 0; i < tally->count; i++) {
        g_free(tally->lines[i].example);
        g_tree_unref(tally->lines[i].reasons);
    }
    g_free(tally->lines);
    g_ptr_array_unref(tally->filings);
    g_hash_table_unref(tally->by_name);
    g_mutex_clear(&tally->lock);
    g_free(tally);
}

static bool goes_by_index(const Tally *tally, const Pb__Sweep *sweep)
{
    if (tally->config->index_bytes == 0 || !sweep_lacks_only_wildcards(sweep))
        return false;
    g_autoptr(KeyOwner) keys = key_owner_new(sweep, tally->config->mappings, NULL);
    int found = keys != NULL ? filings_find(tally->filings, keys) : -1;
    const Filing *filing = found >= 0 ? tally->filings->pdata[found] : NULL;
    return filing != NULL && template_has_wildcard(filing->template) &&
           filing_obstacle(filing) == NULL;
}

void tally_add(Tally *tally, Batch *batch)
{
    g_autoptr(GBytes) packed = batch_pack(batch);
    g_autoptr(Pb__Record) record = record_unpack(bytes_of_block(packed), NULL);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&tally->lock);
    for (size_t i = 0; i < record->n_keys; i++) {
        const Pb__Keys *keys = record->keys[i];
        TallyLine *line = g_hash_table_lookup(tally->by_name, keys->mapping);
        line->keys += keys->n_key_lengths;
        g_free(line->example);
        line->example = bytes_printable(bytes_of(keys->text.data, keys->key_lengths[0]));
    }
    for (size_t i = 0; i < record->n_sweeps; i++) {
        const Pb__Sweep *sweep = record->sweeps[i];
        TallyLine *line = g_hash_table_lookup(tally->by_name, sweep->mapping);
        if (goes_by_index(tally, sweep)) {
            line->keys++;
            g_free(line->example);
            line->example = sweep_text(sweep);
            continue;
        }
        size_t count = GPOINTER_TO_SIZE(g_tree_lookup(line->reasons, sweep->reason));
        g_tree_insert(line->reasons, g_strdup(sweep->reason), GSIZE_TO_POINTER(count + 1));
        line->sweeps++;
    }
    tally->total += record_count_keys(record) + record->n_sweeps;
}

void tally_each(Tally *tally, void (*visit)(const TallyLine *, void *), void *data)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&tally->lock);
    for (size_t i = 0; i < tally->count; i++)
        visit(&tally->lines[i], data);
}

uint64_t tally_total(Tally *tally)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&tally->lock);
    return tally->total;
}
