/* What a seed draws before its history begins: the configuration, and the servers' habits. Each
 * target has its own Redis, replicas, delays and processes. The rest is the same for all. */
#pragma once

#include "agenda.h"
#include "cachetail/config/config.h"

#define MOST_PARTITIONS 4
#define MOST_REPLICAS 2
#define MOST_APPLIERS 2
#define MOST_CACHE_SERVERS 4
#define FIRST_CACHE_PORT 7000
#define MEMBER_PREFIX "app:"

typedef enum {
    SHOP_USERS,    /* user:{id}, perhaps refreshed or with a Bloom filter */
    SHOP_PRODUCTS, /* cat:{category}:page:{*} */
    SHOP_CART,     /* cart:{user_id}, field {product_id} */
    SHOP_RIGHTS,   /* admin:{admin_id}:rights, by keys_from */
    SHOP_MEMBERS,  /* which that lookup reads */
    SHOP_TABLE_COUNT,
} ShopTable;

/* A rare history has a transaction large enough to reach a cap. */
typedef enum {
    BULK_NONE,
    BULK_KEYS,
    BULK_SWEEPS,
} Bulk;

/* What becomes of the second target, beside its faults. */
typedef enum {
    FATE_STAYS,
    FATE_ADDED_LATE,
    FATE_DOWN, /* from some time on, until the first has finished its work */
    FATE_REMOVED,
    FATE_COUNT,
} Fate;

typedef struct {
    unsigned targets;
    Fate fate;
    Config *config;
    /* Edited files, or NULL. */
    Config *without_cart;
    Config *other_ring;
    unsigned partitions;
    unsigned replicas;
    unsigned earlier_replicas; /* those of the targets before this one */
    unsigned all_replicas;
    unsigned cache_servers; /* on a cluster, the last starts with no slot */
    unsigned appliers;
    bool is_one_process; /* with both roles, and so with the shortcut; only for the first */
    bool has_table[SHOP_TABLE_COUNT];
    bool has_cascades; /* a product's users are deleted with it */
    bool has_bloom;
    bool has_spellings; /* products also feed brand:{price}, which is text: "Bo" and the category */
    bool has_pages;     /* without them, nothing else acknowledges a change of the sets */
    bool has_sets;      /* and a set for each category, which names its views */
    bool spells_sets;   /* by the price */
    size_t most_members;
    int64_t set_latency; /* the most that a page of them takes, until the faults stop */
    bool refuses_tracking;
    bool takes_values;       /* cachetail may write to its Redis */
    bool hides_identity;     /* Redis's ACL denies INFO */
    unsigned hidden_shards;  /* behind the one endpoint, which then hides its identity too; or 0 */
    bool denies_own_keys;    /* or it denies cachetail* */
    bool has_cache_replicas; /* one for each Redis master */
    bool drops_released;     /* the journal keeps no record that is released */
    unsigned scan_pages;     /* about how many a scan takes */
    unsigned late_commits;   /* in percent */
    int64_t commit_gap;      /* the longest time between two commits */
    int64_t length;          /* of the time in which there are commits and faults */
    Bulk bulk;
} HistorySetup;

extern HistorySetup setups[MOST_TARGETS];
#define setup (setups[agenda_target])

/* Runs the statement that follows for each target. It must not be left by a jump. */
#define FOR_EACH_TARGET                                                                        \
    for (unsigned caller = agenda_target, turn = 0;                                            \
         (agenda_target = turn < setups[0].targets ? turn : caller, turn < setups[0].targets); \
         turn++)

void setup_draw(void);
