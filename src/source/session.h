/* One connection to the source: finding the place in its binlog, and reading on from there. */
#pragma once

#include "continuity.h"
#include "stream.h"

/* What is carried from one connection to the next. */
typedef struct {
    Checkpoint checkpoint; /* as loaded; the stream takes from it */
    GBytes *catalog;
    Journal *journal; /* NULL in a dry run */
    Continuity continuity;
    bool vetted;        /* a server has passed server_check_binlog() */
    unsigned refusals;  /* dumps in a row that the server refused */
    char *refusal;      /* what it said last */
    int64_t patience;   /* for a silent stream */
    bool made_progress; /* on the last connection */
} Sessions;

/* Connects, and returns once the stream's position is durable. Sets stream->server. */
bool session_begin(Stream *stream, Sessions *sessions, GError **error);

/* Reads until the connection fails, or the stream should not continue (true). */
bool session_read(Stream *stream, Sessions *sessions, GError **error);
