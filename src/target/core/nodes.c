#include "nodes.h"

#include "actions.h"

/* Failures that are further apart than this, and than give_up_after, are not one outage. */
#define OUTAGE_GAP (10 * SECOND)

typedef struct Nodes {
    Topology *topology;
    GPtrArray *list; /* in its order */
    Node *nowhere;
    uint64_t routing;
    unsigned last_id;
    uint64_t arrivals;
    uint64_t outages_ended;
} Nodes;

static Node *node_new(const char *label, const char *address)
{
    Node *node = g_rc_box_new0(Node);
    node->label = g_strdup(label);
    node->address = g_strdup(address);
    node->state = NODE_DOWN;
    node->failing_since = node->silent_since = NEVER;
    return node;
}

Node *node_ref(Node *node)
{
    return g_rc_box_acquire(node);
}

static void node_clear(void *data)
{
    Node *node = data;
    g_free(node->label);
    g_free(node->address);
    g_free(node->error);
    g_free(node->queue);
    g_free(node->scans);
    g_free(node->searches);
    g_free(node->sets);
}

void node_unref(Node *node)
{
    g_rc_box_release_full(node, node_clear);
}

static GPtrArray *node_list_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)node_unref);
}

void nodes_start(Target *target)
{
    target->nodes = g_new(Nodes, 1);
    *target->nodes = (Nodes){.list = node_list_new(), .nowhere = node_new("", "")};
    target->nodes->nowhere->error = g_strdup("the Redis nodes are not known yet");
}

void nodes_free(Target *target)
{
    g_assert(target->nodes->topology == NULL);
    g_ptr_array_unref(target->nodes->list);
    node_unref(target->nodes->nowhere);
    g_free(target->nodes);
}

Topology *nodes_topology(const Target *target)
{
    return target->nodes->topology;
}

bool nodes_keys_move(const Target *target)
{
    return target->config->redis.mode == REDIS_CLUSTER;
}

uint64_t nodes_routing(const Target *target)
{
    return target->nodes->routing;
}

size_t nodes_count(const Target *target)
{
    return target->nodes->list->len;
}

Node *nodes_at(const Target *target, int index)
{
    g_assert(index >= TOPOLOGY_NO_NODE && index < (int)nodes_count(target));
    return index >= 0 ? target->nodes->list->pdata[index] : target->nodes->nowhere;
}

unsigned target_node_id(const Target *target, size_t index)
{
    return nodes_at(target, (int)index)->id;
}

int nodes_find(const Target *target, const char *label)
{
    const Topology *topology = target->nodes->topology;
    return label != NULL && topology != NULL ? topology_find(topology, label) : TOPOLOGY_NO_NODE;
}

int nodes_find_scope(const Target *target, NodeScope scope)
{
    bool have_moved = nodes_keys_move(target) && scope.routing != target->nodes->routing;
    return have_moved ? TOPOLOGY_NO_NODE : nodes_find(target, scope.label);
}

/* ---- Health ---- */

bool nodes_are_all_up(const Target *target)
{
    for (size_t i = 0; i < nodes_count(target); i++)
        if (!node_is_up(nodes_at(target, (int)i)))
            return false;
    return nodes_count(target) > 0 && slot_set_is_empty(&target->nodes->nowhere->units);
}

bool node_is_given_up(const Target *target, const Node *node)
{
    return node->failing_since <= target->time.now - target->config->give_up_after;
}

uint64_t nodes_outages_ended(const Target *target)
{
    return target->nodes->outages_ended;
}

void nodes_look_again(Target *target)
{
    actions_add(target, (TargetAction){.kind = TARGET_FIND_NODES});
}

static void note_failure(Target *target, Node *node, const Job *job)
{
    int64_t now = target->time.now;
    bool is_first = node->failing_since == NEVER ||
                    (node_is_up(node) &&
                     now - node->failed_at > MAX(target->config->give_up_after, OUTAGE_GAP));
    if (is_first) {
        node->failing_since = node->retry_at = now;
    } else if (node->retry_at <= now && node->failed_at < now) {
        /* Jobs that fail together are one attempt. */
        node->retry_at = now + backoff_draw(&node->backoff, target->random);
        node->attempts++;
    }
    /* A redirect is routine, and so is one closed connection. */
    if (!is_first && node->attempts > 0 && redis_classify(job->error) != REDIS_FAULT_MOVED)
        actions_log(target, LOG_LEVEL_WARNING, "%s%s; trying again",
                    job->disconnected ? "" : "cannot delete keys: ", job->error);
    node->failed_at = now;
    if (job->kind == JOB_PING || (job->disconnected && node_is_up(node)))
        node->state = NODE_DOWN;
    replace_text(&node->error, job->error);
}

static void end_outage(Target *target, Node *node)
{
    target->nodes->outages_ended += node->has_letters || node_is_given_up(target, node);
    node->failing_since = NEVER;
    node->attempts = 0;
    node->has_letters = false;
}

/* Keys count their own time, so those of a server that only ever connects are still given up. */
static void come_up(Target *target, Node *node)
{
    if (node->attempts > 0)
        actions_log(target, LOG_LEVEL_INFO, "Redis %s answers again", node->address);
    node->state = NODE_UP;
    node->arrival = ++target->nodes->arrivals;
    node->retry_at = target->time.now;
    node->backoff = (Backoff){0};
    end_outage(target, node);
}

