/* A thread that takes one batch of keys at a time to MySQL. */
#pragma once

#include "event_loop.h"

typedef enum {
    OUTCOME_AGAIN, /* someone else has loaded it, or is doing so; or the job had no room */
    OUTCOME_ANSWER,
    OUTCOME_FAILED,
} LoadOutcome;

typedef struct {
    Bytes key;
    /* Set by the porter. */
    LoadOutcome outcome;
    AnswerKind kind;
    uint32_t fields;
    size_t start; /* of the answer, in the job's `values` */
    size_t length;
} LoadItem;

typedef struct {
    ServedMapping *served;
    bool shared; /* under a lease, and written to Redis */
    size_t count;
    LoadItem items[LOAD_BATCH];
    /* Set by the porter. */
    GString *values;
    bool asked_mysql;
    bool mysql_failed;
} LoadBatch;

typedef struct LoadWorker LoadWorker;

/* `number` spreads the porters over the replicas. */
LoadWorker *porter_new(Serve *serve, size_t number);
void porter_free(LoadWorker *self);

/* The caller's to touch, except from porter_send() until porter_is_back(). */
LoadBatch *porter_job(LoadWorker *self);

/* It wakes serve->news when it is back. */
void porter_send(LoadWorker *self);
bool porter_is_back(const LoadWorker *self);
