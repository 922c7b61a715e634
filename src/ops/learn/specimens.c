#include "specimens.h"

#define MEMBERS_READ 8 /* of each set */
#define SETS_TRIED 4   /* for the prefix of their members */
#define MOST_PREFIXES 32

static const char *command_for(const char *type)
{
    if (g_strcmp0(type, "string") == 0)
        return "GETRANGE %b 0 " G_STRINGIFY(MOST_VALUE_BYTES);
    if (g_strcmp0(type, "hash") == 0)
        return "HSCAN %b 0 COUNT 50";
    if (g_strcmp0(type, "set") == 0)
        return "SSCAN %b 0 COUNT 20";
    return g_strcmp0(type, "zset") == 0 ? "ZSCAN %b 0 COUNT 20" : NULL;
}

static Bytes text_of(const redisReply *reply)
{
    return bytes_of(reply->str, reply->len);
}

/* A string as it is, and a hash as its fields and their values. */
static void append_reply(GString *out, const redisReply *reply)
{
    if (reply == NULL)
        return;
    if (reply->type == REDIS_REPLY_STRING)
        bytes_append(out, text_of(reply));
    for (size_t i = 0; i < redis_count_scanned(reply) && out->len < MOST_VALUE_BYTES; i++) {
        ValueText item = value_text_read(text_of(reply->element[1]->element[i]));
        bytes_append(out, bytes_of_string(item.text));
        g_string_append_c(out, '\n');
        value_text_clear(&item);
    }
}

/* ---- Tag sets ---- */

typedef struct {
    const Bytes *keys;
    const GPtrArray *pages; /* of each key */
    size_t stride;          /* a sorted set has a score after each member */
} SetPages;

/* An array of Bytes, which lie in `texts`. */
static GArray *spell_members(const SetPages *sets, size_t set, Bytes prefix, GStringChunk *texts)
{
    GArray *keys = g_array_new(FALSE, FALSE, sizeof(Bytes));
    const redisReply *page = sets->pages->pdata[set];
    g_autoptr(GString) key = g_string_new(NULL);
    for (size_t i = 0; i < redis_count_scanned(page) && keys->len < MEMBERS_READ;
         i += sets->stride) {
        bytes_append(g_string_truncate(key, 0), prefix);
        bytes_append(key, text_of(page->element[1]->element[i]));
        Bytes kept = bytes_keep(texts, bytes_of_string(key));
        g_array_append_val(keys, kept);
    }
    return keys;
}

/* What the set's own key starts with, and what comes before a member in some other key. */
static void list_prefixes(const SetPages *sets, const KeySet *sample, KeySet *prefixes)
{
    key_set_add(prefixes, bytes_of("", 0));
    Bytes own = sets->keys[0];
    for (size_t len = 1; len < own.len && prefixes->count < MOST_PREFIXES / 2; len++)
        if (!g_ascii_isalnum(own.data[len - 1]))
            key_set_add(prefixes, bytes_of(own.data, len));
    const redisReply *page = sets->pages->pdata[0];
    Bytes member = redis_count_scanned(page) > 0 ? text_of(page->element[1]->element[0]) : own;
    for (size_t i = 0; i < sample->count && prefixes->count < MOST_PREFIXES; i++) {
        Bytes key = key_set_at(sample, i);
        if (key.len > member.len && bytes_equal(bytes_after(key, key.len - member.len), member))
            key_set_add(prefixes, bytes_of(key.data, key.len - member.len));
    }
}

/* Leaves the subject without one, unless its members are keys. Bare ids are not, whatever keys
 * end in them: such a set is the application's own data. */
