#include "command.h"
#include "terminal.h"

#include "cachetail/base/clock.h"
#include "cachetail/ops/status.h"

#include <stdio.h>
#include <unistd.h>

#define WATCH_INTERVAL (2 * SECOND)

static void print_label(const char *label)
{
    printf("  %-14s", label);
}

static void print_unknown(void)
{
    terminal_print(TINT_WARN, "unknown");
}

static void print_stage(const json_t *status, const char *label, const char *stage,
                        const char *role)
{
    const json_t *lag = json_object_get(status, "lag");
    const json_t *processes = json_object_get(json_object_get(status, "processes"), role);
    g_autofree char *behind = terminal_duration(lag, stage);
    print_label(label);
    if (json_is_null(json_object_get(lag, stage)))
        print_unknown();
    else
        printf("%s", behind);
    if (json_integer_value(processes) > 1)
        terminal_print(TINT_DIM, "  (%lld processes)", json_integer_value(processes));
    else if (json_is_integer(processes) && json_integer_value(processes) == 0)
        terminal_print(TINT_BAD, "  (not running)");
    putchar('\n');
}

/* Of the mapping whose proof is oldest. */
static void print_staleness(json_t *staleness)
{
    const char *name = NULL;
    const json_t *proof = NULL, *oldest = NULL;
    json_object_foreach (staleness, name, proof) {
        if (oldest == NULL || json_real_value(json_object_get(proof, "age")) >
                                  json_real_value(json_object_get(oldest, "age")))
            oldest = proof;
    }
    g_autofree char *age = terminal_duration(oldest, "age");
    print_label("proved fresh");
    if (json_is_true(json_object_get(oldest, "proved")))
        printf("%s ago", age);
    else
        terminal_print(TINT_WARN, "not yet");
    putchar('\n');
}

/* `value` is a number, or a list to count. */
static void print_count(const char *label, const json_t *value, Tint tint, const char *more)
{
    json_int_t count =
        json_integer_value(value) + (json_int_t)(json_array_size(value) + json_object_size(value));
    print_label(label);
    if (value == NULL || json_is_null(value))
        print_unknown();
    else if (count == 0)
        printf("none");
    else
        terminal_print(tint, "%lld%s", count, more);
    putchar('\n');
}

static void print_backlog(const json_t *status)
{
    const json_t *sweeps = json_object_get(status, "sweeps");
    g_autofree char *age = terminal_duration(sweeps, "oldest");
    g_autofree char *more =
        g_strdup_printf(", the oldest for %s%s", age,
                        json_is_true(json_object_get(sweeps, "paused")) ? ", paused" : "");
    terminal_print(TINT_BOLD, "\nOutstanding\n");
    print_count("sweeps", json_object_get(sweeps, "pending"), TINT_WARN, more);
    print_count("dead letters", json_object_get(status, "dead_letters"), TINT_BAD, "");
    print_count("replicas", json_object_get(status, "owed_replicas"), TINT_BAD, "");
    print_count("bad mappings", json_object_get(status, "broken_mappings"), TINT_BAD, "");
}

static void print_indexes(const json_t *indexes)
{
    size_t i = 0;
    const json_t *index = NULL;
    json_array_foreach (indexes, i, index) {
        if (i == 0)
            terminal_print(TINT_BOLD, "\nIndex of keys\n");
        const char *state = terminal_text(index, "state", "");
        printf("  %-13s %s  ", terminal_text(index, "mapping", ""),
               terminal_text(index, "key", ""));
        if (g_str_equal(state, "indexed"))
            printf("%lld indexed", json_integer_value(json_object_get(index, "keys")));
        else
            terminal_print(TINT_WARN, "%s: %s",
                           g_str_equal(state, "uncovered") ? "other spellings are not covered"
                                                           : state,
                           terminal_text(index, "reason", ""));
        putchar('\n');
    }
}

