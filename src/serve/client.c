/* A client's connection: commands in, and their replies out in the same order. */
#include "cachetail/base/log.h"
#include "cachetail/net/resp.h"
#include "channel.h"
#include "event_loop.h"

#include <inttypes.h>
#include <openssl/sha.h>
#include <sys/resource.h>

/* The Redis whose protocol this is, for clients that ask. */
#define PROTOCOL_VERSION "6.2.0"

#define KILOBYTE ((size_t)1024)
#define MEGABYTE (1024 * KILOBYTE)
#define MAX_COMMAND_BYTES MEGABYTE
#define MOST_TRANSACTION_BYTES (16 * MEGABYTE)
#define MOST_SHOWN 64 /* bytes of an unknown command's name */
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

/* For standard streams, event loops, signals, /metrics and its clients, and a reload's trial. */
#define FIXED_DESCRIPTORS 80

/* Limits for a client that has not logged in. */
#define ANONYMOUS_BYTES (16 * KILOBYTE)
#define ANONYMOUS_WORDS 16
#define ANONYMOUS_COMMANDS 10
#define ANONYMOUS_TIME (10 * SECOND)

struct Client {
    Serve *serve;
    Channel channel;
    uint64_t id;
    int64_t connected_at;
    GList membership;  /* in serve->anonymous or serve->authenticated */
    GList active_link; /* in serve->active, unless its `data` is NULL */
    bool logged_in;
    bool resp3;
    bool ended;   /* it will send no more */
    bool closing; /* once the output has gone */
    unsigned anonymous_commands;
    GString *transaction; /* the commands since MULTI, or NULL */
    size_t transaction_count;

    /* Requests whose replies have not been written, oldest first. */
    KeyRequest *first;
    KeyRequest *last;
    KeyRequest *first_unfinished;
    size_t requests;
    size_t finished; /* those before `first_unfinished` */
    uint32_t commands;
    size_t deferred;

    /* In bytes. */
    size_t held;        /* by its finished requests */
    size_t charged;     /* its part of serve->held */
    size_t answer_size; /* about the largest of its latest answers */
};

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
    worker_assert_current(client->serve->owner);
    if (wants_input(client) && channel_receive(&client->channel) == SOCKET_ENDED)
        client->ended = true;
    activate(client);
}

static void log_in(Client *client)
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
    worker_assert_current(serve->owner);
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
    if (serve->config->serve.password == NULL)
        log_in(client);
}

/* ---- Replies ---- */

static void reply_line(Client *client, const char *line)
{
    g_string_append(g_string_append(client->channel.output, line), "\r\n");
}

static void reply_error(Client *client, const char *text)
{
    resp_append_error(client->channel.output, bytes_of_text(text));
}

static void reply_map(Client *client, size_t pairs)
{
    resp_append_number(client->channel.output, client->resp3 ? '%' : '*',
                       client->resp3 ? pairs : 2 * pairs);
}

static void reply_string(Client *client, Bytes text)
{
    if (text.len < LARGE_WRITE) {
        resp_append_string(client->channel.output, text);
        return;
    }
    resp_append_number(client->channel.output, '$', text.len);
    channel_write(&client->channel, text, bytes_of_text("\r\n"));
}

static void reply_answer(Client *client, KeyVerb verb, Answer answer)
{
    GString *out = client->channel.output;
    if (answer.kind == ANSWER_ERROR) {
        resp_append_error(out, answer.bytes);
    } else if (verb == VERB_EXISTS) {
        resp_append_number(out, ':', answer.kind != ANSWER_ABSENT);
    } else if (verb != VERB_HGETALL && answer.kind == ANSWER_STRING) {
        reply_string(client, answer.bytes);
    } else if (verb == VERB_HGETALL && answer.kind != ANSWER_STRING) {
        reply_map(client, answer.fields);
        channel_write(&client->channel, answer.bytes, bytes_of_text(""));
    } else if (verb == VERB_MGET || answer.kind == ANSWER_ABSENT) {
        g_string_append(out, client->resp3 ? "_\r\n" : "$-1\r\n");
    } else {
        reply_error(client, "WRONGTYPE Operation against a key holding the wrong kind of value");
    }
}

