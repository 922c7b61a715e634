#include "command.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/base/jsonify.h"
#include "cachetail/journal/letters.h"
#include "cachetail/mapping/glob.h"

#include <stdio.h>
#include <time.h>

typedef struct {
    char *mapping;
    char *key;
    char *timeout_text;
    gboolean json;
    gboolean summary;
    int64_t timeout;
    Journal *journal;
    size_t matched;
} Dlq;

static void dlq_clear(Dlq *dlq)
{
    journal_close(dlq->journal);
    g_free(dlq->mapping);
    g_free(dlq->key);
    g_free(dlq->timeout_text);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Dlq, dlq_clear)

/* A range, or a malformed record, has no one mapping or key, so no filter selects it. */
static bool select_letter(const Letter *letter, void *data)
{
    Dlq *dlq = data;
    bool selected =
        letter->kind != LETTER_KEY
            ? dlq->mapping == NULL && dlq->key == NULL
            : (dlq->mapping == NULL || g_str_equal(dlq->mapping, letter->mapping)) &&
                  (dlq->key == NULL || glob_match(bytes_of_text(dlq->key), letter->key));
    dlq->matched += selected;
    return selected;
}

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
        jsonify_bytes(object, "node", bytes_of_text(letter->node));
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
    print_safely("%-12s  ", bytes_of_text(letter->kind == LETTER_KEY ? letter->mapping : "-"));
    if (letter->kind == LETTER_KEY) {
        print_safely("%s", letter->key);
        if (letter->field.data != NULL)
            print_safely(" (field %s)", letter->field);
    } else if (letter->kind == LETTER_RANGE) {
        printf("(partition %u, from offset %" G_GINT64_FORMAT " up to %" G_GINT64_FORMAT,
               letter->partition, letter->from, letter->to);
        print_safely(", on %s)", bytes_of_text(letter->node));
    } else {
        printf("(partition %u, the record at offset %" G_GINT64_FORMAT ")", letter->partition,
               letter->offset);
    }
    print_safely("  %s\n", bytes_of_text(letter->error));
}

static bool print_letter(const Letter *letter, void *data)
{
    Dlq *dlq = data;
    if (!select_letter(letter, dlq))
        return true;
    if (dlq->matched == 1 && !dlq->json)
        puts("FIRST FAILED          ATTEMPTS  MAPPING       KEY, ERROR");
    (dlq->json ? print_json : print_line)(letter);
    return !ferror(stdout);
}

typedef struct {
    Dlq *dlq;
    GTree *counts; /* by "MAPPING\nERROR", both printable */
} Summary;

static bool count_letter(const Letter *letter, void *data)
{
    Summary *summary = data;
    if (!select_letter(letter, summary->dlq))
        return true;
    g_autoptr(GString) group = g_string_new(NULL);
    bytes_append_harmless(group, bytes_of_text(letter->mapping));
    g_string_append_c(group, '\n');
    /* Newer versions of Redis quote the key that they refuse, which would give each its own line.
     */
    const char *rest = letter->error;
    const char *quote = strchr(rest, '\'');
    const char *key = quote != NULL && letter->key.len > 0
                          ? memmem(quote, strlen(quote), letter->key.data, letter->key.len)
                          : NULL;
    if (key != NULL) {
        bytes_append_harmless(group, bytes_of(rest, key - rest));
        g_string_append(group, "KEY");
        rest = key + letter->key.len;
    }
    bytes_append_harmless(group, bytes_of_text(rest));
    size_t count = GPOINTER_TO_SIZE(g_tree_lookup(summary->counts, group->str));
    g_tree_insert(summary->counts, g_strdup(group->str), GSIZE_TO_POINTER(count + 1));
    return true;
}

static gboolean print_count(void *group, void *count, void *data)
{
    const Dlq *dlq = data;
    g_auto(GStrv) parts = g_strsplit(group, "\n", 2);
    const char *mapping = *parts[0] != '\0' ? parts[0] : NULL;
    if (dlq->json)
        command_print_json(json_pack("{s:s?, s:s, s:I}", "mapping", mapping, "error", parts[1],
                                     "count", (json_int_t)GPOINTER_TO_SIZE(count)));
    else
        printf("%8zu  %-12s  %s\n", GPOINTER_TO_SIZE(count), mapping != NULL ? mapping : "-",
               parts[1]);
    return false;
}

static int compare_groups(const void *a, const void *b, void *data G_GNUC_UNUSED)
{
    return strcmp(a, b);
}

static bool summarize(Dlq *dlq, GError **error)
{
    g_autoptr(GTree) counts = g_tree_new_full(compare_groups, NULL, g_free, NULL);
    if (!letters_each(dlq->journal, EVERY_PARTITION, count_letter, &(Summary){dlq, counts}, error))
        return false;
    if (dlq->matched > 0 && !dlq->json)
        puts("   COUNT  MAPPING       ERROR");
    g_tree_foreach(counts, print_count, dlq);
    return true;
}

static bool list(Dlq *dlq, GError **error)
{
    bool done = dlq->summary
                    ? summarize(dlq, error)
                    : letters_each(dlq->journal, EVERY_PARTITION, print_letter, dlq, error);
    if (done && dlq->matched == 0 && !dlq->json)
        fprintf(stderr, "No dead letters %s.\n",
                dlq->mapping != NULL || dlq->key != NULL ? "match" : "are pending");
    return done;
}

/* ---- replay ---- */

