/* Whether the servers that readers read show a transaction, and when to ask them again. An event
 * reaches the binlog before its commit is visible, so the settle delay must not start at its
 * arrival. No I/O and no clock: a Poller does the asking.
 *
 * Servers are numbered: the source is 0, and entry number i of mysql.replicas is i + 1. */
#pragma once

#include "cachetail/binlog/position.h"

#define VISIBILITY_SOURCE 0

/* What one server showed at one moment. */
typedef struct {
    int64_t taken_at;     /* before the first query */
    GPtrArray *positions; /* each is visible */
    /* For a position that none of those can be compared with: what the binlog had before this time
     * counts as visible. */
    int64_t visible_before;
    GPtrArray *members; /* of ServerView. An entry of the replicas shows what they all show. */
    /* Or NULL. The UUID of a Galera cluster: it shows all that any node of that had logged. */
    char *cluster;
} ServerView;

/* It shows nothing yet. */
ServerView *server_view_new(int64_t taken_at);
void server_view_free(ServerView *view);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ServerView, server_view_free)

/* The one of its positions that `wanted` can be compared with, or NULL. */
const Position *server_view_find(const ServerView *view, const Position *wanted);

/* `view` may be NULL. `known_at` is a time by which the position had been logged. */
bool server_view_shows(const ServerView *view, const Position *position, int64_t known_at);

/* Whether `wanted` is from a node of its `cluster`. */
bool server_view_is_peer(const ServerView *view, const Position *wanted);

typedef struct {
    size_t server;
    bool by_file; /* an answer is wanted for a position without GTIDs */
} Poll;

typedef struct Visibility Visibility;

/* `random` must outlive it. */
Visibility *visibility_new(size_t servers, GRand *random);
void visibility_free(Visibility *visibility);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Visibility, visibility_free)

/* From now on the server is polled every few seconds even if no answer is wanted. */
void visibility_watch(Visibility *visibility, size_t server);

/* A time since which the server has shown `position`, which was in the binlog by `logged_at` and
 * came to the caller at `read_at`. NEVER means "not yet, or cannot tell now", and calls for another
 * poll of that server. */
int64_t visibility_shown_since(Visibility *visibility, size_t server, const Position *position,
                               int64_t logged_at, int64_t read_at);

/* Gives a poll that is due, if any. A server has one at a time, and only while an answer is wanted.
 * Lowers *wake_at to when the next is due. */
bool visibility_next_poll(Visibility *visibility, int64_t now, Poll *poll, int64_t *wake_at);

/* A poll has ended. Takes the view, which is NULL if the server could not be asked. */
void visibility_take(Visibility *visibility, int64_t now, size_t server, ServerView *view);
