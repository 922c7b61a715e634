#include "engine.h"

/* Failures that are further apart than this, and than give_up_after, are not one outage. */
#define OUTAGE_GAP (10 * SECOND)

static Node *node_new(const char *label)
{
    Node *node = g_new(Node, 1);
    *node = (Node){.label = g_strdup(label), .address = g_strdup(""), .failing_since = NEVER};
    return node;
}

static void node_free(Node *node)
{
    g_free(node->label);
    g_free(node->address);
    g_free(node->error);
    g_free(node);
}

int nodes_find(const Engine *engine, const char *label)
{
    return label != NULL && engine->topology != NULL ? topology_find(engine->topology, label)
                                                     : TOPOLOGY_NO_NODE;
}

bool node_is_given_up(const Engine *engine, const Node *node)
{
    return node->failing_since <= engine->now - engine->config->give_up_after;
}

void node_failed(Engine *engine, Node *node, const Job *job)
{
    bool is_first = node->failing_since == NEVER ||
                    (!node->is_down && engine->now - node->failed_at >
                                           MAX(engine->config->give_up_after, OUTAGE_GAP));
    if (is_first) {
        node->failing_since = node->retry_at = engine->now;
    } else if (node->retry_at <= engine->now && node->failed_at < engine->now) {
        node->retry_at = engine->now + backoff_next(&node->backoff);
        node->attempts++;
    }
    /* A redirect is routine, and so is one closed connection. */
    if (!is_first && node->attempts > 0 && redis_classify(job->error) != REDIS_FAULT_MOVED)
        log_warning("%s%s; trying again",
                    job->disconnected ? "" : "cannot delete keys: ", job->error);
    metric_add(METRIC_RETRIES, "redis", NULL, 1);
    node->failed_at = engine->now;
    node->is_down |= job->disconnected;
    replace_text(&node->error, job->error);
    router_refresh(engine->router);
}

static void forget_outage(Engine *engine, Node *node)
{
    if (node->given_up_keys > 0 || node_is_given_up(engine, node))
        for (unsigned i = 0; i < engine->partition_count; i++)
            if (partition_find(engine, i) != NULL)
                replays_request(engine->partitions[i]);
    node->failing_since = NEVER;
    node->given_up_keys = node->attempts = 0;
}

void node_succeeded(Engine *engine, Node *node)
{
    if (node->failing_since == NEVER || node->is_down)
        return;
    forget_outage(engine, node);
    if (node->held.length == 0)
        node->backoff = (Backoff){0};
}

static void come_up(Engine *engine, Node *node)
{
    if (node->is_down && node->attempts > 0)
        log_info("Redis %s answers again", node->address);
    node->is_down = false;
    node->retry_at = engine->now;
    node->backoff = (Backoff){0};
    /* Parcels keep their own count, so a server that only ever connects is still given up on. */
    forget_outage(engine, node);
    witnesses_probe_now(engine, node->label);
}

static void take_ping(Engine *engine, Node *node, Job *job)
{
    node->is_pinging = false;
    if (job->error != NULL)
        node_failed(engine, node, job);
    else
        come_up(engine, node);
    g_free(job->error);
    g_free(job);
}

static void collect(Engine *engine, Node *node, Lane *lane)
{
    for (Job *job; (job = lane_collect(lane)) != NULL;) {
        if (job->kind == JOB_DELETE)
            parcel_take_back(engine, node, job);
        else if (job->kind == JOB_PROBE)
            witness_take_probe(engine, node, job);
        else
            take_ping(engine, node, job);
    }
}

static void close_lane(Engine *engine, Node *node)
{
    if (node->lane == NULL)
        return;
    node->attempts = 0;
    node->failed_at = engine->now;
    lane_close(node->lane);
    collect(engine, node, node->lane);
    g_clear_pointer(&node->lane, lane_free);
}

static Node *take_node(GPtrArray *nodes, const char *label)
{
    for (size_t i = 0; i < nodes->len; i++)
        if (g_str_equal(((Node *)nodes->pdata[i])->label, label))
            return g_ptr_array_steal_index(nodes, i);
    return NULL;
}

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

