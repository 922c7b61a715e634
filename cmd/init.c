#include "command.h"

#include "cachetail/base/error.h"
#include "cachetail/config/starter.h"
#include "cachetail/ops/init.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static Server *connect_source(MysqlConfig *mysql, GError **error)
{
    Server *source = server_connect_source(mysql, error);
    if (source != NULL || !error_is_config(*error) || mysql->password != NULL ||
        !isatty(STDIN_FILENO))
        return source;
    g_clear_error(error);
    mysql->password = getpass("MySQL password: "); /* borrowed from the C library */
    return server_connect_source(mysql, error);
}

static void propose(GString *out, const char *path, const StarterOptions *given, char **wanted,
                    GError **error)
{
    g_autoptr(GString) servers = g_string_new(NULL);
    g_autoptr(Config) config = config_load_starter(path, given, servers, error);
    g_autoptr(Server) source = config != NULL ? connect_source(&config->mysql, error) : NULL;
    if (source != NULL)
        init_write(out, config, servers->str, source, (const char *const *)wanted, error);
}

int command_init(int argc, char **argv)
{
    StarterOptions given = {0};
    const GOptionEntry options[] = {
        {"host", 0, 0, G_OPTION_ARG_STRING, &given.host, "MySQL's host; then no file is needed",
         "HOST"},
        {"port", 0, 0, G_OPTION_ARG_INT, &given.port, "Default: 3306", "PORT"},
        {"user", 0, 0, G_OPTION_ARG_STRING, &given.user, "Default: cachetail", "USER"},
        {"password-file", 0, 0, G_OPTION_ARG_FILENAME, &given.password_file,
         "Default: $MYSQL_PWD, then a prompt", "FILE"},
        {"redis", 0, 0, G_OPTION_ARG_STRING, &given.redis, "Default: 127.0.0.1:6379", "HOST:PORT"},
        {"redis-db", 0, 0, G_OPTION_ARG_INT, &given.redis_db, "Default: 0", "NUMBER"},
        {"redis-password-file", 0, 0, G_OPTION_ARG_FILENAME, &given.redis_password_file,
         "Default: no password", "FILE"},
        {0},
    };
    const CommandLine line = {
        .arguments = "[DATABASE[.TABLE]...]",
        .description =
            "Prints a starting configuration, with the mappings that it learns from the cache.\n"
            "It reads the servers that the options name, or else those of the file.",
        .options = options,
    };
    g_autoptr(GError) error = NULL;
    g_autofree char *path = NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    if (command_parse(&line, &argc, &argv, &path, &error)) {
        argv[argc] = NULL;
        propose(text, path, &given, argv + 1, &error);
    }
    if ((fputs(text->str, stdout) == EOF || fflush(stdout) == EOF) && error == NULL)
        error_fail(&error, "cannot write the configuration: %s", g_strerror(errno));
    g_free(given.host);
    g_free(given.user);
    g_free(given.password_file);
    g_free(given.redis);
    g_free(given.redis_password_file);
    return error != NULL ? command_fail(error) : EXIT_DONE;
}
