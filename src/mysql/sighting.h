/* One look at what a server shows to readers. */
#pragma once

#include "cachetail/mysql/server.h"

typedef struct {
    int64_t taken_at;     /* before the first query */
    GPtrArray *positions; /* each is visible */
    /* For a position that none of those can be compared with: what the binlog had before this time
     * counts as visible. */
    int64_t visible_before;
    GHashTable *committing; /* a session's id to the earliest that it began; NULL if not asked */
} Sighting;

/* `by_file` says that an answer is wanted for a position without GTIDs. `last` may be NULL. */
Sighting *sighting_of_source(Server *server, const Sighting *last, bool by_file, GError **error);
Sighting *sighting_of_replica(Server *server, bool by_file, int64_t blind_delay, GError **error);
void sighting_free(Sighting *sighting);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sighting, sighting_free)

bool sighting_shows(const Sighting *sighting, const Position *position, int64_t known_at);
