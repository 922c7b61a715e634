/* A socket on the event loop, with its buffers. Unlike a bufferevent it can be read on demand,
 * which lets the local cache hear of changes before it answers, and it writes without waiting for a
 * turn of the loop. */
#pragma once

#include "cachetail/net/socket.h"

#include <event2/event.h>

typedef struct {
    Socket *socket; /* NULL while closed */
    GString *input;
    GString *output;
    /* Private. */
    size_t taken; /* of the input */
    size_t sent;  /* of the output */
    struct event *readable;
    struct event *writable;
    bool paused;
} Channel;

/* Takes the socket. `on_ready` is called when it may be read or written. */
void channel_open(Channel *channel, struct event_base *base, Socket *socket,
                  event_callback_fn on_ready, void *data);
void channel_close(Channel *channel);

/* Reads once. */
SocketStatus channel_receive(Channel *channel);

/* Stops or resumes watching for input. */
void channel_pause(Channel *channel, bool paused);

/* From this size on, a copy costs more than a call to the system. */
#define LARGE_WRITE ((size_t)32 * 1024)

/* Adds both to the output. Of a large body, only what the socket does not take at once is copied.
 */
void channel_write(Channel *channel, Bytes body, Bytes end);

/* Writes what the socket takes, and watches it for the rest. False if it has ended. */
bool channel_flush(Channel *channel);

static inline Bytes channel_unread(const Channel *channel)
{
    return bytes_of(channel->input->str + channel->taken, channel->input->len - channel->taken);
}

static inline size_t channel_unsent(const Channel *channel)
{
    return channel->output->len - channel->sent;
}

/* What was taken stays where it is until the next receive, flush or channel_put_back(). */
static inline void channel_take(Channel *channel, size_t count)
{
    channel->taken += count;
}

/* Makes `bytes` the next to be read. */
void channel_put_back(Channel *channel, Bytes bytes);
