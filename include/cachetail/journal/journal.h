/* The journal: partitions of records in order, and two small key-value tables. One
 * interface over Kafka and SQLite.
 *
 * A Journal may be used from many threads. No call blocks for more than about ten seconds, none
 * retries for longer, and a call that failed may or may not have taken effect. After an
 * ERROR_FAILED the same Journal works again once its store does. */
#pragma once

#include "cachetail/base/bytes.h"
#include "cachetail/base/waker.h"
#include "cachetail/config/config.h"
#include "cachetail/journal/record.h"
#include "origin.pb-c.h"

typedef struct Journal Journal;

typedef enum {
    JOURNAL_READ,   /* creates and changes nothing; a journal that does not exist is an error */
    JOURNAL_WRITE,  /* for commands: the same, but may append and put */
    JOURNAL_CREATE, /* for the service: creates what is missing */
} JournalAccess;

Journal *journal_open(const Config *config, JournalAccess access, GError **error);
void journal_close(Journal *journal);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Journal, journal_close)

/* Whether the service could use the store, even if the journal is not there yet. Changes nothing.
 * Returns a line for people about what it found, which the caller frees, or NULL. */
char *journal_probe(const Config *config, GError **error);

/* Fails if the store keeps fewer copies than it could and should. The journal still works. */
bool journal_check_copies(const Config *config, GError **error);

/* Makes the calls in progress, and all later ones, fail soon. For a prompt stop. */
void journal_interrupt(Journal *journal);
bool journal_is_interrupted(const Journal *journal);
/* The same for every Journal of this process, also one that is being opened, and for good. */
void journal_interrupt_all(void);

/* Offsets mean something only beside this id: records that are lost and begun anew get another. */
const char *journal_id(const Journal *journal);
unsigned journal_partitions(const Journal *journal);

/* A Journal is opened for the configuration's target. The records, the tail's claim and the tail's
 * values in the state are shared by all targets, and the rest is each one's own. These are NULL for
 * the target that has no name. */
const char *journal_target(const Journal *journal);
const Pb__Origin *journal_origin(const Journal *journal);

/* True once the records, or the key-value tables, have been lost under this open Journal, or
 * partitions were added. Its calls then fail for good: the service closes it and starts again.
 * Cheap, and to be asked every few seconds. */
bool journal_is_lost(Journal *journal);

/* Returns once all are durable. Those of one partition keep their order. A record over
 * JOURNAL_RECORD_LIMIT is an ERROR_TOO_LARGE, and then none is appended. */
bool journal_append(Journal *journal, JournalEntry *entries, size_t count, GError **error);

/* The offsets from `from` up to, not including, `to`. */
typedef struct {
    int64_t from;
    int64_t to;
} Stretch;

/* The records that are kept, in each of `count` partitions from `partition` on. `to` is the offset
 * that the next record will get. To ask about many takes no longer than about one. */
bool journal_bounds(Journal *journal, unsigned partition, unsigned count, Stretch *kept,
                    GError **error);

/* Says that records before `offset` are settled. The store may drop them, though it keeps recent
 * ones, so that a Redis that goes back in time can be fixed without a sweep. */
void journal_release(Journal *journal, unsigned partition, int64_t offset);

/* ---- Key-value tables ---- */

typedef enum {
    KV_STATE,   /* checkpoint, progress, controls: few values, cheap to read again and again */
    KV_LETTERS, /* dead letters */
} KvTable;

typedef struct {
    Bytes name;
    Bytes value; /* with NULL data, the name is removed */
} KvItem;

/* Returns once all are durable. A value over 1 MB even when compressed is an ERROR_TOO_LARGE. */
bool journal_put(Journal *journal, KvTable table, const KvItem *items, size_t count,
                 GError **error);

/* From KV_STATE, and no older than any put that had returned before the call, in any process.
 * *value is NULL if there is none. */
bool journal_get(Journal *journal, const char *name, GBytes **value, GError **error);

/* The KvItems whose names start with `prefix`, as fresh as journal_get(), in any order. */
GPtrArray *journal_select(Journal *journal, KvTable table, Bytes prefix, GError **error);

/* ---- Cursors: each belongs to one thread, and reads any set of partitions. Making one, seeking,
 * dropping and reading never wait for a server. ---- */

typedef struct JournalCursor JournalCursor;

typedef enum {
    CURSOR_ENTRY, /* the entry's bytes live until the next call */
    CURSOR_IDLE,  /* nothing now, or the store is down: the waker is woken when there is more */
    CURSOR_GAP,   /* records of entry->partition were lost; reading goes on at entry->offset */
} CursorResult;

JournalCursor *journal_cursor_new(Journal *journal, Waker *waker, GError **error);
void journal_cursor_free(JournalCursor *cursor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(JournalCursor, journal_cursor_free)

/* Starts to read a partition at `offset`, or moves there. */
void journal_cursor_seek(JournalCursor *cursor, unsigned partition, int64_t offset);
void journal_cursor_drop(JournalCursor *cursor, unsigned partition);

/* A caller may stop calling for any length of time; read-ahead is a few MB. */
CursorResult journal_cursor_next(JournalCursor *cursor, JournalEntry *entry);

/* ---- Claims: which process does what ---- */

typedef struct JournalClaim JournalClaim;

typedef enum {
    ROLE_TAIL,  /* one process holds partition 0, and the others stand by */
    ROLE_APPLY, /* the processes share the partitions */
} Role;

/* On SQLite a second process in the same role is an ERROR_CONFIG. The waker is woken whenever
 * what is held changes, which on Kafka may be nothing at first. Two processes may briefly both
 * believe that they hold a partition. */
JournalClaim *journal_claim(Journal *journal, Role role, Waker *waker, GError **error);
void journal_claim_free(JournalClaim *claim);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(JournalClaim, journal_claim_free)

/* How many processes, on any machine, have a claim on the role: those that stand by count too. On
 * Kafka one that has died counts for some seconds more. */
bool journal_count_claims(Journal *journal, Role role, unsigned *count, GError **error);

/* Cheap, and from any thread. */
bool journal_claim_holds(JournalClaim *claim, unsigned partition);
