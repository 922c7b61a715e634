/* What the apply role has stored about a partition: see schemas/progress.proto. */
#pragma once

#include "cachetail/journal/journal.h"
#include "cachetail/redis/topology.h"

#include "progress.pb-c.h"

/* *progress is NULL if there is none. One that cannot be read, or whose `journal` is not
 * journal_id(), comes back with nothing in it but `journal`. */
bool progress_load(Journal *journal, unsigned partition, Pb__Progress **progress, GError **error);
void progress_free(Pb__Progress *progress);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pb__Progress, progress_free)

/* The first offset whose first pass is not over. */
static inline int64_t progress_delivered(const Pb__Progress *progress)
{
    return MAX(progress->delivered, progress->settled);
}

/* Its name in KV_STATE. The caller frees it. */
char *progress_name(unsigned partition);

/* The key of the partition's watermark on a Redis node. The caller frees it. */
char *progress_watermark_key(const Config *config, unsigned partition, const Topology *topology,
                             size_t node);

/* Packs it onto the end of `packed`. Messages that are joined like this read as one. */
void progress_append(GByteArray *packed, const Pb__Progress *progress);
