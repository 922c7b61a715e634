#include "cachetail/base/log.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* What `act` logs, and a full flush after it: each line without its time. */
static char *capture_log(void (*act)(void))
{
    FILE *file = tmpfile();
    g_assert_nonnull(file);
    int saved = dup(STDERR_FILENO);
    dup2(fileno(file), STDERR_FILENO);
    act();
    log_flush(true);
    dup2(saved, STDERR_FILENO);
    close(saved);

    GString *lines = g_string_new(NULL);
    g_assert_cmpint(fseek(file, 0, SEEK_SET), ==, 0);
    for (char line[256]; fgets(line, sizeof line, file) != NULL;)
        g_string_append(lines, strchr(line, ' ') + 1);
    fclose(file);
    return g_string_free(lines, FALSE);
}

static void repeat_each_kind(void)
{
    for (int i = 0; i < 3; i++) {
        log_warning("again");
        log_flush(false);
    }
    for (int i = 0; i < 2; i++) {
        log_info("news");
        log_on(LOG_LEVEL_ERROR, NULL, "no");
    }
}

static void test_only_faults_that_repeat_are_held_back(void)
{
    g_autofree char *log = capture_log(repeat_each_kind);
    g_assert_cmpstr(log, ==,
                    "warning: again\nnews\nerror: no\nnews\nerror: no\n"
                    "warning: again (2 times since it was last logged)\n");
}

static void flood_a_topic(void)
{
    for (char line[] = "a"; line[0] <= 'z'; line[0]++)
        log_on(LOG_LEVEL_INFO, "letters", line);
}

static void test_a_topic_gets_twelve_lines(void)
{
    g_autofree char *log = capture_log(flood_a_topic);
    g_assert_cmpstr(log, ==,
                    "a\nb\nc\nd\ne\nf\ng\nh\ni\nj\nk\nl\n"
                    "14 more lines about letters were left out\n");
}

static void crowd_out_a_repeat(void)
{
    for (int i = 0; i < 3; i++)
        log_error("first");
    for (int i = 0; i < 200; i++)
        log_error("other %d", i);
}

static void test_a_count_outlasts_many_other_faults(void)
{
    g_autofree char *log = capture_log(crowd_out_a_repeat);
    g_assert_nonnull(strstr(log, "error: first (2 times since it was last logged)\n"));
    g_assert_nonnull(strstr(log, "error: other 199\n"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/log/repeats", test_only_faults_that_repeat_are_held_back);
    g_test_add_func("/log/topic", test_a_topic_gets_twelve_lines);
    g_test_add_func("/log/crowded", test_a_count_outlasts_many_other_faults);
    return g_test_run();
}
