#include "command.h"

#include "cachetail/base/jsonify.h"
#include "cachetail/ops/check.h"

#include <stdio.h>

static const char *const level_names[] = {
    [LEVEL_OK] = "ok",
    [LEVEL_WARNING] = "warning",
    [LEVEL_FAILED] = "error",
    [LEVEL_WRONG] = "error",
};

static int status_of(const Report *report)
{
    if (report->worst == LEVEL_WRONG)
        return EXIT_USAGE;
    return report->worst == LEVEL_FAILED ? EXIT_FAILED : EXIT_DONE;
}

static void print_finding(const CheckFinding *finding)
{
    g_autofree char *message = command_harmless(finding->message);
    printf("  %-8s %s", level_names[finding->level], message);
    if (finding->repeats > 0)
        printf(" (and %u more like it)", finding->repeats);
    g_autofree char *fix = finding->fix != NULL ? command_harmless(finding->fix) : NULL;
    printf(fix != NULL ? "\n           fix: %s\n" : "\n", fix);
}

static const char *describe_readiness(const Report *report)
{
    if (report->coverage == COVERAGE_UNKNOWN)
        return "Ready to run, but what is covered is not known";
    if (report->coverage == COVERAGE_EMPTY)
        return "Ready to run, but an empty cache does not show what is covered";
    if (report->uncovered == 0)
        return "Ready to run";
    return report_text("Ready to run, but %zu famil%s of keys %s not covered", report->uncovered,
                       report->uncovered == 1 ? "y" : "ies", report->uncovered == 1 ? "is" : "are");
}

static void print_text(const Report *report, bool offline)
{
    unsigned counts[G_N_ELEMENTS(level_names)] = {0};
    const char *subject = "";
    for (unsigned i = 0; i < report->findings->len; i++) {
        const CheckFinding *finding = report->findings->pdata[i];
        if (!g_str_equal(finding->subject, subject)) {
            subject = finding->subject;
            g_autofree char *heading = command_harmless(subject);
            printf("%s%s\n", i > 0 ? "\n" : "", heading);
        }
        print_finding(finding);
        counts[finding->level]++;
    }
    unsigned errors = counts[LEVEL_FAILED] + counts[LEVEL_WRONG], warnings = counts[LEVEL_WARNING];
    const char *verdict = offline ? "No server was asked" : describe_readiness(report);
    printf("\n%s: %u error%s, %u warning%s.\n", errors > 0 ? "Not ready" : verdict, errors,
           errors == 1 ? "" : "s", warnings, warnings == 1 ? "" : "s");
}

static void print_json(const Report *report)
{
    json_t *findings = json_array(), *keys = json_array();
    for (unsigned i = 0; i < report->findings->len; i++) {
        const CheckFinding *finding = report->findings->pdata[i];
        json_array_append_new(
            findings, json_pack("{ss so ss so so si}", "level", level_names[finding->level],
                                "subject", jsonify_text(finding->subject), "code", finding->code,
                                "message", jsonify_text(finding->message), "fix",
                                jsonify_text(finding->fix), "repeats", (int)finding->repeats));
    }
    for (unsigned i = 0; i < report->trials->len; i++) {
        const KeyTrial *trial = &g_array_index(report->trials, KeyTrial, i);
        json_array_append_new(keys, json_pack("{ss so so si si}", "mapping", trial->mapping,
                                              "template", jsonify_text(trial->template), "example",
                                              jsonify_text(trial->example), "sampled",
                                              (int)trial->sampled, "cached", (int)trial->cached));
    }
    command_print_json(json_pack("{sb so so}", "ok", status_of(report) == EXIT_DONE, "findings",
                                 findings, "keys", keys));
}

int command_check(int argc, char **argv)
{
    gboolean offline = FALSE, json = FALSE;
    const GOptionEntry options[] = {
        {"offline", 0, 0, G_OPTION_ARG_NONE, &offline, "Check only the file", NULL},
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print one JSON object", NULL},
        {0},
    };
    const CommandLine line = {
        .description =
            "Checks the file, then servers, grants, tables and keys, and says how to fix\n"
            "each problem. It changes nothing. Warnings alone leave the exit status 0.",
        .options = options,
    };
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = command_begin(&line, &argc, &argv, &error);
    if (config == NULL && !json)
        return command_fail(error);

    g_autoptr(Report) report = report_new();
    g_auto(GStrv) problems = g_strsplit(config == NULL ? error->message : "", "\n", 0);
    for (char **problem = problems; *problem != NULL; problem++)
        report_add(report, (CheckFinding){.level = LEVEL_WRONG, "Configuration", "file"}, "%s",
                   *problem);
    if (config != NULL)
        check_config(config, offline, report);
    if (json)
        print_json(report);
    else
        print_text(report, offline);
    return status_of(report);
}
