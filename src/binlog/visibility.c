#include "cachetail/binlog/visibility.h"

#include "cachetail/base/backoff.h"
#include "cachetail/base/clock.h"

/* Polls slow down while a server keeps failing to show what is asked. */
#define SHORTEST_PAUSE (20 * MILLISECOND)
#define LONGEST_PAUSE (200 * MILLISECOND)
#define WATCH_PAUSE (2 * SECOND)
/* A server may have been rebuilt since a view that is older. */
#define VIEW_LIFE (500 * MILLISECOND)

typedef struct {
    ServerView *latest;   /* or NULL */
    ServerView *earliest; /* that has shown all that was asked since; NULL, or perhaps `latest` */
    int64_t latest_at;    /* when they came */
    int64_t earliest_at;
    bool is_wanted;
    bool is_watched;
    bool by_file;
    bool was_useful; /* `latest` has shown something that was asked */
    int64_t due_at;  /* NEVER while a poll is under way */
    int64_t pause;
    Backoff backoff;
} PolledServer;

struct Visibility {
    GRand *random;
    size_t count;
    PolledServer servers[];
};

ServerView *server_view_new(int64_t taken_at)
{
    ServerView *view = g_new(ServerView, 1);
    *view = (ServerView){
        taken_at, g_ptr_array_new_with_free_func((GDestroyNotify)position_free), INT64_MIN,
        .members = g_ptr_array_new_with_free_func((GDestroyNotify)server_view_free)};
    return view;
}

void server_view_free(ServerView *view)
{
    if (view == NULL)
        return;
    g_ptr_array_unref(view->positions);
    g_ptr_array_unref(view->members);
    g_free(view->cluster);
    g_free(view);
}

const Position *server_view_find(const ServerView *view, const Position *wanted)
{
    for (size_t i = 0; i < view->positions->len; i++) {
        const Position *have = view->positions->pdata[i];
        if ((have->has_gtids && wanted->has_gtids) ||
            (*have->file != '\0' && g_str_equal(have->server, wanted->server)))
            return have;
    }
    return NULL;
}

bool server_view_is_peer(const ServerView *view, const Position *wanted)
{
    return view->cluster != NULL && g_str_has_prefix(wanted->server, view->cluster);
}

/* NOLINTNEXTLINE(misc-no-recursion): members have none of their own */
bool server_view_shows(const ServerView *view, const Position *position, int64_t known_at)
{
    /* An older view may be of a history that has since been reset. */
    if (view == NULL || view->taken_at < known_at)
        return false;
    for (size_t i = 0; i < view->members->len; i++)
        if (!server_view_shows(view->members->pdata[i], position, known_at))
            return false;
    const Position *have = server_view_find(view, position);
    bool is_own =
        have != NULL && g_str_equal(have->server, position->server) && *have->file != '\0';
    if (!is_own && server_view_is_peer(view, position))
        return true;
    return have != NULL ? position_reached(have, position) : known_at <= view->visible_before;
}

Visibility *visibility_new(size_t servers, GRand *random)
{
    Visibility *visibility = g_malloc0(sizeof(Visibility) + servers * sizeof(PolledServer));
    visibility->random = random;
    visibility->count = servers;
    return visibility;
}

static void forget_earliest(PolledServer *polled)
{
    if (polled->earliest != polled->latest)
        server_view_free(polled->earliest);
    polled->earliest = NULL;
}

void visibility_free(Visibility *visibility)
{
    for (size_t i = 0; visibility != NULL && i < visibility->count; i++) {
        forget_earliest(&visibility->servers[i]);
        server_view_free(visibility->servers[i].latest);
    }
    g_free(visibility);
}

void visibility_watch(Visibility *visibility, size_t server)
{
    visibility->servers[server].is_watched = true;
}

int64_t visibility_shown_since(Visibility *visibility, size_t server, const Position *position,
                               int64_t logged_at, int64_t read_at)
{
    PolledServer *polled = &visibility->servers[server];
    int64_t taken_at = polled->latest != NULL ? polled->latest->taken_at : INT64_MIN;
    bool counts = taken_at >= MAX(logged_at, read_at - VIEW_LIFE);
    bool shows = counts && server_view_shows(polled->latest, position, logged_at);
    if (!shows || taken_at < read_at) {
        polled->by_file |= !position->has_gtids;
        polled->is_wanted = true;
    }
    if (counts && !(shows && server_view_shows(polled->earliest, position, logged_at)))
        forget_earliest(polled);
    if (!shows)
        return NEVER;
    polled->was_useful = true;
    if (polled->earliest == NULL) {
        polled->earliest = polled->latest;
        polled->earliest_at = polled->latest_at;
    }
    return polled->earliest_at;
}

bool visibility_next_poll(Visibility *visibility, int64_t now, Poll *poll, int64_t *wake_at)
{
    for (size_t i = 0; i < visibility->count; i++) {
        PolledServer *polled = &visibility->servers[i];
        if ((!polled->is_wanted && !polled->is_watched) || polled->due_at == NEVER)
            continue;
        int64_t due_at = polled->due_at + (polled->is_wanted ? 0 : WATCH_PAUSE);
        if (now < due_at) {
            *wake_at = MIN(*wake_at, due_at);
            continue;
        }
        *poll = (Poll){i, polled->by_file};
        polled->pause = polled->was_useful
                            ? SHORTEST_PAUSE
                            : CLAMP(polled->pause * 5 / 4, SHORTEST_PAUSE, LONGEST_PAUSE);
        polled->due_at = NEVER;
        return true;
    }
    return false;
}

/* Whoever still wants an answer asks again, so that is forgotten here. */
void visibility_take(Visibility *visibility, int64_t now, size_t server, ServerView *view)
{
    PolledServer *polled = &visibility->servers[server];
    g_assert(polled->due_at == NEVER);
    polled->is_wanted = polled->by_file = polled->was_useful = false;
    if (view == NULL) {
        forget_earliest(polled);
        polled->due_at = now + backoff_draw(&polled->backoff, visibility->random);
        return;
    }
    if (polled->latest != polled->earliest)
        server_view_free(polled->latest);
    polled->latest = view;
    polled->latest_at = now;
    polled->backoff = (Backoff){0};
    polled->due_at = now + polled->pause;
}
