/* An audit, tied to the journal: that tells which changes are still on their way, and takes the
 * repairs. */
#pragma once

#include "cachetail/journal/journal.h"
#include "cachetail/ops/audit.h"

/* Beyond `settle`, how long a change may be on its way unless someone says otherwise. */
#define AUDIT_PATIENCE (30 * SECOND)

typedef struct {
    Journal *journal; /* or NULL, to open it if it is needed */
    int64_t sample;   /* these three are as in AuditSetup */
    unsigned threads;
    int64_t patience;
    bool repair;
    bool (*pause)(void *data, int64_t duration); /* or NULL, to sleep */
    void (*report)(void *data, const Mapping *mapping, Bytes key, const Difference *difference);
    void *data;
} ReconcileSetup;

typedef struct {
    AuditTally tally;
    uint64_t repaired;
    /* If the service did not catch up in time, why not. What stayed different counts as stale. */
    GError *doubt;
} ReconcileResult;

void reconcile_result_clear(ReconcileResult *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ReconcileResult, reconcile_result_clear)

/* Adds to `result`, even if it fails. Unless there is a doubt, repairs have taken effect by the
 * time that it returns. */
bool reconcile(const Config *config, const Mapping *mapping, const ReconcileSetup *setup,
               ReconcileResult *result, GError **error);
