/* Asks a server what it shows to readers. */
#pragma once

#include "cachetail/binlog/visibility.h"
#include "cachetail/mysql/server.h"

/* The sessions that were committing when the source's process list was last read. Zeroed, it has
 * not been read. */
typedef struct {
    GHashTable *since; /* a session's id to the earliest that it began */
    int64_t seen_at;
} Commits;

void commits_clear(Commits *commits);

/* `by_file`: an answer is wanted for a position without GTIDs. */
ServerView *source_view_take(Server *source, bool by_file, Commits *last, GError **error);
ServerView *replica_view_take(Server *replica, bool by_file, int64_t blind_delay, GError **error);

/* Asks a replica whether it gives no sign of having reached a position such as `end`, so that its
 * lag has to be assumed. */
bool replica_is_blind(Server *replica, const Position *end, bool *blind, GError **error);
