/* The executor of one Redis node: a thread and a connection. Any thread may give it work.
 *
 * It takes probes and pings first, then early deletes, and then by turns some thousands of keys and
 * one step of a scan or of the index. Among those keys, the first pass's mostly go ahead. */
#pragma once

#include "cachetail/base/mailbox.h"
#include "cachetail/base/pacer.h"
#include "cachetail/target/jobs.h"

typedef struct NodeIo NodeIo;

/* What the executors of all nodes share. It must outlive them. */
typedef struct {
    const Config *config;
    Mailbox *done; /* jobs come back here */
    Pacer pacer;   /* for delete_rate */
} NodeIoCommon;

/* Copies the endpoint. */
NodeIo *node_io_new(NodeIoCommon *common, const Endpoint *endpoint);

/* Ends the thread at once. All its work has then come back, if only by failing. */
void node_io_free(NodeIo *io);

void node_io_submit(NodeIo *io, Job *job);

#define EARLY_JOB_KEYS 1024

/* Up to that many keys that come from the tail, and not from the core. */
typedef struct EarlyJob EarlyJob;
struct EarlyJob {
    const Invalidation *items;
    size_t count;
    void (*end)(EarlyJob *job, bool is_done); /* on the executor's thread */
};

void node_io_submit_early(NodeIo *io, EarlyJob *job);
