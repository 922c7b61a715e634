#include "replays.h"

#include "actions.h"
#include "dead_letters.h"
#include "nodes.h"

#define NEXT_REPLAY_BY_HAND 0
#define NEXT_REPLAY_IMMINENT 1

typedef enum {
    REPLAY_WAITING,
    REPLAY_TRYING,
    REPLAY_APPENDING,
} ReplayState;

/* One node's trials. A trial is only one more delete: its letter stays until the replay has been
 * settled. */
typedef struct {
    GArray *items;      /* of Invalidation */
    GPtrArray *letters; /* one for each item */
    char *own_key;      /* stands in for the keys of the node's ranges */
} Trials;

typedef struct Replays {
    ReplayState state;
    bool is_requested;
    uint64_t outages_ended;
    int64_t *after; /* for each partition, an offset that must be settled first */
    Instant due_at; /* NEVER until there are letters */
    int64_t began_at;

    /* The round in progress */
    GPtrArray *letters;
    GHashTable *held_back; /* some of them */
    unsigned jobs;
} Replays;

void replays_start(Target *target)
{
    target->replays = g_new(Replays, 1);
    *target->replays =
        (Replays){.after = g_new0(int64_t, target->partition_count), .due_at.now = NEVER};
}

static void end_round(Replays *replays)
{
    g_clear_pointer(&replays->letters, g_ptr_array_unref);
    g_clear_pointer(&replays->held_back, g_hash_table_unref);
}

void replays_free(Target *target)
{
    end_round(target->replays);
    g_free(target->replays->after);
    g_free(target->replays);
}

static void note_change(Target *target)
{
    for (Partition *each = NULL; partition_next(target, &each);)
        each->has_changed = true;
}

void replays_request(Target *target)
{
    Replays *replays = target->replays;
    replays->is_requested = true;
    for (Partition *each = NULL; partition_next(target, &each);) {
        /* An offset from before the journal lost records may never come again. */
        int64_t last_replay = MIN(replays->after[each->number], each->known_end);
        replays->after[each->number] = MAX(last_replay, each->next[PASS_SETTLE]);
    }
}

static bool is_held_up(const Target *target)
{
    for (Partition *each = NULL; partition_next(target, &each);)
        if (partition_settled(each) < target->replays->after[each->number] ||
            !dead_letters_are_known(target, each->number))
            return true;
    return false;
}

int64_t replays_next(const Target *target)
{
    const Replays *replays = target->replays;
    if (target->config->auto_replay == NEVER)
        return NEXT_REPLAY_BY_HAND;
    bool is_scheduled = replays->state == REPLAY_WAITING && !replays->is_requested &&
                        replays->due_at.now != NEVER && !is_held_up(target);
    return is_scheduled ? replays->due_at.wall : NEXT_REPLAY_IMMINENT;
}

/* ---- Appending ---- */

static void finish_append(Target *target, Job *job)
{
    Replays *replays = target->replays;
    g_autoptr(PackedRecords) records = ((AppendJob *)job)->records;
    replays->state = REPLAY_WAITING;
    if (job->error != NULL && !target->is_stopping)
        actions_log(target, LOG_LEVEL_WARNING, "cannot replay the dead letters: %s", job->error);
    for (size_t i = 0; job->error == NULL && i < records->count; i++) {
        Partition *partition = partition_find(target, records->entries[i].partition);
        if (partition != NULL)
            replays->after[partition->number] = records->entries[i].offset + 1;
    }
}

static void append(Target *target)
{
    Replays *replays = target->replays;
    g_autoptr(GTree) due = letter_set_new();
    for (size_t i = 0; i < replays->letters->len; i++)
        if (!g_hash_table_contains(replays->held_back, replays->letters->pdata[i]))
            letter_set_put(due, replays->letters->pdata[i]);
    end_round(replays);
    int count = g_tree_nnodes(due);
    replays->state = count > 0 ? REPLAY_APPENDING : REPLAY_WAITING;
    if (count == 0)
        return;
    actions_log(target, LOG_LEVEL_INFO, "replaying %d dead letter%s", count, count == 1 ? "" : "s");
    AppendJob *job = job_new(sizeof *job, JOB_APPEND, finish_append, NULL);
    job->records = letters_pack_replay(due, target->time.wall);
    actions_run(target, &job->job);
}

/* ---- Trials ---- */

static bool is_range_of_node(const Letter *letter)
{
    return letter->kind == LETTER_RANGE && letter->mapping[0] == '\0';
}

/* It has no key that could be tried. */
static bool is_range_of_sets(const Letter *letter)
{
    return letter->kind == LETTER_RANGE && letter->mapping[0] != '\0' && letter->key.len == 0;
}

