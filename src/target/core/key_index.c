/* An entry is a place, a 0, the name but for an end that the place has too, and then three bytes:
 * the lengths of the place and of that end, and whether it is the guard's. */
#include "key_index.h"

#include "cachetail/redis/guard.h"

#define TRAILER 3

static bool holds(const KeyIndex *index, Bytes key, GString *scratch)
{
    const Filing *filing = index->filing;
    return bytes_start_with(key, shape_prefix(filing->keys->key)) &&
           (template_has_wildcard(filing->template) ||
            !filing_is_folded(filing, index->folding, key, scratch)) &&
           key_owner_could_have(filing->keys, key);
}

static Bytes make_entry(Bytes place, Bytes key, bool is_guard, GString *entry)
{
    size_t shared = 0;
    while (shared < MIN(place.len, key.len) &&
           place.data[place.len - 1 - shared] == key.data[key.len - 1 - shared])
        shared++;
    bytes_append(g_string_truncate(entry, 0), place);
    bytes_append(g_string_append_c(entry, 0), bytes_of(key.data, key.len - shared));
    bytes_append(entry, bytes_of((uint8_t[TRAILER]){place.len, shared, is_guard}, TRAILER));
    return bytes_of_string(entry);
}

static Bytes key_of_entry(Bytes entry, GString *key)
{
    const uint8_t *trailer = entry.data + entry.len - TRAILER;
    size_t place = trailer[0], shared = trailer[1];
    bytes_append(g_string_truncate(key, 0),
                 bytes_of(entry.data + place + 1, entry.len - TRAILER - place - 1));
    bytes_append(key, bytes_of(entry.data + place - shared, shared));
    return bytes_of_string(key);
}

static bool change_entries(KeyIndex *index, Bytes name, bool (*change)(SortedSet *, Bytes))
{
    Bytes keys[2] = {name};
    size_t guarded = guard_keys(name, keys);
    if (guarded == 0 && !bytes_start_with(name, shape_prefix(index->filing->keys->key)))
        return false;
    g_autoptr(GString) scratch = g_string_new(NULL);
    g_autoptr(GString) entry = g_string_new(NULL);
    bool is_held = false;
    for (size_t i = 0; i < MAX(guarded, 1); i++) {
        if (!holds(index, keys[i], scratch))
            continue;
        is_held = true;
        KeyPlaces places = filing_places(index->filing, index->folding, keys[i], scratch);
        while (filing_next_place(&places))
            change(&index->entries, make_entry(places.place, keys[i], guarded > 0, entry));
    }
    return is_held;
}

bool key_index_add(KeyIndex *index, Bytes name)
{
    return change_entries(index, name, sorted_set_add);
}

void key_index_remove(KeyIndex *index, Bytes name)
{
    change_entries(index, name, sorted_set_remove);
}

bool key_index_find(const KeyIndex *index, const KeyOwner *keys, size_t most, KeyVisitor *visit,
                    void *data)
{
    g_autoptr(GString) place = g_string_new(NULL);
    filing_place_shape(index->filing, index->folding, keys->sweep->key, place);
    const SortedWalk start = sorted_set_walk(&index->entries, bytes_of_string(place));
    size_t count = 0;
    for (SortedWalk walk = start; sorted_set_next(&walk);)
        if (++count > most)
            return false;
    g_autoptr(GString) key = g_string_new(NULL);
    for (SortedWalk walk = start; sorted_set_next(&walk);)
        if (key_owner_owns(keys, key_of_entry(walk.text, key)))
            visit(data, bytes_of_string(key));
    return true;
}

void key_index_find_spellings(const KeyIndex *index, Bytes key, Folding folding, KeyVisitor *visit,
                              void *data)
{
    if (index->entries.count == 0)
        return;
    g_autoptr(GString) scratch = g_string_new(NULL);
    KeyPlaces places = filing_places(index->filing, index->folding, key, scratch);
    filing_next_place(&places);
    uint8_t place[LONGEST_PLACE + 1] = {0};
    memcpy(place, places.place.data, places.place.len);
    SortedWalk walk = sorted_set_walk(&index->entries, bytes_of(place, places.place.len + 1));
    while (sorted_set_next(&walk)) {
        Bytes other = key_of_entry(walk.text, scratch);
        if (bytes_equal(other, key) || !key_owner_owns(index->filing->keys, other))
            continue;
        g_autoptr(GString) ours = g_string_new(NULL);
        g_autoptr(GString) theirs = g_string_new(NULL);
        fold_text(folding, key, ours);
        fold_text(folding, other, theirs);
        if (g_string_equal(ours, theirs))
            visit(data, other);
    }
}
