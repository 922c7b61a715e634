#include "stale.h"

#include "cachetail/mapping/sweep.h"

void batch_add_stale(Batch *batch, const Mapping *mapping, size_t key, const TableMatch *table,
                     const Value *values, const Column *const *columns, const char *reason)
{
    g_autoptr(Pb__Sweep) sweep = mapping_sweep(mapping, key, table, values, columns, reason);
    if (sweep != NULL && values != NULL && pb__sweep__get_packed_size(sweep) > RECORD_KEY_LIMIT)
        batch_add_stale(batch, mapping, key, table, NULL, columns, reason);
    else if (sweep != NULL)
        batch_add_sweep(batch, sweep);
}

void batch_add_all_stale(Batch *batch, const Use *use, const Column *const *columns,
                         const char *reason)
{
    for (size_t key = 0; key < use->mapping->key_count; key++)
        batch_add_stale(batch, use->mapping, key, &use->match, NULL, columns, reason);
}
