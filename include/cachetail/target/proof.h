/* When the apply role's half of `cachetail wait` may succeed. No I/O and no clock.
 *
 * Its caller appends a barrier to every partition, and then judges the stored progress in rounds,
 * until one is proved: every record before the barriers has had both passes, every node's watermark
 * has been found healthy since, and no sweep, dead letter or replica is pending for them. */
#pragma once

#include "cachetail/base/clock.h"
#include "cachetail/target/stored.h"

typedef struct Proof Proof;

typedef struct {
    const char *mapping; /* unless it is NULL, only that mapping's sweeps and letters count */
    bool all_passes;     /* the late ones too */
} ProofScope;

/* `config` has the delays that are to be proved. It and the texts must outlive the proof. */
Proof *proof_new(const Config *config, const char *journal_id, unsigned partitions,
                 ProofScope scope, int64_t deadline);
void proof_free(Proof *proof);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Proof, proof_free)

/* The barriers to append now, or NULL if none are due. */
PackedRecords *proof_barriers(const Proof *proof, Instant time);

/* They are in the journal, and have their offsets. */
void proof_appended(Proof *proof, const PackedRecords *barriers, Instant time);

/* A round asks this for a partition, reads that one's progress and hands it to proof_take(), until
 * this is false. It needs the first barriers to have been appended. */
bool proof_next_partition(Proof *proof, unsigned *partition);

/* `progress` is NULL if there is none. */
void proof_take(Proof *proof, const Pb__Progress *progress, Instant time);

typedef enum {
    PROOF_HOLDS,
    PROOF_PENDING,
    PROOF_HOPELESS, /* there are dead letters that nothing will replay before the deadline */
} ProofState;

/* Ends the round, also one that was cut short. *pending says for people what is still to happen,
 * and lasts until the next round. */
ProofState proof_end_round(Proof *proof, const char **pending);

/* After a round, of a proof whose scope is every mapping: whether it holds for this one. With NULL,
 * whether only the sweeps and letters of particular mappings are pending. */
bool proof_holds_for(const Proof *proof, const Mapping *mapping);

/* Once it holds for some mapping: from each node's label to the identity of the server that was
 * found healthy, or to "" if there were several. */
GHashTable *proof_servers(const Proof *proof);

/* Whether the service finds those by other names, or uses another database, than the file says. */
bool proof_has_other_names(const Proof *proof);
