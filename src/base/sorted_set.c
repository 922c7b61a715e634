#include "cachetail/base/sorted_set.h"

/* A page is searched from its start, so it is small. */
#define PAGE_BYTES 1536
#define ROOM_STEP 64
/* Its header, the allocator's, and its place in the list of pages. */
#define PAGE_OVERHEAD 40

typedef uint32_t TextLength;

/* One text or more, each after its length. */
typedef struct {
    size_t size;
    uint8_t bytes[];
} SortedPage;

static size_t room_for(size_t size)
{
    return (size + ROOM_STEP - 1) / ROOM_STEP * ROOM_STEP;
}

static Bytes text_at(const SortedPage *page, size_t offset)
{
    TextLength length = 0;
    memcpy(&length, page->bytes + offset, sizeof length);
    return bytes_of(page->bytes + offset + sizeof length, length);
}

static size_t width_of(Bytes text)
{
    return sizeof(TextLength) + text.len;
}

static inline uint64_t word_at(Bytes text, size_t at)
{
    uint64_t word = 0;
    memcpy(&word, text.data + at, sizeof word);
    return GUINT64_FROM_BE(word);
}

/* A search makes dozens of these on short texts, where calls of memcmp() would be most of its time.
 */
static inline bool is_before(Bytes a, Bytes b)
{
    size_t common = MIN(a.len, b.len), at = 0;
    for (; common >= sizeof(uint64_t) && at < common; at += sizeof(uint64_t)) {
        size_t start = MIN(at, common - sizeof(uint64_t)); /* the last word may overlap */
        if (word_at(a, start) != word_at(b, start))
            return word_at(a, start) < word_at(b, start);
    }
    for (; at < common; at++)
        if (a.data[at] != b.data[at])
            return a.data[at] < b.data[at];
    return a.len < b.len;
}

static SortedPage *resize(SortedSet *set, size_t number, size_t size)
{
    SortedPage *page = set->pages->pdata[number];
    if (room_for(size) != room_for(page->size)) {
        set->memory = set->memory + room_for(size) - room_for(page->size);
        page = set->pages->pdata[number] = g_realloc(page, sizeof *page + room_for(size));
    }
    page->size = size;
    return page;
}

static void insert_page(SortedSet *set, size_t number)
{
    if (set->pages == NULL)
        set->pages = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_insert(set->pages, (int)number, g_new0(SortedPage, 1));
    set->memory += PAGE_OVERHEAD;
}

void sorted_set_clear(SortedSet *set)
{
    g_clear_pointer(&set->pages, g_ptr_array_unref);
    *set = (SortedSet){0};
}

/* It starts where `prefix` itself is, or would go. */
SortedWalk sorted_set_walk(const SortedSet *set, Bytes prefix)
{
    SortedWalk walk = {.set = set, .prefix = prefix};
    if (set->pages == NULL)
        return walk;
    for (size_t end = set->pages->len; end - walk.page > 1;) {
        size_t middle = (walk.page + end) / 2;
        *(is_before(prefix, text_at(set->pages->pdata[middle], 0)) ? &end : &walk.page) = middle;
    }
    const SortedPage *page = set->pages->pdata[walk.page];
    while (walk.offset < page->size && is_before(text_at(page, walk.offset), prefix))
        walk.offset += width_of(text_at(page, walk.offset));
    return walk;
}

bool sorted_set_next(SortedWalk *walk)
{
    const GPtrArray *pages = walk->set->pages;
    for (; pages != NULL && walk->page < pages->len; walk->page++, walk->offset = 0) {
        const SortedPage *page = pages->pdata[walk->page];
        if (walk->offset == page->size)
            continue;
        walk->text = text_at(page, walk->offset);
        walk->offset += width_of(walk->text);
        return bytes_start_with(walk->text, walk->prefix);
    }
    return false;
}

static bool has_prefix_itself(SortedWalk walk)
{
    return sorted_set_next(&walk) && walk.text.len == walk.prefix.len;
}

static void split(SortedSet *set, size_t number)
{
    const SortedPage *page = set->pages->pdata[number];
    size_t kept = width_of(text_at(page, 0));
    if (kept == page->size)
        return;
    while (kept + width_of(text_at(page, kept)) <= page->size / 2)
        kept += width_of(text_at(page, kept));
    insert_page(set, number + 1);
    memcpy(resize(set, number + 1, page->size - kept)->bytes, page->bytes + kept,
           page->size - kept);
    resize(set, number, kept);
}

bool sorted_set_add(SortedSet *set, Bytes text)
{
    SortedWalk at = sorted_set_walk(set, text);
    if (has_prefix_itself(at))
        return false;
    if (set->pages == NULL)
        insert_page(set, 0);
    size_t size = ((SortedPage *)set->pages->pdata[at.page])->size;
    uint8_t *gap = resize(set, at.page, size + width_of(text))->bytes + at.offset;
    memmove(gap + width_of(text), gap, size - at.offset);
    memcpy(gap, &(TextLength){text.len}, sizeof(TextLength));
    if (text.len > 0)
        memcpy(gap + sizeof(TextLength), text.data, text.len);
    set->count++;
    if (size + width_of(text) > PAGE_BYTES)
        split(set, at.page);
    return true;
}

bool sorted_set_remove(SortedSet *set, Bytes text)
{
    SortedWalk at = sorted_set_walk(set, text);
    if (set->pages == NULL || !has_prefix_itself(at))
        return false;
    SortedPage *page = set->pages->pdata[at.page];
    size_t size = page->size - width_of(text);
    memmove(page->bytes + at.offset, page->bytes + at.offset + width_of(text), size - at.offset);
    resize(set, at.page, size);
    if (--set->count == 0) {
        sorted_set_clear(set);
    } else if (size == 0) {
        g_ptr_array_remove_index(set->pages, at.page);
        set->memory -= PAGE_OVERHEAD;
    }
    return true;
}
