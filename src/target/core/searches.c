#include "searches.h"

#include "actions.h"
#include "deferrals.h"
#include "deletes.h"
#include "indexes.h"
#include "probes.h"
#include "refreshes.h"
#include "sets.h"

/* A change with more keys than this on a node is a sweep, and so is paced. */
#define MOST_FOUND 10000
/* About what a compiled sweep takes. */
#define SWEEP_WEIGHT 1024

typedef struct {
    KeyOwner *keys;
    size_t template;
    bool is_swept; /* after all, on some node */
} WildcardChange;

/* One record's, on all nodes. */
typedef struct {
    Work work;
    RecordPass *pass;
    SearchPlan plan;
    uint64_t moment;
    uint64_t routing;
    GArray *wildcards; /* of WildcardChange */
    GArray *spelled;   /* of size_t: the templates of its keys that have other spellings */
} RecordSearch;

/* The same on one node. It lasts until the keys that it has found are deleted. */
typedef struct {
    Work work;
    Node *node;
    size_t weight;
} NodeSearch;

typedef struct NodeSearches {
    GQueue waiting[2]; /* of NodeSearch, by whether they need a thorough answer */
    size_t weight;
    int64_t moved_at; /* when one last ended, or the first began */
} NodeSearches;

static const Filing *filing_at(const Target *target, size_t template)
{
    return target->filings->pdata[template];
}

static RecordSearch *record_of(const NodeSearch *search)
{
    return (RecordSearch *)search->work.parent;
}

/* A first pass proves nothing, since its settle pass is still to come. */
static bool is_thorough(const RecordSearch *search)
{
    return search->pass->pass != PASS_FIRST;
}

bool record_has_spellings(const Pb__Record *record)
{
    for (size_t i = 0; i < record->n_keys; i++)
        if (record->keys[i]->folding != 0)
            return true;
    return false;
}

bool searches_take(const Pb__Record *record, const Pb__Sweep *sweep)
{
    return record->kind == PB__RECORD__KIND__CHANGES && sweep_lacks_only_wildcards(sweep);
}

/* ---- Room ---- */

static bool is_full(const Node *node)
{
    return node->searches != NULL && node->searches->weight >= QUEUE_LIMIT;
}

static bool has_stalled(const Target *target, const Node *node)
{
    return is_full(node) && target->time.now >= node->searches->moved_at + STALL;
}

bool searches_have_room(const Target *target)
{
    for (int i = 0; i < (int)nodes_count(target); i++)
        if (is_full(nodes_at(target, i)) && !has_stalled(target, nodes_at(target, i)))
            return false;
    return true;
}

/* ---- What an index cannot answer ---- */

/* On a cluster, a key that one node has missed may be on any other by the time of the next try. */
static const char *label_for_later(const Target *target, const Node *node)
{
    return nodes_keys_move(target) || nodes_count(target) == 1 ? "" : node->label;
}

static void defer(Target *target, const RecordSearch *search, const Node *node,
                  Pb__Deferral__Kind kind, size_t template)
{
    if (!search->plan.is_early)
        deferrals_add(target, search->work.partition, kind,
                      filing_at(target, template)->mapping->name, label_for_later(target, node),
                      search->pass->offset);
}

static void sweep(Target *target, RecordSearch *search, WildcardChange *change, const char *label)
{
    if (search->plan.is_early)
        return;
    if (!change->is_swept && search->pass->pass == PASS_SETTLE)
        sweeps_count(target, change->keys->sweep, change->keys->sweep->cause);
    if (!change->is_swept || label[0] != '\0')
        sweeps_add(target, change->keys->sweep, search->plan.origin, nodes_find(target, label),
                   NULL);
    change->is_swept = true;
}

/* A build takes no longer than a sweep's scan, so a change may as well wait for it. */
static void pass_on_wildcard(Target *target, RecordSearch *search, const Node *node,
                             WildcardChange *change)
{
    if (indexes_state(target, node, change->template) <= INDEX_COMING)
        defer(target, search, node, PB__DEFERRAL__KIND__WILDCARDS, change->template);
    else
        sweep(target, search, change, label_for_later(target, node));
}

