/* Where a new target begins in each partition: at the end, but for the few records that the
 * checkpoint does not cover yet. No I/O: the caller reads the journal backwards. */
#pragma once

#include "cachetail/journal/record.h"

typedef struct {
    bool *is_done; /* for each partition: no earlier record matters */
    /* Its own. */
    const Pb__Position *checkpoint;
    int64_t wall;
    struct OriginPartition *partitions;
    unsigned count;
} OriginSearch;

/* `checkpoint` must outlive it, and have been read before the partitions' ends. */
OriginSearch *origin_search_new(const Pb__Position *checkpoint, int64_t wall, unsigned partitions);
void origin_search_free(OriginSearch *search);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OriginSearch, origin_search_free)

/* Records may come in any order. */
void origin_search_take(OriginSearch *search, unsigned partition, int64_t offset,
                        const Pb__Record *record);

int64_t origin_search_offset(const OriginSearch *search, unsigned partition, int64_t end);
