#include "indexes.h"

#include "actions.h"
#include "cachetail/base/message.h"
#include "cachetail/redis/guard.h"
#include "cachetail/target/stored.h"
#include "partition.h"

/* Between two hearings while reports come, and between two thorough ones. */
#define LEAST_INTERVAL (20 * MILLISECOND)
#define MOST_DOUBTED 1000
#define REFUSED_RETRY MINUTE
#define TOO_LARGE_RETRY (10 * MINUTE)
/* Builds that follow each other keep Redis busy for a quarter of the time, up to this rest. */
#define REST_PER_BUILD 3
#define LONGEST_REST (10 * SECOND)
/* After so many losses with no build in between, nothing waits for the next. */
#define UNSTEADY_LOSSES 2

typedef enum {
    STAGE_UNUSED,
    STAGE_LACKING,
    STAGE_BUILDING,
    STAGE_WHOLE,
    STAGE_TOO_LARGE,
} IndexStage;

typedef struct {
    KeyIndex keys;
    IndexStage stage;
    uint64_t whole_since; /* a moment */
    int64_t retry_at;     /* once it is too large */
    const char *excess;   /* by what */
} TemplateIndex;

/* The scan for all indexes of a node that are STAGE_BUILDING. */
typedef struct {
    GString *pattern; /* NULL if there is none */
    uint64_t cursor;
    const ListJob *job; /* that is out and still of use, or NULL */
    bool is_spoiled;
    int64_t began_at;
    int64_t next_at;
} IndexBuild;

typedef struct NodeIndexes {
    char **prefixes; /* that are tracked, or NULL */
    /* What the last thorough hearing found. */
    char *identity;
    CommandCounts counts;
    ClusterHolding holding;

    SortedSet doubts; /* names that were reported, and so may be gone */
    IndexBuild build;

    uint64_t hearing; /* the moment of the one that is out, or 0 */
    /* These three go by whether it is thorough. */
    bool is_asked[2];
    uint64_t answered[2]; /* a moment */
    int64_t due_at[2];
    int64_t thorough_at;

    char *problem; /* the last loss, until a build has ended */
    unsigned losses;
    bool is_refused;
    int64_t retry_at;
    Backoff backoff;
    TemplateIndex templates[];
} NodeIndexes;

typedef struct Indexes {
    Folding *foldings; /* for each template */
    GArray *wanted;    /* of size_t: the templates that have ever needed an index */
    uint64_t moment;
    bool has_asked_for_shapes;
} Indexes;

static const Filing *filing_at(const Target *target, size_t template)
{
    return target->filings->pdata[template];
}

static bool has_wildcard(const Target *target, size_t template)
{
    return template_has_wildcard(filing_at(target, template)->template);
}

static size_t count_wanted(const Target *target)
{
    return target->indexes->wanted->len;
}

static size_t wanted_at(const Target *target, size_t place)
{
    return g_array_index(target->indexes->wanted, size_t, place);
}

static TemplateIndex *index_at(const Target *target, NodeIndexes *all, size_t place)
{
    return &all->templates[wanted_at(target, place)];
}

void indexes_start(Target *target)
{
    target->indexes = g_new(Indexes, 1);
    *target->indexes = (Indexes){.foldings = g_new0(Folding, target->filings->len),
                                 .wanted = g_array_new(false, false, sizeof(size_t))};
    for (size_t i = 0; i < target->filings->len; i++)
        if (has_wildcard(target, i))
            g_array_append_val(target->indexes->wanted, i);
}

void indexes_free(Target *target)
{
    g_array_unref(target->indexes->wanted);
    g_free(target->indexes->foldings);
    g_free(target->indexes);
}

/* ---- Which are wanted ---- */

void indexes_learn(Target *target, size_t template, Folding folding)
{
    Folding *known = &target->indexes->foldings[template];
    folding %= FOLDING_LIMIT;
    if (*known == 0 && folding != 0 && !has_wildcard(target, template))
        g_array_append_val(target->indexes->wanted, template);
    *known |= folding;
}

