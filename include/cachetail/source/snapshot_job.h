/* What the source's core asks of the two snapshots that it may have. */
#pragma once

#include "cachetail/binlog/position.h"
#include "cachetail/binlog/snapshot_read.h"

#define SNAPSHOT_SLOTS 2

typedef enum {
    /* Once the source shows .shown, begins a snapshot, and then reads the binlog's end. */
    SNAPSHOT_RENEW,
    /* The same, but it first reads the end as the floor, and waits a moment for both to show. */
    SNAPSHOT_BEGIN,
    SNAPSHOT_READ,
    /* Fails if the snapshot's locks may be holding somebody up. */
    SNAPSHOT_CHECK_LOCKS,
    SNAPSHOT_END,
} SnapshotJobKind;

typedef struct {
    SnapshotJobKind kind;
    unsigned slot;
    const Position *shown;
    int64_t known_at; /* when that had been logged */
    SnapshotRead read;
} SnapshotJob;

/* The core takes the pointers, but for `cells`. */
typedef struct {
    char *error; /* the slot then has no snapshot */
    Position *floor;
    Position *end;      /* NULL if the source does not show what it must, so that none has begun */
    const Bytes *cells; /* row after row; .data is NULL for NULL */
    size_t row_count;
    int64_t duration; /* of a read */
    bool holds_locks;
} SnapshotResult;
