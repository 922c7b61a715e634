/* A sweep, compiled: which keys and fields it may delete. Threads share it by reference. */
#pragma once

#include "cachetail/config/config.h"
#include "cachetail/mapping/shape.h"

#include <stdatomic.h>

typedef struct {
    Pb__Sweep *sweep;
    Shape *key;
    Shape *field;      /* or NULL */
    GPtrArray *spares; /* globs that lie in the configuration */

    atomic_bool dropped; /* scans in progress leave it out from now on */
    atomic_uint_least64_t scanned;
    atomic_uint_least64_t deleted;
} SweepTarget;

/* Fails if the sweep is malformed, or would match every key. */
SweepTarget *sweep_target_new(const Pb__Sweep *sweep, const Config *config, GError **error);
SweepTarget *sweep_target_ref(SweepTarget *target);
void sweep_target_unref(SweepTarget *target);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SweepTarget, sweep_target_unref)

bool sweep_target_owns(const SweepTarget *target, Bytes key);

/* True only if `broad` is of the same mapping, and deletes all that `narrow` would. */
bool sweep_target_covers(const SweepTarget *broad, const SweepTarget *narrow);
