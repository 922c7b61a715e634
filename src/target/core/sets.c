#include "sets.h"

#include "actions.h"
#include "cachetail/base/hash.h"
#include "cachetail/base/message.h"
#include "cachetail/base/pacer.h"
#include "cachetail/mapping/filing.h"
#include "deferrals.h"
#include "deletes.h"
#include "probes.h"

/* A job asks for about this many members, of up to this many sets. Redis waits between two jobs, so
 * they are large, and serves nobody else during a page, so those are not. */
#define MEMBERS_PER_JOB 4000
#define MEMBERS_PER_PAGE 1000
#define SETS_PER_JOB 512
/* So that Redis has the next while the pages of one are looked at. */
#define MOST_JOBS 2
/* The bytes that may wait for the sets of one node, for each of `most_members`: 4 MB in all. */
#define ROOM_PER_MEMBER 400
#define EXPANSION_OVERHEAD 256

typedef enum {
    EXPANSION_FIRST,    /* it may be dropped, since the settle pass is still to come */
    EXPANSION_PROMPT,   /* it is deferred if the set turns out to be large */
    EXPANSION_DEFERRED, /* it goes to the end, at sweep_rate */
} ExpansionKind;

/* What the mapping's sets mean, as some records say it. */
typedef struct {
    GQuark mapping;
    MemberOwner *owner; /* or NULL, and why */
    char *fault;
} SetRule;

/* Passes whose sets are alike in all this share an expansion. */
typedef struct {
    Partition *partition;
    ExpansionKind kind;
    const SetRule *rule;
    int copy; /* with `all`, the index of the node that is asked; or else TOPOLOGY_NO_NODE */
    Bytes key;
} SetName;

/* One reading of one set, from its first page to its last. It ends when the deletes have. */
typedef struct Expansion {
    Work work;
    SetName name;
    GPtrArray *passes; /* of RecordPass: it is a part of each */
    bool has_begun;    /* so a pass that comes now needs another */
    struct Expansion *successor;
    Node *node; /* that bears its weight while it is read; or NULL */
    size_t weight;

    uint64_t cursor;
    char *server; /* that gave the cursor */
    size_t members;
    int64_t due_at; /* under sweep_rate */

    unsigned attempts;
    int64_t failing_since; /* or NEVER */
    char *error;
    uint8_t text[]; /* of the key */
} Expansion;

typedef struct NodeSets {
    GQueue ready; /* these three are of Expansion */
    GQueue paced; /* those that were deferred */
    GQueue held;  /* to be tried again */
    unsigned jobs;
    size_t weight;
    size_t deferred_weight; /* is apart, so that those hold up no others */
    int64_t moved_at; /* when a reading that was not deferred last ended, or the first began */
    int64_t retry_at;
    Backoff backoff;
} NodeSets;

typedef struct Sets {
    GHashTable *configured; /* from a name to the Mapping, for those with `members` */
    GHashTable *rules;      /* from a name and its packed Members to a SetRule */
    GHashTable *latest;     /* from a SetName to its last Expansion, until that has been read */
    int64_t pace;
    Batch *members;    /* of some pages of the job in hand */
    Expansion *holder; /* that lasts until those are deleted; or NULL */
    GString *scratch;
} Sets;

static guint hash_name(const void *name)
{
    return (guint)bytes_hash(((const SetName *)name)->key);
}

static gboolean are_same_name(const void *left, const void *right)
{
    const SetName *a = left, *b = right;
    return a->partition == b->partition && a->kind == b->kind && a->rule == b->rule &&
           a->copy == b->copy && bytes_equal(a->key, b->key);
}

static void set_rule_free(void *data)
{
    SetRule *rule = data;
    member_owner_free(rule->owner);
    g_free(rule->fault);
    g_free(rule);
}

void sets_start(Target *target)
{
    Sets *sets = target->sets = g_new(Sets, 1);
    *sets = (Sets){.configured = g_hash_table_new(g_str_hash, g_str_equal),
                   .rules = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
                                                  (GDestroyNotify)g_bytes_unref, set_rule_free),
                   .latest = g_hash_table_new(hash_name, are_same_name),
                   .members = batch_new(),
                   .scratch = g_string_new(NULL)};
    for (size_t i = 0; i < target->config->mappings->len; i++) {
        Mapping *mapping = target->config->mappings->pdata[i];
        if (mapping->members != NULL)
            g_hash_table_insert(sets->configured, mapping->name, mapping);
    }
}

