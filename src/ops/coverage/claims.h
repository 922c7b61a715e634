/* Which template of the configuration a key belongs to. */
#pragma once

#include "cachetail/mapping/owner.h"
#include "cachetail/mysql/server.h"
#include "cachetail/schema/schema.h"

/* One template of a mapping, in one shape. */
typedef struct {
    const Mapping *mapping;
    char *shape;
    size_t number; /* among the claims, from 0 */
} KeyClaim;

typedef struct KeyClaims KeyClaims;

/* `tables` are all the TableNames. A mapping that has no table to work on claims nothing.
 * `known` is as for coverage_survey(). */
KeyClaims *key_claims_read(const Config *config, Server *source, Schema *known,
                           const GPtrArray *tables, GError **error);
void key_claims_free(KeyClaims *claims);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KeyClaims, key_claims_free)

size_t key_claims_count(const KeyClaims *claims);

/* The one that fits most closely, or NULL. */
const KeyClaim *key_claims_find(const KeyClaims *claims, Bytes key);
