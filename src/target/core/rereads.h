/* Ranges of the journal that are to be read again. They share one cursor and take turns, so that a
 * long one for a replica does not hold up a rewind. */
#pragma once

#include "nodes.h"
#include "work.h"

#include "progress.pb-c.h"

typedef enum {
    REREAD_MISSED,    /* the keys that a node did not get */
    REREAD_REFUSED,   /* one mapping's keys and sweeps, which Redis refused */
    REREAD_REWIND,    /* the keys and sweeps that a node has lost */
    REREAD_CATCH_UP,  /* keys and sweeps, for a replica that was left out */
    REREAD_LATE,      /* keys and sweeps, for a late pass */
    REREAD_DEFERRED,  /* what was deferred of one mapping */
    REREAD_POSITIONS, /* only the positions, for such a replica */
} RereadKind;

typedef struct Reread Reread;

typedef struct {
    RereadKind kind;
    int64_t from;
    int64_t to;
    int64_t keys_from; /* the keys of earlier records are left out */
    NodeScope scope;
    char *mapping; /* REREAD_REFUSED and REREAD_DEFERRED */
    Pb__Deferral__Kind deferred;
    size_t replica; /* REREAD_CATCH_UP and REREAD_POSITIONS */
    /* Or NULL. Called once all its records have had their pass, unless its partition is dropped. */
    void (*on_end)(Target *target, const Reread *reread);
} RereadPlan;

struct Reread {
    Work work;
    RereadPlan plan;
    int64_t next;
    size_t records; /* that have been read */
};

void rereads_start(Target *target);
void rereads_free(Target *target);

/* Copies the plan's texts. `parent` may be NULL. The range must not be empty. */
Reread *rereads_add(Target *target, Partition *partition, Work *parent, RereadPlan plan);

/* Moves the cursor to the one whose turn it is, among those that have room. */
void rereads_choose(Target *target, bool (*has_room)(const Target *, const Reread *));

/* The one that the cursor is on, or NULL. */
Reread *rereads_current(const Target *target);

/* The current one goes on at `next`. Past its end, it has been read. */
void rereads_move(Target *target, int64_t next);

/* Takes out of `keys` those that the current one has met already, as far as it remembers. */
void rereads_drop_repeats(Target *target, const Pb__Record *record, KeyMask *keys);

/* The first offset that one of them has yet to read, or NEVER. */
int64_t rereads_lowest(const Target *target, const Partition *partition);

/* For a partition that has been dropped. */
void rereads_abandon(Target *target, const Partition *partition);
