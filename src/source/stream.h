/* The state of the thread that reads the binlog, for as long as this process is the tail. */
#pragma once

#include "outbox.h"
#include "table_ids.h"

typedef struct {
    const Config *config;
    Worker *worker;
    JournalClaim *claim; /* NULL in a dry run */
    Outbox *outbox;
    Server *server; /* while connected */

    Place place;
    Schema *schema;
    TableIds *ids;
    Reaper *reaper;
    bool no_effect; /* see GtidEvent */

    Batch *staged; /* sweeps that the schema has called for, not yet in the outbox */
    Pb__Record__Kind announcement; /* what to publish them as */
    uint64_t swept_all_in;         /* the serial of a harvest that sweeps everything already */

    /* An XA transaction's rows are logged at PREPARE, and visible only after its COMMIT. */
    bool in_xa;
    Harvest held;
    GHashTable *prepared; /* an xid to the GBytes of a record */
    size_t prepared_size;

    Snapshot packed; /* the catalog and the shapes of `packed_generation` */
    char *catalog_digest;
    unsigned packed_generation;
} Stream;

/* Whether this thread should go on being the tail. */
bool stream_continues(Stream *stream);

/* Waits until `done`. Fails if the stream should not continue. */
bool stream_await(Stream *stream, bool (*done)(Outbox *), GError **error);

/* Where the current transaction's keys go, until stream_close(). Waits while there is no room. */
Harvest *stream_open(Stream *stream, GError **error);
void stream_close(Stream *stream);

/* Hands over a record that batch_pack() made. */
bool stream_add_packed(Stream *stream, GBytes *packed, GError **error);

bool stream_sweep_all(Stream *stream, const char *reason, GError **error);

/* Reads what is due of the schema, and hands over what is staged. */
bool stream_refresh(Stream *stream, GError **error);

/* Between transactions: the same, after lifting doubts that have passed. */
bool stream_settle(Stream *stream, GError **error);

/* Hands over a checkpoint, if there is a new one and nothing before it is still to be done. */
void stream_checkpoint(Stream *stream);

/* ---- events.c ---- */

/* `raw` is what was fed to the decoder. After an error, go on from stream->place.at. */
bool stream_handle(Stream *stream, const Event *event, Bytes raw, GError **error);
