#include "census.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const sight_words[] = {
#define X(name, words) words,
    SIGHTS(X)
#undef X
};

static Census *current;
static Census at_opening;
static void (*current_observer)(Sight sight);

void census_open(Census *census, void (*observer)(Sight sight))
{
    current = census;
    at_opening = *census;
    current_observer = observer;
}

void census_count(Sight sight)
{
    current->counts[sight]++;
    current_observer(sight);
}

bool census_has_seen(Sight sight)
{
    return current->counts[sight] > at_opening.counts[sight];
}

void census_add(Census *total, const Census *part)
{
    total->histories += part->histories;
    for (Sight sight = 0; sight < SIGHT_COUNT; sight++)
        total->counts[sight] += part->counts[sight];
}

void census_print(const Census *census)
{
    for (Sight sight = 0; sight < SIGHT_COUNT; sight++)
        printf("%12" PRIu64 "  %s\n", census->counts[sight], sight_words[sight]);
}

bool census_is_complete(const Census *census)
{
    bool is_complete = true;
    for (Sight sight = 0; sight < SIGHT_COUNT; sight++) {
        if (census->counts[sight] == 0) {
            printf("the histories have no %s\n", sight_words[sight]);
            is_complete = false;
        }
    }
    return is_complete;
}
