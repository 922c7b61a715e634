/* A queue, a thread and a connection for one Redis server. It tries each job once and hands it
 * back: retries, routing and all other decisions are its caller's. */
#pragma once

#include "cachetail/base/pacer.h"
#include "cachetail/base/waker.h"
#include "cachetail/config/config.h"
#include "cachetail/journal/record.h"
#include "cachetail/redis/topology.h"
#include "key_bits.h"

typedef struct Lane Lane;

/* Shared by the lanes, for delete_rate. Zeroed, it sets no limit. */
typedef struct {
    int64_t rate; /* keys a second */
    Pacer pacer;
} Throttle;

typedef enum {
    JOB_DELETE,
    JOB_PROBE, /* reads the watermark, and replaces it if all is as expected */
    JOB_PING,
} JobKind;

/* Starts a larger structure of the caller's. The lane allocates what it fills in. */
typedef struct {
    JobKind kind;
    char *error;       /* filled in, if it is worth trying again */
    bool disconnected; /* filled in */
} Job;

typedef struct {
    Job job;
    const Pb__Record *record;
    KeyBits *keys; /* those that are done or refused are taken out */
    /* Or NULL. Its Bloom filter is fed instead, and `keys` has one member that stands for that. */
    const Mapping *filter;
    bool is_first; /* pass */
    /* Filled in. */
    bool any_done;
    KeyBits *refused;
    char *refusal;
} DeleteJob;

typedef struct {
    Job job;
    char *key;
    char *expected_identity;
    char *expected;
    char *replacement;
    Topology *cluster; /* or NULL; its masters are asked whether slots are moving */
    /* Filled in. */
    char *identity;
    char *found;  /* "" for none, NULL if it may not be read */
    char *denial; /* why it could not be read, or replaced */
    bool replaced;
    bool may_be_resharding;
} ProbeJob;

/* Copies the endpoint. The waker is woken when jobs are done. */
Lane *lane_new(const Config *config, const Endpoint *endpoint, Throttle *throttle, Waker *waker);

/* Ends the thread at once. Every job is then done, for lane_collect(), if only by failing. */
void lane_close(Lane *lane);
void lane_free(Lane *lane);

/* First passes run in order, and mostly ahead of the other deletes, which run in order too. Other
 * jobs go ahead of all that have not begun. */
void lane_submit(Lane *lane, Job *job);

/* The next job that is done, in the order in which the server ran them, or NULL. */
Job *lane_collect(Lane *lane);

/* Since when the server has owed an answer, or NEVER. */
int64_t lane_waiting_since(const Lane *lane);
