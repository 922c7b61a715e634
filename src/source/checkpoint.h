/* What the tail stores in the journal's state table (schemas/checkpoint.proto). */
#pragma once

#include "cachetail/journal/journal.h"
#include "place.h"

/* A checkpoint, ready to be stored. */
typedef struct {
    GBytes *checkpoint;
    GBytes *catalog;
    GBytes *shapes; /* a record with a sweep of every mapping, for those who have no catalog */
} Snapshot;

/* `prepared` maps xids to the GBytes of records. `catalog_digest` is checkpoint_digest()'s. */
GBytes *checkpoint_pack(const Place *place, bool tentative, GHashTable *prepared,
                        const char *catalog_digest);
char *checkpoint_digest(GBytes *catalog);

void snapshot_free(Snapshot *snapshot);

/* Leaves out what `stored`, which may be NULL, has already. */
bool snapshot_store(const Snapshot *snapshot, const Snapshot *stored, Journal *journal,
                    GError **error);

typedef struct {
    Place place; /* .at is NULL if there is no checkpoint, or none that can be read */
    bool damaged;
    bool tentative;
    GHashTable *prepared;
    char *catalog_digest;
} Checkpoint;

bool checkpoint_load(Journal *journal, Checkpoint *checkpoint, GError **error);
void checkpoint_clear(Checkpoint *checkpoint);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Checkpoint, checkpoint_clear)

/* *catalog is NULL if there is none. It may be another checkpoint's: compare the digests. */
bool checkpoint_load_catalog(Journal *journal, GBytes **catalog, GError **error);
