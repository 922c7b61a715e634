/* A scan goes through these phases, and in each it deletes what it has found, and lists the fields
 * of the hashes that it has found, before it asks for the next page:
 *
 *   opening  learns which server this is and, on a cluster, which slots it holds
 *   guards   first, since a fill that holds a lease could write its key behind the scan for keys
 *   keys
 *   closing  makes sure that the server is still the master, and which slots stayed throughout
 *
 * A migration may stay open for days. Its keys move only one way, so for such a slot the guards and
 * keys are then listed again on the node that it is leaving for, and the scan closes once more.
 * Keys are always deleted through the node itself, which redirects.
 *
 * Sets are listed as hashes are. The keys that they name are deleted on whichever nodes have them.
 * If one of those is down, the scan does not count for that mapping, and the next waits for it.
 *
 * A node has one scan at a time, until sweep_rate slows that down. It then keeps only the mappings
 * that have many keys, and another scan may begin for the rest. */
#include "scan.h"

#include "actions.h"
#include "cachetail/base/pacer.h"
#include "cachetail/mapping/glob.h"
#include "cachetail/redis/guard.h"
#include "dead_letters.h"
#include "row_checks.h"
#include "sweep_finder.h"

#define BATCHES_PER_SECOND 20
#define LARGEST_BATCH 1000

/* Scans that follow each other keep Redis busy for a quarter of the time, once they have used up a
 * first allowance. The rest between two is bounded, since stale keys wait for its end. */
#define BUSY_ONE_IN 4
#define ALLOWANCE (4 * SECOND)
#define LEAST_REST (20 * MILLISECOND)
#define LONGEST_REST (10 * SECOND)
/* A scan is slow once it has waited this long for sweep_rate. */
#define SLOW_AFTER (250 * MILLISECOND)
/* It then lets go of a mapping whose keys are under this share of another's. */
#define FEW_ONE_IN 10
#define LONGEST_PROBLEM 300

typedef enum {
    SCAN_OPENING,
    SCAN_GUARDS,
    SCAN_KEYS,
    SCAN_CLOSING,
    SCAN_COMPLETE, /* it counts once the letters for the keys that Redis refused are durable */
    SCAN_ABANDONED,
} ScanPhase;

/* A key or field to delete, or a hash or set that is to be listed. It points into a page or a
 * shape. */
typedef struct {
    PendingSweep *sweep; /* NULL for a guard */
    Invalidation item;
    int copy; /* of a member, where every node has every key: the index of the one that is meant */
} ScanMatch;

typedef struct {
    Work work;
    ScanCommon *common;
    Node *node;
    ScanPhase phase;
    int64_t sent_at; /* of the job that is out, or NEVER */
    int64_t began_at;
    int64_t busy;     /* how long it has waited for pages */
    bool is_partial;  /* it does not count for some sweep */
    bool is_paced;    /* the next batch has been counted against sweep_rate */
    int64_t due_at;   /* for its next step */
    int64_t own_pace; /* as ScanCommon's, for its share of sweep_rate */
    int64_t waited;   /* for sweep_rate */

    /* From its opening */
    uint64_t number;
    char *identity;
    ClusterHolding holding;
    GPtrArray *sweeps;
    GHashTable *lanes;   /* from the SweepLanes that it serves to how many keys it has found */
    GHashTable *stalled; /* those of them with members on a node that was down */
    SweepFinder *finder; /* of those whose keys have to be listed */
    GString *pattern;    /* for them all; empty if there are none */
    bool has_guards;
    GHashTable *former_rings; /* from their texts to a Topology, or NULL */

    uint64_t cursor;
    ScanPage *page;
    uint64_t field_cursor; /* in the last of `hashes` */
    ScanPage *field_page;
    GArray *hashes; /* these two are of ScanMatch */
    GArray *doomed;
    RowChecks *checks;

    /* On a cluster */
    int leaving_slot; /* the only one that is looked at, or NO_SLOT */
    uint64_t importer_session;
    SlotSet followed; /* leaving slots that are listed on their importers too */
    SlotSet eluded;   /* slots with a key that was not where the scan looked */
    SlotSet whole;    /* the units of which it saw every key */
} Scan;

typedef struct NodeScans {
    GQueue running; /* of Scan; all but the last are slow */
    /* The queue's version and the routing with which it last needed no scan */
    uint64_t idle_version;
    uint64_t idle_routing;
    GHashTable *stalled; /* the SweepLanes that wait until every node is up; or NULL */
    int64_t due_at;      /* for the next to begin */
    int64_t rested_at;   /* when the scans so far will have been paid for */
    Backoff backoff;
    char problem[LONGEST_PROBLEM * 2];
} NodeScans;

/* ---- Trouble ---- */

