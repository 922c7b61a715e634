/* The parts of the server. All run on the event loop's thread, unless they say otherwise.
 *
 *   doorway -> client -> command -> lookup -> tier, then links (Redis), then loads (MySQL) */
#pragma once

#include "cachetail/base/clock.h"
#include "cachetail/base/metrics.h"
#include "cachetail/base/worker.h"
#include "cachetail/mapping/shape.h"
#include "cachetail/redis/router.h"
#include "cachetail/serve/serve.h"
#include "cachetail/value/validator.h"
#include "local_cache.h"
#include "request.h"

#include <event2/event.h>
#include <stdatomic.h>

#define MAX_COMMAND_WORDS 10001

typedef struct Listener Listener;
typedef struct ServedMappings ServedMappings;
typedef struct Upstreams Upstreams;
typedef struct LoadQueue LoadQueue;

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
    Listener *listener;
    ServedMappings *mappings;
    LocalCache *cache;
    Upstreams *upstreams;
    LoadQueue *loads;

    GQueue anonymous; /* clients that have not logged in, oldest first */
    GQueue authenticated;
    GQueue active; /* clients with something to do */
    uint64_t last_client_id;
    size_t held; /* the bytes of all clients' answers and unsent replies */
    Bytes words[MAX_COMMAND_WORDS];

    RequestQueue spare;
    RequestQueue parked;
    RequestQueue unsure; /* until their mappings' columns have been read again */
    struct event *unpark;
};

/* ---- doorway.c ---- */

Listener *listener_new(Serve *serve, GError **error);
void listener_free(Listener *listener);
void listener_tick(Listener *listener);

/* ---- owners.c: which mapping a key belongs to ---- */

typedef enum {
    COUNT_LOCAL_HITS,
    COUNT_REDIS_HITS,
    COUNT_MISSES,
    COUNT_LOADS,
    COUNT_REFUSALS,
    COUNT_KINDS,
} ServeCounter;

/* A mapping with a value. */
struct ServedMapping {
    const Mapping *mapping;
    size_t index;
    Series *counts[COUNT_KINDS];
    KeyValidator *screen; /* NULL until its columns are known */
    int64_t read_at;      /* no later than they were read; NEVER while they cannot be */
    GPtrArray *outlines;  /* of Shape: each template's keys, whatever the tables and their types */
    /* Private. */
    _Atomic(KeyValidator *) next_screen;
    _Atomic int64_t next_read_at;
    atomic_bool is_doubted;
};

/* A thread reads the mappings' columns now and then, and wakes `news`. */
ServedMappings *served_mappings_new(const Config *config, Waker *news);
void served_mappings_free(ServedMappings *mappings);
size_t served_mappings_count(const ServedMappings *mappings);
ServedMapping *served_mappings_at(ServedMappings *mappings, size_t index);

/* Takes what the thread has read. True once that has tried every mapping. */
bool served_mappings_update(ServedMappings *mappings);

/* NULL if no mapping could own it. One whose `screen` is NULL may or may not. */
ServedMapping *served_mappings_find(ServedMappings *mappings, Bytes key);

/* After that found none: one whose rows could have the key in more than one way, or NULL. */
ServedMapping *served_mappings_find_ambiguous(ServedMappings *mappings, Bytes key);

/* After that found none: one that might own the key if its tables changed before `asked_at`, or
 * NULL. Their columns are then read again soon. */
ServedMapping *served_mappings_doubt(ServedMappings *mappings, Bytes key, int64_t asked_at);
/* How many keys had no owner. */
Series *served_mappings_strays(const ServedMappings *mappings);

/* ---- lookup.c: the way of an ask ---- */

/* Answers from the local tier. The answer lasts until the loop does something else. */
bool fetch_local(Serve *serve, Bytes key, Answer *answer);

/* Ends in client_finish(), perhaps at once. */
void fetch_start(Serve *serve, KeyRequest *request);

/* Takes the doubtful asks further, after served_mappings_update() and as time passes. */
void fetch_retry_unsure(Serve *serve);

/* What links report. The value is set as the ask's answer, and `ttl` is as PTTL gives it. */
void fetch_take_value(Serve *serve, KeyRequest *request);
void fetch_take_timed(Serve *serve, KeyRequest *request, int64_t ttl);
void fetch_take_guard(Serve *serve, KeyRequest *request, Bytes guard);
void fetch_without_redis(Serve *serve, KeyRequest *request);

/* Starts again from Redis: at once, or after a moment. */
void fetch_again(Serve *serve, KeyRequest *request);
void fetch_park(Serve *serve, KeyRequest *request);
void fetch_unpark(Serve *serve);

/* Ends it with an error, which is counted. */
void fetch_refuse(Serve *serve, KeyRequest *request, const char *error);

/* ---- links.c: reading Redis ---- */

Upstreams *upstreams_new(Serve *serve);
void upstreams_free(Upstreams *upstreams);

/* Follows the topology, and takes connections that have been made. */
void upstreams_update(Upstreams *upstreams);

/* Queues ask->read. */
void upstreams_read(Upstreams *upstreams, KeyRequest *request);

/* Takes in all that has arrived, and empties the tier unless every node is known to be in touch. */
void upstreams_receive(Upstreams *upstreams);
void upstreams_flush(Upstreams *upstreams);
void upstreams_tick(Upstreams *upstreams);

/* ---- loads.c: reading MySQL ---- */

LoadQueue *load_queue_new(Serve *serve);
void load_queue_free(LoadQueue *loads);

/* `shared`: under a lease, and written to Redis. */
void load_queue_request(LoadQueue *loads, KeyRequest *request, bool shared);

/* Reloads a key in its grace, with nobody waiting. */
void load_queue_renew(LoadQueue *loads, ServedMapping *served, Bytes key);

/* Takes the jobs that have ended; gives waiting keys to idle threads. */
void load_queue_collect(LoadQueue *loads);
void load_queue_dispatch(LoadQueue *loads);

/* ---- client.c ---- */

/* Takes the ask, whose answer is set. */
void client_finish(Serve *serve, KeyRequest *request);
