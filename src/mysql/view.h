/* The queries that find out what a server shows to readers. */
#pragma once

#include "cachetail/binlog/visibility.h"
#include "cachetail/mysql/server.h"

/* The sessions that were committing when the source's process list was last read. */
typedef struct {
    GHashTable
        *since; /* a session's id to the earliest that it began; NULL before the first time */
    int64_t seen_at;
} Commits;

void commits_clear(Commits *commits);

/* `by_file` says that an answer is wanted for a position without GTIDs. `last` is kept up to date.
 */
ServerView *view_of_source(Server *server, Commits *last, bool by_file, GError **error);
ServerView *view_of_replica(Server *server, bool by_file, int64_t blind_delay, GError **error);
