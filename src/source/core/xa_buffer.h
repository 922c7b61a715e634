/* An XA transaction's rows are logged at its PREPARE, and are visible only after its COMMIT, which
 * may come after a restart. So their keys are held back, and stored with every checkpoint. */
#pragma once

#include "row_keys.h"

typedef struct {
    bool is_open; /* the transaction that is being read is one */
    ChangeSet held;
    GHashTable *prepared; /* an xid to the GBytes of its keys, as batch_pack() makes them */
    size_t prepared_size;
} XaBuffer;

void xa_buffer_init(XaBuffer *xa);
void xa_buffer_clear(XaBuffer *xa);

/* Adds a checkpoint's `prepared`. */
void xa_buffer_restore(XaBuffer *xa, GHashTable *prepared);

void xa_buffer_open(XaBuffer *xa);

/* Where the open transaction's keys go. */
ChangeSet *xa_buffer_changes(XaBuffer *xa);

/* Ends the open transaction, and gives its keys, packed. */
GBytes *xa_buffer_close(XaBuffer *xa);

/* Ends it, and keeps them. */
void xa_buffer_prepare(XaBuffer *xa, const char *xid);

void xa_buffer_forget(XaBuffer *xa, const char *xid);
void xa_buffer_forget_all(XaBuffer *xa);

/* A prepared transaction holds the keys of what was followed when its rows were logged, so each
 * gets these too. One that outgrows the checkpoint is forgotten, so its commit sweeps every
 * mapping. */
void xa_buffer_sweep_at_commit(XaBuffer *xa, GBytes *sweeps);
