/* A starting configuration: learnt from the cache, or guessed from the schema if that is empty. */
#pragma once

#include "cachetail/mysql/server.h"

/* Appends it to `out`. `servers` is the text that config_load_starter() gave with `config`.
 * `wanted` is as for tables_select(). Fails if it has no mapping; `out` may then have a file all
 * the same, with what is in doubt. */
bool init_write(GString *out, const Config *config, const char *servers, Server *source,
                const char *const *wanted, GError **error);
