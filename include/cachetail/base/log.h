/* One line per message on standard error, from any thread. Control characters are escaped, so row
 * data cannot forge a line. A warning or error that repeats is logged once a minute, with a count.
 */
#pragma once

#include "cachetail/base/log_level.h"

#include <glib.h>
#include <stdbool.h>

void log_write(LogLevel level, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Lines with the same topic are logged twelve a minute, and then counted. It may be NULL. */
void log_info_on(const char *topic, const char *message);

/* An error that answers an operator's request, and so is never held back. */
void log_answer(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Logs the counts of repeats that have been held back for their minute, or `all` of them. Without
 * this, a count waits for its message to come again. */
void log_flush(bool all);

#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
