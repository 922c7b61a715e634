/* The parts of the server. All run on the event loop's thread, unless they say otherwise.
 *
 *   doorway -> client -> command -> lookup -> tier, then links (Redis), then loads (MySQL) */
#pragma once

#include "ask.h"
#include "cachetail/base/clock.h"
#include "cachetail/base/metrics.h"
#include "cachetail/base/worker.h"
#include "cachetail/mapping/shape.h"
#include "cachetail/redis/router.h"
#include "cachetail/serve/serve.h"
#include "cachetail/value/screen.h"
#include "tier.h"

#include <event2/event.h>
#include <stdatomic.h>

#define MAX_REQUEST_WORDS 10001

typedef struct Doorway Doorway;
typedef struct Owners Owners;
typedef struct Links Links;
typedef struct Loads Loads;

struct Serve {
    const Config *config;
    Waker *supervisor;
    Worker *worker;
    atomic_bool ready;

    struct event_base *base;
    Waker *news; /* other threads have left something for the loop */
    bool has_news;
    int64_t now; /* read again for each piece of work */
    Router *router;
    Doorway *doorway;
    Owners *owners;
    Tier *tier;
    Links *links;
    Loads *loads;

    GQueue strangers; /* clients that have not logged in, oldest first */
    GQueue members;
    GQueue stirred; /* clients with something to do */
    uint64_t last_client_id;
    size_t held; /* the bytes of all clients' answers and unsent replies */
    Bytes words[MAX_REQUEST_WORDS];

    AskQueue spare;
    AskQueue parked;
    AskQueue doubtful; /* until their mappings' columns have been read again */
    struct event *unpark;
};

/* ---- doorway.c ---- */

Doorway *doorway_new(Serve *serve, GError **error);
void doorway_free(Doorway *doorway);
void doorway_tick(Doorway *doorway);

/* ---- owners.c: which mapping a key belongs to ---- */

typedef enum {
    COUNT_LOCAL_HITS,
    COUNT_REDIS_HITS,
    COUNT_MISSES,
    COUNT_LOADS,
    COUNT_REFUSALS,
    COUNT_KINDS,
} Count;

/* A mapping with a value. */
struct Owner {
    const Mapping *mapping;
    size_t index;
    Series *counts[COUNT_KINDS];
    Screen *screen;      /* NULL until its columns are known */
    int64_t read_at;     /* no later than they were read; NEVER while they cannot be */
    GPtrArray *outlines; /* of Shape: each template's keys, whatever the tables and their types */
    /* Private. */
    _Atomic(Screen *) next_screen;
    _Atomic int64_t next_read_at;
    atomic_bool is_doubted;
};

/* A thread reads the mappings' columns now and then, and wakes `news`. */
Owners *owners_new(const Config *config, Waker *news);
void owners_free(Owners *owners);
size_t owners_count(const Owners *owners);
Owner *owners_at(Owners *owners, size_t index);

/* Takes what the thread has read. True once that has tried every mapping. */
bool owners_update(Owners *owners);

/* NULL if no mapping could own it. One whose `screen` is NULL may or may not. */
Owner *owners_find(Owners *owners, Bytes key);

/* After that found none: one whose rows could have the key in more than one way, or NULL. */
Owner *owners_find_ambiguous(Owners *owners, Bytes key);

/* After that found none: one that might own the key if its tables changed before `asked_at`, or
 * NULL. Their columns are then read again soon. */
Owner *owners_doubt(Owners *owners, Bytes key, int64_t asked_at);
/* How many keys had no owner. */
Series *owners_strays(const Owners *owners);

/* ---- lookup.c: the way of an ask ---- */

/* Answers from the local tier. The answer lasts until the loop does something else. */
bool lookup_local(Serve *serve, Bytes key, Answer *answer);

/* Ends in client_finish(), perhaps at once. */
void lookup_start(Serve *serve, Ask *ask);

/* Takes the doubtful asks further, after owners_update() and as time passes. */
void lookup_resolve_doubts(Serve *serve);

/* What links report. The value is set as the ask's answer, and `ttl` is as PTTL gives it. */
void lookup_take_value(Serve *serve, Ask *ask);
void lookup_take_timed(Serve *serve, Ask *ask, int64_t ttl);
void lookup_take_guard(Serve *serve, Ask *ask, Bytes guard);
void lookup_without_redis(Serve *serve, Ask *ask);

/* Starts again from Redis: at once, or after a moment. */
void lookup_again(Serve *serve, Ask *ask);
void lookup_park(Serve *serve, Ask *ask);
void lookup_unpark(Serve *serve);

/* Ends it with an error, which is counted. */
void lookup_refuse(Serve *serve, Ask *ask, const char *error);

/* ---- links.c: reading Redis ---- */

Links *links_new(Serve *serve);
void links_free(Links *links);

/* Follows the topology, and takes connections that have been made. */
void links_update(Links *links);

/* Queues ask->read. */
void links_read(Links *links, Ask *ask);

/* Takes in all that has arrived, and empties the tier unless every node is known to be in touch. */
void links_receive(Links *links);
void links_flush(Links *links);
void links_tick(Links *links);

/* ---- loads.c: reading MySQL ---- */

Loads *loads_new(Serve *serve);
void loads_free(Loads *loads);

/* `shared`: under a lease, and written to Redis. */
void loads_request(Loads *loads, Ask *ask, bool shared);

/* Reloads a key in its grace, with nobody waiting. */
void loads_renew(Loads *loads, Owner *owner, Bytes key);

/* Takes the jobs that have ended; gives waiting keys to idle threads. */
void loads_collect(Loads *loads);
void loads_dispatch(Loads *loads);

/* ---- client.c ---- */

/* Takes the ask, whose answer is set. */
void client_finish(Serve *serve, Ask *ask);