static void show_problem(Target *target, Scan *scan, const char *problem)
{
    const char *label = scan->node->label;
    actions_log(target, LOG_LEVEL_WARNING, "sweeps cannot go on on %s, and will be retried: %s",
                label, problem);
    g_autoptr(GString) text = g_string_new(NULL);
    if (strstr(problem, label) == NULL)
        g_string_printf(text, "on %s: ", label);
    bytes_append_harmless(text, bytes_of(problem, MIN(strlen(problem), LONGEST_PROBLEM)));
    g_strlcpy(scan->node->scans->problem, text->str, sizeof scan->node->scans->problem);
    scan->common->has_news = true;
}

static void retry_later(Target *target, Scan *scan, const char *problem)
{
    NodeScans *scans = scan->node->scans;
    show_problem(target, scan, problem);
    scan->due_at = target->time.now + backoff_draw(&scans->backoff, target->random);
}

/* For what Redis refuses and no letter can name. The scan goes on for the other sweeps. */
static void repeat_sweep(Target *target, Scan *scan, PendingSweep *sweep, const char *refusal)
{
    scan->is_partial = true;
    show_problem(target, scan, refusal);
    sweep_queue_repeat(scan->common->queue, sweep);
}

static void note_success(Scan *scan)
{
    scan->node->scans->backoff = (Backoff){0};
    if (!scan->is_partial)
        scan->node->scans->problem[0] = '\0';
    scan->common->has_news = true;
}

const char *scans_problem(const ScanCommon *common, const Node *node)
{
    if (!sweep_queue_needs_scan(common->queue, &node->units, NULL))
        return NULL;
    if (node->scans != NULL && node->scans->problem[0] != '\0')
        return node->scans->problem;
    return node_is_up(node) ? NULL : node->error;
}

/* ---- What it looks for ---- */

static bool is_in_scope(const Target *target, const Scan *scan, Bytes key)
{
    if (!nodes_keys_move(target))
        return true;
    return scan->leaving_slot != NO_SLOT ? slot_of(key) == (unsigned)scan->leaving_slot
                                         : slot_set_has(&scan->holding.owned, slot_of(key));
}

static bool serves(const Scan *scan, const PendingSweep *sweep)
{
    return !sweep->has_left && g_hash_table_contains(scan->lanes, sweep->lane);
}

static size_t count_found(const Scan *scan, const SweepLane *lane)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(scan->lanes, lane));
}

static void note_found(Scan *scan, const PendingSweep *sweep, size_t count)
{
    g_hash_table_insert(scan->lanes, sweep->lane,
                        GSIZE_TO_POINTER(count_found(scan, sweep->lane) + count));
}

static bool takes(Scan *scan, const PendingSweep *sweep, Bytes key)
{
    if (!serves(scan, sweep) || !key_owner_owns(sweep->keys, key))
        return false;
    const char *text = sweep->keys->sweep->former_ring;
    /* A key may have stayed where it was while its set has not, and the other way round. */
    if (text[0] == '\0' || sweep->keys->members != NULL)
        return true;
    void *ring = NULL;
    if (!g_hash_table_lookup_extended(scan->former_rings, text, NULL, &ring))
        g_hash_table_insert(scan->former_rings, (void *)text, ring = topology_of_ring(text));
    return ring == NULL ||
           !g_str_equal(topology_node(ring, topology_route(ring, key))->label, scan->node->label);
}

static void add_match(GArray *matches, PendingSweep *sweep, Invalidation item)
{
    ScanMatch match = {sweep, item, 0};
    g_array_append_val(matches, match);
}

static void match_hash(Scan *scan, PendingSweep *sweep, Bytes hash)
{
    const Shape *field = sweep->keys->field;
    if (!shape_is_exact(field))
        add_match(scan->hashes, sweep, (Invalidation){.key = hash});
    else if (shape_fits(field, shape_prefix(field)))
        add_match(scan->doomed, sweep, (Invalidation){.key = hash, .field = shape_prefix(field)});
}

static void doom_key(void *scan, PendingSweep *sweep, Bytes key)
{
    if (sweep->keys->members != NULL)
        add_match(((Scan *)scan)->hashes, sweep, (Invalidation){.key = key});
    else
        add_match(((Scan *)scan)->doomed, sweep, (Invalidation){.key = key, .alone = true});
}

static void match_key(Scan *scan, Bytes key)
{
    const GPtrArray *candidates = sweep_finder_find(scan->finder, key);
    for (size_t i = 0; i < candidates->len; i++) {
        PendingSweep *sweep = candidates->pdata[i];
        sweep->scanned += serves(scan, sweep);
        if (!takes(scan, sweep, key))
            continue;
        note_found(scan, sweep, 1);
        if (sweep->keys->field != NULL) {
            match_hash(scan, sweep, key);
        } else if (!row_checks_add(scan->checks, sweep, key)) {
            doom_key(scan, sweep, key);
            if (sweep->keys->members == NULL)
                return;
        }
    }
}