static void print_servers(const json_t *servers)
{
    size_t i = 0, width = 0;
    const json_t *server = NULL;
    json_array_foreach (servers, i, server) {
        width = MAX(width, strlen(terminal_text(server, "address", "")));
    }
    terminal_print(TINT_BOLD, "\nServers\n");
    json_array_foreach (servers, i, server) {
        bool ok = json_is_true(json_object_get(server, "ok"));
        print_label(terminal_text(server, "kind", ""));
        printf("%-*s  ", (int)width, terminal_text(server, "address", ""));
        terminal_print(ok ? TINT_GOOD : TINT_BAD, ok ? "ok" : "failing");
        if (ok)
            terminal_print(TINT_DIM, "  %s", terminal_text(server, "detail", ""));
        putchar('\n');
    }
}

static void print_status(const json_t *status)
{
    const json_t *problems = json_object_get(status, "problems"), *problem = NULL;
    size_t i = 0, count = json_array_size(problems);
    const char *target = terminal_text(status, "target", NULL);
    terminal_print(TINT_BOLD, "%s%s%s: ", terminal_text(status, "name", ""),
                   target != NULL ? ", target " : "", target != NULL ? target : "");
    if (count == 0)
        terminal_print(TINT_GOOD, "ok");
    else
        terminal_print(TINT_BAD, "%zu problem%s", count, count == 1 ? "" : "s");
    terminal_print(TINT_DIM, "  %s\n", terminal_text(status, "time", ""));
    json_array_foreach (problems, i, problem) {
        terminal_print(TINT_BAD, "  ! ");
        puts(json_string_value(problem));
    }
    terminal_print(TINT_BOLD, "\nPosition\n");
    print_label("checkpoint");
    puts(terminal_text(status, "position", "unknown"));
    print_label("binlog end");
    puts(terminal_text(status, "binlog_end", "unknown"));
    terminal_print(TINT_BOLD, "\nLag\n");
    print_stage(status, "tail", "tail", "tail");
    print_stage(status, "first pass", "first", "apply");
    print_stage(status, "settle pass", "settle", "apply");
    print_staleness(json_object_get(status, "staleness"));
    print_backlog(status);
    print_indexes(json_object_get(status, "indexes"));
    print_servers(json_object_get(status, "servers"));
    const json_t *replica = NULL;
    json_array_foreach (json_object_get(status, "unlisted_replicas"), i, replica) {
        terminal_print(TINT_WARN, "  ! ");
        printf("replica %s is not in mysql.replicas\n", json_string_value(replica));
    }
}

/* Returns whether all is well. */
static bool show(const Config *config, int64_t patience, bool json, const char *before)
{
    json_auto_t *status = status_gather(config, patience);
    if (json) {
        command_print_json(json_incref(status));
    } else {
        fputs(before, stdout);
        print_status(status);
    }
    return json_is_true(json_object_get(status, "ok"));
}

int command_status(int argc, char **argv)
{
    gboolean json = FALSE, watch = FALSE;
    g_autofree char *timeout = NULL;
    const GOptionEntry options[] = {
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print one JSON object a line", NULL},
        {"watch", 0, 0, G_OPTION_ARG_NONE, &watch, "Show it again every two seconds", NULL},
        {"timeout", 0, 0, G_OPTION_ARG_STRING, &timeout,
         "How long the servers have to answer; default: 3s", "DURATION"},
        {0},
    };
    const CommandLine line = {NULL,
                              "Shows the position, the lag of each stage, what is outstanding and "
                              "the health of each server.\nExits 1 if something is wrong.",
                              options};
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = command_begin(&line, &argc, &argv, &error);
    int64_t patience = 3 * SECOND;
    if (config == NULL || (timeout != NULL && !duration_parse(timeout, &patience, &error)))
        return command_fail(error);

    if (watch)
        terminal_take_signals();
    const char *clear = watch && terminal_is_live() ? "\033[H\033[2J" : "";
    bool ok = show(config, patience, json, clear);
    while (watch && terminal_wait(NULL, WATCH_INTERVAL))
        show(config, patience, json, *clear != '\0' ? clear : "\n");
    int status = ok || watch ? EXIT_DONE : EXIT_FAILED;
    fflush(stdout);
    if (!status_drain())
        _exit(status);
    return status;
}