void sets_free(Target *target)
{
    Sets *sets = target->sets;
    g_assert(g_hash_table_size(sets->latest) == 0);
    g_hash_table_unref(sets->configured);
    g_hash_table_unref(sets->rules);
    g_hash_table_unref(sets->latest);
    batch_free(sets->members);
    g_string_free(sets->scratch, true);
    g_free(sets);
}

/* ---- Which keys are sets ---- */

static const Mapping *find_configured(const Target *target, const char *name)
{
    return g_hash_table_lookup(target->sets->configured, name);
}

static bool may_be_of_sets(const Target *target, const Pb__Keys *group)
{
    return group->members != NULL || find_configured(target, group->mapping) != NULL;
}

bool sets_are_in(const Target *target, const Pb__Record *record)
{
    bool found = false;
    for (size_t i = 0; i < record->n_keys; i++)
        found |= may_be_of_sets(target, record->keys[i]);
    for (size_t i = 0; i < record->n_sweeps; i++)
        found |= record->sweeps[i]->members != NULL ||
                 find_configured(target, record->sweeps[i]->mapping) != NULL;
    return found;
}

/* A record that does not say may be from before the mapping had `members`. The keys of a replay are
 * the members that could not be deleted. */
static const Pb__Members *members_of(const Target *target, const RecordKeys *key)
{
    const Pb__Members *members = key->record->keys[key->group]->members;
    const Mapping *mapping = members == NULL ? find_configured(target, key->mapping) : NULL;
    if (mapping != NULL && !key->record->replay && key->field.data == NULL &&
        filings_find_key(target->filings, key->mapping, key->key) >= 0)
        return mapping->members;
    return members;
}

static const SetRule *find_rule(Target *target, const char *mapping, const Pb__Members *members)
{
    GString *text = g_string_append_c(g_string_assign(target->sets->scratch, mapping), '\0');
    message_append(text, &members->base);
    g_autoptr(GBytes) name = g_bytes_new(text->str, text->len);
    SetRule *rule = g_hash_table_lookup(target->sets->rules, name);
    if (rule != NULL)
        return rule;
    g_autoptr(GError) error = NULL;
    rule = g_new0(SetRule, 1);
    rule->mapping = g_quark_from_string(mapping);
    rule->owner = member_owner_new(members, mapping, target->config->mappings, &error);
    rule->fault = error != NULL ? g_strdup(error->message) : NULL;
    g_hash_table_insert(target->sets->rules, g_steal_pointer(&name), rule);
    return rule;
}

/* ---- Room ---- */

static NodeSets *sets_of(Node *node)
{
    if (node->sets == NULL)
        node->sets = g_new0(NodeSets, 1);
    return node->sets;
}

static size_t *weight_of(Node *node, const Expansion *expansion)
{
    NodeSets *queues = sets_of(node);
    return expansion->name.kind == EXPANSION_DEFERRED ? &queues->deferred_weight : &queues->weight;
}

static size_t room(const Target *target)
{
    return target->config->most_members * ROOM_PER_MEMBER;
}

static bool is_full(const Target *target, const Node *node)
{
    return node->sets != NULL && node->sets->weight >= room(target);
}

static bool has_stalled(const Target *target, const Node *node)
{
    return is_full(target, node) && target->time.now >= node->sets->moved_at + STALL;
}

bool sets_have_room(const Target *target)
{
    for (int i = TOPOLOGY_NO_NODE; i < (int)nodes_count(target); i++)
        if (is_full(target, nodes_at(target, i)) && !has_stalled(target, nodes_at(target, i)))
            return false;
    return true;
}

bool sets_have_room_for_deferred(const Target *target)
{
    for (int i = TOPOLOGY_NO_NODE; i < (int)nodes_count(target); i++)
        if (nodes_at(target, i)->sets != NULL &&
            nodes_at(target, i)->sets->deferred_weight >= room(target))
            return false;
    return true;
}

static void dislodge(Expansion *expansion)
{
    if (expansion->node == NULL)
        return;
    *weight_of(expansion->node, expansion) -= expansion->weight;
    node_unref(g_steal_pointer(&expansion->node));
}

