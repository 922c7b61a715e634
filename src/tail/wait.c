/* The tail's half of `cachetail wait`. */
#include "cachetail/base/error.h"
#include "cachetail/tail/tail.h"
#include "checkpoint.h"

#define POLL_INTERVAL (15 * MILLISECOND)

typedef struct {
    const Config *config;
    Journal *journal;
    Server *server;
    Position *target; /* the first end of the binlog that was seen */
} Waiting;

static bool describe_lag(const Checkpoint *checkpoint, const Position *target, GError **error)
{
    if (checkpoint->place.at == NULL)
        return error_fail(error, "the tail has no checkpoint yet; is `cachetail run` running?");
    g_autofree char *have = position_format(checkpoint->place.at), *want = position_format(target);
    return error_fail(error,
                      "the tail is at %s, and the binlog ends at %s; `cachetail status` shows "
                      "whether it is running",
                      have, want);
}

static bool has_arrived(Waiting *waiting, GError **error)
{
    const MysqlConfig *config = &waiting->config->mysql;
    if (waiting->server == NULL)
        waiting->server = server_connect_source(config, error);
    g_autoptr(Position) end = waiting->server != NULL ? server_end(waiting->server, error) : NULL;
    if (end == NULL) {
        g_clear_pointer(&waiting->server, server_close);
        return false;
    }
    if (waiting->target == NULL)
        waiting->target = position_copy(end);

    g_auto(Checkpoint) checkpoint = {0};
    if (!checkpoint_load(waiting->journal, &checkpoint, error))
        return false;
    /* A later end serves as well, and is the only one left after a reset or a failover. */
    const Position *at = checkpoint.place.at;
    if (at == NULL || checkpoint.tentative ||
        !(position_reached(at, waiting->target) || position_reached(at, end)))
        return describe_lag(&checkpoint, waiting->target, error);

    /* A checkpoint from before a reset can look as if it were far ahead. */
    g_autofree char *lost = NULL;
    if (!history_check(config, waiting->server, at, &checkpoint.place.anchor, &lost, error))
        return false;
    return lost == NULL || error_fail(error, "the tail has yet to notice that %s", lost);
}

bool tail_wait(const Config *config, Journal *journal, int64_t deadline, GError **error)
{
    Waiting waiting = {config, journal, NULL, NULL};
    g_autoptr(GError) failure = NULL;
    while (!has_arrived(&waiting, &failure) && !error_is_config(failure) &&
           !journal_is_interrupted(journal) && clock_now() < deadline) {
        g_clear_error(&failure);
        g_usleep(POLL_INTERVAL);
    }
    server_close(waiting.server);
    position_free(waiting.target);
    if (failure == NULL)
        return true;
    if (!error_is_config(failure))
        g_prefix_error(&failure, "timed out: ");
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}
