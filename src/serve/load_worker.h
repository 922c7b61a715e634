/* The threads that load keys from MySQL, each one batch at a time. */
#pragma once

#include "cachetail/base/pool.h"
#include "event_loop.h"

typedef enum {
    ITEM_RETRY, /* someone else has loaded it, or is doing so; or the batch had no room */
    ITEM_ANSWERED,
    ITEM_FAILED,
} LoadItemOutcome;

typedef struct {
    Bytes key;
    /* Set by the worker. */
    LoadItemOutcome outcome;
    AnswerKind kind;
    uint32_t fields;
    size_t start; /* of the answer, in the batch's `values` */
    size_t length;
} LoadItem;

typedef struct {
    Task task;
    GQueue pending; /* the load queue's own, in the order of `items` */
    ServedMapping *served;
    bool shared; /* under a lease, and written to Redis */
    size_t count;
    LoadItem items[LOAD_BATCH];
    /* Set by the worker. */
    GString *values;
    bool asked_mysql;
    bool mysql_failed;
} LoadBatch;

/* A pool of serve.max_loads threads, each with its own connections to MySQL and Redis. */
Pool *load_workers_new(Serve *serve);

/* The batch comes back through batch->task.reply. */
void load_workers_submit(Pool *workers, LoadBatch *batch);