void indexes_learn_from(Target *target, const Pb__Sweep *sweep)
{
    g_autoptr(KeyOwner) keys =
        sweep->folding != 0 ? key_owner_new(sweep, target->config->mappings, NULL) : NULL;
    int template = keys != NULL ? filings_find(target->filings, keys) : -1;
    if (template >= 0)
        indexes_learn(target, template, sweep->folding);
}

/* Records say the same, so this only spares the first change its wait for a build. */
static void finish_reading_shapes(Target *target, Job *job)
{
    g_autoptr(GHashTable) values = ((ReadStateJob *)job)->values;
    g_autoptr(Pb__Record) shapes = shapes_unpack(values);
    for (size_t i = 0; shapes != NULL && i < shapes->n_sweeps; i++)
        indexes_learn_from(target, shapes->sweeps[i]);
}

static bool runs_a_partition(const Target *target)
{
    return partition_next(target, &(Partition *){NULL});
}

/* Sweeps are all in partition 0, and exact keys in any. */
bool indexes_want(const Target *target, size_t template)
{
    if (has_wildcard(target, template))
        return partition_find(target, 0) != NULL;
    return target->indexes->foldings[template] != 0 && runs_a_partition(target);
}

static const char *find_obstacle(const Target *target, size_t template)
{
    return target->config->index_bytes == 0 ? "index_megabytes is 0"
                                            : filing_obstacle(filing_at(target, template));
}

/* ---- How they fare ---- */

static bool is_live(const TemplateIndex *index)
{
    return index->stage != STAGE_UNUSED && index->stage != STAGE_TOO_LARGE;
}

static bool has_expected_slots(const Target *target, const Node *node)
{
    const ClusterHolding *holding = &node->indexes->holding;
    return !nodes_keys_move(target) ||
           (!holding->feeds_newcomer &&
            memcmp(&holding->owned, &node->units, sizeof(SlotSet)) == 0);
}

/* Sets *why, unless the index is whole. */
static IndexState judge(const Target *target, const Node *node, size_t template, const char **why)
{
    if ((*why = find_obstacle(target, template)) != NULL)
        return INDEX_NONE;
    const NodeIndexes *all = node->indexes;
    const TemplateIndex *index = all != NULL ? &all->templates[template] : NULL;
    if (index != NULL && (index->stage == STAGE_TOO_LARGE || all->is_refused)) {
        *why = all->is_refused ? all->problem : index->excess;
        return INDEX_NONE;
    }
    if (!node_is_up(node)) {
        *why = node->error != NULL ? node->error : "Redis does not answer";
        return nodes_topology(target) == NULL ? INDEX_COMING : INDEX_UNSTEADY;
    }
    if (index == NULL || index->stage != STAGE_WHOLE ||
        index->keys.folding != target->indexes->foldings[template]) {
        *why = all != NULL && all->problem != NULL ? all->problem : "its first scan has not ended";
        return all != NULL && all->losses >= UNSTEADY_LOSSES ? INDEX_UNSTEADY : INDEX_COMING;
    }
    *why = has_expected_slots(target, node) ? NULL : "slots are moving";
    return *why == NULL ? INDEX_WHOLE : INDEX_UNSTEADY;
}

IndexState indexes_state(const Target *target, const Node *node, size_t template)
{
    return judge(target, node, template, &(const char *){NULL});
}

uint64_t indexes_moment(Target *target)
{
    return ++target->indexes->moment;
}

void indexes_ask(Node *node, bool is_thorough)
{
    if (node->indexes != NULL)
        node->indexes->is_asked[is_thorough] = true;
}

bool indexes_have_answer(const Node *node, bool is_thorough, uint64_t moment)
{
    const NodeIndexes *all = node->indexes;
    return all == NULL || all->prefixes == NULL || all->answered[is_thorough] > moment;
}

const KeyIndex *indexes_get(const Node *node, size_t template)
{
    const NodeIndexes *all = node->indexes;
    return all != NULL && is_live(&all->templates[template]) ? &all->templates[template].keys
                                                             : NULL;
}

bool indexes_were_whole(const Target *target, const Node *node, size_t template, uint64_t moment)
{
    return indexes_state(target, node, template) == INDEX_WHOLE &&
           node->indexes->templates[template].whole_since < moment;
}

