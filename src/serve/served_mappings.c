/* The mappings that have a value, and what their columns say about the keys that rows can have. */
#include "cachetail/base/backoff.h"
#include "cachetail/base/log.h"
#include "cachetail/base/pool.h"
#include "cachetail/base/prefix_index.h"
#include "cachetail/mapping/owner.h"
#include "cachetail/mapping/parts.h"
#include "event_loop.h"

/* This is for columns that have narrowed. Those that have widened are read as soon as a key needs
 * it: see served_mappings_recheck(). */
#define READ_ALL_EVERY MINUTE
/* However many keys need it, reading takes a fifth of one MySQL connection's time at most. */
#define REST_FACTOR 4

typedef struct {
    ServedMapping *served;
    KeyValidator *validator; /* NULL if the columns could not be read */
    int64_t began;
} ColumnRead;

typedef struct {
    Task task;
    GArray *reads; /* of ColumnRead; empty unless the task is on the pool */
    int64_t not_before;
    int64_t took;
    bool is_periodic;
} ColumnTask;

struct ServedMappings {
    ServedMapping *items;
    size_t count;
    PrefixIndex *by_prefix;

    Pool *pool;
    Loader *loader; /* only for the pool's one thread */
    ColumnTask columns;
    bool all_tried;
    int64_t read_all_at;
    int64_t retry_at; /* for those that could not be read */
    Backoff backoff;
};

/* ---- Reading their columns ---- */

static void read_columns(Task *task, Worker *worker, void *loader)
{
    ColumnTask *columns = (ColumnTask *)task;
    worker_sleep(worker, columns->not_before - clock_now());
    int64_t start = clock_now();
    for (size_t i = 0; i < columns->reads->len && !worker_stopping(worker); i++) {
        ColumnRead *read = &g_array_index(columns->reads, ColumnRead, i);
        g_autoptr(GError) error = NULL;
        read->began = clock_now();
        read->validator = validator_read(loader, read->served->mapping, &error);
        if (read->validator == NULL)
            log_warning("%s", error->message);
    }
    columns->took = clock_now() - start;
}

static void submit_due(ServedMappings *mappings)
{
    ColumnTask *columns = &mappings->columns;
    if (columns->reads->len > 0)
        return;
    int64_t now = clock_now();
    columns->is_periodic = now >= mappings->read_all_at;
    for (size_t i = 0; i < mappings->count; i++) {
        ServedMapping *served = &mappings->items[i];
        bool is_due = served->read_at == NEVER ? now >= mappings->retry_at
                                               : served->read_at <= served->wanted_at;
        if (is_due || columns->is_periodic)
            g_array_append_val(columns->reads, (ColumnRead){.served = served});
    }
    if (columns->reads->len > 0)
        pool_submit(mappings->pool, &columns->task);
}

/* While MySQL is away, the columns that were last seen stand. */
static void take_columns(ServedMappings *mappings)
{
    ColumnTask *columns = &mappings->columns;
    bool failed = false;
    for (size_t i = 0; i < columns->reads->len; i++) {
        const ColumnRead *read = &g_array_index(columns->reads, ColumnRead, i);
        if (read->validator == NULL) {
            read->served->read_at = NEVER;
            failed = true;
            continue;
        }
        validator_free(read->served->validator);
        read->served->validator = read->validator;
        read->served->read_at = read->began;
    }
    g_array_set_size(columns->reads, 0);
    mappings->all_tried = true;

    int64_t now = clock_now();
    if (failed)
        mappings->retry_at = now + backoff_next(&mappings->backoff);
    else if (columns->is_periodic)
        mappings->backoff = (Backoff){0};
    if (columns->is_periodic)
        mappings->read_all_at = now + READ_ALL_EVERY;
    else
        columns->not_before = now + MIN(REST_FACTOR * columns->took, SECOND);
}

bool served_mappings_update(ServedMappings *mappings)
{
    if (mailbox_take(mappings->columns.task.reply) != NULL)
        take_columns(mappings);
    submit_due(mappings);
    return mappings->all_tried;
}

/* ---- Setting up ---- */

static GPtrArray *owners_of(const Mapping *mapping, const Config *config)
{
    GPtrArray *owners = g_ptr_array_new_with_free_func((GDestroyNotify)key_owner_free);
    for (size_t key = 0; key < mapping->key_count; key++)
        g_ptr_array_add(owners, key_owner_of_template(mapping, key, NULL, NULL, config->mappings));
    return owners;
}