/* Moves its weight there. */
static void lodge(Target *target, Expansion *expansion, Node *node)
{
    if (sets_of(node)->weight == 0)
        node->sets->moved_at = target->time.now;
    *weight_of(node, expansion) += expansion->weight;
    node_ref(node);
    dislodge(expansion);
    expansion->node = node;
}

/* ---- Ending ---- */

static const char *mapping_of(const Expansion *expansion)
{
    return g_quark_to_string(expansion->name.rule->mapping);
}

static RecordPass *pass_at(const Expansion *expansion, size_t index)
{
    return expansion->passes->pdata[index];
}

static bool is_dropped(const Expansion *expansion)
{
    return partition_is_dropped(expansion->work.partition);
}

static void finish_expansion(Target *target, Work *work)
{
    Expansion *expansion = (Expansion *)work;
    for (size_t i = 0; i < expansion->passes->len; i++)
        work_end_part(target, &pass_at(expansion, i)->work);
    g_ptr_array_unref(expansion->passes);
    g_free(expansion->server);
    g_free(expansion->error);
}

static void end_reading(Target *target, Expansion *expansion)
{
    NodeSets *queues = expansion->node->sets;
    if (expansion->name.kind != EXPANSION_DEFERRED)
        queues->moved_at = target->time.now;
    if (expansion->successor != NULL) {
        lodge(target, expansion->successor, expansion->node);
        g_queue_push_tail(&queues->ready, expansion->successor);
    } else {
        g_hash_table_remove(target->sets->latest, &expansion->name);
    }
    dislodge(expansion);
    work_end_part(target, &expansion->work);
}

static void fail_passes(Target *target, const Expansion *expansion, Letter letter)
{
    if (expansion->name.kind == EXPANSION_FIRST || is_dropped(expansion))
        return;
    actions_log(target, LOG_LEVEL_ERROR,
                "gave up on some sets of mapping \"%s\", whose changes are now dead letters: %s",
                mapping_of(expansion), letter.error);
    letter.kind = LETTER_RANGE;
    letter.attempts = MAX(expansion->attempts, 1);
    for (size_t i = 0; i < expansion->passes->len; i++)
        record_pass_fail(target, pass_at(expansion, i), letter, NULL);
}

/* The letter names no key, since a trial of it would delete that. */
static void fail_sets(Target *target, Expansion *expansion, const char *refusal)
{
    fail_passes(target, expansion,
                (Letter){.mapping = mapping_of(expansion),
                         .error = refusal,
                         .first_failed = target->time.wall});
}

static void refuse(Target *target, Expansion *expansion, const char *refusal)
{
    fail_sets(target, expansion, refusal);
    end_reading(target, expansion);
}

static void give_up(Target *target, Expansion *expansion)
{
    Node *node = expansion->node;
    Letter letter = deletes_letter_for_outage(target, node, expansion->failing_since);
    letter.error = expansion->error != NULL ? expansion->error : letter.error;
    node->has_letters |= expansion->name.kind != EXPANSION_FIRST;
    fail_passes(target, expansion, letter);
    end_reading(target, expansion);
}

static void defer(Target *target, const RecordPass *pass, const SetRule *rule)
{
    if (pass->pass != PASS_FIRST)
        deferrals_add(target, pass->work.partition, PB__DEFERRAL__KIND__SETS,
                      g_quark_to_string(rule->mapping), "", pass->offset);
}

/* ---- Waiting ---- */

static Node *route(const Target *target, const SetName *name)
{
    const Topology *topology = nodes_topology(target);
    if (topology == NULL)
        return nodes_at(target, TOPOLOGY_NO_NODE);
    return nodes_at(target, name->copy != TOPOLOGY_NO_NODE ? name->copy
                                                           : topology_route(topology, name->key));
}

static void hold(Target *target, Expansion *expansion)
{
    int64_t now = target->time.now;
    expansion->failing_since = MIN(expansion->failing_since, now);
    if (expansion->node == nodes_at(target, TOPOLOGY_NO_NODE))
        nodes_look_again(target);
    if (node_is_given_up(target, expansion->node) ||
        now - expansion->failing_since >= target->config->give_up_after)
        give_up(target, expansion);
    else
        g_queue_push_tail(&expansion->node->sets->held, expansion);
}

