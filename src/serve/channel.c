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
    compact(&channel->input, &channel->taken);
    /* Once long replies have made the buffer large, they are read straight into it. */
    GString *input = channel->input;
    char buffer[4 * SOCKET_ROOM];
    size_t room = MIN(input->allocated_len - input->len - 1, MOST_IDLE_BYTES), got = 0;
    bool is_direct = room >= sizeof buffer;
    SocketStatus status =
        socket_receive(channel->socket, is_direct ? input->str + input->len : buffer,
                       is_direct ? room : sizeof buffer, &got);
    if (status == SOCKET_MOVED && is_direct)
        input->len += got;
    else if (status == SOCKET_MOVED)
        memcpy(bytes_extend(input, got), buffer, got);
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

/* Appends what follows the first *sent bytes, and takes its own length off those. */
static void append_unsent(GString *output, Bytes bytes, size_t *sent)
{
    size_t skipped = MIN(*sent, bytes.len);
    *sent -= skipped;
    if (skipped < bytes.len)
        bytes_append(output, bytes_of(bytes.data + skipped, bytes.len - skipped));
}

void channel_write(Channel *channel, Bytes body, Bytes end)
{
    Bytes head = bytes_of(channel->output->str + channel->sent, channel_unsent(channel));
    /* Behind a long head, the socket is probably full. */
    size_t sent = body.len >= LARGE_WRITE && head.len < LARGE_WRITE
                      ? socket_offer(channel->socket, head, body, end)
                      : 0;
    size_t of_head = MIN(sent, head.len);
    channel->sent += of_head;
    sent -= of_head;
    append_unsent(channel->output, body, &sent);
    append_unsent(channel->output, end, &sent);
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
