/* What each partition knows of each node's watermark, and the probes that keep that true. */
#pragma once

#include "partition.h"

#include "progress.pb-c.h"

void probes_take_up(Target *target, Partition *partition, const Pb__Progress *stored);
void probes_drop(Partition *partition);
void probes_follow_topology(Target *target, Partition *partition);

/* The node (NULL: every node) has done work for records before `end`. */
void probes_acknowledge(Target *target, Partition *partition, const Node *node, int64_t end);

/* Of the server that the node was last found to be; NULL while that is in doubt. */
const char *probes_identity(const Partition *partition, const Node *node);

void probes_tend(Target *target, Partition *partition);

/* Every node's watermark was found healthy after the settle pass had reached this offset. */
int64_t probes_verified(const Partition *partition);

/* The same for the late passes. */
int64_t probes_late_verified(const Partition *partition);

/* Adds `nodes`, and what else the next owner's probes need, to a packed pb.Progress. */
void probes_save(const Target *target, const Partition *partition, GString *progress);

/* Whether a node may lose its latest deletes with no sign: it has hidden shards, or is not known
 * yet to have none. */
bool probes_may_miss_losses(const Partition *partition);
