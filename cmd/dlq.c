#include "command.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/base/jsonify.h"
#include "cachetail/ops/dlq.h"

#include <stdio.h>
#include <time.h>

typedef struct {
    DlqSelection selection;
    char *timeout_text;
    gboolean json;
    gboolean summary;
    int64_t timeout;
    Journal *journal;
} Dlq;

static void dlq_clear(Dlq *dlq)
{
    journal_close(dlq->journal);
    g_free(dlq->selection.mapping);
    g_free(dlq->selection.key);
    g_free(dlq->timeout_text);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Dlq, dlq_clear)

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

/* ---- list ---- */

typedef struct {
    char text[32];
} Timestamp;

static Timestamp timestamp_of(int64_t time)
{
    Timestamp stamp = {""};
    struct tm parts;
    if (gmtime_r(&(time_t){time / SECOND}, &parts) != NULL)
        strftime(stamp.text, sizeof stamp.text, "%FT%TZ", &parts);
    return stamp;
}

static void print_json(const Letter *letter)
{
    static const char *const kinds[] = {"key", "range", "malformed"};
    json_t *object = json_pack("{s:s, s:n, s:n}", "kind", kinds[letter->kind], "key", "mapping");
    if (letter->kind == LETTER_KEY) {
        jsonify_bytes(object, "key", letter->key);
        jsonify_bytes(object, "mapping", bytes_of_text(letter->mapping));
        if (letter->field.data != NULL)
            jsonify_bytes(object, "field", letter->field);
    } else if (letter->kind == LETTER_RANGE) {
        bool is_of_mapping = letter->mapping[0] != '\0';
        json_object_set_new(object, "node", json_null());
        jsonify_bytes(object, is_of_mapping ? "mapping" : "node",
                      bytes_of_text(is_of_mapping ? letter->mapping : letter->node));
        json_object_set_new(object, "from", json_integer(letter->from));
        json_object_set_new(object, "to", json_integer(letter->to));
    }
    jsonify_bytes(object, "error", bytes_of_text(letter->error));
    json_object_set_new(object, "attempts", json_integer(letter->attempts));
    json_object_set_new(object, "first_failed",
                        json_string(timestamp_of(letter->first_failed).text));
    json_object_set_new(object, "last_failed", json_string(timestamp_of(letter->last_failed).text));
    json_object_set_new(object, "partition", json_integer(letter->partition));
    json_object_set_new(object, "offset", json_integer(letter->offset));
    command_print_json(object);
}

static void print_safely(const char *format, Bytes bytes)
{
    g_autofree char *printable = bytes_printable(bytes);
    printf(format, printable);
}

static void print_line(const Letter *letter)
{
    printf("%-20s  %8u  ", timestamp_of(letter->first_failed).text, letter->attempts);
    print_safely("%-12s  ", bytes_of_text(letter->mapping[0] != '\0' ? letter->mapping : "-"));
    if (letter->kind == LETTER_KEY) {
        print_safely("%s", letter->key);
        if (letter->field.data != NULL)
            print_safely(" (field %s)", letter->field);
    } else if (letter->kind == LETTER_RANGE) {
        printf("(partition %u, from offset %" G_GINT64_FORMAT " up to %" G_GINT64_FORMAT,
               letter->partition, letter->from, letter->to);
        print_safely(letter->node[0] != '\0' ? ", on %s)" : "%s)", bytes_of_text(letter->node));
    } else {
        printf("(partition %u, the record at offset %" G_GINT64_FORMAT ")", letter->partition,
               letter->offset);
    }
    print_safely("  %s\n", bytes_of_text(letter->error));
}

static void print_group(const char *mapping, const char *error, size_t count, void *data)
{
    Dlq *dlq = data;
    if (dlq->json)
        command_print_json(json_pack("{s:s?, s:s, s:I}", "mapping", mapping, "error", error,
                                     "count", (json_int_t)count));
    else
        printf("%8zu  %-12s  %s\n", count, mapping != NULL ? mapping : "-", error);
}

static bool list(Dlq *dlq, GError **error)
{
    DlqSelection *selection = &dlq->selection;
    g_autoptr(GTree) letters = letters_read(dlq->journal, dlq_select, selection, error);
    if (letters == NULL)
        return false;
    if (!dlq->json && g_tree_nnodes(letters) == 0)
        fprintf(stderr, "No dead letters %s.\n",
                selection->mapping != NULL || selection->key != NULL ? "match" : "are pending");
    else if (!dlq->json)
        puts(dlq->summary ? "   COUNT  MAPPING       ERROR"
                          : "FIRST FAILED          ATTEMPTS  MAPPING       KEY, ERROR");
    if (dlq->summary) {
        dlq_summarize(letters, print_group, dlq);
        return true;
    }
    for (GTreeNode *at = g_tree_node_first(letters); at != NULL; at = g_tree_node_next(at))
        (dlq->json ? print_json : print_line)(g_tree_node_value(at));
    return true;
}

/* ---- replay ---- */

