#include "xa_buffer.h"

/* A checkpoint must fit the journal. Past this, transactions sweep their mappings. */
#define MOST_PREPARED_BYTES (768 << 10)

void xa_buffer_init(XaBuffer *xa)
{
    *xa = (XaBuffer){.prepared = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                                       (GDestroyNotify)g_bytes_unref)};
    change_set_init(&xa->held, false);
}

void xa_buffer_clear(XaBuffer *xa)
{
    change_set_clear(&xa->held);
    g_hash_table_unref(xa->prepared);
}

void xa_buffer_forget(XaBuffer *xa, const char *xid)
{
    GBytes *keys = g_hash_table_lookup(xa->prepared, xid);
    xa->prepared_size -= keys != NULL ? g_bytes_get_size(keys) : 0;
    g_hash_table_remove(xa->prepared, xid);
}

void xa_buffer_forget_all(XaBuffer *xa)
{
    g_hash_table_remove_all(xa->prepared);
    xa->prepared_size = 0;
}

/* Also for g_hash_table_foreach(). */
static void keep_prepared(void *xid, void *keys, void *data)
{
    XaBuffer *xa = data;
    xa_buffer_forget(xa, xid);
    xa->prepared_size += g_bytes_get_size(keys);
    g_hash_table_insert(xa->prepared, g_strdup(xid), g_bytes_ref(keys));
}

void xa_buffer_restore(XaBuffer *xa, GHashTable *prepared)
{
    g_hash_table_foreach(prepared, keep_prepared, xa);
}

void xa_buffer_open(XaBuffer *xa)
{
    xa->is_open = true;
    change_set_reset(&xa->held);
}

ChangeSet *xa_buffer_changes(XaBuffer *xa)
{
    xa->held.coarse = xa->prepared_size + batch_size(xa->held.batch) > MOST_PREPARED_BYTES;
    return &xa->held;
}

GBytes *xa_buffer_close(XaBuffer *xa)
{
    xa->is_open = false;
    return batch_pack(xa->held.batch);
}

void xa_buffer_prepare(XaBuffer *xa, const char *xid)
{
    g_autoptr(GBytes) keys = xa_buffer_close(xa);
    keep_prepared((char *)xid, keys, xa);
}

void xa_buffer_sweep_at_commit(XaBuffer *xa, GBytes *sweeps)
{
    g_autoptr(GList) xids = g_hash_table_get_keys(xa->prepared);
    for (const GList *link = xids; link != NULL; link = link->next) {
        g_autofree char *xid = g_strdup(link->data);
        g_autoptr(Batch) both = batch_new();
        batch_add_packed(both, g_hash_table_lookup(xa->prepared, xid));
        batch_add_packed(both, sweeps);
        g_autoptr(GBytes) keys = batch_pack(both);
        keep_prepared(xid, keys, xa);
        if (xa->prepared_size > MOST_PREPARED_BYTES)
            xa_buffer_forget(xa, xid);
    }
}
