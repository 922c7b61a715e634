#include "client.h"

#include "cachetail/base/log.h"
#include "cachetail/net/resp.h"

#define KILOBYTE ((size_t)1024)
#define MEGABYTE (1024 * KILOBYTE)
#define MAX_REQUEST_BYTES MEGABYTE
/* Past these a client's requests wait. Input is still read for a long while, since some clients
 * send a whole pipeline before they read a reply. */
#define MOST_ASKS 2048
#define MOST_UNSENT MEGABYTE
#define MOST_UNREAD (16 * MEGABYTE)

/* Answers that are ahead of their turn may take this much. One that does not fit is fetched again
 * later, so no more are asked for than seem to fit. */
#define MOST_AHEAD (4 * MEGABYTE)
#define FIRST_GUESS (128 * KILOBYTE)
#define SMALL_ANSWER (MOST_AHEAD / MOST_ASKS)
/* The command whose turn it is needs all of its answers at once. It gets an error if they take the
 * client past its own room, and all clients together past the pool. */
#define OWN_ROOM (10 * MEGABYTE)
#define POOL (256 * MEGABYTE)

#define STRANGER_BYTES (16 * KILOBYTE)
#define STRANGER_WORDS 16
#define STRANGER_REQUESTS 10
#define STRANGER_TIME (10 * SECOND)

static void stir(Client *client)
{
    if (client->stir.data == NULL) {
        client->stir.data = client;
        g_queue_push_tail_link(&client->serve->stirred, &client->stir);
    }
}

static void charge(Client *client)
{
    client->serve->held -= client->charged;
    client->charged = client->held + channel_unsent(&client->channel);
    client->serve->held += client->charged;
}

static void close_client(Client *client)
{
    Serve *serve = client->serve;
    for (Ask *ask = client->first, *later = NULL; ask != NULL; ask = later) {
        later = ask->later;
        ask->client = NULL;
        if (ask->finished || ask->put_off)
            ask_recycle(&serve->spare, ask);
    }
    serve->held -= client->charged;
    if (client->stir.data != NULL)
        g_queue_unlink(&serve->stirred, &client->stir);
    g_queue_unlink(client->logged_in ? &serve->members : &serve->strangers, &client->membership);
    channel_close(&client->channel);
    if (client->transaction != NULL)
        g_string_free(client->transaction, TRUE);
    g_free(client);
}

static bool wants_input(const Client *client)
{
    return !client->ended && !client->closing &&
           channel_unread(&client->channel).len <
               (client->logged_in ? MOST_UNREAD : STRANGER_BYTES);
}

static void on_socket(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data)
{
    Client *client = data;
    if (wants_input(client) && channel_receive(&client->channel) == SOCKET_ENDED)
        client->ended = true;
    stir(client);
}

void client_log_in(Client *client)
{
    if (client->logged_in)
        return;
    g_queue_unlink(&client->serve->strangers, &client->membership);
    g_queue_push_tail_link(&client->serve->members, &client->membership);
    client->logged_in = true;
}

void client_accept(Serve *serve, Socket *socket)
{
    const ServeConfig *config = &serve->config->serve;
    if (serve->members.length >= config->max_clients) {
        log_warning("a client was turned away: there are %u, which is serve.max_clients",
                    config->max_clients);
        socket_send(socket, bytes_of_text("-ERR max number of clients reached\r\n"), &(size_t){0});
        socket_close(socket);
        return;
    }
    if (serve->members.length + serve->strangers.length >= config->max_clients)
        close_client(serve->strangers.head->data);
    Client *client = g_new(Client, 1);
    *client = (Client){.serve = serve,
                       .id = ++serve->last_client_id,
                       .connected_at = clock_now(),
                       .answer_size = FIRST_GUESS,
                       .membership.data = client};
    channel_open(&client->channel, serve->base, socket, on_socket, client);
    g_queue_push_tail_link(&serve->strangers, &client->membership);
    if (config->password == NULL)
        client_log_in(client);
}

/* ---- Asks ---- */

/* False if the ask has to be put off. */
static bool make_room(Client *client, Ask *ask)
{
    size_t size = ask->text->len;
    charge(client);
    if (ask->verb == VERB_EXISTS) {
        ask_drop_bytes(ask);
    } else if (ask->command != client->first->command && client->held + size > MOST_AHEAD) {
        ask_drop_bytes(ask);
        return false;
    } else if (client->charged + size > OWN_ROOM && client->serve->held + size > POOL) {
        ask_drop_bytes(ask);
        ask_set_answer(ask, answer_error("ERR the replies are too large; ask for fewer at once"));
    }
    return true;
}

void client_finish(Serve *serve, Ask *ask)
{
    Client *client = ask->client;
    if (client == NULL) {
        ask_recycle(&serve->spare, ask);
        return;
    }
    size_t size = ask_answer(ask).bytes.len;
    client->answer_size = MAX(size, client->answer_size - client->answer_size / 8);
    if (size > SMALL_ANSWER && ask->kind != ANSWER_ERROR && !make_room(client, ask)) {
        ask->put_off = true;
        client->put_off++;
        return;
    }
    ask->finished = true;
    client->held += ask->text->len;
    for (; client->first_unfinished != NULL && client->first_unfinished->finished;
         client->first_unfinished = client->first_unfinished->later)
        client->finished++;
    if (client->finished >= client->first->command_size)
        stir(client);
}

