#include "drive_source.h"

#include "agenda.h"
#include "cachetail/base/error.h"
#include "cachetail/source/checkpoint.h"
#include "cachetail/source/core.h"
#include "census.h"
#include "drive_target.h"
#include "model_binlog.h"
#include "model_journal.h"
#include "model_mysql.h"
#include "model_redis.h"
#include "model_snapshot.h"
#include "promise.h"
#include "story.h"

#define HEARTBEAT_INTERVAL (100 * MILLISECOND)
#define STOP_PATIENCE (2 * SECOND)

typedef enum {
    TAILER_RUNNING,
    TAILER_STOPPING, /* its reader has been told to stop */
    TAILER_DRAINING, /* and has done so */
    TAILER_ENDED,
} TailerState;

/* One life of the tail. */
typedef struct {
    TailerState state;
    int64_t downtime;
    Source *source;
    GRand *random;

    Alarm reader;
    ReadAction read;     /* the last one */
    unsigned connection; /* shop_source_connections(), when it connected */
    Position *left_at;   /* NULL, or the end of a source whose name has moved on */
    int64_t left_until;
    ShopDump *dump;
    ShopSnapshots snapshots;
    int64_t heartbeat_at;
    bool awaits_commit;

    Alarm publisher;
    PublishAction publish;
    bool is_publishing;
    bool has_written; /* and waits for the answer */

    uint64_t early_taken;
    uint64_t early_gone; /* the keys from `early_doubted` up to here */
    uint64_t early_doubted;
} Tailer;

typedef struct {
    Tailer *tailer;
    LookupRun *run;
    LookupQuery query;
    int64_t began; /* of a poll */
    PublishAction put;
} TailerErrand;

typedef struct {
    Tailer *tailer;
    uint64_t end;
    NameSet names;
} EarlyDelete;

static struct {
    Tailer *life;
    bool has_been_ready;
    bool lacks_cart;
    int64_t slow_until;
    int64_t lookups_spoilt_until;
} tailers;

static void wake_publisher(Tailer *tailer)
{
    if (!tailer->is_publishing)
        alarm_set(&tailer->publisher, agenda_now() + dice_span(10, 300));
}

static void wake_reader(Tailer *tailer)
{
    if (tailer->read.kind == READ_WAIT || tailer->state == TAILER_DRAINING)
        alarm_set(&tailer->reader, agenda_now() + dice_span(10, 300));
}

/* ---- The shortcut ---- */

static void delete_early(void *data)
{
    const EarlyDelete *early = data;
    Tailer *tailer = early->tailer;
    bool are_gone = early->end > tailer->early_doubted;
    for (unsigned i = 0; tailer->state != TAILER_ENDED && i < keyspace_count_mapped(); i++) {
        const CacheName *name = keyspace_at(i);
        if (!name_set_has(early->names, name))
            continue;
        Invalidation item = {.key = bytes_of_text(name->key), .outcome = OUTCOME_RETRY};
        item.field = name->field != NULL ? bytes_of_text(name->field) : NO_FIELD;
        if (cache_answers(cache_locate(name)) && cache_holds_whole(cache_locate(name), name->slot))
            cache_invalidate(cache_locate(name), &item);
        are_gone &= item.outcome == OUTCOME_DONE;
    }
    if (!are_gone) {
        tailer->early_doubted = tailer->early_taken;
        return;
    }
    tailer->early_gone = early->end;
    census_count(SAW_EARLY_DELETE);
}

static void take_early_keys(Tailer *tailer)
{
    const ReadAction *action = &tailer->read;
    uint64_t first = tailer->early_taken;
    bool is_taken = dice_percent(90);
    if (is_taken) {
        EarlyDelete *early = agenda_new(EarlyDelete);
        tailer->early_taken += action->early.count;
        *early = (EarlyDelete){.tailer = tailer, .end = tailer->early_taken};
        for (const BatchEntry *entry = action->early.keys;
             entry < action->early.keys + action->early.count; entry++)
            for (const CacheName *name = keyspace_find(entry->key); name != NULL;
                 name = name->next_field)
                if (name->field == NULL || bytes_equal(entry->field, bytes_of_text(name->field)))
                    early->names |= 1U << name->index;
        agenda_after(300, delete_early, early);
    }
    source_early_taken(tailer->source, is_taken, first);
}

