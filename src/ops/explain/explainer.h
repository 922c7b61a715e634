/* What the parts of `explain` share. */
#pragma once

#include "cachetail/base/jsonify.h"
#include "cachetail/journal/journal.h"
#include "cachetail/journal/record.h"

/* Adds to the result's `errors`, if there is an error. */
void explain_add_error(json_t *result, const GError *error);

/* ---- explain_owner.c ---- */

/* Sets `owners` and `nearest`. `shapes` is what the tail has stored, or NULL. */
void explain_owners(json_t *result, const Config *config, const Pb__Record *shapes, Bytes key);

/* ---- explain_history.c ---- */

/* Sets `dead_letters`, `history` and `history_since`. */
bool explain_history(json_t *result, Journal *journal, Bytes key, GError **error);

/* ---- explain_cache.c ---- */

typedef struct Peeker Peeker;

Peeker *peeker_new(const RedisConfig *config);
void peeker_free(Peeker *peeker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Peeker, peeker_free)

/* Whether Redis holds the key, or that field of it; where; its type and its TTL. After one failure,
 * which goes to the result's errors, it gives null at once. */
json_t *peeker_look(Peeker *peeker, json_t *result, Bytes key, Bytes field);
