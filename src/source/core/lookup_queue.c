#include "lookup_queue.h"

#define MOST_WAITING_STATEMENTS 20000
#define MOST_WAITING_BYTES (32 << 20)
/* Past this, the rest of a run is swept: a slow statement must not delay keys without end. */
#define LONGEST_RUN (10 * SECOND)
/* These two bound the memory of keys that are found and not yet appended. */
#define MOST_FOUND_BYTES (1 << 20)
#define MOST_RUNS_OUT 4
/* Small runs make their second stage together, up to this size. */
#define MOST_JOINED_STATEMENTS 256

typedef enum {
    LOOKUPS_FIRST_RUN,
    LOOKUPS_SECOND_RUN,
    LOOKUPS_FINISHED,
} LookupStage;

struct LookupRun {
    /* While it is out, these belong to the thread that runs it. */
    GPtrArray *lookups;
    unsigned next; /* the first that has not been run in full at this stage */
    RowRange rows; /* of that one: those of the statement in hand */
    GString *statement;
    int64_t deadline; /* 0 until the stage has begun */
    Batch *found;

    LookupStage stage;
    bool is_repeat; /* its statements have all been run before */
    LookupLoad load;
    uint64_t batch_number;
    Position *position; /* or NULL */
    int64_t time;       /* of the commit */
    int64_t known_at;
};

/* A run goes from `runnable` out to a thread, to `returned` and to `collected`. After its first
 * stage it waits in `invisible`, and goes round again. */
struct LookupQueue {
    Visibility *visibility;
    GQueue all; /* owns them, oldest first */
    GQueue runnable;
    GQueue returned;
    GQueue collected;
    GQueue invisible;
    GQueue news;        /* those of `returned` that are no repeats, until they are asked for */
    unsigned out;       /* runs that are with a thread */
    size_t found_bytes; /* of those that are returned */
    LookupLoad waiting; /* of all runs */
};

static RowLookup *lookup_in_hand(const LookupRun *run)
{
    g_assert(run->next < run->lookups->len);
    return run->lookups->pdata[run->next];
}

static void move_to(LookupRun *run, size_t row)
{
    run->rows = (RowRange){.first = row};
    while (run->next < run->lookups->len &&
           run->rows.first == row_lookup_count(lookup_in_hand(run))) {
        run->next++;
        run->rows.first = 0;
    }
}

static void give_up(LookupRun *run, Batch *sweeps)
{
    for (move_to(run, run->rows.first); run->next < run->lookups->len;) {
        run->rows.count = row_lookup_count(lookup_in_hand(run)) - run->rows.first;
        move_to(run, row_lookup_give_up(lookup_in_hand(run), run->rows, sweeps));
    }
}

bool lookup_run_next(LookupRun *run, int64_t now, LookupQuery *query)
{
    if (run->deadline == 0)
        run->deadline = now + LONGEST_RUN;
    if (now >= run->deadline)
        give_up(run, run->found);
    move_to(run, run->rows.first);
    if (run->next == run->lookups->len || batch_size(run->found) > MOST_FOUND_BYTES)
        return false;
    *query = row_lookup_query(lookup_in_hand(run), &run->rows, run->statement);
    return true;
}

void lookup_run_take(LookupRun *run, const LookupRows *rows)
{
    if (rows == NULL) {
        move_to(run, row_lookup_give_up(lookup_in_hand(run), run->rows, run->found));
        return;
    }
    row_lookup_add_keys(lookup_in_hand(run), run->rows, rows, run->found);
    move_to(run, run->rows.first + run->rows.count);
}

bool lookup_run_narrow(LookupRun *run)
{
    return row_lookup_narrow(lookup_in_hand(run), run->rows);
}

static void run_free(void *data)
{
    LookupRun *run = data;
    g_ptr_array_unref(run->lookups);
    g_string_free(run->statement, TRUE);
    g_clear_pointer(&run->found, batch_free);
    position_free(run->position);
    g_free(run);
}

LookupQueue *lookup_queue_new(GRand *random)
{
    LookupQueue *queue = g_new0(LookupQueue, 1);
    queue->visibility = visibility_new(1, random);
    return queue;
}

void lookup_queue_free(LookupQueue *queue)
{
    g_queue_clear(&queue->runnable);
    g_queue_clear(&queue->returned);
    g_queue_clear(&queue->news);
    g_queue_clear(&queue->collected);
    g_queue_clear(&queue->invisible);
    g_queue_clear_full(&queue->all, run_free);
    visibility_free(queue->visibility);
    g_free(queue);
}

void lookup_queue_add(LookupQueue *queue, ChangeSet *changes, uint64_t number,
                      const Position *position, int64_t time, int64_t now)
{
    LookupLoad load = changes->lookups->load;
    if (load.statements == 0)
        return;
    g_autoptr(GPtrArray) lookups = lookup_set_take(changes->lookups);
    if (queue->waiting.statements > MOST_WAITING_STATEMENTS ||
        queue->waiting.bytes > MOST_WAITING_BYTES) {
        give_up(&(LookupRun){.lookups = lookups}, changes->batch);
        return;
    }
    queue->waiting.statements += load.statements;
    queue->waiting.bytes += load.bytes;
    LookupRun *run = g_new(LookupRun, 1);
    *run = (LookupRun){
        .lookups = g_steal_pointer(&lookups),
        .statement = g_string_new(NULL),
        .load = load,
        .batch_number = number,
        .position = position != NULL ? position_copy(position) : NULL,
        .time = time,
        .known_at = now,
    };
    g_queue_push_tail(&queue->all, run);
    g_queue_push_tail(&queue->runnable, run);
}

