#include "command.h"
#include "terminal.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/mapping/mapping.h"
#include "cachetail/ops/activity.h"

#include <stdio.h>

typedef struct {
    char *mapping; /* or NULL */
    gboolean json;
    int mapping_width;
} WatchOptions;

static bool wants(const WatchOptions *shown, const char *mapping)
{
    return shown->mapping == NULL || g_str_equal(shown->mapping, mapping);
}

static void print(const WatchOptions *shown, json_t *activity)
{
    if (shown->json)
        command_print_json(json_incref(activity));
    else
        terminal_print_activity(activity, shown->mapping_width);
    json_decref(activity);
}

static void print_record(const WatchOptions *shown, const char *target, const JournalEntry *entry)
{
    g_autoptr(Pb__Record) record = record_unpack_for(target, entry->record, NULL);
    if (record == NULL)
        return;
    json_auto_t *common = activity_of_record(entry, record);
    for (RecordKeys keys = {.record = record}; !ferror(stdout) && record_next_key(&keys);)
        if (wants(shown, keys.mapping))
            print(shown, activity_of_key(common, &keys));
    for (size_t i = 0; i < record->n_sweeps; i++)
        if (wants(shown, record->sweeps[i]->mapping))
            print(shown, activity_of_sweep(common, record->sweeps[i]));
}

static bool seek_ends(Journal *journal, JournalCursor *cursor, GError **error)
{
    g_autofree Stretch *kept = g_new(Stretch, journal_partitions(journal));
    if (!journal_bounds(journal, 0, journal_partitions(journal), kept, error))
        return false;
    for (unsigned i = 0; i < journal_partitions(journal); i++)
        journal_cursor_seek(cursor, i, kept[i].to);
    return true;
}

static bool follow(const WatchOptions *shown, Journal *journal, GError **error)
{
    g_autoptr(Waker) waker = waker_new();
    g_autoptr(JournalCursor) cursor = journal_cursor_new(journal, waker, error);
    if (cursor == NULL || !seek_ends(journal, cursor, error))
        return false;
    fputs("Watching the journal; Ctrl-C ends it.\n", stderr);
    CursorResult result = CURSOR_ENTRY;
    while (terminal_wait(waker, result == CURSOR_IDLE ? SECOND : 0)) {
        JournalEntry entry;
        result = journal_cursor_next(cursor, &entry);
        if (result == CURSOR_ENTRY)
            print_record(shown, journal_target(journal), &entry);
        else if (result == CURSOR_GAP)
            fputs("cachetail: the journal dropped records before they were shown\n", stderr);
        else if (journal_is_lost(journal))
            return error_fail(error, "the journal was lost; run `cachetail watch` again");
    }
    return true;
}

int command_watch(int argc, char **argv)
{
    g_autofree char *mapping = NULL;
    WatchOptions shown = {0};
    const GOptionEntry options[] = {
        {"mapping", 0, 0, G_OPTION_ARG_STRING, &mapping, "Show only this mapping", "NAME"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &shown.json, "Print one JSON object a line", NULL},
        {0},
    };
    const CommandLine line = {NULL, "Prints keys and sweeps as they enter the journal.", options};
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = command_begin(&line, &argc, &argv, &error);
    if (config == NULL || (mapping != NULL && config_find_mapping(config, mapping, &error) == NULL))
        return command_fail(error);
    shown.mapping = mapping;
    for (unsigned i = 0; i < config->mappings->len; i++) {
        const char *name = ((const Mapping *)config->mappings->pdata[i])->name;
        if (wants(&shown, name))
            shown.mapping_width = MAX(shown.mapping_width, (int)strlen(name));
    }
    terminal_take_signals();
    g_autoptr(Journal) journal = journal_open(config, JOURNAL_READ, &error);
    return journal != NULL && follow(&shown, journal, &error) ? EXIT_DONE : command_fail(error);
}
