/* The threads that carry out what the core decides, for one term as the tail:
 *
 *   the reader      the tail's own thread. It waits for the dump and the catalog.
 *   the publisher   makes every append and stores the checkpoint.
 *   the lookups     a pool that runs `keys_from` for the publisher; a Poller serves it too. */
#pragma once

#include "cachetail/base/pool.h"
#include "cachetail/journal/journal.h"
#include "cachetail/source/core.h"
#include "cachetail/source/tally.h"
#include "cachetail/target/early_deletes.h"

typedef struct {
    const Config *config;
    Journal *journal; /* NULL in a dry run, which has a tally instead */
    Tally *tally;
    EarlyDeletes *early; /* or NULL */
    JournalClaim *claim; /* NULL in a dry run */
    Worker *reader;
    Worker *publisher;

    GMutex lock; /* held round each call of the core, and never during I/O */
    Source *source;
} TailTerm;

/* ---- source_reader.c ---- */

/* Returns when the thread should stop or the claim is lost; or false if the core gives up. */
bool reader_run(TailTerm *term, void (*on_ready)(void *data), void *data, GError **error);

/* ---- publisher.c ---- */

/* For worker_start(), with a TailTerm. */
void publisher_run(Worker *worker, void *data);

/* ---- lookup_pool.c ---- */

typedef struct {
    Task task;
    LookupRun *run;
} LookupTask;

Pool *lookup_pool_new(const MysqlConfig *config);

/* A LookupTask comes to `reply`, for the receiver to free. */
void lookup_pool_submit(Pool *pool, LookupRun *run, Mailbox *reply);
