/* What the commands share. Each is a file: arguments in, text out. */
#pragma once

#include "cachetail/config/config.h"

#include <jansson.h>

enum {
    EXIT_DONE = 0,
    EXIT_FAILED = 1, /* failed or found something; may pass later */
    EXIT_USAGE = 2,  /* wrong usage or configuration */
};

/* Each gets its own name as argv[0], and returns the exit status. */
int command_run(int argc, char **argv);
int command_wait(int argc, char **argv);
int command_check(int argc, char **argv);
int command_coverage(int argc, char **argv);
int command_init(int argc, char **argv);
int command_sweep(int argc, char **argv);
int command_serve(int argc, char **argv);
int command_dlq(int argc, char **argv);
int command_status(int argc, char **argv);
int command_watch(int argc, char **argv);
int command_explain(int argc, char **argv);
int command_warm(int argc, char **argv);
int command_audit(int argc, char **argv);

typedef struct {
    const char *arguments;       /* for --help: "list|replay|drop", or NULL if it takes none */
    const char *description;     /* for --help */
    const GOptionEntry *options; /* besides -c and --help, or NULL */
} CommandLine;

/* Reads the options, answers --help, and loads the configuration. What is left of the arguments
 * stays in argv, from argv[1]. */
Config *command_begin(const CommandLine *line, int *argc, char ***argv, GError **error);

/* The same, but leaves the loading to the caller, who frees *path. That is NULL without -c. */
bool command_parse(const CommandLine *line, int *argc, char ***argv, char **path, GError **error);

/* What a numeric option's variable starts as. */
#define OPTION_ABSENT G_MININT64

/* Stores `value` unless it is absent. It must be from 1 to a billion. */
bool command_take_count(const char *option, int64_t value, int64_t *target, GError **error);

/* A copy that is safe to print. */
char *command_harmless(const char *text);

/* Prints the error, and returns the exit status that goes with it. */
int command_fail(const GError *error);

/* Prints one line of JSON, and releases `value`. */
void command_print_json(json_t *value);