static bool report_outcome(const DlqOutcome *outcome, bool json, GError **error)
{
    size_t count = outcome->replayed;
    size_t done = count - MIN(outcome->failed + outcome->pending, count);
    if (json)
        command_print_json(
            json_pack("{s:I, s:I, s:I, s:I, s:I}", "replayed", (json_int_t)count, "done",
                      (json_int_t)done, "failed", (json_int_t)outcome->failed, "pending",
                      (json_int_t)outcome->pending, "malformed", (json_int_t)outcome->malformed));
    else
        printf("replayed %zu dead letter%s: %zu done, %zu failed again, %zu pending\n", count,
               plural(count), done, outcome->failed, outcome->pending);
    fflush(stdout);
    if (outcome->failed > 0)
        return error_fail(error, "%zu failed again: %s", outcome->failed, outcome->error);
    if (outcome->pending > 0)
        return error_fail(error,
                          "no outcome in time for %zu; the replay stays in the journal. Is the "
                          "apply role running, and Redis up? --timeout waits longer",
                          outcome->pending);
    return outcome->malformed == 0 ||
           error_fail(error, "%zu malformed record%s cannot be replayed, only dropped",
                      outcome->malformed, plural(outcome->malformed));
}

static bool replay(Dlq *dlq, GError **error)
{
    DlqOutcome outcome;
    bool done = dlq_replay(dlq->journal, &dlq->selection, dlq->timeout, &outcome, error) &&
                report_outcome(&outcome, dlq->json, error);
    g_free(outcome.error);
    return done;
}

/* ---- drop ---- */

static bool drop(Dlq *dlq, GError **error)
{
    size_t count = 0;
    if (!letters_drop(dlq->journal, dlq_select, &dlq->selection, &count, error))
        return false;
    if (dlq->json)
        command_print_json(json_pack("{s:I}", "dropped", (json_int_t)count));
    else
        printf("dropped %zu dead letter%s%s\n", count, plural(count),
               count > 0 ? "; their keys may be stale in Redis" : "");
    return true;
}

typedef bool (*DlqSubcommand)(Dlq *dlq, GError **error);

static DlqSubcommand find_action(int argc, char **argv)
{
    const char *name = argc == 2 ? argv[1] : "";
    return g_str_equal(name, "list")     ? list
           : g_str_equal(name, "replay") ? replay
           : g_str_equal(name, "drop")   ? drop
                                         : NULL;
}

static bool run(Dlq *dlq, const Config *config, DlqSubcommand action, GError **error)
{
    if (action == NULL)
        return error_config(error, "expected one of list, replay and drop; see `cachetail dlq "
                                   "--help`");
    if (dlq->summary && action != list)
        return error_config(error, "--summary goes only with `dlq list`");
    if (dlq->timeout_text != NULL && action != replay)
        return error_config(error, "--timeout goes only with `dlq replay`");
    /* Long enough for a key to fail again, and then to have its settle pass. */
    dlq->timeout = config->give_up_after + config->settle + 30 * SECOND;
    if (dlq->timeout_text != NULL && !duration_parse(dlq->timeout_text, &dlq->timeout, error)) {
        g_prefix_error(error, "--timeout: ");
        return false;
    }
    dlq->journal = journal_open(config, action == list ? JOURNAL_READ : JOURNAL_WRITE, error);
    /* Letters may outlive their mapping, so a name is a slip only if none has it either. */
    const char *mapping = dlq->selection.mapping;
    return dlq->journal != NULL && action(dlq, error) &&
           (mapping == NULL || dlq->selection.matched > 0 ||
            config_find_mapping(config, mapping, error) != NULL);
}

int command_dlq(int argc, char **argv)
{
    g_auto(Dlq) dlq = {0};
    const GOptionEntry options[] = {
        {"mapping", 0, 0, G_OPTION_ARG_FILENAME, &dlq.selection.mapping, "Only this mapping's keys",
         "NAME"},
        {"key", 0, 0, G_OPTION_ARG_FILENAME, &dlq.selection.key, "Only keys that match, as in SCAN",
         "GLOB"},
        {"summary", 0, 0, G_OPTION_ARG_NONE, &dlq.summary, "list: counts by mapping and error",
         NULL},
        {"timeout", 0, 0, G_OPTION_ARG_STRING, &dlq.timeout_text,
         "replay: how long to wait. Default: give_up_after, settle and 30s", "DURATION"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &dlq.json, "Print one JSON object a line", NULL},
        {0},
    };
    const CommandLine line = {
        "list|replay|drop",
        "Dead letters are the keys that Redis refused, or that could not reach it.\n\n"
        "  list    shows them\n"
        "  replay  sends them through the journal again, and exits 1 unless all succeed\n"
        "  drop    forgets them, which leaves their keys as they are in Redis",
        options};
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = command_begin(&line, &argc, &argv, &error);
    if (config == NULL || !run(&dlq, config, find_action(argc, argv), &error))
        return command_fail(error);
    return EXIT_DONE;
}
