/* What a store provides. journal.c checks arguments and state before it calls any of these. Each
 * store's journal, cursor and claim begin with the structures below. */
#pragma once

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/journal/journal.h"

#include <stdatomic.h>

/* How long a call waits for its store. */
#define STORE_PATIENCE (8 * SECOND)

typedef struct {
    Journal *(*open)(const Config *config, JournalAccess access, GError **error);
    char *(*probe)(const Config *config, GError **error);
    bool (*check_copies)(const Config *config, GError **error); /* NULL if there is just one */
    void (*close)(Journal *journal);
    void (*look_for_loss)(Journal *journal); /* NULL if it looks by itself */
    bool (*append)(Journal *journal, JournalEntry *entries, size_t count, GError **error);
    bool (*bounds)(Journal *journal, unsigned partition, unsigned count, Stretch *kept,
                   GError **error);
    void (*release)(Journal *journal, int64_t offset); /* NULL if it has a retention of its own */
    bool (*put)(Journal *journal, KvTable table, const KvItem *items, size_t count, GError **error);
    /* Adds to `items` each one whose name has the prefix, as store_item_new() makes them. */
    bool (*select)(Journal *journal, KvTable table, Bytes prefix, GPtrArray *items, GError **error);
    JournalCursor *(*cursor_new)(Journal *journal, Waker *waker, GError **error);
    void (*cursor_free)(JournalCursor *cursor);
    void (*cursor_seek)(JournalCursor *cursor, unsigned partition, int64_t offset);
    void (*cursor_drop)(JournalCursor *cursor, unsigned partition);
    CursorResult (*cursor_next)(JournalCursor *cursor, JournalEntry *entry);
    JournalClaim *(*claim)(Journal *journal, Role role, Waker *waker, GError **error);
    void (*claim_free)(JournalClaim *claim);
    bool (*count_claims)(Journal *journal, Role role, unsigned *count, GError **error);
} Store;

extern const Store sqlite_store;
extern const Store kafka_store;

struct Journal {
    const Store *store;
    JournalAccess access;
    char *target; /* these two are NULL for the target that has no name */
    Pb__Origin *origin;
    char *id;
    unsigned partitions;
    atomic_bool interrupted;
    char *_Atomic loss; /* what was lost, or NULL */
};

struct JournalCursor {
    Journal *journal;
};

struct JournalClaim {
    Journal *journal;
    atomic_bool *held; /* for each partition; NULL if all are held for good */
};

/* Fails once the journal is interrupted or lost. */
bool store_is_usable(Journal *journal, GError **error);

void store_mark_lost(Journal *journal, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* For a store that has not been set up, when the access is not JOURNAL_CREATE. */
bool store_fail_absent(GError **error, const char *place);

/* A copy of both, in one block that g_atomic_rc_box_release() frees. */
KvItem *store_item_new(Bytes name, Bytes value);

const char *store_role_name(Role role);

static inline bool store_has_prefix(Bytes name, Bytes prefix)
{
    return name.len >= prefix.len && bytes_equal(bytes_of(name.data, prefix.len), prefix);
}
