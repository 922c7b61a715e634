#include "row_memory.h"

#include "cachetail/base/hash.h"

/* About what the allocator and the tables add. */
#define VERSION_OVERHEAD 96
#define ROW_OVERHEAD 48

RowVersion *row_version_new(const Value *values, size_t count)
{
    size_t head = sizeof(RowVersion) + count * sizeof(Value), size = head;
    for (size_t i = 0; i < count; i++)
        size += values[i].state == VALUE_KNOWN ? values[i].text.len : 0;
    RowVersion *version = g_rc_box_alloc(size);
    *version = (RowVersion){.size = size + VERSION_OVERHEAD};
    uint8_t *next = (uint8_t *)version + head;
    for (size_t i = 0; i < count; i++) {
        size_t len = values[i].state == VALUE_KNOWN ? values[i].text.len : 0;
        version->values[i] = (Value){values[i].state, bytes_of(next, len)};
        if (len > 0)
            next = mempcpy(next, values[i].text.data, len);
    }
    return version;
}

RowVersion *row_version_ref(RowVersion *version)
{
    return g_rc_box_acquire(version);
}

void row_version_unref(void *version)
{
    if (version != NULL)
        g_rc_box_release(version);
}

GPtrArray *row_versions_new(void)
{
    return g_ptr_array_new_with_free_func(row_version_unref);
}

bool values_alike(const Value *a, const Value *b)
{
    return a->state == b->state && (a->state != VALUE_KNOWN || bytes_equal(a->text, b->text));
}

typedef struct {
    Bytes id; /* first, so that a Bytes finds it */
    RowVersion *versions;
    unsigned generation;
    bool is_whole;
    uint8_t storage[];
} RememberedRow;

/* Of one foreign key. It is built when it is first needed, and keeps forgotten versions. */
typedef struct {
    const ColumnSet *columns;
    GHashTable *buckets; /* from a fold to its RowVersions */
    GPtrArray *unsure;   /* those that have no fold */
} VersionIndex;

struct RowMemory {
    const GPtrArray *columns;
    const ColumnSet *key;
    GHashTable *rows;
    GPtrArray *indexes;
    GString *scratch;
    size_t size; /* with what was forgotten since the last trim */
    size_t *bytes;
};

static void grow(RowMemory *memory, size_t size)
{
    memory->size += size;
    *memory->bytes += size;
}

static void forget_versions(RememberedRow *row)
{
    while (row->versions != NULL) {
        RowVersion *version = row->versions;
        row->versions = version->next;
        version->is_forgotten = true;
        row_version_unref(version);
    }
}

static void row_free(void *row)
{
    forget_versions(row);
    g_free(row);
}

static guint hash_id(const void *id)
{
    return (guint)bytes_hash(*(const Bytes *)id);
}

static gboolean equal_ids(const void *a, const void *b)
{
    return bytes_equal(*(const Bytes *)a, *(const Bytes *)b);
}

static void index_free(void *data)
{
    VersionIndex *index = data;
    g_hash_table_unref(index->buckets);
    g_ptr_array_unref(index->unsure);
    g_free(index);
}

RowMemory *row_memory_new(const GPtrArray *columns, const ColumnSet *key, size_t *bytes)
{
    RowMemory *memory = g_new(RowMemory, 1);
    *memory = (RowMemory){.columns = columns,
                          .key = key,
                          .rows = g_hash_table_new_full(hash_id, equal_ids, row_free, NULL),
                          .indexes = g_ptr_array_new_with_free_func(index_free),
                          .scratch = g_string_new(NULL)};
    memory->bytes = bytes;
    return memory;
}

void row_memory_free(RowMemory *memory)
{
    *memory->bytes -= memory->size;
    g_hash_table_unref(memory->rows);
    g_ptr_array_unref(memory->indexes);
    g_string_free(memory->scratch, true);
    g_free(memory);
}

/* ---- By a foreign key ---- */

typedef enum {
    FOLD_MADE,
    FOLD_NULL,   /* it equals nothing */
    FOLD_UNSURE, /* it may equal anything */
} FoldOutcome;

/* Some languages' collations take I for J or Y. */
static bool keeps_letters_apart(const char *collation)
{
    static const char *const usual[] = {"_bin",   "_general_",  "_unicode_",      "_swedish_ci",
                                        "_0900_", "_uca1400_a", "_uca1400_nopad_"};
    const char *rest = strchr(collation, '_');
    bool is_usual = false;
    for (size_t i = 0; rest != NULL && i < G_N_ELEMENTS(usual); i++)
        is_usual |= g_str_has_prefix(rest, usual[i]);
    return is_usual;
}

