/* A connection that shows the source as it was at one moment. If its owner stalls, the server ends
 * it: within a second where it holds a lock, and otherwise within a minute. */
#pragma once

#include "cachetail/binlog/snapshot_read.h"
#include "cachetail/mysql/view.h"

typedef struct Snapshot Snapshot;

/* Connects to that very server. */
Snapshot *snapshot_connect(const MysqlConfig *config, const Server *source, GError **error);
void snapshot_close(Snapshot *snapshot);

/* Waits until readers see `position`, which had been logged by `known_at`, or until `deadline`. */
bool snapshot_await(Snapshot *snapshot, const Position *position, int64_t known_at,
                    int64_t deadline, bool *is_shown, GError **error);

bool snapshot_begin(Snapshot *snapshot, GError **error);
bool snapshot_end(Snapshot *snapshot, GError **error);

/* The result lasts until the next read. */
const SqlResult *snapshot_read(Snapshot *snapshot, const SnapshotRead *read, GError **error);

/* Whether it holds up DDL on the tables that it has read, until it ends. Only MariaDB's do. */
bool snapshot_holds_locks(const Snapshot *snapshot);

/* Fails if some session waits for a metadata lock, which may be one of those. */
bool snapshot_check_locks(Snapshot *snapshot, GError **error);
