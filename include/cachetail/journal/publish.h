/* Appending a batch. Both calls return once it is durable, and a call that failed can be repeated.
 */
#pragma once

#include "cachetail/journal/batch.h"
#include "cachetail/journal/journal.h"

/* Appends batch_cut(), for every target. Each record carries `position`, which may be NULL, and
 * `time`. */
bool batch_publish(const Batch *batch, Journal *journal, Pb__Record__Kind kind,
                   const Pb__Position *position, int64_t time, GError **error);

/* Appends records that only the journal's own target is to apply, and fills in their offsets. */
bool records_publish(PackedRecords *records, Journal *journal, GError **error);
