/* The Redis servers: what they hold, how they answer, and what can happen to them. A CacheServer is
 * a master together with whatever replaces it. */
#pragma once

#include "cachetail/redis/messages.h"
#include "cachetail/redis/topology.h"
#include "keyspace.h"

typedef struct {
    bool exists;
    /* A mapped key or a Bloom filter: the serial of the last commit that its writer could see. A
     * guard: its token. A watermark: the number of its text. */
    unsigned version;
    NameSet added;       /* to a Bloom filter, since it was built */
    unsigned birth;      /* rises with each key that is created */
    int64_t written_at;  /* by the wall clock */
    bool is_slow;        /* its reader took longer than the first delay */
    int64_t restored_at; /* when a rollback brought it back, or 0 */
} CacheValue;

typedef struct CacheServer {
    unsigned number;
    unsigned port;
    unsigned run;         /* its identity: another after each restart or failover */
    unsigned connections; /* rises when it drops them all */
    int64_t down_until;
    int64_t hung_until;
    int64_t slow_until;
    int64_t busy_until; /* it answers with an error that will pass */
    int64_t full_until; /* it drops its trackers, and takes no new one */
    NameSet denied;     /* by its ACL */
    bool denies_ballast;
    bool denies_sets;
    ClusterHolding holding;
    bool has_source_mark;     /* a script, which only a restart removes */
    int64_t offset;           /* in its replication stream */
    struct CacheServer *left; /* the server that its name last moved away from, or NULL */
    int64_t moved_at;
    struct CacheServer *lagging_replica; /* what its replica has, while that is cut off; or NULL */
    unsigned replid;
    bool was_promoted;
    /* For trackers: these count, and `written` has the count of writes at each name's last. */
    unsigned writes;
    unsigned flushes;
    CommandCounts counts;
    unsigned written[MOST_NAMES];
    CacheValue values[MOST_NAMES];
} CacheServer;

void cache_begin(void);
CacheServer *cache_server(unsigned number);

/* ---- As clients see them ---- */

/* A new one, as it is now. */
Topology *cache_topology(void);

/* Rises whenever that changes. */
unsigned cache_topology_version(void);

/* The master that listens there, or NULL. */
CacheServer *cache_server_at(const Endpoint *endpoint);

bool cache_answers(const CacheServer *server);

/* Whether it has any field of the name's key. `name` may be NULL. */
bool cache_has_key(const CacheServer *server, const CacheName *name);

/* Where an application that follows redirects finds the key, or would put it. */
CacheServer *cache_locate(const CacheName *name);

/* Whether the slot is served here and is not migrating, so that a script can run on its keys. */
bool cache_holds_whole(const CacheServer *server, unsigned slot);

/* The server that a slot is migrating to from this one, or NULL. */
CacheServer *cache_importer(const CacheServer *server, unsigned slot);

/* The error reply to a command on one key, or NULL if the server would run it. */
const char *cache_objection(const CacheServer *server, Bytes key, bool is_asking);

/* The name has been written, deleted or evicted. */
void cache_report(CacheServer *server, const CacheName *name);

void cache_set(CacheServer *server, const CacheName *name, CacheValue value);

/* The application takes the name out of its set, if no server has it. */
void cache_prune(const CacheName *name);

/* Every key that a set names expires, and is taken out of its set. */
void cache_expire_views(void);

/* Does what invalidate() does with one item: the guard and then the key, following ASK. Returns how
 * many of the two existed. */
unsigned cache_invalidate(CacheServer *server, Invalidation *item);

/* "" if there is none. */
const char *cache_watermark(const CacheServer *server, const CacheName *name);
void cache_set_watermark(CacheServer *server, const CacheName *name, const char *text);
void cache_set_watermark_copy(CacheServer *server, const CacheName *copy, const char *text);

/* A page of SCAN, HSCAN or SSCAN. NULL, with the error reply in *refusal, if there is none. */
ScanPage *cache_scan(const CacheServer *server, RedisScan *scan, bool is_asking,
                     const char **refusal);

/* As cluster_is_at_rest(). */
bool cache_is_at_rest(const Topology *topology);

/* ---- Faults. Those that return false could not happen just now. ---- */

/* Makes the server one that a snapshot of it could be restored to: by a restart, or by a failover,
 * after which Sentinel and a cluster have it at another address. */
bool cache_roll_back(CacheServer *server, bool is_failover);

/* The same, but the old server stays up for the connections that it has. */
bool cache_move_name(CacheServer *server);

/* The name moves to a server that lacks nothing. Redis must go by name. */
void cache_hand_name_over(CacheServer *server);

/* Swaps setup.config and setup.other_ring. */
void cache_change_ring(void);

/* Its replica gets nothing for a while, and stays connected. */
void cache_hold_replica(CacheServer *server, int64_t duration);

/* `loaded` is NULL if copies that lie side by side are missing. */
typedef bool (*WatermarkTest)(unsigned partition, const char *loaded, const char *present);

/* Loads a snapshot into the running server, if `is_older` holds for each of its watermarks. */
bool cache_load_old_data(CacheServer *server, WatermarkTest is_older);

/* Loads a snapshot into one hidden shard. If the endpoint keeps its connections, `is_older` must
 * hold for that shard's copies, or it must lose them all. */
bool cache_roll_back_shard(CacheServer *server, bool keeps_connections, WatermarkTest is_older);

/* Evicts a watermark, or a copy, where no copy is missing. */
void cache_evict_one(CacheServer *server);

/* Its keys come back from a snapshot, with no report: by a SWAPDB, or else after a flush. Only keys
 * that are not stale do. */
void cache_load_silently(CacheServer *server);

/* It draws another master_replid: by itself, or since it was a replica of an older copy. */
bool cache_change_replid(CacheServer *server, bool was_replica);

void cache_evict(CacheServer *server, bool everything);

/* Opens a migration, which then goes on by itself. */
bool cache_migrate_slot(void);

/* The same, quickly, for the set that was last left half read. */
bool cache_migrate_set(void);

/* Whether every server that is in use holds a watermark for each partition. */
bool cache_has_all_watermarks(void);

bool cache_has_source_mark(void);

/* Ends the outages and denials, and hurries the migrations. */
void cache_heal(void);