static bool deletes_whole_keys(const KeyOwner *keys)
{
    return keys->field == NULL && keys->members == NULL;
}

static void match_guard(Scan *scan, Bytes guard)
{
    Bytes keys[2];
    for (size_t i = guard_keys(guard, keys); i-- > 0;) {
        const GPtrArray *candidates = sweep_finder_find(scan->finder, keys[i]);
        for (size_t j = 0; j < candidates->len; j++) {
            const PendingSweep *sweep = candidates->pdata[j];
            if (!deletes_whole_keys(sweep->keys) || !takes(scan, sweep, keys[i]))
                continue;
            note_found(scan, sweep, 1);
            add_match(scan->doomed, NULL, (Invalidation){.key = guard, .alone = true});
            return;
        }
    }
}

/* One pattern serves all the sweeps: the only one's own, or what their prefixes have in common. */
static void plan_pattern(Scan *scan)
{
    const KeyOwner *last = NULL;
    size_t count = 0;
    Bytes common = {0};
    for (size_t i = 0; i < scan->sweeps->len; i++) {
        PendingSweep *sweep = scan->sweeps->pdata[i];
        note_found(scan, sweep, 0);
        if (shape_is_exact(sweep->keys->key))
            continue;
        last = sweep->keys;
        Bytes prefix = shape_prefix(last->key);
        sweep_finder_add(scan->finder, sweep);
        scan->has_guards |= deletes_whole_keys(last);
        size_t shared = count++ == 0 ? prefix.len : 0;
        while (shared < MIN(common.len, prefix.len) && common.data[shared] == prefix.data[shared])
            shared++;
        common = bytes_of(prefix.data, shared);
    }
    if (count == 1) {
        bytes_append(scan->pattern, shape_glob(last->key));
    } else if (count > 1) {
        glob_append_escaped(scan->pattern, common);
        g_string_append_c(scan->pattern, '*');
    }
}

/* Starts on the node itself, or on the importer of a slot. Keys with no unknown part need no list.
 */
static void begin_listing(Target *target, Scan *scan, int leaving_slot)
{
    scan->leaving_slot = leaving_slot;
    scan->importer_session = scan->cursor = scan->field_cursor = 0;
    g_array_set_size(scan->hashes, 0);
    for (size_t i = 0; i < scan->sweeps->len; i++) {
        PendingSweep *sweep = scan->sweeps->pdata[i];
        Bytes key = shape_prefix(sweep->keys->key);
        if (!shape_is_exact(sweep->keys->key) || !is_in_scope(target, scan, key) ||
            !takes(scan, sweep, key))
            continue;
        if (sweep->keys->field != NULL)
            match_hash(scan, sweep, key);
        else
            add_match(sweep->keys->members != NULL ? scan->hashes : scan->doomed, sweep,
                      (Invalidation){.key = key});
    }
    scan->phase = scan->has_guards         ? SCAN_GUARDS
                  : scan->pattern->len > 0 ? SCAN_KEYS
                                           : SCAN_CLOSING;
}

/* ---- Its end ---- */

static void set_stalled_aside(Scan *scan)
{
    NodeScans *scans = scan->node->scans;
    GHashTableIter each;
    g_hash_table_iter_init(&each, scan->stalled);
    for (void *lane; g_hash_table_iter_next(&each, &lane, NULL);) {
        if (scans->stalled == NULL)
            scans->stalled = g_hash_table_new(NULL, NULL);
        g_hash_table_add(scans->stalled, lane);
        g_hash_table_remove(scan->lanes, lane);
    }
}

static void finish_scan(Target *target, Work *work)
{
    Scan *scan = (Scan *)work;
    NodeScans *scans = scan->node->scans;
    if (g_queue_remove(&scans->running, scan)) {
        int64_t now = target->time.now;
        set_stalled_aside(scan);
        if (scan->phase == SCAN_COMPLETE)
            sweep_queue_end_scan(scan->common->queue, &scan->whole, scan->lanes, scan->number);
        scans->rested_at =
            MAX(scans->rested_at, scan->began_at - ALLOWANCE) + scan->busy * BUSY_ONE_IN;
        scans->rested_at = MIN(scans->rested_at, now + LONGEST_REST);
        scans->due_at = MAX(scans->rested_at, now + (scan->is_partial ? SECOND : LEAST_REST));
        scans->idle_version = 0;
    }
    node_unref(scan->node);
    g_free(scan->identity);
    g_hash_table_unref(scan->former_rings);
    g_clear_pointer(&scan->sweeps, g_ptr_array_unref);
    g_hash_table_unref(scan->lanes);
    g_hash_table_unref(scan->stalled);
    sweep_finder_free(scan->finder);
    g_string_free(scan->pattern, true);
    g_free(scan->page);
    g_free(scan->field_page);
    g_array_unref(scan->hashes);
    g_array_unref(scan->doomed);
    row_checks_free(scan->checks);
}