/* Queues it for its next page, on the node that has its set now. */
static void place(Target *target, Expansion *expansion)
{
    if (is_dropped(expansion)) {
        end_reading(target, expansion);
        return;
    }
    lodge(target, expansion, route(target, &expansion->name));
    NodeSets *queues = expansion->node->sets;
    if (!node_is_up(expansion->node))
        hold(target, expansion);
    else if (expansion->name.kind == EXPANSION_DEFERRED)
        g_queue_push_tail(&queues->paced, expansion);
    else
        g_queue_push_tail(&queues->ready, expansion);
}

static void place_all(Target *target, GQueue *queue)
{
    GQueue taken = *queue;
    g_queue_init(queue);
    for (Expansion *expansion; (expansion = g_queue_pop_head(&taken)) != NULL;)
        place(target, expansion);
}

void sets_move_on(Target *target, Node *node)
{
    if (node->sets == NULL)
        return;
    place_all(target, &node->sets->held);
    place_all(target, &node->sets->paced);
    while (node->sets->ready.length > 0)
        place_all(target, &node->sets->ready);
}

/* ---- Beginning ---- */

static Expansion *expansion_new(Target *target, SetName name)
{
    Expansion *expansion = g_malloc(sizeof *expansion + name.key.len);
    *expansion = (Expansion){.name = name,
                             .passes = g_ptr_array_new(),
                             .weight = EXPANSION_OVERHEAD + name.key.len,
                             .failing_since = NEVER};
    expansion->name.key.data = memcpy(expansion->text, name.key.data, name.key.len);
    work_begin(&expansion->work, name.partition, NULL, finish_expansion);
    g_hash_table_replace(target->sets->latest, &expansion->name, expansion);
    return expansion;
}

static void expand(Target *target, RecordPass *pass, SetName name)
{
    Node *node = route(target, &name);
    Expansion *latest = g_hash_table_lookup(target->sets->latest, &name);
    /* A mapping has one deferred reread at a time. It began after all its records were due, and
     * lasts as long as this reading. */
    if (name.kind == EXPANSION_DEFERRED && latest != NULL)
        return;
    if (name.kind != EXPANSION_DEFERRED && has_stalled(target, node)) {
        defer(target, pass, name.rule);
        return;
    }
    Expansion *expansion =
        latest != NULL && !latest->has_begun ? latest : expansion_new(target, name);
    work_add_part(&pass->work);
    g_ptr_array_add(expansion->passes, pass);
    size_t weight = pass->weight / pass->key_count;
    expansion->weight += weight;
    if (expansion->node != NULL)
        *weight_of(expansion->node, expansion) += weight;
    else
        lodge(target, expansion, node);
    if (latest == NULL)
        place(target, expansion);
    else if (expansion != latest)
        latest->successor = expansion;
}

static ExpansionKind kind_for(const RecordPass *pass)
{
    if (pass->has_deferred_sets)
        return EXPANSION_DEFERRED;
    return pass->pass == PASS_FIRST ? EXPANSION_FIRST : EXPANSION_PROMPT;
}

static void expand_everywhere(Target *target, RecordPass *pass, const SetRule *rule, Bytes key)
{
    const RedisConfig *redis = &target->config->redis;
    SetName name = {pass->work.partition, kind_for(pass), rule, TOPOLOGY_NO_NODE, key};
    if (redis->mode == REDIS_ALL)
        for (name.copy = 0; name.copy < (int)redis->nodes.count; name.copy++)
            expand(target, pass, name);
    else
        expand(target, pass, name);
}

void sets_take(Target *target, RecordPass *pass, KeyMask *keys)
{
    if (!sets_are_in(target, pass->record))
        return;
    const SetRule *rule = NULL;
    const Pb__Keys *group = NULL;
    RecordKeys each = {.record = pass->record};
    for (size_t place = 0; record_next_key(&each); place++) {
        const Pb__Members *members = key_mask_has(keys, place) ? members_of(target, &each) : NULL;
        if (members == NULL)
            continue;
        key_mask_remove(keys, place);
        if (rule == NULL || group != pass->record->keys[each.group])
            rule = find_rule(target, each.mapping, members);
        group = pass->record->keys[each.group];
        expand_everywhere(target, pass, rule, each.key);
    }
    /* A key that a node brings back may be one that no set named when it was read. */
    if (rule != NULL && pass->pass != PASS_FIRST)
        probes_acknowledge(target, pass->work.partition, NULL, pass->offset + 1);
}

