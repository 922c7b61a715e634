#include "terminal.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/jsonify.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define SUBJECT_WIDTH 28

static int signals = -1;

bool terminal_is_live(void)
{
    return isatty(STDOUT_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

static bool uses_colour(void)
{
    static int known = -1;
    if (known < 0) {
        const char *refusal = g_getenv("NO_COLOR");
        known = terminal_is_live() && (refusal == NULL || *refusal == '\0');
    }
    return known;
}

void terminal_print(Tint tint, const char *format, ...)
{
    static const char *const codes[] = {[TINT_BOLD] = "1",
                                        [TINT_DIM] = "2",
                                        [TINT_GOOD] = "32",
                                        [TINT_WARN] = "33",
                                        [TINT_BAD] = "1;31"};
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (tint != TINT_NONE && uses_colour())
        printf("\033[%sm%s\033[0m", codes[tint], text);
    else
        fputs(text, stdout);
}

const char *terminal_text(const json_t *object, const char *name, const char *otherwise)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text != NULL ? text : otherwise;
}

char *terminal_duration(const json_t *object, const char *name)
{
    double seconds = json_real_value(json_object_get(object, name));
    int64_t whole = (int64_t)seconds, minutes = whole / 60, hours = minutes / 60;
    if (minutes == 0)
        return g_strdup_printf("%.1fs", seconds);
    if (hours == 0)
        return g_strdup_printf("%dm%02ds", (int)minutes, (int)(whole % 60));
    if (hours < 24)
        return g_strdup_printf("%dh%02dm", (int)hours, (int)(minutes % 60));
    return g_strdup_printf("%dd%02dh", (int)(hours / 24), (int)(hours % 24));
}

void terminal_print_subject(const json_t *object, bool padded)
{
    g_autofree char *key = jsonify_printable(object, "key");
    g_autofree char *field = jsonify_printable(object, "field");
    g_autofree char *text =
        g_strdup_printf(field != NULL ? "%s (field %s)" : "%s",
                        key != NULL ? key : terminal_text(object, "shape", ""), field);
    terminal_print(key != NULL ? TINT_BOLD : TINT_WARN, "%s", text);
    if (padded)
        printf("%*s  ", (int)MAX(SUBJECT_WIDTH - g_utf8_strlen(text, -1), 0), "");
}

void terminal_print_activity(const json_t *activity, int mapping_width)
{
    const char *reason = terminal_text(activity, "reason", NULL);
    const char *state = terminal_text(activity, "state", NULL);
    bool is_replay = json_is_true(json_object_get(activity, "replay"));
    terminal_print(TINT_DIM, "%s  ", terminal_text(activity, "time", ""));
    if (state != NULL)
        terminal_print(g_str_equal(state, "settled")  ? TINT_GOOD
                       : g_str_equal(state, "failed") ? TINT_BAD
                                                      : TINT_WARN,
                       "%-8s  ", state);
    printf("%-*s  %-6s  ", mapping_width, terminal_text(activity, "mapping", ""),
           is_replay ? "replay" : terminal_text(activity, "kind", ""));
    const char *position = terminal_text(activity, "position", NULL);
    terminal_print_subject(activity, position != NULL || reason != NULL);
    if (position != NULL)
        terminal_print(TINT_DIM, reason != NULL ? "%s  " : "%s", position);
    if (reason != NULL)
        fputs(reason, stdout);
    putchar('\n');
}

void terminal_take_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    signals = signalfd(-1, &set, SFD_CLOEXEC);
}

bool terminal_wait(Waker *waker, int64_t duration)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        return false;
    /* With no events asked for, a pipe still reports that its reader has gone. */
    struct pollfd polled[] = {{signals, POLLIN, 0},
                              {STDOUT_FILENO, 0, 0},
                              {waker != NULL ? waker_fd(waker) : -1, POLLIN, 0}};
    poll(polled, G_N_ELEMENTS(polled), (int)(duration / MILLISECOND));
    if (waker != NULL)
        waker_wait(waker, 0);
    return polled[0].revents == 0 && polled[1].revents == 0;
}
