/* What MySQL shows of the users: in the tail's snapshots, and to a sweep that asks. */
#pragma once

#include "cachetail/source/snapshot_job.h"
#include "cachetail/target/jobs.h"
#include "model_mysql.h"

typedef struct {
    const ShopCommit *slots[SNAPSHOT_SLOTS]; /* the last that each shows, or NULL */
    Bytes cells[ROWS_OF_TABLE * SHOP_COLUMNS];
} ShopSnapshots;

SnapshotResult shop_run_snapshot(ShopSnapshots *snapshots, const SnapshotJob *job);

/* Returns NULL, or why it fails. */
const char *shop_check_rows(RowCheckJob *job);
