#include "channel.h"

/* An empty buffer that has grown past this is given back. */
#define MOST_IDLE_BYTES ((size_t)256 * 1024)

void channel_open(Channel *channel, struct event_base *base, Socket *socket,
                  event_callback_fn on_ready, void *data)
{
    int fd = socket_fd(socket);
    *channel = (Channel){.socket = socket,
                         .input = g_string_new(NULL),
                         .output = g_string_new(NULL),
                         .readable = event_new(base, fd, EV_READ | EV_PERSIST, on_ready, data),
                         .writable = event_new(base, fd, EV_WRITE, on_ready, data)};
    event_add(channel->readable, NULL);
}

void channel_close(Channel *channel)
{
    if (channel->socket == NULL)
        return;
    event_free(channel->readable);
    event_free(channel->writable);
    socket_close(channel->socket);
    g_string_free(channel->input, TRUE);
    g_string_free(channel->output, TRUE);
    *channel = (Channel){0};
}

/* Forgets the first *done bytes, once no more than as many would have to be moved. */
static void compact(GString **buffer, size_t *done)
{
    size_t left = (*buffer)->len - *done;
    if (left == 0 && (*buffer)->allocated_len > MOST_IDLE_BYTES) {
        g_string_free(*buffer, TRUE);
        *buffer = g_string_new(NULL);
    } else if (left <= *done) {
        memmove((*buffer)->str, (*buffer)->str + *done, left);
        (*buffer)->len = left;
    } else {
        return;
    }
    *done = 0;
}

SocketStatus channel_receive(Channel *channel)
{
    char buffer[4 * SOCKET_ROOM];
    size_t got = 0;
    SocketStatus status = socket_receive(channel->socket, buffer, sizeof buffer, &got);
    compact(&channel->input, &channel->taken);
    if (status == SOCKET_MOVED)
        memcpy(bytes_extend(channel->input, got), buffer, got);
    else if (status == SOCKET_WANTS_WRITE)
        event_add(channel->writable, NULL);
    return status;
}

void channel_pause(Channel *channel, bool paused)
{
    if (paused && !channel->paused)
        event_del(channel->readable);
    else if (!paused && channel->paused)
        event_add(channel->readable, NULL);
    channel->paused = paused;
}

bool channel_flush(Channel *channel)
{
    SocketStatus status = SOCKET_MOVED;
    while (status == SOCKET_MOVED && channel_unsent(channel) > 0) {
        size_t moved = 0;
        status = socket_send(
            channel->socket,
            bytes_of(channel->output->str + channel->sent, channel_unsent(channel)), &moved);
        channel->sent += moved;
    }
    if (status == SOCKET_WANTS_WRITE)
        event_add(channel->writable, NULL);
    compact(&channel->output, &channel->sent);
    compact(&channel->input, &channel->taken);
    return status != SOCKET_ENDED;
}

void channel_put_back(Channel *channel, Bytes bytes)
{
    if (bytes.len <= channel->taken) {
        channel->taken -= bytes.len;
        memmove(channel->input->str + channel->taken, bytes.data, bytes.len);
    } else {
        g_string_insert_len(channel->input, (gssize)channel->taken, (const char *)bytes.data,
                            (gssize)bytes.len);
    }
}
