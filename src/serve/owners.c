#include "cachetail/base/backoff.h"
#include "cachetail/base/log.h"
#include "cachetail/mapping/parts.h"
#include "cachetail/mapping/sweep.h"
#include "directory.h"

/* Only for columns that have narrowed: a key that the screen refuses has them read at once. */
#define SURVEY_PERIOD MINUTE
/* However many keys raise doubts, MySQL spends a fifth of one connection's time on them at most. */
#define REST_FACTOR 4

struct Owners {
    const Config *config;
    Waker *news;
    Owner *items;
    size_t count;
    Directory *directory;
    Series *strays;
    Worker *worker;
    atomic_bool surveyed;
    atomic_bool has_doubts;
};

/* While MySQL is away, the columns that were last seen stand. */
static bool survey_one(Owner *owner, Loader *loader)
{
    g_autoptr(GError) error = NULL;
    int64_t start = clock_now();
    Screen *screen = screen_read(loader, owner->mapping, &error);
    if (screen != NULL)
        screen_free(atomic_exchange(&owner->next_screen, screen));
    else
        log_warning("%s", error->message);
    owner->next_read_at = screen != NULL ? start : NEVER;
    return screen != NULL;
}

/* Of all mappings, or of those that are doubted or could not be read. */
static bool survey(Owners *owners, Worker *worker, Loader *loader, bool all)
{
    bool complete = true;
    owners->has_doubts = false;
    for (size_t i = 0; i < owners->count && !worker_stopping(worker); i++) {
        Owner *owner = &owners->items[i];
        if (atomic_exchange(&owner->is_doubted, false) || all || owner->next_read_at == NEVER)
            complete &= survey_one(owner, loader);
    }
    owners->surveyed = true;
    waker_wake(owners->news);
    return complete;
}

static void keep_surveying(Worker *worker, void *data)
{
    Owners *owners = data;
    g_autoptr(Loader) loader = loader_new(owners->config, NULL);
    Backoff backoff = {0};
    for (int64_t due = 0; !worker_stopping(worker);) {
        int64_t start = clock_now();
        bool all = start >= due;
        bool complete = survey(owners, worker, loader, all);
        if (all)
            due = clock_now() + SURVEY_PERIOD;
        else
            worker_sleep(worker, MIN(REST_FACTOR * (clock_now() - start), SECOND));
        if (!owners->has_doubts)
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

Owners *owners_new(const Config *config, Waker *news)
{
    Owners *owners = g_new(Owners, 1);
    *owners = (Owners){.config = config,
                       .news = news,
                       .items = g_new0(Owner, config->mappings->len),
                       .strays = metric_series(METRIC_SERVE_STRAYS, NULL, NULL)};
    for (size_t i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        if (mapping->content == NULL)
            continue;
        const char *name = mapping->name;
        owners->items[owners->count] = (Owner){
            .mapping = mapping,
            .index = owners->count,
            .outlines = draw_outlines(mapping),
            .counts = {[COUNT_LOCAL_HITS] = metric_series(METRIC_SERVE_HITS, name, "local"),
                       [COUNT_REDIS_HITS] = metric_series(METRIC_SERVE_HITS, name, "redis"),
                       [COUNT_MISSES] = metric_series(METRIC_SERVE_MISSES, name, NULL),
                       [COUNT_LOADS] = metric_series(METRIC_SERVE_LOADS, name, NULL),
                       [COUNT_REFUSALS] = metric_series(METRIC_SERVE_REFUSALS, name, NULL)}};
        owners->count++;
    }
    owners->directory = directory_new(owners->items, owners->count);
    owners->worker = worker_start("serve columns", keep_surveying, owners);
    return owners;
}

void owners_free(Owners *owners)
{
    worker_join(owners->worker);
    directory_free(owners->directory);
    for (size_t i = 0; i < owners->count; i++) {
        g_ptr_array_unref(owners->items[i].outlines);
        screen_free(owners->items[i].screen);
        screen_free(owners->items[i].next_screen);
    }
    g_free(owners->items);
    g_free(owners);
}

size_t owners_count(const Owners *owners)
{
    return owners->count;
}

Owner *owners_at(Owners *owners, size_t index)
{
    return &owners->items[index];
}

Series *owners_strays(const Owners *owners)
{
    return owners->strays;
}

bool owners_update(Owners *owners)
{
    bool surveyed = owners->surveyed;
    for (Owner *owner = owners->items; owner < owners->items + owners->count; owner++) {
        owner->read_at = owner->next_read_at; /* first, so that the screen is no older */
        Screen *screen = atomic_exchange(&owner->next_screen, NULL);
        if (screen != NULL) {
            screen_free(owner->screen);
            owner->screen = screen;
        }
    }
    return surveyed;
}

Owner *owners_find(Owners *owners, Bytes key)
{
    Owner *unknown = NULL;
    for (Owner *const *each = directory_find(owners->directory, key); *each != NULL; each++) {
        if ((*each)->screen == NULL)
            unknown = *each;
        else if (screen_passes((*each)->screen, key))
            return *each;
    }
    return unknown;
}

Owner *owners_find_ambiguous(Owners *owners, Bytes key)
{
    Owner *const *each = directory_find(owners->directory, key);
    while (*each != NULL && !screen_is_ambiguous((*each)->screen, key))
        each++;
    return *each;
}

static bool fits_outline(const Owner *owner, Bytes key)
{
    for (size_t i = 0; key.len <= MAX_SPLIT_KEY && i < owner->outlines->len; i++)
        if (shape_fits(owner->outlines->pdata[i], key))
            return true;
    return false;
}

Owner *owners_doubt(Owners *owners, Bytes key, int64_t asked_at)
{
    Owner *doubted = NULL;
    for (Owner *const *each = directory_find(owners->directory, key); *each != NULL; each++) {
        if ((*each)->read_at <= asked_at && fits_outline(*each, key)) {
            doubted = *each;
            doubted->is_doubted = true;
        }
    }
    if (doubted != NULL && !atomic_exchange(&owners->has_doubts, true))
        waker_wake(worker_waker(owners->worker));
    return doubted;
}
