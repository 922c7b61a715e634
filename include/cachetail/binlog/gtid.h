/* Global transaction ids, and sets of them, in MySQL's and MariaDB's forms. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum {
    FLAVOR_MYSQL,
    FLAVOR_MARIADB,
} Flavor;

#define GTID_TAG_MAX 32

/* The other flavor's fields are ignored. */
typedef struct {
    uint8_t uuid[16];           /* MySQL */
    char tag[GTID_TAG_MAX + 1]; /* MySQL: lower case, ended by NUL, empty if there is none */
    uint64_t number;            /* MariaDB calls it the sequence */
    uint32_t domain;            /* MariaDB */
    uint32_t server;            /* MariaDB */
} Gtid;

/* MySQL: any set of GTIDs. MariaDB: the last GTID of each domain, which stands for all before it.
 */
typedef struct GtidSet GtidSet;

GtidSet *gtid_set_new(Flavor flavor);
GtidSet *gtid_set_copy(const GtidSet *set);
void gtid_set_free(GtidSet *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GtidSet, gtid_set_free)

/* Reads what servers print: "uuid:1-5:7:tag:1,uuid:3", or "0-1-7,1-1-3". "" is the empty set. */
GtidSet *gtid_set_parse(Flavor flavor, const char *text, GError **error);

/* Sorted, on one line, as servers read it. The caller frees it. */
char *gtid_set_format(const GtidSet *set);

/* Appends a MySQL set as COM_BINLOG_DUMP_GTID carries it, without the length that goes before it.
 * The format with tags, which servers before 8.3 refuse, is used only if the set has one. */
void gtid_set_encode(const GtidSet *set, GString *out);

/* Keeps the memory, so that filling the set again allocates nothing. */
void gtid_set_clear(GtidSet *set);

/* Takes constant time and no memory when the GTID follows the one added last. MySQL: numbers that
 * no server assigns (0, and over 2^63 - 2) are left out. MariaDB: it becomes the last of its domain
 * even if its sequence is lower, since without gtid_strict_mode a log may go backwards. */
void gtid_set_add(GtidSet *set, const Gtid *gtid);

/* Both have the same flavor. MariaDB: the higher sequence of each domain stays. */
void gtid_set_union(GtidSet *into, const GtidSet *other);

/* MariaDB: `state` has the last GTID of each server in each domain, as gtid_binlog_state of server
 * `self` does. From now on the set also contains what those servers wrote up to there. Only
 * gtid_set_contains() and gtid_set_copy() know of that. Another server that wrote the set's own
 * last GTID of a domain is left out: a replica logs a transaction before it shows it. */
bool gtid_set_add_writers(GtidSet *set, const char *state, uint32_t self, GError **error);

/* MariaDB: by sequence in each domain, whichever server wrote it, but one sequence from two servers
 * is two transactions. False if the flavors differ. */
bool gtid_set_contains(const GtidSet *set, const GtidSet *subset);
