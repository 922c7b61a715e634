#include "cachetail/ops/sweep_view.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/log.h"
#include "cachetail/journal/scan.h"

#define PATIENCE (5 * SECOND)
#define POLL (20 * MILLISECOND)

void sweep_view_clear(SweepView *view)
{
    g_clear_pointer(&view->sweeps, g_ptr_array_unref);
    g_clear_pointer(&view->progress, progress_free);
}

bool sweep_view_load(SweepView *view, Journal *journal, const char *mapping, GError **error)
{
    sweep_view_clear(view);
    if (!progress_load(journal, 0, &view->progress, error))
        return false;
    g_autoptr(GHashTable) controls = state_values_read(journal, SWEEP_CONTROLS_PREFIX, error);
    if (controls == NULL)
        return false;
    view->sweeps = g_ptr_array_new();
    view->paused = sweep_controls_paused(controls);
    view->is_obeyed = true;
    const Pb__SweepSet *set = view->progress != NULL ? view->progress->sweeps : NULL;
    view->unlisted = set != NULL ? set->unlisted : 0;
    for (size_t i = 0; set != NULL && i < set->n_pending; i++) {
        Pb__PendingSweep *pending = set->pending[i];
        bool is_live = pending->sweep != NULL &&
                       !sweep_controls_cancelled(controls, journal_id(journal), pending);
        view->is_obeyed &= is_live && set->paused == view->paused;
        if (is_live && (mapping == NULL || g_str_equal(pending->sweep->mapping, mapping)))
            g_ptr_array_add(view->sweeps, pending);
    }
    return true;
}

bool sweep_view_await(Journal *journal, bool *is_obeyed, GError **error)
{
    g_auto(SweepView) view = {0};
    int64_t deadline = clock_now() + PATIENCE;
    for (; sweep_view_load(&view, journal, NULL, error); g_usleep(POLL)) {
        *is_obeyed = view.is_obeyed;
        if (view.is_obeyed || clock_now() >= deadline)
            return true;
    }
    return false;
}

/* ---- Waiting for late sweeps ---- */

#define LATE_POLL_INTERVAL (200 * MILLISECOND)

typedef struct {
    const char *mapping;
    int64_t first_start;
    int64_t end; /* the offset after the mapping's last sweep */
} LateSweeps;

static void note_sweep(const JournalEntry *entry, const Pb__Record *record, void *data)
{
    LateSweeps *late = data;
    if (record->kind == PB__RECORD__KIND__START &&
        (late->first_start == 0 || late->first_start == record->time))
        return; /* the very first start's are never run */
    for (size_t i = 0; i < record->n_sweeps; i++)
        if (g_str_equal(record->sweeps[i]->mapping, late->mapping))
            late->end = entry->offset + 1;
}

/* 0 if there is none, or the journal cannot say. */
static int64_t find_late_end(Journal *journal, const SweepView *view, const char *mapping)
{
    LateSweeps late = {mapping, view->progress->first_start, 0};
    for (size_t i = 0; i < view->sweeps->len; i++)
        late.end = MAX(late.end, ((Pb__PendingSweep *)view->sweeps->pdata[i])->last_offset + 1);
    g_autofree Stretch *stretches = g_new0(Stretch, journal_partitions(journal));
    if (journal_bounds(journal, 0, 1, stretches, NULL)) {
        stretches->from = CLAMP(progress_late(view->progress), stretches->from, stretches->to);
        journal_scan(journal, stretches, note_sweep, &late, NULL);
    }
    return late.end;
}

static bool will_end(Journal *journal, const SweepView *view, int64_t end)
{
    bool is_pending = progress_late(view->progress) < end,
         is_held_up = view->paused || view->progress->n_owed > 0;
    for (size_t i = 0; i < view->sweeps->len; i++) {
        const Pb__PendingSweep *sweep = view->sweeps->pdata[i];
        is_pending |= (sweep->settles ? sweep->settle_offset : sweep->last_offset) < end;
        is_held_up |= *sweep->error != '\0';
    }
    for (size_t i = 0; i < view->progress->n_nodes; i++)
        is_held_up |= *view->progress->nodes[i]->error != '\0';
    unsigned appliers = 0;
    return is_pending && !is_held_up &&
           journal_count_claims(journal, ROLE_APPLY, &appliers, NULL) && appliers > 0;
}

void sweep_view_await_late(const Config *config, const Mapping *mapping)
{
    g_autoptr(Journal) journal = journal_open(config, JOURNAL_READ, NULL);
    g_auto(SweepView) view = {0};
    for (int64_t end = 0; journal != NULL; g_usleep(LATE_POLL_INTERVAL)) {
        if (!sweep_view_load(&view, journal, mapping->name, NULL) || view.progress == NULL)
            return;
        bool is_first = end == 0;
        if (is_first)
            end = find_late_end(journal, &view, mapping->name);
        if (end == 0 || !will_end(journal, &view, end))
            return;
        if (is_first)
            log_info(
                "waiting for the sweeps of mapping \"%s\", whose late pass would undo the warming",
                mapping->name);
    }
}
