/* Sends a record's keys to their nodes, tries again where that fails, and in the end gives up.
 *
 * A node whose queue is full holds the passes back for as long as it is answering. Once it stalls
 * they go on without it: it loses its first pass, and the rest becomes a range to be reread. */
#pragma once

#include "nodes.h"
#include "record_pass.h"

/* Whether a record of this pass may be sent now. `only` is a node's index, or TOPOLOGY_NO_NODE for
 * all. */
bool deletes_have_room(const Target *target, Pass pass, int only);

/* The keys that sets have named wait in a short queue of their own, so they hold up no others.
 * With `may_skip`, a node that has stalled does not count. */
bool deletes_have_room_for_members(const Target *target, bool may_skip);

/* With `may_skip`, a node whose queue is full does not get them now. Not for a reread, unless they
 * are members: their set is then deferred. */
void deletes_send(Target *target, RecordPass *pass, const KeyMask *keys, int only, bool may_skip);

/* Brings up to date the Bloom filters that the record concerns. */
void deletes_feed_blooms(Target *target, RecordPass *pass);

/* Hands all that waits for the node to whichever nodes have its keys now. */
void deletes_move_on(Target *target, Node *node);

/* A range, for what has been failing on the node since then. */
Letter deletes_letter_for_outage(const Target *target, const Node *node, int64_t since);

void deletes_tend(Target *target);
