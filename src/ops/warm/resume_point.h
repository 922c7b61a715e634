/* Where a warm-up of a mapping has got to, kept in Redis. */
#pragma once

#include "cachetail/mapping/content.h"
#include "cachetail/redis/node_connections.h"

typedef struct {
    const Config *config;
    const Mapping *mapping;
    NodeConnections *connections;
    const Topology *topology;
} ResumePoint;

/* Leaves both as they are if there is none for the mapping as it is now. */
bool resume_point_read(const ResumePoint *point, char **place, uint64_t *rows, GError **error);

/* A NULL `place` removes it. */
bool resume_point_write(const ResumePoint *point, const char *place, uint64_t rows, GError **error);
