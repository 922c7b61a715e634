/* The parts of the server. All run on the event loop's thread, unless they say otherwise.
 *
 *   listener -> client -> fetch -> local cache, then upstream (Redis), then load queue (MySQL)
 *
 * A client sends commands, and each key of a command becomes one KeyRequest. */
#pragma once

#include "cachetail/base/backoff.h"
#include "cachetail/base/clock.h"
#include "cachetail/base/metrics.h"
#include "cachetail/base/pool.h"
#include "cachetail/base/prefix_index.h"
#include "cachetail/net/socket.h"
#include "cachetail/redis/router.h"
#include "cachetail/serve/serve.h"
#include "cachetail/value/loader.h"
#include "cachetail/value/proof_key.h"
#include "local_cache.h"
#include "request.h"

#include <event2/event.h>
#include <stdatomic.h>

#define MAX_COMMAND_WORDS 10001

typedef struct Listener Listener;
typedef struct Upstreams Upstreams;
typedef struct LoadQueue LoadQueue;

typedef struct {
    ServedMapping *items; /* in the order of the file */
    size_t count;
    PrefixIndex *by_prefix;
    Pool *pool;     /* reads their columns */
    Loader *loader; /* only for the pool's one thread, as is the next */
    int64_t rests_until;
    Mailbox *read;
    size_t untried;
} ServedMappings;

struct Serve {
    const Config *config;
    Waker *supervisor;
    Worker *worker; /* for the main thread */
    atomic_bool ready;

    const Worker *owner; /* `worker`, which the loop may need before that is set */
    struct event_base *base;
    Waker *news; /* other threads have left something for the loop */
    int64_t now; /* read again for each piece of work */
    Router *router;
    Listener *listener;
    ServedMappings mappings;
    LocalCache *cache;
    Upstreams *upstreams;
    LoadQueue *loads;
    GHashTable *reloads[2]; /* staleness.c: the newer first; each may be NULL */
    size_t unproved; /* mappings that some node has no young proof for, as of the last tick */
    Series *strays;  /* counts the keys that had no owner */

    GQueue anonymous; /* clients that have not logged in, oldest first */
    GQueue authenticated;
    GQueue active;        /* clients with something to do */
    unsigned max_clients; /* serve.max_clients, or as many as there are descriptors for */
    uint64_t last_client_id;
    size_t held; /* the bytes of all clients' answers and unsent replies */
    Bytes words[MAX_COMMAND_WORDS];

    RequestQueue spare;  /* for reuse */
    RequestQueue parked; /* for a moment, until a connection is made or another's load ends */
    RequestQueue unsure; /* until their mappings' columns have been read again */
    struct event *unpark;
};

/* ---- listener.c ---- */

Listener *listener_new(Serve *serve, GError **error);
void listener_free(Listener *listener);
void listener_tick(Listener *listener);

/* From any thread: whether listener_new() would accept `next` once `running` has stopped. A port
 * that `running` holds cannot be tried, and passes. */
bool listener_try(const ServeConfig *running, const ServeConfig *next, GError **error);

/* ---- served_mappings.c: which mapping a key belongs to ---- */

typedef enum {
    COUNT_LOCAL_HITS,
    COUNT_REDIS_HITS,
    COUNT_MISSES,
    COUNT_LOADS,
    COUNT_REFUSALS,
    COUNT_STALE,
    COUNT_KINDS,
} ServeCounter;

typedef enum {
    LOADS_SHARED,     /* under a lease, and written to Redis */
    LOADS_AFRESH,     /* the same from the primary, whatever Redis holds: the proof has lapsed */
    LOADS_UNFOLLOWED, /* from the primary, and kept for a moment in the local cache alone */
    LOADS_ALONE,      /* without Redis, and not kept */
    LOADS_KINDS,
} LoadsKind;

/* Belongs to load_queue.c. */
typedef struct {
    GQueue waiting[LOADS_KINDS];
    unsigned running;  /* batches */
    unsigned failures; /* in a row */
    int64_t paused_until;
    int64_t stalled_until; /* MySQL hangs, so nobody who has a fallback waits for it */
} MappingLoads;

/* A mapping with a value. */
struct ServedMapping {
    struct {
        Task task; /* while it is on the pool, only `mapping` is read beside these */
        bool is_wanted;
        Plan *plan; /* NULL if the columns could not be read */
        int64_t began;
    } reading;
    int64_t due_at; /* of the next reading; NEVER during one, and 0 before the first */
    Backoff backoff;

    const Mapping *mapping;
    Series *counts[COUNT_KINDS];
    Plan *plan;      /* NULL until its columns are known */
    int64_t read_at; /* no later than they were read; NEVER while they cannot be */
    /* A KeyOwner for each template, whatever the columns' types; NULL where that is every key. */
    GPtrArray *owners;
    int64_t wanted_at; /* a request waits for columns that are read after this */
    MappingLoads loads;
    bool is_followed; /* by `run`, as it is defined here */
    Series *staleness;
};

