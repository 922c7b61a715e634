/* The thread that waits for the journal, so that deletes never do. It runs errands in order, and
 * repeats each until the journal takes it. */
#pragma once

#include "cachetail/redis/invalidate.h"
#include "cachetail/target/progress.h"
#include "ledger.h"

typedef struct Clerk Clerk;

typedef enum {
    ERRAND_LOAD,    /* comes before a partition's other errands */
    ERRAND_FILE,    /* makes and clears dead letters */
    ERRAND_SAVE,    /* unless nothing has changed, or the partition is no longer ours */
    ERRAND_SWEEP,   /* appends a sweep of every mapping to partition 0 */
    ERRAND_REFUSAL, /* the clerk's own */
} ErrandKind;

/* What it points to is the caller's, who leaves it alone until the errand comes back. */
typedef struct {
    ErrandKind kind;
    unsigned partition;
    void *owner;
    union {
        struct {
            Pb__Progress *progress; /* all three are filled in */
            int64_t first;
            int64_t end;
        } load;
        Filing filing;
        struct {
            GByteArray *progress; /* the counts of letters are added to it */
            int64_t release;
        } save;
        struct {
            char *node;
            char *reason;
            int64_t end; /* filled in: 0 if the tail has not stored the mappings' shapes yet */
        } sweep;
        Letter refusal;
    };
} Errand;

/* The waker is woken when errands are done. */
Clerk *clerk_new(Journal *journal, JournalClaim *claim, Waker *waker);

/* Ends the thread. Every errand then comes back from clerk_collect(), done or not. */
void clerk_close(Clerk *clerk);
void clerk_free(Clerk *clerk);

void clerk_submit(Clerk *clerk, Errand *errand);
/* Loads cost less together. */
void clerk_submit_all(Clerk *clerk, Errand *const *errands, size_t count);
Errand *clerk_collect(Clerk *clerk);
bool clerk_is_idle(Clerk *clerk);

/* How many of a partition's letters can be replayed, as of the errands that have come back. */
size_t clerk_letters(const Clerk *clerk, unsigned partition);

/* For SweeperSetup, with the clerk as `data`. */
bool clerk_take_refusal(const char *mapping, const Invalidation *item, void *data);
