/* A place in a server's history: the C form of pb.Position. */
#pragma once

#include "cachetail/binlog/gtid.h"
#include "record.pb-c.h"

/* No pointer is ever NULL. The position owns them: replace a string with g_free and g_strdup. */
typedef struct {
    Flavor flavor;
    char *server; /* whose binlog `file` and `offset` belong to */
    char *file;   /* "" if only the GTIDs are known */
    uint64_t offset;
    bool has_gtids; /* whether every transaction meant here is in `gtids` */
    GtidSet *gtids;
} Position;

/* With has_gtids false and an empty set. NULL stands for "". */
Position *position_new(Flavor flavor, const char *server, const char *file, uint64_t offset);
Position *position_copy(const Position *position);
void position_free(Position *position);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Position, position_free)

void position_move(Position *position, const char *file, uint64_t offset);

Position *position_from_pb(const Pb__Position *message, GError **error);

/* A message that borrows nothing. Free it with position_pb_free. */
Pb__Position *position_to_pb(const Position *position);
void position_pb_free(Pb__Position *message);

/* For people: "binlog.000007:1234 (GTIDs 0-1-7)". Safe to print. The caller frees it. */
char *position_format(const Position *position);

/* Orders the names of one server's binlog files, as strcmp would: binlog.1000000 comes after
 * binlog.999999. */
int position_compare_files(const char *a, const char *b);

/* Whether a server that shows `have` shows `wanted`: by file and offset if both have a file of the
 * same server's log, else by GTIDs if both have them, else false. */
bool position_reached(const Position *have, const Position *wanted);

/* The same, and by GTIDs as well if both have them. The end of a binlog is read in two steps, so
 * its file and offset can be past commits that its GTIDs lack. */
bool position_covers(const Position *have, const Position *wanted);

/* Afterwards, whatever shows `into` shows both. Positions on different servers merge into one with
 * GTIDs and no file. False, with `into` unchanged, if nothing can stand for both. */
bool position_merge(Position *into, const Position *other);

/* Whether two files' names differ only in their numbers. */
bool position_same_stem(const char *a, const char *b);
