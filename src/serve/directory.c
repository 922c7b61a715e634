#include "directory.h"

#include "cachetail/value/keys.h"

typedef struct {
    Bytes prefix;
    GPtrArray *owners; /* with this prefix, or with a start of it */
} Entry;

struct Directory {
    GHashTable *entries;
    GSList *lengths; /* of their prefixes, longest first */
};

static void entry_free(void *entry)
{
    g_ptr_array_unref(((Entry *)entry)->owners);
    g_free(entry);
}

static bool leads_to(const Owner *owner, Bytes text)
{
    for (size_t i = 0; i < owner->outlines->len; i++) {
        Bytes prefix = shape_prefix(owner->outlines->pdata[i]);
        if (bytes_equal(bytes_of(text.data, MIN(text.len, prefix.len)), prefix))
            return true;
    }
    return false;
}

static int compare_lengths(const void *a, const void *b)
{
    return GPOINTER_TO_INT(b) - GPOINTER_TO_INT(a);
}

static void add_entry(Directory *directory, Bytes prefix, Owner *owners, size_t count)
{
    Entry entry = {prefix, g_ptr_array_new()};
    for (size_t i = 0; i < count; i++)
        if (leads_to(&owners[i], prefix))
            g_ptr_array_add(entry.owners, &owners[i]);
    g_ptr_array_add(entry.owners, NULL);
    g_hash_table_add(directory->entries, g_memdup2(&entry, sizeof entry));
    void *length = GSIZE_TO_POINTER(prefix.len);
    if (g_slist_find(directory->lengths, length) == NULL)
        directory->lengths = g_slist_insert_sorted(directory->lengths, length, compare_lengths);
}

Directory *directory_new(Owner *owners, size_t count)
{
    Directory *directory = g_new(Directory, 1);
    *directory = (Directory){key_table_new(entry_free), NULL};
    for (const Owner *owner = owners; owner < owners + count; owner++)
        for (size_t i = 0; i < owner->outlines->len; i++)
            add_entry(directory, shape_prefix(owner->outlines->pdata[i]), owners, count);
    return directory;
}

void directory_free(Directory *directory)
{
    g_hash_table_unref(directory->entries);
    g_slist_free(directory->lengths);
    g_free(directory);
}

Owner *const *directory_find(const Directory *directory, Bytes key)
{
    static Owner *const none[] = {NULL};
    for (const GSList *length = directory->lengths; length != NULL; length = length->next) {
        Bytes start = bytes_of(key.data, GPOINTER_TO_SIZE(length->data));
        const Entry *entry =
            start.len <= key.len ? g_hash_table_lookup(directory->entries, &start) : NULL;
        if (entry != NULL)
            return (Owner *const *)entry->owners->pdata;
    }
    return none;
}
