/* What a mapping's keys hold. Only a mapping that says so can be refreshed, warmed or audited. */
#pragma once

#include "cachetail/mapping/mapping.h"

typedef enum {
    FORMAT_JSON,       /* one row, as an object */
    FORMAT_JSON_ARRAY, /* an object for each row */
    FORMAT_TEXT,       /* one row of one column */
    FORMAT_HASH,       /* one row, as a Redis hash */
} Format;

struct Content {
    char **fields;               /* either these, NULL-terminated, or `load` */
    const char *where;           /* with `fields`, or NULL; safe to put in brackets */
    UserStatement *load;         /* its inputs are in every key */
    UserStatement *where_select; /* `where`, as the end of a SELECT; or NULL */
    Format format;
    int64_t ttl;         /* or NEVER */
    int64_t ttl_jitter;  /* the most that a write takes off `ttl` */
    int64_t grace;       /* a key lives this much longer, and is reloaded when read meanwhile */
    int64_t missing_ttl; /* of the mark "no such row", or 0 */
    int64_t audit_every; /* or NEVER */
    bool bloom;
};

void content_free(Content *content);

static inline bool bloom_is_on(const Mapping *mapping)
{
    return mapping->content != NULL && mapping->content->bloom;
}

/* Building: the mapping has its `content` and its keys already. */
bool content_set_where(Mapping *mapping, const char *condition, GError **error);
bool content_set_load(Mapping *mapping, const char *select, GError **error);

/* The SQL that the user wrote for it: its `load`, its `where` as a SELECT, or NULL. */
const UserStatement *content_statement(const Content *content);

/* Fails if the keys cannot be turned back into their parts, whatever the columns' types. */
bool content_check_keys(const Mapping *mapping, GError **error);

/* Fills in `feeds` of each Mapping in the array. */
void content_link(GPtrArray *mappings);

/* Whether two templates differ only in what their placeholders are. */
bool content_same_key(const Template *a, const Template *b);

/* Whether they have such a pair of templates. A key is then only as fresh as both keep it. */
bool mappings_share_a_key(const Mapping *a, const Mapping *b);

/* Whether a change to a column of the mapping's table may alter a value that it feeds. Errs towards
 * true. */
bool content_may_read(const Mapping *mapping, const char *column);

/* The same, for adding the column: SELECT * takes it in, and a subquery's bare name may mean it. */
bool content_may_gain(const Mapping *mapping, const char *column);

/* Whether the template gives an input only through `lower` or `upper`. */
bool content_key_folds(const Template *template, size_t input);
