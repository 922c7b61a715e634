/* A thread that takes one batch of keys at a time to MySQL. */
#pragma once

#include "server.h"

typedef enum {
    PORTED_AGAIN, /* someone else has loaded it, or is doing so; or the job had no room */
    PORTED_ANSWER,
    PORTED_FAILED,
} Ported;

typedef struct {
    Bytes key;
    /* Set by the porter. */
    Ported outcome;
    AnswerKind kind;
    uint32_t fields;
    size_t start; /* of the answer, in the job's `values` */
    size_t length;
} Item;

typedef struct {
    Owner *owner;
    bool shared; /* under a lease, and written to Redis */
    size_t count;
    Item items[LOAD_BATCH];
    /* Set by the porter. */
    GString *values;
    bool asked_mysql;
    bool mysql_failed;
} Job;

typedef struct Porter Porter;

/* `number` spreads the porters over the replicas. */
Porter *porter_new(Serve *serve, size_t number);
void porter_free(Porter *porter);

/* The caller's to touch, except from porter_send() until porter_is_back(). */
Job *porter_job(Porter *porter);

/* It wakes serve->news when it is back. */
void porter_send(Porter *porter);
bool porter_is_back(const Porter *porter);
