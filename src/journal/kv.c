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

typedef struct {
    KvVisitor visit;
    void *data;
} Decoding;

/* A frame that is damaged goes on as it is, and its reader finds it malformed. */
static bool decode(const KvItem *item, void *data)
{
    const Decoding *decoding = data;
    Bytes frame = item->value;
    unsigned long long size =
        is_frame(frame) ? ZSTD_getFrameContentSize(frame.data, frame.len) : ZSTD_CONTENTSIZE_ERROR;
    if (size > VALUE_LIMIT)
        return decoding->visit(item, decoding->data);
    g_autofree void *value = g_malloc(size + 1);
    KvItem decoded = {item->name, bytes_of(value, size)};
    bool whole = ZSTD_decompress(value, size, frame.data, frame.len) == size;
    return decoding->visit(whole ? &decoded : item, decoding->data);
}

bool journal_each(Journal *journal, KvTable table, Bytes prefix, KvVisitor visit, void *data,
                  GError **error)
{
    Decoding decoding = {visit, data};
    return store_is_usable(journal, error) &&
           journal->store->each(journal, table, prefix, decode, &decoding, error);
}

typedef struct {
    Bytes name;
    GBytes *value;
} Lookup;

static bool look_up(const KvItem *item, void *data)
{
    Lookup *lookup = data;
    if (bytes_equal(item->name, lookup->name))
        lookup->value = g_bytes_new(item->value.data, item->value.len);
    return lookup->value == NULL;
}

bool journal_get(Journal *journal, const char *name, GBytes **value, GError **error)
{
    Lookup lookup = {.name = bytes_of_text(name)};
    if (!journal_each(journal, KV_STATE, lookup.name, look_up, &lookup, error))
        return false;
    *value = lookup.value;
    return true;
}
