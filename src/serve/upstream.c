/* The connections to Redis, one to each node. Values, and the pushes that say that they have
 * changed, come on the same stream, so they are seen in the order in which they happened. */
#include "cachetail/base/backoff.h"
#include "cachetail/base/log.h"
#include "cachetail/base/pool.h"
#include "cachetail/net/resp.h"
#include "cachetail/redis/connection.h"
#include "cachetail/redis/guard.h"
#include "channel.h"
#include "event_loop.h"

#define KEYS_PER_MGET 256
/* The local cache is trusted for this long after the last proof that no push is held up. */
#define TRUST SECOND
#define PING_AFTER (TRUST / 5)
/* Requests wait this long for a connection that is being made, before they go to MySQL. */
#define PATIENCE (500 * MILLISECOND)
/* Between two connections to a node, however soon the first one breaks. */
#define LEAST_PAUSE (50 * MILLISECOND)
#define MOST_CONNECTING 16
/* While some proof is missing or about to lapse, it is read at every tick. */
#define PROOF_EVERY SECOND

typedef struct Upstream Upstream;

/* One attempt to connect and log in, which blocks, and so runs on a pool. */
typedef struct {
    Task task;
    Upstream *upstream;    /* NULL once its node has left the topology */
    const RedisNode *node; /* holds a reference to its topology */
    RedisConnection *connection;
    GError *error;
} ConnectTask;

/* The replies to a READ_TRACKED, in order. A READ_TIMED lacks the first. */
typedef enum {
    REPLY_CACHING,
    REPLY_VALUE,
    REPLY_TTL,
} TimedReply;

struct Upstream {
    Serve *serve;
    const RedisNode *node; /* in the present topology */
    Channel channel;
    bool readable;
    bool in_cache; /* the local cache may hold values from this connection */

    int64_t *proved_at; /* for each served mapping, by the proof on this connection's server */

    /* An open channel connects too, now and then, to see where the node's name leads. */
    ConnectTask *connecting; /* or NULL */
    int64_t connect_at;

    /* While the channel is closed. */
    int64_t down_since;
    Backoff backoff;
    bool is_failing; /* the last attempt to connect failed */

    /* While it is open. */
    char run_id[41];
    unsigned preface; /* replies that come before those for `sent`: to the greeting, or to a PING */
    bool tracks;
    bool wants_one_slot; /* in a command, as a cluster does, and some endpoints over shards */
    RequestQueue batch;  /* for the next MGET */
    RequestQueue sent;
    unsigned step;        /* how many replies the first of `sent` has had */
    size_t batch_left;    /* values still to come in the reply to an MGET */
    int64_t pinged_at;    /* 0 until the first PING */
    int64_t proof_due_at; /* NEVER while it is being read */
    int64_t current_at;   /* every change before this has been heard of */
    int64_t silent_since; /* while a reply is pending */
};

struct Upstreams {
    Serve *serve;
    int64_t began;
    Topology *topology; /* or NULL */
    Upstream **items;   /* in the order of its nodes */
    size_t count;
    Pool *pool;
    Mailbox *connected;
    GString *scratch;
};

/* NULL if no node serves the key. */
static Upstream *upstream_of(const Upstreams *upstreams, Bytes key)
{
    if (upstreams->topology == NULL)
        return NULL;
    int node = topology_route(upstreams->topology, key);
    return node >= 0 ? upstreams->items[node] : NULL;
}

static bool is_open(const Upstream *upstream)
{
    return upstream->channel.socket != NULL;
}

static void empty_cache(Upstreams *upstreams)
{
    local_cache_clear(upstreams->serve->cache);
    for (size_t i = 0; i < upstreams->count; i++)
        upstreams->items[i]->in_cache = false;
}

/* ---- Connecting ---- */

static void run_connect(Task *task, Worker *worker G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
    ConnectTask *attempt = (ConnectTask *)task;
    redis_connect(attempt->connection, &attempt->node->endpoint, &attempt->error);
}

static void start_connect(Upstreams *upstreams, Upstream *upstream)
{
    ConnectTask *attempt = upstream->connecting = g_new(ConnectTask, 1);
    *attempt = (ConnectTask){.task = {.run = run_connect, .reply = upstreams->connected},
                             .upstream = upstream,
                             .node = upstream->node,
                             .connection = redis_connection_new(&upstreams->serve->config->redis)};
    topology_ref(attempt->node->topology);
    pool_submit(upstreams->pool, &attempt->task);
}