static size_t count_early_gone(const Tailer *tailer)
{
    uint64_t first = tailer->publish.early.first;
    if (first < tailer->early_doubted || tailer->early_gone < first)
        return 0;
    return MIN(tailer->early_gone - first, tailer->publish.early.count);
}

/* ---- The reader ---- */

static void fail_read(Tailer *tailer, const char *message)
{
    g_autoptr(GError) error = NULL;
    error_fail(&error, "%s", message);
    source_read_failed(tailer->source, agenda_instant(), error, false);
}

static GBytes *read_state_value(const char *name)
{
    return broker_get(name) != NULL ? g_bytes_ref(broker_get(name)) : NULL;
}

static void load_state(Tailer *tailer)
{
    bool answers = broker_answers(BROKER_TABLES);
    for (unsigned i = 0; i < setup.partitions; i++)
        answers &= broker_is_up(i);
    if (!answers) {
        fail_read(tailer, "the journal does not answer");
        return;
    }
    ReadResult result = {.stored = {read_state_value(CHECKPOINT_NAME),
                                    read_state_value(CATALOG_NAME), broker_last_positions()}};
    source_read_done(tailer->source, agenda_instant(), &result);
}

/* False if there is none yet. */
static bool give_event(Tailer *tailer)
{
    const Event *event = shop_dump_next(tailer->dump);
    if (event == NULL && agenda_now() < tailer->heartbeat_at) {
        tailer->awaits_commit = true;
        alarm_set(&tailer->reader, tailer->heartbeat_at);
        return false;
    }
    tailer->awaits_commit = false;
    tailer->heartbeat_at = agenda_now() + HEARTBEAT_INTERVAL;
    static const uint8_t raw[ANCHOR_SIZE];
    source_take_event(tailer->source, event != NULL ? event : shop_dump_heartbeat(tailer->dump),
                      bytes_of(raw, sizeof raw));
    return true;
}

/* Until the name is looked at again, the old source answers as if nothing were being written. */
static bool is_left_behind(const Tailer *tailer)
{
    return tailer->left_at != NULL && agenda_now() < tailer->left_until &&
           tailer->connection + 1 == shop_source_connections();
}

/* False if the answer is not there yet. */
static bool ask_mysql(Tailer *tailer)
{
    const ReadAction *action = &tailer->read;
    if (action->kind == READ_CONNECT) {
        tailer->connection = shop_source_connections();
        tailer->left_at = NULL;
    }
    if (is_left_behind(tailer) && action->kind == READ_NEXT_EVENT)
        return give_event(tailer);
    if (is_left_behind(tailer) && action->kind == READ_INSPECT) {
        ReadResult old = {.inspected.end =
                              action->inspect.wants_end ? position_copy(tailer->left_at) : NULL};
        source_read_done(tailer->source, agenda_instant(), &old);
        return true;
    }
    if (!shop_answers(VISIBILITY_SOURCE) || tailer->connection != shop_source_connections()) {
        tailer->awaits_commit = false;
        if (action->kind == READ_SNAPSHOT)
            source_read_done(tailer->source, agenda_instant(),
                             &(ReadResult){.snapshot.error = g_strdup("MySQL does not answer")});
        else
            fail_read(tailer, "MySQL does not answer");
        return true;
    }
    ReadResult result = {0};
    switch (action->kind) {
    case READ_NEXT_EVENT:
        return give_event(tailer);
    case READ_CONNECT:
        result.server = (ServerFacts){
            .label = g_strdup("db:3306"), .end = shop_end(), .unlogged = shop_unlogged()};
        break;
    case READ_FETCH_HISTORY:
        result.history = shop_history_facts();
        break;
    case READ_QUERY_SCHEMA:
        result.schema = shop_answer_schema(&action->query);
        break;
    case READ_SNAPSHOT:
        result.snapshot = shop_run_snapshot(&tailer->snapshots, action->snapshot);
        break;
    case READ_OPEN_DUMP:
        tailer->dump = shop_dump_new(action->dump.from);
        break;
    default:
        g_assert(action->kind == READ_INSPECT);
        result.inspected = (Inspection){.end = action->inspect.wants_end ? shop_end() : NULL};
        if (action->inspect.wants_unlogged)
            result.inspected.unlogged = shop_unlogged();
    }
    source_read_done(tailer->source, agenda_instant(), &result);
    return true;
}

