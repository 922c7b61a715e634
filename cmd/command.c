#include "command.h"

#include "cachetail/base/bytes.h"
#include "cachetail/base/error.h"

#include <stdio.h>

bool command_parse(const CommandLine *line, int *argc, char ***argv, char **path, GError **error)
{
    const GOptionEntry common[] = {
        {"config", 'c', 0, G_OPTION_ARG_FILENAME, path,
         "Default: $CACHETAIL_CONFIG, then /etc/cachetail/cachetail.conf", "FILE"},
        {0},
    };
    g_autofree char *name = g_strconcat("cachetail ", (*argv)[0], NULL);
    g_set_prgname(name);
    g_autoptr(GOptionContext) context = g_option_context_new(line->arguments);
    g_option_context_set_summary(context, line->description);
    g_option_context_add_main_entries(context, common, NULL);
    if (line->options != NULL)
        g_option_context_add_main_entries(context, line->options, NULL);

    g_autoptr(GError) wrong = NULL;
    if (!g_option_context_parse(context, argc, argv, &wrong))
        return error_config(error, "%s; see `%s --help`", wrong->message, name);
    if (line->arguments == NULL && *argc > 1)
        return error_config(error, "unexpected argument \"%s\"; see `%s --help`", (*argv)[1], name);
    return true;
}

Config *command_begin(const CommandLine *line, int *argc, char ***argv, GError **error)
{
    g_autofree char *path = NULL;
    return command_parse(line, argc, argv, &path, error) ? config_load(path, error) : NULL;
}

bool command_take_count(const char *option, int64_t value, int64_t *target, GError **error)
{
    if (value == OPTION_ABSENT)
        return true;
    if (value < 1 || value > 1000000000)
        return error_config(error, "--%s must be from 1 to 1000000000", option);
    *target = value;
    return true;
}

char *command_harmless(const char *text)
{
    GString *out = g_string_new(NULL);
    bytes_append_harmless(out, bytes_of_text(text));
    return g_string_free(out, FALSE);
}

int command_fail(const GError *error)
{
    g_auto(GStrv) lines = g_strsplit(error->message, "\n", 0);
    for (char **line = lines; *line != NULL; line++) {
        g_autofree char *text = command_harmless(*line);
        fprintf(stderr, "cachetail: %s\n", text);
    }
    return error_is_config(error) ? EXIT_USAGE : EXIT_FAILED;
}

void command_print_json(json_t *value)
{
    json_dumpf(value, stdout, JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    putchar('\n');
    json_decref(value);
}
