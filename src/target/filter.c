#include "filter.h"

#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/value/bloom.h"

static bool sweeps(const Pb__Record *record, const Mapping *mapping)
{
    /* Where history is lost, the tail can name only the mappings whose tables it knows. */
    bool found = record->recovery != NULL || record->kind == PB__RECORD__KIND__START ||
                 record->kind == PB__RECORD__KIND__HISTORY_LOST;
    for (size_t i = 0; i < record->n_sweeps && !found; i++)
        found = g_str_equal(record->sweeps[i]->mapping, mapping->name);
    return found;
}

bool filter_is_concerned(const Pb__Record *record, const Mapping *mapping)
{
    if (!bloom_is_on(mapping))
        return false;
    for (size_t i = 0; i < record->n_keys; i++)
        if (g_str_equal(record->keys[i]->mapping, mapping->name))
            return true;
    return sweeps(record, mapping);
}

static bool add_keys(const Config *config, const Pb__Record *record, const Mapping *mapping,
                     RedisConnection *connection, GError **error)
{
    g_autoptr(Bloom) bloom = bloom_new(config, mapping);
    size_t noted = 0;
    for (RecordKeys keys = {.record = record}; record_next_key(&keys);) {
        if (!g_str_equal(keys.mapping, mapping->name))
            continue;
        noted = bloom_note(bloom, keys.key) % BLOOM_BATCH;
        if (noted == 0 && !bloom_add(bloom, connection, error))
            return false;
    }
    return noted == 0 || bloom_add(bloom, connection, error);
}

bool filter_feed(const Config *config, const Pb__Record *record, const Mapping *mapping,
                 RedisConnection *connection, Invalidator *invalidator, GError **error)
{
    g_autoptr(GError) refusal = NULL;
    if (!sweeps(record, mapping) && add_keys(config, record, mapping, connection, &refusal))
        return true;
    if (refusal != NULL && redis_session(connection) == 0)
        return error_fail(error, "%s", refusal->message);
    g_autofree char *key = bloom_key(config, mapping);
    Invalidation filter = {.key = bytes_of_text(key)};
    if (!invalidate(invalidator, &filter, 1))
        return error_fail(error, "%s", filter.message);
    if (refusal != NULL)
        log_warning("%s; it is dropped, and will be built again", refusal->message);
    return true;
}
