/* A partition has one replay in the journal at a time: the next waits until that is settled. */
#include "engine.h"

void replays_request(Partition *partition)
{
    partition->replay_now = partition->engine->config->auto_replay != NEVER;
    partition->replay_after = MAX(partition->replay_after, partition->settle_next);
}

int64_t replays_next(const Partition *partition)
{
    if (partition->engine->config->auto_replay == NEVER)
        return 0;
    bool is_imminent = partition->replay_now || partition->is_replaying ||
                       partition_settled(partition) < partition->replay_after;
    return is_imminent || partition->replay_at == NEVER ? 1 : partition->replay_at_wall;
}

static bool is_due(Partition *partition)
{
    Engine *engine = partition->engine;
    if (partition->is_replaying) {
        partition->is_replaying = false;
        partition->changed = true;
        int64_t end = replayer_end(engine->replayer, partition->number);
        partition->replay_after = MAX(partition->replay_after, end);
    }
    if (partition_settled(partition) < partition->replay_after)
        return false;
    if (clerk_letters(engine->clerk, partition->number) == 0) {
        partition->replay_now = false;
        partition->replay_at = NEVER;
        return false;
    }
    if (partition->replay_at == NEVER) {
        partition->replay_at = engine->now + engine->config->auto_replay;
        partition->replay_at_wall = clock_wall() + engine->config->auto_replay;
        partition->changed = true;
    }
    /* A node that keeps coming and going must not turn this into a busy loop. */
    if (!engine_is_due(engine, partition->replay_now ? partition->replayed_at + TICK
                                                     : partition->replay_at))
        return false;
    partition->replay_now = false;
    partition->replay_at = NEVER;
    partition->replayed_at = engine->now;
    partition->is_replaying = true;
    return true;
}

void replays_tend(Engine *engine)
{
    if (engine->config->auto_replay == NEVER || engine->topology == NULL ||
        replayer_is_busy(engine->replayer))
        return;
    g_autofree bool *chosen = NULL;
    for (unsigned i = 0; i < engine->partition_count; i++) {
        if (partition_find(engine, i) == NULL || !is_due(engine->partitions[i]))
            continue;
        if (chosen == NULL)
            chosen = g_new0(bool, engine->partition_count);
        chosen[i] = true;
    }
    if (chosen != NULL)
        replayer_start(engine->replayer, chosen);
}