static bool has_passed(const Target *target, const Letter *letter, Outcome outcome, const Job *job)
{
    if (outcome == OUTCOME_DONE)
        return true;
    /* The node takes deletes, though not of our own keys. */
    if (is_range_of_node(letter))
        return outcome == OUTCOME_REFUSED;
    /* Each time that its age has doubled it goes anyway, which keeps its error up to date. */
    int64_t age = letter->last_failed - letter->first_failed;
    return !job->disconnected && target->time.wall - letter->last_failed >= age;
}

static void finish_trials(Target *target, Job *base)
{
    RemoveJob *job = (RemoveJob *)base;
    g_autofree Trials *trials = base->owner;
    for (size_t i = 0; i < job->count; i++)
        if (!has_passed(target, trials->letters->pdata[i], job->items[i].outcome, base))
            g_hash_table_add(target->replays->held_back, trials->letters->pdata[i]);
    target->replays->jobs--;
    g_array_unref(trials->items);
    g_ptr_array_unref(trials->letters);
    g_free(trials->own_key);
    g_free(job->refusal);
}

/* `trials` has Trials, or NULL, for each node. */
static void add_trial(Target *target, Trials **trials, int node, Letter *letter)
{
    if (!node_is_up(nodes_at(target, node))) {
        g_hash_table_add(target->replays->held_back, letter);
        return;
    }
    if (trials[node] == NULL) {
        trials[node] = g_new(Trials, 1);
        *trials[node] = (Trials){g_array_new(false, false, sizeof(Invalidation)), g_ptr_array_new(),
                                 topology_own_key(nodes_topology(target), node, "absent")};
    }
    Invalidation item = {.key = letter->key, .field = letter->field};
    if (is_range_of_node(letter))
        item = (Invalidation){.key = bytes_of_text(trials[node]->own_key), .alone = true};
    item.outcome = OUTCOME_RETRY;
    g_array_append_val(trials[node]->items, item);
    g_ptr_array_add(trials[node]->letters, letter);
}

static void begin_round(Target *target)
{
    Replays *replays = target->replays;
    int count = (int)nodes_count(target);
    replays->state = REPLAY_TRYING;
    replays->is_requested = false;
    replays->letters = dead_letters_list(target);
    replays->held_back = g_hash_table_new(NULL, NULL);
    g_autofree Trials **trials = g_new0(Trials *, count);
    for (size_t place = 0; place < replays->letters->len; place++) {
        Letter *letter = replays->letters->pdata[place];
        if (is_range_of_sets(letter))
            continue;
        int node = is_range_of_node(letter) ? nodes_find(target, letter->node)
                                            : topology_route(nodes_topology(target), letter->key);
        /* The range of a node that has left needs no trial: it goes to those that have its keys. */
        if (node == TOPOLOGY_EVERY_NODE)
            for (int i = 0; i < count; i++)
                add_trial(target, trials, i, letter);
        else if (node != TOPOLOGY_NO_NODE || !is_range_of_node(letter))
            add_trial(target, trials, node, letter);
    }
    for (int i = 0; i < count; i++) {
        if (trials[i] == NULL)
            continue;
        RemoveJob *job = job_new(sizeof *job, JOB_REMOVE, finish_trials, trials[i]);
        job->items = (Invalidation *)trials[i]->items->data;
        job->count = trials[i]->items->len;
        replays->jobs++;
        nodes_run(target, nodes_at(target, i), &job->job);
    }
}

/* ---- When ---- */

static bool is_round_due(Target *target)
{
    Replays *replays = target->replays;
    if (nodes_topology(target) == NULL || is_held_up(target))
        return false;
    if (dead_letters_count(target) == 0) {
        replays->is_requested = false;
        replays->due_at.now = NEVER;
        return false;
    }
    if (replays->due_at.now == NEVER) {
        int64_t period = target->config->auto_replay;
        replays->due_at = (Instant){target->time.now + period, target->time.wall + period};
        note_change(target);
    }
    /* A node that keeps coming and going must not turn this into a busy loop. */
    return is_due(target,
                  replays->is_requested ? replays->began_at + BUSY_INTERVAL : replays->due_at.now);
}

void replays_tend(Target *target)
{
    Replays *replays = target->replays;
    if (target->config->auto_replay == NEVER)
        return;
    if (replays->outages_ended != nodes_outages_ended(target)) {
        replays->outages_ended = nodes_outages_ended(target);
        replays_request(target);
    }
    if (replays->state == REPLAY_WAITING && is_round_due(target)) {
        replays->due_at.now = NEVER;
        replays->began_at = target->time.now;
        begin_round(target);
    }
    if (replays->state == REPLAY_TRYING && replays->jobs == 0) {
        append(target);
        /* If there was nothing to append, the next round has to be scheduled. */
        wake_at(target, target->time.now);
    }
}
