#include "client.h"

#include "cachetail/base/log.h"
#include "cachetail/net/resp.h"

#include <sys/resource.h>

#define KILOBYTE ((size_t)1024)
#define MEGABYTE (1024 * KILOBYTE)
#define MAX_COMMAND_BYTES MEGABYTE
/* Past these a client's commands wait. Input is still read for a long while, since some clients
 * send a whole pipeline before they read a reply. */
#define MOST_REQUESTS 2048
#define MOST_UNSENT MEGABYTE
#define MOST_UNREAD (16 * MEGABYTE)

/* Answers that are ahead of their turn may take this much. One that does not fit is fetched again
 * later, so no more are asked for than seem to fit. */
#define MOST_AHEAD (4 * MEGABYTE)
#define FIRST_GUESS (128 * KILOBYTE)
#define SMALL_ANSWER (MOST_AHEAD / MOST_REQUESTS)
/* The command whose turn it is needs all of its answers at once. It gets an error if they take the
 * client past its own room, and all clients together past the shared room. */
#define OWN_ROOM (10 * MEGABYTE)
#define SHARED_ROOM (256 * MEGABYTE)

/* Standard streams, the event loops, signals, /metrics and its connections, and a reload's trial.
 */
#define FIXED_DESCRIPTORS 80

/* Limits for a client that has not logged in. */
#define ANONYMOUS_BYTES (16 * KILOBYTE)
#define ANONYMOUS_WORDS 16
#define ANONYMOUS_COMMANDS 10
#define ANONYMOUS_TIME (10 * SECOND)

static void activate(Client *client)
{
    if (client->active_link.data == NULL) {
        client->active_link.data = client;
        g_queue_push_tail_link(&client->serve->active, &client->active_link);
    }
}

/* Brings the client's part of serve->held up to date. */
static void charge(Client *client)
{
    client->serve->held -= client->charged;
    client->charged = client->held + channel_unsent(&client->channel);
    client->serve->held += client->charged;
}

static void close_client(Client *client)
{
    Serve *serve = client->serve;
    for (KeyRequest *request = client->first, *later = NULL; request != NULL; request = later) {
        later = request->later;
        request->client = NULL;
        if (request->finished || request->deferred)
            request_recycle(&serve->spare, request);
    }
    serve->held -= client->charged;
    if (client->active_link.data != NULL)
        g_queue_unlink(&serve->active, &client->active_link);
    g_queue_unlink(client->logged_in ? &serve->authenticated : &serve->anonymous,
                   &client->membership);
    channel_close(&client->channel);
    if (client->transaction != NULL)
        g_string_free(client->transaction, TRUE);
    g_free(client);
}

static bool wants_input(const Client *client)
{
    return !client->ended && !client->closing &&
           channel_unread(&client->channel).len <
               (client->logged_in ? MOST_UNREAD : ANONYMOUS_BYTES);
}

static void on_socket(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data)
{
    Client *client = data;
    if (wants_input(client) && channel_receive(&client->channel) == SOCKET_ENDED)
        client->ended = true;
    activate(client);
}

void client_log_in(Client *client)
{
    if (client->logged_in)
        return;
    g_queue_unlink(&client->serve->anonymous, &client->membership);
    g_queue_push_tail_link(&client->serve->authenticated, &client->membership);
    client->logged_in = true;
}

void clients_fit_limit(Serve *serve, size_t nodes)
{
    const Config *config = serve->config;
    /* A connection to Redis takes a socket, and another descriptor by which it is interrupted. */
    size_t for_each_load = 1 + config->mysql.replicas.count + nodes + 1;
    size_t for_topology = 2 * config->redis.nodes.count;
    size_t reserved = FIXED_DESCRIPTORS + config->serve.listen.count + for_topology + 2 * nodes +
                      config->serve.max_loads * for_each_load;
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    rlim_t room = files.rlim_cur > reserved ? files.rlim_cur - reserved : 1;
    unsigned most = MIN(config->serve.max_clients, room);
    if (most < config->serve.max_clients && most != serve->max_clients)
        log_warning("serve.max_clients is lowered from %u to %u, since the process may have only "
                    "%ju open files; raise that limit (LimitNOFILE) to %zu",
                    config->serve.max_clients, most, (uintmax_t)files.rlim_cur,
                    config->serve.max_clients + reserved);
    serve->max_clients = most;
}

