/* Counts what happens, so that a run can show that it has met everything that it is meant to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SIGHTS(X)                                                             \
    X(COMMIT, "commits")                                                      \
    X(LATE_COMMIT, "commits that showed late")                                \
    X(XA_COMMIT, "XA commits")                                                \
    X(TRUNCATE, "TRUNCATEs")                                                  \
    X(ALTER, "ALTERs")                                                        \
    X(LOOKUP, "lookups")                                                      \
    X(FAILED_LOOKUP, "lookups that failed")                                   \
    X(NARROWED_LOOKUP, "lookups that were asked for in parts")                \
    X(SNAPSHOT_READ, "reads of a snapshot")                                   \
    X(ROW_CHECK, "keys that a sweep left, on MySQL's word")                   \
    X(SECOND_PROOF, "waits that needed a second proof")                       \
    X(STALE_WRITE, "old values that readers cached")                          \
    X(SLOW_WRITE, "old values from readers that only a late pass covers")     \
    X(LEASE_LOST, "leases that were ended")                                   \
    X(EARLY_PASS, "early passes")                                             \
    X(EARLY_DELETE, "deletes by the shortcut")                                \
    X(MERGED_PASS, "first passes that were ripe for the settle pass")         \
    X(SETTLE_DELETE, "deletes by the settle pass")                            \
    X(REREAD_DELETE, "deletes of records that were read again")               \
    X(LATE_DELETE, "deletes of keys that had long been stale")                \
    X(REFRESH, "keys refreshed")                                              \
    X(BLOOM_ADD, "additions to a Bloom filter")                               \
    X(BLOOM_DROP, "Bloom filters dropped")                                    \
    X(WATERMARK, "watermarks written")                                        \
    X(REWIND, "rewinds")                                                      \
    X(RECOVERY, "recoveries that called for a sweep")                         \
    X(RECOVERY_SWEEP, "recovery sweeps appended")                             \
    X(SWEEP, "sweeps")                                                        \
    X(SWEPT_KEY, "keys swept")                                                \
    X(MERGE, "histories in which too many sweeps were merged")                \
    X(REPORT, "writes that Redis reported")                                   \
    X(DEFERRAL, "saves with changes that waited for an index")                \
    X(SET_PAGE, "pages of sets that passes read")                             \
    X(SET_DEFERRAL, "saves with sets that were deferred")                     \
    X(SILENT_LOAD, "loads of data that Redis did not report")                 \
    X(PAUSE, "pauses of sweeps")                                              \
    X(IMPORTER_SCAN, "pages scanned on the target of a migration")            \
    X(ASK, "ASK redirects")                                                   \
    X(MOVED, "MOVED redirects")                                               \
    X(REFUSAL, "keys refused")                                                \
    X(FULL_QUEUE, "ranges that a node caught up on after its queue was full") \
    X(KEY_LETTER, "dead letters of keys")                                     \
    X(RANGE_LETTER, "dead letters of ranges")                                 \
    X(LETTER_CAP, "times that 10,000 dead letters were reached")              \
    X(LETTER_CLEARED, "dead letters cleared")                                 \
    X(AUTO_REPLAY, "records of automatic replays")                            \
    X(MANUAL_REPLAY, "replays by hand")                                       \
    X(REPLICA_LEFT_OUT, "saves with a replica left out")                      \
    X(REPAYMENT, "repayments to replicas")                                    \
    X(HISTORY_LOST, "lost histories")                                         \
    X(SWITCHOVER, "names of MySQL that moved")                                \
    X(UNLOGGED, "commits that were not logged")                               \
    X(MAPPING_RETURN, "mappings that left the file and returned")             \
    X(RING_CHANGE, "changes of the ring")                                     \
    X(GAP, "cursors that found records lost")                                 \
    X(AMBIGUOUS_WRITE, "writes to the journal that failed and took effect")   \
    X(CRASH, "crashes")                                                       \
    X(STOP, "orderly stops")                                                  \
    X(DOUBLE_OWNER, "partitions with two owners")                             \
    X(ROLLBACK, "rollbacks of Redis")                                         \
    X(SHARD_ROLLBACK, "rollbacks of a hidden shard")                          \
    X(NAME_MOVED, "names of Redis that moved")                                \
    X(CACHE_REPLICA_LAG, "replicas of Redis that lagged")                     \
    X(RESTORE, "journals restored from a backup")                             \
    X(NEW_TARGET, "targets that were added again")                            \
    X(LATE_TARGET, "targets that were added late")                            \
    X(DOWN_TARGET, "targets that stayed down to the end")                     \
    X(REMOVED_TARGET, "targets that were removed")                            \
    X(FOREIGN_MARK, "keys that another target's shortcut had marked")         \
    X(SLOT_MOVED, "slots moved")                                              \
    X(FRESH, "proofs of freshness")                                           \
    X(PARTLY_FRESH, "proofs of one mapping ahead of another")                 \
    X(WAIT_PROVED, "waits proved")                                            \
    X(WAIT_FAILED, "waits that failed")

typedef enum {
#define X(name, words) SAW_##name,
    SIGHTS(X)
#undef X
    SIGHT_COUNT,
} Sight;

typedef struct {
    uint64_t histories;
    uint64_t counts[SIGHT_COUNT];
} Census;

/* Counts into `census` from now on, and tells `observer` of each sight. */
void census_open(Census *census, void (*observer)(Sight sight));

void census_count(Sight sight);

/* Since census_open(). */
bool census_has_seen(Sight sight);

void census_add(Census *total, const Census *part);
void census_print(const Census *census);

/* Prints what never happened. */
bool census_is_complete(const Census *census);