static void on_socket(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *upstream)
{
    ((Upstream *)upstream)->readable = true;
}

static void read_proof(Upstream *upstream);

static void greet(Upstream *upstream, RedisConnection *connection)
{
    Serve *serve = upstream->serve;
    *upstream = (Upstream){.serve = serve,
                           .node = upstream->node,
                           .proved_at = upstream->proved_at,
                           .connect_at = serve->now + LEAST_PAUSE,
                           .preface = 2,
                           .tracks = true,
                           .wants_one_slot = redis_is_cluster(connection),
                           .silent_since = serve->now};
    g_strlcpy(upstream->run_id, redis_identity(connection)->run_id, sizeof upstream->run_id);
    channel_open(&upstream->channel, serve->base, redis_take_socket(connection), on_socket,
                 upstream);
    g_string_append(upstream->channel.output,
                    "*2\r\n$5\r\nHELLO\r\n$1\r\n3\r\n"
                    "*4\r\n$6\r\nCLIENT\r\n$8\r\nTRACKING\r\n$2\r\nON\r\n$5\r\nOPTIN\r\n");
    for (size_t i = 0; i < serve->mappings.count; i++)
        upstream->proved_at[i] = UNPROVED;
    staleness_forget_reloads(serve);
    read_proof(upstream);
}

/* `divert` takes the requests that have no answer yet. */
static void hang_up(Upstream *upstream, void (*divert)(Serve *, KeyRequest *))
{
    channel_close(&upstream->channel);
    upstream->down_since = upstream->serve->now;
    for (KeyRequest *request; (request = request_queue_pop(&upstream->sent)) != NULL;) {
        if (request->read == READ_PROOF)
            request_recycle(&upstream->serve->spare, request);
        else
            divert(upstream->serve, request);
    }
    for (KeyRequest *request; (request = request_queue_pop(&upstream->batch)) != NULL;)
        divert(upstream->serve, request);
}

/* Its requests go on without Redis. Pushes may have been lost, so nothing cached is trusted. */
static void break_off(Upstream *upstream, const char *why)
{
    log_warning("Redis %s: %s; connecting again", upstream->node->endpoint.label, why);
    if (upstream->in_cache)
        empty_cache(upstream->serve->upstreams);
    hang_up(upstream, fetch_without_redis);
    router_refresh(upstream->serve->router);
}

static void finish_connect(ConnectTask *attempt)
{
    Upstream *upstream = attempt->upstream;
    if (upstream != NULL && attempt->error == NULL && is_open(upstream) &&
        !g_str_equal(upstream->run_id, redis_identity(attempt->connection)->run_id))
        break_off(upstream, "its name leads to another server now");
    if (upstream != NULL && is_open(upstream)) {
        upstream->connecting = NULL;
        upstream->connect_at = upstream->serve->now;
    } else if (upstream != NULL && attempt->error == NULL) {
        greet(upstream, attempt->connection);
    } else if (upstream != NULL) {
        log_warning("%s; its keys are read from MySQL meanwhile", attempt->error->message);
        upstream->connecting = NULL;
        upstream->is_failing = true;
        upstream->connect_at = upstream->serve->now + backoff_next(&upstream->backoff);
    }
    g_clear_error(&attempt->error);
    redis_connection_free(attempt->connection);
    topology_unref(attempt->node->topology);
    g_free(attempt);
}

static void collect_connections(Upstreams *upstreams)
{
    for (ConnectTask *attempt; (attempt = mailbox_take(upstreams->connected)) != NULL;)
        finish_connect(attempt);
}

/* Its requests will be routed again. */
static void upstream_free(Upstream *upstream)
{
    hang_up(upstream, fetch_park);
    if (upstream->connecting != NULL) {
        upstream->connecting->upstream = NULL;
        redis_interrupt(upstream->connecting->connection);
    }
    g_free(upstream->proved_at);
    g_free(upstream);
}

/* ---- Following the topology ---- */

static Upstream *find_by_address(const Upstreams *upstreams, const Endpoint *endpoint)
{
    for (size_t i = 0; i < upstreams->count; i++)
        if (g_str_equal(upstreams->items[i]->node->endpoint.label, endpoint->label))
            return upstreams->items[i];
    return NULL;
}

typedef struct {
    const Upstreams *before;
    const Upstreams *after;
} TopologyChange;

