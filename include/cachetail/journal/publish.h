/* Appending a batch. Both calls return once it is durable, and a call that failed can be repeated.
 */
#pragma once

#include "cachetail/journal/batch.h"
#include "cachetail/journal/journal.h"

/* Appends batch_cut(), for every target. */
bool batch_publish(const Batch *batch, Journal *journal, Pb__Record header, GError **error);

/* Appends records that only the journal's own target is to apply, and fills in their offsets. */
bool records_publish(PackedRecords *records, Journal *journal, GError **error);
