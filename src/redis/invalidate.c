/* Keys go in large commands. When one of those fails for a reason that may concern only some of its
 * keys (an ACL, a migrating slot), they go again one by one: every guard, and then every key. An
 * endpoint that wants one slot gets each key with its guard from then on. */
#include "cachetail/redis/invalidate.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/redis/cluster.h"
#include "cachetail/redis/guard.h"

#define KEYS_PER_COMMAND 250
#define COMMANDS_PER_PIPELINE 1000
#define ITEMS_PER_ROUND 16384

typedef enum {
    STEP_TOGETHER,
    STEP_GUARDS,
    STEP_KEYS,
} RoundStep;

typedef struct {
    uint16_t item;        /* within the round */
    uint16_t slot;        /* 0 unless on a cluster */
    bool singly;          /* its large command failed */
    const char *redirect; /* an ASK that is still to be followed */
} RoundItem;

struct Invalidator {
    RedisConnection *connection;
    RedisConnection *importer; /* for ASK */
    GStringChunk *messages;
    GString *guard;
    uint64_t removed;

    /* The round in progress. An item counts as done until a reply says otherwise. */
    Invalidation *items;
    RoundStep step;
    bool wants_one_slot; /* some command was refused for that */
    RoundItem tasks[ITEMS_PER_ROUND];
    RoundItem spare[ITEMS_PER_ROUND];
};

Invalidator *invalidator_new(RedisConnection *connection)
{
    Invalidator *self = g_new0(Invalidator, 1);
    self->connection = connection;
    self->importer = redis_connection_beside(connection);
    self->messages = g_string_chunk_new(1024);
    self->guard = g_string_new(NULL);
    return self;
}

void invalidator_free(Invalidator *invalidator)
{
    if (invalidator == NULL)
        return;
    redis_connection_free(invalidator->importer);
    g_string_chunk_free(invalidator->messages);
    g_string_free(invalidator->guard, true);
    g_free(invalidator);
}

uint64_t invalidator_removed(const Invalidator *invalidator)
{
    return invalidator->removed;
}

static void fail(Invalidator *self, const RoundItem *tasks, size_t count, Outcome outcome,
                 const char *message)
{
    message = g_string_chunk_insert_const(self->messages, message);
    for (size_t i = 0; i < count; i++) {
        self->items[tasks[i].item].outcome = outcome;
        self->items[tasks[i].item].message = message;
    }
}

static bool is_field(const Invalidation *item)
{
    return item->field.data != NULL;
}

static bool is_guarded(const Invalidation *item)
{
    return !item->alone && !is_field(item) && guard_exists(item->key);
}

/* How many of the tasks can share a command with the first. */
static size_t count_companions(const Invalidator *self, const RoundItem *tasks, size_t count)
{
    if (self->step != STEP_TOGETHER)
        return 1;
    const Invalidation *first = &self->items[tasks[0].item];
    size_t taken = 1;
    for (; taken < MIN(count, KEYS_PER_COMMAND) && tasks[taken].slot == tasks[0].slot; taken++) {
        const Invalidation *item = &self->items[tasks[taken].item];
        if (is_field(item) != is_field(first) ||
            !redis_may_join(self->connection, first->key, item->key) ||
            (is_field(item) && !bytes_equal(item->key, first->key)))
            break;
    }
    return taken;
}

static void queue_command(Invalidator *self, RedisConnection *connection, const RoundItem *tasks,
                          size_t count)
{
    const Invalidation *first = &self->items[tasks[0].item];
    if (is_field(first)) {
        redis_queue_command(connection, 2 + count);
        redis_queue_word(connection, bytes_of_text("HDEL"));
        redis_queue_word(connection, first->key);
        for (size_t i = 0; i < count; i++)
            redis_queue_word(connection, self->items[tasks[i].item].field);
        return;
    }
    bool guarded[KEYS_PER_COMMAND];
    bool keys = self->step != STEP_GUARDS;
    size_t words = 1;
    for (size_t i = 0; i < count; i++) {
        guarded[i] = self->step != STEP_KEYS && is_guarded(&self->items[tasks[i].item]);
        words += guarded[i] + keys;
    }
    redis_queue_command(connection, words);
    redis_queue_word(connection, bytes_of_text("UNLINK"));
    for (size_t i = 0; i < count; i++) {
        Bytes key = self->items[tasks[i].item].key;
        if (guarded[i] && guard_name(key, self->guard))
            redis_queue_word(connection, bytes_of_string(self->guard));
        if (keys)
            redis_queue_word(connection, key);
    }
}

