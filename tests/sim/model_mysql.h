/* MySQL: a source with GTIDs, its binlog, its replicas, and the transactions of a small shop. A
 * commit is logged at once, and each server shows it some time later, in the order of the log.
 * Servers are numbered as for a Visibility, so each target sees the source and its own replicas. */
#pragma once

#include "cachetail/binlog/position.h"
#include "keyspace.h"

#define MOST_MYSQL_SERVERS (1 + MOST_TARGETS * MOST_REPLICAS)
#define ROWS_OF_TABLE USER_COUNT
#define SHOP_COLUMNS 4
#define ROLE_COUNT 2

/* All columns are integers. A row is never changed without a change to `v`. */
typedef struct {
    bool exists;
    int id;
    int parts[2]; /* the columns that the table's keys use, other than `id` */
    int v;
} ShopRow;

typedef struct {
    ShopTable table;
    ShopRow before;
    ShopRow after;
} RowChange;

typedef struct {
    ShopRow rows[SHOP_TABLE_COUNT][ROWS_OF_TABLE];
    unsigned added_columns[SHOP_TABLE_COUNT]; /* each was put first */
    unsigned xid;                             /* of the prepared transaction, or 0 */
    RowChange prepared;
} ShopState;

typedef enum {
    COMMIT_ROWS,
    COMMIT_TRUNCATE,
    COMMIT_ADD_COLUMN,
    COMMIT_STATEMENT, /* a write in statement format */
    COMMIT_XA_PREPARE,
    COMMIT_XA_COMMIT,
    COMMIT_XA_ROLLBACK,
} CommitKind;

typedef struct ShopCommit {
    CommitKind kind;
    unsigned serial; /* rises through the whole history, lost commits included */
    const struct ShopCommit *parent;
    Gtid gtid;
    int64_t wall;
    ShopTable table; /* of a statement */
    unsigned xid;
    GArray *changes;                      /* of RowChange */
    ShopState state;                      /* after it */
    GtidSet *executed;                    /* after it */
    int64_t shows_at[MOST_MYSQL_SERVERS]; /* the source, and then every target's replicas */

    NameSet touched;   /* whose values it changes */
    NameSet looked_up; /* those of them that only a lookup can find */
    NameSet inserted;  /* users */
    bool is_unlogged;  /* no dump sends it */
    unsigned lost_in;  /* the number of the first source that lacks it, or 0 */
} ShopCommit;

extern const char *const shop_table_names[SHOP_TABLE_COUNT];
extern const char *const shop_column_names[SHOP_TABLE_COUNT][SHOP_COLUMNS];

/* The log starts with an empty commit, whose serial is 0. */
void shop_begin(void);

/* ---- The log ---- */

unsigned shop_log_length(void);
const ShopCommit *shop_log_at(unsigned index);
const ShopCommit *shop_last_logged(void);

/* Any commit, lost or not. */
const ShopCommit *shop_commit(unsigned serial);
unsigned shop_count_commits(void);

/* Rises with each failover. */
unsigned shop_source_number(void);

/* Rises whenever the source drops its connections. */
unsigned shop_source_connections(void);

/* `call` is told of each commit that is logged. */
void shop_watch_log(void (*call)(void));

/* ---- As clients see it ---- */

bool shop_answers(size_t server);
const ShopCommit *shop_last_shown(size_t server);

/* How long ago the first change that this version lacks was logged, or -1 if there is none. */
int64_t shop_stale_for(const CacheName *name, unsigned version);

/* The admins that have a role. */
NameSet shop_admins_of(const ShopState *state, int role);

/* The users that exist. */
NameSet shop_users_of(const ShopState *state);

/* Each of these logs one commit, unless the source is down. */
void shop_change_rows(void);
void shop_change_in_bulk(void);
void shop_run_xa(void);
void shop_set_rows(ShopTable table, bool exist); /* inserts or deletes all that it can */
void shop_run_statement(CommitKind kind);
void shop_run_statement_on(CommitKind kind, ShopTable table);

/* ---- Faults ---- */

void shop_take_down(size_t server, int64_t duration);

/* For `duration`, what is logged shows on that server only after `lag`. */
void shop_delay(size_t server, int64_t lag, int64_t duration);

/* The new source has all that any replica has shown. Returns whether it lacks anything. */
bool shop_fail_over(void);

/* The same with nothing lost. The old source stays up for the connections that it has. */
void shop_switch_over(void);

/* It applies another server's commit, without log_slave_updates. False if it cannot just now. */
bool shop_apply_unlogged(void);

void shop_heal(void);
