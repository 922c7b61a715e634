/* Which masters there are and which of them holds a key, for a single server, a cluster, Sentinel,
 * a ring or `all`. A Topology never changes, so threads may share it. */
#pragma once

#include "cachetail/base/bytes.h"
#include "cachetail/base/clock.h"
#include "cachetail/config/config.h"
#include "cachetail/redis/slot.h"

typedef struct Topology Topology;

typedef struct {
    /* The same after a failover and in every process, so it may be stored. Under Sentinel it is the
     * master's name. On a cluster it is "shard N", after one of the node's slots, and resharding
     * now and then ends one label and begins another. Otherwise it is "host:port". */
    char *label;
    Endpoint endpoint;  /* of its master */
    Topology *topology; /* that it belongs to */
    unsigned slot;      /* on a cluster, the one in its label */
} RedisNode;

/* For an endpoint that a server names: replaces its contents with copies, and gives it a label. */
void endpoint_assign(Endpoint *endpoint, const char *host, unsigned port);
void endpoint_release(Endpoint *endpoint);
bool endpoint_same(const Endpoint *a, const Endpoint *b);

/* An open connection outlives a change to DNS, a balancer or a floating address. So whoever keeps
 * one asks this often where its name leads now. */
#define REDIS_NAME_INTERVAL (5 * SECOND)

/* Whether nothing but its name says which server is a node's. A cluster and Sentinel say that
 * themselves, and the Router looks after their names. */
bool redis_goes_by_name(const RedisConfig *config);

/* A single server, a ring or `all`. `config` must outlive it. */
Topology *topology_of_config(const RedisConfig *config);

/* All that decides where a ring puts a key, to be stored; "" if it is no ring. The caller frees it.
 */
char *topology_describe_ring(const RedisConfig *config);

/* A digest of such a text that leaves out the addresses of nodes with an alias; "" for "". */
char *topology_digest_ring(const char *text);

/* The settings that say where Redis is, to be compared. */
char *topology_describe_names(const RedisConfig *config);

/* The ring of such a text, whose nodes have only their labels; or NULL. */
Topology *topology_of_ring(const char *text);

/* The same text, in which a node that has only changed its address has the label that it has now.
 * The caller frees it. */
char *topology_relabel_ring(const char *text, const RedisConfig *now);

/* The master that the sentinels know by `name`. */
Topology *topology_of_master(const char *name, const Endpoint *master);

/* `owners` has an index into `masters`, or TOPOLOGY_NO_NODE, for each slot; not all the latter. */
Topology *topology_of_slots(const Endpoint *masters, const int16_t *owners);

/* Of two in the same mode. */
bool topology_equal(const Topology *a, const Topology *b);

Topology *topology_ref(Topology *topology);
void topology_unref(Topology *topology);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Topology, topology_unref)

/* At least one. An index means something only in its own Topology. */
size_t topology_count(const Topology *topology);
const RedisNode *topology_node(const Topology *topology, size_t index);

enum {
    TOPOLOGY_NO_NODE = -1,    /* no such label, or no node serves the key's slot just now */
    TOPOLOGY_EVERY_NODE = -2, /* with `all` */
};

/* Both return a node's index, or one of the above. Neither allocates. */
int topology_find(const Topology *topology, const char *label);
int topology_route(const Topology *topology, Bytes key);

/* False if every node has every key. */
bool topology_divides_keys(const Topology *topology);

/* Only on a cluster. TOPOLOGY_NO_NODE gives the slots that no node serves. */
void topology_slots(const Topology *topology, int index, SlotSet *slots);

/* A key of ours for `name`, such as "watermark/shop/0", that this node accepts. It starts with
 * "cachetail", is no key's guard, and is the same for as long as the label is. The caller frees
 * it. */
char *topology_own_key(const Topology *topology, size_t index, const char *name);
