/* A preset is judged as a whole: its user can change only its settings, and not its mappings. */
#include "checker.h"

const char *check_subject_of_preset(Report *report, const Mapping *mapping)
{
    /* Many of its keys are rightly not cached, and it knows how its application spells them. */
    static const char *const muted[] = {"tables", "sample", "nothing-cached", "case"};
    const char *subject =
        report_text("%s:%u: preset \"%s\"", mapping->file, mapping->line, mapping->preset);
    for (size_t i = 0; i < G_N_ELEMENTS(muted); i++)
        report_mute(report, subject, muted[i]);
    return subject;
}

static void check_preset(Checker *checker, const CheckedMapping *first, size_t count)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    size_t applied = 0;
    for (size_t i = 0; i < count; i++) {
        g_hash_table_add(names, first[i].mapping->name);
        applied += first[i].shards->len > 0;
    }
    KeyTrial all = {0};
    for (unsigned i = 0; i < checker->report->trials->len; i++) {
        const KeyTrial *trial = &g_array_index(checker->report->trials, KeyTrial, i);
        if (trial->sampled == 0 || !g_hash_table_contains(names, trial->mapping))
            continue;
        if (all.example == NULL || (all.cached == 0 && trial->cached > 0))
            all.example = trial->example;
        all.sampled += trial->sampled;
        all.cached += trial->cached;
    }
    CheckFinding finding = FINDING(LEVEL_OK, first->subject, "preset");
    if (applied > 0)
        report_add(checker->report, finding, "%zu of its %zu mappings apply to tables that exist",
                   applied, count);
    if (all.cached == 0)
        finding = FINDING(LEVEL_WARNING, first->subject, "preset-not-cached",
                          .fix = "unless the cache is cold, compare the example with the "
                                 "application's keys (redis-cli --scan), and correct the preset's "
                                 "settings or redis.db");
    if (all.sampled > 0)
        report_add(checker->report, finding,
                   "it gives, for example, %s; %zu of %zu sampled keys exist in Redis", all.example,
                   all.cached, all.sampled);
}

void check_presets(Checker *checker)
{
    const CheckedMapping *end = checker->mappings + checker->mapping_count;
    for (const CheckedMapping *first = checker->mappings, *next; first < end; first = next) {
        for (next = first + 1; next < end && next->mapping->preset == first->mapping->preset;)
            next++;
        if (first->mapping->preset != NULL)
            check_preset(checker, first, next - first);
    }
}
