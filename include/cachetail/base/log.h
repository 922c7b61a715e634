/* One line per message on standard error, from any thread. Control characters are escaped, so row
 * data cannot forge a line. A warning or error that repeats is logged once a minute, with a count.
 */
#pragma once

#include "cachetail/base/log_level.h"

#include <glib.h>
#include <stdbool.h>

void log_write(LogLevel level, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Information on one topic is logged twelve times a minute, and then counted. A line with no topic,
 * such as the answer to an operator's request, is never held back. */
void log_on(LogLevel level, const char *topic, const char *message);

/* Logs the counts of repeats that have been held back for their minute, or `all` of them. Without
 * this, a count waits for its message to come again. */
void log_flush(bool all);

#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
