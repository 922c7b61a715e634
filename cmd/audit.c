#include "command.h"

#include "cachetail/base/error.h"
#include "cachetail/ops/audit.h"

#include <inttypes.h>
#include <stdio.h>

#define THREADS 3

/* Stale keys are printed as they are found, since there may be millions. */
typedef struct {
    bool json;
    uint64_t printed;
} Output;

static void print_stale(void *data, const Mapping *mapping, Bytes key, const Difference *difference)
{
    Output *output = data;
    g_autofree char *name = bytes_printable(key);
    g_autofree char *field = bytes_printable(bytes_of_string(difference->field));
    g_autofree char *reason = g_strjoin(" ", difference->reason, *field ? field : NULL, NULL);
    if (!output->json) {
        printf("stale: %s %s\n", name, reason);
        return;
    }
    json_t *entry = json_pack("{ss ss ss? ss}", "key", name, "mapping", mapping->name, "field",
                              *field ? field : NULL, "reason", reason);
    fputs(output->printed++ == 0 ? "{\"keys\": [" : ", ", stdout);
    json_dumpf(entry, stdout, JSON_ENSURE_ASCII);
    json_decref(entry);
}

static double share_consistent(const AuditTally *tally)
{
    return tally->checked > 0 ? 1 - (double)tally->stale / (double)tally->checked : 1;
}

static void end_json(const Output *output, const AuditResult *result, const GError *error)
{
    const AuditTally *tally = &result->tally;
    json_t *examples = json_array();
    for (size_t i = 0; i < MIN(tally->no_ttl, AUDIT_EXAMPLES); i++)
        json_array_append_new(examples, json_string(tally->no_ttl_examples[i]));
    json_t *totals =
        json_pack("{sI sI sI sf sI sI so sb sb}", "checked", (json_int_t)tally->checked, "stale",
                  (json_int_t)tally->stale, "repaired", (json_int_t)result->repaired, "consistent",
                  share_consistent(tally), "unfit", (json_int_t)tally->unfit, "no_ttl",
                  (json_int_t)tally->no_ttl, "no_ttl_examples", examples, "confirmed",
                  result->doubt == NULL, "complete", error == NULL);
    fputs(output->printed == 0 ? "{\"keys\": [], " : "], ", stdout);
    json_dumpf(totals, stdout, JSON_ENSURE_ASCII | JSON_EMBED | JSON_REAL_PRECISION(12));
    puts("}");
    json_decref(totals);
}

static void end_text(const AuditResult *result, bool repair)
{
    const AuditTally *tally = &result->tally;
    /* Rounded down, so that one stale key among millions is not 100%. */
    printf("Checked %" PRIu64 " key%s: %" PRIu64 " stale, %g%% consistent.\n", tally->checked,
           tally->checked == 1 ? "" : "s", tally->stale,
           (double)(int64_t)(share_consistent(tally) * 1e5 + 1e-7) / 1e3);
    if (tally->unfit > 0)
        printf("%" PRIu64 " more could not be compared: their rows do not suit the format, or make "
               "too large a value.\n",
               tally->unfit);
    if (tally->no_ttl > 0)
        printf("%" PRIu64 " %s no TTL:", tally->no_ttl,
               tally->no_ttl == 1 ? "key has" : "keys have");
    for (size_t i = 0; i < MIN(tally->no_ttl, AUDIT_EXAMPLES); i++)
        printf(" %s", tally->no_ttl_examples[i]);
    if (tally->no_ttl > 0)
        puts(tally->no_ttl > AUDIT_EXAMPLES ? " ..." : "");
    if (repair)
        printf("Repaired %" PRIu64 " key%s.\n", result->repaired, result->repaired == 1 ? "" : "s");
    else if (tally->stale > 0)
        puts("`cachetail audit --repair` invalidates the stale keys.");
}

static bool run(const Config *config, const Mapping *only, const AuditSetup *setup,
                AuditResult *result, GError **error)
{
    bool found = false;
    for (size_t i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        if (mapping->content == NULL || (only != NULL && mapping != only))
            continue;
        found = true;
        if (!audit(config, mapping, setup, result, error))
            return false;
    }
    return found || error_config(error, "no mapping describes its value, so there is nothing to "
                                        "compare; add \"fields\" or \"load\" to one");
}

int command_audit(int argc, char **argv)
{
    gint64 rate = OPTION_ABSENT, sample = OPTION_ABSENT;
    gboolean repair = FALSE, json = FALSE;
    g_autofree char *timeout = NULL;
    const GOptionEntry options[] = {
        {"sample", 0, 0, G_OPTION_ARG_INT64, &sample,
         "Check this many keys of each mapping, at random", "N"},
        {"repair", 0, 0, G_OPTION_ARG_NONE, &repair, "Invalidate the stale keys", NULL},
        {"rate", 0, 0, G_OPTION_ARG_INT64, &rate, "Keys a second; default: load_rate", "N"},
        {"timeout", 0, 0, G_OPTION_ARG_STRING, &timeout,
         "How long a change may be on its way; default: 30s more than settle", "DURATION"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print the result as JSON", NULL},
        {0},
    };
    const CommandLine line = {"[MAPPING]",
                              "Compares cached values with MySQL, for mappings that describe "
                              "theirs.\nExits 1 if it finds a stale key, even one that it repairs.",
                              options};
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = command_begin(&line, &argc, &argv, &error);
    if (config == NULL)
        return command_fail(error);
    Output output = {.json = json};
    AuditSetup setup = {.threads = THREADS,
                        .patience = config->settle + AUDIT_PATIENCE,
                        .repair = repair,
                        .report = print_stale,
                        .data = &output};
    const Mapping *only = argc == 2 ? config_find_content(config, argv[1], &error) : NULL;
    if (argc > 2)
        error_config(&error, "name one mapping at most; see `cachetail audit --help`");
    if (error != NULL || !command_take_count("rate", rate, &config->load_rate, &error) ||
        !command_take_count("sample", sample, &setup.sample, &error) ||
        (timeout != NULL && !duration_parse(timeout, &setup.patience, &error)))
        return command_fail(error);

    g_auto(AuditResult) result = {0};
    if (!run(config, only, &setup, &result, &error) && result.tally.checked == 0)
        return command_fail(error);
    if (json)
        end_json(&output, &result, error);
    else
        end_text(&result, repair);
    fflush(stdout);
    if (result.doubt != NULL)
        command_fail(result.doubt);
    if (error != NULL)
        return command_fail(error);
    return result.tally.stale > 0 ? EXIT_FAILED : EXIT_DONE;
}
