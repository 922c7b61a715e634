#include "cachetail/value/screen.h"

#include "origin.h"
#include "source.h"

struct Screen {
    Plan *plan;
    GString *scratch;
};

Screen *screen_read(Loader *loader, const Mapping *mapping, GError **error)
{
    Plan *plan = loader_take_plan(loader, mapping, error);
    if (plan == NULL)
        return NULL;
    Screen *screen = g_new(Screen, 1);
    *screen = (Screen){plan, g_string_new(NULL)};
    return screen;
}

void screen_free(Screen *screen)
{
    if (screen == NULL)
        return;
    plan_free(screen->plan);
    g_string_free(screen->scratch, TRUE);
    g_free(screen);
}

bool screen_passes(Screen *screen, Bytes key)
{
    return origin_find(screen->plan, key, &(Origin){0}, screen->scratch);
}

bool screen_is_ambiguous(Screen *screen, Bytes key)
{
    return origin_is_ambiguous(screen->plan, key, screen->scratch);
}
