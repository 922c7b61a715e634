/* The start of a configuration that is yet to be written: its servers, and no mappings. */
#pragma once

#include "cachetail/base/bytes.h"
#include "cachetail/config/config.h"

/* What is given here replaces what the file says. Each may be NULL, or 0. */
typedef struct {
    char *host;
    int port;
    char *user;
    char *password_file;
    char *redis; /* "host:port" */
    int redis_db;
    char *redis_password_file;
} StarterOptions;

/* Reads `name`, `state_dir`, `mysql` and `redis`, and appends them to `text` without any password.
 * `path` is as for config_load(), except that with NULL and a host no file is read. The result's
 * `mappings` is NULL. */
Config *config_load_starter(const char *path, const StarterOptions *options, GString *text,
                            GError **error);

/* One with nothing but these entries of `mappings`, whose lines count from 1. NULL if they are not
 * valid. */
Config *config_of_mappings(const char *entries);

/* As a string of the file, in its quotes. The caller frees it. */
char *config_quote(Bytes text);
