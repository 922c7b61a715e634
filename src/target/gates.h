/* Decides when a partition's records may have their settle pass, and what is owed to replicas that
 * were left out. It holds positions and times, never keys, and reads no clock.
 *
 * An `end` is the offset after a record. Replicas are numbered from 0, as in the configuration. */
#pragma once

#include "cachetail/binlog/position.h"

typedef struct Gates Gates;

typedef struct {
    int64_t settle;
    int64_t replica_timeout;
    size_t replicas;
    bool *left_out; /* of each replica; partitions share it, so that only one of them waits */
    /* As visibility_shows(): the source is server 0. */
    bool (*shows)(void *data, size_t server, const Position *position, int64_t known_at);
    void *data;
} GatesSetup;

Gates *gates_new(const GatesSetup *setup, int64_t start);
void gates_free(Gates *gates);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Gates, gates_free)

/* The first pass has read a record. Takes `position`, which may be NULL. */
void gates_add(Gates *gates, int64_t end, Position *position, int64_t now);

/* The same for a record that waits for those before it, with no delay of its own. */
void gates_add_barrier(Gates *gates, int64_t end, int64_t now);

/* No server will ever show the positions of the records before `offset`. */
void gates_forget_history(Gates *gates, int64_t offset);
int64_t gates_history_start(const Gates *gates);

/* Asks the servers. Returns when to call it again even if no answer has changed, or NEVER. */
int64_t gates_advance(Gates *gates, int64_t now);

/* The records before this offset may be settled. */
int64_t gates_open(const Gates *gates);

/* A replica may stay behind for weeks, so the positions that it lacks are not kept here. They are
 * read from the journal again, some at a time, as it catches up: that is a survey. */
typedef struct {
    int64_t from; /* it is owed from <= offset < to, or nothing if they are equal */
    int64_t to;
    int64_t payable; /* it has shown the records before this for long enough */
    int64_t surveyed;
    bool wants_survey; /* of surveyed <= offset < to */
} Debt;

Debt gates_debt(const Gates *gates, size_t replica);

/* Takes up a debt that was stored. */
void gates_owe(Gates *gates, size_t replica, int64_t from, int64_t to, int64_t now);

/* The next record of a survey. Takes `position`, which may be NULL. */
void gates_survey(Gates *gates, size_t replica, int64_t end, Position *position);

/* The records before `offset` have been settled again. */
void gates_repaid(Gates *gates, size_t replica, int64_t offset);
