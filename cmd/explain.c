#include "command.h"
#include "terminal.h"

#include "cachetail/base/error.h"
#include "cachetail/base/jsonify.h"
#include "cachetail/ops/explain.h"

#include <stdio.h>

static void print_label(const char *label)
{
    printf("  %-13s", label);
}

static int widest_mapping(const json_t *list)
{
    size_t i = 0, width = 0;
    const json_t *item = NULL;
    json_array_foreach (list, i, item) {
        width = MAX(width, strlen(terminal_text(item, "mapping", "")));
    }
    return (int)width;
}

static void print_cached(const json_t *redis)
{
    g_autofree char *ttl = terminal_duration(redis, "ttl");
    const char *node = terminal_text(redis, "node", "");
    if (json_is_null(redis))
        terminal_print(TINT_WARN, "unknown");
    else if (!json_is_true(json_object_get(redis, "cached")))
        terminal_print(TINT_DIM, "not cached on %s", node);
    else if (json_is_null(json_object_get(redis, "ttl")))
        printf("cached on %s: a %s with no TTL", node, terminal_text(redis, "type", ""));
    else
        printf("cached on %s: a %s that expires in %s", node, terminal_text(redis, "type", ""),
               ttl);
}

static void print_mapping(const char *label, const json_t *mapping)
{
    print_label(label);
    terminal_print(TINT_BOLD, "%s", terminal_text(mapping, "mapping", ""));
    printf(", of %s, owns %s\n", terminal_text(mapping, "table", ""),
           terminal_text(mapping, "shape", ""));
    if (json_is_false(json_object_get(mapping, "typed"))) {
        print_label("");
        terminal_print(TINT_WARN, "by its template alone: the service has not read its table\n");
    }
}

static void print_owners(const json_t *result)
{
    const json_t *owners = json_object_get(result, "owners"), *owner = NULL;
    const json_t *nearest = json_object_get(result, "nearest");
    size_t i = 0;
    json_array_foreach (owners, i, owner) {
        print_mapping("mapping", owner);
    }
    if (json_array_size(owners) == 0) {
        print_label("mapping");
        terminal_print(TINT_BAD, "none, so cachetail never touches this key\n");
    }
    if (!json_is_null(nearest)) {
        print_mapping("nearest", nearest);
        print_label("");
        puts(terminal_text(nearest, "why", ""));
    }
}

static void print_letters(const json_t *letters)
{
    size_t i = 0;
    const json_t *letter = NULL;
    json_array_foreach (letters, i, letter) {
        g_autofree char *field = jsonify_printable(letter, "field");
        print_label("dead letter");
        if (field != NULL)
            printf("field %s, ", field);
        printf("since %s: ", terminal_text(letter, "first_failed", ""));
        terminal_print(TINT_BAD, "%s\n", terminal_text(letter, "error", ""));
    }
    if (json_array_size(letters) == 0) {
        print_label("dead letter");
        puts(json_is_null(letters) ? "unknown" : "none");
    }
}

static void print_key(const json_t *result)
{
    terminal_print_subject(result, false);
    putchar('\n');
    print_owners(result);
    print_label("redis");
    print_cached(json_object_get(result, "redis"));
    putchar('\n');
    print_letters(json_object_get(result, "dead_letters"));

    const json_t *history = json_object_get(result, "history"), *activity = NULL;
    if (json_is_null(history))
        return;
    terminal_print(TINT_BOLD, "\n%s since %s\n",
                   json_array_size(history) > 0 ? "Invalidations" : "No invalidations",
                   terminal_text(result, "history_since", "the journal began"));
    size_t i = 0;
    json_array_foreach (history, i, activity) {
        fputs("  ", stdout);
        terminal_print_activity(activity, widest_mapping(history));
    }
}

static void print_row(const json_t *result)
{
    const json_t *rows = json_object_get(result, "rows");
    json_int_t count = json_integer_value(rows);
    terminal_print(TINT_BOLD, "%s: ", terminal_text(result, "table", ""));
    if (json_is_true(json_object_get(result, "more")))
        printf("the first %lld rows\n", count);
    else if (count > 0)
        printf("%lld row%s\n", count, count == 1 ? "" : "s");
    else
        printf("%s; these keys come from the given values alone\n",
               json_is_null(rows) ? "not read" : "no such row");

    const json_t *keys = json_object_get(result, "keys"), *entry = NULL;
    int width = widest_mapping(keys);
    size_t i = 0;
    json_array_foreach (keys, i, entry) {
        printf("  %-*s  ", width, terminal_text(entry, "mapping", ""));
        if (json_object_get(entry, "why") == NULL)
            terminal_print_subject(entry, true);
        if (json_object_get(entry, "redis") != NULL) {
            print_cached(json_object_get(entry, "redis"));
        } else if (json_object_get(entry, "why") != NULL) {
            terminal_print(TINT_DIM, "no key: %s", terminal_text(entry, "why", ""));
        } else {
            terminal_print(TINT_DIM, "every key of this shape");
        }
        putchar('\n');
    }
}

