/* The journal's cursors, one for each pass. The settle pass wants what the first pass read a moment
 * ago, so it gets that from memory, and reads the journal only where it is further behind. That
 * halves the broker's work for each commit. They belong to one thread. */
#pragma once

#include "cachetail/journal/journal.h"
#include "cachetail/target/core.h"

typedef struct PassCursors PassCursors;

PassCursors *pass_cursors_new(Journal *journal, Waker *waker, GError **error);
void pass_cursors_free(PassCursors *cursors);

/* As journal_cursor_seek(), journal_cursor_drop() and journal_cursor_next(). */
void pass_cursors_seek(PassCursors *cursors, Pass pass, unsigned partition, int64_t offset);
void pass_cursors_drop(PassCursors *cursors, Pass pass, unsigned partition);
CursorResult pass_cursors_next(PassCursors *cursors, Pass pass, JournalEntry *entry);
