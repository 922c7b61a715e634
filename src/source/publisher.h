/* The thread that carries out the core's PublishActions, for one term as the tail. It makes every
 * append. Pools store the checkpoint and run `keys_from` for it, and a Poller serves it too. */
#pragma once

#include "cachetail/base/worker.h"
#include "cachetail/source/core.h"
#include "cachetail/source/tail.h"

/* What it shares with the reader. */
typedef struct {
    const Config *config;
    Journal *journal; /* NULL in a dry run, which has a tally instead */
    Tally *tally;
    EarlyDeletes *early; /* or NULL */
    Worker *reader;

    GMutex lock; /* held round each call of the core, and never during I/O */
    Source *source;
} TailTerm;

/* For worker_start(), with a TailTerm. */
void publisher_run(Worker *worker, void *data);