/* Then printable ASCII texts are equal only if they differ in case or trailing spaces. */
static bool append_loosely(GString *out, Bytes text, const Column *column)
{
    if (!keeps_letters_apart(column->collation))
        return false;
    while (text.len > 0 && text.data[text.len - 1] == ' ')
        text.len--;
    for (size_t i = 0; i < text.len; i++) {
        if (!g_ascii_isprint(text.data[i]))
            return false;
        g_string_append_c(out, g_ascii_tolower((char)text.data[i]));
    }
    return true;
}

/* Values that MySQL takes for equal get the same *fold. They are a whole row, or else a tuple. */
static FoldOutcome fold_values(RowMemory *memory, const ColumnSet *columns, const Value *values,
                               bool is_row, void **fold)
{
    GString *text = g_string_truncate(memory->scratch, 0);
    bool is_sure = true;
    for (size_t i = 0; i < columns->count; i++) {
        const Value *value = &values[is_row ? columns->places[i] : i];
        const Column *type =
            ((const TableColumn *)memory->columns->pdata[columns->places[i]])->type;
        if (value->state == VALUE_NULL)
            return FOLD_NULL;
        if (value->state == VALUE_UNKNOWN)
            is_sure = false;
        else if (column_is_text(type) && !column_same_spelling(type, type))
            is_sure &= append_loosely(text, value->text, type);
        else
            bytes_append(text, value->text);
        g_string_append_c(text, '\0');
    }
    *fold = GSIZE_TO_POINTER(bytes_hash(bytes_of_string(text)));
    return is_sure ? FOLD_MADE : FOLD_UNSURE;
}

static void index_add(RowMemory *memory, VersionIndex *index, RowVersion *version)
{
    void *fold = NULL;
    FoldOutcome outcome = fold_values(memory, index->columns, version->values, true, &fold);
    if (outcome == FOLD_NULL)
        return;
    GPtrArray *bucket =
        outcome == FOLD_MADE ? g_hash_table_lookup(index->buckets, fold) : index->unsure;
    if (bucket == NULL)
        g_hash_table_insert(index->buckets, fold, bucket = row_versions_new());
    g_ptr_array_add(bucket, row_version_ref(version));
}

static GPtrArray *list_versions(const RowMemory *memory)
{
    GPtrArray *all = g_ptr_array_new();
    GHashTableIter each;
    g_hash_table_iter_init(&each, memory->rows);
    for (RememberedRow *row; g_hash_table_iter_next(&each, (void **)&row, NULL);)
        for (RowVersion *version = row->versions; version != NULL; version = version->next)
            g_ptr_array_add(all, version);
    return all;
}

static VersionIndex *find_index(RowMemory *memory, const ColumnSet *columns)
{
    for (size_t i = 0; i < memory->indexes->len; i++)
        if (((VersionIndex *)memory->indexes->pdata[i])->columns == columns)
            return memory->indexes->pdata[i];
    VersionIndex *index = g_new(VersionIndex, 1);
    *index = (VersionIndex){
        columns, g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
        row_versions_new()};
    g_ptr_array_add(memory->indexes, index);
    g_autoptr(GPtrArray) all = list_versions(memory);
    for (size_t i = 0; i < all->len; i++)
        index_add(memory, index, all->pdata[i]);
    return index;
}

static void append_remembered(const GPtrArray *versions, GPtrArray *found)
{
    for (size_t i = 0; i < versions->len; i++)
        if (!((RowVersion *)versions->pdata[i])->is_forgotten)
            g_ptr_array_add(found, row_version_ref(versions->pdata[i]));
}

void row_memory_match(RowMemory *memory, const ColumnSet *columns, const Value *tuples,
                      size_t tuple_count, GPtrArray *found)
{
    if (g_hash_table_size(memory->rows) == 0)
        return;
    const VersionIndex *index = find_index(memory, columns);
    g_autoptr(GPtrArray) buckets = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < tuple_count; i++) {
        void *fold = NULL;
        if (fold_values(memory, columns, tuples + i * columns->count, false, &fold) ==
            FOLD_UNSURE) {
            g_autoptr(GPtrArray) all = list_versions(memory);
            append_remembered(all, found);
            return;
        }
        GPtrArray *bucket = g_hash_table_lookup(index->buckets, fold);
        if (bucket != NULL && g_hash_table_add(seen, bucket))
            g_ptr_array_add(buckets, bucket);
    }
    for (size_t i = 0; i < buckets->len; i++)
        append_remembered(buckets->pdata[i], found);
    append_remembered(index->unsure, found);
}

