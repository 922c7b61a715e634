#include "cachetail/base/mailbox.h"

struct Mailbox {
    Waker *reader;
    GAsyncQueue *messages;
    /* Held until the wake-up is sent, since a reader that has taken the message may free the
     * mailbox and its waker. It is not the queue's own lock, on which the woken reader would sleep
     * again. */
    GMutex posting;
};

Mailbox *mailbox_new(Waker *reader)
{
    Mailbox *mailbox = g_new(Mailbox, 1);
    *mailbox = (Mailbox){.reader = reader, .messages = g_async_queue_new()};
    g_mutex_init(&mailbox->posting);
    return mailbox;
}

void mailbox_free(Mailbox *mailbox)
{
    if (mailbox == NULL)
        return;
    g_mutex_lock(&mailbox->posting);
    g_assert(g_async_queue_length(mailbox->messages) == 0);
    g_mutex_unlock(&mailbox->posting);
    g_mutex_clear(&mailbox->posting);
    g_async_queue_unref(mailbox->messages);
    g_free(mailbox);
}

void mailbox_post(Mailbox *mailbox, void *message)
{
    g_autoptr(GMutexLocker) posting = g_mutex_locker_new(&mailbox->posting);
    g_async_queue_lock(mailbox->messages);
    g_async_queue_push_unlocked(mailbox->messages, message);
    bool was_empty = g_async_queue_length_unlocked(mailbox->messages) == 1;
    g_async_queue_unlock(mailbox->messages);
    if (was_empty)
        waker_wake(mailbox->reader);
}

void *mailbox_take(Mailbox *mailbox)
{
    return g_async_queue_try_pop(mailbox->messages);
}
