/* Where the tail's batches go: the journal or, in a dry run, a tally. */
#pragma once

#include "cachetail/base/worker.h"
#include "cachetail/binlog/position.h"
#include "cachetail/journal/journal.h"
#include "cachetail/source/tally.h"

typedef struct {
    Journal *journal;
    Tally *tally;
} Sink;

/* What a batch is published with. */
typedef struct {
    Pb__Record__Kind kind;
    Position *position; /* or NULL */
    int64_t time;
} Cover;

/* Tries until the batch is durable. False if the worker should stop first. */
bool sink_publish(const Sink *sink, Worker *worker, Batch *batch, const Cover *cover);
