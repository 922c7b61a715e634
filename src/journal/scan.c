#include "cachetail/journal/scan.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"

#define PATIENCE (10 * SECOND)
#define LONGEST_STRETCH 4096

bool journal_scan(Journal *journal, const Stretch *stretches, RecordVisitor visit, void *data,
                  GError **error)
{
    g_autoptr(Waker) waker = waker_new();
    g_autoptr(JournalCursor) cursor = NULL;
    unsigned left = 0;
    for (unsigned i = 0; i < journal_partitions(journal); i++) {
        if (stretches[i].from >= stretches[i].to)
            continue;
        if (left++ == 0 && (cursor = journal_cursor_new(journal, waker, error)) == NULL)
            return false;
        journal_cursor_seek(cursor, i, stretches[i].from);
    }
    for (int64_t deadline = clock_now() + PATIENCE; left > 0;) {
        JournalEntry entry;
        CursorResult result = journal_cursor_next(cursor, &entry);
        if (result == CURSOR_IDLE) {
            if (clock_now() >= deadline)
                return error_fail(error, "the journal did not give its records in time");
            waker_wait(waker, deadline);
            continue;
        }
        deadline = clock_now() + PATIENCE;
        const Stretch *stretch = &stretches[entry.partition];
        bool inside = entry.offset >= stretch->from && entry.offset < stretch->to;
        g_autoptr(Pb__Record) record =
            inside && result == CURSOR_ENTRY
                ? record_unpack_for(journal_target(journal), entry.record, NULL)
                : NULL;
        if (record != NULL)
            visit(&entry, record, data);
        if (!inside || (result == CURSOR_ENTRY && entry.offset + 1 == stretch->to)) {
            journal_cursor_drop(cursor, entry.partition);
            left--;
        }
    }
    return true;
}

bool journal_scan_back(Journal *journal, const Stretch *kept, const bool *is_done,
                       RecordVisitor visit, void *data, GError **error)
{
    unsigned count = journal_partitions(journal);
    g_autofree Stretch *stretches = g_new0(Stretch, count);
    for (unsigned i = 0; i < count; i++)
        stretches[i].from = kept[i].to;
    for (int64_t length = 8; length <= LONGEST_STRETCH; length *= 8) {
        for (unsigned i = 0; i < count; i++) {
            int64_t end = stretches[i].from;
            stretches[i] = (Stretch){is_done[i] ? end : MAX(kept[i].from, end - length), end};
        }
        if (!journal_scan(journal, stretches, visit, data, error))
            return false;
    }
    return true;
}
