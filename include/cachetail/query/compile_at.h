/* The compiler, on a server's tables as they are now. */
#pragma once

#include "cachetail/mysql/server.h"
#include "cachetail/query/compile.h"

/* Only a mistake in the SELECT or in the grants is an ERROR_CONFIG. */
CompiledQuery *query_compile_at(Server *server, const QuerySource *source, GError **error);
