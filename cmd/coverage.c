#include "command.h"
#include "terminal.h"

#include "cachetail/base/jsonify.h"
#include "cachetail/mapping/mapping.h"
#include "cachetail/ops/learn.h"

#include <stdio.h>

#define WIDEST_SHAPE 48 /* that the others are padded to */

/* The entries of the sure proposals, or of the others; or their evidence. */
static json_t *describe_proposals(const Lesson *lesson, bool are_sure, bool as_entries)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (unsigned i = 0; lesson != NULL && i < lesson->proposals->len; i++) {
        const Proposal *proposal = lesson->proposals->pdata[i];
        if ((proposal->doubt == NULL) != are_sure)
            continue;
        g_string_append(text, text->len == 0 ? "" : as_entries ? ",\n" : "\n");
        g_string_append(text, as_entries ? proposal->entry
                              : are_sure ? proposal->evidence
                                         : proposal->doubt);
    }
    return text->len > 0 ? json_string(text->str) : json_null();
}

static void print_json(const Coverage *coverage, const CoverageLine *line, const Lesson *lesson)
{
    uint64_t lasting = coverage_estimate(coverage, line->without_ttl * (double)line->seen);
    json_t *object =
        json_pack("{ss sI ss? so ss? so so sI sb}", "shape", line->shape, "keys",
                  (json_int_t)coverage_estimate(coverage, (double)line->seen), "type", line->type,
                  "no_ttl", line->type != NULL ? json_integer((json_int_t)lasting) : json_null(),
                  "mapping", line->mapping != NULL ? line->mapping->name : NULL, "proposal",
                  describe_proposals(lesson, true, true), "unmapped", jsonify_text(line->listed),
                  "seen", (json_int_t)line->seen, "sampled", !coverage->is_whole);
    json_object_set_new(object, "evidence", describe_proposals(lesson, true, false));
    json_object_set_new(object, "doubtful", describe_proposals(lesson, false, true));
    json_object_set_new(object, "doubt", describe_proposals(lesson, false, false));
    command_print_json(object);
}

static const Lesson *lesson_of(const Learning *learning, size_t line)
{
    return line < learning->lessons->len ? &g_array_index(learning->lessons, Lesson, line) : NULL;
}

static const char *heading_of(const CoverageLine *line)
{
    if (line->mapping != NULL)
        return "Mapped";
    return line->listed != NULL ? "Listed in `unmapped`" : "Not covered";
}

static void print_line(const Coverage *coverage, const CoverageLine *line, const Lesson *lesson,
                       int width)
{
    g_autofree char *size = coverage_describe_size(coverage, line);
    g_autofree char *type = command_harmless(line->type != NULL ? line->type : "unknown");
    g_autoptr(GString) notes = g_string_new(NULL);
    if (line->mapping != NULL)
        g_string_append_printf(notes, "  mapping \"%s\"", line->mapping->name);
    if (line->without_ttl > 0)
        g_string_append(notes, line->without_ttl < 1 ? "  some with no TTL" : "  no TTL");
    if (lesson != NULL && lesson->remark != NULL)
        g_string_append_printf(notes, "  %s", lesson->remark);
    terminal_print(line->family != NULL ? TINT_WARN : TINT_NONE, "  %-*s", width, line->shape);
    printf("  %*s  %-*s%s\n", coverage->is_whole ? 12 : 21, size, notes->len > 0 ? 6 : 0, type,
           notes->str);
}

/* Each only once, though a preset may stand for many families. */
static void print_proposals(const Lesson *lesson, GHashTable *printed)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (unsigned i = 0; lesson != NULL && i < lesson->proposals->len; i++)
        if (g_hash_table_add(printed, lesson->proposals->pdata[i]))
            proposal_append(text, lesson->proposals->pdata[i], "      ");
    fputs(text->str, stdout);
}

static void print_text(const Coverage *coverage, const Learning *learning)
{
    int width = 0;
    for (unsigned i = 0; i < coverage->lines->len; i++) {
        int len = (int)strlen(((CoverageLine *)coverage->lines->pdata[i])->shape);
        width = len <= WIDEST_SHAPE ? MAX(width, len) : width;
    }
    const char *heading = "";
    g_autoptr(GHashTable) printed = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < coverage->lines->len; i++) {
        const CoverageLine *line = coverage->lines->pdata[i];
        if (!g_str_equal(heading, heading_of(line)))
            terminal_print(TINT_BOLD, "%s%s\n", i > 0 ? "\n" : "", heading = heading_of(line));
        print_line(coverage, line, lesson_of(learning, i), width);
        print_proposals(lesson_of(learning, i), printed);
    }
    if (coverage->lines->len == 0 && coverage->is_whole) {
        puts(
            "The cache is empty, so this says nothing. Check `redis`, or let the application run.");
        return;
    }
    g_autofree char *sample = coverage_describe_sample(coverage);
    printf("\nScanned %s%s\n", sample,
           coverage->is_whole ? "." : "; --all finds rare families too.");
    if (learning->missed > 0)
        printf("%zu of the tables could not be searched in full: they were slow, or may not be "
               "read.\n",
               learning->missed);
    if (coverage->uncovered == 0)
        puts("Each family is covered.");
    else
        printf("%zu famil%s not covered: add a mapping for each, or list it in `unmapped`.\n",
               coverage->uncovered, coverage->uncovered == 1 ? "y is" : "ies are");
}

int command_coverage(int argc, char **argv)
{
    gboolean all = FALSE, json = FALSE;
    const GOptionEntry options[] = {
        {"all", 0, 0, G_OPTION_ARG_NONE, &all, "Scan every key, and not a sample", NULL},
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print one JSON object for each family", NULL},
        {0},
    };
    const CommandLine line = {
        .description =
            "Groups the keys in Redis into families, and shows which are covered. It proposes\n"
            "mappings for the others, where it finds their rows.\n"
            "It exits 1 if one is neither mapped nor listed in `unmapped`.",
        .options = options,
    };
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = command_begin(&line, &argc, &argv, &error);
    g_autoptr(Server) source =
        config != NULL ? server_connect_source(&config->mysql, &error) : NULL;
    if (source == NULL)
        return command_fail(error);
    g_autoptr(CacheReader) cache = cache_reader_new(&config->redis);
    g_autoptr(Coverage) coverage =
        coverage_survey(config, source, NULL, cache, all ? EVERY_KEY : USUAL_SAMPLE, &error);
    if (coverage == NULL || !coverage_describe(coverage, cache, &error))
        return command_fail(error);
    g_autoptr(GPtrArray) tables =
        tables_select(coverage->tables, (const char *[]){NULL}, false, NULL);
    g_autoptr(Learning) learning = learn(
        coverage, &(LearnSetup){config, source, cache, tables, .may_show_keys = false}, &error);
    if (learning == NULL)
        return command_fail(error);
    for (unsigned i = 0; json && i < coverage->lines->len; i++)
        print_json(coverage, coverage->lines->pdata[i], lesson_of(learning, i));
    if (!json)
        print_text(coverage, learning);
    return coverage->uncovered > 0 ? EXIT_FAILED : EXIT_DONE;
}