static void learn_health(Target *target, Node *node, const Job *job)
{
    /* Another job may be refused by a node that takes deletes, or succeed on one that does not. */
    bool is_delete = job->kind == JOB_DELETE || job->kind == JOB_BLOOM;
    if (job->error != NULL) {
        nodes_look_again(target);
        if (is_delete || job->disconnected || job->kind == JOB_PING)
            note_failure(target, node, job);
    } else if (job->kind == JOB_PING) {
        come_up(target, node);
    } else if (is_delete && node_is_up(node) && node->failing_since != NEVER) {
        end_outage(target, node);
    }
}

void nodes_run(Target *target, Node *node, Job *job)
{
    g_assert(node_is_up(node) || job->kind == JOB_PING);
    job->node = node_ref(node);
    if (node->jobs++ == 0)
        node->silent_since = target->time.now;
    actions_add(target, (TargetAction){.kind = TARGET_RUN_JOB, .job = job, .node_id = node->id});
}

void nodes_finish_job(Target *target, Job *job)
{
    Node *node = job->node;
    node->silent_since = --node->jobs > 0 ? target->time.now : NEVER;
    if (node->state != NODE_RETIRED)
        learn_health(target, node, job);
    actions_finish_job(target, job);
    node_unref(node);
}

void nodes_tend(Target *target)
{
    for (size_t i = 0; i < nodes_count(target); i++) {
        Node *node = nodes_at(target, (int)i);
        if (node->state == NODE_DOWN && is_due(target, node->retry_at)) {
            node->state = NODE_PINGING;
            nodes_run(target, node, job_new(sizeof(Job), JOB_PING, NULL, NULL));
        }
    }
}

/* ---- The topology ---- */

static bool has_address(const Topology *topology, const char *address)
{
    for (size_t i = 0; i < topology_count(topology); i++)
        if (g_str_equal(topology_node(topology, i)->endpoint.label, address))
            return true;
    return false;
}

/* If a master has gone, a new one may be its replica, with all that it failed to copy. */
static bool keeps_every_master(const Topology *old, const Topology *topology)
{
    for (size_t i = 0; i < topology_count(old); i++)
        if (!has_address(topology, topology_node(old, i)->endpoint.label))
            return false;
    return true;
}

/* Takes the node out of `former` if it is there at the same address, or else opens a new one. */
static Node *take_or_open(Target *target, GPtrArray *former, const RedisNode *listed)
{
    for (size_t i = 0; i < former->len; i++) {
        const Node *node = former->pdata[i];
        if (!g_str_equal(node->label, listed->label))
            continue;
        if (g_str_equal(node->address, listed->endpoint.label))
            return g_ptr_array_steal_index(former, i);
        actions_log(target, LOG_LEVEL_INFO, "Redis \"%s\" has moved from %s to %s", node->label,
                    node->address, listed->endpoint.label);
    }
    Node *node = node_new(listed->label, listed->endpoint.label);
    node->id = ++target->nodes->last_id;
    actions_add(target, (TargetAction){.kind = TARGET_OPEN_NODE,
                                       .node_id = node->id,
                                       .endpoint = &listed->endpoint});
    come_up(target, node);
    return node;
}

/* The routing is stored, so this is FNV-1a of the nodes' slots in every release. */
static void find_units(Target *target)
{
    Nodes *nodes = target->nodes;
    uint64_t hash = UINT64_C(14695981039346656037);
    for (int i = TOPOLOGY_NO_NODE; i < (int)nodes_count(target); i++) {
        SlotSet *units = &nodes_at(target, i)->units;
        if (nodes_keys_move(target)) {
            topology_slots(nodes->topology, i, units);
            for (size_t byte = 0; byte < sizeof units->bits; byte++)
                hash = (hash ^ units->bits[byte]) * UINT64_C(1099511628211);
        } else if (i >= 0) {
            slot_set_put(units, i, true);
        }
    }
    nodes->routing = hash | 1;
}

GPtrArray *nodes_adopt(Target *target, Topology *topology)
{
    Nodes *nodes = target->nodes;
    g_autoptr(Topology) old = g_steal_pointer(&nodes->topology);
    GPtrArray *retired = nodes->list;
    nodes->list = node_list_new();
    if (topology != NULL) {
        nodes->topology = topology_ref(topology);
        bool only_grew = old != NULL && keeps_every_master(old, topology);
        for (size_t i = 0; i < topology_count(topology); i++) {
            Node *node = take_or_open(target, retired, topology_node(topology, i));
            node->joined_empty |= only_grew && !has_address(old, node->address);
            node->retry_at = MIN(node->retry_at, target->time.now);
            g_ptr_array_add(nodes->list, node);
        }
        find_units(target);
    }
    for (size_t i = 0; i < retired->len; i++) {
        Node *node = retired->pdata[i];
        node->state = NODE_RETIRED;
        actions_add(target, (TargetAction){.kind = TARGET_CLOSE_NODE, .node_id = node->id});
        end_outage(target, node);
    }
    end_outage(target, nodes->nowhere);
    replace_text(&nodes->nowhere->error, "no node of the Redis cluster serves the key's slot");
    return retired;
}
