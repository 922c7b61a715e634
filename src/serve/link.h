/* The connection to one Redis node. Values and the news that they have changed come on this one
 * stream, so they are seen in the order in which they happened. */
#pragma once

#include "channel.h"
#include "dialer.h"
#include "event_loop.h"

typedef enum {
    GREETING_HELLO,
    GREETING_TRACKING,
    GREETING_DONE,
} Greeting;

typedef struct {
    Serve *serve;
    const Endpoint *endpoint;
    Dialer *dialer;
    Channel channel;
    int64_t down_since;
    bool active;

    RequestQueue batch; /* for the next MGET */
    RequestQueue sent;
    GString *scratch;
    unsigned step; /* how many replies the first of `sent` has had */
    size_t batch_left;
    Greeting greeting;
    bool tracks;
    bool in_cache; /* the tier may hold values from this connection */

    int64_t pinged_at;    /* of a PING that is not yet answered, or 0 */
    int64_t current_at;   /* every change before this has been heard of */
    int64_t silent_since; /* while a reply is owed */
} Upstream;

/* Closes the connection. Its asks go on without Redis. */
void upstream_break(Upstream *upstream, const char *why);

/* link_replies.c: takes every whole reply off the input. False if it is not what was asked for. */
bool upstream_take_replies(Upstream *upstream);