/* False if the answer is not there yet. */
static bool answer_read(Tailer *tailer)
{
    const ReadAction *action = &tailer->read;
    switch (action->kind) {
    case READ_DELETE_EARLY:
        take_early_keys(tailer);
        return true;
    case READ_LOAD_STATE:
        load_state(tailer);
        return true;
    case READ_DISCONNECT:
        g_clear_pointer(&tailer->dump, shop_dump_free);
        break;
    case READ_LOG:
        tell("the tail logs: %s", action->log.text);
        break;
    case READ_SHOW_READY:
        tailers.has_been_ready = true;
        break;
    case READ_GIVE_UP:
        story_fail("the tail gives up: %s", action->error->message);
    case READ_WAIT:
    case READ_SHOW_PROGRESS:
    case READ_SHOW_BROKEN:
        break;
    default:
        return ask_mysql(tailer);
    }
    source_read_done(tailer->source, agenda_instant(), NULL);
    return true;
}

/* When the reader's action ends, or NEVER. */
static int64_t time_read(const ReadAction *action)
{
    int64_t now = agenda_now();
    switch (action->kind) {
    case READ_WAIT:
        return MAX(action->until, now + 1);
    case READ_NEXT_EVENT:
        if (now < tailers.slow_until)
            return now + dice_span(MILLISECOND, 200 * MILLISECOND);
        return dice_percent(10) ? now + dice_span(10, 2 * MILLISECOND) : now;
    case READ_LOAD_STATE:
        return now + broker_latency();
    case READ_CONNECT:
    case READ_FETCH_HISTORY:
    case READ_QUERY_SCHEMA:
    case READ_SNAPSHOT:
    case READ_OPEN_DUMP:
    case READ_INSPECT:
        return now + dice_span(100, 20 * MILLISECOND);
    default:
        return now;
    }
}

/* Returns whether it can be answered at once. */
static bool fetch_read(Tailer *tailer)
{
    source_next_read(tailer->source, &tailer->read);
    if (tailer->read.wakes_publisher)
        wake_publisher(tailer);
    int64_t time = time_read(&tailer->read);
    if (time > agenda_now())
        alarm_set(&tailer->reader, time);
    return time == agenda_now();
}

static void end_tailer(void *data);

static void run_reader(void *data)
{
    Tailer *tailer = data;
    if (tailer->state == TAILER_STOPPING) {
        tailer->state = TAILER_DRAINING;
        source_stop(tailer->source);
        wake_publisher(tailer);
    }
    if (tailer->state == TAILER_DRAINING && source_is_stored(tailer->source))
        end_tailer(tailer);
    for (int steps = 0;
         tailer->state == TAILER_RUNNING && answer_read(tailer) && fetch_read(tailer);)
        if (++steps == 100000)
            story_fail("the tail's reader goes round without end");
}

static void hear_of_log(void)
{
    if (tailers.life->awaits_commit)
        alarm_set(&tailers.life->reader, agenda_now() + dice_span(50, 2 * MILLISECOND));
}

/* ---- Lookups and polls ---- */

static void look_up(const TailerErrand *errand)
{
    bool is_spoilt = agenda_now() < tailers.lookups_spoilt_until && dice_percent(50);
    if (is_spoilt || !shop_answers(VISIBILITY_SOURCE)) {
        tell("a lookup fails");
        promise_allow_sweeps(PB__SWEEP__CAUSE__LOOKUP_FAILED);
        lookup_run_take(errand->run, NULL);
        census_count(SAW_FAILED_LOOKUP);
        return;
    }
    /* Its one condition has a digit for each role. */
    const char *condition = strstr((const char *)errand->query.statement.data, " WHERE ");
    const char *roles = strstr(condition, "role_id");
    if (strchr(roles, ',') != NULL && dice_percent(30) && lookup_run_narrow(errand->run)) {
        tell("a lookup gives too much");
        census_count(SAW_NARROWED_LOOKUP);
        return;
    }
    NameSet admins = 0;
    for (const char *at = roles; *at != '\0'; at++)
        if (g_ascii_isdigit(*at))
            admins |= shop_admins_of(&shop_last_shown(VISIBILITY_SOURCE)->state, *at - '0');
    Bytes cells[ADMIN_COUNT];
    LookupRows rows = {(const char *const[]){errand->query.mapping->inputs[0].name}, 1, cells, 0};
    for (int admin = 1; admin <= ADMIN_COUNT; admin++)
        if ((admins & keyspace_select(SHOP_RIGHTS, admin, ANY_PART)) != 0)
            cells[rows.row_count++] = bytes_of(&"0123456789"[admin], 1);
    tell("a lookup finds %zu admins with %s", rows.row_count, roles);
    lookup_run_take(errand->run, &rows);
    census_count(SAW_LOOKUP);
}

