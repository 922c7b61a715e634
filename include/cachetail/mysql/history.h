/* Whether a server's binlog still continues what was read from it, or from its predecessor. */
#pragma once

#include "cachetail/mysql/server.h"

#define ANCHOR_SIZE 32

/* The first bytes of an event that was read. After a reset or a restore, a server uses the same
 * file names, offsets and even GTIDs for other transactions; only the bytes tell them apart. */
typedef struct {
    char *file; /* NULL: there is no anchor */
    uint64_t offset;
    uint8_t head[ANCHOR_SIZE];
    size_t head_len;
} Anchor;

/* `event` lies at `offset` of `file`. */
void anchor_set(Anchor *anchor, const char *file, uint64_t offset, Bytes event);
void anchor_clear(Anchor *anchor);

/* Sets *lost to NULL if reading may go on after `position`, or to why not, for the caller to free.
 * GTIDs that were purged unread only show when the dump is refused. */
bool history_check(const MysqlConfig *config, Server *server, const Position *position,
                   const Anchor *anchor, char **lost, GError **error);
