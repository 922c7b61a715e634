#include "cachetail/base/log.h"
#include "cachetail/net/resp.h"
#include "cachetail/redis/guard.h"
#include "link.h"

#define KEYS_PER_MGET 256
/* The tier is trusted for this long after the last proof that no news is held up. */
#define TRUST SECOND
#define PING_AFTER (TRUST / 5)
/* Asks wait this long for a connection that is being made, before they go to MySQL. */
#define PATIENCE (500 * MILLISECOND)

struct Upstreams {
    Serve *serve;
    Topology *topology; /* or NULL */
    Upstream *items;
    size_t count;
    int64_t began;
};

Upstreams *upstreams_new(Serve *serve)
{
    Upstreams *upstreams = g_new(Upstreams, 1);
    *upstreams = (Upstreams){.serve = serve, .began = serve->now};
    return upstreams;
}

static void empty_cache(Upstreams *upstreams)
{
    local_cache_clear(upstreams->serve->cache);
    for (size_t i = 0; i < upstreams->count; i++)
        upstreams->items[i].in_cache = false;
}

static void hang_up(Upstream *upstream, void (*divert)(Serve *, KeyRequest *))
{
    if (upstream->in_cache)
        empty_cache(upstream->serve->upstreams);
    channel_close(&upstream->channel);
    upstream->down_since = upstream->serve->now;
    for (KeyRequest *request; (request = request_queue_pop(&upstream->sent)) ||
                              (request = request_queue_pop(&upstream->batch));)
        divert(upstream->serve, request);
}

void upstream_break(Upstream *upstream, const char *why)
{
    log_warning("Redis %s: %s; connecting again", upstream->endpoint->label, why);
    hang_up(upstream, fetch_without_redis);
    dialer_redial(upstream->dialer);
    router_refresh(upstream->serve->router);
}

static void close_all(Upstreams *upstreams)
{
    for (Upstream *upstream = upstreams->items; upstream < upstreams->items + upstreams->count;
         upstream++) {
        hang_up(upstream, fetch_park);
        dialer_free(upstream->dialer);
        g_string_free(upstream->scratch, TRUE);
    }
    g_free(upstreams->items);
    topology_unref(upstreams->topology);
}

void upstreams_free(Upstreams *upstreams)
{
    close_all(upstreams);
    g_free(upstreams);
}

/* A node that has lost a key to another would never tell of its changes, so all start afresh. */
static void follow_topology(Upstreams *upstreams)
{
    Serve *serve = upstreams->serve;
    g_autoptr(Topology) topology = router_topology(serve->router, NULL);
    if (topology == upstreams->topology)
        return;
    close_all(upstreams);
    upstreams->topology = topology_ref(topology);
    upstreams->count = topology_count(topology);
    upstreams->items = g_new(Upstream, upstreams->count);
    for (size_t i = 0; i < upstreams->count; i++) {
        const Endpoint *endpoint = &topology_node(topology, i)->endpoint;
        upstreams->items[i] =
            (Upstream){.serve = serve,
                       .endpoint = endpoint,
                       .dialer = dialer_new(&serve->config->redis, endpoint, serve->news),
                       .down_since = serve->now,
                       .scratch = g_string_new(NULL)};
    }
}

static void activate(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *upstream)
{
    ((Upstream *)upstream)->active = true;
}

static void greet(Upstream *upstream, Socket *socket)
{
    *upstream = (Upstream){.serve = upstream->serve,
                           .endpoint = upstream->endpoint,
                           .dialer = upstream->dialer,
                           .scratch = upstream->scratch,
                           .silent_since = upstream->serve->now};
    channel_open(&upstream->channel, upstream->serve->base, socket, activate, upstream);
    g_string_append(upstream->channel.output, "HELLO 3\r\nCLIENT TRACKING ON OPTIN\r\n");
}

void upstreams_update(Upstreams *upstreams)
{
    follow_topology(upstreams);
    for (Upstream *upstream = upstreams->items; upstream < upstreams->items + upstreams->count;
         upstream++) {
        Socket *socket = dialer_take(upstream->dialer);
        if (socket != NULL)
            greet(upstream, socket);
    }
}

/* ---- Asking ---- */

static bool is_owed(const Upstream *upstream)
{
    return upstream->sent.count > 0 || upstream->pinged_at != 0 ||
           upstream->greeting != GREETING_DONE;
}

static void expect(Upstream *upstream, KeyRequest *request)
{
    if (!is_owed(upstream))
        upstream->silent_since = upstream->serve->now;
    request->read_at = upstream->serve->now;
    request_queue_push(&upstream->sent, request);
}

