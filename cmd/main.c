#include "command.h"

#include "cachetail/base/error.h"
#include "cachetail/base/suggest.h"

#include <locale.h>
#include <signal.h>
#include <stdio.h>

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"init", command_init, "Print a starting configuration, learnt from the cache"},
    {"check", command_check, "Check the file, servers, grants, tables and keys"},
    {"coverage", command_coverage, "Show the families of keys in Redis, and which are covered"},
    {"run", command_run, "Follow the binlog and invalidate keys: the service"},
    {"wait", command_wait, "Wait until the cache is true to all that is committed"},
    {"status", command_status, "Show position, lag, backlog and the health of each server"},
    {"watch", command_watch, "Print invalidations as they pass"},
    {"explain", command_explain, "Show who owns a key and what became of it, or a row's keys"},
    {"dlq", command_dlq, "List, replay or drop dead letters"},
    {"sweep", command_sweep, "Evict a mapping's keys; show and control sweeps"},
    {"warm", command_warm, "Load a mapping's keys from its table"},
    {"audit", command_audit, "Compare cached values with MySQL, and repair them"},
    {"serve", command_serve, "Answer reads in the Redis protocol, loading misses from MySQL"},
};

static void print_usage(FILE *out)
{
    fputs("cachetail keeps a Redis cache true to MySQL.\n\n"
          "Usage:\n"
          "  cachetail COMMAND [-c FILE] [OPTION...]\n"
          "  cachetail COMMAND --help\n"
          "  cachetail --version\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fputs("\nExit status: 0 done, 1 failed or found something, 2 wrong usage or configuration.\n",
          out);
}

static int dispatch(int argc, char **argv)
{
    const char *names[G_N_ELEMENTS(commands)];
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (g_str_equal(argv[0], commands[i].name))
            return commands[i].run(argc, argv);
        names[i] = commands[i].name;
    }
    g_autoptr(GError) error = NULL;
    g_autofree char *remedy = suggest_remedy(argv[0], names, G_N_ELEMENTS(names));
    if (argv[0][0] == '-')
        error_config(&error, "options go after the command, as in `cachetail run -c FILE`");
    else
        error_config(&error, "there is no command \"%s\"; %s", argv[0], remedy);
    return command_fail(error);
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "C.UTF-8"); /* arguments are UTF-8, as keys and names are */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a file that may not grow is a full disk, not a reason to die */
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    if (g_str_equal(argv[1], "--help") || g_str_equal(argv[1], "-h")) {
        print_usage(stdout);
        return EXIT_DONE;
    }
    if (g_str_equal(argv[1], "--version")) {
        puts("cachetail " CACHETAIL_VERSION);
        return EXIT_DONE;
    }
    return dispatch(argc - 1, argv + 1);
}
