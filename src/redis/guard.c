#include "cachetail/redis/guard.h"

#include "cachetail/redis/slot.h"

#define PREFIX_LENGTH (sizeof GUARD_PREFIX - 1)

static bool has_tag(Bytes key)
{
    return slot_hashed_part(key, "{}").len < key.len;
}

static bool can_be_tag(Bytes key)
{
    return key.len > 0 && memchr(key.data, '}', key.len) == NULL;
}

bool guard_exists(Bytes key)
{
    return can_be_tag(key) || has_tag(key);
}

bool guard_name(Bytes key, GString *guard)
{
    size_t brace = can_be_tag(key) ? 1 : 0;
    if (brace == 0 && !has_tag(key))
        return false;
    g_string_set_size(guard, PREFIX_LENGTH + key.len + 2 * brace);
    memcpy(guard->str, GUARD_PREFIX "{", PREFIX_LENGTH + 1);
    guard->str[guard->len - 1] = '}';
    memcpy(guard->str + PREFIX_LENGTH + brace, key.data, key.len);
    return true;
}

size_t guard_keys(Bytes guard, Bytes keys[2])
{
    if (guard.len <= PREFIX_LENGTH || memcmp(guard.data, GUARD_PREFIX, PREFIX_LENGTH) != 0)
        return 0;
    Bytes rest = bytes_of(guard.data + PREFIX_LENGTH, guard.len - PREFIX_LENGTH);
    if (!has_tag(rest))
        return 0;
    keys[0] = rest;
    keys[1] = bytes_of(rest.data + 1, rest.len - 2);
    return rest.data[0] == '{' && can_be_tag(keys[1]) ? 2 : 1;
}

bool guard_says_absent(Bytes key, Bytes value)
{
    if (value.len == 0)
        return false;
    char mark[32];
    g_snprintf(mark, sizeof mark, "absent:%zu", key.len);
    return bytes_equal(value, bytes_of_text(mark));
}
