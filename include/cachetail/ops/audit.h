/* Finds the cached keys of a mapping that differ from MySQL, and that no change is on its way to.
 */
#pragma once

#include "cachetail/value/compare.h"

#define AUDIT_EXAMPLES 5

typedef struct {
    uint64_t checked; /* keys that were cached, and compared */
    uint64_t stale;
    uint64_t unfit; /* cached, but their rows make no value to compare with */
    uint64_t no_ttl;
    char *no_ttl_examples[AUDIT_EXAMPLES]; /* printable, or NULL */
} AuditTally;

void audit_tally_clear(AuditTally *tally);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AuditTally, audit_tally_clear)

/* `pause` is called from all of the audit's threads, and the others from one at a time. */
typedef struct {
    uint64_t sample;  /* how many keys to check, or 0 for all */
    unsigned threads; /* the caller's among them */
    int64_t patience; /* the longest that `await` takes */
    /* Sleeps, if `duration` is more than nothing. False ends the audit. */
    bool (*pause)(void *data, int64_t duration);
    /* Returns once all that was committed before the call has had both passes. */
    bool (*await)(void *data, GError **error);
    bool (*found)(void *data, Bytes key, const Difference *difference, GError **error);
    void *data;
} AuditSetup;

/* Adds to `tally`, even if it fails. */
bool audit(const Config *config, const Mapping *mapping, const AuditSetup *setup, AuditTally *tally,
           GError **error);