static void take_refusal(Invalidator *self, const RoundItem *task, const char *label,
                         const char *message)
{
    if (g_str_has_prefix(message, "WRONGTYPE "))
        log_warning("Redis %s: a key of a mapping with `field` is not a hash, and is left alone",
                    label);
    else if (self->step == STEP_GUARDS)
        log_warning("Redis %s: the ACL denies guards, so keys are deleted slowly and leases "
                    "survive; allow UNLINK on ~" OWN_KEY_PREFIX "*",
                    label);
    else
        fail(self, task, 1, OUTCOME_REFUSED, message);
}

static void take_error(Invalidator *self, RedisConnection *connection, RoundItem *tasks,
                       size_t count, const char *message)
{
    RedisFault fault = redis_classify(message);
    bool importing = connection == self->importer;
    self->wants_one_slot |= redis_wants_one_slot(message);
    if (self->step == STEP_TOGETHER &&
        (fault == REDIS_FAULT_ASK || fault == REDIS_FAULT_SPLIT || fault == REDIS_FAULT_REFUSED)) {
        for (size_t i = 0; i < count; i++)
            tasks[i].singly = true;
    } else if (fault == REDIS_FAULT_REFUSED) {
        take_refusal(self, tasks, redis_endpoint(connection)->label, message);
    } else if (fault == REDIS_FAULT_ASK && !importing) {
        tasks->redirect = g_string_chunk_insert_const(self->messages, message);
    } else {
        bool moved = fault == REDIS_FAULT_MOVED && redis_is_cluster(connection);
        fail(self, tasks, count, moved ? OUTCOME_MOVED : OUTCOME_RETRY, message);
    }
}

static bool read_outcome(Invalidator *self, RedisConnection *connection, RoundItem *tasks,
                         size_t count, GError **error)
{
    if (connection == self->importer) {
        /* If ASKING failed, so does the command. */
        g_autoptr(redisReply) asked = redis_read(connection, error);
        if (asked == NULL)
            return false;
    }
    g_autoptr(redisReply) reply = redis_read(connection, error);
    if (reply == NULL)
        return false;
    if (reply->type == REDIS_REPLY_INTEGER) {
        self->removed += reply->integer;
        return true;
    }
    const char *message = reply->type == REDIS_REPLY_ERROR ? reply->str : "ERR expected a count";
    if (redis_classify(message) == REDIS_FAULT_NOT_MASTER) {
        redis_disconnect(connection);
        return error_fail(error, "Redis %s: %s", redis_endpoint(connection)->label, message);
    }
    take_error(self, connection, tasks, count, message);
    return true;
}

/* One pipeline: sends commands for the tasks from *answered on, and reads their replies. Moves
 * *answered past those that have one. */
static bool run_pipeline(Invalidator *self, RedisConnection *connection, RoundItem *tasks,
                         size_t count, size_t *answered, GError **error)
{
    uint8_t sizes[COMMANDS_PER_PIPELINE];
    size_t commands = 0;
    for (size_t sent = *answered; sent < count && commands < COMMANDS_PER_PIPELINE;
         sent += sizes[commands++]) {
        if (connection == self->importer)
            redis_queue(connection, "ASKING");
        sizes[commands] = count_companions(self, tasks + sent, count - sent);
        queue_command(self, connection, tasks + sent, sizes[commands]);
        if (!redis_send_ahead(connection, error))
            return false;
    }
    for (size_t i = 0; i < commands; *answered += sizes[i++])
        if (!read_outcome(self, connection, tasks + *answered, sizes[i], error))
            return false;
    return true;
}

static void exchange(Invalidator *self, RedisConnection *connection, RoundItem *tasks, size_t count)
{
    g_autoptr(GError) error = NULL;
    size_t answered = 0;
    while (answered < count && run_pipeline(self, connection, tasks, count, &answered, &error))
        continue;
    if (error != NULL)
        fail(self, tasks + answered, count - answered, OUTCOME_RETRY, error->message);
}

