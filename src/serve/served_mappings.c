/* The mappings that have a value, and what their columns say about the keys that rows can have. */
#include "cachetail/base/log.h"
#include "cachetail/mapping/owner.h"
#include "cachetail/mapping/parts.h"
#include "event_loop.h"

/* This is for columns that have narrowed. Those that have widened are read as soon as a key needs
 * it: see served_mappings_recheck(). */
#define READ_ALL_EVERY MINUTE
/* However many keys need it, reading takes a fifth of one MySQL connection's time at most. */
#define REST_FACTOR 4

/* ---- Reading their columns ---- */

static void read_columns(Task *task, Worker *worker, void *context)
{
    ServedMappings *mappings = context;
    ServedMapping *served = (ServedMapping *)task;
    if (!worker_sleep(worker, mappings->rests_until - clock_now()))
        return;
    g_autoptr(GError) error = NULL;
    int64_t began = served->reading.began = clock_now();
    served->reading.plan = loader_take_plan(mappings->loader, served->mapping, &error);
    if (error != NULL)
        log_warning("%s", error->message);
    if (served->reading.is_wanted)
        mappings->rests_until = clock_now() + MIN(REST_FACTOR * (clock_now() - began), SECOND);
}

static void read_if_due(ServedMappings *mappings, ServedMapping *served, int64_t now)
{
    bool is_wanted = served->read_at <= served->wanted_at;
    if (served->due_at == NEVER || (!is_wanted && now < served->due_at))
        return;
    served->due_at = NEVER;
    served->reading.is_wanted = is_wanted;
    served->reading.task = (Task){.run = read_columns, .reply = mappings->read};
    pool_submit(mappings->pool, &served->reading.task);
}

/* While MySQL is away, the columns that were last seen stand. */
static void take_columns(ServedMappings *mappings)
{
    for (ServedMapping *served; (served = mailbox_take(mappings->read)) != NULL;) {
        mappings->untried -= mappings->untried > 0; /* the pool keeps them in order */
        if (served->reading.plan == NULL) {
            served->read_at = NEVER;
            served->due_at = clock_now() + backoff_next(&served->backoff);
            continue;
        }
        plan_free(served->plan);
        served->plan = g_steal_pointer(&served->reading.plan);
        served->read_at = served->reading.began;
        served->due_at = clock_now() + READ_ALL_EVERY;
        served->backoff = (Backoff){0};
    }
}

bool served_mappings_update(ServedMappings *mappings)
{
    take_columns(mappings);
    int64_t now = clock_now();
    for (size_t i = 0; i < mappings->count; i++)
        read_if_due(mappings, &mappings->items[i], now);
    return mappings->untried == 0;
}

/* ---- Setting up ---- */

void served_mappings_open(ServedMappings *mappings, const Config *config, Waker *news)
{
    *mappings = (ServedMappings){.items = g_new(ServedMapping, config->mappings->len),
                                 .by_prefix = prefix_index_new(),
                                 .pool = pool_new(&(PoolSetup){
                                     .name = "serve columns", .most_threads = 1, .data = mappings}),
                                 .loader = loader_new(config, NULL),
                                 .read = mailbox_new(news)};
    for (size_t i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        if (mapping->content == NULL)
            continue;
        const char *name = mapping->name;
        mappings->items[mappings->count++] = (ServedMapping){
            .mapping = mapping,
            .read_at = NEVER,
            .owners = g_ptr_array_new_with_free_func((GDestroyNotify)key_owner_free),
            .counts = {[COUNT_LOCAL_HITS] = metric_series(METRIC_SERVE_HITS, name, "local"),
                       [COUNT_REDIS_HITS] = metric_series(METRIC_SERVE_HITS, name, "redis"),
                       [COUNT_MISSES] = metric_series(METRIC_SERVE_MISSES, name, NULL),
                       [COUNT_LOADS] = metric_series(METRIC_SERVE_LOADS, name, NULL),
                       [COUNT_REFUSALS] = metric_series(METRIC_SERVE_REFUSALS, name, NULL),
                       [COUNT_STALE] = metric_series(METRIC_SERVE_STALE, name, NULL)},
            .staleness = metric_series(METRIC_STALENESS, name, NULL)};
        metric_set(METRIC_STALENESS, name, NULL, clock_wall());
    }
    mappings->untried = mappings->count;
    /* From the last, since the index gives the values of one prefix in the reverse order. */
    for (size_t i = mappings->count; i-- > 0;) {
        ServedMapping *served = &mappings->items[i];
        for (size_t key = 0; key < served->mapping->key_count; key++) {
            KeyOwner *owner =
                key_owner_of_template(served->mapping, key, NULL, NULL, config->mappings);
            g_ptr_array_add(served->owners, owner);
            prefix_index_add(mappings->by_prefix,
                             owner != NULL ? shape_prefix(owner->key) : bytes_of_text(""), served);
        }
    }
}

void served_mappings_close(ServedMappings *mappings)
{
    metric_forget(METRIC_STALENESS);
    pool_free(mappings->pool);
    take_columns(mappings);
    mailbox_free(mappings->read);
    loader_free(mappings->loader);
    prefix_index_free(mappings->by_prefix);
    for (size_t i = 0; i < mappings->count; i++) {
        g_ptr_array_unref(mappings->items[i].owners);
        plan_free(mappings->items[i].plan);
    }
    g_free(mappings->items);
}

/* ---- Which of them owns a key ---- */

ServedMapping *served_mappings_find(ServedMappings *mappings, Bytes key)
{
    ServedMapping *first = NULL, *unknown = NULL;
    PrefixSearch search = {.index = mappings->by_prefix, .key = key};
    /* Nothing can come before the file's first mapping, so the search ends there. */
    while (first != &mappings->items[0] && prefix_index_next(&search)) {
        ServedMapping *served = search.value;
        if (first != NULL && first <= served)
            continue;
        if (served->plan == NULL)
            unknown = served;
        else if (plan_accepts(served->plan, key))
            first = served;
    }
    return first != NULL ? first : unknown;
}

/* Whatever its tables and their columns. */
static bool could_ever_have(const ServedMapping *served, Bytes key)
{
    for (size_t i = 0; key.len <= MAX_SPLIT_KEY && i < served->owners->len; i++) {
        const KeyOwner *owner = served->owners->pdata[i];
        if (owner == NULL || key_owner_could_have(owner, key))
            return true;
    }
    return false;
}

ServedMapping *served_mappings_recheck(ServedMappings *mappings, Bytes key, int64_t asked_at)
{
    ServedMapping *outdated = NULL, *ambiguous = NULL;
    for (PrefixSearch search = {.index = mappings->by_prefix, .key = key};
         prefix_index_next(&search);) {
        ServedMapping *served = search.value;
        if (served->read_at <= asked_at && could_ever_have(served, key)) {
            served->wanted_at = MAX(served->wanted_at, asked_at);
            read_if_due(mappings, served, asked_at);
            outdated = served;
        } else if (plan_key_is_ambiguous(served->plan, key)) {
            ambiguous = served;
        }
    }
    return outdated != NULL ? outdated : ambiguous;
}