static void pass_on_spellings(Target *target, const RecordSearch *search, const Node *node,
                              size_t template)
{
    if (indexes_state(target, node, template) != INDEX_NONE)
        defer(target, search, node, PB__DEFERRAL__KIND__SPELLINGS, template);
}

static bool is_ready_on(const Target *target, const Node *node, const Pb__Deferral *deferral)
{
    bool is_for_wildcards = deferral->kind != PB__DEFERRAL__KIND__SPELLINGS;
    for (size_t i = 0; i < target->filings->len; i++) {
        const Filing *filing = filing_at(target, i);
        if (template_has_wildcard(filing->template) != is_for_wildcards ||
            !g_str_equal(filing->mapping->name, deferral->mapping) || !indexes_want(target, i))
            continue;
        IndexState state = indexes_state(target, node, i);
        if (state == INDEX_COMING || (state == INDEX_UNSTEADY && !is_for_wildcards))
            return false;
    }
    return !is_full(node);
}

/* Whether some keys may have no node just now. */
static bool lacks_nodes(const Target *target)
{
    return nodes_topology(target) == NULL ||
           (nodes_keys_move(target) &&
            !slot_set_is_empty(&nodes_at(target, TOPOLOGY_NO_NODE)->units));
}

static bool is_in_scope(const Target *target, int only, int index)
{
    if (index == TOPOLOGY_NO_NODE)
        return lacks_nodes(target);
    return only == TOPOLOGY_NO_NODE || only == index || nodes_keys_move(target);
}

static bool is_ready(Target *target, const Pb__Deferral *deferral)
{
    if (deferral->kind == PB__DEFERRAL__KIND__SETS)
        return true;
    int only = nodes_find(target, deferral->node);
    for (int i = TOPOLOGY_NO_NODE; i < (int)nodes_count(target); i++)
        if (is_in_scope(target, only, i) && !is_ready_on(target, nodes_at(target, i), deferral))
            return false;
    return true;
}

/* ---- Answers ---- */

typedef struct {
    Batch *batch;
    GQuark mapping;
    Bytes field;
    const Pb__Members *members; /* or NULL */
} FoundKeys;

static void add_found(void *data, Bytes key)
{
    FoundKeys *found = data;
    if (found->batch == NULL)
        found->batch = batch_new();
    batch_add_key(found->batch, found->mapping, key, found->field);
    batch_mark_sets(found->batch, found->mapping, found->members);
}

static bool concerns(const RecordSearch *search, const char *mapping)
{
    return search->plan.mapping == NULL || g_str_equal(search->plan.mapping, mapping);
}

/* False if there are too many. */
static bool find_wildcard(const Node *node, const WildcardChange *change, FoundKeys *found)
{
    const KeyIndex *index = indexes_get(node, change->template);
    found->mapping = g_quark_from_string(change->keys->sweep->mapping);
    found->field = change->keys->field != NULL ? shape_prefix(change->keys->field) : NO_FIELD;
    found->members = change->keys->sweep->members;
    return index == NULL || key_index_find(index, change->keys, MOST_FOUND, add_found, found);
}

static void find_spellings(const RecordSearch *search, const KeyIndex *index, FoundKeys *found)
{
    const Pb__Record *record = search->pass->record;
    if (index == NULL || index->entries.count == 0)
        return;
    const char *mapping = index->filing->mapping->name;
    found->mapping = g_quark_from_string(mapping);
    for (RecordKeys keys = {.record = record}; record_next_key(&keys);) {
        Folding folding = record->keys[keys.group]->folding;
        found->field = keys.field;
        found->members = record->keys[keys.group]->members;
        if (folding != 0 && g_str_equal(keys.mapping, mapping))
            key_index_find_spellings(index, keys.key, folding, add_found, found);
    }
}

