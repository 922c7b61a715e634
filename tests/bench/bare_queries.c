/* Sends each line of a file to MySQL, and discards the rows. */
#include "cachetail/mysql/pipeline.h"

#include <stdio.h>

static void ignore_row(const SqlRow *row G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
}

static bool send_lines(const MysqlConfig *config, const char *path, GError **error)
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, error))
        return false;
    g_autoptr(Sql) sql = sql_connect(config, &config->hosts.items[0], MINUTE, error);
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    for (char **line = lines; sql != NULL && *line != NULL; line++)
        if (!sql_pipeline(sql, bytes_of_text(*line), NEVER, ignore_row, NULL, error))
            return false;
    return sql != NULL;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: bare_queries CONFIG FILE\n", stderr);
        return 2;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = config_load(argv[1], &error);
    if (config != NULL && send_lines(&config->mysql, argv[2], &error))
        return 0;
    fprintf(stderr, "%s\n", error->message);
    return 1;
}
