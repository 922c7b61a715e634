/* Searches the tables for each family, and then for the parts of those that were not explained. */
#include "drafts.h"
#include "search.h"
#include "specimens.h"

#define MOST_SUBJECTS 500 /* in each round */
#define MOST_CONSTANTS \
    50 /* keys of a family that may each be a key of its own, such as "countries:all" */
#define MOST_BRANCHES 200
#define KEYS_SPLIT 20000

/* A subject, and where it comes from. */
typedef struct {
    size_t line;
    Family *branch; /* some of the line's keys, with one more part fixed; or NULL for all of them */
    bool is_settled;
    KeySet members;
} SubjectOrigin;

typedef struct {
    GPtrArray *subjects;
    GArray *origins;
} SearchRound;

static void round_clear(SearchRound *round)
{
    g_ptr_array_unref(round->subjects);
    for (unsigned i = 0; i < round->origins->len; i++) {
        SubjectOrigin *origin = &g_array_index(round->origins, SubjectOrigin, i);
        g_clear_pointer(&origin->branch, family_free);
        key_set_clear(&origin->members);
    }
    g_array_unref(round->origins);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SearchRound, round_clear)

static SearchRound round_new(void)
{
    return (SearchRound){g_ptr_array_new_with_free_func((GDestroyNotify)subject_free),
                         g_array_new(FALSE, FALSE, sizeof(SubjectOrigin))};
}

static const char *remark_on(const Subject *subject, const char *type)
{
    StateWord word = words_find_state(bytes_of_string(subject->words), NULL);
    if (g_strcmp0(type, "list") == 0 || g_strcmp0(type, "stream") == 0)
        word.kind = "queues";
    size_t numbers = 0;
    for (size_t i = 0; i < subject->count; i++)
        numbers += subject->specimens[i].value.is_number;
    if (word.kind == NULL && numbers * 2 > subject->count)
        word.kind = "counters";
    g_autofree char *remark =
        word.kind != NULL ? g_strconcat("looks like ", word.kind, NULL) : NULL;
    return g_intern_string(remark);
}

/* Takes `branch`. The values of sessions and the like are not even read. */
static bool add_subject(Learner *learner, SearchRound *round, size_t number, Family *branch,
                        GError **error)
{
    const CoverageLine *line = learner->coverage->lines->pdata[number];
    g_autoptr(Subject) subject =
        subject_new(branch != NULL ? branch : line->family, &learner->coverage->strays);
    SubjectOrigin origin = {.line = number, .branch = branch};
    bool is_state = words_find_state(bytes_of_string(subject->words), NULL).is_certain;
    bool has_room = round->subjects->len < MOST_SUBJECTS;
    bool is_read = is_state || !has_room ||
                   specimens_read(subject, branch == NULL ? line->type : NULL,
                                  learner->setup->cache, &origin.members, error);
    if (branch == NULL)
        learner_lesson(learner, number)->remark =
            has_room ? remark_on(subject, line->type) : "not searched: there are too many families";
    if (subject->count > 0) {
        g_ptr_array_add(round->subjects, g_steal_pointer(&subject));
        g_array_append_val(round->origins, origin);
    } else {
        g_clear_pointer(&origin.branch, family_free);
        key_set_clear(&origin.members);
    }
    return is_read;
}

/* ---- Branches: grouping took for data what may be the name of a family ---- */

static GPtrArray *split_at(const Family *family, const KeySet *keys, unsigned atom, size_t most)
{
    g_autoptr(GPtrArray) branches = g_ptr_array_new_with_free_func((GDestroyNotify)family_free);
    g_autoptr(GArray) atoms = g_array_copy(family->atoms);
    KeySet texts = {0};
    for (unsigned i = 0; i < MIN(family->members->len, KEYS_SPLIT) && texts.count <= most; i++) {
        unsigned number = g_array_index(family->members, unsigned, i);
        Bytes key = key_set_at(keys, number);
        size_t cuts[MOST_ATOMS + 1];
        if (!family_cut(family, key, cuts))
            continue;
        Atom fixed = {ATOM_WORD, bytes_of(key.data + cuts[atom], cuts[atom + 1] - cuts[atom])};
        g_array_index(atoms, Atom, atom) = fixed;
        size_t branch = key_set_add(&texts, fixed.text);
        if (branch == branches->len)
            g_ptr_array_add(branches, family_new(atoms));
        g_array_append_val(((Family *)branches->pdata[branch])->members, number);
    }
    key_set_clear(&texts);
    return branches->len <= most ? g_steal_pointer(&branches) : NULL;
}

/* By the first variable that has few values; or NULL. `has_rows` if its parts are in some table. */
static GPtrArray *split(const Learner *learner, const Family *family, bool has_rows)
{
    unsigned variables = 0;
    for (unsigned i = 0; i < family->atoms->len; i++)
        variables += atom_is_variable(g_array_index(family->atoms, Atom, i).kind);
    bool may_be_constants = variables == 1 && !has_rows && learner->setup->may_show_keys;
    for (unsigned i = 0; i < family->atoms->len && variables > 0; i++) {
        AtomKind kind = g_array_index(family->atoms, Atom, i).kind;
        variables -= atom_is_variable(kind);
        bool is_constant = may_be_constants && kind == ATOM_TEXT;
        if (!is_constant && (variables == 0 || (kind != ATOM_TEXT && kind != ATOM_INTEGER)))
            continue;
        size_t most = is_constant ? MOST_CONSTANTS : MIN(family->members->len / 3, MOST_BRANCHES);
        GPtrArray *branches = split_at(family, &learner->coverage->strays, i, most);
        if (branches != NULL)
            return branches;
    }
    return NULL;
}