/* Their columns are read now and then, on a pool that wakes `news`. */
void served_mappings_open(ServedMappings *mappings, const Config *config, Waker *news);
void served_mappings_close(ServedMappings *mappings);

/* Takes the columns that have been read, and asks for those that are due. True once every mapping
 * has been tried. */
bool served_mappings_update(ServedMappings *mappings);

/* The first that owns the key, or NULL if none could. One with no `plan` may or may not. */
ServedMapping *served_mappings_find(ServedMappings *mappings, Bytes key);

/* After that found none: one that might own the key if its tables changed before `asked_at`, whose
 * columns are then read again soon. Or else one whose rows could have the key in more than one way,
 * or NULL. */
ServedMapping *served_mappings_recheck(ServedMappings *mappings, Bytes key, int64_t asked_at);

/* ---- staleness.c: whether what Redis holds may be handed out ---- */

/* For a time of proof: so long ago that no limit reaches the present. */
#define UNPROVED (INT64_MIN / 2)

/* Updates one node's times of proof, of which there is one for each served mapping. */
void staleness_take_proof(Serve *serve, int64_t *proved_at, ProofKey key, int64_t read_at);

/* Until when an answer may be given: by a proof, and by an earlier load of the request's key. */
int64_t staleness_proof_lasts(const Serve *serve, int64_t proved_at);
int64_t staleness_reload_lasts(const Serve *serve, const KeyRequest *request);

/* A load that began then has just replaced what Redis held. */
void staleness_note_reload(Serve *serve, Bytes key, int64_t began);

/* Redis may have gone back in time. */
void staleness_forget_reloads(Serve *serve);

/* ---- fetch.c: from a request to its answer ---- */

/* Answers from the local cache. The answer lasts until the loop does something else. */
bool fetch_local(Serve *serve, Bytes key, Answer *answer);

/* Ends in client_finish(), perhaps at once. */
void fetch_start(Serve *serve, KeyRequest *request);

/* Takes the unsure requests further, after served_mappings_update() and as time passes. */
void fetch_retry_unsure(Serve *serve);

/* What upstreams report. The value is the request's answer, and `ttl` is as PTTL gives it. */
void fetch_take_value(Serve *serve, KeyRequest *request);
void fetch_take_timed(Serve *serve, KeyRequest *request, int64_t ttl);
void fetch_take_guard(Serve *serve, KeyRequest *request, Bytes guard);
void fetch_without_redis(Serve *serve, KeyRequest *request);

/* Starts again from Redis: at once, or after a moment. */
void fetch_again(Serve *serve, KeyRequest *request);
void fetch_park(Serve *serve, KeyRequest *request);
void fetch_unpark(Serve *serve);

/* Ends it with its fallback, or else with the error. Either is counted. */
void fetch_refuse(Serve *serve, KeyRequest *request, const char *error);

/* ---- upstream.c: reading Redis ---- */

Upstreams *upstreams_new(Serve *serve);
void upstreams_free(Upstreams *upstreams);

/* Follows the topology, and takes connections that have been made. */
void upstreams_update(Upstreams *upstreams);

/* Queues request->read. */
void upstreams_read(Upstreams *upstreams, KeyRequest *request);

/* Takes in all that has arrived, and empties the local cache unless every node is known to be in
 * touch. */
void upstreams_receive(Upstreams *upstreams);

/* Sends what is queued, and starts the connections that are due. */
void upstreams_flush(Upstreams *upstreams);
void upstreams_tick(Upstreams *upstreams);

/* ---- load_queue.c: reading MySQL ---- */

LoadQueue *load_queue_new(Serve *serve);
void load_queue_free(LoadQueue *loads);

void load_queue_request(LoadQueue *loads, KeyRequest *request, LoadsKind kind);

/* Reloads a key in its grace, with nobody waiting. */
void load_queue_renew(LoadQueue *loads, ServedMapping *served, Bytes key);

/* Takes the batches that have ended; gives waiting keys to idle threads. */
void load_queue_collect(LoadQueue *loads);
void load_queue_dispatch(LoadQueue *loads);

/* Gives their fallbacks to those who have waited for long. */
void load_queue_tick(LoadQueue *loads);

/* ---- client.c ---- */

/* Takes the socket. Closes it, or the oldest that has not logged in, if there are too many. */
void client_accept(Serve *serve, Socket *socket);

/* Reads commands and writes replies, for each active client. */
void clients_work(Serve *serve);
void clients_tick(Serve *serve);
void clients_close(Serve *serve);

/* Takes the request, whose answer is set. */
void client_finish(Serve *serve, KeyRequest *request);

/* Sets serve->max_clients, so that clients leave enough descriptors for MySQL and for `nodes` Redis
 * nodes. */
void clients_fit_limit(Serve *serve, size_t nodes);
