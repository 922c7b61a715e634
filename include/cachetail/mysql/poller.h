/* Asks servers what they show, for a Visibility. It has a pool of its own with a thread for each
 * server, so that neither a server that hangs nor other work holds up an answer. A Poller belongs
 * to one thread. */
#pragma once

#include "cachetail/base/waker.h"
#include "cachetail/binlog/visibility.h"
#include "cachetail/mysql/server.h"

typedef struct Poller Poller;

/* The waker is woken when a poll has ended. */
Poller *poller_new(const MysqlConfig *config, Waker *waker);
void poller_free(Poller *poller);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Poller, poller_free)

/* The server's last poll must have been taken. */
void poller_start(Poller *poller, Poll poll);

/* A poll that has ended, if any. The caller takes *view, which is NULL if the poll failed; that has
 * been logged. */
bool poller_take(Poller *poller, size_t *server, ServerView **view);