static void send_batch(Upstream *upstream)
{
    GString *out = upstream->channel.output;
    upstream->batch.first->batch_size = upstream->batch.count;
    resp_append_number(out, '*', 1 + upstream->batch.count);
    resp_append_string(out, bytes_of_text("MGET"));
    for (KeyRequest *request; (request = request_queue_pop(&upstream->batch)) != NULL;) {
        bool guard =
            request->read == READ_GUARD && guard_name(request_key(request), upstream->scratch);
        resp_append_string(out, guard ? bytes_of_string(upstream->scratch) : request_key(request));
        expect(upstream, request);
    }
}

static void append_command(GString *out, const char *name, Bytes key)
{
    resp_append_number(out, '*', 2);
    resp_append_string(out, bytes_of_text(name));
    resp_append_string(out, key);
}

static void send_timed(Upstream *upstream, KeyRequest *request)
{
    GString *out = upstream->channel.output;
    if (!upstream->tracks || upstream->greeting != GREETING_DONE)
        request->read = READ_TIMED;
    if (request->read == READ_TRACKED)
        g_string_append(out, "*3\r\n$6\r\nCLIENT\r\n$7\r\nCACHING\r\n$3\r\nYES\r\n");
    bool is_hash = request->served->mapping->content->format == FORMAT_HASH;
    append_command(out, is_hash ? "HGETALL" : "GET", request_key(request));
    append_command(out, "PTTL", request_key(request));
    expect(upstream, request);
}

void upstreams_read(Upstreams *upstreams, KeyRequest *request)
{
    Serve *serve = upstreams->serve;
    int node = upstreams->topology ? topology_route(upstreams->topology, request_key(request))
                                   : TOPOLOGY_NO_NODE;
    Upstream *upstream = node >= 0 ? &upstreams->items[node] : NULL;
    if (upstream == NULL || upstream->channel.socket == NULL) {
        bool soon =
            serve->now - (upstream != NULL ? upstream->down_since : upstreams->began) < PATIENCE &&
            (upstream == NULL || !dialer_is_failing(upstream->dialer));
        (soon ? fetch_park : fetch_without_redis)(serve, request);
    } else if (request->read == READ_TIMED || request->read == READ_TRACKED) {
        send_timed(upstream, request);
    } else {
        request_queue_push(&upstream->batch, request);
        /* A cluster takes only keys of one slot in a command. */
        if (upstream->batch.count == KEYS_PER_MGET || serve->config->redis.mode == REDIS_CLUSTER)
            send_batch(upstream);
    }
}

void upstreams_flush(Upstreams *upstreams)
{
    for (Upstream *upstream = upstreams->items; upstream < upstreams->items + upstreams->count;
         upstream++) {
        if (upstream->batch.count > 0)
            send_batch(upstream);
        if (upstream->channel.socket != NULL && !channel_flush(&upstream->channel))
            upstream_break(upstream, "the connection broke");
    }
}

/* ---- Listening ---- */

static void receive(Upstream *upstream)
{
    SocketStatus status = SOCKET_MOVED;
    while ((status = channel_receive(&upstream->channel)) == SOCKET_MOVED) {
        upstream->silent_since = upstream->serve->now;
        if (!upstream_take_replies(upstream)) {
            upstream_break(upstream, "it does not answer as Redis does");
            return;
        }
    }
    if (status == SOCKET_ENDED)
        upstream_break(upstream, "the connection broke");
}

void upstreams_receive(Upstreams *upstreams)
{
    Serve *serve = upstreams->serve;
    for (Upstream *upstream = upstreams->items; upstream < upstreams->items + upstreams->count;
         upstream++) {
        /* News that came before a request did must be taken first, though no event has shown it. */
        bool needed = upstream->active || (upstream->in_cache && serve->active.length > 0);
        upstream->active = false;
        if (needed && upstream->channel.socket != NULL)
            receive(upstream);
        if (upstream->in_cache && serve->now - upstream->current_at > TRUST)
            empty_cache(upstreams);
    }
}

void upstreams_tick(Upstreams *upstreams)
{
    Serve *serve = upstreams->serve;
    for (Upstream *upstream = upstreams->items; upstream < upstreams->items + upstreams->count;
         upstream++) {
        if (upstream->channel.socket == NULL)
            continue;
        if (is_owed(upstream) &&
            serve->now - upstream->silent_since > serve->config->redis.timeout) {
            upstream_break(upstream, "no answer within redis.timeout");
        } else if (!is_owed(upstream) && upstream->in_cache &&
                   serve->now - upstream->current_at > PING_AFTER) {
            g_string_append(upstream->channel.output, "PING\r\n");
            upstream->pinged_at = upstream->silent_since = serve->now;
        }
    }
}
