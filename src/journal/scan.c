#include "cachetail/journal/scan.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"

#define PATIENCE (10 * SECOND)

bool journal_scan(Journal *journal, unsigned partition, int64_t from, int64_t to,
                  void (*visit)(const Pb__Record *, int64_t, void *), void *data, GError **error)
{
    if (from >= to)
        return true;
    g_autoptr(Waker) waker = waker_new();
    g_autoptr(JournalCursor) cursor = journal_cursor_new(journal, waker, error);
    if (cursor == NULL)
        return false;
    journal_cursor_seek(cursor, partition, from);
    for (int64_t deadline = clock_now() + PATIENCE; from < to;) {
        JournalEntry entry;
        CursorResult result = journal_cursor_next(cursor, &entry);
        if (result == CURSOR_IDLE) {
            if (clock_now() >= deadline)
                return error_fail(error, "the journal did not give its records in time");
            waker_wait(waker, deadline);
            continue;
        }
        deadline = clock_now() + PATIENCE;
        from = entry.offset + (result == CURSOR_ENTRY);
        g_autoptr(Pb__Record) record =
            result == CURSOR_ENTRY && from <= to ? record_unpack(entry.record, NULL) : NULL;
        if (record != NULL)
            visit(record, entry.offset, data);
    }
    return true;
}
