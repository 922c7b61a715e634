/* The pending sweeps as a command sees them: as the service last stored them, beside the controls,
 * which it may not have seen yet. */
#pragma once

#include "cachetail/target/stored_io.h"

typedef struct {
    GPtrArray *sweeps; /* of Pb__PendingSweep, each with its sweep; none that is cancelled */
    uint64_t unlisted; /* how many more there are, of any mapping */
    bool paused;
    bool is_obeyed; /* the service has taken up the controls, or has no sweep to apply them to */
    Pb__Progress *progress;
} SweepView;

/* Of one mapping, or with NULL of all. `view` is zeroed, or one that this has filled. */
bool sweep_view_load(SweepView *view, Journal *journal, const char *mapping, GError **error);
void sweep_view_clear(SweepView *view);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SweepView, sweep_view_clear)

/* Gives a running service a few seconds to obey the controls. */
bool sweep_view_await(Journal *journal, bool *is_obeyed, GError **error);

/* Waits until the mapping's sweeps that are in the journal now have had their last pass, and logs
 * that it does. It gives up as soon as it sees that they will not end by themselves. */
void sweep_view_await_late(const Config *config, const Mapping *mapping);
