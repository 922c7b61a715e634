/* Ranges of a partition whose sweeps, sets, or keys' other spellings are still to be applied for
 * one mapping. Like a pending sweep, one holds back the watermark and `wait`; unlike many, it is
 * small. It ends with a reread. */
#pragma once

#include "nodes.h"
#include "partition.h"

#include "progress.pb-c.h"

void deferrals_take_up(Partition *partition, const Pb__Progress *stored);
void deferrals_drop(Partition *partition);

/* `node` is the label of the only node that it is for, or "". */
void deferrals_add(Target *target, Partition *partition, Pb__Deferral__Kind kind,
                   const char *mapping, const char *node, int64_t offset);

/* Rereads those that are ready. */
void deferrals_tend(Target *target, Partition *partition,
                    bool (*is_ready)(Target *, const Pb__Deferral *));

/* The first offset that one of them has, or NEVER. */
int64_t deferrals_lowest(const Partition *partition);

/* Rises when one ends. */
int64_t deferrals_version(const Partition *partition);

/* Adds `deferrals` to a packed pb.Progress. */
void deferrals_save(const Partition *partition, GString *progress);
