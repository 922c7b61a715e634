/* A client's connection: requests in, and their replies out in the same order. */
#pragma once

#include "channel.h"
#include "event_loop.h"

/* The Redis whose protocol this is, for clients that ask. */
#define PROTOCOL_VERSION "6.2.0"

struct Client {
    Serve *serve;
    Channel channel;
    uint64_t id;
    int64_t connected_at;
    GList membership; /* in serve->strangers or serve->members */
    GList activate;   /* in serve->stirred, if it has data */
    bool logged_in;
    bool resp3;
    bool ended;   /* it will send no more */
    bool closing; /* once the output has gone */
    unsigned anonymous_commands;
    GString *transaction; /* the requests since MULTI, or NULL */
    size_t transaction_count;

    /* Asks that have not been written, oldest first. */
    KeyRequest *first;
    KeyRequest *last;
    KeyRequest *first_unfinished;
    size_t requests;
    size_t finished; /* those before `first_unfinished` */
    uint32_t commands;
    size_t deferred;

    /* In bytes. */
    size_t held;        /* by its finished asks */
    size_t charged;     /* its part of serve->held */
    size_t answer_size; /* about the largest of its latest answers */
};

/* Takes the socket. Closes it, or an old stranger's, if there are too many. */
void client_accept(Serve *serve, Socket *socket);
void client_log_in(Client *client);

/* Replies once it is this command's turn. */
void client_read_keys(Client *client, KeyVerb verb, const Bytes *keys, size_t count);

/* Reads requests and writes replies, for each client that has been stirred. */
void clients_work(Serve *serve);
void clients_tick(Serve *serve);
void clients_close(Serve *serve);

/* command.c. False if it must wait until all earlier requests have their replies. */
bool command_answer(Client *client, const Bytes *words, size_t count, Bytes encoded);

/* reply.c: for one key, and for `count` finished asks. */
void reply_answer(Client *client, KeyVerb verb, Answer answer);
void reply_requests(Client *client, const KeyRequest *first, size_t count);
void reply_map(Client *client, size_t pairs);
void reply_error(Client *client, const char *text);
void reply_info(Client *client);
