/* Turns a record's changes into exact deletes, by searching each node's index: for the keys of a
 * {*}, and for other spellings. A search is a part of its record's pass. What an index cannot
 * answer is deferred until it can, or else becomes a sweep. */
#pragma once

#include "nodes.h"
#include "record_pass.h"
#include "sweeps.h"

#include "progress.pb-c.h"

typedef struct {
    SweepOrigin origin;
    int node;            /* an index, or TOPOLOGY_NO_NODE for all */
    const char *mapping; /* or NULL for all */
    bool of_wildcards;
    bool of_spellings;
    bool is_early; /* what no index can answer is left to the journal's first pass */
} SearchPlan;

bool record_has_spellings(const Pb__Record *record);

/* Whether the sweep is one that searches_begin() takes care of, whatever becomes of it. */
bool searches_take(const Pb__Record *record, const Pb__Sweep *sweep);

/* False if one of those sweeps is malformed. */
bool searches_begin(Target *target, RecordPass *pass, SearchPlan plan, GError **error);

/* Whether a record may be read now. As with deletes, a node that has stalled holds nothing up. */
bool searches_have_room(const Target *target);

/* For a node that is retired. */
void searches_abandon(Target *target, Node *node);

void searches_tend(Target *target);
