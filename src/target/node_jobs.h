/* What a node's jobs say to Redis, but for deletes, which share their flights. */
#pragma once

#include "cachetail/redis/invalidate.h"
#include "cachetail/redis/tracker.h"
#include "cachetail/target/jobs.h"

/* An executor's connections. redis_interrupt() on the first ends the others too. */
typedef struct {
    const Config *config;
    const char *address;
    RedisConnection *connection;
    Invalidator *invalidator;
    RedisConnection *importer; /* for listing a slot that is leaving */
    Tracker *tracker;          /* or NULL */
    char *nonce;               /* in the identity of a server that hides its own */
    /* The last look at where the name leads, which serves the probes of all partitions. */
    int64_t name_seen_at;
    char *doubt; /* why it failed, or NULL */
} NodeLink;

/* Connects to nothing yet. */
void node_link_open(NodeLink *link, const Config *config, const char *address);
void node_link_close(NodeLink *link);

/* The link must be connected. Fills in all of the job but `disconnected`. */
void node_job_run(NodeLink *link, Job *job);
