#include "cachetail/target/last_checks.h"

#include "cachetail/base/message.h"
#include "cachetail/mapping/content.h"

GHashTable *last_checks_read(const Pb__SweepSet *sweeps)
{
    GHashTable *checks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (size_t i = 0; sweeps != NULL && i < sweeps->n_checks; i++)
        last_checks_put(checks, sweeps->checks[i]->mapping, sweeps->checks[i]->time);
    return checks;
}

void last_checks_put(GHashTable *checks, const char *mapping, int64_t wall)
{
    g_hash_table_insert(checks, g_strdup(mapping), g_memdup2(&wall, sizeof wall));
}

/* Messages that are laid end to end read as one. */
void last_checks_save(GHashTable *checks, GString *progress)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, checks);
    for (void *mapping, *wall; g_hash_table_iter_next(&each, &mapping, &wall);) {
        Pb__LastCheck check = PB__LAST_CHECK__INIT;
        check.mapping = mapping;
        check.time = *(int64_t *)wall;
        Pb__SweepSet set = PB__SWEEP_SET__INIT;
        set.n_checks = 1;
        set.checks = (Pb__LastCheck *[]){&check};
        Pb__Progress piece = PB__PROGRESS__INIT;
        piece.sweeps = &set;
        message_append(progress, &piece.base);
    }
}

bool last_checks_have_changed(GHashTable *before, GHashTable *now, const Config *config,
                              const Mapping *mapping)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, now);
    for (void *name, *wall; g_hash_table_iter_next(&each, &name, &wall);) {
        const int64_t *earlier = g_hash_table_lookup(before, name);
        if (earlier != NULL && *earlier == *(int64_t *)wall)
            continue;
        const Mapping *checked = config_find_mapping(config, name, NULL);
        if (mapping == NULL || checked == NULL || mappings_share_a_key(checked, mapping))
            return true;
    }
    return false;
}
