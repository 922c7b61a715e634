#include "snapshot_io.h"

/* No key is deleted meanwhile. */
#define FLOOR_PATIENCE (200 * MILLISECOND)

static bool begin(Snapshot *snapshot, Server *source, const SnapshotJob *job,
                  SnapshotResult *result, GError **error)
{
    g_autoptr(Position) floor = NULL;
    int64_t deadline = 0;
    bool is_shown = true;
    if (job->kind == SNAPSHOT_BEGIN) {
        floor = server_end(source, error);
        int64_t now = clock_now();
        deadline = now + FLOOR_PATIENCE;
        if (floor == NULL || !snapshot_await(snapshot, floor, now, deadline, &is_shown, error))
            return false;
    }
    /* Without GTIDs, the floor lies after all that the tail has read. */
    if (is_shown && (floor == NULL || job->shown->has_gtids) &&
        !snapshot_await(snapshot, job->shown, job->known_at, deadline, &is_shown, error))
        return false;
    if (!is_shown)
        return true;
    result->end = snapshot_begin(snapshot, error) ? server_end(source, error) : NULL;
    if (result->end != NULL)
        result->floor = g_steal_pointer(&floor);
    return result->end != NULL;
}

static bool run(Snapshot *snapshot, Server *source, const SnapshotJob *job, SnapshotResult *result,
                GError **error)
{
    switch (job->kind) {
    case SNAPSHOT_RENEW:
    case SNAPSHOT_BEGIN:
        return begin(snapshot, source, job, result, error);
    case SNAPSHOT_READ: {
        int64_t began_at = clock_now();
        const SqlResult *rows = snapshot_read(snapshot, &job->read, error);
        if (rows != NULL)
            *result = (SnapshotResult){.cells = rows->cells,
                                       .row_count = rows->row_count,
                                       .duration = clock_now() - began_at,
                                       .holds_locks = snapshot_holds_locks(snapshot)};
        return rows != NULL;
    }
    case SNAPSHOT_CHECK_LOCKS:
        return snapshot_check_locks(snapshot, error);
    case SNAPSHOT_END:
        return snapshot_end(snapshot, error);
    }
    g_assert_not_reached();
}

SnapshotResult snapshots_run(Snapshots *snapshots, const MysqlConfig *config, Server *source,
                             const SnapshotJob *job)
{
    Snapshot **slot = &snapshots->slots[job->slot];
    SnapshotResult result = {0};
    g_autoptr(GError) error = NULL;
    if (*slot == NULL && job->kind == SNAPSHOT_END)
        return result;
    /* A connection that has been idle may have been closed, so a first failure is tried again. */
    bool begins = job->kind == SNAPSHOT_BEGIN || job->kind == SNAPSHOT_RENEW;
    if (*slot != NULL && run(*slot, source, job, &result, &error))
        return result;
    g_clear_pointer(slot, snapshot_close);
    if (begins) {
        g_clear_error(&error);
        *slot = snapshot_connect(config, source, &error);
        if (*slot != NULL && run(*slot, source, job, &result, &error))
            return result;
        g_clear_pointer(slot, snapshot_close);
    }
    return (SnapshotResult){.error = g_strdup(error != NULL ? error->message : "it has ended")};
}

void snapshots_close(Snapshots *snapshots)
{
    for (size_t i = 0; i < SNAPSHOT_SLOTS; i++)
        g_clear_pointer(&snapshots->slots[i], snapshot_close);
}