void client_accept(Serve *serve, Socket *socket)
{
    const ServeConfig *config = &serve->config->serve;
    if (serve->authenticated.length >= serve->max_clients) {
        log_warning("a client was turned away: there are %u, which is serve.max_clients",
                    serve->max_clients);
        socket_send(socket, bytes_of_text("-ERR max number of clients reached\r\n"), &(size_t){0});
        socket_close(socket);
        return;
    }
    if (serve->authenticated.length + serve->anonymous.length >= serve->max_clients)
        close_client(serve->anonymous.head->data);
    Client *client = g_new(Client, 1);
    *client = (Client){.serve = serve,
                       .id = ++serve->last_client_id,
                       .connected_at = clock_now(),
                       .answer_size = FIRST_GUESS,
                       .membership.data = client};
    channel_open(&client->channel, serve->base, socket, on_socket, client);
    g_queue_push_tail_link(&serve->anonymous, &client->membership);
    if (config->password == NULL)
        client_log_in(client);
}

/* ---- Requests for keys ---- */

/* For a large answer. False if it has been dropped, to be fetched again when its turn comes. */
static bool make_room(Client *client, KeyRequest *request)
{
    size_t size = request->text->len;
    charge(client);
    if (request->verb == VERB_EXISTS) {
        request_drop_bytes(request);
    } else if (request->command != client->first->command && client->held + size > MOST_AHEAD) {
        request_drop_bytes(request);
        return false;
    } else if (client->charged + size > OWN_ROOM && client->serve->held + size > SHARED_ROOM) {
        request_drop_bytes(request);
        request_set_answer(request,
                           answer_error("ERR the replies are too large; ask for fewer at once"));
    }
    return true;
}

void client_finish(Serve *serve, KeyRequest *request)
{
    Client *client = request->client;
    if (client == NULL) {
        request_recycle(&serve->spare, request);
        return;
    }
    size_t size = request_answer(request).bytes.len;
    /* A maximum that decays. */
    client->answer_size = MAX(size, client->answer_size - client->answer_size / 8);
    if (size > SMALL_ANSWER && request->kind != ANSWER_ERROR && !make_room(client, request)) {
        request->deferred = true;
        client->deferred++;
        return;
    }
    request->finished = true;
    client->held += request->text->len;
    while (client->first_unfinished != NULL && client->first_unfinished->finished) {
        client->first_unfinished = client->first_unfinished->later;
        client->finished++;
    }
    if (client->finished >= client->first->command_size)
        activate(client);
}

static KeyRequest *add_request(Client *client, KeyVerb verb, Bytes key, size_t command_size)
{
    KeyRequest *request = request_new(&client->serve->spare, key);
    request->client = client;
    request->verb = verb;
    request->command = client->commands;
    request->command_size = command_size;
    if (client->requests > 0)
        client->last->later = request;
    else
        client->first = request;
    client->last = request;
    client->requests++;
    if (client->first_unfinished == NULL)
        client->first_unfinished = request;
    return request;
}

static void write_finished(Client *client)
{
    while (client->first != NULL && client->finished >= client->first->command_size &&
           channel_unsent(&client->channel) < MOST_UNSENT) {
        size_t count = client->first->command_size;
        reply_requests(client, client->first, count);
        client->finished -= count;
        client->requests -= count;
        for (KeyRequest *request = NULL; count > 0 && (request = client->first) != NULL; count--) {
            client->first = request->later;
            client->held -= request->text->len;
            request_recycle(&client->serve->spare, request);
        }
    }
}

