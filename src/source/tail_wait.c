/* The tail's half of `cachetail wait`. */
#include "cachetail/base/error.h"
#include "cachetail/mysql/history.h"
#include "cachetail/source/checkpoint.h"
#include "cachetail/source/tail.h"

#define POLL_INTERVAL (15 * MILLISECOND)

/* *server and *target, the first end of the binlog that was seen, last from call to call. */
static bool has_arrived(const Config *config, Journal *journal, const char *mapping, int64_t began,
                        Server **server, Position **target, GError **error)
{
    g_autoptr(GBytes) stored = NULL;
    if (!journal_get(journal, CHECKPOINT_NAME, &stored, error))
        return false;
    g_autoptr(Checkpoint) checkpoint = checkpoint_unpack(stored);
    const Position *at = checkpoint != NULL ? checkpoint->position : NULL;
    if (*server != NULL && !server_confirm_source(*server, &config->mysql, NULL))
        g_clear_pointer(server, server_close);
    if (*server == NULL)
        *server = server_connect_followed(&config->mysql, at, error);
    int64_t asked_at = clock_now(), lag = 0;
    g_autoptr(Position) end = *server != NULL && server_measure_lag(*server, &lag, error)
                                  ? server_end(*server, error)
                                  : NULL;
    if (end == NULL) {
        g_clear_pointer(server, server_close);
        return false;
    }
    if (*target == NULL && asked_at - lag < began)
        return error_fail(error, "MySQL %s is a replica, and has yet to apply what it has received",
                          sql_label((*server)->sql));
    if (*target == NULL)
        *target = position_copy(end);

    if (!checkpoint_has_reached(checkpoint, *target, end, error))
        return false;

    g_autoptr(HistoryFacts) history =
        history_fetch(&config->mysql, *server, at, &checkpoint->anchor, error);
    g_autoptr(GBytes) catalog = NULL;
    if (history == NULL || !journal_get(journal, CATALOG_NAME, &catalog, error))
        return false;
    return checkpoint_is_complete(checkpoint, history, catalog, config, mapping, error);
}

bool tail_wait(const Config *config, Journal *journal, const char *mapping, int64_t deadline,
               GError **error)
{
    g_autoptr(Server) server = NULL;
    g_autoptr(Position) target = NULL;
    g_autoptr(GError) failure = NULL;
    int64_t began = clock_now();
    while (!has_arrived(config, journal, mapping, began, &server, &target, &failure) &&
           !error_is_config(failure) && !journal_is_interrupted(journal) &&
           clock_now() < deadline) {
        g_clear_error(&failure);
        g_usleep(POLL_INTERVAL);
    }
    if (failure == NULL)
        return true;
    if (!error_is_config(failure))
        g_prefix_error(&failure, "timed out: ");
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}
