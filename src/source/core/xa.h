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

void xa_init(XaBuffer *xa);
void xa_clear(XaBuffer *xa);

/* Adds those of a checkpoint. */
void xa_restore(XaBuffer *xa, GHashTable *prepared);
void xa_forget_all(XaBuffer *xa);

void xa_open(XaBuffer *xa);

/* Where the open transaction's keys go. */
ChangeSet *xa_changes(XaBuffer *xa);

/* Ends the open transaction, and returns its keys. */
GBytes *xa_close(XaBuffer *xa);

void xa_prepare(XaBuffer *xa, const char *xid, GBytes *keys);

/* Forgets a prepared transaction, and returns its keys. NULL if it is not known. */
GBytes *xa_resolve(XaBuffer *xa, const char *xid);
