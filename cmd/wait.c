#include "command.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/ops/wait.h"

#define OPEN_INTERVAL (200 * MILLISECOND)

/* The service may be starting, or the journal's store coming back. */
static Journal *open_journal(const Config *config, int64_t deadline, GError **error)
{
    for (;; g_usleep(OPEN_INTERVAL)) {
        g_autoptr(GError) failure = NULL;
        Journal *journal = journal_open(config, JOURNAL_WRITE, &failure);
        if (journal != NULL)
            return journal;
        if (error_is_config(failure) || clock_now() >= deadline) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return NULL;
        }
    }
}

int command_wait(int argc, char **argv)
{
    g_autofree char *timeout = NULL, *mapping = NULL;
    gboolean all = FALSE;
    const GOptionEntry options[] = {
        {"timeout", 0, 0, G_OPTION_ARG_STRING, &timeout,
         "Give up after this long; default: 30s, and with --all that much after the last delay",
         "DURATION"},
        {"mapping", 0, 0, G_OPTION_ARG_STRING, &mapping,
         "Do not wait for other mappings' sweeps and dead letters", "NAME"},
        {"all", 0, 0, G_OPTION_ARG_NONE, &all, "Wait for the late passes too", NULL},
        {0},
    };
    const CommandLine line = {
        NULL,
        "Exits 0 once all that was committed before the call has had its first and its settle "
        "pass, sweeps included.\nOtherwise says what is pending, and exits 1.",
        options};
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = command_begin(&line, &argc, &argv, &error);
    int64_t patience = 30 * SECOND + (all && config != NULL ? config->last_delay : 0);
    if (config == NULL || (timeout != NULL && !duration_parse(timeout, &patience, &error)) ||
        (mapping != NULL && config_find_mapping(config, mapping, &error) == NULL))
        return command_fail(error);

    int64_t deadline = clock_now() + patience;
    g_autoptr(Journal) journal = open_journal(config, deadline, &error);
    if (journal == NULL || !wait_for_passes(config, journal, (ProofScope){mapping, all}, deadline,
                                            timeout == NULL ? patience : 0, &error))
        return command_fail(error);
    return EXIT_DONE;
}
