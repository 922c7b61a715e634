/* The tail's half of `cachetail wait`. */
#include "cachetail/base/error.h"
#include "cachetail/source/tail.h"
#include "checkpoint.h"
#include "checkpoint.pb-c.h"

#define POLL_INTERVAL (15 * MILLISECOND)

typedef struct {
    const Config *config;
    Journal *journal;
    const char *mapping; /* or NULL */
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

/* The catalog is stored before its checkpoint, and after the sweeps that end a backlog. */
static bool has_no_backlog(const Waiting *waiting, GError **error)
{
    g_autoptr(GBytes) stored = NULL;
    if (!checkpoint_load_catalog(waiting->journal, &stored, error))
        return false;
    Bytes bytes = stored != NULL ? bytes_of_block(stored) : bytes_of_text("");
    Pb__Catalog *catalog = pb__catalog__unpack(NULL, bytes.len, bytes.data);
    bool none = true;
    for (size_t i = 0; none && catalog != NULL && i < catalog->n_mappings; i++) {
        const Pb__MappingState *state = catalog->mappings[i];
        if (state->backlog[0] != '\0' &&
            (waiting->mapping == NULL || g_str_equal(waiting->mapping, state->name)))
            none =
                error_fail(error,
                           "keys of mapping \"%s\" may be stale, since rows changed and %s; they "
                           "are swept once that is mended (see `cachetail check`)",
                           state->name, state->backlog);
    }
    pb__catalog__free_unpacked(catalog, NULL);
    return none;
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
    if (lost != NULL)
        return error_fail(error, "the tail has yet to notice that %s", lost);
    return has_no_backlog(waiting, error);
}

bool tail_wait(const Config *config, Journal *journal, const char *mapping, int64_t deadline,
               GError **error)
{
    Waiting waiting = {.config = config, .journal = journal, .mapping = mapping};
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
