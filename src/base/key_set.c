#include "cachetail/base/key_set.h"

#include "cachetail/base/hash.h"

#define FEWEST_SLOTS 256

/* A slot is 0, or has a member's number plus one in these bits. The others have the top of its
 * hash, which spares most probes a cache miss. */
#define NUMBER_MASK ((UINT32_C(1) << 26) - 1)

typedef struct StoredKey {
    uint32_t hash;
    uint32_t tag;
    uint32_t start; /* in the text, where the field follows the key */
    uint32_t key_length;
    uint32_t field_length;
} StoredKey;

static void clear_slots(KeySet *set, size_t count)
{
    set->slot_count = count;
    memset(set->slots, 0, count * sizeof *set->slots);
}

/* The slots start few again, which keeps resets cheap and small sets in the processor's cache. */
void key_set_seal(KeySet *set)
{
    set->sealed = set->count;
    if (set->slots != NULL)
        clear_slots(set, FEWEST_SLOTS);
}

void key_set_reset(KeySet *set)
{
    set->count = 0;
    key_set_seal(set);
    if (set->text != NULL)
        g_string_truncate(set->text, 0);
}

void key_set_clear(KeySet *set)
{
    if (set->text != NULL)
        g_string_free(set->text, true);
    g_free(set->stored);
    g_free(set->slots);
    *set = (KeySet){0};
}

KeyMember key_set_member(const KeySet *set, size_t number)
{
    const StoredKey *stored = &set->stored[number];
    const char *text = set->text->str + stored->start;
    return (KeyMember){bytes_of(text, stored->key_length),
                       bytes_of(text + stored->key_length, stored->field_length), stored->tag};
}

Bytes key_set_at(const KeySet *set, size_t number)
{
    return key_set_member(set, number).key;
}

static inline uint32_t hash_member(const KeyMember *member)
{
    uint32_t hash = bytes_hash(member->key) + member->tag * UINT32_C(0x9e3779b1);
    return member->field.len > 0 ? hash + 31 * bytes_hash(member->field) : hash;
}

static bool is_member(const KeySet *set, size_t number, const KeyMember *member)
{
    KeyMember held = key_set_member(set, number);
    return held.tag == member->tag && bytes_equal(held.key, member->key) &&
           bytes_equal(held.field, member->field);
}

static size_t number_in(uint32_t slot)
{
    return (size_t)(slot & NUMBER_MASK) - 1; /* SIZE_MAX for an empty one */
}

static uint32_t slot_for(uint32_t hash, size_t number)
{
    return (hash & ~NUMBER_MASK) | (number + 1);
}

/* The member's slot, or the empty one where it would go. NULL stands for a member that is known to
 * be absent. At least half of the slots are empty. */
static inline uint32_t *find_slot(const KeySet *set, uint32_t hash, const KeyMember *member)
{
    for (uint32_t probe = hash;; probe++) {
        uint32_t *slot = &set->slots[probe & (set->slot_count - 1)];
        if (*slot == 0)
            return slot;
        bool may_be = member != NULL && ((*slot ^ hash) & ~NUMBER_MASK) == 0;
        if (may_be && is_member(set, number_in(*slot), member))
            return slot;
    }
}

static void grow(KeySet *set)
{
    if (set->text == NULL)
        set->text = g_string_new(NULL);
    if (set->count == set->room) {
        set->room = MAX(2 * set->room, FEWEST_SLOTS / 2);
        set->stored = g_renew(StoredKey, set->stored, set->room);
        set->slots = g_renew(uint32_t, set->slots, 2 * set->room);
    }
    clear_slots(set, CLAMP(8 * set->slot_count, FEWEST_SLOTS, 2 * set->room));
    for (size_t number = set->sealed; number < set->count; number++) {
        uint32_t hash = set->stored[number].hash;
        *find_slot(set, hash, NULL) = slot_for(hash, number);
    }
}

size_t key_set_add_member(KeySet *set, const KeyMember *member)
{
    if (set->count == set->room || 2 * (set->count - set->sealed) == set->slot_count)
        grow(set);
    uint32_t hash = hash_member(member);
    uint32_t *slot = find_slot(set, hash, member);
    if (*slot != 0)
        return number_in(*slot);

    g_assert(set->count < NUMBER_MASK);
    *slot = slot_for(hash, set->count);
    set->stored[set->count] =
        (StoredKey){hash, member->tag, set->text->len, member->key.len, member->field.len};
    bytes_append(set->text, member->key);
    bytes_append(set->text, member->field);
    return set->count++;
}

size_t key_set_add(KeySet *set, Bytes key)
{
    return key_set_add_member(set, &(KeyMember){.key = key});
}

size_t key_set_find(const KeySet *set, Bytes key)
{
    KeyMember member = {.key = key};
    return set->count > 0 ? number_in(*find_slot(set, hash_member(&member), &member)) : SIZE_MAX;
}

void key_set_retag(KeySet *set, size_t number, uint32_t tag)
{
    g_assert(number < set->sealed);
    set->stored[number].tag = tag;
}

size_t key_set_text_size(const KeySet *set)
{
    return set->text != NULL ? set->text->len : 0;
}
