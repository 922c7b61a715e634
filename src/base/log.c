#include "cachetail/base/log.h"

#include "cachetail/base/bytes.h"
#include "cachetail/base/clock.h"

#include <stdio.h>

#define QUIET_PERIOD MINUTE
#define REMEMBERED 64

typedef struct {
    char *message;
    int64_t logged_at;
    LogLevel level;
    unsigned repeats;
} Recent;

static GMutex lock;
static Recent recent[REMEMBERED];

/* How often the message has come since it was last logged, or 0 if it should be held back. */
static unsigned count_occurrences(LogLevel level, const char *message)
{
    int64_t now = clock_now();
    Recent *oldest = &recent[0];
    for (Recent *entry = recent; entry < recent + REMEMBERED; entry++) {
        if (g_strcmp0(entry->message, message) == 0) {
            unsigned count = ++entry->repeats;
            if (now - entry->logged_at < QUIET_PERIOD)
                return 0;
            *entry = (Recent){entry->message, now, level, 0};
            return count;
        }
        if (entry->logged_at < oldest->logged_at)
            oldest = entry;
    }
    g_free(oldest->message);
    *oldest = (Recent){g_strdup(message), now, level, 0};
    return 1;
}

static void append_prefix(GString *line, LogLevel level)
{
    if (g_log_writer_is_journald(fileno(stderr))) {
        g_string_append_printf(line, "<%d>", level);
        return;
    }
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = g_date_time_format(now, "%FT%T");
    g_string_append_printf(line, "%s.%03dZ %s", time, g_date_time_get_microsecond(now) / 1000,
                           level == LOG_LEVEL_ERROR     ? "error: "
                           : level == LOG_LEVEL_WARNING ? "warning: "
                                                        : "");
}

static void print_line(LogLevel level, const char *message, unsigned repeats)
{
    g_autoptr(GString) line = g_string_new(NULL);
    append_prefix(line, level);
    bytes_append_harmless(line, bytes_of_text(message));
    if (repeats > 1)
        g_string_append_printf(line, " (%u times since it was last logged)", repeats);
    fprintf(stderr, "%s\n", line->str);
}

void log_write(LogLevel level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    unsigned count = level == LOG_LEVEL_INFO ? 1 : count_occurrences(level, message);
    if (count > 0)
        print_line(level, message, count);
}

void log_answer(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    print_line(LOG_LEVEL_ERROR, message, 1);
}

void log_flush(bool all)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    int64_t now = clock_now();
    for (Recent *entry = recent; entry < recent + REMEMBERED; entry++) {
        if (entry->repeats == 0 || (!all && now - entry->logged_at < QUIET_PERIOD))
            continue;
        print_line(entry->level, entry->message, entry->repeats);
        entry->logged_at = now;
        entry->repeats = 0;
    }
}
