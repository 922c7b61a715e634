/* Carries out SnapshotJobs, on the reader's thread. */
#pragma once

#include "cachetail/mysql/snapshot.h"
#include "cachetail/source/snapshot_job.h"

/* Zeroed, it has no connections. */
typedef struct {
    Snapshot *slots[SNAPSHOT_SLOTS];
} Snapshots;

SnapshotResult snapshots_run(Snapshots *snapshots, const MysqlConfig *config, Server *source,
                             const SnapshotJob *job);
void snapshots_close(Snapshots *snapshots);
