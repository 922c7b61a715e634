#include "cachetail/journal/origin.h"

#include "cachetail/base/clock.h"
#include "cachetail/binlog/position.h"

/* A tail stores a checkpoint well within this time of saying that history was lost, or else it
 * starts again and says so again. Until then the stored one is of the lost history. After a reset
 * it seems to cover the new records, and no server will ever show it. */
#define RECENT MINUTE

typedef struct OriginPartition {
    int64_t covered;   /* the last record that is, or -1 */
    GArray *uncovered; /* offsets */
    int64_t loss;      /* the last recent loss of history, or -1 */
} OriginPartition;

OriginSearch *origin_search_new(const Pb__Position *checkpoint, int64_t wall, unsigned partitions)
{
    OriginSearch *search = g_new(OriginSearch, 1);
    *search = (OriginSearch){g_new0(bool, partitions), checkpoint, wall,
                             g_new(OriginPartition, partitions), partitions};
    for (unsigned i = 0; i < partitions; i++)
        search->partitions[i] =
            (OriginPartition){-1, g_array_new(false, false, sizeof(int64_t)), -1};
    return search;
}

void origin_search_free(OriginSearch *search)
{
    for (unsigned i = 0; i < search->count; i++)
        g_array_unref(search->partitions[i].uncovered);
    g_free(search->partitions);
    g_free(search->is_done);
    g_free(search);
}

/* The server that a history was lost on may have had all that its successor has. */
static bool is_covered(const Pb__Record *record, const Pb__Position *checkpoint)
{
    if (record->kind == PB__RECORD__KIND__HISTORY_LOST &&
        !g_str_equal(record->position->server, checkpoint->server))
        return false;
    g_autoptr(Position) own = position_from_pb(record->position, NULL);
    g_autoptr(Position) reached = position_from_pb(checkpoint, NULL);
    return own != NULL && reached != NULL && position_reached(reached, own);
}

void origin_search_take(OriginSearch *search, unsigned partition, int64_t offset,
                        const Pb__Record *record)
{
    OriginPartition *found = &search->partitions[partition];
    if (record->position == NULL)
        return;
    bool is_recent = record->time > search->wall - RECENT;
    if (is_recent && record->kind == PB__RECORD__KIND__HISTORY_LOST)
        found->loss = MAX(found->loss, offset);
    if (is_covered(record, search->checkpoint))
        found->covered = MAX(found->covered, offset);
    else
        g_array_append_val(found->uncovered, offset);
    search->is_done[partition] |= found->loss >= 0 || (found->covered >= 0 && !is_recent);
}

/* The records before a loss need not be read: it sweeps. */
int64_t origin_search_offset(const OriginSearch *search, unsigned partition, int64_t end)
{
    const OriginPartition *found = &search->partitions[partition];
    if (found->loss >= 0)
        return found->loss;
    for (size_t i = 0; i < found->uncovered->len; i++)
        if (g_array_index(found->uncovered, int64_t, i) > found->covered)
            end = MIN(end, g_array_index(found->uncovered, int64_t, i));
    return end;
}