/* ---- Pages ---- */

/* Any one of the passes can stand for the keys, since each would read the whole set again. */
static RecordPass *last_pass(const Expansion *expansion)
{
    return pass_at(expansion, expansion->passes->len - 1);
}

/* The keys become a record of their own. */
static void delete_members(Target *target)
{
    Batch *members = target->sets->members;
    Expansion *holder = g_steal_pointer(&target->sets->holder);
    if (holder == NULL)
        return;
    if (!batch_is_empty(members)) {
        RecordPass *pass = record_pass_of_batch(&holder->work, last_pass(holder), members);
        pass->is_of_members = true;
        g_autofree KeyMask *all = key_mask_new_full(pass->key_count);
        deletes_send(target, pass, all, TOPOLOGY_NO_NODE, !pass->has_deferred_sets);
        work_end_part(target, &pass->work);
    }
    batch_reset(members);
    work_end_part(target, &holder->work);
}

/* Pages share that record if one expansion keeps the passes of all from ending. */
static bool holds_passes_of(const Expansion *holder, const Expansion *other)
{
    return holder != NULL && holder->name.rule == other->name.rule && other->passes->len == 1 &&
           last_pass(holder) == last_pass(other);
}

/* Returns how many keys it has added. */
static size_t gather_members(Target *target, Expansion *expansion, const ScanPage *page)
{
    Sets *sets = target->sets;
    if (!holds_passes_of(sets->holder, expansion)) {
        delete_members(target);
        sets->holder = expansion;
        work_add_part(&expansion->work);
    }
    const SetRule *rule = expansion->name.rule;
    size_t before = batch_count_keys(sets->members);
    for (size_t i = 0; i < page->count; i++) {
        if (!member_owner_spell(rule->owner, expansion->name.key, page->names[i], sets->scratch))
            continue;
        if (sets->scratch->len <= RECORD_KEY_LIMIT)
            batch_add_key(sets->members, rule->mapping, bytes_of_string(sets->scratch), NO_FIELD);
        else
            fail_sets(target, expansion,
                      "a member is over 64 kB long; only a sweep deletes such a key");
    }
    return batch_count_keys(sets->members) - before;
}

/* A cursor means something only on the server that gave it. */
static void take_page(Target *target, Expansion *expansion, const SetPage *set,
                      const char *identity)
{
    bool is_whole = expansion->cursor == 0 && set->scan.cursor == 0;
    g_autofree char *server =
        is_whole ? NULL : g_strdup_printf("%s %" PRIu64, identity, set->importer_session);
    bool starts_over = expansion->cursor != 0 && !g_str_equal(server, expansion->server);
    replace_text(&expansion->server, server);
    expansion->cursor = starts_over ? 0 : set->scan.cursor;
    expansion->members += set->page->count;
    expansion->failing_since = NEVER;
    size_t deleted = gather_members(target, expansion, set->page);
    bool is_large = expansion->members > target->config->most_members;
    if (expansion->cursor == 0 && !starts_over) {
        end_reading(target, expansion);
    } else if (is_large && expansion->name.kind != EXPANSION_DEFERRED) {
        for (size_t i = 0; i < expansion->passes->len; i++)
            defer(target, pass_at(expansion, i), expansion->name.rule);
        end_reading(target, expansion);
    } else {
        if (is_large)
            expansion->due_at = pace_reserve(&target->sets->pace, target->time.now,
                                             target->config->sweep_rate, deleted);
        place(target, expansion);
    }
}

static void take_outcome(Target *target, Expansion *expansion, const SetPage *set, const Job *job)
{
    expansion->attempts++;
    if (job->node->state == NODE_RETIRED || is_dropped(expansion)) {
        place(target, expansion);
    } else if (set->page != NULL) {
        take_page(target, expansion, set, job->identity);
    } else if (set->refusal == NULL || redis_classify(set->refusal) != REDIS_FAULT_REFUSED) {
        replace_text(&expansion->error, set->refusal != NULL ? set->refusal : job->error);
        hold(target, expansion);
    } else if (!g_str_has_prefix(set->refusal, "WRONGTYPE ")) {
        refuse(target, expansion, set->refusal);
    } else {
        actions_log(target, LOG_LEVEL_WARNING,
                    "a key of mapping \"%s\", which has `members`, is not a set, and is left alone",
                    mapping_of(expansion));
        end_reading(target, expansion);
    }
}

