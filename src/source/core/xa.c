#include "xa.h"

/* A checkpoint must fit the journal. Past this, transactions sweep their mappings. */
#define MOST_PREPARED_BYTES (768 << 10)

void xa_init(XaBuffer *xa)
{
    *xa = (XaBuffer){.prepared = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                                       (GDestroyNotify)g_bytes_unref)};
    change_set_init(&xa->held, false);
}

void xa_clear(XaBuffer *xa)
{
    change_set_clear(&xa->held);
    g_hash_table_unref(xa->prepared);
}

void xa_restore(XaBuffer *xa, GHashTable *prepared)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, prepared);
    for (void *xid, *keys; g_hash_table_iter_next(&each, &xid, &keys);)
        xa_prepare(xa, xid, keys);
}

void xa_forget_all(XaBuffer *xa)
{
    g_hash_table_remove_all(xa->prepared);
    xa->prepared_size = 0;
}

void xa_open(XaBuffer *xa)
{
    xa->is_open = true;
    change_set_reset(&xa->held);
}

ChangeSet *xa_changes(XaBuffer *xa)
{
    g_assert(xa->is_open);
    xa->held.coarse = xa->prepared_size + batch_size(xa->held.batch) > MOST_PREPARED_BYTES;
    return &xa->held;
}

GBytes *xa_close(XaBuffer *xa)
{
    g_assert(xa->is_open);
    xa->is_open = false;
    return batch_pack(xa->held.batch);
}

void xa_prepare(XaBuffer *xa, const char *xid, GBytes *keys)
{
    g_bytes_unref(xa_resolve(xa, xid));
    xa->prepared_size += g_bytes_get_size(keys);
    g_hash_table_insert(xa->prepared, g_strdup(xid), g_bytes_ref(keys));
}

GBytes *xa_resolve(XaBuffer *xa, const char *xid)
{
    GBytes *keys = g_hash_table_lookup(xa->prepared, xid);
    if (keys == NULL)
        return NULL;
    xa->prepared_size -= g_bytes_get_size(keys);
    g_bytes_ref(keys);
    g_hash_table_remove(xa->prepared, xid);
    return keys;
}