bool row_memory_can_tell(RowMemory *memory, const ColumnSet *columns, const Value *tuple)
{
    return fold_values(memory, columns, tuple, false, &(void *){NULL}) == FOLD_MADE &&
           find_index(memory, columns)->unsure->len == 0;
}

/* ---- By the row's own key ---- */

/* Leaves its id in the scratch. */
static RememberedRow *find_row(RowMemory *memory, const Value *values)
{
    GString *text = g_string_truncate(memory->scratch, 0);
    size_t count = memory->key->count > 0 ? memory->key->count : memory->columns->len;
    for (size_t i = 0; i < count; i++) {
        const Value *value = &values[memory->key->count > 0 ? memory->key->places[i] : i];
        uint32_t head = value->state == VALUE_KNOWN ? value->text.len : UINT32_MAX - value->state;
        bytes_append(text, bytes_of(&head, sizeof head));
        if (value->state == VALUE_KNOWN)
            bytes_append(text, value->text);
    }
    Bytes id = bytes_of_string(text);
    return g_hash_table_lookup(memory->rows, &id);
}

static size_t size_of_row(const RememberedRow *row)
{
    return sizeof *row + row->id.len + ROW_OVERHEAD;
}

static RememberedRow *touch_row(RowMemory *memory, const Value *values, unsigned generation)
{
    RememberedRow *row = find_row(memory, values);
    if (row == NULL) {
        size_t len = memory->scratch->len;
        row = g_malloc(sizeof *row + len);
        *row = (RememberedRow){.id = bytes_of(row->storage, len)};
        memcpy(row->storage, memory->scratch->str, len);
        g_hash_table_add(memory->rows, row);
        grow(memory, size_of_row(row));
    }
    row->generation = generation;
    return row;
}

static RowVersion *find_version(const RowMemory *memory, const RememberedRow *row,
                                const Value *values)
{
    for (RowVersion *version = row->versions; version != NULL; version = version->next) {
        size_t same = 0;
        while (same < memory->columns->len && values_alike(&version->values[same], &values[same]))
            same++;
        if (same == memory->columns->len)
            return version;
    }
    return NULL;
}

void row_memory_put(RowMemory *memory, RowVersion *version, bool is_only, unsigned generation)
{
    RememberedRow *row = touch_row(memory, version->values, generation);
    if (is_only && memory->key->count > 0) {
        forget_versions(row);
        row->is_whole = true;
    }
    RowVersion *known = find_version(memory, row, version->values);
    (known != NULL ? known : version)->generation = generation;
    if (known != NULL)
        return;
    version->next = row->versions;
    row->versions = row_version_ref(version);
    grow(memory, version->size);
    for (size_t i = 0; i < memory->indexes->len; i++)
        index_add(memory, memory->indexes->pdata[i], version);
}

void row_memory_mark_whole(RowMemory *memory, const Value *row, unsigned generation)
{
    touch_row(memory, row, generation)->is_whole = true;
}

bool row_memory_is_whole(RowMemory *memory, const Value *row)
{
    const RememberedRow *found = g_hash_table_size(memory->rows) > 0 ? find_row(memory, row) : NULL;
    return found != NULL && found->is_whole;
}

void row_memory_find(RowMemory *memory, const Value *row, GPtrArray *found)
{
    const RememberedRow *known = find_row(memory, row);
    for (RowVersion *version = known != NULL ? known->versions : NULL; version != NULL;
         version = version->next)
        g_ptr_array_add(found, row_version_ref(version));
}

/* The snapshot has those that go, so it counts again for the row. */
static void trim_versions(RowMemory *memory, RememberedRow *row, unsigned generation)
{
    for (RowVersion **link = &row->versions, *version; (version = *link) != NULL;) {
        if (version->generation >= generation) {
            grow(memory, version->size);
            link = &version->next;
            continue;
        }
        *link = version->next;
        row->is_whole = false;
        row_version_unref(version);
    }
}

void row_memory_trim(RowMemory *memory, unsigned generation)
{
    g_ptr_array_set_size(memory->indexes, 0);
    *memory->bytes -= memory->size;
    memory->size = 0;
    GHashTableIter each;
    g_hash_table_iter_init(&each, memory->rows);
    for (RememberedRow *row; g_hash_table_iter_next(&each, (void **)&row, NULL);) {
        if (row->generation < generation) {
            g_hash_table_iter_remove(&each);
            continue;
        }
        grow(memory, size_of_row(row));
        trim_versions(memory, row, generation);
    }
}
