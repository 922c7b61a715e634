#include "cachetail/base/backoff.h"
#include "cachetail/base/log.h"
#include "server.h"

#define SURVEY_PERIOD (5 * SECOND)

struct Owners {
    const Config *config;
    Waker *news;
    Owner *items;
    size_t count;
    Series *strays;
    Worker *worker;
    atomic_bool surveyed;
};

/* While MySQL is away, the columns that were last seen stand. */
static bool survey(Owners *owners, Worker *worker, Loader *loader)
{
    bool complete = true;
    for (size_t i = 0; i < owners->count && !worker_stopping(worker); i++) {
        g_autoptr(GError) error = NULL;
        Owner *owner = &owners->items[i];
        Screen *screen = screen_read(loader, owner->mapping, &error);
        if (screen != NULL)
            screen_free(atomic_exchange(&owner->next_screen, screen));
        else
            log_warning("%s", error->message);
        complete &= screen != NULL;
    }
    return complete;
}

static void keep_surveying(Worker *worker, void *data)
{
    Owners *owners = data;
    g_autoptr(Loader) loader = loader_new(owners->config, NULL);
    Backoff backoff = {0};
    bool complete = false;
    do {
        complete = survey(owners, worker, loader);
        owners->surveyed = true;
        waker_wake(owners->news);
    } while (worker_sleep(worker, complete ? SURVEY_PERIOD : backoff_next(&backoff)));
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
            .counts = {[COUNT_LOCAL_HITS] = metric_series(METRIC_SERVE_HITS, name, "local"),
                       [COUNT_REDIS_HITS] = metric_series(METRIC_SERVE_HITS, name, "redis"),
                       [COUNT_MISSES] = metric_series(METRIC_SERVE_MISSES, name, NULL),
                       [COUNT_LOADS] = metric_series(METRIC_SERVE_LOADS, name, NULL),
                       [COUNT_REFUSALS] = metric_series(METRIC_SERVE_REFUSALS, name, NULL)}};
        owners->count++;
    }
    owners->worker = worker_start("serve columns", keep_surveying, owners);
    return owners;
}

void owners_free(Owners *owners)
{
    worker_join(owners->worker);
    for (size_t i = 0; i < owners->count; i++) {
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
    for (Owner *owner = owners->items; owner < owners->items + owners->count; owner++) {
        if (owner->screen == NULL)
            unknown = owner;
        else if (screen_passes(owner->screen, key))
            return owner;
    }
    return unknown;
}

Owner *owners_find_ambiguous(Owners *owners, Bytes key)
{
    for (Owner *owner = owners->items; owner < owners->items + owners->count; owner++)
        if (screen_is_ambiguous(owner->screen, key))
            return owner;
    return NULL;
}