static void run_lookups(void *data)
{
    TailerErrand *errand = data;
    Tailer *tailer = errand->tailer;
    if (tailer->state == TAILER_ENDED)
        return;
    if (errand->query.mapping != NULL)
        look_up(errand);
    if (lookup_run_next(errand->run, agenda_now(), &errand->query)) {
        bool is_slow = agenda_now() < tailers.lookups_spoilt_until;
        agenda_after(dice_span(200, is_slow ? 2 * SECOND : 100 * MILLISECOND), run_lookups, errand);
        return;
    }
    source_publish_done(tailer->source, agenda_instant(),
                        &(PublishAction){.kind = PUBLISH_RUN_LOOKUPS, .run = errand->run});
    wake_publisher(tailer);
}

static void end_source_poll(void *data)
{
    const TailerErrand *errand = data;
    if (errand->tailer->state == TAILER_ENDED)
        return;
    PublishAction poll = {.kind = PUBLISH_POLL,
                          .view = shop_view(VISIBILITY_SOURCE, errand->began)};
    source_publish_done(errand->tailer->source, agenda_instant(), &poll);
    wake_publisher(errand->tailer);
}

static void start_errand(Tailer *tailer, LookupRun *run)
{
    TailerErrand *errand = agenda_new(TailerErrand);
    *errand = (TailerErrand){.tailer = tailer, .run = run, .began = agenda_now()};
    agenda_after(dice_span(100, 10 * MILLISECOND), run != NULL ? run_lookups : end_source_poll,
                 errand);
}

/* ---- The publisher ---- */

static bool write_to_journal(const PublishAction *action)
{
    if (action->kind == PUBLISH_PUT) {
        tell("the tail stores \"%s\"", action->put.name);
        return broker_put(action->put.name, action->put.value);
    }
    Pb__Record header = source_append_header(&action->append);
    header.deleted_in = setup.config->target;
    g_autoptr(PackedRecords) records = batch_cut(action->append.batch, &header, setup.partitions);
    g_clear_pointer(&header.position, position_pb_free);
    return broker_append(records);
}

static void end_put(void *data)
{
    const TailerErrand *errand = data;
    if (errand->tailer->state == TAILER_ENDED)
        return;
    source_publish_done(errand->tailer->source, agenda_instant(), &errand->put);
    wake_publisher(errand->tailer);
}

static void run_put(void *data)
{
    TailerErrand *errand = data;
    if (errand->tailer->state == TAILER_ENDED)
        return;
    errand->put.is_durable = write_to_journal(&errand->put);
    agenda_after(broker_latency(), end_put, errand);
}

/* False if the action is one that the publisher carries out itself. */
static bool hand_over(Tailer *tailer, PublishAction *action)
{
    if (action->kind == PUBLISH_PASS_EARLY) {
        action->pass.is_taken = dice_percent(90);
        if (action->pass.is_taken && setup.is_one_process)
            applier_pass_early(action->pass.batch);
        source_publish_done(tailer->source, agenda_instant(), action);
        return true;
    }
    if (action->kind == PUBLISH_RUN_LOOKUPS || action->kind == PUBLISH_POLL) {
        start_errand(tailer, action->kind == PUBLISH_POLL ? NULL : action->run);
        return true;
    }
    if (action->kind != PUBLISH_PUT || dice_percent(20))
        return false;
    TailerErrand *errand = agenda_new(TailerErrand);
    *errand = (TailerErrand){.tailer = tailer, .put = *action};
    agenda_after(broker_latency(), run_put, errand);
    return true;
}

/* False if the answer is not there yet. */
static bool answer_publish(Tailer *tailer)
{
    if (tailer->publish.kind == PUBLISH_AWAIT_EARLY) {
        tailer->publish.early.count = count_early_gone(tailer);
    } else if (!tailer->has_written) {
        tailer->publish.is_durable = write_to_journal(&tailer->publish);
        tailer->has_written = true;
        alarm_set(&tailer->publisher, agenda_now() + broker_latency());
        return false;
    }
    source_publish_done(tailer->source, agenda_instant(), &tailer->publish);
    tailer->is_publishing = tailer->has_written = false;
    return true;
}

