/* Where the tail is in the binlog. */
#pragma once

#include "cachetail/binlog/anchor.h"
#include "cachetail/binlog/event.h"

typedef enum {
    TRANSACTION_NONE,
    TRANSACTION_ANONYMOUS,
    TRANSACTION_GTID,
} TransactionId;

typedef struct {
    Position *at; /* after the last whole transaction: where to go on after a break */
    Anchor anchor;
    bool moved; /* `at` has changed; for the owner to clear */

    char *file;      /* that is being read: at->file, unless `seeking` */
    uint64_t offset; /* in it, after the last event that was read */
    bool seeking;    /* a dump by GTID starts at a file's start, and has not come to `at` yet */
    bool started;    /* this connection has named its file */
    bool in_transaction;
    bool needs_commit; /* otherwise it ends with its first statement */
    bool damaged;      /* one of its events could not be read, perhaps its last */
    /* These describe the last transaction, also once it has ended. */
    uint64_t number; /* how many have begun */
    TransactionId id;
    Gtid gtid;
    int64_t time;
} BinlogCursor;

void binlog_cursor_clear(BinlogCursor *cursor);

/* Takes the position, and forgets all else. */
void binlog_cursor_jump(BinlogCursor *cursor, Position *position);

/* For a new connection to the server with this identity. */
void binlog_cursor_resume(BinlogCursor *cursor, const char *server);

/* Call first for every event; `raw` is what was fed to the decoder. False if the log has gone back
 * to an earlier file, which only a reset does. */
bool binlog_cursor_advance(BinlogCursor *cursor, const Event *event, Bytes raw);

/* Call after the event that ends a transaction. */
void binlog_cursor_commit(BinlogCursor *cursor, Bytes raw);

/* Extends `position` to the last transaction. `is_new` says that it stands for nothing yet. */
void binlog_cursor_extend(const BinlogCursor *cursor, Position *position, bool is_new);

/* Whether it is between transactions, and has read all up to an end of the binlog. */
bool binlog_cursor_has_reached(const BinlogCursor *cursor, const Position *end);
