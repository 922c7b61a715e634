/* The proof of freshness: that of `wait`, made again every few seconds, for each mapping by itself.
 * Rounds overlap, so a backlog makes the proof old and does not end it. No I/O and no clock.
 *
 * In each step its caller does these, in this order, and leaves out what follows from a failure:
 *
 *   freshness_wants_end():       read the checkpoint and the binlog's end
 *   freshness_take_checkpoint(): read the history, for freshness_take_history()
 *   freshness_barriers():        append them
 *   freshness_wants_progress():  read each partition's progress, from the last to the first */
#pragma once

#include "cachetail/source/checkpoint.h"
#include "cachetail/target/proof.h"

typedef struct Freshness Freshness;

typedef struct {
    /* All that was committed before this has had its passes. Only with `servers`. */
    int64_t proved_at;
    GHashTable *servers; /* as from proof_servers(); NULL until there is a proof */
    char *fault;         /* why the tail does not vouch for this mapping, or NULL */
} MappingFreshness;

Freshness *freshness_new(const Config *config, const char *journal_id, unsigned partitions);
void freshness_free(Freshness *freshness);

/* How often a round begins while all is well. */
int64_t freshness_interval(const Config *config);

/* When to make the next step, after one that has ended at `now`. */
int64_t freshness_next_step(const Freshness *freshness, int64_t now);

typedef enum {
    END_UNWANTED,
    END_AGAIN,  /* on any connection to the source */
    END_AFRESH, /* on a new one, which shows where its name leads now */
} EndWanted;

EndWanted freshness_wants_end(const Freshness *freshness, int64_t now);

/* `asked_at` is the time that freshness_wants_end() was given, and `lag` is how far the source is
 * behind, if it is a replica. `checkpoint` may be NULL. Whether the tail has reached the end of
 * some round. */
bool freshness_take_checkpoint(Freshness *freshness, int64_t asked_at, int64_t lag,
                               const Position *end, const Checkpoint *checkpoint, GError **error);

/* Straight after that was true. `catalog` was read after the checkpoint, and may be NULL. */
bool freshness_take_history(Freshness *freshness, const Checkpoint *checkpoint,
                            const HistoryFacts *history, const Pb__Catalog *catalog,
                            GError **error);

/* NULL if none are due. */
PackedRecords *freshness_barriers(const Freshness *freshness, Instant time);
void freshness_appended(Freshness *freshness, const PackedRecords *barriers, Instant time);

bool freshness_wants_progress(const Freshness *freshness);

/* `progress` has an element for each partition, which may be NULL. True if some proof is newer. */
bool freshness_take_progress(Freshness *freshness, Pb__Progress *const *progress, Instant time);

/* By the mapping's place in the configuration. */
const MappingFreshness *freshness_of(const Freshness *freshness, size_t mapping);

/* What the oldest round that has its barriers waits for, or "". */
const char *freshness_pending(const Freshness *freshness);
