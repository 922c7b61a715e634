/* Runs the real cores against models, on a fake clock. docs/testing.md describes it. */
#include "sim_history.h"
#include "story.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOST_WORKERS 64
/* A run this long must have met every kind of event. */
#define LARGE_RUN 20000

/* In memory that the workers share. */
typedef struct {
    atomic_uint_fast64_t next_seed;
    atomic_bool must_stop;
    struct {
        pid_t pid;
        uint64_t seed; /* that it is running */
        Census census;
    } workers[MOST_WORKERS];
} SharedRun;

static struct {
    int64_t seed;
    int64_t from;
    int64_t histories;
    int jobs;
    gboolean digests;
    gboolean keeps_going;
} options = {.seed = -1, .from = 1, .histories = 100000, .jobs = 1};

static void work(SharedRun *run, size_t number)
{
    while (!run->must_stop) {
        uint64_t seed = run->workers[number].seed = run->next_seed++;
        if (seed >= (uint64_t)(options.from + options.histories))
            break;
        sim_history_run(seed, &run->workers[number].census);
    }
    exit(EXIT_SUCCESS);
}

static void start_worker(SharedRun *run, size_t number)
{
    fflush(stdout);
    pid_t pid = fork();
    if (pid < 0)
        g_error("cannot fork: %s", g_strerror(errno));
    if (pid == 0)
        work(run, number);
    run->workers[number].pid = pid;
}

/* Returns EXIT_CHECK_FAILED only if a check has failed: a core that aborts is another matter. */
static int watch_workers(SharedRun *run)
{
    int result = EXIT_SUCCESS;
    int status = 0;
    for (pid_t pid; (pid = wait(&status)) > 0;) {
        if (status == 0)
            continue;
        size_t number = 0;
        while (run->workers[number].pid != pid)
            number++;
        uint64_t seed = run->workers[number].seed;
        bool has_failed_check = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_CHECK_FAILED;
        if (!has_failed_check)
            printf("seed %" PRIu64 " ABORTS\n", seed);
        if (result == EXIT_SUCCESS)
            printf("`make sim SEED=%" PRIu64 "` prints its history\n", seed);
        if (result != EXIT_CHECK_FAILED)
            result = has_failed_check ? EXIT_CHECK_FAILED : EXIT_FAILURE;
        if (options.keeps_going && run->next_seed < (uint64_t)(options.from + options.histories))
            start_worker(run, number);
        else
            run->must_stop = true;
    }
    return result;
}

static int run_many(void)
{
    SharedRun *run =
        mmap(NULL, sizeof *run, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (run == MAP_FAILED)
        g_error("cannot share memory: %s", g_strerror(errno));
    run->next_seed = options.from;
    int64_t start = g_get_monotonic_time();
    size_t workers = CLAMP(options.jobs, 1, MOST_WORKERS);
    for (size_t i = 0; i < workers; i++)
        start_worker(run, i);
    int result = watch_workers(run);
    if (result != EXIT_SUCCESS)
        return result;

    Census total = {0};
    for (size_t i = 0; i < workers; i++)
        census_add(&total, &run->workers[i].census);
    double seconds = (double)(g_get_monotonic_time() - start) / G_USEC_PER_SEC;
    census_print(&total);
    printf("%" PRIu64 " histories passed in %.0f s: %.0f a second\n", total.histories, seconds,
           (double)total.histories / seconds);
    return total.histories < LARGE_RUN || census_is_complete(&total) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void print_digests(void)
{
    Census census = {0};
    story_mode = STORY_DIGESTED;
    for (int64_t seed = options.from; seed < options.from + options.histories; seed++) {
        sim_history_run(seed, &census);
        printf("%" PRId64 " %016" PRIx64 "\n", seed, story_digest());
    }
}

static void print_history(void)
{
    Census census = {0};
    story_mode = STORY_PRINTED;
    setvbuf(stdout, NULL, _IOLBF, 0);
    sim_history_run(options.seed, &census);
    printf("seed %" PRId64 " passes; its digest is %016" PRIx64 "\n", options.seed, story_digest());
}

int main(int argc, char **argv)
{
    const GOptionEntry entries[] = {
        {"seed", 0, 0, G_OPTION_ARG_INT64, &options.seed, "Print this one history", "N"},
        {"from", 0, 0, G_OPTION_ARG_INT64, &options.from, "The first seed", "N"},
        {"histories", 0, 0, G_OPTION_ARG_INT64, &options.histories, "How many seeds", "N"},
        {"jobs", 0, 0, G_OPTION_ARG_INT, &options.jobs, "How many processes", "N"},
        {"digests", 0, 0, G_OPTION_ARG_NONE, &options.digests, "Print each story's digest", NULL},
        {"keep-going", 0, 0, G_OPTION_ARG_NONE, &options.keeps_going, "Go on after a failure",
         NULL},
        {0},
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_add_main_entries(context, entries, NULL);
    g_autoptr(GError) error = NULL;
    if (!g_option_context_parse(context, &argc, &argv, &error)) {
        fprintf(stderr, "%s\n", error->message);
        return EXIT_FAILURE;
    }
    if (options.seed >= 0)
        print_history();
    else if (options.digests)
        print_digests();
    else
        return run_many();
    return EXIT_SUCCESS;
}
