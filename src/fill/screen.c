#include "cachetail/fill/screen.h"

#include "query.h"
#include "source.h"

struct Screen {
    Plan *plan;
    Query *query;
};

Screen *screen_read(Loader *loader, const Mapping *mapping, GError **error)
{
    Plan *plan = loader_take_plan(loader, mapping, error);
    if (plan == NULL)
        return NULL;
    Screen *screen = g_new(Screen, 1);
    *screen = (Screen){plan, query_new()};
    return screen;
}

void screen_free(Screen *screen)
{
    if (screen == NULL)
        return;
    plan_free(screen->plan);
    query_free(screen->query);
    g_free(screen);
}

bool screen_passes(Screen *screen, Bytes key)
{
    Load load = {.key = key};
    query_screen(screen->query, screen->plan, &load, 1);
    return load.state != LOAD_FOREIGN;
}

bool screen_is_ambiguous(Screen *screen, Bytes key)
{
    return query_is_ambiguous(screen->query, screen->plan, key);
}
