/* What the steps of `check` share. */
#pragma once

#include "../table_info.h"
#include "cachetail/config/starter.h"
#include "cachetail/mapping/shape.h"
#include "cachetail/mysql/catalog.h"
#include "cachetail/ops/report.h"
#include "cachetail/redis/connection.h"
#include "cachetail/redis/topology.h"
#include "cachetail/schema/schema_fetch.h"

/* A table that a mapping can be applied to. */
typedef struct {
    const Table *table;
    const Mapping *mapping; /* that reads its rows: a derived one, if the mapping has no table */
    TableMatch match;
    const Column *columns[MAX_INPUTS]; /* the types that shape its keys */
    GPtrArray *indexes;                /* of TableIndex */
    GPtrArray *shapes;                 /* of Shape: one for each key */
} MappedTable;

/* A mapping, and what has been learnt about it. */
typedef struct {
    const Mapping *mapping;
    const char *subject;
    size_t table_count;  /* all that its pattern matches */
    GPtrArray *tables;   /* of Table: those that were read */
    GPtrArray *shards;   /* of MappedTable: those of them that have no fault */
    GPtrArray *examples; /* of GBytes: a key for each template, a real one if there is one */
    GPtrArray **cached;  /* for each template, of GBytes: some of its keys that are in Redis */
} CheckedMapping;

typedef struct {
    const Config *config;
    Report *report;
    CheckedMapping *mappings;
    size_t mapping_count;

    Server *source;         /* or NULL */
    SqlResult *binlog;      /* its server_binlog_status(), or NULL */
    Schema *schema;         /* or NULL */
    GPtrArray *tables;      /* all of its Tables, in order */
    GHashTable *indexes;    /* a readable Table to its array of TableIndex */
    Topology *topology;     /* or NULL */
    GPtrArray *connections; /* for each node, closed if it is out of reach */
} Checker;

/* A CheckFinding of a level, subject and code, and then perhaps .fix and .topic. */
#define FINDING(...) ((CheckFinding){.level = __VA_ARGS__})

/* ---- Asking Redis ---- */

/* NULL if the node is out of reach; or, for the second, if the key does not belong there. */
RedisConnection *connection_at(const Checker *checker, size_t node);
RedisConnection *connection_for(const Checker *checker, size_t node, Bytes key);

const char *node_subject(Checker *checker, size_t node);
const char *acl_fix(Checker *checker, const char *rule);

/* Whether the key, or its field unless that has NULL data, is on the node where it belongs. */
typedef struct {
    Bytes key;
    Bytes field;
    bool is_answered;
    bool is_found;
} CacheQuestion;

void cache_ask(Checker *checker, CacheQuestion *questions, size_t count);

/* Reports each node whose ACL denies the command on `example`, which is one of `keys`. */
void check_allowed(Checker *checker, const CheckedMapping *checked, const char *command,
                   const Pb__Shape *keys, Bytes example);

/* Adds a key to one of CheckedMapping.cached, unless that has it or has enough. */
void keep_cached(GPtrArray *kept, Bytes key);

/* ---- The steps, in order ---- */

void check_mysql(Checker *checker);
void check_redis(Checker *checker);

/* These need the source. */
void check_tables(Checker *checker);
void check_queries(Checker *checker);
void check_costs(Checker *checker);
void check_connections(Checker *checker);
void check_shapes(Checker *checker);
void check_values(Checker *checker);

void check_rows(Checker *checker, const CheckedMapping *checked);
void check_service(Checker *checker);
void check_strays(Checker *checker);
void check_sets(Checker *checker);

/* The subject that a preset's mappings share. check_presets() stands in for some findings. */
const char *check_subject_of_preset(Report *report, const Mapping *mapping);
void check_presets(Checker *checker);

/* It makes do with the servers that have answered. */
void check_indexes(Checker *checker);

/* It needs the source, and the topology. */
void check_coverage(Checker *checker);