static bool find_member_prefix(Subject *subject, const SetPages *sets, CacheReader *cache,
                               GError **error)
{
    const redisReply *page = sets->pages->pdata[0];
    Bytes first =
        redis_count_scanned(page) > 0 ? text_of(page->element[1]->element[0]) : (Bytes){0};
    if (first.len == 0 ||
        (atom_read(first).kind == ATOM_INTEGER && atom_read(first).text.len == first.len))
        return true;
    KeySet prefixes = {0};
    list_prefixes(sets, subject->keys, &prefixes);
    g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
    bool is_answered = true;
    for (size_t i = 0, most = 0; i < prefixes.count && is_answered; i++) {
        size_t existing = 0;
        Bytes prefix = key_set_at(&prefixes, i);
        for (size_t set = 0; set < MIN(sets->pages->len, SETS_TRIED) && is_answered; set++) {
            g_autoptr(GArray) keys = spell_members(sets, set, prefix, texts);
            g_autoptr(GPtrArray) replies =
                cache_reader_ask(cache, "EXISTS %b", (Bytes *)(void *)keys->data, keys->len, error);
            is_answered = replies != NULL;
            for (unsigned j = 0; is_answered && j < replies->len; j++)
                existing +=
                    replies->pdata[j] != NULL && ((redisReply *)replies->pdata[j])->integer > 0;
        }
        if (existing <= most)
            continue;
        most = existing;
        if (subject->member_prefix == NULL)
            subject->member_prefix = g_string_new(NULL);
        bytes_append(g_string_truncate(subject->member_prefix, 0), prefix);
    }
    key_set_clear(&prefixes);
    return is_answered;
}

static bool append_members(GString *out, const GArray *keys, CacheReader *cache, GError **error)
{
    for (const char *const *type = (const char *[]){"string", "hash", NULL};
         *type != NULL && out->len == 0; type++) {
        g_autoptr(GPtrArray) replies = cache_reader_ask(
            cache, command_for(*type), (Bytes *)(void *)keys->data, keys->len, error);
        if (replies == NULL)
            return false;
        for (unsigned i = 0; i < replies->len; i++) {
            g_autoptr(GString) raw = g_string_new(NULL);
            append_reply(raw, replies->pdata[i]);
            ValueText member = value_text_read(bytes_of_string(raw));
            bytes_append(out, bytes_of(member.text->str,
                                       MIN(member.text->len, MOST_VALUE_BYTES / replies->len)));
            g_string_append(out, member.text->len > 0 ? "\n" : "");
            value_text_clear(&member);
        }
    }
    return true;
}

/* ---- Any family ---- */

bool specimens_read(Subject *subject, const char *type, CacheReader *cache, KeySet *members,
                    GError **error)
{
    Bytes keys[MOST_SPECIMENS] = {0};
    const GArray *numbers = subject->family->members;
    size_t count = MIN(numbers->len, MOST_SPECIMENS);
    for (size_t i = 0; i < count;
         i++) /* spread out, as a family may have been put together from several */
        keys[i] =
            key_set_at(subject->keys, g_array_index(numbers, unsigned, i * numbers->len / count));
    g_autoptr(GPtrArray) types =
        type == NULL ? cache_reader_ask(cache, "TYPE %b", keys, 1, error) : NULL;
    if (type == NULL && (types == NULL || types->pdata[0] == NULL))
        return types != NULL;
    type = type != NULL ? type : ((redisReply *)types->pdata[0])->str;
    if (command_for(type) == NULL)
        return true;
    g_autoptr(GPtrArray) replies = cache_reader_ask(cache, command_for(type), keys, count, error);
    SetPages sets = {keys, replies, g_str_equal(type, "zset") ? 2 : 1};
    bool are_sets = g_str_has_suffix(type, "set");
    if (replies == NULL || (are_sets && !find_member_prefix(subject, &sets, cache, error)))
        return false;
    g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
    for (size_t i = 0; i < count && (!are_sets || subject->member_prefix != NULL); i++) {
        g_autoptr(GString) raw = g_string_new(NULL);
        g_autoptr(GArray) named =
            are_sets ? spell_members(&sets, i, bytes_of_string(subject->member_prefix), texts)
                     : NULL;
        if (named == NULL)
            append_reply(raw, replies->pdata[i]);
        else if (!append_members(raw, named, cache, error))
            return false;
        for (unsigned j = 0; named != NULL && j < named->len; j++)
            key_set_add(members, g_array_index(named, Bytes, j));
        if (raw->len > 0)
            subject_add(subject, keys[i], value_text_read(bytes_of_string(raw)));
    }
    subject_find_parts(subject);
    return true;
}
