/* Asks a server what it has of its history. */
#pragma once

#include "cachetail/binlog/anchor.h"
#include "cachetail/mysql/server.h"

/* The anchor was taken at or before `position`. It is compared only if that is the server's own. */
HistoryFacts *history_fetch(const MysqlConfig *config, Server *server, const Position *position,
                            const Anchor *anchor, GError **error);

/* The caller frees unlogged->applied, unless it fails. */
bool history_fetch_unlogged(Server *server, Unlogged *unlogged, GError **error);