static Bytes prefix_of(const KeyOwner *owner)
{
    return owner != NULL ? shape_prefix(owner->key) : bytes_of_text("");
}

/* From the last, since the index gives the values of one prefix in the reverse order. */
static PrefixIndex *index_by_prefix(ServedMapping *items, size_t count)
{
    PrefixIndex *index = prefix_index_new();
    for (size_t i = count; i-- > 0;)
        for (size_t key = 0; key < items[i].owners->len; key++)
            prefix_index_add(index, prefix_of(items[i].owners->pdata[key]), &items[i]);
    return index;
}

ServedMappings *served_mappings_new(const Config *config, Waker *news)
{
    ServedMappings *mappings = g_new(ServedMappings, 1);
    Loader *loader = loader_new(config, NULL);
    *mappings = (ServedMappings){
        .items = g_new0(ServedMapping, config->mappings->len),
        .pool = pool_new(&(PoolSetup){.name = "serve columns", .most_threads = 1, .data = loader}),
        .loader = loader,
        .columns = {.task = {.run = read_columns, .reply = mailbox_new(news)},
                    .reads = g_array_new(false, false, sizeof(ColumnRead))}};
    for (size_t i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        if (mapping->content == NULL)
            continue;
        const char *name = mapping->name;
        mappings->items[mappings->count] = (ServedMapping){
            .mapping = mapping,
            .index = mappings->count,
            .owners = owners_of(mapping, config),
            .counts = {[COUNT_LOCAL_HITS] = metric_series(METRIC_SERVE_HITS, name, "local"),
                       [COUNT_REDIS_HITS] = metric_series(METRIC_SERVE_HITS, name, "redis"),
                       [COUNT_MISSES] = metric_series(METRIC_SERVE_MISSES, name, NULL),
                       [COUNT_LOADS] = metric_series(METRIC_SERVE_LOADS, name, NULL),
                       [COUNT_REFUSALS] = metric_series(METRIC_SERVE_REFUSALS, name, NULL)}};
        mappings->count++;
    }
    mappings->by_prefix = index_by_prefix(mappings->items, mappings->count);
    return mappings;
}

void served_mappings_free(ServedMappings *mappings)
{
    pool_free(mappings->pool);
    if (mailbox_take(mappings->columns.task.reply) != NULL)
        take_columns(mappings);
    mailbox_free(mappings->columns.task.reply);
    g_array_unref(mappings->columns.reads);
    loader_free(mappings->loader);
    prefix_index_free(mappings->by_prefix);
    for (size_t i = 0; i < mappings->count; i++) {
        g_ptr_array_unref(mappings->items[i].owners);
        validator_free(mappings->items[i].validator);
    }
    g_free(mappings->items);
    g_free(mappings);
}

size_t served_mappings_count(const ServedMappings *mappings)
{
    return mappings->count;
}

ServedMapping *served_mappings_at(ServedMappings *mappings, size_t index)
{
    return &mappings->items[index];
}

/* ---- Which of them owns a key ---- */

ServedMapping *served_mappings_find(ServedMappings *mappings, Bytes key)
{
    ServedMapping *first = NULL, *unknown = NULL;
    PrefixSearch search = {.index = mappings->by_prefix, .key = key};
    /* Nothing can come before the file's first mapping, so the search ends there. */
    while (first != &mappings->items[0] && prefix_index_next(&search)) {
        ServedMapping *served = search.value;
        if (first != NULL && first->index <= served->index)
            continue;
        if (served->validator == NULL)
            unknown = served;
        else if (validator_accepts(served->validator, key))
            first = served;
    }
    return first != NULL ? first : unknown;
}

ServedMapping *served_mappings_find_ambiguous(ServedMappings *mappings, Bytes key)
{
    for (PrefixSearch search = {.index = mappings->by_prefix, .key = key};
         prefix_index_next(&search);) {
        ServedMapping *served = search.value;
        if (validator_is_ambiguous(served->validator, key))
            return served;
    }
    return NULL;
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
    ServedMapping *outdated = NULL;
    for (PrefixSearch search = {.index = mappings->by_prefix, .key = key};
         prefix_index_next(&search);) {
        ServedMapping *served = search.value;
        if (served->read_at <= asked_at && could_ever_have(served, key)) {
            served->wanted_at = MAX(served->wanted_at, asked_at);
            outdated = served;
        }
    }
    if (outdated != NULL)
        submit_due(mappings);
    return outdated;
}
