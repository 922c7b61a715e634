#include "command.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/service/service.h"

#include <inttypes.h>
#include <stdio.h>

#define REPORT_INTERVAL (5 * SECOND)

typedef struct {
    Tally *tally;
    gboolean json;
    uint64_t reported;
    int64_t next_report;
} DryRun;

static gboolean print_reason(void *reason, void *count, void *unused G_GNUC_UNUSED)
{
    g_autofree char *text = bytes_printable(bytes_of_text(reason));
    printf("    %zu swept: %s\n", GPOINTER_TO_SIZE(count), text);
    return FALSE;
}

static void print_line(const TallyLine *line, void *unused G_GNUC_UNUSED)
{
    printf("  %s: %" PRIu64 " key%s, %" PRIu64 " sweep%s", line->mapping, line->keys,
           line->keys == 1 ? "" : "s", line->sweeps, line->sweeps == 1 ? "" : "s");
    printf(line->example != NULL ? " (such as %s)\n" : "\n", line->example);
    g_tree_foreach(line->reasons, print_reason, NULL);
}

static gboolean collect_reason(void *reason, void *count, void *reasons)
{
    g_autofree char *text = bytes_printable(bytes_of_text(reason));
    json_object_set_new(reasons, text, json_integer((json_int_t)GPOINTER_TO_SIZE(count)));
    return FALSE;
}

static void collect_line(const TallyLine *line, void *mappings)
{
    json_t *reasons = json_object();
    g_tree_foreach(line->reasons, collect_reason, reasons);
    json_object_set_new(mappings, line->mapping,
                        json_pack("{sIsIso}", "keys", (json_int_t)line->keys, "sweeps",
                                  (json_int_t)line->sweeps, "reasons", reasons));
}

static void report(DryRun *run, bool final)
{
    run->reported = tally_total(run->tally);
    run->next_report = clock_now() + REPORT_INTERVAL;
    if (run->json) {
        json_t *mappings = json_object();
        tally_each(run->tally, collect_line, mappings);
        command_print_json(json_pack("{sbso}", "final", final, "mappings", mappings));
    } else {
        printf("Dry run, %s:\n", final ? "in all" : "so far");
        tally_each(run->tally, print_line, NULL);
    }
    fflush(stdout);
}

static void report_news(void *data)
{
    DryRun *run = data;
    if (clock_now() >= run->next_report && tally_total(run->tally) != run->reported)
        report(run, false);
}

static bool choose_roles(const char *role, bool dry, ServicePlan *plan, GError **error)
{
    plan->tail = role == NULL || g_str_equal(role, "tail");
    plan->apply = role == NULL ? !dry : g_str_equal(role, "apply");
    if (!plan->tail && !plan->apply)
        return error_config(error, "there is no role \"%s\"; expected tail or apply", role);
    return !(dry && plan->apply) ||
           error_config(error, "a dry run only follows the binlog; leave out --role apply");
}

int command_run(int argc, char **argv)
{
    g_autofree char *role = NULL;
    gboolean dry = FALSE;
    DryRun run = {0};
    const GOptionEntry options[] = {
        {"role", 0, 0, G_OPTION_ARG_STRING, &role, "Run one role; default: both", "tail|apply"},
        {"dry-run", 0, 0, G_OPTION_ARG_NONE, &dry,
         "Count what would be invalidated from now on, and write nothing anywhere", NULL},
        {"json", 0, 0, G_OPTION_ARG_NONE, &run.json, "A dry run's reports as JSON, one a line",
         NULL},
        {0},
    };
    const CommandLine line = {
        NULL, "Follows the binlog and invalidates keys, until SIGTERM or SIGINT.", options};
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = command_begin(&line, &argc, &argv, &error);
    ServicePlan plan = {.data = &run};
    if (config == NULL || !choose_roles(role, dry, &plan, &error))
        return command_fail(error);

    g_autoptr(Tally) tally = dry ? tally_new(config) : NULL;
    plan.tally = run.tally = tally;
    plan.tick = dry ? report_news : NULL;
    if (!service_run(config, &plan, &error))
        return command_fail(error);
    if (dry)
        report(&run, true);
    return EXIT_DONE;
}
