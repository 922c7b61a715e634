/* The inside of a connection: connection.c moves commands and replies, and login.c opens it. */
#pragma once

#include "cachetail/redis/connection.h"

struct RedisConnection {
    const RedisConfig *config;
    Waker *stop;
    bool borrows_stop;
    Endpoint endpoint; /* the last that was tried */
    Socket *socket;    /* NULL while closed */
    redisReader *reader;
    GString *output;
    uint64_t sessions;
    RedisIdentity identity;
};

/* Replaces the connection with a bare one to `endpoint`. */
bool wire_open(RedisConnection *connection, const Endpoint *endpoint, GError **error);

/* Closes the connection, says in the error whose it was, and returns false. */
bool wire_fail(RedisConnection *connection, GError **error);

/* Sends what is queued, as redis_read() does first. */
bool wire_send(RedisConnection *connection, GError **error);

/* redis_read() for commands that answer with an integer, which is added to *sum. Any other reply is
 * left in *other, which is otherwise NULL. */
bool wire_read_count(RedisConnection *connection, uint64_t *sum, redisReply **other,
                     GError **error);

/* redis_connect() for a sentinel, or a cluster's node of any role. */
bool login_any_role(RedisConnection *connection, const Endpoint *endpoint, const char *user,
                    const char *password, GError **error);

/* Connects `target` to the node that a redirect from `source` names: "ASK 93 host:port". */
bool cluster_follow(const RedisConnection *source, const char *redirect, RedisConnection *target,
                    GError **error);

/* The word that follows `name` in a reply of names and values, or NULL. Accepts a NULL reply. */
const char *wire_find_value(const redisReply *reply, const char *name);
