#include "command.h"

#include "cachetail/base/error.h"
#include "cachetail/ops/followed.h"
#include "cachetail/ops/sweep_view.h"
#include "cachetail/ops/warm.h"
#include "cachetail/value/bloom.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define BAR_WIDTH 30
/* Where standard error is no terminal, progress is a line this often. */
#define LINE_INTERVAL (10 * SECOND)

typedef struct {
    sigset_t signals;
    bool is_terminal;
    bool is_stopped;
    int64_t started_at;
    int64_t shown_at;
} Display;

static char *format_elapsed(int64_t duration)
{
    int64_t unit = duration < SECOND ? MILLISECOND : SECOND;
    return duration_format(duration / unit * unit);
}

static void show(const Display *display, const WarmProgress *progress)
{
    /* The estimate may be low, and the bar must not fill before the end. */
    uint64_t total = MAX(progress->estimate, progress->rows + progress->rows / 100 + 1);
    double share = (double)progress->rows / (double)total;
    double pace = (double)(progress->rows - progress->resumed_rows) /
                  (double)(clock_now() - display->started_at);
    char bar[BAR_WIDTH + 1] = {0};
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < (int)(share * BAR_WIDTH) ? '#' : '.';
    g_autofree char *left =
        pace > 0 ? format_elapsed(SECOND + (int64_t)((double)(total - progress->rows) / pace))
                 : NULL;
    fprintf(stderr, "%s[%s] %2.0f%%  %" PRIu64 " rows, %.0f a second, %s left%s",
            display->is_terminal ? "\r" : "", bar, share * 100, progress->rows, pace * SECOND,
            left != NULL ? left : "?", display->is_terminal ? "\033[K" : "\n");
}

static bool watch(const WarmProgress *progress, void *data)
{
    Display *display = data;
    if (display->is_terminal || clock_now() - display->shown_at >= LINE_INTERVAL) {
        show(display, progress);
        display->shown_at = clock_now();
    }
    return sigtimedwait(&display->signals, NULL, &(struct timespec){0}) < 0;
}

static bool pause_bloom(int64_t duration, void *data)
{
    Display *display = data;
    duration = MAX(duration, 0);
    struct timespec pause = {duration / SECOND, duration % SECOND * 1000};
    display->is_stopped = sigtimedwait(&display->signals, NULL, &pause) >= 0;
    return !display->is_stopped;
}

static void report(const Mapping *mapping, const WarmProgress *progress, int64_t elapsed, bool json)
{
    if (json) {
        command_print_json(
            json_pack("{ss sI sI sI sI sb}", "mapping", mapping->name, "rows",
                      (json_int_t)progress->rows, "resumed_after",
                      (json_int_t)progress->resumed_rows, "written", (json_int_t)progress->written,
                      "skipped", (json_int_t)progress->skipped, "complete", progress->is_complete));
        return;
    }
    g_autofree char *time = format_elapsed(elapsed);
    if (progress->resumed_rows > 0)
        printf("Resumed after %" PRIu64 " rows.\n", progress->resumed_rows);
    printf("Wrote %" PRIu64 " keys from %" PRIu64 " rows in %s.\n", progress->written,
           progress->rows - progress->resumed_rows, time);
    if (progress->skipped > 0)
        printf("Skipped %" PRIu64 " keys: they kept changing, have no value, or cannot be turned "
               "back into their parts.\n",
               progress->skipped);
    if (!progress->is_complete)
        puts("Stopped before the end. The same command goes on from here.");
}

static int run(const Config *config, const Mapping *mapping, bool restart, bool json)
{
    Display display = {.is_terminal = isatty(STDERR_FILENO), .started_at = clock_now()};
    display.shown_at = display.started_at;
    sigemptyset(&display.signals);
    sigaddset(&display.signals, SIGINT);
    sigaddset(&display.signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &display.signals, NULL);
    g_autoptr(GError) error = NULL;
    WarmProgress progress = {0};
    bool done = warm(config, mapping, restart, watch, &display, &progress, &error);
    if (done && progress.is_complete && bloom_is_on(mapping))
        done = bloom_build(config, mapping, pause_bloom, &display, &error);
    progress.is_complete &= !display.is_stopped;
    if (display.is_terminal)
        fputs("\r\033[K", stderr);
    if (done || progress.rows > 0)
        report(mapping, &progress, clock_now() - display.started_at, json);
    if (!done)
        return command_fail(error);
    return progress.is_complete ? EXIT_DONE : EXIT_FAILED;
}

int command_warm(int argc, char **argv)
{
    gint64 rate = OPTION_ABSENT;
    gboolean restart = FALSE, json = FALSE;
    const GOptionEntry options[] = {
        {"rate", 0, 0, G_OPTION_ARG_INT64, &rate, "Keys a second; default: load_rate", "N"},
        {"restart", 0, 0, G_OPTION_ARG_NONE, &restart,
         "Start from the first row, and do not resume", NULL},
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print the result as JSON", NULL},
        {0},
    };
    const CommandLine line = {"MAPPING",
                              "Writes the key of every row of a mapping that describes its value.\n"
                              "A run that was interrupted goes on from where it stopped.",
                              options};
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = command_begin(&line, &argc, &argv, &error);
    if (config != NULL && argc != 2)
        error_config(&error, "name one mapping; see `cachetail warm --help`");
    const Mapping *mapping = error == NULL ? config_find_content(config, argv[1], &error) : NULL;
    if (mapping == NULL || !command_take_count("rate", rate, &config->load_rate, &error) ||
        !warm_check(config, mapping, &error) || !ensure_mapping_followed(config, mapping, &error))
        return command_fail(error);
    sweep_view_await_late(config, mapping);
    return run(config, mapping, restart, json);
}