static bool is_over(const Scan *scan)
{
    return scan->phase == SCAN_COMPLETE || scan->phase == SCAN_ABANDONED;
}

static void end_scan(Target *target, Scan *scan, ScanPhase how)
{
    if (!is_over(scan))
        work_end_part(target, &scan->work);
    scan->phase = how;
}

void scans_abandon(Target *target, Node *node)
{
    if (node->scans == NULL)
        return;
    for (Scan *scan; (scan = g_queue_pop_head(&node->scans->running)) != NULL;)
        end_scan(target, scan, SCAN_ABANDONED);
    g_clear_pointer(&node->scans->stalled, g_hash_table_unref);
    *node->scans = (NodeScans){0};
}

/* The scan that a job has come back to, or NULL if the job is of no use any more. A cursor is worth
 * something only on the same server, with the same data. */
static Scan *take_back(Target *target, const Job *job)
{
    Scan *scan = job->owner;
    if ((job->kind == JOB_LIST || job->kind == JOB_CHECK_ROWS) && job->error == NULL)
        scan->busy += target->time.now - scan->sent_at;
    scan->sent_at = NEVER;
    if (scan->identity != NULL && job->identity != NULL && job->node == scan->node &&
        !g_str_equal(scan->identity, job->identity))
        end_scan(target, scan, SCAN_ABANDONED);
    work_end_part(target, &scan->work);
    return is_over(scan) ? NULL : scan;
}

static void run_job_on(Target *target, Scan *scan, Node *node, Job *job)
{
    work_add_part(&scan->work);
    scan->sent_at = target->time.now;
    if (job->kind == JOB_CHECK_ROWS)
        actions_run(target, job);
    else
        nodes_run(target, node, job);
}

static void run_job(Target *target, Scan *scan, Job *job)
{
    run_job_on(target, scan, scan->node, job);
}

/* ---- Opening and closing ---- */

static void add_lanes(GHashTable *all, GHashTable *some)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, some);
    for (void *lane; g_hash_table_iter_next(&each, &lane, NULL);)
        g_hash_table_add(all, lane);
}

/* The SweepLanes that the node's scans serve or that have stalled, as keys. */
static GHashTable *find_busy_lanes(const Node *node)
{
    GHashTable *busy = g_hash_table_new(NULL, NULL);
    for (const GList *link = node->scans->running.head; link != NULL; link = link->next)
        add_lanes(busy, ((Scan *)link->data)->lanes);
    if (node->scans->stalled != NULL)
        add_lanes(busy, node->scans->stalled);
    return busy;
}

static void open_scan(Target *target, Scan *scan, InspectJob *job)
{
    scan->identity = g_steal_pointer(&job->job.identity);
    scan->holding = job->holding;
    if (!nodes_keys_move(target))
        scan->holding = (ClusterHolding){.owned = scan->node->units};
    else if (memcmp(&scan->holding.owned, &scan->node->units, sizeof(SlotSet)) != 0)
        nodes_look_again(target);
    g_autoptr(GHashTable) busy = find_busy_lanes(scan->node);
    scan->sweeps =
        sweep_queue_begin_scan(scan->common->queue, &scan->holding.owned, busy, &scan->number);
    plan_pattern(scan);
    begin_listing(target, scan, NO_SLOT);
}

/* Goes on with the next slot that has been leaving since the scan opened, if there is one. */
static bool follow_leaving_slot(Target *target, Scan *scan, const ClusterHolding *now)
{
    SlotSet stalled = scan->holding.leaving;
    slot_set_intersect(&stalled, &now->leaving);
    if (slot_set_is_empty(&stalled))
        return false;
    for (int slot = scan->leaving_slot + 1; slot < SLOT_COUNT; slot++) {
        if (slot_set_has(&stalled, slot)) {
            slot_set_put(&scan->followed, slot, true);
            slot_set_put(&scan->eluded, slot, false);
            begin_listing(target, scan, slot);
            return true;
        }
    }
    return false;
}

static void close_scan(Target *target, Scan *scan, const ClusterHolding *now)
{
    scan->whole = scan->holding.owned;
    if (nodes_keys_move(target)) {
        if (follow_leaving_slot(target, scan, now))
            return;
        SlotSet unsure = scan->holding.leaving;
        slot_set_unite(&unsure, &now->leaving);
        slot_set_subtract(&unsure, &scan->followed);
        slot_set_unite(&unsure, &scan->eluded);
        slot_set_intersect(&scan->whole, &now->owned);
        slot_set_subtract(&scan->whole, &unsure);
        /* With a new epoch, any slot may have left and come back. */
        if (now->epoch != scan->holding.epoch)
            scan->whole = (SlotSet){0};
    }
    end_scan(target, scan, SCAN_COMPLETE);
}

