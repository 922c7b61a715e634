#include "continuity.h"

#include "cachetail/journal/scan.h"

void continuity_clear(Continuity *continuity)
{
    g_clear_pointer(&continuity->ahead, g_ptr_array_unref);
    continuity->knows_journal = true;
}

static void add_ahead(Continuity *continuity, Position *position)
{
    if (continuity->ahead == NULL)
        continuity->ahead = g_ptr_array_new_with_free_func((GDestroyNotify)position_free);
    g_ptr_array_add(continuity->ahead, position);
}

void continuity_note(Continuity *continuity, const Place *place)
{
    if (!place->in_transaction)
        return;
    Position *position = position_copy(place->at);
    place_cover(place, position, true);
    add_ahead(continuity, position);
}

static void keep_position(const JournalEntry *entry G_GNUC_UNUSED, const Pb__Record *record,
                          void *data)
{
    Position **last = data;
    if (record->position == NULL)
        return;
    position_free(*last);
    *last = position_from_pb(record->position, NULL);
}

/* Records that commands appended have no position, so it looks further and further back. */
static bool add_last_published(Continuity *continuity, Journal *journal, unsigned partition,
                               GError **error)
{
    int64_t first = 0, end = 0;
    if (!journal_bounds(journal, partition, &first, &end, error))
        return false;
    g_autoptr(Position) last = NULL;
    g_autofree Stretch *stretches = g_new0(Stretch, journal_partitions(journal));
    for (int64_t window = 8; last == NULL && end > first && window < 10000; window *= 8) {
        stretches[partition] = (Stretch){MAX(first, end - window), end};
        if (!journal_scan(journal, stretches, keep_position, &last, error))
            return false;
        end = stretches[partition].from;
    }
    if (last != NULL)
        add_ahead(continuity, g_steal_pointer(&last));
    return true;
}

/* A server that still writes the checkpoint's file has neither crashed nor been replaced. */
static bool learn_journal(Continuity *continuity, Journal *journal, Server *server,
                          const Position *at, GError **error)
{
    g_autoptr(Position) end = server_end(server, error);
    if (end == NULL)
        return false;
    bool undisturbed = g_str_equal(end->server, at->server) && g_str_equal(end->file, at->file);
    for (unsigned i = 0; !undisturbed && i < journal_partitions(journal); i++)
        if (!add_last_published(continuity, journal, i, error))
            return false;
    continuity->knows_journal = true;
    return true;
}

bool continuity_check(Continuity *continuity, const Config *config, Journal *journal,
                      Server *server, const Place *place, char **lost, GError **error)
{
    if (!history_check(&config->mysql, server, place->at, &place->anchor, lost, error))
        return false;
    if (*lost == NULL && journal != NULL && !continuity->knows_journal &&
        !learn_journal(continuity, journal, server, place->at, error))
        return false;
    GPtrArray *ahead = continuity->ahead;
    for (unsigned i = ahead != NULL ? ahead->len : 0; *lost == NULL && i-- > 0;) {
        if (position_reached(place->at, ahead->pdata[i]))
            g_ptr_array_remove_index_fast(ahead, i);
        else if (!history_check(&config->mysql, server, ahead->pdata[i], &(Anchor){0}, lost, error))
            return false;
    }
    return true;
}
