#include "model_snapshot.h"

#include "agenda.h"
#include "census.h"
#include "model_binlog.h"
#include "story.h"

/* Ids and parts have one digit, but for those of a bulk change, which match nothing. */
static Bytes spell(int digit)
{
    return bytes_of(&"0123456789"[digit], 1);
}

static Bytes cell_of(const ShopRow *user, const TableColumn *column)
{
    g_assert(g_str_equal(column->name, "id") || g_str_equal(column->name, "product_id"));
    return spell(g_str_equal(column->name, "id") ? user->id : user->parts[0]);
}

static bool matches(const ShopRow *user, const SnapshotRead *read)
{
    g_assert(read->match->count == 1 && read->order == NULL);
    Bytes cell = cell_of(user, read->columns[read->match->places[0]]);
    bool found = false;
    for (size_t i = 0; i < read->tuple_count; i++)
        found |= bytes_equal(cell, read->tuples[i].text);
    return found;
}

static bool is_truncated_since(const ShopCommit *snapshot)
{
    const ShopCommit *commit = shop_last_shown(VISIBILITY_SOURCE);
    for (; commit->serial > snapshot->serial; commit = commit->parent)
        if (commit->kind == COMMIT_TRUNCATE && commit->table == SHOP_USERS)
            return true;
    return false;
}

static SnapshotResult read_users(ShopSnapshots *snapshots, const ShopCommit *snapshot,
                                 const SnapshotRead *read)
{
    g_assert(g_str_equal(read->table, "users"));
    SnapshotResult result = {.cells = snapshots->cells, .duration = dice_span(100, 4 * SECOND)};
    Bytes *cell = snapshots->cells;
    for (size_t i = 0; i < ROWS_OF_TABLE; i++) {
        const ShopRow *user = &snapshot->state.rows[SHOP_USERS][i];
        if (!user->exists || !matches(user, read))
            continue;
        for (size_t column = 0; column < read->column_count; column++)
            *cell++ = cell_of(user, read->columns[column]);
        result.row_count++;
    }
    tell("the snapshot of commit %u gives %zu users", snapshot->serial, result.row_count);
    census_count(SAW_SNAPSHOT_READ);
    return result;
}

static SnapshotResult begin(const ShopCommit **slot, const SnapshotJob *job)
{
    const ShopCommit *shown = shop_last_shown(VISIBILITY_SOURCE);
    if (!gtid_set_contains(shown->executed, job->shown->gtids))
        return (SnapshotResult){0};
    tell("a snapshot begins after commit %u", shown->serial);
    *slot = shown;
    return (SnapshotResult){.floor = job->kind == SNAPSHOT_BEGIN ? shop_end() : NULL,
                            .end = shop_end()};
}

SnapshotResult shop_run_snapshot(ShopSnapshots *snapshots, const SnapshotJob *job)
{
    const ShopCommit **slot = &snapshots->slots[job->slot];
    bool reads = job->kind == SNAPSHOT_READ;
    g_assert(!reads || *slot != NULL);
    if (job->kind == SNAPSHOT_END) {
        *slot = NULL;
        return (SnapshotResult){0};
    }
    if (dice_percent(2) || (reads && is_truncated_since(*slot))) {
        *slot = NULL;
        return (SnapshotResult){.error = g_strdup("the snapshot has failed")};
    }
    return reads ? read_users(snapshots, *slot, &job->read) : begin(slot, job);
}

const char *shop_check_rows(RowCheckJob *job)
{
    g_autoptr(Position) end = shop_end();
    if (!shop_answers(VISIBILITY_SOURCE) || !g_str_equal(end->server, job->check->server))
        return "the MySQL that logged the cascade does not answer";
    const ShopState *state = &shop_last_shown(VISIBILITY_SOURCE)->state;
    for (size_t i = 0; i < job->count; i++) {
        for (size_t row = 0; row < ROWS_OF_TABLE; row++) {
            const ShopRow *user = &state->rows[SHOP_USERS][row];
            if (!user->exists || !bytes_equal(spell(user->id), job->values[i]))
                continue;
            tell("MySQL tells a sweep that user %d is there", user->id);
            census_count(SAW_ROW_CHECK);
            job->stays[i] = true;
        }
    }
    return NULL;
}
