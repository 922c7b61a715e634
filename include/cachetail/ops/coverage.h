/* Which families of keys Redis holds, and which of them the configuration covers. It only reads. */
#pragma once

#include "cachetail/mysql/server.h"
#include "cachetail/ops/cache_reader.h"
#include "cachetail/ops/family.h"
#include "cachetail/schema/schema.h"

#define USUAL_SAMPLE 500000
#define EVERY_KEY UINT64_MAX

typedef struct {
    char *shape; /* safe to print */
    /* At most one of these three. Without them, nothing covers it. */
    const Mapping *mapping;
    const char *listed;   /* the glob of `unmapped` */
    const Family *family; /* its members are numbers in the Coverage's `strays` */

    uint64_t seen;
    GArray *examples; /* of Bytes: some of its keys, in no order */

    /* Set by coverage_describe(). */
    const char *type;   /* the commonest; NULL if Redis did not say */
    double without_ttl; /* a share, if there is a type */
} CoverageLine;

typedef struct {
    GPtrArray *lines; /* those that nothing covers first, and then by size */
    size_t uncovered; /* how many lines those are */
    uint64_t seen;    /* keys that were scanned, cachetail's own included */
    uint64_t total;   /* in Redis; 0 if that is not known */
    bool is_whole;
    GPtrArray *tables; /* of TableName: all that the account may see */
    KeySet strays; /* keys that nothing covers: all that were seen, or a sample of each family */

    /* Private. */
    GPtrArray *families;
    GStringChunk *texts;
} Coverage;

/* Scans about `sample` keys. `source` gives the types of the mappings' columns, except those that
 * `known`, unless NULL, has just read. The configuration need have no mappings, and must outlive
 * the result. */
Coverage *coverage_survey(const Config *config, Server *source, Schema *known, CacheReader *cache,
                          uint64_t sample, GError **error);
void coverage_free(Coverage *coverage);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Coverage, coverage_free)

/* Asks for the types and TTLs of each line's examples. */
bool coverage_describe(Coverage *coverage, CacheReader *cache, GError **error);

/* How many keys of the whole cache so many scanned ones stand for. */
uint64_t coverage_estimate(const Coverage *coverage, double seen);

/* "all 1,204 keys", or "100,000 of 9,812,004 keys". The caller frees it. */
char *coverage_describe_sample(const Coverage *coverage);

/* "1 key", "1,204 keys", or "about 5,200 keys". The caller frees it. */
char *coverage_describe_size(const Coverage *coverage, const CoverageLine *line);
