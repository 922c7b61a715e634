/* A history in words, and its end if a check fails. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum {
    STORY_SILENT,
    STORY_DIGESTED,
    STORY_PRINTED, /* and digested */
} StoryMode;

/* The exit status of a process in which a check has failed. */
#define EXIT_CHECK_FAILED 3

extern StoryMode story_mode;

void story_begin(uint64_t seed);

/* Adds a line. Its arguments are not evaluated in a silent story, so they must change nothing. */
#define tell(...) (story_mode != STORY_SILENT ? story_add(__VA_ARGS__) : (void)0)
void story_add(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Of all the lines since story_begin(). */
uint64_t story_digest(void);

/* Prints the seed and why it fails, and ends the process. */
G_NORETURN void story_fail(const char *format, ...) G_GNUC_PRINTF(1, 2);
