/* A client's connection: commands in, and their replies out in the same order. */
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

/* Takes the socket. Closes it, or the oldest that has not logged in, if there are too many. */
void client_accept(Serve *serve, Socket *socket);
void client_log_in(Client *client);

/* Replies once it is this command's turn. */
void client_read_keys(Client *client, KeyVerb verb, const Bytes *keys, size_t count);

/* Reads commands and writes replies, for each active client. */
void clients_work(Serve *serve);
void clients_tick(Serve *serve);
void clients_close(Serve *serve);

/* client_commands.c. False if it must wait until all earlier commands have their replies. */
bool command_answer(Client *client, const Bytes *words, size_t count, Bytes encoded);

/* client_replies.c: for one key, and for `count` finished requests. */
void reply_answer(Client *client, KeyVerb verb, Answer answer);
void reply_requests(Client *client, const KeyRequest *first, size_t count);
void reply_map(Client *client, size_t pairs);
void reply_error(Client *client, const char *text);
void reply_info(Client *client);