static bool has_moved(Bytes key, const void *data)
{
    const TopologyChange *change = data;
    return upstream_of(change->before, key) != upstream_of(change->after, key);
}

/* A connection whose address has stayed is kept. A node need not push the changes of a key that it
 * has lost to another, so such keys leave the local cache. */
static void follow_topology(Upstreams *upstreams, Topology *topology)
{
    Serve *serve = upstreams->serve;
    Upstreams before = *upstreams;
    upstreams->topology = topology_ref(topology);
    upstreams->count = topology_count(topology);
    upstreams->items = g_new(Upstream *, upstreams->count);
    for (size_t i = 0; i < upstreams->count; i++) {
        const RedisNode *node = topology_node(topology, i);
        Upstream *upstream = find_by_address(&before, &node->endpoint);
        if (upstream == NULL) {
            upstream = g_new(Upstream, 1);
            *upstream = (Upstream){.serve = serve,
                                   .down_since = serve->now,
                                   .proved_at = g_new(int64_t, serve->mappings.count)};
        }
        upstream->node = node;
        upstreams->items[i] = upstream;
    }
    staleness_forget_reloads(serve);
    local_cache_drop_if(serve->cache, has_moved, &(TopologyChange){&before, upstreams});
    for (size_t i = 0; i < before.count; i++)
        if (before.items[i]->node->topology != topology)
            upstream_free(before.items[i]);
    g_free(before.items);
    topology_unref(before.topology);
    clients_fit_limit(serve, upstreams->count);
}

Upstreams *upstreams_new(Serve *serve)
{
    Upstreams *upstreams = g_new(Upstreams, 1);
    *upstreams = (Upstreams){
        .serve = serve,
        .began = serve->now,
        .pool = pool_new(&(PoolSetup){.name = "serve connect", .most_threads = MOST_CONNECTING}),
        .connected = mailbox_new(serve->news),
        .scratch = g_string_new(NULL)};
    return upstreams;
}

void upstreams_free(Upstreams *upstreams)
{
    for (size_t i = 0; i < upstreams->count; i++)
        upstream_free(upstreams->items[i]);
    pool_free(upstreams->pool);
    collect_connections(upstreams);
    mailbox_free(upstreams->connected);
    topology_unref(upstreams->topology);
    g_string_free(upstreams->scratch, TRUE);
    g_free(upstreams->items);
    g_free(upstreams);
}

void upstreams_update(Upstreams *upstreams)
{
    worker_assert_current(upstreams->serve->owner);
    g_autoptr(Topology) topology = router_topology(upstreams->serve->router, NULL);
    if (topology != upstreams->topology)
        follow_topology(upstreams, topology);
    collect_connections(upstreams);
}

/* ---- Asking ---- */

static bool awaits_reply(const Upstream *upstream)
{
    return upstream->sent.count > 0 || upstream->preface > 0;
}

static void expect(Upstream *upstream, KeyRequest *request)
{
    if (!awaits_reply(upstream))
        upstream->silent_since = upstream->serve->now;
    request->read_at = upstream->serve->now;
    request_queue_push(&upstream->sent, request);
}

