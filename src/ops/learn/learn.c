#include "cachetail/base/error.h"
#include "cachetail/base/suggest.h"
#include "cachetail/binlog/definition.h"
#include "cachetail/mapping/mapping.h"
#include "learner.h"

static void proposal_free(void *data)
{
    Proposal *proposal = data;
    g_free(proposal->entry);
    g_free(proposal->evidence);
    g_free(proposal->doubt);
    g_free(proposal);
}

Proposal *learner_propose(Learner *learner, char *entry, char *evidence, char *doubt)
{
    Proposal *proposal = g_new(Proposal, 1);
    proposal->entry = entry;
    proposal->evidence = evidence;
    proposal->doubt = doubt;
    g_ptr_array_add(learner->learning->proposals, proposal);
    return proposal;
}

Lesson *learner_lesson(const Learner *learner, size_t line)
{
    return &g_array_index(learner->learning->lessons, Lesson, line);
}

void learner_attach(Learner *learner, size_t line, Proposal *proposal)
{
    GPtrArray *proposals = learner_lesson(learner, line)->proposals;
    if (!g_ptr_array_find(proposals, proposal, NULL))
        g_ptr_array_add(proposals, proposal);
}

TableReader *learner_reader(Learner *learner, GError **error)
{
    if (learner->reader == NULL)
        learner->reader = table_reader_new(learner->setup->source, learner->setup->tables, error);
    return learner->reader;
}

Learning *learn(const Coverage *coverage, const LearnSetup *setup, GError **error)
{
    g_autoptr(Learning) learning = g_new(Learning, 1);
    *learning = (Learning){g_ptr_array_new_with_free_func(proposal_free),
                           g_array_new(FALSE, FALSE, sizeof(Lesson)),
                           .unmapped = g_ptr_array_new_with_free_func(g_free)};
    for (size_t i = 0; i < coverage->uncovered; i++)
        g_array_append_vals(learning->lessons, &(Lesson){.proposals = g_ptr_array_new()}, 1);
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const GPtrArray *mappings = setup->config->mappings;
    for (unsigned i = 0; mappings != NULL && i < mappings->len; i++)
        g_hash_table_add(names, g_strdup(((const Mapping *)mappings->pdata[i])->name));
    Learner learner = {coverage, setup, learning, names, NULL};
    bool is_done = coverage->uncovered == 0 ||
                   (learn_frameworks(&learner, error) && learn_families(&learner, error));
    if (is_done && learner.reader != NULL && learner.reader->error != NULL) {
        g_propagate_error(error, g_steal_pointer(&learner.reader->error));
        is_done = false;
    }
    learning->missed = learner.reader != NULL ? g_hash_table_size(learner.reader->missed) : 0;
    table_reader_free(learner.reader);
    return is_done ? g_steal_pointer(&learning) : NULL;
}

void learning_free(Learning *learning)
{
    if (learning == NULL)
        return;
    for (unsigned i = 0; i < learning->lessons->len; i++)
        g_ptr_array_unref(g_array_index(learning->lessons, Lesson, i).proposals);
    g_array_unref(learning->lessons);
    g_ptr_array_unref(learning->proposals);
    g_ptr_array_unref(learning->unmapped);
    g_free(learning);
}

void proposal_append(GString *out, const Proposal *proposal, const char *indent)
{
    g_string_append_printf(out, "%s# %s\n", indent, proposal->evidence);
    if (proposal->doubt != NULL)
        g_string_append_printf(out, "%s# In doubt: %s.\n", indent, proposal->doubt);
    g_string_append_printf(out, "%s%s%s,\n", indent, proposal->doubt != NULL ? "# " : "",
                           proposal->entry);
}

/* ---- The tables to search ---- */

static bool refuse_wanted(const GPtrArray *all, const char *wish, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (unsigned i = 0; i < all->len; i++) {
        const TableName *table = all->pdata[i];
        g_ptr_array_add(names, g_strdup(table->database));
        g_ptr_array_add(names, g_strconcat(table->database, ".", table->name, NULL));
    }
    const char *meant = suggest_nearest(wish, (const char *const *)names->pdata, names->len);
    if (meant != NULL)
        return error_config(error, "no table matches \"%s\"; did you mean \"%s\"?", wish, meant);
    return error_config(error,
                        "no table that the account may read matches \"%s\"; write DATABASE or "
                        "DATABASE.TABLE, or GRANT SELECT on it",
                        wish);
}

static bool mark_wanted(const GPtrArray *all, const char *wish, bool folds_names, bool *marks,
                        GError **error)
{
    g_autofree char *whole = g_strconcat(wish, ".*", NULL);
    g_autoptr(TablePattern) pattern = table_pattern_parse(whole, NULL);
    if (pattern == NULL)
        pattern = table_pattern_parse(wish, NULL);
    bool any = false;
    for (unsigned i = 0; i < all->len; i++) {
        const TableName *table = all->pdata[i];
        if (g_str_equal(wish, table->database) ||
            (pattern != NULL &&
             table_pattern_match(pattern, table->database, table->name, folds_names, NULL)))
            any = marks[i] = true;
    }
    return any || refuse_wanted(all, wish, error);
}

GPtrArray *tables_select(const GPtrArray *all, const char *const *wanted, bool folds_names,
                         GError **error)
{
    g_autofree bool *marks = g_new0(bool, all->len + 1);
    for (const char *const *wish = wanted; *wish != NULL; wish++)
        if (!mark_wanted(all, *wish, folds_names, marks, error))
            return NULL;
    GPtrArray *chosen = g_ptr_array_new();
    for (unsigned i = 0; i < all->len; i++) {
        TableName *table = all->pdata[i];
        if (*wanted != NULL ? marks[i] : !g_str_equal(table->database, "mysql"))
            g_ptr_array_add(chosen, table);
    }
    return chosen;
}