static void connect_node(Engine *engine, Node *node, const Endpoint *endpoint)
{
    if (node->address[0] != '\0')
        log_info("Redis \"%s\" has moved from %s to %s", node->label, node->address,
                 endpoint->label);
    replace_text(&node->address, endpoint->label);
    node->lane = lane_new(engine->config, endpoint, &engine->throttle, engine->waker);
    come_up(engine, node);
}

/* Lanes are closed first, so that what they hand back is judged in the old topology. */
static void adopt(Engine *engine, Topology *topology)
{
    for (size_t i = 0; i < engine->nodes->len; i++) {
        Node *node = engine->nodes->pdata[i];
        int index = topology_find(topology, node->label);
        if (index < 0 ||
            !g_str_equal(topology_node(topology, index)->endpoint.label, node->address))
            close_lane(engine, node);
    }
    g_autoptr(Topology) old = engine->topology;
    g_autoptr(GPtrArray) retired = engine->nodes;
    engine->topology = topology_ref(topology);
    engine->nodes = g_ptr_array_new();
    bool only_grew = old != NULL && keeps_every_master(old, topology);
    for (size_t i = 0; i < topology_count(topology); i++) {
        const RedisNode *listed = topology_node(topology, i);
        Node *node = take_node(retired, listed->label);
        if (node == NULL) {
            node = node_new(listed->label);
            node->joined_empty = only_grew && !has_address(old, listed->endpoint.label);
        }
        g_ptr_array_add(engine->nodes, node);
        if (node->lane == NULL)
            connect_node(engine, node, &listed->endpoint);
        node->retry_at = MIN(node->retry_at, engine->now);
    }
    for (unsigned i = 0; i < engine->partition_count; i++)
        if (partition_find(engine, i) != NULL)
            witnesses_follow_topology(engine->partitions[i]);
    for (size_t i = 0; i < retired->len; i++) {
        parcels_move_on(engine, retired->pdata[i]);
        forget_outage(engine, retired->pdata[i]);
        node_free(retired->pdata[i]);
    }
    forget_outage(engine, engine->nowhere);
    replace_text(&engine->nowhere->error, "no node of the Redis cluster serves the key's slot");
    parcels_move_on(engine, engine->nowhere);
}

void nodes_collect(Engine *engine)
{
    for (size_t i = 0; i < engine->nodes->len; i++) {
        Node *node = engine->nodes->pdata[i];
        collect(engine, node, node->lane);
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(Topology) topology = router_topology(engine->router, &error);
    if (topology == NULL)
        replace_text(&engine->nowhere->error, error->message);
    else if (topology != engine->topology)
        adopt(engine, topology);
}

void nodes_tend(Engine *engine)
{
    for (size_t i = 0; i < engine->nodes->len; i++) {
        Node *node = engine->nodes->pdata[i];
        parcels_tend(engine, node);
        if (node->is_down && !node->is_pinging && engine_is_due(engine, node->retry_at)) {
            Job *ping = g_new(Job, 1);
            *ping = (Job){.kind = JOB_PING};
            node->is_pinging = true;
            lane_submit(node->lane, ping);
        }
    }
    parcels_tend(engine, engine->nowhere);
}

void nodes_start(Engine *engine)
{
    const Config *config = engine->config;
    engine->throttle.rate = config->delete_rate;
    if (config->redis.mode == REDIS_ALL)
        engine->throttle.rate *= (int64_t)config->redis.nodes.count;
    engine->nodes = g_ptr_array_new();
    engine->nowhere = node_new("");
    engine->nowhere->is_down = true;
}

/* Every partition has been dropped, so what moves on is discarded. */
void nodes_stop(Engine *engine)
{
    g_ptr_array_add(engine->nodes, engine->nowhere);
    for (size_t i = 0; i < engine->nodes->len; i++) {
        Node *node = engine->nodes->pdata[i];
        close_lane(engine, node);
        parcels_move_on(engine, node);
        node_free(node);
    }
    g_ptr_array_unref(engine->nodes);
    topology_unref(engine->topology);
}
