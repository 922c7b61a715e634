/* Turns the sets of a mapping with `members` into deletes of the keys that they name. That is a
 * part of their record's pass. A set is never deleted. docs/internals/sets.md gives the reasons. */
#pragma once

#include "nodes.h"
#include "record_pass.h"

void sets_start(Target *target);
void sets_free(Target *target);

/* Whether some of the record's keys or sweeps may be of sets. */
bool sets_are_in(const Target *target, const Pb__Record *record);

/* Takes the sets out of `keys`, and deletes their members on whichever nodes those are. */
void sets_take(Target *target, RecordPass *pass, KeyMask *keys);

/* Whether a record may be read now. As with deletes, a node that has stalled holds nothing up. */
bool sets_have_room(const Target *target);

/* The same for a deferral of sets, which waits for every node, and is not deferred again. */
bool sets_have_room_for_deferred(const Target *target);

/* Hands all that waits for the node to whichever nodes have its sets now. */
void sets_move_on(Target *target, Node *node);

void sets_tend(Target *target);
