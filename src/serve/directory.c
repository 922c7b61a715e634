#include "directory.h"

#include "cachetail/base/hash.h"

typedef struct {
    Bytes prefix;
    GPtrArray *mappings; /* with this prefix, or with a start of it */
} CachedValue;

struct Directory {
    GHashTable *entries;
    GSList *lengths; /* of their prefixes, longest first */
};

static void entry_free(void *entry)
{
    g_ptr_array_unref(((CachedValue *)entry)->mappings);
    g_free(entry);
}

static bool leads_to(const ServedMapping *served, Bytes text)
{
    for (size_t i = 0; i < served->outlines->len; i++) {
        Bytes prefix = shape_prefix(served->outlines->pdata[i]);
        if (bytes_equal(bytes_of(text.data, MIN(text.len, prefix.len)), prefix))
            return true;
    }
    return false;
}

static int compare_lengths(const void *a, const void *b)
{
    return GPOINTER_TO_INT(b) - GPOINTER_TO_INT(a);
}

static void add_entry(Directory *directory, Bytes prefix, ServedMapping *mappings, size_t count)
{
    CachedValue entry = {prefix, g_ptr_array_new()};
    for (size_t i = 0; i < count; i++)
        if (leads_to(&mappings[i], prefix))
            g_ptr_array_add(entry.mappings, &mappings[i]);
    g_ptr_array_add(entry.mappings, NULL);
    g_hash_table_add(directory->entries, g_memdup2(&entry, sizeof entry));
    void *length = GSIZE_TO_POINTER(prefix.len);
    if (g_slist_find(directory->lengths, length) == NULL)
        directory->lengths = g_slist_insert_sorted(directory->lengths, length, compare_lengths);
}

Directory *directory_new(ServedMapping *mappings, size_t count)
{
    Directory *directory = g_new(Directory, 1);
    *directory = (Directory){bytes_table_new(entry_free, NULL), NULL};
    for (const ServedMapping *served = mappings; served < mappings + count; served++)
        for (size_t i = 0; i < served->outlines->len; i++)
            add_entry(directory, shape_prefix(served->outlines->pdata[i]), mappings, count);
    return directory;
}

void directory_free(Directory *directory)
{
    g_hash_table_unref(directory->entries);
    g_slist_free(directory->lengths);
    g_free(directory);
}

ServedMapping *const *directory_find(const Directory *directory, Bytes key)
{
    static ServedMapping *const none[] = {NULL};
    for (const GSList *length = directory->lengths; length != NULL; length = length->next) {
        Bytes start = bytes_of(key.data, GPOINTER_TO_SIZE(length->data));
        const CachedValue *entry =
            start.len <= key.len ? g_hash_table_lookup(directory->entries, &start) : NULL;
        if (entry != NULL)
            return (ServedMapping *const *)entry->mappings->pdata;
    }
    return none;
}
