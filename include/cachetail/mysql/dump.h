/* The binlog as a server streams it to a replica. */
#pragma once

#include "cachetail/binlog/anchor.h"
#include "cachetail/binlog/event.h"
#include "cachetail/mysql/server.h"

/* An idle stream brings a heartbeat this often. */
#define DUMP_HEARTBEAT (100 * MILLISECOND)

/* A dump's default database, by which the process list tells it from a replica's. */
#define DUMP_DATABASE "information_schema"

typedef struct Dump Dump;

/* On a connection of its own. Starts after `from`: by GTID if both it and the server have them,
 * else by file and offset. A stream that is silent for `timeout` is dead. */
Dump *dump_open(const MysqlConfig *config, const Server *server, const Position *from,
                int64_t timeout, GError **error);
void dump_close(Dump *dump);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Dump, dump_close)

/* The next event, which lasts until the next call. */
bool dump_next(Dump *dump, Bytes *event, GError **error);

/* The same, decoded. A compressed transaction has one `raw` for all of its events. */
bool dump_next_event(Dump *dump, Event *event, Bytes *raw, GError **error);

/* Whether it failed because the server cannot give its log from there on. */
bool dump_was_refused(const Dump *dump);
