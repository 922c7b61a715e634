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

struct Links {
    Serve *serve;
    Topology *topology; /* or NULL */
    Link *items;
    size_t count;
    int64_t began;
};

Links *links_new(Serve *serve)
{
    Links *links = g_new(Links, 1);
    *links = (Links){.serve = serve, .began = serve->now};
    return links;
}

static void empty_tier(Links *links)
{
    tier_clear(links->serve->tier);
    for (size_t i = 0; i < links->count; i++)
        links->items[i].in_tier = false;
}

static void hang_up(Link *link, void (*divert)(Serve *, Ask *))
{
    if (link->in_tier)
        empty_tier(link->serve->links);
    channel_close(&link->channel);
    link->down_since = link->serve->now;
    for (Ask *ask; (ask = ask_queue_pop(&link->sent)) || (ask = ask_queue_pop(&link->batch));)
        divert(link->serve, ask);
}

void link_break(Link *link, const char *why)
{
    log_warning("Redis %s: %s; connecting again", link->endpoint->label, why);
    hang_up(link, lookup_without_redis);
    dialer_redial(link->dialer);
    router_refresh(link->serve->router);
}

static void close_all(Links *links)
{
    for (Link *link = links->items; link < links->items + links->count; link++) {
        hang_up(link, lookup_park);
        dialer_free(link->dialer);
        g_string_free(link->scratch, TRUE);
    }
    g_free(links->items);
    topology_unref(links->topology);
}

void links_free(Links *links)
{
    close_all(links);
    g_free(links);
}

/* A node that has lost a key to another would never tell of its changes, so all start afresh. */
static void follow_topology(Links *links)
{
    Serve *serve = links->serve;
    g_autoptr(Topology) topology = router_topology(serve->router, NULL);
    if (topology == links->topology)
        return;
    close_all(links);
    links->topology = topology_ref(topology);
    links->count = topology_count(topology);
    links->items = g_new(Link, links->count);
    for (size_t i = 0; i < links->count; i++) {
        const Endpoint *endpoint = &topology_node(topology, i)->endpoint;
        links->items[i] = (Link){.serve = serve,
                                 .endpoint = endpoint,
                                 .dialer = dialer_new(&serve->config->redis, endpoint, serve->news),
                                 .down_since = serve->now,
                                 .scratch = g_string_new(NULL)};
    }
}

static void stir(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *link)
{
    ((Link *)link)->stirred = true;
}

static void greet(Link *link, Socket *socket)
{
    *link = (Link){.serve = link->serve,
                   .endpoint = link->endpoint,
                   .dialer = link->dialer,
                   .scratch = link->scratch,
                   .silent_since = link->serve->now};
    channel_open(&link->channel, link->serve->base, socket, stir, link);
    g_string_append(link->channel.output, "HELLO 3\r\nCLIENT TRACKING ON OPTIN\r\n");
}

void links_update(Links *links)
{
    follow_topology(links);
    for (Link *link = links->items; link < links->items + links->count; link++) {
        Socket *socket = dialer_take(link->dialer);
        if (socket != NULL)
            greet(link, socket);
    }
}

/* ---- Asking ---- */

static bool is_owed(const Link *link)
{
    return link->sent.count > 0 || link->pinged_at != 0 || link->greeting != GREETING_DONE;
}

static void expect(Link *link, Ask *ask)
{
    if (!is_owed(link))
        link->silent_since = link->serve->now;
    ask->read_at = link->serve->now;
    ask_queue_push(&link->sent, ask);
}

static void send_batch(Link *link)
{
    GString *out = link->channel.output;
    link->batch.first->batch_size = link->batch.count;
    resp_append_number(out, '*', 1 + link->batch.count);
    resp_append_string(out, bytes_of_text("MGET"));
    for (Ask *ask; (ask = ask_queue_pop(&link->batch)) != NULL;) {
        bool guard = ask->read == READ_GUARD && guard_name(ask_key(ask), link->scratch);
        resp_append_string(out, guard ? bytes_of_string(link->scratch) : ask_key(ask));
        expect(link, ask);
    }
}

static void append_command(GString *out, const char *name, Bytes key)
{
    resp_append_number(out, '*', 2);
    resp_append_string(out, bytes_of_text(name));
    resp_append_string(out, key);
}

static void send_timed(Link *link, Ask *ask)
{
    GString *out = link->channel.output;
    if (!link->tracks || link->greeting != GREETING_DONE)
        ask->read = READ_TIMED;
    if (ask->read == READ_TRACKED)
        g_string_append(out, "*3\r\n$6\r\nCLIENT\r\n$7\r\nCACHING\r\n$3\r\nYES\r\n");
    bool is_hash = ask->owner->mapping->content->format == FORMAT_HASH;
    append_command(out, is_hash ? "HGETALL" : "GET", ask_key(ask));
    append_command(out, "PTTL", ask_key(ask));
    expect(link, ask);
}

void links_read(Links *links, Ask *ask)
{
    Serve *serve = links->serve;
    int node = links->topology ? topology_route(links->topology, ask_key(ask)) : TOPOLOGY_NO_NODE;
    Link *link = node >= 0 ? &links->items[node] : NULL;
    if (link == NULL || link->channel.socket == NULL) {
        bool soon = serve->now - (link != NULL ? link->down_since : links->began) < PATIENCE &&
                    (link == NULL || !dialer_is_failing(link->dialer));
        (soon ? lookup_park : lookup_without_redis)(serve, ask);
    } else if (ask->read == READ_TIMED || ask->read == READ_TRACKED) {
        send_timed(link, ask);
    } else {
        ask_queue_push(&link->batch, ask);
        /* A cluster takes only keys of one slot in a command. */
        if (link->batch.count == KEYS_PER_MGET || serve->config->redis.mode == REDIS_CLUSTER)
            send_batch(link);
    }
}

void links_flush(Links *links)
{
    for (Link *link = links->items; link < links->items + links->count; link++) {
        if (link->batch.count > 0)
            send_batch(link);
        if (link->channel.socket != NULL && !channel_flush(&link->channel))
            link_break(link, "the connection broke");
    }
}

/* ---- Listening ---- */

static void receive(Link *link)
{
    SocketStatus status = SOCKET_MOVED;
    while ((status = channel_receive(&link->channel)) == SOCKET_MOVED) {
        link->silent_since = link->serve->now;
        if (!link_take_replies(link)) {
            link_break(link, "it does not answer as Redis does");
            return;
        }
    }
    if (status == SOCKET_ENDED)
        link_break(link, "the connection broke");
}

void links_receive(Links *links)
{
    Serve *serve = links->serve;
    for (Link *link = links->items; link < links->items + links->count; link++) {
        /* News that came before a request did must be taken first, though no event has shown it. */
        bool needed = link->stirred || (link->in_tier && serve->stirred.length > 0);
        link->stirred = false;
        if (needed && link->channel.socket != NULL)
            receive(link);
        if (link->in_tier && serve->now - link->current_at > TRUST)
            empty_tier(links);
    }
}

void links_tick(Links *links)
{
    Serve *serve = links->serve;
    for (Link *link = links->items; link < links->items + links->count; link++) {
        if (link->channel.socket == NULL)
            continue;
        if (is_owed(link) && serve->now - link->silent_since > serve->config->redis.timeout) {
            link_break(link, "no answer within redis.timeout");
        } else if (!is_owed(link) && link->in_tier && serve->now - link->current_at > PING_AFTER) {
            g_string_append(link->channel.output, "PING\r\n");
            link->pinged_at = link->silent_since = serve->now;
        }
    }
}