static void send_batch(Upstream *upstream)
{
    GString *out = upstream->channel.output;
    GString *scratch = upstream->serve->upstreams->scratch;
    upstream->batch.first->batch_size = upstream->batch.count;
    resp_append_number(out, '*', 1 + upstream->batch.count);
    resp_append_string(out, bytes_of_text("MGET"));
    for (KeyRequest *request; (request = request_queue_pop(&upstream->batch)) != NULL;) {
        bool guard = request->read == READ_GUARD && guard_name(request_key(request), scratch);
        resp_append_string(out, guard ? bytes_of_string(scratch) : request_key(request));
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
    if (!upstream->tracks)
        request->read = READ_TIMED;
    if (request->read == READ_TRACKED)
        g_string_append(out, "*3\r\n$6\r\nCLIENT\r\n$7\r\nCACHING\r\n$3\r\nYES\r\n");
    bool is_hash = request->served->mapping->content->format == FORMAT_HASH;
    append_command(out, is_hash ? "HGETALL" : "GET", request_key(request));
    append_command(out, "PTTL", request_key(request));
    expect(upstream, request);
}

static void read_proof(Upstream *upstream)
{
    Serve *serve = upstream->serve;
    const Topology *topology = upstream->node->topology;
    g_autofree char *name =
        proof_key_name(serve->config, topology, topology_find(topology, upstream->node->label));
    KeyRequest *request = request_new(&serve->spare, bytes_of_text(name));
    request->read = READ_PROOF;
    append_command(upstream->channel.output, "GET", request_key(request));
    append_command(upstream->channel.output, "PTTL", request_key(request));
    expect(upstream, request);
    upstream->proof_due_at = NEVER;
}

static bool may_open_soon(const Upstreams *upstreams, const Upstream *upstream)
{
    int64_t now = upstreams->serve->now;
    if (upstream == NULL)
        return now - upstreams->began < PATIENCE;
    return !upstream->is_failing && now - upstream->down_since < PATIENCE;
}

void upstreams_read(Upstreams *upstreams, KeyRequest *request)
{
    Serve *serve = upstreams->serve;
    Upstream *upstream = upstream_of(upstreams, request_key(request));
    if (upstream == NULL || !is_open(upstream)) {
        if (may_open_soon(upstreams, upstream))
            fetch_park(serve, request);
        else
            fetch_without_redis(serve, request);
    } else if (request->read == READ_TIMED || request->read == READ_TRACKED) {
        send_timed(upstream, request);
    } else {
        request_queue_push(&upstream->batch, request);
        if (upstream->batch.count == KEYS_PER_MGET || upstream->wants_one_slot)
            send_batch(upstream);
    }
}

static int64_t next_connect(const Upstream *upstream)
{
    if (!is_open(upstream))
        return upstream->connect_at;
    bool may_move = redis_goes_by_name(&upstream->serve->config->redis);
    return may_move ? upstream->connect_at + REDIS_NAME_INTERVAL : NEVER;
}

void upstreams_flush(Upstreams *upstreams)
{
    for (size_t i = 0; i < upstreams->count; i++) {
        Upstream *upstream = upstreams->items[i];
        if (upstream->batch.count > 0)
            send_batch(upstream);
        if (is_open(upstream) && !channel_flush(&upstream->channel))
            break_off(upstream, "the connection broke");
        if (upstream->connecting == NULL && upstreams->serve->now >= next_connect(upstream))
            start_connect(upstreams, upstream);
    }
}

/* ---- Replies, which come in the order of the commands, with pushes among them ---- */

/* Redis sends ["invalidate", keys], with null for the keys after a flush. */
static void take_push(Upstream *upstream, const RespItem *push)
{
    Bytes rest = push->text;
    RespItem kind, keys;
    if (resp_read_reply(&rest, &kind) != RESP_WHOLE ||
        !bytes_equal(kind.text, bytes_of_text("invalidate")))
        return;
    if (resp_read_item(&rest, &keys) != RESP_WHOLE || keys.type != '*')
        local_cache_clear(upstream->serve->cache);
    for (RespItem key; resp_read_item(&rest, &key) == RESP_WHOLE;)
        local_cache_drop(upstream->serve->cache, key.text);
}

static void warn(const Upstream *upstream, Bytes error, const char *consequence)
{
    g_autofree char *text = g_strndup((const char *)error.data, error.len);
    if (redis_classify(text) == REDIS_FAULT_MOVED)
        router_refresh(upstream->serve->router);
    else if (redis_classify(text) != REDIS_FAULT_ASK)
        log_warning("Redis %s: %s; %s", upstream->node->endpoint.label, text, consequence);
}

static void lose_tracking(Upstream *upstream, const RespItem *error)
{
    if (upstream->tracks && upstream->serve->config->serve.local_megabytes > 0)
        warn(upstream, error->text,
             "without client tracking, its keys stay out of the local cache");
    upstream->tracks = false;
}

/* The node has answered the first request, so it has also pushed every change from before that. */
static KeyRequest *pop(Upstream *upstream)
{
    KeyRequest *request = request_queue_pop(&upstream->sent);
    upstream->current_at = request->read_at;
    upstream->step = 0;
    if (request->read != READ_PROOF) {
        Serve *serve = upstream->serve;
        int64_t proved_at = upstream->proved_at[request->served - serve->mappings.items];
        request->trusted_until = staleness_proof_lasts(serve, proved_at);
    }
    return request;
}

static Answer answer_of(const RespItem *item)
{
    if (item->type == '$')
        return (Answer){ANSWER_STRING, 0, item->text};
    if (item->type == '-')
        return (Answer){ANSWER_ERROR, 0, item->text};
    /* A map of names and values, or null. Redis gives an empty map for a hash that is absent. */
    return (Answer){item->number > 0 ? ANSWER_HASH : ANSWER_ABSENT, item->number / 2, item->text};
}

static bool take_batch_header(Upstream *upstream, const RespItem *header)
{
    size_t size = upstream->sent.first->batch_size;
    if (header->type != '-') {
        upstream->batch_left = size;
        return header->type == '*' && header->number == (int64_t)size;
    }
    g_autofree char *refusal = g_strndup((const char *)header->text.data, header->text.len);
    if (size > 1 && redis_wants_one_slot(refusal)) {
        upstream->wants_one_slot = true;
        while (size-- > 0)
            upstreams_read(upstream->serve->upstreams, pop(upstream));
        return true;
    }
    warn(upstream, header->text, "reading from MySQL instead");
    while (size-- > 0)
        fetch_without_redis(upstream->serve, pop(upstream));
    return true;
}

static bool take_batch_item(Upstream *upstream, const RespItem *item)
{
    if (item->type != '$' && item->type != '_')
        return false;
    upstream->batch_left--;
    KeyRequest *request = pop(upstream);
    if (request->read == READ_GUARD) {
        fetch_take_guard(upstream->serve, request, item->text);
    } else {
        request_set_answer(request, answer_of(item));
        fetch_take_value(upstream->serve, request);
    }
    return true;
}

static void take_timed_value(Upstream *upstream, KeyRequest *request, const RespItem *reply)
{
    request_set_answer(request, answer_of(reply));
    if (request->read != READ_TRACKED)
        return;
    bool has_value = request->kind == ANSWER_STRING || request->kind == ANSWER_HASH;
    /* The topology may have changed since it was asked for. */
    bool is_still_here = upstream_of(upstream->serve->upstreams, request_key(request)) == upstream;
    if (upstream->tracks && has_value && is_still_here) {
        local_cache_put(upstream->serve->cache, request_key(request), request_answer(request),
                        request->served);
        upstream->in_cache = true;
        upstream->current_at = request->read_at;
    } else {
        local_cache_drop(upstream->serve->cache, request_key(request));
    }
}

/* Where there is none to be read, as after a flush or in a migration, the last is left to lapse. */
static void take_proof(Upstream *upstream, const RespItem *ttl)
{
    Serve *serve = upstream->serve;
    KeyRequest *request = pop(upstream);
    if (request->kind == ANSWER_ERROR)
        warn(upstream, request_answer(request).bytes,
             "without its proof of freshness, keys are read from MySQL");
    else if (request->kind == ANSWER_STRING && ttl->type == ':')
        staleness_take_proof(serve, upstream->proved_at,
                             (ProofKey){request_answer(request).bytes, .ttl = ttl->number},
                             request->read_at);
    request_recycle(&serve->spare, request);
    upstream->proof_due_at = serve->now + PROOF_EVERY;
    for (size_t i = 0; i < serve->mappings.count; i++)
        if (!serve->mappings.items[i].is_followed ||
            staleness_proof_lasts(serve, upstream->proved_at[i]) < serve->now + 2 * PROOF_EVERY)
            upstream->proof_due_at = serve->now;
}

static void take_ttl(Upstream *upstream, const RespItem *reply)
{
    KeyRequest *request = pop(upstream);
    bool value_failed = request->kind == ANSWER_ERROR;
    Bytes error = value_failed ? request_answer(request).bytes : reply->text;
    /* WRONGTYPE is the truth about the key, and anything else is a fault of the node. */
    if ((value_failed || reply->type == '-') && !resp_error_has_code(error, "WRONGTYPE")) {
        warn(upstream, error, "reading from MySQL instead");
        fetch_without_redis(upstream->serve, request);
    } else {
        fetch_take_timed(upstream->serve, request, reply->number);
    }
}

static void take_timed(Upstream *upstream, const RespItem *reply)
{
    KeyRequest *request = upstream->sent.first;
    TimedReply first = request->read == READ_TRACKED ? REPLY_CACHING : REPLY_VALUE;
    TimedReply step = first + upstream->step++;
    if (step == REPLY_CACHING && reply->type == '-')
        lose_tracking(upstream, reply);
    else if (step == REPLY_VALUE)
        take_timed_value(upstream, request, reply);
    else if (step == REPLY_TTL && request->read == READ_PROOF)
        take_proof(upstream, reply);
    else if (step == REPLY_TTL)
        take_ttl(upstream, reply);
}

static bool awaits_batch(const Upstream *upstream)
{
    const KeyRequest *request = upstream->sent.first;
    return upstream->preface == 0 && request != NULL &&
           (request->read == READ_VALUE || request->read == READ_GUARD);
}

static bool take_reply(Upstream *upstream, const RespItem *reply)
{
    if (reply->type == '>') {
        take_push(upstream, reply);
    } else if (awaits_batch(upstream)) {
        return upstream->batch_left > 0 ? take_batch_item(upstream, reply)
                                        : take_batch_header(upstream, reply);
    } else if (upstream->preface > 0) {
        upstream->preface--;
        upstream->current_at = upstream->pinged_at;
        if (upstream->pinged_at == 0 && reply->type == '-')
            lose_tracking(upstream, reply);
    } else if (upstream->sent.count > 0) {
        take_timed(upstream, reply);
    } else {
        return false;
    }
    return true;
}

/* Takes every whole reply off the input. False if one is not what was asked for. */
static bool take_replies(Upstream *upstream)
{
    Bytes input = channel_unread(&upstream->channel), rest = input;
    RespStatus status = RESP_WHOLE;
    while (rest.len > 0 && status == RESP_WHOLE) {
        /* An MGET's values are taken as they come, so a long reply is never read twice. */
        RespItem reply;
        status = awaits_batch(upstream) && rest.data[0] != '>' ? resp_read_item(&rest, &reply)
                                                               : resp_read_reply(&rest, &reply);
        if (status == RESP_WHOLE && !take_reply(upstream, &reply))
            return false;
    }
    channel_take(&upstream->channel, input.len - rest.len);
    return status != RESP_BROKEN;
}

static void receive(Upstream *upstream)
{
    SocketStatus status = SOCKET_MOVED;
    while ((status = channel_receive(&upstream->channel)) == SOCKET_MOVED) {
        upstream->silent_since = upstream->serve->now;
        if (!take_replies(upstream)) {
            break_off(upstream, "it does not answer as Redis does");
            return;
        }
    }
    if (status == SOCKET_ENDED)
        break_off(upstream, "the connection broke");
}

void upstreams_receive(Upstreams *upstreams)
{
    Serve *serve = upstreams->serve;
    worker_assert_current(serve->owner);
    for (size_t i = 0; i < upstreams->count; i++) {
        Upstream *upstream = upstreams->items[i];
        /* A push that arrived before a client's command must be taken before that is answered from
         * the local cache, even if no event has shown it yet. */
        bool needed = upstream->readable || (upstream->in_cache && serve->active.length > 0);
        upstream->readable = false;
        if (needed && is_open(upstream))
            receive(upstream);
        if (upstream->in_cache && serve->now - upstream->current_at > TRUST)
            empty_cache(upstreams);
    }
}

static void report_staleness(const Upstreams *upstreams)
{
    Serve *serve = upstreams->serve;
    serve->unproved = 0;
    for (size_t mapping = 0; mapping < serve->mappings.count; mapping++) {
        int64_t oldest = NEVER;
        for (size_t i = 0; i < upstreams->count; i++)
            if (is_open(upstreams->items[i]))
                oldest = MIN(oldest, upstreams->items[i]->proved_at[mapping]);
        bool is_proved = oldest != NEVER && oldest != UNPROVED;
        serve->unproved += !is_proved || staleness_proof_lasts(serve, oldest) <= serve->now;
        if (is_proved)
            series_set(serve->mappings.items[mapping].staleness,
                       clock_wall() - (serve->now - oldest));
    }
}

void upstreams_tick(Upstreams *upstreams)
{
    Serve *serve = upstreams->serve;
    report_staleness(upstreams);
    for (size_t i = 0; i < upstreams->count; i++) {
        Upstream *upstream = upstreams->items[i];
        if (!is_open(upstream))
            continue;
        if (serve->now >= upstream->proof_due_at)
            read_proof(upstream);
        if (awaits_reply(upstream)) {
            if (serve->now - upstream->silent_since > serve->config->redis.timeout)
                break_off(upstream, "no answer within redis.timeout");
        } else if (upstream->in_cache && serve->now - upstream->current_at > PING_AFTER) {
            g_string_append(upstream->channel.output, "*1\r\n$4\r\nPING\r\n");
            upstream->preface = 1;
            upstream->pinged_at = upstream->silent_since = serve->now;
        }
    }
}
