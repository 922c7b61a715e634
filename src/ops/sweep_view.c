#include "cachetail/ops/sweep_view.h"

#include "cachetail/base/clock.h"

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
