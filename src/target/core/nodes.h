/* The Redis nodes: which there are, and how they fare. */
#pragma once

#include "cachetail/base/backoff.h"
#include "state.h"

typedef enum {
    NODE_UP,
    NODE_DOWN,    /* it gets no job but a ping, at `retry_at` */
    NODE_PINGING, /* down, with that ping on its way */
    NODE_RETIRED, /* what it has not yet answered counts for nothing */
} NodeState;

/* What redis_replicas.c knows of a node. */
typedef struct {
    uint64_t arrival; /* the node's, when it last said; 0 if it never has */
    int64_t asked_at;
    char slowest[64]; /* as in RedisReplication */
    uint64_t reached; /* its replicas have the progresses up to this number */
    uint64_t goal;    /* and those up to this one, once they acknowledge this offset */
    int64_t goal_offset;
} NodeReplicas;

/* A label at one address. After a failover the label has a new Node. */
struct Node {
    unsigned id;
    /* Both are empty for the node that stands in where keys have none. That one is always down. */
    char *label;
    char *address;
    NodeState state;
    bool joined_empty; /* it was added to a cluster as we watched */
    SlotSet units;     /* where its keys lie: a cluster's slots, or else just its own index */
    uint64_t arrival;  /* another number each time that it comes up */
    unsigned jobs;
    int64_t silent_since; /* it has had jobs and answered none; or NEVER */
    NodeReplicas replicas;

    /* The present outage */
    int64_t failing_since; /* or NEVER */
    int64_t failed_at;
    int64_t retry_at;
    Backoff backoff;
    unsigned attempts;
    bool has_letters; /* keys were given up in it */
    char *error;

    /* Made by their owners when first needed, and freed with g_free(). */
    struct NodeQueue *queue;
    struct NodeScans *scans;
    struct NodeSearches *searches;
    struct NodeSets *sets;
    struct NodeIndexes *indexes; /* gone once it is retired */
};

/* One node and no other, for as long as no key has moved between nodes. */
typedef struct {
    char *label; /* NULL for all nodes */
    uint64_t routing;
} NodeScope;

void nodes_start(Target *target);
void nodes_free(Target *target);

/* NULL until there has been one. */
Topology *nodes_topology(const Target *target);

/* Whether keys may move between nodes while we run, as on a cluster. */
bool nodes_keys_move(const Target *target);

/* Stands for which label has which keys. Never 0, but without a topology. */
uint64_t nodes_routing(const Target *target);

size_t nodes_count(const Target *target);

/* For TOPOLOGY_NO_NODE, the one that stands in. */
Node *nodes_at(const Target *target, int index);

/* Both return an index, or TOPOLOGY_NO_NODE: for an unknown label, and for "all nodes". */
int nodes_find(const Target *target, const char *label);
int nodes_find_scope(const Target *target, NodeScope scope);

/* Returns the nodes that it has retired, in an array that keeps them alive. NULL retires all. */
GPtrArray *nodes_adopt(Target *target, Topology *topology);

Node *node_ref(Node *node);
void node_unref(Node *node);

static inline bool node_is_up(const Node *node)
{
    return node->state == NODE_UP;
}

/* Whether every key has a node that is up. */
bool nodes_are_all_up(const Target *target);

/* Whether it has been failing for longer than retry.give_up_after. */
bool node_is_given_up(const Target *target, const Node *node);

/* Rises whenever an outage ends that may have left dead letters. */
uint64_t nodes_outages_ended(const Target *target);

void nodes_run(Target *target, Node *node, Job *job);

/* Learns from the job how its node fares, and finishes it. */
void nodes_finish_job(Target *target, Job *job);

/* Asks for another look at the topology. */
void nodes_look_again(Target *target);

/* Pings the nodes that are down. */
void nodes_tend(Target *target);
