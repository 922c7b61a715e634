#include "command.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/journal/publish.h"
#include "cachetail/journal/record.h"
#include "cachetail/mapping/sweep.h"
#include "cachetail/ops/sweep_view.h"

#include <stdio.h>

#define PAUSED_NOTE "Sweeps are paused, until `cachetail sweep resume`."

typedef struct {
    const Config *config;
    Journal *journal;
    const char *mapping; /* or NULL */
    bool json;
} SweepCommand;

static bool report_when_obeyed(Journal *journal, const char *outcome, GError **error)
{
    bool is_obeyed = false;
    if (!sweep_view_await(journal, &is_obeyed, error))
        return false;
    printf("%s%s\n", outcome, is_obeyed ? "" : " No service has confirmed it yet; it is stored.");
    return true;
}

static bool start(const SweepCommand *request, GError **error)
{
    g_autoptr(Pb__Record) shapes = sweep_shapes_read(request->journal, error);
    g_autoptr(GHashTable) controls =
        shapes ? state_values_read(request->journal, SWEEP_CONTROLS_PREFIX, error) : NULL;
    if (controls == NULL)
        return false;
    g_autofree Pb__Sweep **sweeps = g_new(Pb__Sweep *, shapes->n_sweeps);
    size_t count = 0;
    for (size_t i = 0; i < shapes->n_sweeps; i++)
        if (g_strcmp0(shapes->sweeps[i]->mapping, request->mapping) == 0)
            sweeps[count++] = shapes->sweeps[i];
    if (count == 0)
        return error_fail(error,
                          "the service has never seen a table of mapping \"%s\", so the shape of "
                          "its keys is not known; create the table, and start `cachetail run` with "
                          "this mapping",
                          request->mapping);
    SweepOrder order = {PB__SWEEP__CAUSE__REQUESTED, "asked for with `cachetail sweep start`",
                        .wall = clock_wall()};
    g_autoptr(PackedRecords) records = sweeps_pack(sweeps, count, &order);
    if (!records_publish(records, request->journal, error))
        return false;
    for (size_t i = 0; i < count; i++) {
        g_autofree char *keys = sweep_text(sweeps[i]);
        printf("Queued a sweep of %s\n", keys);
    }
    if (sweep_controls_paused(controls))
        puts(PAUSED_NOTE);
    return true;
}

static const char *state_of(const SweepView *view, const Pb__PendingSweep *pending)
{
    return view->paused ? "paused" : pending->error[0] != '\0' ? "retrying" : "running";
}

/* Anyone who can write to the journal may have chosen its texts. */
static void print_sweep(const SweepView *view, const Pb__PendingSweep *pending, bool json)
{
    g_autofree char *mapping = command_harmless(pending->sweep->mapping);
    g_autofree char *reason = command_harmless(pending->sweep->reason);
    g_autofree char *node = pending->node[0] != '\0' ? command_harmless(pending->node) : NULL;
    g_autofree char *problem = pending->error[0] != '\0' ? command_harmless(pending->error) : NULL;
    g_autofree char *keys = sweep_text(pending->sweep);
    int64_t now = clock_wall();
    int64_t since = CLAMP(pending->since, 0, now);
    if (json) {
        g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(since / SECOND);
        g_autofree char *stamp = g_date_time_format_iso8601(time);
        command_print_json(
            json_pack("{sI ss ss ss ss ss? ss sI sI ss?}", "id", (json_int_t)pending->id, "mapping",
                      mapping, "state", state_of(view, pending), "shape", keys, "reason", reason,
                      "node", node, "since", stamp, "scanned", (json_int_t)pending->scanned,
                      "deleted", (json_int_t)pending->deleted, "error", problem));
        return;
    }
    g_autofree char *age = duration_format((now - since) / SECOND * SECOND);
    printf("%" G_GUINT64_FORMAT "  %s  %s%s%s\n    %s, %s old, %" G_GUINT64_FORMAT
           " scanned, %" G_GUINT64_FORMAT " deleted\n    reason: %s\n",
           pending->id, mapping, keys, node ? "  on " : "", node ? node : "",
           state_of(view, pending), age, pending->scanned, pending->deleted, reason);
    if (problem != NULL)
        printf("    error: %s\n", problem);
}