static void set_stage(Target *target, TemplateIndex *index, IndexStage stage)
{
    index->stage = stage;
    if (!is_live(index) || stage == STAGE_BUILDING)
        sorted_set_clear(&index->keys.entries);
    index->whole_since = indexes_moment(target);
    for (Partition *each = NULL; partition_next(target, &each);)
        each->has_changed = true;
    wake_at(target, target->time.now);
}

static size_t change_stages(Target *target, NodeIndexes *all, IndexStage from, IndexStage to)
{
    size_t count = 0;
    for (size_t i = 0; i < count_wanted(target); i++) {
        if (index_at(target, all, i)->stage != from)
            continue;
        count++;
        if (to != from)
            set_stage(target, index_at(target, all, i), to);
    }
    return count;
}

static bool has_stage(Target *target, NodeIndexes *all, IndexStage stage)
{
    return change_stages(target, all, stage, stage) > 0;
}

/* ---- Losses ---- */

static void end_build(Target *target, NodeIndexes *all, IndexStage outcome)
{
    IndexBuild *build = &all->build;
    if (build->pattern == NULL)
        return;
    change_stages(target, all, STAGE_BUILDING, outcome);
    g_string_free(build->pattern, true);
    int64_t now = target->time.now;
    *build = (IndexBuild){.next_at = now + CLAMP(REST_PER_BUILD * (now - build->began_at),
                                                 LEAST_INTERVAL, LONGEST_REST)};
}

/* A build goes on, although it will not count: while slots keep moving, it is all that there is. */
static void spoil(Target *target, NodeIndexes *all, const char *why)
{
    change_stages(target, all, STAGE_WHOLE, STAGE_LACKING);
    all->build.is_spoiled = true;
    all->losses++;
    replace_text(&all->problem, why);
}

static void lose(Target *target, const Node *node, const char *what)
{
    g_autofree char *why = g_strdup_printf("Redis %s: %s", node->address, what);
    if (has_stage(target, node->indexes, STAGE_WHOLE))
        actions_log(target, LOG_LEVEL_INFO, "the index of keys is built again: %s", why);
    spoil(target, node->indexes, why);
    end_build(target, node->indexes, STAGE_LACKING);
}

static void forget_tracker(Target *target, NodeIndexes *all)
{
    change_stages(target, all, STAGE_WHOLE, STAGE_LACKING);
    end_build(target, all, STAGE_LACKING);
    g_clear_pointer(&all->prefixes, g_strfreev);
    g_clear_pointer(&all->identity, g_free);
    sorted_set_clear(&all->doubts);
}

static void fail(Target *target, NodeIndexes *all, const char *why, bool is_refused)
{
    if (is_refused ? !all->is_refused : all->losses == 0)
        actions_log(target, is_refused ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "%s: %s",
                    is_refused ? "there can be no index of keys; see `cachetail status`"
                               : "the index of keys is built again",
                    why);
    spoil(target, all, why);
    end_build(target, all, STAGE_LACKING);
    all->is_refused = is_refused;
    all->retry_at = target->time.now +
                    (is_refused ? REFUSED_RETRY : backoff_draw(&all->backoff, target->random));
}

void indexes_abandon(Target *target, Node *node)
{
    if (node->indexes == NULL)
        return;
    forget_tracker(target, node->indexes);
    for (size_t i = 0; i < count_wanted(target); i++)
        set_stage(target, index_at(target, node->indexes, i), STAGE_UNUSED);
    g_free(node->indexes->problem);
    g_clear_pointer(&node->indexes, g_free);
}

/* ---- Memory ---- */

static void give_up(Target *target, TemplateIndex *index, const char *excess)
{
    actions_log(target, LOG_LEVEL_WARNING, "mapping \"%s\" has no index of %s: %s",
                index->keys.filing->mapping->name, template_text(index->keys.filing->template),
                excess);
    set_stage(target, index, STAGE_TOO_LARGE);
    index->retry_at = target->time.now + TOO_LARGE_RETRY;
    index->excess = excess;
}

