/* A starting configuration, from a live schema. */
#pragma once

#include "cachetail/mysql/server.h"

/* `servers` is the text that config_load_starter() gave with `config`. `wanted` names databases or
 * tables, with * for any text; an empty list is all of the user's. Fails if there is no mapping to
 * propose. The caller frees the result. */
char *proposal_write(const Config *config, const char *servers, Server *source,
                     const char *const *wanted, GError **error);