/* ASK means that the key is not on this node, and so it can only be where the slot is going. */
static void follow_redirects(Invalidator *self, RoundItem *tasks, size_t count)
{
    size_t asked = 0;
    for (size_t i = 0; i < count; i++)
        if (tasks[i].redirect != NULL)
            tasks[asked++] = tasks[i];
    g_autoptr(GError) error = NULL;
    for (size_t start = 0, end = 0; start < asked; start = end) {
        while (end < asked && tasks[end].redirect == tasks[start].redirect)
            end++;
        /* A node that hangs may cost one time-out, but not one for each slot. */
        if (error == NULL &&
            cluster_follow(self->connection, tasks[start].redirect, self->importer, &error))
            exchange(self, self->importer, tasks + start, end - start);
        else
            fail(self, tasks + start, end - start, OUTCOME_RETRY, error->message);
    }
}

static void run_singly(Invalidator *self, size_t count, RoundStep step)
{
    size_t chosen = 0;
    for (const RoundItem *task = self->tasks; task < self->tasks + count; task++) {
        if (!task->singly)
            continue;
        const Invalidation *item = &self->items[task->item];
        if (item->outcome == OUTCOME_DONE && (step == STEP_KEYS || is_guarded(item)))
            self->spare[chosen++] = *task;
    }
    self->step = step;
    exchange(self, self->connection, self->spare, chosen);
    follow_redirects(self, self->spare, chosen);
}

/* One pass of a radix sort, on seven bits of the slot. */
static void distribute(const RoundItem *from, RoundItem *to, size_t count, unsigned shift)
{
    uint16_t starts[129] = {0};
    for (size_t i = 0; i < count; i++)
        starts[(from[i].slot >> shift & 127) + 1]++;
    for (size_t digit = 1; digit < 128; digit++)
        starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[starts[from[i].slot >> shift & 127]++] = from[i];
}

static void run_round(Invalidator *self, Invalidation *items, size_t count)
{
    bool cluster = redis_is_cluster(self->connection);
    for (size_t i = 0; i < count; i++) {
        self->tasks[i] = (RoundItem){.item = i, .slot = cluster ? slot_of(items[i].key) : 0};
        items[i].outcome = OUTCOME_DONE;
        items[i].message = NULL;
    }
    if (cluster) {
        distribute(self->tasks, self->spare, count, 0);
        distribute(self->spare, self->tasks, count, 7);
    }
    self->items = items;
    self->step = STEP_TOGETHER;
    self->wants_one_slot = false;
    exchange(self, self->connection, self->tasks, count);
    if (self->wants_one_slot && redis_keep_keys_apart(self->connection)) {
        run_round(self, items, count);
        return;
    }
    run_singly(self, count, STEP_GUARDS);
    run_singly(self, count, STEP_KEYS);
}

static bool is_markable(const Invalidation *item)
{
    return item->marked && is_guarded(item);
}

void invalidator_mark(Invalidator *invalidator, Invalidation *items, size_t count, int64_t life)
{
    RedisConnection *connection = invalidator->connection;
    for (size_t sent = 0, answered = 0; answered < count;) {
        for (; sent < MIN(count, answered + COMMANDS_PER_PIPELINE); sent++) {
            if (!is_markable(&items[sent]) || !guard_name(items[sent].key, invalidator->guard))
                continue;
            redis_queue_command(connection, 5);
            redis_queue_word(connection, bytes_of_text("SET"));
            redis_queue_word(connection, bytes_of_string(invalidator->guard));
            redis_queue_word(connection, bytes_of_text("written"));
            redis_queue_word(connection, bytes_of_text("PX"));
            redis_queue_number(connection, life / MILLISECOND);
        }
        for (; answered < sent; answered++) {
            if (!is_markable(&items[answered]))
                continue;
            g_autoptr(redisReply) reply = redis_read(connection, NULL);
            items[answered].alone = reply != NULL && reply->type == REDIS_REPLY_STATUS;
        }
    }
}

bool invalidate(Invalidator *invalidator, Invalidation *items, size_t count)
{
    g_string_chunk_clear(invalidator->messages);
    for (size_t start = 0; start < count; start += ITEMS_PER_ROUND)
        run_round(invalidator, items + start, MIN(count - start, ITEMS_PER_ROUND));
    for (size_t i = 0; i < count; i++)
        if (items[i].outcome != OUTCOME_DONE)
            return false;
    return true;
}
