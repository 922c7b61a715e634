/* How much of a partition's progress the replicas of the Redis nodes have too.
 *
 * A progress is set aside. Each node then names a place in its replication stream, which lies after
 * all the deletes that this progress stands for. Once its replicas have acknowledged that place, on
 * every node, the progress is true of them, and is stored inside the later ones. */
#pragma once

#include "nodes.h"
#include "partition.h"

/* Goes out with a probe, and comes back with what that has found. */
uint64_t redis_replicas_mark(const Target *target);
void redis_replicas_take(Target *target, Node *node, uint64_t mark, const RedisReplication *found);

/* Whether the node should be probed now, for some partition's sake. */
bool redis_replicas_want_probe(Target *target, const Node *node);

/* `progress` is packed, and has all that a proof judges. Adds `replicated` to it. */
void redis_replicas_save(Target *target, Partition *partition, GString *progress);
