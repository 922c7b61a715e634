#include "cachetail/mysql/visibility.h"

#include "cachetail/base/backoff.h"
#include "cachetail/base/log.h"
#include "cachetail/base/worker.h"
#include "sighting.h"

/* Looks slow down while a server keeps failing to show what is asked. */
#define SHORTEST_PAUSE (20 * MILLISECOND)
#define LONGEST_PAUSE (200 * MILLISECOND)

typedef struct {
    const MysqlConfig *config;
    const Endpoint *replica; /* NULL for the source */
    Waker *waker;
    Worker *worker;

    GMutex lock;
    Sighting *latest;
    bool wanted;
    bool by_file;
    bool answered; /* a look has shown something since the last pause */
} Lookout;

struct Visibility {
    size_t count;
    Lookout *lookouts;
};

static Sighting *look(Lookout *lookout, Server **server, bool by_file, GError **error)
{
    const MysqlConfig *config = lookout->config;
    if (*server == NULL)
        *server = lookout->replica != NULL ? server_connect(config, lookout->replica, error)
                                           : server_connect_source(config, error);
    if (*server == NULL)
        return NULL;
    if (lookout->replica != NULL)
        return sighting_of_replica(*server, by_file, config->blind_replica_delay, error);
    if (!server_confirm_source(*server, config, error))
        return NULL;
    return sighting_of_source(*server, lookout->latest, by_file, error);
}

static void keep_lookout(Worker *worker, void *data)
{
    Lookout *lookout = data;
    g_autoptr(Server) server = NULL;
    Backoff backoff = {0};
    int64_t pause = SHORTEST_PAUSE;
    while (!worker_stopping(worker)) {
        g_mutex_lock(&lookout->lock);
        bool wanted = lookout->wanted, by_file = lookout->by_file;
        pause = lookout->answered || !wanted ? SHORTEST_PAUSE : MIN(pause * 5 / 4, LONGEST_PAUSE);
        lookout->wanted = lookout->by_file = lookout->answered = false;
        g_mutex_unlock(&lookout->lock);
        if (!wanted) {
            worker_wait(worker, NEVER);
            continue;
        }

        g_autoptr(GError) error = NULL;
        Sighting *sighting = look(lookout, &server, by_file, &error);
        if (sighting != NULL) {
            backoff = (Backoff){0};
            g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lookout->lock);
            sighting_free(lookout->latest);
            lookout->latest = sighting;
        } else if (!worker_stopping(worker)) {
            log_warning("cannot tell what readers see: %s", error->message);
            g_clear_pointer(&server, server_close);
        }
        waker_wake(lookout->waker);
        worker_sleep(worker, sighting != NULL ? pause : backoff_next(&backoff));
    }
}

Visibility *visibility_new(const MysqlConfig *config, Waker *waker)
{
    Visibility *visibility = g_new(Visibility, 1);
    visibility->count = 1 + config->replicas.count;
    visibility->lookouts = g_new0(Lookout, visibility->count);
    for (size_t i = 0; i < visibility->count; i++) {
        Lookout *lookout = &visibility->lookouts[i];
        lookout->config = config;
        lookout->replica = i == VISIBILITY_SOURCE ? NULL : &config->replicas.items[i - 1];
        lookout->waker = waker;
        g_mutex_init(&lookout->lock);
        lookout->worker = worker_start("visibility", keep_lookout, lookout);
    }
    return visibility;
}

void visibility_free(Visibility *visibility)
{
    if (visibility == NULL)
        return;
    for (size_t i = 0; i < visibility->count; i++)
        worker_stop(visibility->lookouts[i].worker);
    for (size_t i = 0; i < visibility->count; i++) {
        worker_join(visibility->lookouts[i].worker);
        sighting_free(visibility->lookouts[i].latest);
        g_mutex_clear(&visibility->lookouts[i].lock);
    }
    g_free(visibility->lookouts);
    g_free(visibility);
}

bool visibility_shows(Visibility *visibility, size_t server, const Position *position,
                      int64_t known_at)
{
    Lookout *lookout = &visibility->lookouts[server];
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lookout->lock);
    if (lookout->latest != NULL && sighting_shows(lookout->latest, position, known_at)) {
        lookout->answered = true;
        return true;
    }
    lookout->by_file |= !position->has_gtids;
    if (!lookout->wanted)
        waker_wake(worker_waker(lookout->worker));
    lookout->wanted = true;
    return false;
}