void lookup_queue_release(LookupQueue *queue)
{
    for (GList *link = queue->all.head; link != NULL; link = link->next) {
        LookupRun *run = link->data;
        g_clear_pointer(&run->position, position_free);
    }
}

static bool is_visible(LookupQueue *queue, const LookupRun *run)
{
    return run->position == NULL ||
           visibility_shown_since(queue->visibility, VISIBILITY_SOURCE, run->position,
                                  run->known_at, run->known_at) != NEVER;
}

bool lookup_queue_next(LookupQueue *queue, int64_t now, PublishAction *action, int64_t *wake_at)
{
    while (queue->invisible.head != NULL && is_visible(queue, queue->invisible.head->data))
        g_queue_push_tail(&queue->runnable, g_queue_pop_head(&queue->invisible));
    if (queue->runnable.head != NULL && queue->out < MOST_RUNS_OUT &&
        !lookup_queue_is_full(queue)) {
        LookupRun *run = g_queue_pop_head(&queue->runnable);
        /* In a backlog the source shows it before its turn comes, and then once is enough. */
        if (run->stage == LOOKUPS_FIRST_RUN && run->deadline == 0 && is_visible(queue, run))
            run->stage = LOOKUPS_SECOND_RUN;
        queue->out++;
        run->found = batch_new();
        *action = (PublishAction){PUBLISH_RUN_LOOKUPS, .run = run};
        return true;
    }
    action->kind = PUBLISH_POLL;
    return visibility_next_poll(queue->visibility, now, &action->poll, wake_at);
}

void lookup_queue_done(LookupQueue *queue, int64_t now, const PublishAction *action)
{
    if (action->kind == PUBLISH_POLL) {
        visibility_take(queue->visibility, now, VISIBILITY_SOURCE, action->view);
        return;
    }
    queue->out--;
    queue->found_bytes += batch_size(action->run->found);
    g_queue_push_tail(&queue->returned, action->run);
    if (!action->run->is_repeat)
        g_queue_push_tail(&queue->news, action->run);
}

bool lookup_queue_is_idle(const LookupQueue *queue)
{
    return queue->out == 0 && queue->runnable.length == 0;
}

bool lookup_queue_is_full(const LookupQueue *queue)
{
    return queue->found_bytes > MOST_FOUND_BYTES;
}

const Batch *lookup_queue_take_news(LookupQueue *queue)
{
    const LookupRun *run = g_queue_pop_head(&queue->news);
    return run != NULL ? run->found : NULL;
}

bool lookup_queue_has_found(const LookupQueue *queue)
{
    return queue->returned.length > 0;
}

/* A run's position may be on a server that has since been replaced by one with all of its
 * transactions. Merging those would lose the file and offset, and by GTIDs alone a restart would
 * take a commit that is logged and not yet visible for one that is lost. */
static void cover_run(Position *position, const Position *run)
{
    if (g_str_equal(position->server, run->server))
        position_merge(position, run);
    else if (position->flavor == run->flavor && position->has_gtids && run->has_gtids)
        gtid_set_union(position->gtids, run->gtids);
}

void lookup_queue_collect(LookupQueue *queue, Batch *batch, Position *position, int64_t *time)
{
    g_queue_clear(&queue->news);
    queue->found_bytes = 0;
    for (LookupRun *run; (run = g_queue_pop_head(&queue->returned)) != NULL;) {
        g_queue_push_tail(&queue->collected, run);
        g_autoptr(Batch) found = g_steal_pointer(&run->found);
        if (batch_is_empty(found))
            continue;
        g_autoptr(GBytes) packed = batch_pack(found);
        batch_add_packed(batch, packed);
        *time = MIN(*time, run->time);
        if (position != NULL && run->position != NULL)
            cover_run(position, run->position);
    }
}

/* Has `earlier`, which may be NULL, make the run's second stage with its own. */
static bool join(LookupRun *earlier, LookupRun *run)
{
    if (earlier == NULL || earlier->batch_number != run->batch_number ||
        earlier->load.statements + run->load.statements > MOST_JOINED_STATEMENTS ||
        earlier->position == NULL || run->position == NULL)
        return false;
    position_merge(earlier->position, run->position);
    earlier->known_at = MAX(earlier->known_at, run->known_at);
    earlier->load.statements += run->load.statements;
    earlier->load.bytes += run->load.bytes;
    run->load = (LookupLoad){0};
    row_lookups_absorb(earlier->lookups, run->lookups);
    return true;
}

static void advance(LookupQueue *queue, LookupRun *run)
{
    if (run->next < run->lookups->len) {
        g_queue_push_head(&queue->runnable, run);
    } else if (run->stage == LOOKUPS_FIRST_RUN &&
               !join(g_queue_peek_tail(&queue->invisible), run)) {
        run->stage = LOOKUPS_SECOND_RUN;
        run->is_repeat = true;
        run->next = 0;
        run->deadline = 0;
        g_queue_push_tail(&queue->invisible, run);
    } else {
        run->stage = LOOKUPS_FINISHED;
    }
}

void lookup_queue_appended(LookupQueue *queue)
{
    for (LookupRun *run; (run = g_queue_pop_head(&queue->collected)) != NULL;)
        advance(queue, run);
    for (LookupRun *run;
         (run = g_queue_peek_head(&queue->all)) != NULL && run->stage == LOOKUPS_FINISHED;) {
        queue->waiting.statements -= run->load.statements;
        queue->waiting.bytes -= run->load.bytes;
        run_free(g_queue_pop_head(&queue->all));
    }
}

uint64_t lookup_queue_oldest(const LookupQueue *queue)
{
    const LookupRun *run = queue->all.head != NULL ? queue->all.head->data : NULL;
    return run != NULL ? run->batch_number : UINT64_MAX;
}
