#include "cachetail/binlog/position.h"

#include <inttypes.h>

#include "cachetail/base/bytes.h"
#include "cachetail/base/error.h"

Position *position_new(Flavor flavor, const char *server, const char *file, uint64_t offset)
{
    Position *position = g_new(Position, 1);
    *position = (Position){flavor,
                           g_strdup(server ? server : ""),
                           g_strdup(file ? file : ""),
                           offset,
                           false,
                           gtid_set_new(flavor)};
    return position;
}

Position *position_copy(const Position *position)
{
    Position *copy = g_memdup2(position, sizeof *position);
    copy->server = g_strdup(position->server);
    copy->file = g_strdup(position->file);
    copy->gtids = gtid_set_copy(position->gtids);
    return copy;
}

void position_free(Position *position)
{
    if (!position)
        return;
    g_free(position->server);
    g_free(position->file);
    gtid_set_free(position->gtids);
    g_free(position);
}

void position_move(Position *position, const char *file, uint64_t offset)
{
    if (!g_str_equal(position->file, file)) {
        g_free(position->file);
        position->file = g_strdup(file);
    }
    position->offset = offset;
}

Position *position_from_pb(const Pb__Position *message, GError **error)
{
    bool mysql = message->flavor == PB__POSITION__FLAVOR__MYSQL;
    if (!mysql && message->flavor != PB__POSITION__FLAVOR__MARIADB) {
        error_fail(error,
                   "a stored position has server flavor %d, which is neither MySQL nor MariaDB; "
                   "run the release of cachetail that wrote it",
                   (int)message->flavor);
        return NULL;
    }
    Flavor flavor = mysql ? FLAVOR_MYSQL : FLAVOR_MARIADB;
    g_autoptr(GtidSet) gtids = gtid_set_parse(flavor, message->gtids, error);
    Position stored = {flavor,          message->server,    message->file,
                       message->offset, message->has_gtids, gtids};
    return gtids ? position_copy(&stored) : NULL;
}

Pb__Position *position_to_pb(const Position *position)
{
    Pb__Position *message = g_new(Pb__Position, 1);
    pb__position__init(message);
    message->flavor = position->flavor == FLAVOR_MYSQL ? PB__POSITION__FLAVOR__MYSQL
                                                       : PB__POSITION__FLAVOR__MARIADB;
    message->server = g_strdup(position->server);
    message->file = g_strdup(position->file);
    message->offset = position->offset;
    message->has_gtids = position->has_gtids;
    message->gtids = gtid_set_format(position->gtids);
    return message;
}

void position_pb_free(Pb__Position *message)
{
    pb__position__free_unpacked(message, NULL); /* GLib allocates with malloc, too */
}

char *position_format(const Position *position)
{
    g_autofree char *file = bytes_printable(bytes_of_text(position->file));
    g_autofree char *gtids = gtid_set_format(position->gtids);
    if (!position->has_gtids || !*gtids)
        return *file ? g_strdup_printf("%s:%" PRIu64, file, position->offset)
                     : g_strdup("the start");
    return *file ? g_strdup_printf("%s:%" PRIu64 " (GTIDs %s)", file, position->offset, gtids)
                 : g_strdup_printf("GTIDs %s", gtids);
}

/* The length of "binlog." in "binlog.000007". */
static size_t stem_length(const char *file)
{
    const char *dot = strrchr(file, '.');
    return dot ? (size_t)(dot + 1 - file) : 0;
}

bool position_same_stem(const char *a, const char *b)
{
    return bytes_equal(bytes_of(a, stem_length(a)), bytes_of(b, stem_length(b)));
}

int position_compare_files(const char *a, const char *b)
{
    size_t a_len = strlen(a), b_len = strlen(b);
    if (a_len != b_len && position_same_stem(a, b))
        return a_len < b_len ? -1 : 1;
    return strcmp(a, b);
}

/* A log that was given a new name starts its numbers again, so only one name's files have an order.
 */
static bool same_log(const Position *a, const Position *b)
{
    return a->flavor == b->flavor && *a->file && *b->file && strcmp(a->server, b->server) == 0 &&
           position_same_stem(a->file, b->file);
}

static bool both_have_gtids(const Position *a, const Position *b)
{
    return a->flavor == b->flavor && a->has_gtids && b->has_gtids;
}

static bool offset_reached(const Position *have, const Position *wanted)
{
    int order = position_compare_files(have->file, wanted->file);
    return order != 0 ? order > 0 : have->offset >= wanted->offset;
}

bool position_reached(const Position *have, const Position *wanted)
{
    if (same_log(have, wanted))
        return offset_reached(have, wanted);
    return both_have_gtids(have, wanted) && gtid_set_contains(have->gtids, wanted->gtids);
}

bool position_covers(const Position *have, const Position *wanted)
{
    return position_reached(have, wanted) &&
           (!both_have_gtids(have, wanted) || gtid_set_contains(have->gtids, wanted->gtids));
}

bool position_merge(Position *into, const Position *other)
{
    if (same_log(into, other)) {
        if (!offset_reached(into, other))
            position_move(into, other->file, other->offset);
    } else if (both_have_gtids(into, other)) {
        into->server[0] = '\0';
        position_move(into, "", 0);
    } else {
        return false;
    }
    into->has_gtids = both_have_gtids(into, other);
    gtid_set_union(into->gtids, other->gtids);
    return true;
}
