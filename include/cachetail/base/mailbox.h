/* How one thread hands something to another: a queue with any number of senders and one reader.
 * What is posted belongs to the reader from then on. */
#pragma once

#include "cachetail/base/waker.h"

typedef struct Mailbox Mailbox;

/* `reader` is woken when a message arrives in an empty mailbox, so the reader must take messages
 * until there are none before it sleeps. Several mailboxes may share a waker, which must outlive
 * them. */
Mailbox *mailbox_new(Waker *reader);

/* It must be empty. Accepts NULL. */
void mailbox_free(Mailbox *mailbox);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Mailbox, mailbox_free)

void mailbox_post(Mailbox *mailbox, void *message);

/* The oldest message, or NULL. Never waits. */
void *mailbox_take(Mailbox *mailbox);