static void finish_inspection(Target *target, Job *job)
{
    Scan *scan = take_back(target, job);
    if (scan == NULL)
        return;
    if (job->error != NULL) {
        retry_later(target, scan, job->error);
    } else if (scan->phase == SCAN_OPENING) {
        open_scan(target, scan, (InspectJob *)job);
    } else {
        note_success(scan);
        close_scan(target, scan, &((InspectJob *)job)->holding);
    }
}

/* ---- Listing ---- */

static ScanMatch *last_of(GArray *matches)
{
    return &g_array_index(matches, ScanMatch, matches->len - 1);
}

static void end_hash(Scan *scan)
{
    g_array_set_size(scan->hashes, scan->hashes->len - 1);
    scan->field_cursor = 0;
}

/* Replaces the page of members with one of the keys that go. */
static void doom_members(const Target *target, Scan *scan, const ScanMatch *set)
{
    g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
    g_autoptr(GString) key = g_string_new(NULL);
    g_autofree ScanPage *members = scan->field_page;
    size_t count = 0;
    for (size_t i = 0; i < members->count; i++)
        if (member_owner_spell(set->sweep->keys->members, set->item.key, members->names[i], key))
            members->names[count++] = bytes_keep(texts, bytes_of_string(key));
    scan->field_page = scan_page_new(members->names, count);
    int copies = topology_divides_keys(nodes_topology(target)) ? 1 : (int)nodes_count(target);
    for (int copy = 0; copy < copies; copy++)
        for (size_t i = 0; i < count; i++)
            g_array_append_vals(scan->doomed,
                                &(ScanMatch){set->sweep, {.key = scan->field_page->names[i]}, copy},
                                1);
}

static void take_fields(const Target *target, Scan *scan, ListJob *job)
{
    ScanMatch hash = *last_of(scan->hashes);
    g_free(scan->field_page);
    const ScanPage *page = scan->field_page = g_steal_pointer(&job->page);
    hash.sweep->scanned += page->count;
    if (serves(scan, hash.sweep))
        note_found(scan, hash.sweep, page->count);
    for (size_t i = 0; hash.sweep->keys->field != NULL && i < page->count; i++)
        if (shape_fits(hash.sweep->keys->field, page->names[i]))
            add_match(scan->doomed, hash.sweep,
                      (Invalidation){.key = hash.item.key, .field = page->names[i]});
    if (hash.sweep->keys->members != NULL)
        doom_members(target, scan, &hash);
    scan->field_cursor = job->scan.cursor;
    if (scan->field_cursor == 0)
        end_hash(scan);
}

static void take_keys(Target *target, Scan *scan, ListJob *job)
{
    g_free(scan->page);
    const ScanPage *page = scan->page = g_steal_pointer(&job->page);
    for (size_t i = 0; i < page->count; i++)
        if (is_in_scope(target, scan, page->names[i]))
            (scan->phase == SCAN_GUARDS ? match_guard : match_key)(scan, page->names[i]);
    scan->cursor = job->scan.cursor;
    if (scan->cursor == 0)
        scan->phase = scan->phase == SCAN_GUARDS ? SCAN_KEYS : SCAN_CLOSING;
}

/* Whether the error reply ends the listing of this one hash, and lets the scan go on. */
static bool passes_over_hash(Target *target, Scan *scan, const char *refusal)
{
    const ScanMatch *hash = last_of(scan->hashes);
    RedisFault fault = redis_classify(refusal);
    if (fault == REDIS_FAULT_MOVED || fault == REDIS_FAULT_ASK) {
        slot_set_put(&scan->eluded, slot_of(hash->item.key), true);
    } else if (fault != REDIS_FAULT_REFUSED) {
        return false;
    } else if (!g_str_has_prefix(refusal, "WRONGTYPE ")) {
        repeat_sweep(target, scan, hash->sweep, refusal); /* a key of another type has no fields */
    }
    return true;
}

static void give_up_leaving_slot(Scan *scan)
{
    slot_set_put(&scan->followed, scan->leaving_slot, false);
    g_array_set_size(scan->hashes, 0);
    scan->phase = SCAN_CLOSING;
}

