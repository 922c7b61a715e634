#include "sweep_finder.h"

#include "cachetail/base/prefix_index.h"
#include "cachetail/mapping/filing.h"

/* The sweeps whose keys are filed alike. */
typedef struct {
    const Filing *filing; /* NULL for those without an anchor */
    Folding folding;
    PrefixIndex *places;
} SweepGroup;

struct SweepFinder {
    const GPtrArray *filings;
    GArray *groups;
    GStringChunk *places;
    GString *scratch;
    GPtrArray *found;
};

SweepFinder *sweep_finder_new(const GPtrArray *filings)
{
    SweepFinder *finder = g_new(SweepFinder, 1);
    *finder = (SweepFinder){filings, g_array_new(false, false, sizeof(SweepGroup)),
                            g_string_chunk_new(1024), g_string_new(NULL), g_ptr_array_new()};
    return finder;
}

void sweep_finder_free(SweepFinder *finder)
{
    for (size_t i = 0; i < finder->groups->len; i++)
        prefix_index_free(g_array_index(finder->groups, SweepGroup, i).places);
    g_array_unref(finder->groups);
    g_string_chunk_free(finder->places);
    g_string_free(finder->scratch, true);
    g_ptr_array_unref(finder->found);
    g_free(finder);
}

static SweepGroup *group_of(SweepFinder *finder, const KeyOwner *keys)
{
    int template = filings_find(finder->filings, keys);
    SweepGroup wanted = {.filing = template >= 0 ? finder->filings->pdata[template] : NULL};
    if (wanted.filing != NULL && wanted.filing->anchor.len == 0)
        wanted.filing = NULL;
    for (size_t i = 0; i < keys->sweep->key->n_parts; i++)
        wanted.folding |= keys->sweep->key->parts[i]->folding;
    for (size_t i = 0; i < finder->groups->len; i++) {
        SweepGroup *group = &g_array_index(finder->groups, SweepGroup, i);
        if (group->filing == wanted.filing && group->folding == wanted.folding)
            return group;
    }
    wanted.places = prefix_index_new();
    g_array_append_val(finder->groups, wanted);
    return &g_array_index(finder->groups, SweepGroup, finder->groups->len - 1);
}

void sweep_finder_add(SweepFinder *finder, PendingSweep *sweep)
{
    SweepGroup *group = group_of(finder, sweep->keys);
    GString *place = finder->scratch;
    filing_place_shape(group->filing, group->folding, sweep->keys->sweep->key, place);
    prefix_index_add(group->places, bytes_keep(finder->places, bytes_of_string(place)), sweep);
}

const GPtrArray *sweep_finder_find(SweepFinder *finder, Bytes key)
{
    g_ptr_array_set_size(finder->found, 0);
    for (size_t i = 0; i < finder->groups->len; i++) {
        const SweepGroup *group = &g_array_index(finder->groups, SweepGroup, i);
        KeyPlaces places = filing_places(group->filing, group->folding, key, finder->scratch);
        while (filing_next_place(&places))
            for (PrefixSearch search = {.index = group->places, .key = places.place};
                 prefix_index_next(&search);)
                g_ptr_array_add(finder->found, search.value);
    }
    return finder->found;
}
