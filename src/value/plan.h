/* A mapping's tables as the server has them, and the SQL that reads them. */
#pragma once

#include "cachetail/mapping/content.h"
#include "cachetail/mapping/parts.h"
#include "cachetail/mysql/catalog.h"
#include "cachetail/query/compile_at.h"
#include "cachetail/value/loader.h"

typedef struct {
    char *database;
    char *name;
    char *quoted; /* NULL if it stands for no table */
    TableMatch match;
    /* One for each key. Shards after the first have none for a key that does not name its table. */
    GPtrArray *splitters;
} PlanTable;

/* The first shard's definition stands for all, with the keys' columns as wide as their types allow.
 * Where another differs in more than that, keys may be passed over, but none is filled wrongly:
 * each row's key is spelled again from what the row holds.
 *
 * If no table of the mapping has the key's parts, its `load` is compiled to tell their types. The
 * one shard is then a table that it reads and that has them all, if there is one. */
struct Plan {
    const Mapping *mapping;
    int64_t read_at;
    GPtrArray *shards; /* by name; never empty */
    CatalogTable *table;
    CompiledQuery *compiled;           /* or NULL */
    const Column *columns[MAX_INPUTS]; /* of each input */
    GPtrArray *order;                  /* of Column: the primary key, or else the keys' columns */
    bool has_primary_key;
    /* A `load` can find rows whose changes do not reach the key: they spell it otherwise, or fail
     * `when`. */
    bool may_stray;
    char *inputs;     /* "`a`, `b`", or "" */
    char *conditions; /* " AND ..." for `where` and `when` */
    /* For each token of a `load`: the one that it is the placeholder of, or zeros. */
    SqlEquality *equalities;
    GString *scratch;
};

Plan *plan_read(Server *server, const Mapping *mapping, GError **error);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Plan, plan_free)

/* Whether the plan's shards depend on which tables there are. */
bool plan_has_pattern(const Plan *plan);

/* Whether the pattern matches just the same tables now. False after an error too. */
bool plan_has_every_shard(const Plan *plan, Server *server);

/* Appends the mapping's `load`, with the values that a key of template number `key` has. */
void plan_append_load(const Plan *plan, size_t key, const Value *values, GString *out);

/* Appends "USE database;", for the names that the user's SQL leaves bare. */
void plan_append_use(GString *out, const char *database);

/* As parts_split(), and false too for what is no value of its column, such as a 13th month.
 * The values last until the plan is next used. */
bool plan_split(const Plan *plan, const KeySplitter *splitter, Bytes key, Value *values);

/* The key of a row that starts with the inputs. False if it has none. */
bool plan_spell(const Plan *plan, const PlanTable *shard, size_t key, const Bytes *cells,
                GString *out);

/* Where bare names lead nowhere, for a key that several databases share. */
#define NO_DATABASE "information_schema"

/* Which of the mapping's templates and tables a key comes from. */
typedef struct {
    size_t key; /* the template's number */
    const KeySplitter *splitter;
    const char *database;
    bool is_spelled; /* by some row */
} KeyMatch;

/* False if no template gives the key, or more than one does. */
bool plan_match_key(const Plan *plan, Bytes key, KeyMatch *match);
