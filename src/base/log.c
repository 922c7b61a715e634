#include "cachetail/base/log.h"

#include "cachetail/base/bytes.h"
#include "cachetail/base/clock.h"

#include <stdio.h>

#define QUIET_PERIOD MINUTE
#define REMEMBERED 64
#define LINES_PER_TOPIC 12

/* A warning or an error, or a topic of other lines. */
typedef struct {
    char *text;
    int64_t began_at; /* its present minute */
    LogLevel level;
    unsigned logged;
    unsigned held_back;
} RecentMessage;

static GMutex lock;
static RecentMessage recent[REMEMBERED];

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

/* Says what was held back, and begins another minute. */
static void flush_entry(RecentMessage *entry)
{
    if (entry->held_back > 0 && entry->level == LOG_LEVEL_INFO) {
        g_autofree char *line =
            g_strdup_printf("%u more lines about %s were left out", entry->held_back, entry->text);
        print_line(entry->level, line, 1);
    } else if (entry->held_back > 0) {
        print_line(entry->level, entry->text, entry->held_back);
    }
    entry->began_at = clock_now();
    /* The count of a fault has named it, and so is its one line for the new minute. */
    entry->logged = entry->held_back > 0 && entry->level != LOG_LEVEL_INFO;
    entry->held_back = 0;
}

static RecentMessage *remember(LogLevel level, const char *text)
{
    RecentMessage *oldest = &recent[0];
    for (RecentMessage *entry = recent; entry < recent + REMEMBERED; entry++) {
        if (g_strcmp0(entry->text, text) == 0)
            return entry;
        if (entry->began_at < oldest->began_at)
            oldest = entry;
    }
    flush_entry(oldest);
    g_free(oldest->text);
    *oldest = (RecentMessage){.text = g_strdup(text), .began_at = clock_now(), .level = level};
    return oldest;
}

void log_on(LogLevel level, const char *topic, const char *message)
{
    if (topic == NULL) {
        print_line(level, message, 1);
        return;
    }
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    RecentMessage *entry = remember(level, topic);
    if (clock_now() - entry->began_at >= QUIET_PERIOD)
        flush_entry(entry);
    if (entry->logged++ < (level == LOG_LEVEL_INFO ? LINES_PER_TOPIC : 1))
        print_line(level, message, 1);
    else
        entry->held_back++;
}

void log_write(LogLevel level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_assert(message != NULL);
    log_on(level, level == LOG_LEVEL_INFO ? NULL : message, message);
}

void log_flush(bool all)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    int64_t now = clock_now();
    for (RecentMessage *entry = recent; entry < recent + REMEMBERED; entry++)
        if (entry->held_back > 0 && (all || now - entry->began_at >= QUIET_PERIOD))
            flush_entry(entry);
}