static void delete_found(Target *target, NodeSearch *search, const Batch *keys)
{
    RecordPass *pass = record_pass_of_batch(&search->work, record_of(search)->pass, keys);
    search->weight += pass->weight;
    search->node->searches->weight += pass->weight;
    g_autofree KeyMask *all = key_mask_new_full(pass->key_count);
    sets_take(target, pass, all);
    refreshes_take(target, pass, all); /* one may be the row's new spelling */
    deletes_send(target, pass, all, nodes_find(target, label_for_later(target, search->node)),
                 false);
    work_end_part(target, &pass->work);
}

/* An index that is not whole is searched too: what it does know need not wait. */
static void answer(Target *target, NodeSearch *own)
{
    RecordSearch *search = record_of(own);
    const Node *node = own->node;
    bool is_heard = node->state != NODE_RETIRED && search->routing == nodes_routing(target);
    FoundKeys found = {0};
    for (size_t i = 0; i < search->wildcards->len; i++) {
        WildcardChange *change = &g_array_index(search->wildcards, WildcardChange, i);
        if (!find_wildcard(node, change, &found))
            sweep(target, search, change, label_for_later(target, node));
        else if (!is_heard || !indexes_were_whole(target, node, change->template, search->moment))
            pass_on_wildcard(target, search, node, change);
    }
    for (size_t i = 0; i < search->spelled->len; i++) {
        size_t template = g_array_index(search->spelled, size_t, i);
        find_spellings(search, indexes_get(node, template), &found);
        if (!is_heard || !indexes_were_whole(target, node, template, search->moment))
            pass_on_spellings(target, search, node, template);
    }
    if (found.batch != NULL)
        delete_found(target, own, found.batch);
    batch_free(found.batch);
}

static void answer_waiting(Target *target, Node *node)
{
    for (int thorough = 0; node->searches != NULL && thorough <= 1; thorough++) {
        GQueue *waiting = &node->searches->waiting[thorough];
        for (NodeSearch *search; (search = g_queue_peek_head(waiting)) != NULL &&
                                 indexes_have_answer(node, thorough, record_of(search)->moment);) {
            g_queue_pop_head(waiting);
            if (!partition_is_dropped(search->work.partition))
                answer(target, search);
            work_end_part(target, &search->work);
        }
    }
}

void searches_abandon(Target *target, Node *node)
{
    indexes_abandon(target, node);
    answer_waiting(target, node);
}

void searches_tend(Target *target)
{
    for (int i = 0; i < (int)nodes_count(target); i++) {
        Node *node = nodes_at(target, i);
        answer_waiting(target, node);
        if (is_full(node)) /* the passes that wait for it go on then */
            is_due(target, node->searches->moved_at + STALL);
    }
    for (Partition *each = NULL; partition_next(target, &each);)
        deferrals_tend(target, each, is_ready);
}

/* ---- Questions ---- */

static void end_node_search(Target *target, Work *work)
{
    NodeSearch *search = (NodeSearch *)work;
    search->node->searches->weight -= search->weight;
    search->node->searches->moved_at = target->time.now;
    node_unref(search->node);
}

static void ask(Target *target, RecordSearch *search, Node *node)
{
    if (!node_is_up(node) || has_stalled(target, node)) {
        for (size_t i = 0; i < search->wildcards->len; i++)
            pass_on_wildcard(target, search, node,
                             &g_array_index(search->wildcards, WildcardChange, i));
        for (size_t i = 0; i < search->spelled->len; i++)
            pass_on_spellings(target, search, node, g_array_index(search->spelled, size_t, i));
        return;
    }
    if (node->searches == NULL)
        node->searches = g_new0(NodeSearches, 1);
    if (node->searches->weight == 0)
        node->searches->moved_at = target->time.now;
    NodeSearch *own = g_new(NodeSearch, 1);
    *own = (NodeSearch){.node = node_ref(node),
                        .weight =
                            search->pass->weight + (size_t)search->wildcards->len * SWEEP_WEIGHT};
    work_begin(&own->work, search->work.partition, &search->work, end_node_search);
    node->searches->weight += own->weight;
    g_queue_push_tail(&node->searches->waiting[is_thorough(search)], own);
    indexes_ask(node, is_thorough(search));
}