/* Sets *largest to a live index, if there is one. */
static size_t measure_memory(const Target *target, TemplateIndex **largest)
{
    size_t memory = 0;
    for (size_t node = 0; node < nodes_count(target); node++) {
        NodeIndexes *all = nodes_at(target, (int)node)->indexes;
        memory += all != NULL ? all->doubts.memory : 0;
        for (size_t i = 0; all != NULL && i < count_wanted(target); i++) {
            TemplateIndex *index = index_at(target, all, i);
            memory += index->keys.entries.memory;
            if (is_live(index) &&
                (*largest == NULL || index->keys.entries.memory > (*largest)->keys.entries.memory))
                *largest = index;
        }
    }
    return memory;
}

/* Doubts go first: without them an index only keeps names that are gone. */
static void keep_to_limit(Target *target, NodeIndexes *all)
{
    for (TemplateIndex *largest = NULL;
         measure_memory(target, &largest) > (size_t)target->config->index_bytes && largest != NULL;
         largest = NULL) {
        if (all->doubts.count > 0)
            sorted_set_clear(&all->doubts);
        else
            give_up(target, largest, "its keys take more than index_megabytes");
    }
}

static void add_names(Target *target, NodeIndexes *all, const ScanPage *page, bool are_in_doubt)
{
    for (const Bytes *name = page->names; name < page->names + page->count; name++) {
        for (size_t i = 0; i < count_wanted(target); i++) {
            TemplateIndex *index = index_at(target, all, i);
            if (!is_live(index) || !key_index_add(&index->keys, *name))
                continue;
            if (name->len > RECORD_KEY_LIMIT)
                give_up(target, index, "one of its keys is longer than 64 KB");
            else if (are_in_doubt)
                sorted_set_add(&all->doubts, *name);
        }
    }
    if (page->count > 0)
        keep_to_limit(target, all);
}

/* ---- Prefixes ---- */

static bool is_under(char *const *prefixes, const char *text)
{
    for (; prefixes != NULL && *prefixes != NULL; prefixes++)
        if (g_str_has_prefix(text, *prefixes))
            return true;
    return false;
}

static int shortest_first(const void *a, const void *b)
{
    return (int)strlen(*(char *const *)a) - (int)strlen(*(char *const *)b);
}

/* Of the keys and guards of the live indexes. None starts with another, as Redis demands. */
static char **list_prefixes(const Target *target, NodeIndexes *all)
{
    static const char *const heads[] = {"", GUARD_PREFIX, GUARD_PREFIX "{"};
    g_autoptr(GPtrArray) each = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < count_wanted(target); i++) {
        const TemplateIndex *index = index_at(target, all, i);
        for (size_t head = 0; is_live(index) && head < G_N_ELEMENTS(heads); head++) {
            for (char **prefix = index->keys.filing->prefixes; *prefix != NULL; prefix++)
                g_ptr_array_add(each, g_strconcat(heads[head], *prefix, NULL));
        }
    }
    g_ptr_array_sort(each, shortest_first);
    char **prefixes = g_new0(char *, each->len + 1);
    for (size_t i = 0, count = 0; i < each->len; i++)
        if (!is_under(prefixes, each->pdata[i]))
            prefixes[count++] = g_strdup(each->pdata[i]);
    return prefixes;
}

static bool is_tracked(const Target *target, NodeIndexes *all)
{
    g_auto(GStrv) needed = list_prefixes(target, all);
    for (char **prefix = needed; *prefix != NULL; prefix++)
        if (!is_under(all->prefixes, *prefix))
            return false;
    return true;
}

/* A glob has no "or", so this lists what may stand at each of the first places. */
static GString *pattern_for(char *const *prefixes)
{
    GString *pattern = g_string_new(NULL);
    for (size_t at = 0; prefixes[0][at] != '\0'; at++) {
        bool is_listed[256] = {0};
        g_string_append_c(pattern, '[');
        for (char *const *prefix = prefixes; *prefix != NULL; prefix++) {
            if (!is_listed[(uint8_t)(*prefix)[at]])
                g_string_append_c(g_string_append_c(pattern, '\\'), (*prefix)[at]);
            is_listed[(uint8_t)(*prefix)[at]] = true;
        }
        g_string_append_c(pattern, ']');
    }
    return g_string_append_c(pattern, '*');
}