static void run_publisher(void *data)
{
    Tailer *tailer = data;
    if (tailer->state == TAILER_ENDED || (tailer->is_publishing && !answer_publish(tailer)))
        return;
    PublishAction *action = &tailer->publish;
    do {
        source_next_publish(tailer->source, agenda_instant(), action);
        if (action->wakes_reader)
            wake_reader(tailer);
    } while (hand_over(tailer, action));

    tailer->is_publishing = action->kind != PUBLISH_WAIT;
    if (action->kind == PUBLISH_WAIT)
        alarm_set(&tailer->publisher, MAX(action->until, agenda_now() + 1));
    else if (action->kind == PUBLISH_AWAIT_EARLY)
        alarm_set(&tailer->publisher, agenda_now() + dice_between(0, MILLISECOND));
    else
        alarm_set(&tailer->publisher, agenda_now() + broker_latency());
}

/* ---- Lives ---- */

static void start_tailer(G_GNUC_UNUSED void *data)
{
    tell("the tail starts");
    Tailer *tailer = tailers.life = agenda_new(Tailer);
    if (tailers.lacks_cart)
        promise_note_cart_left();
    tailer->random = g_rand_new_with_seed(dice_below(UINT32_MAX));
    tailer->source =
        source_new(&(SourceSetup){.config = tailers.lacks_cart ? setup.without_cart : setup.config,
                                  .random = tailer->random,
                                  .deletes_early = setup.is_one_process});
    tailer->reader = (Alarm){run_reader, tailer, NEVER, agenda_target};
    tailer->publisher = (Alarm){run_publisher, tailer, NEVER, agenda_target};
    wake_publisher(tailer);
    if (fetch_read(tailer))
        alarm_set(&tailer->reader, agenda_now());
}

static void end_tailer(void *data)
{
    Tailer *tailer = data;
    if (tailer->state == TAILER_ENDED)
        return;
    bool is_writing = tailer->is_publishing && !tailer->has_written &&
                      tailer->publish.kind != PUBLISH_AWAIT_EARLY;
    if (is_writing && dice_percent(50))
        write_to_journal(&tailer->publish);
    tell("the tail has ended");
    tailer->state = TAILER_ENDED;
    source_free(tailer->source);
    g_rand_free(tailer->random);
    g_clear_pointer(&tailer->dump, shop_dump_free);
    agenda_after(tailer->downtime, start_tailer, NULL);
}

void tailer_restart(bool is_orderly, int64_t downtime)
{
    Tailer *tailer = tailers.life;
    if (tailer->state == TAILER_ENDED)
        return;
    tell("FAULT: the tail %s", is_orderly ? "is told to stop" : "crashes");
    tailer->downtime = downtime;
    census_count(is_orderly ? SAW_STOP : SAW_CRASH);
    if (!is_orderly) {
        end_tailer(tailer);
    } else if (tailer->state == TAILER_RUNNING) {
        tailer->state = TAILER_STOPPING;
        alarm_set(&tailer->reader, agenda_now());
        agenda_after(STOP_PATIENCE, end_tailer, tailer);
    }
}

void tailer_leave_behind(int64_t duration)
{
    Tailer *tailer = tailers.life;
    if (tailer->connection == shop_source_connections())
        tailer->left_at = agenda_adopt(shop_end(), (GDestroyNotify)position_free);
    tailer->left_until = agenda_now() + duration;
}

void tailer_drop_cart(bool drops)
{
    if (tailers.lacks_cart == drops)
        return;
    tell("FAULT: the mapping \"cart\" %s the tail's file", drops ? "leaves" : "returns to");
    tailers.lacks_cart = drops;
    tailer_restart(dice_percent(80), dice_span(10 * MILLISECOND, SECOND));
    if (!drops)
        census_count(SAW_MAPPING_RETURN);
}

void tailer_slow_dump(int64_t duration)
{
    if (duration > 0)
        tell("FAULT: the dump is slow for %.3f", (double)duration / SECOND);
    tailers.slow_until = agenda_now() + duration;
}

void tailer_spoil_lookups(int64_t duration)
{
    if (duration > 0)
        tell("FAULT: lookups are slow or fail for %.3f", (double)duration / SECOND);
    tailers.lookups_spoilt_until = agenda_now() + duration;
}

bool tailer_has_been_ready(void)
{
    return tailers.has_been_ready;
}

void tailer_begin(void)
{
    memset(&tailers, 0, sizeof tailers);
    shop_watch_log(hear_of_log);
    start_tailer(NULL);
}

void tailer_end(void)
{
    end_tailer(tailers.life);
}
