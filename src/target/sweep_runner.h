/* The inside of the sweeper: sweeper.c keeps its state, and sweep_runner.c has a node's thread. */
#pragma once

#include "cachetail/base/pacer.h"
#include "cachetail/base/worker.h"
#include "cachetail/target/sweeper.h"
#include "sweep_queue.h"

struct Sweeper {
    SweeperSetup setup;
    Worker *supervisor;
    atomic_uint_least64_t version;
    atomic_bool stirred; /* counts or errors have changed since the version last rose for them */
    atomic_bool paused;
    Pacer pacer; /* all nodes draw on the one rate */

    GMutex reading; /* held while the controls are read; taken before `lock` */
    int64_t controls_read_at;

    GMutex lock; /* for the rest; never held during I/O */
    SweepQueue *queue;
    SweepControls *controls; /* NULL until read */
    GHashTable *problems;    /* what holds up a node, by its label */
};

/* Raises the version. */
void sweeper_announce(Sweeper *sweeper);

/* Obeys the controls as they were at `as_of` or later. If they cannot be read, the last ones hold.
 */
void sweeper_read_controls(Sweeper *sweeper, int64_t as_of);

/* Shows what holds up a node, or with NULL that nothing does. */
void sweeper_set_problem(Sweeper *sweeper, const char *label, const char *problem);

/* Sets the units of the node with this label. False if there is no such node. */
bool sweeper_find_units(const Sweeper *sweeper, const char *label, SlotSet *units);

typedef struct SweepRunner SweepRunner;

SweepRunner *sweep_runner_start(Sweeper *sweeper, const char *label);
void sweep_runner_wake(SweepRunner *runner);

/* Stops its thread and waits for it. */
void sweep_runner_free(SweepRunner *runner);
