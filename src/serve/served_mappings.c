#include "cachetail/base/backoff.h"
#include "cachetail/base/log.h"
#include "cachetail/mapping/parts.h"
#include "cachetail/mapping/sweep.h"
#include "directory.h"

/* Only for columns that have narrowed: a key that the screen refuses has them read at once. */
#define SURVEY_PERIOD MINUTE
/* However many keys raise doubts, MySQL spends a fifth of one connection's time on them at most. */
#define REST_FACTOR 4

struct ServedMappings {
    const Config *config;
    Waker *news;
    ServedMapping *items;
    size_t count;
    Directory *directory;
    Series *strays;
    Worker *worker;
    atomic_bool surveyed;
    atomic_bool has_doubts;
};

/* While MySQL is away, the columns that were last seen stand. */
static bool survey_one(ServedMapping *served, Loader *loader)
{
    g_autoptr(GError) error = NULL;
    int64_t start = clock_now();
    KeyValidator *screen = validator_read(loader, served->mapping, &error);
    if (screen != NULL)
        validator_free(atomic_exchange(&served->next_screen, screen));
    else
        log_warning("%s", error->message);
    served->next_read_at = screen != NULL ? start : NEVER;
    return screen != NULL;
}

/* Of all mappings, or of those that are doubted or could not be read. */
static bool survey(ServedMappings *mappings, Worker *worker, Loader *loader, bool all)
{
    bool complete = true;
    mappings->has_doubts = false;
    for (size_t i = 0; i < mappings->count && !worker_stopping(worker); i++) {
        ServedMapping *served = &mappings->items[i];
        if (atomic_exchange(&served->is_doubted, false) || all || served->next_read_at == NEVER)
            complete &= survey_one(served, loader);
    }
    mappings->surveyed = true;
    waker_wake(mappings->news);
    return complete;
}

static void keep_surveying(Worker *worker, void *data)
{
    ServedMappings *mappings = data;
    g_autoptr(Loader) loader = loader_new(mappings->config, NULL);
    Backoff backoff = {0};
    for (int64_t due = 0; !worker_stopping(worker);) {
        int64_t start = clock_now();
        bool all = start >= due;
        bool complete = survey(mappings, worker, loader, all);
        if (all)
            due = clock_now() + SURVEY_PERIOD;
        else
            worker_sleep(worker, MIN(REST_FACTOR * (clock_now() - start), SECOND));
        if (!mappings->has_doubts)
            worker_wait(worker, complete ? due : clock_now() + backoff_next(&backoff));
    }
}

static GPtrArray *draw_outlines(const Mapping *mapping)
{
    GPtrArray *outlines = g_ptr_array_new_with_free_func((GDestroyNotify)shape_free);
    for (size_t key = 0; key < mapping->key_count; key++) {
        g_autoptr(Pb__Sweep) all = mapping_sweep(mapping, key, NULL, NULL, NULL, "");
        g_ptr_array_add(outlines, shape_compile(all->key, NULL));
    }
    return outlines;
}

ServedMappings *served_mappings_new(const Config *config, Waker *news)
{
    ServedMappings *mappings = g_new(ServedMappings, 1);
    *mappings = (ServedMappings){.config = config,
                                 .news = news,
                                 .items = g_new0(ServedMapping, config->mappings->len),
                                 .strays = metric_series(METRIC_SERVE_STRAYS, NULL, NULL)};
    for (size_t i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        if (mapping->content == NULL)
            continue;
        const char *name = mapping->name;
        mappings->items[mappings->count] = (ServedMapping){
            .mapping = mapping,
            .index = mappings->count,
            .outlines = draw_outlines(mapping),
            .counts = {[COUNT_LOCAL_HITS] = metric_series(METRIC_SERVE_HITS, name, "local"),
                       [COUNT_REDIS_HITS] = metric_series(METRIC_SERVE_HITS, name, "redis"),
                       [COUNT_MISSES] = metric_series(METRIC_SERVE_MISSES, name, NULL),
                       [COUNT_LOADS] = metric_series(METRIC_SERVE_LOADS, name, NULL),
                       [COUNT_REFUSALS] = metric_series(METRIC_SERVE_REFUSALS, name, NULL)}};
        mappings->count++;
    }
    mappings->directory = directory_new(mappings->items, mappings->count);
    mappings->worker = worker_start("serve columns", keep_surveying, mappings);
    return mappings;
}

void served_mappings_free(ServedMappings *mappings)
{
    worker_join(mappings->worker);
    directory_free(mappings->directory);
    for (size_t i = 0; i < mappings->count; i++) {
        g_ptr_array_unref(mappings->items[i].outlines);
        validator_free(mappings->items[i].screen);
        validator_free(mappings->items[i].next_screen);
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

Series *served_mappings_strays(const ServedMappings *mappings)
{
    return mappings->strays;
}

bool served_mappings_update(ServedMappings *mappings)
{
    bool surveyed = mappings->surveyed;
    for (ServedMapping *served = mappings->items; served < mappings->items + mappings->count;
         served++) {
        served->read_at = served->next_read_at; /* first, so that the screen is no older */
        KeyValidator *screen = atomic_exchange(&served->next_screen, NULL);
        if (screen != NULL) {
            validator_free(served->screen);
            served->screen = screen;
        }
    }
    return surveyed;
}

ServedMapping *served_mappings_find(ServedMappings *mappings, Bytes key)
{
    ServedMapping *unknown = NULL;
    for (ServedMapping *const *each = directory_find(mappings->directory, key); *each != NULL;
         each++) {
        if ((*each)->screen == NULL)
            unknown = *each;
        else if (validator_accepts((*each)->screen, key))
            return *each;
    }
    return unknown;
}

ServedMapping *served_mappings_find_ambiguous(ServedMappings *mappings, Bytes key)
{
    ServedMapping *const *each = directory_find(mappings->directory, key);
    while (*each != NULL && !validator_is_ambiguous((*each)->screen, key))
        each++;
    return *each;
}

static bool fits_outline(const ServedMapping *served, Bytes key)
{
    for (size_t i = 0; key.len <= MAX_SPLIT_KEY && i < served->outlines->len; i++)
        if (shape_fits(served->outlines->pdata[i], key))
            return true;
    return false;
}

ServedMapping *served_mappings_doubt(ServedMappings *mappings, Bytes key, int64_t asked_at)
{
    ServedMapping *doubted = NULL;
    for (ServedMapping *const *each = directory_find(mappings->directory, key); *each != NULL;
         each++) {
        if ((*each)->read_at <= asked_at && fits_outline(*each, key)) {
            doubted = *each;
            doubted->is_doubted = true;
        }
    }
    if (doubted != NULL && !atomic_exchange(&mappings->has_doubts, true))
        waker_wake(worker_waker(mappings->worker));
    return doubted;
}
