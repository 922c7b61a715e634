/* Where a warm-up of a mapping has got to, kept in Redis. */
#pragma once

#include "cachetail/mapping/content.h"
#include "cachetail/redis/node_connections.h"

typedef struct {
    const Config *config;
    const Mapping *mapping;
    NodeConnections *pool;
    const Topology *topology;
} Bookmark;

/* Leaves both as they are if there is none for the mapping as it is now. */
bool bookmark_read(const Bookmark *bookmark, char **place, uint64_t *rows, GError **error);

/* A NULL `place` removes it. */
bool bookmark_write(const Bookmark *bookmark, const char *place, uint64_t rows, GError **error);
