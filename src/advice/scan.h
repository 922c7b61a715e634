/* Reads stretches of the journal. */
#pragma once

#include "cachetail/journal/journal.h"
#include "cachetail/journal/record.h"

/* The offsets from `from` up to, not including, `to`, which must not lie past the end. */
typedef struct {
    int64_t from;
    int64_t to;
} Stretch;

typedef void (*RecordVisitor)(const JournalEntry *entry, const Pb__Record *record, void *data);

/* `stretches` has one for each partition, perhaps empty. Malformed records are passed over. */
bool scan_journal(Journal *journal, const Stretch *stretches, RecordVisitor visit, void *data,
                  GError **error);
