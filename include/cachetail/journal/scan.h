/* Reads stretches of the journal once, outside the passes. */
#pragma once

#include "cachetail/journal/journal.h"
#include "cachetail/journal/record.h"

typedef void (*RecordVisitor)(const JournalEntry *entry, const Pb__Record *record, void *data);

/* `stretches` has one for each partition, perhaps empty, and none past the end. Records that are
 * malformed or no longer kept are passed over. */
bool journal_scan(Journal *journal, const Stretch *stretches, RecordVisitor visit, void *data,
                  GError **error);
