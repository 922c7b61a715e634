/* Reads stretches of the journal once, outside the passes. */
#pragma once

#include "cachetail/journal/journal.h"
#include "cachetail/journal/record.h"

typedef void (*RecordVisitor)(const JournalEntry *entry, const Pb__Record *record, void *data);

/* `stretches` has one for each partition, perhaps empty, and none past the end. Records that are
 * malformed or no longer kept are passed over. */
bool journal_scan(Journal *journal, const Stretch *stretches, RecordVisitor visit, void *data,
                  GError **error);

/* Visits each partition's latest records, in stretches that lie further and further back, until the
 * visitor has set is_done for it or some thousands were read. `kept` is its journal_bounds(). */
bool journal_scan_back(Journal *journal, const Stretch *kept, const bool *is_done,
                       RecordVisitor visit, void *data, GError **error);
