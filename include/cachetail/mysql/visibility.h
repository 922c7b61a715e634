/* Tells when the servers that readers read show a transaction. An event reaches the binlog before
 * its commit is visible, so the settle delay must not start at its arrival. Each server is polled
 * by a thread of its own, and only while an answer is wanted. */
#pragma once

#include "cachetail/base/waker.h"
#include "cachetail/binlog/position.h"
#include "cachetail/mysql/server.h"

/* Servers are numbered: the source is 0, and config->replicas.items[i] is i + 1. */
#define VISIBILITY_SOURCE 0

typedef struct Visibility Visibility;

/* The waker is woken whenever an answer may have changed. */
Visibility *visibility_new(const MysqlConfig *config, Waker *waker);
void visibility_free(Visibility *visibility);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Visibility, visibility_free)

/* Never blocks. `known_at` is a clock_now() at which `position` was already in the binlog. False
 * means "not yet, or cannot tell now", and asks for another look at that server. */
bool visibility_shows(Visibility *visibility, size_t server, const Position *position,
                      int64_t known_at);

/* Asks a replica whether it gives no sign of having reached a position such as `end`, so that its
 * lag has to be assumed. */
bool visibility_is_blind(Server *replica, const Position *end, bool *blind, GError **error);
