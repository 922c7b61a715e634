/* The one way that a value gets into Redis: take the key's lease, then read MySQL, then write if
 * the lease still stands. An invalidation ends the lease, so a value that it overtook is never
 * written. A Filler belongs to one thread. */
#pragma once

#include "cachetail/value/lease.h"
#include "cachetail/value/loader.h"

typedef enum {
    FILL_WRITTEN,
    FILL_REMOVED,  /* it has no value that may be cached, and is gone */
    FILL_UNWANTED, /* LEASE_READ found it cached, or LEASE_CACHED found it gone */
    FILL_ABSENT,   /* LEASE_READ found the mark "no such row" */
    FILL_BUSY,     /* someone else has the lease, or has taken it away */
    FILL_FOREIGN,  /* no row could have it, or it can have no guard; it was not touched */
    FILL_FAILED,   /* it may hold what it held */
} FillOutcome;

typedef struct {
    Bytes key;
    void *data;          /* the caller's */
    FillOutcome outcome; /* set by fill() */
} Fill;

/* As loader_load(). Each load's `data` is its Fill. `from_primary` is false only for LEASE_READ,
 * when no key was just written. False with no error gives the leases back too. */
typedef bool FillLoad(Load *loads, size_t count, bool from_primary, void *data, GError **error);

/* It borrows everything. */
typedef struct {
    const Config *config;
    Loader *loader;
    NodeConnections *connections;
    /* For one who chooses the server, or wants the values: it is called instead of the loader. */
    FillLoad *load;
    void *data;
    int64_t quiet_until; /* private */
} Filler;

/* How long the mark "just written" lasts if no settle pass removes it. */
int64_t fill_mark_life(const Config *config);

/* How long a lease lasts if its holder dies. */
int64_t fill_lease_life(const Config *config);

/* Gives each of up to LOAD_BATCH different keys an outcome. False, with the first cause, if any is
 * FILL_FAILED. It tries once, and never sleeps: the caller heeds loader_reserve() first. */
bool fill(Filler *filler, Topology *topology, const Mapping *mapping, LeaseMode mode, Fill *fills,
          size_t count, GError **error);