static void print_derived(const json_t *derived)
{
    const char *table = terminal_text(derived, "table", ""), *dot = strchr(table, '.');
    const char *alias = terminal_text(derived, "alias", ""), *name = NULL;
    terminal_print(TINT_BOLD, "%s", table);
    if (*alias != '\0' && dot != NULL && !g_str_equal(alias, dot + 1))
        printf(" as %s", alias);
    puts(json_is_true(json_object_get(derived, "old_rows_only"))
             ? ", for rows that are deleted or moved"
             : "");
    const json_t *item = NULL, *watch = json_object_get(derived, "watch");
    json_object_foreach (json_object_get(derived, "parts"), name, item) {
        g_autofree char *label = g_strdup_printf("{%s} ", name);
        const char *column = terminal_text(json_object_get(derived, "columns"), name, NULL);
        const char *why = terminal_text(json_object_get(derived, "why"), name, NULL);
        print_label(label);
        if (why != NULL)
            terminal_print(TINT_WARN, "unknown: %s\n", why);
        else
            printf("%s%s\n", column != NULL ? "its column " : "by keys_from",
                   column != NULL ? column : "");
    }
    json_object_foreach (json_object_get(derived, "when"), name, item) {
        g_autofree char *values = json_dumps(item, 0);
        print_label("when");
        printf("%s = %s\n", name, values);
    }
    size_t i = 0;
    json_array_foreach (json_object_get(derived, "filters"), i, item) {
        print_label("when");
        puts(json_string_value(item));
    }
    print_label("watch");
    json_array_foreach (watch, i, item) {
        printf("%s%s", i > 0 ? ", " : "", json_string_value(item));
    }
    puts(json_is_null(watch) ? "every column" : json_array_size(watch) == 0 ? "no column" : "");
    if (terminal_text(derived, "keys_from", NULL) != NULL) {
        print_label("keys_from");
        puts(terminal_text(derived, "keys_from", ""));
    }
}

static int show_mapping(const Config *config, const char *name, bool as_json)
{
    g_autoptr(GError) error = NULL;
    json_auto_t *list = explain_mapping(config, name, &error);
    size_t i = 0;
    json_t *derived = NULL;
    json_array_foreach (list, i, derived) {
        if (as_json) {
            command_print_json(json_incref(derived));
            continue;
        }
        fputs(i > 0 ? "\n" : "", stdout);
        print_derived(derived);
    }
    return list != NULL ? EXIT_DONE : command_fail(error);
}

static json_t *answer(const Config *config, char **words, GError **error)
{
    if (words[0] == NULL) {
        error_config(error, "expected KEY, or TABLE COLUMN=VALUE..., or only --mapping NAME; see "
                            "`cachetail explain --help`");
        return NULL;
    }
    return words[1] == NULL ? explain_key(config, bytes_of_text(words[0]))
                            : explain_row(config, words[0], words + 1, error);
}

int command_explain(int argc, char **argv)
{
    gboolean json = FALSE;
    g_auto(GStrv) words = NULL;
    g_autofree char *mapping = NULL;
    const GOptionEntry options[] = {
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print JSON, one object a line", NULL},
        {"mapping", 0, 0, G_OPTION_ARG_STRING, &mapping,
         "Show the tables that a mapping follows, and how", "NAME"},
        {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &words, NULL, NULL},
        {0},
    };
    const CommandLine line = {
        "KEY | TABLE COLUMN=VALUE... | --mapping NAME",
        "For a key: the mapping that owns it, what Redis holds, and its recent invalidations.\n"
        "For a row: its keys. Exits 1 if no mapping owns the key, or a server does not answer.",
        options};
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = command_begin(&line, &argc, &argv, &error);
    if (config != NULL && mapping != NULL && words == NULL)
        return show_mapping(config, mapping, json);
    json_auto_t *result =
        config != NULL
            ? answer(config, words != NULL && mapping == NULL ? words : (char *[]){NULL}, &error)
            : NULL;
    if (result == NULL)
        return command_fail(error);

    const json_t *owners = json_object_get(result, "owners");
    const json_t *errors = json_object_get(result, "errors"), *message = NULL;
    if (json)
        command_print_json(json_incref(result));
    else if (owners != NULL)
        print_key(result);
    else
        print_row(result);
    fflush(stdout);
    size_t i = 0;
    json_array_foreach (errors, i, message) {
        fprintf(stderr, "cachetail: %s\n", json_string_value(message));
    }
    bool is_stray = owners != NULL && json_array_size(owners) == 0;
    return is_stray || json_array_size(errors) > 0 ? EXIT_FAILED : EXIT_DONE;
}
