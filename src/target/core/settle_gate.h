/* Decides when a partition's records may have their settle pass: once every server shows them, and
 * the settle delay has passed. A replica that is too slow is left out, and the gate then follows
 * what that one has yet to catch up on. It holds positions and times, never keys.
 *
 * An `end` is the offset after a record. Replicas are numbered from 0, as in the configuration. */
#pragma once

#include "cachetail/binlog/position.h"

typedef struct SettleGate SettleGate;

typedef struct {
    int64_t settle;
    int64_t replica_timeout;
    size_t replicas;
    bool *left_out; /* of each replica; partitions share it, so that only one of them waits */
    /* As visibility_shown_since(): the source is server 0. */
    int64_t (*shown_since)(void *data, size_t server, const Position *position, int64_t logged_at,
                           int64_t read_at);
    void *data;
} SettleGateSetup;

SettleGate *settle_gate_new(const SettleGateSetup *setup, int64_t start);
void settle_gate_free(SettleGate *gate);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SettleGate, settle_gate_free)

/* The first pass has read a record. Takes `position`, which may be NULL, and which was in the
 * binlog by `logged_at`. */
void settle_gate_add(SettleGate *gate, int64_t end, Position *position, int64_t logged_at,
                     int64_t now);

/* The same for a record that waits for those before it, with no delay of its own. */
void settle_gate_add_barrier(SettleGate *gate, int64_t end, int64_t now);

/* The records before `offset` may have positions that no server will ever show. But their commits
 * may have survived, and a replica may lack them yet, so they wait for the record at `offset`. */
void settle_gate_forget_history(SettleGate *gate, int64_t offset, int64_t now);
int64_t settle_gate_history_start(const SettleGate *gate);

/* Asks the servers. Returns when to call it again even if no answer has changed, or NEVER. */
int64_t settle_gate_advance(SettleGate *gate, int64_t now);

/* The records before this offset may be settled. */
int64_t settle_gate_open(const SettleGate *gate);

/* A time since which they have all been visible. */
int64_t settle_gate_visible_at(const SettleGate *gate);

/* The records that were settled without a replica. It may stay behind for weeks, so their positions
 * are not kept. They are read from the journal again, some at a time, as it catches up. */
typedef struct {
    int64_t from; /* from <= offset < to, or none if they are equal */
    int64_t to;
    int64_t ripe;      /* it has shown the records before this for the settle delay */
    int64_t unread;    /* the first whose position has not been read again */
    bool wants_unread; /* it has shown all those that have */
} ReplicaLag;

ReplicaLag settle_gate_lag(const SettleGate *gate, size_t replica);

/* Leaves the replica out of these records. */
void settle_gate_leave_out(SettleGate *gate, size_t replica, int64_t from, int64_t to, int64_t now);

/* The next position that has been read again. Takes it; it may be NULL. */
void settle_gate_add_reread(SettleGate *gate, size_t replica, int64_t end, Position *position);

/* The records before `offset` have been settled again. */
void settle_gate_caught_up(SettleGate *gate, size_t replica, int64_t offset);
