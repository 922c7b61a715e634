/* One pass over one record. It is over when each of its keys is deleted or has a durable letter. */
#pragma once

#include "work.h"

/* Something that could not be done for a record. */
typedef struct {
    /* What the letters for it have in common. For keys, `node`, `from` and `to` are those of the
     * range that takes their place past the cap; with no node, that is their mapping's. */
    Letter *letter;
    KeyMask *keys; /* for LETTER_KEY */
} Failure;

typedef struct RecordPass {
    Work work;
    Pass pass;
    int64_t offset;
    Pb__Record *record; /* NULL for a malformed one, and for a range that a node has missed */
    size_t key_count;
    size_t weight;          /* about the bytes of memory that it takes */
    bool has_skipped_node;  /* which will get the record from a reread */
    bool has_deferred_sets; /* it is a reread for those */
    bool is_of_members;     /* its keys are those that a set has named */
    bool is_merged;         /* a first pass that counts as its keys' settle pass, so far */
    int64_t began_at;       /* of such a pass */
    uint64_t doubts;        /* the partition's, when it began */
    GArray *failures;       /* of Failure, or NULL */
    UnfinishedRecord hold;
} RecordPass;

/* Takes the record, which had `size` bytes when packed. `parent` may be NULL. */
RecordPass *record_pass_new(Partition *partition, Work *parent, Pass pass, int64_t offset,
                            Pb__Record *record, size_t size);

/* For keys that were found for `origin`, which become a record of their own. It clears no dead
 * letter, since it may not go to every node that has the key. */
RecordPass *record_pass_of_batch(Work *parent, const RecordPass *origin, const Batch *keys);

/* Until it is over, its pass's offset stays behind it. */
void record_pass_hold(RecordPass *pass);

/* `letter` is as in Failure. Its partition, offset and last failure are filled in here, and so is
 * its range if that is empty. Takes `keys`. */
void record_pass_fail(Target *target, RecordPass *pass, Letter letter, KeyMask *keys);

static inline bool record_pass_is_dropped(const RecordPass *pass)
{
    return partition_is_dropped(pass->work.partition);
}