/* For one command, whose `count` requests have all finished. */
static void reply_requests(Client *client, const KeyRequest *first, size_t count)
{
    size_t present = 0;
    const KeyRequest *request = first;
    for (size_t i = 0; i < count; i++, request = request->later) {
        /* Inside a list, some clients would hand the error to the application as a value. */
        if (request->kind == ANSWER_ERROR) {
            reply_answer(client, request->verb, request_answer(request));
            return;
        }
        present += request->kind != ANSWER_ABSENT;
    }
    if (first->verb == VERB_EXISTS) {
        resp_append_number(client->channel.output, ':', present);
        return;
    }
    if (first->verb == VERB_MGET)
        resp_append_number(client->channel.output, '*', count);
    for (request = first; count > 0; count--, request = request->later)
        reply_answer(client, request->verb, request_answer(request));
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

void client_finish(Serve *serve, KeyRequest *request)
{
    Client *client = request->client;
    if (client == NULL) {
        request_recycle(&serve->spare, request);
        return;
    }
    size_t size = request_answer(request).bytes.len;
    /* It forgets slowly, so that one small answer does not let in many large ones. */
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
    if (client->finished < client->first->command_size)
        return;
    activate(client);
    /* While it is in the processor's cache, and so that the next one can have its memory. */
    if (size >= LARGE_WRITE)
        write_finished(client);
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

/* Replies once it is this command's turn. */
static void read_keys(Client *client, KeyVerb verb, const Bytes *keys, size_t count)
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

/* ---- Commands: four that read keys, and what stock clients send around them ---- */

static const char no_auth[] = "NOAUTH Authentication required.";

static bool is_word(Bytes word, const char *lower)
{
    size_t i = 0;
    for (; i < word.len && lower[i] != '\0'; i++)
        if (word.data[i] != (uint8_t)lower[i] && g_ascii_tolower((char)word.data[i]) != lower[i])
            return false;
    return i == word.len && lower[i] == '\0';
}

/* Digests are compared, so that the time shows neither the length nor a common start. */
static bool try_log_in(Client *client, Bytes user, Bytes password)
{
    const char *wanted = client->serve->config->serve.password;
    if (wanted == NULL)
        return true;
    uint8_t ours[SHA256_DIGEST_LENGTH], theirs[SHA256_DIGEST_LENGTH];
    SHA256((const uint8_t *)wanted, strlen(wanted), ours);
    SHA256(password.data, password.len, theirs);
    if (CRYPTO_memcmp(ours, theirs, sizeof ours) != 0 ||
        !bytes_equal(user, bytes_of_text("default"))) {
        reply_error(client, "WRONGPASS invalid username-password pair");
        return false;
    }
    log_in(client);
    return true;
}

static void run_auth(Client *client, const Bytes *words, size_t count)
{
    if (try_log_in(client, count == 3 ? words[1] : bytes_of_text("default"), words[count - 1]))
        reply_line(client, "+OK");
}

static void greet(Client *client)
{
    static const char *const texts[] = {"server", "cachetail",  "version", PROTOCOL_VERSION,
                                        "mode",   "standalone", "role",    "master"};
    GString *out = client->channel.output;
    reply_map(client, G_N_ELEMENTS(texts) / 2 + 3);
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        resp_append_string(out, bytes_of_text(texts[i]));
    resp_append_string(out, bytes_of_text("proto"));
    resp_append_number(out, ':', client->resp3 ? 3 : 2);
    resp_append_string(out, bytes_of_text("id"));
    resp_append_number(out, ':', client->id);
    resp_append_string(out, bytes_of_text("modules"));
    resp_append_number(out, '*', 0);
}

static void run_hello(Client *client, const Bytes *words, size_t count)
{
    if (count > 1 && !is_word(words[1], "2") && !is_word(words[1], "3")) {
        reply_error(client, "NOPROTO unsupported protocol version");
        return;
    }
    for (size_t at = 2; at < count;) {
        if (is_word(words[at], "auth") && at + 2 < count) {
            if (!try_log_in(client, words[at + 1], words[at + 2]))
                return;
            at += 3;
        } else if (is_word(words[at], "setname") && at + 1 < count) {
            at += 2;
        } else {
            reply_error(client, "ERR Syntax error in HELLO option");
            return;
        }
    }
    if (!client->logged_in) {
        reply_error(client, no_auth);
        return;
    }
    if (count > 1)
        client->resp3 = is_word(words[1], "3");
    greet(client);
}

static void run_echo(Client *client, const Bytes *words, size_t count)
{
    if (count == 1)
        reply_line(client, "+PONG");
    else
        resp_append_string(client->channel.output, words[1]);
}

static void run_select(Client *client, const Bytes *words, size_t count G_GNUC_UNUSED)
{
    char db[16];
    g_snprintf(db, sizeof db, "%u", client->serve->config->redis.db);
    reply_line(client, is_word(words[1], "0") || is_word(words[1], db)
                           ? "+OK"
                           : "-ERR DB index is out of range");
}

static void run_client(Client *client, const Bytes *words, size_t count G_GNUC_UNUSED)
{
    if (is_word(words[1], "id"))
        resp_append_number(client->channel.output, ':', client->id);
    else if (is_word(words[1], "setname") || is_word(words[1], "setinfo"))
        reply_line(client, "+OK");
    else
        reply_error(client, "ERR unknown subcommand; CLIENT has ID, SETNAME and SETINFO");
}

static void run_info(Client *client, const Bytes *words G_GNUC_UNUSED, size_t count G_GNUC_UNUSED)
{
    Serve *serve = client->serve;
    int64_t stale = 0;
    for (size_t i = 0; i < serve->mappings.count; i++)
        stale += series_get(serve->mappings.items[i].counts[COUNT_STALE]);
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text,
                    "# Server\r\nredis_version:" PROTOCOL_VERSION "\r\nredis_mode:standalone\r\n"
                    "cachetail_version:" CACHETAIL_VERSION "\r\nloading:0\r\nrole:master\r\n"
                    "connected_clients:%u\r\nlocal_keys:%zu\r\nlocal_bytes:%zu\r\n"
                    "stray_keys:%" PRId64 "\r\nunproved_mappings:%zu\r\nstale_answers:%" PRId64
                    "\r\n\r\n# Mappings\r\n",
                    serve->authenticated.length + serve->anonymous.length,
                    local_cache_count(serve->cache), local_cache_bytes(serve->cache),
                    series_get(serve->strays), serve->unproved, stale);
    for (size_t i = 0; i < serve->mappings.count; i++) {
        const ServedMapping *served = &serve->mappings.items[i];
        int64_t counts[COUNT_KINDS];
        for (size_t kind = 0; kind < COUNT_KINDS; kind++)
            counts[kind] = series_get(served->counts[kind]);
        g_string_append_printf(text,
                               "mapping_%s:hits=%" PRId64 ",local_hits=%" PRId64 ",misses=%" PRId64
                               ",loads=%" PRId64 ",refusals=%" PRId64 "\r\n",
                               served->mapping->name,
                               counts[COUNT_LOCAL_HITS] + counts[COUNT_REDIS_HITS],
                               counts[COUNT_LOCAL_HITS], counts[COUNT_MISSES], counts[COUNT_LOADS],
                               counts[COUNT_REFUSALS]);
    }
    resp_append_string(client->channel.output, bytes_of_string(text));
}

static void run_quit(Client *client, const Bytes *words G_GNUC_UNUSED, size_t count G_GNUC_UNUSED)
{
    reply_line(client, "+OK");
    client->closing = true;
}

/* redis-py wraps a pipeline in MULTI and EXEC by default. Its commands are kept, and put back into
 * the input at EXEC. */
static void run_transaction(Client *client, const Bytes *words, size_t count G_GNUC_UNUSED)
{
    bool begins = is_word(words[0], "multi");
    if (begins == (client->transaction != NULL)) {
        reply_error(client, begins ? "ERR MULTI calls can not be nested" : "ERR there is no MULTI");
        return;
    }
    g_autoptr(GString) requests = client->transaction;
    if (is_word(words[0], "exec") && requests != NULL) {
        resp_append_number(client->channel.output, '*', client->transaction_count);
        channel_put_back(&client->channel, bytes_of_string(requests));
    } else {
        reply_line(client, "+OK");
    }
    client->transaction = begins ? g_string_new(NULL) : NULL;
    client->transaction_count = 0;
}

static void postpone(Client *client, Bytes encoded)
{
    client->closing = client->transaction->len + encoded.len > MOST_TRANSACTION_BYTES;
    bytes_append(client->transaction, encoded);
    client->transaction_count++;
    reply_line(client, client->closing ? "-ERR the transaction is too long" : "+QUEUED");
}

typedef struct {
    const char *name;
    size_t least; /* words */
    size_t most;
    void (*run)(Client *client, const Bytes *words, size_t count); /* or NULL, to read keys */
    KeyVerb verb;
    bool before_auth;
} ClientCommand;

static const ClientCommand commands[] = {
    {"get", 2, 2, .verb = VERB_GET},
    {"mget", 2, SIZE_MAX, .verb = VERB_MGET},
    {"hgetall", 2, 2, .verb = VERB_HGETALL},
    {"exists", 2, SIZE_MAX, .verb = VERB_EXISTS},
    {"auth", 2, 3, run_auth, .before_auth = true},
    {"hello", 1, 7, run_hello, .before_auth = true},
    {"quit", 1, SIZE_MAX, run_quit, .before_auth = true},
    {"ping", 1, 2, .run = run_echo},
    {"echo", 2, 2, .run = run_echo},
    {"select", 2, 2, .run = run_select},
    {"client", 2, SIZE_MAX, .run = run_client},
    {"info", 1, SIZE_MAX, .run = run_info},
    {"multi", 1, 1, .run = run_transaction},
    {"exec", 1, 1, .run = run_transaction},
    {"discard", 1, 1, .run = run_transaction},
};

static const ClientCommand *find_command(Bytes name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (is_word(name, commands[i].name))
            return &commands[i];
    return NULL;
}

static void refuse(Client *client, const ClientCommand *command, Bytes name)
{
    g_autofree char *shown = bytes_printable(bytes_of(name.data, MIN(name.len, MOST_SHOWN)));
    g_autofree char *text =
        command != NULL
            ? g_strdup_printf("ERR wrong number of arguments for '%s' command", command->name)
            : g_strdup_printf("ERR unknown command '%s': cachetail serve only reads, with GET, "
                              "MGET, HGETALL and EXISTS",
                              shown);
    reply_error(client, text);
}

/* False if it must wait until all earlier commands have their replies. */
static bool answer_command(Client *client, const Bytes *words, size_t count, Bytes encoded)
{
    const ClientCommand *command = find_command(words[0]);
    bool fits = command != NULL && count >= command->least && count <= command->most;
    if (fits && command->run == NULL && client->logged_in && client->transaction == NULL)
        read_keys(client, command->verb, words + 1, count - 1);
    else if (client->requests > 0)
        return false;
    else if (!client->logged_in && (command == NULL || !command->before_auth))
        reply_error(client, no_auth);
    else if (client->transaction != NULL && !(fits && command->run == run_transaction))
        postpone(client, encoded);
    else if (fits && command->run != NULL)
        command->run(client, words, count);
    else
        refuse(client, command, words[0]);
    return true;
}

/* ---- A client's share of a turn ---- */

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
    if (parsed.count > 0 && !answer_command(client, parsed.words, parsed.count, whole)) {
        channel_put_back(&client->channel, whole);
        return false;
    }
    if (!client->logged_in && ++client->anonymous_commands == ANONYMOUS_COMMANDS)
        client->closing = true;
    return true;
}

/* Whether another command may be taken. */
static bool has_room(const Client *client)
{
    size_t expected_bytes = client->requests * client->answer_size;
    return client->requests < MOST_REQUESTS && expected_bytes < MOST_AHEAD / 2 &&
           client->held < MOST_UNSENT && channel_unsent(&client->channel) < MOST_UNSENT;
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
    worker_assert_current(serve->owner);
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