/* Whether a key of it would be printed, with something in it that could be a secret. */
static bool could_tell_secret(const Family *branch)
{
    for (unsigned i = 0; i < branch->atoms->len; i++) {
        const Atom *atom = &g_array_index(branch->atoms, Atom, i);
        for (Bytes rest = atom->text; atom->kind == ATOM_WORD && rest.len > 0;) {
            Atom inner = atom_read(rest);
            if (inner.kind == ATOM_RANDOM || inner.kind > ATOM_INTEGER ||
                (inner.kind == ATOM_WORD && word_is_jumbled(inner.text)))
                return true;
            rest = bytes_after(rest, inner.text.len);
        }
    }
    return false;
}

static bool add_branches(Learner *learner, SearchRound *round, size_t line, const GPtrArray *trials,
                         GError **error)
{
    bool has_rows = false;
    for (unsigned i = 0; i < trials->len; i++)
        has_rows |= ((const Trial *)trials->pdata[i])->binding_count > 0 &&
                    ((const Trial *)trials->pdata[i])->matched * 2 >
                        ((const Trial *)trials->pdata[i])->subject->count;
    g_autoptr(GPtrArray) branches = split(
        learner, ((const CoverageLine *)learner->coverage->lines->pdata[line])->family, has_rows);
    while (branches != NULL && branches->len > 0) {
        Family *branch = g_ptr_array_steal_index(branches, 0);
        if (could_tell_secret(branch))
            family_free(branch);
        else if (!add_subject(learner, round, line, branch, error))
            return false;
    }
    return true;
}

/* ---- The rounds ---- */

static void settle_members(Learner *learner, const KeySet *members)
{
    const Coverage *coverage = learner->coverage;
    g_autofree bool *is_member = g_new0(bool, coverage->strays.count + 1);
    for (size_t i = 0; i < members->count; i++)
        is_member[MIN(key_set_find(&coverage->strays, key_set_at(members, i)),
                      coverage->strays.count)] = true;
    for (size_t i = 0; i < coverage->uncovered; i++) {
        const GArray *numbers = ((const CoverageLine *)coverage->lines->pdata[i])->family->members;
        for (unsigned j = 0; j < numbers->len; j++) {
            if (!is_member[g_array_index(numbers, unsigned, j)])
                continue;
            learner_lesson(learner, i)->is_settled = true;
            learner_lesson(learner, i)->remark = "tag sets name its keys";
        }
    }
}

static void keep_sure_ones(Learner *learner, Drafts *drafts, SearchRound *round,
                           const TableSearch *search)
{
    g_autofree size_t *explained = g_new0(size_t, learner->coverage->uncovered);
    for (unsigned i = 0; i < round->origins->len; i++) {
        SubjectOrigin *origin = &g_array_index(round->origins, SubjectOrigin, i);
        g_auto(Verdict) verdict = verdict_reach(search->trials->pdata[i]);
        origin->is_settled = verdict.trials->len > 0 && verdict.doubt == NULL;
        if (!origin->is_settled)
            continue;
        const Family *whole =
            ((const CoverageLine *)learner->coverage->lines->pdata[origin->line])->family;
        explained[origin->line] += (origin->branch != NULL ? origin->branch : whole)->members->len;
        drafts_add(drafts, origin->line, &verdict,
                   explained[origin->line] >= MIN(whole->members->len, KEYS_SPLIT));
        learner_lesson(learner, origin->line)->remark = NULL;
        if (origin->members.count > 0)
            settle_members(learner, &origin->members);
    }
}

static bool is_partly_settled(const SearchRound *branches, size_t line)
{
    for (unsigned i = 0; i < branches->origins->len; i++) {
        const SubjectOrigin *origin = &g_array_index(branches->origins, SubjectOrigin, i);
        if (origin->line == line && origin->is_settled)
            return true;
    }
    return false;
}

bool learn_families(Learner *learner, GError **error)
{
    g_auto(SearchRound) wholes = round_new(), branches = round_new();
    for (size_t i = 0; i < learner->coverage->uncovered; i++)
        if (!learner_lesson(learner, i)->is_settled &&
            !add_subject(learner, &wholes, i, NULL, error))
            return false;
    if (wholes.subjects->len == 0)
        return true;
    if (learner_reader(learner, error) == NULL)
        return false;
    g_autoptr(Drafts) drafts = drafts_new(learner);
    g_autoptr(TableSearch) first = search_tables(learner->reader, wholes.subjects);
    keep_sure_ones(learner, drafts, &wholes, first);
    for (unsigned i = 0; i < wholes.origins->len; i++) {
        const SubjectOrigin *origin = &g_array_index(wholes.origins, SubjectOrigin, i);
        if (!origin->is_settled &&
            !add_branches(learner, &branches, origin->line, first->trials->pdata[i], error))
            return false;
    }
    g_autoptr(TableSearch) second = search_tables(learner->reader, branches.subjects);
    keep_sure_ones(learner, drafts, &branches, second);
    /* A branch's fixed part may be data, so only whole families are shown in doubt. */
    for (unsigned i = 0; i < wholes.origins->len; i++) {
        const SubjectOrigin *origin = &g_array_index(wholes.origins, SubjectOrigin, i);
        if (origin->is_settled || is_partly_settled(&branches, origin->line) ||
            learner_lesson(learner, origin->line)->is_settled)
            continue;
        g_auto(Verdict) verdict = verdict_reach(first->trials->pdata[i]);
        drafts_add(drafts, origin->line, &verdict, true);
    }
    drafts_propose(drafts);
    return true;
}
