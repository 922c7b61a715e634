/* Stores checkpoints a few times a second, each behind the batches that came before it. */
#pragma once

#include "cachetail/base/backoff.h"
#include "cachetail/source/core.h"

/* In the order in which they are stored: a checkpoint must find its catalog there. */
typedef enum {
    SNAPSHOT_SHAPES, /* a record with a sweep of every mapping, for those who have no catalog */
    SNAPSHOT_CATALOG,
    SNAPSHOT_CHECKPOINT,
    SNAPSHOT_PARTS,
} SnapshotPart;

typedef struct {
    GBytes *parts[SNAPSHOT_PARTS];
} Snapshot;

void snapshot_clear(Snapshot *snapshot);

typedef struct CheckpointWriter CheckpointWriter;

CheckpointWriter *checkpoint_writer_new(GRand *random);
void checkpoint_writer_free(CheckpointWriter *writer);

/* Whether it is time for another snapshot. */
bool checkpoint_writer_wants(const CheckpointWriter *writer);

/* Keeps the snapshot, in place of one that still waits, until batch number `after` is complete. */
void checkpoint_writer_add(CheckpointWriter *writer, const Snapshot *snapshot, uint64_t after);

/* Whether all that was added is stored. */
bool checkpoint_writer_is_idle(const CheckpointWriter *writer);

/* Gives a value to store, or else lowers *wake_at. All the keys of the batches up to number
 * `complete` are in the journal. */
bool checkpoint_writer_next(CheckpointWriter *writer, int64_t now, uint64_t complete,
                            SourcePut *put, int64_t *wake_at);
void checkpoint_writer_done(CheckpointWriter *writer, int64_t now, bool durable);