static Ask *add_ask(Client *client, Verb verb, Bytes key, size_t command_size)
{
    Ask *ask = ask_new(&client->serve->spare, key);
    ask->client = client;
    ask->verb = verb;
    ask->command = client->commands;
    ask->command_size = command_size;
    *(client->asks++ > 0 ? &client->last->later : &client->first) = ask;
    client->last = ask;
    if (client->first_unfinished == NULL)
        client->first_unfinished = ask;
    return ask;
}

static void write_finished(Client *client)
{
    while (client->first != NULL && client->finished >= client->first->command_size &&
           channel_unsent(&client->channel) < MOST_UNSENT) {
        size_t count = client->first->command_size;
        reply_asks(client, client->first, count);
        client->finished -= count;
        client->asks -= count;
        for (Ask *ask = NULL; count > 0 && (ask = client->first) != NULL; count--) {
            client->first = ask->later;
            client->held -= ask->text->len;
            ask_recycle(&client->serve->spare, ask);
        }
    }
}

static void resume_first(Client *client)
{
    for (Ask *ask = client->first;
         client->put_off > 0 && ask != NULL && ask->command == client->first->command;
         ask = ask->later) {
        if (!ask->put_off)
            continue;
        client->put_off--;
        ask->put_off = false;
        ask->missed = true; /* it has been counted */
        ask_set_answer(ask, (Answer){0});
        lookup_start(client->serve, ask);
    }
}

void client_read_keys(Client *client, Verb verb, const Bytes *keys, size_t count)
{
    Serve *serve = client->serve;
    client->commands++;
    for (size_t i = 0; i < count; i++) {
        Answer answer;
        bool found = lookup_local(serve, keys[i], &answer);
        if (found && count == 1 && client->asks == 0 && verb != VERB_MGET) {
            reply_answer(client, verb, answer);
            return;
        }
        Ask *ask = add_ask(client, verb, keys[i], count);
        if (found) {
            ask_set_answer(ask, answer);
            client_finish(serve, ask);
        } else {
            lookup_start(serve, ask);
        }
    }
}

/* ---- Requests ---- */

static void hang_up(Client *client, const char *problem)
{
    g_autofree char *text = g_strconcat("ERR Protocol error: ", problem, NULL);
    reply_error(client, text);
    client->closing = true;
}

/* False if there is none that can be taken now. */
static bool take_request(Client *client)
{
    RespRequest request = {.words = client->serve->words,
                           .most_words = client->logged_in ? MAX_REQUEST_WORDS : STRANGER_WORDS,
                           .most_bytes = client->logged_in ? MAX_REQUEST_BYTES : STRANGER_BYTES};
    Bytes input = channel_unread(&client->channel);
    RespStatus status = resp_read_request(input, &request);
    if (status != RESP_WHOLE) {
        if (client->asks == 0 && status == RESP_BROKEN)
            hang_up(client, request.problem);
        client->closing |= client->asks == 0 && client->ended;
        return false;
    }
    channel_take(&client->channel, request.size);
    Bytes whole = bytes_of(input.data, request.size);
    if (request.count > 0 && !command_answer(client, request.words, request.count, whole)) {
        channel_put_back(&client->channel, whole);
        return false;
    }
    if (!client->logged_in && ++client->stranger_requests == STRANGER_REQUESTS)
        client->closing = true;
    return true;
}

static bool has_room(const Client *client)
{
    return client->asks < MOST_ASKS && client->asks * client->answer_size < MOST_AHEAD / 2 &&
           client->held < MOST_UNSENT && channel_unsent(&client->channel) < MOST_UNSENT;
}

static void work(Client *client)
{
    Channel *channel = &client->channel;
    write_finished(client);
    resume_first(client);
    while (!client->closing && has_room(client) && take_request(client))
        continue;
    bool was_full = channel_unsent(channel) >= MOST_UNSENT;
    if (!channel_flush(channel) || (client->closing && channel_unsent(channel) == 0)) {
        close_client(client);
        return;
    }
    if (was_full && channel_unsent(channel) < MOST_UNSENT)
        stir(client);
    charge(client);
    channel_pause(channel, !wants_input(client));
}

void clients_work(Serve *serve)
{
    for (GList *link; (link = g_queue_pop_head_link(&serve->stirred)) != NULL;) {
        serve->now = clock_now();
        work(g_steal_pointer(&link->data));
    }
}

void clients_tick(Serve *serve)
{
    for (Client *oldest; (oldest = g_queue_peek_head(&serve->strangers)) != NULL &&
                         serve->now - oldest->connected_at > STRANGER_TIME;)
        close_client(oldest);
}

void clients_close(Serve *serve)
{
    for (Client *client; (client = g_queue_peek_head(&serve->strangers)) != NULL ||
                         (client = g_queue_peek_head(&serve->members)) != NULL;)
        close_client(client);
}
