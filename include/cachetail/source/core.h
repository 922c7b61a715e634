/* The source's protocol, from the binlog to the journal, as a state machine. It has no clock,
 * thread, socket or lock: it says what to do next, and is told how that went.
 *
 * Two executors drive it, each with one action at a time:
 *
 *   the reader      source_next_read()     MySQL: connecting, the catalog, the dump
 *   the publisher   source_next_publish()  the journal: every append, in order, and the checkpoint
 *
 * Calls must not overlap, so threads hold one lock round them. An executor lets go of that lock
 * while it carries out an action, and the other goes on meanwhile. What an action points to stays
 * valid, and unchanged, until the action is answered.
 *
 * The life of a row: the reader feeds its event, and its keys go into the open batch. The commit
 * flushes that batch, which offers the keys for an early delete, or for an early pass. When the
 * publisher is free and the batch is due, the batch is closed and appended, and a new one fills
 * meanwhile. A checkpoint is stored once all that came before it is appended, the keys that lookups
 * find included.
 *
 * Three rules keep the settle pass from waiting for a transaction that was lost:
 * - On connecting, the server must have all that was ever appended, or history is lost.
 * - A record's position is never behind an earlier record's, so after a restart the last record of
 *   each partition shows all that was appended.
 * - No record that follows HISTORY_LOST has a position from before it. */
#pragma once

#include "cachetail/base/clock.h"
#include "cachetail/base/log_level.h"
#include "cachetail/binlog/anchor.h"
#include "cachetail/binlog/event.h"
#include "cachetail/binlog/visibility.h"
#include "cachetail/schema/lookback_plan.h"
#include "cachetail/source/lookup_run.h"
#include "cachetail/source/snapshot_job.h"

typedef struct Source Source;

typedef struct {
    const Config *config;
    GRand *random;       /* for backoff; it must outlive the source */
    bool deletes_early;  /* the process has the apply role too: see READ_DELETE_EARLY */
    bool has_been_ready; /* the process has, so that it must not give up any more */
} SourceSetup;

/* For one term as the tail. To crash, free it and make another. */
Source *source_new(const SourceSetup *setup);

/* What is not appended by now is dropped; the checkpoint is behind it. No LookupRun may be in use
 * any more, but they need not have been given back. */
void source_free(Source *source);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Source, source_free)

/* ---- The reader ---- */

/* Each is answered with source_read_done() or, where it says "may fail", source_read_failed(). */
typedef enum {
    /* Answered with source_take_event() instead. May fail. */
    READ_NEXT_EVENT,
    /* Start to delete .early. Answered with source_early_taken() instead, before any other call. */
    READ_DELETE_EARLY,
    /* Sleep until .until, which may be NEVER, or until woken. Waking too soon is harmless. */
    READ_WAIT,
    /* From the journal: result.stored. May fail. */
    READ_LOAD_STATE,
    /* To the source, which was last that of .position (or NULL): result.server. May fail. */
    READ_CONNECT,
    /* result.history, for .position and .anchor. May fail. */
    READ_FETCH_HISTORY,
    /* result.schema, for .query. May fail. */
    READ_QUERY_SCHEMA,
    /* result.snapshot, for .snapshot. It has its own way to fail. */
    READ_SNAPSHOT,
    /* Start a dump after .dump.from. May fail. */
    READ_OPEN_DUMP,
    /* Only shows .progress as the tail's lag. It is also how the core learns the time. */
    READ_SHOW_PROGRESS,
    /* Fails unless the server is still the source. Sets what .inspect wants of result.inspected. */
    READ_INSPECT,
    /* Something has failed: close the dump and the connections, if they are open. */
    READ_DISCONNECT,
    /* Write .log. */
    READ_LOG,
    /* A start position is durable. It may be said more than once. */
    READ_SHOW_READY,
    /* .broken is the set of Mappings that cannot be applied. */
    READ_SHOW_BROKEN,
    /* The configuration is wrong, as .error says. Not answered: free the source. */
    READ_GIVE_UP,
} ReadActionKind;

typedef struct {
    ReadActionKind kind;
    bool wakes_publisher; /* end its PUBLISH_WAIT */
    union {
        struct {
            const BatchEntry *keys;
            size_t count;
            int64_t time; /* of their commit */
        } early;
        int64_t until;
        struct {
            const Position *position;
            const Anchor *anchor;
        };
        SchemaQuery query;
        const SnapshotJob *snapshot;
        struct {
            const Position *from;
            unsigned silences; /* dumps in a row that brought nothing: give this one longer */
        } dump;
        struct {
            bool is_idle;
            int64_t time; /* of the last commit that was read */
        } progress;
        struct {
            bool wants_end;
            bool wants_unlogged;
        } inspect;
        struct {
            LogLevel level;
            const char *text;
        } log;
        GHashTable *broken;
        const GError *error;
    };
} ReadAction;