static void take_listing(Target *target, Scan *scan, ListJob *job)
{
    bool of_hash = job->scan.of.data != NULL;
    bool is_other_importer = scan->leaving_slot != NO_SLOT && scan->importer_session != 0 &&
                             scan->importer_session != job->importer_session;
    if (job->job.error == NULL && !is_other_importer) {
        note_success(scan);
        scan->importer_session = job->importer_session;
        if (of_hash)
            take_fields(target, scan, job);
        else
            take_keys(target, scan, job);
    } else if (of_hash && job->refusal != NULL && passes_over_hash(target, scan, job->refusal)) {
        end_hash(scan);
    } else if (scan->leaving_slot != NO_SLOT) {
        give_up_leaving_slot(scan);
    } else {
        retry_later(target, scan, job->job.error);
    }
}

static void finish_listing(Target *target, Job *base)
{
    ListJob *job = (ListJob *)base;
    Scan *scan = take_back(target, base);
    if (scan != NULL)
        take_listing(target, scan, job);
    g_free(job->page);
    g_free(job->refusal);
}

static void list(Target *target, Scan *scan)
{
    ListJob *job = job_new(sizeof *job, JOB_LIST, finish_listing, scan);
    job->leaving_slot = scan->leaving_slot;
    if (scan->hashes->len > 0) {
        const ScanMatch *hash = last_of(scan->hashes);
        job->scan = (RedisScan){.of = hash->item.key, .cursor = scan->field_cursor};
        if (hash->sweep->keys->members != NULL)
            job->scan.kind = SCAN_OF_SET;
        else
            job->scan.pattern = shape_glob(hash->sweep->keys->field);
    } else {
        job->scan.pattern = scan->phase == SCAN_GUARDS ? bytes_of_text(GUARD_PREFIX "*")
                                                       : bytes_of_string(scan->pattern);
        job->scan.cursor = scan->cursor;
    }
    run_job(target, scan, &job->job);
}

/* ---- Asking MySQL ---- */

static void finish_check(Target *target, Job *job)
{
    Scan *scan = take_back(target, job);
    if (scan == NULL)
        return;
    if (job->error != NULL)
        actions_log(target, LOG_LEVEL_WARNING,
                    "cannot ask which rows a cascade has left alone, so all their keys go: %s",
                    job->error);
    const char *mapping = row_checks_take(scan->checks, (RowCheckJob *)job, doom_key, scan);
    if (mapping != NULL)
        last_checks_put(scan->common->last_checks, mapping, target->time.wall);
}

static void check_rows(Target *target, Scan *scan)
{
    RowCheckJob *job = job_new(sizeof *job, JOB_CHECK_ROWS, finish_check, scan);
    row_checks_ask(scan->checks, job);
    run_job(target, scan, &job->job);
}

/* ---- Deleting ---- */

static bool is_member(const ScanMatch *match)
{
    return match->sweep != NULL && match->sweep->keys->members != NULL;
}

/* The keys become a record of their own, which fails as a whole. Past the cap on letters, the range
 * that stands for them has the records of the sweep. */
static void file_refused(Target *target, Scan *scan, const PendingSweep *sweep, Batch *keys,
                         const char *refusal)
{
    g_autoptr(GBytes) packed = batch_pack(keys);
    RecordPass *pass =
        record_pass_new(scan->work.partition, &scan->work, PASS_REREAD, sweep->last_offset,
                        record_unpack(bytes_of_block(packed), NULL), g_bytes_get_size(packed));
    Letter letter = {.kind = LETTER_KEY,
                     .error = refusal,
                     .attempts = 1,
                     .first_failed = target->time.wall,
                     .from = MIN(pending_sweep_offset(sweep), sweep->last_offset),
                     .to = sweep->last_offset + 1};
    record_pass_fail(target, pass, letter, key_mask_new_full(pass->key_count));
    work_end_part(target, &pass->work);
}

/* Takes the outcomes of the job's items from `first` on that are of one sweep, and returns where
 * they end. `matches` has one for each item. */
static size_t take_outcomes(Target *target, Scan *scan, RemoveJob *job, const ScanMatch *matches,
                            size_t first)
{
    PendingSweep *sweep = matches[first].sweep;
    g_autoptr(Batch) refused = NULL;
    size_t deleted = 0;
    size_t end = first;
    for (; end < job->count && matches[end].sweep == sweep; end++) {
        const Invalidation *item = &job->items[end];
        bool has_moved = item->outcome == OUTCOME_MOVED || job->job.node->state == NODE_RETIRED;
        if (item->outcome == OUTCOME_RETRY || (has_moved && is_member(&matches[end]))) {
            g_array_append_val(scan->doomed, matches[end]);
        } else if (item->outcome == OUTCOME_MOVED) {
            slot_set_put(&scan->eluded, slot_of(item->key), true);
        } else if (sweep == NULL) {
            continue;
        } else if (item->outcome == OUTCOME_REFUSED &&
                   MAX(item->key.len, item->field.len) > RECORD_KEY_LIMIT) {
            repeat_sweep(target, scan, sweep, job->refusal);
        } else if (item->outcome == OUTCOME_REFUSED) {
            refused = refused != NULL ? refused : batch_new();
            batch_add_key(refused, g_quark_from_string(sweep->keys->sweep->mapping), item->key,
                          item->field);
        } else if (job->removed > 0) {
            job->removed--;
            deleted++;
        }
    }
    if (refused != NULL)
        file_refused(target, scan, sweep, refused, job->refusal);
    if (deleted > 0) {
        sweep->deleted += deleted;
        actions_count(target, METRIC_SWEPT_KEYS, sweep->keys->sweep->mapping, deleted);
    }
    return end;
}

