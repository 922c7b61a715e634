/* Work is a tree: a reread has the passes over its records, and each of those has jobs. A piece is
 * finished when all its parts are. What follows from that is never done inside the call that ends
 * the last part, but by work_finish_all(). */
#pragma once

#include "partition.h"

typedef struct Work Work;

/* The first member of a structure from g_malloc(). */
struct Work {
    Partition *partition;
    Work *parent; /* or NULL */
    unsigned unfinished;
    /* Either frees the structure's members, and then it is freed and its parent has one part less;
     * or adds another part. */
    void (*finish)(Target *target, Work *work);
};

/* It starts with one part, which is its maker's to end. */
void work_begin(Work *work, Partition *partition, Work *parent, void (*finish)(Target *, Work *));
void work_add_part(Work *work);
void work_end_part(Target *target, Work *work);

/* Returns whether any work was finished. */
bool work_finish_all(Target *target);