/* What the journal holds of earlier terms. Any of it may be NULL. */
typedef struct {
    GBytes *checkpoint;   /* under CHECKPOINT_NAME */
    GBytes *catalog;      /* under CATALOG_NAME */
    GPtrArray *published; /* owns Positions: that of each partition's last record that has one */
} SourceState;

typedef struct {
    char *label; /* for messages */
    bool folds_names;
    Position *end;        /* of its binlog, which also tells its flavor and identity */
    GError *binlog_fault; /* or NULL: why its settings cannot give every change */
    Unlogged unlogged;    /* read before `end` */
    LoggingHabits habits;
} ServerFacts;

typedef struct {
    Position *end;
    Unlogged unlogged;
} Inspection;

/* The core takes what the action's member holds. */
typedef union {
    SourceState stored;
    ServerFacts server;
    HistoryFacts *history;
    SchemaAnswer schema;
    SnapshotResult snapshot;
    Inspection inspected;
} ReadResult;

/* The last action must have been answered. */
void source_next_read(Source *source, ReadAction *action);

/* `result` may be NULL if the action has none. */
void source_read_done(Source *source, Instant at, ReadResult *result);

/* `was_refused`: the server has said that it cannot give its binlog from that position on. */
void source_read_failed(Source *source, Instant at, const GError *error, bool was_refused);

/* `raw` is what was fed to the decoder: its length and its first bytes count. What the event points
 * to must stay until the next READ_NEXT_EVENT or READ_DISCONNECT. As from a real server, a dump
 * starts with EVENT_ROTATE, and an idle one brings EVENT_HEARTBEAT about ten times a second. */
void source_take_event(Source *source, const Event *event, Bytes raw);

/* The results of early_deletes_take(). */
void source_early_taken(Source *source, bool taken, uint64_t first);

/* In place of any answer: the reader stops for good. The publisher still has what was read, and a
 * last checkpoint, to get into the journal. Wake it. */
void source_stop(Source *source);

/* Whether it has done so. If not, the reader will be woken. */
bool source_is_stored(Source *source);

/* ---- The publisher ---- */

/* All but the first are given back to source_publish_done(), with their results filled in. */
typedef enum {
    /* Sleep until .until, which may be NEVER, or until woken. */
    PUBLISH_WAIT,
    /* Wait a moment for .early, and lower its count to what early_deletes_await() returns. */
    PUBLISH_AWAIT_EARLY,
    /* Offer .pass.batch to early_deletes_pass(), which never waits, and set .pass.is_taken. */
    PUBLISH_PASS_EARLY,
    /* Try once to append .append, and set .is_durable. */
    PUBLISH_APPEND,

    /* So that no key waits for these, hand them to another thread, and go on. */

    /* Try once to put .put in the state table, and set .is_durable. There is one at a time. */
    PUBLISH_PUT,
    /* Work on .run until lookup_run_next() is false. Runs may come back in any order. */
    PUBLISH_RUN_LOOKUPS,
    /* Make .poll, and set .view: the core takes it. NULL if the source could not be asked. */
    PUBLISH_POLL,
} PublishActionKind;

typedef struct {
    Batch *batch;
    Pb__Record__Kind kind;
    const Position *position; /* or NULL */
    int64_t time;
    uint64_t backlog; /* as in pb.Record */
} SourceAppend;

/* What each of its records begins with. Free its position with position_pb_free(). */
Pb__Record source_append_header(const SourceAppend *append);

typedef struct {
    const char *name;
    GBytes *value;
    bool is_optional; /* if it is too large for the journal, answer that it is done */
} SourcePut;

typedef struct {
    PublishActionKind kind;
    bool wakes_reader; /* end its READ_WAIT */
    bool is_durable;   /* what is not may have taken effect all the same, and is tried again */
    union {
        int64_t until;
        struct {
            uint64_t first;
            size_t count;
        } early;
        struct {
            const Batch *batch;
            bool is_taken;
        } pass;
        SourceAppend append;
        SourcePut put;
        LookupRun *run;
        Poll poll;
        ServerView *view;
    };
} PublishAction;

/* Call it after each source_publish_done(), too. `at` must be no earlier than the reader's last
 * call: it counts as a time at which all that was read had been logged. */
void source_next_publish(Source *source, Instant at, PublishAction *action);
void source_publish_done(Source *source, Instant at, const PublishAction *action);
