/* A queue and a thread that refresh some of one node's keys. It tries each job once and hands it
 * back, and its caller deletes what is not done. */
#pragma once

#include "cachetail/base/waker.h"
#include "cachetail/journal/record.h"
#include "cachetail/redis/topology.h"
#include "key_bits.h"

typedef struct Refresher Refresher;

/* Starts a larger structure of the caller's. */
typedef struct {
    const Pb__Record *record;
    KeyBits *keys;
    Topology *topology;
    size_t node; /* in it */
    int64_t deadline;
    /* Filled in. */
    KeyBits *done;   /* starts empty */
    char run_id[41]; /* of the server on which they were */
} RefreshJob;

/* `mappings` has those that are refreshed, by name. The waker is woken when jobs are done. */
Refresher *refresher_new(const Config *config, GHashTable *mappings, Waker *waker);

/* Ends the thread. Every job can then be collected. */
void refresher_close(Refresher *refresher);
void refresher_free(Refresher *refresher);

/* Deadlines must not fall. */
void refresher_submit(Refresher *refresher, RefreshJob *job);
RefreshJob *refresher_collect(Refresher *refresher);

/* The breaker. While it is open, jobs come back untried. */
bool refresher_is_open(const Refresher *refresher);

/* Opens the breaker if a job is past its deadline. Returns when to call it again, or NEVER. */
int64_t refresher_tend(Refresher *refresher);