/* ---- Hearings ---- */

static void take_facts(Target *target, Node *node, const HearJob *job)
{
    NodeIndexes *all = node->indexes;
    const ClusterHolding *now = &job->holding;
    if (all->identity == NULL)
        all->identity = g_strdup(job->job.identity);
    else if (job->counts.swaps != all->counts.swaps)
        lose(target, node, "a SWAPDB has run");
    else if (job->counts.infos <= all->counts.infos)
        lose(target, node, "its statistics were reset, which could hide a SWAPDB");
    else if (now->epoch != all->holding.epoch ||
             memcmp(&now->owned, &all->holding.owned, sizeof(SlotSet)) != 0)
        spoil(target, all, "slots have moved");
    all->counts = job->counts;
    all->holding = *now;
    if (nodes_keys_move(target) && memcmp(&now->owned, &node->units, sizeof(SlotSet)) != 0)
        nodes_look_again(target);
}

static void check_identity(Target *target, Node *node, const Job *job)
{
    if (g_str_equal(job->identity, node->indexes->identity))
        return;
    lose(target, node, "it may have other data now");
    replace_text(&node->indexes->identity, job->identity);
}

/* What was absent goes before the reports are added, since those may be of later writes. */
static void take_hearing(Target *target, Node *node, const HearJob *job)
{
    NodeIndexes *all = node->indexes;
    if (job->is_thorough)
        take_facts(target, node, job);
    check_identity(target, node, &job->job);
    if (job->news.was_flushed)
        lose(target, node, "a database was flushed, and may have been loaded again");
    for (size_t name = 0; name < job->doubted->count; name++)
        for (size_t i = 0; key_mask_has(job->absent, name) && i < count_wanted(target); i++)
            if (is_live(index_at(target, all, i)))
                key_index_remove(&index_at(target, all, i)->keys, job->doubted->names[name]);
    add_names(target, all, job->news.names, true);

    int64_t now = target->time.now;
    if (job->is_thorough)
        all->due_at[true] = now + IDLE_INTERVAL;
    all->due_at[false] = now + (job->news.names->count > 0 ? LEAST_INTERVAL : BUSY_INTERVAL);
    if (!job->news.is_complete || all->doubts.count >= MOST_DOUBTED)
        all->due_at[false] = now;
    for (int is_thorough = 0; is_thorough <= job->is_thorough; is_thorough++) {
        if (job->news.is_complete)
            all->answered[is_thorough] = all->hearing;
        else
            all->is_asked[is_thorough] = true;
    }
}

static void finish_hearing(Target *target, Job *base)
{
    HearJob *job = (HearJob *)base;
    NodeIndexes *all = base->node->indexes;
    if (all != NULL && base->error != NULL && !job->closes) {
        fail(target, all, base->error, job->is_refused);
        forget_tracker(target, all);
    } else if (all != NULL && !job->closes) {
        if (job->prefixes != NULL)
            all->prefixes = g_steal_pointer(&job->prefixes);
        take_hearing(target, base->node, job);
    }
    if (all != NULL)
        all->hearing = 0;
    g_strfreev(job->prefixes);
    g_free(job->doubted);
    g_free(job->absent);
    g_free(job->news.names);
}

static ScanPage *take_doubts(NodeIndexes *all)
{
    Bytes names[MOST_DOUBTED];
    size_t count = 0;
    for (SortedWalk walk = sorted_set_walk(&all->doubts, bytes_of_text(""));
         count < MOST_DOUBTED && sorted_set_next(&walk);)
        names[count++] = walk.text;
    ScanPage *page = scan_page_new(names, count);
    for (size_t i = 0; i < count; i++)
        sorted_set_remove(&all->doubts, page->names[i]);
    return page;
}

