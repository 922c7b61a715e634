#include "drafts.h"

#include "../table_info.h"
#include "cachetail/config/starter.h"
#include "cachetail/mapping/glob.h"
#include "cachetail/mapping/owner.h"
#include "search.h"

#define KEYS_TRIED 100 /* of each other family, to see whether a sweep would take them */

typedef struct {
    char *wish;     /* for its name */
    char *settings; /* all but `name` and `spare` */
    char *evidence;
    char *doubt;
    Config *config;  /* that has it as its one mapping */
    KeyOwner *owner; /* NULL if no sweep deletes its keys */
    GArray *lines;   /* of DraftLine */
    GString *spare;
} Draft;

typedef struct {
    size_t number;
    bool is_for_all;
} DraftLine;

struct Drafts {
    Learner *learner;
    GPtrArray *all;
    GHashTable *by_settings;
};

static void draft_free(void *data)
{
    Draft *draft = data;
    g_free(draft->wish);
    g_free(draft->settings);
    g_free(draft->evidence);
    g_free(draft->doubt);
    key_owner_free(draft->owner);
    config_free(draft->config);
    g_array_unref(draft->lines);
    g_string_free(draft->spare, TRUE);
    g_free(draft);
}

Drafts *drafts_new(Learner *learner)
{
    Drafts *drafts = g_new(Drafts, 1);
    *drafts = (Drafts){learner, g_ptr_array_new_with_free_func(draft_free),
                       g_hash_table_new(g_str_hash, g_str_equal)};
    return drafts;
}

void drafts_free(Drafts *drafts)
{
    if (drafts == NULL)
        return;
    g_hash_table_unref(drafts->by_settings);
    g_ptr_array_unref(drafts->all);
    g_free(drafts);
}

static void append_setting(GString *out, const char *name, Bytes value)
{
    g_autofree char *quoted = config_quote(value);
    g_string_append_printf(out, " %s = %s;", name, quoted);
}

static char *write_settings(const Trial *trial)
{
    GString *out = g_string_new(NULL);
    g_autofree char *table = search_name_tables(trial->table, trial->shards > 0),
                    *key = trial_template(trial);
    append_setting(out, "table", bytes_of_text(table));
    append_setting(out, "key", bytes_of_text(key));
    const GString *prefix = trial->subject->member_prefix;
    if (prefix != NULL)
        append_setting(out, "members", bytes_of_text("{*}"));
    if (prefix != NULL && prefix->len > 0)
        append_setting(out, "member_prefix", bytes_of_string(prefix));
    return g_string_free(out, FALSE);
}

static char *wish_name(const Trial *trial)
{
    const OutlinedColumn *column = &trial->table->columns[trial->bindings[0].column];
    g_autofree char *table = name_word(trial->table->name, trial->shards > 0);
    if (trial->subject->member_prefix != NULL || trial->binding_count == 0)
        return g_strconcat(table, trial->subject->member_prefix != NULL ? "-tags" : "-list", NULL);
    return g_strconcat(table, column->is_primary ? NULL : "-by-", column->type->name, NULL);
}

static KeyOwner *find_owner(const Config *config, const TableOutline *table)
{
    const Mapping *mapping = config->mappings->pdata[0];
    const Column *columns[MAX_INPUTS];
    for (size_t i = 0; i < mapping->input_count; i++)
        columns[i] = table->columns[table_outline_find(table, mapping->inputs[i].name)].type;
    return mapping->members == NULL
               ? key_owner_of_template(mapping, 0, NULL, columns, config->mappings)
               : NULL;
}

/* NULL if no file could hold it, as when its key is nothing but a placeholder. */
static Draft *find_draft(Drafts *drafts, const Trial *trial)
{
    g_autofree char *settings = write_settings(trial);
    Draft *draft = g_hash_table_lookup(drafts->by_settings, settings);
    g_autofree char *entry = g_strdup_printf("{ name = \"draft\";%s }", settings);
    Config *config = draft == NULL ? config_of_mappings(entry) : NULL;
    if (config == NULL)
        return draft;
    draft = g_new(Draft, 1);
    *draft = (Draft){wish_name(trial),
                     g_steal_pointer(&settings),
                     .config = config,
                     find_owner(config, trial->table),
                     g_array_new(FALSE, FALSE, sizeof(DraftLine)),
                     g_string_new(NULL)};
    g_hash_table_insert(drafts->by_settings, draft->settings, draft);
    g_ptr_array_add(drafts->all, draft);
    return draft;
}

