/* Every name that a Redis of the simulation can hold: the application's keys, their guards, foreign
 * keys, and cachetail's own. A field of a hash, or a member of a set, is a name of its own. A key
 * that is not listed here, such as one of a bulk change, is never cached. */
#pragma once

#include "cachetail/base/bytes.h"
#include "setup.h"

#define MOST_NAMES 256
#define USER_COUNT 6
#define CATEGORY_COUNT 3
#define CART_COUNT 2
#define PRODUCT_COUNT 3
#define ADMIN_COUNT 3
#define VIEW_COUNT 5 /* the last of the mapped names, if there are sets */

typedef enum {
    NAME_MAPPED,
    NAME_GUARD,
    NAME_FOREIGN,
    NAME_MEMBER, /* of a set, which stays */
    NAME_BLOOM,
    NAME_WATERMARK,
} NameKind;

typedef struct CacheName {
    NameKind kind;
    unsigned index; /* the mapped names come first, so that a NameSet can hold them */
    const char *key;
    const char *field; /* or NULL */
    const char *text;  /* both, for people */
    unsigned slot;
    const struct CacheName *first_field; /* of this key: itself, unless it is a later field */
    const struct CacheName *next_field;
    const struct CacheName *guard;  /* or NULL */
    const struct CacheName *member; /* that names it, or NULL */
    const struct CacheName *copies; /* of a watermark, where shards are hidden: they are in a row */
    /* Of a mapped name: the table that it is made from, and the values in its key and field. */
    ShopTable table;
    int parts[2];
} CacheName;

/* A bit for each mapped name. */
typedef uint32_t NameSet;

void keyspace_begin(void);

unsigned keyspace_count(void);
unsigned keyspace_count_mapped(void);
const CacheName *keyspace_at(unsigned index);

/* The key's first name, or NULL. */
const CacheName *keyspace_find(Bytes key);

/* Adds it if it is new, with its copies. */
const CacheName *keyspace_watermark(const char *key);
const CacheName *keyspace_bloom(void);

#define ANY_PART (-1)

/* The mapped names of a table that have these parts. */
NameSet keyspace_select(ShopTable table, int first, int second);

/* The mapped name that a member stands for, if any. */
NameSet keyspace_named_by(const CacheName *member);

static inline bool name_set_has(NameSet set, const CacheName *name)
{
    return name->kind == NAME_MAPPED && (set >> name->index & 1) != 0;
}