/* Takes `prefixes`, which may be NULL. */
static void hear(Target *target, Node *node, bool is_thorough, char **prefixes)
{
    NodeIndexes *all = node->indexes;
    HearJob *job = job_new(sizeof *job, JOB_HEAR, finish_hearing, NULL);
    job->prefixes = prefixes;
    job->closes = prefixes != NULL && prefixes[0] == NULL;
    job->is_thorough = is_thorough;
    job->doubted = take_doubts(all);
    job->absent = key_mask_new(job->doubted->count);
    all->hearing = indexes_moment(target);
    all->is_asked[false] = all->is_asked[is_thorough] = false;
    if (is_thorough)
        all->thorough_at = target->time.now;
    nodes_run(target, node, &job->job);
}

/* Opens, replaces or closes the tracker, if the indexes need that. One that reports too much stays,
 * since another would cost a build. */
static bool fit_tracker(Target *target, Node *node)
{
    NodeIndexes *all = node->indexes;
    bool is_needed = false;
    for (size_t i = 0; i < count_wanted(target); i++)
        is_needed |= is_live(index_at(target, all, i));
    bool opens = has_stage(target, all, STAGE_LACKING) && is_due(target, all->retry_at) &&
                 !is_tracked(target, all);
    if (!opens && (is_needed || all->prefixes == NULL))
        return false;
    forget_tracker(target, all);
    hear(target, node, true, list_prefixes(target, all));
    return true;
}

static void tend_hearings(Target *target, Node *node)
{
    NodeIndexes *all = node->indexes;
    if (all->hearing != 0 || fit_tracker(target, node) || all->prefixes == NULL)
        return;
    if (is_due(target, all->is_asked[true] ? all->thorough_at + LEAST_INTERVAL : all->due_at[true]))
        hear(target, node, true, NULL);
    else if (all->is_asked[false] || is_due(target, all->due_at[false]))
        hear(target, node, false, NULL);
}

/* ---- Builds ---- */

static void take_page(Target *target, Node *node, const ListJob *job)
{
    NodeIndexes *all = node->indexes;
    add_names(target, all, job->page, false);
    all->build.cursor = job->scan.cursor;
    check_identity(target, node, &job->job);
    if (all->build.pattern == NULL || all->build.cursor != 0)
        return;
    if (!all->build.is_spoiled) {
        g_clear_pointer(&all->problem, g_free);
        all->losses = 0;
        all->is_refused = false;
        all->backoff = (Backoff){0};
    }
    end_build(target, all, all->build.is_spoiled ? STAGE_LACKING : STAGE_WHOLE);
}

static void finish_listing(Target *target, Job *base)
{
    ListJob *job = (ListJob *)base;
    NodeIndexes *all = base->node->indexes;
    if (all != NULL && all->build.job == job) {
        all->build.job = NULL;
        if (base->error == NULL)
            take_page(target, base->node, job);
        else
            fail(target, all, base->error,
                 job->refusal != NULL && redis_refusal_lasts(bytes_of_text(job->refusal)));
    }
    g_free(base->owner);
    g_free(job->page);
    g_free(job->refusal);
}

/* It begins only once writes are reported, so that no key falls between the two. */
static void tend_build(Target *target, Node *node)
{
    NodeIndexes *all = node->indexes;
    IndexBuild *build = &all->build;
    if (!has_stage(target, all, STAGE_BUILDING))
        end_build(target, all, STAGE_LACKING);
    if (build->pattern == NULL && has_stage(target, all, STAGE_LACKING) &&
        is_due(target, MAX(build->next_at, all->retry_at)) && is_tracked(target, all)) {
        change_stages(target, all, STAGE_LACKING, STAGE_BUILDING);
        *build = (IndexBuild){.pattern = pattern_for(all->prefixes), .began_at = target->time.now};
    }
    if (build->pattern == NULL || build->job != NULL)
        return;
    char *pattern = g_strdup(build->pattern->str);
    ListJob *job = job_new(sizeof *job, JOB_LIST, finish_listing, pattern);
    job->leaving_slot = NO_SLOT;
    job->scan = (RedisScan){.pattern = bytes_of_text(pattern), .cursor = build->cursor};
    build->job = job;
    nodes_run(target, node, &job->job);
}

