/* What the source's server tells the tail and `wait`: its dump, positions and catalog. */
#pragma once

#include "cachetail/binlog/anchor.h"
#include "cachetail/binlog/event.h"
#include "cachetail/binlog/visibility.h"
#include "cachetail/schema/schema.h"

typedef struct ShopDump ShopDump;

/* By GTIDs: it sends every commit that `from` lacks. */
ShopDump *shop_dump_new(const Position *from);
void shop_dump_free(ShopDump *dump);

/* The next event, which lasts until the next call, or NULL if there is none now. */
const Event *shop_dump_next(ShopDump *dump);

/* For a dump that has no event. */
const Event *shop_dump_heartbeat(ShopDump *dump);

/* As server_end(): the file and offset of what is logged, and the GTIDs of what shows. */
Position *shop_end(void);

Unlogged shop_unlogged(void);
HistoryFacts *shop_history_facts(void);

/* What a poll that began at `taken_at` finds now. NULL if the server is down. */
ServerView *shop_view(size_t server, int64_t taken_at);

SchemaAnswer shop_answer_schema(const SchemaQuery *query);
