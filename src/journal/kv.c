/* The values of the key-value tables as both stores keep them: as they are, or as a Zstandard
 * frame. */
#include "store.h"

#include <zstd.h>

#define COMPRESS_ABOVE 16384
/* With its name and Kafka's framing, under a broker's default limit. */
#define STORED_LIMIT 999000
#define VALUE_LIMIT (256 << 20)

static bool is_frame(Bytes value)
{
    return store_has_prefix(value, bytes_of_text("\x28\xb5\x2f\xfd"));
}

/* A value that merely looks like a frame is compressed too, so that no frame is ambiguous. */
static bool encode(KvItem *item, GPtrArray *buffers, GError **error)
{
    Bytes value = item->value;
    if ((value.len > COMPRESS_ABOVE || is_frame(value)) && value.len <= VALUE_LIMIT) {
        size_t room = ZSTD_compressBound(value.len);
        void *frame = g_malloc(room);
        g_ptr_array_add(buffers, frame);
        size_t size = ZSTD_compress(frame, room, value.data, value.len, 1);
        if (ZSTD_isError(size))
            return error_fail(error, "cannot compress a value: %s", ZSTD_getErrorName(size));
        item->value = bytes_of(frame, size);
    }
    if (item->name.len + item->value.len <= STORED_LIMIT)
        return true;
    g_autofree char *name = bytes_printable(bytes_of(item->name.data, MIN(item->name.len, 100)));
    return error_too_large(error, "\"%s\" needs %zu bytes in the journal, which takes at most %d",
                           name, item->name.len + item->value.len, STORED_LIMIT);
}

bool journal_put(Journal *journal, KvTable table, const KvItem *items, size_t count, GError **error)
{
    g_assert(journal->access != JOURNAL_READ);
    g_autofree KvItem *stored = g_memdup2(items, count * sizeof *items);
    g_autoptr(GPtrArray) buffers = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < count; i++)
        if (!encode(&stored[i], buffers, error))
            return false;
    return store_is_usable(journal, error) &&
           (count == 0 || journal->store->put(journal, table, stored, count, error));
}

KvItem *store_item_new(Bytes name, Bytes value)
{
    KvItem *item = g_atomic_rc_box_alloc(sizeof *item + name.len + value.len);
    uint8_t *text = (uint8_t *)(item + 1);
    if (name.len > 0)
        memcpy(text, name.data, name.len);
    if (value.len > 0)
        memcpy(text + name.len, value.data, value.len);
    *item = (KvItem){bytes_of(text, name.len), bytes_of(text + name.len, value.len)};
    return item;
}

/* Returns the buffer that the item's value now lies in, or NULL if the value is as it was. A frame
 * that is damaged stays as it is, and its reader finds it malformed. */
static void *decode(KvItem *item)
{
    Bytes frame = item->value;
    if (!is_frame(frame))
        return NULL;
    unsigned long long size = ZSTD_getFrameContentSize(frame.data, frame.len);
    if (size > VALUE_LIMIT) /* as are its codes for an error, and for a size that is not known */
        return NULL;
    g_autofree void *value = g_malloc(size + 1);
    if (ZSTD_decompress(value, size, frame.data, frame.len) != size)
        return NULL;
    item->value = bytes_of(value, size);
    return g_steal_pointer(&value);
}

/* The store has let go of its locks before the first visit, so the visitor may call it. */
bool journal_each(Journal *journal, KvTable table, Bytes prefix,
                  bool (*visit)(const KvItem *item, void *data), void *data, GError **error)
{
    g_autoptr(GPtrArray) items = g_ptr_array_new_with_free_func(g_atomic_rc_box_release);
    if (!store_is_usable(journal, error) ||
        !journal->store->select(journal, table, prefix, items, error))
        return false;
    for (guint i = 0; i < items->len; i++) {
        KvItem item = *(const KvItem *)items->pdata[i];
        G_GNUC_UNUSED g_autofree void *decoded = decode(&item);
        if (!visit(&item, data))
            break;
    }
    return true;
}

typedef struct {
    Bytes name;
    GBytes *value;
} WantedItem;

static bool take_if_wanted(const KvItem *item, void *data)
{
    WantedItem *wanted = data;
    if (bytes_equal(item->name, wanted->name))
        wanted->value = g_bytes_new(item->value.data, item->value.len);
    return wanted->value == NULL;
}

bool journal_get(Journal *journal, const char *name, GBytes **value, GError **error)
{
    WantedItem wanted = {.name = bytes_of_text(name)};
    if (!journal_each(journal, KV_STATE, wanted.name, take_if_wanted, &wanted, error))
        return false;
    *value = wanted.value;
    return true;
}