static bool list(const SweepCommand *request, GError **error)
{
    g_auto(SweepView) view = {0};
    if (!sweep_view_load(&view, request->journal, request->mapping, error))
        return false;
    for (unsigned i = 0; i < view.sweeps->len; i++)
        print_sweep(&view, view.sweeps->pdata[i], request->json);
    if (!request->json && view.unlisted > 0)
        printf("%" G_GUINT64_FORMAT " later sweeps are not listed.\n", view.unlisted);
    else if (!request->json && view.sweeps->len == 0)
        puts("No sweeps are pending.");
    if (!request->json && view.paused)
        puts(PAUSED_NOTE);
    return true;
}

static bool pause_all(const SweepCommand *request, GError **error)
{
    return sweep_controls_pause(request->journal, true, error) &&
           report_when_obeyed(request->journal,
                              "Sweeps are paused. Their keys stay stale until you resume.", error);
}

static bool resume_all(const SweepCommand *request, GError **error)
{
    return sweep_controls_pause(request->journal, false, error) &&
           report_when_obeyed(request->journal, "Sweeps are resumed.", error);
}

static bool cancel(const SweepCommand *request, GError **error)
{
    g_auto(SweepView) view = {0};
    if (!sweep_view_load(&view, request->journal, request->mapping, error))
        return false;
    size_t count = view.sweeps->len;
    /* A mapping that has left the file may still have sweeps. */
    if (count == 0 && request->mapping != NULL &&
        config_find_mapping(request->config, request->mapping, error) == NULL)
        return false;
    g_autofree char *outcome = g_strdup_printf(
        "Cancelled %zu pending %s, and any still in the journal. Their keys may stay stale.", count,
        count == 1 ? "sweep" : "sweeps");
    return sweep_controls_cancel(request->journal, request->mapping, error) &&
           report_when_obeyed(request->journal, outcome, error);
}

typedef struct {
    const char *name;
    bool (*run)(const SweepCommand *request, GError **error);
    int least_mappings;
    int most_mappings;
} SweepSubcommand;

static const SweepSubcommand *choose_action(int argc, char **argv, bool json, GError **error)
{
    static const SweepSubcommand actions[] = {
        {"start", start, 1, 1},       {"list", list, 0, 1},     {"pause", pause_all, 0, 0},
        {"resume", resume_all, 0, 0}, {"cancel", cancel, 0, 1},
    };
    for (const SweepSubcommand *action = actions; action < actions + G_N_ELEMENTS(actions);
         action++) {
        if (argc < 2 || strcmp(argv[1], action->name) != 0)
            continue;
        if (argc - 2 < action->least_mappings)
            error_config(error, "`sweep %s` needs the name of a mapping", action->name);
        else if (argc - 2 > action->most_mappings)
            error_config(error, "unexpected argument \"%s\"; see `cachetail sweep --help`",
                         argv[2 + action->most_mappings]);
        else if (json && action->run != list)
            error_config(error, "only `sweep list` takes --json");
        else
            return action;
        return NULL;
    }
    error_config(error, "expected start MAPPING, list, pause, resume or cancel after `sweep`");
    return NULL;
}

int command_sweep(int argc, char **argv)
{
    gboolean json = false;
    const GOptionEntry options[] = {
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "With list: one JSON object a line", NULL},
        {0},
    };
    const CommandLine line = {
        "start MAPPING | list [MAPPING] | pause | resume | cancel [MAPPING]",
        "Evicts a mapping's keys, and shows and controls all sweeps. Exact deletes keep running.",
        options};
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = command_begin(&line, &argc, &argv, &error);
    const SweepSubcommand *action = config != NULL ? choose_action(argc, argv, json, &error) : NULL;
    if (action == NULL)
        return command_fail(error);
    const char *mapping = argc > 2 ? argv[2] : NULL;
    if (mapping != NULL && action->run != cancel && !config_find_mapping(config, mapping, &error))
        return command_fail(error);
    g_autoptr(Journal) journal =
        journal_open(config, action->run == list ? JOURNAL_READ : JOURNAL_WRITE, &error);
    if (journal == NULL || !action->run(&(SweepCommand){config, journal, mapping, json}, &error))
        return command_fail(error);
    return EXIT_DONE;
}