static void finish_removal(Target *target, Job *base)
{
    RemoveJob *job = (RemoveJob *)base;
    Scan *scan = take_back(target, base);
    if (scan != NULL) {
        size_t rest = scan->doomed->len - job->count;
        g_autofree ScanMatch *matches = g_memdup2(&g_array_index(scan->doomed, ScanMatch, rest),
                                                  job->count * sizeof(ScanMatch));
        g_array_set_size(scan->doomed, rest);
        for (size_t first = 0; first < job->count;)
            first = take_outcomes(target, scan, job, matches, first);
        if (scan->doomed->len > rest)
            retry_later(target, scan,
                        base->error != NULL ? base->error : "a node has been replaced");
        else
            note_success(scan);
    }
    g_free(job->items);
    g_free(job->refusal);
}

static void let_go_of_the_few(Scan *scan)
{
    size_t most = 0;
    GHashTableIter each;
    g_hash_table_iter_init(&each, scan->lanes);
    for (void *found; g_hash_table_iter_next(&each, NULL, &found);)
        most = MAX(most, GPOINTER_TO_SIZE(found));
    g_hash_table_iter_init(&each, scan->lanes);
    for (void *found; g_hash_table_iter_next(&each, NULL, &found);) {
        if (GPOINTER_TO_SIZE(found) * FEW_ONE_IN < most) {
            g_hash_table_iter_remove(&each);
            scan->node->scans->idle_version = 0;
        }
    }
}

/* One that has used less than its share goes ahead of the batches that others have reserved. */
static void pace(Target *target, Scan *scan, size_t count)
{
    int64_t rate = target->config->sweep_rate, now = target->time.now;
    size_t sharers = nodes_count(target) * scan->node->scans->running.length;
    scan->own_pace =
        MAX(scan->own_pace, now - SLOW_AFTER) + (int64_t)(count * sharers) * SECOND / rate;
    scan->due_at = pace_reserve(&scan->common->pace, now, rate, count);
    if (scan->node->scans->running.length > 1)
        scan->due_at = MIN(scan->due_at, scan->own_pace);
    scan->waited += MAX(scan->due_at - now, 0);
    if (scan->waited >= SLOW_AFTER)
        let_go_of_the_few(scan);
}

static Node *node_for(const Target *target, const Scan *scan, const ScanMatch *match)
{
    if (!is_member(match))
        return scan->node;
    const Topology *topology = nodes_topology(target);
    return nodes_at(target, topology_divides_keys(topology)
                                ? topology_route(topology, match->item.key)
                                : match->copy);
}

/* Brings up to `most` of the doomed that are for this node to the end, and counts them. */
static size_t gather_for(const Target *target, Scan *scan, const Node *node, size_t most)
{
    ScanMatch *doomed = (ScanMatch *)scan->doomed->data;
    size_t first = scan->doomed->len;
    for (size_t i = first; i-- > 0 && scan->doomed->len - first < most;) {
        if (node_for(target, scan, &doomed[i]) != node)
            continue;
        ScanMatch match = doomed[i];
        doomed[i] = doomed[--first];
        doomed[first] = match;
    }
    return scan->doomed->len - first;
}

static void pass_over_members(Scan *scan, size_t count)
{
    for (; count > 0; count--) {
        g_hash_table_add(scan->stalled, last_of(scan->doomed)->sweep->lane);
        g_array_set_size(scan->doomed, scan->doomed->len - 1);
    }
}

/* Sends the last of the doomed, which stay there until the job is back. */
static void remove_batch(Target *target, Scan *scan)
{
    int64_t rate = target->config->sweep_rate;
    Node *node = node_for(target, scan, last_of(scan->doomed));
    size_t count =
        gather_for(target, scan, node, CLAMP(rate / BATCHES_PER_SECOND, 1, LARGEST_BATCH));
    if (!node_is_up(node)) {
        pass_over_members(scan, count);
        wake_at(target, target->time.now);
        return;
    }
    if (!scan->is_paced)
        pace(target, scan, count);
    scan->is_paced = !is_due(target, scan->due_at);
    if (scan->is_paced)
        return;
    RemoveJob *job = job_new(sizeof *job, JOB_REMOVE, finish_removal, scan);
    job->count = count;
    job->items = g_new(Invalidation, count);
    for (size_t i = 0; i < count; i++) {
        job->items[i] = g_array_index(scan->doomed, ScanMatch, scan->doomed->len - count + i).item;
        job->items[i].outcome = OUTCOME_RETRY;
    }
    run_job_on(target, scan, node, &job->job);
}

