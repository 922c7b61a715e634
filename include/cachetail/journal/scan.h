/* Reading a range of the journal once, outside the passes. */
#pragma once

#include "cachetail/journal/journal.h"
#include "cachetail/journal/record.h"

/* Visits the records of a partition from `from` up to, not including, `to`, which must not be past
 * its end. Those that are malformed or no longer kept are passed over. */
bool journal_scan(Journal *journal, unsigned partition, int64_t from, int64_t to,
                  void (*visit)(const Pb__Record *record, int64_t offset, void *data), void *data,
                  GError **error);