static void follow_wants(Target *target, NodeIndexes *all)
{
    for (size_t i = 0; i < count_wanted(target); i++) {
        size_t template = wanted_at(target, i);
        TemplateIndex *index = &all->templates[template];
        Folding folding = target->indexes->foldings[template];
        bool is_wanted = indexes_want(target, template) && find_obstacle(target, template) == NULL;
        if (index->stage != STAGE_UNUSED &&
            (!is_wanted || index->keys.folding != folding ||
             (index->stage == STAGE_TOO_LARGE && is_due(target, index->retry_at))))
            set_stage(target, index, STAGE_UNUSED);
        if (index->stage == STAGE_UNUSED && is_wanted) {
            index->keys = (KeyIndex){.filing = filing_at(target, template), .folding = folding};
            set_stage(target, index, STAGE_LACKING);
        }
    }
}

void indexes_tend(Target *target)
{
    if (!target->indexes->has_asked_for_shapes && runs_a_partition(target)) {
        target->indexes->has_asked_for_shapes = true;
        actions_read_state(target, SHAPES_NAME, finish_reading_shapes, NULL);
    }
    for (size_t i = 0; count_wanted(target) > 0 && i < nodes_count(target); i++) {
        Node *node = nodes_at(target, (int)i);
        if (node->indexes == NULL)
            node->indexes =
                g_malloc0(sizeof(NodeIndexes) + target->filings->len * sizeof(TemplateIndex));
        follow_wants(target, node->indexes);
        if (node_is_up(node)) {
            tend_hearings(target, node);
            tend_build(target, node);
        } else if (node->indexes->prefixes != NULL && node->indexes->hearing == 0) {
            lose(target, node, "the connection broke");
            forget_tracker(target, node->indexes);
        }
    }
}

/* ---- What others ask ---- */

/* Its state is that of the node where it is worst. */
static Pb__IndexProgress describe(const Target *target, size_t template)
{
    const Filing *filing = filing_at(target, template);
    Pb__IndexProgress message = PB__INDEX_PROGRESS__INIT;
    message.mapping = filing->mapping->name;
    message.key = (char *)template_text(filing->template);
    IndexState worst = INDEX_WHOLE;
    for (int i = nodes_count(target) > 0 ? 0 : TOPOLOGY_NO_NODE; i < (int)nodes_count(target);
         i++) {
        const char *why = NULL;
        IndexState state = judge(target, nodes_at(target, i), template, &why);
        if (state > worst) {
            worst = state;
            message.reason = (char *)why;
        }
        const KeyIndex *index = indexes_get(nodes_at(target, i), template);
        message.keys += index != NULL ? index->entries.count : 0;
        message.bytes += index != NULL ? index->entries.memory : 0;
    }
    if (has_wildcard(target, template) && worst >= INDEX_UNSTEADY)
        message.state = PB__INDEX_PROGRESS__STATE__SCANNED;
    else if (worst == INDEX_NONE)
        message.state = PB__INDEX_PROGRESS__STATE__UNCOVERED;
    else if (worst != INDEX_WHOLE)
        message.state = PB__INDEX_PROGRESS__STATE__BUILDING;
    return message;
}

void indexes_save(const Target *target, GString *progress)
{
    for (size_t i = 0; i < count_wanted(target); i++) {
        if (!indexes_want(target, wanted_at(target, i)))
            continue;
        Pb__IndexProgress index = describe(target, wanted_at(target, i));
        Pb__Progress piece = PB__PROGRESS__INIT;
        piece.indexes = &(Pb__IndexProgress *){&index};
        piece.n_indexes = 1;
        message_append(progress, &piece.base);
    }
}

void indexes_measure(const Target *target, int64_t gauges[GAUGE_COUNT])
{
    gauges[GAUGE_INDEX_BYTES] = (int64_t)measure_memory(target, &(TemplateIndex *){NULL});
    for (size_t i = 0; i < count_wanted(target); i++)
        gauges[GAUGE_UNINDEXED] +=
            indexes_want(target, wanted_at(target, i)) &&
            describe(target, wanted_at(target, i)).state != PB__INDEX_PROGRESS__STATE__INDEXED;
}
