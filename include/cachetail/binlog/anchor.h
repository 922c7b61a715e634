/* Whether a server's binlog still continues what was read from it, or from its predecessor. This is
 * decided from facts, which mysql/history.h fetches. */
#pragma once

#include "cachetail/base/bytes.h"
#include "cachetail/binlog/position.h"

/* Where the first event of a file lies. */
#define FIRST_EVENT_OFFSET 4

#define ANCHOR_SIZE 32

/* The first bytes of an event that was read. After a reset or a restore, a server uses the same
 * file names, offsets and even GTIDs for other transactions; only the bytes tell them apart. */
typedef struct {
    char *file; /* NULL: there is no anchor */
    uint64_t offset;
    uint8_t head[ANCHOR_SIZE];
    size_t head_len;
    uint64_t unlogged; /* the server's Unlogged.mark, or 0; it needs no `file` */
} Anchor;

/* `event` lies at `offset` of `file`. */
void anchor_set(Anchor *anchor, const char *file, uint64_t offset, Bytes event);
void anchor_clear(Anchor *anchor);

/* Whether `event`, which lies at the anchor's place now, is the one that was read there. */
bool anchor_matches(const Anchor *anchor, Bytes event);

/* What a server without log_slave_updates has applied from elsewhere. No dump will send it. */
typedef struct {
    Position *applied; /* with no file, and with GTIDs only where they tell */
    uint64_t mark;     /* it changes when there is more; 0 if nothing was asked */
    bool is_count;     /* it rises when there is more, and may be read too low */
} Unlogged;

/* NULL unless there is more than a reader at `position` has seen, or has swept for; otherwise that
 * as a reason, for the caller to free. */
char *unlogged_find_loss(const Unlogged *unlogged, const Position *position, const Anchor *anchor);

typedef struct {
    Position *applied; /* all that the server has; it names no file */
    /* Of Position: where each file that the server keeps ends, oldest first. */
    GPtrArray *files;
    /* The server keeps the anchor's file, and does not have the anchor's event in it. */
    bool anchor_differs;
    Unlogged unlogged;
    GError *fault; /* or NULL: why its binlog may lack the writes that are being made */
} HistoryFacts;

/* With no files. Takes `applied`. */
HistoryFacts *history_facts_new(Position *applied);
void history_facts_add_file(HistoryFacts *facts, const char *file, uint64_t size);
void history_facts_free(HistoryFacts *facts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HistoryFacts, history_facts_free)

/* Whether the position is a file and offset in this server's own binlog. */
bool history_is_own(const HistoryFacts *facts, const Position *position);

/* Where that file ends, or NULL if the server does not keep it. */
const Position *history_find_file(const HistoryFacts *facts, const char *file);

/* NULL if reading may go on after `position`; otherwise why not, for the caller to free. GTIDs that
 * were purged unread only show when the dump is refused. `anchor` is NULL for a position that
 * stands only for its own transactions, and not for all that was read. */
char *history_find_loss(const HistoryFacts *facts, const Position *position, const Anchor *anchor);
