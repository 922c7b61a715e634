/* Looks at tables, for both `check` and `init`. */
#pragma once

#include "cachetail/mysql/indexes.h"

/* Of a pattern's tables, only so many have their definitions read. */
#define SHARDS_READ 32

/* Whether item `index` of `count` is among `most` that are evenly spread, both ends included. */
bool sample_includes(size_t index, size_t count, size_t most);

/* "'user'@'host'", as GRANT wants it. The caller frees it. */
char *read_current_account(Server *server);

/* Whether the column is text whose `=` takes "a" for "A". */
bool is_caseless_text(const Column *column);

/* ---- Names, for the mappings that are proposed ---- */

/* In backticks if it is unusual. The caller frees it. */
char *quote_unusual_name(const char *name);

/* The length of the shard's number at `at`, which ends a word of the name; or 0. */
size_t shard_number_at(const char *at);

/* The name, without its numbers if it is a shard's, fit for a key: "orders". The caller frees it.
 */
char *name_word(const char *name, bool is_shard);

/* Both add to a set of texts one that is like `wish`, and return it. The set owns it. */
const char *take_unique(GHashTable *taken, const char *wish);
const char *name_mapping(GHashTable *taken, const char *wish);
