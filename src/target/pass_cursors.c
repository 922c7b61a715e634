#include "pass_cursors.h"

#define MOST_KEPT_BYTES (1 << 20)
#define NOT_READ NEVER

typedef struct {
    GList link;
    uint64_t number; /* in the order in which the first pass read them */
    int64_t offset;
    size_t size;
    uint8_t bytes[];
} KeptRecord;

typedef struct {
    GQueue kept; /* all that the first pass has read from `kept_from` on, and the other has not */
    int64_t kept_from;   /* or NOT_READ */
    int64_t settle_next; /* or NOT_READ */
    bool is_behind;      /* so the settle pass reads the journal */
} PartitionCursors;

struct PassCursors {
    JournalCursor *cursors[PASS_COUNT];
    uint64_t records_read;
    size_t kept_bytes;
    KeptRecord *lent; /* until the next call */
    unsigned count;
    PartitionCursors partitions[];
};

PassCursors *pass_cursors_new(Journal *journal, Waker *waker, GError **error)
{
    unsigned count = journal_partitions(journal);
    PassCursors *self = g_malloc0(sizeof *self + count * sizeof *self->partitions);
    for (self->count = 0; self->count < count; self->count++)
        self->partitions[self->count] =
            (PartitionCursors){.kept_from = NOT_READ, .settle_next = NOT_READ};
    for (Pass pass = PASS_FIRST; pass < PASS_COUNT; pass++)
        if ((self->cursors[pass] = journal_cursor_new(journal, waker, error)) == NULL) {
            pass_cursors_free(self);
            return NULL;
        }
    return self;
}

static const KeptRecord *oldest_of(const PartitionCursors *partition)
{
    return partition->kept.head != NULL ? partition->kept.head->data : NULL;
}

static KeptRecord *take_oldest(PassCursors *self, PartitionCursors *partition)
{
    KeptRecord *record = g_queue_pop_head_link(&partition->kept)->data;
    self->kept_bytes -= sizeof *record + record->size;
    partition->kept_from = record->offset + 1;
    return record;
}

static void forget_before(PassCursors *self, PartitionCursors *partition, int64_t offset)
{
    while (oldest_of(partition) != NULL && oldest_of(partition)->offset < offset)
        g_free(take_oldest(self, partition));
}

void pass_cursors_free(PassCursors *cursors)
{
    if (cursors == NULL)
        return;
    for (unsigned i = 0; i < cursors->count; i++)
        forget_before(cursors, &cursors->partitions[i], NOT_READ);
    for (Pass pass = PASS_FIRST; pass < PASS_COUNT; pass++)
        journal_cursor_free(cursors->cursors[pass]);
    g_free(cursors->lent);
    g_free(cursors);
}

/* Decides where the settle pass gets the partition's next record. */
static void choose_source(PassCursors *self, unsigned number)
{
    PartitionCursors *partition = &self->partitions[number];
    forget_before(self, partition, partition->settle_next);
    bool is_behind = partition->settle_next < partition->kept_from;
    if (is_behind && !partition->is_behind)
        journal_cursor_seek(self->cursors[PASS_SETTLE], number, partition->settle_next);
    else if (!is_behind && partition->is_behind)
        journal_cursor_drop(self->cursors[PASS_SETTLE], number);
    partition->is_behind = is_behind;
}

static void keep_from(PassCursors *self, unsigned number, int64_t offset)
{
    forget_before(self, &self->partitions[number], NOT_READ);
    self->partitions[number].kept_from = offset;
    choose_source(self, number);
}

static void move_settle(PassCursors *self, unsigned number, int64_t offset)
{
    self->partitions[number].settle_next = offset;
    choose_source(self, number);
}

void pass_cursors_drop(PassCursors *cursors, Pass pass, unsigned partition)
{
    if (pass == PASS_SETTLE) {
        move_settle(cursors, partition, NOT_READ);
        return;
    }
    journal_cursor_drop(cursors->cursors[pass], partition);
    if (pass == PASS_FIRST)
        keep_from(cursors, partition, NOT_READ);
}

void pass_cursors_seek(PassCursors *cursors, Pass pass, unsigned partition, int64_t offset)
{
    if (pass == PASS_SETTLE) {
        move_settle(cursors, partition, NOT_READ);
        move_settle(cursors, partition, offset);
        return;
    }
    journal_cursor_seek(cursors->cursors[pass], partition, offset);
    if (pass == PASS_FIRST)
        keep_from(cursors, partition, offset);
}

/* The partition with the oldest record that is kept, or NULL. */
static PartitionCursors *find_oldest(PassCursors *self, bool may_be_behind)
{
    PartitionCursors *found = NULL;
    for (PartitionCursors *each = self->partitions; each < self->partitions + self->count; each++)
        if (oldest_of(each) != NULL && (may_be_behind || !each->is_behind) &&
            (found == NULL || oldest_of(each)->number < oldest_of(found)->number))
            found = each;
    return found;
}

static void keep(PassCursors *self, const JournalEntry *entry)
{
    KeptRecord *record = g_malloc(sizeof *record + entry->record.len);
    *record =
        (KeptRecord){{.data = record}, self->records_read++, entry->offset, entry->record.len};
    if (record->size > 0)
        memcpy(record->bytes, entry->record.data, record->size);
    g_queue_push_tail_link(&self->partitions[entry->partition].kept, &record->link);
    self->kept_bytes += sizeof *record + record->size;
    choose_source(self, entry->partition);
    while (self->kept_bytes > MOST_KEPT_BYTES) {
        PartitionCursors *oldest = find_oldest(self, true);
        g_free(take_oldest(self, oldest));
        choose_source(self, (unsigned)(oldest - self->partitions));
    }
}

/* Dropping a cursor's partition leaves the bytes that it has just given. */
static CursorResult next_to_settle(PassCursors *self, JournalEntry *entry)
{
    CursorResult result = journal_cursor_next(self->cursors[PASS_SETTLE], entry);
    PartitionCursors *oldest = result == CURSOR_IDLE ? find_oldest(self, false) : NULL;
    if (oldest != NULL) {
        const KeptRecord *record = self->lent = take_oldest(self, oldest);
        *entry = (JournalEntry){(unsigned)(oldest - self->partitions), record->offset,
                                bytes_of(record->bytes, record->size)};
        result = CURSOR_ENTRY;
    }
    if (result != CURSOR_IDLE)
        move_settle(self, entry->partition, entry->offset + (result == CURSOR_ENTRY));
    return result;
}

CursorResult pass_cursors_next(PassCursors *cursors, Pass pass, JournalEntry *entry)
{
    g_clear_pointer(&cursors->lent, g_free);
    if (pass == PASS_SETTLE)
        return next_to_settle(cursors, entry);
    CursorResult result = journal_cursor_next(cursors->cursors[pass], entry);
    if (pass == PASS_FIRST && result == CURSOR_GAP)
        keep_from(cursors, entry->partition, entry->offset);
    else if (pass == PASS_FIRST && result == CURSOR_ENTRY)
        keep(cursors, entry);
    return result;
}