/* ---- The next step ---- */

/* Forgets what was found for sweeps that it no longer serves. False if it serves none. */
static bool has_sweeps_left(Scan *scan)
{
    unsigned kept = 0;
    for (size_t i = 0; i < scan->doomed->len; i++) {
        ScanMatch match = g_array_index(scan->doomed, ScanMatch, i);
        if (match.sweep == NULL || serves(scan, match.sweep))
            g_array_index(scan->doomed, ScanMatch, kept++) = match;
    }
    g_array_set_size(scan->doomed, kept);
    while (scan->hashes->len > 0 && !serves(scan, last_of(scan->hashes)->sweep))
        end_hash(scan);
    for (size_t i = 0; i < scan->sweeps->len; i++)
        if (serves(scan, scan->sweeps->pdata[i]))
            return true;
    return false;
}

static void step(Target *target, Scan *scan)
{
    if (scan->phase != SCAN_OPENING && !has_sweeps_left(scan))
        end_scan(target, scan, SCAN_ABANDONED);
    else if (scan->doomed->len > 0)
        remove_batch(target, scan);
    else if (row_checks_are_due(scan->checks))
        check_rows(target, scan);
    else if (scan->hashes->len > 0 || scan->phase == SCAN_GUARDS || scan->phase == SCAN_KEYS)
        list(target, scan);
    else
        run_job(target, scan, job_new(sizeof(InspectJob), JOB_INSPECT, finish_inspection, scan));
}

static Scan *scan_new(Target *target, ScanCommon *common, Node *node)
{
    Scan *scan = g_new(Scan, 1);
    *scan = (Scan){.common = common,
                   .node = node_ref(node),
                   .sent_at = NEVER,
                   .began_at = target->time.now,
                   .own_pace = target->time.now,
                   .lanes = g_hash_table_new(NULL, NULL),
                   .stalled = g_hash_table_new(NULL, NULL),
                   .finder = sweep_finder_new(target->filings),
                   .pattern = g_string_new(NULL),
                   .former_rings = g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
                                                         (GDestroyNotify)topology_unref),
                   .checks = row_checks_new(),
                   .hashes = g_array_new(false, false, sizeof(ScanMatch)),
                   .doomed = g_array_new(false, false, sizeof(ScanMatch))};
    work_begin(&scan->work, common->partition, NULL, finish_scan);
    return scan;
}

/* This is asked on every turn, and the answer takes a look at every sweep. */
static bool needs_scan(const Target *target, const ScanCommon *common, const Node *node)
{
    NodeScans *scans = node->scans;
    uint64_t version = sweep_queue_version(common->queue);
    if (scans->idle_version == version && scans->idle_routing == nodes_routing(target))
        return false;
    g_autoptr(GHashTable) busy = find_busy_lanes(node);
    if (sweep_queue_needs_scan(common->queue, &node->units, busy))
        return true;
    scans->idle_version = version;
    scans->idle_routing = nodes_routing(target);
    if (scans->running.length == 0)
        scans->problem[0] = '\0';
    return false;
}

void scans_tend(Target *target, ScanCommon *common, Node *node)
{
    if (node->scans == NULL)
        node->scans = g_new0(NodeScans, 1);
    NodeScans *scans = node->scans;
    if (scans->stalled != NULL && nodes_are_all_up(target)) {
        g_clear_pointer(&scans->stalled, g_hash_table_unref);
        scans->idle_version = 0;
    }
    bool may_work = !common->is_paused && node_is_up(node) && dead_letters_have_room(target);
    for (const GList *link = scans->running.head; may_work && link != NULL; link = link->next) {
        Scan *scan = link->data;
        if (!is_over(scan) && scan->sent_at == NEVER && is_due(target, scan->due_at))
            step(target, scan);
    }
    const Scan *last = g_queue_peek_tail(&scans->running);
    if (last != NULL && (last->waited < SLOW_AFTER || !may_work || !is_due(target, scans->due_at)))
        return;
    /* The answer may take a look at every sweep of the slow scans. */
    if (last != NULL && scans->idle_version != sweep_queue_version(common->queue))
        scans->due_at = target->time.now + LEAST_REST;
    if (needs_scan(target, common, node) && common->knows_controls && may_work &&
        (last != NULL || is_due(target, scans->due_at))) {
        g_queue_push_tail(&scans->running, scan_new(target, common, node));
        step(target, scans->running.tail->data);
    }
}