void drafts_add(Drafts *drafts, size_t line, const Verdict *verdict, bool is_for_all)
{
    for (unsigned i = 0; i < verdict->trials->len; i++) {
        const Trial *trial = verdict->trials->pdata[i];
        Draft *draft = find_draft(drafts, trial);
        if (draft == NULL) {
            learner_lesson(drafts->learner, line)->remark =
                "it holds rows, but no template is safe for it";
            continue;
        }
        g_array_append_vals(draft->lines, &(DraftLine){line, is_for_all}, 1);
        /* One template may have made several families, of which the largest come first. */
        if (draft->evidence != NULL)
            continue;
        g_autofree char *evidence = verdict_describe(trial);
        draft->evidence =
            g_strconcat(evidence,
                        verdict->holds_more && verdict->doubt == NULL
                            ? ". They hold other texts too: map any table that those come from"
                            : "",
                        NULL);
        draft->doubt = g_strdup(verdict->doubt);
    }
}

/* ---- Keys of other families that a sweep would take ---- */

static size_t count_colons(const char *text)
{
    size_t count = 0;
    for (; *text != '\0'; text++)
        count += *text == ':';
    return count;
}

static bool has_line(const Draft *draft, size_t line)
{
    for (unsigned i = 0; i < draft->lines->len; i++)
        if (g_array_index(draft->lines, DraftLine, i).number == line)
            return true;
    return false;
}

static bool takes_some(const Draft *draft, const CoverageLine *line)
{
    for (unsigned i = 0; i < MIN(line->examples->len, KEYS_TRIED); i++)
        if (key_owner_owns(draft->owner, g_array_index(line->examples, Bytes, i)))
            return true;
    return false;
}

/* A spared key is never invalidated, so a glob will do only if no row is likely to match it. */
static void spare_or_doubt(Draft *draft, const CoverageLine *other)
{
    g_autoptr(GString) glob = other->listed != NULL   ? g_string_new(other->listed)
                              : other->family != NULL ? family_glob(other->family)
                                                      : NULL;
    if (glob != NULL && count_colons(glob->str) > count_colons(shape_text(draft->owner->key))) {
        g_autofree char *quoted = config_quote(bytes_of_string(glob));
        g_string_append_printf(draft->spare, "%s%s", draft->spare->len > 0 ? ", " : "", quoted);
    } else if (draft->doubt == NULL &&
               (other->mapping == NULL || other->mapping->members != NULL)) {
        draft->doubt = g_strdup_printf("a sweep of it would also take %s", other->shape);
    }
}

static void protect_others(const Drafts *drafts, Draft *draft, const bool *is_cache)
{
    const GPtrArray *lines = drafts->learner->coverage->lines;
    for (unsigned i = 0; draft->owner != NULL && i < lines->len; i++) {
        const CoverageLine *other = lines->pdata[i];
        bool is_deeper = count_colons(other->shape) > count_colons(shape_text(draft->owner->key));
        if (!has_line(draft, i) && (is_deeper || !is_cache[i]) && takes_some(draft, other))
            spare_or_doubt(draft, other);
    }
}

void drafts_propose(Drafts *drafts)
{
    Learner *learner = drafts->learner;
    g_autofree bool *is_cache = g_new0(bool, learner->coverage->lines->len);
    for (unsigned i = 0; i < drafts->all->len; i++) {
        const Draft *draft = drafts->all->pdata[i];
        for (unsigned j = 0; draft->doubt == NULL && draft->owner != NULL && j < draft->lines->len;
             j++)
            is_cache[g_array_index(draft->lines, DraftLine, j).number] |=
                g_array_index(draft->lines, DraftLine, j).is_for_all;
    }
    for (unsigned i = 0; i < drafts->all->len; i++) {
        Draft *draft = drafts->all->pdata[i];
        protect_others(drafts, draft, is_cache);
        g_autofree char *spare = draft->spare->len > 0
                                     ? g_strdup_printf(" spare = [%s];", draft->spare->str)
                                     : g_strdup("");
        Proposal *proposal = learner_propose(
            learner,
            g_strdup_printf("{ name = \"%s\";%s%s }", name_mapping(learner->names, draft->wish),
                            draft->settings, spare),
            g_strdup(draft->evidence), g_strdup(draft->doubt));
        for (unsigned j = 0; j < draft->lines->len; j++) {
            DraftLine line = g_array_index(draft->lines, DraftLine, j);
            learner_attach(learner, line.number, proposal);
            learner_lesson(learner, line.number)->is_settled |=
                line.is_for_all && draft->doubt == NULL;
        }
    }
}
