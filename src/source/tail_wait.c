/* The tail's half of `cachetail wait`. */
#include "cachetail/base/error.h"
#include "cachetail/mysql/history.h"
#include "cachetail/source/checkpoint.h"
#include "cachetail/source/tail.h"

#define POLL_INTERVAL (15 * MILLISECOND)

typedef struct {
    const Config *config;
    Journal *journal;
    const char *mapping; /* or NULL */
    Server *server;
    Position *target; /* the first end of the binlog that was seen */
} TailWait;

static bool has_arrived(TailWait *waiting, GError **error)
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

    g_autoptr(GBytes) stored = NULL;
    if (!journal_get(waiting->journal, CHECKPOINT_NAME, &stored, error))
        return false;
    g_autoptr(Checkpoint) checkpoint = checkpoint_unpack(stored);
    if (!checkpoint_has_reached(checkpoint, waiting->target, end, error))
        return false;

    g_autoptr(HistoryFacts) history =
        history_fetch(config, waiting->server, checkpoint->position, &checkpoint->anchor, error);
    g_autoptr(GBytes) catalog = NULL;
    if (history == NULL || !journal_get(waiting->journal, CATALOG_NAME, &catalog, error))
        return false;
    return checkpoint_is_complete(checkpoint, history, catalog, waiting->mapping, error);
}

bool tail_wait(const Config *config, Journal *journal, const char *mapping, int64_t deadline,
               GError **error)
{
    TailWait waiting = {.config = config, .journal = journal, .mapping = mapping};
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
