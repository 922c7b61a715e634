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
    g_clear_pointer(&anchor->file, g_free);
}

bool anchor_matches(const Anchor *anchor, Bytes event)
{
    return event.len >= anchor->head_len && memcmp(event.data, anchor->head, anchor->head_len) == 0;
}

HistoryFacts *history_facts_new(Flavor flavor, const char *identity)
{
    HistoryFacts *facts = g_new(HistoryFacts, 1);
    *facts = (HistoryFacts){.flavor = flavor,
                            .identity = g_strdup(identity),
                            .files = g_ptr_array_new_with_free_func((GDestroyNotify)position_free)};
    return facts;
}

void history_facts_add_file(HistoryFacts *facts, const char *file, uint64_t size)
{
    g_ptr_array_add(facts->files, position_new(facts->flavor, facts->identity, file, size));
}

void history_facts_free(HistoryFacts *facts)
{
    if (facts == NULL)
        return;
    g_free(facts->identity);
    g_clear_pointer(&facts->applied, gtid_set_free);
    g_ptr_array_unref(facts->files);
    g_free(facts);
}

bool history_is_own(const HistoryFacts *facts, const Position *position)
{
    return position->flavor == facts->flavor && g_str_equal(position->server, facts->identity) &&
           *position->file != '\0';
}

static const Position *find_file_end(const HistoryFacts *facts, const char *file)
{
    for (unsigned i = 0; i < facts->files->len; i++) {
        const Position *end = facts->files->pdata[i];
        if (g_str_equal(end->file, file))
            return end;
    }
    return NULL;
}

bool history_keeps_file(const HistoryFacts *facts, const char *file)
{
    return find_file_end(facts, file) != NULL;
}

static bool has_gtids_for(const HistoryFacts *facts, const Position *position)
{
    return position->flavor == facts->flavor && position->has_gtids && facts->applied != NULL;
}

static char *find_loss_by_gtid(const HistoryFacts *facts, const Position *position)
{
    if (gtid_set_contains(facts->applied, position->gtids))
        return NULL;
    return g_strdup("the server lacks transactions that were already seen");
}

static char *find_loss_by_file(const HistoryFacts *facts, const Position *position)
{
    const Position *end = find_file_end(facts, position->file);
    if (end != NULL && position->offset <= end->offset && !facts->anchor_differs)
        return NULL;
    if (end != NULL)
        return g_strdup_printf("the binlog was reset or cut, and %s is not what was read",
                               position->file);
    const Position *oldest = facts->files->len > 0 ? facts->files->pdata[0] : NULL;
    bool purged = oldest != NULL && position_compare_files(position->file, oldest->file) < 0;
    if (purged && has_gtids_for(facts, position))
        return find_loss_by_gtid(facts, position);
    return g_strdup_printf("the binlog was %s, and %s is gone", purged ? "purged" : "reset",
                           position->file);
}

char *history_find_loss(const HistoryFacts *facts, const Position *position)
{
    if (history_is_own(facts, position))
        return find_loss_by_file(facts, position);
    if (has_gtids_for(facts, position))
        return find_loss_by_gtid(facts, position);
    return g_strdup("this is another server, and there are no GTIDs to find the place in its log");
}