typedef struct {
    Dlq *dlq;
    int64_t *starts;      /* the end of each partition before the replay */
    GHashTable *replayed; /* a digest of each letter; one that collides is merely waited for too */
    size_t malformed;
    size_t failed;
    size_t pending;
    char *last_error;
} Replay;

static void *digest_of(const Letter *letter)
{
    size_t digest = letter->partition + g_str_hash(letter->node);
    for (size_t i = 0; i < letter->key.len; i++)
        digest = digest * 1000003 + letter->key.data[i];
    for (size_t i = 0; i < letter->field.len; i++)
        digest = digest * 1000003 + letter->field.data[i];
    return GSIZE_TO_POINTER(digest);
}

static bool choose_for_replay(const Letter *letter, void *data)
{
    Replay *replay = data;
    if (!select_letter(letter, replay->dlq))
        return false;
    g_hash_table_add(replay->replayed, digest_of(letter));
    return true;
}

static bool count_outcome(const Letter *letter, void *data)
{
    Replay *replay = data;
    if (letter->kind == LETTER_MALFORMED) {
        replay->malformed += select_letter(letter, replay->dlq);
    } else if (g_hash_table_contains(replay->replayed, digest_of(letter))) {
        if (letter->offset < replay->starts[letter->partition])
            replay->pending++;
        else if (replay->failed++ == 0)
            replay->last_error = g_strdup(letter->error);
    }
    return true;
}

/* A letter that succeeds is removed, and one that fails again gets the replay's offset. */
static bool await_outcome(Replay *replay, GError **error)
{
    int64_t deadline = clock_now() + replay->dlq->timeout;
    for (;;) {
        int64_t began = clock_now();
        replay->malformed = replay->failed = replay->pending = 0;
        g_clear_pointer(&replay->last_error, g_free);
        if (!letters_each(replay->dlq->journal, EVERY_PARTITION, count_outcome, replay, error))
            return false;
        int64_t now = clock_now();
        if (replay->pending == 0 || now >= deadline)
            return true;
        g_usleep(MIN(100 * MILLISECOND + (now - began), deadline - now));
    }
}

static bool report_outcome(const Replay *replay, size_t count, GError **error)
{
    size_t done = count - MIN(replay->failed + replay->pending, count);
    if (replay->dlq->json)
        command_print_json(json_pack("{s:I, s:I, s:I, s:I, s:I}", "replayed", (json_int_t)count,
                                     "done", (json_int_t)done, "failed", (json_int_t)replay->failed,
                                     "pending", (json_int_t)replay->pending, "malformed",
                                     (json_int_t)replay->malformed));
    else
        printf("replayed %zu dead letter%s: %zu done, %zu failed again, %zu pending\n", count,
               plural(count), done, replay->failed, replay->pending);
    fflush(stdout);
    if (replay->failed > 0)
        return error_fail(error, "%zu failed again: %s", replay->failed, replay->last_error);
    if (replay->pending > 0)
        return error_fail(error,
                          "no outcome in time for %zu; the replay stays in the journal. Is the "
                          "apply role running, and Redis up? --timeout waits longer",
                          replay->pending);
    return replay->malformed == 0 ||
           error_fail(error, "%zu malformed record%s cannot be replayed, only dropped",
                      replay->malformed, plural(replay->malformed));
}

static bool replay(Dlq *dlq, GError **error)
{
    g_autofree int64_t *starts = g_new(int64_t, journal_partitions(dlq->journal));
    for (unsigned i = 0; i < journal_partitions(dlq->journal); i++)
        if (!journal_bounds(dlq->journal, i, &(int64_t){0}, &starts[i], error))
            return false;
    g_autoptr(GHashTable) replayed = g_hash_table_new(NULL, NULL);
    Replay replay = {.dlq = dlq, .starts = starts, .replayed = replayed};
    size_t count = 0;
    bool done =
        letters_replay(dlq->journal, EVERY_PARTITION, choose_for_replay, &replay, &count, error) &&
        await_outcome(&replay, error) && report_outcome(&replay, count, error);
    g_free(replay.last_error);
    return done;
}

/* ---- drop ---- */

static bool drop(Dlq *dlq, GError **error)
{
    size_t count = 0;
    if (!letters_drop(dlq->journal, select_letter, dlq, &count, error))
        return false;
    if (dlq->json)
        command_print_json(json_pack("{s:I}", "dropped", (json_int_t)count));
    else
        printf("dropped %zu dead letter%s%s\n", count, plural(count),
               count > 0 ? "; their keys may be stale in Redis" : "");
    return true;
}

typedef bool (*Action)(Dlq *dlq, GError **error);

static Action find_action(int argc, char **argv)
{
    const char *name = argc == 2 ? argv[1] : "";
    return g_str_equal(name, "list")     ? list
           : g_str_equal(name, "replay") ? replay
           : g_str_equal(name, "drop")   ? drop
                                         : NULL;
}

static bool run(Dlq *dlq, const Config *config, Action action, GError **error)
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
    return dlq->journal != NULL && action(dlq, error) &&
           (dlq->mapping == NULL || dlq->matched > 0 ||
            config_find_mapping(config, dlq->mapping, error) != NULL);
}

int command_dlq(int argc, char **argv)
{
    g_auto(Dlq) dlq = {0};
    const GOptionEntry options[] = {
        {"mapping", 0, 0, G_OPTION_ARG_FILENAME, &dlq.mapping, "Only this mapping's keys", "NAME"},
        {"key", 0, 0, G_OPTION_ARG_FILENAME, &dlq.key, "Only keys that match, as in SCAN", "GLOB"},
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
