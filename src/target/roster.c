#include "roster.h"

#define NO_PLACE UINT32_MAX

/* It is hashed as bytes, so it may have no padding. */
G_STATIC_ASSERT(sizeof(Story) == 24);

typedef struct {
    Story story;
    uint32_t letters;
    uint32_t next_free; /* if it has none */
} Shared;

struct Roster {
    DigestMap *letters; /* both give a place in `shared` */
    DigestMap *stories;
    GArray *shared;
    uint32_t first_free;
    GHashTable *counts;
};

Roster *roster_new(void)
{
    Roster *roster = g_new(Roster, 1);
    *roster =
        (Roster){digest_map_new(), digest_map_new(), g_array_new(false, false, sizeof(Shared)),
                 NO_PLACE, g_hash_table_new(NULL, NULL)};
    return roster;
}

void roster_free(Roster *roster)
{
    if (roster == NULL)
        return;
    digest_map_free(roster->letters);
    digest_map_free(roster->stories);
    g_array_unref(roster->shared);
    g_hash_table_unref(roster->counts);
    g_free(roster);
}

static Shared *shared_at(const Roster *roster, uint32_t place)
{
    return &g_array_index(roster->shared, Shared, place);
}

static Digest digest_of_story(const Story *story)
{
    return digest_of(bytes_of(story, sizeof *story), 0);
}

static void count(Roster *roster, GQuark mapping, int change)
{
    void *key = GUINT_TO_POINTER(mapping);
    size_t total = GPOINTER_TO_SIZE(g_hash_table_lookup(roster->counts, key)) + change;
    if (total == 0)
        g_hash_table_remove(roster->counts, key);
    else
        g_hash_table_insert(roster->counts, key, GSIZE_TO_POINTER(total));
}

static uint32_t share(Roster *roster, Story story)
{
    count(roster, story.mapping, 1);
    Digest digest = digest_of_story(&story);
    const uint32_t *known = digest_map_find(roster->stories, digest);
    if (known != NULL) {
        shared_at(roster, *known)->letters++;
        return *known;
    }
    uint32_t place = MIN(roster->first_free, roster->shared->len);
    if (place == roster->shared->len)
        g_array_set_size(roster->shared, place + 1);
    else
        roster->first_free = shared_at(roster, place)->next_free;
    *shared_at(roster, place) = (Shared){.story = story, .letters = 1};
    digest_map_put(roster->stories, digest, place);
    return place;
}

/* Gives up the letter's share of its story, if it has one. */
static void release(Roster *roster, Digest letter)
{
    const uint32_t *place = digest_map_find(roster->letters, letter);
    if (place == NULL)
        return;
    Shared *shared = shared_at(roster, *place);
    count(roster, shared->story.mapping, -1);
    if (--shared->letters > 0)
        return;
    digest_map_remove(roster->stories, digest_of_story(&shared->story));
    shared->next_free = roster->first_free;
    roster->first_free = *place;
}

const Story *roster_find(const Roster *roster, Digest letter)
{
    const uint32_t *place = digest_map_find(roster->letters, letter);
    return place != NULL ? &shared_at(roster, *place)->story : NULL;
}

void roster_put(Roster *roster, Digest letter, Story story)
{
    release(roster, letter);
    digest_map_put(roster->letters, letter, share(roster, story));
}

void roster_remove(Roster *roster, Digest letter)
{
    release(roster, letter);
    digest_map_remove(roster->letters, letter);
}

size_t roster_count(const Roster *roster)
{
    return digest_map_count(roster->letters);
}

GHashTable *roster_counts(const Roster *roster)
{
    return roster->counts;
}
