#include "cachetail/base/mailbox.h"

struct Mailbox {
    Waker *reader;
    GAsyncQueue *messages;
};

Mailbox *mailbox_new(Waker *reader)
{
    Mailbox *mailbox = g_new(Mailbox, 1);
    *mailbox = (Mailbox){reader, g_async_queue_new()};
    return mailbox;
}

void mailbox_free(Mailbox *mailbox)
{
    if (mailbox == NULL)
        return;
    g_assert(g_async_queue_length(mailbox->messages) == 0);
    g_async_queue_unref(mailbox->messages);
    g_free(mailbox);
}

/* The wake-up is sent under the lock, since a reader that has taken the message may free both. */
void mailbox_post(Mailbox *mailbox, void *message)
{
    g_async_queue_lock(mailbox->messages);
    g_async_queue_push_unlocked(mailbox->messages, message);
    if (g_async_queue_length_unlocked(mailbox->messages) == 1)
        waker_wake(mailbox->reader);
    g_async_queue_unlock(mailbox->messages);
}

void *mailbox_take(Mailbox *mailbox)
{
    return g_async_queue_try_pop(mailbox->messages);
}
