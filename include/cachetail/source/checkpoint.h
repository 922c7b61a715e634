/* What the tail stores in the journal's state table (schemas/checkpoint.proto), and what the tail's
 * half of `cachetail wait` makes of it. No I/O. */
#pragma once

#include "cachetail/binlog/anchor.h"
#include "cachetail/config/config.h"
#include "cachetail/journal/record.h"
#include "checkpoint.pb-c.h"

typedef struct {
    Position *position; /* the journal holds the keys of all up to here */
    Anchor anchor;
    bool tentative;       /* some of the schema is doubted */
    bool seeking;         /* commits from before its offset may yet come, if its GTIDs lack them */
    GHashTable *prepared; /* the xid of an XA transaction to the GBytes of its record */
    char *catalog_digest; /* of the catalog that belongs to it */
} Checkpoint;

GBytes *checkpoint_pack(const Checkpoint *checkpoint);

/* NULL if `stored` is, or if it cannot be read. */
Checkpoint *checkpoint_unpack(GBytes *stored);
void checkpoint_free(Checkpoint *checkpoint);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Checkpoint, checkpoint_free)

/* A stored catalog without its tables. NULL if `stored` is, or if it cannot be read. */
Pb__Catalog *catalog_unpack_mappings(GBytes *stored);

/* NULL unless the tail last ran a mapping of that name. `catalog` may be NULL. */
const Pb__MappingState *catalog_find_mapping(const Pb__Catalog *catalog, const char *name);

/* Whether the tail last ran the mapping, and all that feed its value, as they are defined here. */
bool catalog_follows(const Pb__Catalog *catalog, const Mapping *mapping, GError **error);

/* The same, and no change to its keys waits for a fault to be fixed. */
bool catalog_is_complete(const Pb__Catalog *catalog, const Mapping *mapping, GError **error);

/* `wait` asks these two in turn until both are true. Each round reads the end of the binlog and
 * the checkpoint, which may be NULL; `target` is the end of the first round. */
bool checkpoint_has_reached(const Checkpoint *checkpoint, const Position *target,
                            const Position *end, GError **error);

/* `history` (for the checkpoint's position and anchor) and `catalog` (or NULL) were read after the
 * checkpoint. `mapping` is the only one that matters, or NULL. */
bool checkpoint_is_complete(const Checkpoint *checkpoint, const HistoryFacts *history,
                            GBytes *catalog, const Config *config, const char *mapping,
                            GError **error);

/* The part of that which is the same for every mapping. */
bool checkpoint_goes_on(const Checkpoint *checkpoint, const HistoryFacts *history, GError **error);
