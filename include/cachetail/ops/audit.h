/* Finds the cached keys of a mapping that differ from MySQL, and that no change is on its way to.
 * The journal tells which changes are still on their way, and takes the repairs. */
#pragma once

#include "cachetail/journal/journal.h"
#include "cachetail/value/compare.h"

#define AUDIT_EXAMPLES 5
/* Beyond `settle`, how long a change may be on its way unless someone says otherwise. */
#define AUDIT_PATIENCE (30 * SECOND)

typedef struct {
    Journal *journal; /* or NULL, to open it if it is needed */
    int64_t sample;   /* how many keys to check, or 0 for all */
    unsigned threads; /* the caller's among them */
    int64_t patience; /* how long to wait for the service to catch up */
    bool repair;
    /* Sleeps, if `duration` is more than nothing; false ends the audit. It is called from all of
     * the audit's threads. NULL just sleeps. */
    bool (*pause)(void *data, int64_t duration);
    /* For each stale key, from one thread at a time. */
    void (*report)(void *data, const Mapping *mapping, Bytes key, const Difference *difference);
    void *data;
} AuditSetup;

typedef struct {
    uint64_t checked; /* keys that were cached, and compared */
    uint64_t stale;
    uint64_t unfit; /* cached, but their rows make no value to compare with */
    uint64_t no_ttl;
    char *no_ttl_examples[AUDIT_EXAMPLES]; /* printable, or NULL */
} AuditTally;

typedef struct {
    AuditTally tally;
    uint64_t repaired;
    /* If the service did not catch up in time, why not. What stayed different counts as stale. */
    GError *doubt;
} AuditResult;

void audit_result_clear(AuditResult *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AuditResult, audit_result_clear)

/* Adds to `result`, even if it fails. Unless there is a doubt, repairs have taken effect by the
 * time that it returns. */
bool audit(const Config *config, const Mapping *mapping, const AuditSetup *setup,
           AuditResult *result, GError **error);
