#include "cachetail/binlog/anchor.h"

/* Time, type, server and size: the server rewrites the rest of a file's first event. */
#define STABLE_FORMAT_BYTES 13

void anchor_set(Anchor *anchor, const char *file, uint64_t offset, Bytes event)
{
    if (G_UNLIKELY(g_strcmp0(anchor->file, file) != 0)) {
        g_free(anchor->file);
        anchor->file = g_strdup(file);
    }
    anchor->offset = offset;
    anchor->head_len =
        MIN(event.len, offset == FIRST_EVENT_OFFSET ? STABLE_FORMAT_BYTES : ANCHOR_SIZE);
    memcpy(anchor->head, event.data, anchor->head_len);
}

void anchor_clear(Anchor *anchor)
{
    g_free(anchor->file);
    *anchor = (Anchor){0};
}

bool anchor_matches(const Anchor *anchor, Bytes event)
{
    return event.len >= anchor->head_len && memcmp(event.data, anchor->head, anchor->head_len) == 0;
}

HistoryFacts *history_facts_new(Position *applied)
{
    HistoryFacts *facts = g_new(HistoryFacts, 1);
    *facts = (HistoryFacts){.applied = applied,
                            .files = g_ptr_array_new_with_free_func((GDestroyNotify)position_free)};
    return facts;
}

void history_facts_add_file(HistoryFacts *facts, const char *file, uint64_t size)
{
    g_ptr_array_add(facts->files,
                    position_new(facts->applied->flavor, facts->applied->server, file, size));
}

void history_facts_free(HistoryFacts *facts)
{
    if (facts == NULL)
        return;
    position_free(facts->applied);
    position_free(facts->unlogged.applied);
    g_clear_error(&facts->fault);
    g_ptr_array_unref(facts->files);
    g_free(facts);
}

bool history_is_own(const HistoryFacts *facts, const Position *position)
{
    return position->flavor == facts->applied->flavor &&
           g_str_equal(position->server, facts->applied->server) && *position->file != '\0';
}

const Position *history_find_file(const HistoryFacts *facts, const char *file)
{
    for (unsigned i = 0; i < facts->files->len; i++) {
        const Position *end = facts->files->pdata[i];
        if (g_str_equal(end->file, file))
            return end;
    }
    return NULL;
}

static char *find_missing(const HistoryFacts *facts, const Position *position)
{
    const Position *applied = facts->applied;
    bool has_gtids =
        position->flavor == applied->flavor && position->has_gtids && applied->has_gtids;
    if (history_is_own(facts, position)) {
        const Position *end = history_find_file(facts, position->file);
        if (end != NULL && position->offset <= end->offset && !facts->anchor_differs)
            return NULL;
        if (end != NULL)
            return g_strdup_printf("the binlog was reset or cut, and %s is not what was read",
                                   position->file);
        const Position *oldest = facts->files->len > 0 ? facts->files->pdata[0] : NULL;
        bool purged = oldest != NULL && position_same_stem(position->file, oldest->file) &&
                      position_compare_files(position->file, oldest->file) < 0;
        if (!purged || !has_gtids)
            return g_strdup_printf("the binlog was %s, and %s is gone", purged ? "purged" : "reset",
                                   position->file);
    }
    if (!has_gtids)
        return g_strdup(
            "this is another server, and there are no GTIDs to find the place in its log");
    if (!gtid_set_contains(applied->gtids, position->gtids))
        return g_strdup("the server lacks transactions that were already seen");
    return NULL;
}

char *unlogged_find_loss(const Unlogged *unlogged, const Position *position, const Anchor *anchor)
{
    if (unlogged->mark == 0)
        return NULL;
    const Position *applied = unlogged->applied;
    bool is_same = g_str_equal(applied->server, position->server);
    bool has_more = is_same && anchor->unlogged != 0 &&
                    (unlogged->is_count ? unlogged->mark > anchor->unlogged
                                        : unlogged->mark != anchor->unlogged);
    /* The end of MariaDB's binlog leaves them out, so a reader that began there has only the mark.
     */
    if (applied->has_gtids && position->has_gtids && (applied->flavor == FLAVOR_MYSQL || !is_same))
        has_more |= !gtid_set_contains(position->gtids, applied->gtids);
    if (!has_more)
        return NULL;
    return g_strdup("the server has applied changes that its binlog lacks, as it ran without "
                    "log_slave_updates");
}

char *history_find_loss(const HistoryFacts *facts, const Position *position, const Anchor *anchor)
{
    char *lost = find_missing(facts, position);
    return lost == NULL && anchor != NULL ? unlogged_find_loss(&facts->unlogged, position, anchor)
                                          : lost;
}