/* Fetches again the answers of the first command that were dropped while it waited its turn. */
static void resume_first(Client *client)
{
    for (KeyRequest *request = client->first;
         client->deferred > 0 && request != NULL && request->command == client->first->command;
         request = request->later) {
        if (!request->deferred)
            continue;
        client->deferred--;
        request->deferred = false;
        request->missed = true; /* it has been counted */
        request_set_answer(request, (Answer){0});
        fetch_start(client->serve, request);
    }
}

void client_read_keys(Client *client, KeyVerb verb, const Bytes *keys, size_t count)
{
    Serve *serve = client->serve;
    client->commands++;
    for (size_t i = 0; i < count; i++) {
        Answer answer;
        bool found = fetch_local(serve, keys[i], &answer);
        if (found && count == 1 && client->requests == 0 && verb != VERB_MGET) {
            reply_answer(client, verb, answer);
            return;
        }
        KeyRequest *request = add_request(client, verb, keys[i], count);
        if (found) {
            request_set_answer(request, answer);
            client_finish(serve, request);
        } else {
            fetch_start(serve, request);
        }
    }
}

/* ---- Commands ---- */

static void hang_up(Client *client, const char *problem)
{
    g_autofree char *text = g_strconcat("ERR Protocol error: ", problem, NULL);
    reply_error(client, text);
    client->closing = true;
}

/* False if there is none that can be taken now. */
static bool take_command(Client *client)
{
    RespRequest parsed = {.words = client->serve->words,
                          .most_words = client->logged_in ? MAX_COMMAND_WORDS : ANONYMOUS_WORDS,
                          .most_bytes = client->logged_in ? MAX_COMMAND_BYTES : ANONYMOUS_BYTES};
    Bytes input = channel_unread(&client->channel);
    RespStatus status = resp_read_request(input, &parsed);
    if (status != RESP_WHOLE) {
        if (client->requests == 0 && status == RESP_BROKEN)
            hang_up(client, parsed.problem);
        if (client->requests == 0 && client->ended)
            client->closing = true;
        return false;
    }
    channel_take(&client->channel, parsed.size);
    Bytes whole = bytes_of(input.data, parsed.size);
    if (parsed.count > 0 && !command_answer(client, parsed.words, parsed.count, whole)) {
        channel_put_back(&client->channel, whole);
        return false;
    }
    if (!client->logged_in && ++client->anonymous_commands == ANONYMOUS_COMMANDS)
        client->closing = true;
    return true;
}

static bool has_room(const Client *client)
{
    return client->requests < MOST_REQUESTS &&
           client->requests * client->answer_size < MOST_AHEAD / 2 && client->held < MOST_UNSENT &&
           channel_unsent(&client->channel) < MOST_UNSENT;
}

static void work(Client *client)
{
    Channel *channel = &client->channel;
    write_finished(client);
    resume_first(client);
    while (!client->closing && has_room(client) && take_command(client))
        continue;
    bool was_full = channel_unsent(channel) >= MOST_UNSENT;
    if (!channel_flush(channel) || (client->closing && channel_unsent(channel) == 0)) {
        close_client(client);
        return;
    }
    if (was_full && channel_unsent(channel) < MOST_UNSENT)
        activate(client);
    charge(client);
    channel_pause(channel, !wants_input(client));
}

void clients_work(Serve *serve)
{
    for (GList *link; (link = g_queue_pop_head_link(&serve->active)) != NULL;) {
        serve->now = clock_now();
        work(g_steal_pointer(&link->data));
    }
}

void clients_tick(Serve *serve)
{
    while (serve->anonymous.length > 0) {
        Client *oldest = g_queue_peek_head(&serve->anonymous);
        if (serve->now - oldest->connected_at <= ANONYMOUS_TIME)
            return;
        close_client(oldest);
    }
}

void clients_close(Serve *serve)
{
    while (serve->anonymous.length > 0)
        close_client(g_queue_peek_head(&serve->anonymous));
    while (serve->authenticated.length > 0)
        close_client(g_queue_peek_head(&serve->authenticated));
}