static void finish_reading(Target *target, Job *base)
{
    MembersJob *job = (MembersJob *)base;
    g_autofree Expansion **expansions = base->owner;
    NodeSets *queues = base->node->sets;
    queues->jobs--;
    if (base->error != NULL)
        queues->retry_at = target->time.now + backoff_draw(&queues->backoff, target->random);
    else if (queues->held.length == 0)
        queues->backoff = (Backoff){0};
    for (size_t i = 0; i < job->count; i++) {
        take_outcome(target, expansions[i], &job->sets[i], base);
        g_free(job->sets[i].page);
        g_free(job->sets[i].refusal);
    }
    delete_members(target);
    g_free(job->sets);
    if (base->node->state == NODE_RETIRED)
        sets_move_on(target, base->node);
}

/* Takes those at the head of the queue that are due, until `chosen` has `most`. */
static void choose(Target *target, GQueue *queue, GPtrArray *chosen, size_t most)
{
    for (Expansion *first; chosen->len < most && (first = g_queue_peek_head(queue)) != NULL &&
                           is_due(target, first->due_at);) {
        g_queue_pop_head(queue);
        if (is_dropped(first))
            end_reading(target, first);
        else if (first->name.rule->owner == NULL)
            refuse(target, first, first->name.rule->fault);
        else
            g_ptr_array_add(chosen, first);
    }
}

/* A set that was deferred cannot go on without a node, or it might never end. */
static void read_pages(Target *target, Node *node)
{
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    if (deletes_have_room_for_members(target, false))
        choose(target, &node->sets->paced, chosen, SETS_PER_JOB / 2);
    if (deletes_have_room_for_members(target, true))
        choose(target, &node->sets->ready, chosen, SETS_PER_JOB);
    size_t count = chosen->len;
    if (count == 0)
        return;
    Expansion **expansions = g_memdup2(chosen->pdata, count * sizeof(Expansion *));
    MembersJob *job = job_new(sizeof *job, JOB_MEMBERS, finish_reading, expansions);
    job->count = count;
    job->sets = g_new0(SetPage, count);
    for (size_t i = 0; i < count; i++) {
        expansions[i]->has_begun = true;
        job->sets[i].scan =
            (RedisScan){.of = expansions[i]->name.key,
                        .cursor = expansions[i]->cursor,
                        .kind = SCAN_OF_SET,
                        .page_size = MIN(MEMBERS_PER_JOB / count, MEMBERS_PER_PAGE)};
    }
    node->sets->jobs++;
    nodes_run(target, node, &job->job);
}

static void retry_held(Target *target, Node *node)
{
    if (node->sets->held.length > 0 && node_is_up(node) && is_due(target, node->sets->retry_at))
        place_all(target, &node->sets->held);
}

static void tend_node(Target *target, Node *node)
{
    NodeSets *queues = node->sets;
    while (!node_is_up(node) && queues->ready.length + queues->paced.length > 0)
        hold(target, g_queue_pop_head(queues->ready.length > 0 ? &queues->ready : &queues->paced));
    for (Expansion *first; (first = g_queue_peek_head(&queues->held)) != NULL &&
                           is_due(target, MIN(first->failing_since, node->failing_since) +
                                              target->config->give_up_after);)
        give_up(target, g_queue_pop_head(&queues->held));
    if (node_is_up(node) && queues->jobs < MOST_JOBS &&
        queues->weight + queues->deferred_weight > 0)
        read_pages(target, node);
    if (is_full(target, node)) /* the passes that wait for it go on then */
        is_due(target, queues->moved_at + STALL);
}

/* In two rounds, since a retry may hand a set to another node. */
void sets_tend(Target *target)
{
    for (int round = 0; round < 2; round++)
        for (int i = TOPOLOGY_NO_NODE; i < (int)nodes_count(target); i++)
            if (nodes_at(target, i)->sets != NULL)
                (round == 0 ? retry_held : tend_node)(target, nodes_at(target, i));
}
