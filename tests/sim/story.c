#include "story.h"

#include "agenda.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

StoryMode story_mode;

static struct {
    uint64_t seed;
    int64_t start;
    uint64_t digest;
} story;

void story_begin(uint64_t seed)
{
    story.seed = seed;
    story.start = agenda_now();
    story.digest = UINT64_C(0xcbf29ce484222325);
}

static double seconds_passed(void)
{
    return (double)(agenda_now() - story.start) / SECOND;
}

static const char *margin(void)
{
    return agenda_target > 0 ? "[2nd] " : "";
}

void story_add(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *line = g_strdup_printf("%11.6f  %s%s\n", seconds_passed(), margin(), text);
    for (const char *at = line; *at != '\0'; at++) /* FNV-1a */
        story.digest = (story.digest ^ (uint8_t)*at) * UINT64_C(0x100000001b3);
    if (story_mode == STORY_PRINTED)
        fputs(line, stdout);
}

uint64_t story_digest(void)
{
    return story.digest;
}

void story_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    printf("seed %" PRIu64 " FAILS at %.6f: %s%s\n", story.seed, seconds_passed(), margin(), text);
    fflush(stdout);
    _exit(EXIT_CHECK_FAILED);
}
