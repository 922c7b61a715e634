/* Answers a schema's queries from a server. */
#pragma once

#include "cachetail/mysql/server.h"
#include "cachetail/schema/lookback_plan.h"

bool schema_fetch(Server *server, const SchemaQuery *query, SchemaAnswer *answer, GError **error);

/* Whether some table in it may not be read. */
bool schema_answer_is_denied(const SchemaAnswer *answer);

/* Reads all that is due, for a command that only wants the present. It needs no binlog. */
bool schema_fetch_all(Schema *schema, Server *server, GError **error);

/* By the server's global settings. */
LoggingHabits schema_fetch_habits(const Server *server);
