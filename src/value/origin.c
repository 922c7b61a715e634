#include "origin.h"

bool origin_find(const Plan *plan, Bytes key, Origin *origin, GString *scratch)
{
    Value values[MAX_INPUTS];
    *origin = (Origin){0};
    for (size_t k = 0; k < plan->mapping->key_count; k++) {
        bool fits = false;
        for (size_t s = 0; s < plan->shards->len; s++) {
            const Shard *shard = plan->shards->pdata[s];
            const KeySplitter *splitter = shard->splitters->pdata[k];
            fits = splitter != NULL ? plan_split(plan, splitter, key, values, scratch) : fits;
            if (fits && origin->splitter == NULL)
                *origin = (Origin){k, splitter, shard->database, false};
            else if (fits && origin->key != k)
                return false;
            else if (fits && !g_str_equal(origin->database, shard->database))
                origin->database = NO_DATABASE;
        }
    }
    return origin->splitter != NULL;
}

bool origin_is_ambiguous(const Plan *plan, Bytes key, GString *scratch)
{
    Value values[MAX_INPUTS];
    for (size_t s = 0; s < plan->shards->len; s++) {
        const GPtrArray *splitters = ((const Shard *)plan->shards->pdata[s])->splitters;
        for (size_t k = 0; k < splitters->len; k++) {
            const KeySplitter *splitter = splitters->pdata[k];
            /* One that splits was refused because another template gives it too. */
            if (splitter != NULL && (plan_split(plan, splitter, key, values, scratch) ||
                                     parts_are_ambiguous(splitter, key, scratch)))
                return true;
        }
    }
    return false;
}
