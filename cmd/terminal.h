/* What the commands that show the service at work share: colour, columns, and how they end. */
#pragma once

#include "cachetail/base/waker.h"

#include <jansson.h>

typedef enum {
    TINT_NONE,
    TINT_BOLD,
    TINT_DIM,
    TINT_GOOD,
    TINT_WARN,
    TINT_BAD,
} Tint;

/* Whether standard output is a terminal that can move its cursor. */
bool terminal_is_live(void);

/* Prints in colour, if that is a live terminal and NO_COLOR is not set. */
void terminal_print(Tint tint, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The member as a string, or `otherwise`. */
const char *terminal_text(const json_t *object, const char *name, const char *otherwise);

/* A member that holds seconds, for people. The caller frees it. */
char *terminal_duration(const json_t *object, const char *name);

/* The key and field of an object, or the shape of a sweep; perhaps `padded` to fill a column. */
void terminal_print_subject(const json_t *object, bool padded);

/* One line for an activity (ops/activity.h), with its state if it has one. */
void terminal_print_activity(const json_t *activity, int mapping_width);

/* Before any thread starts: keeps SIGINT and SIGTERM for terminal_wait(). */
void terminal_take_signals(void);

/* Flushes the output, and sleeps for `duration` or until `waker`, which may be NULL, is woken.
 * False once the command should end: on a signal, or because nobody reads its output. */
bool terminal_wait(Waker *waker, int64_t duration);