static bool has_index_somewhere(const Target *target, const RecordSearch *search, size_t template)
{
    for (int i = TOPOLOGY_NO_NODE; i < (int)nodes_count(target); i++)
        if (is_in_scope(target, search->plan.node, i) &&
            indexes_state(target, nodes_at(target, i), template) != INDEX_NONE)
            return true;
    return false;
}

/* False if it is malformed. */
static bool add_wildcard(Target *target, RecordSearch *search, Pb__Sweep *message, GError **error)
{
    g_autoptr(KeyOwner) keys = key_owner_borrow(message, target->config->mappings, error);
    if (keys == NULL)
        return false;
    int template = filings_find(target->filings, keys);
    WildcardChange change = {keys, template, false};
    if (template >= 0)
        indexes_learn(target, template, message->folding);
    if (template <0 || !template_has_wildcard(filing_at(target, template)->template) ||
                  !has_index_somewhere(target, search, template)) {
        sweep(target, search, &change, nodes_at(target, search->plan.node)->label);
        return true;
    }
    change.keys = g_steal_pointer(&keys);
    g_array_append_val(search->wildcards, change);
    return true;
}

static void add_spelled(Target *target, RecordSearch *search)
{
    const Pb__Record *record = search->pass->record;
    for (RecordKeys keys = {.record = record}; record_next_key(&keys);) {
        Folding folding = record->keys[keys.group]->folding;
        int found = folding != 0 && concerns(search, keys.mapping)
                        ? filings_find_key(target->filings, keys.mapping, keys.key)
                        : -1;
        if (found < 0)
            continue;
        size_t template = found, place = 0;
        indexes_learn(target, template, folding);
        while (place < search->spelled->len &&
               g_array_index(search->spelled, size_t, place) != template)
            place++;
        if (place == search->spelled->len)
            g_array_append_val(search->spelled, template);
    }
}

static void end_record_search(G_GNUC_UNUSED Target *target, Work *work)
{
    RecordSearch *search = (RecordSearch *)work;
    for (size_t i = 0; i < search->wildcards->len; i++)
        key_owner_free(g_array_index(search->wildcards, WildcardChange, i).keys);
    g_array_unref(search->wildcards);
    g_array_unref(search->spelled);
}

bool searches_begin(Target *target, RecordPass *pass, SearchPlan plan, GError **error)
{
    const Pb__Record *record = pass->record;
    Partition *partition = pass->work.partition;
    plan.of_spellings &= record_has_spellings(record);
    plan.of_wildcards &= record->n_sweeps > 0 && partition->number == 0;
    if (!plan.of_spellings && !plan.of_wildcards)
        return true;
    /* A node's keys may be named by sets on any other. */
    if (sets_are_in(target, record))
        plan.node = TOPOLOGY_NO_NODE;
    RecordSearch *search = g_new(RecordSearch, 1);
    *search = (RecordSearch){.pass = pass,
                             .plan = plan,
                             .moment = indexes_moment(target),
                             .routing = nodes_routing(target),
                             .wildcards = g_array_new(false, false, sizeof(WildcardChange)),
                             .spelled = g_array_new(false, false, sizeof(size_t))};
    work_begin(&search->work, partition, &pass->work, end_record_search);
    bool is_sound = true;
    for (size_t i = 0; plan.of_wildcards && i < record->n_sweeps; i++)
        if (searches_take(record, record->sweeps[i]) &&
            concerns(search, record->sweeps[i]->mapping))
            is_sound &= add_wildcard(target, search, record->sweeps[i], is_sound ? error : NULL);
    if (plan.of_spellings)
        add_spelled(target, search);
    bool has_questions = search->wildcards->len + search->spelled->len > 0;
    /* A key that a node brings back may be one that no search found. */
    if (has_questions && is_thorough(search))
        probes_acknowledge(target, partition, NULL, pass->offset + 1);
    for (int i = TOPOLOGY_NO_NODE; has_questions && i < (int)nodes_count(target); i++)
        if (is_in_scope(target, plan.node, i))
            ask(target, search, nodes_at(target, i));
    work_end_part(target, &search->work);
    return is_sound;
}
